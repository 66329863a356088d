name: dbt-idem
description: Suggest fixes for the incremental dbt models of a pull request that are not idempotent
branding:
  icon: repeat
  color: orange

inputs:
  path:
    description: A dbt project, or a folder with several
    default: .
  warehouse:
    description: The warehouse, where the checkout does not show it
    default: ""
  arguments:
    description: More arguments for `dbt-idem suggest`, one on each line
    default: ""
  token:
    description: A token that can write to pull requests
    default: ${{ github.token }}

runs:
  using: composite
  steps:
    # The binary is that of the commit that the action was called at, so the two never differ in version.
    - id: find
      shell: bash
      env:
        ACTION_REPOSITORY: ${{ github.action_repository }}
      run: |
        command -v dbt-idem > /dev/null && exit
        folder="$RUNNER_TEMP/dbt-idem/bin"
        echo "$folder" >> "$GITHUB_PATH"
        bash "$GITHUB_ACTION_PATH/.github/binary.sh" fetch "$folder"
        [ -x "$folder/dbt-idem" ] || echo "key=$(bash "$GITHUB_ACTION_PATH/.github/binary.sh" name)" >> "$GITHUB_OUTPUT"
    - if: steps.find.outputs.key
      uses: actions/cache@v4
      with:
        path: ${{ runner.temp }}/dbt-idem
        key: ${{ steps.find.outputs.key }}
    - if: steps.find.outputs.key
      shell: bash
      # Outside the checkout, so that a pull request cannot configure cargo.
      working-directory: ${{ runner.temp }}
      run: test -x dbt-idem/bin/dbt-idem || cargo install --locked --path "$GITHUB_ACTION_PATH" --root dbt-idem
    - shell: bash
      env:
        GITHUB_TOKEN: ${{ inputs.token }}
        PROJECT: ${{ inputs.path }}
        WAREHOUSE: ${{ inputs.warehouse }}
        ARGUMENTS: ${{ inputs.arguments }}
      run: |
        command=(dbt-idem suggest)
        [ -z "$WAREHOUSE" ] || command+=(--warehouse "$WAREHOUSE")
        while IFS= read -r argument; do
          [ -z "$argument" ] || command+=("$argument")
        done <<< "$ARGUMENTS"
        "${command[@]}" -- "$PROJECT"

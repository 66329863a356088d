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
    # The action builds the commit that it was called at, so the two never differ in version.
    - id: find
      shell: bash
      run: |
        command -v dbt-idem > /dev/null && exit
        sources=$(cd "$GITHUB_ACTION_PATH" && find Cargo.* src transforms -type f -exec git hash-object {} + | sort | git hash-object --stdin)
        echo "key=dbt-idem-$RUNNER_OS-$RUNNER_ARCH-$sources" >> "$GITHUB_OUTPUT"
    - if: steps.find.outputs.key
      uses: actions/cache@v4
      with:
        path: ${{ runner.temp }}/dbt-idem
        key: ${{ steps.find.outputs.key }}
    - if: steps.find.outputs.key
      shell: bash
      # Outside the checkout, so that a pull request cannot configure cargo.
      working-directory: ${{ runner.temp }}
      run: |
        [ -d dbt-idem/bin ] || cargo install --locked --path "$GITHUB_ACTION_PATH" --root dbt-idem
        echo "$RUNNER_TEMP/dbt-idem/bin" >> "$GITHUB_PATH"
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

//! No part of an environment variable's value reaches a file, a commit or any output.

mod sandbox;

use sandbox::Sandbox;

/// Any five characters of it in a row are in no other text.
const SECRET: &str = "zqxjkvwzqyjxkqzvj";
const CONFIG: &str = "{{ config(materialized='incremental', incremental_strategy='merge', unique_key='id') }}\n";
const FILTER: &str = "{% if is_incremental() %} and updated_at > (select max(updated_at) from {{ this }}) {% endif %}";

/// Ways to get at the value.
const READS: [&str; 13] = [
    "env_var('KEY')",
    "env_var('KEY', 'other')",
    "env_var('DBT_ENV_SECRET_KEY')",
    "var('key')",
    "var('nested').key[2:]",
    "env_var('KEY')[1:9]",
    "env_var('KEY') | upper",
    "(env_var('KEY') ~ '_at').replace('_at', '')",
    "env_var('KEY') | list | join",
    "fromjson(tojson([env_var('KEY')]))[0]",
    "spelt_out()",
    "var('given')",
    "var('listed')[0]",
];

/// Places to put it, at `@`.
const USES: [&str; 9] = [
    "select id, updated_at from {{ source('raw', 't') }} where tenant = '{{ @ }}' FILTER",
    "select id, updated_at, {{ @ }} from {{ @ }} where true FILTER",
    "select id, {{ @ }} from t {% if is_incremental() %} where {{ @ }} > (select max({{ @ }}) from {{ this }}) {% endif %}",
    "select id, updated_at from t where {{ @ }} oops {{ @ }} ( FILTER",
    "select id, updated_at from {{ ref(@) }} join {{ source(@, @) }} using (id) where true FILTER",
    "{{ config(unique_key=['id', @], alias=@) }} select id, {{ @ }}, updated_at from t where true FILTER",
    "{{ config(incremental_strategy=@) }} select id, updated_at from t where true FILTER",
    "{{ config(materialized=@) }} select id, updated_at from t where true FILTER",
    "{{ config(post_hook='update t set e = sha2(' ~ @ ~ ')') }} select id, updated_at from t where true FILTER",
];

const SPELT_OUT: &str = "{% macro spelt_out() %}{% for place in range(17) %}{% for letter in 'jkqvwxyz' %}\
    {% if env_var('KEY')[place] == letter %}{{ letter }}{% endif %}{% endfor %}{% endfor %}{% endmacro %}";

fn project(manifest: &str) -> Sandbox {
    Sandbox::new([("dbt_project.yml", manifest), ("dbt-idem.yml", "warehouse: duckdb\n")])
}

#[test]
fn no_command_shows_or_writes_a_value() {
    let sandbox = project(
        "name: \"{{ env_var('KEY') }}\"\nprofile: shop\n\
         vars: {key: \"{{ env_var('KEY') }}\", nested: {key: \"a_{{ env_var('KEY') }}\"}}\n",
    );
    sandbox.write("macros/spelt_out.sql", SPELT_OUT);
    sandbox.commit();
    for (row, read) in READS.iter().enumerate() {
        for (column, used) in USES.iter().enumerate() {
            let text = used.replace('@', &format!("({read})")).replace("FILTER", FILTER);
            sandbox.write(&format!("models/m{row}_{column}.sql"), format!("{CONFIG}{text}\n"));
        }
    }
    sandbox.commit();
    let (mut seen, given) = (String::new(), format!("{{given: {SECRET}, listed: [a{SECRET}b]}}"));
    for command in [
        "check --verbose --exclude m0_0x",
        "check --format json",
        "explain path:models",
        "suggest --dry-run --changed-since HEAD~1",
        "migrate --dry-run --verbose --unsafe-fixes",
        "fix --commit --unsafe-fixes --verbose",
        "unit-tests --verbose",
    ] {
        let arguments: Vec<&str> = command.split(' ').chain(["--vars", &given]).collect();
        let ran = sandbox.run_with(&[("KEY", SECRET), ("DBT_ENV_SECRET_KEY", SECRET)], &arguments);
        assert!(ran.status < 2 && ran.stdout.len() + ran.stderr.len() > 0, "{command}: {}", ran.stderr);
        seen += &(ran.stdout + &ran.stderr);
    }
    let git = git2::Repository::open(sandbox.path(".")).unwrap();
    seen += git.head().unwrap().peel_to_commit().unwrap().message().unwrap();
    let files = sandbox.files().into_values().collect::<String>();
    assert!(!files.contains('\u{e000}'));
    assert!(seen.contains("{{ env_var('KEY') }}") && seen.contains("safer to rerun"));
    let seen = (seen + &files).to_lowercase();
    for part in (0..SECRET.len() - 4).map(|start| &SECRET[start..start + 5]) {
        assert_eq!(seen.lines().find(|line| line.contains(part)), None);
    }
}

#[test]
fn a_value_still_decides_conditions_and_configs() {
    let sandbox = project("name: shop\nvars: {stage: \"{{ env_var('STAGE') }}\"}\n");
    let materializations = [
        "env_var('KIND')",
        "'incremental' if env_var('STAGE') == 'production' else 'view'",
        "'view' if var('stage') != 'production' else 'incremental'",
        "'incremental' if env_var('STAGE', 'dev') | upper in ['PRODUCTION'] else 'view'",
        "{'production': 'incremental', 'dev': 'view'}[env_var('STAGE')]",
        "{'production': 'incremental', 'dev': 'view'}.get(env_var('STAGE'))",
    ];
    for (place, materialized) in materializations.iter().enumerate() {
        let config = CONFIG.replace("'incremental'", materialized);
        sandbox.write(&format!("models/m{place}.sql"), format!("{config}select id from t"));
    }
    let analysed = |stage, kind| {
        let ran = sandbox.run_with(&[("STAGE", stage), ("KIND", kind)], &["check", "--format", "json"]);
        ran.models().iter().filter(|model| model["strategy"] == "merge").count()
    };
    assert_eq!((analysed("production", "incremental"), analysed("dev", "view")), (materializations.len(), 0));
}

#[test]
#[cfg(unix)]
fn a_link_in_a_pull_request_quotes_no_file_of_the_machine() {
    let (sandbox, elsewhere) = (project("name: shop\n"), tempfile::NamedTempFile::new().unwrap());
    let model = format!("{CONFIG}select id, updated_at from t where true {FILTER}");
    std::fs::write(&elsewhere, model.replace("updated_at", &format!("{SECRET}_at"))).unwrap();
    sandbox.commit();
    sandbox.write("models/plain.sql", model);
    std::os::unix::fs::symlink(&elsewhere, sandbox.path("models/linked.sql")).unwrap();
    sandbox.commit();
    let ran = sandbox.run(&["suggest", "--dry-run", "--changed-since", "HEAD~1"]).exits(0);
    assert!(ran.stdout.contains("plain.sql") && !ran.stdout.contains(SECRET), "{}", ran.stdout);
}

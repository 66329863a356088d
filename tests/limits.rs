//! Input past a limit is reported, and the other models go on. Each run is capped at 4 GB of address space.
#![cfg(unix)]

mod sandbox;

use sandbox::Sandbox;
use std::process::{Command, Stdio};

const CONFIG: &str = "{{ config(materialized='incremental', incremental_strategy='merge', unique_key='id') }}\n";
const FILTER: &str =
    "\n{% if is_incremental() %} where updated_at > (select max(updated_at) from {{ this }}) {% endif %}\n";

fn project() -> Sandbox {
    let good = format!("{CONFIG}select id, updated_at, amount from {{{{ source('raw', 'orders') }}}}{FILTER}");
    Sandbox::new([
        ("dbt_project.yml", "name: shop\n"),
        ("dbt-idem.yml", "warehouse: duckdb\n"),
        ("models/good.sql", &*good),
    ])
}

fn shell(sandbox: &Sandbox, script: &str) -> Command {
    let mut command = Command::new("sh");
    command.args(["-c", script, env!("CARGO_BIN_EXE_dbt-idem")]).current_dir(sandbox.path("."));
    command
}

/// Each model's name, and why it was not analysed.
fn check(sandbox: &Sandbox) -> Vec<(String, Option<String>)> {
    let output = shell(sandbox, r#"ulimit -v 4194304; exec "$0" check --format json"#).output().unwrap();
    assert_eq!(output.status.code(), Some(1), "{}", String::from_utf8_lossy(&output.stderr));
    let report: serde_json::Value = serde_json::from_slice(&output.stdout).unwrap();
    let models = report["models"].as_array().unwrap();
    let good = models.iter().find(|model| model["name"] == "good").unwrap();
    assert_eq!(good["findings"][0]["fix"], "safe");
    models
        .iter()
        .map(|model| (model["name"].as_str().unwrap().into(), model["error"]["message"].as_str().map(Into::into)))
        .collect()
}

#[test]
fn a_model_past_a_limit_is_named_with_the_limit() {
    let doubled = |start: &str, step: &str| {
        format!(
            "{{% set n = namespace(v={start}) %}}{{% for i in range(99) %}}{{% set n.v = {step} %}}{{% endfor %}}{{{{ n.v }}}}"
        )
    };
    let chain: String = (1..6000).map(|n| format!(", c{n} as (select * from c{})", n - 1)).collect();
    let hostile = [
        ("parentheses", format!("select {}1{} as id", "(".repeat(50_000), ")".repeat(50_000))),
        ("sum", format!("select 1{} as id", "+1".repeat(200_000))),
        ("negations", format!("select {}1 as id", "not ".repeat(200_000))),
        ("cases", format!("select {}1{} as id", "case when a then ".repeat(50_000), " end".repeat(50_000))),
        ("jinja_sum", format!("select {{{{ 1{} }}}}", "+1".repeat(200_000))),
        ("jinja_parentheses", format!("select {{{{ {}1{} }}}}", "(".repeat(50_000), ")".repeat(50_000))),
        ("jinja_negations", format!("select {{{{ {}1 }}}}", "not ".repeat(500_000))),
        ("elifs", format!("select {{% if a %}}{}{{% endif %}}", "{% elif a %}".repeat(200_000))),
        ("ranges", "{% for a in range(99999) %}{% for b in range(99999) %}{% endfor %}{% endfor %}".into()),
        ("range", "{{ range(10**12) | length }}".into()),
        ("repeat", "{{ 'x' * 10**10 }}".into()),
        ("format", "{{ '%9999999999s' | format('x') }}".into()),
        ("doubled_text", doubled("'x'", "n.v ~ n.v")),
        ("doubled_list", doubled("[]", "[n.v, n.v]")),
        ("own_item", "{% set l = [] %}{% do l.append(l) %}{{ l }}".into()),
        ("recursion", "{{ again(1) }}".into()),
        ("size", format!("select 1 -- {}", "x".repeat(5 << 20))),
        ("ctes", format!("with c0 as (select * from t{FILTER}){chain} select * from c5999")),
    ];
    let sandbox = project();
    sandbox.write("macros/again.sql", "{% macro again(n) %}{{ again(n + 1) }}{% endmacro %}");
    hostile.iter().for_each(|(name, body)| sandbox.write(&format!("models/{name}.sql"), format!("{CONFIG}{body}")));
    let models = check(&sandbox);
    assert_eq!(models.len(), hostile.len() + 1);
    for (name, cause) in models.iter().filter(|(name, _)| name != "good") {
        assert!(cause.as_ref().is_some_and(|cause| cause.contains("limit")), "{name}: {cause:?}");
    }
}

#[test]
fn cycles_of_refs_and_links_end() {
    let sandbox = project();
    for (name, other) in [("ping", "pong"), ("pong", "ping")] {
        let both = format!("select * from {{{{ ref('{other}') }}}} union all select * from {{{{ ref('{other}') }}}}");
        sandbox.write(&format!("models/{name}.sql"), format!("{CONFIG}select * from ({both}) as both_ways{FILTER}"));
    }
    std::os::unix::fs::symlink("..", sandbox.path("models/up")).unwrap();
    std::os::unix::fs::symlink("loop.sql", sandbox.path("models/loop.sql")).unwrap();
    assert_eq!(check(&sandbox).iter().map(|(name, _)| name.as_str()).collect::<Vec<_>>(), ["good", "ping", "pong"]);
}

#[test]
fn yaml_aliases_cannot_multiply() {
    let sandbox = project();
    let levels: String =
        (1..12).map(|n| format!("l{n}: &l{n} [{}]\n", vec![format!("*l{}", n - 1); 9].join(", "))).collect();
    sandbox.write("models/bomb.yml", format!("l0: &l0 x\n{levels}models:\n  - name: bomb\n"));
    sandbox.write("models/bomb.sql", format!("{CONFIG}select 1 as id"));
    let cause = check(&sandbox).remove(0).1.unwrap();
    assert!(cause.contains("models/bomb.yml") && cause.contains("limit"), "{cause}");
}

#[test]
fn a_link_out_of_the_repository_is_not_written_through() {
    let (sandbox, outside) = (project(), tempfile::tempdir().unwrap());
    let (target, text) = (outside.path().join("linked.sql"), sandbox.files()["models/good.sql"].clone());
    std::fs::write(&target, &text).unwrap();
    std::os::unix::fs::symlink(&target, sandbox.path("models/linked.sql")).unwrap();
    assert!(sandbox.run(&["fix"]).exits(0).stderr.contains("Changed 1 of 2"));
    assert_eq!(std::fs::read_to_string(target).unwrap(), text);
}

#[test]
fn a_write_that_fails_changes_no_file() {
    let sandbox = project();
    sandbox.write("models/long.sql", format!("{}-- {}", sandbox.files()["models/good.sql"], "x".repeat(9000)));
    let before = sandbox.files();
    // A cap on the size of files fails the second write, as a full disk would.
    let output = shell(&sandbox, r#"trap '' XFSZ; ulimit -f 4; exec "$0" fix"#).output().unwrap();
    assert_eq!(output.status.code(), Some(2));
    assert!(String::from_utf8_lossy(&output.stderr).contains("models/long.sql"));
    assert_eq!(sandbox.files(), before);
}

#[test]
fn a_closed_pipe_is_no_error() {
    let (reader, writer) = std::io::pipe().unwrap();
    drop(reader);
    let sandbox = project();
    let output =
        shell(&sandbox, r#"exec "$0" fix --dry-run --quiet"#).stdout(writer).stderr(Stdio::piped()).output().unwrap();
    assert_eq!((output.status.code(), &*output.stderr), (Some(0), &b""[..]));
}

#[test]
fn a_model_within_the_limits_is_analysed() {
    let large = [
        ("comments", format!("select 1 as id {}", "{# note #} -- note\n".repeat(50_000))),
        ("string", "select '{{ 'x' * 15000000 }}' as id".to_owned()),
        ("jinja_brackets", format!("select {{{{ {}1{} }}}} as id", "(".repeat(70), ")".repeat(70))),
        ("jinja_blocks", format!("select {}1{} as id", "{% if true %}".repeat(70), "{% endif %}".repeat(70))),
        ("parentheses", format!("select {}1{} as id", "(".repeat(190), ")".repeat(190))),
        ("list", "select {{ range(100000) | length }} as id".to_owned()),
    ];
    let sandbox = project();
    large.iter().for_each(|(name, body)| sandbox.write(&format!("models/{name}.sql"), format!("{CONFIG}{body}")));
    assert_eq!(check(&sandbox).into_iter().find(|(_, cause)| cause.is_some()), None);
}

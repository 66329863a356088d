//! The command line as a user meets it: statuses, settings, selection, writes and bad input.

mod sandbox;

use sandbox::{ORDERS, Ran, Sandbox};
use serde_json::json;

const PROJECT: (&str, &str) = ("dbt_project.yml", "name: shop\nprofile: shop\n");
const MODEL: &str = "models/orders.sql";

/// A project on DuckDB with one model to fix, and these files.
fn shop(files: &[(&str, &str)]) -> Sandbox {
    let profile = ("profiles.yml", "shop:\n  outputs:\n    dev: {type: duckdb}\n");
    Sandbox::new([PROJECT, profile, (MODEL, ORDERS)].into_iter().chain(files.iter().copied()))
}

fn check(sandbox: &Sandbox, arguments: &[&str]) -> Vec<serde_json::Value> {
    sandbox.run(&[&["check", "--format", "json"], arguments].concat()).models()
}

fn each(values: &[serde_json::Value], key: &str) -> Vec<String> {
    values.iter().map(|value| value[key].as_str().unwrap().to_owned()).collect()
}

fn rules(sandbox: &Sandbox, arguments: &[&str]) -> Vec<String> {
    let mut rules = each(check(sandbox, arguments)[0]["findings"].as_array().unwrap(), "rule");
    rules.sort();
    rules
}

fn diff(sandbox: &Sandbox, arguments: &[&str]) -> String {
    sandbox.run(&[&["fix", "--dry-run"], arguments].concat()).exits(0).stdout
}

fn with_meta(meta: &str) -> String {
    ORDERS.replace("unique_key=", &format!("meta={{'dbt_idem': {meta}}}, unique_key="))
}

#[track_caller]
fn fails(ran: Ran, words: &[&str]) {
    let ran = ran.exits(2);
    assert!(words.iter().all(|word| ran.stderr.contains(word)), "{words:?} in {}", ran.stderr);
    assert_eq!(ran.stdout, "");
}

#[test]
fn check_exits_1_until_the_model_is_fixed() {
    let shop = shop(&[]);
    let found = shop.run(&["check"]).exits(1).stdout;
    assert!(found.contains("missing-lookback") && found.contains("models/orders.sql:6:"), "{found}");
    shop.run(&["fix"]).exits(0);
    shop.run(&["check"]).exits(0);
}

#[test]
fn json_has_the_stable_fields() {
    let report = shop(&[("models/view.sql", "select 1 as id")]).run(&["check", "--format", "json"]).exits(1);
    assert_eq!(serde_json::from_str::<serde_json::Value>(&report.stdout).unwrap()["version"], 1);
    let [model] = &report.models()[..] else { panic!("only incremental models are listed") };
    let fields = ["name", "path", "warehouse", "strategy", "unique_key", "analysed"].map(|key| &model[key]);
    assert_eq!(json!(fields), json!(["orders", MODEL, "duckdb", "merge", ["id"], true]));
    let finding =
        model["findings"].as_array().unwrap().iter().find(|found| found["rule"] == "missing-lookback").unwrap();
    assert_eq!(json!(["line", "column", "fix", "held_back"].map(|key| &finding[key])), json!([6, 7, "safe", null]));
    assert!(finding["message"].is_string());
}

#[test]
fn a_dry_run_writes_nothing_and_its_diff_applies_with_git() {
    let composite = ORDERS.replace("'id'", "['id', 'amount']");
    let files = [
        ("dbt/dbt_project.yml", PROJECT.1),
        ("dbt/models/new key.sql", &composite),
        ("dbt/models/commandés.sql", ORDERS.trim_end()),
        ("dbt/models/windows.sql", &ORDERS.replace('\n', "\r\n")),
    ];
    let (patched, fixed) = (Sandbox::new(files), Sandbox::new(files));
    let diff = patched.run_in("dbt", &["fix", "--dry-run", "--warehouse", "duckdb"]).exits(0).stdout;
    assert_eq!(patched.files(), fixed.files());

    patched.write(".git/fix.diff", diff);
    let git =
        std::process::Command::new("git").args(["apply", ".git/fix.diff"]).current_dir(patched.path(".")).output();
    assert!(git.as_ref().unwrap().status.success(), "{git:?}");
    fixed.run(&["fix", "--warehouse", "duckdb"]).exits(0);
    assert!(files[1..].iter().all(|(path, text)| fixed.files()[*path] != *text));
    assert_eq!(patched.files(), fixed.files());
}

#[test]
fn a_byte_order_mark_and_crlf_are_kept() {
    let windows = |text: &str| format!("\u{feff}{}", text.replace('\n', "\r\n"));
    let shop = shop(&[("models/windows.sql", &windows(ORDERS))]);
    shop.run(&["fix", "--warehouse", "postgres"]).exits(0);
    let files = shop.files();
    assert_ne!(files[MODEL], ORDERS);
    assert_eq!(files["models/windows.sql"], windows(&files[MODEL]));
}

#[cfg(unix)]
#[test]
fn a_write_keeps_the_mode_and_a_link_and_leaves_no_other_file() {
    use std::os::unix::fs::{PermissionsExt, symlink};
    let shop = shop(&[("shared/linked.sql", ORDERS)]);
    std::fs::set_permissions(shop.path(MODEL), PermissionsExt::from_mode(0o750)).unwrap();
    symlink("../shared/linked.sql", shop.path("models/linked.sql")).unwrap();
    let before = shop.files();
    shop.run(&["fix"]).exits(0);
    let after = shop.files();
    assert!(before.keys().eq(after.keys()));
    assert!(after[MODEL] != ORDERS && after["shared/linked.sql"] != ORDERS);
    assert_eq!(shop.path(MODEL).metadata().unwrap().permissions().mode() & 0o777, 0o750);
    assert!(shop.path("models/linked.sql").is_symlink());
}

#[cfg(unix)]
#[test]
fn a_plan_with_a_read_only_file_is_not_applied_in_part() {
    let composite = ORDERS.replace("'id'", "['id', 'amount']");
    let shop = shop(&[("models/lines.sql", &composite), ("packages.yml", "packages: []\n")]);
    std::fs::set_permissions(shop.path("packages.yml"), std::os::unix::fs::PermissionsExt::from_mode(0o444)).unwrap();
    fails(shop.run(&["fix"]), &["packages.yml", "read-only"]);
    let files = shop.files();
    assert_eq!(files["models/lines.sql"], composite);
    assert!(files[MODEL] != ORDERS && !shop.path("macros").exists());
}

#[test]
fn an_unsafe_fix_needs_its_flag() {
    let model = ORDERS.replace("merge", "delete+insert").replace("'id'", "'amount'");
    let shop = shop(&[(MODEL, &model)]);
    assert!(!diff(&shop, &[]).contains("row_number"));
    assert!(diff(&shop, &["--unsafe-fixes"]).contains("row_number"));
}

#[test]
fn meta_beats_the_flag_which_beats_the_file() {
    let shop = shop(&[("dbt-idem.yml", "lookback: 5 days\n")]);
    assert!(diff(&shop, &[]).contains("'5 days'"));
    assert!(diff(&shop, &["--lookback", "6 days"]).contains("'6 days'"));
    shop.write(MODEL, with_meta("{'lookback': '7 days'}"));
    assert!(diff(&shop, &["--lookback", "6 days"]).contains("interval '7 days'"));
}

#[test]
fn meta_is_read_at_every_level_of_config() {
    let project = format!("{}models:\n  shop:\n    +meta: {{dbt_idem: {{lookback: 8 days}}}}\n", PROJECT.1);
    let shop = shop(&[(PROJECT.0, &project)]);
    assert!(diff(&shop, &[]).contains("'8 days'"));
    shop.write("models/orders.yml", "models:\n  - {name: orders, config: {meta: {dbt_idem: {lookback: 9 days}}}}\n");
    assert!(diff(&shop, &[]).contains("'9 days'"));
}

#[test]
fn an_assertion_shortens_the_fix() {
    assert!(diff(&shop(&[]), &[]).contains("id is null"));
    let asserted = diff(&shop(&[("dbt-idem.yml", "keys_not_null: true\n")]), &[]);
    assert!(asserted.contains("row_number") && !asserted.contains("id is null"), "{asserted}");
}

#[test]
fn rules_are_chosen_by_flag_file_and_meta() {
    let shop = shop(&[]);
    assert_eq!(rules(&shop, &[]), ["empty-target", "missing-dedup", "missing-lookback"]);
    assert_eq!(rules(&shop, &["--rules", "missing-dedup"]), ["missing-dedup"]);
    assert_eq!(rules(&shop, &["--ignore-rules", "missing-dedup,empty-target"]), ["missing-lookback"]);
    shop.write("dbt-idem.yml", "rules: [missing-dedup, empty-target]\n");
    shop.write(MODEL, with_meta("{'ignore_rules': ['empty-target']}"));
    assert_eq!(rules(&shop, &[]), ["missing-dedup"]);
}

#[test]
fn a_lookback_is_not_written_without_the_dedup_that_it_needs() {
    assert!(!diff(&shop(&[]), &["--rules", "missing-lookback"]).contains("interval"));
}

#[test]
fn selectors_choose_models_as_dbt_does() {
    let reading = |parent: &str| ORDERS.replace("source('raw', 'orders')", &format!("ref('{parent}')"));
    let tagged = reading("orders").replace("unique_key", "tags=['hourly'], unique_key");
    let shop = shop(&[("models/marts/sales.sql", &tagged), ("models/marts/totals.sql", &reading("sales"))]);
    for (arguments, expected) in [
        ("--select orders", "orders"),
        ("--select tag:hourly", "sales"),
        ("--select +sales", "orders sales"),
        ("--select sales+", "sales totals"),
        ("--select orders+1", "orders sales"),
        ("--select path:models/marts --exclude totals", "sales"),
        ("--select marts,+sales", "sales"),
        ("models/marts", "sales totals"),
        ("models/orders.sql models/marts/totals.sql", "orders totals"),
    ] {
        let mut names = each(&check(&shop, &Vec::from_iter(arguments.split(' '))), "name");
        names.sort();
        assert_eq!(names.join(" "), expected, "{arguments}");
    }
    shop.run(&["fix", "--select", "totals"]).exits(0);
    assert_eq!(shop.files()[MODEL], ORDERS);
}

#[test]
fn vars_reach_the_config() {
    let shop = shop(&[(MODEL, &ORDERS.replace("'merge'", "var('strategy', 'append')"))]);
    assert_eq!(check(&shop, &[])[0]["strategy"], "append");
    assert_eq!(check(&shop, &["--vars", "{strategy: merge}"])[0]["strategy"], "merge");
}

#[test]
fn vars_may_be_in_a_file_of_their_own() {
    let model = ORDERS.replace("'merge'", "var('strategy', 'append')");
    let shop = shop(&[(MODEL, &model), ("vars.yml", "\u{feff}vars:\r\n  shop: {strategy: merge}\r\n")]);
    assert_eq!(check(&shop, &["vars.yml"])[0]["strategy"], "merge");
    assert_eq!(check(&shop, &["--vars", "{strategy: delete+insert}"])[0]["strategy"], "delete+insert");
    shop.write("vars.yml", "vars: [\n");
    fails(shop.run(&["check"]), &["vars.yml"]);
    shop.write("vars.yml", "strategy: {{ of_another_tool\n");
    assert_eq!(check(&shop, &[])[0]["strategy"], "append");
}

#[test]
fn jinja_extensions_count_where_the_project_allows_them() {
    let (query, filter) = ORDERS.split_at(ORDERS.find("{% if").unwrap());
    let shop = shop(&[
        ("models/lines.sql.j2", &format!("{query}{{{{ recent() }}}}\n")),
        ("macros/recent.sql.jinja", &format!("{{% macro recent() %}}\n{filter}{{% endmacro %}}\n")),
    ]);
    assert_eq!(each(&check(&shop, &[]), "name"), ["orders"]);
    shop.write(PROJECT.0, format!("{}flags: {{allow_jinja_file_extensions: true}}\n", PROJECT.1));
    assert_eq!(each(&check(&shop, &["macros/recent.sql.jinja"]), "name"), ["lines"]);
    shop.commit();
    shop.run(&["migrate", "--select", "lines.sql.j2"]).exits(0);
    assert_eq!(shop.git("diff --name-only dbt-idem/models"), "macros/recent.sql.jinja\nmodels/lines.sql.j2\n");
}

#[test]
fn each_sign_of_the_warehouse_beats_the_ones_before() {
    let project = Sandbox::new([PROJECT, (MODEL, ORDERS)]);
    fails(project.run(&["check"]), &["--warehouse", "snowflake"]);
    for (path, text, expected) in [
        (MODEL, &*ORDERS.replace("unique_key", "snowflake_warehouse='big', unique_key"), "snowflake"),
        (".sqlfluff", "[sqlfluff]\ndialect = tsql\n", "sqlserver"),
        ("requirements.txt", "dbt-core\ndbt-redshift==1.9\n", "redshift"),
        ("profiles.yml", "shop:\n  outputs:\n    dev: {type: postgres}\n", "postgres"),
        ("target/manifest.json", r#"{"metadata": {"adapter_type": "bigquery"}}"#, "bigquery"),
        ("dbt-idem.yml", "warehouse: trino\n", "trino"),
    ] {
        project.write(path, text);
        assert_eq!(check(&project, &[])[0]["warehouse"], expected);
    }
    assert_eq!(check(&project, &["--warehouse", "Spark"])[0]["warehouse"], "spark");
}

#[test]
fn a_broken_profile_is_not_quoted() {
    let ran =
        shop(&[("profiles.yml", "shop:\n  outputs: {dev: {password: hunter2, type: [\n")]).run(&["check"]).exits(2);
    assert!(!ran.stderr.contains("hunter2") && ran.stderr.contains("profiles.yml` is not valid"), "{}", ran.stderr);
}

#[test]
fn an_exclusion_is_never_silent() {
    let shop = shop(&[("dbt-idem.yml", "exclude: [orders]\n"), ("models/staging/stg.sql", "select 1")]);
    assert!(shop.run(&["fix", MODEL]).exits(0).stderr.contains("`exclude` leaves out 1 model"));
    assert!(shop.run_in("models/staging", &["explain", "orders"]).exits(0).stdout.contains("missing-lookback"));
    assert!(shop.run(&["check", "--exclude", "ordrs"]).exits(1).stderr.contains("did you mean `orders`?"));
}

#[test]
fn a_lone_file_is_fixed() {
    let folder = Sandbox::new([("orders.sql", ORDERS)]);
    folder.run(&["fix", "orders.sql", "--warehouse", "snowflake"]).exits(0);
    assert!(folder.files()["orders.sql"].contains("dateadd(day, -3, max(updated_at))"));
}

#[test]
fn each_project_of_a_repository_has_its_own_warehouse() {
    let repository = Sandbox::new([]);
    for warehouse in ["postgres", "snowflake"] {
        repository.write(&format!("{warehouse}/{}", PROJECT.0), PROJECT.1);
        repository.write(&format!("{warehouse}/{MODEL}"), ORDERS);
        repository.write(&format!("{warehouse}/dbt-idem.yml"), format!("warehouse: {warehouse}\n"));
    }
    assert_eq!(each(&check(&repository, &[]), "warehouse"), ["postgres", "snowflake"]);
}

#[test]
fn explain_gives_a_models_facts_and_a_rules_page() {
    let shop = shop(&[]);
    assert!(shop.run(&["explain", "orders"]).exits(0).stdout.contains("the key is the grain"));
    assert!(shop.run(&["explain", "missing-dedup"]).exits(0).stdout.contains("missing-dedup"));
    fails(shop.run(&["explain", "ordrs"]), &["ordrs"]);
}

#[test]
fn a_bad_argument_is_status_2_with_the_choices() {
    let shop = shop(&[]);
    for (arguments, words) in [
        (["--warehouse", "snowflak"], &["snowflak`", "snowflake"][..]),
        (["--rules", "missing-dedupe"], &["missing-dedup`"]),
        (["--lookback", "soon"], &["soon"]),
        (["--vars", "[1]"], &["--vars"]),
        (["--select", "tags:x"], &["tags", "`tag`"]),
        (["--select", "nothing"], &["model"]),
        (["--", "missing"], &["missing"]),
    ] {
        fails(shop.run(&[&["fix"], &arguments[..]].concat()), words);
    }
    assert_eq!(shop.files()[MODEL], ORDERS);
    fails(Sandbox::new([]).run(&["check"]), &["dbt"]);
}

#[test]
fn a_bad_setting_names_its_file() {
    fails(shop(&[("dbt-idem.yml", "lookbak: 1 day\n")]).run(&["fix"]), &["dbt-idem.yml", "`lookback`"]);
    fails(shop(&[("dbt-idem.yml", "rules: [\n")]).run(&["fix"]), &["dbt-idem.yml"]);
    fails(shop(&[(PROJECT.0, "name: [\n")]).run(&["fix"]), &[PROJECT.0]);
    fails(shop(&[(MODEL, &with_meta("{'key_is_grian': true}"))]).run(&["fix"]), &[MODEL, "`key_is_grain`"]);
}

#[test]
fn a_bad_model_is_named_and_left_and_stops_no_other() {
    let shop = shop(&[("macros/again.sql", "{% macro again() %}{{ again() }}{% endmacro %}")]);
    let bad = [
        ("open_block", ORDERS.replace("{% endif %}", "").into_bytes()),
        ("open_parenthesis", ORDERS.replace("select id", "select (id").into_bytes()),
        ("endless", ORDERS.replace("amount", "{{ again() }}").into_bytes()),
        ("deep", ORDERS.replace("amount", &format!("{{{{ {}1 }}}}", "(".repeat(50_000))).into_bytes()),
        ("latin_1", [ORDERS.as_bytes(), b"-- caf\xe9\n"].concat()),
    ];
    bad.iter().for_each(|(name, bytes)| shop.write(&format!("models/{name}.sql"), bytes));
    let summary = shop.run(&["fix"]).exits(0).stderr;
    let models = check(&shop, &[]);
    for (name, bytes) in &bad {
        let model = models.iter().find(|model| model["name"] == *name).expect(name);
        assert!(model["analysed"] == false && !model["error"].to_string().contains("bug"), "{model}");
        assert!(summary.contains(name), "{summary}");
        assert_eq!(&std::fs::read(shop.path(&format!("models/{name}.sql"))).unwrap(), bytes);
    }
    assert_ne!(shop.files()[MODEL], ORDERS);
}

//! What `check` leads with and leaves out, and the baseline that all commands share.

mod sandbox;

use sandbox::{ORDERS, Sandbox};

/// With `z_append`, which has an error, `a_late` with warnings, and `floor` with only a note.
fn mixed() -> Sandbox {
    let shop = Sandbox::with_models(&["models/floor.sql"]);
    shop.run(&["fix"]).exits(0);
    let fixed = shop.files()["models/floor.sql"].clone();
    let qualify = &fixed[fixed.find("qualify").unwrap()..];
    let looks_back = ORDERS.replace("max(updated_at)", "max(updated_at) - interval '3 days'");
    shop.write("models/floor.sql", looks_back + qualify);
    shop.write("models/floor.yml", "models:\n  - {name: floor, columns: [{name: id, data_tests: [not_null]}]}\n");
    shop.write("models/a_late.sql", ORDERS);
    shop.write("models/z_append.sql", ORDERS.replace("'merge', unique_key='id'", "'append'").replace(" > ", " >= "));
    shop
}

#[test]
fn check_leads_with_the_verdicts_then_errors_and_only_counts_notes() {
    let shop = mixed();
    let ran = shop.run(&["check"]).exits(1);
    assert!(ran.stdout.starts_with("3 incremental models: 2 defective, 1 "), "{}", ran.stdout);
    assert!(ran.stdout.find("error[append-rereads]").unwrap() < ran.stdout.find("warning[").unwrap());
    assert!(!ran.stdout.contains("empty-target") && ran.stderr.contains("notes, which --notes shows"));
    assert!(shop.run(&["check", "--notes"]).exits(1).stdout.contains("note[empty-target]"));
}

#[test]
fn fail_on_takes_a_severity_and_shows_what_fails() {
    let shop = mixed();
    for (model, statuses) in [("z_append", [1, 1, 1, 1]), ("a_late", [0, 1, 1, 1]), ("floor", [0, 0, 1, 1])] {
        let run = |level| shop.run(&["check", "--select", model, "--fail-on", level]);
        assert_eq!(["error", "warning", "note", "any"].map(|level| run(level).status), statuses, "{model}");
        assert_eq!(shop.run(&["check", "--select", model]).status, statuses[1]);
        assert!(run("note").stdout.contains("note[empty-target]"));
    }
}

#[test]
fn every_format_has_the_severities() {
    let shop = mixed();
    for (format, words) in [
        ("concise", ["[error]", "[warning]", "[note]"]),
        ("json", [r#""severity": "error""#, r#""severity": "note""#, r#""verdict": "defective""#]),
        ("sarif", [r#""level": "error""#, r#""level": "note""#, r#""verdict": "defective""#]),
        ("github", ["::error ", "::warning ", "::notice "]),
        ("gitlab", ["critical", "major", r#""info""#]),
        ("rdjson", ["ERROR", "WARNING", "INFO"]),
        ("markdown", ["(error)", "(note)", "2 defective"]),
    ] {
        let printed = shop.run(&["check", "--notes", "--format", format]).exits(1).stdout;
        assert_eq!(words.iter().find(|word| !printed.contains(**word)), None, "{printed}");
    }
}

#[test]
fn a_cause_that_models_share_is_given_once() {
    let shop = Sandbox::with_models(&[]);
    let (config, query) = ORDERS.split_once('\n').unwrap();
    shop.write("macros/load.sql", format!("{{% macro load() %}}{query}{{% endmacro %}}"));
    for number in 0..20 {
        shop.write(&format!("models/calls_{number}.sql"), format!("{config}\n{{{{ load() }}}}\n"));
        shop.write(&format!("models/lacks_{number}.sql"), format!("{config}\n{{{{ vault.hub_{number}() }}}}\n"));
    }
    let printed = shop.run(&["check"]).exits(1).stdout;
    assert_eq!((printed.matches("[missing-dedup]").count(), printed.matches("not analysed:").count()), (1, 1));
    for words in ["macros/load.sql:1:10", "in 20 models, through `load`", "in 20 models, through the package `vault`"] {
        assert!(printed.contains(words), "{words} in {printed}");
    }
    assert_eq!(shop.run(&["check", "--verbose"]).stdout.matches("[missing-dedup]").count(), 20);
}

#[test]
fn the_edits_in_the_json_give_what_fix_writes() {
    let shop = Sandbox::with_models(&["models/orders.sql"]);
    let models = shop.run(&["check", "--format", "json"]).models();
    let mut text = ORDERS.to_owned();
    for edit in models[0]["edits"].as_array().unwrap().iter().rev() {
        let [start, end] = ["start", "end"].map(|key| edit[key].as_u64().unwrap() as usize);
        assert_eq!(edit["path"], "models/orders.sql");
        text.replace_range(start..end, edit["text"].as_str().unwrap());
    }
    shop.run(&["fix"]).exits(0);
    assert!(text != ORDERS && text == shop.files()["models/orders.sql"]);
}

#[test]
fn explain_gives_json() {
    let shop = Sandbox::with_models(&["models/orders.sql"]);
    let models = shop.run(&["explain", "orders", "--format", "json"]).exits(0).models();
    let facts = models[0]["facts"].as_array().unwrap();
    let statuses = ["proved", "assumed", "unknown", "contradicted"];
    assert!(!facts.is_empty() && facts.iter().all(|fact| statuses.contains(&fact["status"].as_str().unwrap())));
    let rule = shop.run(&["explain", "empty-target", "--format", "json"]).exits(0).stdout;
    assert_eq!(serde_json::from_str::<serde_json::Value>(&rule).unwrap()["rules"][0]["severity"], "note");
}

#[test]
fn the_baseline_of_the_settings_serves_check_fix_and_suggest() {
    let shop = Sandbox::with_models(&[]);
    shop.write("dbt-idem.yml", "warehouse: duckdb\nbaseline: ci/accepted.json\n");
    shop.commit();
    shop.write("models/old.sql", ORDERS);
    assert!(shop.run(&["check"]).exits(2).stderr.contains("ci/accepted.json"));
    shop.run_in("models", &["check", "--write-baseline"]).exits(0);
    shop.run(&["check"]).exits(0);
    shop.run(&["check", "--no-baseline"]).exits(1);
    shop.write("models/new.sql", ORDERS);
    shop.commit();
    let comments = shop.run(&["suggest", "--dry-run", "--changed-since", "HEAD~1"]).exits(0).stdout;
    assert!(comments.contains("new.sql") && !comments.contains("old.sql"), "{comments}");
    shop.run(&["fix"]).exits(0);
    assert_eq!(shop.git("diff --name-only"), "models/new.sql\n");
    assert_eq!(shop.run(&["check", "--select", "old", "--format", "json"]).models()[0]["verdict"], "defective");
}

#[test]
fn an_accepted_finding_is_left_out_of_a_fix_for_others() {
    let shop = Sandbox::with_models(&["models/a.sql"]);
    shop.write("base.json", r#"{"version": 1, "models": {"models/a.sql": ["missing-lookback"]}}"#);
    let diff = shop.run(&["fix", "--dry-run", "--baseline", "base.json"]).exits(0).stdout;
    assert!(diff.contains("row_number") && !diff.contains("interval"), "{diff}");
}

#[test]
fn suggest_is_silent_on_what_a_change_neither_brings_in_nor_touches() {
    let shop = Sandbox::with_models(&["models/a.sql"]);
    shop.commit();
    let suggest = |text: String, more: &[&str]| {
        shop.write("models/a.sql", text);
        shop.commit();
        shop.run(&[&["suggest", "--dry-run", "--changed-since", "HEAD~1"], more].concat()).exits(0).stdout
    };
    assert_eq!(suggest(format!("{ORDERS}-- One\n"), &[]), "");
    assert!(suggest(format!("{ORDERS}-- Two\n"), &["--all"]).contains("missing-lookback"));
    assert!(suggest(ORDERS.replace("where ", "where  "), &[]).contains("missing-lookback"));
}

#[test]
fn fix_says_what_it_achieved() {
    let shop = mixed();
    shop.write("models/part.sql", ORDERS.replace("updated_at", "batch_number"));
    let said = shop.run(&["fix", "--dry-run", "--exclude", "z_append"]).exits(0).stderr;
    assert!(said.contains("1 cured, 1 improved with something left, 1 with only a floor"), "{said}");
}

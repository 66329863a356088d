//! What version 0.1.0 wrote or read, kept in `tests/stored`. These files are never updated: users have their like.

mod sandbox;

use sandbox::{ORDERS, Sandbox};
use serde_json::Value as Json;
use std::path::Path;
use std::process::Command;

fn stored(name: &str) -> std::path::PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/stored").join(name)
}

/// A repository with one model, and the branch that `migrate` made for it.
fn migrated() -> Sandbox {
    let shop = Sandbox::new([]);
    let export = std::fs::File::open(stored("migration.git-export")).unwrap();
    let import =
        Command::new("git").args(["fast-import", "--quiet"]).current_dir(shop.path(".")).stdin(export).status();
    assert!(import.unwrap().success());
    shop.git("switch --quiet --force main");
    shop
}

#[test]
fn settings_and_meta_are_read() {
    let shop = Sandbox::with_models(&["models/orders.sql", "models/other.sql", "models/legacy.sql"]);
    shop.write("dbt-idem.yml", include_str!("stored/settings.yml"));
    shop.write("models/meta.yml", include_str!("stored/meta.yml"));
    shop.run(&["fix"]).exits(0);
    let files = shop.files();
    assert!(["'5 days'", "order by amount desc"].iter().all(|part| files["models/orders.sql"].contains(part)));
    assert!(files["models/other.sql"].contains("'2 days'") && files["models/legacy.sql"] == ORDERS);
}

#[test]
fn a_baseline_still_hides_its_findings() {
    let baseline = stored("baseline.json").display().to_string();
    let models = migrated().run(&["check", "--format", "json", "--baseline", &baseline]).models();
    let listed = include_str!("stored/baseline.json");
    let is_listed = |finding: &Json| listed.contains(finding["rule"].as_str().unwrap());
    assert!(models[0]["verdict"] == "defective" && !models[0]["findings"].as_array().unwrap().iter().any(is_listed));
}

#[test]
fn the_json_has_all_its_fields_with_their_types() {
    fn covers(new: &Json, old: &Json) -> bool {
        match (old, new) {
            (Json::Object(old), Json::Object(new)) => {
                old.iter().all(|(key, old)| new.get(key).is_some_and(|new| covers(new, old)))
            }
            (Json::Array(old), Json::Array(new)) => old.iter().all(|old| new.iter().any(|new| covers(new, old))),
            _ => std::mem::discriminant(old) == std::mem::discriminant(new),
        }
    }
    let old: Json = serde_json::from_str(include_str!("stored/report.json")).unwrap();
    let new: Json = serde_json::from_str(&migrated().run(&["check", "--format", "json"]).stdout).unwrap();
    assert!(new["version"] == 1 && covers(&new, &old), "{new:#}");
}

#[test]
fn a_migrations_commits_are_known_as_its_own() {
    let table = migrated().run(&["migrate", "--dry-run"]).exits(0).stdout;
    let row = table.lines().find(|row| row.starts_with("dbt-idem/models ")).unwrap();
    assert!(row.ends_with("to update") || row.ends_with("up to date"), "{table}");
}

#[test]
fn fixed_models_are_read_and_not_fixed_again() {
    for warehouse in ["bigquery", "postgres", "snowflake"] {
        let (shop, project) = (Sandbox::new([]), stored(&format!("fixed/{warehouse}")));
        for file in ignore::Walk::new(&project).flatten().filter(|entry| entry.path().is_file()) {
            let name = file.path().strip_prefix(&project).unwrap().to_str().unwrap();
            shop.write(name, std::fs::read(file.path()).unwrap());
        }
        let models = shop.run(&["check", "--format", "json", "--warehouse", warehouse]).models();
        assert_eq!(models.len(), 3);
        for model in models {
            assert!(model["analysed"] == true && model["verdict"] != "defective", "{model:#}");
            assert_eq!(model["edits"], serde_json::json!([]), "{model:#}");
        }
    }
}

//! `--select` and `--exclude` mean what they mean in dbt.

mod sandbox;

use sandbox::{ORDERS, Sandbox};

const MODELS: [&str; 4] =
    ["models/legacy/a.sql", "models/legacy/b+ [old], too.sql", "models/marts/c.sql", "models/d.sql"];

fn chosen(sandbox: &Sandbox, folder: &str, arguments: &[&str]) -> String {
    let ran = sandbox.run_in(folder, &[&["check", "--format", "json"], arguments].concat());
    assert!(!ran.stderr.contains("no model"), "{}", ran.stderr);
    let mut names: Vec<String> = ran.models().iter().map(|model| model["name"].as_str().unwrap()[..1].into()).collect();
    names.sort();
    names.concat()
}

#[test]
fn a_flag_takes_several_values_and_any_spelling_of_a_path() {
    let shop = Sandbox::with_models(&MODELS);
    shop.write("models/legacy/schema.yml", "models:\n  - name: d\n");
    shop.write("models/legacy/README.md", "");
    let [file, folder, glob] =
        [MODELS[2], "models/legacy/", "models/leg*/*.sql"].map(|path| shop.path(path).display().to_string());
    for (arguments, expected) in [
        (&["--select", "a", "c"][..], "ac"),
        (&["--select", "a c", "--select", "d"], "acd"),
        (&["--select", MODELS[0], MODELS[2]], "ac"),
        (&["--exclude", MODELS[0], MODELS[1], "models/legacy/README.md"], "cd"),
        (&["--exclude", "models/legacy/*"], "cd"),
        (&["--select", "models/*.sql"], "d"),
        (&["--select", "models/legacy/schema.yml"], "d"),
        (&["--exclude", &file, &folder], "d"),
        (&["--exclude", &format!("path:{glob}")], "cd"),
        (&["--exclude", "a", "--", MODELS[0], MODELS[2]], "c"),
        (&["models/legacy", "--exclude", "a"], "b"),
    ] {
        assert_eq!(chosen(&shop, ".", arguments), expected, "{arguments:?}");
    }
    assert_eq!(chosen(&shop, "models/marts", &["../..", "--exclude", "../legacy", "./c.sql"]), "d");
}

#[test]
fn paths_hold_in_the_copy_of_a_commit() {
    let shop = Sandbox::with_models(&[]);
    shop.commit();
    MODELS.iter().for_each(|path| shop.write(path, ORDERS));
    shop.commit();
    let legacy = shop.path("models/legacy").display().to_string();
    for command in [&["migrate", "--dry-run"][..], &["suggest", "--dry-run", "--changed-since", "HEAD~1"]] {
        let printed = shop.run(&[command, &["--exclude", &legacy]].concat()).exits(0).stdout;
        assert!(
            printed.contains("marts") && !printed.contains("a.sql") && !printed.contains("idem/legacy"),
            "{printed}"
        );
    }
}

#[test]
fn an_exclusion_that_matches_nothing_stops_a_write() {
    let shop = Sandbox::with_models(&MODELS);
    shop.commit();
    let before = shop.files();
    for term in ["models/legcy", "tag:legacy", "legacy_*", "/nowhere/a.sql", "a,c", "./dbt-idem.yml+"] {
        for command in ["fix", "unit-tests", "migrate"] {
            let said = shop.run(&[command, "--exclude", "a", term]).exits(2).stderr;
            assert!(said.contains(&format!("`{term}` excludes no model")), "{said}");
        }
        assert!(shop.run(&["check", "-q", "--exclude", term]).exits(1).stderr.contains("excludes no model"));
    }
    assert!(shop.run(&["check", "--select", "a", "e"]).exits(1).stderr.contains("`e` selects no model"));
    assert_eq!((shop.files(), shop.git("branch --list dbt-idem/*")), (before, String::new()));
}

#[test]
fn an_exclusion_may_be_for_another_project_of_the_repository() {
    let repository = Sandbox::new([("dbt-idem.yml", "warehouse: duckdb\n")]);
    for name in ["one", "two"] {
        repository.write(&format!("{name}/dbt_project.yml"), format!("name: {name}\n"));
        repository.write(&format!("{name}/models/{name}.sql"), ORDERS);
    }
    for path in ["one", "."] {
        assert!(!repository.run(&["fix", path, "--exclude", "two"]).exits(0).stderr.contains("excludes"));
    }
    assert_eq!(repository.files()["two/models/two.sql"], ORDERS);
}

#[test]
fn the_files_of_pre_commit_are_never_taken_for_exclusions() {
    let shop = Sandbox::with_models(&MODELS);
    let hook = |arguments: &[&str]| shop.run_with(&[("PRE_COMMIT", "1")], arguments);
    assert!(hook(&["fix", "--exclude", "a", MODELS[2]]).exits(2).stderr.contains("end the hook's `args` with `--`"));
    hook(&["fix", "--exclude", "a", "--", MODELS[2]]).exits(0);
    assert_eq!(MODELS.map(|path| shop.files()[path] == ORDERS), [true, true, false, true]);
}

#[test]
fn a_blank_flag_widens_nothing() {
    let shop = Sandbox::with_models(&MODELS);
    shop.write("dbt-idem.yml", "warehouse: duckdb\nexclude: [legacy]\n");
    assert!(shop.run(&["fix", "--select", " "]).exits(2).stderr.contains("--select is empty"));
    assert_eq!(chosen(&shop, ".", &["--exclude", ""]), "cd");
}

#[test]
fn the_graph_goes_through_snapshots_and_python_models() {
    let shop = Sandbox::with_models(&["models/a.sql", "models/z.sql"]);
    shop.write("snapshots/old.sql", "{% snapshot old %} select * from {{ ref('a') }} {% endsnapshot %}");
    shop.write("snapshots/new.yml", "snapshots:\n  - {name: new, relation: ref('b')}\n");
    shop.write("models/learnt.py", "def model(dbt, session):\n    return dbt.ref(\"c\")\n");
    for (name, parent) in [("b", "old"), ("c", "new"), ("d", "learnt")] {
        shop.write(&format!("models/{name}.sql"), format!("-- depends_on: {{{{ ref('{parent}') }}}}\n{ORDERS}"));
    }
    for (flag, term, expected) in [("--exclude", "a+", "z"), ("--select", "a+2", "ab"), ("--select", "+c", "abc")] {
        assert_eq!(chosen(&shop, ".", &[flag, term]), expected, "{term}");
    }
}

#[test]
fn a_shared_macro_brings_in_no_more_than_its_fix() {
    let shop = Sandbox::with_models(&[]);
    let (config, query) = ORDERS.split_at(ORDERS.find("select").unwrap());
    let newer = format!("{{% macro newer() %}}{query}{{% endmacro %}}");
    shop.write("macros/newer.sql", &newer);
    ["models/a.sql", "models/b.sql"].iter().for_each(|path| shop.write(path, format!("{config}{{{{ newer() }}}}\n")));
    let edits_macro = |flags: &[&str]| {
        shop.run(&[&["fix", "--dry-run"], flags].concat()).exits(0).stdout.contains("+++ b/macros/newer.sql")
    };
    assert!(edits_macro(&["--select", "a"]) && !edits_macro(&["--exclude", "macros/*.sql"]));
    shop.run(&["unit-tests", "--select", "a"]).exits(0);
    let has_tests = |name| shop.files().contains_key(&format!("models/_{name}_unit_tests.yml"));
    assert!(has_tests("a") && !has_tests("b"));
}

#[test]
fn an_idle_exclusion_stops_a_repair_before_dbt_starts() {
    let shop = Sandbox::with_models(&MODELS);
    let ran = shop.run(&["repair", "--apply", "--target", "dev", "--dbt", "no-dbt", "--exclude", "legcy"]).exits(2);
    assert!(ran.stderr.contains("`legcy` excludes no model"), "{}", ran.stderr);
}

#[test]
fn a_migration_that_describes_its_branches_still_excludes() {
    let shop = Sandbox::with_models(&MODELS);
    shop.write("dbt-idem.yml", "warehouse: duckdb\nexclude: [legacy]\n");
    shop.commit();
    shop.run(&["migrate", "--verbose"]).exits(0);
    let branches = shop.git("branch --list dbt-idem/*");
    assert!(branches.contains("marts") && !branches.contains("legacy"), "{branches}");
    assert!(shop.run(&["explain", "a"]).exits(0).stdout.contains("missing-dedup"));
}

//! `--format-with`, with `sed` for a formatter.
#![cfg(unix)]

mod sandbox;

use sandbox::{ORDERS, Sandbox};

const SHOUT: &str = "sed -i 's/select /SELECT /g'";

#[test]
fn the_formatted_text_is_what_is_shown_written_and_committed() {
    let shop = Sandbox::with_models(&["models/a b.sql"]);
    shop.write("models/view.sql", "select 1 as id\n");
    shop.commit();
    assert!(shop.run(&["fix", "--dry-run", "--format-with", SHOUT]).exits(0).stdout.contains("+SELECT id"));
    shop.run(&["migrate", "--format-with", SHOUT]).exits(0);
    assert_eq!(shop.git("status --porcelain"), "");
    shop.run(&["fix", "--commit", "--format-with", SHOUT]).exits(0);
    let files = shop.files();
    assert!(files["models/a b.sql"].contains("row_number") && !files["models/a b.sql"].contains("select "));
    assert_eq!(files["models/view.sql"], "select 1 as id\n");
    assert_eq!(shop.git("status --porcelain") + &shop.git("diff dbt-idem/models"), "");
}

#[test]
fn a_formatter_that_fails_or_harms_changes_nothing() {
    let shop = Sandbox::with_models(&["models/a.sql"]);
    let before = shop.files();
    for (command, cause) in [
        ("no-such-formatter", "cannot run `no-such-formatter`"),
        ("sh -c 'echo no dialect; exit 2'", "no dialect"),
        ("false", "`false` failed"),
        ("sed -i 's/,* *amount//'", "has lost `amount`"),
        ("sed -i 's/endif %}/endif }/'", "invalid Jinja"),
        ("sed -i 's/select id/select (id/'", "can no longer be analysed"),
        ("sed -i 's/ - interval/ + interval/'", "after `sed`, the model"),
    ] {
        let said = shop.run(&["fix", "--format-with", command]).exits(2).stderr;
        assert!(said.contains("models/a.sql") && said.contains(cause), "{said}");
        assert_eq!(shop.files(), before);
    }
}

#[test]
fn no_file_can_choose_the_command() {
    let shop = Sandbox::with_models(&["models/a.sql"]);
    shop.write("dbt-idem.yml", "warehouse: duckdb\nformat_with: touch ran\n");
    assert!(shop.run(&["fix"]).exits(2).stderr.contains("unknown setting `format_with`"));
}

#[test]
fn callers_of_two_macros_in_one_file_are_one_commit() {
    let shop = Sandbox::with_models(&[]);
    let (query, filter) = ORDERS.split_at(ORDERS.find("{% if").unwrap());
    let macros = ["a", "b"].map(|name| {
        shop.write(&format!("models/{name}/{name}.sql"), format!("{query}{{{{ recent_{name}() }}}}\n"));
        format!("{{% macro recent_{name}() %}}\n{filter}{{% endmacro %}}\n")
    });
    shop.write("macros/recent.sql", macros.concat());
    shop.commit();
    shop.run(&["migrate", "--format-with", SHOUT]).exits(0);
    assert_eq!(
        shop.git("diff --name-only dbt-idem/a~1 dbt-idem/a"),
        "macros/recent.sql\nmodels/a/a.sql\nmodels/b/b.sql\n"
    );
}

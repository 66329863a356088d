//! What the facts file does to findings and fixes. `tests/live` has it written from real tables.

mod sandbox;

use sandbox::{ORDERS, Sandbox};

const STORED: &str = include_str!("stored/facts.json");

fn shop(facts: &str) -> Sandbox {
    let shop = Sandbox::with_models(&["models/orders.sql"]);
    shop.write("dbt-idem.facts.json", facts);
    shop
}

fn diff(shop: &Sandbox, flags: &[&str]) -> String {
    shop.run(&[&["fix", "--dry-run"], flags].concat()).exits(0).stdout
}

#[test]
fn lateness_sizes_the_window_unless_one_is_set() {
    assert!(diff(&shop(&format!("\u{feff}{}", STORED.replace('\n', "\r\n"))), &[]).contains("'5 days'"));
    assert!(diff(&shop(STORED), &["--lookback", "4 days"]).contains("'4 days'"));
    assert!(diff(&shop(&STORED.replace("5760", "10")), &[]).contains("'3 days'"));
    assert!(diff(&shop(&STORED.replace("5760", "999999")), &[]).contains("'30 days'"));
}

#[test]
fn an_entry_lapses_with_another_key_or_input() {
    let shared = STORED.replace("versions", "different");
    assert!(!diff(&shop(&shared), &[]).contains("row_number"));
    for (old, new) in [("'id'", "['id', 'amount']"), ("source('raw'", "source('other'")] {
        let shop = shop(&shared);
        shop.write("models/orders.sql", ORDERS.replace(old, new));
        assert!(!shop.run(&["explain", "orders"]).stdout.contains("an audit found different"), "{new}");
    }
    assert!(shop(&shared).run(&["explain", "orders"]).stdout.contains("an audit found different"));
}

#[test]
fn a_file_that_cannot_be_read_is_named() {
    for (facts, cause) in [("<<<<<<<", "line 1"), (r#"{"version": 1}"#, "`models`"), (r#"{"version": 2}"#, "upgrade")] {
        let said = shop(facts).run(&["check"]).exits(2).stderr;
        assert!(said.contains("dbt-idem.facts.json") && said.contains(cause), "{said}");
    }
}

#[test]
fn a_pull_request_has_the_counts() {
    let shop = shop(STORED);
    shop.commit();
    let described = shop.run(&["migrate", "--dry-run", "--verbose"]).exits(0).stdout;
    assert!(described.contains("`orders`, of 101 rows: 2 duplicate, 2 missing, 2 stale, 1 extra."), "{described}");
}

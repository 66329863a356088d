//! The order, the titles and the descriptions of `migrate`'s batches.

mod sandbox;

use sandbox::{ORDERS, Sandbox};

const TOTALS: &str = "\
{{ config(materialized='incremental', incremental_strategy='merge', unique_key='customer_id') }}
select customer_id, sum(amount) as total, max(updated_at) as updated_at
from {{ source('raw', 'orders') }}
{% if is_incremental() %}
where updated_at > (select max(updated_at) from {{ this }})
{% endif %}
group by customer_id
";

/// The table of branches, and each one's title and description.
fn planned(shop: &Sandbox, arguments: &[&str]) -> (Vec<String>, Vec<String>) {
    shop.commit();
    let printed = shop.run(&[&["migrate", "--dry-run", "--verbose"], arguments].concat()).exits(0).stdout;
    let mut parts = printed.split("\n# ").map(str::to_owned);
    let table = parts.next().unwrap();
    let rows = table.lines().filter(|line| line.contains("to create"));
    (rows.map(|row| row.split(' ').next().unwrap().to_owned()).collect(), parts.collect())
}

#[test]
fn errors_come_first_and_floors_apart() {
    let shop = Sandbox::with_models(&["models/a/late.sql", "models/z/late_too.sql"]);
    shop.write("models/z/totals.sql", TOTALS);
    let only_floor = "{# dbt-idem: ignore[missing-dedup, missing-lookback] #}\n";
    shop.write("models/a/floor.sql", format!("{only_floor}{ORDERS}"));
    shop.write("models/a/a.yml", "models: [{name: floor, columns: [{name: updated_at, data_type: timestamp}]}]");
    let (branches, pulls) = planned(&shop, &["--max-models", "1", "--unsafe-fixes"]);
    assert_eq!(branches, ["dbt-idem/z", "dbt-idem/a", "dbt-idem/z.2", "dbt-idem/a.floor"]);
    let title = |place: usize| pulls[place].lines().next().unwrap();
    assert!(title(0).starts_with("Aggregate whole groups"), "{}", title(0));
    assert_eq!(
        [title(1), title(3)],
        ["Keep one row of each key and load late rows in a", "Let runs fill empty tables in a"]
    );
    assert!(pulls[0].contains("re-reads all rows, however old"), "{}", pulls[0]);
    assert!(!pulls[3].contains("Confirm") && !pulls[3].contains("Cost"), "{}", pulls[3]);
}

#[test]
fn a_description_of_twenty_models_fits_a_screen_before_its_folds() {
    let shop = Sandbox::with_models(&[]);
    (0..20).for_each(|n| {
        shop.write(&format!("models/m{n}.sql"), ORDERS.replace("updated_at", &format!("t{n}_updated_at")))
    });
    let (_, pulls) = planned(&shop, &[]);
    let (open, _) = pulls[0].split_once("<details>").unwrap();
    assert!(open.lines().count() < 50, "{open}");
    assert!((0..20).all(|n| open.contains(&format!("| `m{n}` |"))));
    assert!(
        ["20 cured", "- [ ] No row is more than 3 days late.", "### Cost", "### Deploying"]
            .iter()
            .all(|part| open.contains(part))
    );
}

//! `dbt-idem.schema.json` lists what the tool takes.

use dbt_idem::plan::Rule;
use dbt_idem::project::{ModelSettings, Settings, Warehouse};
use serde_json::{Value, json};

#[test]
fn the_schema_has_every_key_rule_and_warehouse() {
    let schema: Value = serde_json::from_str(include_str!("../dbt-idem.schema.json")).unwrap();
    let keys: Vec<&String> = schema["properties"].as_object().unwrap().keys().collect();
    assert_eq!(keys, [&Settings::PROJECT_KEYS[..], &ModelSettings::keys()].concat());
    assert_eq!(schema["$defs"]["rule"]["enum"], json!(Rule::ALL.iter().map(|rule| rule.name()).collect::<Vec<_>>()));
    let warehouses: Vec<&String> = Warehouse::all().iter().map(|warehouse| &warehouse.name).collect();
    assert_eq!(schema["$defs"]["warehouse"]["enum"], json!(warehouses));
}

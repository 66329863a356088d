//! Where a model's scratch tables would be: under names of their own, in storage of their own, and no easier to read.

use crate::dbt::{Manifest, ParsedNode, Traits, Workspace};
use crate::error::{Error, Result};
use crate::run::ModelReport;
use regex::Regex;
use serde_json::Value as Json;
use std::collections::BTreeMap;
use std::sync::LazyLock;

fn pattern(text: &str) -> Regex {
    Regex::new(text).expect("a valid pattern")
}

/// The error is why the model's `nodes` must not be built.
pub fn check<'m>(
    workspace: &Workspace,
    model: &ModelReport,
    traits: &Traits,
    original: &ParsedNode,
    nodes: impl Iterator<Item = &'m ParsedNode>,
) -> std::result::Result<(), String> {
    for node in nodes.filter(|node| !node.is_materialized("dbt_idem_check")) {
        if let Some(key) = storage_key(&node.config) {
            return Err(format!("its config `{key}` names where its data is stored, which a copy would share"));
        }
        let is_beside = (&node.database, &node.schema) == (&original.database, &original.schema);
        if !workspace.has_private_copies() && node.is_materialized("incremental") && !is_beside {
            return Err("a copy would be built in another schema, which others may be able to read".to_owned());
        }
    }
    workspace.check_privacy(model.id, traits, original)
}

/// A key of a config that places the table's data, by its name or by its value.
fn storage_key(config: &Json) -> Option<&str> {
    /// These are no settings of the table, or the adapter adds the table's name to them.
    static HARMLESS: LazyLock<Regex> = LazyLock::new(|| {
        pattern(concat!(
            r"^(?:meta|docs|tags|description|labels|query_tag|(?:pre|post)[-_]hook|sql_header|(?:incremental_)?predicates",
            r"|unique_key|partition(?:ed)?_by|(?:liquid_)?cluster(?:ed)?_by|order_by|sort|dist|indexes|merge_\w+",
            r"|location_root|base_location_(?:root|subpath)|external_volume|s3_(?:data|tmp_table)_dir|kms_key_name)$",
        ))
    });
    static PLACING: LazyLock<Regex> =
        LazyLock::new(|| pattern(r"(?i)(?:^|[\W_])(?:location|path|uri|url|dir|directory|folder|dbtable)(?:$|[\W_])"));
    static PLACE: LazyLock<Regex> = LazyLock::new(|| pattern(r#"://|^\w*:?/|['"]/"#));
    // ClickHouse's other engines are doors to other tables, files or servers.
    static OWN_ENGINE: LazyLock<Regex> = LazyLock::new(|| pattern(r"(?i)^\s*(?:\w*MergeTree|Memory|\w*Log)\b"));
    fn places(key: &str, value: &Json) -> bool {
        match value {
            Json::Null | Json::Bool(_) => false,
            Json::Object(entries) => entries.iter().any(|(key, value)| places(key, value)),
            Json::Array(items) => items.iter().any(|item| places(key, item)),
            Json::String(text) if PLACE.is_match(text) || key == "engine" && !OWN_ENGINE.is_match(text) => true,
            _ => PLACING.is_match(key),
        }
    }
    let mut entries = config.as_object()?.iter();
    entries.find(|(key, value)| !HARMLESS.is_match(key) && places(key, value)).map(|(key, _)| &**key)
}

/// The tables that the scratch nodes build, if each has a name that is its own.
pub fn relations(workspace: &Workspace, manifest: &Manifest, is_run: impl Fn(&str) -> bool) -> Result<Vec<String>> {
    let all = manifest.nodes.values().chain(manifest.sources.values());
    let (scratch, real): (Vec<_>, Vec<_>) = all.partition(|node| node.name.starts_with(&workspace.prefix));
    let taken: BTreeMap<_, _> = real.iter().map(|node| (node.relation().to_lowercase(), &node.name)).collect();
    let own = |node: &&ParsedNode| {
        let shown = workspace.dbt.disclosure.without_environment(&node.relation());
        let problem = match taken.get(&node.relation().to_lowercase()) {
            Some(owner) => format!("which is the table of `{owner}`"),
            None if !node.alias.to_lowercase().contains(&node.name) => "which is not a name of its own".to_owned(),
            None => return Ok(shown),
        };
        Err(Error::new(format!("a scratch copy would be built as `{shown}`, {problem}; nothing was built"))
            .with_help("make the project's `generate_alias_name` keep a name that starts with `dbt_idem_`"))
    };
    scratch.iter().filter(|node| !node.is_materialized("dbt_idem_check") && is_run(&node.name)).map(own).collect()
}

#[cfg(test)]
mod tests {
    use super::storage_key;
    use serde_json::json;

    #[test]
    fn storage_is_known_by_a_key_or_by_a_value() {
        for config in [
            json!({"storage_uri": "gs://bucket/orders"}),
            json!({"tblproperties": {"write.data.path": "orders"}}),
            json!({"never_heard_of": "s3://bucket/orders"}),
            json!({"engine": "ReplicatedMergeTree('/tables/orders', 'a')"}),
            json!({"engine": "Distributed(main, shop, orders)"}),
        ] {
            assert!(storage_key(&config).is_some(), "{config}");
        }
        let own =
            json!({"location_root": "s3://b", "engine": "MergeTree()", "location": null, "meta": {"url": "http://a"}});
        assert_eq!(storage_key(&own), None);
    }
}

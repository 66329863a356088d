//! The files of a node that stands for a model under another name.

use crate::model::Config;
use crate::project::{ModelId, Project};
use crate::sql::Name;
use serde_json::{Map, Value as Json, json};
use std::collections::BTreeSet;
use std::path::PathBuf;

/// A value as a Jinja expression.
pub fn literal(value: &Json) -> String {
    match value {
        Json::Null => "none".to_owned(),
        // The spaces keep two braces from reading as the end of a tag.
        Json::Object(entries) => {
            let entries: Vec<_> =
                entries.iter().map(|(key, value)| format!("{}: {}", json!(key), literal(value))).collect();
            format!("{{ {} }}", entries.join(", "))
        }
        Json::Array(items) => format!("[{}]", items.iter().map(literal).collect::<Vec<_>>().join(", ")),
        _ => value.to_string(),
    }
}

/// What gives a node the config that a model has from outside its own file.
pub struct Inheritance {
    /// A folder in which a node inherits what the model does from `dbt_project.yml`.
    folder: PathBuf,
    /// The model's config in YAML.
    properties: Map<String, Json>,
    /// What every node for this model sets last.
    overrides: Map<String, Json>,
}

impl Inheritance {
    pub fn of(project: &Project, model: ModelId, config: &Config) -> Self {
        let file = project.model(model);
        let declared = project.properties.of_model(&Name::new(&file.name)).ok().flatten();
        let layers = declared.iter().flat_map(|declared| &declared.configs).filter_map(Json::as_object);
        let is_copied = |(key, _): &(String, Json)| !key.ends_with("hook") && key != "contract" && key != "grants";

        // dbt merges grants by privilege, so each one that may be inherited is set to nobody.
        let mut privileges = BTreeSet::new();
        add_privileges(&json!({"grants": config.get("grants")}), &mut privileges);
        add_privileges(&project.root().manifest["models"], &mut privileges);
        let mut overrides = Map::from_iter([
            ("enabled".to_owned(), json!(true)),
            ("full_refresh".to_owned(), json!(false)),
            ("contract".to_owned(), json!({"enforced": false})),
            ("persist_docs".to_owned(), json!({"relation": false, "columns": false})),
            ("grants".to_owned(), privileges.into_iter().map(|privilege| (privilege, json!([]))).collect()),
        ]);
        let if_set = [
            ("group", config.get("group").clone()),
            ("require_partition_filter", json!(false)),
            ("grant_access_to", json!([])),
        ];
        let if_set = if_set.into_iter().filter(|(key, _)| !config.get(key).is_null());
        overrides.extend(if_set.map(|(key, value)| (key.to_owned(), value)));
        Self {
            folder: file.folders.iter().chain([declared.map_or(&file.name, |declared| &declared.name)]).collect(),
            properties: layers.flat_map(Clone::clone).filter(is_copied).collect(),
            overrides,
        }
    }

    /// The files of a node that has the model's config but for `own`, from the folder of added models.
    pub fn copy(&self, name: &str, body: &str, own: Json) -> Vec<(PathBuf, String)> {
        let entry = json!({"version": 2, "models": [{"name": name, "config": self.properties}]});
        let entry = (!self.properties.is_empty()).then(|| (self.folder.join(format!("{name}.yml")), entry.to_string()));
        [(self.folder.join(format!("{name}.sql")), self.text(name, body, own))].into_iter().chain(entry).collect()
    }

    /// The file of a node that may read what the model does, and has no more of its config.
    pub fn other(&self, name: &str, body: &str, own: Json) -> Vec<(PathBuf, String)> {
        vec![(PathBuf::from(format!("dbt_idem/{name}.sql")), self.text(name, body, own))]
    }

    /// The last call of `config` wins.
    fn text(&self, name: &str, body: &str, own: Json) -> String {
        let mut all = self.overrides.clone();
        all.extend(own.as_object().cloned().unwrap_or_default());
        all.insert("alias".to_owned(), json!(name));
        let arguments: Vec<String> = all.iter().map(|(key, value)| format!("{key}={}", literal(value))).collect();
        format!("{}\n{{{{ config({}) }}}}\n", body.trim_start_matches(crate::source::BOM), arguments.join(", "))
    }
}

fn add_privileges(level: &Json, privileges: &mut BTreeSet<String>) {
    for (key, value) in level.as_object().into_iter().flatten() {
        match value.as_object() {
            Some(grants) if key.trim_start_matches('+').trim() == "grants" => {
                privileges.extend(grants.keys().map(|privilege| privilege.trim_start_matches('+').to_owned()));
            }
            _ => add_privileges(value, privileges),
        }
    }
}

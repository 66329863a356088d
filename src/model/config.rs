//! A model's config, with dbt's precedence and the adapter's defaults.

use super::{Model, Placeholder};
use crate::error::Result;
use crate::project::{Declared, Globals, NullSafety, yaml};
use crate::sql::Name;
use rustc_hash::FxHashMap;
use serde_json::{Map, Value as Json};

#[derive(Clone, Debug, Default)]
pub struct Config {
    values: FxHashMap<String, Json>,
    /// Each layer's `meta.dbt_idem`, the weakest first, and whether the layer is of this model alone.
    pub settings: Vec<(Json, bool)>,
    /// The keys that a `config()` call set.
    pub inline_keys: Vec<String>,
    /// A value from YAML has a condition that can go the other way.
    pub has_yaml_conditions: bool,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Strategy {
    Append,
    Merge,
    DeleteInsert,
    InsertOverwrite,
    Microbatch,
    Custom(String),
}

impl Strategy {
    pub fn name(&self) -> &str {
        match self {
            Self::Append => "append",
            Self::Merge => "merge",
            Self::DeleteInsert => "delete+insert",
            Self::InsertOverwrite => "insert_overwrite",
            Self::Microbatch => "microbatch",
            Self::Custom(name) => name,
        }
    }

    pub fn uses_key(&self) -> bool {
        matches!(self, Self::Merge | Self::DeleteInsert)
    }
}

impl<'p> Model<'p> {
    /// The model's entry in YAML.
    pub fn declared(self) -> Result<Option<&'p Declared>> {
        self.project.properties.of_model(&Name::new(&self.project.model(self.id).name))
    }

    fn globals(self) -> Globals<'p> {
        let mut globals =
            Globals::new(&self.project.variables, &self.project.packages, self.project.model(self.id).package);
        (globals.adapter, globals.flips) = (Some(self.warehouse.name.as_str()), self.flips_yaml);
        globals
    }

    /// The config that the model has before its own `config()` calls.
    pub fn inherited_config(self) -> Result<Config> {
        let mut config = Config::default();
        config.add_project(self, self.project.model(self.id).package)?;
        for layer in self.declared()?.iter().flat_map(|declared| &declared.configs).filter_map(Json::as_object) {
            config.add_yaml(self, layer.iter().map(|(key, value)| (key.as_str(), value)), true);
        }
        Ok(config)
    }
}

impl Config {
    /// The levels of one `dbt_project.yml` that lie on the model's path, from the top down.
    fn add_project(&mut self, model: Model, package: usize) -> Result<()> {
        let (project, file) = (model.project, model.project.model(model.id));
        let name = model.declared()?.map_or(&file.name, |declared| &declared.name);
        let mut path = std::iter::once(&project.packages[file.package].name).chain(&file.folders).chain([name]);
        let mut level = project.packages[package].manifest["models"].as_object();
        while let Some(entries) = level {
            let configs = entries.iter().filter_map(|(key, value)| match key.strip_prefix('+') {
                Some(key) => Some((key.trim(), value)),
                None => (!value.is_object() && !value.is_null() || key == "meta").then_some((key.as_str(), value)),
            });
            self.add_yaml(model, configs, false);
            level = path.next().and_then(|step| entries.get(step)?.as_object());
        }
        Ok(())
    }

    fn add_yaml<'j>(&mut self, model: Model, entries: impl Iterator<Item = (&'j str, &'j Json)>, of_one_model: bool) {
        let mut globals = model.globals();
        for (key, value) in entries {
            // dbt evaluates hooks only when it runs them.
            self.set(key, if key.ends_with("hook") { value.clone() } else { globals.render(value) }, of_one_model);
        }
        self.has_yaml_conditions |= globals.met_condition;
    }

    fn set(&mut self, key: &str, value: Json, of_one_model: bool) {
        let key = if key.ends_with("-hook") { key.replace('-', "_") } else { key.to_owned() };
        if key == "meta" {
            self.settings.extend(
                value.get("dbt_idem").or(value.get("dbt-idem")).map(|settings| (settings.clone(), of_one_model)),
            );
        }
        match (key.as_str(), self.values.get_mut(&key), value) {
            (_, _, Json::Null) => {}
            ("pre_hook" | "post_hook" | "tags", old, new) => {
                let all = [old.map_or(&[][..], |old| yaml::list(old)), yaml::list(&new)].concat();
                self.values.insert(key, all.into());
            }
            ("meta" | "contract", Some(Json::Object(old)), Json::Object(new)) => old.extend(new),
            (_, _, new) => drop(self.values.insert(key, new)),
        }
    }

    pub(super) fn with_calls(mut self, model: Model, calls: Vec<Map<String, Json>>) -> Self {
        for (key, value) in calls.into_iter().flatten() {
            self.set(&key, value, true);
            self.inline_keys.push(key);
        }
        if model.project.model(model.id).package != 0 {
            // The model's entry was read for the inherited config, so this cannot fail.
            self.add_project(model, 0).ok();
        }
        self
    }

    pub fn get(&self, key: &str) -> &Json {
        self.values.get(key).unwrap_or(&Json::Null)
    }

    pub fn keys(&self) -> impl Iterator<Item = &str> {
        self.values.keys().map(String::as_str)
    }

    pub fn text(&self, key: &str) -> &str {
        self.get(key).as_str().unwrap_or_default().trim()
    }

    /// The unknown value that a key's own value depends on.
    pub fn doubt(&self, key: &str) -> Option<Placeholder<'_>> {
        yaml::strings(self.get(key)).into_iter().flat_map(Placeholder::all_in).next()
    }

    pub fn is_enabled(&self) -> bool {
        yaml::boolean(self.get("enabled")) != Some(false)
    }

    pub fn is_incremental(&self) -> bool {
        self.text("materialized") == "incremental"
    }

    pub fn has_contract(&self) -> bool {
        // One that only some targets enforce counts.
        let enforced = &self.get("contract")["enforced"];
        yaml::is_true(enforced) || enforced.as_str().is_some_and(crate::jinja::has_hole)
    }

    /// The warehouse refuses a query of the table that does not filter on its partition column.
    pub fn requires_partition_filter(&self) -> bool {
        yaml::is_true(self.get("require_partition_filter"))
    }

    /// Whether the two differ only in where and how the table is kept, and not in what a run does to its rows.
    pub fn merges_like(&self, other: &Self) -> bool {
        let is_of_rows = |key: &&str| {
            ["key", "strategy", "predicates", "hook", "partition", "merge", "condition", "contract", "insert", "header"]
                .iter()
                .any(|word| key.contains(word))
        };
        self.keys().chain(other.keys()).filter(is_of_rows).all(|key| self.get(key) == other.get(key))
    }

    pub fn tags(&self) -> Vec<&str> {
        yaml::strings(self.get("tags"))
    }

    pub fn table_name(&self, model: Model) -> String {
        Some(self.text("alias"))
            .filter(|alias| !alias.is_empty())
            .unwrap_or(&model.project.model(model.id).name)
            .to_owned()
    }

    /// The parts of `unique_key`, as written. `'a, b'` and `'(a, b)'` have two.
    pub fn unique_key(&self) -> Vec<String> {
        yaml::strings(self.get("unique_key")).into_iter().flat_map(split_list).collect()
    }

    pub fn predicates(&self) -> Vec<&str> {
        ["incremental_predicates", "predicates"].into_iter().flat_map(|key| yaml::strings(self.get(key))).collect()
    }

    /// The partition columns or expressions, each with BigQuery's granularity if there is one.
    pub fn partitions(&self) -> Vec<(String, Option<String>)> {
        let given = [self.get("partition_by"), self.get("partitioned_by"), &self.get("properties")["partitioned_by"]];
        let one = |partition: &Json| match partition {
            Json::Object(_) => {
                let is_number = yaml::text(&partition["data_type"]).eq_ignore_ascii_case("int64");
                let granularity = partition["granularity"].as_str().unwrap_or("day").to_lowercase();
                vec![(yaml::text(&partition["field"]), Some(if is_number { "range".to_owned() } else { granularity }))]
            }
            _ => split_list(&yaml::text(partition)).into_iter().map(|part| (part, None)).collect(),
        };
        given.into_iter().flat_map(yaml::list).flat_map(one).collect()
    }

    pub fn strategy(&self, model: Model) -> Strategy {
        let named = self.text("incremental_strategy").to_lowercase();
        let is_default = matches!(named.as_str(), "" | "default");
        let strategy = match if is_default { &model.warehouse.default_strategy } else { &named }.as_str() {
            _ if yaml::is_true(self.get("inserts_only")) => Strategy::Append,
            "append" => Strategy::Append,
            "merge" => Strategy::Merge,
            "delete+insert" | "delete_insert" | "legacy" => Strategy::DeleteInsert,
            "insert_overwrite" if is_default && self.partitions().is_empty() => Strategy::Append,
            "insert_overwrite" => Strategy::InsertOverwrite,
            "microbatch" => Strategy::Microbatch,
            other => Strategy::Custom(super::readable(other)),
        };
        if strategy.uses_key() && self.unique_key().is_empty() { Strategy::Append } else { strategy }
    }

    /// Whether a NULL in the key matches a NULL.
    pub fn matches_nulls(&self, model: Model) -> bool {
        let is_composite = self.strategy(model) == Strategy::DeleteInsert && self.unique_key().len() > 1;
        is_composite && model.warehouse.null_safe_delete
            || self.strategy(model) == Strategy::Merge
                && match model.warehouse.null_safe_merge {
                    NullSafety::Always => true,
                    NullSafety::Flag => {
                        self.get("unique_key").is_string() && model.project.has_flag("enable_truthy_nulls_equals_macro")
                    }
                    NullSafety::Never => false,
                }
    }
}

/// Splits at commas outside parentheses, after dropping one pair around the whole.
fn split_list(text: &str) -> Vec<String> {
    let text = text.trim();
    let (mut parts, mut depth, mut start) = (Vec::new(), 0, 0);
    for (at, c) in text.char_indices() {
        depth += i32::from(c == '(') - i32::from(c == ')');
        if depth == 0
            && c == ')'
            && start == 0
            && text.starts_with('(')
            && at + 1 == text.len()
            && !text[1..at].contains('(')
        {
            return split_list(&text[1..at]);
        }
        if depth == 0 && c == ',' {
            parts.push(&text[start..at]);
            start = at + 1;
        }
    }
    parts
        .into_iter()
        .chain([&text[start..]])
        .map(str::trim)
        .filter(|part| !part.is_empty())
        .map(str::to_owned)
        .collect()
}

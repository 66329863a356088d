//! Whether a new column in a model would break something that reads it.

use super::upstream::Upstream;
use crate::jinja::hole;
use crate::model::{Config, Configured, Hook, Mode, Model, Relation, hooks};
use crate::project::{ModelId, yaml};
use crate::properties::stars;
use crate::relational::Plan;
use crate::source::{SourceFile, has_word, shown, word_finder};
use crate::sql::Name;
use rustc_hash::FxHashSet;
use serde_json::Value as Json;
use std::collections::BTreeMap;
use std::sync::{Arc, OnceLock};

#[derive(Clone, Debug, thiserror::Error)]
pub enum Breakage {
    #[error("`{0}` reads its columns with a star, {1}")]
    Star(String, &'static str),
    #[error("`{0}` reads it, and has a column of that name")]
    Clash(String),
    #[error("`{0}` reads it with a star, and cannot be analysed")]
    Unreadable(String),
    #[error("`{0}` asks the warehouse for a table's columns")]
    Listed(String),
    #[error("`{0}` has {1} all its columns")]
    Declared(String, &'static str),
}

/// What a model does with a new column of a table that it reads.
#[derive(PartialEq, Eq, PartialOrd, Ord)]
enum Use {
    Drops,
    PassesOn,
}

/// A model, with every query that it can run.
pub(super) struct Reader {
    config: Config,
    hooks: Vec<Hook>,
    queries: BTreeMap<String, OnceLock<Option<Plan>>>,
}

impl Reader {
    fn of(model: Model) -> Option<Self> {
        let (template, Configured { config, .. }) = model.as_saved()?;
        let mut queries = BTreeMap::new();
        for mode in [Mode::FullRefresh].into_iter().chain(config.is_incremental().then_some(Mode::Incremental)) {
            let variants = model.variants(&template, &config, mode).ok()?;
            queries.extend(variants.into_iter().map(|run| (run.sql.string, OnceLock::new())));
        }
        Some(Self { hooks: hooks(model, &config), config, queries })
    }
}

fn has_star(text: &str) -> bool {
    text.contains('*') || text.contains("star(") || has_word(&text.to_lowercase(), "pivot")
}

const WHOLE_ROW_TESTS: [&str; 3] = ["equality", "expect_table_column", "compare_relations"];

/// For each SQL file that is no model, what it takes all columns of some table for; for each YAML file, whether it may.
pub(super) type WholeRowReaders = (Vec<Option<&'static str>>, Vec<bool>);

impl Upstream<'_> {
    /// Follows the column through every model that passes it on with a star.
    pub fn breakage(&self, model: ModelId, column: &str) -> Option<Breakage> {
        let (mut waiting, mut seen) = (vec![model], FxHashSet::from_iter([model]));
        while let Some(parent) = waiting.pop() {
            let name = Name::new(&self.project.model(parent).name);
            let declared = self.project.properties.of_model(&name).ok().flatten();
            let known_as = declared.map_or(&*name, |declared| &declared.name);
            if let Some(breakage) = self.outside_models(known_as) {
                return Some(breakage);
            }
            for child in self.readers(known_as).into_iter().filter(|child| *child != parent) {
                match self.use_by(child, name, known_as, column) {
                    Err(breakage) => return Some(breakage),
                    Ok(Use::PassesOn) => waiting.extend(seen.insert(child).then_some(child)),
                    Ok(Use::Drops) => {}
                }
            }
        }
        None
    }

    /// The snapshots and tests that depend on a model's columns as they are.
    fn outside_models(&self, name: &str) -> Option<Breakage> {
        let names_it = word_finder(name);
        let (sql, yaml) = self.whole_row_readers.get_or_init(|| {
            let in_sql = |file: &SourceFile| {
                let text = Some(file.text.to_lowercase().replace("count(*)", "")).filter(|text| has_star(text))?;
                let compares = ["except", "minus", "intersect", "union"].iter().any(|word| has_word(&text, word));
                text.contains("endsnapshot").then_some("into a snapshot").or(compares.then_some("to compare them"))
            };
            let words = || ["check_cols", "unit_tests"].iter().chain(&WHOLE_ROW_TESTS);
            let in_yaml = |file: &SourceFile| words().any(|word| file.text.contains(word));
            (
                self.project.other_sql().iter().map(in_sql).collect(),
                self.project.properties.files().map(in_yaml).collect(),
            )
        });
        let in_sql = |(file, how): (&SourceFile, &Option<&'static str>)| {
            how.filter(|_| names_it(&file.text)).map(|how| Breakage::Star(shown(&file.path), how))
        };
        let in_yaml = |(file, may): (&SourceFile, &bool)| {
            let document = (*may && names_it(&file.text)).then(|| yaml::parse(&file.text).ok())??;
            let entries = |key| yaml::list(&document[key]).iter().filter(|entry| names_it(&entry.to_string()));
            let has_test = |entry: &Json| {
                let tests =
                    ["tests", "data_tests"].into_iter().flat_map(|key| yaml::list(&entry[key])).map(Json::to_string);
                let mut tests = tests.filter(|test| !test.contains("compare_columns") && !test.contains("to_contain"));
                tests.any(|test| {
                    WHOLE_ROW_TESTS.iter().any(|word| test.contains(word)) && (entry["name"] == name || names_it(&test))
                })
            };
            let is_sql = |rows: &Json| rows["format"] == "sql";
            let has_sql_rows = |test: &Json| {
                test["model"] == name && is_sql(&test["expect"])
                    || yaml::list(&test["given"])
                        .iter()
                        .any(|given| is_sql(given) && given["input"] == "this" && test["model"] == name)
            };
            let what = match () {
                _ if entries("snapshots").any(|entry| entry["config"]["check_cols"] == "all") => {
                    "a snapshot that checks"
                }
                _ if entries("models").any(has_test) => "a test that compares",
                _ if entries("unit_tests").any(has_sql_rows) => "a unit test that lists",
                _ => return None,
            };
            Some(Breakage::Declared(shown(&file.path), what))
        };
        let found = self.project.other_sql().iter().zip(sql).find_map(in_sql);
        found.or_else(|| self.project.properties.files().zip(yaml).find_map(in_yaml))
    }

    /// The model reads the table `name`, which its own text calls `known_as`.
    fn use_by(&self, reader: ModelId, name: Name, known_as: &str, column: &str) -> Result<Use, Breakage> {
        let (model, file) = (Model::new(self.project, reader, self.warehouse), self.project.model(reader));
        let reference = hole(&format!("ref:{name}"));
        let names_it = self.project.mentions().models_with(known_as).contains(&reader);
        // Most of those whose `ref` is computed read other tables.
        if !names_it && self.summary_of(reader).is_none_or(|built| !built.sql.contains(&reference)) {
            return Ok(Use::Drops);
        }
        let text = file.text().to_lowercase();
        let unreadable = || match file.is_python() || names_it && has_star(&text) {
            true => Err(Breakage::Unreadable(file.name.clone())),
            false => Ok(Use::Drops),
        };
        let Some(read) = self.downstream.get(reader, || Reader::of(model).map(Arc::new)) else { return unreadable() };
        let (config, star) = (&read.config, |how| Breakage::Star(file.name.clone(), how));
        if text.split("columns_in_relation(").skip(1).any(|rest| !rest.trim_start().starts_with("this")) {
            return Err(Breakage::Listed(file.name.clone()));
        }
        if read.hooks.iter().any(|hook| hook.has_star_on(&reference)) {
            return Err(star("in a hook"));
        }
        let mut found = Use::Drops;
        for (text, plan) in read.queries.iter().filter(|(text, _)| text.contains(&reference)) {
            let Some(plan) = plan.get_or_init(|| self.summary_of(reader)?.lower(text, self)) else {
                unreadable()?;
                continue;
            };
            for (scan, _) in plan.scans().filter(|(_, table)| **table == Relation::Ref(name)) {
                found = found.max(if stars::passes_on(plan, scan).map_err(star)? { Use::PassesOn } else { Use::Drops });
                if has_word(&text.to_ascii_lowercase(), column) {
                    return Err(Breakage::Clash(file.name.clone()));
                }
            }
        }
        match found {
            Use::PassesOn if config.has_contract() => Err(star("under a contract")),
            Use::PassesOn if config.is_incremental() => Err(star("into an incremental table")),
            found => Ok(found),
        }
    }

    /// The models that name this one, and those whose `ref` is computed or in a macro that names it.
    fn readers(&self, name: &str) -> Vec<ModelId> {
        let mentions = self.project.mentions();
        let through_macros = self
            .project
            .macros_with(name)
            .into_iter()
            .flat_map(|macro_name| mentions.models_with(&macro_name).to_vec());
        let mut readers: Vec<ModelId> =
            mentions.models_with(name).iter().chain(&mentions.computed_refs).copied().chain(through_macros).collect();
        readers.sort_unstable();
        readers.dedup();
        readers
    }
}

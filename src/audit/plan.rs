//! How one table is compared. The macros in `transforms/audit/` read this, and settle what needs the table's columns.

use super::measured::STEPS;
use crate::dbt::{Grain, Mark, ParsedNode, Traits};
use crate::model::Strategy;
use crate::project::yaml;
use crate::sql::Name;
use serde::Serialize;
use serde_json::Value as Json;

/// The first day to compare.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Since {
    /// 30 days before the table's newest row.
    #[default]
    Recent,
    All,
    #[serde(untagged)]
    Day(String),
}

/// Names of columns are in lower case.
#[derive(Default, Serialize)]
pub struct Plan {
    database: Option<String>,
    schema: Option<String>,
    alias: String,
    pub since: Since,
    /// Why the model's query is not run.
    pub limit: Option<String>,
    /// What tells the rows, or the groups of rows that a run replaces, apart.
    pub key: Vec<String>,
    key_columns: Vec<String>,
    pub grain: Grain,
    null_is_key: bool,
    is_aggregate: bool,
    marks: Vec<Mark>,
    order: Vec<String>,
    pub stamps: Vec<String>,
    /// A merge leaves these columns alone, or updates only those.
    kept: Vec<String>,
    updated: Vec<String>,
    has_contract: bool,
    /// The table may be the only record of its past.
    pub keeps_history: bool,
    pub inputs: Vec<Json>,
    has_joined_values: bool,
    /// With this, the inputs are bounded, and not just the output.
    pub slice_days: Option<i64>,
    steps: Vec<u32>,
    /// The model's SQL holds nothing from the environment, so it may be printed.
    pub shows_query: bool,
    pub dry_run: bool,
    pub repairs: bool,
    pub applies: bool,
}

impl Plan {
    /// For a model that was not analysed, only duplicates of its key are counted.
    pub fn new(original: &ParsedNode, traits: Result<&Traits, &String>, since: &Since) -> Self {
        let names =
            |key: &str| yaml::strings(&original.config[key]).into_iter().map(|name| Name::new(name).to_string());
        let table = Self {
            database: original.database.clone(),
            schema: original.schema.clone(),
            alias: original.alias.clone(),
            since: since.clone(),
            kept: names("merge_exclude_columns").collect(),
            updated: names("merge_update_columns").collect(),
            has_contract: yaml::is_true(&original.config["contract"]["enforced"]),
            keeps_history: original.config["full_refresh"] == false,
            steps: STEPS.to_vec(),
            ..Self::default()
        };
        let traits = match traits {
            Ok(traits) => traits,
            Err(reason) => {
                let key = yaml::strings(&original.config["unique_key"]).into_iter().map(str::to_owned).collect();
                let key_columns = names("unique_key").collect();
                return Self { limit: Some(reason.clone()), key, key_columns, grain: Grain::Unknown, ..table };
            }
        };
        let mut plan = Self {
            limit: limit(traits),
            key: traits.key.clone(),
            key_columns: traits.key_columns.clone(),
            grain: traits.grain,
            null_is_key: traits.matches_nulls || traits.is_aggregate,
            is_aggregate: traits.is_aggregate,
            marks: traits.marks.clone(),
            order: traits.order.clone(),
            stamps: traits.stamps.clone(),
            keeps_history: table.keeps_history || traits.forgets,
            has_joined_values: traits.has_joined_values,
            inputs: traits.inputs.clone().unwrap_or_default(),
            ..table
        };
        if traits.strategy != Strategy::Merge {
            (plan.kept, plan.updated) = Default::default();
        }
        if traits.strategy == Strategy::InsertOverwrite && (plan.key.is_empty() || plan.grain != Grain::Proved) {
            plan.group_by_partition(traits);
        }
        // A bound on the input could cut a group in two, unless the group is a period.
        let is_period = plan.marks.first().is_some_and(|mark| plan.key_columns.contains(&mark.name));
        let is_whole = plan.grain != Grain::Groups || plan.key.is_empty() || is_period;
        plan.slice_days = traits.slice_days.filter(|_| is_whole && !plan.inputs.is_empty());
        if plan.since == Since::Recent && plan.slice_days.is_none() {
            plan.limit.get_or_insert("its query cannot be bounded by time; --since all compares all of it".to_owned());
        }
        plan
    }

    /// A run replaces whole partitions, and pays no heed to the key.
    fn group_by_partition(&mut self, traits: &Traits) {
        let partitions = traits.config.partitions();
        let term = |(field, unit): &(String, Option<String>)| match unit.as_deref() {
            None => Some(field.clone()),
            Some("range") => None,
            Some(unit) => Some(format!("timestamp_trunc(cast({field} as timestamp), {unit})")),
        };
        self.key = partitions.iter().map(term).collect::<Option<_>>().unwrap_or_default();
        let is_column = |field: &&String| !field.contains('(') && !self.key.is_empty();
        self.key_columns = partitions
            .iter()
            .map(|(field, _)| field)
            .filter(is_column)
            .map(|field| Name::new(field).to_string())
            .collect();
        (self.grain, self.null_is_key) = (Grain::Groups, true);
    }
}

/// Why its full refresh cannot be run, or is not what its table should hold.
fn limit(traits: &Traits) -> Option<String> {
    let batches = (traits.strategy == Strategy::Microbatch).then(|| "it is a microbatch model".to_owned());
    let hook = traits.hook.as_ref().map(|effect| format!("a hook may change its rows: {effect}"));
    batches.or(traits.obstacle.clone()).or(hook)
}

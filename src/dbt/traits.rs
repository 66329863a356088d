//! What running a model and comparing its rows need to know of it. Only this file reads the analysis.

use crate::facts::{InputColumn, Unit};
use crate::jinja::holes;
use crate::model::{Config, Relation, Strategy};
use crate::plan::Rule;
use crate::project::{Project, RowsOfAKey};
use crate::run::{ModelReport, Trial};
use crate::sql::Name;
use serde_json::{Value as Json, json};

/// Matches the name of a column that a loader sets as it stores a row. Only a run knows the columns behind a star.
pub(super) const ARRIVAL: &str = concat!(
    r"^(?:_fivetran_synced|_airbyte_\w+_at|_sdc_(?:batched|received|extracted)_at",
    r"|(?:\w*_)?(?:load|loaded|ingest|ingested|ingestion|synced|arrived)_(?:at|on|time|ts|timestamp|date|datetime))$",
);

/// Whether a key names one row.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, serde::Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Grain {
    /// By more than a dedup, which may itself rest on an assumption.
    Proved,
    Assumed,
    Unknown,
    /// It names groups of rows, or there is no key.
    #[default]
    Groups,
}

/// A column of the table whose maximum a run starts from.
#[derive(Clone, Debug, PartialEq, Eq, serde::Serialize)]
pub struct Mark {
    pub name: String,
    /// It holds the start of a period, and each run builds the latest period again.
    pub is_open: bool,
}

/// Names of columns are in lower case.
pub struct Traits {
    pub config: Config,
    pub strategy: Strategy,
    /// Each part as the config has it, which may be an expression.
    pub key: Vec<String>,
    pub key_columns: Vec<String>,
    pub grain: Grain,
    pub is_key_never_null: bool,
    pub matches_nulls: bool,
    pub is_aggregate: bool,
    pub marks: Vec<Mark>,
    /// Whether the watermark is a time, if that is settled.
    pub is_time: Option<bool>,
    /// Its watermark is the time of the run.
    pub is_clocked: bool,
    /// The columns that order the versions of a row, the weightiest first.
    pub order: Vec<String>,
    /// The columns that hold the time of the run, or a random value.
    pub stamps: Vec<String>,
    /// A run that reads a row again must leave its stamps alone.
    pub keeps_stamps: bool,
    /// The `ref()` or `source()` and the column that each filter compares, for `dbt_idem_restrict`.
    pub inputs: Result<Vec<Json>, String>,
    /// Its rows from a day on come from the input's rows from this many days before, if that is shown.
    pub slice_days: Option<i64>,
    /// How late a row may be, in minutes.
    pub lateness: Option<i64>,
    /// Its input loses older rows as time passes.
    pub forgets: bool,
    pub has_joined_values: bool,
    /// What a hook may change in the table or its inputs.
    pub hook: Option<String>,
    /// Why its runs are not meant to add up to a full refresh.
    pub divergence: Option<String>,
    /// Why it would behave differently under another name.
    pub obstacle: Option<String>,
}

impl Traits {
    /// The error is why there are none.
    pub fn of(project: &Project, model: &ModelReport) -> Result<Self, String> {
        let trial = match (&model.trial, &model.unanalysed) {
            (Some(trial), None) => trial,
            (_, problem) => return Err(format!("it was not analysed: {}", problem.as_ref().map_or("", |p| &p.cause))),
        };
        let facts = &trial.facts;
        let contents = &trial.contents;
        let is_aggregate = contents.is_aggregated || facts.filters.iter().any(|filter| filter.groups.combines_rows);
        let mut marks: Vec<Mark> = Vec::new();
        for test in facts.filters.iter().flat_map(|filter| &filter.comparisons) {
            let stored = test.bound.max().filter(|_| !test.stores_clock && !test.stores_future).map(|max| max.stored);
            let Some(name) = stored.or(test.in_output.as_ref().map(|(name, _)| *name)) else { continue };
            let name = name.to_string();
            let is_reread = !test.is_strict || test.bound.looks_back() || test.unit < test.base_unit;
            let mark = Mark { name, is_open: test.base_unit > Unit::Second && is_reread };
            marks.extend(marks.iter().all(|known| known.name != mark.name).then_some(mark));
        }
        let is_sliced = facts.window.holds()
            && marks.len() == 1
            && facts.filters.iter().all(|filter| filter.groups.entity.is_none());
        let period =
            facts.filters.iter().map(|filter| filter.groups.unit).chain(facts.maxima().map(|test| test.base_unit));
        let inputs = trial.inputs.as_ref().map_err(Clone::clone);
        Ok(Self {
            config: trial.config.clone(),
            strategy: facts.strategy.clone(),
            key: facts.key.iter().map(|part| part.written.clone()).collect(),
            key_columns: names(facts.key.iter().flat_map(|part| &part.columns)),
            grain: grain(model, trial),
            is_key_never_null: facts.never_null.full.iter().all(|fact| fact.is_proved()),
            matches_nulls: facts.matches_nulls,
            is_aggregate,
            marks,
            is_time: facts
                .is_time()
                .filter(|fact| fact.is_proved() || fact.is_contradicted())
                .map(|fact| fact.is_proved()),
            is_clocked: facts.maxima().any(|test| test.stores_clock),
            order: names(contents.order.columns.iter().map(|(name, _)| name)),
            stamps: names(trial.stamps()),
            keeps_stamps: !facts.stamps.is_empty(),
            inputs: inputs.map(|inputs| inputs.iter().map(|input| describe(project, input, &trial.calls)).collect()),
            // A day more, for time zones and long months.
            slice_days: period.max().filter(|_| is_sliced).map(|unit| unit.seconds() * 21 / 20 / 86_400 + 1),
            lateness: trial.lateness(),
            forgets: contents.forgets,
            has_joined_values: contents.has_joined_values,
            hook: facts.side_effect.as_ref().map(|fact| fact.evidence.to_string()),
            divergence: facts
                .own_use
                .iter()
                .filter(|_| !facts.skips_loaded)
                .chain(&facts.modes_differ)
                .next()
                .map(|fact| fact.evidence.to_string()),
            obstacle: trial.obstacle.clone(),
        })
    }

    /// A part of the key that only a run knows.
    pub fn computed_part(&self) -> Option<&String> {
        self.key.iter().find(|part| holes(part).next().is_some())
    }
}

fn names<'n>(names: impl IntoIterator<Item = &'n Name>) -> Vec<String> {
    names.into_iter().map(|name| name.to_string()).collect()
}

fn grain(model: &ModelReport, trial: &Trial) -> Grain {
    let facts = &trial.facts;
    let lacks_dedup = model.findings.iter().any(|finding| finding.rule == Rule::MissingDedup);
    let seen = model.observed.as_ref().and_then(|seen| Some(seen.key.as_ref()?.rows_of_a_key));
    // An audit of a model that dedups sees only what the dedup leaves.
    let is_vouched = trial.contents.is_aggregated && facts.unique.full.is_some()
        || facts.has_uniqueness_test && seen != Some(RowsOfAKey::Different);
    match () {
        // The analysis asks nothing about a key that the strategy ignores, so the rows decide.
        () if !facts.key.is_empty() && facts.strategy == Strategy::Append && facts.key_fault.is_some() => {
            Grain::Unknown
        }
        () if seen == Some(RowsOfAKey::Different) && facts.strategy == Strategy::Merge && !trial.is_grain_asserted => {
            Grain::Unknown
        }
        () if facts.key.is_empty() || facts.grain.is_contradicted() => Grain::Groups,
        () if is_vouched || trial.is_grain_asserted => Grain::Proved,
        () if facts.grain.holds() => Grain::Assumed,
        () if lacks_dedup || facts.strategy == Strategy::Merge => Grain::Unknown,
        () => Grain::Groups,
    }
}

/// The arguments of the `ref()` or `source()` that gives an input. `calls` have them in the model's own letter case.
fn describe(project: &Project, input: &InputColumn, calls: &[String]) -> Json {
    let written = |kind: &str, name: &Name| {
        let mut names = calls.iter().filter_map(|label| label.strip_prefix(kind));
        names.find(|written| Name::new(written) == *name).unwrap_or(name).to_owned()
    };
    let (source, name, options) = match &input.relation {
        Relation::Source(name) => {
            let written = written("source:", name);
            let (source, table) = written.split_once('.').unwrap_or_default();
            (source.to_owned(), table.to_owned(), json!({}))
        }
        Relation::Ref(name) => match project.properties.of_model(name).ok().flatten() {
            Some(declared) if let Some((version, _)) = &declared.version => {
                (String::new(), declared.name.clone(), json!({"version": version}))
            }
            _ => (String::new(), written("ref:", name), json!({})),
        },
        Relation::This | Relation::Other(_) => Default::default(),
    };
    json!({"source": source, "name": name, "options": options, "column": input.column})
}

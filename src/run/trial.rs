//! What `verify` and `unit-tests` need to know of a model in order to run it.

use super::solve::View;
use crate::facts::{Contents, Facts, InputColumn, RowPath};
use crate::jinja::holes;
use crate::model::{Config, Placeholder};
use crate::project::{Assertion, Lookback};
use crate::sql::Name;

#[derive(Clone, Debug)]
pub struct Trial {
    pub facts: Facts,
    pub contents: Contents,
    pub config: Config,
    /// How late the settings say that a row may be.
    pub lookback: Option<Lookback>,
    /// They say that its key names one row.
    pub is_grain_asserted: bool,
    /// The columns that its filters compare, or why they cannot be named.
    pub inputs: Result<Vec<InputColumn>, String>,
    /// The labels of the holes in its SQL, which have the arguments of `ref()` and `source()` as they are written.
    pub calls: Vec<String>,
    /// How a made-up row would reach its output, or why that cannot be told.
    pub row_path: Result<RowPath, String>,
    /// Why a copy under another name would behave differently, or cannot be judged.
    pub obstacle: Option<String>,
}

impl Trial {
    /// How late a row may be, in minutes: by the settings, by the model's own lookback, or by default.
    /// Nothing if the model's lookback is of an unknown length.
    pub fn lateness(&self) -> Option<i64> {
        let comparisons = || self.facts.filters.iter().flat_map(|filter| &filter.comparisons);
        let own = comparisons().filter(|test| test.bound.looks_back()).map(|test| test.bound.seconds_back()).min();
        let default = if comparisons().any(|test| test.is_on_arrival) { Lookback::LOADER } else { Lookback::DEFAULT };
        let seconds = self.lookback.map(|lookback| Some(lookback.seconds())).or(own);
        seconds.unwrap_or(Some(default.seconds())).map(|seconds| seconds / 60)
    }

    /// The output columns that hold the time of the run, or a random value.
    pub fn stamps(&self) -> Vec<&Name> {
        let columns = self.facts.output.incremental.columns.iter();
        columns.filter(|column| column.volatility.changes()).map(|column| &column.name).collect()
    }
}

impl View<'_> {
    pub(super) fn trial(&self) -> Trial {
        let View { subject, readings, upstream, facts, .. } = self;
        Trial {
            facts: facts.clone(),
            contents: subject.contents(readings, upstream, facts).unwrap_or_default(),
            config: subject.config.clone(),
            lookback: subject.settings.lookback,
            is_grain_asserted: subject.settings.assertions.get(&Assertion::KeyIsGrain).is_some_and(|(holds, _)| *holds),
            inputs: subject.filtered_inputs(&readings.incremental, upstream, facts),
            calls: holes(readings.incremental.sql()).map(str::to_owned).collect(),
            row_path: subject.row_path(readings, upstream, facts),
            obstacle: self.obstacle_to_copying(),
        }
    }

    fn obstacle_to_copying(&self) -> Option<String> {
        let evaluations = self.readings.both().map(|reading| &reading.evaluation);
        let queries = || evaluations.iter().flat_map(|evaluation| &evaluation.queries).map(|query| &query.string);
        let texts = || queries().chain(evaluations.iter().map(|evaluation| &evaluation.sql.string));
        let missing = texts().flat_map(|text| Placeholder::all_in(text)).find_map(|hole| match hole {
            Placeholder::MissingMacro(name) => Some(name),
            _ => None,
        });
        if let Some(name) = missing {
            return Some(format!("nothing shows that the macro `{name}` does not write; run `dbt deps`"));
        }
        let is_own_name = |label: &str| {
            ["this.name", "this.identifier", "this.table", "model.name", "model.alias", "model.unique_id"]
                .iter()
                .any(|name| label.ends_with(name))
        };
        (texts().any(|text| holes(text).any(is_own_name))
            || self.subject.names_own_table(&self.readings.incremental, self.upstream))
        .then(|| "it uses its own name, which a scratch copy does not share".to_owned())
    }
}

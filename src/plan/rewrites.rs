//! What is to be written.

use crate::project::Lookback;
use crate::sql::Name;
use std::path::PathBuf;

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Rewrites {
    pub dedup: Option<Dedup>,
    pub widen: Option<Widen>,
    pub guard: Option<EmptyGuard>,
    pub surrogate: Option<Surrogate>,
    pub reach: Option<Reach>,
    pub rekey: Option<Rekey>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Part {
    Dedup,
    Widen,
    Guard,
    Surrogate,
    Reach,
    Rekey,
}

impl Rewrites {
    /// Those that are made, the ones that depend on others first.
    pub fn parts(&self) -> Vec<Part> {
        let made = [
            (Part::Surrogate, self.surrogate.is_some()),
            (Part::Reach, self.reach.is_some()),
            (Part::Widen, self.widen.is_some()),
            (Part::Rekey, self.rekey.as_ref().is_some_and(|rekey| !rekey.is_period)),
            (Part::Guard, self.guard.is_some()),
            (Part::Dedup, self.dedup.is_some()),
        ];
        made.into_iter().filter_map(|(part, is_made)| is_made.then_some(part)).collect()
    }

    pub fn is_empty(&self) -> bool {
        *self == Self::default()
    }
}

/// Keeps the latest row of each key.
#[derive(Clone, Debug, PartialEq)]
pub struct Dedup {
    /// A lone key that may be NULL names no row then, so those rows all stay.
    pub keeps_null_keys: bool,
}

/// Makes the filters re-read a window, in whole groups.
#[derive(Clone, Debug, PartialEq)]
pub struct Widen {
    /// For each filter: nothing if it stays as it is, or else the window, if it is to get one.
    pub filters: Vec<Option<Option<Lookback>>>,
    /// The parts of the key that each filter tests for NULL before it re-reads a row.
    pub guarded_parts: Vec<usize>,
    pub outer: Option<OuterGuard>,
    /// Each feed of a UNION gets a maximum of its own.
    pub splits_feeds: bool,
    /// A filter is made to pick entities, and all their rows are read.
    pub reads_entities: bool,
}

impl Widen {
    pub fn window(&self) -> Option<Lookback> {
        self.filters.iter().flatten().flatten().copied().max()
    }
}

/// A condition on the output that leaves out the rows which must not be loaded again.
#[derive(Clone, Debug, PartialEq)]
pub struct OuterGuard {
    /// Lets through what the first filter did before, by this output column.
    pub as_before: Option<String>,
    pub not_null_parts: Vec<usize>,
    pub skip: Option<Skip>,
}

/// Which rows count as loaded already.
#[derive(Clone, Debug, PartialEq)]
pub enum Skip {
    /// The table has the key, with this column at least as great. The second decides between two that are equal.
    Version(String, Option<String>),
    /// The table has the key, with a greater value in this column, or with a value where the row has NULL.
    Superseded(String),
    /// The table has the key, with the same values in these columns.
    Content(Vec<Name>),
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum EmptyGuard {
    /// `coalesce(max(...), floor)`
    Floor,
    /// `or not exists (select 1 from {{ this }})`
    NotExists,
}

#[derive(Clone, Debug, PartialEq)]
pub struct Surrogate {
    pub column: String,
    /// The output has the column already.
    pub exists: bool,
    /// The parts of the old key that stay beside it.
    pub kept_parts: Vec<usize>,
    /// The file in which to list dbt_utils.
    pub add_dbt_utils: Option<PathBuf>,
}

/// Makes a window on the clock also reach back to the table's maximum.
#[derive(Clone, Debug, PartialEq)]
pub struct Reach {
    /// For each filter that follows the clock: its place, the column that stores its subject, and the window.
    pub filters: Vec<(usize, String, Lookback)>,
}

/// A new `unique_key`, with the strategy that it needs.
#[derive(Clone, Debug, PartialEq)]
pub struct Rekey {
    /// Empty if the key stays as it is.
    pub key: Vec<String>,
    pub strategy: Option<&'static str>,
    /// It names periods, which are replaced whole.
    pub is_period: bool,
}

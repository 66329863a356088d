//! Derives the facts about a model from its two evaluations.
//!
//! Each query becomes a [`flow::Flow`], a graph of row sets. Questions about a column are answered by walking down it,
//! into upstream models where need be; questions about a filter, by walking up. The answers hold no part of the tree,
//! only spans, so later stages never walk one.

mod columns;
mod conditions;
mod crossings;
mod cutoff;
mod derive;
mod downstream;
mod evidence;
mod facts;
mod filters;
mod flow;
mod functions;
mod groups;
mod hashing;
mod inputs;
mod joins;
mod key;
mod known;
mod lineage;
mod modes;
mod naming;
mod nullability;
mod order;
mod output;
mod reading;
mod row_path;
mod side_effects;
mod time;
mod types;
mod unions;
mod uniqueness;
mod upstream;
mod versions;
mod volatility;
mod watermark;
mod whole_groups;
mod window;

pub use downstream::Breakage;
pub use evidence::{Evidence, Fact, Verdict};
pub use facts::Facts;
pub use filters::{Comparison, Filter};
pub use flow::shorten;
pub use groups::CrossingKind;
pub use inputs::{InputColumn, is_arrival_time};
pub use key::KeyPart;
pub use naming::{suggests_date, suggests_time};
pub use order::{Basis, VersionOrder};
pub use output::{Column, Output};
pub use reading::{Problem, Reading, Readings};
pub use row_path::{Carried, RowPath};
pub use time::{Shift, Step, Unit};
pub use types::Type;
pub use uniqueness::Vouched;
pub use upstream::Upstream;
pub use volatility::Volatility;
pub use watermark::{Base, Bound, Max, Place};
pub use whole_groups::{Entity, Ties};

use crate::model::{Config, Model};
use crate::project::{Declared, ModelSettings};

/// A model, with all that is said about it outside its SQL.
#[derive(Clone, Copy)]
pub struct Subject<'p> {
    pub model: Model<'p>,
    pub config: &'p Config,
    pub declared: Option<&'p Declared>,
    pub settings: &'p ModelSettings,
}

/// A value for the full refresh and one for the incremental run.
#[derive(Clone, Debug, Default)]
pub struct ByMode<T> {
    pub full: T,
    pub incremental: T,
}

impl<T> ByMode<T> {
    pub fn both(&self) -> [&T; 2] {
        [&self.full, &self.incremental]
    }

    pub fn map<'s, U>(&'s self, mut each: impl FnMut(&'s T) -> U) -> ByMode<U> {
        ByMode { full: each(&self.full), incremental: each(&self.incremental) }
    }
}

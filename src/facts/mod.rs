//! What the rules ask about a model, in a dbt user's words.
//!
//! Each of a model's two evaluations is lowered to a plan, and its properties are put together here with the config, the
//! tests, the hooks and the upstream models. This is the only layer that knows of those, and [`names`] is the only module
//! that reads a name for its meaning. The answers hold spans and no part of a plan, so later stages never walk one.

mod batches;
mod changes;
mod conditions;
mod contents;
mod derive;
mod downstream;
mod feeds;
mod filters;
mod grain;
mod groups;
mod hashing;
mod history;
mod hooks;
mod inputs;
mod key;
mod modes;
mod names;
mod narrowing;
mod observed;
mod order;
mod output;
mod periods;
mod predicates;
mod reading;
mod revisions;
mod row_path;
mod spelling;
mod strategy;
mod summary;
mod upstream;
mod watermark;

pub use crate::properties::bounds::{Base, Bound, Max, Scope, Step};
pub use crate::properties::slice::CrossingKind;
pub use crate::properties::volatility::Volatility;
pub use crate::properties::{Evidence, Fact, Status};
pub use crate::relational::{Place, Shift, Type, Unit};
pub use batches::Batches;
pub use changes::{Deletes, Updates};
pub use contents::Contents;
pub use downstream::Breakage;
pub use feeds::Feed;
pub use filters::Filter;
pub use grain::Repeats;
pub use groups::{Entity, Groups, Ties};
pub use hooks::Deleted;
pub use inputs::{InputColumn, is_arrival_time};
pub use key::KeyPart;
pub use names::{suggests_date, suggests_time};
pub use narrowing::Narrowing;
pub use order::{Basis, VersionOrder};
pub use output::{Column, Output};
pub use periods::Periods;
pub use reading::{Problem, Reading, Readings};
pub use row_path::{Carried, RowPath};
pub use strategy::KeyFault;
pub use upstream::Upstream;
pub use watermark::Comparison;

use crate::model::{Config, Model, Strategy};
use crate::project::{Assertion, Declared, ModelSettings};
use crate::properties::choice::Choice;
use crate::sql::{Name, Span};

/// A model, with all that is said about it outside its SQL.
#[derive(Clone, Copy)]
pub struct Subject<'p> {
    pub model: Model<'p>,
    pub config: &'p Config,
    pub declared: Option<&'p Declared>,
    pub settings: &'p ModelSettings,
}

impl Subject<'_> {
    fn name(&self) -> Name {
        Name::new(&self.model.project.model(self.model.id).name)
    }

    /// An assertion settles what is unknown. Made of one model, it also outranks the evidence against.
    fn asserted(&self, assertion: Assertion, fact: Fact) -> Fact {
        match self.settings.assertions.get(&assertion) {
            Some((false, _)) => Fact::contradicted(Evidence::Denied(assertion.key())),
            Some((true, of_one_model)) if !fact.is_proved() && (*of_one_model || !fact.is_contradicted()) => {
                Fact::proved(Evidence::Asserted(assertion.key()))
            }
            _ => fact,
        }
    }

    /// What is left of an objection after an assertion.
    fn unless_asserted(&self, assertion: Assertion, objection: Option<Fact>) -> Option<Fact> {
        objection.map(|fact| self.asserted(assertion, fact)).filter(|fact| !fact.is_proved())
    }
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

/// A field that is an `Option<Fact>` is an objection: it is there only if something stands in the way.
#[derive(Clone, Debug)]
pub struct Facts {
    pub strategy: Strategy,
    pub key: Vec<KeyPart>,
    /// Re-read rows replace their copies, or are left out.
    pub replaces: Fact,
    pub key_fault: Option<KeyFault>,
    /// What would keep the merge from finding or updating the copies of more rows than it reads today.
    pub merge_limit: Option<Fact>,
    /// A predicate that hides, or may hide, the copies of the rows that it reads today.
    pub hidden_copies: Option<Fact>,
    pub matches_nulls: bool,
    /// All rows of a key or a partition are replaced together.
    pub replaces_groups: bool,
    pub reads_own_key: bool,

    pub grain: Fact,
    /// Why the query cannot give two rows of one key, if it cannot.
    pub unique: ByMode<Option<Evidence>>,
    /// How it can, if it can.
    pub repeats: Option<Repeats>,
    pub has_uniqueness_test: bool,
    /// For each part of the key.
    pub never_null: ByMode<Vec<Fact>>,
    /// Which parts of the key another part is a NULL-proof hash of.
    pub hashed_parts: Vec<bool>,
    /// An output column that is such a hash of the whole key.
    pub surrogate: Option<Name>,
    pub inexact_hash: Option<Fact>,
    /// A column of the key that a late row of its group can change.
    pub aggregated_part: Option<Name>,
    /// How whole periods could be replaced, where a lookback would need that.
    pub periods: Option<Periods>,
    pub order: VersionOrder,

    pub filters: Vec<Filter>,
    /// A condition of the incremental run that a new row may fail.
    pub unread_filter: Option<Fact>,
    /// One that compares with the table's maximum, with no lookback, in a way that cannot be widened.
    pub odd_filter: Option<Span>,
    /// The column that the filter reads from the table is not there.
    pub not_stored: Option<Fact>,
    /// An incremental run reads fewer rows than a full refresh, in any way.
    pub is_restricted: bool,
    /// It leaves out rows that its table has.
    pub skips_loaded: bool,
    /// It reads rows without a key only once.
    pub guards_null_keys: bool,
    pub own_use: Option<Fact>,
    pub side_effect: Option<Fact>,
    /// That effect is only to delete these rows.
    pub cleanup: Option<Deleted>,
    pub modes_differ: Option<Fact>,
    /// The window holds whole groups, or can be made to.
    pub window: Fact,
    /// What reading more rows again would do to a table that has more than its input.
    pub history: Option<Fact>,
    /// A step before the filter by which a late row puts another out, whose copy would stay.
    pub displacement: Option<Fact>,
    pub narrowing: Narrowing,
    pub batches: Option<Batches>,

    /// A row that is read again comes out the same, but for its stamps.
    pub reread: Fact,
    /// The output columns that a re-read row would get a new value in.
    pub stamps: Vec<Name>,
    /// A ranking or a LIMIT that has no order.
    pub unstable_choice: Option<Choice>,
    pub updates: Option<Updates>,
    pub deletes: Option<Deletes>,
    pub gives_no_rows: bool,
    pub output: ByMode<Output>,
}

impl Facts {
    pub fn watermarks(&self) -> impl Iterator<Item = &Filter> {
        self.filters.iter().filter(|filter| filter.has_watermark())
    }

    pub fn has_watermark(&self) -> bool {
        self.watermarks().next().is_some()
    }

    pub fn maxima(&self) -> impl Iterator<Item = &Comparison> {
        self.filters.iter().flat_map(Filter::maxima)
    }

    /// The watermark is a time.
    pub fn is_time(&self) -> Option<Fact> {
        self.maxima().map(|comparison| comparison.is_time.clone()).reduce(Fact::and)
    }

    /// A rerun reads rows that the table has.
    pub fn rereads(&self) -> bool {
        !self.is_restricted || self.filters.iter().any(Filter::rereads)
    }

    /// A custom strategy does if the user says that re-read rows replace their copies.
    pub fn matches_on_key(&self) -> bool {
        self.strategy.uses_key()
            || matches!(self.strategy, Strategy::Custom(_)) && self.replaces.is_proved() && !self.key.is_empty()
    }

    pub fn is_unique(&self) -> bool {
        self.unique.both().iter().all(|unique| unique.is_some())
    }

    /// An incremental run gives one row of each key, or as many as the strategy is meant to take.
    pub fn one_row_a_key(&self) -> Fact {
        match (&self.unique.incremental, &self.repeats) {
            (Some(evidence), _) => Fact::proved(evidence.clone()),
            _ if self.replaces_groups || !self.matches_on_key() => Fact::proved(self.replaces.evidence.clone()),
            (None, Some(Repeats::Versions(evidence))) if self.grain.holds() => Fact::unknown(evidence.clone()),
            (None, _) => self.grain.clone(),
        }
    }
}

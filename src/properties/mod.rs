//! What can be derived from a plan: one file a property, each an exhaustive match over the operators.
//!
//! A property answers from the rule for each operator and function. Whatever has no rule is unknown. Nothing here knows
//! of dbt's two modes or its config, and nothing reads a name for its meaning. A table that the plan scans is asked
//! through [`Tables`].

pub mod bounds;
pub mod choice;
mod evidence;
pub mod keys;
mod known;
pub mod lineage;
pub mod nullability;
pub mod printer;
pub mod slice;
pub mod stars;
pub mod types;
pub mod volatility;

#[cfg(test)]
mod tests;

pub use evidence::{Evidence, Fact, Status};

use crate::model::Relation;
use crate::project::Warehouse;
use crate::relational::{Definition, Inputs, Plan, Term, Unit, Value};
use crate::sql::Name;
use rustc_hash::{FxHashMap, FxHashSet};
use std::cell::{Cell, OnceCell, RefCell};
use std::hash::Hash;

/// What is known of the tables that a plan scans. By default, nothing.
pub trait Tables: Inputs {
    fn keyed(&self, _table: &Relation, _columns: &[Name]) -> Option<keys::Keyed> {
        None
    }

    fn never_null(&self, _table: &Relation, _column: Name) -> Option<Fact> {
        None
    }

    fn type_of(&self, _table: &Relation, _column: Name) -> Option<types::Typed> {
        None
    }

    fn volatility(&self, _table: &Relation, _column: Name) -> volatility::Volatility {
        volatility::Volatility::Steady
    }

    /// What the column is cut to, and the table's other column that has the time before that cut.
    fn period(&self, _table: &Relation, _column: Name) -> (Unit, Option<Name>) {
        (Unit::Instant, None)
    }

    /// The literals that every value of the column is made with.
    fn tag(&self, _table: &Relation, _column: Name) -> Option<Name> {
        None
    }
}

impl Tables for () {}

/// A plan, and the answers that were derived from it so far.
pub struct Query<'q> {
    pub plan: &'q Plan,
    pub tables: &'q dyn Tables,
    pub warehouse: &'static Warehouse,
    volatility: Answers<Term, volatility::Volatility>,
    types: Answers<Term, Option<types::Typed>>,
    nulls: Answers<Term, Fact>,
    rejected_nulls: OnceCell<FxHashSet<Value>>,
    used: OnceCell<FxHashSet<Term>>,
    steps: Cell<usize>,
}

impl<'q> Query<'q> {
    pub fn new(plan: &'q Plan, tables: &'q dyn Tables, warehouse: &'static Warehouse) -> Self {
        let (volatility, types, nulls, rejected_nulls, used, steps) = Default::default();
        Self { plan, tables, warehouse, volatility, types, nulls, rejected_nulls, used, steps }
    }

    pub fn definition(&self, term: Term) -> Definition<'q> {
        self.plan.definition(term, self.tables)
    }

    pub fn column(&self, name: Name) -> Option<Term> {
        self.plan.output_column(name, self.tables)
    }

    /// Counts a step of a search. Past the limit a search gives up, and its answer is not used.
    fn may_step(&self) -> bool {
        self.steps.set(self.steps.get() + 1);
        !self.is_exhausted()
    }

    pub fn is_exhausted(&self) -> bool {
        self.steps.get() > crate::limits::FACT_STEPS
    }
}

struct Answers<K, V>(RefCell<FxHashMap<K, V>>);

impl<K, V> Default for Answers<K, V> {
    fn default() -> Self {
        Self(RefCell::default())
    }
}

impl<K: Copy + Eq + Hash, V: Clone> Answers<K, V> {
    fn get(&self, key: K, derive: impl FnOnce() -> V) -> V {
        let known = self.0.borrow().get(&key).cloned();
        known.unwrap_or_else(|| {
            let answer = derive();
            self.0.borrow_mut().insert(key, answer.clone());
            answer
        })
    }
}

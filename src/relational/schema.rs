//! The columns of a query or a table, as far as they are known.

use super::{RelId, Term, Value};
use crate::model::Relation;
use crate::sql::{Name, Span};
use rustc_hash::FxHashMap;
use std::sync::{Arc, OnceLock};

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct SourceId(pub(super) u32);

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct ScopeId(pub(super) u32);

/// What gives a column for any name.
#[derive(Debug)]
pub enum Source {
    Table(RelId, Relation),
    /// The rows that a table function gives.
    Elements(RelId),
    Union(RelId),
    /// The columns of one side of an outer join, or of a ROLLUP, which may be filled with NULL.
    Padded(RelId, Arc<Schema>),
    /// Several tables that are not known in full, any of which may have a column.
    Several(Vec<Arc<Schema>>),
    Unknown(Span),
}

#[derive(Clone, Copy, Debug)]
pub struct Named {
    pub name: Name,
    pub term: Term,
    /// Where the query writes the name.
    pub written: Option<Span>,
}

#[derive(Debug, Default)]
pub struct Schema {
    /// In order.
    pub named: Vec<Named>,
    /// Where its other columns come from, if it may have others.
    pub rest: Option<SourceId>,
    /// Those that a star leaves out of the rest.
    pub except: Vec<Name>,
    /// No column follows the rest.
    pub ends_in_rest: bool,
    /// The select lists that decide which columns it has.
    pub lists: Vec<Span>,
    places: OnceLock<FxHashMap<Name, usize>>,
}

/// A search of this many names is quicker than a map.
const FEW: usize = 24;

impl Schema {
    pub(super) fn new(named: Vec<Named>, rest: Option<SourceId>, except: Vec<Name>, lists: Vec<Span>) -> Arc<Self> {
        Arc::new(Self { named, rest, except, ends_in_rest: true, lists, places: OnceLock::new() })
    }

    pub(super) fn open(source: SourceId) -> Arc<Self> {
        Self::new(Vec::new(), Some(source), Vec::new(), Vec::new())
    }

    /// The same columns, as those of another source.
    pub(super) fn through(&self, source: SourceId) -> Arc<Self> {
        let named = self.named.iter().map(|named| Named { term: Term::Column(source, named.name), ..*named });
        Self::new(named.collect(), self.rest.map(|_| source), self.except.clone(), self.lists.clone())
    }

    pub fn place(&self, name: Name) -> Option<usize> {
        if self.named.len() <= FEW {
            return self.named.iter().position(|named| named.name == name);
        }
        let index = || self.named.iter().enumerate().rev().map(|(place, named)| (named.name, place)).collect();
        self.places.get_or_init(index).get(&name).copied()
    }

    pub fn get(&self, name: Name) -> Option<&Named> {
        self.named.get(self.place(name)?)
    }

    pub(super) fn rest_for(&self, name: Name) -> Option<SourceId> {
        self.rest.filter(|_| !self.except.contains(&name))
    }
}

impl Named {
    /// The query gives it no name.
    pub fn is_anonymous(&self) -> bool {
        self.name.starts_with('#')
    }
}

/// The tables that the clauses of one SELECT can name.
#[derive(Clone, Debug, Default)]
pub struct Scope {
    pub tables: Vec<Table>,
    /// The columns of USING.
    pub merged: Vec<Named>,
    /// The aliases of its select list that are no plain copies of a column of that name.
    pub aliases: Vec<Name>,
    /// The names of its tables' columns that its clauses write, but for those in ON.
    pub references: Vec<Term>,
    /// The FROM clause, without the word, if it can be repeated in a subquery.
    pub from: Option<Span>,
}

#[derive(Clone, Debug)]
pub struct Table {
    pub name: Option<Name>,
    /// Its alias, or the name of its CTE.
    pub written: Option<Span>,
    pub columns: Arc<Schema>,
}

/// A source, and the fingerprint that its columns' are made from.
pub(super) type Seeded = (Source, Value);

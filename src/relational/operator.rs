//! The relational operators.

use super::{Schema, ScopeId, SourceId, Term, Value};
use crate::model::Relation;
use crate::sql::Span;
use std::sync::Arc;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub struct RelId(pub(super) u32);

#[derive(Debug)]
pub struct Node {
    pub rel: Rel,
    pub span: Span,
    /// The roots of the queries in its expressions.
    pub subqueries: Vec<RelId>,
    /// The node that reads it, as an input or as a subquery.
    pub parent: Option<RelId>,
    /// Equal for two trees that differ only in their conditions, and in joins to the model's own table.
    pub shape: Value,
    /// Equal for two trees that give the same rows.
    pub(super) identity: Value,
    /// It reads the model's own table or none, and no other.
    pub is_bookkeeping: bool,
}

#[derive(Debug)]
pub enum Rel {
    Scan {
        relation: Relation,
        source: SourceId,
    },
    /// Rows that are written out. A SELECT without FROM reads a single one.
    Values {
        is_single: bool,
    },
    Project {
        input: RelId,
        columns: Arc<Schema>,
        /// The select list has stars, which pass on the columns of these.
        starred: Vec<SourceId>,
    },
    Filter {
        input: RelId,
        conditions: Vec<Term>,
        clause: Clause,
        scope: ScopeId,
    },
    Join {
        kind: JoinKind,
        left: RelId,
        right: RelId,
        on: Vec<Term>,
        scope: ScopeId,
    },
    /// `calls` has all that is not made of the group terms, whether the function is known or not.
    Aggregate {
        input: RelId,
        groups: Vec<Term>,
        calls: Vec<Term>,
    },
    Distinct {
        input: RelId,
        columns: Arc<Schema>,
    },
    Window {
        input: RelId,
        calls: Vec<Term>,
    },
    TopK {
        input: RelId,
        top: Box<Top>,
    },
    /// Any number of rows for each of the input's: `unnest` and its kin, or a function that is not known.
    Expand {
        input: RelId,
        call: Term,
        source: Option<SourceId>,
    },
    /// UNION ALL.
    Union {
        branches: Vec<(RelId, Arc<Schema>)>,
        source: SourceId,
        by_name: bool,
    },
    /// EXCEPT and INTERSECT.
    Except {
        branches: Vec<RelId>,
    },
    Limit {
        input: RelId,
        order: Vec<Sort>,
        /// It lets one row through at most.
        is_single: bool,
    },
    /// A PIVOT, a sample, a recursion, a ROLLUP, or SQL that was not parsed.
    Opaque {
        inputs: Vec<RelId>,
    },
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Clause {
    On,
    Where,
    Having,
    Qualify,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum JoinKind {
    Inner,
    Left,
    Right,
    Full,
    /// SEMI, ANTI, ANY and ASOF, which give at most one row for each on the left.
    AtMostOne,
}

impl JoinKind {
    pub fn pads_left(self) -> bool {
        matches!(self, Self::Right | Self::Full)
    }

    pub fn pads_right(self) -> bool {
        matches!(self, Self::Left | Self::Full | Self::AtMostOne)
    }
}

#[derive(Clone, Copy, Debug)]
pub struct Sort {
    pub term: Term,
    pub is_descending: bool,
    pub span: Span,
}

/// Keeps the first rows of each partition.
#[derive(Clone, Debug)]
pub struct Top {
    pub partition: Vec<Term>,
    pub order: Vec<Sort>,
    /// It keeps the first place alone.
    pub is_first: bool,
    /// Rows that tie share a place.
    pub keeps_ties: bool,
    /// It also keeps each row in which this is NULL.
    pub or_null: Option<Term>,
    /// The window function, or the clause.
    pub span: Span,
    /// The condition that says so, where one does. It also stays in its filter.
    pub condition: Option<Term>,
}

impl Rel {
    pub fn inputs(&self) -> impl DoubleEndedIterator<Item = RelId> + '_ {
        let (fixed, listed, branches): (_, &[RelId], &[(RelId, _)]) = match self {
            Self::Scan { .. } | Self::Values { .. } => ([None, None], &[], &[]),
            Self::Project { input, .. }
            | Self::Filter { input, .. }
            | Self::Aggregate { input, .. }
            | Self::Distinct { input, .. }
            | Self::Window { input, .. }
            | Self::TopK { input, .. }
            | Self::Expand { input, .. }
            | Self::Limit { input, .. } => ([Some(*input), None], &[], &[]),
            Self::Join { left, right, .. } => ([Some(*left), Some(*right)], &[], &[]),
            Self::Union { branches, .. } => ([None, None], &[], branches),
            Self::Except { branches: inputs } | Self::Opaque { inputs } => ([None, None], inputs, &[]),
        };
        fixed.into_iter().flatten().chain(listed.iter().copied()).chain(branches.iter().map(|(branch, _)| *branch))
    }

    /// The conjuncts of a filter or a join, with their clause and the tables that it can name.
    pub fn conditions(&self) -> Option<(&[Term], Clause, ScopeId)> {
        match self {
            Self::Filter { conditions, clause, scope, .. } => Some((conditions, *clause, *scope)),
            Self::Join { on, scope, .. } => Some((on, Clause::On, *scope)),
            _ => None,
        }
    }
}

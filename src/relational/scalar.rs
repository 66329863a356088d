//! The expressions of a plan.

use super::{Function, RelId, Schema, Sort, SourceId, Type, Unit};
use crate::sql::{Name, Operator, Span};
use std::hash::{BuildHasher, Hash};
use std::sync::Arc;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct ScalarId(pub(super) u32);

/// A value of a row: an expression, or a column. A table has a column for any name, since its columns may be unknown.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Term {
    Scalar(ScalarId),
    Column(SourceId, Name),
}

/// A fingerprint. Two terms that have the same one are the same value, under any name, and in both modes of a model.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub struct Value(u64);

impl Value {
    pub fn and(self, part: impl Hash) -> Self {
        let hashed = rustc_hash::FxBuildHasher.hash_one(part);
        let wide = u128::from(self.0 ^ 0x9e37_79b9_7f4a_7c15) * u128::from(hashed ^ 0xd6e8_feb8_6659_fd93);
        Self((wide as u64 ^ (wide >> 64) as u64).wrapping_add(self.0.rotate_left(23)))
    }
}

#[derive(Debug)]
pub struct Scalar {
    pub op: Op,
    pub args: Vec<Term>,
    pub span: Span,
    pub value: Value,
}

#[derive(Debug)]
pub enum Op {
    /// A column's name, for its one argument.
    Reference {
        /// The name is an alias of the same select list.
        is_alias: bool,
    },
    Literal(Literal),
    /// The time of the run, cut to a unit.
    Clock(Unit),
    /// The id of the run, from Jinja.
    RunId,
    /// BigQuery's `_dbt_max_partition`.
    MaxPartition,
    Call(Function),
    Aggregate(Function),
    Window(Function, Box<Over>),
    /// `is_lenient` is `try_cast`, which gives NULL for a bad value.
    Cast {
        to: Type,
        is_lenient: bool,
    },
    /// A time cut down to a unit. `to` is the type that it makes of any value, as a cast to DATE does.
    Truncate {
        unit: Unit,
        to: Option<Type>,
    },
    /// The first argument, moved by an amount that is the same for all rows.
    Shift(Shift),
    Binary(Operator),
    And,
    Or,
    Not,
    IsNull {
        negated: bool,
    },
    /// The value and its bounds.
    Between,
    /// The value, then the list or one subquery.
    In,
    Exists,
    /// With its one column, if it has one.
    Subquery {
        root: RelId,
        column: Option<Term>,
        /// Jinja ran it, as the query in this place, and pasted the result in.
        fetched: Option<usize>,
    },
    /// Conditions and results in turn, then the ELSE if there is one.
    Case {
        has_else: bool,
    },
    /// A whole row as one value.
    Row(Arc<Schema>),
    /// Computed from its arguments alone, in a way that is of no interest: a field, a subscript, a list.
    Pure,
    /// It may be anything. Its arguments are what it is known to read.
    Opaque,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Literal {
    Null,
    Number,
    Text,
    Boolean,
    Typed(Type),
    Interval,
    /// A word such as `day` or `*` among a function's arguments.
    Word,
    /// A var or an environment variable whose value only a run has.
    Setting,
}

#[derive(Debug)]
pub struct Over {
    pub partition: Vec<Term>,
    pub order: Vec<Sort>,
    /// Its frame is the row itself.
    pub is_own_row: bool,
}

#[derive(Clone, Copy, Debug)]
pub struct Shift {
    pub backward: bool,
    /// Unknown for a plain number or a variable.
    pub size: Option<(i64, Unit)>,
    /// The amount, where it is a plain number.
    pub count: Option<i64>,
    /// An interval or a date function shows that the operand is a time.
    pub is_of_time: bool,
    /// The time that is shifted.
    pub operand: Span,
}

impl Scalar {
    /// Its arguments, and the terms of its window.
    pub fn reads(&self) -> impl Iterator<Item = Term> + '_ {
        let over = if let Op::Window(_, over) = &self.op { Some(over) } else { None };
        let terms = over
            .into_iter()
            .flat_map(|over| over.partition.iter().copied().chain(over.order.iter().map(|sort| sort.term)));
        self.args.iter().copied().chain(terms)
    }

    pub fn function(&self) -> Option<Function> {
        match self.op {
            Op::Call(function) | Op::Aggregate(function) | Op::Window(function, _) => Some(function),
            _ => None,
        }
    }

    pub fn role(&self) -> Option<super::Role> {
        self.function()?.role()
    }
}

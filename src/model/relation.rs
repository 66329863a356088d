//! What the holes in evaluated SQL stand for.

use crate::jinja::{HOLE_END, HOLE_START, holes, readable};
use crate::sql::Name;
use std::fmt;

/// A table that a query reads.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub enum Relation {
    This,
    /// A model, seed or snapshot.
    Ref(Name),
    /// `source.table`
    Source(Name),
    /// Written out, or computed. With the last part of its name.
    Other(Name),
}

impl Relation {
    /// From the parts of a table's name. `own_name` is the model's table.
    pub fn from_parts(parts: &[Name], own_name: &Name) -> Self {
        let Some((last, before)) = parts.split_last() else { return Self::Other(Name::default()) };
        let label =
            holes(last).next().filter(|label| label.len() + HOLE_START.len_utf8() + HOLE_END.len_utf8() == last.len());
        let in_own_schema = || {
            before.last().and_then(|schema| holes(schema).next()).is_some_and(|label| label.ends_with("this.schema"))
        };
        match label.and_then(|label| label.split_once(':')) {
            Some(("this", _)) => Self::This,
            Some(("ref", name)) => Self::Ref(Name::new(name)),
            Some(("source", name)) => Self::Source(Name::new(name)),
            _ if last == own_name && in_own_schema() => Self::This,
            _ => Self::Other(*last),
        }
    }

    /// The table's own name, which SQL may use for it.
    pub fn table_name(&self) -> &str {
        match self {
            Self::This => "this",
            Self::Ref(name) | Self::Source(name) | Self::Other(name) => name.rsplit('.').next().unwrap_or(name),
        }
    }
}

impl fmt::Display for Relation {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::This => formatter.write_str("{{ this }}"),
            Self::Ref(name) | Self::Source(name) | Self::Other(name) => formatter.write_str(&readable(name)),
        }
    }
}

/// The kind of an unknown value.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Placeholder<'l> {
    This,
    /// The result of the query in this place. Not `exact` if it was computed from that.
    Query {
        place: usize,
        exact: bool,
    },
    /// The time of the run.
    Clock,
    /// Different on every run.
    Random,
    /// What a macro that is not in the checkout gives. It can be any SQL.
    MissingMacro(&'l str),
    /// An environment variable, set or not: its value never becomes text.
    Environment(&'l str),
    /// A relation, a variable or something else that stays the same from run to run.
    Fixed,
}

impl<'l> Placeholder<'l> {
    pub fn all_in(text: &'l str) -> impl Iterator<Item = Self> {
        holes(text).map(Self::of)
    }

    pub fn of(label: &'l str) -> Self {
        let (kind, detail) = label.trim_start_matches('~').split_once(':').unwrap_or_default();
        match kind.to_ascii_lowercase().as_str() {
            "this" => Self::This,
            "query" => Self::Query { place: detail.parse().unwrap_or(usize::MAX), exact: !label.starts_with('~') },
            "clock" => Self::Clock,
            "random" => Self::Random,
            "macro" => Self::MissingMacro(detail),
            "env" => Self::Environment(detail.split(':').next().unwrap_or(detail)),
            _ => Self::Fixed,
        }
    }
}

//! Finds the column that a name stands for.

use super::{Plan, Schema, Source, SourceId, Term};
use crate::model::Relation;
use crate::sql::Name;
use std::sync::Arc;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Presence {
    No,
    Maybe,
    Yes,
}

/// What is known of the tables that a query reads.
pub trait Inputs {
    fn presence(&self, relation: &Relation, column: Name) -> Presence;
}

/// Nothing is.
impl Inputs for () {
    fn presence(&self, _: &Relation, _: Name) -> Presence {
        Presence::Maybe
    }
}

impl Plan {
    /// Nothing if there is surely no such column.
    pub fn column(&self, columns: &Schema, name: Name, inputs: &dyn Inputs) -> Option<Term> {
        if let Some(named) = columns.get(name) {
            return Some(named.term);
        }
        let rest = columns.rest_for(name)?;
        match self.source(rest) {
            Source::Several(all) => match self.owner(all.iter(), name, inputs) {
                Some(owner) => self.column(owner, name, inputs),
                None => Some(Term::Column(rest, name)),
            },
            _ => Some(Term::Column(rest, name)),
        }
    }

    pub fn output_column(&self, name: Name, inputs: &dyn Inputs) -> Option<Term> {
        self.column(&self.output, name, inputs)
    }

    /// The one of several tables that has a column, where that can be told. The query's own text is asked first.
    pub(super) fn owner<'s>(
        &self,
        all: impl Iterator<Item = &'s Arc<Schema>> + Clone,
        name: Name,
        inputs: &dyn Inputs,
    ) -> Option<&'s Arc<Schema>> {
        [&() as &dyn Inputs, inputs].into_iter().find_map(|inputs| {
            let mut possible = Vec::new();
            for columns in all.clone() {
                match self.presence(columns, name, inputs) {
                    Presence::Yes => return Some(columns),
                    Presence::Maybe => possible.push(columns),
                    Presence::No => {}
                }
            }
            possible.pop().filter(|_| possible.is_empty())
        })
    }

    pub fn presence(&self, columns: &Schema, name: Name, inputs: &dyn Inputs) -> Presence {
        match columns.rest_for(name) {
            _ if columns.place(name).is_some() => Presence::Yes,
            Some(rest) => self.presence_in(rest, name, inputs),
            None => Presence::No,
        }
    }

    fn presence_in(&self, source: SourceId, name: Name, inputs: &dyn Inputs) -> Presence {
        match self.source(source) {
            _ if self.mentioned.contains(&(source, name)) => Presence::Yes,
            Source::Table(_, relation) => inputs.presence(relation, name),
            Source::Padded(_, columns) => self.presence(columns, name, inputs),
            Source::Several(all) => {
                all.iter().map(|columns| self.presence(columns, name, inputs)).max().unwrap_or(Presence::No)
            }
            Source::Union(union) => match self.rel(*union) {
                super::Rel::Union { branches, by_name: false, .. } => self.presence(&branches[0].1, name, inputs),
                _ => Presence::Maybe,
            },
            Source::Elements(_) | Source::Unknown(_) => Presence::Maybe,
        }
    }
}

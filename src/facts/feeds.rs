//! The branches of a UNION that read different tables, and are compared with one maximum.

use super::conditions::Sorted;
use super::filters::Setting;
use super::spelling;
use crate::model::Relation;
use crate::properties::bounds::Scope;
use crate::properties::{Query, lineage, slice};
use crate::relational::{Definition, Rel, RelId, Term};
use crate::sql::Name;
use rustc_hash::{FxHashMap, FxHashSet};
use std::cell::RefCell;

#[derive(Clone, Debug, PartialEq)]
pub enum Feed {
    /// This condition picks its rows from the model's table.
    Tagged(String),
    Untagged,
}

/// The tables whose rows are compared with a maximum of the whole of the model's table.
pub(super) struct Feeds {
    /// For each union, the tables that its filtered branches read.
    by_union: FxHashMap<RelId, FxHashSet<Relation>>,
    /// For each union, the output column that has another literal in each branch.
    tags: RefCell<FxHashMap<RelId, Option<Name>>>,
}

impl Feeds {
    pub fn of(setting: &Setting) -> Self {
        let mut by_union = FxHashMap::<_, FxHashSet<_>>::default();
        for (union, table) in setting.conditions.iter().flat_map(|sorted| Self::inputs(setting.query, sorted)) {
            by_union.entry(union).or_default().insert(table);
        }
        Self { by_union, tags: Default::default() }
    }

    fn inputs(query: &Query, sorted: &Sorted) -> Vec<(RelId, Relation)> {
        let tests = sorted
            .tests
            .iter()
            .take(1)
            .filter(|test| sorted.is_filter() && test.bound.max().is_some_and(|max| max.scope == Scope::Table));
        let scans = tests
            .flat_map(|test| lineage::origins(query, test.subject))
            .filter_map(|origin| lineage::input(query, origin.term));
        let is_union = |node: &RelId| matches!(query.plan.rel(*node), Rel::Union { .. });
        scans
            .filter_map(|(scan, table, _)| Some((query.plan.above(scan).filter(is_union).last()?, table.clone())))
            .collect()
    }

    pub fn of_filter(&self, setting: &Setting, sorted: &Sorted) -> Option<Feed> {
        let (query, plan) = (setting.query, setting.query.plan);
        let (union, _) = Self::inputs(query, sorted).into_iter().find(|(union, _)| self.by_union[union].len() > 1)?;
        let literals = |term: Term| match query.definition(term) {
            Definition::Branches(own, terms) if own == union => {
                terms.into_iter().map(|term| plan.literal(term?).map(|(_, text)| text)).collect::<Option<Vec<_>>>()
            }
            _ => None,
        };
        let find = || {
            Some(
                plan.output
                    .named
                    .iter()
                    .find(|named| literals(named.term).is_some() && slice::has_distinct_tags(query, named.term))?
                    .name,
            )
        };
        let column = *self.tags.borrow_mut().entry(union).or_insert_with(find);
        let tagged = column.and_then(|column| {
            let Rel::Union { branches, .. } = plan.rel(union) else { return None };
            let branch = plan
                .above(sorted.condition.node)
                .take_while(|node| *node != union)
                .last()
                .unwrap_or(sorted.condition.node);
            let Definition::Branches(_, terms) = query.definition(query.column(column)?) else { return None };
            let span = plan.scalar(terms[branches.iter().position(|(own, _)| *own == branch)?]?)?.span;
            let is_written = setting.reading.is_literal(span);
            is_written
                .then(|| format!("{} = {}", spelling::name(query, &setting.reading.statement, column), plan.text(span)))
        });
        Some(tagged.map_or(Feed::Untagged, Feed::Tagged))
    }
}

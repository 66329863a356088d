//! Changes in the inputs that no incremental run sees: updates outside the filter, and deletions.

use super::conditions::Sorted;
use super::{modes, names};
use crate::model::Relation;
use crate::properties::{Query, lineage};
use crate::relational::{Rel, RelId, Term};
use crate::sql::{Name, Span};
use rustc_hash::FxHashSet;

/// `shown` is the time of update that the model itself reads, so that the rows are known to change.
#[derive(Clone, Debug)]
pub enum Updates {
    /// The output has values of a joined table that no filter looks at.
    Joined { table: Relation, at: Span, shown: Option<Name> },
    /// The filter is on the time at which a row was made.
    Created { column: Name, at: Span, shown: Option<Name> },
}

#[derive(Clone, Debug)]
pub enum Deletes {
    /// A row that is marked as deleted is left out before the merge.
    Filtered { flag: Name, at: Span },
    /// Each run reads every row, and only adds and updates.
    Unseen,
}

pub(super) fn updates(query: &Query, conditions: &[Sorted]) -> Option<Updates> {
    let plan = query.plan;
    let tests: Vec<_> = conditions
        .iter()
        .filter(|sorted| sorted.is_filter() && !sorted.is_shared)
        .flat_map(|sorted| &sorted.tests)
        .collect();
    let inputs_of = |terms: Vec<Term>| {
        let mut found: Vec<_> =
            lineage::sources(query, terms).into_iter().filter_map(|term| lineage::input(query, term)).collect();
        found.sort_by_key(|(scan, _, name)| (*scan, *name));
        found
    };
    let compared = inputs_of(tests.iter().map(|test| test.subject).collect());
    let (first, _, column) = *compared.first()?;
    let outputs = inputs_of(plan.output.named.iter().map(|named| named.term).collect());
    let shown = |of: RelId| {
        outputs
            .iter()
            .find(|(scan, table, name)| *scan == of && names::is_update_time(name, &[table.table_name()]))
            .map(|(.., name)| *name)
    };
    let filtered: FxHashSet<&Relation> = compared.iter().map(|(_, table, _)| *table).collect();
    let picks = conditions.iter().any(|sorted| sorted.entity.is_some());
    let is_joined = |scan: RelId| plan.above(scan).any(|node| matches!(plan.rel(node), Rel::Join { .. }));
    let joined = outputs.iter().filter(|(scan, table, _)| {
        !picks && !filtered.contains(table) && **table != Relation::This && is_joined(*scan)
    });
    let joined = joined.map(|(scan, table, _)| Updates::Joined {
        table: (*table).clone(),
        at: plan.node(*scan).span,
        shown: shown(*scan),
    });
    let created = compared.iter().all(|(.., name)| names::is_creation_time(name)).then(|| Updates::Created {
        column,
        at: tests[0].span,
        shown: shown(first),
    });
    created.into_iter().chain(joined).min_by_key(|updates| !updates.is_shown())
}

impl Updates {
    pub fn is_shown(&self) -> bool {
        matches!(self, Self::Joined { shown: Some(_), .. } | Self::Created { shown: Some(_), .. })
    }
}

/// For a model that matches rows on a key.
pub(super) fn deletes(query: &Query, key: &[Term], is_restricted: bool) -> Option<Deletes> {
    let plan = query.plan;
    let own: Vec<RelId> = lineage::sources(query, key.iter().copied())
        .into_iter()
        .filter_map(|term| Some(lineage::input(query, term)?.0))
        .collect();
    let is_aggregated = |node: RelId| plan.above(node).any(|above| matches!(plan.rel(above), Rel::Aggregate { .. }));
    let flag_in = |condition: modes::Condition| {
        let [column] = plan.references(condition.term)[..] else { return None };
        let (scan, _, flag) = lineage::input(query, column)?;
        let keeps_deleted = plan.written(condition.term).is_some_and(|test| {
            matches!(test.op, crate::relational::Op::IsNull { negated: true } | crate::relational::Op::Reference { .. })
        });
        (own.contains(&scan) && names::is_deletion_flag(&flag) && !keeps_deleted && !is_aggregated(condition.node))
            .then_some(Deletes::Filtered { flag, at: condition.span })
    };
    modes::conditions_below(plan, plan.root()).find_map(flag_in).or((!is_restricted).then_some(Deletes::Unseen))
}

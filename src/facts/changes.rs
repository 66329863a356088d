//! Changes in the inputs that no incremental run sees: updates outside the filter, and deletions.

use super::conditions::Sorted;
use super::{modes, names};
use crate::model::Relation;
use crate::properties::{Query, keys, lineage};
use crate::relational::{JoinKind, Op, Rel, RelId, Role, Term, Top};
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
    /// A condition after a ranking or on a total can reject a key's new row, and then nothing replaces the old one.
    Rejected(Span),
    /// A ranking puts a row out for one with another key, which does not replace it.
    PutOut(Span),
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
    compared.first()?;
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
    // A total changes with each new row of its table, also if that is the filtered one.
    let is_total = |scan: RelId| {
        let mut before_join = plan.above(scan).take_while(|node| !matches!(plan.rel(*node), Rel::Join { .. }));
        before_join.any(|node| matches!(plan.rel(node), Rel::Aggregate { calls, .. } if !calls.is_empty()))
    };
    let is_filtered = |scan: RelId| compared.iter().any(|(own, ..)| *own == scan);
    let totals = plan
        .scans()
        .filter(|(scan, table)| !picks && **table != Relation::This && !is_filtered(*scan))
        .filter(|(scan, _)| is_joined(*scan) && is_total(*scan))
        .map(|(scan, table)| Updates::Joined { table: table.clone(), at: plan.node(scan).span, shown: None });
    // Each branch of a union has its own time, while a joined table's may show the change of another.
    let is_branch =
        |scan: RelId| plan.above(scan).any(|node| matches!(plan.rel(node), Rel::Union { .. })) && !is_joined(scan);
    let takes_earliest =
        tests.iter().any(|test| plan.scalar(test.subject).is_some_and(|call| call.role() == Some(Role::Least)));
    let created = compared.iter().find(|(scan, _, column)| {
        let mut times = compared.iter().filter(|(own, ..)| own == scan || !is_branch(*scan));
        names::is_creation_time(column) && (takes_earliest || times.all(|(.., name)| names::is_creation_time(name)))
    });
    let created =
        created.map(|(scan, _, column)| Updates::Created { column: *column, at: tests[0].span, shown: shown(*scan) });
    created.into_iter().chain(joined).chain(totals).min_by_key(|updates| !updates.is_shown())
}

impl Updates {
    pub fn is_shown(&self) -> bool {
        matches!(self, Self::Joined { shown: Some(_), .. } | Self::Created { shown: Some(_), .. })
    }
}

/// For a model that matches rows on a key.
pub(super) fn deletes(
    query: &Query,
    key: &[Term],
    filters: &[Sorted],
    is_restricted: bool,
    replaces_groups: bool,
) -> Option<Deletes> {
    let plan = query.plan;
    let own: Vec<RelId> = lineage::sources(query, key.iter().copied())
        .into_iter()
        .filter_map(|term| Some(lineage::input(query, term)?.0))
        .collect();
    let is_aggregated = |node: RelId| plan.above(node).any(|above| matches!(plan.rel(above), Rel::Aggregate { .. }));
    let flag_in = |condition: modes::Condition| {
        let [column] = plan.references(condition.term)[..] else { return None };
        let (scan, _, flag) = lineage::input(query, column)?;
        let keeps_deleted = plan
            .written(condition.term)
            .is_some_and(|test| matches!(test.op, Op::IsNull { negated: true } | Op::Reference { .. }));
        (own.contains(&scan) && names::is_deletion_flag(&flag) && !keeps_deleted && !is_aggregated(condition.node))
            .then_some(Deletes::Filtered { flag, at: condition.span })
    };
    let rankings: Vec<_> = plan
        .below(plan.root())
        .filter_map(|(node, _)| if let Rel::TopK { top, .. } = plan.rel(node) { Some((node, &**top)) } else { None })
        .collect();
    let rejects = |condition: &modes::Condition| {
        let is_own = rankings.iter().any(|(_, top)| top.condition == Some(condition.term))
            || filters.iter().any(|sorted| sorted.condition.span == condition.span)
            || matches!(plan.rel(condition.node), Rel::Join { kind: JoinKind::Left, .. });
        let read = lineage::sources(query, [condition.term]);
        let is_total =
            |term: &Term| plan.scalar(*term).is_some_and(|call| matches!(call.op, Op::Aggregate(_) | Op::Window(..)));
        let is_on_total = read.iter().any(is_total)
            && modes::subqueries(plan, condition.term).is_empty()
            && !matches!(plan.rel(condition.node), Rel::Join { .. });
        let is_on_ranked = || {
            rankings.iter().any(|(node, top)| {
                let shared = lineage::sources(query, top.partition.iter().copied());
                let may_differ = |term: &Term| {
                    !shared.iter().any(|other| plan.value(*other) == plan.value(*term))
                        && lineage::input(query, *term).is_some_and(|(scan, ..)| plan.is_within(scan, *node))
                };
                plan.is_within(*node, condition.node)
                    && read.iter().any(may_differ)
                    && key.iter().copied().all(keys::settled_by(query, &top.partition))
            })
        };
        !is_own && (is_on_total || is_on_ranked())
    };
    // A newer version of a row lies in another period, and the older one was counted in its own.
    let moves_between_groups = |top: &Top| {
        let of_key = lineage::sources(query, key.iter().copied());
        let mut sorted_by = lineage::sources(query, top.order.first().map(|sort| sort.term)).into_iter();
        sorted_by.any(|term| of_key.contains(&term) && lineage::input(query, term).is_some())
    };
    let puts_out = |(node, top): &&(RelId, &Top)| {
        own.iter().any(|scan| plan.is_within(*scan, *node))
            && (!is_aggregated(*node) || moves_between_groups(top))
            && !((top.is_first || replaces_groups) && key.iter().copied().all(keys::settled_by(query, &top.partition)))
    };
    let put_out = || Some(Deletes::PutOut(rankings.iter().find(puts_out)?.1.span));
    // A row that its group has lost goes with the group's replacement.
    if replaces_groups {
        return put_out();
    }
    let all = || modes::conditions_below(plan, plan.root());
    all()
        .find_map(flag_in)
        .or((!is_restricted).then_some(Deletes::Unseen))
        .or_else(|| Some(Deletes::Rejected(all().find(rejects)?.span)))
        .or_else(put_out)
}

//! An aggregate or a window function sees only a part of its rows.

use crate::facts::{Batches, CrossingKind, Filter, Unit};
use crate::plan::{Anchor, Context, Finding, Rule};

pub fn partial_aggregate(context: Context) -> Option<Finding> {
    let facts = context.facts;
    // A model that reads its own rows usually adds the part to them.
    if facts.own_use.is_some() || facts.modes_differ.as_ref().is_some_and(|_| facts.filters.len() > 1) {
        return None;
    }
    // An appending model may be meant to store a subtotal for each run.
    let is_stored_as_whole = |filter: &&Filter| !facts.replaces.is_contradicted() || filter.groups.unit > Unit::Instant;
    let mut partial =
        facts.filters.iter().filter(is_stored_as_whole).filter_map(|filter| Some((filter, filter.groups.partial?)));
    let (filter, (_, span)) = partial.find(|(_, (kind, _))| *kind != CrossingKind::Replacement)?;
    let message = format!(
        "`{}` sees only the rows that the filter lets through, so a run stores partial results",
        context.quote(span)
    );
    Some(Finding::new(Rule::PartialAggregate, Anchor::Sql(span), message, remedy(filter)))
}

/// The same in a microbatch model, where dbt writes the filter.
pub fn partial_batch(context: Context) -> Option<Finding> {
    let Some(Batches::Partial(span)) = context.facts.batches else { return None };
    let message = format!("`{}` sees only one batch of its rows, so a run stores partial results", context.quote(span));
    let finding = Finding::new(
        Rule::PartialAggregate,
        Anchor::Sql(span),
        message,
        "make `batch_size` at least as long as the groups",
    );
    Some(finding.by_hand("a new `batch_size` changes the table's partitions"))
}

pub(super) fn remedy(filter: &Filter) -> String {
    match (&filter.groups.entity, filter.groups.unit) {
        (Some(entity), _) => format!("re-read all rows of each `{}` that has a new one", entity.text),
        (None, Unit::Instant) => "read all rows of each group that has a new one, or filter after this step".to_owned(),
        (None, unit) => format!("start the filter at the beginning of the {}", unit.name()),
    }
}

//! A run replaces a partition with a part of it.

use super::partial_aggregate::remedy;
use crate::facts::CrossingKind;
use crate::model::Strategy;
use crate::plan::{Anchor, Context, Finding, Rule};

pub fn partial_partition(context: Context) -> Option<Finding> {
    let facts = context.facts;
    if facts.own_use.is_some() {
        return None;
    }
    if facts.strategy == Strategy::InsertOverwrite && context.subject.model.warehouse.overwrites_table {
        let message = "insert_overwrite replaces the whole table with the rows that the filter lets through";
        return Some(Finding::new(
            Rule::PartialPartition,
            Anchor::Sql(facts.filters.first()?.span),
            message,
            "use merge or delete+insert",
        ));
    }
    let filter =
        facts.filters.iter().find(|filter| matches!(filter.groups.partial, Some((CrossingKind::Replacement, _))))?;
    let message = format!(
        "{} deletes whole groups of rows, and the filter reads only a part of them again",
        facts.strategy.name()
    );
    Some(Finding::new(Rule::PartialPartition, Anchor::Sql(filter.span), message, remedy(filter)))
}

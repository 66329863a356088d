//! A model that appends reads rows that it has already.

use crate::facts::Base;
use crate::model::Strategy;
use crate::plan::{Anchor, Context, Finding, Rule, Severity};

pub fn append_rereads(context: Context) -> Option<Finding> {
    let facts = context.facts;
    let may_remove_them = facts.own_use.is_some() || facts.side_effect.is_some() || facts.skips_loaded;
    // A strict watermark keeps the old rows out, whatever stands beside it.
    if facts.strategy != Strategy::Append
        || !facts.replaces.is_contradicted()
        || may_remove_them
        || facts.watermarks().any(|filter| !filter.rereads())
    {
        return None;
    }
    let tests = facts.filters.iter().filter(|filter| filter.rereads()).flat_map(|filter| &filter.comparisons);
    let (anchor, what) = match tests.min_by_key(|test| test.bound.max().is_none()) {
        Some(test) if matches!(test.bound.base, Base::Fixed) => (Anchor::Sql(test.span), "the rows of the same window"),
        Some(test) if test.bound.max().is_none() => (Anchor::Sql(test.span), "the rows of its time window"),
        Some(test) if test.bound.looks_back() => (Anchor::Sql(test.span), "the rows of its lookback"),
        Some(test) if test.bound.shifts().next().is_some() => return None,
        Some(test) => (Anchor::Sql(test.span), "the rows at its maximum"),
        None if facts.is_restricted || facts.output.incremental.limit.is_some() => return None,
        None => (Anchor::Config("materialized"), "every row"),
    };
    // With a run stamp and no filter, the model is a history of snapshots, and only a second run in a period is wrong.
    let is_history = !facts.is_restricted && !facts.stamps.is_empty();
    let message = format!("the model appends, and a rerun adds {what} again");
    let help = match is_history {
        true => "to keep one snapshot of each day, store the day and replace it with delete+insert",
        false => "give it a `unique_key` and the merge strategy, or remove the duplicates downstream",
    };
    let finding = Finding::new(Rule::AppendRereads, anchor, message, help).by_hand("nothing shows its key");
    Some(if is_history { finding.with_severity(Severity::Warning) } else { finding })
}

//! A model that appends reads rows that it has already.

use crate::analysis::Base;
use crate::model::Strategy;
use crate::plan::{Anchor, Context, Finding, Rule};

pub fn append_rereads(context: Context) -> Option<Finding> {
    let facts = context.facts;
    let is_asserted = !facts.replaces.is_contradicted();
    if facts.strategy != Strategy::Append
        || is_asserted
        || context.engine_merges_rows()
        || facts.own_use.is_some()
        || facts.side_effect.is_some()
    {
        return None;
    }
    let mut tests = facts.filters.iter().flat_map(|filter| &filter.comparisons);
    let (anchor, what) = match tests
        .find(|test| !test.is_strict || test.bound.looks_back() || matches!(test.bound.base, Base::Clock(_)))
    {
        // A strict watermark beside it keeps the old rows out.
        Some(_)
            if facts
                .watermarks()
                .any(|filter| filter.comparisons.iter().all(|test| test.is_strict) && !filter.looks_back()) =>
        {
            return None;
        }
        Some(test) if test.bound.max().is_none() => (Anchor::Sql(test.span), "the rows of its time window"),
        Some(test) if test.bound.looks_back() => (Anchor::Sql(test.span), "the rows of its lookback"),
        Some(test) => (Anchor::Sql(test.span), "the rows at its maximum"),
        // With a run stamp and no filter, the model is a history of snapshots.
        None if facts.is_restricted || !facts.stamps.is_empty() || facts.output.incremental.limit.is_some() => {
            return None;
        }
        None => (Anchor::Config("materialized"), "every row"),
    };
    let message = format!("the model appends, and a rerun adds {what} again");
    let help = "give it a `unique_key` and the merge strategy, or remove the duplicates downstream";
    Some(Finding::new(Rule::AppendRereads, anchor, message, help).by_hand("only the model's owner knows its key"))
}

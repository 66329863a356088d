//! `incremental_predicates` hide rows that the filter reads again.

use crate::analysis::{Base, Evidence};
use crate::plan::{Anchor, Context, Finding, Rule};

pub fn narrow_predicate(context: Context) -> Option<Finding> {
    let facts = context.facts;
    if !facts.replaces.is_proved()
        || !facts.strategy.uses_key()
        || !matches!(facts.merge_limit.as_ref()?.evidence, Evidence::Predicate(_))
    {
        return None;
    }
    let (predicate, seen) = facts.predicate_window.as_ref()?;
    // Each filter narrows the rows further, so the shortest one counts. A run reaches back at least as far as its lookback.
    let reach = |filter: &crate::analysis::Filter| {
        filter
            .comparisons
            .iter()
            .filter(|test| !matches!(test.bound.base, Base::Fixed))
            .filter_map(|test| test.bound.seconds_back())
            .max()
    };
    let is_wider = match facts.filters.iter().map(reach).min() {
        Some(read) => read? > *seen,
        None => !facts.is_restricted,
    };
    let message = format!(
        "the merge sees only rows with `{predicate}`, and a run reads older ones again, so they are inserted twice"
    );
    let finding = Finding::new(
        Rule::NarrowPredicate,
        Anchor::Config("predicates"),
        message,
        "make the predicate reach at least as far back as the filter",
    );
    is_wider.then(|| finding.by_hand("a wider predicate makes each merge cost more"))
}

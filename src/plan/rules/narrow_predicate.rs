//! `incremental_predicates` hide rows that the filter reads again.

use crate::plan::{Anchor, Context, Finding, Rule};

pub fn narrow_predicate(context: Context) -> Option<Finding> {
    let facts = context.facts;
    let hidden = facts.hidden_copies.as_ref().filter(|fact| fact.is_contradicted() && facts.replaces.is_proved())?;
    let message = format!("{}, and a run reads such rows again, so they are inserted twice", hidden.evidence);
    let help = "make the predicate reach at least as far back as the filter, on the same column";
    Some(
        Finding::new(Rule::NarrowPredicate, Anchor::Config("predicates"), message, help)
            .by_hand("a wider predicate makes each merge cost more"),
    )
}

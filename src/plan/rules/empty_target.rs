//! The maximum of an empty table is NULL, so the table stays empty.

use crate::analysis::{Comparison, Evidence};
use crate::plan::{Anchor, Cause, Context, EmptyGuard, Finding, Hold, Obstacles, Rule};

pub fn empty_target(context: Context) -> Option<(Finding, EmptyGuard, Obstacles)> {
    let facts = context.facts;
    if context.subject.model.warehouse.null_max_is_zero {
        return None;
    }
    let unguarded = || facts.watermarks().filter(|filter| !filter.is_guarded());
    let test = unguarded().next()?.maxima().next()?;
    let message = format!(
        "`max({})` of an empty table is NULL, so once the table is empty no run fills it",
        test.bound.max()?.stored_text
    );
    let finding = Finding::new(
        Rule::EmptyTarget,
        Anchor::Sql(test.bound_span),
        message,
        "let every row through when the table is empty",
    );

    let mut obstacles = Obstacles::default();
    // A table that a hook empties, or that the first run fills only in part, may be meant not to load all history.
    for (cause, fact) in [
        (Cause::SideEffect, &facts.side_effect),
        (Cause::ModesDiffer, &facts.modes_differ),
        (Cause::ReadsItself, &facts.own_use),
    ] {
        let is_relevant = |fact: &&crate::analysis::Fact| {
            !(facts.window.is_proved() || fact.evidence == Evidence::ReadsItself && facts.skips_loaded)
        };
        if let Some(fact) = fact.as_ref().filter(is_relevant) {
            obstacles.require(cause, &crate::analysis::Fact::unknown(fact.evidence.clone()));
        }
    }
    if let Some(other) = facts.filters.iter().find(|filter| !filter.has_watermark()) {
        obstacles.add(Hold::doubt(
            Cause::ModesDiffer,
            format!("`{}` would let only recent rows fill the table", context.quote(other.span)),
        ));
    }
    // Where rows are not replaced, a NULL maximum must mean an empty table, or the guard would load them all again.
    let takes_floor = |test: &Comparison| {
        test.is_time.is_proved()
            && match test.bound.max().and_then(|max| max.scope.as_ref()) {
                Some((_, picks_branch)) => *picks_branch && facts.replaces.is_proved(),
                None => facts.replaces.is_proved() || test.stores_subject || test.stores_clock,
            }
    };
    let guard = if unguarded().flat_map(|filter| filter.maxima()).all(takes_floor) {
        EmptyGuard::Floor
    } else {
        EmptyGuard::NotExists
    };
    if guard == EmptyGuard::NotExists {
        obstacles.add(Hold::doubt(
            Cause::Costly,
            "no constant can stand in for this maximum, and an OR can keep the warehouse from skipping old rows",
        ));
    }
    Some((finding, guard, obstacles))
}

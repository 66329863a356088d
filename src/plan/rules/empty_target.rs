//! The maximum of an empty table is NULL, so the table stays empty.

use crate::facts::{Comparison, Scope};
use crate::plan::{Anchor, Cause, Context, EmptyGuard, Finding, Needs, Proposal, Rule};

pub(in crate::plan) fn empty_target(context: Context) -> Option<Proposal<EmptyGuard>> {
    let facts = context.facts;
    if context.subject.model.warehouse.null_max_is_zero {
        return None;
    }
    let tests = || facts.watermarks().filter(|filter| !filter.is_guarded()).flat_map(|filter| filter.maxima());
    let test = tests().next()?;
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

    // A table that a hook empties, or that the first run fills only in part, may be meant not to load all history.
    let mut needs = Needs::default();
    needs.wants(Cause::SideEffect, &facts.side_effect);
    needs.wants(Cause::ModesDiffer, &facts.modes_differ);
    needs.wants(Cause::ReadsItself, &facts.own_use);
    if let Some(other) = facts.filters.iter().find(|filter| !filter.has_watermark() && !filter.is_shared) {
        needs.doubt(
            Cause::ModesDiffer,
            format!("`{}` would let only recent rows fill the table", context.quote(other.span)),
        );
    }
    if tests().any(|test| {
        test.is_exact || test.bound.max().is_some_and(|max| max.scope == Scope::Group || max.scan.is_none())
    }) {
        needs.block(Cause::Placement, "a floor under this maximum would not let every row through");
    }
    // Where rows are not replaced, a NULL maximum must mean an empty table, or the guard would load them all again.
    let takes_floor = |test: &Comparison| {
        test.is_time.holds()
            && match test.bound.max().map(|max| &max.scope) {
                Some(Scope::Table) => facts.replaces.is_proved() || test.stores_subject || test.stores_clock,
                Some(Scope::Branch(_)) => facts.replaces.is_proved(),
                Some(Scope::Group | Scope::Part(_)) | None => false,
            }
    };
    let guard = if tests().all(takes_floor) { EmptyGuard::Floor } else { EmptyGuard::NotExists };
    match guard {
        // A wrong guess would fail a model that has nothing worse than this note.
        EmptyGuard::Floor => needs.proved(Cause::NotTime, tests().map(|test| &test.is_time)),
        EmptyGuard::NotExists => needs.doubt(
            Cause::Costly,
            "no constant can stand in for this maximum, and an OR can keep the warehouse from skipping old rows",
        ),
    }
    Some(Proposal { findings: vec![finding], needs, rewrite: guard })
}

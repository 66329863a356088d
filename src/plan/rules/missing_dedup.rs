//! Only `unique_key` guards against duplicates.

use crate::facts::{Basis, Repeats, Type};
use crate::plan::{Anchor, Cause, Context, Dedup, Finding, Needs, Proposal, Rule};

pub(in crate::plan) fn missing_dedup(context: Context) -> Option<Proposal<Dedup>> {
    let facts = context.facts;
    let Some(Repeats::Versions(_)) = facts.repeats else { return None };
    let in_one_mode = facts.unique.full.is_some() != facts.unique.incremental.is_some();
    // A uniqueness test would show duplicates, unless a watermark hides them from it.
    let is_watched = facts.has_uniqueness_test && facts.maxima().all(|test| test.bound.or_clock) && !in_one_mode;
    // A join to the model's own rows is taken to be on its key.
    let only_joins_itself = facts.unique.full.is_some() && facts.own_use.is_some();
    // Other columns in a test or a ranking may well depend on the key. That rules out a dedup, and shows no defect.
    let may_be_sound =
        facts.grain.is_contradicted() && facts.watermarks().all(|filter| !context.lacks_lookback(filter));
    if !facts.matches_on_key()
        || facts.replaces.is_contradicted()
        || facts.replaces_groups
        || facts.is_unique()
        || is_watched
        || only_joins_itself
        || may_be_sound
    {
        return None;
    }
    let key = context.key();
    let message = match (&facts.unique.full, &facts.unique.incremental) {
        (Some(_), _) => {
            format!("only a full refresh keeps one row of each `{key}`; an incremental run can load several")
        }
        (_, Some(_)) => format!("only an incremental run keeps one row of each `{key}`; a full refresh keeps them all"),
        _ => format!("a first run or a full refresh keeps every duplicate of `{key}`"),
    };
    let help = match facts.grain.is_contradicted() {
        true => "use a key that names one row, or delete+insert to replace groups",
        false => "keep the latest row of each key, in both modes",
    };
    let finding = Finding::new(Rule::MissingDedup, Anchor::Config("unique_key"), message, help);

    let (output, mut needs) = (&facts.output.incremental, Needs::default());
    needs.holds(Cause::Appends, [&facts.replaces]);
    needs.holds(Cause::NotGrain, [&facts.grain]);
    match (facts.order.basis, facts.order.columns.first()) {
        (Basis::Setting | Basis::Watermark | Basis::VersionColumn, _) => {}
        (Basis::Guess, Some((_, first))) => {
            needs.doubt(Cause::NoOrder, format!("`{first}` is a time, but the versions of a row may share it"))
        }
        (Basis::MayBeNull, Some((_, first))) => {
            needs.doubt(Cause::NoOrder, format!("a newer version may have a NULL `{first}`, as the record of a deletion can; a `not_null` test would settle it"))
        }
        (Basis::Guess | Basis::MayBeNull | Basis::Nothing, _) => needs.block(
            Cause::NoOrder,
            "no column of the output has the filtered time, or the time at which the source's row changed",
        ),
    }
    if let Some((first, _)) = facts.order.columns.first().filter(|_| facts.order.basis != Basis::Setting)
        && let Some(text) = context.subject.audited_type(*first).filter(|typed| typed.kind == Type::Text)
    {
        needs.doubt(Cause::NoOrder, format!("{}, which may not sort as times do", text.evidence));
    }
    if let Some((absent, _)) = facts.order.columns.iter().find(|(name, _)| output.column(name).is_none()) {
        needs.block(Cause::NoOrder, format!("`{absent}` is not a column of the output"));
    }
    if facts.output.both().iter().any(|output| output.limit.is_some()) {
        needs.block(Cause::CutsGroups, "with a dedup, the LIMIT would let other rows through");
    }
    let is_float = |name| output.column(name).is_some_and(|column| column.kind == Some(Type::Float));
    if context.warehouses.iter().any(|warehouse| warehouse.cannot_partition_by_float)
        && facts.key.iter().flat_map(|part| &part.columns).any(is_float)
    {
        needs.block(Cause::Placement, "this warehouse cannot rank within a floating-point key");
    }
    // Rows that a hook, the merge or the model itself adds up or removes may be what the duplicates are for.
    needs.wants(Cause::SideEffect, &facts.side_effect);
    needs.wants(Cause::ReadsItself, &facts.own_use);
    needs.wants(Cause::MergeMisses, facts.merge_limit.iter().filter(|limit| !limit.is_contradicted()));
    let keeps_null_keys = matches!((&facts.never_null.full[..], &facts.never_null.incremental[..]), ([full], [incremental]) if !full.is_proved() || !incremental.is_proved());
    Some(Proposal { findings: vec![finding], needs, rewrite: Dedup { keeps_null_keys } })
}

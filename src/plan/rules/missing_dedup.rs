//! Only `unique_key` guards against duplicates.

use crate::analysis::{Basis, Evidence};
use crate::model::Strategy;
use crate::plan::{Anchor, Cause, Context, Dedup, Finding, Hold, Obstacles, Rule};
use crate::relational::Type;

pub fn missing_dedup(context: Context) -> Option<(Finding, Dedup, Obstacles)> {
    let facts = context.facts;
    let in_one_mode = facts.unique.full.is_some() != facts.unique.incremental.is_some();
    // A join to the model's own rows is taken to be on its key.
    let only_joins_itself = facts.unique.full.is_some() && facts.own_use.is_some();
    let is_watched = facts.is_watched() && !in_one_mode || only_joins_itself || context.engine_merges_rows();
    // Other columns in a test or a GROUP BY may well depend on the key. That rules out a dedup, and shows no defect.
    let is_plainly_finer =
        matches!(facts.grain.evidence, Evidence::FansOut(_) | Evidence::TaggedUnion(_) | Evidence::KeyIsPeriod(_));
    if facts.grain.is_contradicted()
        && !is_plainly_finer
        && facts.watermarks().all(|filter| !context.lacks_lookback(filter))
    {
        return None;
    }
    let names_groups =
        facts.replaces_groups || facts.strategy == Strategy::DeleteInsert && facts.grain.is_contradicted();
    if !facts.matches_on_key() || facts.replaces.is_contradicted() || facts.is_unique() || is_watched || names_groups {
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
    let help = if facts.grain.is_contradicted() {
        "use a key that names one row, or delete+insert to replace groups"
    } else {
        "keep the latest row of each key, in both modes"
    };
    let finding = Finding::new(Rule::MissingDedup, Anchor::Config("unique_key"), message, help);

    let mut obstacles = Obstacles::default();
    obstacles.require(Cause::Appends, &facts.replaces);
    obstacles.require(Cause::NotGrain, &facts.grain);
    match facts.order.basis {
        Basis::Nothing => obstacles
            .block(Hold::sure(Cause::NoOrder, "the output has no watermark and no column such as `updated_at`")),
        Basis::Guess => obstacles.add(Hold::doubt(
            Cause::NoOrder,
            format!("`{}` is a time, but may not be a version's", facts.order.columns[0].1),
        )),
        Basis::Setting | Basis::Watermark | Basis::VersionColumn => {}
    }
    let output = &facts.output.incremental;
    if let Some((absent, _)) = facts
        .order
        .columns
        .iter()
        .find(|(name, _)| !output.open && output.columns.iter().all(|column| column.name != *name))
    {
        obstacles.block(Hold::sure(Cause::NoOrder, format!("`{absent}` is not a column of the output")));
    }
    if facts.output.both().iter().any(|output| output.limit.is_some()) {
        obstacles.block(Hold::sure(Cause::CutsGroups, "with a dedup, the LIMIT would let other rows through"));
    }
    let is_float = |name| output.column(name).is_some_and(|column| column.kind == Some(Type::Float));
    if context.warehouses.iter().any(|warehouse| warehouse.cannot_partition_by_float)
        && facts.key.iter().flat_map(|part| &part.columns).any(is_float)
    {
        obstacles.block(Hold::sure(Cause::Placement, "this warehouse cannot rank within a floating-point key"));
    }
    // Rows that a hook or the model itself adds or removes may be what the duplicates are for.
    for fact in facts
        .side_effect
        .iter()
        .chain(facts.own_use.iter().filter(|_| !facts.skips_loaded))
        .filter(|_| !facts.window.is_proved())
    {
        let cause = if fact.evidence == Evidence::ReadsItself { Cause::ReadsItself } else { Cause::SideEffect };
        obstacles.add(Hold::doubt(cause, &fact.evidence));
    }
    let keeps_null_keys = matches!((&facts.never_null.full[..], &facts.never_null.incremental[..]), ([full], [incremental]) if !full.is_proved() || !incremental.is_proved());
    Some((finding, Dedup { keeps_null_keys }, obstacles))
}

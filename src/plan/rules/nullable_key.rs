//! A part of a composite key can be NULL, which never matches its copy.

use crate::jinja::hole;
use crate::model::hooks;
use crate::plan::{Anchor, Cause, Context, Earlier, Finding, Needs, Proposal, Rule, Severity, Surrogate};
use crate::project::{DbtUtils, Globals, Spelling, yaml};
use crate::source::has_word;
use crate::sql::Name;

/// A partition column or an expression such as `ts::date` is in the key so that the merge can skip old data.
fn prunes(context: Context, part: usize) -> bool {
    let is_partition = |column: &Name| {
        context.subject.config.partitions().iter().any(|(partition, _)| Name::new(partition) == *column)
    };
    !context.facts.never_null.incremental[part].is_contradicted()
        && context.facts.key[part].column().is_none_or(is_partition)
}

/// The part of the key that is most likely to be NULL, if there is reason to speak of one.
fn nullable_part(context: Context, with_lookback: bool) -> Option<usize> {
    let (facts, never_null) = (context.facts, &context.facts.never_null.incremental);
    // Where each run re-reads a window, a NULL would have failed the test by now.
    let is_watched = facts.has_uniqueness_test && facts.is_restricted && !facts.has_watermark();
    if never_null.len() < 2 || !facts.replaces.is_proved() || facts.matches_nulls || is_watched {
        return None;
    }
    let has_surrogate =
        facts.key.iter().zip(never_null).any(|(part, fact)| fact.is_proved() && part.written.contains("surrogate_key"));
    let is_doubtful = |part: usize| {
        let is_cut_from_time = facts.key[part].is_period && facts.is_restricted && !with_lookback;
        !facts.replaces_groups && !has_surrogate && !is_cut_from_time && !prunes(context, part)
    };
    let nullable = (0..never_null.len()).filter(|part| !never_null[*part].is_proved() && !facts.hashed_parts[*part]);
    nullable
        .filter(|part| never_null[*part].is_contradicted() || is_doubtful(*part))
        .min_by_key(|part| never_null[*part].status)
}

fn finding(context: Context, part: usize) -> Finding {
    let facts = context.facts;
    let (fact, written) = (&facts.never_null.incremental[part], crate::jinja::shorten(&facts.key[part].written));
    let help = "match on a surrogate key; or add a `not_null` test, filter out the NULLs, or choose another key";
    let finding = |message| Finding::new(Rule::NullableKey, Anchor::Config("unique_key"), message, help);
    if !fact.is_contradicted() {
        return finding(format!(
            "if `{written}` is NULL the row never matches its copy, so each run that reads it adds another"
        ))
        .with_severity(Severity::Note);
    }
    let finding = finding(format!(
        "a row with a NULL `{written}` never matches its copy, so each run that reads it adds another ({})",
        fact.evidence
    ));
    if facts.rereads() && !facts.guards_null_keys { finding } else { finding.with_severity(Severity::Warning) }
}

/// A key of one column has no parts to hash, and a row with a NULL there has no identity at all.
pub fn lone_nullable_key(context: Context) -> Option<Finding> {
    let facts = context.facts;
    let is_null = matches!(&facts.never_null.incremental[..], [only] if only.is_contradicted());
    let adds_copies = facts.replaces.is_proved() && !facts.matches_nulls && facts.rereads() && !facts.guards_null_keys;
    (is_null && adds_copies).then(|| {
        Finding { help: "filter out the NULLs, or give them a value".to_owned(), ..finding(context, 0) }
            .by_hand("a row with no key has nothing to match on")
    })
}

/// There is no surrogate where whole periods are replaced, which leaves the part out of the key.
pub(in crate::plan) fn nullable_key(context: Context, earlier: &Earlier) -> Option<Proposal<Option<Surrogate>>> {
    let (facts, model, part) = (context.facts, context.subject.model, nullable_part(context, earlier.widens)?);
    let (findings, mut needs) = (vec![finding(context, part)], Needs::default());
    if earlier.replaces_periods {
        return Some(Proposal { findings, needs, rewrite: None });
    }
    needs.holds(Cause::NotGrain, [&facts.grain]);
    match &earlier.dedup_hold {
        Some(hold) => needs.add(hold.clone()),
        None => needs.holds(
            Cause::NotGrain,
            (!earlier.has_dedup && !facts.has_uniqueness_test).then(|| facts.one_row_a_key()).as_ref(),
        ),
    }
    needs.wants(Cause::MergeMisses, facts.merge_limit.iter().filter(|limit| !limit.is_contradicted()));
    let has_sign = facts.never_null.incremental[part].is_contradicted();
    if !has_sign && !earlier.widens {
        needs.doubt(Cause::Costly, "a new key rewrites the whole table, and nothing speaks for a NULL");
    }
    if facts.reads_own_key {
        needs.block(Cause::NewColumn, "the model reads its own `unique_key`");
    }
    let is_taken = |name: &str| {
        facts.output.incremental.column(&Name::new(name)).is_some() || has_word(&context.sql.to_ascii_lowercase(), name)
    };
    let new_name = || {
        if is_taken("surrogate_key") {
            format!("{}_surrogate_key", model.project.model(model.id).name.to_lowercase())
        } else {
            "surrogate_key".to_owned()
        }
    };
    let mut surrogate = Surrogate {
        column: facts.surrogate.as_ref().map_or_else(new_name, Name::to_string),
        exists: facts.surrogate.is_some(),
        kept_parts: (0..facts.key.len()).filter(|part| prunes(context, *part)).collect(),
        add_dbt_utils: None,
    };
    // Looking through the project is slow, and needless for a fix that is blocked already or that nothing speaks for.
    if !surrogate.exists && needs.unmet(true).is_none() {
        match has_sign || earlier.widens || facts.has_watermark() {
            true => new_column(context, &mut surrogate, &mut needs),
            false => needs.block(Cause::ByHand, "nothing speaks for a NULL, and a `not_null` test would settle it"),
        }
    }
    Some(Proposal { findings, needs, rewrite: Some(surrogate) })
}

/// What adding and filling a column takes.
fn new_column(context: Context, surrogate: &mut Surrogate, needs: &mut Needs) {
    let (facts, model) = (context.facts, context.subject.model);
    let project = model.project;
    needs.holds(Cause::InexactHash, &facts.inexact_hash);
    needs.wants(Cause::SideEffect, &facts.side_effect);
    let mut block = |cause, reason: &dyn ToString| needs.block(cause, reason.to_string());
    if project.is_lone_file {
        return block(Cause::Placement, &"the backfill needs a macro, and the file is in no project");
    }
    if let Some(warehouse) =
        context.warehouses.iter().find(|warehouse| warehouse.spelling(Spelling::AddColumn).is_none())
    {
        return block(Cause::NewColumn, &format!("a hook cannot add and fill a column on {}", warehouse.name));
    }
    if context.subject.config.requires_partition_filter() {
        return block(Cause::NewColumn, &"`require_partition_filter` refuses the UPDATE that would fill the column");
    }
    if yaml::boolean(&context.subject.config.get("contract")["alias_types"]) == Some(false) {
        return block(Cause::NewColumn, &"with `alias_types: false`, the contract has no name for the column's type");
    }
    if facts.own_use.is_some() || facts.side_effect.as_ref().is_some_and(|fact| fact.is_contradicted()) {
        return block(Cause::NewColumn, &"the model or a hook reads or writes the table's own rows");
    }
    if hooks(model, context.subject.config).iter().any(|hook| hook.has_star_on(&hole("this:"))) {
        return block(Cause::NewColumn, &"a hook reads the table's columns with a star");
    }
    if Globals::new(&project.variables, &project.packages, 0)
        .variable("surrogate_key_treat_nulls_as_empty_strings")
        .is_some_and(yaml::is_true)
    {
        return block(
            Cause::OldDbtUtils,
            &"`surrogate_key_treat_nulls_as_empty_strings` gives NULL and '' the same key",
        );
    }
    match project.dbt_utils() {
        DbtUtils::TooOld => return block(Cause::OldDbtUtils, &"the project's dbt_utils is older than 1.0"),
        DbtUtils::Missing(file) => surrogate.add_dbt_utils = Some(file.clone()),
        DbtUtils::Present => {}
    }
    if let Some(breakage) = context.upstream.breakage(model.id, &surrogate.column) {
        block(Cause::NewColumn, &breakage);
    }
}

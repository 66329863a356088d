//! The SQL gives several rows for one key.

use crate::facts::{Evidence, Repeats};
use crate::model::Strategy;
use crate::plan::{Anchor, Cause, Context, Finding, Needs, Proposal, Rekey, Rule};

pub(in crate::plan) fn narrow_key(context: Context) -> Option<Proposal<Rekey>> {
    let facts = context.facts;
    let Some(Repeats::BySql { evidence, at, missing }) = &facts.repeats else { return None };
    // Under delete+insert a key may name a group of rows, unless a test says that it does not.
    if facts.strategy != Strategy::Merge && !facts.has_uniqueness_test || facts.grain.holds() || facts.is_unique() {
        return None;
    }
    // An upstream group term that is not passed on may well depend on the key. The verdict stays open.
    if missing.is_empty() && is_grouped_upstream(evidence) {
        return None;
    }
    let missing: Vec<String> = missing.iter().map(ToString::to_string).collect();
    let message = format!("the model gives several rows for one `{}`: {evidence}", context.key());
    let help = match &missing[..] {
        [] => "keep one row of each key before that step, or use a key that tells the rows apart".to_owned(),
        missing => format!("add `{}` to the key", missing.join("`, `")),
    };
    let finding = Finding::new(Rule::NarrowKey, at.map_or(Anchor::Config("unique_key"), Anchor::Sql), message, help);

    let mut needs = Needs::default();
    match &missing[..] {
        [] => needs.block(Cause::ByHand, "the output has no column that is known to tell them apart"),
        _ if facts.reads_own_key => needs.block(Cause::NewColumn, "the model reads its own `unique_key`"),
        missing => needs
            .doubt(Cause::NewKey, format!("if a row's `{}` changes, its old copy then stays", missing.join("`, `"))),
    }
    let key = facts.key.iter().map(|part| part.written.clone()).chain(missing).collect();
    Some(Proposal { findings: vec![finding], needs, rewrite: Rekey { key, strategy: None, is_period: false } })
}

fn is_grouped_upstream(evidence: &Evidence) -> bool {
    match evidence {
        Evidence::Upstream(_, inner) | Evidence::ToMany(_, inner) if is_grouped_upstream(inner) => true,
        Evidence::Upstream(_, inner) => matches!(**inner, Evidence::GroupedByOthers(_) | Evidence::ToMany(..)),
        _ => false,
    }
}

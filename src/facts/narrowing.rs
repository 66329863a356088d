//! Runs that a var narrows, to one region or to the time before some end, so that other runs fill the same table.

use super::filters::Setting;
use super::modes::{self, Condition};
use crate::jinja::holes;
use crate::model::Placeholder;
use crate::properties::bounds::{self, Base};
use crate::properties::lineage::{self, Origin};
use crate::relational::Term;
use crate::sql::Span;

#[derive(Clone, Debug, Default)]
pub struct Narrowing {
    /// A condition on another value than the filtered time.
    pub to_a_part: Option<Span>,
    /// An upper bound, which a later run may set lower.
    pub to_an_end: Option<Span>,
}

/// Whether a var or an environment variable has a part in these bytes.
pub(super) fn is_chosen(reading: &super::Reading, span: Span) -> bool {
    let is_setting = |label: &str| {
        ["var:", "value:"].iter().any(|kind| label.starts_with(kind))
            || matches!(Placeholder::of(label), Placeholder::Environment(_))
    };
    reading.is_adjustable(span) || holes(span.of(reading.sql())).any(is_setting)
}

pub(super) fn narrowing(setting: &Setting) -> Narrowing {
    let (query, plan) = (setting.query, setting.query.plan);
    let tests = setting.conditions.iter().flat_map(|sorted| &sorted.tests);
    let subjects: Vec<Origin> = tests.flat_map(|test| lineage::deep_origins(query, test.subject)).collect();
    let is_on_time = |term: &Term| lineage::carries(&lineage::deep_origins(query, *term), &subjects).is_some();
    let chosen: Vec<Condition> = modes::conditions_below(plan, plan.root())
        .filter(|condition| is_chosen(setting.reading, condition.span))
        .collect();
    let is_part = |condition: &&Condition| {
        setting.conditions.iter().all(|sorted| sorted.condition.term != condition.term)
            && bounds::lower_bound(query, condition.term).is_none_or(|test| test.is_exact)
            && !plan.references(condition.term).iter().all(is_on_time)
    };
    let is_end = |condition: &&Condition| {
        bounds::upper_bound(query, condition.term)
            .is_some_and(|(subject, bound)| matches!(bound.base, Base::Fixed) && is_on_time(&subject))
    };
    Narrowing {
        to_a_part: chosen.iter().find(is_part).map(|condition| condition.span),
        to_an_end: chosen.iter().find(is_end).map(|condition| condition.span),
    }
}

/// Whether anything that a run can set may choose its rows: a condition, a branch of Jinja, a table or a part of the key.
pub(super) fn may_load_a_part(setting: &Setting) -> bool {
    let (query, plan, reading) = (setting.query, setting.query.plan, setting.reading);
    let mut constants = lineage::sources(query, setting.terms.iter().copied())
        .into_iter()
        .filter(|term| plan.scalar(*term).is_some() && lineage::is_constant(query, *term));
    narrowing(setting).to_a_part.is_some()
        || !reading.evaluation.sites.is_empty()
        || constants.any(|term| is_chosen(reading, plan.span(term)))
        || plan
            .scans()
            .any(|(scan, table)| is_chosen(reading, plan.node(scan).span) || setting.upstream.reads_a_var(table))
}

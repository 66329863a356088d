//! Finds the largest plan whose edits can be made and pass the check, on every warehouse.

use super::Run;
use crate::edit::{self, Before, Edits, Job, MacroEdits, Refusal};
use crate::facts::{Facts, Readings, Subject, Upstream};
use crate::jinja::{Site, Template};
use crate::plan::{self, Cause, Context, Hold, Plan, RuleSet};

/// A model as one warehouse has it.
pub(super) struct View<'v> {
    pub subject: Subject<'v>,
    pub upstream: &'v Upstream<'v>,
    pub template: &'v Template,
    pub source: &'v str,
    pub rules: RuleSet,
    pub readings: Readings,
    pub flipped: Vec<Site>,
    pub facts: Facts,
}

#[derive(Default)]
pub(super) struct Solution {
    pub plan: Plan,
    pub edits: Edits,
    /// The edited model has a further rewrite.
    pub has_more: bool,
}

impl Run<'_> {
    fn context<'c>(&'c self, view: &'c View) -> Context<'c> {
        let View { subject, upstream, facts, readings, rules, source, .. } = view;
        Context {
            subject: *subject,
            facts,
            upstream,
            warehouses: self.warehouses,
            rules: *rules,
            source,
            sql: readings.incremental.sql(),
        }
    }

    /// Each refusal takes one rewrite out, so this ends. Without `is_checked` the edits are only tried for a place.
    pub(super) fn solve(
        &self,
        views: &[View],
        allow_unsafe: bool,
        is_checked: bool,
        macro_edits: MacroEdits,
    ) -> Solution {
        let mut refused: Vec<Refusal> = Vec::new();
        loop {
            let solve = |view: &View| {
                let (context, readings) = (self.context(view), &view.readings);
                let plan = plan::plan(context, allow_unsafe, &refused);
                if plan.rewrites.is_empty() {
                    return Ok(Solution { plan, ..Solution::default() });
                }
                let job = Job { context, readings, rewrites: &plan.rewrites, macro_edits, allow_unsafe };
                let edits = edit::edits(job)?;
                let before = Before { template: view.template, plan: &plan, flipped: &view.flipped, allow_unsafe };
                let has_more = is_checked && edit::check(job, &edits, &before)?;
                Ok(Solution { plan, edits, has_more })
            };
            match views
                .iter()
                .map(solve)
                .collect::<Result<Vec<_>, Refusal>>()
                .and_then(|solutions| agreed(solutions, views))
            {
                Ok(solution) => return solution,
                Err((part, hold)) => refused.push((part, Hold { is_doubt: hold.is_doubt && !allow_unsafe, ..hold })),
            }
        }
    }
}

/// The one solution that all warehouses have, with the findings of each.
fn agreed(mut solutions: Vec<Solution>, views: &[View]) -> Result<Solution, Refusal> {
    let mut first = solutions.remove(0);
    for (other, view) in solutions.into_iter().zip(&views[1..]) {
        if other.edits != first.edits {
            let (ours, theirs) = (first.plan.rewrites.parts(), other.plan.rewrites.parts());
            let mut all = ours.iter().chain(&theirs);
            let part = all.clone().find(|part| ours.contains(part) != theirs.contains(part)).or(all.next());
            let reason = format!(
                "{} and {} need different edits",
                views[0].subject.model.warehouse.name, view.subject.model.warehouse.name
            );
            return Err((part.copied().unwrap_or(plan::Part::Dedup), Hold::sure(Cause::Placement, reason)));
        }
        let elsewhere = |open: plan::Open| plan::Open { anchor: plan::Anchor::Config("materialized"), ..open };
        first.plan.open = first.plan.open.or(other.plan.open.map(elsewhere));
        let others: Vec<_> =
            other.plan.findings.into_iter().filter(|finding| !first.plan.finds(finding.rule)).collect();
        let in_config =
            |finding: plan::Finding| plan::Finding { anchor: plan::Anchor::Config("materialized"), ..finding };
        first.plan.findings.extend(others.into_iter().map(in_config));
    }
    Ok(first)
}

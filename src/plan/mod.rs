//! Turns facts into findings, and decides which rewrites may go together.
//!
//! Each rule reads the facts and gives a finding, with the obstacles to its rewrite. The planner then takes the
//! rewrites in the order in which they depend on each other: a lookback or a new key is safe only on an output with
//! one row a key, and a lookback on a key that can be NULL needs a surrogate key or a guard.

mod finding;
mod hold;
mod rewrite;
mod rule;
mod rules;

pub use finding::{Anchor, Finding, Grade, Severity, Verdict};
pub use hold::{Cause, Hold, Obstacles};
pub use rewrite::{Dedup, EmptyGuard, OuterGuard, Part, Rewrites, Skip, Surrogate, Widen};
pub use rule::{Rule, RuleSet};
pub use rules::uncalled_is_incremental;

use crate::analysis::{Facts, Subject, Upstream};
use crate::project::Warehouse;

/// What a rule can ask.
#[derive(Clone, Copy)]
pub struct Context<'c> {
    pub subject: Subject<'c>,
    pub facts: &'c Facts,
    pub upstream: &'c Upstream<'c>,
    /// An edit must hold on each of them.
    pub warehouses: &'c [&'static Warehouse],
    pub rules: RuleSet,
    /// The model's text, and its SQL in an incremental run.
    pub source: &'c str,
    pub sql: &'c str,
}

/// The findings of a model, with one set of rewrites.
#[derive(Default)]
pub struct Plan {
    /// A finding whose `hold` is empty is fixed by the rewrites.
    pub findings: Vec<Finding>,
    pub rewrites: Rewrites,
}

impl Plan {
    pub fn fixes(&self, rule: Rule) -> bool {
        self.findings.iter().any(|finding| finding.rule == rule && finding.hold.is_none())
    }

    pub fn finds(&self, rule: Rule) -> bool {
        self.findings.iter().any(|finding| finding.rule == rule)
    }
}

struct Planner<'p> {
    rules: RuleSet,
    allow_unsafe: bool,
    refused: &'p [(Part, Hold)],
    findings: Vec<Finding>,
}

impl Planner<'_> {
    /// Records the findings that one rewrite fixes, and says whether it can be made.
    fn settle(&mut self, part: Part, findings: Vec<Finding>, mut obstacles: Obstacles) -> bool {
        for finding in &findings {
            if !self.rules.contains(finding.rule) {
                obstacles.block(Hold::needs(finding.rule, "is turned off"));
            }
        }
        self.refused.iter().filter(|(refused, _)| *refused == part).for_each(|(_, hold)| obstacles.add(hold.clone()));
        let hold = obstacles.worst(self.allow_unsafe);
        let is_made = hold.is_none() && !findings.is_empty();
        let reported = findings.into_iter().filter(|finding| self.rules.contains(finding.rule));
        self.findings.extend(reported.map(|finding| Finding { hold: hold.clone(), ..finding }));
        is_made
    }

    /// What stands in the way of a rewrite that needs one row of each key.
    fn without_dedup(&self) -> Hold {
        let held = self
            .findings
            .iter()
            .find(|finding| finding.rule == Rule::MissingDedup)
            .and_then(|finding| finding.hold.clone());
        held.unwrap_or_else(|| {
            Hold::needs(
                Rule::MissingDedup,
                if self.rules.contains(Rule::MissingDedup) { "does not apply here" } else { "is turned off" },
            )
        })
    }
}

const WIDENED: [fn(Context) -> Option<Finding>; 4] =
    [rules::missing_lookback, rules::clock_watermark, rules::partial_aggregate, rules::partial_partition];
const DIAGNOSES: [fn(Context) -> Option<Finding>; 4] =
    [rules::append_rereads, rules::ignored_key, rules::narrow_predicate, rules::volatile_key];

/// Asks only what a glance at the model can answer.
pub fn has_findings(context: Context) -> bool {
    WIDENED.iter().chain(&DIAGNOSES).any(|rule| rule(context).is_some())
        || rules::missing_dedup(context).is_some()
        || rules::nullable_part(context, false).is_some()
}

/// `refused` are rewrites whose edit could not be made, and why.
pub fn plan(context: Context, allow_unsafe: bool, refused: &[(Part, Hold)]) -> Plan {
    let facts = context.facts;
    let mut refused = refused.to_vec();
    if context.warehouses.len() == 1 && context.source.contains("target.type") {
        let hold = Hold::doubt(
            Cause::OtherWarehouses,
            "it branches on `target.type`, and the edit is written for one warehouse",
        );
        refused.extend([Part::Dedup, Part::Widen].map(|part| (part, hold.clone())));
    }
    let mut planner = Planner { rules: context.rules, allow_unsafe, refused: &refused, findings: Vec::new() };
    let mut rewrites = Rewrites::default();

    if let Some((finding, dedup, obstacles)) = rules::missing_dedup(context) {
        rewrites.dedup = planner.settle(Part::Dedup, vec![finding], obstacles).then_some(dedup);
    }
    let has_one_row_a_key = facts.unique.incremental.is_some()
        || rewrites.dedup.is_some()
        || facts.is_watched()
        || context.engine_merges_rows();
    let without_dedup = (!has_one_row_a_key).then(|| planner.without_dedup());

    let widened: Vec<Finding> = WIDENED.iter().filter_map(|rule| rule(context)).collect();
    let mut obstacles = if widened.is_empty() { Obstacles::default() } else { rewrite::obstacles_to_widening(context) };
    if !facts.replaces_groups && !widened.is_empty() {
        obstacles.require(Cause::NotGrain, &facts.grain);
        without_dedup.iter().for_each(|hold| obstacles.add(hold.clone()));
    }

    // A new key is worth its cost where a lookback needs it, so it is planned as if the lookback were sure.
    let mut trial = Planner { findings: Vec::new(), ..planner };
    let may_widen = trial.settle(Part::Widen, widened.clone(), obstacles.clone());
    let mut rekeyed = rules::nullable_key(context, may_widen);
    if let Some((_, _, obstacles)) = &mut rekeyed {
        without_dedup.iter().for_each(|hold| obstacles.add(hold.clone()));
    }
    let may_rekey = rekeyed
        .as_ref()
        .filter(|(finding, _, obstacles)| trial.settle(Part::Surrogate, vec![finding.clone()], obstacles.clone()));
    let widen = may_widen
        .then(|| rewrite::widen(context, rewrites.dedup.is_some(), may_rekey.map(|(_, surrogate, _)| surrogate)));
    if let Some(Err(hold)) = &widen {
        obstacles.block(hold.clone());
        rekeyed = rekeyed.zip(rules::nullable_key(context, false)).map(
            |((finding, surrogate, mut obstacles), (_, _, alone))| {
                obstacles.extend(alone);
                (finding, surrogate, obstacles)
            },
        );
    }
    rewrites.widen = planner.settle(Part::Widen, widened, obstacles).then_some(widen).flatten().and_then(Result::ok);
    if let Some((finding, surrogate, obstacles)) = rekeyed {
        rewrites.surrogate = planner.settle(Part::Surrogate, vec![finding], obstacles).then_some(surrogate);
    }

    // A lookback brings its own guard.
    if let Some((finding, guard, obstacles)) = rules::empty_target(context) {
        let is_widened = rewrites.widen.is_some();
        let is_guarded = planner.settle(
            if is_widened { Part::Widen } else { Part::Guard },
            vec![finding],
            if is_widened { Obstacles::default() } else { obstacles },
        );
        rewrites.guard = (is_guarded && !is_widened).then_some(guard);
    }

    planner.findings.extend(
        DIAGNOSES.iter().filter_map(|rule| rule(context)).filter(|finding| context.rules.contains(finding.rule)),
    );
    Plan { findings: planner.findings, rewrites }
}

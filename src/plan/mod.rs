//! Turns facts into findings and a verdict, and decides which rewrites may go together.
//!
//! A rule that has a rewrite gives a [`Proposal`]: its findings, and the facts that the rewrite needs. The planner takes
//! the proposals in the order in which they depend on each other. A wider window or a new key is safe only on an output
//! with one row a key, so those come after the dedup, and are told what became of it.

mod finding;
mod hold;
mod rewrites;
mod rule;
mod rules;
mod verdict;
mod widening;

pub use finding::{Anchor, Finding, Grade, Severity, Verdict};
pub use hold::{Cause, Hold, Needs};
pub use rewrites::{Dedup, EmptyGuard, OuterGuard, Part, Reach, Rekey, Rewrites, Skip, Surrogate, Widen};
pub use rule::{Rule, RuleSet};
pub use rules::{uncalled_in_macro, uncalled_is_incremental};
pub use verdict::Open;

use crate::facts::{Facts, Subject, Upstream};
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
    /// The first obligation that is neither met nor failed.
    pub open: Option<Open>,
}

impl Plan {
    pub fn fixes(&self, rule: Rule) -> bool {
        self.findings.iter().any(|finding| finding.rule == rule && finding.hold.is_none())
    }

    pub fn finds(&self, rule: Rule) -> bool {
        self.findings.iter().any(|finding| finding.rule == rule)
    }
}

/// A rewrite, the findings that it fixes, and what it needs.
struct Proposal<R> {
    findings: Vec<Finding>,
    needs: Needs,
    rewrite: R,
}

/// What became of the rewrites that another may depend on.
#[derive(Default)]
struct Earlier {
    has_dedup: bool,
    /// Why the dedup that the model needs is not made.
    dedup_hold: Option<Hold>,
    /// The model is to read rows again that it did not.
    widens: bool,
    replaces_periods: bool,
    /// The key that the model is to get in any case.
    surrogate: Option<Surrogate>,
}

struct Planner<'p> {
    context: Context<'p>,
    allow_unsafe: bool,
    refused: &'p [(Part, Hold)],
    plan: Plan,
    /// A rule that is turned off, and finds a defect.
    silenced: Option<Rule>,
}

impl Planner<'_> {
    fn hold<R>(&self, part: Part, proposal: &Proposal<R>) -> Option<Hold> {
        let Context { facts, rules, warehouses, source, .. } = self.context;
        let mut needs = proposal.needs.clone();
        needs.holds(Cause::Broken, &facts.not_stored);
        for finding in proposal.findings.iter().filter(|finding| !rules.contains(finding.rule)) {
            needs.add(Hold::needs(finding.rule, "is turned off"));
        }
        if matches!(part, Part::Dedup | Part::Widen | Part::Reach)
            && warehouses.len() == 1
            && source.contains("target.type")
        {
            needs.doubt(
                Cause::OtherWarehouses,
                "it branches on `target.type`, and the edit is written for one warehouse",
            );
        }
        self.refused.iter().filter(|(refused, _)| *refused == part).for_each(|(_, hold)| needs.add(hold.clone()));
        needs.unmet(self.allow_unsafe)
    }

    fn report(&mut self, findings: impl IntoIterator<Item = Finding>) {
        for finding in findings {
            match self.context.rules.contains(finding.rule) {
                true => self.plan.findings.push(finding),
                false => {
                    self.silenced = self.silenced.or(Some(finding.rule).filter(|_| finding.severity != Severity::Note))
                }
            }
        }
    }

    /// Records a proposal's findings, and gives its rewrite or what holds that back.
    fn settle<R>(&mut self, part: Part, proposal: Option<Proposal<R>>) -> Result<Option<R>, Hold> {
        let Some(proposal) = proposal else { return Ok(None) };
        let hold = self.hold(part, &proposal);
        self.report(proposal.findings.into_iter().map(|finding| Finding { hold: hold.clone(), ..finding }));
        hold.map_or(Ok(Some(proposal.rewrite)), Err)
    }

    /// The fix of any of the `others` also cures what `rule` finds.
    fn share_hold(&mut self, rule: Rule, others: &[Rule]) {
        let findings = &mut self.plan.findings;
        let Some(hold) =
            findings.iter().find(|finding| others.contains(&finding.rule)).map(|finding| finding.hold.clone())
        else {
            return;
        };
        findings.iter_mut().filter(|finding| finding.rule == rule).for_each(|finding| finding.hold.clone_from(&hold));
    }

    /// A rewrite that turns out to have no form is given back.
    fn run(mut self) -> Result<Plan, (Part, Hold)> {
        let (context, mut rewrites) = (self.context, Rewrites::default());
        let dedup = self.settle(Part::Dedup, rules::missing_dedup(context));
        let mut earlier = Earlier {
            has_dedup: matches!(dedup, Ok(Some(_))),
            dedup_hold: dedup.as_ref().err().cloned(),
            ..Earlier::default()
        };
        rewrites.dedup = dedup.unwrap_or_default();

        let widening = self.settle(Part::Widen, widening::proposal(context, &earlier)).unwrap_or_default();
        if widening.is_none() && context.facts.filters.iter().any(|filter| filter.follows_clock()) {
            let planned = rules::nullable_key(context, &earlier);
            earlier.surrogate = planned
                .filter(|planned| self.hold(Part::Surrogate, planned).is_none())
                .and_then(|planned| planned.rewrite);
        }
        let reach = self.settle(Part::Reach, rules::clock_window(context, &earlier)).unwrap_or_default();
        let (reach, for_reach) = reach.unzip();
        rewrites.rekey = widening.as_ref().and_then(|widening| widening.periods.clone()).or(for_reach.flatten());
        (earlier.widens, earlier.replaces_periods) =
            (widening.as_ref().is_some_and(|widening| widening.rereads_more), rewrites.rekey.is_some());

        rewrites.surrogate =
            self.settle(Part::Surrogate, rules::nullable_key(context, &earlier)).unwrap_or_default().flatten();
        let widen =
            widening.map(|widening| widening.rewrite(context, &earlier, rewrites.surrogate.as_ref(), reach.as_ref()));
        (rewrites.widen, rewrites.reach) = (widen.transpose().map_err(|hold| (Part::Widen, hold))?, reach);
        // A lookback brings its own guard.
        rewrites.guard = match (rules::empty_target(context), &rewrites.widen) {
            (Some(proposal), Some(_)) => {
                self.settle(Part::Widen, Some(Proposal { needs: Needs::default(), ..proposal })).ok().and(None)
            }
            (proposal, _) => self.settle(Part::Guard, proposal).unwrap_or_default(),
        };
        rewrites.rekey = rewrites.rekey.or(self.settle(Part::Rekey, rules::narrow_key(context)).unwrap_or_default());

        self.report(rules::DIAGNOSES.iter().filter_map(|rule| rule(context)));
        if context.facts.periods.is_some() {
            self.share_hold(Rule::AppendRereads, &[Rule::MissingLookback, Rule::PartialAggregate, Rule::ClockWindow]);
        }
        let open = verdict::open(context).or(self.silenced.map(Open::silenced));
        Ok(Plan { rewrites, open, ..self.plan })
    }
}

/// `refused` are rewrites whose edit could not be made, and why.
pub fn plan(context: Context, allow_unsafe: bool, refused: &[(Part, Hold)]) -> Plan {
    if context.facts.gives_no_rows {
        return Plan::default();
    }
    let planner = Planner { context, allow_unsafe, refused, plan: Plan::default(), silenced: None };
    planner.run().unwrap_or_else(|refusal| plan(context, allow_unsafe, &[refused, &[refusal]].concat()))
}

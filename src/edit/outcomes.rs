//! Checks an edit again under each outcome that the model's Jinja conditions can have in a real run.

use super::Refusal;
use super::check::Checker;
use crate::facts::{Evidence, Facts, Filter, Problem, Reading, Readings, Subject};
use crate::jinja::{Site, Template, tags};
use crate::model::{Config, Model};
use crate::plan::{self, Cause, Context, Hold, Part, Rule};
use crate::source::{line_and_column, shown};
use regex::Regex;
use std::collections::VecDeque;
use std::sync::LazyLock;

/// Outcomes beyond this many are not tried, and make the fix unsafe.
const MOST_OUTCOMES: usize = 40;

/// The conditions that go the less likely way, in the model as it was and as it is edited.
struct Outcome {
    old: Vec<Site>,
    new: Vec<Site>,
    /// The one that sets it apart, or nothing for those in the YAML.
    site: Option<Site>,
}

impl Outcome {
    /// With these conditions, each as the old and the new model have it, turned the other way.
    fn toggled(&self, pairs: &[(Site, Site)]) -> Self {
        let toggled = |flipped: &[Site], sites: Vec<Site>| {
            if sites.iter().any(|site| flipped.contains(site)) { Vec::new() } else { [flipped, &sites].concat() }
        };
        let (old, new) = pairs.iter().copied().unzip();
        Self { old: toggled(&self.old, old), new: toggled(&self.new, new), site: pairs.first().map(|(old, _)| *old) }
    }
}

/// A test of the target alone, which has one answer in a run however often it is asked.
static OF_TARGET: LazyLock<Regex> = LazyLock::new(|| {
    Regex::new(r#"^(?:el)?if\s+(target\.\w+)\s*([!=])=\s*['"]([\w-]*)['"]$"#).expect("the pattern is valid")
});

fn sites(readings: &Readings) -> Vec<Site> {
    let mut sites = readings.incremental.evaluation.sites.clone();
    sites.extend(
        readings.full.evaluation.sites.iter().filter(|site| !readings.incremental.evaluation.sites.contains(site)),
    );
    sites
}

fn read(
    subject: Subject,
    template: &Template,
    flipped: &[Site],
    flips_yaml: bool,
) -> Result<(Config, Readings), Problem> {
    let model = Model { flips_yaml, ..subject.model };
    let inherited = model.inherited_config().map_err(|error| Problem::new(error.message))?;
    let config = model.configure(template, inherited, flipped)?.config;
    let readings = Subject { config: &config, ..subject }.read(template, None, flipped)?;
    Ok((config, readings))
}

impl Checker<'_> {
    pub fn other_outcomes(&self, new: &Readings, new_flipped: &[Site]) -> Result<(), Refusal> {
        let (context, blamed) = (self.job.context, self.job.rewrites.parts()[0]);
        let likely = Outcome { old: self.before.flipped.to_vec(), new: new_flipped.to_vec(), site: None };
        let (mut seen, new_sites) = (sites(self.job.readings), sites(new));
        let unchecked = |site| match self.before.allow_unsafe {
            true => Ok(()),
            false => Err((blamed, self.hold(site, true, "and at others, the fix was not checked"))),
        };
        if seen.len() != new_sites.len() && !seen.is_empty() {
            unchecked(seen.first().copied())?;
        }
        let mut waiting: VecDeque<Outcome> =
            self.turns(&seen, &new_sites).iter().map(|pairs| likely.toggled(pairs)).collect();
        waiting.extend(context.subject.config.has_yaml_conditions.then_some(likely));
        for _ in 0..MOST_OUTCOMES {
            let Some(outcome) = waiting.pop_front() else { break };
            let Some([old_sites, new_sites]) = self.try_outcome(&outcome)? else { continue };
            // A condition inside another shows only now.
            for mut pairs in self.turns(&old_sites, &new_sites) {
                pairs.retain(|(site, _)| !seen.contains(site));
                seen.extend(pairs.iter().map(|(site, _)| *site));
                waiting.extend((!pairs.is_empty()).then(|| outcome.toggled(&pairs)));
            }
        }
        waiting.front().map_or(Ok(()), |outcome| unchecked(outcome.site))
    }

    /// The conditions in groups that turn together.
    fn turns(&self, old: &[Site], new: &[Site]) -> Vec<Vec<(Site, Site)>> {
        let context = self.job.context;
        let question = |site: Site| {
            let text =
                context.subject.model.project.macros.file(site.file).map_or(context.source, |file| &file.source.text);
            let tag = tags(text).find(|tag| site.offset < tag.range.end).filter(|_| site.guessed)?;
            OF_TARGET.captures(tag.inside(text)).map(|found| found.extract::<3>().1)
        };
        let mut groups: Vec<(_, Vec<(Site, Site)>)> = Vec::new();
        for pair in old.iter().copied().zip(new.iter().copied()) {
            let question = question(pair.0);
            match groups.iter_mut().find(|(asked, _)| question.is_some() && *asked == question) {
                Some((_, pairs)) => pairs.push(pair),
                None => groups.push((question, vec![pair])),
            }
        }
        groups.into_iter().map(|(_, pairs)| pairs).collect()
    }

    fn hold(&self, site: Option<Site>, is_doubt: bool, reason: &str) -> Hold {
        let context = self.job.context;
        let place = match site.map(|site| (site.offset, context.subject.model.project.macros.file(site.file))) {
            Some((offset, Some(file))) => {
                format!("at {}:{}", shown(&file.source.path), line_and_column(&file.source.text, offset).0)
            }
            Some((offset, None)) => format!("at line {}", line_and_column(context.source, offset).0),
            None => "in its YAML".to_owned(),
        };
        Hold { cause: Cause::Condition, is_doubt, reason: format!("with the other outcome {place}, {reason}") }
    }

    /// Gives the conditions that the old and the new model meet. Nothing for an outcome that real runs do not have.
    fn try_outcome(&self, outcome: &Outcome) -> Result<Option<[Vec<Site>; 2]>, Refusal> {
        let (context, flips_yaml) = (self.job.context, outcome.site.is_none());
        let Ok((config, old)) = read(context.subject, self.before.template, &outcome.old, flips_yaml) else {
            return Ok(None);
        };
        let broken = |reason: String| (self.job.rewrites.parts()[0], self.hold(outcome.site, false, &reason));
        let (new_config, new) =
            read(self.subject, self.template, &outcome.new, flips_yaml).map_err(|problem| broken(problem.cause))?;
        let met = Some([sites(&old), sites(&new)]);
        // A model that is a table there has no merge for its config to bear on.
        let has_own_config = config.is_incremental() && !config.merges_like(context.subject.config);
        if old.both().map(Reading::sql) == self.job.readings.both().map(Reading::sql) && !has_own_config {
            return Ok(met);
        }
        let [subject, edited] = [(context.subject, &config), (self.subject, &new_config)]
            .map(|(subject, config)| if has_own_config { Subject { config, ..subject } } else { subject });
        let Ok(old_facts) = subject.analyse(&old, context.upstream) else { return Ok(met) };
        let facts = edited.analyse(&new, context.upstream).map_err(|problem| broken(problem.cause))?;
        self.is_intact(&old, &old_facts, &new, &facts).map_err(broken)?;
        self.second_opinion(&old, &new)
            .map_err(|hold| (self.job.rewrites.parts()[0], self.hold(outcome.site, hold.is_doubt, &hold.reason)))?;
        // A LIMIT or a cutoff for some targets makes a sample there, which no fix can make right or wrong.
        let on_target = self.job.readings.incremental.evaluation.tested.iter().any(|label| label.contains("target."))
            && outcome.site.is_some_and(|site| site.guessed);
        let mut objections = old_facts.history.iter().chain([&old_facts.window]);
        let is_sample =
            on_target && objections.any(|fact| matches!(fact.evidence, Evidence::Limit(_) | Evidence::Cutoff(_)));
        let there = Context { subject, facts: &old_facts, sql: old.incremental.sql(), ..context };
        match (!self.before.allow_unsafe && !is_sample).then(|| self.risk(there, &facts)).flatten() {
            Some((part, reason)) => Err((part, self.hold(outcome.site, true, &reason))),
            None => Ok(met),
        }
    }

    /// What speaks against the rewrites `there`, under another outcome, where they give the facts `edited`.
    fn risk(&self, there: Context, edited: &Facts) -> Option<(Part, String)> {
        let (rewrites, here) = (self.job.rewrites, self.job.context);
        let (config, other) = (here.subject.config, there.subject.config);
        let keyed = rewrites.parts().into_iter().find(|part| *part != Part::Guard);
        if let Some(part) = keyed.filter(|_| config.unique_key() != other.unique_key()) {
            return Some((part, "the key is another".to_owned()));
        }
        if let Some(part) = keyed.filter(|_| here.facts.replaces.is_proved() && !there.facts.replaces.is_proved()) {
            return Some((part, there.facts.replaces.evidence.to_string()));
        }
        if rewrites.surrogate.is_some() && config.has_contract() != other.has_contract() {
            return Some((Part::Surrogate, "the contract is another".to_owned()));
        }
        let plan = plan::plan(there, false, &[]);
        let is_widened = |finding: &&plan::Finding| {
            self.before.plan.fixes(finding.rule)
                && !matches!(finding.rule, Rule::MissingDedup | Rule::NullableKey | Rule::NarrowKey)
        };
        if let Some(hold) = plan.findings.iter().filter(is_widened).find_map(|finding| finding.hold.as_ref()) {
            let filtering = [Part::Reach, Part::Widen].into_iter().find(|part| rewrites.parts().contains(part));
            return Some((filtering.unwrap_or(Part::Guard), hold.reason.clone()));
        }
        if let Some(part) = keyed.filter(|_| {
            plan.rewrites.rekey != rewrites.rekey || rewrites.reach.is_some() && plan.rewrites.reach.is_none()
        }) {
            return Some((part, "the model needs another fix".to_owned()));
        }
        if let Some(ours) = &rewrites.widen {
            if ours.outer.is_some() && there.facts.watermarks().next().is_none() {
                return Some((Part::Widen, "the model loads rows again that the fix would skip".to_owned()));
            }
            let copied = |filter: &Filter| {
                let parts: Vec<_> = ours.guarded_parts.iter().map(|part| filter.key.get(*part).cloned()).collect();
                (parts, filter.groups.entity.as_ref().map(|entity| entity.text.clone()))
            };
            let needs_other = |theirs: &plan::Widen| {
                (&ours.guarded_parts, &ours.outer) != (&theirs.guarded_parts, &theirs.outer)
                    || there
                        .facts
                        .watermarks()
                        .any(|filter| here.facts.watermarks().all(|own| copied(own) != copied(filter)))
            };
            if plan.rewrites.widen.as_ref().is_some_and(needs_other)
                || edited.filters.iter().any(|filter| filter.groups.partial.is_some())
            {
                return Some((Part::Widen, "the filter needs another edit".to_owned()));
            }
        }
        rewrites.dedup.as_ref()?;
        match () {
            _ if !there.facts.grain.holds() => Some(there.facts.grain.evidence.to_string()),
            _ if !edited.is_unique() => Some("the dedup does not cover the whole output".to_owned()),
            _ => None,
        }
        .map(|reason| (Part::Dedup, reason))
    }
}

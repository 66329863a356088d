//! One model, from its file to its report.

use super::anchor::locate;
use super::solve::{Solution, View};
use super::{Fix, ModelReport, OpenStep, Reported, Run, Unanalysed};
use crate::edit::{Edit, FileEdits, MacroEdits, apply};
use crate::error::Result;
use crate::facts::{Problem, Reading, Subject};
use crate::jinja::Template;
use crate::model::Model;
use crate::plan::{
    Cause, Finding, Grade, Rule, RuleSet, Severity, Verdict, uncalled_in_macro, uncalled_is_incremental,
};
use crate::project::{ModelId, Observed};
use crate::source::{SourceFile, SourceRange};
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::Arc;

/// A fix can make another possible. This many are tried, so that a second `fix` finds nothing to do.
const MOST_ROUNDS: usize = 3;

/// What stops the work on a model.
pub(super) enum Stop {
    NotIncremental,
    Unanalysed(Problem),
    Fatal(crate::error::Error),
}

impl<P: Into<Problem>> From<P> for Stop {
    fn from(problem: P) -> Self {
        Self::Unanalysed(problem.into())
    }
}

/// One version of a model's text, taken through all stages.
#[derive(Default)]
struct Round {
    findings: Vec<Reported>,
    open: Option<OpenStep>,
    solution: Solution,
}

impl Run<'_> {
    /// Nothing for a model that is not incremental, or is disabled.
    pub(super) fn examine(&self, id: ModelId, macro_edits: MacroEdits) -> Result<Option<ModelReport>> {
        let file = self.project.model(id);
        let mut report = ModelReport {
            id,
            name: file.name.clone(),
            source: file
                .source()
                .cloned()
                .unwrap_or_else(|_| Arc::new(SourceFile { path: file.path.clone(), text: String::new() })),
            project: self.project.root().root.clone(),
            warehouse: self.warehouses.iter().map(|warehouse| warehouse.name.as_str()).collect::<Vec<_>>().join(","),
            strategy: None,
            unique_key: Vec::new(),
            unanalysed: None,
            verdict: Verdict::Undecided,
            open: None,
            findings: Vec::new(),
            bad_suppressions: Vec::new(),
            accepted: Vec::new(),
            origins: Vec::new(),
            fix: None,
            explanation: None,
            trial: None,
            observed: None,
        };
        let outcome = catch_unwind(AssertUnwindSafe(|| {
            self.fill(&mut report, macro_edits).map(|()| self.check_suppressions(&mut report))
        }));
        match outcome.unwrap_or_else(|_| {
            Err(Problem::new("dbt-idem failed on it, which is a bug; please report it, with the model").into())
        }) {
            Ok(()) => Ok(Some(report)),
            Err(Stop::NotIncremental) => Ok(None),
            Err(Stop::Fatal(error)) => Err(error.within(&file.path)),
            Err(Stop::Unanalysed(problem)) => {
                let unanalysed = Some(Unanalysed {
                    cause: problem.cause,
                    offset: problem.offset.unwrap_or(0).min(report.source.text.len()),
                });
                Ok(Some(ModelReport { unanalysed, findings: Vec::new(), fix: None, ..report }))
            }
        }
    }

    fn fill(&self, report: &mut ModelReport, macro_edits: MacroEdits) -> std::result::Result<(), Stop> {
        let source = self.project.model(report.id).source().map_err(Problem::new)?.clone();
        // All else is judged on the model as it is meant.
        let uncalled = source.text.contains("is_incremental").then(|| uncalled_is_incremental(&source.text)).flatten();
        let calls: Vec<Edit> =
            uncalled.iter().flat_map(|(_, places)| places).map(|place| Edit::insert(place.end, "()")).collect();
        let mut text = apply(&source.text, &calls).unwrap_or_default();
        let (mut round, rules) = self.round(report, &text, macro_edits, true)?;
        let unshifted = |offset: usize| {
            offset
                - 2 * calls
                    .iter()
                    .enumerate()
                    .filter(|(place, call)| call.range.start + 2 * (place + 1) <= offset)
                    .count()
        };
        let found = round.findings.iter_mut().map(|finding| &mut finding.range);
        for range in found.chain(round.open.as_mut().map(|open| &mut open.range)) {
            *range = SourceRange::new(unshifted(range.start), unshifted(range.end));
        }
        report.findings = round.findings;
        if let Some((finding, places)) = uncalled {
            if !rules.contains(Rule::UncalledIsIncremental) {
                return Err(Problem {
                    cause: "`is_incremental` is not called, so the model has no full refresh".into(),
                    offset: Some(places[0].start),
                }
                .into());
            }
            report.findings.push(Reported {
                range: places[0],
                grade: Grade::Safe,
                is_fixed: true,
                ..reported(finding, SourceRange::default())
            });
        }
        report.findings.sort_by_key(|finding| (finding.range.start, finding.rule));
        (report.verdict, report.open) = match round.open {
            _ if report.findings.iter().any(|finding| finding.severity != Severity::Note) => (Verdict::Defective, None),
            Some(open) => (Verdict::Undecided, Some(open)),
            None => (Verdict::Idempotent, None),
        };

        let (mut fix, mut solution) = (Fix::default(), round.solution);
        let mut edits = solution.edits.model.clone();
        for later in 0..MOST_ROUNDS {
            text = apply(&text, &solution.edits.model).unwrap_or(text);
            self.add_to_fix(&mut fix, &solution);
            if later > 0 || !calls.is_empty() {
                edits = vec![Edit::difference(&source.text, &text)];
            }
            let Some(Ok((next, _))) = (solution.has_more && fix.macros.is_empty())
                .then(|| self.round(&mut report.clone(), &text, MacroEdits::None, false))
            else {
                break;
            };
            for fixed in next.findings.iter().filter(|finding| finding.is_fixed) {
                if let Some(finding) = report.findings.iter_mut().find(|finding| finding.rule == fixed.rule) {
                    (finding.grade, finding.hold, finding.is_fixed) = (fixed.grade, fixed.hold.clone(), true);
                }
            }
            solution = next.solution;
        }
        if text != source.text {
            fix.files.push(FileEdits { file: source, is_new: false, edits });
        }
        match fix.files.iter().find_map(|edits| self.outside(&edits.file.path)) {
            Some(reason) => report.hold_back(Cause::Unwritable, &reason),
            None => report.fix = Some(fix).filter(|fix| !fix.files.is_empty()),
        }
        Ok(())
    }

    fn add_to_fix(&self, fix: &mut Fix, solution: &Solution) {
        let rewrites = &solution.plan.rewrites;
        fix.window = fix.window.max(rewrites.widen.as_ref().and_then(|widen| widen.window()));
        fix.window =
            fix.window.max(rewrites.reach.iter().flat_map(|reach| &reach.filters).map(|(.., window)| *window).max());
        fix.reads_entities |= rewrites.widen.as_ref().is_some_and(|widen| widen.reads_entities);
        fix.is_rekeyed |= rewrites.rekey.as_ref().is_some_and(|rekey| !rekey.is_period);
        if let Some(surrogate) = &rewrites.surrogate {
            fix.is_rekeyed = true;
            fix.new_column = (!surrogate.exists).then(|| surrogate.column.clone());
            fix.adds_package = surrogate.add_dbt_utils.is_some();
        }
        fix.files.extend(solution.edits.others.iter().cloned());
        for edits in solution.edits.macros.chunk_by(|a, b| a.0 == b.0) {
            let Some(file) = self.project.macros.file(edits[0].0) else { continue };
            let is_edited = |place: &usize| edits.iter().any(|(_, edit)| edit.touches(file.definitions[*place].range));
            fix.macros.extend((0..file.definitions.len()).filter(is_edited).map(|place| (edits[0].0, place)));
            fix.files.push(FileEdits {
                file: file.source.clone(),
                is_new: false,
                edits: edits.iter().map(|(_, edit)| edit.clone()).collect(),
            });
        }
    }

    /// Whether a macro that writes a part of the query tests `is_incremental` without calling it.
    fn macro_leaves_uncalled(&self, full: &Reading) -> bool {
        let mut files = full.evaluation.sql.marks.iter().filter_map(|mark| self.project.macros.file(mark.file));
        full.evaluation.leaves_is_incremental_uncalled
            && files.any(|file| uncalled_is_incremental(&file.source.text).is_some())
    }

    /// The rules that find something in another text of the model.
    pub(super) fn rules_found_in(&self, report: &ModelReport, text: &str) -> Option<Vec<Rule>> {
        let (round, _) = self.round(&mut report.clone(), text, MacroEdits::None, false).ok()?;
        Some(round.findings.iter().map(|finding| finding.rule).collect())
    }

    fn round(
        &self,
        report: &mut ModelReport,
        text: &str,
        macro_edits: MacroEdits,
        is_first: bool,
    ) -> std::result::Result<(Round, RuleSet), Stop> {
        let template = Template::parse(text);
        let mut configured = Vec::new();
        for (warehouse, upstream) in self.warehouses.iter().zip(self.upstreams) {
            let model = Model::new(self.project, report.id, warehouse);
            match self.configure(model, text, &template) {
                Ok(found) => configured.push((model, upstream, found)),
                Err(Stop::NotIncremental) => {}
                Err(stop) => return Err(stop),
            }
        }
        let (Some((model, _, first)), Ok(template)) = (configured.first(), &template) else {
            return Err(Stop::NotIncremental);
        };
        report.strategy = Some(first.config.strategy(*model).name().to_owned());
        report.unique_key = first.config.unique_key().iter().map(|part| crate::model::readable(part)).collect();
        let (mut settings, rules) = self.settings_of(first, text).map_err(Stop::Fatal)?;
        let holds =
            |seen: &&Observed| seen.is_of(&first.config.unique_key(), &Observed::inputs_in(&first.parsed.sql.string));
        settings.observed = self.project.observed(&report.name).filter(holds).cloned();
        report.observed = settings.observed.clone().map(Box::new);

        let mut views = Vec::new();
        for (model, upstream, configured) in &mut configured {
            let full = configured.is_full_refresh.then(|| std::mem::take(&mut configured.parsed));
            let subject = Subject {
                model: *model,
                config: &configured.config,
                declared: model.declared().unwrap_or_default(),
                settings: &settings,
            };
            let (readings, flipped) = subject.read_likely(template, full)?;
            if self.macro_leaves_uncalled(&readings.full) {
                // The model has no full refresh to judge it by.
                let finding = uncalled_in_macro();
                if !rules.contains(finding.rule) {
                    return Err(Problem::new(finding.message).into());
                }
                let range = locate(finding.anchor, text, &readings.incremental);
                return Ok((Round { findings: vec![reported(finding, range)], ..Round::default() }, rules));
            }
            let facts = subject.analyse(&readings, upstream)?;
            views.push(View { facts, subject, upstream, readings, flipped, template, source: text, rules });
        }
        if is_first && self.options.trial {
            report.trial = Some(Box::new(views[0].trial()));
        }
        if is_first && self.options.explain {
            report.explanation = Some(views[0].explain(self.options.prints_plan));
        }

        let safe = self.solve(&views, false, true, macro_edits);
        let has_doubt =
            safe.plan.findings.iter().any(|finding| finding.hold.as_ref().is_some_and(|hold| hold.is_doubt));
        let is_applied = self.options.unsafe_fixes;
        let bold = has_doubt.then(|| self.solve(&views, true, is_applied, macro_edits));
        let grade = |finding: &Finding| {
            let in_bold = bold.iter().flat_map(|bold| &bold.plan.findings).find(|other| other.rule == finding.rule);
            let (grade, hold) = match (&finding.hold, in_bold.map(|other| &other.hold)) {
                (None, _) => (Grade::Safe, None),
                (hold, Some(None)) => (Grade::Unsafe, hold.clone()),
                (hold, other) => (Grade::None, other.unwrap_or(hold).clone()),
            };
            let is_fixed = bold.as_ref().filter(|_| is_applied).unwrap_or(&safe).plan.fixes(finding.rule);
            Reported {
                grade,
                hold,
                is_fixed,
                ..reported(finding.clone(), locate(finding.anchor, text, &views[0].readings.incremental))
            }
        };
        let findings = safe.plan.findings.iter().map(grade).collect();
        let open = safe.plan.open.as_ref().map(|open| OpenStep {
            reason: open.reason.clone(),
            help: open.help.to_owned(),
            range: locate(open.anchor, text, &views[0].readings.incremental),
        });
        Ok((Round { findings, open, solution: bold.filter(|_| is_applied).unwrap_or(safe) }, rules))
    }
}

fn reported(finding: Finding, range: SourceRange) -> Reported {
    let Finding { rule, severity, message, help, hold, .. } = finding;
    Reported { rule, severity, message, help, range, grade: Grade::None, hold, is_fixed: false }
}

//! Evaluates and analyses an edited model from scratch, and requires the intended change and no other.

use super::shape::Shape;
use super::{Edits, Job, Refusal, apply};
use crate::facts::{Facts, Reading, Readings, Subject};
use crate::jinja::{FileId, Site, Template};
use crate::model::Model;
use crate::plan::{self, Cause, Context, Finding, Hold, Part, Plan, Severity};
use crate::project::MacroFile;
use crate::source::SourceFile;
use crate::sql::{self, Name, SecondOpinion, TokenKind};

/// The model before the edit.
pub struct Before<'b> {
    pub template: &'b Template,
    pub plan: &'b Plan,
    /// The conditions whose less likely outcome it was read under.
    pub flipped: &'b [Site],
    pub allow_unsafe: bool,
}

pub(super) struct Checker<'c> {
    pub job: Job<'c>,
    pub before: &'c Before<'c>,
    /// The edited model.
    pub subject: Subject<'c>,
    pub template: &'c Template,
    source: &'c str,
}

/// Says whether the edited model has a further rewrite, which the first ones made possible.
pub fn check(job: Job, edits: &Edits, before: &Before) -> Result<bool, Refusal> {
    let context = job.context;
    let blamed = job.rewrites.parts().first().copied().unwrap_or(Part::Dedup);
    let bug = |what: String| (blamed, Hold::sure(Cause::Bug, what));
    let source = apply(context.source, &edits.model).map_err(|_| bug("its edits overlap".into()))?;
    let template = Template::parse(&source).map_err(|error| bug(error.message))?;
    let macros = edited_macros(context.subject.model, edits)
        .ok_or_else(|| (blamed, super::unplaced("one macro writes filters that need different edits")))?;
    let model = Model { edited_macros: &macros, ..context.subject.model };
    let inherited = model.inherited_config().map_err(|error| bug(error.message))?;
    let config = model.configure(&template, inherited, &[]).map_err(|error| bug(error.message))?.config;
    let mut key = context.subject.config.unique_key();
    if let Some(surrogate) = &job.rewrites.surrogate {
        key = surrogate.kept_parts.iter().map(|part| key[*part].clone()).chain([surrogate.column.clone()]).collect();
    }
    let rekey = job.rewrites.rekey.as_ref();
    if let Some(rekey) = rekey.filter(|rekey| !rekey.key.is_empty()) {
        key.clone_from(&rekey.key);
    }
    if rekey.and_then(|rekey| rekey.strategy).is_some_and(|strategy| config.strategy(model).name() != strategy) {
        return Err((blamed, super::unplaced("a macro sets `incremental_strategy` after the model does")));
    }
    if config.unique_key() != key {
        return Err((blamed, super::unplaced("a macro sets `unique_key` after the model does")));
    }
    let mut written = edits.model.iter().chain(edits.macros.iter().map(|(_, edit)| edit));
    if written.any(|edit| crate::jinja::has_hole(&edit.text)) {
        return Err((blamed, super::unplaced("the edit would need a value that only a run knows")));
    }
    let checker = Checker {
        job,
        before,
        subject: Subject { model, config: &config, ..context.subject },
        template: &template,
        source: &source,
    };
    let (readings, flipped) = checker.subject.read_likely(&template, None).map_err(|problem| bug(problem.cause))?;
    let has_more = checker.compare(job.readings, context.facts, &readings).map_err(bug)?;
    checker.second_opinion(job.readings, &readings).map_err(|hold| (blamed, hold))?;
    checker.other_outcomes(&readings, &flipped).map(|()| has_more)
}

fn edited_macros(model: Model, edits: &Edits) -> Option<Vec<(FileId, MacroFile)>> {
    let edited = |edits: &[(FileId, super::Edit)]| {
        let file = model.project.macros.file(edits[0].0)?;
        let text = apply(&file.source.text, &edits.iter().map(|(_, edit)| edit.clone()).collect::<Vec<_>>()).ok()?;
        Some((edits[0].0, MacroFile::new(SourceFile { path: file.source.path.clone(), text }, file.owner)))
    };
    edits.macros.chunk_by(|a, b| a.0 == b.0).map(edited).collect()
}

impl Checker<'_> {
    /// What holds for any edit, safe or not.
    pub fn is_intact(&self, old: &Readings, old_facts: &Facts, new: &Readings, facts: &Facts) -> Result<(), String> {
        let rewrites = self.job.rewrites;
        let added = rewrites
            .surrogate
            .iter()
            .filter(|surrogate| !surrogate.exists)
            .map(|surrogate| Name::new(&surrogate.column));
        for ((old, old_output), (new, output)) in
            old.both().into_iter().zip(old_facts.output.both()).zip(new.both().into_iter().zip(facts.output.both()))
        {
            let expected = old_output.columns.iter().map(|column| column.name).chain(added.clone());
            if old_output.open != output.open || !expected.eq(output.columns.iter().map(|column| column.name)) {
                return Err("the columns changed".into());
            }
            let shape = Shape::of(old);
            let replaced = shape.passes_on(self.subject.model.warehouse).map(|_| shape.body());
            let lengthened = old_facts.filters.iter().filter(|filter| {
                rewrites.widen.is_some()
                    && std::ptr::eq(old_output, &old_facts.output.incremental)
                    && filter.looks_back()
            });
            // A final ORDER BY may now go by the names of the output.
            let sorted = shape.query.order_by.iter().map(|order| order.expr.span);
            let replaced: Vec<_> =
                replaced.into_iter().chain(lengthened.map(|filter| filter.span)).chain(sorted).collect();
            if !keeps_tokens(old, new, &replaced)
                || new.statement.query.order_by.len() < shape.query.order_by.len() && !shape.order_chooses_rows()
            {
                return Err("a part of the query was lost".into());
            }
        }
        Ok(())
    }

    /// sqlparser must accept the result if it accepted the model, and must find in it what our own parser does.
    pub fn second_opinion(&self, old: &Readings, new: &Readings) -> Result<(), Hold> {
        let opinion = |reading: &Reading| SecondOpinion::of(reading.sql(), &self.subject.model.warehouse.dialect);
        for (old, new) in old.both().into_iter().zip(new.both()).filter(|(old, new)| old.sql() != new.sql()) {
            let difference = match opinion(new) {
                Some(opinion) => opinion.difference(&new.statement, new.sql()),
                None => match opinion(old) {
                    Some(_) if !has_new_syntax(new) => {
                        return Err(Hold::sure(Cause::Bug, "sqlparser rejects the result"));
                    }
                    opinion => opinion.and_then(|opinion| opinion.difference(&old.statement, old.sql())),
                },
            };
            if let Some(difference) = difference.filter(|_| !self.job.allow_unsafe) {
                return Err(Hold::doubt(Cause::TwoReadings, format!("they differ on {difference}")));
            }
        }
        Ok(())
    }

    fn compare(&self, old: &Readings, old_facts: &Facts, new: &Readings) -> Result<bool, String> {
        let facts = self.subject.analyse(new, self.job.context.upstream).map_err(|problem| problem.cause)?;
        self.is_intact(old, old_facts, new, &facts)?;
        if self.job.rewrites.dedup.is_some() && !facts.is_unique() {
            return Err("the dedup does not cover the whole output".into());
        }
        let context = Context {
            subject: self.subject,
            facts: &facts,
            source: self.source,
            sql: new.incremental.sql(),
            ..self.job.context
        };
        let plan = plan::plan(context, self.before.allow_unsafe, &[]);
        // A key that now names one row brings the findings of such keys, which a further round takes up.
        let is_rekeyed = self.job.rewrites.rekey.as_ref().is_some_and(|rekey| !rekey.is_period);
        let is_new = |finding: &Finding| {
            !self.before.plan.finds(finding.rule) && finding.severity != Severity::Note && !is_rekeyed
        };
        match plan.findings.iter().find(|finding| self.before.plan.fixes(finding.rule) || is_new(finding)) {
            Some(finding) => Err(format!("the result has the finding `{}`", finding.rule)),
            None => Ok(!plan.rewrites.is_empty()),
        }
    }
}

/// Whether the old tokens, but for those in `replaced`, are all in the new query and in order.
fn keeps_tokens(old: &Reading, new: &Reading, replaced: &[sql::Span]) -> bool {
    let mut new_words = new.statement.tokens.iter().map(|token| token.span.of(new.sql()));
    let kept = old.statement.tokens.iter().filter(|token| !replaced.iter().any(|span| span.contains(token.span)));
    kept.into_iter().all(|token| {
        let word = token.span.of(old.sql());
        new_words.any(|new| {
            new == word || token.kind == TokenKind::Operator && new.trim_end_matches('=') == word.trim_end_matches('=')
        })
    })
}

/// sqlparser lacks the forms that carry a row as one value, and has QUALIFY after Spark's CLUSTER BY and its kin.
fn has_new_syntax(reading: &Reading) -> bool {
    let tail = reading.statement.query.tail.map(|tail| tail.of(reading.sql()).to_ascii_lowercase()).unwrap_or_default();
    ["whole_row", "WHOLE_ROW", "struct(*)", "STRUCT(*)"].iter().any(|form| reading.sql().contains(form))
        || ["cluster", "distribute", "sort"].iter().any(|word| tail.starts_with(word))
}

//! A model evaluated and parsed in both modes.

use super::{ByMode, Subject};
use crate::jinja::{self, FileId, Site, Template};
use crate::model::{Evaluation, Mode, Placeholder, readable};
use crate::source::has_word;
use crate::sql::{self, Body, Span, Statement};

pub struct Reading {
    pub evaluation: Evaluation,
    pub statement: Statement,
}

pub type Readings = ByMode<Reading>;

/// Why a model cannot be analysed.
#[derive(Clone, Debug)]
pub struct Problem {
    pub cause: String,
    /// In the model's file.
    pub offset: Option<usize>,
}

impl Problem {
    pub fn new(cause: impl Into<String>) -> Self {
        Self { cause: cause.into(), offset: None }
    }
}

impl From<jinja::Error> for Problem {
    fn from(error: jinja::Error) -> Self {
        Self { cause: readable(&error.message), offset: error.offset }
    }
}

impl Evaluation {
    /// The byte of the model's own file that wrote this byte of SQL, or called the macro that did.
    pub fn source_offset(&self, offset: u32) -> Option<usize> {
        let marks = self
            .sql
            .marks
            .iter()
            .filter(|mark| mark.frame == 0 && mark.file == FileId::OUTERMOST && mark.output.start <= offset);
        let mark = marks.max_by_key(|mark| mark.output.start)?;
        Some(if mark.literal {
            (mark.source().start + (offset - mark.output.start) as usize).min(mark.source().end)
        } else {
            mark.source().start
        })
    }

    fn problem(&self, cause: String, offset: u32) -> Problem {
        Problem { cause, offset: self.source_offset(offset) }
    }

    /// A part of the query that is unknown to Jinja.
    fn unknown_part(&self, span: Span, what: &str) -> Option<Problem> {
        let cause = match Placeholder::all_in(span.of(&self.sql.string)).next()? {
            Placeholder::MissingMacro(name) => {
                format!("the macro `{name}`, which is not in the checkout, writes {what}; run `dbt deps`")
            }
            Placeholder::Environment(name) => {
                format!("the environment variable `{name}` writes {what}")
            }
            _ => format!("`{}`, which only a run knows, writes {what}", jinja::shorten(span.of(&self.sql.string))),
        };
        Some(self.problem(cause, span.start))
    }
}

impl Reading {
    fn parse(evaluation: Evaluation, subject: &Subject, mode: Mode) -> Result<Self, Problem> {
        let warehouse = subject.model.warehouse;
        let statement =
            sql::parse_or_opaque(&evaluation.sql.string, warehouse.lexicon, &warehouse.dialect).map_err(|error| {
                let run = if mode == Mode::Incremental { "an incremental run" } else { "a full refresh" };
                let missing = Placeholder::all_in(&evaluation.sql.string)
                    .find_map(|hole| if let Placeholder::MissingMacro(name) = hole { Some(name) } else { None });
                let hint = missing.map_or(String::new(), |name| {
                    format!(" (the macro `{name}` is not in the checkout; run `dbt deps`)")
                });
                evaluation.problem(
                    format!("the SQL of {run} cannot be parsed: {}{hint}", readable(&error.message)),
                    error.offset,
                )
            })?;
        let mut unknown = statement.strays.clone();
        unknown_clauses(&statement.query, &mut unknown);
        let mut unknown =
            unknown.into_iter().filter(|span| span.of(&evaluation.sql.string).starts_with(jinja::HOLE_START));
        match unknown.find_map(|span| evaluation.unknown_part(span, "a part of the query")) {
            Some(problem) => Err(problem),
            None => Ok(Self { evaluation, statement }),
        }
    }

    pub fn sql(&self) -> &str {
        &self.evaluation.sql.string
    }

    /// The marks of the model's own top level that overlap a span, in order.
    fn own_marks(&self, span: Span) -> impl Iterator<Item = &jinja::Mark> {
        self.evaluation
            .sql
            .marks
            .iter()
            .filter(move |mark| mark.frame == 0 && mark.output.start < span.end && span.start < mark.output.end)
    }

    /// Whether the model's file has these bytes as they are.
    pub fn is_literal(&self, span: Span) -> bool {
        self.own_marks(span).all(|mark| mark.literal)
    }

    /// Whether no Jinja block stands in a span or next to it.
    pub fn is_unconditional(&self, span: Span) -> bool {
        let [before, after] = [self.statement.token_before(span), self.statement.token_after(span)]
            .map(|token| token.map_or(span, |token| token.span));
        let marks: Vec<_> = self.own_marks(before.to(after)).collect();
        marks.windows(2).all(|pair| !pair[0].literal || !pair[1].literal || pair[1].follows_comment)
    }

    /// Whether these bytes are the same in every run, so that they can be written elsewhere in the file.
    pub fn is_steady(&self, span: Span) -> bool {
        self.is_unconditional(span) && !self.is_adjustable(span)
    }

    /// Whether a var or an environment variable has a part in these bytes.
    pub fn is_adjustable(&self, span: Span) -> bool {
        self.evaluation.sql.marks.iter().any(|mark| {
            mark.adjustable
                && mark.output.start < span.end
                && span.start < mark.output.end
                && span.end - span.start >= mark.output.end - mark.output.start
        })
    }

    /// The conditions of the incremental run alone must not come from a missing macro, since any of them may be its filter.
    pub(super) fn check_conditions(&self, conditions: impl Iterator<Item = Span>) -> Result<(), Problem> {
        let is_missing = |span: &Span| {
            Placeholder::all_in(span.of(self.sql())).any(|hole| matches!(hole, Placeholder::MissingMacro(_)))
        };
        let mut tokens =
            conditions.filter(is_missing).flat_map(|span| self.statement.tokens_in(span)).map(|token| token.span);
        tokens
            .find(is_missing)
            .and_then(|hole| self.evaluation.unknown_part(hole, "its incremental filter"))
            .map_or(Ok(()), Err)
    }
}

fn unknown_clauses(query: &sql::Query, found: &mut Vec<Span>) {
    fn in_body(body: &Body, found: &mut Vec<Span>) {
        match body {
            Body::Opaque(span) => found.push(*span),
            Body::Nested(query, _) => unknown_clauses(query, found),
            Body::Set(set) => set.branches.iter().for_each(|branch| in_body(branch, found)),
            Body::Select(select) => {
                found.extend(&select.opaque);
                for table in &select.from {
                    if let sql::Source::Query(query) = &table.source {
                        unknown_clauses(query, found);
                    }
                }
            }
            Body::Values(_) => {}
        }
    }
    query.ctes.iter().for_each(|cte| unknown_clauses(&cte.query, found));
    in_body(&query.body, found);
}

/// Guesses that are tried the other way when the first ones give no query.
const MOST_SECOND_GUESSES: usize = 8;

impl Subject<'_> {
    /// `full` is the full refresh, if it has been evaluated already.
    pub fn read(&self, template: &Template, full: Option<Evaluation>, flipped: &[Site]) -> Result<Readings, Problem> {
        let read = |mode, ready: Option<Evaluation>| {
            Reading::parse(
                ready.map_or_else(|| self.model.evaluate(template, self.config, mode, flipped), Ok)?,
                self,
                mode,
            )
        };
        Ok(ByMode { incremental: read(Mode::Incremental, None)?, full: read(Mode::FullRefresh, full)? })
    }

    /// Reads the model under the likely outcomes of its unknown conditions, or under the first others that give a query,
    /// or a watermark, where those give none.
    pub fn read_likely(&self, template: &Template, full: Option<Evaluation>) -> Result<(Readings, Vec<Site>), Problem> {
        let likely = self.read(template, full, &[]);
        let has_maximum = |readings: &Readings| {
            let evaluation = &readings.incremental.evaluation;
            let mut texts = evaluation.queries.iter().chain([&evaluation.sql]);
            texts.any(|text| {
                Placeholder::all_in(&text.string).any(|hole| hole == Placeholder::This)
                    && has_word(&text.string.to_ascii_lowercase(), "max")
            })
        };
        let text = self.model.project.model(self.model.id).text();
        let hides_watermark = |readings: &Readings| {
            readings.incremental.evaluation.sites.iter().any(|site| site.guessed)
                && readings.full.sql() == readings.incremental.sql()
                && !has_maximum(readings)
                && has_word(text, "this")
        };
        if likely.as_ref().is_ok_and(|readings| !hides_watermark(readings)) {
            return likely.map(|readings| (readings, Vec::new()));
        }
        let evaluations =
            [Mode::Incremental, Mode::FullRefresh].map(|mode| self.model.evaluate(template, self.config, mode, &[]));
        let guesses =
            evaluations.into_iter().flatten().flat_map(|evaluation| evaluation.sites).filter(|site| site.guessed);
        let mut others = guesses
            .take(MOST_SECOND_GUESSES)
            .filter_map(|site| Some((self.read(template, None, &[site]).ok()?, vec![site])));
        let better = others.find(|(readings, _)| likely.is_err() || has_maximum(readings));
        better.map_or_else(|| likely.map(|readings| (readings, Vec::new())), Ok)
    }
}

//! Widens filters into a lookback, and guards them against an empty table.
//!
//! A filter is changed where it stands if every row may be read again. If some rows may not, or its text cannot be
//! edited, it stays, and a second alternative with the window is added.

use super::bounds::Change;
use super::locate::Located;
use super::style::indentation;
use super::writer::{keep, keep_all};
use super::{Edit, Editor, unplaced};
use crate::analysis::{Comparison, Entity, Filter, Ties};
use crate::jinja::FileId;
use crate::plan::{EmptyGuard, Hold, Widen};
use crate::project::{Lookback, Spelling};
use crate::source::{SourceRange, line_end};
use rustc_hash::FxHashSet;

/// More columns than this are not added to an author's ranking.
const MOST_TIE_BREAKERS: usize = 12;

impl Editor<'_> {
    /// Adds alternatives and a start date to a filter.
    fn extend(&mut self, filter: &Filter, alternatives: &[String]) -> Result<(), Hold> {
        let start = match filter.start {
            Some(span) => {
                let full = &self.job.readings.full;
                let located = self.permitted(self.locate_in(&full.evaluation.sql, &full.statement.tokens, span))?;
                Some(self.copy(located, &[])?)
            }
            None => None,
        };
        if alternatives.is_empty() && start.is_none() {
            return Ok(());
        }
        let located @ Located { file, range } = self.must_locate(filter.span)?;
        let needs_parentheses = filter.needs_parentheses || start.is_some() || self.may_be_joined(located);
        let (text, writer) = (self.text_of(file), &self.writer);
        let is_or = !alternatives.is_empty() || filter.comparisons.len() > 1;
        let is_enclosed = self
            .job
            .readings
            .incremental
            .statement
            .token_before(filter.span)
            .is_some_and(|token| token.span.of(self.job.context.sql) == "(")
            && !filter.needs_parentheses;
        let [open, close] = if is_or && needs_parentheses { ["(", ")"] } else { ["", ""] };
        let ends_line = text[self.past_comment(file, range.end)..line_end(text, range.end)].trim().is_empty();
        let starts_line = text[crate::source::line_start(text, range.start)..range.start].trim().is_empty();
        let indent = format!(
            "{}{}",
            indentation(text, range.start),
            if starts_line && (open.is_empty() || is_enclosed) { "" } else { &writer.style.indent }
        );
        let gap = if ends_line { format!("{}{indent}", writer.style.newline) } else { " ".to_owned() };
        let mut added: String =
            alternatives.iter().map(|alternative| format!("{gap}{} {alternative}", writer.words("or"))).collect();
        added.push_str(close);
        added.extend(start.map(|start| format!("{gap}{} {start}", writer.words("and"))));
        if !open.is_empty() {
            self.push(file, Edit::insert(range.start, open));
        }
        self.push(file, Edit::insert(range.end, added));
        Ok(())
    }

    pub(super) fn guard_empty_table(&mut self, guard: EmptyGuard) -> Result<(), Hold> {
        for filter in self.job.context.facts.watermarks().filter(|filter| !filter.is_guarded()) {
            match guard {
                EmptyGuard::Floor => {
                    self.push_all(self.floors(filter, None)?);
                    self.extend(filter, &[])?;
                }
                EmptyGuard::NotExists
                    if filter.maxima().any(|test| test.bound.max().is_some_and(|max| max.anchor.query.is_some())) =>
                {
                    return Err(unplaced("the fetched maximum of an empty table is pasted in as `None`"));
                }
                EmptyGuard::NotExists => {
                    self.extend(filter, &[self.writer.template("empty-target/not_exists", &[])])?
                }
            }
        }
        Ok(())
    }

    pub(super) fn widen(&mut self, widen: &Widen) -> Result<(), Hold> {
        let facts = self.job.context.facts;
        for (filter, window) in facts.filters.iter().zip(&widen.filters) {
            let earlier = self.edits.insertions();
            self.widen_filter(filter, *window, widen)?;
            // A loop or a macro can write several filters from one text, which then must do for all.
            let places: FxHashSet<_> = earlier.iter().map(|(file, edit)| (*file, edit.range)).collect();
            if self.edits.insertions().difference(&earlier).any(|(file, edit)| places.contains(&(*file, edit.range))) {
                return Err(unplaced("one piece of Jinja writes filters that need different edits"));
            }
        }
        Ok(())
    }

    /// `window` is as in [`Widen::filters`].
    fn widen_filter(&mut self, filter: &Filter, window: Option<Option<Lookback>>, widen: &Widen) -> Result<(), Hold> {
        let Some(window) = window else {
            self.push_all(self.floors(filter, None)?);
            return Ok(());
        };
        let not_null: Vec<&String> = widen.guarded_parts.iter().filter_map(|part| filter.key[*part].as_ref()).collect();
        match &filter.groups.entity {
            Some(entity) => self.reread_entities(filter, entity, window, !not_null.is_empty())?,
            None => self
                .attempt(|editor| editor.widen_in_place(filter, window, &not_null))
                .or_else(|_| self.attempt(|editor| editor.add_window(filter, window, &not_null)))
                .or_else(|hold| self.add_window_at_call(filter, window, &not_null).ok_or(hold))?,
        }
        filter.groups.ties.iter().filter(|_| window.is_some()).for_each(|ties| _ = self.break_ties(ties));
        Ok(())
    }

    fn push_all(&mut self, edits: Vec<(FileId, Edit)>) {
        edits.into_iter().for_each(|(file, edit)| self.push(file, edit));
    }

    fn widen_in_place(&mut self, filter: &Filter, window: Option<Lookback>, not_null: &[&String]) -> Result<(), Hold> {
        if !not_null.is_empty() || filter.maxima().any(|test| test.stores_clock) {
            return Err(unplaced("the old comparison must stay"));
        }
        for test in &filter.comparisons {
            self.push_all(self.widening(test, self.change(filter, test, window), None)?);
        }
        self.extend(filter, &[])
    }

    fn reread(&self, test: &str, not_null: &[&String]) -> String {
        let not_null: Vec<String> = not_null.iter().map(|part| self.writer.column(part)).collect();
        self.writer.template("missing-lookback/reread", &[("not_null", keep_all(&not_null)), ("test", keep(test))])
    }

    /// Leaves the comparisons, and adds the window as an alternative.
    fn add_window(&mut self, filter: &Filter, window: Option<Lookback>, not_null: &[&String]) -> Result<(), Hold> {
        let file = self.must_locate(filter.span)?.file;
        let copy =
            |test| self.widened_copy(test, Change { adds_floor: false, ..self.change(filter, test, window) }, file);
        let alternatives: Vec<String> = filter
            .comparisons
            .iter()
            .map(|test| Ok(self.reread(&copy(test)?, not_null)))
            .collect::<Result<_, Hold>>()?;
        self.push_all(self.floors(filter, None)?);
        // Rows at the maximum are now read by the window, and those without a key must not be read again.
        let is_plain = |test: &&Comparison| {
            !test.is_strict && !test.rereads_a_period() && !test.bound.looks_back() && !filter.groups.combines_rows
        };
        for test in filter.maxima().filter(is_plain).filter(|_| !not_null.is_empty() && window.is_some()) {
            let operator = self.must_locate(test.operator)?;
            self.push(operator.file, Edit::replace(operator.range, self.source_of(operator).trim_end_matches('=')));
        }
        self.extend(filter, &alternatives)
    }

    /// The same, after the `{{ }}` that writes a filter which cannot be edited.
    fn add_window_at_call(&mut self, filter: &Filter, window: Option<Lookback>, not_null: &[&String]) -> Option<()> {
        let (reading, [test]) = (&self.job.readings.incremental, &filter.comparisons[..]) else { return None };
        let max =
            test.bound.max().filter(|max| (max.anchor.query.is_none() || max.guarded) && filter.start.is_none())?;
        let exactly = |is_start| {
            self.top_level(reading, filter.span, is_start).filter(|(_, is_exact)| *is_exact).map(|(place, _)| place)
        };
        let end = exactly(false)?;
        // Where the call writes the WHERE too, only what follows it can be joined to the filter.
        let range = SourceRange::new(exactly(true).unwrap_or_default(), end);
        let needs_parentheses =
            filter.needs_parentheses || self.may_be_joined(Located { file: FileId::OUTERMOST, range });
        let start = if needs_parentheses { Some(exactly(true)?) } else { None };
        let change = Change { adds_floor: true, ..self.change(filter, test, window) };
        let mut alternatives = vec![
            self.reread(&self.written_anew(test, change, &self.steady_text(reading, test.subject)?).ok()?, not_null),
        ];
        alternatives.extend(
            (!not_null.is_empty() && !max.guarded).then(|| self.writer.template("empty-target/not_exists", &[])),
        );

        let branch = self.outline.branch_at(end);
        let mut of_full_refresh = self.job.readings.full.evaluation.sql.marks.iter().filter(|mark| mark.frame == 0);
        let is_incremental_only =
            branch.is_some_and(|branch| !of_full_refresh.any(|mark| branch.contains(mark.source())));
        let line = format!("{}{}", self.writer.style.newline, indentation(self.source, end));
        let added: String = alternatives
            .iter()
            .map(|alternative| format!("{line}{}{} {alternative}", self.writer.style.indent, self.writer.words("or")))
            .collect();
        let added = if is_incremental_only {
            added
        } else {
            format!("{line}{{% if is_incremental() %}}{added}{line}{{% endif %}}")
        };
        self.edits.model.extend(start.map(|start| Edit::insert(start, "(")));
        self.insert_after(end, added + if start.is_some() { ")" } else { "" });
        Some(())
    }

    /// Replaces a filter with one that reads all rows of each entity that has a row in the window.
    fn reread_entities(
        &mut self,
        filter: &Filter,
        entity: &Entity,
        window: Option<Lookback>,
        is_key: bool,
    ) -> Result<(), Hold> {
        let (located, tables) = (self.must_locate(filter.span)?, self.must_locate(entity.from)?);
        if tables.file != located.file
            || filter.maxima().any(|test| test.bound.max().is_some_and(|max| max.anchor.query.is_some()))
        {
            return Err(unplaced("the filter and its tables cannot be repeated in a subquery"));
        }
        let widened = filter.comparisons.iter().map(|test| {
            self.widening(test, Change { unit: test.unit, ..self.change(filter, test, window) }, Some(located))
        });
        let widened = self.copy(located, &widened.collect::<Result<Vec<_>, _>>()?.concat())?;
        let values =
            [("entity", keep(&entity.text)), ("tables", keep(&self.copy(tables, &[])?)), ("test", keep(&widened))];
        let text = self.writer.template("partial-aggregate/entities", &values);
        let is_null = format!("{} {}", entity.text, self.writer.words("is null"));
        // A NULL is in no list. If it is a NULL key, its rows are read as they were before.
        let nulls = match (entity.never_null, is_key) {
            (true, _) => None,
            (_, false) => Some(is_null),
            (_, true) => {
                let before = self.copy(located, &self.floors(filter, Some(located))?)?;
                let before = if filter.comparisons.len() > 1 { format!("({before})") } else { before };
                Some(format!("({is_null} {} {before})", self.writer.words("and")))
            }
        };
        let text = self.writer.style.continued(&text, indentation(self.text_of(located.file), located.range.start));
        self.push(located.file, Edit::replace(located.range, text));
        self.extend(filter, nulls.as_slice())
    }

    /// A ranking now sees the same rows on every run, so it must choose the same one of two that tie.
    fn break_ties(&mut self, ties: &Ties) -> Option<()> {
        let reading = &self.job.readings.incremental;
        let order = self.locate(ties.order).filter(|order| order.file == FileId::OUTERMOST)?;
        let (columns, row) = super::ties::of_ranking(self.job, ties);
        let columns = columns.as_ref().and_then(|spans| {
            spans
                .iter()
                .map(|span| {
                    Some(self.writer.column(&self.steady_text(reading, *span).filter(|_| reading.is_literal(*span))?))
                })
                .collect::<Option<Vec<_>>>()
        });
        let columns = columns.map(super::ending::distinct).filter(|columns| {
            columns.len() <= MOST_TIE_BREAKERS && !self.writer.any(|warehouse| warehouse.ties_in_select)
        });
        let term = match (columns, row) {
            (Some(columns), _) => self
                .writer
                .spell(Spelling::Ties, &[("columns", keep_all(Some(&columns).filter(|columns| !columns.is_empty())?))]),
            (None, Some(row)) if !self.writer.any(|warehouse| warehouse.row_in_select) => {
                self.writer.spell(Spelling::Row, &[("table", keep(&self.steady_text(reading, row)?))])
            }
            _ => None,
        };
        self.push(order.file, Edit::insert(order.range.end, format!(", {}", term?)));
        Some(())
    }
}

//! Widens filters into a lookback, and guards them against an empty table.
//!
//! A filter is changed where it stands if every row may be read again. If some rows may not, it stays, and a second
//! alternative with the window is added for the others.

use super::buffer::apply_within;
use super::locate::Located;
use super::style::indentation;
use super::writer::{keep, keep_all};
use super::{Edit, Editor, unplaced};
use crate::analysis::{Comparison, Entity, Filter, Place, Ties, Unit};
use crate::jinja::FileId;
use crate::plan::{Cause, EmptyGuard, Hold, Widen};
use crate::project::{Lookback, Spelling};
use crate::source::line_end;
use crate::sql::Span;

/// What is done to one bound.
#[derive(Clone, Copy)]
struct Change {
    window: Option<Lookback>,
    /// What it must be the start of.
    unit: Unit,
    adds_floor: bool,
}

const FLOOR_ONLY: Change = Change { window: None, unit: Unit::Instant, adds_floor: true };

/// More columns than this are not added to an author's ranking.
const MOST_TIE_BREAKERS: usize = 12;

impl Editor<'_> {
    fn must_locate(&self, span: Span) -> Result<Located, Hold> {
        self.permitted(self.locate(span))
    }

    fn permitted(&self, located: Option<Located>) -> Result<Located, Hold> {
        match located {
            Some(located) if located.file == FileId::OUTERMOST || self.job.may_edit_macros => Ok(located),
            Some(located) => {
                let file = self.job.context.subject.model.project.macros.file(located.file);
                let definition = file.and_then(|file| {
                    file.definitions.iter().find(|definition| definition.range.contains(located.range))
                });
                Err(Hold::sure(
                    Cause::SharedMacro,
                    format!("`{}` writes it", definition.map_or("a macro", |definition| &definition.name)),
                ))
            }
            None => Err(unplaced("the filter is built from Jinja strings, or by a macro of another project")),
        }
    }

    /// `value`, less the window, cut to the unit, and with a floor. `aligned` is what the value is the start of.
    fn changed(&self, value: &str, change: Change, aligned: Unit, is_bare_maximum: bool) -> Result<String, Hold> {
        let (writer, mut value) = (&self.writer, value.to_owned());
        let spell = |spelling, values: &[_]| {
            writer.spell(spelling, values).ok_or_else(|| unplaced("the warehouse has no spelling for it"))
        };
        let mut aligned = aligned;
        if let Some(window) = change.window {
            let (amount, unit) = window.amount_and_unit();
            value =
                spell(Spelling::Minus, &[("value", keep(&value)), ("amount", amount.into()), ("unit", unit.into())])?;
            aligned = aligned.after(Unit::parse(unit).map(|unit| (i64::from(amount), unit)));
        }
        if !aligned.covers(change.unit) {
            value = spell(Spelling::Trunc, &[("value", keep(&value)), ("unit", change.unit.name().into())])?;
        }
        let values = [("value", keep(&value)), ("floor", keep(&spell(Spelling::Floor, &[])?))];
        match (writer.any(|warehouse| warehouse.null_max_is_zero), change.window) {
            // Zero less the window would wrap round to the far future.
            (true, Some(_)) if is_bare_maximum && writer.warehouses.len() == 1 => {
                Ok(writer.template("missing-lookback/zero_safe", &values))
            }
            (true, Some(_)) => Err(unplaced(
                "the maximum of an empty table is zero here, and cannot be guarded from outside its subquery",
            )),
            (false, _) if change.adds_floor => Ok(writer.template("empty-target/floor", &values)),
            _ => Ok(value),
        }
    }

    /// The edit of a comparison's bound. With `within`, it lies inside that source.
    fn bound_edit(&self, test: &Comparison, change: Change, within: Option<Located>) -> Result<(FileId, Edit), Hold> {
        let whole = Place { query: None, span: test.bound_span, binds_tightly: false };
        let max = test.bound.max();
        let shift = test.bound.shifts().last();
        // The places that can take the change, the best first, each with what its value is the start of.
        let mut places = Vec::new();
        match (max, shift, change.window) {
            (_, Some((shift, place)), Some(_)) => {
                places.push((place, Some(Place { span: shift.operand, ..place }), Unit::Instant))
            }
            (Some(max), None, _) => {
                places.push((max.anchor, None, test.base_unit.max(max.converted.unwrap_or(Unit::Instant))))
            }
            (Some(max), ..) if change.unit == Unit::Instant => places.push((max.anchor, None, Unit::Instant)),
            _ => places.extend(test.bound.steps.last().map(|(_, place)| (*place, None, Unit::Instant))),
        }
        let is_fetched = max.is_some_and(|max| max.anchor.query.is_some());
        // The cast that makes it a time may stand outside, and a fetched value is a string or `None`.
        let is_cast = test
            .bound
            .steps
            .iter()
            .any(|(step, place)| place.query.is_none() && !matches!(step, crate::analysis::Step::Shift(_)));
        if (!is_fetched || is_cast && max.is_some_and(|max| max.guarded))
            && (shift.is_none() || change.window.is_none())
        {
            places.push((whole, None, test.bound.alignment(test.base_unit)));
        }
        let located = places
            .into_iter()
            .filter_map(|(place, operand, aligned)| Some((self.locate_place(place)?, place, operand, aligned)));
        let found = located
            .filter(|(located, ..)| within.is_none_or(|within| within.contains(*located)))
            .min_by_key(|(located, ..)| located.file != FileId::OUTERMOST);
        let located = self.permitted(found.map(|(located, ..)| located))?;
        let Some((_, place, operand, aligned)) = found else { return Err(unplaced("the bound has no place")) };
        if is_fetched && self.source.to_lowercase().contains("['max") {
            return Err(unplaced("the fetched maximum is read by its column's name, which would change"));
        }
        let value = self.source_of(operand.map_or(Ok(located), |operand| self.permitted(self.locate_place(operand)))?);
        // A truncation outside the place does the aligning already.
        let is_cut_later = place != whole
            && test
                .bound
                .steps
                .iter()
                .skip_while(|(_, at)| !at.span.contains(place.span) || at.span == place.span)
                .any(|(step, _)| matches!(step, crate::analysis::Step::Trunc { unit, .. } if unit.covers(change.unit)));
        let change = Change { unit: if is_cut_later { Unit::Instant } else { change.unit }, ..change };
        let is_bare_maximum = max.is_some_and(|max| {
            max.anchor == place && max.standalone.is_some() || max.anchor == place && max.converted.is_none()
        });
        let text = self.changed(value, change, aligned, is_bare_maximum)?;
        let needs_parentheses = place.binds_tightly && !text.ends_with(')');
        Ok((located.file, Edit::replace(located.range, if needs_parentheses { format!("({text})") } else { text })))
    }

    fn change(&self, filter: &Filter, test: &Comparison, window: Option<Lookback>) -> Change {
        let window = window.filter(|_| test.bound.max().is_some());
        // A subject that is cut to a unit is compared with the start of one, or the unit that the bound falls in is lost.
        let unit = match filter.groups.unit.max(test.unit) {
            _ if window.is_none() && test.is_aligned(filter.groups.unit) => Unit::Instant,
            unit => unit,
        };
        Change { window, unit, adds_floor: test.bound.max().is_some() && !filter.is_guarded() }
    }

    /// The edits that make a comparison re-read its window.
    fn widening(
        &self,
        test: &Comparison,
        change: Change,
        within: Option<Located>,
    ) -> Result<Vec<(FileId, Edit)>, Hold> {
        let mut edits = Vec::new();
        if change.window.is_some() || change.adds_floor || !test.bound.alignment(test.base_unit).covers(change.unit) {
            edits.push(self.bound_edit(test, change, within)?);
        }
        if test.is_strict && (change.window.is_some() || change.unit > Unit::Instant) {
            let operator = self.must_locate(test.operator)?;
            edits.push((
                operator.file,
                Edit::replace(operator.range, format!("{}=", test.operator.of(self.job.context.sql))),
            ));
        }
        Ok(edits)
    }

    /// A copy of some source with edits in it, on one line if it has no comment.
    fn copy(&self, located: Located, edits: &[(FileId, Edit)]) -> Result<String, Hold> {
        let inside = edits
            .iter()
            .map(|(file, edit)| located.contains(Located { file: *file, range: edit.range }).then(|| edit.clone()));
        let edits: Vec<Edit> =
            inside.collect::<Option<_>>().ok_or_else(|| unplaced("the filter is partly in a macro"))?;
        let text = apply_within(self.text_of(located.file), located.range, &edits)
            .map_err(|_| unplaced("the filter's parts overlap"))?;
        if ["--", "//", "#"].iter().any(|comment| text.contains(comment)) {
            return Ok(text);
        }
        let join = |so_far: String, line: &str| {
            format!(
                "{so_far}{}{line}",
                if so_far.is_empty() || so_far.ends_with('(') || line.starts_with(')') { "" } else { " " }
            )
        };
        Ok(text.lines().map(str::trim).filter(|line| !line.is_empty()).fold(String::new(), join))
    }

    /// A comparison with the window that needs nothing else to be edited.
    fn widened_copy(&self, test: &Comparison, change: Change, file: FileId) -> Result<String, Hold> {
        let in_file = |span| {
            self.must_locate(span).and_then(|located| {
                if located.file == file { Ok(located) } else { Err(unplaced("the filter is partly in a macro")) }
            })
        };
        let fresh = match (test.bound.max(), &test.in_output) {
            (Some(_), Some((_, written))) if test.stores_clock => {
                format!("{}({written})", if self.writer.style.upper_functions { "MAX" } else { "max" })
            }
            (Some(max), _)
                if max.anchor.query.is_some()
                    && in_file(test.span).and_then(|located| self.widening(test, change, Some(located))).is_err() =>
            {
                max.standalone
                    .clone()
                    .filter(|text| !text.contains(crate::jinja::HOLE_START))
                    .ok_or_else(|| unplaced("the fetched maximum has a filter of its own"))?
            }
            _ => {
                let located = in_file(test.span)?;
                return self.copy(located, &self.widening(test, change, Some(located))?);
            }
        };
        let bound = self.changed(&fresh, change, Unit::Instant, true)?;
        Ok(self.writer.template(
            "missing-lookback/from_this",
            &[
                ("subject", keep(&self.copy(in_file(test.subject)?, &[])?)),
                ("operator", ">=".into()),
                ("bound", keep(&bound)),
            ],
        ))
    }

    fn floors(&self, filter: &Filter, within: Option<Located>) -> Result<Vec<(FileId, Edit)>, Hold> {
        let needs_floor = !filter.is_guarded() && !self.writer.all(|warehouse| warehouse.null_max_is_zero);
        filter.maxima().filter(|_| needs_floor).map(|test| self.bound_edit(test, FLOOR_ONLY, within)).collect()
    }

    /// Adds alternatives and a start date to a filter.
    fn extend(&mut self, filter: &Filter, alternatives: &[String], is_or_already: bool) -> Result<(), Hold> {
        let start = match filter.start {
            Some(span) => {
                let full = &self.job.readings.full;
                let located = self.permitted(self.locate_in(&full.evaluation.sql, &full.statement.tokens, span))?;
                Some(self.copy(located, &[])?)
            }
            None => None,
        };
        if alternatives.is_empty() && start.is_none() && !is_or_already {
            return Ok(());
        }
        let Located { file, range } = self.must_locate(filter.span)?;
        let (text, writer) = (self.text_of(file), &self.writer);
        let is_or = is_or_already || !alternatives.is_empty() || filter.comparisons.len() > 1;
        let is_enclosed = self
            .job
            .readings
            .incremental
            .statement
            .token_before(filter.span)
            .is_some_and(|token| token.span.of(self.job.context.sql) == "(")
            && !filter.needs_parentheses;
        let [open, close] = if is_or && (filter.needs_parentheses || start.is_some()) { ["(", ")"] } else { ["", ""] };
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
                    self.floors(filter, None)?.into_iter().for_each(|(file, edit)| self.push(file, edit));
                    self.extend(filter, &[], false)?;
                }
                EmptyGuard::NotExists
                    if filter.maxima().any(|test| test.bound.max().is_some_and(|max| max.anchor.query.is_some())) =>
                {
                    return Err(unplaced("the fetched maximum of an empty table is pasted in as `None`"));
                }
                EmptyGuard::NotExists => {
                    self.extend(filter, &[self.writer.template("empty-target/not_exists", &[])], false)?
                }
            }
        }
        Ok(())
    }

    pub(super) fn widen(&mut self, widen: &Widen) -> Result<(), Hold> {
        let facts = self.job.context.facts;
        for (filter, window) in facts.filters.iter().zip(&widen.filters) {
            let Some(window) = *window else {
                self.floors(filter, None)?.into_iter().for_each(|(file, edit)| self.push(file, edit));
                continue;
            };
            let not_null: Vec<&String> =
                widen.guarded_parts.iter().filter_map(|part| filter.key[*part].as_ref()).collect();
            if let Some(entity) = &filter.groups.entity {
                self.reread_entities(filter, entity, window, !not_null.is_empty())?;
            } else if not_null.is_empty() && !filter.maxima().any(|test| test.stores_clock) {
                for test in &filter.comparisons {
                    self.widening(test, self.change(filter, test, window), None)?
                        .into_iter()
                        .for_each(|(file, edit)| self.push(file, edit));
                }
                self.extend(filter, &[], false)?;
            } else {
                let file = self.must_locate(filter.span)?.file;
                let reread = |test| {
                    let copy = self.widened_copy(
                        test,
                        Change { adds_floor: false, ..self.change(filter, test, window) },
                        file,
                    )?;
                    Ok(self.writer.template(
                        "missing-lookback/reread",
                        &[("not_null", keep_all(&not_null)), ("test", keep(&copy))],
                    ))
                };
                let alternatives: Vec<String> = filter.comparisons.iter().map(reread).collect::<Result<_, Hold>>()?;
                self.floors(filter, None)?.into_iter().for_each(|(file, edit)| self.push(file, edit));
                // Rows at the maximum are now read by the window, and those without a key must not be read again.
                let is_plain = |test: &&Comparison| {
                    !test.is_strict
                        && !test.rereads_a_period()
                        && !test.bound.looks_back()
                        && !filter.groups.combines_rows
                };
                for test in filter.maxima().filter(is_plain).filter(|_| !not_null.is_empty() && window.is_some()) {
                    let operator = self.must_locate(test.operator)?;
                    self.push(
                        operator.file,
                        Edit::replace(operator.range, self.source_of(operator).trim_end_matches('=')),
                    );
                }
                self.extend(filter, &alternatives, false)?;
            }
            filter.groups.ties.iter().filter(|_| window.is_some()).for_each(|ties| _ = self.break_ties(ties));
        }
        Ok(())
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
        self.extend(filter, nulls.as_slice(), false)
    }

    /// A ranking now sees the same rows on every run, so it must choose the same one of two that tie.
    fn break_ties(&mut self, ties: &Ties) -> Option<()> {
        let reading = &self.job.readings.incremental;
        let order = self.locate(ties.order).filter(|order| order.file == FileId::OUTERMOST)?;
        let columns = ties.columns.as_ref().and_then(|spans| {
            spans
                .iter()
                .map(|span| self.steady_text(reading, *span).filter(|_| reading.is_literal(*span)))
                .collect::<Option<Vec<_>>>()
        });
        let columns = columns.map(super::ending::distinct).filter(|columns| {
            columns.len() <= MOST_TIE_BREAKERS && !self.writer.any(|warehouse| warehouse.ties_in_select)
        });
        let term = match (columns, ties.row) {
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

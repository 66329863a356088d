//! Edits the bound of one comparison: takes the window off, cuts it to a unit, and puts a floor under it.

use super::buffer::apply_within;
use super::locate::Located;
use super::writer::keep;
use super::{Edit, Editor, unplaced};
use crate::analysis::{Comparison, Filter, Place, Unit};
use crate::jinja::FileId;
use crate::plan::{Cause, Hold};
use crate::project::{Lookback, Spelling};
use crate::sql::Span;

/// What is done to one bound.
#[derive(Clone, Copy)]
pub struct Change {
    pub window: Option<Lookback>,
    /// What it must be the start of.
    pub unit: Unit,
    pub adds_floor: bool,
}

const FLOOR_ONLY: Change = Change { window: None, unit: Unit::Instant, adds_floor: true };

impl Editor<'_> {
    pub(super) fn must_locate(&self, span: Span) -> Result<Located, Hold> {
        self.permitted(self.locate(span))
    }

    pub(super) fn permitted(&self, located: Option<Located>) -> Result<Located, Hold> {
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
            _ if change.adds_floor => Ok(writer.template("empty-target/floor", &values)),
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
        let is_bare_maximum = max
            .is_some_and(|max| max.anchor == place && (max.standalone.is_some() || max.converted.is_none()))
            && place.span != test.bound_span;
        let text = self.changed(value, change, aligned, is_bare_maximum)?;
        let needs_parentheses = place.binds_tightly && !text.ends_with(')');
        Ok((located.file, Edit::replace(located.range, if needs_parentheses { format!("({text})") } else { text })))
    }

    pub(super) fn change(&self, filter: &Filter, test: &Comparison, window: Option<Lookback>) -> Change {
        let window = window.filter(|_| test.bound.max().is_some());
        // A subject that is cut to a unit is compared with the start of one, or the unit that the bound falls in is lost.
        let unit = match filter.groups.unit.max(test.unit) {
            _ if window.is_none() && test.is_aligned(filter.groups.unit) => Unit::Instant,
            unit => unit,
        };
        Change { window, unit, adds_floor: test.bound.max().is_some() && !filter.is_guarded() }
    }

    /// The edits that make a comparison re-read its window.
    pub(super) fn widening(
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
    pub(super) fn copy(&self, located: Located, edits: &[(FileId, Edit)]) -> Result<String, Hold> {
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
    pub(super) fn widened_copy(&self, test: &Comparison, change: Change, file: FileId) -> Result<String, Hold> {
        let in_file = |span| self.must_locate(span).ok().filter(|located| located.file == file);
        let copy = in_file(test.span)
            .filter(|_| !test.stores_clock)
            .map(|located| self.copy(located, &self.widening(test, change, Some(located))?));
        match (copy, in_file(test.subject)) {
            (Some(Ok(copy)), _) => Ok(copy),
            (_, Some(subject)) => self.written_anew(test, change, &self.copy(subject, &[])?),
            _ => Err(unplaced("the filter is partly in a macro")),
        }
    }

    /// The same, with a subquery of its own.
    pub(super) fn written_anew(&self, test: &Comparison, change: Change, subject: &str) -> Result<String, Hold> {
        let maximum = match (test.bound.max(), &test.in_output) {
            (Some(_), Some((_, written))) if test.stores_clock => {
                Some(format!("{}({written})", if self.writer.style.upper_functions { "MAX" } else { "max" }))
            }
            (max, _) => max
                .and_then(|max| max.standalone.clone())
                .filter(|text| !text.contains([crate::jinja::HOLE_START, '{'])),
        };
        let bound = self.changed(
            &maximum.ok_or_else(|| unplaced("the maximum has a filter of its own, and cannot be repeated"))?,
            change,
            Unit::Instant,
            true,
        )?;
        Ok(self.writer.template(
            "missing-lookback/from_this",
            &[("subject", keep(subject)), ("operator", ">=".into()), ("bound", keep(&bound))],
        ))
    }

    pub(super) fn floors(&self, filter: &Filter, within: Option<Located>) -> Result<Vec<(FileId, Edit)>, Hold> {
        let needs_floor = !filter.is_guarded();
        let floor =
            |test| self.bound_edit(test, FLOOR_ONLY, within).or_else(|hold| self.floor_in_jinja(test).ok_or(hold));
        filter.maxima().filter(|_| needs_floor).map(floor).collect()
    }

    /// `'{{ latest or "1900-01-01" }}'`, for a fetched maximum whose query cannot be edited.
    fn floor_in_jinja(&self, test: &Comparison) -> Option<(FileId, Edit)> {
        test.bound.max()?.anchor.query?;
        let marks = &self.job.readings.incremental.evaluation.sql.marks;
        let is_the_value = |mark: &&crate::jinja::Mark| {
            let span = Span { start: mark.output.start, end: mark.output.end };
            let text = span.of(self.job.context.sql);
            mark.frame == 0
                && test.bound_span.contains(span)
                && text.starts_with(crate::jinja::HOLE_START)
                && text.ends_with(crate::jinja::HOLE_END)
        };
        let value = marks.iter().find(is_the_value)?.source();
        let is_plain = !value.of(self.source).contains(" if ");
        is_plain.then(|| (FileId::OUTERMOST, Edit::insert(value.end, " or \"1900-01-01\"")))
    }
}

//! Edits the bound of one comparison: takes the window off, cuts it to a unit, and puts a floor under it.

use super::locate::{EVALUATED, Located, SourceMap};
use super::shape::Shape;
use super::writer::{Writer, keep};
use super::{Edit, MacroEdits, Splices, unplaced};
use crate::facts::{Comparison, Filter, Max, Place, Step, Unit};
use crate::jinja::{FileId, HOLE_END, HOLE_START, Mark};
use crate::plan::Hold;
use crate::project::{Lookback, Spelling};
use crate::relational::{Function, Role};
use crate::source::{SourceRange, has_word};
use crate::sql::{Expr, Kind, Span, TokenKind};

/// What is done to one bound.
#[derive(Clone, Copy)]
pub struct Change<'c> {
    pub window: Option<Lookback>,
    /// What it must be the start of.
    pub unit: Unit,
    pub adds_floor: bool,
    /// The maximum itself is never NULL.
    pub has_floor: bool,
    /// The author's own, to use in place of the warehouse's.
    pub floor: Option<&'c str>,
}

impl Change<'_> {
    const FLOOR: Self = Self { window: None, unit: Unit::Instant, adds_floor: true, has_floor: false, floor: None };

    pub fn of(filter: &Filter, test: &Comparison, window: Option<Lookback>) -> Self {
        let (max, window) = (test.bound.max(), window.filter(|_| test.bound.max().is_some()));
        // A subject that is cut to a unit is compared with the start of one, or the unit that the bound falls in is lost.
        let unit = match filter.groups.unit.max(test.unit) {
            _ if window.is_none() && test.is_aligned(filter.groups.unit) => Unit::Instant,
            unit => unit,
        };
        Self {
            window,
            unit,
            adds_floor: max.is_some() && !filter.is_guarded(),
            has_floor: max.is_some_and(|max| max.guarded),
            floor: None,
        }
    }
}

/// A part of a bound that can take a change.
#[derive(Clone, Copy)]
struct Spot {
    place: Place,
    /// The time that it shifts, which the new shift replaces it with.
    operand: Option<Place>,
    /// What its value is the start of.
    aligned: Unit,
}

#[derive(Clone, Copy)]
pub struct Bounds<'b> {
    pub map: &'b SourceMap<'b>,
    /// The edits are of the evaluated SQL, and not of the source that wrote it.
    is_evaluated: bool,
    /// What the job must allow for an edit to go into a macro.
    needed: MacroEdits,
}

impl<'b> Bounds<'b> {
    pub fn in_source(map: &'b SourceMap<'b>) -> Self {
        Self { map, is_evaluated: false, needed: MacroEdits::All }
    }

    pub fn in_evaluated(map: &'b SourceMap<'b>) -> Self {
        Self { map, is_evaluated: true, needed: MacroEdits::All }
    }

    /// For edits that only guard against an empty table.
    pub fn of_floors(map: &'b SourceMap<'b>) -> Self {
        Self { needed: MacroEdits::Floors, ..Self::in_source(map) }
    }

    pub fn permitted(self, located: Option<Located>) -> Result<Located, Hold> {
        self.map.permitted(located, self.needed)
    }

    fn find(self, place: Place) -> Option<Located> {
        let range = SourceRange::new(place.span.start as usize, place.span.end as usize);
        match self.is_evaluated {
            true => place.query.is_none().then_some(Located { file: EVALUATED, range }),
            false => self.map.locate_place(place),
        }
    }

    pub fn locate(self, span: Span) -> Result<Located, Hold> {
        self.permitted(self.find(Place { query: None, span, binds_tightly: false }))
    }

    /// The edits that make a comparison re-read its window. With `within`, they lie inside that source.
    pub fn widening(self, test: &Comparison, change: Change, within: Option<Located>) -> Result<Splices, Hold> {
        let mut edits = Vec::new();
        if change.window.is_some() || change.adds_floor || !test.bound.alignment(test.base_unit).covers(change.unit) {
            let in_place = self.bound_edit(test, change, within).map(|edit| vec![edit]);
            // The query of a fetched value may be out of reach. The value then gets its floor as it is pasted.
            edits = in_place.or_else(|hold| self.around_pasted(test, change).unwrap_or(Err(hold)))?;
        }
        if test.is_strict && (change.window.is_some() || change.unit > Unit::Instant) {
            let operator = self.locate(test.operator)?;
            let text = format!("{}=", test.operator.of(self.map.job.context.sql));
            edits.push((operator.file, Edit::replace(operator.range, text)));
        }
        Ok(edits)
    }

    pub fn floors(self, filter: &Filter, within: Option<Located>) -> Result<Splices, Hold> {
        let floor =
            |test| self.bound_edit(test, Change::FLOOR, within).or_else(|hold| self.floor_in_jinja(test).ok_or(hold));
        filter.maxima().filter(|_| !filter.is_guarded()).map(floor).collect()
    }

    /// The floor of a plain comparison, as the start date that the full refresh compares with in the same way.
    pub fn floor_at_start(self, filter: &Filter) -> Option<(FileId, Edit)> {
        let (map, full, [test]) = (self.map, &self.map.job.readings.full, &filter.comparisons[..]) else { return None };
        let compared = Span { end: test.operator.end, ..test.subject }.of(map.job.context.sql);
        let start = filter.start.filter(|start| !compared.is_empty() && start.of(full.sql()).starts_with(compared))?;
        let [date] = full.statement.tokens_in(Span { start: start.start + compared.len() as u32, ..start }) else {
            return None;
        };
        let is_plain = test.bound.steps.is_empty()
            && test.stores_subject
            && test.base_unit == test.unit
            && test.bound.max()?.anchor.query.is_none()
            && date.kind == TokenKind::String;
        let is_same_operator =
            full.statement.token_before(date.span)?.span.of(full.sql()) == test.operator.of(map.job.context.sql);
        let located = map
            .locate_in(&full.evaluation.sql, &full.statement.tokens, date.span)
            .filter(|_| is_plain && is_same_operator)?;
        let edit = self.bound_edit(test, Change { floor: Some(map.source_of(located)), ..Change::FLOOR }, None).ok()?;
        // A Jinja variable may be set in the other branch alone.
        (edit.0 == located.file
            && map.source_of(located).split("{{").skip(1).all(|tag| tag.trim_start().starts_with("var(")))
        .then_some(edit)
    }

    /// The best first.
    fn spots(test: &Comparison, change: Change) -> Vec<Spot> {
        let spot = |place, aligned| Spot { place, operand: None, aligned };
        let (max, shift) = (test.bound.max(), test.bound.shifts().last());
        let mut spots = Vec::from_iter(match (max, shift, change.window) {
            (_, Some((shift, place)), Some(_)) => {
                Some(Spot { operand: Some(Place { span: shift.operand, ..place }), ..spot(place, Unit::Instant) })
            }
            (Some(_), None, Some(_)) if test.stores_clock => max.map(|max| spot(max.anchor, Unit::Instant)),
            (Some(max), None, _) => Some(spot(max.anchor, test.base_unit.max(max.converted.unwrap_or(Unit::Instant)))),
            (Some(max), ..) if change.unit == Unit::Instant => Some(spot(max.anchor, Unit::Instant)),
            _ => test.bound.steps.last().map(|(_, place)| spot(*place, Unit::Instant)),
        });
        // A fetched value is a string or `None`, and only with a floor is it sure to be the former.
        let is_value = max.is_none_or(|max| max.anchor.query.is_none()) || change.has_floor;
        if is_value && (change.window.is_none() || shift.is_none() && !test.stores_clock) {
            let whole = Place { query: None, span: test.bound_span, binds_tightly: false };
            spots.push(spot(whole, test.bound.alignment(test.base_unit)));
        }
        spots
    }

    fn bound_edit(self, test: &Comparison, change: Change, within: Option<Located>) -> Result<(FileId, Edit), Hold> {
        let (map, max) = (self.map, test.bound.max());
        let located = Self::spots(test, change).into_iter().filter_map(|spot| Some((self.find(spot.place)?, spot)));
        let found = located
            .filter(|(located, _)| within.is_none_or(|within| within.contains(*located)))
            .min_by_key(|(located, _)| located.file != FileId::OUTERMOST);
        let located = self.permitted(found.map(|(located, _)| located))?;
        let Some((_, Spot { place, operand, aligned })) = found else { return Err(unplaced("the bound has no place")) };
        if place.query.is_some() && map.source.to_lowercase().contains("['max") {
            return Err(unplaced("the fetched maximum is read by its column's name, which would change"));
        }
        let writer = map.writer_of(located.file);
        let is_whole = place.query.is_none() && place.span == test.bound_span;
        let mut value =
            map.source_of(operand.map_or(Ok(located), |operand| self.permitted(self.find(operand)))?).to_owned();
        if is_whole && max.is_some_and(|max| max.anchor.query.is_some()) {
            value = pasted_as_time(&writer, test, &value)?;
        }
        if test.stores_clock && change.window.is_some() {
            value = with_own_time(&writer, test, &value)?;
        }
        // A truncation outside the place does the aligning already.
        let mut outer_steps =
            test.bound.steps.iter().skip_while(|(_, at)| !at.span.contains(place.span) || at.span == place.span);
        let is_cut_later = !is_whole
            && outer_steps.any(|(step, _)| matches!(step, Step::Trunc { unit, .. } if unit.covers(change.unit)));
        let change = Change { unit: if is_cut_later { Unit::Instant } else { change.unit }, ..change };
        let is_bare = |max: &Max| max.anchor == place && (max.standalone.is_some() || max.converted.is_none());
        let text = changed(&writer, &value, change, aligned, max.is_some_and(is_bare) && !is_whole)?;
        let needs_parentheses = place.binds_tightly && !text.ends_with(')');
        Ok((located.file, Edit::replace(located.range, if needs_parentheses { format!("({text})") } else { text })))
    }

    /// An edit inside `filter` that gives the comparison a subquery of its own, where its bound cannot take the window.
    pub fn written_anew(self, test: &Comparison, change: Change, filter: Located) -> Option<Splices> {
        let (map, max) = (self.map, test.bound.max()?);
        let (located, subject) = (self.locate(test.span).ok()?, self.locate(test.subject).ok()?);
        let (writer, reading) = (map.writer_of(located.file), &map.job.readings.incremental);
        let has_subquery = has_word(&test.bound_span.of(reading.sql()).to_ascii_lowercase(), "select");
        let is_constant = max.anchor.query.is_some() || max.anchor.span.of(reading.sql()).starts_with('_');
        if is_constant && !has_subquery && writer.any(|warehouse| warehouse.prunes_on_constants) {
            return None;
        }
        let mut value = max.standalone.clone().filter(|text| !text.contains([HOLE_START, '{']))?;
        if test.stores_clock {
            value = with_own_time(&writer, test, &value).ok()?;
        }
        let floor = authors_floor(map, max);
        let bound = changed(
            &writer,
            &value,
            Change { adds_floor: true, floor: floor.as_deref(), ..change },
            Unit::Instant,
            true,
        )
        .ok()?;
        let values =
            [("subject", keep(&map.copy(subject, &[]).ok()?)), ("operator", ">=".into()), ("bound", keep(&bound))];
        let edit = Edit::replace(located.range, writer.template("missing-lookback/from_this", &values));
        (filter.contains(located) && located.contains(subject)).then(|| vec![(located.file, edit)])
    }

    fn around_pasted(self, test: &Comparison, change: Change) -> Option<Result<Splices, Hold>> {
        let is_plain = !test.stores_clock && test.bound.shifts().next().is_none() && change.window.is_some();
        test.bound.max().filter(|max| is_plain && !max.guarded)?;
        let (bound, floor) = (self.locate(test.bound_span).ok()?, self.floor_in_jinja(test)?);
        let (writer, change) = (&self.map.writer, Change { adds_floor: false, ..change });
        let value = pasted_as_time(writer, test, &self.map.edited(bound, &[floor]).ok()?);
        let text = value.and_then(|value| changed(writer, &value, change, test.bound.alignment(test.base_unit), false));
        Some(text.map(|text| vec![(bound.file, Edit::replace(bound.range, text))]))
    }

    /// `'{{ latest or "1900-01-01" }}'`, for a fetched maximum whose query cannot be edited.
    fn floor_in_jinja(self, test: &Comparison) -> Option<(FileId, Edit)> {
        test.bound.max().filter(|_| !self.is_evaluated)?.anchor.query?;
        let reading = &self.map.job.readings.incremental;
        let is_the_value = |mark: &&Mark| {
            let span = Span { start: mark.output.start, end: mark.output.end };
            let text = span.of(reading.sql());
            let mut tokens = reading.statement.tokens_in(test.bound_span).iter();
            let is_quoted = tokens.any(|token| token.kind == TokenKind::String && token.span.contains(span));
            mark.frame == 0 && is_quoted && text.starts_with(HOLE_START) && text.ends_with(HOLE_END)
        };
        let value = reading.evaluation.sql.marks.iter().find(is_the_value)?.source();
        let is_plain = !value.of(self.map.source).contains(" if ");
        is_plain.then(|| (FileId::OUTERMOST, Edit::insert(value.end, " or \"1900-01-01\"")))
    }
}

/// What the author's own `coalesce` puts in place of a NULL maximum.
pub fn authors_floor(map: &SourceMap, max: &Max) -> Option<String> {
    let reading = &map.job.readings.incremental;
    let floor = |part: &Expr| match (&part.kind, &part.args[..]) {
        (Kind::Call { name, .. }, [value, floor]) if value.span == max.anchor.span && max.anchor.query.is_none() => {
            let is_floor = Function::named(*name, map.job.warehouse()).role() == Some(Role::Coalesce);
            (is_floor && !floor.any(|part| part.column().is_some())).then_some(floor.span)
        }
        _ => None,
    };
    let select = Shape::of(reading).select_at(max.anchor.span)?;
    let span = select.expressions().find_map(|expr| expr.find(&mut |part| floor(part)))?;
    map.steady_text(reading, span).filter(|_| reading.is_literal(span))
}

pub fn spell(writer: &Writer, spelling: Spelling, values: &[(&str, minijinja::Value)]) -> Result<String, Hold> {
    writer.spell(spelling, values).ok_or_else(|| unplaced("the warehouse has no spelling for it"))
}

/// `value`, less the window, cut to the unit, and with a floor. `aligned` is what the value is the start of.
pub fn changed(
    writer: &Writer,
    value: &str,
    change: Change,
    mut aligned: Unit,
    is_bare_maximum: bool,
) -> Result<String, Hold> {
    let mut value = value.to_owned();
    if let Some(window) = change.window {
        let (amount, unit) = window.amount_and_unit();
        value = spell(
            writer,
            Spelling::Minus,
            &[("value", keep(&value)), ("amount", amount.into()), ("unit", unit.into())],
        )?;
        aligned = aligned.after(Unit::parse(unit).map(|unit| (i64::from(amount), unit)));
    }
    if !aligned.covers(change.unit) {
        value = spell(writer, Spelling::Trunc, &[("value", keep(&value)), ("unit", change.unit.name().into())])?;
    }
    let floor = change.floor.map_or_else(|| spell(writer, Spelling::Floor, &[]), |own| Ok(own.to_owned()))?;
    let values = [("value", keep(&value)), ("floor", keep(&floor))];
    match (writer.any(|warehouse| warehouse.null_max_is_zero), change.window) {
        // Zero less the window would wrap round to the far future.
        (true, Some(_)) if is_bare_maximum && writer.warehouses.len() == 1 => {
            Ok(writer.template("missing-lookback/zero_safe", &values))
        }
        (true, Some(_)) => {
            Err(unplaced("the maximum of an empty table is zero here, and cannot be guarded from outside its subquery"))
        }
        _ if change.adds_floor => Ok(writer.template("empty-target/floor", &values)),
        _ => Ok(value),
    }
}

/// A fetched value that is pasted in as a string, as a time that a window can be taken from. It stays a constant.
fn pasted_as_time(writer: &Writer, test: &Comparison, value: &str) -> Result<String, Hold> {
    let is_cast = test.bound.steps.iter().any(|(step, place)| place.query.is_none() && !matches!(step, Step::Shift(_)));
    match is_cast || !value.starts_with(['\'', '"']) && value.ends_with(['\'', '"']) {
        true => Ok(value.to_owned()),
        false => writer.spell(Spelling::Pasted, &[("value", keep(value))]).filter(|_| value.starts_with('\'')).ok_or_else(|| {
            unplaced("the fetched maximum is pasted in as text; cast it to the column's type, so that a window can be taken from it")
        }),
    }
}

/// The earlier of the stored run time, which `value` is the maximum of, and the latest time of the rows themselves.
/// The old bound must stay in it: rows with a time in the future would otherwise hide all others.
fn with_own_time(writer: &Writer, test: &Comparison, value: &str) -> Result<String, Hold> {
    let lower = value.to_ascii_lowercase();
    let (Some((_, own)), true) = (&test.in_output, has_word(&lower, "max") && !has_word(&lower, "select")) else {
        return Err(unplaced("the stored run time is not taken as a plain `max()` of the table"));
    };
    let argument = value.rsplit('(').next().unwrap_or_default();
    let own = format!("{}{own}", argument.find('.').map_or("", |dot| argument[..=dot].trim_start()));
    Ok(writer.template("clock-watermark/earlier", &[("stamp", keep(value)), ("own", keep(&writer.column(&own)))]))
}

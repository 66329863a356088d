//! What makes the same version of a row win on every run, when two have the same time.

use super::locate::SourceMap;
use super::shape::Shape;
use super::sources::Scope;
use super::writer::keep;
use super::{Edit, Job};
use crate::facts::{Basis, Column, Filter, Place, Ties, Volatility};
use crate::jinja::FileId;
use crate::plan::{Cause, Hold};
use crate::project::Spelling;
use crate::relational::Type;
use crate::sql::{Expr, Item, Name, Select, Span};

/// More columns than this are not listed where the whole row can break ties.
const FEW: usize = 8;
/// The same, where sorting by the whole row takes a CTE of its own.
const FEW_WITHOUT_CTE: usize = 20;
/// More columns than this are not added to an author's ranking.
const MOST_ADDED: usize = 12;

#[derive(Clone, Debug, PartialEq)]
pub enum TieBreak {
    Columns(Vec<Name>),
    /// The whole row, without these stamps.
    Row(Vec<Name>),
}

/// The shortest tie-break of a new dedup, and a list of columns that would do in its place.
pub fn of_dedup(job: Job) -> Result<(TieBreak, Option<TieBreak>), Hold> {
    if job.context.subject.settings.skips_tie_breaks {
        return Ok((TieBreak::Columns(Vec::new()), None));
    }
    let (facts, warehouses) = (job.context.facts, job.context.warehouses);
    let is_used = |column: &&Column| {
        facts.key.iter().any(|part| part.column() == Some(&column.name))
            || facts.order.columns.iter().any(|(name, _)| *name == column.name)
    };
    let (left_out, others): (Vec<&Column>, Vec<&Column>) = (facts.output.incremental.columns.iter())
        .partition(|column| column.volatility.changes() || column.kind == Some(Type::Geography));
    let others: Vec<Name> = others.into_iter().filter(|column| !is_used(column)).map(|column| column.name).collect();
    let sorts_rows = warehouses.iter().all(|warehouse| match warehouse.spelling(Spelling::Row) {
        Some(row) if row.contains("stamps") => true,
        // A stamp is the same in both rows, so it cannot change their order as text.
        Some(_) => left_out.iter().all(|column| column.volatility == Volatility::Stamp && !warehouse.row_is_hash),
        None => false,
    });
    let is_fixed = facts.output.both().iter().all(|output| output.is_fixed);
    let few = if warehouses.iter().any(|warehouse| warehouse.row_in_select) { FEW_WITHOUT_CTE } else { FEW };
    if is_fixed && (others.len() <= few || !sorts_rows) {
        Ok((TieBreak::Columns(others), None))
    } else if sorts_rows {
        Ok((
            TieBreak::Row(left_out.iter().map(|column| column.name).collect()),
            is_fixed.then_some(TieBreak::Columns(others)),
        ))
    } else if facts.order.basis == Basis::Setting || job.allow_unsafe {
        Ok((TieBreak::Columns(Vec::new()), None))
    } else {
        Err(Hold::doubt(Cause::NoTieBreak, "the model's columns are not all known, and a whole row cannot be sorted"))
    }
}

pub fn distinct(mut texts: Vec<String>) -> Vec<String> {
    let mut seen = rustc_hash::FxHashSet::default();
    texts.retain(|text| seen.insert(text.to_lowercase()));
    texts
}

/// Adds to the order of a ranking that the model has: the filtered time where it must, and the other columns if they
/// can be written.
pub fn break_ties(map: &SourceMap, filter: &Filter, ties: &Ties) -> Result<Option<(FileId, Edit)>, Hold> {
    let (reading, writer) = (&map.job.readings.incremental, &map.writer);
    let order = map.locate_place(Place { query: None, span: ties.order, binds_tightly: false });
    let order = order.filter(|order| order.file == FileId::OUTERMOST);
    let (mut columns, row) = of_ranking(map.job, ties);
    let text = |span| Some(writer.column(&map.steady_text(reading, span).filter(|_| reading.is_literal(span))?));
    let mut terms = Vec::new();
    if ties.needs_subject {
        let subject = subject_in_ranking(map.job, filter, ties, columns.as_deref()).filter(|_| order.is_some());
        let latest =
            subject.and_then(text).and_then(|subject| writer.spell(Spelling::Latest, &[("value", keep(&subject))]));
        if latest.is_none() && !map.job.allow_unsafe {
            let ranking = map.job.context.quote(ties.ranking);
            return Err(Hold::doubt(
                Cause::NoTieBreak,
                format!("`{ranking}` does not order by the filtered time, so an older version could win a tie"),
            ));
        }
        terms.extend(latest);
        let written = |span: Span| span.of(reading.sql()).to_lowercase();
        columns.iter_mut().for_each(|columns| {
            columns.retain(|span| subject.is_none_or(|subject| written(subject) != written(*span)))
        });
    }
    let columns = columns.and_then(|spans| spans.into_iter().map(text).collect()).map(distinct);
    let others = match columns
        .filter(|columns| columns.len() <= MOST_ADDED && !writer.any(|warehouse| warehouse.ties_in_select))
    {
        _ if map.job.context.subject.settings.skips_tie_breaks => None,
        Some(columns) if columns.is_empty() => None,
        Some(columns) => writer.ties(&columns, ""),
        None if writer.any(|warehouse| warehouse.row_in_select) => None,
        None => row.and_then(|row| writer.spell(Spelling::Row, &[("table", keep(&map.steady_text(reading, row)?))])),
    };
    terms.extend(others.map(|term| writer.ascending(&term)));
    Ok(order
        .filter(|_| !terms.is_empty())
        .map(|order| (order.file, Edit::insert(order.range.end, format!(", {}", terms.join(", "))))))
}

/// The filtered time as the ranking's SELECT can name it: as the filter does in the same SELECT, or as one of its `columns`.
fn subject_in_ranking(job: Job, filter: &Filter, ties: &Ties, columns: Option<&[Span]>) -> Option<Span> {
    let (reading, [test]) = (&job.readings.incremental, &filter.comparisons[..]) else { return None };
    let select = Shape::of(reading).select_at(ties.order)?;
    let name =
        |span: Span| reading.statement.tokens_in(span).last().map(|token| Name::new(token.span.of(reading.sql())));
    let is_same_select = Shape::of(reading).select_at(test.subject).is_some_and(|own| own.span == select.span);
    let stored = test.in_output.as_ref().map(|(name, _)| *name);
    match is_same_select && select.group_by.is_none() {
        true => Some(test.subject),
        false => columns?
            .iter()
            .copied()
            .find(|span| stored.is_some() && name(*span) == stored && name(test.subject) == stored),
    }
}

/// What can break the ties of a ranking that the model has: columns, and the name of its whole row.
fn of_ranking(job: Job, ties: &Ties) -> (Option<Vec<Span>>, Option<Span>) {
    let (reading, output) = (&job.readings.incremental, &job.context.facts.output.incremental);
    let (shape, sql) = (Shape::of(reading), reading.sql());
    let Some(select) = shape.select_at(ties.order).filter(|select| select.group_by.is_none()) else {
        return (None, None);
    };
    let is_stamp = |item: &Item| {
        item.name.and_then(|(name, _)| output.column(&name)).is_some_and(|column| column.volatility.changes())
    };
    let sources = |select: &Select, is_skipped: &dyn Fn(&Expr) -> bool| {
        let scope = Scope { select, sql, warehouse: job.warehouse() };
        let values: Vec<&Expr> =
            select.items.iter().filter(|item| !is_stamp(item)).map(Item::expr).collect::<Option<_>>()?;
        let each = values.into_iter().filter(|value| !is_skipped(value)).map(|value| scope.deciding(value, true));
        Some(each.collect::<Option<Vec<_>>>()?.concat())
    };
    let bare = |span: Span| reading.statement.tokens_in(span).last().map(|token| token.span);
    // Behind a star, the columns that matter are those that the next SELECT reads.
    let of_reader = || {
        let is_own = |expr: &Expr| {
            expr.any(|part| part.column().is_some_and(|name| select.items.iter().any(|item| item.is_named(name))))
        };
        let reader = shape.sole_reader(select).filter(|_| select.from.len() == 1)?;
        Some(sources(reader, &is_own)?.into_iter().filter_map(bare).collect())
    };
    let mut columns = sources(select, &|expr| expr.span.contains(ties.ranking)).or_else(of_reader);
    let tokens = [ties.ranking, ties.order].into_iter().flat_map(|span| reading.statement.tokens_in(span));
    let used: Vec<Name> = tokens.map(|token| Name::new(token.span.of(sql))).collect();
    if let Some(columns) = &mut columns {
        columns.retain(|span| bare(*span).is_some_and(|name| !used.contains(&Name::new(name.of(sql)))));
    }
    let mut earlier = shape
        .query
        .selects()
        .into_iter()
        .filter(|other| other.span != select.span && other.span.end <= select.span.end);
    let has_stamp = earlier.any(|other| other.items.iter().any(is_stamp));
    (columns, shape.row_name(select).filter(|_| !has_stamp))
}

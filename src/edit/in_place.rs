//! The ending that goes into the final SELECT's own clauses.

use super::columns::Inner;
use super::ending::{Draft, Ending, Select};
use super::shape::Shape;
use super::ties::{TieBreak, distinct};
use super::writer::keep;
use crate::project::Spelling;

/// More columns than this are not repeated in the final SELECT's own clauses.
const MOST_REPEATED: usize = 60;

pub fn ending(draft: Draft) -> Option<Ending> {
    let (job, writer, names) = (draft.map.job, draft.writer(), draft.names);
    let (shape, inner) = (Shape::of(draft.reading), Inner::of(draft.map, draft.output, draft.reading)?);
    if job.rewrites.widen.as_ref().is_some_and(|widen| widen.outer.is_some()) {
        return None;
    }
    // The hash and the ranking see the columns of the SELECT's tables, and not its aliases.
    let (key, mut ending) = (inner.key()?, Ending::default());
    if let Some(item) = draft.columns().key_item(&key) {
        let is_name = |part: &String| !part.contains(['(', ':', ' ']);
        (inner.scope.select.group_by.is_none() || key.iter().all(is_name)).then_some(())?;
        ending.items.push(item);
    }
    let Some(dedup) = &job.rewrites.dedup else { return Some(ending) };
    shape.plain_select(job.warehouse())?;
    let ranking = draft.ranking(&key, |name, written| inner.text(name, written), tie_break(draft, inner, &key)?)?;
    if writer.all(|warehouse| warehouse.qualify) {
        ending.qualify = Some(writer.clause("qualify", &draft.first("missing-dedup/first", &ranking, dedup, &key)));
        return (!shape.ends_in_bare_table() || !writer.any(|warehouse| warehouse.qualify_needs_alias))
            .then_some(ending);
    }
    let mut items = draft.columns().listed(draft.output).filter(|_| shape.passes_on(job.warehouse()).is_none())?;
    items.extend(job.new_column().map(str::to_owned));
    ending.items.push(writer.aliased(&ranking, &names.row_num));
    let condition =
        writer.clause("where", &draft.first("missing-dedup/first", &names.row_num, dedup, &draft.columns().key()));
    ending.select =
        Some(draft.select(Select { items, table: &names.ranked, condition: Some(condition), ..Select::default() }));
    Some(Ending { wrapper: Some(names.ranked.clone()), ..ending })
}

/// The last term of the order, if it needs one. Nothing if that cannot be written here.
fn tie_break(draft: Draft, inner: Inner, key: &[String]) -> Option<Option<String>> {
    let writer = draft.writer();
    match draft.ties {
        TieBreak::Columns(columns) => {
            let mut columns =
                distinct(columns.iter().map(|name| inner.sources(name)).collect::<Option<Vec<_>>>()?.concat());
            let order = draft.map.job.context.facts.order.columns.iter();
            let used: Vec<String> =
                order.filter_map(|(name, written)| inner.text(name, written)).chain(key.to_vec()).collect();
            columns.retain(|column| !used.contains(column));
            match columns.len() {
                0 => Some(None),
                count if count > MOST_REPEATED || writer.any(|warehouse| warehouse.ties_in_select) => None,
                _ => writer.ties(&columns, "").map(Some),
            }
        }
        TieBreak::Row(_) if inner.scope.select.from.len() > 1 || writer.any(|warehouse| warehouse.row_in_select) => {
            None
        }
        TieBreak::Row(stamps) => {
            let table = match writer
                .any(|warehouse| warehouse.spelling(Spelling::Row).is_some_and(|row| row.contains("table")))
            {
                true => draft.map.steady_text(draft.reading, Shape::of(draft.reading).row_name(inner.scope.select)?)?,
                false => String::new(),
            };
            writer.spell(Spelling::Row, &[("table", keep(&table)), ("stamps", draft.stamps(stamps))]).map(Some)
        }
    }
}

//! The ending that reads from the query: up to two CTEs, and a new final SELECT.

use super::ending::{Draft, Ending, Select};
use super::outer_guard::outer_guard;
use super::shape::Shape;
use super::ties::TieBreak;
use super::wrap::Extent;
use super::writer::keep;
use crate::facts::KeyPart;
use crate::plan::Dedup;
use crate::project::Spelling;

/// How the columns of the last CTE are selected without its helper columns.
#[derive(PartialEq)]
enum Selected {
    Listed(Vec<String>),
    Star,
    Packed,
    TopWithTies,
}

/// SELECTs that each read the one before.
struct Chain<'c> {
    draft: Draft<'c>,
    ending: Ending,
    /// What the next one reads, under which condition, and how it names the key.
    table: String,
    condition: Option<String>,
    key: Vec<String>,
}

pub fn ending(draft: Draft, extent: Extent) -> Option<Ending> {
    let (job, incoming) = (draft.map.job, &draft.names.incoming);
    // A final `select * from cte` is replaced and not wrapped.
    let passed_on = |reading| Shape::of(reading).passes_on(job.warehouse());
    let reused = passed_on(draft.reading)
        .filter(|_| {
            extent == Extent::FinalSelect && job.readings.both().into_iter().all(|each| passed_on(each).is_some())
        })
        .and_then(|name| draft.map.steady_text(draft.reading, name));
    let ending = Ending { wrapper: reused.is_none().then(|| incoming.clone()), ..Ending::default() };
    let table = reused.unwrap_or_else(|| incoming.clone());
    let condition = match job.rewrites.widen.as_ref().and_then(|widen| widen.outer.as_ref()) {
        Some(guard) => Some(outer_guard(draft.map, guard, &table, &draft.names.loaded)?),
        None => None,
    };
    let chain = Chain { draft, ending, table, condition, key: draft.columns().key() };
    match &job.rewrites.dedup {
        Some(dedup) => chain.deduplicated(dedup),
        None => Some(chain.finish(vec!["*".to_owned()], Select::default())),
    }
}

impl Chain<'_> {
    fn add_cte(&mut self, name: &str, items: Vec<String>) {
        let select = Select { items, table: &self.table, condition: self.condition.take(), ..Select::default() };
        self.ending.ctes.push((name.to_owned(), self.draft.select(select)));
        self.table = name.to_owned();
    }

    fn finish(self, mut items: Vec<String>, last: Select) -> Ending {
        items.extend(self.draft.columns().key_item(&self.key));
        let select = self.draft.select(Select { items, table: &self.table, condition: self.condition, ..last });
        Ending { select: Some(select), ..self.ending }
    }

    /// A field of the row that the last CTE carries as one value.
    fn field(&self, field: &str) -> Option<String> {
        let values =
            [("table", keep(&self.table)), ("column", keep(&self.draft.names.whole_row)), ("field", keep(field))];
        self.draft.writer().spell(Spelling::Unpack, &values)
    }

    fn unpack_key(&mut self) -> Option<()> {
        let part = |part: &KeyPart| self.field(&self.draft.columns().part(part)).filter(|_| part.is_column);
        self.key = self.draft.map.job.context.facts.key.iter().map(part).collect::<Option<_>>()?;
        Some(())
    }

    /// The last term of the order, and whether only a select list can hold it.
    fn tie_break(&self) -> Option<(Option<String>, bool)> {
        let (draft, writer, key) = (self.draft, self.draft.writer(), self.key.join(", "));
        Some(match draft.ties {
            TieBreak::Columns(columns) if columns.is_empty() => (None, false),
            TieBreak::Columns(columns) => {
                let columns: Vec<String> =
                    columns.iter().map(|name| draft.columns().text(name)).collect::<Option<_>>()?;
                (Some(writer.ties(&columns, &key)?), writer.any(|warehouse| warehouse.ties_in_select))
            }
            TieBreak::Row(stamps) => {
                let values = [("table", keep(&self.table)), ("stamps", draft.stamps(stamps)), ("key", keep(&key))];
                (Some(writer.spell(Spelling::Row, &values)?), writer.any(|warehouse| warehouse.row_in_select))
            }
        })
    }

    fn deduplicated(mut self, dedup: &Dedup) -> Option<Ending> {
        let (draft, writer, names) = (self.draft, self.draft.writer(), self.draft.names);
        let (mut ties, is_staged) = self.tie_break()?;
        let has_qualify = writer.all(|warehouse| warehouse.qualify);
        let helpers = [is_staged.then_some(&*names.row_hash), (!has_qualify).then_some(&*names.row_num)];
        let helpers: Vec<&str> = helpers.into_iter().flatten().collect();
        let can_drop = writer.all(|warehouse| warehouse.drop_column.is_some());
        let has_tail = draft.reading.statement.query.tail.is_some();
        let selected = match draft.columns().listed(draft.output) {
            _ if helpers.is_empty() || has_qualify && can_drop => Selected::Star,
            Some(listed) => Selected::Listed(listed),
            None if can_drop => Selected::Star,
            None if writer.all(|warehouse| warehouse.top_with_ties) && !has_tail => Selected::TopWithTies,
            None => Selected::Packed,
        };
        let is_packed = selected == Selected::Packed;
        self.ending.is_packed = is_packed;
        let mut carried = match is_packed {
            true => writer.aliased(&writer.spell(Spelling::Pack, &[("table", keep(&self.table))])?, &names.whole_row),
            false => "*".to_owned(),
        };
        if is_staged {
            let hash = writer.aliased(&ties.replace(names.row_hash.clone())?, &names.row_hash);
            self.add_cte(&names.hashed, vec![carried.clone(), hash]);
            if is_packed {
                carried = names.whole_row.clone();
                self.unpack_key()?;
            }
        }
        let column =
            |_: &_, written: &str| if is_packed && is_staged { self.field(written) } else { Some(written.to_owned()) };
        let ranking = draft.ranking(&self.key, column, ties)?;
        let mut last = Select::default();
        if selected == Selected::TopWithTies {
            last.with_ties = Some(draft.first("missing-dedup/with_ties", &ranking, dedup, &self.key));
        } else if has_qualify {
            last.qualify = Some(draft.first("missing-dedup/first", &ranking, dedup, &self.key));
        } else {
            self.add_cte(&names.ranked, vec![carried, writer.aliased(&ranking, &names.row_num)]);
            if is_packed {
                self.unpack_key()?;
            }
            self.condition =
                Some(writer.clause("where", &draft.first("missing-dedup/first", &names.row_num, dedup, &self.key)));
        }
        let items = match selected {
            Selected::Listed(listed) => listed,
            Selected::Packed => vec![self.field("*")?],
            Selected::Star if !helpers.is_empty() => {
                let word = writer.for_each(|warehouse| Some(writer.words(warehouse.drop_column.as_ref()?)))?;
                vec![format!("* {word} ({})", helpers.join(", "))]
            }
            Selected::Star | Selected::TopWithTies => vec!["*".to_owned()],
        };
        Some(self.finish(items, last))
    }
}

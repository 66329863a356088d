//! Writes the end of the query: a dedup, a surrogate key's column, and a guard on the output.
//!
//! They go into the final SELECT where its clauses can name all that they need. Otherwise that SELECT becomes a CTE,
//! and new ones read from it.

use super::shape::Shape;
use super::sources::{Inside, Scope};
use super::ties::{self, TieBreak};
use super::writer::{keep, keep_all, keep_some};
use super::{Editor, Refusal, unplaced};
use crate::analysis::{KeyPart, Output, Reading};
use crate::jinja::string_literal;
use crate::plan::{Dedup, Part};
use crate::project::Spelling;
use crate::source::has_word;
use crate::sql::Name;

/// What is added to a query.
#[derive(Debug, Default, PartialEq)]
pub struct Ending {
    /// For the final SELECT's list.
    pub items: Vec<String>,
    /// A QUALIFY clause for the final SELECT.
    pub qualify: Option<String>,
    /// The name of the CTE that the final SELECT becomes. Without one, `select` replaces it.
    pub wrapper: Option<String>,
    pub ctes: Vec<(String, String)>,
    pub select: Option<String>,
}

/// Names that the model does not use.
pub struct Names {
    incoming: String,
    hashed: String,
    ranked: String,
    row_num: String,
    row_hash: String,
    whole_row: String,
    latest: String,
    pub loaded: String,
}

/// How the columns of the last CTE are selected without its helper columns.
enum Columns {
    Listed(Vec<String>),
    Star,
    Packed,
    TopWithTies,
}

#[derive(Default)]
struct Select<'s> {
    items: Vec<String>,
    table: &'s str,
    condition: Option<String>,
    qualify: Option<String>,
    with_ties: Option<String>,
}

/// More columns than this are not repeated in the final SELECT's own clauses.
const MOST_IN_PLACE: usize = 24;

/// A ranking with more bytes of columns than this takes several lines.
const LONGEST_RANKING: usize = 90;

pub fn distinct(mut texts: Vec<String>) -> Vec<String> {
    let mut seen = rustc_hash::FxHashSet::default();
    texts.retain(|text| seen.insert(text.to_lowercase()));
    texts
}

impl Editor<'_> {
    pub(super) fn finish_query(&mut self) -> Result<(), Refusal> {
        let (rewrites, facts, readings) = (self.job.rewrites, self.job.context.facts, self.job.readings);
        let has_guard = rewrites.widen.as_ref().is_some_and(|widen| widen.outer.is_some());
        let wanted = [
            (self.new_column().is_some(), Part::Surrogate),
            (has_guard, Part::Widen),
            (rewrites.dedup.is_some(), Part::Dedup),
        ];
        let Some((_, blamed)) = wanted.into_iter().find(|(is_wanted, _)| *is_wanted) else { return Ok(()) };
        let names = self.names();
        let ties = match rewrites.dedup {
            Some(_) => ties::of_dedup(self.job).map_err(|hold| (Part::Dedup, hold))?,
            None => TieBreak::Columns(Vec::new()),
        };
        let mut cause = "its columns cannot be selected without a helper column on this warehouse";
        // First in place, then around the final SELECT, then around the whole query.
        for depth in 0..3 {
            let ending = |output, reading| match depth {
                0 => self.in_place(output, reading, &names, &ties),
                _ => self.wrapped(output, reading, &names, &ties, depth == 1),
            };
            let (full, incremental) =
                (ending(&facts.output.full, &readings.full), ending(&facts.output.incremental, &readings.incremental));
            if let Some(ending) = incremental.filter(|ending| Some(ending) == full.as_ref()) {
                match self.place_ending(&ending, depth == 2) {
                    Ok(()) => return Ok(()),
                    Err(failure) => cause = failure,
                }
            }
        }
        Err((blamed, unplaced(cause)))
    }

    fn new_column(&self) -> Option<&str> {
        self.job
            .rewrites
            .surrogate
            .as_ref()
            .filter(|surrogate| !surrogate.exists)
            .map(|surrogate| surrogate.column.as_str())
    }

    fn names(&self) -> Names {
        let output = &self.job.context.facts.output.incremental;
        let words = |reading: &'_ Reading| {
            reading.statement.tokens.iter().map(|token| Name::new(token.span.of(reading.sql()))).collect::<Vec<_>>()
        };
        let mut used = self.job.readings.both().map(words).concat();
        used.extend(output.columns.iter().map(|column| column.name));
        let code =
            self.outline.blocks.iter().map(|block| block.range.of(self.source).to_lowercase()).collect::<String>();
        // A star may hide a column with a common name.
        let fresh = |usual: &str, unusual: &str| {
            let candidates = (!output.open)
                .then(|| usual.to_owned())
                .into_iter()
                .chain([unusual.to_owned()])
                .chain((2..).map(|n| format!("{unusual}_{n}")));
            candidates
                .into_iter()
                .find(|name| !used.contains(&Name::new(name)) && !has_word(&code, name))
                .unwrap_or_default()
        };
        Names {
            incoming: fresh("incoming", "incoming_rows"),
            hashed: fresh("hashed", "hashed_rows"),
            ranked: fresh("ranked", "ranked_rows"),
            row_num: fresh("row_num", "dedup_row_num"),
            row_hash: fresh("row_hash", "dedup_row_hash"),
            whole_row: fresh("whole_row", "whole_row"),
            latest: fresh("latest", "latest_rows"),
            loaded: fresh("loaded", "loaded_rows"),
        }
    }

    /// An output column's name, with the case and quotes that the query gives it.
    pub(super) fn column_text(&self, name: &Name) -> Option<String> {
        let column = self.job.context.facts.output.incremental.column(name)?;
        let written = self.steady_text(&self.job.readings.incremental, column.written?)?;
        // BigQuery and Spark take a string as an alias, but not as a column.
        (!written.starts_with('\'')).then(|| self.writer.column(&written))
    }

    pub(super) fn key_text(&self, part: &KeyPart) -> String {
        part.column().and_then(|column| self.column_text(column)).unwrap_or_else(|| self.writer.column(&part.written))
    }

    pub(super) fn hash(&self, parts: &[String]) -> String {
        let parts: Vec<String> = parts.iter().map(|part| string_literal(part, self.writer.style.quote)).collect();
        format!("{{{{ dbt_utils.generate_surrogate_key([{}]) }}}}", parts.join(", "))
    }

    fn aliased(&self, value: &str, name: &str) -> String {
        format!("{value} {} {name}", self.writer.words("as"))
    }

    fn scope<'r>(&self, reading: &'r Reading) -> Option<Scope<'r>> {
        let warehouse = self.job.context.subject.model.warehouse;
        Some(Scope { select: Shape::of(reading).select?, sql: reading.sql(), warehouse })
    }

    /// How the final SELECT's own clauses name an output column. `written` is its name.
    fn inside(&self, output: &Output, reading: &Reading, name: &Name, written: &str) -> Option<String> {
        let is_steady = output.column(name)?.volatility == crate::analysis::Volatility::Steady;
        match self.scope(reading)?.inside(name).filter(|inside| is_steady || *inside == Inside::Name)? {
            Inside::Name => Some(written.to_owned()),
            Inside::Written(span) => self.steady_text(reading, span).filter(|_| reading.is_steady(span)),
        }
    }

    fn key_inside(&self, output: &Output, reading: &Reading) -> Option<Vec<String>> {
        let part = |part: &KeyPart| match part.column() {
            Some(column) => self.inside(output, reading, column, &self.key_text(part)),
            None => part
                .columns
                .iter()
                .all(|column| {
                    self.inside(output, reading, column, column).is_some_and(|text| Name::new(&text) == *column)
                })
                .then(|| part.written.clone()),
        };
        self.job.context.facts.key.iter().map(part).collect()
    }

    /// The surrogate key as an item of the final SELECT. The hash sees the columns of its tables, and not its aliases.
    fn key_item(&self, output: &Output, reading: &Reading) -> Option<String> {
        let (select, parts) = (Shape::of(reading).select?, self.key_inside(output, reading)?);
        let is_name = |part: &String| !part.contains(['(', ':', ' ']);
        (select.group_by.is_none() || parts.iter().all(is_name))
            .then(|| self.aliased(&self.hash(&parts), self.new_column().unwrap_or_default()))
    }

    /// The ranking, given the key, a way to name a column, and the last term of the order.
    fn ranking(
        &self,
        key: &[String],
        column: impl Fn(&Name, &str) -> Option<String>,
        ties: Option<String>,
    ) -> Option<String> {
        let latest = |(name, written): &(Name, String)| {
            self.writer.spell(Spelling::Latest, &[("value", keep(&column(name, &self.writer.column(written))?))])
        };
        let mut order: Vec<String> = self.job.context.facts.order.columns.iter().map(latest).collect::<Option<_>>()?;
        order.extend(ties);
        let (key, order) = (key.join(", "), order.join(", "));
        let is_long = key.len() + order.len() > LONGEST_RANKING;
        let order = if is_long { self.writer.style.filled(&order, 2) } else { order };
        Some(self.writer.template(
            "missing-dedup/ranking",
            &[("key", keep(&key)), ("order", keep(&order)), ("is_long", is_long.into())],
        ))
    }

    fn first(&self, template: &str, ranking: &str, dedup: &Dedup, key: &[String]) -> String {
        self.writer.template(
            template,
            &[("ranking", keep(ranking)), ("null_key", keep_some(dedup.keeps_null_keys.then_some(&key[0])))],
        )
    }

    fn stamps(&self, stamps: &[Name]) -> minijinja::Value {
        keep_all(
            &stamps.iter().map(|name| self.column_text(name).unwrap_or_else(|| name.to_string())).collect::<Vec<_>>(),
        )
    }

    fn in_place(&self, output: &Output, reading: &Reading, names: &Names, ties: &TieBreak) -> Option<Ending> {
        let (rewrites, writer, scope) = (self.job.rewrites, &self.writer, self.scope(reading)?);
        let shape = Shape::of(reading);
        if rewrites.widen.as_ref().is_some_and(|widen| widen.outer.is_some()) {
            return None;
        }
        let mut ending = Ending::default();
        if self.new_column().is_some() {
            ending.items.push(self.key_item(output, reading)?);
        }
        let Some(dedup) = &rewrites.dedup else { return Some(ending) };
        let (key, select) = (self.key_inside(output, reading)?, shape.plain_select(scope.warehouse)?);
        let ties = match ties {
            TieBreak::Columns(columns) => {
                let sources = |name: &Name| match scope.value(name) {
                    None => Some(vec![scope.inside(name).and(self.column_text(name))?]),
                    Some(value) => scope.sources(value)?.iter().map(|span| self.steady_text(reading, *span)).collect(),
                };
                let mut columns = distinct(columns.iter().map(sources).collect::<Option<Vec<_>>>()?.concat());
                let order = self
                    .job
                    .context
                    .facts
                    .order
                    .columns
                    .iter()
                    .filter_map(|(name, written)| self.inside(output, reading, name, written));
                let used: Vec<String> = order.chain(key.iter().cloned()).collect();
                columns.retain(|column| !used.contains(column));
                match &columns[..] {
                    [] => None,
                    _ if columns.len() > MOST_IN_PLACE || writer.any(|warehouse| warehouse.ties_in_select) => {
                        return None;
                    }
                    _ => Some(writer.spell(Spelling::Ties, &[("columns", keep_all(&columns))])?),
                }
            }
            TieBreak::Row(_) if select.from.len() > 1 || writer.any(|warehouse| warehouse.row_in_select) => {
                return None;
            }
            TieBreak::Row(stamps) => {
                let needs_name =
                    writer.any(|warehouse| warehouse.spelling(Spelling::Row).is_some_and(|row| row.contains("table")));
                let table =
                    if needs_name { self.steady_text(reading, shape.row_name(select)?)? } else { String::new() };
                Some(writer.spell(Spelling::Row, &[("table", keep(&table)), ("stamps", self.stamps(stamps))])?)
            }
        };
        let ranking = self.ranking(&key, |name, written| self.inside(output, reading, name, written), ties)?;
        if writer.all(|warehouse| warehouse.qualify) {
            ending.qualify = Some(format!(
                "{} {}",
                writer.words("qualify"),
                self.first("missing-dedup/first", &ranking, dedup, &key)
            ));
            return (!shape.ends_in_bare_table() || !writer.any(|warehouse| warehouse.qualify_needs_alias))
                .then_some(ending);
        }
        let mut items = self.listed_columns(output).filter(|_| shape.passes_on(scope.warehouse).is_none())?;
        items.extend(self.new_column().map(str::to_owned));
        ending.items.push(self.aliased(&ranking, &names.row_num));
        let condition = self.first("missing-dedup/first", &names.row_num, dedup, &self.outer_key());
        ending.select = Some(self.select(
            Select { items, table: &names.ranked, condition: Some(self.clause(&condition)), ..Select::default() },
            names,
        ));
        Some(Ending { wrapper: Some(names.ranked.clone()), ..ending })
    }

    fn outer_key(&self) -> Vec<String> {
        self.job.context.facts.key.iter().map(|part| self.key_text(part)).collect()
    }

    fn clause(&self, condition: &str) -> String {
        format!("{} {condition}", self.writer.words("where"))
    }

    fn listed_columns(&self, output: &Output) -> Option<Vec<String>> {
        let is_fixed = self.job.context.facts.output.both().iter().all(|output| output.is_fixed);
        output.columns.iter().map(|column| self.column_text(&column.name)).collect::<Option<_>>().filter(|_| is_fixed)
    }

    fn select(&self, select: Select, names: &Names) -> String {
        let style = &self.writer.style;
        let indented: Vec<String> =
            select.items.iter().map(|item| item.replace('\n', &format!("\n{}", style.indent))).collect();
        let items = match select.items.join(", ") {
            line if line.len() <= 72 || select.items.len() == 1 => format!(" {line}"),
            _ if style.leading_commas => {
                format!("\n{}{}", style.indent, indented.join(&format!("\n{}, ", style.indent)))
            }
            _ => format!("\n{}{}", style.indent, indented.join(&format!(",\n{}", style.indent))),
        };
        let needs_alias = select.qualify.is_some() && self.writer.any(|warehouse| warehouse.qualify_needs_alias);
        let alias = needs_alias.then_some(if select.condition.is_some() { select.table } else { &names.latest });
        self.writer.template(
            "missing-dedup/select",
            &[
                ("items", keep(&items)),
                ("table", keep(select.table)),
                ("alias", keep_some(alias)),
                ("where", keep_some(select.condition.as_deref())),
                ("qualify", keep_some(select.qualify.as_deref())),
                ("with_ties", keep_some(select.with_ties.as_deref())),
            ],
        )
    }

    /// With `may_reuse`, a final `select * from cte` is replaced and not wrapped.
    fn wrapped(
        &self,
        output: &Output,
        reading: &Reading,
        names: &Names,
        ties: &TieBreak,
        may_reuse: bool,
    ) -> Option<Ending> {
        let (rewrites, writer) = (self.job.rewrites, &self.writer);
        let passed_on = |reading| Shape::of(reading).passes_on(self.job.context.subject.model.warehouse);
        let reused = passed_on(reading)
            .filter(|_| may_reuse && self.job.readings.both().into_iter().all(|reading| passed_on(reading).is_some()))
            .and_then(|name| self.steady_text(reading, name));
        let mut ending = Ending { wrapper: reused.is_none().then(|| names.incoming.clone()), ..Ending::default() };
        let first_table = reused.unwrap_or_else(|| names.incoming.clone());
        let mut table = first_table.as_str();
        let mut condition = match rewrites.widen.as_ref().and_then(|widen| widen.outer.as_ref()) {
            Some(guard) => Some(self.outer_guard(guard, table, names)?),
            None => None,
        };
        let mut key = self.outer_key();
        let key_item = |key: &[String]| self.new_column().map(|column| self.aliased(&self.hash(key), column));
        let Some(dedup) = &rewrites.dedup else {
            let items = std::iter::once("*".to_owned()).chain(key_item(&key)).collect();
            return Some(Ending {
                select: Some(self.select(Select { items, table, condition, ..Select::default() }, names)),
                ..ending
            });
        };

        let has_qualify = writer.all(|warehouse| warehouse.qualify);
        let partition = ("key", keep(&key.join(", ")));
        let (mut ties, is_staged) = match ties {
            TieBreak::Columns(columns) if columns.is_empty() => (None, false),
            TieBreak::Columns(columns) => {
                let columns: Vec<String> = columns.iter().map(|name| self.column_text(name)).collect::<Option<_>>()?;
                (
                    Some(writer.spell(Spelling::Ties, &[("columns", keep_all(&columns)), partition])?),
                    writer.any(|warehouse| warehouse.ties_in_select),
                )
            }
            TieBreak::Row(stamps) => (
                Some(
                    writer
                        .spell(Spelling::Row, &[("table", keep(table)), ("stamps", self.stamps(stamps)), partition])?,
                ),
                writer.any(|warehouse| warehouse.row_in_select),
            ),
        };
        let helpers: Vec<&str> = [(is_staged, &names.row_hash), (!has_qualify, &names.row_num)]
            .into_iter()
            .filter(|(is_used, _)| *is_used)
            .map(|(_, name)| name.as_str())
            .collect();
        let can_drop = writer.all(|warehouse| warehouse.drop_column.is_some());
        let columns = match self.listed_columns(output) {
            _ if helpers.is_empty() || has_qualify && can_drop => Columns::Star,
            Some(listed) => Columns::Listed(listed),
            None if can_drop => Columns::Star,
            None if writer.all(|warehouse| warehouse.top_with_ties) && reading.statement.query.tail.is_none() => {
                Columns::TopWithTies
            }
            None => Columns::Packed,
        };
        let is_packed = matches!(columns, Columns::Packed);
        let field = |table: &str, field: &str| {
            writer.spell(
                Spelling::Unpack,
                &[("table", keep(table)), ("column", keep(&names.whole_row)), ("field", keep(field))],
            )
        };
        let unpacked_key = |table: &str| {
            self.job
                .context
                .facts
                .key
                .iter()
                .map(|part| field(table, &self.key_text(part)).filter(|_| part.is_column))
                .collect::<Option<Vec<_>>>()
        };
        let mut carried = if is_packed {
            self.aliased(&writer.spell(Spelling::Pack, &[("table", keep(table))])?, &names.whole_row)
        } else {
            "*".to_owned()
        };
        if is_staged {
            let items = vec![carried.clone(), self.aliased(&ties.replace(names.row_hash.clone())?, &names.row_hash)];
            ending.ctes.push((
                names.hashed.clone(),
                self.select(Select { items, table, condition: condition.take(), ..Select::default() }, names),
            ));
            table = &names.hashed;
            if is_packed {
                (carried, key) = (names.whole_row.clone(), unpacked_key(table)?);
            }
        }
        let ranking = self.ranking(
            &key,
            |_, written| if is_packed && is_staged { field(table, written) } else { Some(written.to_owned()) },
            ties,
        )?;
        let mut last = Select::default();
        if matches!(columns, Columns::TopWithTies) {
            last.with_ties = Some(self.first("missing-dedup/with_ties", &ranking, dedup, &key));
        } else if has_qualify {
            last.qualify = Some(self.first("missing-dedup/first", &ranking, dedup, &key));
        } else {
            let items = vec![carried, self.aliased(&ranking, &names.row_num)];
            ending.ctes.push((
                names.ranked.clone(),
                self.select(Select { items, table, condition: condition.take(), ..Select::default() }, names),
            ));
            table = &names.ranked;
            key = if is_packed { unpacked_key(table)? } else { key };
            condition = Some(self.clause(&self.first("missing-dedup/first", &names.row_num, dedup, &key)));
        }
        let mut items = match columns {
            Columns::Listed(listed) => listed,
            Columns::Packed => vec![field(table, "*")?],
            Columns::Star if !helpers.is_empty() => {
                vec![format!(
                    "* {} ({})",
                    writer.for_each(|warehouse| Some(writer.words(warehouse.drop_column.as_ref()?)))?,
                    helpers.join(", ")
                )]
            }
            Columns::Star | Columns::TopWithTies => vec!["*".to_owned()],
        };
        items.extend(key_item(&key));
        Some(Ending { select: Some(self.select(Select { items, table, condition, ..last }, names)), ..ending })
    }
}

//! Writes the end of the query: a dedup, a surrogate key's column, and a guard on the output.
//!
//! They go into the final SELECT where its clauses can name all that they need. Otherwise that SELECT becomes a CTE,
//! and new ones read from it.

use super::columns::Columns;
use super::locate::SourceMap;
use super::shape::Shape;
use super::ties::{self, TieBreak};
use super::wrap::{self, Extent};
use super::writer::{Writer, keep, keep_all, keep_some, note};
use super::{Edit, Refusal, in_place, outer, unplaced};
use crate::facts::{Output, Reading};
use crate::plan::{Dedup, Part};
use crate::project::Spelling;
use crate::source::has_word;
use crate::sql::Name;

/// A query with more lines than this gets a longer tie-break if that spares it being indented.
pub const MOST_INDENTED: usize = 20;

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
    /// That SELECT reads each row as one value, so its ORDER BY can only name whole columns.
    pub is_packed: bool,
}

/// `edits` are those of the model's file so far. Gives all of them.
pub fn finish_query(map: &SourceMap, edits: Vec<Edit>) -> Result<Vec<Edit>, Refusal> {
    let job = map.job;
    let wanted = [
        (job.new_column().is_some(), Part::Surrogate),
        (job.rewrites.widen.as_ref().is_some_and(|widen| widen.outer.is_some()), Part::Widen),
        (job.rewrites.dedup.is_some(), Part::Dedup),
    ];
    let Some((_, blamed)) = wanted.into_iter().find(|(is_wanted, _)| *is_wanted) else { return Ok(edits) };
    let [full, incremental] = job.readings.both().map(|reading| reading.sql().trim_end().ends_with(';'));
    if full != incremental {
        return Err((blamed, unplaced("a semicolon ends the query in only one of the two modes")));
    }
    let names = Names::unused(map);
    let (short, listed) = match job.rewrites.dedup {
        Some(_) => ties::of_dedup(job).map_err(|hold| (Part::Dedup, hold))?,
        None => (TieBreak::Columns(Vec::new()), None),
    };
    let reading = &job.readings.incremental;
    let is_long = Shape::of(reading).body().of(reading.sql()).lines().count() > MOST_INDENTED;
    let attempts = [(None, Some(&short)), (None, listed.as_ref().filter(|_| is_long))]
        .into_iter()
        .chain([Extent::FinalSelect, Extent::WholeQuery].map(|extent| (Some(extent), Some(&short))));
    let mut cause = "its columns cannot be selected without a helper column on this warehouse";
    for (extent, ties) in attempts.filter_map(|(extent, ties)| Some((extent, ties?))) {
        let write = |output, reading| {
            let draft = Draft { map, output, reading, names: &names, ties };
            extent.map_or_else(|| in_place::ending(draft), |extent| outer::ending(draft, extent))
        };
        let outputs = &job.context.facts.output;
        let ending = write(&outputs.incremental, reading);
        if let Some(ending) = ending.filter(|ending| Some(ending) == write(&outputs.full, &job.readings.full).as_ref())
        {
            match wrap::place(map, &ending, extent.unwrap_or(Extent::FinalSelect), edits.clone()) {
                Ok(edits) => return Ok(edits),
                Err(failure) => cause = failure,
            }
        }
    }
    Err((blamed, unplaced(cause)))
}

/// Names that the model does not use.
pub struct Names {
    pub incoming: String,
    pub hashed: String,
    pub ranked: String,
    pub row_num: String,
    pub row_hash: String,
    pub whole_row: String,
    pub latest: String,
    pub loaded: String,
}

impl Names {
    fn unused(map: &SourceMap) -> Self {
        let output = &map.job.context.facts.output.incremental;
        let words = |reading: &'_ Reading| {
            reading.statement.tokens.iter().map(|token| Name::new(token.span.of(reading.sql()))).collect::<Vec<_>>()
        };
        let mut used = map.job.readings.both().map(words).concat();
        used.extend(output.columns.iter().map(|column| column.name));
        let code = map.outline.blocks.iter().map(|block| block.range.of(map.source).to_lowercase()).collect::<String>();
        // A star may hide a column with a common name.
        let fresh = |usual: &str, unusual: &str| {
            let mut candidates = (!output.open)
                .then(|| usual.to_owned())
                .into_iter()
                .chain([unusual.to_owned()])
                .chain((2..).map(|n| format!("{unusual}_{n}")));
            let name =
                candidates.find(|name| !used.contains(&Name::new(name)) && !has_word(&code, name)).unwrap_or_default();
            if map.writer.style.case.names { name.to_uppercase() } else { name }
        };
        Self {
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
}

/// A new SELECT.
#[derive(Default)]
pub struct Select<'s> {
    pub items: Vec<String>,
    pub table: &'s str,
    /// With its keyword.
    pub condition: Option<String>,
    pub qualify: Option<String>,
    pub with_ties: Option<String>,
}

/// What the ending of one mode is written from, and the parts that all its forms share.
#[derive(Clone, Copy)]
pub struct Draft<'d> {
    pub map: &'d SourceMap<'d>,
    pub output: &'d Output,
    pub reading: &'d Reading,
    pub names: &'d Names,
    pub ties: &'d TieBreak,
}

impl<'d> Draft<'d> {
    pub fn writer(self) -> &'d Writer {
        &self.map.writer
    }

    pub fn columns(self) -> Columns<'d> {
        Columns(self.map)
    }

    /// The ranking, given the key, a way to name a column, and the last term of the order.
    pub fn ranking(
        self,
        key: &[String],
        column: impl Fn(&Name, &str) -> Option<String>,
        ties: Option<String>,
    ) -> Option<String> {
        let writer = self.writer();
        let latest = |(name, written): &(Name, String)| {
            writer.spell(Spelling::Latest, &[("value", keep(&column(name, &writer.column(written))?))])
        };
        let mut order: Vec<String> =
            self.map.job.context.facts.order.columns.iter().map(latest).collect::<Option<_>>()?;
        order.extend(ties.map(|ties| writer.ascending(&ties)));
        Some(
            writer.template(
                "missing-dedup/ranking",
                &[("key", keep(&key.join(", "))), ("order", keep(&order.join(", ")))],
            ),
        )
    }

    /// What keeps the first row of each key, by the template of this name.
    pub fn first(self, template: &str, ranking: &str, dedup: &Dedup, key: &[String]) -> String {
        let values = [
            ("ranking", keep(ranking)),
            ("null_key", keep_some(key.first().map(String::as_str).filter(|_| dedup.keeps_null_keys))),
            ("note", keep(&note("Rows with no key are not copies of each other."))),
        ];
        self.writer().template(template, &values)
    }

    pub fn stamps(self, stamps: &[Name]) -> minijinja::Value {
        let text = |name: &Name| self.columns().text(name).unwrap_or_else(|| name.to_string());
        keep_all(&stamps.iter().map(text).collect::<Vec<_>>())
    }

    pub fn select(self, select: Select) -> String {
        let (writer, style) = (self.writer(), &self.writer().style);
        let items = match select.items.join(", ") {
            line if select.items.len() == 1 || style.packs_columns && line.len() <= 72 => format!(" {line}"),
            _ if style.leading_commas => {
                format!("\n{}{}", style.indent, select.items.join(&format!("\n{}, ", style.indent)))
            }
            _ => format!("\n{}{}", style.indent, select.items.join(&format!(",\n{}", style.indent))),
        };
        let needs_alias = select.qualify.is_some() && writer.any(|warehouse| warehouse.qualify_needs_alias);
        let alias = (needs_alias && select.condition.is_none()).then_some(self.names.latest.as_str());
        let values = [
            ("items", keep(&items)),
            ("table", keep(select.table)),
            ("alias", keep_some(alias.or(needs_alias.then_some(select.table)))),
            ("where", keep_some(select.condition.as_deref())),
            ("qualify", keep_some(select.qualify.as_deref())),
            ("with_ties", keep_some(select.with_ties.as_deref())),
        ];
        writer.template("missing-dedup/select", &values)
    }
}

//! How the output's columns and the key are written in new SQL.

use super::hash;
use super::locate::SourceMap;
use super::shape::Shape;
use super::sources::{Inside, Scope};
use super::writer::note;
use crate::facts::{KeyPart, Output, Reading, Volatility};
use crate::sql::Name;

/// The output, as a SELECT around the query names it.
#[derive(Clone, Copy)]
pub struct Columns<'c>(pub &'c SourceMap<'c>);

impl Columns<'_> {
    /// With the case and quotes that the query gives it.
    pub fn text(self, name: &Name) -> Option<String> {
        let job = self.0.job;
        let column = job.context.facts.output.incremental.column(name)?;
        let written = self.0.steady_text(&job.readings.incremental, column.written?)?;
        // BigQuery and Spark take a string as an alias, but not as a column.
        (!written.starts_with('\'')).then(|| self.0.writer.column(&written))
    }

    pub fn part(self, part: &KeyPart) -> String {
        part.column().and_then(|column| self.text(column)).unwrap_or_else(|| self.0.writer.column(&part.written))
    }

    pub fn key(self) -> Vec<String> {
        self.0.job.context.facts.key.iter().map(|part| self.part(part)).collect()
    }

    /// All of them, if a list of them stays right.
    pub fn listed(self, output: &Output) -> Option<Vec<String>> {
        let is_fixed = self.0.job.context.facts.output.both().iter().all(|output| output.is_fixed);
        output.columns.iter().map(|column| self.text(&column.name)).collect::<Option<_>>().filter(|_| is_fixed)
    }

    /// The value of the surrogate key, where its parts are written as `key`.
    pub fn hash(self, key: &[String]) -> String {
        let (list, _) = hash::arguments(self.0.job, key, self.0.writer.style.quote);
        format!("{{{{ dbt_utils.generate_surrogate_key({list}) }}}}")
    }

    /// The same as an item of a SELECT, if the key is new.
    pub fn key_item(self, key: &[String]) -> Option<String> {
        let item = self.0.writer.aliased(&self.hash(key), self.0.job.new_column()?);
        Some(match hash::arguments(self.0.job, key, '\'') {
            (_, true) => format!("{} {item}", note("The inner hash keeps ('a-b', 'c') and ('a', 'b-c') apart.")),
            (_, false) => item,
        })
    }
}

/// The output of one mode, as the clauses of its final SELECT name it.
#[derive(Clone, Copy)]
pub struct Inner<'c> {
    pub columns: Columns<'c>,
    pub output: &'c Output,
    pub reading: &'c Reading,
    pub scope: Scope<'c>,
}

impl<'c> Inner<'c> {
    pub fn of(map: &'c SourceMap<'c>, output: &'c Output, reading: &'c Reading) -> Option<Self> {
        let scope = Scope { select: Shape::of(reading).select?, sql: reading.sql(), warehouse: map.job.warehouse() };
        Some(Self { columns: Columns(map), output, reading, scope })
    }

    /// `written` is the column's name.
    pub fn text(self, name: &Name, written: &str) -> Option<String> {
        let steady = |span| self.columns.0.steady_text(self.reading, span).filter(|_| self.reading.is_steady(span));
        match self.scope.inside(name)? {
            Inside::Name => Some(written.to_owned()),
            Inside::Of(table) => Some(format!("{}.{written}", steady(table)?)),
            Inside::Written(span) => steady(span).filter(|_| self.is_steady(name)),
        }
    }

    fn is_steady(self, name: &Name) -> bool {
        self.output.column(name).is_some_and(|column| column.volatility == Volatility::Steady)
    }

    pub fn key(self) -> Option<Vec<String>> {
        let is_itself = |column: &Name| self.text(column, column).is_some_and(|text| Name::new(&text) == *column);
        let part = |part: &KeyPart| match part.column() {
            Some(column) => self.text(column, &self.columns.part(part)),
            None => part.columns.iter().all(is_itself).then(|| part.written.clone()),
        };
        self.columns.0.job.context.facts.key.iter().map(part).collect()
    }

    /// Columns whose values decide that of an output column.
    pub fn sources(self, name: &Name) -> Option<Vec<String>> {
        match self.scope.value(name) {
            None => Some(vec![self.text(name, &self.columns.text(name)?)?]),
            Some(value) => {
                let text = |span| Some(self.columns.0.writer.column(&self.columns.0.steady_text(self.reading, span)?));
                self.scope.deciding(value, false)?.into_iter().map(text).collect()
            }
        }
    }
}

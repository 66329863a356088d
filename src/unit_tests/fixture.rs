//! Derives a model's unit tests: rows whose right output follows from the key and the watermark alone.

use super::splice::scalar;
use crate::facts::{Carried, Facts, RowPath, Type, Unit};
use crate::jinja::{hole, holes, readable};
use crate::plan::Rule;
use crate::run::{ModelReport, Trial};
use crate::sql::Name;
use serde_json::{Value as Json, json};

const DAY: i64 = 24 * 60;
/// Times are minutes from the start of the fixtures' month. The table's watermark is on its twentieth day.
const WATERMARK: i64 = 19 * DAY;

pub struct UnitTests {
    pub yaml: String,
    /// Which of the two tests is left out, and why.
    pub omitted: Option<String>,
    /// They fail until the model is fixed.
    pub needs_fix: bool,
}

/// The number of its key, and its time.
type Row = (u8, i64);

pub fn test_names(model: &str) -> [String; 2] {
    ["full_refresh_keeps_latest", "incremental_loads_late_rows"].map(|test| format!("{model}_{test}"))
}

pub fn unit_tests(model: &ModelReport, trial: &Trial) -> Result<UnitTests, String> {
    let facts = &trial.facts;
    if !facts.strategy.uses_key() || facts.replaces_groups || !facts.grain.holds() {
        return Err(format!("its key is not known to name one row: {}", facts.grain.evidence));
    }
    let path = trial.row_path.as_ref()?;
    let finding = |rule: Rule| model.findings.iter().find(|finding| finding.rule == rule);
    let held = |rule: Rule| {
        finding(rule).filter(|finding| !finding.is_fixed).map(|finding| {
            format!(
                "the fix of `{rule}` is held back{}",
                finding.hold.as_ref().map_or(String::new(), |h| format!(": {h}"))
            )
        })
    };
    held(Rule::MissingDedup).map_or(Ok(()), Err)?;
    if !facts.is_time().map_or(path.time.is_time, |fact| fact.holds()) {
        return Err(format!("`{}` is not known to be a time", path.time.input));
    }

    let fixture = Fixture { path, facts, warehouse: &model.warehouse };
    let [full, incremental] = test_names(&model.name).map(|name| scalar(&name));
    let later = |days: i64| WATERMARK + days * DAY;
    // The latest version is neither first nor last, so that no accident of order gives it.
    let versions = [(1, later(1), "an older version"), (1, later(3), "the latest version"), (1, later(2), "another")];
    // Where the input is unique already, a duplicate there would be no fair test.
    let deduplicates = path.is_ranked || finding(Rule::MissingDedup).is_some();
    let versions = if deduplicates { &versions[..] } else { &[(1, later(3), "a new row")] };
    let (mut tests, mut omitted) = (Vec::new(), None);
    if deduplicates {
        let given = [versions, &[(2, later(1), "a key that comes once")]].concat();
        tests.push(fixture.test(&full, &given, None, &[(1, later(3)), (2, later(1))]));
    } else {
        omitted = Some(format!("no test of a full refresh: it counts on `{}` to have no duplicates", path.input));
    }
    let second = held(Rule::MissingLookback).map_or_else(|| fixture.incremental_parts(trial), Err);
    match &second {
        Ok((late, this)) => {
            let given = [versions, &[(2, *late, "a row that comes late")]].concat();
            tests.push(fixture.test(&incremental, &given, Some(this), &[(1, later(3)), (2, *late)]));
        }
        Err(reason) if deduplicates => omitted = Some(format!("no test of an incremental run: {reason}")),
        Err(reason) => return Err(reason.clone()),
    }
    let context = minijinja::context! { model => scalar(&model.name), tests => minijinja::value::Serde(&tests) };
    let mut environment = minijinja::Environment::new();
    environment
        .set_syntax(minijinja::syntax::SyntaxConfig::builder().trim_blocks(true).build().map_err(|e| e.to_string())?);
    let template = include_str!("../../transforms/unit-tests/tests.yml.jinja");
    let yaml = environment.render_str(template, context).map_err(|error| error.to_string())?;
    if let Some(label) = holes(&yaml).next() {
        return Err(format!("its rows would need the value of `{}`", readable(&hole(label))));
    }
    Ok(UnitTests {
        yaml,
        needs_fix: finding(Rule::MissingDedup).is_some() || second.is_ok() && finding(Rule::MissingLookback).is_some(),
        omitted,
    })
}

struct Fixture<'f> {
    path: &'f RowPath,
    facts: &'f Facts,
    warehouse: &'f str,
}

impl Fixture<'_> {
    /// The time of a late row, and SQL for the model's table.
    fn incremental_parts(&self, trial: &Trial) -> Result<(i64, String), String> {
        let (facts, path) = (self.facts, self.path);
        let tests: Vec<_> = facts.filters.iter().flat_map(|filter| &filter.comparisons).collect();
        let is_on_time = trial.inputs.as_ref()?.iter().all(|input| input.column == path.time.input);
        let stored: Option<Vec<_>> =
            tests.iter().map(|test| test.bound.max().filter(|max| max.scope == crate::facts::Scope::Table)).collect();
        let stored = stored.filter(|all| is_on_time && all.iter().all(|max| max.stored == all[0].stored));
        let stored =
            stored.and_then(|all| all.first().copied()).ok_or("its filter is not on one maximum of its table")?;
        if !facts.window.is_proved() {
            return Err(facts.window.evidence.to_string());
        }
        let is_date = path.unit == Unit::Day || tests.iter().any(|test| test.kind == Some(Type::Date));
        let late = match trial.lateness().ok_or("the length of its lookback is not known")? {
            window if window >= DAY => WATERMARK - if window > DAY { DAY } else { 0 },
            _ if is_date || path.unit != Unit::Instant => WATERMARK,
            window => WATERMARK - window / 2,
        };

        // A table that does not exist yet cannot lend its types, so each column that is read needs one here.
        let kind = if path.unit == Unit::Day { "date" } else { self.time_type(&path.time, is_date) };
        let mut columns = vec![format!("{} as {}", cast(&time(WATERMARK), kind), stored.stored_text)];
        if facts.skips_loaded || !facts.stamps.is_empty() {
            let unknown = || "the key is read from its table, and has no `data_type` in the input's YAML".to_owned();
            for column in &path.key {
                let (name, kind) = column.output.as_ref().zip(column.data_type.as_ref()).ok_or_else(unknown)?;
                columns.push(format!("{} as {name}", cast(&key_value(column, 9), kind)));
            }
            let is_listed = path.time.output.as_ref().is_some_and(|name| Name::new(name) == stored.stored);
            if !is_listed
                || facts.order.columns.len() > 1
                || facts.key.iter().any(|part| !self.is_copied(part.column()))
            {
                return Err("it reads columns of its table whose types are unknown".to_owned());
            }
        }
        Ok((late, format!("select {}", columns.join(", "))))
    }

    fn is_copied(&self, column: Option<&Name>) -> bool {
        self.path.key.iter().any(|carried| carried.output.as_deref().map(Name::new).as_ref() == column)
    }

    fn time_type<'c>(&self, column: &'c Carried, is_date: bool) -> &'c str {
        // T-SQL's `timestamp` is a row's version.
        let is_tsql = crate::project::Warehouse::named(self.warehouse).is_ok_and(|known| known.dialect == "mssql");
        let guess = if is_date {
            "date"
        } else if is_tsql {
            "datetime2"
        } else {
            "timestamp"
        };
        column.data_type.as_deref().unwrap_or(guess)
    }

    fn values(&self, (key, at): Row) -> impl Iterator<Item = (&Carried, Json)> {
        let keys = self.path.key.iter().map(move |column| (column, key_value(column, key)));
        keys.chain([(&self.path.time, time(at))])
    }

    /// A row as dbt's dict, in which dbt gives each value its column's type and leaves the other columns NULL.
    fn dict<'c>(
        &'c self,
        row: Row,
        name: impl Fn(&'c Carried) -> Option<&'c String>,
        more: &'c [(String, String)],
    ) -> String {
        let given = self.values(row).filter_map(|(column, value)| Some((name(column)?, value.to_string())));
        let entries = given.chain(more.iter().map(|(column, literal)| (column, literal.clone())));
        let entries = entries.map(|(column, value)| format!("{}: {value}", scalar(&Name::new(column))));
        format!("{{{}}}", entries.collect::<Vec<_>>().join(", "))
    }

    /// A row as SQL, for an input that has no relation.
    fn select(&self, row: Row, others: &[String]) -> String {
        let typed = |(column, value): (&Carried, Json)| {
            let is_time = column.is_time || column.input == self.path.time.input;
            let guess = if is_time { self.time_type(column, false) } else { "" };
            format!("{} as {}", cast(&value, column.data_type.as_deref().unwrap_or(guess)), column.input)
        };
        let required = self.path.required.iter().map(|(column, literal)| format!("{literal} as {column}"));
        let columns =
            self.values(row).map(typed).chain(required).chain(others.iter().map(|name| format!("0 as {name}")));
        format!("select {}", columns.collect::<Vec<_>>().join(", "))
    }

    fn test(&self, name: &str, given: &[(u8, i64, &str)], this: Option<&str>, expected: &[Row]) -> Json {
        let path = self.path;
        let row = |(key, at, note): &(u8, i64, &str)| match &path.ephemeral {
            Some(others) => json!({"text": self.select((*key, *at), others), "note": note}),
            None => json!({"text": self.dict((*key, *at), |column| Some(&column.input), &path.required), "note": note}),
        };
        let calls = |is_input: bool| path.calls.iter().filter(move |call| call.1 == is_input).map(|call| &call.0);
        json!({
            "name": name,
            "input": calls(true).next(),
            "is_sql": path.ephemeral.is_some(),
            "rows": given.iter().map(row).collect::<Vec<_>>(),
            "empty": calls(false).collect::<Vec<_>>(),
            "this": this,
            "expected": expected.iter().map(|row| self.dict(*row, |c| c.output.as_ref(), &[])).collect::<Vec<_>>(),
        })
    }
}

/// Midnight is written as a date, which suits a column of either type.
fn time(minutes: i64) -> Json {
    let clock =
        if minutes % DAY == 0 { String::new() } else { format!(" {:02}:{:02}:00", minutes % DAY / 60, minutes % 60) };
    json!(format!("2024-01-{:02}{clock}", minutes / DAY + 1))
}

/// A number casts to text too, so it suits all keys but times and UUIDs.
fn key_value(column: &Carried, number: u8) -> Json {
    let hint = column.data_type.as_ref().unwrap_or(&column.input).to_lowercase();
    match () {
        () if column.is_time => time(i64::from(number) * DAY),
        () if ["uuid", "guid", "uniqueidentifier"].iter().any(|word| hint.contains(word)) => {
            json!(format!("00000000-0000-0000-0000-{number:012}"))
        }
        () => json!(number),
    }
}

fn cast(value: &Json, kind: &str) -> String {
    let literal = value.as_str().map_or_else(|| value.to_string(), |text| format!("'{text}'"));
    if kind.is_empty() { literal } else { format!("cast({literal} as {kind})") }
}

//! The audit as one page that needs nothing else: no script, no font and no picture.

use super::{Audited, Day, text};
use crate::error::{Error, Result};
use minijinja::{Environment, Value, context};
use serde_json::{Value as Json, json};

const PAGE: &str = include_str!("../../transforms/audit/report.html");
/// With more days than this, each bar has several.
const MOST_BARS: i64 = 60;
const FEWEST_BARS: i64 = 14;

pub fn html(models: &[Audited], project: &str, target: &str) -> Result<String> {
    let model = |model: &Audited| {
        json!({
            "audit": model,
            "compared": text::compared(model),
            "totals": Vec::from_iter(model.totals.iter().map(text::total)),
            "lateness": model.lateness.as_ref().and_then(text::lateness),
            "chart": chart(&model.by_day),
        })
    };
    let summary = text::summary(models);
    let mut environment = Environment::new();
    environment.add_filter("number", |number: Option<u64>| number.map_or("–".to_owned(), with_commas));
    let models = Value::from(minijinja::value::Serde(Json::from_iter(models.iter().map(model))));
    // The name turns escaping on.
    let page = environment.render_named_str("report.html", PAGE, context! {project, target, summary, models});
    page.map_err(|error| Error::new(format!("cannot make the page, which is a bug: {error}")))
}

fn with_commas(number: u64) -> String {
    if number < 1000 { number.to_string() } else { format!("{},{:03}", with_commas(number / 1000), number % 1000) }
}

/// Bars of equal spans of time, from the first day with a wrong row to the last.
fn chart(days: &[Day]) -> Json {
    let dated: Vec<(i64, &Day)> = days.iter().filter_map(|day| Some((ordinal(day.day.as_deref()?)?, day))).collect();
    let (Some((first, start)), Some((last, end))) = (dated.first(), dated.last()) else { return Json::Null };
    let width = (last - first) / MOST_BARS + 1;
    let bar = |alike: &[(i64, &Day)]| {
        let sum = |of: fn(&Day) -> u64| alike.iter().map(|(_, day)| of(day)).sum::<u64>();
        let rows = [sum(|day| day.duplicates), sum(|day| day.missing), sum(|day| day.stale), sum(|day| day.extra)];
        json!({"place": (alike[0].0 - first) / width, "day": alike[0].1.day, "rows": rows, "all": rows.iter().sum::<u64>()})
    };
    let bars: Json = dated.chunk_by(|a, b| (a.0 - first) / width == (b.0 - first) / width).map(bar).collect();
    let places = (last - first) / width + 1;
    json!({"bars": bars, "places": places, "room": places.max(FEWEST_BARS), "days": width, "start": start.day, "end": end.day})
}

/// A number that goes up by one each day.
fn ordinal(day: &str) -> Option<i64> {
    let mut parts = day.splitn(3, '-').map(|part| part.parse::<i64>().ok());
    let (year, month, day) = (parts.next()??, parts.next()??, parts.next()??);
    // Years start in March here, so that a leap day is the last.
    let (year, month) = if month < 3 { (year - 1, month + 9) } else { (year, month - 3) };
    Some(year * 365 + year / 4 - year / 100 + year / 400 + (153 * month + 2) / 5 + day)
}

//! The audit for a terminal, and the sentences that the page shares with it.

use super::{Audited, Counted, Job, Lateness, Total};
use crate::dbt::Grain;
use crate::project::RowsOfAKey;
use crate::report::{BAD, BOLD, DIM, GOOD, WARNING, columns, count};

const MOST_NAMED: usize = 8;

pub fn text(models: &[Audited]) -> String {
    let details = models.iter().filter_map(details);
    [table(models)].into_iter().chain(details).chain([format!("{}\n", summary(models))]).collect::<Vec<_>>().join("\n")
}

pub(super) fn compared(model: &Audited) -> String {
    match (&model.counts, &model.limited, &model.since) {
        (None, ..) if model.error.is_some() => "failed".to_owned(),
        (None, ..) => "skipped".to_owned(),
        (_, Some(_), _) => "own table only".to_owned(),
        (_, _, Some(day)) => format!("since {day}"),
        _ => "all".to_owned(),
    }
}

fn table(models: &[Audited]) -> String {
    let row = |model: &Audited| {
        let style = if model.wrong > 0 { BAD } else { GOOD };
        let cells = model.counts.map_or_else(Default::default, |counts| {
            let all = [
                Some(counts.rows),
                Some(model.wrong),
                Some(counts.duplicates),
                counts.missing,
                counts.stale,
                counts.extra,
            ];
            let mut cells = all.map(|rows| rows.map_or("-".to_owned(), |rows| rows.to_string()));
            cells[1] = format!("{style}{}{style:#}", cells[1]);
            cells
        });
        [model.name.clone()].into_iter().chain(cells).chain([compared(model)]).collect()
    };
    let headings = ["model", "rows", "wrong", "duplicates", "missing", "stale", "extra", "compared"];
    columns(&headings, models.iter().map(row).collect())
}

fn details(model: &Audited) -> Option<String> {
    let mut lines = Vec::new();
    for alike in model.causes.chunk_by(|a, b| a.reason == b.reason) {
        let counts: Vec<String> =
            alike.iter().map(|cause| format!("{} {}", cause.rows, cause.count.trim_end_matches('s'))).collect();
        let rule = alike[0].rule.map_or(String::new(), |rule| format!(" {DIM}({rule}){DIM:#}"));
        lines.push(format!("{BAD}{}{BAD:#}: {}{rule}", counts.join(", "), alike[0].reason));
        lines.push(format!("  to mend: {}", alike[0].remedy));
    }
    lines.extend(model.totals.iter().map(total));
    lines.extend(model.lateness.as_ref().and_then(lateness));
    lines.extend(model.notes.iter().cloned());
    lines.extend(model.skipped.iter().map(|reason| format!("{WARNING}skipped{WARNING:#}: {reason}")));
    let downstream = [("downstream", &model.downstream.models), ("exposures", &model.downstream.exposures)];
    for (label, names) in downstream.into_iter().filter(|(_, names)| model.wrong > 0 && !names.is_empty()) {
        let more =
            if names.len() > MOST_NAMED { format!(" and {} more", names.len() - MOST_NAMED) } else { String::new() };
        lines.push(format!("{label}: {}{more}", names[..names.len().min(MOST_NAMED)].join(", ")));
    }
    let body: String = lines.iter().map(|line| format!("  {line}\n")).collect();
    (!lines.is_empty()).then(|| format!("{BOLD}{}{BOLD:#} {DIM}{}{DIM:#}\n{body}", model.name, model.path))
}

pub(super) fn summary(models: &[Audited]) -> String {
    let number = |test: fn(&Audited) -> bool| models.iter().filter(|model| test(model)).count();
    let rows = count(models.iter().map(|model| model.wrong as usize).sum(), "row");
    let tallies = [
        (number(|model| model.wrong > 0), format!("wrong, in {rows}")),
        (number(|model| model.wrong == 0 && model.counts.is_some() && model.limited.is_none()), "right".to_owned()),
        (number(|model| model.wrong == 0 && model.limited.is_some()), "not compared".to_owned()),
        (number(|model| model.counts.is_none()), "not audited".to_owned()),
    ];
    let tallies = tallies.iter().filter(|(number, _)| *number > 0).map(|(number, words)| format!("{number} {words}"));
    format!("{}: {}.", count(models.len(), "table"), tallies.collect::<Vec<_>>().join("; "))
}

pub(super) fn total(Total { column, live, expected }: &Total) -> String {
    let plain = |amount: f64| format!("{:.4}", amount + 0.0).trim_end_matches('0').trim_end_matches('.').to_owned();
    let share = if *expected == 0.0 {
        String::new()
    } else {
        format!(" ({:+.1}%)", (live - expected) / expected.abs() * 100.0)
    };
    format!("`{column}` adds up to {}, and should to {}{share}", plain(*live), plain(*expected))
}

pub(super) fn lateness(lateness: &Lateness) -> Option<String> {
    let late = lateness.later_than.first().map_or(0, |step| step.rows);
    let start = match &lateness.arrival {
        Some(_) if late == 0 => return None,
        Some(column) => format!("by `{column}`, {late} of {} came late", count(lateness.rows? as usize, "row")),
        None => "no column tells when a row arrived".to_owned(),
    };
    let at_most = if lateness.arrival.is_some() { "" } else { "at most " };
    let reads = count(lateness.rows_read as usize, "row");
    Some(format!(
        "{start}; a lookback of {at_most}{} would have caught the late ones, and reads {reads} a run",
        lateness.window.as_ref()?
    ))
}

/// What a reader needs in order to judge the counts.
pub(super) fn notes(model: &Audited, counted: &Counted, job: &Job) -> Vec<String> {
    let (key, rows) = (job.plan.key.join("`, `"), |rows: u64| count(rows as usize, "row"));
    let shared = model.key.as_ref().and_then(|found| {
        let columns = found.differing_columns.join("`, `");
        match found.rows_of_a_key {
            RowsOfAKey::Unique | RowsOfAKey::Copies => None,
            _ if job.plan.grain == Grain::Groups => {
                Some(format!("rows that share `{key}` differ in `{columns}`, and are compared as a group"))
            }
            RowsOfAKey::Versions => {
                Some(format!("rows that share `{key}` differ in `{columns}`, and are taken for versions of one row"))
            }
            RowsOfAKey::Different => {
                Some(format!("rows of one time share `{key}` and differ in `{columns}`, so the key may lack a column"))
            }
        }
    });
    let null_keys = model.counts.map_or(0, |counts| counts.null_keys);
    let kept = model.historical + if job.plan.keeps_history { counted.lost() } else { 0 };
    let notes = [
        (null_keys > 0, format!("the key has a NULL in {}", rows(null_keys))),
        (model.future_rows > 0, format!("the watermark lies in the future in {}", rows(model.future_rows))),
        (model.pending > 0, format!("{} pending, for the next run to load", rows(model.pending))),
        (kept > 0, format!("{} kept as history, which a full refresh would lose", rows(kept))),
        (counted.lacks_key, format!("the table has no `{key}` yet, so whole rows are compared")),
        (
            !counted.has_marks && counted.limit.is_none() && counted.mendable() > 0,
            "the table has no watermark column, so rows that arrived since its last run count as wrong".to_owned(),
        ),
    ];
    let divergence = job.traits.as_ref().and_then(|traits| traits.divergence.as_ref()).filter(|_| model.wrong > 0);
    let notes = notes.into_iter().filter_map(|(holds, note)| holds.then_some(note));
    (shared.into_iter().chain(notes))
        .chain(divergence.map(|why| format!("it may be meant to differ from a full refresh: {why}")))
        .chain(counted.limit.iter().map(|reason| format!("not compared with its query: {reason}")))
        .collect()
}

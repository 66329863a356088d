//! A pull request's description. It lies between two comments, so that what people write around it is kept.
//!
//! What a reviewer must read fits one screen. All else is folded.

use super::batches::{Batch, Fixable};
use super::graph::downstream;
use super::lineage::Lineage;
use super::stamp::digest;
use crate::project::FACTS_FILE;
use crate::report::markdown_text::{cell, code, fence, message};
use crate::report::{achievements, assumptions, change_for, count, leaves_duplicates, rereads, some_of};
use crate::run::{Achievement, ModelReport, Report, Reported};
use std::collections::BTreeSet;

const START: &str = "<!-- dbt-idem:start";
const END: &str = "<!-- dbt-idem:end -->";
/// GitHub takes 65,536 characters, which is the least of the forges. The rest is room for people's notes.
const MOST_BYTES: usize = 60_000;
/// How many models the opening comment has room for.
const MOST_RECORDED: usize = 4_000;
const MOST_HELD: usize = 20;
/// So many models, and so many assumptions, are shown before the folds.
const MOST_ROWS: usize = 20;
const MOST_ASSUMED: usize = 6;
const NAMED: usize = 3;
const TABLE: &str = "| Model | Key | Fixes | Still left |\n|---|---|---|---|\n";

/// `restate` gives a message with its paths as git names them.
pub fn describe(batch: &Batch, report: &Report, lineage: &Lineage, restate: impl Fn(&str) -> String) -> String {
    let models: Vec<&Fixable> = batch.models().collect();
    let digests: Vec<String> = models.iter().take(MOST_RECORDED).map(|model| digest(&model.path)).collect();
    let say = |text: &str| message(&restate(text));
    let mut rows: Vec<String> = models.iter().map(|model| row(model.report)).collect();
    let more_rows = rows.split_off(rows.len().min(MOST_ROWS));
    let mut assumed = shared(&models, assumptions, |text, whom| format!("- [ ] {}{whom}.\n", say(text)));
    let more_assumed = assumed.split_off(assumed.len().min(MOST_ASSUMED));
    assumed
        .extend((!more_assumed.is_empty()).then(|| format!("- [ ] And {} more, folded below.\n", more_assumed.len())));
    let section = |heading: &str, lines: Vec<String>| match lines.is_empty() {
        true => String::new(),
        false => format!("\n### {heading}\n\n{}", lines.concat()),
    };
    let mut out = format!("{START} {} -->\n{}\n{TABLE}{}", digests.join(" "), introduction(&models), rows.concat());
    out += &section("Wrong rows at the last audit", observed(&models));
    out += &section("Confirm before merging", assumed);
    out += &section("Cost", cost(&models));
    out += &section("Deploying", deploying(&models));

    let paths: Vec<_> = models.iter().map(|model| model.report.source.path.as_path()).collect();
    let more_models = count(more_rows.len(), "more model");
    // Each fold takes what fits of its parts, from a share of the room that is left.
    for (summary, head, parts, share) in [
        ("Reverting", "", reverting(&models), 1),
        ("More to confirm", "", more_assumed, 3),
        (&*more_models, TABLE, more_rows, 3),
        ("Models downstream", "", vec![downstream(&paths, lineage)], 3),
        ("What was held back", "", held_back(&models, report, &say), 4),
        ("What was wrong, and what changed", "", defects(&models, &say), 2),
        ("Counting old duplicates", "", models.iter().filter_map(|model| duplicates(model.report, &say)).collect(), 1),
    ] {
        let room = MOST_BYTES.saturating_sub(out.len()) / share;
        out += &fold(summary, head, &parts, room);
    }
    out + END
}

fn fold(summary: &str, head: &str, parts: &[String], room: usize) -> String {
    let mut used = 0;
    let fits = |part: &&String| {
        used += part.len();
        used <= room
    };
    let shown: Vec<&str> = parts.iter().take_while(fits).map(String::as_str).collect();
    let more = match parts.len() - shown.len() {
        0 => String::new(),
        left => format!("\nThere is no room here for {left} more; see the commits, or `dbt-idem explain MODEL`.\n"),
    };
    let folded = format!("\n<details><summary>{summary}</summary>\n\n{head}{}{more}\n</details>\n", shown.concat());
    if parts.is_empty() { String::new() } else { folded }
}

/// The digests of the models that a description is of.
pub fn models_in(body: &str) -> Vec<String> {
    let list = body.split_once(START).and_then(|(_, rest)| rest.split_once("-->"));
    list.into_iter().flat_map(|(list, _)| list.split_whitespace()).map(str::to_owned).collect()
}

/// A pull request's body with a new description. Nothing if it has that one, or someone has written their own.
pub fn updated(body: &str, description: &str) -> Option<String> {
    let (start, end) = (body.find(START)?, body.rfind(END)? + END.len());
    // A browser sends CRLF.
    let is_same = body.get(start..end)?.replace("\r\n", "\n") == description;
    (!is_same).then(|| format!("{}{description}{}", &body[..start], &body[end..]))
}

fn introduction(models: &[&Fixable]) -> String {
    format!(
        "An incremental model should give the same table however many runs it took. This changes {}: {}. It can be \
         merged before or after any other `dbt-idem/` branch, and `dbt-idem migrate` keeps it up to date.\n",
        count(models.len(), "model"),
        achievements(models.iter().map(|model| model.report))
    )
}

fn row(model: &ModelReport) -> String {
    let rule = |finding: &Reported| match finding.is_fixed && finding.hold.is_some() {
        true => format!("{} (**unsafe**)", finding.rule),
        false => finding.rule.to_string(),
    };
    let rules = |findings: BTreeSet<String>| Vec::from_iter(findings).join(", ");
    let (fixed, left) = (rules(model.fixed().map(rule).collect()), rules(model.left().map(rule).collect()));
    let key = if model.unique_key.is_empty() { "none".to_owned() } else { code(&model.unique_key.join(", ")) };
    let new = model.fix.iter().flat_map(|fix| &fix.new_column).map(|column| format!(", now {}", code(column)));
    format!("| {} | {} | {fixed} | {left} |\n", cell(&code(&model.name)), cell(&(key + &new.collect::<String>())))
}

/// A line for each text that some models have, in the order of their first. `line` is also given which models those
/// are, in brackets, unless they are all.
fn shared(
    models: &[&Fixable],
    texts: impl Fn(&ModelReport) -> Vec<String>,
    line: impl Fn(&str, &str) -> String,
) -> Vec<String> {
    let mut owners = Vec::<(String, Vec<String>)>::new();
    for (model, text) in models.iter().flat_map(|model| texts(model.report).into_iter().map(move |text| (model, text)))
    {
        match owners.iter_mut().find(|(known, _)| *known == text) {
            Some((_, names)) => names.push(code(&model.report.name)),
            None => owners.push((text, vec![code(&model.report.name)])),
        }
    }
    owners.sort_by_key(|(text, _)| !text.starts_with(crate::report::UNSAFE));
    let whom = |names: &[String]| match names.len() == models.len() {
        true => String::new(),
        false => format!(" ({})", some_of(names, NAMED)),
    };
    owners.iter().map(|(text, names)| line(text, &whom(names))).collect()
}

/// From the facts file, the worst first.
fn observed(models: &[&Fixable]) -> Vec<String> {
    let line = |model: &&Fixable| {
        let seen = model.report.observed.as_ref()?;
        let since = seen.since.as_ref().map_or(String::new(), |day| format!(", compared since {}", code(day)));
        let line = format!(
            "- {}, of {}{since}: {}.\n",
            code(&model.report.name),
            count(seen.counts.rows as usize, "row"),
            seen.counts.faults()?
        );
        Some((
            std::cmp::Reverse(
                seen.counts.duplicates + [seen.counts.missing, seen.counts.stale].iter().flatten().sum::<u64>(),
            ),
            line,
        ))
    };
    let mut lines: Vec<_> = models.iter().filter_map(line).collect();
    lines.sort();
    let more = (lines.len() > MOST_ASSUMED)
        .then(|| format!("- And {} more; see `{FACTS_FILE}`.\n", lines.len() - MOST_ASSUMED));
    lines.into_iter().take(MOST_ASSUMED).map(|(_, line)| line).chain(more).collect()
}

fn cost(models: &[&Fixable]) -> Vec<String> {
    let read = |model: &ModelReport| Vec::from_iter(rereads(model));
    let mut lines = shared(models, read, |rows, whom| format!("- Each run re-reads {rows}{whom}.\n"));
    if models.iter().any(|model| model.fix.window.is_some()) {
        lines.push(
            "- To change a window, set `lookback` in the model's `meta.dbt_idem` on the base branch.\n".to_owned(),
        );
    }
    if models.iter().any(|model| model.fix.new_column.is_some()) {
        lines.push("- The first run rewrites every row once, to fill the new key column.\n".to_owned());
    }
    if lines.is_empty() && models.iter().any(|model| model.report.achievement() != Some(Achievement::FloorOnly)) {
        lines.push("- No run reads more rows than before.\n".to_owned());
    }
    lines
}

fn bullets<const N: usize>(lines: [(bool, &str); N]) -> Vec<String> {
    lines.iter().filter(|(applies, _)| *applies).map(|(_, line)| format!("- {line}\n")).collect()
}

fn deploying(models: &[&Fixable]) -> Vec<String> {
    let any = |test: fn(&Fixable) -> bool| models.iter().any(|model| test(model));
    bullets([
        (any(|model| model.fix.adds_package), "Run `dbt deps`, to install dbt_utils."),
        (true, "Run the models as usual. They need no full refresh."),
        (
            any(|model| model.fix.new_column.is_some()),
            "**The first run alters the tables**, in a `pre_hook`. If it is interrupted, the next run goes on.",
        ),
        (
            any(|model| model.report.achievement() != Some(Achievement::FloorOnly)),
            "Rows that are duplicated, missing or wrong today stay so, until `dbt-idem repair` or a full refresh.",
        ),
    ])
}

fn reverting(models: &[&Fixable]) -> Vec<String> {
    let adds_column = models.iter().any(|model| model.fix.new_column.is_some());
    bullets([
        (true, "Revert this pull request, or one model's commit."),
        (
            adds_column,
            "Then drop the new key column from each table. Keep the `backfill_surrogate_key` macro and dbt_utils while \
             any other model uses them.",
        ),
        (!adds_column, "No table's columns change, so there is nothing to undo in the warehouse."),
    ])
}

fn defects(models: &[&Fixable], say: &impl Fn(&str) -> String) -> Vec<String> {
    let told = |finding: &Reported| {
        format!("**{}**: {}. Change: {}", finding.rule, say(&finding.message), say(change_for(finding)))
    };
    shared(models, |model| model.fixed().map(told).collect(), |text, whom| format!("- {text}{whom}.\n"))
}

fn duplicates(model: &ModelReport, say: &impl Fn(&str) -> String) -> Option<String> {
    let explanation = model.explanation.as_ref().filter(|_| leaves_duplicates(model))?;
    let query = fence("sql", &explanation.duplicates_query.as_ref()?.replace('\n', " "));
    Some(format!(
        "{}: count them with `dbt show --inline`.\n{query}{}\n\n",
        code(&model.name),
        say(&explanation.removal(&model.name))
    ))
}

/// In the batch's models, and in those beside them that have no fix at all.
fn held_back(models: &[&Fixable], report: &Report, say: &impl Fn(&str) -> String) -> Vec<String> {
    let folders: BTreeSet<_> = models.iter().map(|model| model.report.source.path.parent()).collect();
    let beside =
        report.models.iter().filter(|model| model.fix.is_none() && folders.contains(&model.source.path.parent()));
    let lines = |model: &ModelReport| {
        let name = code(&model.name);
        let unanalysed =
            model.unanalysed.iter().map(|why| format!("- {name} was not analysed: {}.\n", say(&why.cause)));
        let held = model.left().map(|finding| {
            let why = finding.hold.as_ref().map_or(String::new(), |hold| {
                format!(" Not fixed, as {}. To release it: {}.", say(&hold.to_string()), say(hold.release()))
            });
            format!("- {name}, **{}**: {}.{why}\n", finding.rule, say(&finding.message))
        });
        unanalysed.chain(held).collect::<Vec<_>>()
    };
    let mut own: Vec<String> = models.iter().flat_map(|model| lines(model.report)).collect();
    let others: Vec<String> = beside.flat_map(lines).collect();
    own.extend(others.iter().take(MOST_HELD).cloned());
    own.extend(
        (others.len() > MOST_HELD).then(|| format!("- `dbt-idem check` lists {} more.\n", others.len() - MOST_HELD)),
    );
    own
}

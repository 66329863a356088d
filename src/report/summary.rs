//! The few lines that end `fix`.

use super::{BAD, BOLD, DIM, GOOD, WARNING, count, leaves_duplicates, rereads, some_of};
use crate::plan::{Grade, Rule, Severity};
use crate::run::{Achievement, ModelReport, Report};
use std::collections::{BTreeMap, BTreeSet};
use std::fmt::Write;

/// How many models or causes are named before "and N more".
const NAMED: usize = 3;
const CAUSES: usize = 8;

pub(super) fn none_incremental(report: &Report) -> String {
    match (report.models_seen, report.models_excluded) {
        (0, 0) => "No model is affected.".to_owned(),
        (0, excluded) => format!("Nothing to do: `exclude` leaves out {}.", count(excluded, "model")),
        (seen, _) => format!("No incremental model among {}.", count(seen, "model")),
    }
}

/// `2 cured, 1 improved with something left`
pub fn achievements<'m>(models: impl IntoIterator<Item = &'m ModelReport>) -> String {
    let mut counts = BTreeMap::<Achievement, usize>::new();
    models.into_iter().filter_map(ModelReport::achievement).for_each(|done| *counts.entry(done).or_default() += 1);
    let part = |(done, number): (Achievement, usize)| match done {
        Achievement::Cured => format!("{number} cured"),
        Achievement::Improved => format!("{number} improved with something left"),
        Achievement::FloorOnly => format!("{number} with only a floor for an empty table"),
    };
    counts.into_iter().map(part).collect::<Vec<_>>().join(", ")
}

/// With `is_verbose`, every model is named.
pub fn fix_summary(report: &Report, is_dry_run: bool, is_verbose: bool) -> String {
    let (mut out, most) = (String::new(), if is_verbose { usize::MAX } else { NAMED });
    let (total, fixed) = (count(report.models.len(), "incremental model"), report.fixes().count());
    _ = match (fixed, report.models.len()) {
        (_, 0) => writeln!(out, "{}", none_incremental(report)),
        (0, _)
            if report.models.iter().all(|model| model.left().next().is_none())
                && report.unanalysed().next().is_none() =>
        {
            writeln!(out, "{GOOD}Nothing to fix{GOOD:#} in {total}.")
        }
        (0, _) => writeln!(out, "{BOLD}No safe fix{BOLD:#} for any of {total}."),
        _ => {
            let (verb, done) = (if is_dry_run { "Would change" } else { "Changed" }, achievements(&report.models));
            writeln!(out, "{GOOD}{verb}{GOOD:#} {fixed} of {total}: {done}.")
        }
    };
    for rule in Rule::ALL {
        let models: Vec<&str> = report
            .findings()
            .filter(|(_, finding)| finding.rule == *rule && finding.is_fixed)
            .map(|(model, _)| model.name.as_str())
            .collect();
        if !models.is_empty() {
            _ = writeln!(out, "{:>5}  {rule:<18} {DIM}{}{DIM:#}", models.len(), some_of(&models, most));
        }
    }
    held_back(&mut out, report, most);
    not_analysed(&mut out, report, is_verbose);
    out.extend(super::check_summary::hidden(report).map(|line| format!("\n{line}")));
    next_steps(&mut out, report, is_dry_run, most);
    out
}

fn held_back(out: &mut String, report: &Report, most: usize) {
    let mut causes = BTreeMap::<_, Vec<&str>>::new();
    let mut held = BTreeSet::new();
    let is_told = |severity: Severity| most > NAMED || severity != Severity::Note;
    for (model, finding) in report.findings().filter(|(_, finding)| !finding.is_fixed && is_told(finding.severity)) {
        let Some(hold) = &finding.hold else { continue };
        let models = causes.entry((hold.heading(), hold.release(), finding.grade)).or_default();
        models.extend((models.last() != Some(&model.name.as_str())).then_some(model.name.as_str()));
        held.insert(&model.source.path);
    }
    if held.is_empty() {
        return;
    }
    _ = writeln!(out, "\n{WARNING}Held back{WARNING:#} in {}:", count(held.len(), "model"));
    let mut causes: Vec<_> = causes.into_iter().collect();
    causes.sort_by_key(|(_, models)| std::cmp::Reverse(models.len()));
    let shown = if most > NAMED { causes.len() } else { CAUSES };
    for ((heading, release, grade), models) in causes.iter().take(shown) {
        let grade = if *grade == Grade::Unsafe { " (unsafe fix)" } else { "" };
        _ = writeln!(
            out,
            "{:>5}  {heading}{grade}: {DIM}{}{DIM:#}\n       to release: {release}",
            models.len(),
            some_of(models, most)
        );
    }
    if causes.len() > shown {
        _ = writeln!(out, "       and {}; --verbose lists all", count(causes.len() - shown, "more cause"));
    }
}

fn not_analysed(out: &mut String, report: &Report, is_verbose: bool) {
    let mut causes = BTreeMap::<&str, Vec<String>>::new();
    report.unanalysed().for_each(|(model, unanalysed)| {
        causes.entry(&unanalysed.cause).or_default().push(model.place(unanalysed.offset))
    });
    if !causes.is_empty() {
        _ = writeln!(
            out,
            "\n{BAD}Not analysed{BAD:#}, and left as they are: {}",
            count(report.unanalysed().count(), "model")
        );
    }
    let mut causes: Vec<_> = causes.into_iter().collect();
    causes.sort_by(|a, b| b.1.len().cmp(&a.1.len()).then(a.1.cmp(&b.1)));
    let more = causes.len().saturating_sub(if is_verbose { usize::MAX } else { CAUSES });
    for (cause, places) in &causes[..causes.len() - more] {
        _ = writeln!(out, "  {}: {cause}", some_of(places, if is_verbose { usize::MAX } else { NAMED }));
    }
    out.extend((more > 0).then(|| format!("  and {}; --verbose lists all\n", count(more, "more cause"))));
}

fn next_steps(out: &mut String, report: &Report, is_dry_run: bool, most: usize) {
    let mut steps = Vec::new();
    let names = |test: &dyn Fn(&ModelReport) -> bool| {
        report.models.iter().filter(|model| test(model)).map(|model| model.name.as_str()).collect::<Vec<_>>()
    };
    if is_dry_run && report.fixes().next().is_some() {
        steps.push("Run again without --dry-run to write these changes.".to_owned());
    }
    if report.fixes().any(|fix| fix.adds_package) {
        steps.push("Run `dbt deps`, to install dbt_utils.".to_owned());
    }
    let mut costs = BTreeMap::<String, usize>::new();
    report.models.iter().filter_map(rereads).for_each(|rows| *costs.entry(rows).or_default() += 1);
    steps.extend(
        costs.iter().map(|(rows, models)| format!("Each run of {} will re-read {rows}.", count(*models, "model"))),
    );
    if report.fixes().any(|fix| fix.window.is_some()) {
        steps.push("Re-reading costs; --lookback sets the window.".to_owned());
    }
    let rekeyed = names(&|model| model.fix.as_ref().is_some_and(|fix| fix.new_column.is_some()));
    if !rekeyed.is_empty() {
        steps.push(format!(
            "The next run adds a key column to {} and fills it, once. To revert, drop that column too.",
            some_of(&rekeyed, most)
        ));
    }
    if report.models.iter().any(leaves_duplicates) {
        steps.push(
            "Duplicates that are in a table already stay; `dbt-idem audit` counts them, and `dbt-idem repair` removes them."
                .to_owned(),
        );
    }
    if report.models.iter().any(|model| model.left().next().is_some()) {
        steps.push("`dbt-idem check` gives the evidence for each fix that is held back.".to_owned());
    }
    let risky = names(&|model| model.left().any(|finding| finding.grade == Grade::Unsafe));
    if !risky.is_empty() {
        let risky = count(risky.len(), "model");
        steps.push(format!("`dbt-idem fix --interactive` asks what it takes to fix more in {risky}."));
    }
    if !steps.is_empty() {
        _ = writeln!(out, "\n{BOLD}Next:{BOLD:#}\n  {}", steps.join("\n  "));
    }
}

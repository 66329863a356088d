//! The few lines that end `fix` and `check`.

use super::{BAD, BOLD, DIM, GOOD, WARNING, count, leaves_duplicates};
use crate::plan::{Grade, Rule};
use crate::run::{ModelReport, Report};
use std::collections::{BTreeMap, BTreeSet};
use std::fmt::Write;

/// How many models or causes are named before "and N more".
const NAMED: usize = 3;
const CAUSES: usize = 8;

fn some_of<T: AsRef<str>>(names: &[T], most: usize) -> String {
    let named = names.iter().take(most).map(AsRef::as_ref).collect::<Vec<_>>().join(", ");
    if names.len() > most { format!("{named} and {} more", names.len() - most) } else { named }
}

fn none_incremental(report: &Report) -> String {
    match (report.models_seen, report.models_excluded) {
        (0, 0) => "No model is affected.".to_owned(),
        (0, excluded) => format!("Nothing to do: `exclude` leaves out {}.", count(excluded, "model")),
        (seen, _) => format!("No incremental model among {}.", count(seen, "model")),
    }
}

/// With `is_verbose`, every model is named.
pub fn fix_summary(report: &Report, is_dry_run: bool, is_verbose: bool) -> String {
    let (mut out, most) = (String::new(), if is_verbose { usize::MAX } else { NAMED });
    let (total, fixed) = (count(report.models.len(), "incremental model"), report.fixes().count());
    _ = match (fixed, report.models.len()) {
        (_, 0) => writeln!(out, "{}", none_incremental(report)),
        (0, _) if report.findings().next().is_none() && report.unanalysed().next().is_none() => {
            writeln!(out, "{GOOD}Nothing to fix{GOOD:#} in {total}.")
        }
        (0, _) => writeln!(out, "{BOLD}No safe fix{BOLD:#} for any of {total}."),
        _ => writeln!(out, "{GOOD}{}{GOOD:#} {fixed} of {total}:", if is_dry_run { "Would fix" } else { "Fixed" }),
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
    next_steps(&mut out, report, is_dry_run, most);
    out
}

fn held_back(out: &mut String, report: &Report, most: usize) {
    let mut causes = BTreeMap::<_, Vec<&str>>::new();
    let mut held = BTreeSet::new();
    for (model, finding) in report.findings().filter(|(_, finding)| !finding.is_fixed) {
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
        _ = writeln!(out, "       and {} more; --verbose lists all", count(causes.len() - shown, "cause"));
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
    for (cause, places) in causes {
        _ = writeln!(out, "  {}: {cause}", some_of(&places, if is_verbose { usize::MAX } else { NAMED }));
    }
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
    for window in report.fixes().filter_map(|fix| fix.window).collect::<BTreeSet<_>>() {
        let models = names(&|model| model.fix.as_ref().is_some_and(|fix| fix.window == Some(window)));
        steps.push(format!(
            "Each run of {} will read {window} of rows again, which costs; --lookback sets the window.",
            count(models.len(), "model")
        ));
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
            "Duplicates that are in a table already stay; `dbt-idem explain MODEL` says how to count and remove them."
                .to_owned(),
        );
    }
    if report.findings().any(|(_, finding)| !finding.is_fixed) {
        let risky =
            names(&|model| model.findings.iter().any(|finding| finding.grade == Grade::Unsafe && !finding.is_fixed))
                .len();
        let also = if risky > 0 {
            format!(", and --unsafe-fixes fixes more in {}", count(risky, "model"))
        } else {
            String::new()
        };
        steps.push(format!("`dbt-idem check` gives the evidence for each fix that is held back{also}."));
    }
    if !steps.is_empty() {
        _ = writeln!(out, "\n{BOLD}Next:{BOLD:#}\n  {}", steps.join("\n  "));
    }
}

pub fn check_summary(report: &Report) -> String {
    let graded = |grade| report.findings().filter(|(_, finding)| finding.grade == grade).count();
    let (total, unanalysed) = (count(report.models.len(), "incremental model"), report.unanalysed().count());
    let with_findings = report.models.iter().filter(|model| !model.findings.is_empty()).count();
    let mut out = match (report.findings().count(), unanalysed) {
        _ if report.models.is_empty() => none_incremental(report) + "\n",
        (0, 0) => format!("{GOOD}No findings{GOOD:#} in {total}.\n"),
        (0, _) => format!(
            "No findings in the {} that could be analysed.\n",
            count(report.models.len() - unanalysed, "incremental model")
        ),
        (findings, _) => format!(
            "{BOLD}{}{BOLD:#} in {with_findings} of {total}: {} with a safe fix (`dbt-idem fix`), {} with an unsafe one, {} with none.\n",
            count(findings, "finding"),
            graded(Grade::Safe),
            graded(Grade::Unsafe),
            graded(Grade::None)
        ),
    };
    if unanalysed > 0 {
        _ = writeln!(out, "{BAD}{} could not be analysed.{BAD:#}", count(unanalysed, "model"));
    }
    out
}

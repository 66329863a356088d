//! What a migration prints: a table of its branches, and a few lines on the whole.

use super::{Outcome, Row};
use crate::report::{BOLD, DIM, WARNING, achievements, count};
use crate::run::Report;
use std::fmt::Write;

pub(super) fn not_fixed(report: &Report) -> String {
    let held = report.models.iter().filter(|model| model.left().next().is_some()).count();
    let parts = [(held, "Fixes are held back in"), (report.unanalysed().count(), "Could not analyse")];
    let line = |(number, what): &(usize, &str)| {
        format!("{WARNING}{what} {}{WARNING:#}; `dbt-idem check` says why.\n", count(*number, "model"))
    };
    let done = report.fixes().next().map(|_| format!("Of the models: {}.\n", achievements(&report.models)));
    done.into_iter().chain(parts.iter().filter(|(number, _)| *number > 0).map(line)).collect()
}

impl Outcome {
    /// With `is_verbose`, each branch's pull request follows.
    pub fn table(&self, is_verbose: bool) -> String {
        let cells = |row: &Row| {
            let state = [row.state.join(", "), row.url.clone()].join("  ");
            [row.branch.clone(), row.models.to_string(), row.rules.clone(), state.trim_end().to_owned()]
        };
        let heading = (!self.rows.is_empty()).then(|| ["Branch", "Models", "Fixes", "State"].map(str::to_owned));
        let lines: Vec<[String; 4]> = heading.into_iter().chain(self.rows.iter().map(cells)).collect();
        let [a, b, c] =
            [0, 1, 2].map(|column| lines.iter().map(|line| line[column].chars().count()).max().unwrap_or(0));
        let mut out = String::new();
        for (place, [branch, models, rules, state]) in lines.iter().enumerate() {
            let (all, quiet) = if place == 0 { (BOLD, anstyle::Style::new()) } else { (anstyle::Style::new(), DIM) };
            _ = writeln!(out, "{all}{branch:a$}  {models:>b$}  {quiet}{rules:c$}{quiet:#}  {state}{all:#}");
        }
        for row in self.rows.iter().filter(|row| is_verbose && !row.pull_request.is_empty()) {
            _ = writeln!(out, "\n{BOLD}{}{BOLD:#}\n{}", row.branch, row.pull_request);
        }
        out
    }

    pub fn summary(&self) -> String {
        let (models, branches) =
            (self.rows.iter().map(|row| row.models).sum(), self.rows.iter().filter(|row| row.models > 0).count());
        let whole = match branches {
            0 => format!("{BOLD}No fix to make{BOLD:#} on {}.", self.base),
            1 => format!("{BOLD}{} in 1 branch{BOLD:#}, on {}.", count(models, "model"), self.base),
            _ => format!("{BOLD}{models} models in {branches} branches{BOLD:#}, on {}.", self.base),
        };
        format!("{}{whole}\n{}", if self.rows.is_empty() { "" } else { "\n" }, self.not_fixed)
    }
}

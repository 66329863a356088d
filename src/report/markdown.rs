//! Findings and their fixes in Markdown, for a job's summary or a pull request.

use super::markdown_text::{code, fence, message};
use super::{Diagnostic, by_model, count, diff_of, leaves_duplicates, repository_path, rereads};
use crate::plan::{Grade, Severity};
use crate::run::{self, ModelReport, NOT_ANALYSED, Report, UNDECIDED};
use std::fmt::Write;

/// What the closing lines may need.
const RESERVE: usize = 400;

pub struct Markdown<'m> {
    pub report: &'m Report,
    /// The flags that make `fix` plan as this run did, each with a space before it.
    pub flags: &'m str,
}

/// A word that a shell takes as it is.
pub fn shell_word(word: &str) -> String {
    match !word.is_empty() && word.chars().all(|c| c.is_alphanumeric() || "-_./,:+".contains(c)) {
        true => word.to_owned(),
        false => format!("'{}'", word.replace('\'', r"'\''")),
    }
}

/// A shell's word that selects a model in dbt, which reads spaces and signs as syntax even in quotes.
pub fn selector_word(name: &str) -> String {
    let is_plain =
        |(place, c): &(usize, char)| c.is_alphanumeric() || *c == '_' || *place > 0 && matches!(c, '.' | '-');
    shell_word(&name.char_indices().map(|at| if is_plain(&at) { at.1 } else { '?' }).collect::<String>())
}

impl Markdown<'_> {
    /// At most `limit` bytes. A model whose fix is `suggested` on its lines gets one line, as do those that do not fit.
    pub fn summary(&self, found: &[Diagnostic], suggested: &[&str], limit: usize) -> String {
        let findings: Vec<Diagnostic> = found.iter().filter(|found| !found.is_open()).copied().collect();
        let of =
            |severity: Severity| (findings.iter().filter(|found| found.severity == severity).count(), severity.name());
        let counts = [Severity::Error, Severity::Warning, Severity::Note].map(of);
        let counts: Vec<String> =
            counts.iter().filter(|(number, _)| *number > 0).map(|(n, noun)| count(*n, noun)).collect();
        let mut out = match by_model(&findings).count() {
            0 => "### dbt-idem: no findings".to_owned(),
            models => format!("### dbt-idem: {} in {}", counts.join(", "), count(models, "model")),
        };
        for (code, words) in [(UNDECIDED, UNDECIDED), (NOT_ANALYSED, "not analysed")] {
            let models = found.iter().filter(|found| found.code == code).count();
            out.extend((models > 0).then(|| format!("; {} {words}", count(models, "model"))));
        }
        out.push('\n');
        let mut models: Vec<&[Diagnostic]> = by_model(found).collect();
        models.sort_by_key(|found| found.iter().map(Diagnostic::rank).min());
        let (mut sections, mut lines, mut left_out) = (String::new(), Vec::new(), 0);
        for found in models {
            let is_suggested = suggested.contains(&found[0].path().as_str());
            let room = (limit / 2).saturating_sub(sections.len());
            match (!is_suggested && room > 0).then(|| self.section(found)).filter(|section| section.len() <= room) {
                Some(section) => sections.push_str(&section),
                None => lines.push(Self::line(found, is_suggested)),
            }
        }
        out.push_str(&sections);
        if !lines.is_empty() {
            out.push_str(if sections.is_empty() { "\n" } else { "\n#### Other models\n\n" });
            let command = code(&format!("dbt-idem fix PATH{}", self.flags));
            _ = writeln!(out, "At the top of the repository, {command} applies a model's safe fix.\n");
        }
        for line in lines {
            if out.len() + line.len() + RESERVE <= limit { out.push_str(&line) } else { left_out += 1 }
        }
        if left_out > 0 {
            _ = writeln!(out, "\nAnd {}; `dbt-idem check` lists them all.", count(left_out, "more model"));
        }
        out
    }

    fn line(found: &[Diagnostic], is_suggested: bool) -> String {
        let (fixed, others): (Vec<&Diagnostic>, _) = found.iter().partition(|found| found.grade() == Grade::Safe);
        let groups =
            [(fixed, if is_suggested { "fix suggested on its lines" } else { "safe fix" }), (others, "no safe fix")];
        let groups = groups.iter().filter(|(found, _)| !found.is_empty()).map(|(found, label)| {
            format!("{} ({label})", found.iter().map(|found| found.code).collect::<Vec<_>>().join(", "))
        });
        format!("- {}: {}\n", code(&found[0].path()), groups.collect::<Vec<_>>().join("; "))
    }

    fn section(&self, found: &[Diagnostic]) -> String {
        let model = found[0].model;
        let mut out =
            format!("\n#### {} is {}\n\n{}", code(&model.name), model.verdict.name(), Self::findings(found, true));
        if found.iter().any(|found| found.carries_fix) {
            let changes = run::changes(self.tied_to(model).iter().filter_map(|model| model.fix.as_ref()));
            let diff = |change: &run::Change| diff_of(change, &repository_path(&change.before.path), false);
            let diff = changes.iter().flatten().map(diff).collect::<String>().replace('\r', "");
            _ = write!(out, "\n{}\n<details><summary>The fix</summary>\n\n", self.how_to_fix(model));
            _ = write!(out, "{}\n</details>\n{}", fence("diff", &diff), Self::effects(model));
        }
        out
    }

    /// A list of one model's findings.
    pub fn findings(found: &[Diagnostic], with_places: bool) -> String {
        let mut out = String::new();
        for found in found {
            let place = format!(" at {}", code(&format!("{}:{}", found.path(), found.span()[0].0)));
            let place = if with_places { place.as_str() } else { "" };
            let severity = if found.is_open() { String::new() } else { format!(" ({})", found.severity.name()) };
            _ = writeln!(out, "- **{}**{severity}{place}: {}", found.code, message(found.message));
            for (label, note) in found.notes() {
                _ = writeln!(
                    out,
                    "  - {label}: {}",
                    if label == "fix" { "safe, see below".to_owned() } else { message(&note) }
                );
            }
        }
        out
    }

    pub fn how_to_fix(&self, model: &ModelReport) -> String {
        format!("To apply the fix, run this at the top of the repository:\n\n{}", fence("sh", &self.command(model)))
    }

    fn command(&self, model: &ModelReport) -> String {
        let path = repository_path(&model.source.path).replace(char::is_control, "?");
        let path = if path.starts_with('-') { format!("./{path}") } else { path };
        format!("dbt-idem fix {}{}", shell_word(&path), self.flags)
    }

    /// A paragraph on what the fix costs and needs, if there is anything to say.
    pub fn effects(model: &ModelReport) -> String {
        let Some(fix) = &model.fix else { return String::new() };
        let explain = code(&format!("dbt-idem explain {}", selector_word(&model.name)));
        let effects = [
            rereads(model).map(|rows| format!("Each run will re-read {rows}.")),
            fix.new_column.as_deref().map(|column| format!("The next run adds and fills the column {}.", code(column))),
            fix.adds_package.then(|| "Run `dbt deps` afterwards.".to_owned()),
            leaves_duplicates(model)
                .then(|| format!("Duplicates that are in the table stay; {explain} says how to remove them.")),
        ];
        let effects: Vec<String> = effects.into_iter().flatten().collect();
        if effects.is_empty() { String::new() } else { format!("\n{}\n", effects.join(" ")) }
    }

    /// The model, and all whose fixes go with its own because they edit the same macros.
    fn tied_to<'s>(&'s self, model: &'s ModelReport) -> Vec<&'s ModelReport> {
        let editors = self.report.models.iter().filter(|other| !other.edited_macros().is_empty()).collect();
        let mut groups = crate::run::tie::<&ModelReport, _>(editors, |other| other.edited_macros()).into_iter();
        groups.find(|group| group.iter().any(|other| other.source.path == model.source.path)).unwrap_or(vec![model])
    }
}

//! `dbt-idem fix --interactive`: asks until no question is left, and then `fix` goes on as usual.

use super::Output;
use crate::edit::FileEdits;
use crate::error::{Error, Result};
use crate::jinja::string_literal;
use crate::plan::Cause;
use crate::questions::{Asked, Question, Setting, questions, record};
use crate::report::{BOLD, DIM, count, some_of};
use crate::run::{self, Fix, ModelReport, Options, Report, Reported};
use crate::temporary::uninterrupted;
use std::collections::BTreeMap;
use std::io::{self, IsTerminal};

const NAMED: usize = 5;

type Waiting<'r> = [(&'r ModelReport, &'r Reported)];

struct Interview<'i> {
    output: &'i Output,
    /// The same models with their unsafe fixes, to show.
    bold: Report,
    has_quit: bool,
}

pub fn interview(options: &Options, output: &Output) -> Result<()> {
    if !io::stdin().is_terminal() {
        return Err(Error::new("--interactive needs a terminal")
            .with_help("`dbt-idem check` names the setting or the test that releases each fix"));
    }
    let (options, mut asked) = (Options { formatter: None, is_last: false, ..options.clone() }, Asked::new());
    loop {
        let report = run::examine(&options)?;
        output.warn(if asked.is_empty() { &report.warnings } else { &[] });
        let open = questions(&report, &asked);
        if open.is_empty() {
            return Ok(());
        }
        let bold = run::examine(&Options { unsafe_fixes: true, ..options.clone() })?;
        let mut interview = Interview { output, bold, has_quit: false };
        for (place, question) in open.iter().enumerate() {
            output.styled(&format!("\n{BOLD}Question {} of {}{BOLD:#}\n", place + 1, open.len()))?;
            interview.ask(question, &question.models)?;
            asked.extend(question.models.iter().map(|(model, _)| (model.source.path.clone(), question.setting)));
            if interview.has_quit {
                return Ok(());
            }
        }
    }
}

impl Interview<'_> {
    fn ask(&mut self, question: &Question, models: &Waiting) -> Result<()> {
        self.show_fixes(&models[..1])?;
        self.output.styled(&doubts(models))?;
        let answers = if question.setting == Setting::OrderBy {
            "column names, such as updated_at, version"
        } else {
            "y yes, n no"
        };
        let for_several = if models.len() > 1 { ", d all diffs, e each model apart" } else { "" };
        loop {
            self.output
                .styled(&format!("{BOLD}{}{BOLD:#}\n[{answers}, s skip{for_several}, q quit] ", question.text))?;
            let mut line = String::new();
            let length =
                io::stdin().read_line(&mut line).map_err(|error| Error::new(format!("cannot read: {error}")))?;
            let value = match (line.trim().to_lowercase().as_str(), question.setting) {
                (word, _) if length == 0 || matches!(word, "q" | "quit") => {
                    self.has_quit = true;
                    return Ok(());
                }
                ("s" | "skip", _) => return Ok(()),
                ("d", _) => self.show_fixes(models).map(|()| None)?,
                ("e", _) => {
                    return models
                        .chunks(1)
                        .try_for_each(|one| if self.has_quit { Ok(()) } else { self.ask(question, one) });
                }
                ("y" | "yes", Setting::Fact(_)) => Some("true".to_owned()),
                ("n" | "no", Setting::Fact(_)) => Some("false".to_owned()),
                ("y" | "yes" | "n" | "no", Setting::OrderBy) | (_, Setting::Fact(_)) => None,
                (_, Setting::OrderBy) => list_of_columns(&line),
            };
            if let Some(value) = value {
                return self.save(models, question.setting.key(), &value);
            }
        }
    }

    fn show_fixes(&self, models: &Waiting) -> Result<()> {
        let is_asked = |bold: &&ModelReport| models.iter().any(|(model, _)| model.source.path == bold.source.path);
        let models = self.bold.models.iter().filter(is_asked).cloned().collect();
        self.output.styled("\n").and_then(|()| self.output.diff(&Report { models, ..Report::default() }))
    }

    /// At once, so that the answer lasts even if the command is interrupted.
    fn save(&self, models: &Waiting, key: &str, value: &str) -> Result<()> {
        let answered = |(model, _): &(&ModelReport, _)| {
            let edits = vec![record(&model.source.text, key, value)];
            let files = vec![FileEdits { file: model.source.clone(), is_new: false, edits }];
            ModelReport { fix: Some(Fix { files, ..Fix::default() }), ..(*model).clone() }
        };
        let mut report = Report { models: models.iter().map(answered).collect(), ..Report::default() };
        let top =
            |model: &ModelReport| crate::project::repository_root(&model.project).unwrap_or(&model.project).to_owned();
        for model in &mut report.models {
            if !crate::source::real_path(&model.source.path).starts_with(top(model)) {
                model.hold_back(Cause::Unwritable, "it is outside the repository");
            }
        }
        uninterrupted(|| run::write(&mut report))?.iter().for_each(|error| self.output.error(error));
        let saved = count(report.fixes().count(), "model");
        self.output.styled(&format!("Recorded `{key}: {value}` in the `meta` of {saved}.\n"))
    }
}

/// What is wrong with the models, and why each fix is in doubt.
fn doubts(models: &Waiting) -> String {
    let mut reasons = BTreeMap::<String, Vec<&str>>::new();
    for (model, finding) in models {
        let reason = finding.hold.as_ref().map(ToString::to_string).unwrap_or_default();
        reasons.entry(reason).or_default().push(&model.name);
    }
    let (first, finding) = models[0];
    let mut out = format!("\n{}: {}[{}]: {}\n", first.name, finding.severity.name(), finding.rule, finding.message);
    out += &format!("The fix is unsafe in {}:\n", count(models.len(), "model"));
    for (reason, names) in reasons {
        out += &format!("  {reason}\n    {DIM}{}{DIM:#}\n", some_of(&names, NAMED));
    }
    out
}

/// As a Jinja list. Nothing unless all are plain names.
fn list_of_columns(line: &str) -> Option<String> {
    let names: Vec<&str> =
        line.split(|c: char| c == ',' || c.is_whitespace()).filter(|name| !name.is_empty()).collect();
    let is_plain =
        |name: &&str| name.chars().all(|c| c.is_alphanumeric() || c == '_') && !["asc", "desc"].contains(name);
    let literals: Vec<String> = names.iter().map(|name| string_literal(name, '\'')).collect();
    (!names.is_empty() && names.iter().all(is_plain)).then(|| format!("[{}]", literals.join(", ")))
}

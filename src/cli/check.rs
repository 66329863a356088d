//! `dbt-idem check`

use super::shared::Shared;
use super::{Output, Status};
use crate::error::Result;
use crate::plan::Grade;
use crate::report::{self, Diagnostic, Markdown, count};
use crate::run::{self, Baseline, NOT_ANALYSED, Report};
use std::path::PathBuf;

const EXAMPLES: &str = "\
Examples:
  dbt-idem check
  dbt-idem check models/orders.sql --rules missing-dedup
  dbt-idem check --changed-since origin/main --format github
  dbt-idem check --write-baseline dbt-idem-baseline.json";

/// Report what keeps each model from being idempotent
#[derive(clap::Args)]
#[command(after_help = EXAMPLES)]
pub struct Arguments {
    /// Model, macro or YAML files, folders, projects, or a repository of projects [default: .]
    #[arg(value_name = "PATH")]
    paths: Vec<PathBuf>,
    /// How to print the findings
    #[arg(long, value_enum, default_value_t)]
    format: Format,
    /// What makes the exit status 1
    #[arg(long, value_enum, value_name = "WHAT", default_value_t)]
    fail_on: FailOn,
    /// Count the findings of each rule, in place of listing them
    #[arg(long)]
    statistics: bool,
    /// Leave out the findings that this file lists
    #[arg(long, value_name = "FILE")]
    baseline: Option<PathBuf>,
    /// List today's findings in this file, for --baseline
    #[arg(long, value_name = "FILE", conflicts_with_all = ["baseline", "format", "statistics"])]
    write_baseline: Option<PathBuf>,
    #[command(flatten)]
    shared: Shared,
}

#[derive(Clone, Copy, Default, PartialEq, Eq, clap::ValueEnum)]
enum Format {
    #[default]
    Text,
    Concise,
    Json,
    Sarif,
    Github,
    Gitlab,
    Rdjson,
    Markdown,
}

#[derive(Clone, Copy, Default, clap::ValueEnum)]
enum FailOn {
    /// A finding with a safe fix
    Fixable,
    /// Any finding
    #[default]
    Any,
    /// Any finding, or a model that could not be analysed
    Unanalysed,
}

pub fn run(arguments: Arguments, output: &Output) -> Result<Status> {
    let options = arguments.shared.options(arguments.paths.clone())?;
    if let Some(path) = &arguments.write_baseline {
        let entries = Baseline::read_or_new(path)?.write(&run::examine(&options)?, &options)?;
        output.note(&format!("Wrote {} to {}.\n", count(entries, "finding"), path.display()));
        return Ok(Status::Done);
    }
    let baseline = arguments.baseline.as_deref().map(Baseline::read).transpose()?;
    let mut report = run::examine(&run::Options { is_last: true, ..options.clone() })?;
    output.warn(&report.warnings);
    let hidden = baseline.as_ref().map_or(0, |baseline| baseline.hide(&mut report));
    let mut found = report::diagnostics(&report);
    found.retain(|found| !baseline.as_ref().is_some_and(|baseline| baseline.lists(found.model, found.code)));

    print(&arguments, &report, &found, output)?;
    if hidden > 0 {
        output.note(&format!("The baseline hides {}.\n", count(hidden, "finding")));
    }
    let fails = |found: &Diagnostic| match arguments.fail_on {
        FailOn::Fixable => found.grade() == Grade::Safe,
        FailOn::Any => found.code != NOT_ANALYSED,
        FailOn::Unanalysed => true,
    };
    Ok(if found.iter().any(fails) { Status::Found } else { Status::Done })
}

fn print(arguments: &Arguments, report: &Report, found: &[Diagnostic], output: &Output) -> Result<()> {
    let is_for_people = matches!(arguments.format, Format::Text | Format::Concise);
    let comments: Vec<Diagnostic> =
        found.iter().filter(|found| found.finding.is_none() && found.code != NOT_ANALYSED).copied().collect();
    match arguments.format {
        _ if arguments.statistics && is_for_people => output.styled(&report::statistics(found)),
        Format::Text => output.styled(&(report::text(report) + &report::concise(&comments))),
        Format::Concise => output.styled(&report::concise(found)),
        Format::Json => output.exact(&report::json(report)).map(|()| output.note(&report::concise(&comments))),
        Format::Sarif => output.exact(&report::sarif(found)),
        Format::Github => output.exact(&report::github(found)),
        Format::Gitlab => output.exact(&report::gitlab(found)),
        Format::Rdjson => output.exact(&report::rdjson(found)),
        Format::Markdown => {
            output.exact(&Markdown { report, flags: &arguments.shared.flags_for_fix() }.summary(found, &[], usize::MAX))
        }
    }?;
    if arguments.statistics && !is_for_people {
        output.note(&report::statistics(found));
    }
    if is_for_people || arguments.format == Format::Github {
        output.note(&report::check_summary(report));
        if !comments.is_empty() {
            output.note(&format!("{} to correct or remove.\n", count(comments.len(), "suppression comment")));
        }
    }
    Ok(())
}

//! `dbt-idem check`

use super::shared::{BaselineFlags, Shared};
use super::{Output, Status};
use crate::error::{Error, Result};
use crate::plan::{Grade, Severity};
use crate::project::{Settings, project_around};
use crate::report::{self, Detail, Diagnostic, Markdown, count};
use crate::run::{self, Baseline, Options, Report, UNDECIDED};
use crate::source::{real_path, shown};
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
    /// Show the notes and all undecided models too; --verbose also shows each model apart, in full
    #[arg(long)]
    notes: bool,
    /// Accept today's findings, by listing them in a file [default: `baseline` in dbt-idem.yml]
    #[arg(long, value_name = "FILE", conflicts_with_all = ["baseline", "no_baseline", "format", "statistics"])]
    write_baseline: Option<Option<PathBuf>>,
    #[command(flatten)]
    baseline: BaselineFlags,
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

#[derive(Clone, Copy, Default, PartialEq, Eq, clap::ValueEnum)]
enum FailOn {
    /// An error
    Error,
    /// An error or a warning
    #[default]
    Warning,
    /// Any finding
    #[value(alias = "any")]
    Note,
    /// A finding with a safe fix
    Fixable,
    /// Any finding, or a model that could not be analysed
    Unanalysed,
    /// An error, a warning, or a model that is undecided
    Undecided,
}

impl FailOn {
    fn fails(self, found: &Diagnostic) -> bool {
        let reaches = |severity: Severity| !found.is_open() && found.severity <= severity;
        match self {
            Self::Error => reaches(Severity::Error),
            Self::Warning => reaches(Severity::Warning),
            Self::Note => reaches(Severity::Note),
            Self::Fixable => found.grade() == Grade::Safe,
            Self::Unanalysed => found.code != UNDECIDED,
            Self::Undecided => reaches(Severity::Warning) || found.is_open(),
        }
    }
}

pub fn run(arguments: Arguments, output: &Output) -> Result<Status> {
    let options = arguments.shared.options(arguments.paths.clone())?;
    if let Some(path) = &arguments.write_baseline {
        return write_baseline(path.clone(), &options, output).map(|()| Status::Done);
    }
    let report = run::examine(&Options { is_last: true, baseline: arguments.baseline.choice(), ..options })?;
    output.warn(&report.warnings);
    let found = report::diagnostics(&report);
    let failures = || found.iter().filter(|found| arguments.fail_on.fails(found));
    let detail = match () {
        () if output.verbose => Detail::All,
        // What fails the check is never hidden.
        () if arguments.notes || failures().any(|found| found.severity == Severity::Note) => Detail::Notes,
        () => Detail::Brief,
    };
    print(&arguments, &report, &found, detail, output)?;
    Ok(if failures().next().is_some() { Status::Found } else { Status::Done })
}

fn write_baseline(given: Option<PathBuf>, options: &Options, output: &Output) -> Result<()> {
    let first = real_path(&options.paths[0]);
    let named = Settings::find(project_around(&first).unwrap_or(&first))?.baseline;
    let path = given.or(named.clone()).ok_or_else(|| {
        Error::new("no file is named for the baseline")
            .with_help("give one after --write-baseline, or set `baseline` in dbt-idem.yml")
    })?;
    let entries = Baseline::read_or_new(&path)?.write(&run::examine(options)?, options)?;
    output.note(&format!("Wrote {} to {}.\n", count(entries, "finding"), shown(&path)));
    output.note(if named.is_some() {
        ""
    } else {
        "To use it in check, fix and suggest, set `baseline` in dbt-idem.yml.\n"
    });
    Ok(())
}

fn print(arguments: &Arguments, report: &Report, found: &[Diagnostic], detail: Detail, output: &Output) -> Result<()> {
    let is_for_people = matches!(arguments.format, Format::Text | Format::Concise);
    let only = |test: &dyn Fn(&Diagnostic) -> bool| found.iter().copied().filter(test).collect::<Vec<_>>();
    // A program that reads a report filters by severity itself.
    let shown = only(&|found| detail > Detail::Brief || found.severity != Severity::Note);
    let verdicts = if output.quiet { String::new() } else { report::verdicts(report) };
    let leads = arguments.format == Format::Text && !arguments.statistics;
    match arguments.format {
        _ if arguments.statistics && is_for_people => output.styled(&report::statistics(found)),
        Format::Text => {
            let text = report::text(found, detail);
            let gap = if verdicts.is_empty() || text.is_empty() { "" } else { "\n" };
            output.styled(&format!("{verdicts}{gap}{text}"))
        }
        Format::Concise => output.styled(&report::concise(&shown)),
        Format::Json => output
            .exact(&report::json(report))
            .map(|()| output.note(&report::concise(&only(&|found| found.is_comment())))),
        Format::Sarif => output.exact(&report::sarif(found)),
        Format::Github => output.exact(&report::github(&shown)),
        Format::Gitlab => output.exact(&report::gitlab(found)),
        Format::Rdjson => output.exact(&report::rdjson(found)),
        Format::Markdown => {
            let flags = arguments.shared.flags_for_fix() + &arguments.baseline.flags_for_fix();
            let summary = Markdown { report, flags: &flags }.summary(&shown, &[], usize::MAX);
            let (heading, rest) = summary.split_once('\n').unwrap_or_default();
            let verdicts = report::verdicts(report);
            output.exact(&format!("{heading}\n\n{}{rest}", anstream::adapter::strip_str(&verdicts)))
        }
    }?;
    if arguments.statistics && !is_for_people {
        output.note(&report::statistics(found));
    }
    if is_for_people || arguments.format == Format::Github {
        output.note(if leads { "" } else { &verdicts });
        output.note(&report::check_summary(report, found, detail > Detail::Brief || arguments.statistics));
    }
    Ok(())
}

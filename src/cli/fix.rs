//! `dbt-idem fix`

use super::shared::{BaselineFlags, Shared};
use super::{Output, Status};
use crate::error::{Error, Result};
use crate::git::Prepared;
use crate::report;
use crate::run::{self, Formatter, Options, Report};
use crate::temporary::uninterrupted;
use std::path::PathBuf;

const EXAMPLES: &str = "\
Examples:
  dbt-idem fix --dry-run | git apply --check
  dbt-idem fix models/marts --lookback '12 hours' --commit
  dbt-idem fix --select '+orders' --interactive --format-with sqlfmt";

/// Rewrite the models that can be made idempotent safely
#[derive(clap::Args)]
#[command(after_help = EXAMPLES)]
pub struct Arguments {
    /// Model files, folders, projects, or a repository of projects [default: .]
    #[arg(value_name = "PATH")]
    paths: Vec<PathBuf>,
    /// Print a diff, and write nothing
    #[arg(long)]
    dry_run: bool,
    /// Commit the fixes on the current branch, and nothing else that is staged or changed
    #[arg(long, conflicts_with = "dry_run")]
    commit: bool,
    /// Also apply fixes that rest on an unknown fact, or are costly and may be needless
    #[arg(long)]
    unsafe_fixes: bool,
    /// Ask the question that each unsafe fix depends on, and record the answers in the models' `meta`
    #[arg(short, long, conflicts_with_all = ["dry_run", "commit", "unsafe_fixes"])]
    interactive: bool,
    /// Run this on each edited SQL file, such as sqlfmt or 'sqlfluff fix', and check the result
    #[arg(long, value_name = "COMMAND")]
    format_with: Option<Formatter>,
    #[command(flatten)]
    baseline: BaselineFlags,
    #[command(flatten)]
    shared: Shared,
}

pub fn run(arguments: Arguments, output: &Output) -> Result<Status> {
    let options = Options {
        unsafe_fixes: arguments.unsafe_fixes,
        writes: !arguments.dry_run,
        baseline: arguments.baseline.choice(),
        formatter: arguments.format_with,
        is_last: true,
        ..arguments.shared.options(arguments.paths)?
    };
    if arguments.commit && Prepared::undo_unfinished(&options.paths[0])? {
        output.note("An earlier `fix --commit` was cut short. Its edits were undone, to be made anew.\n");
    }
    if arguments.interactive {
        super::interactive::interview(&options, output)?;
    }
    let mut report = run::examine(&options)?;
    output.warn(if arguments.interactive { &[] } else { &report.warnings });
    let (mut refused, mut committed) = (Vec::new(), None);
    if arguments.dry_run {
        output.diff(&report)?;
        output.note(if report.fixes().next().is_none() { "" } else { "\n" });
    } else if arguments.commit {
        (refused, committed) = write_and_commit(&mut report)?;
    } else {
        refused = uninterrupted(|| run::write(&mut report))?;
    }
    output.note(&report::fix_summary(&report, arguments.dry_run, output.verbose));
    output.note(&committed.unwrap_or_default());
    Ok(output.conclude(&refused, Status::Done))
}

/// Gives the errors of the files that could not be written, and a note of the commit if one was made.
fn write_and_commit(report: &mut Report) -> Result<(Vec<Error>, Option<String>)> {
    let message = |report: &Report| report::commit_message(&report.models);
    let mut commit = Prepared::new(&run::changes(report.fixes())?, &message(report))?;
    uninterrupted(|| {
        commit.iter().try_for_each(Prepared::announce)?;
        let refused = run::write(report)?;
        if let Some(whole) = commit.take_if(|_| !refused.is_empty()) {
            commit = whole.narrowed(&run::changes(report.fixes())?, &message(report))?;
        }
        let note = |commit: Prepared| Ok::<_, Error>(format!("\nCommitted {:.8} on {}.\n", commit.id, commit.land()?));
        Ok((refused, commit.map(note).transpose()?))
    })
}

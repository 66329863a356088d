//! `dbt-idem fix`

use super::shared::Shared;
use super::{Output, Status};
use crate::error::Result;
use crate::report;
use crate::run::{self, Options};
use std::path::PathBuf;

const EXAMPLES: &str = "\
Examples:
  dbt-idem fix --dry-run | git apply --check
  dbt-idem fix models/marts --lookback '12 hours'
  dbt-idem fix --select '+orders' --unsafe-fixes";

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
    /// Also apply fixes that rest on an unknown fact, or are costly and may be needless
    #[arg(long)]
    unsafe_fixes: bool,
    #[command(flatten)]
    shared: Shared,
}

pub fn run(arguments: Arguments, output: &Output) -> Result<Status> {
    let options = Options { unsafe_fixes: arguments.unsafe_fixes, ..arguments.shared.options(arguments.paths)? };
    let mut report = run::examine(&options)?;
    let mut refused = Vec::new();
    if arguments.dry_run {
        let diff = report::diff(&run::changes(report.fixes())?, output.is_coloured());
        if output.is_coloured() { output.styled(&diff) } else { output.exact(&diff) }?;
        output.note(if diff.is_empty() { "" } else { "\n" });
    } else {
        refused = run::write(&mut report)?;
    }
    output.note(&report::fix_summary(&report, arguments.dry_run, output.verbose));
    refused.iter().for_each(|error| output.error(error));
    Ok(if refused.is_empty() { Status::Done } else { Status::Failed })
}

//! `dbt-idem unit-tests`

use super::shared::Shared;
use super::{Output, Status};
use crate::error::Result;
use crate::run::{self, Options};
use crate::temporary::uninterrupted;
use crate::unit_tests;
use std::path::PathBuf;

const EXAMPLES: &str = "\
Examples:
  dbt-idem unit-tests --dry-run
  dbt-idem unit-tests --select orders && dbt build --select +orders";

/// Write dbt tests that keep the models idempotent
#[derive(clap::Args)]
#[command(after_help = EXAMPLES)]
pub struct Arguments {
    /// Model files, folders, projects, or a repository of projects [default: .]
    #[arg(value_name = "PATH")]
    paths: Vec<PathBuf>,
    /// Print a diff, and write nothing
    #[arg(long)]
    dry_run: bool,
    #[command(flatten)]
    shared: Shared,
}

pub fn run(arguments: Arguments, output: &Output) -> Result<Status> {
    let options = Options { trial: true, writes: !arguments.dry_run, ..arguments.shared.options(arguments.paths)? };
    let mut report = run::examine(&options)?;
    output.warn(&report.warnings);
    let accounts = unit_tests::plan(&mut report, &options.variables)?;
    if arguments.dry_run {
        output.diff(&report)?;
    } else if let Some(error) = uninterrupted(|| run::write(&mut report))?.pop() {
        return Err(error.with_help("no file was changed"));
    }
    output.note(&unit_tests::summary(&accounts, arguments.dry_run));
    Ok(Status::Done)
}

//! `dbt-idem unit-tests`

use super::shared::Shared;
use super::{Output, Status};
use crate::error::Result;
use crate::report::{self, BOLD, GOOD, WARNING, count};
use crate::run::{self, Options};
use crate::unit_tests::{self, Account};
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
    let options = Options { trial: true, ..arguments.shared.options(arguments.paths)? };
    let mut report = run::examine(&options)?;
    let accounts = unit_tests::plan(&mut report, &options.variables)?;
    if arguments.dry_run {
        let diff = report::diff(&run::changes(report.fixes())?, output.is_coloured());
        if output.is_coloured() { output.styled(&diff) } else { output.exact(&diff) }?;
    } else if let Some(error) = run::write(&mut report)?.pop() {
        return Err(error.with_help("no file was changed"));
    }
    output.note(&summary(&accounts, arguments.dry_run));
    Ok(Status::Done)
}

fn summary(accounts: &[Account], dry_run: bool) -> String {
    let mut text = String::new();
    for account in accounts.iter().filter(|account| !account.added.is_empty() || !account.skipped.is_empty()) {
        text += &format!("{BOLD}{}{BOLD:#}\n", account.name);
        text.extend(account.added.iter().map(|added| format!("  {GOOD}add{GOOD:#}  {added}\n")));
        text.extend(account.skipped.iter().map(|skipped| format!("  {WARNING}skip{WARNING:#} {skipped}\n")));
    }
    let changed = accounts.iter().filter(|account| !account.added.is_empty()).count();
    let (gap, verb) = (if text.is_empty() { "" } else { "\n" }, if dry_run { "Would add" } else { "Added" });
    text += &format!("{gap}{verb} tests to {changed} of {}.\n", count(accounts.len(), "incremental model"));
    if changed > 0 && !dry_run {
        text += "Run `dbt build` next: `dbt-idem fix` takes the tests on a key for proof.\n";
    }
    match accounts.iter().filter(|account| account.needs_fix).count() {
        0 => text,
        broken => format!("{text}The unit tests of {} fail until `dbt-idem fix` is run.\n", count(broken, "model")),
    }
}

//! `dbt-idem migrate`

use super::shared::Shared;
use super::{Output, Status};
use crate::error::Result;
use crate::forge::Given;
use crate::migrate::{Grouping, Migration, Reach};
use crate::run::{Formatter, Options};
use clap::builder::RangedU64ValueParser;
use indicatif::ProgressBar;
use std::path::PathBuf;
use std::time::Duration;

const EXAMPLES: &str = "\
Examples:
  dbt-idem migrate --dry-run
  dbt-idem migrate --by owner --max-models 10
  GITHUB_TOKEN=$(gh auth token) dbt-idem migrate --base origin/main --open-pr --draft

The token is read from GITHUB_TOKEN, GH_ENTERPRISE_TOKEN, GITLAB_TOKEN or GITEA_TOKEN.";

/// Put the fixes on small branches, and open a pull request for each
#[derive(clap::Args)]
#[command(after_help = EXAMPLES)]
pub struct Arguments {
    /// Model files, folders, projects, or a repository of projects [default: .]
    #[arg(value_name = "PATH")]
    paths: Vec<PathBuf>,
    /// What the models of one branch have in common
    #[arg(long, value_enum, default_value_t)]
    by: Grouping,
    /// The most models on one branch, unless they must change together
    #[arg(long, value_name = "N", default_value = "20", value_parser = RangedU64ValueParser::<usize>::new().range(1..))]
    max_models: usize,
    /// What to analyse and build on, and where pull requests go [default: the current branch]
    #[arg(long, value_name = "REF")]
    base: Option<String>,
    /// Print the plan, with no change and no network; with --verbose, the descriptions too
    #[arg(long)]
    dry_run: bool,
    /// Fetch the base, and push the branches
    #[arg(long)]
    push: bool,
    /// Push, and open or update a pull request for each branch
    #[arg(long)]
    open_pr: bool,
    /// Open them as drafts
    #[arg(long, requires = "open_pr")]
    draft: bool,
    /// Where to push [default: the base's remote, or origin]
    #[arg(long, value_name = "NAME")]
    remote: Option<String>,
    /// Also apply fixes that rest on an unknown fact, or are costly and may be needless
    #[arg(long)]
    unsafe_fixes: bool,
    /// Run this on each edited SQL file, such as sqlfmt or 'sqlfluff fix', and check the result
    #[arg(long, value_name = "COMMAND")]
    format_with: Option<Formatter>,
    #[command(flatten)]
    shared: Shared,
    #[command(flatten)]
    forge: Given,
}

pub fn run(arguments: Arguments, output: &Output) -> Result<Status> {
    let (reach, next) = match arguments {
        Arguments { dry_run: true, .. } => (Reach::Plan, "Run again without --dry-run to build the branches.\n"),
        Arguments { open_pr: true, .. } => (Reach::PullRequests, ""),
        Arguments { push: true, .. } => (Reach::Push, "Add --open-pr to open their pull requests.\n"),
        _ => (Reach::Branches, "Add --push to push them, or --open-pr to open pull requests too.\n"),
    };
    let migration = Migration {
        options: Options {
            unsafe_fixes: arguments.unsafe_fixes,
            formatter: arguments.format_with,
            ..arguments.shared.options(arguments.paths)?
        },
        by: arguments.by,
        max_models: arguments.max_models,
        base: arguments.base,
        remote: arguments.remote,
        forge: arguments.forge,
        reach,
        is_draft: arguments.draft,
        is_verbose: output.verbose,
    };
    // It draws only on a terminal.
    let progress = if output.quiet { ProgressBar::hidden() } else { ProgressBar::new_spinner() };
    progress.enable_steady_tick(Duration::from_millis(100));
    let outcome = migration.run(&progress, |wait| progress.suspend(|| output.note_wait(wait)), |all| output.warn(all));
    progress.finish_and_clear();
    let outcome = outcome?;
    output.styled(&outcome.table(output.verbose))?;
    output.note(&outcome.summary());
    output.note(if outcome.has_models() && outcome.errors.is_empty() { next } else { "" });
    Ok(output.conclude(&outcome.errors, Status::Done))
}

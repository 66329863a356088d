//! `dbt-idem check`

use super::shared::Shared;
use super::{Output, Status};
use crate::error::Result;
use crate::{report, run};
use std::path::PathBuf;

const EXAMPLES: &str = "\
Examples:
  dbt-idem check
  dbt-idem check models/orders.sql --rules missing-dedup
  dbt-idem check --format json";

/// Report what keeps each model from being idempotent
#[derive(clap::Args)]
#[command(after_help = EXAMPLES)]
pub struct Arguments {
    /// Model files, folders, projects, or a repository of projects [default: .]
    #[arg(value_name = "PATH")]
    paths: Vec<PathBuf>,
    /// How to print the findings
    #[arg(long, value_enum, default_value_t)]
    format: Format,
    #[command(flatten)]
    shared: Shared,
}

#[derive(Clone, Copy, Default, clap::ValueEnum)]
enum Format {
    #[default]
    Text,
    Json,
}

pub fn run(arguments: Arguments, output: &Output) -> Result<Status> {
    let report = run::examine(&arguments.shared.options(arguments.paths)?)?;
    match arguments.format {
        Format::Text => {
            output.styled(&report::text(&report))?;
            output.note(&report::check_summary(&report));
        }
        Format::Json => output.exact(&report::json(&report))?,
    }
    Ok(if report.findings().next().is_some() { Status::Found } else { Status::Done })
}

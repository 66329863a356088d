//! `dbt-idem verify`

use super::dbt::{Dbt, date};
use super::shared::Shared;
use super::{Output, Status};
use crate::error::Result;
use crate::report::count;
use crate::verify::{self, Request, Session, Verdict};
use std::path::PathBuf;

const EXAMPLES: &str = "\
Examples:
  dbt-idem verify --target dev
  dbt-idem verify --target dev --select orders --with-fixes
  dbt-idem verify --target ci --dbt 'uv run dbt' --since 2025-01-01 --format json";

#[derive(Clone, Copy, PartialEq, Eq, clap::ValueEnum)]
enum Format {
    Text,
    Json,
}

/// Run scratch copies of the models with dbt, and compare their rows
#[derive(clap::Args)]
#[command(after_help = EXAMPLES)]
pub struct Arguments {
    /// Model files or folders of one project [default: .]
    #[arg(value_name = "PATH")]
    paths: Vec<PathBuf>,
    /// Also try the fixes, unsafe ones too, without writing them
    #[arg(long)]
    with_fixes: bool,
    /// Read only rows whose watermark is on or after this date
    #[arg(long, value_name = "YYYY-MM-DD", value_parser = date)]
    since: Option<String>,
    /// List the tables that would be built, or dropped by --clean
    #[arg(long, conflicts_with = "format")]
    dry_run: bool,
    /// Leave the scratch tables in the warehouse
    #[arg(long)]
    keep: bool,
    /// Only drop the scratch tables that other runs left
    #[arg(long, conflicts_with_all = ["keep", "with_fixes", "since", "format"])]
    clean: bool,
    /// How to print the verdicts
    #[arg(long, value_enum, default_value = "text")]
    format: Format,
    #[command(flatten)]
    dbt: Dbt,
    #[command(flatten)]
    shared: Shared,
}

pub fn run(arguments: Arguments, output: &Output) -> Result<Status> {
    let Arguments { with_fixes, since, keep, .. } = arguments;
    let dbt = arguments.dbt.invocation(&arguments.shared, output);
    let request = Request { options: arguments.shared.options(arguments.paths)?, dbt, with_fixes, since, keep };
    let session = Session::prepare(&request)?;
    output.warn(session.warnings());
    let lines = |tables: &[String]| tables.iter().map(|table| format!("{table}\n")).collect::<String>();
    let tables = |tables: &[String]| count(tables.len(), "scratch table");
    if arguments.clean {
        let dropped = session.clean(arguments.dry_run)?;
        output.exact(&lines(&dropped))?;
        output.note(&format!("{} {}.\n", if arguments.dry_run { "Would drop" } else { "Dropped" }, tables(&dropped)));
        return Ok(Status::Done);
    }
    if arguments.dry_run {
        output.exact(&lines(&session.relations))?;
        session.skipped().for_each(|(name, reason)| output.note(&format!("Would skip {name}: {reason}.\n")));
        output.note(&format!("Would build {}.\n", tables(&session.relations)));
        return Ok(Status::Done);
    }
    let verification = session.verify()?;
    match arguments.format {
        Format::Text => output.styled(&verify::text(&verification.models)),
        Format::Json => output.exact(&verify::json(&verification.models)),
    }?;
    if keep {
        output.note(&format!(
            "Kept {}, which --clean drops:\n{}",
            tables(&session.relations),
            lines(&session.relations)
        ));
    }
    let has_failed = verification.models.iter().any(|model| model.has(Verdict::Failed));
    Ok(output.conclude(&verification.errors, if has_failed { Status::Found } else { Status::Done }))
}

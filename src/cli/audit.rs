//! `dbt-idem audit`

use super::dbt::{Dbt, since};
use super::shared::Shared;
use super::{Output, Status};
use crate::audit::{self, Purpose, Session, Since};
use crate::dbt::{Failure, Results};
use crate::error::{Error, Result};
use crate::report::count;
use std::path::PathBuf;

const EXAMPLES: &str = "\
Examples:
  dbt-idem audit --target prod
  dbt-idem audit --target prod --since all --format html > audit.html
  dbt-idem audit --target prod --write-facts";

#[derive(Clone, Copy, PartialEq, Eq, clap::ValueEnum)]
enum Format {
    Text,
    Json,
    Html,
}

/// Find the live tables that are wrong today; it only reads
#[derive(clap::Args)]
#[command(after_help = EXAMPLES)]
pub struct Arguments {
    /// Model files or folders of one project [default: .]
    #[arg(value_name = "PATH")]
    paths: Vec<PathBuf>,
    /// Compare rows from this date on [default: each table's last 30 days, or all with --write-facts]
    #[arg(long, value_name = "YYYY-MM-DD|all", value_parser = since)]
    since: Option<Since>,
    /// How to print the report
    #[arg(long, value_enum, default_value = "text")]
    format: Format,
    /// Save what was observed in dbt-idem.facts.json, for the other commands
    #[arg(long)]
    write_facts: bool,
    /// List the queries, and send none of them
    #[arg(long, conflicts_with_all = ["format", "write_facts"])]
    dry_run: bool,
    #[command(flatten)]
    dbt: Dbt,
    #[command(flatten)]
    shared: Shared,
}

pub fn run(arguments: Arguments, output: &Output) -> Result<Status> {
    let invocation = arguments.dbt.invocation(&arguments.shared, output);
    let options = arguments.shared.options(arguments.paths)?;
    let since = arguments.since.unwrap_or(if arguments.write_facts { Since::All } else { Since::Recent });
    let purpose = if arguments.dry_run { Purpose::ListQueries } else { Purpose::Audit };
    let session = Session::prepare(&options, &invocation, &since, purpose)?;
    output.warn(&session.workspace.report.warnings);
    let results = session.run()?;
    if arguments.dry_run {
        return list_queries(&session, &results, output);
    }
    let models = audit::judge(&session, &results);
    match arguments.format {
        Format::Text => output.styled(&audit::text(&models)),
        Format::Json => output.exact(&audit::json(&models)),
        Format::Html => {
            output.exact(&audit::html(&models, &session.workspace.project.root().name, &invocation.target)?)
        }
    }?;
    if arguments.write_facts {
        let (path, written) = audit::write_facts(&session, &results, &models)?;
        let (path, written) = (crate::source::shown(&path), count(written, "model"));
        output.note(&format!("Wrote the facts of {written} to {path}. Commit it, and `fix` will use them.\n"));
    }
    let is_wrong = models.iter().any(|model| model.wrong > 0);
    Ok(output.conclude(&audit::errors(&models), if is_wrong { Status::Found } else { Status::Done }))
}

fn list_queries(session: &Session, results: &Results, output: &Output) -> Result<Status> {
    let mut errors = Vec::new();
    for (model, job) in session.jobs() {
        let (name, node) = (model.name.escape_debug(), job.as_ref().map_or("", |job| &job.node));
        let queries =
            results.said(node, "sql").filter_map(|sql| sql.as_str()).map(|sql| format!("-- {name}\n{sql};\n\n"));
        output.exact(&session.workspace.dbt.disclosure.without_environment(&queries.collect::<String>()))?;
        let mut skipped = job.as_ref().err().cloned().or_else(|| results.first(node, "skipped"));
        match results.failures.get(node) {
            Some(Failure::Error(cause)) => {
                errors.push(Error::new(format!("the audit of `{name}` would fail: {cause}")))
            }
            Some(Failure::Refused(reason)) => skipped = Some(reason.clone()),
            None => {}
        }
        skipped.iter().for_each(|reason| output.note(&format!("Would skip {name}: {reason}.\n")));
    }
    Ok(output.conclude(&errors, Status::Done))
}

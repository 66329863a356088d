//! `dbt-idem repair`

use super::dbt::{Dbt, since};
use super::shared::Shared;
use super::{Output, Status};
use crate::audit::{Purpose, Session, Since};
use crate::error::{Error, Result};
use crate::repair::{self, Repair, State};
use crate::report::count;
use std::path::PathBuf;

const EXAMPLES: &str = "\
Examples:
  dbt-idem repair --target prod --select orders
  dbt-idem repair --target prod --select orders --apply";

/// Print the SQL that mends the live tables of fixed models, or run it
#[derive(clap::Args)]
#[command(after_help = EXAMPLES)]
pub struct Arguments {
    /// Model files or folders of one project [default: .]
    #[arg(value_name = "PATH")]
    paths: Vec<PathBuf>,
    /// Mend only keys with a row from this date on
    #[arg(long, value_name = "YYYY-MM-DD|all", value_parser = since, default_value = "all")]
    since: Since,
    /// Back each wrong table up, and mend it
    #[arg(long)]
    apply: bool,
    #[command(flatten)]
    dbt: Dbt,
    #[command(flatten)]
    shared: Shared,
}

pub fn run(arguments: Arguments, output: &Output) -> Result<Status> {
    let invocation = arguments.dbt.invocation(&arguments.shared, output);
    let options = arguments.shared.options(arguments.paths)?;
    let purpose = if arguments.apply { Purpose::Repair } else { Purpose::PlanRepair };
    let mut session = Session::prepare(&options, &invocation, &arguments.since, purpose)?;
    output.warn(&session.workspace.report.warnings);
    session.refuse(repair::objection);
    let results = session.run().map_err(|error| match arguments.apply && session.workspace.dbt.has_built() {
        true => {
            error.with_help("run it again to finish; each table that was changed has a `dbt_idem_backup_*` beside it")
        }
        false => error,
    })?;
    let repairs = repair::judge(&session, &results);
    output.exact(&repair::text(&repairs, &invocation.target))?;

    let number = |test: fn(&State) -> bool| repairs.models.iter().filter(|model| test(&model.state)).count();
    let (planned, refused) =
        (number(|state| matches!(state, State::Planned)), number(|state| matches!(state, State::Refused(_))));
    let refusals = if refused > 0 { format!(", and refused {refused}") } else { String::new() };
    output.note(&match arguments.apply {
        true => {
            format!("Repaired {}{refusals}.\n", count(number(|state| matches!(state, State::Repaired(_))), "table"))
        }
        false => format!(
            "Planned the repair of {}{refusals}. Nothing is changed without --apply.\n",
            count(planned, "table")
        ),
    });
    let failed = |model: &Repair| match &model.state {
        State::Failed(cause) => Some(Error::new(format!("the repair of `{}` failed: {cause}", model.name))),
        _ => None,
    };
    let errors: Vec<Error> = repairs.models.iter().filter_map(failed).collect();
    let is_left = planned + refused + number(|state| matches!(state, State::Repaired(1..))) > 0;
    Ok(output.conclude(&errors, if is_left { Status::Found } else { Status::Done }))
}

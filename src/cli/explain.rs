//! `dbt-idem explain`

use super::shared::Shared;
use super::{Output, Status};
use crate::error::{Error, Result, nearest};
use crate::plan::Rule;
use crate::project::project_around;
use crate::report;
use crate::run::{self, Options, Report};
use std::path::{Path, PathBuf};

const EXAMPLES: &str = "\
Examples:
  dbt-idem explain orders
  dbt-idem explain models/marts/orders.sql
  dbt-idem explain orders --plan
  dbt-idem explain missing-lookback";

/// Show a model's facts and their evidence, or a rule's page
#[derive(clap::Args)]
#[command(after_help = EXAMPLES)]
pub struct Arguments {
    /// A model's name or file, or a rule. Without it, the rules are listed
    #[arg(value_name = "MODEL|RULE")]
    subject: Option<String>,
    /// Where to look for a model that is given by name [default: the project around .]
    #[arg(value_name = "PATH")]
    paths: Vec<PathBuf>,
    /// Also print the steps of an incremental run's query, then what is known of its output columns and their key
    #[arg(long)]
    plan: bool,
    /// How to print it
    #[arg(long, value_enum, default_value_t)]
    format: Format,
    #[command(flatten)]
    shared: Shared,
}

#[derive(Clone, Copy, Default, PartialEq, Eq, clap::ValueEnum)]
enum Format {
    #[default]
    Text,
    Json,
}

pub fn run(arguments: Arguments, output: &Output) -> Result<Status> {
    let is_json = arguments.format == Format::Json;
    let line = |rule: &Rule| format!("{rule:<25}{:<9}{}\n", rule.severity().name(), rule.summary());
    let text = match arguments.subject.as_deref().map(|name| (name, Rule::named(name))) {
        None if is_json => report::json_of_rules(Rule::ALL),
        None => Rule::ALL.iter().map(line).collect(),
        Some((_, Ok(rule))) if is_json => report::json_of_rules(&[rule]),
        Some((_, Ok(rule))) => report::explain_rule(rule),
        // No model's name has a dash, since it is also its table's.
        Some((name, Err(error))) if name.contains('-') && !name.contains(['/', '.']) => return Err(error),
        Some((name, Err(_))) => {
            let here = std::env::current_dir().ok().filter(|_| arguments.paths.is_empty());
            let project = here.as_deref().and_then(project_around).map(Path::to_owned);
            let options = arguments.shared.options(project.into_iter().chain(arguments.paths).collect())?;
            let report = models(name, Options { prints_plan: arguments.plan, ..options })?;
            match &report.models[..] {
                _ if is_json => report::json(&report),
                [] => format!("`{name}` is not an enabled incremental model, so there is nothing to explain.\n"),
                models => models.iter().map(report::explain_model).collect::<Vec<_>>().join("\n"),
            }
        }
    };
    if is_json { output.exact(&text) } else { output.styled(&text) }.map(|()| Status::Done)
}

fn models(name: &str, options: Options) -> Result<Report> {
    let is_file = Path::new(name).is_file();
    let (paths, select) = if is_file {
        (vec![name.into()], vec!["*".to_owned()])
    } else {
        (options.paths.clone(), vec![name.to_owned()])
    };
    let mut report = run::examine(&Options { paths, select, explain: true, keeps_excluded: true, ..options.clone() })
        .map_err(|error| match error.message.contains("matches the selection") {
        true => {
            let known = run::examine(&options).map(|all| all.models).unwrap_or_default();
            let rules = Rule::ALL.iter().map(|rule| rule.name());
            let help = nearest(name, known.iter().map(|model| model.name.as_str()).chain(rules))
                .map(|nearest| format!("did you mean `{nearest}`?"));
            Error { help, ..Error::new(format!("there is no model or rule `{name}`")) }
        }
        false => error,
    })?;
    // Callers of a shared macro come along with a model.
    let is_asked = |model: &run::ModelReport| {
        model.name == name || Path::new(name).canonicalize().is_ok_and(|path| path == model.source.path)
    };
    if report.models.iter().any(is_asked) {
        report.models.retain(is_asked);
    }
    Ok(report)
}

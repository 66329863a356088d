//! The flags that every command on models takes.

use crate::error::{Error, Result};
use crate::project::{Warehouse, yaml};
use crate::run::Options;
use std::path::PathBuf;

#[derive(clap::Args)]
#[command(next_help_heading = "Models and settings")]
pub struct Shared {
    /// The warehouse, or several that the edits must all hold on [default: detected]
    #[arg(long, value_name = "NAME", value_delimiter = ',')]
    warehouse: Vec<String>,
    /// How late a row may be [default: '3 days', or '6 hours' on a loader's timestamp]
    #[arg(long, value_name = "WINDOW")]
    lookback: Option<String>,
    /// Use only these rules
    #[arg(long, value_name = "RULE", value_delimiter = ',')]
    rules: Vec<String>,
    /// Leave out these rules
    #[arg(long, value_name = "RULE", value_delimiter = ',')]
    ignore_rules: Vec<String>,
    /// Only these models, in dbt's syntax: names, paths, tag:x, +model+
    #[arg(short, long, value_name = "SELECTOR")]
    select: Vec<String>,
    /// Not these models, in the same syntax
    #[arg(long, value_name = "SELECTOR")]
    exclude: Vec<String>,
    /// Values for var(), as a YAML mapping
    #[arg(long, value_name = "YAML")]
    vars: Option<String>,
}

impl Shared {
    pub fn options(&self, paths: Vec<PathBuf>) -> Result<Options> {
        let not_a_mapping = |cause: String| {
            Error::new(format!("--vars: {cause}"))
                .with_help("write it as dbt takes it, such as --vars '{start: 2024-01-01}'")
        };
        let variables = match self.vars.as_deref().map(yaml::parse).transpose().map_err(not_a_mapping)? {
            Some(serde_json::Value::Object(variables)) => variables,
            None => Default::default(),
            Some(_) => return Err(not_a_mapping("expected a mapping".to_owned())),
        };
        Ok(Options {
            paths: if paths.is_empty() { vec![".".into()] } else { paths },
            warehouses: self.warehouse.iter().map(|name| Warehouse::named(name)).collect::<Result<_>>()?,
            lookback: self.lookback.as_deref().map(str::parse).transpose()?,
            rules: self.rules.clone(),
            ignore_rules: self.ignore_rules.clone(),
            select: self.select.clone(),
            exclude: self.exclude.clone(),
            variables,
            ..Options::default()
        })
    }
}

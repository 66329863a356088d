//! The flags of the commands that run dbt.

use super::Output;
use super::shared::Shared;
use crate::audit::Since;
use crate::dbt::Invocation;
use std::path::PathBuf;

#[derive(clap::Args)]
#[command(next_help_heading = "dbt")]
pub struct Dbt {
    /// The dbt target to work in
    #[arg(short, long, value_name = "NAME")]
    target: String,
    /// The command that runs dbt
    #[arg(long, value_name = "COMMAND", default_value = "dbt")]
    dbt: String,
    /// The profile, if not the project's
    #[arg(long, value_name = "NAME")]
    profile: Option<String>,
    /// The folder of profiles.yml
    #[arg(long, value_name = "PATH")]
    profiles_dir: Option<PathBuf>,
    /// How many tables to work on at once
    #[arg(long, value_name = "N")]
    threads: Option<u16>,
}

impl Dbt {
    pub fn invocation(self, shared: &Shared, output: &Output) -> Invocation {
        let Self { target, dbt, profile, profiles_dir, threads } = self;
        let vars = shared.vars.clone();
        Invocation { command: dbt, target, profile, profiles_dir, vars, threads, is_quiet: output.quiet }
    }
}

pub fn date(text: &str) -> Result<String, &'static str> {
    let pattern = regex::Regex::new(r"^[0-9]{4}-(0[1-9]|1[0-2])-(0[1-9]|[12][0-9]|3[01])$");
    pattern.is_ok_and(|date| date.is_match(text)).then(|| text.to_owned()).ok_or("expected a date such as 2025-01-31")
}

pub fn since(text: &str) -> Result<Since, &'static str> {
    match text.eq_ignore_ascii_case("all") {
        true => Ok(Since::All),
        false => date(text).map(Since::Day).map_err(|_| "expected `all`, or a date such as 2025-01-31"),
    }
}

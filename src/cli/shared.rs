//! The flags that every command on models takes.

use crate::error::{Error, Result};
use crate::project::{Warehouse, yaml};
use crate::run::{BaselineChoice, Changed, Options};
use std::path::{Path, PathBuf};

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
    /// Only these models, in dbt's syntax: names, paths, tag:x, +model+. A PATH goes before it, or after --
    #[arg(short, long, value_name = "SELECTOR", num_args = 1..)]
    select: Vec<String>,
    /// Not these models, in the same syntax
    #[arg(long, value_name = "SELECTOR", num_args = 1..)]
    exclude: Vec<String>,
    /// Only the models that are affected by what changed since the branch left this commit
    #[arg(long, value_name = "REF")]
    pub changed_since: Option<String>,
    /// Values for var(), as a YAML mapping
    #[arg(long, value_name = "YAML")]
    pub vars: Option<String>,
}

#[derive(clap::Args)]
pub struct BaselineFlags {
    /// Leave out the findings that this file lists [default: `baseline` in dbt-idem.yml]
    #[arg(long, value_name = "FILE")]
    baseline: Option<PathBuf>,
    /// Use no baseline
    #[arg(long, conflicts_with = "baseline")]
    no_baseline: bool,
}

impl BaselineFlags {
    pub fn choice(&self) -> BaselineChoice {
        match &self.baseline {
            Some(path) => BaselineChoice::File(path.clone()),
            None if self.no_baseline => BaselineChoice::None,
            None => BaselineChoice::OfSettings,
        }
    }

    /// As [`Shared::flags_for_fix`].
    pub fn flags_for_fix(&self) -> String {
        match self.choice() {
            BaselineChoice::File(path) => {
                let path = crate::report::repository_path(&crate::source::real_path(&path));
                format!(" --baseline {}", crate::report::shell_word(&path))
            }
            BaselineChoice::None => " --no-baseline".to_owned(),
            BaselineChoice::OfSettings => String::new(),
        }
    }
}

impl Shared {
    pub fn options(&self, paths: Vec<PathBuf>) -> Result<Options> {
        let options = self.options_for_any_change(paths)?;
        let Some(reference) = &self.changed_since else { return Ok(options) };
        let files = crate::git::changed_since(&options.paths, reference)?;
        Ok(Options { changed: Some(Changed { files, reaches_downstream: false }), ..options })
    }

    /// The flags that bear on what `fix` writes, each with a space before it. The variables may be secret.
    pub fn flags_for_fix(&self) -> String {
        let lists = [("warehouse", &self.warehouse), ("rules", &self.rules), ("ignore-rules", &self.ignore_rules)];
        let lists =
            lists.into_iter().filter(|(_, names)| !names.is_empty()).map(|(flag, names)| (flag, names.join(",")));
        let all = lists
            .chain(self.lookback.iter().map(|window| ("lookback", window.clone())))
            .chain(self.exclude.iter().map(|selector| ("exclude", selector.clone())));
        let flags = all.map(|(flag, value)| format!(" --{flag} {}", crate::report::shell_word(&value)));
        flags.chain(self.vars.as_ref().map(|_| " --vars \"$THE_SAME_VARS\"".to_owned())).collect()
    }

    /// All but `--changed-since`.
    pub fn options_for_any_change(&self, paths: Vec<PathBuf>) -> Result<Options> {
        let not_a_mapping = |cause: String| {
            Error::new(format!("--vars: {cause}"))
                .with_help("write it as dbt takes it, such as --vars '{start: 2024-01-01}'")
        };
        let variables = match self.vars.as_deref().map(yaml::parse).transpose().map_err(not_a_mapping)? {
            Some(serde_json::Value::Object(variables)) => crate::project::with_environment_named(variables),
            None => Default::default(),
            Some(_) => return Err(not_a_mapping("expected a mapping".to_owned())),
        };
        // pre-commit adds its files at the end. Taken for exclusions, they would leave all other models to be fixed.
        let ends_in_file =
            |all: &Vec<String>| all.len() > 1 && all.last().is_some_and(|last| Path::new(last).is_file());
        if paths.is_empty()
            && std::env::var_os("PRE_COMMIT").is_some()
            && [&self.select, &self.exclude].into_iter().any(ends_in_file)
        {
            return Err(Error::new("cannot tell the selectors from the files that pre-commit gives")
                .with_help("end the hook's `args` with `--`, as in `args: [--exclude, tag:legacy, --]`"));
        }
        // An unset variable of a script must neither select every model nor replace the file's exclusions.
        let is_blank = |selector: &String| selector.trim().is_empty();
        if !self.select.is_empty() && self.select.iter().all(is_blank) {
            return Err(Error::new("--select is empty").with_help("name a model, or leave the flag out for all models"));
        }
        Ok(Options {
            paths: if paths.is_empty() { vec![".".into()] } else { paths },
            warehouses: self.warehouse.iter().map(|name| Warehouse::named(name)).collect::<Result<_>>()?,
            lookback: self.lookback.as_deref().map(str::parse).transpose()?,
            rules: self.rules.clone(),
            ignore_rules: self.ignore_rules.clone(),
            select: self.select.clone(),
            exclude: self.exclude.iter().filter(|selector| !is_blank(selector)).cloned().collect(),
            variables,
            ..Options::default()
        })
    }
}

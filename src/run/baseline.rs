//! A file of the findings that a team has accepted for now.
//!
//! An entry is a model's file and a rule, so it holds when lines move. It also follows a model to another folder.

use super::{ModelReport, Options, Report};
use crate::error::{Error, Result};
use crate::plan::{Rule, RuleSet};
use crate::project::repository_root;
use crate::source::{BOM, relative};
use crate::temporary::{replace, uninterrupted};
use serde::{Deserialize, Serialize};
use std::collections::{BTreeMap, BTreeSet};
use std::path::{Path, PathBuf};

const VERSION: u64 = 1;

/// Stands for a rule where a model could not be analysed.
pub const NOT_ANALYSED: &str = "not-analysed";

#[derive(Serialize, Deserialize)]
struct Document {
    version: u64,
    /// The rules of each file. Paths are from the repository's root, or from the baseline's folder outside one.
    models: BTreeMap<String, BTreeSet<String>>,
}

pub struct Baseline {
    path: PathBuf,
    document: Document,
}

impl Baseline {
    pub fn read(path: &Path) -> Result<Self> {
        let remedy = "`dbt-idem check --write-baseline FILE` writes one";
        let invalid = |cause| Error::in_file(path, format!("not a baseline: {cause}")).with_help(remedy);
        let text = std::fs::read_to_string(path).map_err(|error| Error::in_file(path, error).with_help(remedy))?;
        let json: serde_json::Value = serde_json::from_str(text.trim_start_matches(BOM)).map_err(invalid)?;
        if let Some(version) = json["version"].as_u64().filter(|version| *version != VERSION) {
            let cause = format!("the baseline has version {version}, and this dbt-idem reads version {VERSION}");
            return Err(
                Error::in_file(path, cause).with_help("upgrade dbt-idem, or delete the file and write it again")
            );
        }
        Ok(Self { path: path.to_owned(), document: serde_json::from_value(json).map_err(invalid)? })
    }

    /// The baseline at `path`, or an empty one. A file of another kind is an error, so that it is not overwritten.
    pub fn read_or_new(path: &Path) -> Result<Self> {
        match path.metadata().is_ok_and(|metadata| metadata.len() > 0) {
            true => Self::read(path).map_err(|error| error.with_help("delete the file, or name another")),
            false => {
                Ok(Self { path: path.to_owned(), document: Document { version: VERSION, models: BTreeMap::new() } })
            }
        }
    }

    fn folder(&self) -> PathBuf {
        let folder = self.path.parent().filter(|folder| !folder.as_os_str().is_empty()).unwrap_or(Path::new("."));
        folder.canonicalize().unwrap_or_else(|_| folder.to_owned())
    }

    fn base_of(&self, path: &Path) -> PathBuf {
        repository_root(path).map_or_else(|| self.folder(), Path::to_owned)
    }

    /// The rules that are listed for a model, where it is or where a file of its name used to be.
    fn rules_of(&self, model: &ModelReport) -> Option<&BTreeSet<String>> {
        let (path, base) = (&model.source.path, self.base_of(&model.project));
        let has_moved = |old: &str| Path::new(old).file_name() == path.file_name() && !base.join(old).exists();
        let models = &self.document.models;
        models.get(&relative(path, &base)).or_else(|| Some(models.iter().find(|(old, _)| has_moved(old))?.1))
    }

    pub fn lists(&self, model: &ModelReport, rule: &str) -> bool {
        self.rules_of(model).is_some_and(|rules| rules.contains(rule))
    }

    /// Takes the listed findings out of the report, and counts them. A model's fix stays whole.
    pub fn hide(&self, report: &mut Report) -> usize {
        let before = report.findings().count();
        for model in &mut report.models {
            if let Some(rules) = self.rules_of(model) {
                model.findings.retain(|finding| !rules.contains(finding.rule.name()));
            }
        }
        before - report.findings().count()
    }

    /// Lists what the report found, and gives the number of entries. Those that the run did not look for stay.
    pub fn write(mut self, report: &Report, options: &Options) -> Result<usize> {
        let base = self.base_of(&options.paths.first().and_then(|path| path.canonicalize().ok()).unwrap_or_default());
        let paths: Vec<PathBuf> = options.paths.iter().filter_map(|path| path.canonicalize().ok()).collect();
        let is_narrowed = options.changed.is_some() || !(options.select.is_empty() && options.exclude.is_empty());
        let is_unseen = |file: &Path| is_narrowed || !paths.iter().any(|path| file.starts_with(path));
        let chosen = if options.rules.is_empty() { RuleSet::ALL } else { RuleSet::named(&options.rules)? };
        let checked = chosen.without(RuleSet::named(&options.ignore_rules)?);
        let is_unchecked = |rule: &String| Rule::named(rule).is_ok_and(|rule| !checked.contains(rule));

        let examined: BTreeSet<&Path> = report.models.iter().map(|model| model.source.path.as_path()).collect();
        self.document.models.retain(|name, rules| {
            let Ok(file) = base.join(name).canonicalize() else { return false };
            if examined.contains(file.as_path()) || !is_unseen(&file) {
                rules.retain(is_unchecked);
            }
            true
        });
        for model in &report.models {
            let rules = model.findings.iter().map(|finding| finding.rule.name());
            let rules = rules.chain(model.unanalysed.as_ref().map(|_| NOT_ANALYSED)).map(str::to_owned);
            let name = relative(&model.source.path, &self.base_of(&model.project));
            self.document.models.entry(name).or_default().extend(rules);
        }
        self.document.models.retain(|_, rules| !rules.is_empty());
        let write = || replace(&self.path, &(serde_json::to_string_pretty(&self.document)? + "\n"));
        uninterrupted(write).map_err(|error: std::io::Error| Error::in_file(&self.path, error))?;
        Ok(self.document.models.values().map(BTreeSet::len).sum())
    }
}

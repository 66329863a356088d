//! A file of the findings that a team has accepted for now.
//!
//! An entry is a model's file and a rule, so it holds when lines move. It also follows a model to another folder.

use super::{ModelReport, Options, Report, Run};
use crate::error::{Error, Result};
use crate::plan::{Rule, RuleSet, Verdict};
use crate::project::{ModelId, Project, Settings, repository_root};
use crate::source::{BOM, relative};
use crate::temporary::{replace, uninterrupted};
use serde::{Deserialize, Serialize};
use std::collections::{BTreeMap, BTreeSet};
use std::path::{Path, PathBuf};

const VERSION: u64 = 1;

/// Stands for a rule where a model could not be analysed.
pub const NOT_ANALYSED: &str = "not-analysed";
/// And where a step of it could not be followed.
pub const UNDECIDED: &str = "undecided";

#[derive(Clone, Debug, Default)]
pub enum BaselineChoice {
    #[default]
    None,
    /// The one that `dbt-idem.yml` names, if it does.
    OfSettings,
    File(PathBuf),
}

impl BaselineChoice {
    pub(super) fn read(&self, settings: &Settings) -> Result<Option<Baseline>> {
        let path = match self {
            Self::None => None,
            Self::OfSettings => settings.baseline.as_deref(),
            Self::File(path) => Some(path.as_path()),
        };
        path.map(Baseline::read).transpose()
    }
}

impl ModelReport {
    /// What a baseline can list for it.
    fn codes(&self) -> impl Iterator<Item = &'static str> {
        let is_undecided = self.verdict == Verdict::Undecided && self.open.is_some();
        let whole = self.unanalysed.as_ref().map(|_| NOT_ANALYSED).or(is_undecided.then_some(UNDECIDED));
        self.findings.iter().map(|finding| finding.rule.name()).chain(whole)
    }
}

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
        let remedy = "`dbt-idem check --write-baseline` writes one";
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
    fn rules_of(&self, path: &Path, base: &Path) -> Option<&BTreeSet<String>> {
        let name = path.file_name()?.to_str()?;
        let has_moved = |old: &str| old.ends_with(name) && Path::new(old).ends_with(name) && !base.join(old).exists();
        let models = &self.document.models;
        models.get(&relative(path, base)).or_else(|| Some(models.iter().find(|(old, _)| has_moved(old))?.1))
    }

    /// Those for which it lists a finding.
    pub(super) fn models_in(&self, project: &Project) -> Vec<ModelId> {
        let base = self.base_of(&project.root().root);
        let has_rule = |codes: &BTreeSet<String>| codes.iter().any(|code| code != NOT_ANALYSED && code != UNDECIDED);
        project.model_ids().filter(|id| self.rules_of(&project.model(*id).path, &base).is_some_and(has_rule)).collect()
    }

    /// Takes the listed findings out of a model's report, and their rewrites out of its fix. Its verdict stays.
    pub(super) fn hide_in(&self, model: &mut ModelReport, run: &Run) -> Result<()> {
        let Some(listed) = self.rules_of(&model.source.path, &self.base_of(&model.project)) else { return Ok(()) };
        let accepted: Vec<&str> = model.codes().filter(|code| listed.contains(*code)).collect();
        let is_accepted = |rule: Rule| accepted.contains(&rule.name());
        if model.fixed().all(|finding| is_accepted(finding.rule)) {
            model.fix = None;
        } else if model.fixed().any(|finding| is_accepted(finding.rule)) {
            let off =
                model.findings.iter().filter(|found| is_accepted(found.rule)).map(|found| found.rule.name().into());
            let rules = run.rules.without(RuleSet::named(&off.collect::<Vec<String>>())?);
            let again = Run { rules, ..run.clone() }.examine(model.id, crate::edit::MacroEdits::None)?;
            (model.findings, model.fix) = again.map(|again| (again.findings, again.fix)).unwrap_or_default();
        }
        model.findings.retain(|finding| !is_accepted(finding.rule));
        model.accepted = accepted;
        Ok(())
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
                let has_unchecked = rules.iter().any(is_unchecked);
                rules.retain(|code| is_unchecked(code) || has_unchecked && code == UNDECIDED);
            }
            true
        });
        for model in &report.models {
            let name = relative(&model.source.path, &self.base_of(&model.project));
            let listed = self.document.models.entry(name).or_default();
            // A listed rule that is off in this run may be all that leaves the model undecided.
            let can_tell = !listed.iter().any(is_unchecked);
            listed.extend(model.codes().filter(|code| can_tell || *code != UNDECIDED).map(str::to_owned));
        }
        self.document.models.retain(|_, rules| !rules.is_empty());
        let write = || replace(&self.path, &(serde_json::to_string_pretty(&self.document)? + "\n"));
        uninterrupted(write).map_err(|error: std::io::Error| Error::in_file(&self.path, error))?;
        Ok(self.document.models.values().map(BTreeSet::len).sum())
    }
}

//! Analyses the base commit, and works out each branch's commits and description. It writes nothing to the repository.

use super::base::Base;
use super::batches::{Batch, Fixable, batches};
use super::earlier::Earlier;
use super::lineage::Lineage;
use super::owners::CodeOwners;
use super::{Grouping, Migration, Reach, description, stamp};
use crate::error::{Error, Result};
use crate::forge::Pulls;
use crate::git::{Export, Repository};
use crate::plan::Rule;
use crate::report::commit_message;
use crate::run::{self, ModelReport, Options, Report};
use crate::source::relative;
use git2::{ObjectType, Oid, Tree};
use std::collections::{BTreeMap, BTreeSet};
use std::path::{Path, PathBuf};

pub struct Plan {
    pub branches: Vec<Planned>,
    pub earlier: Earlier,
    /// What is fixed and held back, as `fix` says it.
    pub summary: String,
    pub warnings: Vec<String>,
}

pub struct Planned {
    pub branch: String,
    pub title: String,
    /// Empty unless it was asked for.
    pub description: String,
    pub models: usize,
    pub rules: BTreeSet<Rule>,
    pub commits: Vec<Draft>,
}

pub struct Draft {
    pub message: String,
    /// Each file's name and new text.
    pub files: Vec<(String, String)>,
}

impl Plan {
    pub fn new(migration: &Migration, repository: &Repository, base: &Base, pulls: Option<&Pulls>) -> Result<Self> {
        let export = Export::of(repository, base.commit)?;
        Self::of_export(migration, repository, base, pulls, &export).map_err(|error| export.restate_error(error))
    }

    fn of_export(
        migration: &Migration,
        repository: &Repository,
        base: &Base,
        pulls: Option<&Pulls>,
        export: &Export,
    ) -> Result<Self> {
        let is_described = pulls.is_some() || migration.is_verbose;
        let options = Options {
            explain: is_described,
            writes: migration.reach > Reach::Plan,
            ..in_export(&migration.options, export, base)?
        };
        let report = run::examine(&options)?;
        let needs_lineage = (is_described || migration.by == Grouping::Owner) && report.fixes().next().is_some();
        let lineage =
            if needs_lineage { Lineage::read(&report.models, &options.variables)? } else { Lineage::default() };
        let models = fixable(&report, migration.by, export, &lineage)?;

        let examined: BTreeSet<_> = report.models.iter().flat_map(|model| export.name_of(&model.source.path)).collect();
        let is_narrowed = !options.select.is_empty() || !options.exclude.is_empty() || options.changed.is_some();
        let mut earlier = Earlier::read(repository, base, |model| {
            let path = export.root.join(model);
            let is_named = options.paths.iter().any(|named| path.starts_with(named));
            !examined.contains(model) && path.exists() && (is_narrowed || !is_named)
        })?;
        let batches = loop {
            let batches = batches(&models, &earlier.claims(), migration.max_models);
            let names = batches.iter().map(|batch| &batch.branch).chain(earlier.branches.keys()).cloned().collect();
            if !pulls.map_or(Ok(false), |pulls| earlier.ask(pulls, names))? {
                break batches;
            }
        };
        let tree = repository.git.find_commit(base.commit)?.tree()?;
        let planned = |batch: &Batch| {
            let findings = batch.models().flat_map(|model| &model.report.findings);
            let describe = || description::describe(batch, &report, &lineage, |text| export.restate(text));
            Ok(Planned {
                branch: batch.branch.clone(),
                title: batch.title(),
                description: is_described.then(describe).unwrap_or_default(),
                models: batch.models().count(),
                rules: findings.filter(|finding| finding.is_fixed).map(|finding| finding.rule).collect(),
                commits: drafts(batch, base, &tree, export)?,
            })
        };
        let branches = batches.iter().map(planned).collect::<Result<_>>()?;
        Ok(Self { branches, earlier, summary: super::summary::not_fixed(&report), warnings: report.warnings.clone() })
    }
}

/// The same options, with their paths in the copy of the base.
fn in_export(options: &Options, export: &Export, base: &Base) -> Result<Options> {
    let copy = |path: &PathBuf| match export.path_of(path)? {
        copy if copy.exists() => Ok(PathBuf::from_iter(copy.components())),
        _ => Err(Error::in_file(path, format!("it is not in the base, {}", base.name)).with_help("commit it first")),
    };
    let mut changed = options.changed.clone();
    for file in changed.iter_mut().flat_map(|changed| &mut changed.files) {
        file.path = export.path_of(&file.path).unwrap_or_default();
    }
    Ok(Options {
        changed,
        paths: options.paths.iter().map(copy).collect::<Result<_>>()?,
        copied: Some(export.copied()),
        ..options.clone()
    })
}

fn fixable<'r>(report: &'r Report, by: Grouping, export: &Export, lineage: &Lineage) -> Result<Vec<Fixable<'r>>> {
    let owners = if by == Grouping::Owner { CodeOwners::find(&export.root) } else { CodeOwners::default() };
    let has_several_projects = report.models.iter().any(|model| model.project != report.models[0].project);
    let group = |model: &ModelReport, path: &str| {
        let project = if has_several_projects { relative(&model.project, &export.root) } else { String::new() };
        match by {
            Grouping::Folder => {
                let folder = relative(model.source.path.parent().unwrap_or(&model.project), &model.project);
                format!("{project}/{}", folder.strip_prefix("models/").unwrap_or(&folder))
            }
            Grouping::Model => format!("{project}/{}", model.name),
            Grouping::Rule => {
                let rules = model.findings.iter().filter(|finding| finding.is_fixed).map(|finding| finding.rule);
                BTreeSet::from_iter(rules).iter().map(|rule| rule.name()).collect::<Vec<_>>().join("_")
            }
            Grouping::Owner => match Vec::from_iter(owners.of(path)).join(" ") {
                none if none.is_empty() => lineage.group(&model.source.path).unwrap_or("unowned").to_owned(),
                owners => owners,
            },
        }
    };
    let with_fix = report.models.iter().filter_map(|report| Some((report, report.fix.as_ref()?)));
    let fixable = |(report, fix): (&'r ModelReport, _)| {
        let path = export.name_of(&report.source.path)?;
        Ok(Fixable { group: group(report, &path), report, fix, path })
    };
    with_fix.map(fixable).collect()
}

/// Each commit has the files in which the fixes so far differ from those before it.
fn drafts(batch: &Batch, base: &Base, tree: &Tree, export: &Export) -> Result<Vec<Draft>> {
    let hash = |text: &str| Oid::hash_object_ext(ObjectType::Blob, text.as_bytes(), tree.id().object_format());
    let (mut drafts, mut written) = (Vec::new(), BTreeMap::new());
    for (place, step) in batch.steps.iter().enumerate() {
        let touched: BTreeSet<&Path> =
            step.iter().flat_map(|model| &model.fix.files).map(|file| &*file.file.path).collect();
        let so_far = batch.steps[..=place].iter().flatten().map(|model| model.fix);
        let related = so_far.filter(|fix| fix.files.iter().any(|file| touched.contains(&*file.file.path)));
        let (mut files, mut blobs) = (Vec::new(), Vec::new());
        for change in run::changes(related)?.into_iter().filter(|change| touched.contains(&*change.before.path)) {
            let (name, id) = (export.name_of(&change.before.path)?, hash(&change.after)?);
            let committed = tree.get_path(Path::new(&name)).ok().map(|entry| entry.id());
            if committed != (!change.is_new).then(|| hash(&change.before.text)).transpose()? {
                return Err(Error::new(format!("{name}: what was analysed is not what {} has there", base.name))
                    .with_help("check for paths that differ only in letter case"));
            }
            if written.insert(name.clone(), id) != Some(id) {
                blobs.push((name.clone(), id));
                files.push((name, change.after));
            }
        }
        let message = export.restate(&commit_message(step.iter().map(|model| model.report)));
        let paths: Vec<&str> = step.iter().map(|model| model.path.as_str()).collect();
        drafts.push(Draft { message: stamp::stamped(&message, &paths, base, &blobs), files });
    }
    Ok(drafts)
}

//! Walks folders for projects and their files.

use crate::error::{Error, Result};
use ignore::WalkBuilder;
use ignore::gitignore::Gitignore;
use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

/// A project, or a model that is in none, and the parts of it that the user named.
pub struct Found {
    /// The folder of `dbt_project.yml`, or the lone file.
    pub root: PathBuf,
    pub paths: Vec<PathBuf>,
}

const NEVER_EDITED: [&str; 6] =
    ["dbt_packages", "dbt_modules", "dbt_internal_packages", "target", "node_modules", "site-packages"];

/// The projects that the paths are in, or that are in them.
pub fn discover(paths: &[PathBuf]) -> Result<Vec<Found>> {
    let mut found = BTreeMap::<PathBuf, Vec<PathBuf>>::new();
    for given in paths {
        let path = given.canonicalize().map_err(|error| Error::in_file(given, error))?;
        let around = project_around(&path);
        let is_installed = |project: &Path| {
            project.parent().is_some_and(|up| up.ends_with("dbt_packages") || up.ends_with("dbt_modules"))
        };
        let mut roots: Vec<PathBuf> =
            around.filter(|project| !is_installed(project)).map(Path::to_owned).into_iter().collect();
        if path.is_dir() {
            roots.extend(projects_below(&path));
        } else if around.is_none() && crate::source::is_sql(&path) {
            roots.push(path.clone());
        }
        for root in roots {
            found.entry(root).or_default().push(path.clone());
        }
    }
    Ok(found.into_iter().map(|(root, paths)| Found { root, paths }).collect())
}

/// The folder of the nearest `dbt_project.yml` at or above a path.
pub fn project_around(path: &Path) -> Option<&Path> {
    path.ancestors().find(|folder| folder.join("dbt_project.yml").is_file())
}

fn projects_below(folder: &Path) -> Vec<PathBuf> {
    let mut walk = WalkBuilder::new(folder);
    walk.git_global(false).filter_entry(|entry| {
        let beside_manifest = || entry.path().with_file_name("dbt_project.yml").is_file();
        let name = entry.file_name();
        !(NEVER_EDITED.iter().any(|skipped| name == *skipped) || name == "models" && beside_manifest())
    });
    let manifests = walk.build().flatten().filter(|entry| entry.depth() > 1 && entry.file_name() == "dbt_project.yml");
    manifests.filter_map(|entry| entry.path().parent().map(Path::to_owned)).collect()
}

/// The files in these folders of a project, in order, each with the folder that it was found in.
pub(super) fn files_in(root: &Path, folders: &[PathBuf]) -> Vec<(PathBuf, PathBuf)> {
    let (ignored, _) = Gitignore::new(root.join(".dbtignore"));
    let mut files = Vec::new();
    for folder in folders {
        let mut walk = WalkBuilder::new(folder);
        walk.standard_filters(false).hidden(true);
        let is_file = |entry: &ignore::DirEntry| {
            entry.file_type().is_some_and(|kind| kind.is_file() || kind.is_symlink() && entry.path().is_file())
        };
        let is_ignored = |path: &Path| {
            !ignored.is_empty()
                && path.starts_with(root)
                && ignored.matched_path_or_any_parents(path, false).is_ignore()
        };
        let paths = walk.build().flatten().filter(is_file).map(ignore::DirEntry::into_path);
        files.extend(paths.filter(|path| !is_ignored(path)).map(|path| (folder.clone(), path)));
    }
    files.sort_by(|a, b| a.1.as_os_str().cmp(b.1.as_os_str()));
    files.dedup_by(|a, b| a.1.as_os_str() == b.1.as_os_str());
    files
}

/// The top of the git work tree that the path is in.
pub fn repository_root(path: &Path) -> Option<&Path> {
    path.ancestors().find(|folder| folder.join(".git").exists())
}

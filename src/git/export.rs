//! A commit's files in a temporary folder, to be analysed as a checkout is.
//!
//! Files are as git stores them, with no conversion of line ends, so an edited text can be committed as it is. What dbt
//! keeps beside a project and git does not track, such as installed packages, is linked in from the work tree.

use super::Repository;
use crate::error::{Error, Result};
use crate::model::Copied;
use crate::source::shown;
use crate::temporary::{Folder, while_intact};
use git2::{FileMode, Oid, Tree};
use rayon::prelude::*;
use rustc_hash::FxHashSet;
use std::path::{Component, Path, PathBuf};
use std::{fs, io};

/// The kinds of file that analysis or a formatter reads, besides SQL and those with no extension. A large repository is mostly other kinds.
const READ: [&str; 10] = ["py", "yml", "yaml", "csv", "toml", "txt", "in", "json", "cfg", "ini"];
const UNTRACKED: [&str; 7] =
    ["dbt_packages", "dbt_modules", "target", "profiles.yml", "profiles", ".dbt", "dbt-idem.yml"];

/// The folder is removed when this is dropped.
pub struct Export {
    _folder: Folder,
    /// Stands for the top of the work tree.
    pub root: PathBuf,
    work_tree: PathBuf,
    /// What is in it.
    files: FxHashSet<(PathBuf, Oid)>,
    links: Vec<PathBuf>,
}

#[derive(Default)]
struct Listing {
    files: Vec<(PathBuf, Oid)>,
    links: Vec<(PathBuf, Oid)>,
    submodules: Vec<PathBuf>,
}

fn failed(error: io::Error) -> Error {
    Error::new(format!("cannot copy a commit to a temporary folder: {error}"))
}

impl Export {
    pub fn of(repository: &Repository, commit: Oid) -> Result<Self> {
        let folder = Folder::new().map_err(failed)?;
        let root = folder.path().canonicalize().map_err(failed)?;
        // It marks the top of the repository, which bounds searches and edits.
        while_intact(|| fs::create_dir(root.join(".git"))).map_err(failed)?;
        let (files, links) = Default::default();
        let mut export = Self { _folder: folder, root, work_tree: repository.root.clone(), files, links };
        export.switch(repository, commit).map(|()| export)
    }

    /// Makes it the copy of another commit. Writing files takes most of a review's time, so equal ones stay.
    pub fn switch(&mut self, repository: &Repository, commit: Oid) -> Result<()> {
        repository.fetch_files(commit, is_read)?;
        let mut listing = Listing::default();
        listing.add(&repository.git, &repository.git.find_commit(commit)?.tree()?, Path::new(""))?;
        let files = FxHashSet::from_iter(listing.files.iter().cloned());
        let stale = self.files.difference(&files).map(|(name, _)| name);
        self.links.iter().chain(stale).try_for_each(|name| self.remove(name)).map_err(failed)?;
        let new: Vec<_> = listing.files.iter().filter(|file| !self.files.contains(file)).collect();
        self.write(repository.git.path(), &new).map_err(failed)?;
        self.links = while_intact(|| self.link(repository, &listing)).map_err(failed)?;
        self.files = files;
        Ok(())
    }

    /// With the folders that it leaves empty.
    fn remove(&self, name: &Path) -> io::Result<()> {
        let path = self.root.join(name);
        if let Ok(found) = path.symlink_metadata() {
            if found.is_dir() { fs::remove_dir_all(&path) } else { fs::remove_file(&path) }?;
        }
        // The top has `.git` in it, so this ends there.
        _ = path.ancestors().skip(1).try_for_each(fs::remove_dir);
        Ok(())
    }

    /// The path of a name, once its folder is made.
    fn place(&self, name: &Path) -> io::Result<PathBuf> {
        let path = self.root.join(name);
        fs::create_dir_all(path.parent().unwrap_or(&self.root)).map(|()| path)
    }

    fn write(&self, git_folder: &Path, files: &[&(PathBuf, Oid)]) -> io::Result<()> {
        files.par_chunks(512).try_for_each(|files| {
            let git = git2::Repository::open(git_folder).map_err(io::Error::other)?;
            files.chunk_by(|(a, _), (b, _)| a.parent() == b.parent()).try_for_each(|siblings| {
                while_intact(|| {
                    self.place(&siblings[0].0)?;
                    siblings.iter().try_for_each(|(name, id)| {
                        fs::write(self.root.join(name), git.find_blob(*id).map_err(io::Error::other)?.content())
                    })
                })
            })
        })
    }

    /// Gives the names of the links. Every folder is made before any link, so that nothing is written through one.
    fn link(&self, repository: &Repository, listing: &Listing) -> io::Result<Vec<PathBuf>> {
        let mut links = Vec::new();
        for (name, id) in &listing.links {
            let target = repository.git.find_blob(*id).map_err(io::Error::other)?;
            links.push((PathBuf::from(&*String::from_utf8_lossy(target.content())), self.place(name)?, name.clone()));
        }
        let tracked = links.len();
        let projects = listing.files.iter().filter(|(name, _)| name.ends_with("dbt_project.yml"));
        let untracked = projects.flat_map(|(manifest, _)| self.untracked_beside(manifest));
        for name in listing.submodules.iter().cloned().chain(untracked) {
            if self.work_tree.join(&name).exists() {
                links.push((self.work_tree.join(&name), self.place(&name)?, name));
            }
        }
        let missing = links.iter().filter(|(_, path, _)| path.symlink_metadata().is_err());
        let made = missing.map(|(target, path, name)| link(target, path).map(|()| name.clone())).collect();
        // A commit is a stranger's text, and its link could lead a message to quote any file of this machine.
        let submodules = listing.submodules.iter().map(|name| self.work_tree.join(name));
        let allowed: Vec<PathBuf> = submodules.chain([self.root.clone()]).collect();
        for (_, path, name) in &links[..tracked] {
            if path.canonicalize().is_ok_and(|real| !allowed.iter().any(|folder| real.starts_with(folder))) {
                self.remove(name)?;
            }
        }
        made
    }

    /// What a project may have in its folder and in those above it.
    fn untracked_beside(&self, manifest: &Path) -> Vec<PathBuf> {
        let settings = crate::project::yaml::read(&self.root.join(manifest)).unwrap_or_default();
        let named = ["packages-install-path", "target-path"].into_iter().filter_map(|key| settings[key].as_str());
        let named =
            named.map(|path| path.trim_start_matches("./").trim_end_matches('/')).filter(|path| is_inside(path));
        let around = manifest.ancestors().skip(1).flat_map(|folder| UNTRACKED.map(|name| folder.join(name)));
        named.map(|path| manifest.with_file_name(path)).chain(around).collect()
    }

    pub fn copied(&self) -> Copied {
        Copied { original: self.work_tree.clone(), copy: self.root.clone() }
    }

    /// The copy of a path of the work tree.
    pub fn path_of(&self, in_work_tree: &Path) -> Result<PathBuf> {
        Ok(self.root.join(super::name_in(&self.work_tree, in_work_tree)?))
    }

    /// A copy's path as git names it.
    pub fn name_of(&self, copy: &Path) -> Result<String> {
        super::name_in(&self.root, copy)
    }

    /// A message about the copies, with their paths as git names them.
    pub fn restate(&self, message: &str) -> String {
        let mut roots = [self.root.display().to_string(), shown(&self.root)];
        // Either may be the end of the other.
        roots.sort_by_key(|root| std::cmp::Reverse(root.len()));
        roots
            .iter()
            .fold(message.to_owned(), |message, root| message.replace(&format!("{root}/"), "").replace(root, "."))
    }

    pub fn restate_error(&self, error: Error) -> Error {
        Error { message: self.restate(&error.message), help: error.help.map(|help| self.restate(&help)) }
    }
}

impl Listing {
    fn add(&mut self, git: &git2::Repository, tree: &Tree, folder: &Path) -> Result<()> {
        for entry in tree {
            let is_safe = |name: &&str| is_inside(name) && !name.eq_ignore_ascii_case(".git");
            let Some(path) = entry.name().ok().filter(is_safe).map(|name| folder.join(name)) else { continue };
            match entry.filemode() {
                mode if mode == i32::from(FileMode::Tree) => self.add(git, &git.find_tree(entry.id())?, &path)?,
                mode if mode == i32::from(FileMode::Link) => self.links.push((path, entry.id())),
                mode if mode == i32::from(FileMode::Commit) => self.submodules.push(path),
                _ if is_read(&path) => self.files.push((path, entry.id())),
                _ => {}
            }
        }
        Ok(())
    }
}

fn is_read(path: &Path) -> bool {
    path.extension().is_none() || crate::source::is_sql(path) || crate::source::has_extension(path, &READ)
}

fn is_inside(path: &str) -> bool {
    !path.is_empty() && Path::new(path).components().all(|part| matches!(part, Component::Normal(_)))
}

#[cfg(unix)]
fn link(target: &Path, path: &Path) -> io::Result<()> {
    std::os::unix::fs::symlink(target, path)
}

/// Links need a privilege on Windows, so this copies.
#[cfg(not(unix))]
fn link(target: &Path, path: &Path) -> io::Result<()> {
    let target = path.with_file_name("").join(target);
    for entry in ignore::WalkBuilder::new(&target).standard_filters(false).follow_links(true).build().flatten() {
        let copy = entry
            .path()
            .strip_prefix(&target)
            .iter()
            .flat_map(|inner| inner.iter())
            .fold(path.to_owned(), |path, part| path.join(part));
        if entry.path().is_dir() { fs::create_dir_all(copy) } else { fs::copy(entry.path(), copy).map(drop) }?;
    }
    Ok(())
}

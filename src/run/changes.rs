//! Merges fixes into the new text of each file.

use super::Fix;
use crate::edit::{FileEdits, apply};
use crate::error::{Error, Result};
use crate::source::{SourceFile, real_path};
use std::collections::BTreeMap;
use std::sync::Arc;

#[derive(Clone, Debug)]
pub struct Change {
    /// As it was read. Empty if it is new.
    pub before: Arc<SourceFile>,
    pub is_new: bool,
    pub after: String,
}

/// In order of path. An edit that several fixes share is made once, also through links.
pub fn changes<'f>(fixes: impl IntoIterator<Item = &'f Fix>) -> Result<Vec<Change>> {
    let mut by_path = BTreeMap::<_, FileEdits>::new();
    for file in fixes.into_iter().flat_map(|fix| &fix.files) {
        let path = &file.file.path;
        by_path
            .entry(if path.is_symlink() { real_path(path) } else { path.clone() }.into_os_string())
            .and_modify(|all| all.edits.extend(file.edits.iter().cloned()))
            .or_insert_with(|| file.clone());
    }
    let change = |FileEdits { file, is_new, edits }| {
        let after = apply(&file.text, &edits).map_err(|_| {
            Error::in_file(&file.path, "two fixes change the same text")
                .with_help("fix one model at a time, with --select")
        })?;
        Ok(Change { before: file, is_new, after })
    };
    by_path.into_values().map(change).collect()
}

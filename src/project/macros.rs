//! The macros of a project and its packages, and stand-ins for those that dbt brings.

use crate::jinja::{FileId, MacroDefinition, cut_macros};
use crate::limits;
use crate::source::SourceFile;
use rayon::prelude::*;
use rustc_hash::FxHashMap;
use std::path::PathBuf;
use std::sync::Arc;

pub struct MacroFile {
    pub source: Arc<SourceFile>,
    /// Its package's place in the project, or the name of the package that it stands in for.
    pub owner: Result<usize, &'static str>,
    pub definitions: Vec<MacroDefinition>,
}

impl MacroFile {
    pub fn new(source: SourceFile, owner: Result<usize, &'static str>) -> Self {
        Self { definitions: cut_macros(&source.text), source: Arc::new(source), owner }
    }
}

pub struct Macros {
    pub files: Vec<MacroFile>,
    /// For each macro, its file and its place there.
    places: Vec<(usize, usize)>,
    by_name: FxHashMap<String, Vec<usize>>,
}

const STAND_INS: [(&str, &str); 3] = [
    ("dbt", include_str!("stand_ins/dbt.sql")),
    ("dbt_utils", include_str!("stand_ins/dbt_utils.sql")),
    ("fivetran_utils", include_str!("stand_ins/fivetran_utils.sql")),
];

impl Macros {
    /// A file that cannot be read defines nothing, so its macros are reported as missing where they are called.
    pub(super) fn read(paths: Vec<(usize, PathBuf)>) -> Self {
        let read = |(package, path): (usize, PathBuf)| {
            Some(MacroFile::new(SourceFile::read(&path, limits::SQL_FILE_BYTES).ok()?, Ok(package)))
        };
        let mut files: Vec<MacroFile> = paths.into_par_iter().filter_map(read).collect();
        files.extend(
            STAND_INS
                .map(|(name, text)| MacroFile::new(SourceFile { path: name.into(), text: text.into() }, Err(name))),
        );
        let (mut places, mut by_name) = (Vec::new(), FxHashMap::<String, Vec<usize>>::default());
        for (file_place, file) in files.iter().enumerate() {
            for (place, definition) in file.definitions.iter().enumerate() {
                by_name.entry(definition.name.clone()).or_default().push(places.len());
                places.push((file_place, place));
            }
        }
        Self { files, places, by_name }
    }

    /// The macro of this name that belongs to `owner`.
    pub fn find(&self, name: &str, owner: Result<usize, &str>) -> Option<usize> {
        self.by_name.get(name)?.iter().copied().rfind(|id| self.files[self.places[*id].0].owner == owner)
    }

    pub fn has_stand_ins_for(name: &str) -> bool {
        STAND_INS.iter().any(|(package, _)| *package == name)
    }

    /// A macro's file, and its place there.
    pub fn place(&self, id: usize) -> (FileId, usize) {
        (FileId(self.places[id].0 as u32), self.places[id].1)
    }

    pub fn file(&self, id: FileId) -> Option<&MacroFile> {
        self.files.get(id.0 as usize)
    }
}

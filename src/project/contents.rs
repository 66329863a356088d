//! The files of a package that dbt reads.

use super::{ANALYSES, Folders, MACROS, MODELS, Package, SEEDS, SNAPSHOTS, TESTS, Variables, discover};
use crate::source::{has_extension, is_sql};
use std::path::PathBuf;

const DOCS: Folders = Folders("docs-paths", "", "docs");
const FUNCTIONS: Folders = Folders("function-paths", "", "functions");

/// One setting that lists folders, with its older name, and each folder with its files.
pub struct Contents {
    pub keys: [&'static str; 2],
    pub folders: Vec<(PathBuf, Vec<PathBuf>)>,
}

impl Package {
    pub fn contents(&self, variables: &Variables) -> Vec<Contents> {
        let with_files = |folder: PathBuf| {
            let files = discover::files_in(&self.root, std::slice::from_ref(&folder)).into_iter().map(|(_, path)| path);
            let read =
                files.filter(|path| is_sql(path) || has_extension(path, &["py", "yml", "yaml", "md", "csv"])).collect();
            (folder, read)
        };
        let has_docs = self.manifest.get(DOCS.0).is_some();
        let settings = [MODELS, MACROS, SEEDS, SNAPSHOTS, TESTS, ANALYSES, FUNCTIONS].into_iter();
        let contents = settings.chain(has_docs.then_some(DOCS)).map(|setting| Contents {
            keys: [setting.0, setting.1],
            folders: self.folders(setting, variables).into_iter().map(with_files).collect(),
        });
        contents.collect()
    }
}

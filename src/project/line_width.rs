//! The longest line that a project's SQL linter or formatter allows.

use super::repository_root;
use crate::limits;
use crate::source::SourceFile;
use rustc_hash::FxHashMap;
use std::path::{Path, PathBuf};
use std::sync::{Mutex, PoisonError};

/// A tool's section of a file, its setting there, and its default.
const TOOLS: [(&str, &str, usize); 4] = [
    ("sqlfluff", "max_line_length", 80),
    ("tool.sqlfluff", "max_line_length", 80),
    ("sqruff", "max_line_length", 80),
    ("tool.sqlfmt", "line_length", 88),
];

/// Those that sqlfluff reads, the strongest first, and sqruff's.
const FILES: [&str; 5] = ["pyproject.toml", ".sqlfluff", "tox.ini", "setup.cfg", ".sqruff"];

/// What the files of one folder say.
#[derive(Clone, Copy, Default)]
struct Stated {
    width: Option<usize>,
    /// Of a tool that they configure.
    default: Option<usize>,
}

impl Stated {
    fn or(self, weaker: Self) -> Self {
        Self { width: self.width.or(weaker.width), default: self.default.or(weaker.default) }
    }

    /// Both INI and TOML have these settings as `key = number` under `[section]`.
    fn parse(text: &str) -> Self {
        let (mut stated, mut tool) = (Self::default(), None);
        for line in text.lines().map(|line| line.trim_start_matches(crate::source::BOM).trim()) {
            if let Some(section) = line.strip_prefix('[') {
                tool = TOOLS.iter().find(|(name, ..)| section.starts_with(name));
                stated.default = stated.default.or(tool.map(|(.., default)| *default));
            } else if let Some(((key, value), (_, setting, _))) = line.split_once('=').zip(tool)
                && key.trim() == *setting
            {
                let number = value.split(['#', ';']).next().and_then(|value| value.trim().parse::<i64>().ok());
                // To sqlfluff, zero or less means no limit.
                stated.width =
                    number.map(|number| usize::try_from(number).ok().filter(|n| *n > 0).unwrap_or(usize::MAX));
            }
        }
        stated
    }
}

#[derive(Default)]
pub struct LineWidths(Mutex<FxHashMap<PathBuf, Stated>>);

impl LineWidths {
    /// By the nearest setting from the file's folder up to the top of its repository, or else of its project.
    pub fn of(&self, file: &Path, project: &Path) -> Option<usize> {
        let mut known = self.0.lock().unwrap_or_else(PoisonError::into_inner);
        let mut stated = Stated::default();
        for folder in file.ancestors().skip(1) {
            if let Some(rest) = known.get(folder) {
                stated = stated.or(*rest);
                break;
            }
            let texts =
                FILES.iter().filter_map(|name| SourceFile::read(&folder.join(name), limits::SQL_FILE_BYTES).ok());
            stated = texts.fold(stated, |stated, file| stated.or(Stated::parse(&file.text)));
            if project.starts_with(folder) && repository_root(project).is_none_or(|top| top == folder) {
                break;
            }
        }
        known.extend(file.parent().map(|folder| (folder.to_owned(), stated)));
        stated.width.or(stated.default)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_nearest_setting_outranks_any_default() {
        let root = tempfile::tempdir().unwrap();
        let width = |files: &[(&str, &str)]| {
            std::fs::create_dir_all(root.path().join("models")).unwrap();
            files.iter().for_each(|(name, text)| std::fs::write(root.path().join(name), text).unwrap());
            LineWidths::default().of(&root.path().join("models/orders.sql"), root.path())
        };
        assert_eq!(width(&[("pyproject.toml", "[tool.black]\nline_length = 60")]), None);
        assert_eq!(width(&[("pyproject.toml", "[tool.sqlfmt]")]), Some(88));
        assert_eq!(width(&[("models/.sqlfluff", "[sqlfluff:indentation]\r\n")]), Some(80));
        assert_eq!(width(&[("pyproject.toml", "[tool.sqlfluff.core]\nmax_line_length = 110 # wide")]), Some(110));
        assert_eq!(width(&[("models/.sqlfluff", "[sqlfluff]\r\nmax_line_length=-1\r\n")]), Some(usize::MAX));
    }
}

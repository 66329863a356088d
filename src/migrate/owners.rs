//! CODEOWNERS, as GitHub, GitLab and Gitea read it.

use ignore::gitignore::{Gitignore, GitignoreBuilder};
use regex::Regex;
use std::collections::{BTreeMap, BTreeSet};
use std::path::Path;

const PLACES: [&str; 5] = [".github", "", "docs", ".gitlab", ".gitea"];

#[derive(Default)]
pub struct CodeOwners(Vec<Entry>);

struct Entry {
    /// GitLab's sections each give owners of their own.
    section: String,
    glob: Gitignore,
    /// `folder/*` does not reach into the folders below.
    is_shallow: bool,
    /// Gitea's patterns are regular expressions.
    regex: Option<Regex>,
    owners: Vec<String>,
}

impl CodeOwners {
    pub fn find(root: &Path) -> Self {
        let text = PLACES.iter().find_map(|folder| std::fs::read(root.join(folder).join("CODEOWNERS")).ok());
        Self::parse(&String::from_utf8_lossy(&text.unwrap_or_default()))
    }

    fn parse(text: &str) -> Self {
        let heading = Regex::new(r"^\^?\[([^\]]+)\](?:\[\d+\])?(\s.*)?$").expect("the pattern is valid");
        let owners_in = |text: &str| -> Vec<String> {
            let words = text.split_whitespace().take_while(|word| !word.starts_with('#'));
            words.filter(|word| word.contains('@')).map(str::to_lowercase).collect()
        };
        let (mut entries, mut section, mut defaults) = (Vec::new(), String::new(), Vec::new());
        for line in text.trim_start_matches(crate::source::BOM).lines().map(str::trim) {
            if let Some(found) = heading.captures(line) {
                (section, defaults) =
                    (found[1].to_lowercase(), owners_in(found.get(2).map_or("", |rest| rest.as_str())));
            } else if !line.is_empty() && !line.starts_with('#') {
                let is_end = |at: &usize| !line[..*at].ends_with('\\');
                let end = line.match_indices([' ', '\t']).map(|(at, _)| at).find(is_end).unwrap_or(line.len());
                let (pattern, owners) = (&line[..end], owners_in(&line[end..]));
                let glob = GitignoreBuilder::new("").add_line(None, pattern).and_then(|builder| builder.build());
                entries.push(Entry {
                    section: section.clone(),
                    glob: glob.unwrap_or_else(|_| Gitignore::empty()),
                    is_shallow: pattern.ends_with("/*"),
                    regex: pattern.contains(".*").then(|| Regex::new(&format!("^{pattern}$")).ok()).flatten(),
                    owners: if owners.is_empty() { defaults.clone() } else { owners },
                });
            }
        }
        Self(entries)
    }

    /// Those of the last line that matches, in each section. `path` is as git names it.
    pub fn of(&self, path: &str) -> BTreeSet<&str> {
        let matches = |entry: &&Entry| {
            entry.glob.matched(path, false).is_ignore()
                || !entry.is_shallow && entry.glob.matched_path_or_any_parents(path, false).is_ignore()
                || entry.regex.as_ref().is_some_and(|regex| regex.is_match(path))
        };
        let last: BTreeMap<_, _> = self.0.iter().filter(matches).map(|entry| (&entry.section, &entry.owners)).collect();
        last.into_values().flatten().map(String::as_str).collect()
    }
}

#[cfg(test)]
mod tests {
    use super::CodeOwners;

    fn owners(file: &str, path: &str) -> String {
        Vec::from_iter(CodeOwners::parse(file).of(path)).join(" ")
    }

    #[test]
    fn the_last_match_wins() {
        let file = "\u{feff}* @all\r\n/models/a/ @A # not @b\r\nmodels/b/* @b\r\nmy\\ models/ @c\r\n/models/a/free\r\n";
        assert_eq!(owners(file, "models/a/deep/x.sql"), "@a");
        assert_eq!(owners(file, "models/b/x.sql"), "@b");
        assert_eq!(owners(file, "models/b/deep/x.sql"), "@all");
        assert_eq!(owners(file, "dbt/my models/x.sql"), "@c");
        assert_eq!(owners(file, "models/a/free/x.sql"), "");
    }

    #[test]
    fn sections_add_up_and_expressions_match() {
        assert_eq!(owners("*.sql @sql\n^[Data team][2] @data\nmodels/\n", "models/x.sql"), "@data @sql");
        assert_eq!(owners(r"models/.*\.sql @sql", "models/a/x.sql"), "@sql");
    }
}

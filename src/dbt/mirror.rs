//! A temporary copy of a project and its packages, in which no hook runs.

use crate::error::{Error, Result};
use crate::project::{Package, Project, yaml};
use crate::run::Change;
use crate::temporary::Folder;
use regex::Regex;
use rustc_hash::FxHashMap;
use serde_json::{Map, Value as Json, json};
use std::path::{Path, PathBuf};
use std::sync::LazyLock;

const MODELS: &str = "dbt_idem_models";
const MACROS: &str = "dbt_idem_macros";
const PACKAGES: &str = "dbt_packages";
const OTHER_FILES: [&str; 2] = ["vars.yml", "catalogs.yml"];

pub struct Mirror {
    folder: Folder,
    /// Where each file of the user's is, from the copy's root.
    places: FxHashMap<PathBuf, PathBuf>,
}

impl Mirror {
    pub fn of(project: &Project) -> Result<Self> {
        let folder = Folder::new().map_err(|error| Error::new(format!("cannot make a temporary folder: {error}")))?;
        let mut mirror = Self { folder, places: FxHashMap::default() };
        for (place, package) in project.packages.iter().enumerate() {
            let home = if place == 0 { PathBuf::new() } else { Path::new(PACKAGES).join(folder_name(&package.name)) };
            mirror.add_package(project, package, &home)?;
        }
        for name in OTHER_FILES.iter().filter(|name| project.root().root.join(name).is_file()) {
            mirror.copy(&project.root().root.join(name), Path::new(name), false)?;
        }
        // Its `projects` are those of a mesh.
        let others = yaml::read(&project.root().root.join("dependencies.yml")).unwrap_or_default();
        if let Some(projects) = others.get("projects") {
            mirror.write(Path::new("dependencies.yml"), &json!({"projects": projects}).to_string())?;
        }
        mirror.list_packages().map(|()| mirror)
    }

    /// dbt 1.12 wants as many as there are folders. By the user's own list, dbt 2 would install them anew, with their hooks.
    fn list_packages(&self) -> Result<()> {
        let folders = std::fs::read_dir(self.root().join(PACKAGES)).into_iter().flatten().flatten();
        let entry = |folder: std::fs::DirEntry| json!({"local": folder.path().to_string_lossy(), "name": folder.file_name().to_string_lossy()});
        self.write(
            Path::new("package-lock.yml"),
            &json!({"packages": Json::from_iter(folders.map(entry)), "sha1_hash": ""}).to_string(),
        )
    }

    pub(super) fn add_macros(&self, text: &str) -> Result<()> {
        self.write(&Path::new(MACROS).join("dbt_idem.sql"), text)
    }

    /// Lets a fix that needs dbt_utils be tried before the package is installed.
    pub fn add_surrogate_key(&self) -> Result<()> {
        let home = Path::new(PACKAGES).join("dbt_utils");
        self.write(&home.join("dbt_project.yml"), "{name: dbt_utils, version: 1.0.0, config-version: 2}")?;
        self.write(&home.join("macros/key.sql"), include_str!("../../transforms/dbt/surrogate_key.sql"))?;
        self.list_packages()
    }

    pub fn root(&self) -> &Path {
        self.folder.path()
    }

    pub fn path_of(&self, original: &Path) -> PathBuf {
        self.places.get(original).cloned().unwrap_or_default()
    }

    pub fn add_models(&self, files: &[(PathBuf, String)]) -> Result<()> {
        files.iter().try_for_each(|(path, text)| self.write(&Path::new(MODELS).join(path), text))
    }

    /// Makes a fix's change of a macro file in the copy.
    pub fn apply(&self, change: &Change) -> Result<()> {
        let new = || Path::new(MACROS).join(change.before.path.file_name().unwrap_or_default());
        self.write(&self.places.get(&change.before.path).cloned().unwrap_or_else(new), &guarded(&change.after))
    }

    fn add_package(&mut self, project: &Project, package: &Package, home: &Path) -> Result<()> {
        let is_root = home.as_os_str().is_empty();
        let mut removed = vec!["on-run-start", "on-run-end", "packages-install-path", "target-path", "log-path"];
        let mut settings = Map::new();
        for contents in package.contents(&project.variables) {
            let key = contents.keys[0];
            let mut listed = Vec::new();
            for (number, (folder, files)) in contents.folders.iter().enumerate() {
                let outside = || PathBuf::from(format!("dbt_idem_outside/{key}-{number}"));
                let inside = folder.strip_prefix(&package.root).ok().filter(|path| !path.as_os_str().is_empty());
                let inside = inside.map_or_else(outside, Path::to_owned);
                for file in files {
                    let place = home.join(&inside).join(file.strip_prefix(folder).unwrap_or(file));
                    self.copy(file, &place, key == "macro-paths")?;
                    self.places.insert(file.clone(), place);
                }
                listed.push(json!(inside.to_string_lossy()));
            }
            let own = [("model-paths", MODELS), ("macro-paths", MACROS)].into_iter();
            listed.extend(own.filter(|(of, _)| is_root && *of == key).map(|(_, folder)| json!(folder)));
            removed.extend(contents.keys.into_iter().filter(|key| !key.is_empty()));
            settings.extend((!listed.is_empty()).then(|| (key.to_owned(), listed.into())));
        }
        let path = package.root.join("dbt_project.yml");
        let text = std::fs::read_to_string(&path).map_err(|error| Error::in_file(&path, error))?;
        self.write(&home.join("dbt_project.yml"), &with_settings(&text, &package.manifest, &removed, settings))
    }

    fn copy(&self, from: &Path, to: &Path, holds_macros: bool) -> Result<()> {
        let failed = |error| Error::in_file(from, error);
        if holds_macros {
            return self.write(to, &guarded(&String::from_utf8_lossy(&std::fs::read(from).map_err(failed)?)));
        }
        // A copy and never a link, so that nothing done here can reach the user's file.
        let mut copy = std::fs::File::create(self.prepared(to)?).map_err(|error| Error::in_file(to, error))?;
        std::io::copy(&mut std::fs::File::open(from).map_err(failed)?, &mut copy).map(drop).map_err(failed)
    }

    fn write(&self, path: &Path, text: &str) -> Result<()> {
        let path = self.prepared(path)?;
        std::fs::write(&path, text).map_err(|error| Error::in_file(&path, error))
    }

    fn prepared(&self, path: &Path) -> Result<PathBuf> {
        let path = self.root().join(path);
        let folder = path.parent().unwrap_or(&path);
        std::fs::create_dir_all(folder).map_err(|error| Error::in_file(folder, error))?;
        Ok(path)
    }
}

fn folder_name(package: &str) -> String {
    package.replace(|c: char| !c.is_alphanumeric(), "_")
}

/// Makes a project's own versions of the macros in `guard.sql` give way, and its other macros call those.
fn guarded(macros: &str) -> String {
    static PATTERNS: LazyLock<[Regex; 2]> = LazyLock::new(|| {
        let names = "(run_hooks|statement|apply_grants|create_schema)";
        [format!(r"(macro\s+)(\w+__create_schema|{names})\b"), format!(r"\b(\w+)\.{names}\s*\(")]
            .map(|text| Regex::new(&text).expect("a valid pattern"))
    });
    let [defined, called] = &*PATTERNS;
    let unqualified =
        |call: &regex::Captures| if &call[1] == "adapter" { call[0].to_owned() } else { format!("{}(", &call[2]) };
    called.replace_all(&defined.replace_all(macros, "${1}dbt_idem_replaced_${2}"), unqualified).into_owned()
}

/// A `dbt_project.yml` without some top-level keys and with others. The rest keeps its text where it can, since
/// dbt reads YAML 1.1, in which quotes decide whether `yes` or a date is a string.
fn with_settings(text: &str, document: &Json, removed: &[&str], settings: Map<String, Json>) -> String {
    let mut is_removed = false;
    let is_kept = |line: &&str| {
        if !line.starts_with([' ', '\t', '-', '#', ']']) && !line.trim().is_empty() {
            is_removed = removed.contains(&line.split(':').next().unwrap_or_default().trim_matches(['"', '\'', ' ']));
        }
        !is_removed
    };
    let kept = text.trim_start_matches(crate::source::BOM).lines().filter(is_kept).map(|line| format!("{line}\n"));
    let spliced: String = kept.chain(settings.iter().map(|(key, value)| format!("{key}: {value}\n"))).collect();
    let mut expected = document.as_object().cloned().unwrap_or_default();
    expected.retain(|key, _| !removed.contains(&key.as_str()));
    expected.extend(settings);
    let expected = Json::Object(expected);
    if yaml::parse(&spliced).is_ok_and(|parsed| parsed == expected) { spliced } else { expected.to_string() }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn stripped(text: &str) -> String {
        with_settings(text, &yaml::parse(text).unwrap(), &["on-run-end"], Map::new())
    }

    #[test]
    fn hooks_go_and_the_rest_keeps_its_text() {
        let text =
            "name: a\r\non-run-end:\r\n- drop table x\r\n# why\r\n- |\r\n  select 1\r\nvars: {day: '2024-01-01'}\r\n";
        assert_eq!(stripped(text), "name: a\nvars: {day: '2024-01-01'}\n");
    }

    #[test]
    fn hooks_go_from_a_flow_mapping_too() {
        assert_eq!(stripped("{name: a, on-run-end: [x]}"), r#"{"name":"a"}"#);
    }

    #[test]
    fn no_way_to_the_real_run_hooks_is_left() {
        let macros = guarded("{% macro run_hooks(h) %}{{ dbt.run_hooks(h) }}{% endmacro %}");
        assert_eq!(macros, "{% macro dbt_idem_replaced_run_hooks(h) %}{{ run_hooks(h) }}{% endmacro %}");
    }
}

//! Works out the warehouse of a project that does not name one.

use super::{Globals, Project, Warehouse, repository_root, yaml};
use crate::error::{Error, Result};
use crate::source::shown;
use regex::Regex;
use std::io::Read;
use std::path::{Path, PathBuf};

/// The first source of evidence that points to exactly one warehouse settles it.
pub fn detect_warehouse(project: &Project) -> Result<&'static Warehouse> {
    let sources: [fn(&Project) -> Vec<String>; 5] = [manifest, profile, requirements, sqlfluff, config_keys];
    let mut seen = Vec::new();
    for (place, source) in sources.into_iter().enumerate() {
        let mut names = source(project);
        names.sort();
        names.dedup();
        // dbt's own files name the adapter for sure, so one that is not in the table is an error.
        if let ([name], 0 | 1) = (&names[..], place) {
            return Warehouse::named(name).map_err(|error| error.within(&project.root().root));
        }
        match names.iter().filter_map(|name| Warehouse::named(name).ok()).collect::<Vec<_>>()[..] {
            [only] => return Ok(only),
            ref several => seen.extend(several.iter().map(|warehouse| warehouse.name.as_str())),
        }
    }
    seen.sort_unstable();
    seen.dedup();
    let all: Vec<_> = Warehouse::all().iter().map(|warehouse| warehouse.name.as_str()).collect();
    let signs = if seen.is_empty() { String::new() } else { format!(" (there are signs of {})", seen.join(", ")) };
    let broken = profile_files(project).find(|path| path.is_file() && yaml::read(path).is_err());
    let broken = broken.map(|path| format!(": `{}` is not valid YAML", shown(&path))).unwrap_or_default();
    let place = if project.is_lone_file { &project.models[0].path } else { &project.root().root };
    Err(Error::new(format!("cannot tell which warehouse `{}` runs on{signs}{broken}", shown(place)))
        .with_help(format!("pass --warehouse, or set `warehouse` in dbt-idem.yml, to one of: {}", all.join(", "))))
}

/// The first group of each match in the start of a file.
fn matches(path: &Path, pattern: &str) -> Vec<String> {
    let mut bytes = Vec::new();
    if std::fs::File::open(path).and_then(|file| file.take(64 << 10).read_to_end(&mut bytes)).is_err() {
        return Vec::new();
    }
    let (text, pattern) = (String::from_utf8_lossy(&bytes), Regex::new(pattern).expect("the pattern is valid"));
    pattern.captures_iter(&text).map(|found| found[1].to_lowercase()).collect()
}

/// The project's folder and those above it in its repository.
fn folders(project: &Project) -> impl Iterator<Item = &Path> {
    let root = project.root().root.as_path();
    let top = repository_root(root).unwrap_or(root);
    root.ancestors().take_while(move |folder| folder.starts_with(top))
}

fn manifest(project: &Project) -> Vec<String> {
    let target = project.root().folder("target-path", "target", &project.variables);
    matches(&target.join("manifest.json"), r#""adapter_type": *"([a-z_]+)""#)
}

fn profile_files(project: &Project) -> impl Iterator<Item = PathBuf> {
    let near = folders(project).flat_map(|folder| ["", "profiles", ".dbt"].map(|inner| folder.join(inner)));
    let places = std::env::var_os("DBT_PROFILES_DIR").map(PathBuf::from).into_iter().chain(near);
    places.chain(std::env::home_dir().map(|home| home.join(".dbt"))).map(|folder| folder.join("profiles.yml"))
}

/// Only `type` is read, and errors are dropped, since they could quote a secret.
fn profile(project: &Project) -> Vec<String> {
    let mut globals = Globals::new(&project.variables, &project.packages, 0).for_lookup();
    let name = globals.render_text(&project.root().manifest["profile"]);
    let Some(profile) = profile_files(project).find_map(|path| yaml::read(&path).ok()?.get(&name).cloned()) else {
        return Vec::new();
    };
    let outputs = profile["outputs"].as_object().into_iter().flat_map(|outputs| outputs.values());
    let types = outputs
        .filter_map(|output| output["type"].as_str())
        .filter(|name| name.bytes().all(|b| b.is_ascii_lowercase()));
    types.map(str::to_owned).collect()
}

fn requirements(project: &Project) -> Vec<String> {
    let names = [
        "requirements.txt",
        "requirements.in",
        "requirements-dev.txt",
        "pyproject.toml",
        "Pipfile",
        "setup.py",
        "Dockerfile",
    ];
    let named_in = |folder: &Path| -> Vec<String> {
        let all =
            names.iter().flat_map(|name| matches(&folder.join(name), r"(?m-u)^[ -\x22$-~\t]*?\bdbt[-_]([A-Za-z]+)"));
        all.filter(|name| Warehouse::named(name).is_ok()).collect()
    };
    folders(project).map(named_in).find(|found| !found.is_empty()).unwrap_or_default()
}

fn sqlfluff(project: &Project) -> Vec<String> {
    let dialects =
        folders(project).flat_map(|folder| matches(&folder.join(".sqlfluff"), r"(?m)^dialect *= *([A-Za-z]+)"));
    dialects.take(1).map(|dialect| dialect.replace("sparksql", "spark").replace("tsql", "sqlserver")).collect()
}

fn config_keys(project: &Project) -> Vec<String> {
    let manifest = project.root().manifest["models"].to_string();
    let texts: Vec<&str> = project.models.iter().filter(|model| model.package == 0).map(|model| model.text()).collect();
    let uses_keys = |warehouse: &&Warehouse| {
        let keys = warehouse.config_keys.join("|");
        let config = Regex::new(&format!(
            r#"(?-u)[(,"'+]\s*(?:{keys})(?:["']\s*:|\s*=\s*(?:['"\[]|[Tt]rue|[Ff]alse|[a-z_]+\())"#
        ));
        !keys.is_empty()
            && config.is_ok_and(|config| config.is_match(&manifest) || texts.iter().any(|text| config.is_match(text)))
    };
    Warehouse::all().iter().filter(uses_keys).map(|warehouse| warehouse.name.clone()).collect()
}

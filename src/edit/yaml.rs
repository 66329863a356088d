//! Adds an item to a list in a YAML file, and reads the file again to be sure of it.

use super::style::{indentation, newline_of};
use super::{Edit, FileEdits, apply, unplaced};
use crate::plan::Hold;
use crate::project::{Declared, Project, yaml};
use crate::source::{BOM, SourceFile, SourceRange, shown};
use serde_json::Value as Json;
use std::path::Path;
use std::sync::Arc;

const DBT_UTILS: [&str; 2] = ["package: dbt-labs/dbt_utils", r#"version: [">=1.0.0", "<2.0.0"]"#];

pub fn add_dbt_utils(project: &Project, path: &Path) -> Result<FileEdits, Hold> {
    let file = project.file_at(path).transpose().map_err(|cause| unplaced(format!("{}: {cause}", shown(path))))?;
    let is_new = file.is_none();
    let file = file.unwrap_or_else(|| SourceFile { path: path.to_owned(), text: String::new() });
    add_item(Arc::new(file), is_new, "packages", &DBT_UTILS, |document| Some(document))
}

/// Lists a column in an enforced contract. dbt turns `string` into the warehouse's own type.
pub fn add_column(declared: &Declared, column: &str) -> Result<FileEdits, Hold> {
    if declared.version.is_some() {
        return Err(unplaced("the contract's columns are shared by the model's versions"));
    }
    add_item(declared.file.clone(), false, "columns", &[&format!("name: {column}"), "data_type: string"], |document| {
        document.get_mut("models")?.as_array_mut()?.iter_mut().find(|model| model["name"] == *declared.name)
    })
}

/// Tries each `key:` in the file, and takes the one that gives the expected document. `owner` finds the list's mapping.
fn add_item(
    file: Arc<SourceFile>,
    is_new: bool,
    key: &str,
    item: &[&str],
    owner: impl Fn(&mut Json) -> Option<&mut Json>,
) -> Result<FileEdits, Hold> {
    let expected = || {
        let mut document = yaml::parse(&file.text).ok()?;
        let owner = owner(&mut document).filter(|owner| owner.is_object() || owner.is_null())?;
        owner[key] = yaml::list(&owner[key]).iter().cloned().chain(yaml::parse(&item.join("\n"))).collect();
        Some(document)
    };
    let (expected, text, newline) = (expected(), &file.text, newline_of(&file.text));
    let entry = |indent: &str| format!("{newline}{indent}- {}", item.join(&format!("{newline}{indent}  ")));
    let lines: Vec<SourceRange> = text
        .split_inclusive('\n')
        .scan(0, |start, line| {
            Some(SourceRange::new(
                std::mem::replace(start, *start + line.len()),
                *start - line.len() + line.trim_end().len(),
            ))
        })
        .collect();
    let content = |line: &SourceRange| line.of(text).trim_start_matches(BOM).trim_start();
    let at_key = |(place, line): (usize, &SourceRange)| {
        let rest = content(line).trim_start_matches("- ").strip_prefix(key)?.strip_prefix(':')?;
        let depth = line.of(text).trim_start_matches(BOM).len() - rest.len() - key.len() - 1;
        let filled =
            lines[place + 1..].iter().filter(|line| !content(line).is_empty() && !content(line).starts_with('#'));
        let is_inside = |line: &&SourceRange| {
            indentation(text, line.start).len() > depth
                || indentation(text, line.start).len() == depth && content(line).starts_with("- ")
        };
        let block: Vec<&SourceRange> = filled.take_while(is_inside).collect();
        Some(match (block.first().zip(block.last()), rest.trim()) {
            (Some((first, last)), _) => Edit::insert(last.end, entry(indentation(text, first.start))),
            (None, "[]") => {
                Edit::replace(SourceRange::new(line.end - rest.len(), line.end), entry(&" ".repeat(depth + 2)))
            }
            (None, _) => Edit::insert(line.end, entry(&" ".repeat(depth + 2))),
        })
    };
    let at_end = Edit::insert(
        text.len(),
        format!("{}{key}:{}{newline}", if text.is_empty() || text.ends_with('\n') { "" } else { newline }, entry("  ")),
    );
    let gives_expected = |edit: &Edit| {
        expected.is_some()
            && apply(text, std::slice::from_ref(edit)).ok().and_then(|edited| yaml::parse(&edited).ok()) == expected
    };
    let edit = lines.iter().enumerate().filter_map(at_key).chain([at_end]).find(gives_expected);
    let edit = edit.ok_or_else(|| {
        unplaced(format!("`{key}` in {} is not a plain list that an item can be added to", shown(&file.path)))
    })?;
    Ok(FileEdits { file, is_new, edits: vec![edit] })
}

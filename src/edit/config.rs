//! Gives a model another key: its config, and for a surrogate the hook that fills old rows, and what that hook needs.

use super::columns::Columns;
use super::locate::SourceMap;
use super::style::{Style, indentation};
use super::writer::{Writer, keep};
use super::{Edit, Edits, FileEdits, Job, hash, unplaced, yaml};
use crate::jinja::{Argument, Tag, TagKind, ValueShape, named_argument, string_literal};
use crate::plan::{Cause, Hold, Rekey, Surrogate};
use crate::project::Spelling;
use crate::source::{BOM, SourceFile, SourceRange, line_start, shown};
use std::sync::Arc;

const BACKFILL: &str = "backfill_surrogate_key";

pub fn rekey(map: &SourceMap, surrogate: &Surrogate) -> Result<Edits, Hold> {
    let (job, subject) = (map.job, map.job.context.subject);
    if surrogate.exists {
        return Ok(Edits { model: set_config(map, surrogate, None), ..Edits::default() });
    }
    let has_catalog = !subject.config.get("catalog_name").is_null()
        || subject.config.text("table_format").eq_ignore_ascii_case("iceberg");
    if has_catalog && map.writer.any(|warehouse| warehouse.alters_iceberg_apart) {
        return Err(Hold::sure(Cause::NewColumn, "the backfill's ALTER TABLE does not work on an Iceberg table"));
    }
    hash::require_exact_text(job)?;
    let (parts, _) = hash::arguments(job, &Columns(map).key(), '\'');
    let column =
        (surrogate.column != "surrogate_key").then(|| format!(", {}", string_literal(&surrogate.column, '\'')));
    let hook = string_literal(&format!("{{{{ {BACKFILL}({parts}{}) }}}}", column.unwrap_or_default()), '"');

    let mut others = Vec::from_iter(backfill_macro(job)?);
    if let Some(declared) = subject.declared.filter(|_| subject.config.has_contract()) {
        others.push(yaml::add_column(declared, &surrogate.column)?);
    }
    if let Some(path) = &surrogate.add_dbt_utils {
        others.push(yaml::add_dbt_utils(subject.model.project, path)?);
    }
    Ok(Edits { model: set_config(map, surrogate, Some(hook)), others, ..Edits::default() })
}

/// Sets another key or strategy, where the model sets its own or else after its config.
pub fn replace_key(map: &SourceMap, rekey: &Rekey) -> Vec<Edit> {
    let key = (!rekey.key.is_empty()).then(|| ("unique_key", key_literal(map, rekey.key.iter())));
    let strategy = rekey.strategy.map(|strategy| ("incremental_strategy", string_literal(strategy, quote(map))));
    let (mut edits, mut arguments) = (Vec::new(), Vec::new());
    let written = |wanted: &str| named_argument(map.source, "config", |name| name == wanted);
    for (name, value) in key.into_iter().chain(strategy) {
        match (written(name), written("unique_key").or(written("materialized"))) {
            (Some(own), _) => edits.push(Edit::replace(own.value, value)),
            (None, Some(neighbour)) => edits.push(argument_after(map, neighbour, name, &value)),
            (None, None) => arguments.push(format!("{name}={value}")),
        }
    }
    edits.extend((!arguments.is_empty()).then(|| config_call(map, &arguments)));
    edits
}

/// The one that the model writes its key with.
fn quote(map: &SourceMap) -> char {
    let written = named_argument(map.source, "config", |name| name == "unique_key");
    let own = written.and_then(|key| key.value.of(map.source).chars().find(|c| matches!(c, '\'' | '"')));
    own.unwrap_or(map.writer.style.quote)
}

fn key_literal<'k>(map: &SourceMap, parts: impl Iterator<Item = &'k String>) -> String {
    match parts.map(|part| string_literal(part, quote(map))).collect::<Vec<_>>() {
        parts if parts.len() == 1 => parts.concat(),
        parts => format!("[{}]", parts.join(", ")),
    }
}

/// Adds an argument to a call, laid out as the one before it is.
fn argument_after(map: &SourceMap, before: Argument, name: &str, value: &str) -> Edit {
    let source = map.source;
    let line = format!("{}{}", map.writer.style.newline, indentation(source, before.name.start));
    let gap = match source[line_start(source, before.name.start)..before.name.start].trim() {
        "" => format!(",{line}"),
        "," => format!("{line}, "),
        _ => ", ".to_owned(),
    };
    let equals = SourceRange::new(before.name.end, before.value.start).of(source);
    Edit::insert(before.value.end, format!("{gap}{name}{equals}{value}"))
}

fn set_config(map: &SourceMap, surrogate: &Surrogate, hook: Option<String>) -> Vec<Edit> {
    let (facts, source, mut edits) = (map.job.context.facts, map.source, Vec::new());
    let written = named_argument(source, "config", |name| name == "unique_key");
    let kept = surrogate.kept_parts.iter().map(|part| &facts.key[*part].written);
    let key = key_literal(map, kept.chain([&surrogate.column]));
    let mut unset = vec![("unique_key", Some(key.clone())), ("pre_hook", hook.clone())];
    if let Some(written) = written {
        edits.push(Edit::replace(written.value, key));
        unset[0].1 = None;
        let existing = named_argument(source, "config", |name| matches!(name, "pre_hook" | "pre-hook"));
        let added = hook.and_then(|hook| match existing.map(|existing| (existing.shape, existing.value)) {
            Some((ValueShape::List(Some(end)), _)) => Some(Edit::insert(end, format!(", {hook}"))),
            Some((ValueShape::List(None), list)) => Some(Edit::replace(list, format!("[{hook}]"))),
            Some((ValueShape::String, old)) => Some(Edit::replace(old, format!("[{}, {hook}]", old.of(source)))),
            Some((ValueShape::Other, _)) => None,
            None => Some(argument_after(map, written, "pre_hook", &hook)),
        });
        unset[1].1 = unset[1].1.take().filter(|_| added.is_none());
        edits.extend(added);
    }

    let arguments: Vec<String> =
        unset.into_iter().filter_map(|(name, value)| Some(format!("{name}={}", value?))).collect();
    edits.extend((!arguments.is_empty()).then(|| config_call(map, &arguments)));
    edits
}

/// After the last call, since the last one wins and hooks add up.
fn config_call(map: &SourceMap, arguments: &[String]) -> Edit {
    let (call, newline) = (format!("{{{{ config({}) }}}}", arguments.join(", ")), map.writer.style.newline);
    let is_call = |tag: &&Tag| {
        tag.kind == TagKind::Print
            && tag.keyword(map.source) == "config"
            && map.outline.branch_at(tag.range.start).is_none()
    };
    match map.outline.tags.iter().rfind(is_call) {
        Some(last) => Edit::insert(last.range.end, format!("{newline}{call}")),
        None => Edit::insert(
            if map.source.starts_with(BOM) { BOM.len_utf8() } else { 0 },
            format!("{call}{newline}{newline}"),
        ),
    }
}

/// Nothing if the project has it.
fn backfill_macro(job: Job) -> Result<Option<FileEdits>, Hold> {
    let project = job.context.subject.model.project;
    if let Some(id) = project.macros.find(BACKFILL, Ok(0)) {
        let file = project.macros.file(project.macros.place(id).0);
        let is_ours = file.is_some_and(|file| file.source.text.contains("generate_surrogate_key(parts)"));
        return is_ours
            .then_some(None)
            .ok_or_else(|| unplaced(format!("the project has another macro named `{BACKFILL}`")));
    }
    let folder = project.macro_folder().ok_or_else(|| unplaced("the project has no macro folder of its own"))?;
    let path = folder.join(format!("{BACKFILL}.sql"));
    if project.file_at(&path).is_some() {
        return Err(unplaced(format!("`{}` exists already", shown(&path))));
    }
    // The file is shared by models of every style, so it has its own.
    let writer = Writer { style: Style::default(), warehouses: job.context.warehouses.to_vec() };
    let add_column = writer
        .spell(Spelling::AddColumn, &[("column", keep("{{ column }}")), ("type", keep("{{ dbt.type_string() }}"))]);
    let text = include_str!("../../transforms/nullable-key/backfill_surrogate_key.sql")
        .replace("ADD_COLUMN", &add_column.unwrap_or_default());
    let file = Arc::new(SourceFile { path, text: String::new() });
    Ok(Some(FileEdits { file, is_new: true, edits: vec![Edit::insert(0, text)] }))
}

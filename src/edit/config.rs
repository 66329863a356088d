//! Gives a model a surrogate key: its config, the hook that fills old rows, and what that hook needs.

use super::style::indentation;
use super::writer::keep;
use super::{Edit, Editor, FileEdits, unplaced};
use crate::jinja::{TagKind, ValueShape, named_argument, string_literal};
use crate::plan::{Hold, Surrogate};
use crate::project::Spelling;
use crate::source::{BOM, SourceFile, SourceRange, line_start};
use std::sync::Arc;

const BACKFILL: &str = "backfill_surrogate_key";

impl Editor<'_> {
    pub(super) fn rekey(&mut self, surrogate: &Surrogate) -> Result<(), Hold> {
        let (facts, source) = (self.job.context.facts, self.source);
        let written = named_argument(source, "config", |name| name == "unique_key");
        let quote = written
            .and_then(|key| key.value.of(source).chars().find(|c| matches!(c, '\'' | '"')))
            .unwrap_or(self.writer.style.quote);
        let kept = surrogate.kept_parts.iter().map(|part| &facts.key[*part].written);
        let key = match kept.chain([&surrogate.column]).map(|part| string_literal(part, quote)).collect::<Vec<_>>() {
            parts if parts.len() == 1 => parts.concat(),
            parts => format!("[{}]", parts.join(", ")),
        };
        let hook = (!surrogate.exists).then(|| {
            let parts: Vec<String> = facts.key.iter().map(|part| string_literal(&self.key_text(part), '\'')).collect();
            let column = if surrogate.column == "surrogate_key" {
                String::new()
            } else {
                format!(", {}", string_literal(&surrogate.column, '\''))
            };
            string_literal(&format!("{{{{ {BACKFILL}([{}]{column}) }}}}", parts.join(", ")), '"')
        });

        let mut unset = vec![("unique_key", Some(key.clone())), ("pre_hook", hook.clone())];
        if let Some(written) = written {
            self.edits.model.push(Edit::replace(written.value, key));
            unset[0].1 = None;
            let existing = named_argument(source, "config", |name| matches!(name, "pre_hook" | "pre-hook"));
            let added = hook.and_then(|hook| match existing.map(|existing| (existing.shape, existing.value)) {
                Some((ValueShape::List(Some(end)), _)) => Some(Edit::insert(end, format!(", {hook}"))),
                Some((ValueShape::List(None), list)) => Some(Edit::replace(list, format!("[{hook}]"))),
                Some((ValueShape::String, old)) => Some(Edit::replace(old, format!("[{}, {hook}]", old.of(source)))),
                Some((ValueShape::Other, _)) => None,
                None => {
                    let lead = source[line_start(source, written.name.start)..written.name.start].trim();
                    let line = format!("{}{}", self.writer.style.newline, indentation(source, written.name.start));
                    let gap = match lead {
                        "" => format!(",{line}"),
                        "," => format!("{line}, "),
                        _ => ", ".to_owned(),
                    };
                    let name = SourceRange::new(written.name.start, written.value.start)
                        .of(source)
                        .replace("unique_key", "pre_hook");
                    Some(Edit::insert(written.value.end, format!("{gap}{name}{hook}")))
                }
            });
            unset[1].1 = unset[1].1.take().filter(|_| added.is_none());
            self.edits.model.extend(added);
        }
        self.add_config_call(
            unset.into_iter().filter_map(|(name, value)| Some(format!("{name}={}", value?))).collect(),
        );

        if !surrogate.exists {
            self.add_backfill_macro()?;
            let declared = self.job.context.subject.declared.filter(|_| self.job.context.subject.config.has_contract());
            self.edits
                .others
                .extend(declared.map(|declared| super::yaml::add_column(declared, &surrogate.column)).transpose()?);
            self.edits.others.extend(surrogate.add_dbt_utils.as_deref().map(super::yaml::add_dbt_utils).transpose()?);
        }
        Ok(())
    }

    /// After the last call, since the last one wins and hooks add up.
    fn add_config_call(&mut self, arguments: Vec<String>) {
        if arguments.is_empty() {
            return;
        }
        let (call, newline) = (format!("{{{{ config({}) }}}}", arguments.join(", ")), self.writer.style.newline);
        let is_call = |tag: &&crate::jinja::Tag| {
            tag.kind == TagKind::Print
                && tag.keyword(self.source) == "config"
                && self.outline.branch_at(tag.range.start).is_none()
        };
        self.edits.model.push(match self.outline.tags.iter().rfind(is_call) {
            Some(last) => Edit::insert(last.range.end, format!("{newline}{call}")),
            None => Edit::insert(
                if self.source.starts_with(BOM) { BOM.len_utf8() } else { 0 },
                format!("{call}{newline}{newline}"),
            ),
        });
    }

    fn add_backfill_macro(&mut self) -> Result<(), Hold> {
        let project = self.job.context.subject.model.project;
        if let Some(id) = project.macros.find(BACKFILL, Ok(0)) {
            let is_ours = project
                .macros
                .file(project.macros.place(id).0)
                .is_some_and(|file| file.source.text.contains("generate_surrogate_key(parts)"));
            return if is_ours {
                Ok(())
            } else {
                Err(unplaced(format!("the project has another macro named `{BACKFILL}`")))
            };
        }
        let path = project
            .macro_folder()
            .ok_or_else(|| unplaced("the project has no macro folder of its own"))?
            .join(format!("{BACKFILL}.sql"));
        if path.symlink_metadata().is_ok() {
            return Err(unplaced(format!("`{}` exists already", crate::source::shown(&path))));
        }
        // The file is shared by models of every style, so it has its own.
        let writer = super::Writer {
            style: super::style::Style { upper_keywords: false, upper_functions: false, ..self.writer.style.clone() },
            ..self.writer
        };
        let add_column = writer
            .spell(Spelling::AddColumn, &[("column", keep("{{ column }}")), ("type", keep("{{ dbt.type_string() }}"))]);
        let text = include_str!("../../transforms/nullable-key/backfill_surrogate_key.sql")
            .replace("ADD_COLUMN", &add_column.unwrap_or_default());
        self.edits.others.push(FileEdits {
            file: Arc::new(SourceFile { path, text: String::new() }),
            is_new: true,
            edits: vec![Edit::insert(0, text)],
        });
        Ok(())
    }
}

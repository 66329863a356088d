//! The macro that a finding comes from, so that a cause which many models share can be reported once.

use super::ModelReport;
use crate::jinja::{Tag, TagKind, tags};
use crate::project::Project;
use crate::source::{SourceFile, SourceRange, has_word};
use regex::Regex;
use std::sync::{Arc, LazyLock};

#[derive(Clone, Debug)]
pub enum Origin {
    /// With the place of its name in its file.
    Macro {
        name: String,
        source: Arc<SourceFile>,
        range: SourceRange,
    },
    MissingPackage(String),
}

impl Origin {
    pub fn name(&self) -> &str {
        match self {
            Self::Macro { name, .. } | Self::MissingPackage(name) => name,
        }
    }
}

pub(super) fn trace(model: &mut ModelReport, project: &Project) {
    let text = &model.source.text;
    let findings = model.findings.iter().map(|finding| finding.range);
    let unanalysed = model.unanalysed.iter().map(|why| SourceRange::empty(why.offset));
    let places: Vec<SourceRange> = findings.chain(model.open.iter().map(|open| open.range)).chain(unanalysed).collect();
    if places.is_empty() {
        return;
    }
    let all: Vec<Tag> = tags(text).collect();
    let names_variable = |tag: &Tag, name: &str| {
        let targets = tag.inside(text).split('=').next().unwrap_or_default();
        matches!(tag.keyword(text), "set" | "for") && has_word(targets, name)
    };
    let calls: Vec<(SourceRange, Origin)> = all
        .iter()
        .filter(|tag| tag.kind == TagKind::Print)
        .filter_map(|tag| Some((tag.range, called(tag.inside(text), project)?)))
        // A variable's method is called as a package's macro is.
        .filter(|(_, origin)| {
            matches!(origin, Origin::Macro { .. }) || !all.iter().any(|tag| names_variable(tag, origin.name()))
        })
        .collect();
    // Where one call is the whole query, a finding on the config is of that query too.
    let whole = calls.last().filter(|_| !has_own_query(text, &all));
    let origin = |place: &SourceRange| {
        let (_, origin) =
            calls.iter().find(|(call, _)| call.contains(*place)).or(whole.filter(|_| place.start < place.end))?;
        Some((place.start, origin.clone()))
    };
    model.origins = places.iter().filter_map(origin).collect();
}

fn has_own_query(text: &str, tags: &[Tag]) -> bool {
    static SELECT: LazyLock<Regex> = LazyLock::new(|| Regex::new(r"(?im-u)^[ \t(]*(select|with)\b").expect("valid"));
    SELECT.find_iter(text).any(|found| !tags.iter().any(|tag| tag.range.surrounds(found.start())))
}

/// The macro that an expression starts by calling, unless it is one of dbt's own.
fn called(expression: &str, project: &Project) -> Option<Origin> {
    let callee = expression.split_once('(')?.0.trim();
    let (package, name) = callee.split_once('.').unwrap_or((&project.root().name, callee));
    let Some(owner) = project.packages.iter().position(|known| known.name == package) else {
        let is_dbts = ["adapter", "config", "dbt", "modules", "run_started_at", "this", "var"].contains(&package);
        let is_stand_in = project.macros.find(name, Err(package)).is_some();
        let is_name = callee.chars().all(|c| c.is_alphanumeric() || "_.".contains(c));
        return (is_name && !is_dbts && !is_stand_in).then(|| Origin::MissingPackage(package.into()));
    };
    let (file, place) = project.macros.place(project.macros.find(name, Ok(owner))?);
    let file = project.macros.file(file).filter(|_| !["ref", "source", "config"].contains(&name))?;
    let definition = file.definitions[place].range;
    let start = definition.start + definition.of(&file.source.text).find(&format!(" {name}")).map_or(0, |at| at + 1);
    let range = SourceRange::new(start, start + name.len());
    Some(Origin::Macro { name: name.to_owned(), source: file.source.clone(), range })
}

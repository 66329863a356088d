//! What hooks, and the statements that a model's Jinja runs, do to rows. Only what is listed here is harmless.

use super::key::KeyPart;
use super::{Subject, Upstream};
use crate::jinja::{Text, shorten, tags};
use crate::model::{Hook, Model, Placeholder, Relation, hooks};
use crate::project::{Warehouse, yaml};
use crate::properties::{Evidence, Fact, Query};
use crate::relational::Function;
use crate::source::{has_word, shown};
use crate::sql::{self, Name, Token, TokenKind};
use serde_json::Value as Json;

/// A statement that starts with one of these changes no row.
const STARTS: &[&str] = &[
    "grant",
    "revoke",
    "comment",
    "analyze",
    "analyse",
    "vacuum",
    "optimize",
    "cluster",
    "reindex",
    "checkpoint",
    "set",
    "unset",
    "reset",
    "use",
    "show",
    "describe",
    "commit",
    "declare",
    "refresh table",
    "msck",
    "update statistics",
    "alter session",
    "alter warehouse",
    "alter tag",
    "create index",
    "create unique index",
    "create clustered",
    "create nonclustered",
    "create statistics",
    "create search index",
    "create schema",
    "create function",
    "create macro",
    "create tag",
    "create masking policy",
    "create row access policy",
    "drop index",
    "lock",
    "pragma",
];

/// Nor does an ALTER TABLE that goes on with one of these.
const ALTERATIONS: [&str; 23] = [
    "set tblproperties",
    "set properties",
    "set options",
    "set tag",
    "set tags",
    "set comment",
    "set change_tracking",
    "set (",
    "unset",
    "owner to",
    "cluster by",
    "resume recluster",
    "suspend recluster",
    "add search optimization",
    "add constraint",
    "add primary key",
    "add foreign key",
    "add row access policy",
    "add index",
    "drop constraint",
    "drop primary key",
    "execute optimize",
    "enable row level security",
];

const WRITES: [&str; 8] = ["delete", "update", "insert", "merge", "truncate", "copy", "create", "drop"];

/// The rows that a hook takes out of the model's own table.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Deleted {
    All,
    /// Those with a flag of deletion.
    Flagged,
}

enum Effect {
    Harmless,
    /// `only_adds` is an INSERT or a CREATE.
    Writes {
        table: Relation,
        only_adds: bool,
    },
    /// The backfill of a surrogate key, which fills this column where it is NULL.
    Fills(Name),
    /// A DELETE or a TRUNCATE of the model's own table.
    Deletes(Deleted),
    Unknown(Evidence),
}

/// The statements in a text, each with its effect.
fn effects(text: &str, own_name: Name, warehouse: &Warehouse) -> Vec<(String, Effect)> {
    let Ok(tokens) = sql::tokenize(text, warehouse.lexicon) else {
        return vec![(shorten(text), Effect::Unknown(Evidence::MayWrite(shorten(text))))];
    };
    let statements = tokens
        .split(|token| token.span.of(text) == ";" || token.kind == TokenKind::End)
        .filter(|statement| !statement.is_empty());
    let whole = |statement: &[Token]| statement[0].span.to(statement[statement.len() - 1].span).of(text);
    let unloaded: Vec<&str> =
        statements.clone().filter_map(|each| stage_after(whole(each), &["copy", "into"])).collect();
    let judge = |statement: &[Token]| {
        let whole = whole(statement);
        // An export writes only files. Other files on a stage may be an input, so only its own may be removed.
        let stage = stage_after(whole, &["copy", "into"]).or_else(|| stage_after(whole, &["remove"]));
        if stage.is_some_and(|stage| unloaded.contains(&stage)) {
            return None;
        }
        let effect = effect(text, statement, own_name, warehouse)
            .unwrap_or_else(|| Effect::Unknown(Evidence::MayWrite(shorten(whole))));
        (!matches!(effect, Effect::Harmless)).then(|| (shorten(whole), effect))
    };
    statements.filter_map(judge).collect()
}

/// The path on a Snowflake stage that follows these first words of a statement.
fn stage_after<'s>(statement: &'s str, first: &[&str]) -> Option<&'s str> {
    let mut words = statement.split_whitespace();
    let starts_so = first.iter().all(|wanted| words.next().is_some_and(|word| word.eq_ignore_ascii_case(wanted)));
    words.next().filter(|path| starts_so && path.starts_with('@'))
}

fn effect(text: &str, statement: &[Token], own_name: Name, warehouse: &Warehouse) -> Option<Effect> {
    if let Some(Placeholder::MissingMacro(name)) = Placeholder::all_in(statement[0].span.of(text)).next() {
        return Some(Effect::Unknown(Evidence::MissingMacro(name.to_owned())));
    }
    let is_filler = |word: &Name| {
        matches!(
            &**word,
            "or" | "replace" | "temp" | "temporary" | "transient" | "if" | "not" | "exists" | "only" | "iceberg"
        )
    };
    let word =
        |token: &Token| if token.kind == TokenKind::String { Name::default() } else { Name::new(token.span.of(text)) };
    let words: Vec<Name> = statement.iter().map(word).filter(|word| !is_filler(word)).collect();
    let starts = |words: &[Name], phrase: &&str| {
        phrase.split(' ').enumerate().all(|(place, word)| words.get(place).is_some_and(|own| &**own == word))
    };
    let has = |wanted: &str| words.iter().any(|word| &**word == wanted);
    let table_at = |words: &[Name]| -> (Relation, usize) {
        let length = 1 + 2 * words.iter().skip(1).step_by(2).take_while(|word| &***word == ".").count();
        (
            Relation::from_parts(&words.iter().take(length).step_by(2).copied().collect::<Vec<_>>(), &own_name),
            length.min(words.len()),
        )
    };
    match &**words.first()? {
        _ if STARTS.iter().any(|phrase| starts(&words, phrase)) && !has("deduplicate") => Some(Effect::Harmless),
        "begin" | "end" if words.len() <= 2 => Some(Effect::Harmless),
        "select" | "with" | "(" if !WRITES.iter().chain(&["into"]).any(|verb| has(verb)) => {
            let mut calls = statement.windows(2).filter(|pair| {
                pair[0].kind == TokenKind::Word && !pair[0].is_keyword() && pair[1].span.of(text) == "("
            });
            let is_type = |name: Name| {
                crate::relational::Type::named(&name) != crate::relational::Type::Other
                    || matches!(&*name, "cast" | "try_cast" | "safe_cast" | "table")
            };
            calls
                .all(|pair| {
                    Function::named(word(&pair[0]), warehouse).entry().is_some()
                        || is_type(word(&pair[0]))
                        || !warehouse.functions_write
                })
                .then_some(Effect::Harmless)
        }
        // Jinja often writes the kind of the relation.
        "alter" if words.windows(3).any(|words| starts(words, &"set masking policy")) && has("column") => {
            Some(Effect::Harmless)
        }
        "alter" if matches!(&**words.get(1)?, "table" | "view") => {
            let rest = &words[2 + table_at(&words[2..]).1..];
            let is_on_column = matches!(&**rest.first()?, "alter" | "modify")
                && ["tag", "policy", "comment", "options"].into_iter().any(has);
            let adds_column = &**rest.first()? == "add" && !has("partition");
            (is_on_column || adds_column || ALTERATIONS.iter().any(|phrase| starts(rest, phrase)))
                .then_some(Effect::Harmless)
        }
        verb if WRITES.contains(&verb) => {
            let rest = &words[1..];
            let rest = &rest[rest
                .iter()
                .take_while(|word| matches!(&***word, "from" | "into" | "table" | "view" | "overwrite"))
                .count()..];
            let (table, length) = table_at(rest);
            let deletes_own = matches!(verb, "delete" | "truncate") && table == Relation::This;
            let is_true = |word: &Name| matches!(&**word, "=" | "is" | "true" | "1");
            Some(match &rest[length..] {
                [] if deletes_own => Effect::Deletes(Deleted::All),
                [_where, flag, test @ ..]
                    if deletes_own && super::names::is_deletion_flag(flag) && test.iter().all(is_true) =>
                {
                    Effect::Deletes(Deleted::Flagged)
                }
                [set, column, .., tested, is, null]
                    if verb == "update"
                        && [set, is, null].map(|word| &**word) == ["set", "is", "null"]
                        && column == tested =>
                {
                    Effect::Fills(*column)
                }
                _ => Effect::Writes { table, only_adds: matches!(verb, "insert" | "create") },
            })
        }
        _ => None,
    }
}

/// The worst of them, if any is not known to be harmless.
pub(super) fn side_effect(
    subject: &Subject,
    key: &[KeyPart],
    query: &Query,
    upstream: &Upstream,
    queries: &[Text],
) -> Option<Fact> {
    let own_name = Name::new(&subject.config.table_name(subject.model));
    let judge = |(statement, effect): (String, Effect)| match effect {
        Effect::Harmless => None,
        Effect::Fills(column) if key.iter().any(|part| part.column() == Some(&column)) => None,
        Effect::Fills(_) | Effect::Deletes(_) => Some(Fact::contradicted(Evidence::Writes(statement))),
        Effect::Unknown(evidence) => Some(Fact::unknown(evidence)),
        Effect::Writes { table, only_adds } => {
            let is_it = |read: &Relation| *read == table || read.table_name() == table.table_name();
            match table == Relation::This
                || table.table_name() == &*own_name
                || query.plan.scans().any(|(_, read)| is_it(read))
            {
                true => Some(Fact::contradicted(Evidence::Writes(statement))),
                // It may empty a table further upstream.
                false => (!only_adds || crate::jinja::has_hole(table.table_name()))
                    .then(|| Fact::unknown(Evidence::MayWrite(statement))),
            }
        }
    };
    let of_text =
        |text: &str| effects(text, own_name, subject.model.warehouse).into_iter().filter_map(judge).reduce(Fact::and);
    let of_hooks = hooks(subject.model, subject.config).into_iter().filter_map(|hook| match hook {
        Hook::Sql(text) => of_text(&text),
        Hook::Failed(cause) => Some(Fact::unknown(Evidence::FailedHook(cause))),
    });
    let others = queries.iter().map(|query| query.string.as_str()).chain([subject.config.text("sql_header")]);
    of_hooks
        .chain(others.filter_map(of_text))
        .reduce(Fact::and)
        .or_else(|| written_by_other(subject, own_name, upstream))
}

/// The statements by which a model's hooks delete some of its rows, other than flagged ones.
pub(super) fn own_deletions(model: Model, config: &crate::model::Config) -> Vec<String> {
    let own_name = Name::new(&config.table_name(model));
    let texts =
        hooks(model, config).into_iter().filter_map(|hook| if let Hook::Sql(text) = hook { Some(text) } else { None });
    let deletes = |(statement, effect): &(String, Effect)| {
        matches!(effect, Effect::Writes { table: Relation::This, .. })
            && statement.to_ascii_lowercase().starts_with("delete")
    };
    texts
        .flat_map(|text| effects(&text, own_name, model.warehouse))
        .filter(deletes)
        .map(|(statement, _)| statement)
        .collect()
}

/// What the hooks delete, if that is all they do: every row before a run, or the flagged ones after it.
pub(super) fn cleanup(subject: &Subject) -> Option<Deleted> {
    let own_name = Name::new(&subject.config.table_name(subject.model));
    let deleted = |key: &str| {
        let each = crate::model::hooks_of(subject.model, subject.config, &[key]).into_iter().map(|hook| match hook {
            Hook::Sql(text) => {
                effects(&text, own_name, subject.model.warehouse).into_iter().map(|(_, effect)| effect).collect()
            }
            Hook::Failed(cause) => vec![Effect::Unknown(Evidence::FailedHook(cause))],
        });
        let kinds = each.flatten().map(|effect| if let Effect::Deletes(rows) = effect { Some(rows) } else { None });
        kinds.collect::<Option<Vec<_>>>()
    };
    let is_only = |found: &[Deleted], rows| !found.is_empty() && found.iter().all(|own| *own == rows);
    match (&deleted("pre_hook")?[..], &deleted("post_hook")?[..]) {
        (before, []) if is_only(before, Deleted::All) => Some(Deleted::All),
        ([], after) if is_only(after, Deleted::Flagged) => Some(Deleted::Flagged),
        _ => None,
    }
}

/// A hook of another model, or of the project, that writes to this model's table.
fn written_by_other(subject: &Subject, table: Name, upstream: &Upstream) -> Option<Fact> {
    let (project, name) = (upstream.project, subject.name());
    let hooks = upstream.hook_index();
    let mut writers = [name, table]
        .into_iter()
        .flat_map(|name| hooks.get(&name))
        .flatten()
        .filter(|writer| **writer != Writer::Model(subject.model.id));
    let writes_it = |text: &str| {
        let is_it = |(_, effect): &(String, Effect)| matches!(effect, Effect::Writes { table: target, .. } if *target != Relation::This && [name, table].contains(&Name::new(target.table_name())));
        let may_be = |(statement, effect): &(String, Effect)| {
            matches!(effect, Effect::Unknown(_) | Effect::Fills(_))
                && [name, table].iter().any(|name| has_word(&statement.to_lowercase(), name))
        };
        effects(text, Name::default(), upstream.warehouse).iter().any(|found| is_it(found) || may_be(found))
    };
    let writer = writers.find_map(|writer| match writer {
        Writer::Model(id) => {
            let all =
                crate::model::hooks(Model::new(project, *id, upstream.warehouse), &upstream.summary_of(*id)?.config);
            all.iter()
                .any(|hook| matches!(hook, Hook::Sql(text) if writes_it(text)))
                .then(|| format!("`{}`", project.model(*id).name))
        }
        Writer::Yaml { file, hook } => {
            let template = crate::jinja::Template::parse(hook).ok()?;
            let ran = subject.model.evaluate(&template, subject.config, crate::model::Mode::Incremental, &[]).ok()?;
            // Here a `ref` to the model is `this`.
            let texts = ran.queries.iter().chain([&ran.sql]).map(|text| {
                text.string.replace(&crate::jinja::hole("this:"), if has_word(hook, "this") { "other" } else { &name })
            });
            texts.into_iter().any(|text| writes_it(&text)).then(|| format!("`{file}`"))
        }
    })?;
    Some(Fact::contradicted(Evidence::WrittenByOther(writer)))
}

#[derive(Clone, PartialEq)]
pub(super) enum Writer {
    Model(crate::project::ModelId),
    Yaml { file: String, hook: String },
}

pub(super) type HookIndex = rustc_hash::FxHashMap<Name, Vec<Writer>>;

/// For each word, the hooks that have it in their own text or in a macro that they call, if they may write.
pub(super) fn index(upstream: &Upstream) -> HookIndex {
    let project = upstream.project;
    let mut hooks: Vec<(Writer, &str)> = Vec::new();
    for id in project.model_ids() {
        let text = project.model(id).text();
        let hooked = text.contains("hook").then(|| tags(text).map(|tag| tag.range.of(text))).into_iter().flatten();
        hooks.extend(hooked.filter_map(|tag| Some((Writer::Model(id), &tag[tag.find("hook")?..]))));
    }
    let files = project.properties.files().filter(|file| file.text.contains("_hook") || file.text.contains("-hook"));
    let documents: Vec<(String, Json)> =
        files.filter_map(|file| Some((shown(&file.path), yaml::parse(&file.text).ok()?))).collect();
    for (file, document) in documents
        .iter()
        .map(|(file, document)| (file.as_str(), document))
        .chain([("dbt_project.yml", &project.root().manifest)])
    {
        hooks.extend(
            hooks_in(document)
                .into_iter()
                .map(|hook| (Writer::Yaml { file: file.to_owned(), hook: hook.to_owned() }, hook)),
        );
    }
    let words = |text: &str| -> Vec<Name> {
        text.split(|c: char| !c.is_alphanumeric() && c != '_').filter(|word| !word.is_empty()).map(Name::new).collect()
    };
    let may_write = |words: &[Name]| words.iter().any(|word| WRITES[..5].contains(&&**word));
    let mut of_macros = rustc_hash::FxHashMap::<Name, Vec<Name>>::default();
    let mut index = HookIndex::default();
    for (writer, text) in hooks {
        let mut all = words(text);
        for word in all.clone() {
            let body = || {
                project.macros.find(&word, Ok(0)).and_then(|id| {
                    let (file, place) = project.macros.place(id);
                    let file = project.macros.file(file)?;
                    Some(words(file.definitions[place].range.of(&file.source.text))).filter(|body| may_write(body))
                })
            };
            all.extend(of_macros.entry(word).or_insert_with(|| body().unwrap_or_default()).iter());
        }
        all.sort_unstable();
        all.dedup();
        if may_write(&all) {
            all.into_iter().for_each(|word| index.entry(word).or_default().push(writer.clone()));
        }
    }
    index
}

fn hooks_in(document: &Json) -> Vec<&str> {
    let of_entry =
        |(key, value): (&String, &'_ Json)| key.ends_with("hook") || key.starts_with("on-run-") && !value.is_null();
    match document {
        Json::Object(entries) => {
            let (own, others): (Vec<_>, Vec<_>) = entries.iter().partition(|entry| of_entry(*entry));
            let own = own
                .into_iter()
                .flat_map(|(_, value)| yaml::list(value))
                .filter_map(|hook| hook.get("sql").unwrap_or(hook).as_str());
            own.chain(others.into_iter().flat_map(|(_, value)| hooks_in(value))).collect()
        }
        Json::Array(items) => items.iter().flat_map(hooks_in).collect(),
        _ => Vec::new(),
    }
}

//! Renders the templates in `transforms/`, in the model's keyword case and for all its warehouses.

use super::atoms::NOTE;
use super::style::Style;
use crate::project::{Spelling, Warehouse};
use crate::source::has_word;
use minijinja::{Environment, Value};
use std::sync::LazyLock;

/// Private-use characters around text whose case must not change.
const KEEP: [char; 2] = ['\u{e002}', '\u{e003}'];

const RESERVED: &str = "\
    all analyse analyze and any array as asc asymmetric authorization binary both case cast check collate collation \
    column concurrently constraint create cross current_catalog current_date current_role current_schema \
    current_time current_timestamp current_user default deferrable desc describe distinct do else end except false \
    fetch for foreign freeze from full grant group having ilike in initially inner intersect into is isnull join \
    lateral leading left like limit localtime localtimestamp natural not notnull null offset on only or order outer \
    overlaps pivot placing primary qualify references returning right select session_user show similar some \
    summarize symmetric system_user table tablesample then to trailing true union unique unpivot user using variadic \
    verbose when where window with";

macro_rules! templates {
    ($($name:literal)*) => { [$(($name, include_str!(concat!("../../transforms/", $name, ".sql")))),*] };
}

static TEMPLATES: LazyLock<Environment<'static>> = LazyLock::new(|| {
    let mut environment = Environment::new();
    environment.add_filter("keep", |text: &str| keep(text));
    let files = templates! {
        "missing-dedup/ranking" "missing-dedup/first" "missing-dedup/with_ties" "missing-dedup/select"
        "missing-lookback/keyed_rows" "missing-lookback/from_this" "missing-lookback/zero_safe" "missing-lookback/not_loaded"
        "missing-lookback/not_older" "clock-watermark/earlier"
        "partial-aggregate/entities" "empty-target/floor" "empty-target/not_exists"
        "clock-window/maximum" "clock-window/from_this" "shared-watermark/own_feed"
    };
    for (name, text) in files {
        environment.add_template(name, text).expect("the templates are valid");
    }
    // A spelling is its own name, so that it is compiled once.
    environment.set_loader(|spelling| Ok(Some(spelling.to_owned())));
    environment
});

/// The user's own text, or text that is cased already.
pub fn keep(text: &str) -> Value {
    format!("{}{text}{}", KEEP[0], KEEP[1]).into()
}

pub fn keep_all<T: AsRef<str>>(texts: &[T]) -> Value {
    texts.iter().map(|text| keep(text.as_ref())).collect::<Vec<_>>().into()
}

pub fn keep_some(text: Option<&str>) -> Value {
    text.map(keep).unwrap_or_default()
}

/// A remark for the reader, which becomes a comment above the condition or the column after it.
pub fn note(text: &str) -> String {
    format!("{}{text}{}", NOTE[0], NOTE[1])
}

pub struct Writer {
    pub style: Style,
    pub warehouses: Vec<&'static Warehouse>,
}

impl Writer {
    pub fn all(&self, can: impl Fn(&Warehouse) -> bool) -> bool {
        self.warehouses.iter().all(|warehouse| can(warehouse))
    }

    pub fn any(&self, test: impl Fn(&Warehouse) -> bool) -> bool {
        self.warehouses.iter().any(|warehouse| test(warehouse))
    }

    fn context(&self, values: &[(&str, Value)]) -> Value {
        let common = [("this", keep("{{ this }}")), ("indent", self.style.indent.as_str().into())];
        Value::from_pairs(common.into_iter().chain(values.iter().cloned()))
    }

    pub fn template(&self, name: &str, values: &[(&str, Value)]) -> String {
        let rendered = TEMPLATES.get_template(name).and_then(|template| template.render(self.context(values)));
        self.cased(&rendered.expect("the templates render with any text"))
    }

    /// A spelling of the table. Nothing if a warehouse has none.
    pub fn spell(&self, spelling: Spelling, values: &[(&str, Value)]) -> Option<String> {
        self.for_each(|warehouse| {
            Some(
                self.cased(
                    &TEMPLATES.get_template(warehouse.spelling(spelling)?).ok()?.render(self.context(values)).ok()?,
                ),
            )
        })
    }

    /// One text if the warehouses agree, or else a Jinja choice between theirs.
    pub fn for_each(&self, text: impl Fn(&Warehouse) -> Option<String>) -> Option<String> {
        let mut choices: Vec<(String, Vec<String>)> = Vec::new();
        for warehouse in &self.warehouses {
            let (text, name) = (text(warehouse)?, format!("'{}'", warehouse.name));
            match choices.iter_mut().find(|(known, _)| *known == text) {
                Some((_, names)) => names.push(name),
                None => choices.push((text, vec![name])),
            }
        }
        choices.sort_by_key(|(_, names)| names.len());
        let (last, _) = choices.pop()?;
        let branch = |(place, (text, names)): (usize, &(String, Vec<String>))| {
            let test =
                if let [name] = &names[..] { format!("== {name}") } else { format!("in [{}]", names.join(", ")) };
            format!("{{% {} target.type {test} %}} {text} ", if place == 0 { "if" } else { "elif" })
        };
        let branches: String = choices.iter().enumerate().map(branch).collect();
        Some(if branches.is_empty() { last } else { format!("{branches}{{% else %}} {last} {{% endif %}}") })
    }

    /// A column's name, to stand alone. After AS or a dot a reserved word needs no quotes, but alone it does: `user` is
    /// then the name of the database's user.
    pub fn column(&self, written: &str) -> String {
        let is_reserved = has_word(RESERVED, &written.to_ascii_lowercase());
        is_reserved
            .then(|| self.spell(Spelling::Quoted, &[("name", written.into())]))
            .flatten()
            .unwrap_or_else(|| written.to_owned())
    }

    /// Keywords in the file's case.
    pub fn words(&self, keywords: &str) -> String {
        if self.style.case.keywords { keywords.to_uppercase() } else { keywords.to_owned() }
    }

    pub fn aliased(&self, value: &str, name: &str) -> String {
        format!("{value} {} {name}", self.words("as"))
    }

    pub fn clause(&self, keyword: &str, condition: &str) -> String {
        format!("{} {condition}", self.words(keyword))
    }

    /// A further condition, after `and` or `or`. A note at its start goes before that word.
    pub fn joined(&self, word: &str, condition: &str) -> String {
        match condition.split_once(NOTE[1]).filter(|_| condition.starts_with(NOTE[0])) {
            Some((note, rest)) => format!(" {note}{} {}{rest}", NOTE[1], self.words(word)),
            None => format!(" {}", self.clause(word, condition)),
        }
    }

    /// Beside a term that is descending, linters ask for the word.
    pub fn ascending(&self, term: &str) -> String {
        format!("{term} {}", self.words("asc"))
    }

    /// Columns as sort terms, without the last one's direction. `key` is the ranking's.
    pub fn ties(&self, columns: &[String], key: &str) -> Option<String> {
        let comma = keep(&format!("{}, ", self.ascending("")));
        self.spell(Spelling::Ties, &[("columns", keep_all(columns)), ("key", keep(key)), ("comma", comma)])
    }

    fn cased(&self, rendered: &str) -> String {
        let mut cased = String::with_capacity(rendered.len());
        for (place, piece) in rendered.split(KEEP).enumerate() {
            if place % 2 == 1 {
                cased.push_str(piece);
                continue;
            }
            let mut in_string = false;
            for word in piece.split_inclusive(|c: char| !c.is_alphanumeric() && c != '_') {
                let is_upper = if word.ends_with('(') { self.style.case.functions } else { self.style.case.keywords };
                let stays = in_string || !is_upper || word.bytes().any(|byte| byte.is_ascii_uppercase());
                cased.push_str(&if stays { word.to_owned() } else { word.to_uppercase() });
                in_string ^= word.ends_with('\'');
            }
        }
        cased
    }
}

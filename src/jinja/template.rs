//! Parsed templates, and the macros in a file.

use super::{Error, TagKind, tags};
use crate::limits;
use crate::source::SourceRange;
use minijinja::machinery::{self, Token, ast::Stmt};
use minijinja::syntax::SyntaxConfig;
use regex::Regex;
use rustc_hash::FxHashMap;
use std::cell::RefCell;
use std::rc::Rc;
use std::sync::{LazyLock, OnceLock};

self_cell::self_cell!(
    struct Tree {
        owner: String,
        #[covariant]
        dependent: Stmt,
    }
);

pub struct Template {
    tree: Tree,
    /// Where it starts in its file.
    pub(super) base: u32,
}

static SYNTAX: LazyLock<SyntaxConfig> =
    LazyLock::new(|| SyntaxConfig::builder().keep_trailing_newline(true).build().unwrap_or_default());

impl Template {
    pub fn parse(source: &str) -> Result<Self, Error> {
        Self::parse_at(source, 0)
    }

    /// For a text that many models have, such as a var or a hook.
    pub fn shared(source: &str) -> Result<Rc<Self>, Error> {
        thread_local! {
            static PARSED: RefCell<FxHashMap<String, Result<Rc<Template>, Error>>> = RefCell::default();
        }
        PARSED.with_borrow_mut(|parsed| {
            let known = parsed.get(source).cloned();
            known.unwrap_or_else(|| parsed.entry(source.to_owned()).or_insert(Self::parse(source).map(Rc::new)).clone())
        })
    }

    fn parse_at(source: &str, base: usize) -> Result<Self, Error> {
        if source.len() > limits::JINJA_OPERATORS && operators(source) > limits::JINJA_OPERATORS {
            return Err(Error::new(format!(
                "the Jinja has more than the limit of {} operators",
                limits::JINJA_OPERATORS
            )));
        }
        let parse = |text: String| Tree::try_new(text, |text| machinery::parse(text, "", SYNTAX.clone()));
        match parse(source.to_owned()).or_else(|_| parse(in_minijinja_syntax(source))) {
            Ok(tree) => Ok(Self { tree, base: base as u32 }),
            Err(error) => Err(Error {
                message: format!("invalid Jinja: {}", error.detail().map_or(error.kind().to_string(), str::to_owned)),
                offset: error.range().map(|range| base + range.start),
            }),
        }
    }

    pub(super) fn statements(&self) -> &[Stmt<'_>] {
        match self.tree.borrow_dependent() {
            Stmt::Template(template) => &template.children,
            _ => &[],
        }
    }
}

/// The length of the longest expression, and the `elif`s.
fn operators(source: &str) -> usize {
    let (mut in_tag, mut most, mut elifs) = (0, 0, 0);
    for (token, _) in machinery::tokenize(source, false, SYNTAX.clone()).map_while(Result::ok) {
        match token {
            Token::VariableStart | Token::BlockStart | Token::Comma | Token::TemplateData(_) => in_tag = 0,
            Token::Ident("elif") => elifs += 1,
            _ => in_tag += 1,
        }
        most = most.max(in_tag);
    }
    most + elifs
}

/// Respells, without moving any byte, what Jinja2 accepts and minijinja does not.
fn in_minijinja_syntax(source: &str) -> String {
    static DO: LazyLock<Regex> = LazyLock::new(|| Regex::new(r"(?s)^\{%(-?\s*)do(\s.*)[ \n](-?)%\}$").expect("valid"));
    static HUGE: LazyLock<Regex> =
        LazyLock::new(|| Regex::new(r"([=(\[,:\s]\s*)(?:0x|\d\d)([0-9a-fA-F]{38,})").expect("valid"));
    let mut text = source.to_owned();
    for tag in tags(source).filter(|tag| tag.kind != TagKind::Comment && tag.keyword(source) != "raw") {
        let mut spelt: String = tag.range.of(source).chars().fold(String::new(), |mut spelt, c| {
            match c.is_whitespace() && !c.is_ascii() {
                true => spelt.extend(std::iter::repeat_n(' ', c.len_utf8())),
                false => spelt.push(c),
            }
            spelt
        });
        if tag.kind == TagKind::Statement
            && tag.inside(source).ends_with(':')
            && let Some(colon) = spelt.rfind(':')
        {
            spelt.replace_range(colon..=colon, " ");
        }
        // `do` takes only a call, so any expression becomes the argument of one that prints nothing.
        if let Some(parts) = DO.captures(&spelt) {
            spelt = format!("{{{{{}_({}){}}}}}", &parts[1], &parts[2], &parts[3]);
        }
        // An address in hex is too large for an integer.
        let spelt = HUGE.replace_all(&spelt, "$1'$2'");
        text.replace_range(tag.range.start..tag.range.end, &spelt);
    }
    text
}

/// A macro, cut out of its file and parsed when it is first called. minijinja refuses the `test` and
/// `materialization` tags that may stand beside it.
pub struct MacroDefinition {
    pub name: String,
    pub range: SourceRange,
    parsed: OnceLock<Result<Template, Error>>,
}

impl MacroDefinition {
    pub fn template(&self, file_text: &str) -> Result<&Template, Error> {
        let parsed = self.parsed.get_or_init(|| Template::parse_at(self.range.of(file_text), self.range.start));
        parsed.as_ref().map_err(|error| Error::new(format!("macro `{}` has {}", self.name, error.message)))
    }
}

/// The top-level macros of a file.
pub fn cut_macros(source: &str) -> Vec<MacroDefinition> {
    let (mut found, mut open) = (Vec::new(), Vec::new());
    for tag in tags(source).filter(|tag| tag.kind == TagKind::Statement) {
        match tag.keyword(source) {
            "macro" => open.push(tag),
            "endmacro" => {
                if let Some(first) = open.pop().filter(|_| open.is_empty()) {
                    let name = first.inside(source)["macro".len()..].split('(').next().unwrap_or_default().trim();
                    let range = SourceRange::new(first.range.start, tag.range.end);
                    found.push(MacroDefinition { name: name.to_owned(), range, parsed: OnceLock::new() });
                }
            }
            _ => {}
        }
    }
    found
}

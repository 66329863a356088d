//! Finds a named argument of a call in a template's source, and writes string literals.

use super::{Tag, TagKind, tags};
use crate::source::SourceRange;
use minijinja::machinery::{Token, tokenize};

/// `name=value`, or `'name': value` in a dict that is the argument.
#[derive(Clone, Copy, Debug)]
pub struct Argument {
    pub tag: Tag,
    pub name: SourceRange,
    pub value: SourceRange,
    pub shape: ValueShape,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum ValueShape {
    String,
    /// With the end of its last item, if it has one.
    List(Option<usize>),
    Other,
}

/// The last argument, of any call of `function`, whose name passes the test.
pub fn named_argument(source: &str, function: &str, is_wanted: impl Fn(&str) -> bool) -> Option<Argument> {
    let calls = tags(source).filter(|tag| tag.kind != TagKind::Comment && tag.range.of(source).contains(function));
    calls.filter_map(|tag| in_tag(source, tag, function, &is_wanted)).last()
}

fn in_tag(source: &str, tag: Tag, function: &str, is_wanted: &impl Fn(&str) -> bool) -> Option<Argument> {
    let located = |(token, span): (_, minijinja::machinery::Span)| {
        (
            token,
            SourceRange::new(tag.range.start + span.start_offset as usize, tag.range.start + span.end_offset as usize),
        )
    };
    let tokens: Vec<(Token, SourceRange)> =
        tokenize(tag.range.of(source), false, Default::default()).map_while(Result::ok).map(located).collect();
    let first = 2 + tokens
        .windows(2)
        .position(|pair| matches!(pair, [(Token::Ident(name), _), (Token::ParenOpen, _)] if *name == function))?;
    let nesting = |token: &Token| match token {
        Token::ParenOpen | Token::BracketOpen | Token::BraceOpen => 1,
        Token::ParenClose | Token::BracketClose | Token::BraceClose => -1,
        _ => 0,
    };
    let is_dict = matches!(tokens.get(first), Some((Token::BraceOpen, _)));
    let (mut depth, mut found) = (-i32::from(is_dict), None);
    for (place, (token, range)) in tokens.iter().enumerate().skip(first) {
        depth += nesting(token);
        let is_it = match (token, tokens.get(place + 1)) {
            (Token::Ident(name), Some((Token::Assign, _))) | (Token::Str(name), Some((Token::Colon, _))) => {
                is_wanted(name)
            }
            _ => false,
        };
        if depth != 0 || !is_it {
            continue;
        }
        let mut inner = 0;
        let value = tokens[place + 2..].iter().take_while(|(token, _)| {
            inner += nesting(token);
            inner > 0 || inner == 0 && !matches!(token, Token::Comma)
        });
        let value: Vec<_> = value.collect();
        let is_string = |(token, _): &&(Token, SourceRange)| matches!(token, Token::Str(_) | Token::String(_));
        let shape = match &value[..] {
            all if all.iter().all(is_string) => ValueShape::String,
            [(Token::BracketOpen, _), items @ .., (Token::BracketClose, _)]
                if !items.iter().any(|(token, _)| matches!(token, Token::Plus)) =>
            {
                ValueShape::List(
                    items.iter().rfind(|(token, _)| !matches!(token, Token::Comma)).map(|(_, range)| range.end),
                )
            }
            _ => ValueShape::Other,
        };
        found = Some(Argument {
            tag,
            name: *range,
            value: SourceRange::new(value.first()?.1.start, value.last()?.1.end),
            shape,
        });
    }
    found
}

/// A Jinja string with exactly this text.
pub fn string_literal(text: &str, quote: char) -> String {
    format!("{quote}{}{quote}", text.replace('\\', "\\\\").replace(quote, &format!("\\{quote}")))
}

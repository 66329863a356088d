//! Cuts SQL into tokens, dropping whitespace and comments.

use super::{Error, Span};
use crate::jinja::{HOLE_END, HOLE_START};
use crate::limits;
use memchr::memmem;

/// The spellings that differ between warehouses.
#[derive(Clone, Copy, Debug, Default, serde::Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Lexicon {
    pub backslash_escapes: bool,
    pub double_quoted_strings: bool,
    pub triple_quoted_strings: bool,
    pub bracketed_names: bool,
    /// `select name = value` is an alias.
    pub assigned_aliases: bool,
    /// `value:field` reads a field of JSON.
    pub colon_paths: bool,
    /// `value.f()` is `f(value)`.
    pub method_calls: bool,
    pub hash_comments: bool,
    pub slash_comments: bool,
    pub nested_comments: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum TokenKind {
    Word,
    /// A word that is all or partly a value unknown to Jinja.
    Hole,
    QuotedName,
    String,
    Number,
    Open,
    Close,
    Comma,
    Dot,
    Operator,
    End,
}

macro_rules! keywords {
    ($($variant:ident $text:literal)*) => {
        /// A word that the parser looks for.
        #[derive(Clone, Copy, Debug, PartialEq, Eq)]
        pub enum Keyword { None, $($variant),* }

        fn keyword(word: &[u8]) -> Keyword {
            let mut lower = [0; 12];
            let Some(lower) = lower.get_mut(..word.len()) else { return Keyword::None };
            lower.iter_mut().zip(word).for_each(|(to, from)| *to = from | 0x20);
            match &*lower { $($text => Keyword::$variant,)* _ => Keyword::None }
        }
    };
}

keywords! {
    All b"all" And b"and" Anti b"anti" Any b"any" Apply b"apply" Array b"array" As b"as" Asc b"asc" Asof b"asof" At b"at"
    Between b"between" By b"by" Case b"case" Cluster b"cluster" Collate b"collate" Connect b"connect" Cross b"cross"
    Desc b"desc" Distinct b"distinct" Distribute b"distribute" Else b"else" End b"end" Escape b"escape" Except b"except"
    Exclude b"exclude" Exists b"exists" False b"false" Fetch b"fetch" Filter b"filter" Final b"final" From b"from"
    Full b"full" Global b"global" Group b"group" Having b"having" Ignore b"ignore" Ilike b"ilike" In b"in" Inner b"inner"
    Intersect b"intersect" Interval b"interval" Is b"is" Join b"join" Lateral b"lateral" Left b"left" Like b"like"
    Limit b"limit" Minus b"minus" Natural b"natural" Not b"not" Null b"null" Nulls b"nulls" Offset b"offset" On b"on"
    Or b"or" Order b"order" Outer b"outer" Over b"over" Partition b"partition" Pivot b"pivot" Prewhere b"prewhere"
    Qualify b"qualify" Recursive b"recursive" Regexp b"regexp" Rename b"rename" Replace b"replace" Respect b"respect"
    Right b"right" Rlike b"rlike" Sample b"sample" Select b"select" Semi b"semi" Settings b"settings" Similar b"similar"
    Sort b"sort" Start b"start" Tablesample b"tablesample" Then b"then" Top b"top" True b"true" Union b"union"
    Unpivot b"unpivot" Using b"using" Values b"values" When b"when" Where b"where" Window b"window" With b"with"
    Within b"within"
}

#[derive(Clone, Copy, Debug)]
pub struct Token {
    pub kind: TokenKind,
    pub(super) keyword: Keyword,
    pub span: Span,
    /// For an opening bracket, the place of its closing one.
    pub(super) partner: u32,
}

impl Token {
    pub fn is_keyword(&self) -> bool {
        self.keyword != Keyword::None
    }
}

fn operator_length(rest: &[u8]) -> usize {
    match (rest.get(..3), rest.get(..2)) {
        (Some(b"<=>" | b"->>" | b"#>>" | b"!~*"), _) => 3,
        (_, Some(b"::" | b"<=" | b">=" | b"<>" | b"!=" | b"==" | b"||" | b"->" | b"=>" | b":=")) => 2,
        (_, Some(b"#>" | b"@>" | b"<@" | b"!~" | b"~*" | b"&&" | b"|>")) => 2,
        _ => 1,
    }
}

const IS_IN_WORD: [bool; 256] = {
    let (mut table, mut byte) = ([false; 256], 0u8);
    while byte < 128 {
        table[byte as usize] = byte.is_ascii_alphanumeric() || matches!(byte, b'_' | b'$');
        byte += 1;
    }
    table
};

/// How many bytes at the start are ASCII whitespace. Evaluated Jinja has long runs of it.
fn blank_length(rest: &[u8]) -> usize {
    let mut length = 0;
    while let Some(eight) = rest[length..].first_chunk() {
        // The top bit of each byte that is above the space.
        let eight = u64::from_le_bytes(*eight);
        let marked = (((eight & 0x7f7f_7f7f_7f7f_7f7f) + 0x5f5f_5f5f_5f5f_5f5f) | eight) & 0x8080_8080_8080_8080;
        if marked != 0 {
            return length + marked.trailing_zeros() as usize / 8;
        }
        length += 8;
    }
    length + rest[length..].iter().take_while(|byte| **byte <= b' ').count()
}

/// The tokens, and one [`TokenKind::End`] after them.
pub fn tokenize(text: &str, lexicon: Lexicon) -> Result<Vec<Token>, Error> {
    let bytes = text.as_bytes();
    let mut tokens: Vec<Token> = Vec::with_capacity(bytes.len() / 10 + 16);
    let (mut at, mut open) = (0, Vec::<usize>::new());
    let fail = |message: &str, offset: usize| Error { message: message.to_owned(), offset: offset as u32 };
    let line_end = |at: usize| memchr::memchr2(b'\n', b'\r', &bytes[at..]).map_or(bytes.len(), |length| at + length);
    loop {
        at += blank_length(&bytes[at..]);
        let Some(&byte) = bytes.get(at) else { break };
        let start = at;
        let next = bytes.get(at + 1).copied().unwrap_or(0);
        let quoted = |at: usize, escapes: bool| {
            quote_end(bytes, at, escapes, lexicon).ok_or_else(|| fail("a quote is never closed", start))
        };
        let (kind, end) = match byte {
            0x80.. if let Some(space) = text[at..].chars().next().filter(is_wide_space) => {
                at += space.len_utf8();
                continue;
            }
            b'-' | b'/' | b'#' if starts_line_comment(byte, next, lexicon) => {
                at = line_end(at);
                continue;
            }
            b'/' if next == b'*' => {
                at = comment_end(bytes, at, lexicon).ok_or_else(|| fail("a comment is never closed", start))?;
                continue;
            }
            b'\'' => (TokenKind::String, quoted(at, lexicon.backslash_escapes)?),
            b'"' if lexicon.double_quoted_strings => (TokenKind::String, quoted(at, lexicon.backslash_escapes)?),
            b'"' | b'`' => (TokenKind::QuotedName, quoted(at, false)?),
            b'[' if lexicon.bracketed_names => (TokenKind::QuotedName, quoted(at, false)?),
            b'$' if let Some(quote) = dollar_quote(&bytes[at..]) => {
                match memmem::find(&bytes[at + quote.len()..], quote) {
                    Some(length) => (TokenKind::String, at + length + 2 * quote.len()),
                    None => return Err(fail("a quote is never closed", start)),
                }
            }
            b'e' | b'E' if next == b'\'' => (TokenKind::String, quoted(at + 1, true)?),
            b'r' | b'R' | b'b' | b'B' | b'n' | b'N' | b'x' | b'X'
                if next == b'\'' || next == b'"' && lexicon.double_quoted_strings =>
            {
                (TokenKind::String, quoted(at + 1, lexicon.backslash_escapes)?)
            }
            b'a'..=b'z' | b'A'..=b'Z' | b'0'..=b'9' | b'_' | b'$' | 0x80.. => word(text, at),
            b'.' if next.is_ascii_digit()
                && !tokens.last().is_some_and(|last| last.span.end as usize == at && is_operand(last)) =>
            {
                (TokenKind::Number, word(text, at + 1).1)
            }
            b'(' | b'[' | b'{' => (TokenKind::Open, at + 1),
            b')' | b']' | b'}' => (TokenKind::Close, at + 1),
            b',' => (TokenKind::Comma, at + 1),
            b'.' => (TokenKind::Dot, at + 1),
            _ => (TokenKind::Operator, at + operator_length(&bytes[at..])),
        };
        at = end;
        match kind {
            TokenKind::Open if open.len() >= limits::SQL_DEPTH => {
                return Err(fail(&format!("parentheses nest deeper than the limit of {}", limits::SQL_DEPTH), start));
            }
            TokenKind::Open => open.push(tokens.len()),
            TokenKind::Close => {
                let opener = open.pop().ok_or_else(|| fail("a closing parenthesis has no opening one", start))?;
                tokens[opener].partner = tokens.len() as u32;
            }
            _ => {}
        }
        let is_field = |last: &Token| {
            last.kind == TokenKind::Dot
                || lexicon.colon_paths && last.span.start as usize + 1 == start && bytes[start - 1] == b':'
        };
        let keyword = if kind == TokenKind::Word && !tokens.last().is_some_and(is_field) {
            keyword(&bytes[start..end])
        } else {
            Keyword::None
        };
        tokens.push(Token { kind, keyword, span: Span { start: start as u32, end: end as u32 }, partner: 0 });
    }
    if let Some(unclosed) = open.pop() {
        return Err(fail("a parenthesis is never closed", tokens[unclosed].span.start as usize));
    }
    let span = Span { start: bytes.len() as u32, end: bytes.len() as u32 };
    tokens.push(Token { kind: TokenKind::End, keyword: Keyword::None, span, partner: 0 });
    Ok(tokens)
}

/// The `$$` or `$tag$` that opens a string.
fn dollar_quote(rest: &[u8]) -> Option<&[u8]> {
    let tag = rest[1..].iter().take_while(|byte| byte.is_ascii_alphabetic() || **byte == b'_').count();
    let is_closed = rest.get(tag + 1) == Some(&b'$');
    is_closed.then(|| &rest[..tag + 2])
}

fn is_wide_space(c: &char) -> bool {
    c.is_whitespace() || matches!(c, '\u{feff}' | '\u{200b}')
}

fn is_operand(token: &Token) -> bool {
    matches!(token.kind, TokenKind::Word | TokenKind::Hole | TokenKind::QuotedName | TokenKind::Close)
}

fn starts_line_comment(byte: u8, next: u8, lexicon: Lexicon) -> bool {
    match byte {
        b'-' => next == b'-',
        b'/' => next == b'/' && lexicon.slash_comments,
        _ => lexicon.hash_comments,
    }
}

fn comment_end(bytes: &[u8], start: usize, lexicon: Lexicon) -> Option<usize> {
    let (mut at, mut depth) = (start + 2, 1);
    while depth > 0 {
        let close = at + memmem::find(&bytes[at..], b"*/")?;
        if lexicon.nested_comments {
            depth += memmem::find_iter(&bytes[at..close], b"/*").count();
        }
        depth -= 1;
        at = close + 2;
    }
    Some(at)
}

fn quote_end(bytes: &[u8], start: usize, escapes: bool, lexicon: Lexicon) -> Option<usize> {
    let quote = if bytes[start] == b'[' { b']' } else { bytes[start] };
    if lexicon.triple_quoted_strings && bytes[start..].starts_with(&[quote; 3]) {
        return Some(start + 6 + memmem::find(&bytes[start + 3..], &[quote; 3])?);
    }
    let mut at = start + 1;
    loop {
        at += memchr::memchr2(quote, b'\\', bytes.get(at..)?)?;
        match bytes[at] {
            b'\\' => at += 1 + usize::from(escapes),
            _ if bytes.get(at + 1) == Some(&quote) => at += 2,
            _ => return Some(at + 1),
        }
    }
}

/// A word, a number, or a word with holes in it.
fn word(text: &str, start: usize) -> (TokenKind, usize) {
    let bytes = text.as_bytes();
    let is_number = bytes[start].is_ascii_digit();
    let (mut kind, mut at) = (if is_number { TokenKind::Number } else { TokenKind::Word }, start);
    loop {
        at += bytes[at..].iter().take_while(|byte| IS_IN_WORD[usize::from(**byte)]).count();
        at += match bytes.get(at) {
            Some(b'.') if is_number && bytes[start..at].iter().all(u8::is_ascii_digit) => 1,
            Some(0x80..) => match text[at..].chars().next() {
                Some(HOLE_START) => {
                    kind = TokenKind::Hole;
                    text[at..].find(HOLE_END).unwrap_or(HOLE_START.len_utf8())
                }
                Some(c) if !is_wide_space(&c) => c.len_utf8(),
                _ => break,
            },
            _ => break,
        };
    }
    (kind, at)
}

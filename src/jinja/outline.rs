//! The tags and blocks of a template, found without parsing it.

use crate::source::SourceRange;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum TagKind {
    /// `{{ }}`
    Print,
    /// `{% %}`; a whole `raw` block is one tag.
    Statement,
    /// `{# #}`
    Comment,
}

#[derive(Clone, Copy, Debug)]
pub struct Tag {
    pub kind: TagKind,
    /// With its delimiters.
    pub range: SourceRange,
}

impl Tag {
    /// The text between the delimiters, without whitespace control.
    pub fn inside(self, source: &str) -> &str {
        let inside = source.get(self.range.start + 2..self.range.end.saturating_sub(2)).unwrap_or_default();
        inside.trim_matches(['-', '+']).trim()
    }

    /// The first word inside: `if`, `endfor`.
    pub fn keyword(self, source: &str) -> &str {
        self.inside(source).split(|c: char| !c.is_alphanumeric() && c != '_').next().unwrap_or_default()
    }
}

/// Every tag in order. An unclosed one runs to the end.
pub fn tags(source: &str) -> impl Iterator<Item = Tag> {
    let bytes = source.as_bytes();
    let mut at = 0;
    std::iter::from_fn(move || {
        loop {
            let start = at + memchr::memchr(b'{', &bytes[at..])?;
            let (kind, end) = match bytes.get(start + 1) {
                Some(b'{') => (TagKind::Print, code_end(bytes, start + 2, b'}')),
                Some(b'%') => (TagKind::Statement, code_end(bytes, start + 2, b'%')),
                Some(b'#') => (TagKind::Comment, source[start + 2..].find("#}").map_or(bytes.len(), |n| start + n + 4)),
                _ => {
                    at = start + 1;
                    continue;
                }
            };
            let mut tag = Tag { kind, range: SourceRange::new(start, end) };
            if kind == TagKind::Statement && tag.keyword(source) == "raw" {
                let close = source[end..].find("endraw").map_or(bytes.len(), |n| end + n);
                tag.range.end = code_end(bytes, close, b'%');
            }
            at = tag.range.end;
            return Some(tag);
        }
    })
}

/// Just past the first `closer` and `}` that are outside strings and braces.
fn code_end(bytes: &[u8], mut at: usize, closer: u8) -> usize {
    let mut braces = 0usize;
    while let Some(&byte) = bytes.get(at) {
        match byte {
            _ if byte == closer && (braces == 0 || closer == b'%') && bytes.get(at + 1) == Some(&b'}') => {
                return at + 2;
            }
            b'{' => braces += 1,
            b'}' => braces = braces.saturating_sub(1),
            b'\'' | b'"' => {
                at += 1;
                while bytes.get(at).is_some_and(|&next| next != byte) {
                    at += if bytes[at] == b'\\' { 2 } else { 1 };
                }
            }
            _ => {}
        }
        at += 1;
    }
    bytes.len()
}

/// `{% if %}` to `{% endif %}`, and the like.
#[derive(Clone, Debug)]
pub struct Block {
    pub range: SourceRange,
    /// The text between each two of its tags.
    pub branches: Vec<SourceRange>,
}

#[derive(Debug, Default)]
pub struct Outline {
    pub tags: Vec<Tag>,
    /// An inner block comes before the one around it.
    pub blocks: Vec<Block>,
}

impl Outline {
    pub fn of(source: &str) -> Self {
        let tags: Vec<Tag> = tags(source).collect();
        let (mut open, mut blocks) = (Vec::<Block>::new(), Vec::new());
        for tag in tags.iter().filter(|tag| tag.kind == TagKind::Statement) {
            let keyword = tag.keyword(source);
            let is_set_block =
                keyword == "set" && !tag.inside(source).split('|').next().is_some_and(|s| s.contains('='));
            if is_set_block || matches!(keyword, "if" | "for" | "macro" | "call" | "filter" | "with") {
                open.push(Block { range: tag.range, branches: Vec::new() });
            } else if let Some(block) = open.last_mut()
                && (matches!(keyword, "else" | "elif") || keyword.starts_with("end"))
            {
                block.branches.push(SourceRange::new(block.range.end, tag.range.start));
                block.range.end = tag.range.end;
                if keyword.starts_with("end") {
                    blocks.extend(open.pop());
                }
            }
        }
        Self { tags, blocks }
    }

    /// The tag that holds the byte at `offset`.
    pub fn tag_at(&self, offset: usize) -> Option<Tag> {
        let next = self.tags.partition_point(|tag| tag.range.end <= offset);
        self.tags.get(next).copied().filter(|tag| tag.range.start <= offset)
    }

    /// The innermost branch of a block that holds the position.
    pub fn branch_at(&self, at: usize) -> Option<SourceRange> {
        let branches = self.blocks.iter().flat_map(|block| &block.branches);
        branches.copied().find(|branch| branch.contains(SourceRange::empty(at)))
    }

    /// Whether the range holds only whole blocks, so that it can be copied or wrapped.
    pub fn is_balanced(&self, range: SourceRange) -> bool {
        self.branch_at(range.start) == self.branch_at(range.end)
    }

    pub fn has_statement_in(&self, range: SourceRange) -> bool {
        self.tags.iter().any(|tag| tag.kind == TagKind::Statement && range.contains(tag.range))
    }
}

//! Keeps users' text as text in Markdown: it makes no markup, mentions nobody and runs no quick action.

/// Not seen, and ends a mention or a reference before it starts.
const BREAK: char = '\u{200b}';

/// Prose on one line, also for a table's cell.
pub fn text(plain: &str) -> String {
    let mut out = String::with_capacity(plain.len());
    for c in plain.chars() {
        match c {
            '\\' | '`' | '*' | '_' | '[' | ']' | '|' | '~' | '$' | '<' | '>' | '&' => out.extend(['\\', c]),
            '@' | '#' | '!' => out.extend(['\\', c, BREAK]),
            '/' | '-' | '+' | '=' if out.trim().is_empty() => out.extend([BREAK, c]),
            _ => out.push(on_one_line(c)),
        }
    }
    out
}

/// One of the tool's messages: what it has between backticks is code, and the rest is [`text`].
pub fn message(message: &str) -> String {
    let parts: Vec<&str> = message.split('`').collect();
    // Backticks in a user's name leave no telling which part is code.
    if parts.len().is_multiple_of(2) || parts[1..].iter().rev().skip(1).any(|part| part.is_empty()) {
        return text(message);
    }
    parts.iter().enumerate().map(|(place, part)| if place % 2 == 1 { code(part) } else { text(part) }).collect()
}

/// A code span on one line.
pub fn code(plain: &str) -> String {
    let (ticks, line) = ("`".repeat(longest_run(plain) + 1), plain.chars().map(on_one_line).collect::<String>());
    let pad = if line.is_empty() || line.starts_with('`') || line.ends_with('`') { " " } else { "" };
    format!("{ticks}{pad}{line}{pad}{ticks}")
}

/// Markdown from [`code`] or [`message`] for a table's cell, which a bar would end even inside a code span.
pub fn cell(markdown: &str) -> String {
    markdown.replace("\\|", "|").replace('|', "\\|")
}

/// A fenced block that its content cannot close, with a line break at its end. `info` is the tool's own.
pub fn fence(info: &str, content: &str) -> String {
    let ticks = "`".repeat(longest_run(content).max(2) + 1);
    let end = if content.is_empty() || content.ends_with('\n') { "" } else { "\n" };
    format!("{ticks}{info}\n{content}{end}{ticks}\n")
}

/// For a title or a commit message, where forges find mentions and references but show no Markdown.
pub fn unlinked(plain: &str) -> String {
    plain.chars().flat_map(|c| [on_one_line(c)].into_iter().chain(matches!(c, '@' | '#').then_some(BREAK))).collect()
}

fn on_one_line(c: char) -> char {
    if c.is_control() { ' ' } else { c }
}

fn longest_run(text: &str) -> usize {
    text.split(|c| c != '`').map(str::len).max().unwrap_or(0)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn prose_makes_no_markup() {
        assert_eq!(text("<b>[a](b)\n*c*|"), r"\<b\>\[a\](b) \*c\*\|");
        assert_eq!(text("/merge @all #1"), "\u{200b}/merge \\@\u{200b}all \\#\u{200b}1");
    }

    #[test]
    fn code_cannot_be_closed_from_inside() {
        assert_eq!(code("`a`\nb"), "`` `a` b ``");
        assert_eq!(fence("sql", "```\n@all"), "````sql\n```\n@all\n````\n");
        assert_eq!(cell(&message("`a || b` | c")), r"`a \|\| b` \| c");
    }

    #[test]
    fn messages_keep_their_code() {
        assert_eq!(message("`a_b` is in_it"), r"`a_b` is in\_it");
        assert_eq!(message("``a`` <b>"), r"\`\`a\`\` \<b\>");
    }
}

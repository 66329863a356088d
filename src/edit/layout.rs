//! Breaks the lines that an edit writes or lengthens, so that they fit.
//!
//! A line that is too long is cut at its loosest joints: Jinja blocks, then clauses, OR, AND and commas. One with none
//! has its longest pair of brackets opened. Each piece is then fitted in the same way. Only whitespace is added, and
//! only where neither SQL nor Jinja gives it a meaning.

use super::atoms::{Atom, Class, NOTE, atoms};
use super::buffer::{Conflict, Edit, apply_within, sorted};
use super::style::{Style, columns, indentation};
use crate::jinja::{Tag, TagKind};
use crate::source::{SourceRange, line_end, line_start};
use crate::sql::Lexicon;
use rustc_hash::FxHashSet;

/// A line with more is no hand-written one, and stays as it is.
const MOST_ATOMS: usize = 4_000;

const CLAUSES: [&str; 7] = ["select", "from", "where", "having", "qualify", "limit", "union"];
const CLAUSES_WITH_BY: [&str; 3] = ["partition", "order", "group"];

/// The same edits of `text`, with those on one line joined, and their lines fitted.
pub fn fitted(text: &str, edits: Vec<Edit>, style: &Style, lexicon: Lexicon) -> Result<Vec<Edit>, Conflict> {
    let mut groups: Vec<(SourceRange, Vec<Edit>)> = Vec::new();
    for edit in sorted(edits)? {
        let lines =
            SourceRange::new(line_start(text, edit.range.start), line_end(text, edit.range.end).max(edit.range.end));
        match groups.last_mut().filter(|(last, _)| last.end >= lines.start) {
            Some((last, edits)) => {
                last.end = lines.end;
                edits.push(edit);
            }
            None => groups.push((lines, vec![edit])),
        }
    }
    let (mut edited, mut done, mut places) = (String::new(), 0, Vec::new());
    for (lines, edits) in &groups {
        edited.push_str(&text[done..lines.start]);
        let start = edited.len();
        edited.push_str(&apply_within(text, *lines, edits)?);
        places.push(SourceRange::new(start, edited.len()));
        done = lines.end;
    }
    edited.push_str(&text[done..]);

    let page = Page { text: &edited, style, atoms: Default::default(), lexicon, old: text };
    let replacement = |((lines, _), place): (&(SourceRange, _), SourceRange)| {
        let Edit { range, text } = Edit::difference(lines.of(text), &page.lines(place));
        Edit::replace(SourceRange::new(lines.start + range.start, lines.start + range.end), text)
    };
    Ok(groups.iter().zip(places).map(replacement).collect())
}

/// An edited file.
struct Page<'p> {
    text: &'p str,
    old: &'p str,
    style: &'p Style,
    lexicon: Lexicon,
    atoms: std::cell::OnceCell<Vec<Atom>>,
}

impl Page<'_> {
    fn lines(&self, range: SourceRange) -> String {
        let old: FxHashSet<&str> = self.old.lines().map(str::trim).collect();
        let (mut fitted, mut start) = (String::new(), range.start);
        for whole in range.of(self.text).split_inclusive('\n') {
            let line = whole.trim_end_matches(['\r', '\n']);
            // A line that is only indented may be as long as the author's own are.
            let width =
                if old.contains(line.trim()) { self.style.width.max(self.style.longest) } else { self.style.width };
            let is_settled = columns(line) <= width && !line.contains(NOTE[0]);
            let broken = (!is_settled).then(|| self.broken(SourceRange::new(start, start + line.len()))).flatten();
            fitted.push_str(&broken.unwrap_or_else(|| without_notes(line)));
            fitted.push_str(&whole[line.len()..]);
            start += whole.len();
        }
        fitted
    }

    /// Nothing for a line that starts or ends inside a string, a comment or a tag.
    fn broken(&self, line: SourceRange) -> Option<String> {
        let all = self.atoms.get_or_init(|| atoms(self.text, self.lexicon));
        let rest = &all[all.partition_point(|atom| atom.range.end <= line.start)..];
        let own = &rest[..rest.partition_point(|atom| atom.range.start < line.end)];
        if own.first()?.range.start < line.start || own.last()?.range.end > line.end || own.len() > MOST_ATOMS {
            return None;
        }
        let mut breaker =
            Breaker { text: self.text, style: self.style, is_last: own.len() == rest.len(), lines: Vec::new() };
        breaker.fit(own, indentation(self.text, line.start));
        Some(breaker.lines.join(self.style.newline))
    }
}

fn without_notes(text: &str) -> String {
    let pieces = text.split(NOTE).enumerate().filter(|(place, _)| place % 2 == 0);
    pieces.map(|(place, piece)| if place == 0 { piece } else { piece.strip_prefix(' ').unwrap_or(piece) }).collect()
}

/// Some atoms of a line.
#[derive(Clone, Copy)]
struct Run<'r> {
    text: &'r str,
    atoms: &'r [Atom],
}

impl Run<'_> {
    /// The first and last place of each atom or pair of brackets at the top. A bracket with no partner is an atom.
    fn units(self) -> Vec<(usize, usize)> {
        let (mut units, mut open) = (Vec::<(usize, usize)>::new(), Vec::<usize>::new());
        for (place, atom) in self.atoms.iter().enumerate() {
            match atom.class {
                Class::Close | Class::PrintClose if let Some(unit) = open.pop() => {
                    units.truncate(unit + 1);
                    units[unit].1 = place;
                }
                class => {
                    open.extend(matches!(class, Class::Open | Class::PrintOpen).then_some(units.len()));
                    units.push((place, place));
                }
            }
        }
        units
    }

    /// Whether the atom is one of these words of SQL, with whitespace before it.
    fn is(self, place: usize, words: &[&str]) -> bool {
        self.atoms.get(place).is_some_and(|atom| {
            atom.class == Class::Word
                && !atom.in_jinja
                && self.can_break_before(place)
                && words.iter().any(|word| atom.range.of(self.text).eq_ignore_ascii_case(word))
        })
    }

    fn can_break_before(self, place: usize) -> bool {
        let (Some(before), Some(atom)) = (place.checked_sub(1).map(|at| self.atoms[at]), self.atoms.get(place)) else {
            return true;
        };
        before.range.end < atom.range.start
            || matches!(before.class, Class::Open | Class::Comma | Class::Note)
            || matches!(atom.class, Class::Close | Class::Comma)
    }

    /// How many words the keyword of a clause has, if one starts here.
    fn clause_at(self, place: usize) -> Option<usize> {
        match () {
            _ if self.is(place, &CLAUSES_WITH_BY) && self.is(place + 1, &["by"]) => Some(2),
            _ if self.is(place, &["select"]) && self.is(place + 1, &["distinct"]) => Some(2),
            _ if place > 0 && self.is(place - 1, &["distinct"]) => None,
            _ => self.is(place, &CLAUSES).then_some(1),
        }
    }

    /// Where each operand of OR starts but the first, or else of AND. A note goes with the word after it.
    fn joints(self, top: &[usize]) -> Vec<usize> {
        let joints = |word| {
            let mut is_in_range = false;
            let found = top.iter().filter(|place| {
                is_in_range |= self.is(**place, &["between"]);
                self.is(**place, &[word]) && !(word == "and" && std::mem::take(&mut is_in_range))
            });
            let with_note =
                |place: &usize| place - usize::from(*place > 0 && self.atoms[place - 1].class == Class::Note);
            found.map(with_note).filter(|place| *place > 0).collect::<Vec<_>>()
        };
        Some(joints("or")).filter(|found| !found.is_empty()).unwrap_or_else(|| joints("and"))
    }

    /// Where the first condition of a QUALIFY ends, and the inside of its window.
    fn opening_ranking(self, joints: &[usize]) -> Option<(usize, (usize, usize))> {
        let end = joints.first().copied().unwrap_or(self.atoms.len());
        let first = Run { atoms: &self.atoms[..end], ..self };
        self.is(0, &["qualify"]).then(|| first.longest_brackets())?.map(|inside| (end, inside))
    }

    /// The inside of the longest pair of brackets. Pairs that hold only each other open as one.
    fn longest_brackets(self) -> Option<(usize, usize)> {
        let pairs = self.units().into_iter().filter(|(first, last)| last - first > 1).filter_map(|(first, last)| {
            let inside = Run { atoms: &self.atoms[first + 1..last], ..self };
            let is_print = self.atoms[first].class == Class::PrintOpen;
            let holds_list = self.atoms[first].in_jinja && inside.units().len() == 1;
            let inner = (is_print || holds_list).then(|| inside.longest_brackets()).flatten();
            inner.map(|(start, end)| (first + 1 + start, first + 1 + end)).or((!is_print).then_some((first + 1, last)))
        });
        pairs.max_by_key(|(start, end)| self.atoms[*end].range.start - self.atoms[*start].range.start)
    }
}

struct Breaker<'b> {
    text: &'b str,
    style: &'b Style,
    /// Nothing follows the line in its file.
    is_last: bool,
    lines: Vec<String>,
}

impl Breaker<'_> {
    fn flat(&self, atoms: &[Atom]) -> String {
        let ends = atoms.first().zip(atoms.last());
        without_notes(ends.map_or("", |(first, last)| &self.text[first.range.start..last.range.end]))
    }

    /// How many atoms there are up to a note that starts the line, with that.
    fn lead(atoms: &[Atom]) -> usize {
        match atoms {
            [Atom { class: Class::Note, .. }, ..] => 1,
            [Atom { class: Class::Comma, .. }, Atom { class: Class::Note, .. }, ..] => 2,
            _ => 0,
        }
    }

    fn fits(&self, atoms: &[Atom], indent: &str) -> bool {
        atoms[Self::lead(atoms)..].iter().all(|atom| atom.class != Class::Note)
            && columns(indent) + columns(&self.flat(atoms)) <= self.style.width
    }

    fn write(&mut self, atoms: &[Atom], indent: &str) {
        if let Some(note) = Self::lead(atoms).checked_sub(1) {
            self.lines.push(format!("{indent}-- {}", atoms[note].range.of(self.text).trim_matches(NOTE)));
        }
        self.lines.push(format!("{indent}{}", self.flat(atoms)));
    }

    fn pieces(&mut self, atoms: &[Atom], cuts: &[usize], indent: &str, later: &str) {
        let starts = std::iter::once(0).chain(cuts.iter().copied());
        for (start, end) in starts.zip(cuts.iter().copied().chain([atoms.len()])) {
            self.fit(&atoms[start..end], if start == 0 { indent } else { later });
        }
    }

    fn fit(&mut self, atoms: &[Atom], indent: &str) {
        let [.., last] = atoms else { return };
        if self.fits(atoms, indent) {
            return self.write(atoms, indent);
        }
        if atoms[0].class == Class::Note {
            self.lines.push(format!("{indent}-- {}", atoms[0].range.of(self.text).trim_matches(NOTE)));
            return self.fit(&atoms[1..], indent);
        }
        let (run, deeper) = (Run { text: self.text, atoms }, format!("{indent}{}", self.style.indent));
        let (comment, trims) = (last.range.of(self.text), self.flat(atoms).get(2..3) == Some("-"));
        if last.class == Class::Comment
            && atoms.len() > 1
            && !trims
            && !comment.contains(['{', '}'])
            && !comment.contains("noqa")
        {
            self.write(&[*last], indent);
            return self.fit(&atoms[..atoms.len() - 1], indent);
        }
        let top: Vec<usize> = run.units().into_iter().filter(|(first, last)| first == last).map(|(at, _)| at).collect();
        let of_class = |class| top.iter().copied().filter(move |place| atoms[*place].class == class);
        let tags: Vec<usize> = of_class(Class::Statement).collect();
        // Whitespace around a whole query means nothing.
        let is_query_block = tags == [0, atoms.len() - 1]
            && atoms.get(1).is_some_and(|first| first.range.of(self.text).eq_ignore_ascii_case("select"));
        let can_part_tags = atoms.len() > 1
            && !tags.is_empty()
            && (is_query_block
                || tags.iter().all(|place| run.can_break_before(*place) && run.can_break_before(place + 1)));
        let holds_clause = |place: &usize| run.clause_at(place + 1).is_some() || run.is(place + 1, &["and", "or"]);
        let clauses: Vec<usize> = top.iter().copied().filter(|at| *at > 0 && run.clause_at(*at).is_some()).collect();
        let joints = run.joints(&top);
        let commas: Vec<usize> = of_class(Class::Comma).filter(|place| (1..atoms.len() - 1).contains(place)).collect();
        // What follows a bracket that stays open is inside it.
        let later = if of_class(Class::Open).any(|place| place + 1 < atoms.len()) { &deeper } else { indent };
        match run.clause_at(0) {
            _ if can_part_tags && (is_query_block || tags.iter().any(holds_clause)) => {
                self.blocks(atoms, &tags, indent)
            }
            _ if !clauses.is_empty() => self.pieces(atoms, &clauses, indent, later),
            Some(_)
                if let Some(hang) =
                    self.style.hang.as_ref().filter(|_| run.is(0, &["where"]) && !joints.is_empty()) =>
            {
                self.pieces(atoms, &joints, indent, &format!("{indent}{hang}"))
            }
            // sqlfluff lets the ranking stay beside QUALIFY only if it is opened, and no other clause follows.
            Some(_) if let Some((ranking, inside)) = self.is_last.then(|| run.opening_ranking(&joints)).flatten() => {
                self.open(&atoms[..ranking], inside, indent);
                self.fit(&atoms[ranking..], indent)
            }
            Some(words) if run.is(0, &["select"]) && atoms.len() > words => {
                self.write(&atoms[..words], indent);
                let cuts: Vec<usize> = commas.iter().map(|comma| self.cut_at(&atoms[*comma], *comma) - words).collect();
                // Linters allow a lone column below its SELECT only if it takes several lines.
                match (Run { atoms: &atoms[words..], ..run }).longest_brackets().filter(|_| cuts.is_empty()) {
                    Some(inside) if self.fits(&atoms[words..], &deeper) => self.open(&atoms[words..], inside, &deeper),
                    _ => self.pieces(&atoms[words..], &cuts, &deeper, &deeper),
                }
            }
            Some(words) if !joints.is_empty() || !commas.is_empty() || run.is(0, &["qualify"]) => {
                self.write(&atoms[..words], indent);
                self.fit(&atoms[words..], &deeper)
            }
            _ if !joints.is_empty() => self.pieces(atoms, &joints, indent, later),
            _ if !commas.is_empty() => self.list(atoms, &commas, indent, later),
            _ if can_part_tags => self.blocks(atoms, &tags, indent),
            _ if let Some(inside) = run.longest_brackets() => self.open(atoms, inside, indent),
            _ => self.write(atoms, indent),
        }
    }

    fn open(&mut self, atoms: &[Atom], (start, end): (usize, usize), indent: &str) {
        self.fit(&atoms[..start], indent);
        self.fit(&atoms[start..end], &format!("{indent}{}", self.style.indent));
        self.fit(&atoms[end..], indent);
    }

    fn cut_at(&self, comma: &Atom, place: usize) -> usize {
        place + usize::from(comma.in_jinja || !self.style.leading_commas)
    }

    /// Named arguments get a line each. Other lists fill their lines.
    fn list(&mut self, atoms: &[Atom], commas: &[usize], indent: &str, later: &str) {
        let all: Vec<usize> = commas.iter().map(|comma| self.cut_at(&atoms[*comma], *comma)).collect();
        let is_named = atoms.iter().any(|atom| atom.in_jinja && atom.range.of(self.text) == "=");
        let mut cuts: Vec<usize> = Vec::new();
        for (cut, next) in all.iter().zip(all[1..].iter().chain([&atoms.len()])) {
            let (start, indent) = cuts.last().map_or((0, indent), |start| (*start, later));
            cuts.extend((is_named || !self.fits(&atoms[start..*next], indent)).then_some(*cut));
        }
        self.pieces(atoms, if cuts.is_empty() { &all } else { &cuts }, indent, later);
    }

    /// Each `{% %}` gets a line, and what is between them goes one level in.
    fn blocks(&mut self, atoms: &[Atom], tags: &[usize], indent: &str) {
        let (mut start, mut depth) = (0, 0usize);
        let at = |depth: usize| format!("{indent}{}", self.style.indent.repeat(depth));
        for place in tags.iter().copied() {
            self.fit(&atoms[start..place], &at(depth));
            let tag = Tag { kind: TagKind::Statement, range: atoms[place].range };
            let keyword = tag.keyword(self.text);
            depth = depth.saturating_sub(usize::from(matches!(
                keyword,
                "elif" | "else" | "endif" | "endfor" | "endset" | "endcall"
            )));
            self.write(&atoms[place..=place], &at(depth));
            depth += usize::from(
                matches!(keyword, "if" | "elif" | "else" | "for" | "call")
                    || keyword == "set" && !tag.inside(self.text).contains('='),
            );
            start = place + 1;
        }
        self.fit(&atoms[start..], &at(depth));
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::edit::apply;
    use proptest::prelude::*;

    fn fit(line: &str, width: usize) -> String {
        let style = Style { width, ..Style::default() };
        apply("", &fitted("", vec![Edit::insert(0, line)], &style, Lexicon::default()).unwrap()).unwrap()
    }

    #[test]
    fn a_line_breaks_at_its_loosest_joints() {
        assert_eq!(
            fit("{% if x %} where a between 1 and 2 and b > (select max(b) from {{ this }}) {% endif %}", 36),
            "{% if x %}\n    where\n        a between 1 and 2\n        and b > (\n            select max(b)\n            \
             from {{ this }}\n        )\n{% endif %}"
        );
        assert_eq!(fit("{{ config(a='x, y', b=[1, 2]) }}", 20), "{{ config(\n    a='x, y',\n    b=[1, 2]\n) }}");
    }

    #[test]
    fn a_note_becomes_a_comment_above_its_condition() {
        assert_eq!(fit("qualify a = 1 \u{e004}Why.\u{e005} or b", 80), "qualify\n    a = 1\n    -- Why.\n    or b");
    }

    #[test]
    fn strings_comments_and_glued_tags_stay_whole() {
        for line in
            ["'a, b and {{ f('c, d') }}'", "-- a, b and (c)", "/* a, b */", "a_{% if b %}c{% endif %}_d", "t.from"]
        {
            assert_eq!(fit(line, 4), line);
        }
    }

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: prop::test_runner::RngSeed::Fixed(1), ..ProptestConfig::default() })]
        #[test]
        fn only_whitespace_is_added(line in r#"(select |where | and | or |order by |é|[(),'" \\]|\{\{|\}\}|\{% if %\}|\{#|/\*){0,30}"#) {
            let dense = |text: &str| text.split_whitespace().collect::<String>();
            prop_assert_eq!(dense(&fit(&line, 10)), dense(&line));
        }
    }
}

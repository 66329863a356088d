//! Puts an [`Ending`] into the model's file.

use super::buffer::apply_within;
use super::ending::{Ending, MOST_INDENTED};
use super::locate::SourceMap;
use super::places::Places;
use super::shape::Shape;
use super::style::indentation;
use super::{Edit, ONE_TEXT, tail};
use crate::facts::ByMode;
use crate::jinja::TagKind;
use crate::source::{SourceRange, line_end, line_start};
use crate::sql::{Span, TokenKind};

type Placed<T> = Result<T, &'static str>;

const NO_END: &str = "the query does not end at one place in the model's file";

/// What goes into a CTE.
#[derive(Clone, Copy, PartialEq)]
pub enum Extent {
    FinalSelect,
    /// With the query's own CTEs.
    WholeQuery,
}

/// Adds the edits of an ending to the others of the model's file.
pub fn place(map: &SourceMap, ending: &Ending, extent: Extent, edits: Vec<Edit>) -> Placed<Vec<Edit>> {
    let mut placer = Placer { map, places: Places(map), edits };
    placer.add_items(&ending.items)?;
    placer.add_qualify(ending.qualify.as_deref())?;
    placer.wrap(ending, extent == Extent::WholeQuery)?;
    Ok(placer.edits)
}

struct Placer<'p> {
    map: &'p SourceMap<'p>,
    places: Places<'p>,
    edits: Vec<Edit>,
}

impl<'p> Placer<'p> {
    fn insert_after(&mut self, place: usize, text: String) {
        self.edits.extend(self.places.insert_after(place, text));
    }

    fn spans(&self, span: impl Fn(Shape) -> Option<Span>) -> Placed<ByMode<Span>> {
        let ByMode { full, incremental } = self.map.job.readings.map(|reading| span(Shape::of(reading)));
        Ok(ByMode { full: full.ok_or(NO_END)?, incremental: incremental.ok_or(NO_END)? })
    }

    /// The indentation of the line on which the final SELECT starts.
    fn base_indent(&self) -> &'p str {
        let body = Shape::of(&self.map.job.readings.incremental).body();
        self.map
            .job
            .readings
            .incremental
            .evaluation
            .source_offset(body.start)
            .map_or("", |start| indentation(self.map.source, start))
    }

    fn add_items(&mut self, items: &[String]) -> Placed<()> {
        if items.is_empty() {
            return Ok(());
        }
        let last = self.spans(|shape| Some(shape.select?.items.last()?.span))?;
        let (reading, style) = (&self.map.job.readings.incremental, self.map.writer.style.clone());
        let has_trailing_comma = |reading: &crate::facts::Reading, span| {
            reading.statement.token_after(span).is_some_and(|token| token.kind == TokenKind::Comma)
        };
        let end = self.places.after(&last).ok_or(NO_END)?;
        let start = reading.evaluation.source_offset(last.incremental.start).ok_or(NO_END)?;
        let lead = self.map.source[line_start(self.map.source, start)..start].trim_end_matches("{{ ").trim();
        if !self.map.source[self.places.past_comment(end)..line_end(self.map.source, end)]
            .trim_matches([',', ' ', '\t'])
            .is_empty()
            && !self.map.source[end..].starts_with(',')
        {
            self.edits.push(Edit::insert(
                end,
                format!(", {}", style.continued(&items.join(", "), indentation(self.map.source, end))),
            ));
            return Ok(());
        }
        let indent = if matches!(lead, "" | ",") {
            indentation(self.map.source, start).to_owned()
        } else {
            format!("{}{}", self.base_indent(), style.indent)
        };
        let items: Vec<String> = items.iter().map(|item| style.continued(item, &indent)).collect();
        let (line, comma_first) = (format!("{}{indent}", style.newline), format!("{}{indent}, ", style.newline));
        let follows_block = self.map.outline.tag_at(end - 1).is_some_and(|tag| tag.kind == TagKind::Statement);
        if has_trailing_comma(reading, last.incremental) || has_trailing_comma(&self.map.job.readings.full, last.full) {
            let comma = self.map.source[end..].strip_prefix(',').map(|_| end + 1).ok_or(NO_END)?;
            self.insert_after(comma, items.iter().map(|item| format!("{line}{item},")).collect());
        } else if style.leading_commas || follows_block {
            self.insert_after(end, items.iter().map(|item| format!("{comma_first}{item}")).collect());
        } else {
            self.edits.push(Edit::insert(end, ","));
            self.edits.push(Edit::insert(
                self.places.past_comment(end),
                format!("{line}{}", items.join(&format!(",{line}"))),
            ));
        }
        Ok(())
    }

    fn add_qualify(&mut self, clause: Option<&str>) -> Placed<()> {
        let Some(clause) = clause else { return Ok(()) };
        let end = self.places.after(&self.spans(|shape| Some(shape.body()))?).ok_or(NO_END)?;
        let style = &self.map.writer.style;
        // `select * from final` is no longer one line, so each of its clauses gets its own.
        let line = &self.map.source[line_start(self.map.source, end)..end];
        if let Some(table) = line
            .trim_start()
            .to_ascii_lowercase()
            .strip_prefix("select * from ")
            .filter(|_| self.edits.iter().all(|edit| edit.range.end < end - line.len()))
        {
            let space = end - table.len() - " from ".len();
            self.edits.push(Edit::replace(
                SourceRange::new(space, space + 1),
                format!("{}{}", style.newline, self.base_indent()),
            ));
        }
        let text = style.continued(&format!("\n{clause}"), self.base_indent());
        self.insert_after(end, text);
        Ok(())
    }

    fn wrap(&mut self, ending: &Ending, whole_query: bool) -> Placed<()> {
        let Some(select) = &ending.select else { return Ok(()) };
        let shapes = self.map.job.readings.both().map(Shape::of);
        let keeps_tail_inside = ending.wrapper.is_some() && shapes.iter().any(|shape| shape.order_chooses_rows());
        if !keeps_tail_inside {
            let moved = tail::moved(self.map, ending.is_packed);
            self.edits.extend(
                moved.ok_or(
                    "the final ORDER BY sorts by something that is not in the output, so it could not stay last",
                )?,
            );
        }
        let has_ctes = shapes.map(|shape| shape.last_cte().is_some() && !whole_query);
        let nests_with = shapes.iter().any(|shape| shape.has_inner_with() || whole_query && shape.last_cte().is_some());
        if has_ctes[0] != has_ctes[1] {
            return Err("only one mode has a WITH clause");
        }
        if nests_with && !self.map.writer.all(|warehouse| warehouse.nested_with)
            || keeps_tail_inside && self.map.writer.any(|warehouse| warehouse.top_with_ties)
        {
            return Err("the query cannot go into a CTE on this warehouse");
        }
        let spans = self.spans(|shape| {
            let part = |is_whole| if is_whole { shape.query.span } else { shape.body() };
            Some(part(whole_query).to(part(keeps_tail_inside)))
        })?;
        let (start, end) = (self.places.before(&spans).ok_or(NO_END)?, self.places.after(&spans).ok_or(NO_END)?);
        let range = SourceRange::new(start, self.places.past_comment(end));
        if start >= end || !self.map.outline.is_balanced(range) {
            return Err(NO_END);
        }

        let (style, base) = (self.map.writer.style.clone(), indentation(self.map.source, start).to_owned());
        // Indenting a long query would bury the fix in the diff.
        let indents = style.indents_ctes.unwrap_or(range.of(self.map.source).lines().count() <= MOST_INDENTED);
        let mut ctes: Vec<(&String, String)> = Vec::new();
        match &ending.wrapper {
            Some(wrapper) => ctes.push((wrapper, self.take_indented(range, &spans, indents)?)),
            // `select * from cte` goes, and must take nothing else with it.
            None if ["{", "--", "/*", "#", "//"].iter().any(|other| range.of(self.map.source).contains(other)) => {
                return Err(NO_END);
            }
            None => {}
        }
        let inner = format!("{base}{}", if indents { &style.indent } else { "" });
        ctes.extend(ending.ctes.iter().map(|(name, text)| (name, style.continued(text, &inner))));
        let (newline, is_airy) = (
            style.newline,
            !has_ctes[0] || self.map.source[..start].trim_end_matches([' ', '\t']).ends_with(&style.newline.repeat(2)),
        );
        let gap = format!("{newline}{}{base}", if is_airy { newline } else { "" });
        let mut text = String::new();
        for (place, (name, body)) in ctes.iter().enumerate() {
            let lead = match (place, has_ctes[0]) {
                (0, false) => format!("{} ", self.map.writer.words("with")),
                (0, true) => self.comma_after_ctes(start).to_owned(),
                _ if style.leading_commas => format!("{gap}, "),
                _ => format!(",{gap}"),
            };
            text.push_str(&format!(
                "{lead}{name} {} ({newline}{inner}{body}{newline}{base})",
                self.map.writer.words("as")
            ));
        }
        let gap = if ctes.is_empty() { "" } else { &gap };
        self.edits.push(Edit::replace(range, format!("{text}{gap}{}", style.continued(select, &base))));
        Ok(())
    }

    /// Puts a comma after the last CTE if the style and the Jinja allow it, or else gives one to go before the next.
    fn comma_after_ctes(&mut self, next: usize) -> &'static str {
        let end = self.spans(|shape| shape.last_cte()).ok().and_then(|spans| self.places.after(&spans));
        match end.filter(|end| {
            !self.map.writer.style.leading_commas
                && self.map.source[..*end].ends_with(')')
                && self.map.outline.is_balanced(SourceRange::new(*end, next))
        }) {
            Some(end) => {
                self.edits.push(Edit::insert(end, ","));
                ""
            }
            None => ", ",
        }
    }

    /// The text of a range with the edits inside it, which are then dropped, one level further in if it `indents`.
    fn take_indented(&mut self, range: SourceRange, spans: &ByMode<Span>, indents: bool) -> Placed<String> {
        // A `config()` call that goes before the query is no part of it.
        let is_inside = |edit: &Edit| range.contains(edit.range) && edit.range.end > range.start;
        let (inside, outside) = std::mem::take(&mut self.edits).into_iter().partition::<Vec<_>, _>(is_inside);
        self.edits = outside;
        let text = apply_within(self.map.source, range, &inside).map_err(|_| ONE_TEXT)?;
        // Indenting a line inside a string would change the string.
        let has_long_string = |(reading, span): (&crate::facts::Reading, &Span)| {
            reading.statement.tokens_in(*span).iter().any(|token| token.span.of(reading.sql()).contains('\n'))
        };
        let has_long_jinja_string =
            self.map.outline.tags.iter().filter(|tag| tag.kind != TagKind::Comment && range.contains(tag.range)).any(
                |tag| {
                    let lines = tag.range.of(self.map.source).lines();
                    line_end(self.map.source, tag.range.start) < tag.range.end
                        && lines
                            .into_iter()
                            .any(|line| ['\'', '"'].iter().any(|quote| line.matches(*quote).count() % 2 == 1))
                },
            );
        if !indents
            || has_long_jinja_string
            || self.map.job.readings.both().into_iter().zip(spans.both()).any(has_long_string)
        {
            return Ok(text);
        }
        let indented = |(place, line): (usize, &str)| {
            if place == 0 || line.trim().is_empty() {
                line.to_owned()
            } else {
                format!("{}{line}", self.map.writer.style.indent)
            }
        };
        Ok(text.split_inclusive('\n').enumerate().map(indented).collect())
    }
}

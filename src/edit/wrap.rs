//! Puts an [`Ending`] into the model's file.

use super::buffer::apply_within;
use super::ending::Ending;
use super::shape::Shape;
use super::style::indentation;
use super::{Edit, Editor};
use crate::analysis::ByMode;
use crate::jinja::{FileId, TagKind};
use crate::source::{SourceRange, line_end, line_start};
use crate::sql::{Span, TokenKind};

type Placed<T> = Result<T, &'static str>;

const NO_END: &str = "the query does not end at one place in the model's file";

impl Editor<'_> {
    /// With `whole_query`, the query's CTEs are wrapped too. A failure leaves the edits as they were.
    pub(super) fn place_ending(&mut self, ending: &Ending, whole_query: bool) -> Placed<()> {
        self.attempt(|editor| {
            editor.add_items(&ending.items)?;
            editor.add_qualify(ending.qualify.as_deref())?;
            editor.wrap(ending, whole_query)
        })
    }

    fn spans(&self, span: impl Fn(Shape) -> Option<Span>) -> Placed<ByMode<Span>> {
        let ByMode { full, incremental } = self.job.readings.map(|reading| span(Shape::of(reading)));
        Ok(ByMode { full: full.ok_or(NO_END)?, incremental: incremental.ok_or(NO_END)? })
    }

    /// The indentation of the line on which the final SELECT starts.
    fn base_indent(&self) -> &str {
        let body = Shape::of(&self.job.readings.incremental).body();
        self.job
            .readings
            .incremental
            .evaluation
            .source_offset(body.start)
            .map_or("", |start| indentation(self.source, start))
    }

    fn add_items(&mut self, items: &[String]) -> Placed<()> {
        if items.is_empty() {
            return Ok(());
        }
        let last = self.spans(|shape| Some(shape.select?.items.last()?.span))?;
        let (reading, style) = (&self.job.readings.incremental, self.writer.style.clone());
        let has_trailing_comma = |reading: &crate::analysis::Reading, span| {
            reading.statement.token_after(span).is_some_and(|token| token.kind == TokenKind::Comma)
        };
        let end = self.place_after(&last).ok_or(NO_END)?;
        let start = reading.evaluation.source_offset(last.incremental.start).ok_or(NO_END)?;
        let lead = self.source[line_start(self.source, start)..start].trim_end_matches("{{ ").trim();
        if !self.source[self.past_comment(FileId::OUTERMOST, end)..line_end(self.source, end)]
            .trim_matches([',', ' ', '\t'])
            .is_empty()
            && !self.source[end..].starts_with(',')
        {
            self.edits.model.push(Edit::insert(
                end,
                format!(", {}", style.continued(&items.join(", "), indentation(self.source, end))),
            ));
            return Ok(());
        }
        let indent = if matches!(lead, "" | ",") {
            indentation(self.source, start).to_owned()
        } else {
            format!("{}{}", self.base_indent(), style.indent)
        };
        let items: Vec<String> = items.iter().map(|item| style.continued(item, &indent)).collect();
        let (line, comma_first) = (format!("{}{indent}", style.newline), format!("{}{indent}, ", style.newline));
        let follows_block = self.outline.tag_at(end - 1).is_some_and(|tag| tag.kind == TagKind::Statement);
        if has_trailing_comma(reading, last.incremental) || has_trailing_comma(&self.job.readings.full, last.full) {
            let comma = self.source[end..].strip_prefix(',').map(|_| end + 1).ok_or(NO_END)?;
            self.insert_after(
                self.past_comment(FileId::OUTERMOST, comma),
                items.iter().map(|item| format!("{line}{item},")).collect(),
            );
        } else if style.leading_commas || follows_block {
            self.insert_after(
                self.past_comment(FileId::OUTERMOST, end),
                items.iter().map(|item| format!("{comma_first}{item}")).collect(),
            );
        } else {
            self.edits.model.push(Edit::insert(end, ","));
            self.edits.model.push(Edit::insert(
                self.past_comment(FileId::OUTERMOST, end),
                format!("{line}{}", items.join(&format!(",{line}"))),
            ));
        }
        Ok(())
    }

    fn add_qualify(&mut self, clause: Option<&str>) -> Placed<()> {
        let Some(clause) = clause else { return Ok(()) };
        let end = self.place_after(&self.spans(|shape| Some(shape.body()))?).ok_or(NO_END)?;
        let text = self.writer.style.continued(&format!("\n{clause}"), self.base_indent());
        self.insert_after(self.past_comment(FileId::OUTERMOST, end), text);
        Ok(())
    }

    fn wrap(&mut self, ending: &Ending, whole_query: bool) -> Placed<()> {
        let Some(select) = &ending.select else { return Ok(()) };
        let shapes = self.job.readings.both().map(Shape::of);
        let keeps_tail_inside = ending.wrapper.is_some()
            && shapes.iter().zip(self.job.context.facts.output.both()).any(|(shape, output)| {
                let is_output = |name: &_| {
                    output.columns.iter().any(|column| column.name == *name) || output.open && output.columns.is_empty()
                };
                output.limit.is_some() || !shape.tail_can_move(is_output)
            });
        let has_ctes = shapes.map(|shape| shape.last_cte().is_some() && !whole_query);
        let nests_with = shapes.iter().any(|shape| shape.has_inner_with() || whole_query && shape.last_cte().is_some());
        if has_ctes[0] != has_ctes[1] {
            return Err("only one mode has a WITH clause");
        }
        if nests_with && !self.writer.all(|warehouse| warehouse.nested_with)
            || keeps_tail_inside && self.writer.any(|warehouse| warehouse.top_with_ties)
        {
            return Err("the query cannot go into a CTE on this warehouse");
        }
        let spans = self.spans(|shape| {
            let part = |is_whole| if is_whole { shape.query.span } else { shape.body() };
            Some(part(whole_query).to(part(keeps_tail_inside)))
        })?;
        let (start, end) = (self.place_before(&spans).ok_or(NO_END)?, self.place_after(&spans).ok_or(NO_END)?);
        let range = SourceRange::new(start, self.past_comment(FileId::OUTERMOST, end));
        if start >= end || !self.outline.is_balanced(range) {
            return Err(NO_END);
        }

        let (style, base) = (self.writer.style.clone(), indentation(self.source, start).to_owned());
        let mut ctes: Vec<(&String, String)> = Vec::new();
        match &ending.wrapper {
            Some(wrapper) => ctes.push((wrapper, self.take_indented(range, &spans)?)),
            // `select * from cte` goes, and must take nothing else with it.
            None if ["{", "--", "/*", "#", "//"].iter().any(|other| range.of(self.source).contains(other)) => {
                return Err(NO_END);
            }
            None => {}
        }
        let inner = format!("{base}{}", style.indent);
        ctes.extend(ending.ctes.iter().map(|(name, text)| (name, style.continued(text, &inner))));
        let (newline, is_airy) = (
            style.newline,
            !has_ctes[0] || self.source[..start].trim_end_matches([' ', '\t']).ends_with(&style.newline.repeat(2)),
        );
        let gap = format!("{newline}{}{base}", if is_airy { newline } else { "" });
        let mut text = String::new();
        for (place, (name, body)) in ctes.iter().enumerate() {
            let lead = match (place, has_ctes[0]) {
                (0, false) => format!("{} ", self.writer.words("with")),
                (0, true) => self.comma_after_ctes(start).to_owned(),
                _ if style.leading_commas => format!("{gap}, "),
                _ => format!(",{gap}"),
            };
            text.push_str(&format!("{lead}{name} {} ({newline}{inner}{body}{newline}{base})", self.writer.words("as")));
        }
        let gap = if ctes.is_empty() { "" } else { &gap };
        self.edits.model.push(Edit::replace(range, format!("{text}{gap}{}", style.continued(select, &base))));
        Ok(())
    }

    /// Puts a comma after the last CTE if the style and the Jinja allow it, or else gives one to go before the next.
    fn comma_after_ctes(&mut self, next: usize) -> &'static str {
        let end = self.spans(|shape| shape.last_cte()).ok().and_then(|spans| self.place_after(&spans));
        match end.filter(|end| {
            !self.writer.style.leading_commas
                && self.source[..*end].ends_with(')')
                && self.outline.is_balanced(SourceRange::new(*end, next))
        }) {
            Some(end) => {
                self.edits.model.push(Edit::insert(end, ","));
                ""
            }
            None => ", ",
        }
    }

    /// The text of a range with the edits inside it, which are then dropped, one level further in.
    fn take_indented(&mut self, range: SourceRange, spans: &ByMode<Span>) -> Placed<String> {
        // A `config()` call that goes before the query is no part of it.
        let is_inside = |edit: &Edit| range.contains(edit.range) && edit.range.end > range.start;
        let (inside, outside) = std::mem::take(&mut self.edits.model).into_iter().partition::<Vec<_>, _>(is_inside);
        self.edits.model = outside;
        let text = apply_within(self.source, range, &inside)
            .map_err(|_| "one piece of Jinja writes filters that need different edits")?;
        // Indenting a line inside a string would change the string.
        let has_long_string = |(reading, span): (&crate::analysis::Reading, &Span)| {
            reading.statement.tokens_in(*span).iter().any(|token| token.span.of(reading.sql()).contains('\n'))
        };
        let has_long_jinja_string =
            self.outline.tags.iter().filter(|tag| tag.kind != TagKind::Comment && range.contains(tag.range)).any(
                |tag| {
                    let lines = tag.range.of(self.source).lines();
                    line_end(self.source, tag.range.start) < tag.range.end
                        && lines
                            .into_iter()
                            .any(|line| ['\'', '"'].iter().any(|quote| line.matches(*quote).count() % 2 == 1))
                },
            );
        if has_long_jinja_string || self.job.readings.both().into_iter().zip(spans.both()).any(has_long_string) {
            return Ok(text);
        }
        let indented = |(place, line): (usize, &str)| {
            if place == 0 || line.trim().is_empty() {
                line.to_owned()
            } else {
                format!("{}{line}", self.writer.style.indent)
            }
        };
        Ok(text.split_inclusive('\n').enumerate().map(indented).collect())
    }
}

//! Widens filters into a lookback, and guards them against an empty table.
//!
//! A filter stays one bound, so that the warehouse can still skip old data. Where rows with no key must not be read
//! again, a second condition holds them to the old bound: `ts >= max - window and (id is not null or ts > max)`.

use super::bounds::{Bounds, Change};
use super::locate::{Located, SourceMap};
use super::style::indentation;
use super::writer::{Writer, keep, keep_all, note};
use super::{Edit, ONE_TEXT, Splices, inline, ties, unplaced};
use crate::facts::{Entity, Feed, Filter, Place};
use crate::plan::{EmptyGuard, Hold, Widen};
use crate::project::Lookback;
use crate::source::line_start;
use crate::sql::{Token, TokenKind};

pub fn guard_empty_table(map: &SourceMap, guard: EmptyGuard) -> Result<Splices, Hold> {
    let guard = |filter: &Filter| {
        let editor = FilterEditor { bounds: Bounds::of_floors(map), filter };
        match guard {
            EmptyGuard::Floor if let Some(floor) = editor.bounds.floor_at_start(filter) => Ok(vec![floor]),
            EmptyGuard::Floor => Ok([editor.bounds.floors(filter, None)?, editor.extended(Added::Nothing)?].concat()),
            EmptyGuard::NotExists if is_fetched(filter) => {
                Err(unplaced("the fetched maximum of an empty table is pasted in as `None`"))
            }
            EmptyGuard::NotExists => {
                editor.extended(Added::Alternative(&editor.writer()?.template("empty-target/not_exists", &[])))
            }
        }
    };
    let unguarded = map.job.context.facts.watermarks().filter(|filter| !filter.is_guarded());
    Ok(unguarded.map(guard).collect::<Result<Vec<_>, _>>()?.concat())
}

pub fn widen(map: &SourceMap, widen: &Widen) -> Result<Splices, Hold> {
    let mut all = Splices::new();
    for (filter, window) in map.job.context.facts.filters.iter().zip(&widen.filters) {
        let editor = FilterEditor { bounds: Bounds::in_source(map), filter };
        let not_null: Vec<&String> = widen.guarded_parts.iter().filter_map(|part| filter.key[*part].as_ref()).collect();
        let mut own = match (*window, &filter.groups.entity) {
            (None, _) => Bounds::of_floors(map).floors(filter, None)?,
            (Some(window), Some(entity)) => editor.whole_entities(entity, window, !not_null.is_empty())?,
            (Some(window), None) => editor.widened(window, &not_null).or_else(|hold| {
                let inlined = FilterEditor { bounds: Bounds::in_evaluated(map), filter }.widened(window, &not_null);
                inlined.ok().and_then(|edits| inline::at_call(map, filter, edits)).ok_or(hold)
            })?,
        };
        // A ranking now sees the same rows on every run, so it must choose the same one of two that tie.
        let rankings = filter.groups.ties.iter().filter(|_| window.flatten().is_some());
        for ranking in rankings {
            own.extend(ties::break_ties(map, filter, ranking)?);
        }
        // A loop or a macro can write several filters from one text, which then must do for all.
        let is_rival = |new: &(_, Edit)| {
            !all.contains(new) && all.iter().any(|(file, edit)| *file == new.0 && edit.range == new.1.range)
        };
        if own.iter().any(is_rival) {
            return Err(unplaced(ONE_TEXT));
        }
        all.extend(own);
    }
    Ok(all)
}

fn is_fetched(filter: &Filter) -> bool {
    filter.maxima().any(|test| test.bound.max().is_some_and(|max| max.anchor.query.is_some()))
}

#[derive(Clone, Copy)]
enum Added<'a> {
    Nothing,
    /// After an OR.
    Alternative(&'a str),
}

struct FilterEditor<'f> {
    bounds: Bounds<'f>,
    filter: &'f Filter,
}

impl FilterEditor<'_> {
    fn located(&self) -> Result<Located, Hold> {
        self.bounds.locate(self.filter.span)
    }

    /// For the file that the filter is in.
    fn writer(&self) -> Result<std::rc::Rc<Writer>, Hold> {
        Ok(self.bounds.map.writer_of(self.located()?.file))
    }

    /// Whether it has an OR outside all parentheses.
    fn is_or(&self) -> bool {
        let reading = &self.bounds.map.job.readings.incremental;
        let mut depth = 0;
        reading.statement.tokens_in(self.filter.span).iter().any(|token| {
            depth += i32::from(token.kind == TokenKind::Open) - i32::from(token.kind == TokenKind::Close);
            depth == 0 && token.span.of(reading.sql()).eq_ignore_ascii_case("or")
        })
    }

    /// The full refresh's own lower bound, which an empty table must now get too.
    fn start(&self) -> Result<Option<String>, Hold> {
        let (map, full) = (self.bounds.map, &self.bounds.map.job.readings.full);
        let copy = |span| {
            map.copy(self.bounds.permitted(map.locate_in(&full.evaluation.sql, &full.statement.tokens, span))?, &[])
        };
        self.filter.start.map(copy).transpose()
    }

    /// Adds an alternative, and the start date if there is one.
    fn extended(&self, added: Added) -> Result<Splices, Hold> {
        let start = self.start()?;
        if matches!(added, Added::Nothing) && start.is_none() {
            return Ok(Vec::new());
        }
        let (located @ Located { file, range }, writer) = (self.located()?, self.writer()?);
        let is_joined = self.filter.needs_parentheses || start.is_some() || self.bounds.map.may_be_joined(located);
        let needs_parentheses = is_joined && (matches!(added, Added::Alternative(_)) || self.is_or());
        let after = [
            if let Added::Alternative(text) = added { writer.joined("or", text) } else { String::new() },
            if needs_parentheses { ")".to_owned() } else { String::new() },
            start.map(|start| writer.joined("and", &start)).unwrap_or_default(),
        ];
        let before = needs_parentheses.then(|| Edit::insert(range.start, "("));
        Ok(before.into_iter().chain([Edit::insert(range.end, after.concat())]).map(|edit| (file, edit)).collect())
    }

    /// Takes the maximum over the rows of the filter's own feed, where each is to get one.
    fn own_feed(&self) -> Result<Splices, Hold> {
        let splits = self.bounds.map.job.rewrites.widen.as_ref().is_some_and(|widen| widen.splits_feeds);
        let (Some(Feed::Tagged(feed)), true) = (&self.filter.feed, splits) else { return Ok(Vec::new()) };
        let restricted = |table: Place| {
            let (Located { file, range }, writer) = (self.bounds.locate(table.span)?, self.writer()?);
            Ok((file, Edit::insert(range.end, writer.template("shared-watermark/own_feed", &[("feed", keep(feed))]))))
        };
        self.filter.maxima().filter_map(|test| test.bound.max()?.table).map(restricted).collect()
    }

    fn widened(&self, window: Option<Lookback>, not_null: &[&String]) -> Result<Splices, Hold> {
        if !not_null.is_empty() && !self.has_key_guard(not_null) {
            return self.widened_for_keyed_rows(window, not_null);
        }
        let each = self
            .filter
            .comparisons
            .iter()
            .map(|test| self.bounds.widening(test, Change::of(self.filter, test, window), None));
        Ok([each.collect::<Result<Vec<_>, _>>()?.concat(), self.own_feed()?, self.extended(Added::Nothing)?].concat())
    }

    /// Whether an earlier fix has put the guard after it, so that only the window is to grow.
    fn has_key_guard(&self, not_null: &[&String]) -> bool {
        let reading = &self.bounds.map.job.readings.incremental;
        let dense = |tokens: &[Token]| tokens.iter().map(|token| token.span.of(reading.sql())).collect::<String>();
        let tokens = &reading.statement.tokens;
        let after = &tokens[tokens.partition_point(|token| token.span.start < self.filter.span.end)..];
        let plain = |text: &str| text.replace(['(', ')', ' '], "").to_lowercase();
        let tests: Vec<String> = not_null.iter().map(|part| format!("{part} is not null")).collect();
        self.filter.comparisons.first().is_some_and(|test| {
            let guard =
                format!("and {} or {} >", tests.join(" and "), dense(reading.statement.tokens_in(test.subject)));
            self.filter.looks_back() && plain(&dense(&after[..after.len().min(200)])).starts_with(&plain(&guard))
        })
    }

    fn widened_for_keyed_rows(&self, window: Option<Lookback>, not_null: &[&String]) -> Result<Splices, Hold> {
        let (bounds, filter, map) = (&self.bounds, self.filter, self.bounds.map);
        let (located, writer) = (self.located()?, self.writer()?);
        let is_inside = |(file, edit): &(_, Edit)| located.contains(Located { file: *file, range: edit.range });
        let (mut kept, mut splices): (Splices, Splices) = bounds.floors(filter, None)?.into_iter().partition(is_inside);
        // A floor where the maximum is computed or fetched serves both bounds.
        let has_floor = !splices.is_empty();
        let widening = |test| {
            let change = Change::of(filter, test, window);
            let change = Change {
                adds_floor: change.adds_floor && !has_floor,
                has_floor: change.has_floor || has_floor,
                ..change
            };
            bounds
                .widening(test, change, Some(located))
                .or_else(|hold| bounds.written_anew(test, change, located).ok_or(hold))
        };
        let mut widened = filter.comparisons.iter().map(widening).collect::<Result<Vec<_>, _>>()?.concat();
        widened.extend(self.own_feed()?);
        kept.extend(self.own_feed()?);

        // After a WHERE on its line, the whole condition is laid out anew.
        let text = map.text_of(located.file);
        let lead = text[line_start(text, located.range.start)..located.range.start].to_ascii_lowercase();
        let widened = match crate::source::has_word(&lead, "where") && writer.style.hang.is_none() {
            true => map.copy(located, &widened)?,
            false => map.edited(located, &widened)?,
        };
        let not_null: Vec<String> = not_null.iter().map(|part| writer.column(part)).collect();
        let values = [
            ("widened", keep(&if self.is_or() { format!("({widened})") } else { widened })),
            ("note", keep(&note("A row with no key would be added again, so it is read once."))),
            ("not_null", keep_all(&not_null)),
            ("before", keep(&map.copy(located, &kept)?)),
        ];
        let mut text = writer.template("missing-lookback/keyed_rows", &values);
        text.extend(self.start()?.map(|start| writer.joined("and", &start)));
        splices.push((located.file, Edit::replace(located.range, text)));
        Ok(splices)
    }

    /// Replaces the filter with one that reads all rows of each entity that has a row in the window.
    fn whole_entities(&self, entity: &Entity, window: Option<Lookback>, is_key: bool) -> Result<Splices, Hold> {
        let (bounds, filter, map) = (&self.bounds, self.filter, self.bounds.map);
        let (located, tables, writer) = (self.located()?, bounds.locate(entity.from)?, self.writer()?);
        if tables.file != located.file || is_fetched(filter) {
            return Err(unplaced("the filter and its tables cannot be repeated in a subquery"));
        }
        let widened = filter.comparisons.iter().map(|test| {
            bounds.widening(test, Change { unit: test.unit, ..Change::of(filter, test, window) }, Some(located))
        });
        let widened = map.copy(located, &widened.collect::<Result<Vec<_>, _>>()?.concat())?;
        let values =
            [("entity", keep(&entity.text)), ("tables", keep(&map.copy(tables, &[])?)), ("test", keep(&widened))];
        let text = writer.template("partial-aggregate/entities", &values);
        let text = writer.style.continued(&text, indentation(map.text_of(located.file), located.range.start));
        let is_null = format!("{} {}", entity.text, writer.words("is null"));
        // If the NULL is a key, its rows are read as they were before.
        let nulls = match (entity.never_null, is_key) {
            (true, _) => None,
            (_, false) => Some(is_null),
            (_, true) => {
                let before = map.copy(located, &bounds.floors(filter, Some(located))?)?;
                let before = if self.is_or() { format!("({before})") } else { before };
                Some(format!("({is_null}{})", writer.joined("and", &before)))
            }
        };
        let nulls = nulls.map(|test| format!("{} {test}", note("A NULL is in no list.")));
        let mut splices = self.extended(nulls.as_deref().map_or(Added::Nothing, Added::Alternative))?;
        splices.push((located.file, Edit::replace(located.range, text)));
        Ok(splices)
    }
}

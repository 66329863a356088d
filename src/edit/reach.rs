//! Makes a window on the clock also reach back to the table's maximum: `ts >= least(now - 3 days, max - 3 days)`.

use super::bounds::{Bounds, Change, changed, spell};
use super::locate::SourceMap;
use super::writer::keep;
use super::{Edit, Splices, unplaced};
use crate::facts::{Filter, Unit};
use crate::jinja::FileId;
use crate::plan::{Hold, Reach};
use crate::project::{Lookback, Spelling};

pub fn reach_back(map: &SourceMap, reach: &Reach) -> Result<Splices, Hold> {
    let filters = &map.job.context.facts.filters;
    let each = reach.filters.iter().map(|(place, stored, window)| edits(map, &filters[*place], stored, *window));
    let mut all = each.collect::<Result<Vec<_>, _>>()?.concat();
    all.dedup();
    Ok(all)
}

fn edits(map: &SourceMap, filter: &Filter, stored: &str, window: Lookback) -> Result<Splices, Hold> {
    let (bounds, writer, test) = (Bounds::in_source(map), &map.writer, &filter.comparisons[0]);
    let (bound, operator) = (bounds.locate(test.bound_span)?, bounds.locate(test.operator)?);
    if bound.file != FileId::OUTERMOST || operator.file != FileId::OUTERMOST {
        return Err(unplaced("a macro writes the filter, and does not know the column that stores its time"));
    }
    let (unit, is_aligned) = (filter.groups.unit.max(test.unit), test.is_aligned(filter.groups.unit));
    let change = Change { window: Some(window), unit, adds_floor: true, has_floor: false, floor: None };
    let maximum = writer.template("clock-window/maximum", &[("stored", keep(&writer.column(stored)))]);
    let reached = changed(writer, &maximum, change, Unit::Instant, true)?;
    let reached = writer.template("clock-window/from_this", &[("bound", keep(&reached))]);

    let own = map.source_of(bound);
    let cut = Change { window: None, adds_floor: false, ..change };
    let own = if is_aligned { own.to_owned() } else { changed(writer, own, cut, Unit::Instant, false)? };
    let earlier = spell(writer, Spelling::Least, &[("left", keep(&own)), ("right", keep(&reached))])?;
    let mut edits = vec![(bound.file, Edit::replace(bound.range, earlier))];
    if test.is_strict && !is_aligned {
        edits.push((operator.file, Edit::insert(operator.range.end, "=")));
    }
    Ok(edits)
}

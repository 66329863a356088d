//! Microbatch models, whose inputs dbt filters by their `event_time`.

use super::{Reading, Subject, Upstream};
use crate::model::Relation;
use crate::project::yaml;
use crate::properties::slice::{self, CrossingKind, Cut, Sink};
use crate::properties::{Evidence, Fact, Query, lineage};
use crate::relational::{Rel, Term, Unit};
use crate::sql::{Name, Span};

#[derive(Clone, Debug)]
pub enum Batches {
    /// The input that the model's `event_time` comes from has none, so each batch reads all of it.
    Unbounded(Relation, Span),
    /// A step sees only a batch's part of its groups.
    Partial(Span),
    Unknown(Fact),
}

/// Nothing if each batch gives its own rows, whole.
pub(super) fn batches(subject: &Subject, query: &Query, upstream: &Upstream, reading: &Reading) -> Option<Batches> {
    let (plan, config) = (query.plan, subject.config);
    let size = Unit::parse(config.text("batch_size"))?;
    let event_time = |table: &Relation| {
        let declared = upstream
            .declared(table)
            .into_iter()
            .flat_map(|declared| &declared.configs)
            .rev()
            .find_map(|config| config["event_time"].as_str());
        upstream
            .config(table)
            .map(|config| config.text("event_time"))
            .filter(|column| !column.is_empty())
            .or(declared)
            .map(Name::new)
    };
    let time = query.column(Name::new(config.text("event_time")))?;
    let bounded: Vec<(_, Term, Span)> = plan
        .nodes()
        .filter_map(|(id, node)| match &node.rel {
            Rel::Scan { relation, source } => Some((id, Term::Column(*source, event_time(relation)?), node.span)),
            _ => None,
        })
        .collect();
    let filters_itself = crate::jinja::holes(reading.sql()).any(|label| label.contains("model."))
        || subject.model.project.model(subject.model.id).text().contains("event_time_start");
    let may_inherit = ["sources", "seeds", "snapshots"]
        .iter()
        .any(|kind| subject.model.project.root().manifest[kind].to_string().contains("event_time"));
    if bounded.is_empty() {
        let mut inputs = lineage::sources(query, [time]).into_iter().filter_map(|term| lineage::input(query, term));
        let (scan, table, _) = inputs.by_ref().min_by_key(|(scan, ..)| *scan)?;
        let span = plan.node(scan).span;
        return Some(match filters_itself || may_inherit {
            true => Batches::Unknown(Fact::unknown(Evidence::UnreadFilter(plan.quote(span))).at(span)),
            false => Batches::Unbounded(table.clone(), span),
        });
    }
    let siblings = bounded.iter().map(|(_, term, _)| plan.value(*term)).collect();
    let is_keyed = yaml::list(config.get("unique_key")).iter().any(|part| !part.is_null())
        && subject.model.warehouse.name == "postgres";
    let sink = if is_keyed { Sink::None } else { Sink::Replaces(vec![(time, Unit::Instant)]) };
    bounded.iter().find_map(|(node, term, span)| {
        let slice = slice::slice(
            query,
            Cut { node: *node, span: *span, subject: Some(*term), is_lower_bound: true, siblings: &siblings },
            &sink,
        );
        // A batch has an upper end too, so the latest row in it need not be the latest of all.
        let cut = slice.crossings.iter().find(|crossing| !crossing.unit.is_some_and(|unit| size.covers(unit)));
        match cut {
            Some(crossing)
                if crossing.is_direct && crossing.unit.is_some() && crossing.kind != CrossingKind::Replacement =>
            {
                Some(Batches::Partial(crossing.span))
            }
            Some(crossing) if crossing.kind == CrossingKind::Replacement => {
                Some(Batches::Unknown(Fact::unknown(Evidence::ReplacesWithPart).at(crossing.span)))
            }
            Some(crossing) if crossing.kind == CrossingKind::Outer => {
                Some(Batches::Unknown(Fact::unknown(Evidence::FilteredOuterSide).at(crossing.span)))
            }
            Some(crossing) => Some(Batches::Unknown(
                Fact::unknown(Evidence::MayBePartial(plan.quote(crossing.span))).at(crossing.span),
            )),
            None => slice.obstacle.map(Batches::Unknown),
        }
    })
}

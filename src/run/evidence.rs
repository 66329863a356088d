//! A model's facts and their evidence, for people to read.

use super::solve::View;
use crate::facts::{Basis, Fact, Status};
use crate::source::line_and_column;

#[derive(Clone, Debug, Default)]
pub struct Explanation {
    pub facts: Vec<FactLine>,
    /// Why the query gives one row of each key, or what would order a key's rows.
    pub order: Option<String>,
    /// The incremental filters, on one line each.
    pub filters: Vec<String>,
    /// dbt SQL that counts the duplicates which are in the table already.
    pub duplicates_query: Option<String>,
    /// The incremental run's relational plan, if it was asked for.
    pub plan: Option<String>,
    /// `--full-refresh` does nothing to it.
    pub forbids_full_refresh: bool,
}

#[derive(Clone, Debug)]
pub struct FactLine {
    /// The claim, such as "the key is the grain".
    pub claim: String,
    pub status: Status,
    pub evidence: String,
    pub line: Option<usize>,
}

impl View<'_> {
    pub(super) fn explain(&self, with_plan: bool) -> Explanation {
        let (facts, reading) = (&self.facts, &self.readings.incremental);
        let line = |claim: &str, fact: &Fact| FactLine {
            claim: claim.to_owned(),
            status: fact.status,
            evidence: fact.evidence.to_string(),
            line: fact
                .at
                .and_then(|span| reading.evaluation.source_offset(span.start))
                .map(|offset| line_and_column(self.source, offset).0),
        };
        let uses_key = !facts.never_null.incremental.is_empty();
        let mut lines = vec![line(
            "re-read rows replace their copies",
            &facts.merge_limit.clone().map_or(facts.replaces.clone(), |limit| facts.replaces.clone().and(limit)),
        )];
        lines.extend(uses_key.then(|| line("the key is the grain", &facts.grain)));
        lines.extend(
            facts
                .key
                .iter()
                .zip(&facts.never_null.incremental)
                .map(|(part, fact)| line(&format!("`{}` is never NULL", part.written), fact)),
        );
        lines.extend(facts.is_time().map(|fact| line("the watermark is a time", &fact)));
        lines.extend((!facts.filters.is_empty()).then(|| line("the window holds whole groups", &facts.window)));
        lines.push(line("re-reading is harmless", &facts.reread));
        let objections = [
            ("a wider window keeps the table's history", &facts.history),
            ("its hooks and statements leave its rows alone", &facts.side_effect),
            ("it reads its own table only for the filter", &facts.own_use),
            ("a full refresh differs only in the filter", &facts.modes_differ),
            ("the filter lets every new row through", &facts.unread_filter),
        ];
        lines.extend(objections.into_iter().filter_map(|(claim, fact)| Some(line(claim, fact.as_ref()?))));

        let columns =
            facts.order.columns.iter().map(|(_, written)| format!("`{written}`")).collect::<Vec<_>>().join(", then ");
        let order = match (facts.unique.incremental.as_ref().filter(|_| facts.is_unique()), facts.order.basis) {
            (Some(evidence), _) => format!("not needed: {evidence}"),
            (_, Basis::Setting) => format!("{columns}, from the setting `order_by`"),
            (_, Basis::Watermark) => format!("{columns}, from the watermark"),
            (_, Basis::VersionColumn) => format!("{columns}, which is named as a version"),
            (_, Basis::Guess | Basis::MayBeNull) => format!("{columns}, which is a guess"),
            (_, Basis::Nothing) => "unknown".to_owned(),
        };
        let key = facts.key.iter().map(|part| crate::model::readable(&part.written)).collect::<Vec<_>>().join(", ");
        let name = self
            .subject
            .declared
            .map_or(&self.subject.model.project.model(self.subject.model.id).name, |declared| &declared.name);
        let table = format!("{{{{ ref({}) }}}}", crate::jinja::string_literal(name, '\''));
        let keyed = if facts.key.len() == 1 { format!(" where {key} is not null") } else { String::new() };
        let words = |span: crate::sql::Span| {
            crate::model::readable(span.of(reading.sql())).split_whitespace().collect::<Vec<_>>().join(" ")
        };
        Explanation {
            facts: lines,
            plan: with_plan.then(|| self.subject.print_plan(&self.readings, self.upstream).ok()).flatten(),
            order: (uses_key && !facts.replaces_groups).then_some(order),
            filters: facts.filters.iter().map(|filter| words(filter.span)).collect(),
            duplicates_query: (uses_key && !facts.grain.is_contradicted()).then(|| {
                format!("select count(*) as duplicated_keys\nfrom (select 1 as one from {table}{keyed} group by {key} having count(*) > 1) as duplicates")
            }),
            forbids_full_refresh: crate::project::yaml::boolean(self.subject.config.get("full_refresh")) == Some(false),
        }
    }
}

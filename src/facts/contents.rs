//! What a comparison of a model's table with its full refresh must know, and no rule asks.

use super::{Facts, Readings, Subject, Upstream, VersionOrder, conditions, history, key, modes, order};
use crate::properties::{Query, keys};

#[derive(Clone, Debug, Default)]
pub struct Contents {
    /// Also where the query has one row a key, since its table may not.
    pub order: VersionOrder,
    pub is_aggregated: bool,
    pub has_joined_values: bool,
    /// A full refresh loses older rows as time passes.
    pub forgets: bool,
}

impl Subject<'_> {
    pub fn contents(&self, readings: &Readings, upstream: &Upstream, facts: &Facts) -> Option<Contents> {
        let (full, incremental) =
            (self.lower(&readings.full, upstream).ok()?, self.lower(&readings.incremental, upstream).ok()?);
        let queries = super::ByMode { full: &full, incremental: &incremental }
            .map(|plan| Query::new(plan, upstream, self.model.warehouse));
        let conditions = conditions::restricting(&queries.incremental, &modes::differences(&queries));
        let terms = key::terms(&facts.key, &queries.incremental);
        let query = &queries.full;
        Some(Contents {
            order: order::version_order(
                self,
                &queries.incremental,
                upstream,
                &readings.incremental,
                &conditions,
                &terms,
            ),
            is_aggregated: keys::keyed(query, &key::terms(&facts.key, query)).is_aggregated,
            has_joined_values: history::has_joined_values(query, upstream),
            forgets: !history::cutoffs(query, &[]).is_empty()
                || query.plan.scans().any(|(_, table)| upstream.cutoff(table).is_some()),
        })
    }
}

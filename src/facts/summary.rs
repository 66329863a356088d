//! What one upstream model tells its readers, from its plan, its tests and its config.

use super::history::{self, Cutoff};
use super::{Upstream, grain};
use crate::model::{Config, Mode, Model, Strategy};
use crate::project::{Declared, ModelId};
use crate::properties::keys::{self, Keyed, Rows};
use crate::properties::{Evidence, Query, lineage};
use crate::relational::{self, Plan, Setting, Sql, Term};
use crate::sql::{self, Name};
use std::cell::LazyCell;
use std::sync::OnceLock;

/// A model as a full refresh builds it.
pub(super) struct Summary {
    pub id: ModelId,
    pub config: Config,
    /// Empty if it cannot be evaluated.
    pub sql: String,
    plan: OnceLock<Option<Plan>>,
}

impl Summary {
    pub fn of(model: Model) -> Option<Self> {
        let (template, configured) = model.as_saved()?;
        let full = match configured.is_full_refresh {
            true => configured.parsed,
            false => model.evaluate(&template, &configured.config, Mode::FullRefresh, &[]).unwrap_or_default(),
        };
        Some(Self { id: model.id, config: configured.config, sql: full.sql.string, plan: OnceLock::new() })
    }

    /// No lock is held meanwhile, since lowering asks about other models.
    pub fn plan(&self, upstream: &Upstream) -> Option<&Plan> {
        if self.plan.get().is_none() {
            _ = self.plan.set(self.lower(&self.sql, upstream));
        }
        self.plan.get()?.as_ref()
    }

    pub fn lower(&self, text: &str, upstream: &Upstream) -> Option<Plan> {
        let statement = sql::parse(text, upstream.warehouse.lexicon).ok()?;
        let own_name = Name::new(&self.config.table_name(self.model(upstream)));
        let setting =
            Setting { warehouse: upstream.warehouse, own_name, functions: &upstream.functions, inputs: upstream };
        relational::lower(Sql { text, statement: &statement, queries: &[] }, setting)
    }

    fn model<'p>(&self, upstream: &Upstream<'p>) -> Model<'p> {
        Model::new(upstream.project, self.id, upstream.warehouse)
    }

    /// Its rows are made anew in each run, or each time that it is read.
    pub fn is_rebuilt(&self) -> bool {
        !self.config.is_incremental()
    }

    pub fn keyed(&self, query: &Query, upstream: &Upstream, declared: Option<&Declared>, columns: &[Name]) -> Keyed {
        let terms: Vec<Term> = columns.iter().filter_map(|name| query.column(*name)).collect();
        let by_key = LazyCell::new(|| keys::settled_by(query, &terms));
        let is_settled = |name: &Name| columns.contains(name) || query.column(*name).is_some_and(&*by_key);
        let by_query = keys::keyed(query, &terms);
        let by_query = if self.is_rebuilt() { by_query } else { self.across_runs(by_query, upstream, &is_settled) };
        match (grain::by_tests(declared, &self.config, &is_settled), by_query.rows) {
            (_, Rows::One | Rows::Several) | (None, _) => by_query,
            (Some(tested), _) if tested.is_one() => Keyed { is_aggregated: by_query.is_aggregated, ..tested },
            (Some(_), _) if by_query.is_one() => by_query,
            (Some(tested), _) => tested.and(by_query),
        }
    }

    /// What an incremental model's query gives in one run holds for its table only if each run replaces the same rows.
    fn across_runs(&self, by_query: Keyed, upstream: &Upstream, is_settled: &dyn Fn(&Name) -> bool) -> Keyed {
        let (config, strategy) = (&self.config, self.config.strategy(self.model(upstream)));
        let names = |written: Vec<String>| -> Vec<Name> {
            written.iter().flat_map(|part| super::key::columns_in(part, upstream.warehouse)).collect()
        };
        let key = names(config.unique_key());
        let replaced = match strategy {
            Strategy::Merge | Strategy::DeleteInsert => key.clone(),
            Strategy::InsertOverwrite => names(config.partitions().into_iter().map(|(name, _)| name).collect()),
            Strategy::Microbatch => vec![Name::new(config.text("event_time"))],
            Strategy::Append | Strategy::Custom(_) => Vec::new(),
        };
        let replaces = !replaced.is_empty() && replaced.iter().all(is_settled);
        match by_query.rows {
            _ if by_query.is_one() && replaces => Keyed { rows: by_query.rows.min(Rows::OneByTest), ..by_query },
            Rows::Several => by_query,
            _ if strategy.uses_key() && !replaces => {
                let missing: Vec<Name> = key.iter().copied().filter(|name| !is_settled(name)).collect();
                let rows = if by_query.is_one() { Rows::AsInput } else { Rows::Finer };
                Keyed { missing, ..Keyed::new(rows, Evidence::KeyedOnOthers(keys::listed(&key))) }.and(by_query)
            }
            _ if by_query.is_one() => Keyed::new(Rows::AsInput, Evidence::NoKey),
            _ => by_query,
        }
    }

    /// The first condition, here or further up, by which it loses rows as time passes.
    pub fn cutoff(&self, query: &Query, upstream: &Upstream) -> Option<Cutoff> {
        let own = history::cutoffs(query, &[]).into_iter().map(|(cutoff, _)| cutoff);
        let deletions = super::hooks::own_deletions(self.model(upstream), &self.config);
        own.chain(history::other_cutoffs(query))
            .chain(deletions.into_iter().map(Cutoff::of))
            .chain(query.plan.scans().filter_map(|(_, table)| upstream.cutoff(table)))
            .min_by_key(|cutoff| cutoff.seconds_back)
    }
}

/// What a column is cut to, and the other column that has the time before that cut.
pub(super) fn period(query: &Query, column: Name) -> Option<(relational::Unit, Option<Name>)> {
    let origins = lineage::deep_origins(query, query.column(column)?);
    let unit = origins.iter().map(|origin| origin.unit).min().filter(|unit| *unit > relational::Unit::Instant)?;
    let is_its_time = |name: &Name| {
        let theirs = query.column(*name).map(|term| lineage::deep_origins(query, term)).unwrap_or_default();
        theirs.len() == origins.len()
            && theirs.iter().zip(&origins).all(|(a, b)| a.value == b.value && a.unit == relational::Unit::Instant)
    };
    let through_star = origins.first().and_then(|origin| lineage::name(query, origin.term));
    Some((
        unit,
        through_star.into_iter().chain(query.plan.output.named.iter().map(|named| named.name)).find(is_its_time),
    ))
}

//! Derives the facts in order: those of the key, then those of the filters, then those of the output.

use super::conditions::{self, Sorted};
use super::filters::{self, Filter, Setting};
use super::grain::{self, Repeats};
use super::key::{self, KeyPart};
use super::modes::{self, Differences};
use super::*;
use crate::limits;
use crate::model::Relation;
use crate::properties::choice;
use crate::properties::keys::{self, Keyed};
use crate::properties::slice::Sink;
use crate::properties::{Query, nullability, printer};
use crate::relational::{self, Plan, Rel, Sql, Term};

impl Subject<'_> {
    pub(super) fn lower(&self, reading: &Reading, upstream: &Upstream) -> Result<Plan, Problem> {
        let sql = Sql { text: reading.sql(), statement: &reading.statement, queries: &reading.evaluation.queries };
        let own_name = Name::new(&self.config.table_name(self.model));
        let setting = relational::Setting {
            warehouse: self.model.warehouse,
            own_name,
            functions: &upstream.functions,
            inputs: upstream,
        };
        relational::lower(sql, setting).ok_or_else(|| {
            Problem::new(format!(
                "with each CTE written out for each reader, it is past the limit of {} operations or {} levels",
                limits::PLAN_SIZE,
                limits::FACT_DEPTH
            ))
        })
    }

    /// The incremental run's plan, with the properties of its columns.
    pub fn print_plan(&self, readings: &Readings, upstream: &Upstream) -> Result<String, Problem> {
        Ok(printer::print(&Query::new(&self.lower(&readings.incremental, upstream)?, upstream, self.model.warehouse)))
    }

    pub fn analyse(&self, readings: &Readings, upstream: &Upstream) -> Result<Facts, Problem> {
        let incremental = self.lower(&readings.incremental, upstream)?;
        let is_same =
            readings.full.sql() == readings.incremental.sql() && readings.incremental.evaluation.queries.is_empty();
        let full = if is_same { None } else { Some(self.lower(&readings.full, upstream)?) };
        let plans = ByMode { full: full.as_ref().unwrap_or(&incremental), incremental: &incremental };
        let queries = plans.map(|plan| Query::new(plan, upstream, self.model.warehouse));
        let differences = modes::differences(&queries);
        readings.incremental.check_conditions(differences.only_incremental.iter().map(|condition| condition.span))?;
        let conditions = conditions::restricting(&queries.incremental, &differences);
        let key = self.config.unique_key().iter().map(|part| KeyPart::parse(part, self.model.warehouse)).collect();
        let strategy = self.config.strategy(self.model);
        let facts =
            Analysis { subject: self, readings, upstream, queries: &queries, differences, conditions, strategy, key }
                .facts();
        match queries.both().iter().any(|query| query.is_exhausted()) {
            true => {
                Err(Problem::new(format!("following its columns is past the limit of {} steps", limits::FACT_STEPS)))
            }
            false => Ok(facts),
        }
    }
}

struct Analysis<'a> {
    subject: &'a Subject<'a>,
    readings: &'a Readings,
    upstream: &'a Upstream<'a>,
    queries: &'a ByMode<Query<'a>>,
    differences: Differences,
    conditions: Vec<Sorted>,
    strategy: Strategy,
    key: Vec<KeyPart>,
}

/// What is known of the rows of a key.
struct Keys {
    terms: Vec<Term>,
    keyed: ByMode<Option<Keyed>>,
    has_test: bool,
    grain: Fact,
}

impl<'a> Analysis<'a> {
    fn query(&self) -> &'a Query<'a> {
        &self.queries.incremental
    }

    /// The key, if the strategy may match on it.
    fn used_key(&self) -> &[KeyPart] {
        if self.strategy.uses_key() || matches!(self.strategy, Strategy::Custom(_)) { &self.key } else { &[] }
    }

    fn setting<'s>(&'s self, terms: &'s [Term], sink: &'s Sink) -> Setting<'s> {
        let Self { subject, upstream, readings, conditions, .. } = self;
        Setting {
            subject,
            query: self.query(),
            upstream,
            reading: &readings.incremental,
            conditions,
            key: self.used_key(),
            terms,
            sink,
        }
    }

    /// Whether the modes differ only in conditions that cannot change which values are unique or NULL.
    fn has_same_rows(&self) -> bool {
        let Differences { only_full, other, .. } = &self.differences;
        other.is_none()
            && only_full.iter().all(|condition| {
                crate::properties::bounds::lower_bound(&self.queries.full, condition.term)
                    .is_some_and(|test| !test.is_exact)
            })
            && self
                .conditions
                .iter()
                .all(|sorted| sorted.is_shared || !sorted.has_other && sorted.tests.iter().all(|test| !test.is_exact))
    }

    fn keys(&self, replaces: &Fact) -> Keys {
        let (subject, query, key) = (self.subject, self.query(), self.used_key());
        let terms = key::terms(key, query);
        if key.is_empty() {
            return Keys {
                terms,
                keyed: ByMode::default(),
                has_test: false,
                grain: Fact::contradicted(replaces.evidence.clone()),
            };
        }
        let is_settled = keys::settled_by(query, &terms);
        let tested =
            grain::by_tests(subject.declared, subject.config, &|column| query.column(*column).is_some_and(&is_settled));
        let keyed = |query: &Query| names::without_dependents(keys::keyed(query, &key::terms(key, query)));
        let incremental = keyed(query);
        let full =
            if self.has_same_rows() { incremental.clone() } else { Keyed { at: None, ..keyed(&self.queries.full) } };
        let rereads = self
            .conditions
            .iter()
            .filter(|sorted| sorted.is_filter())
            .all(|sorted| sorted.tests.iter().any(|test| test.bound.looks_back()))
            && self
                .conditions
                .iter()
                .all(|sorted| sorted.not_loaded.is_none() && (sorted.is_filter() || !sorted.has_other))
            && self.differences.other.is_none();
        let worse = if full.rows < incremental.rows { &full } else { &incremental };
        let question = grain::Question {
            subject,
            query,
            upstream: self.upstream,
            key,
            terms: &terms,
            keyed: worse,
            tested: tested.as_ref(),
            rereads,
        };
        let grain = subject.asserted(Assertion::KeyIsGrain, subject.audited_grain(key, worse, grain::grain(&question)));
        drop(is_settled);
        Keys {
            terms,
            keyed: ByMode { full: Some(full), incremental: Some(incremental) },
            has_test: tested.is_some_and(|tested| tested.is_one()),
            grain,
        }
    }

    /// The filters, and what happens to the output that they were judged for.
    fn filters(&self, keys: &Keys, order: &VersionOrder) -> (Vec<Filter>, Sink) {
        let query = self.query();
        let by_key = || {
            self.key
                .iter()
                .flat_map(|part| part.columns.iter().filter_map(|column| Some((query.column(*column)?, part.unit))))
                .collect()
        };
        let replaced: Vec<(Term, Unit)> = match self.strategy {
            Strategy::InsertOverwrite => strategy::partitions(self.subject, query),
            Strategy::DeleteInsert if !keys.grain.holds() => by_key(),
            _ => Vec::new(),
        };
        if !replaced.is_empty() || self.strategy == Strategy::InsertOverwrite {
            let sink = Sink::Replaces(replaced);
            let filters = filters::filters(&self.setting(&keys.terms, &sink));
            // A key that may be the grain is taken for a group's only where the filter already reads whole groups.
            let is_whole = |Filter { groups, comparisons, .. }: &Filter| {
                groups.entity.is_none()
                    && groups.fact.holds()
                    && comparisons.iter().all(|test| test.is_aligned(groups.unit))
            };
            if keys.grain.is_contradicted() || filters.iter().all(is_whole) {
                return (filters, sink);
            }
        }
        let has_versions =
            keys.keyed.incremental.as_ref().is_some_and(|keyed| !keyed.is_one() && !keyed.inputs.is_empty());
        let sink = match has_versions && !keys.grain.is_contradicted() {
            true => Sink::KeepsLatest {
                key: keys.terms.clone(),
                order: order.columns.first().and_then(|(name, _)| query.column(*name)),
            },
            false => Sink::None,
        };
        (filters::filters(&self.setting(&keys.terms, &sink)), sink)
    }

    /// Whether the filters that would be widened, and the conditions that would stay, each leave whole groups.
    fn window(&self, setting: &Setting, filters: &[Filter]) -> Fact {
        let (query, all) = (self.query(), &self.conditions);
        let has_watermark = filters.iter().any(Filter::has_watermark);
        let widened = filters
            .iter()
            .filter(|filter| filter.has_watermark() || !has_watermark)
            .map(|filter| filter.groups.fact.clone());
        let stays = |sorted: &&Sorted| match sorted.is_filter() {
            true => has_watermark && !sorted.has_maximum(),
            false => {
                !sorted.is_null_guard()
                    && !filters::is_upper_end(query, sorted, all)
                    && !conditions::is_lookup(query, sorted, all)
            }
        };
        // The left side of a join must read no row whose partner the right side leaves out.
        let outrun = filters.iter().filter(|outer| outer.groups.follows_sibling).find(|outer| {
            let differs = |test: &Comparison| {
                outer.maxima().any(|own| (own.is_on_arrival, own.unit) != (test.is_on_arrival, test.unit))
            };
            filters.iter().any(|other| {
                other.groups.entity.is_some()
                    || !outer.groups.unit.covers(other.groups.unit)
                    || other.maxima().any(differs)
            })
        });
        let outrun = outrun.map(|filter| Fact::contradicted(Evidence::FilteredOuterSide).at(filter.span));
        let others = all.iter().filter(stays).filter_map(|sorted| filters::second_filter(setting, sorted));
        self.subject.asserted(
            Assertion::WindowHoldsGroups,
            widened.chain(outrun).chain(others).reduce(Fact::and).unwrap_or(Fact::proved(Evidence::RowByRow)),
        )
    }

    /// An appending model that leaves out the rows which it has adds none twice.
    fn guarded(&self) -> Option<Fact> {
        let (query, plan) = (self.query(), self.query().plan);
        let sorted = self.conditions.iter().find(|sorted| {
            sorted.tests.is_empty()
                && !sorted.has_other
                && sorted.not_loaded.as_ref().is_some_and(|guard| !guard.compares_more)
        })?;
        let guard = sorted.not_loaded.as_ref()?;
        let covers_all_rows = plan.above(sorted.condition.node).all(|node| {
            !matches!(plan.rel(node), Rel::Union { .. } | Rel::Opaque { .. })
                && plan.node(node).parent.is_none_or(|parent| !plan.node(parent).subqueries.contains(&node))
        });
        let is_stored = guard.terms.iter().all(|term| {
            watermark::carrier(query, None, *term).is_some()
                && crate::properties::volatility::volatility(query, *term) == Volatility::Steady
        });
        let nulls = guard
            .terms
            .iter()
            .filter(|_| !guard.rejects_nulls)
            .map(|term| nullability::never_null(query, *term))
            .find(|fact| !fact.is_proved());
        let names = guard.terms.iter().map(|term| plan.quote_term(*term)).collect::<Vec<_>>().join(", ");
        let fact = nulls.map_or(Fact::proved(Evidence::SkipsLoaded(names)), |fact| {
            self.subject.asserted(Assertion::KeysNotNull, Fact::unknown(fact.evidence))
        });
        (self.strategy == Strategy::Append && covers_all_rows && is_stored).then(|| fact.at(sorted.condition.span))
    }

    fn facts(self) -> Facts {
        let Self { subject, upstream, readings, queries, .. } = self;
        let (query, key, conditions) = (self.query(), self.used_key(), &self.conditions);
        let reads_itself = queries.full.plan.scans().any(|(_, table)| *table == Relation::This)
            && !std::ptr::eq(queries.full.plan, query.plan);
        let own_use = conditions::other_own_use(query, conditions).map(Some).or(reads_itself.then_some(None));
        let own_use = own_use.map(|span| Fact::contradicted(Evidence::ReadsItself).at(span));
        let is_restricted = !conditions.is_empty() || self.differences.other.is_some() || own_use.is_some();

        let (replaces, key_fault) = strategy::replaces(subject, &self.key, query, is_restricted);
        let (replaces, key_fault) = match self.guarded() {
            Some(guarded) => (guarded, None),
            None if replaces.is_contradicted() && !matches!(key_fault, Some(KeyFault::AdapterAppends)) => {
                (replaces, key_fault)
            }
            None => (subject.asserted(Assertion::RereadsReplace, replaces), key_fault),
        };
        let key_fault = key_fault.filter(|_| !replaces.is_proved());
        let keys = self.keys(&replaces);
        let worse = keys.keyed.both().into_iter().flatten().min_by_key(|keyed| keyed.rows);
        let repeats = worse.and_then(|keyed| Repeats::of(keyed, query));
        let order = match repeats {
            Some(Repeats::Versions(_)) => {
                order::version_order(subject, query, upstream, &readings.incremental, conditions, &keys.terms)
            }
            _ => VersionOrder::default(),
        };
        let (mut filters, sink) = self.filters(&keys, &order);
        let (setting, replaces_groups) = (self.setting(&keys.terms, &sink), matches!(sink, Sink::Replaces(_)));
        let modes_differ = filters::mode_differences(queries, &self.differences, conditions, &mut filters);
        let may_widen = filters
            .iter()
            .any(|filter| filter.has_watermark() || filter.follows_clock() && subject.config.predicates().is_empty());
        let is_aggregated = worse.is_some_and(|keyed| keyed.is_aggregated);
        let periods = (may_widen && !replaces_groups && (self.strategy.uses_key() || replaces.is_contradicted()))
            .then(|| periods::periods(&setting, &self.strategy, &filters, is_aggregated))
            .flatten();

        for filter in &mut filters {
            filter.groups.unit =
                periods.as_ref().map_or(filter.groups.unit, |periods| periods.unit.max(filter.groups.unit));
        }

        let never_null = key::never_null(subject, key, query);
        // Only the dedup of a lone key asks about the full refresh.
        let in_full = if key.len() == 1 { key::never_null(subject, key, &queries.full) } else { never_null.clone() };
        let may_rekey = key.len() > 1 && !never_null.iter().all(Fact::is_proved);
        let key_names: Vec<Name> = key.iter().flat_map(|part| part.columns.clone()).collect();
        let carried = filters.iter().flat_map(|filter| {
            filter.comparisons.iter().filter_map(|test| test.in_output.as_ref()).chain(&filter.groups.superseded_by)
        });
        let wanted: Vec<Name> =
            key_names.iter().chain(order.columns.iter().chain(carried).map(|(name, _)| name)).copied().collect();
        let describe = |query, reading| output::output(subject, query, upstream, reading, &wanted, &key_names);
        let output = ByMode {
            full: describe(&queries.full, &readings.full),
            incremental: describe(query, &readings.incremental),
        };
        let (reread, stamps) = output::reread(subject, query, &output.incremental, &self.strategy);
        let side_effect =
            hooks::side_effect(subject, &self.key, query, upstream, &readings.incremental.evaluation.queries);
        let predicate = subject
            .config
            .predicates()
            .first()
            .map(|predicate| Fact::contradicted(Evidence::Predicate(crate::jinja::shorten(predicate))));
        let limit = strategy::limit(subject);
        let hidden = self.strategy.uses_key().then(|| predicates::hidden_copies(&setting, is_restricted)).flatten();
        let absent = filters.iter().flat_map(Filter::maxima).find_map(|test| {
            Some((test.bound.max().filter(|max| query.column(max.stored).is_none())?.stored, test.bound_span))
        });
        let vouched = |objection| subject.unless_asserted(Assertion::WindowHoldsGroups, objection);
        Facts {
            merge_limit: subject.unless_asserted(Assertion::RereadsReplace, limit.clone().or(predicate)),
            hidden_copies: subject
                .unless_asserted(Assertion::RereadsReplace, hidden.into_iter().chain(limit).reduce(Fact::and)),
            matches_nulls: subject.config.matches_nulls(subject.model),
            reads_own_key: readings
                .both()
                .iter()
                .any(|reading| reading.evaluation.config_keys_read.iter().any(|key| key == "unique_key")),
            unique: keys.keyed.map(|keyed| {
                let by_engine =
                    strategy::merges_by_engine(subject).then(|| Evidence::EngineKey(keys::listed(&key_names)));
                keyed.as_ref().filter(|keyed| keyed.is_one()).map(|keyed| keyed.evidence.clone()).or(by_engine)
            }),
            has_uniqueness_test: keys.has_test,
            hashed_parts: if may_rekey { key::hashed_parts(key, &never_null, query) } else { vec![false; key.len()] },
            surrogate: may_rekey.then(|| key::existing_surrogate(&keys.terms, query)).flatten(),
            inexact_hash: may_rekey.then(|| hashing::inexact_hash(subject, key, query, upstream)).flatten(),
            aggregated_part: filters
                .iter()
                .any(|filter| may_widen && filter.groups.combines_rows)
                .then(|| key::aggregated_part(key, query))
                .flatten(),
            never_null: ByMode {
                full: in_full.into_iter().map(|fact| fact.at(None)).collect(),
                incremental: never_null,
            },
            unread_filter: filters::unread(&setting).or_else(|| revisions::unseen(&setting, &filters)),
            odd_filter: conditions
                .iter()
                .find(|sorted| conditions::is_odd_filter(query, sorted))
                .map(|sorted| sorted.condition.span),
            not_stored: absent.map(|(column, span)| Fact::contradicted(Evidence::NotStored(column)).at(span)),
            skips_loaded: conditions.iter().any(|sorted| sorted.not_loaded.is_some()),
            guards_null_keys: conditions.iter().any(|sorted| sorted.guards_nulls),
            own_use: vouched(own_use),
            cleanup: side_effect
                .as_ref()
                .filter(|fact| matches!(fact.evidence, Evidence::Writes(_)))
                .and_then(|_| hooks::cleanup(subject)),
            side_effect: vouched(side_effect),
            modes_differ: vouched(modes_differ),
            window: self.window(&setting, &filters),
            history: subject.unless_asserted(
                Assertion::RereadIsHarmless,
                may_widen.then(|| history::objection(&setting, &filters, replaces_groups)).flatten(),
            ),
            displacement: vouched(may_widen.then(|| revisions::displacement(&setting)).flatten()),
            narrowing: if may_widen { narrowing::narrowing(&setting) } else { Narrowing::default() },
            batches: (self.strategy == Strategy::Microbatch)
                .then(|| batches::batches(subject, query, upstream, &readings.incremental))
                .flatten(),
            unstable_choice: choice::choices(query)
                .find(|choice| matches!(choice, Choice::Ranking(_) | Choice::Limit(_))),
            updates: changes::updates(query, conditions).filter(|_| !key.is_empty() || replaces_groups),
            deletes: (!key.is_empty())
                .then(|| changes::deletes(query, &keys.terms, conditions, is_restricted, replaces_groups))
                .flatten(),
            gives_no_rows: keys::gives_no_rows(query, query.plan.root()),
            grain: keys.grain.clone(),
            strategy: self.strategy.clone(),
            key: self.key.clone(),
            replaces,
            key_fault,
            replaces_groups,
            repeats,
            periods,
            order,
            is_restricted,
            reread,
            stamps,
            output,
            filters,
        }
    }
}

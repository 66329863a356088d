//! Derives the facts about a model from its two evaluations.
//!
//! Each query becomes a [`flow::Flow`], a graph of row sets. Questions about a column are answered by walking down it,
//! into upstream models where need be; questions about a filter, by walking up. The answers hold no part of the tree,
//! only spans, so later stages never walk one.

mod columns;
mod conditions;
mod downstream;
mod evidence;
mod filters;
mod flow;
mod functions;
mod groups;
mod key;
mod known;
mod lineage;
mod modes;
mod naming;
mod nullability;
mod order;
mod output;
mod reading;
mod side_effects;
mod time;
mod types;
mod uniqueness;
mod upstream;
mod volatility;
mod watermark;
mod window;

pub use downstream::Breakage;
pub use evidence::{Evidence, Fact, Verdict};
pub use filters::{Comparison, Entity, Filter, Ties};
pub use flow::shorten;
pub use groups::CrossingKind;
pub use key::KeyPart;
pub use order::{Basis, VersionOrder};
pub use output::{Column, FinalSelect, Inside, Output};
pub use reading::{Problem, Reading, Readings};
pub use time::{Shift, Step, Unit};
pub use types::Type;
pub use uniqueness::Vouched;
pub use upstream::Upstream;
pub use volatility::Volatility;
pub use watermark::{Base, Bound, Max, Place};

use crate::model::{Config, Model, Placeholder, Strategy};
use crate::project::{Assertion, Declared, ModelSettings, yaml};
use crate::sql::{Kind, Name, Span};
use columns::Slot;
use conditions::Alternatives;
use flow::Flow;
use groups::Sink;
use modes::Condition;
use uniqueness::Uniqueness;

/// A model, with all that is said about it outside its SQL.
#[derive(Clone, Copy)]
pub struct Subject<'p> {
    pub model: Model<'p>,
    pub config: &'p Config,
    pub declared: Option<&'p Declared>,
    pub settings: &'p ModelSettings,
}

/// A value for the full refresh and one for the incremental run.
#[derive(Clone, Debug, Default)]
pub struct ByMode<T> {
    pub full: T,
    pub incremental: T,
}

impl<T> ByMode<T> {
    pub fn both(&self) -> [&T; 2] {
        [&self.full, &self.incremental]
    }

    pub fn map<'s, U>(&'s self, mut each: impl FnMut(&'s T) -> U) -> ByMode<U> {
        ByMode { full: each(&self.full), incremental: each(&self.incremental) }
    }
}

#[derive(Clone, Debug)]
pub struct Facts {
    pub strategy: Strategy,
    pub key: Vec<KeyPart>,
    /// Re-read rows replace their copies.
    pub replaces: Fact,
    /// What may hide a re-read row's copy from the merge.
    pub merge_limit: Option<Fact>,
    /// A predicate on the merge's target that reaches back from the clock, and by how many seconds.
    pub predicate_window: Option<(String, i64)>,
    pub reads_own_key: bool,
    pub grain: Fact,
    /// Why the query cannot give two rows of one key, if it cannot.
    pub unique: ByMode<Option<Evidence>>,
    pub has_uniqueness_test: bool,
    /// For each part of the key.
    pub never_null: ByMode<Vec<Fact>>,
    /// Which parts of the key another part is a NULL-proof hash of.
    pub hashed_parts: Vec<bool>,
    /// An output column that is such a hash of the whole key.
    pub surrogate: Option<Name>,
    pub matches_nulls: bool,
    pub order: VersionOrder,
    pub filters: Vec<Filter>,
    /// The filters were judged for a strategy that replaces groups of rows.
    pub replaces_groups: bool,
    /// A condition that compares with the table's maximum in a way that is not understood.
    pub odd_filter: Option<Span>,
    /// An incremental run reads fewer rows than a full refresh, in any way.
    pub is_restricted: bool,
    /// It leaves out rows that its table has.
    pub skips_loaded: bool,
    pub own_use: Option<Fact>,
    pub side_effect: Option<Fact>,
    pub modes_differ: Option<Fact>,
    /// The window holds whole groups.
    pub window: Fact,
    /// Re-reading is harmless.
    pub reread: Fact,
    /// The output columns that a re-read row would get a new value in.
    pub stamps: Vec<Name>,
    pub output: ByMode<Output>,
}

impl Facts {
    pub fn watermarks(&self) -> impl Iterator<Item = &Filter> {
        self.filters.iter().filter(|filter| filter.has_watermark())
    }

    pub fn maxima(&self) -> impl Iterator<Item = &Comparison> {
        self.filters.iter().flat_map(Filter::maxima)
    }

    /// The watermark is a time.
    pub fn is_time(&self) -> Option<Fact> {
        self.maxima().map(|comparison| comparison.is_time.clone()).reduce(Fact::and)
    }

    /// A uniqueness test would show duplicates, and no watermark hides them from it.
    pub fn is_watched(&self) -> bool {
        self.has_uniqueness_test && self.watermarks().next().is_none()
    }

    pub fn is_unique(&self) -> bool {
        self.unique.both().iter().all(|unique| unique.is_some())
    }
}

impl Subject<'_> {
    /// An assertion settles what is unknown. Made of one model, it also outranks the evidence against.
    fn asserted(&self, assertion: Assertion, fact: Fact) -> Fact {
        match self.settings.assertions.get(&assertion) {
            Some((false, _)) => Fact::contradicted(Evidence::Denied(assertion.key())),
            Some((true, of_one_model)) if !fact.is_proved() && (*of_one_model || !fact.is_contradicted()) => {
                Fact::proved(Evidence::Asserted(assertion.key()))
            }
            _ => fact,
        }
    }

    pub fn analyse(&self, readings: &Readings, upstream: &Upstream) -> Result<Facts, Problem> {
        let own_name = Name::new(&self.config.table_name(self.model));
        let flows =
            readings.map(|reading| Flow::new(&reading.evaluation.sql.string, &reading.statement, &own_name, upstream));
        let (flow, queries) = (&flows.incremental, &readings.incremental.evaluation.queries[..]);
        let strategy = self.config.strategy(self.model);
        let key: Vec<KeyPart> = self.config.unique_key().iter().map(|part| KeyPart::parse(part, flow)).collect();
        let used_key = if strategy.uses_key() || matches!(strategy, Strategy::Custom(_)) { &key[..] } else { &[] };
        let replaces = match self.rereads_replace(&key, flow) {
            fact if fact.is_contradicted() && !matches!(fact.evidence, Evidence::AdapterIgnoresKey(_)) => fact,
            fact => self.asserted(Assertion::RereadsReplace, fact),
        };
        let merge_limit = self
            .merge_sees_window()
            .map(|fact| self.asserted(Assertion::RereadsReplace, fact))
            .filter(|fact| !fact.is_proved());

        let columns = key::key_columns(used_key, flow);
        let slots: Vec<Slot> = columns.iter().cloned().map(Slot::Name).collect();
        let by_query = flows
            .map(|flow| if used_key.is_empty() { Uniqueness::Unknown } else { flow.uniqueness(flow.root, &slots) });
        let tested = self.tested_uniqueness(&columns, flow);
        let grain = match used_key {
            [] => Fact::contradicted(replaces.evidence.clone()),
            _ => {
                let judge = |by_query, flow| self.grain(&key, &tested, by_query, flow);
                self.asserted(
                    Assertion::KeyIsGrain,
                    judge(&by_query.incremental, flow).and(judge(&by_query.full, &flows.full)),
                )
            }
        };
        let unique = by_query.map(|found| {
            if let Uniqueness::Unique(Vouched::Built, evidence) = found { Some(evidence.clone()) } else { None }
        });
        let mut never_null = flows.map(|flow| {
            self.key_never_null(used_key, flow)
                .into_iter()
                .map(|fact| self.asserted(Assertion::KeysNotNull, fact))
                .collect::<Vec<_>>()
        });
        never_null.full.iter_mut().for_each(|fact| fact.at = None);

        let differences = modes::differences(&flows.full, flow);
        let conditions = self.conditions(flow, &differences.only_incremental, queries);
        readings.incremental.check_conditions(
            &differences.only_incremental.iter().map(|condition| condition.expr).collect::<Vec<_>>(),
        )?;
        let order =
            if used_key.is_empty() { VersionOrder::default() } else { self.version_order(flow, &conditions, &key) };
        let is_filter = |found: &&Alternatives| found.main_tests().any(|test| !matches!(test.bound.base, Base::Fixed));
        let understood: Vec<&Alternatives> = conditions.iter().filter(is_filter).collect();
        let filters_for = |sink: &Sink| {
            understood.iter().map(|found| self.filter(flow, found, &conditions, used_key, sink)).collect::<Vec<_>>()
        };

        let replaced = match strategy {
            Strategy::InsertOverwrite => self.partitions(flow),
            _ => {
                used_key.iter().flat_map(|part| part.columns.iter().map(|column| (column.clone(), part.unit))).collect()
            }
        };
        let may_replace_groups = strategy == Strategy::InsertOverwrite && !replaced.is_empty()
            || strategy == Strategy::DeleteInsert && !grain.is_proved();
        let mut sink = if may_replace_groups { Sink::Replaces(replaced) } else { Sink::None };
        let mut filters = if may_replace_groups { filters_for(&sink) } else { Vec::new() };
        // A key that may be the grain is taken for a group's only where the filter already reads whole groups.
        let is_whole = |filter: &Filter| {
            filter.groups.entity.is_none()
                && filter.groups.fact.is_proved()
                && filter.comparisons.iter().all(|test| test.is_aligned(filter.groups.unit))
        };
        let replaces_groups = may_replace_groups && (grain.is_contradicted() || filters.iter().all(is_whole));
        if !replaces_groups {
            let is_deduplicated = !used_key.is_empty() && unique.incremental.is_none() && !grain.is_contradicted();
            sink = if is_deduplicated {
                Sink::KeepsLatest { key: columns.clone(), order: order.columns.first().map(|(name, _)| name.clone()) }
            } else {
                Sink::None
            };
            filters = filters_for(&sink);
        }

        // Jinja that asks whether a fetched maximum has a value handles the empty table itself.
        for max in filters
            .iter_mut()
            .flat_map(|filter| &mut filter.comparisons)
            .filter_map(|test| if let Base::Max(max) = &mut test.bound.base { Some(max) } else { None })
        {
            let is_it = |label: &std::rc::Rc<str>| matches!(Placeholder::of(label), Placeholder::Query { place, .. } if Some(place) == max.anchor.query);
            max.guarded |= readings.incremental.evaluation.tested.iter().any(is_it);
        }
        let modes_differ = window::mode_differences(&flows.full, flow, &differences, &understood, &mut filters);
        let side_effect = self.side_effect(&key, flow, queries);
        let accounted: Vec<Span> = conditions
            .iter()
            .filter(|found| found.maxima().next().is_some() && !found.has_other && !found.skips_loaded)
            .map(|found| found.condition.expr.span)
            .collect();
        let constants = flow
            .select(flow.root)
            .into_iter()
            .flat_map(|(select, _)| &select.items)
            .filter(|item| modes::is_run_constant(flow, item));
        let accounted: Vec<Span> = constants.map(|item| item.span).chain(accounted).collect();
        let own_use =
            flow.other_own_use(&accounted, queries).map(|span| Fact::contradicted(Evidence::ReadsItself).at(span));
        let own_use = own_use.or_else(|| {
            flows
                .full
                .live()
                .any(|(id, _)| flows.full.is_own_table(id))
                .then(|| Fact::contradicted(Evidence::ReadsItself))
        });
        let has_watermark = filters.iter().any(Filter::has_watermark);
        let is_second = |found: &&Alternatives| {
            found.maxima().next().is_none() && !found.skips_loaded && (has_watermark || !is_filter(found))
        };
        let seconds = conditions
            .iter()
            .filter(|_| !filters.is_empty())
            .filter(is_second)
            .filter_map(|found| window::second_filter(flow, found, &sink));
        let of_filters = filters
            .iter()
            .filter(|filter| filter.has_watermark() || !has_watermark)
            .map(|filter| filter.groups.fact.clone());
        let window = [&own_use, &side_effect, &modes_differ]
            .into_iter()
            .flatten()
            .cloned()
            .chain(of_filters)
            .chain(seconds)
            .reduce(Fact::and);
        let window = self.asserted(Assertion::WindowHoldsGroups, window.unwrap_or(Fact::proved(Evidence::RowByRow)));
        for comparison in filters.iter_mut().flat_map(|filter| &mut filter.comparisons) {
            comparison.is_time = self.asserted(Assertion::WatermarkIsTime, comparison.is_time.clone());
        }

        let in_output = filters.iter().flat_map(Filter::maxima).filter_map(|comparison| comparison.in_output.as_ref());
        let wanted: Vec<Name> = key
            .iter()
            .flat_map(|part| &part.columns)
            .chain(order.columns.iter().chain(in_output).map(|(name, _)| name))
            .cloned()
            .collect();
        let output = ByMode {
            full: flows.full.describe_output(&wanted, &readings.full),
            incremental: flow.describe_output(&wanted, &readings.incremental),
        };
        let (reread, stamps) = self.reread(&output.incremental, &strategy);
        let is_hashed = |part: &KeyPart| {
            used_key.iter().zip(&never_null.incremental).any(|(other, fact)| {
                fact.is_proved()
                    && other.is_column
                    && other.columns != part.columns
                    && part.columns.iter().all(|column| flow.settles(&other.columns, column))
            })
        };
        let has_nullable_part = used_key.len() > 1 && !never_null.incremental.iter().all(Fact::is_proved);
        let facts = Facts {
            hashed_parts: used_key.iter().map(|part| has_nullable_part && is_hashed(part)).collect(),
            surrogate: has_nullable_part.then(|| key::existing_surrogate(flow, &columns)).flatten(),
            predicate_window: self.predicate_window(flow),
            reads_own_key: readings
                .both()
                .iter()
                .any(|reading| reading.evaluation.config_keys_read.iter().any(|key| key == "unique_key")),
            matches_nulls: self.config.matches_nulls(self.model),
            odd_filter: conditions
                .iter()
                .filter(|found| found.tests.is_empty() && !found.skips_loaded)
                .map(|found| found.condition.expr)
                .find(|expr| is_odd_filter(flow, expr, queries))
                .map(|expr| expr.span),
            is_restricted: !differences.only_incremental.is_empty()
                || differences.other.is_some()
                || own_use.is_some()
                || !filters.is_empty(),
            skips_loaded: conditions.iter().any(|found| found.skips_loaded),
            has_uniqueness_test: tested.is_unique() || by_query.both().iter().all(|found| found.is_unique()),
            strategy,
            key,
            replaces,
            merge_limit,
            grain,
            unique,
            never_null,
            order,
            filters,
            replaces_groups,
            own_use,
            side_effect,
            modes_differ,
            window,
            reread,
            stamps,
            output,
        };
        match flows.both().iter().any(|flow| flow.is_exhausted()) {
            true => Err(Problem::new(format!(
                "following its columns takes more than the limit of {} steps, or of {} in depth",
                crate::limits::FACT_STEPS,
                crate::limits::FACT_DEPTH
            ))),
            false => Ok(facts),
        }
    }

    /// Those of the incremental run alone, and any other that compares with the table's maximum.
    fn conditions<'a>(
        &self,
        flow: &Flow<'a>,
        only_incremental: &[Condition<'a>],
        queries: &[crate::jinja::Text],
    ) -> Vec<Alternatives<'a>> {
        let reads_itself = !queries.is_empty() || flow.live().any(|(id, _)| flow.is_own_table(id));
        let all = flow.selects().filter(|_| reads_itself).flat_map(|(node, select)| {
            modes::conjuncts(select).map(move |(clause, expr)| Condition { node, clause, expr })
        });
        let others = all.filter(|condition| {
            only_incremental.binary_search_by_key(&condition.expr.span, |known| known.expr.span).is_err()
        });
        let others = others
            .map(|condition| flow.alternatives(condition, queries))
            .filter(|found| found.maxima().next().is_some() || found.skips_loaded);
        let mut found: Vec<_> =
            only_incremental.iter().map(|condition| flow.alternatives(*condition, queries)).chain(others).collect();
        found.sort_by_key(|found| found.condition.expr.span);
        found
    }

    /// The partition columns, each with the unit that a partition spans.
    fn partitions(&self, flow: &Flow) -> Vec<(Name, Unit)> {
        let one = |(written, granularity): (String, Option<String>)| {
            let part = KeyPart::parse(&written, flow);
            // A range of numbers is no unit of time, and no filter is aligned to it.
            let unit = granularity.map_or(Some(part.unit), |granularity| Unit::parse(&granularity));
            Some((part.columns.into_iter().next().filter(|_| part.is_column || part.unit > Unit::Instant)?, unit?))
        };
        self.config.partitions().into_iter().filter_map(one).collect()
    }

    fn reread(&self, output: &Output, strategy: &Strategy) -> (Fact, Vec<Name>) {
        let listed = |key: &str| yaml::strings(self.config.get(key)).into_iter().map(Name::new).collect::<Vec<_>>();
        let (updated, excluded) = (listed("merge_update_columns"), listed("merge_exclude_columns"));
        let is_updated = |name: &Name| {
            *strategy != Strategy::Merge || !excluded.contains(name) && (updated.is_empty() || updated.contains(name))
        };
        let columns = || output.columns.iter().filter(|column| is_updated(&column.name));
        let stamps: Vec<Name> =
            columns().filter(|column| column.volatility.changes()).map(|column| column.name.clone()).collect();
        let missing = columns().find_map(|column| {
            if let Volatility::Unknown(name) = &column.volatility { Some(name.clone()) } else { None }
        });
        match self.settings.assertions.get(&Assertion::RereadIsHarmless) {
            Some((true, _)) => (Fact::proved(Evidence::Asserted(Assertion::RereadIsHarmless.key())), Vec::new()),
            _ => {
                let known = Fact::proved(
                    stamps.first().map_or(Evidence::SourceAlone, |stamp| Evidence::Stamped(stamp.clone())),
                );
                (
                    self.asserted(
                        Assertion::RereadIsHarmless,
                        missing.map_or(known, |name| Fact::unknown(Evidence::MissingMacro(name))),
                    ),
                    stamps,
                )
            }
        }
    }
}

/// It compares a column with a maximum of the model's own table, and shows no sign of a lookback.
fn is_odd_filter(flow: &Flow, expr: &crate::sql::Expr, queries: &[crate::jinja::Text]) -> bool {
    let words =
        || flow.statement.tokens_in(expr.span).iter().map(|token| token.span.of(flow.text).to_ascii_lowercase());
    let is_shift = |word: String| word == "-" || word == "interval" || word.contains("add") || word.contains("sub");
    let is_own_maximum = |hole| match hole {
        Placeholder::Query { place, .. } => queries.get(place).is_some_and(|query| {
            Placeholder::all_in(&query.string).any(|hole| hole == Placeholder::This)
                && query.string.to_ascii_lowercase().contains("max(")
                && !query
                    .string
                    .to_ascii_lowercase()
                    .split(|c: char| !c.is_alphanumeric() && c != '-')
                    .any(|word| is_shift(word.to_owned()))
        }),
        _ => hole == Placeholder::This && words().any(|word| word == "max"),
    };
    Placeholder::all_in(expr.span.of(flow.text)).any(is_own_maximum)
        && expr.any(|part| matches!(part.kind, Kind::Column { .. }))
        && !matches!(expr.kind, Kind::In)
        && !words().any(is_shift)
}

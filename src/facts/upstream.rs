//! What is known of the tables that a model reads. Each upstream model is evaluated on demand, once, and each answer kept.

use super::history::Cutoff;
use super::summary::{self, Summary};
use super::{grain, names};
use crate::jinja::named_argument;
use crate::limits;
use crate::model::{Config, Model, Relation};
use crate::project::{Declared, ModelId, Project, Warehouse, yaml};
use crate::properties::keys::{self, Keyed, Rows};
use crate::properties::types::{self, Typed};
use crate::properties::volatility::{self, Volatility};
use crate::properties::{Evidence, Fact, Query, Tables, lineage, nullability};
use crate::relational::{Inputs, Op, Presence, Rel, Source, Term, Type, Unit};
use crate::sql::Name;
use rustc_hash::{FxHashMap, FxHashSet};
use std::cell::RefCell;
use std::hash::Hash;
use std::sync::{Arc, Mutex, OnceLock, PoisonError};

pub struct Upstream<'p> {
    pub project: &'p Project,
    pub warehouse: &'static Warehouse,
    /// The project's functions that the user vouches for.
    pub(super) functions: Vec<Name>,
    summaries: Vec<OnceLock<Option<Summary>>>,
    presence: Memo<(Name, Name), Presence>,
    nulls: Memo<(Name, Name), Option<Fact>>,
    types: Memo<(Name, Name), Option<Typed>>,
    volatility: Memo<(Name, Name), Volatility>,
    stamps: Memo<(Name, Name), bool>,
    keyed: Memo<(Name, Vec<Name>), Option<Keyed>>,
    periods: Memo<(Name, Name), (Unit, Option<Name>)>,
    tags: Memo<(Name, Name), Option<Name>>,
    cutoffs: Memo<Name, Option<Cutoff>>,
    joins: Memo<Name, bool>,
    vars: Memo<Name, bool>,
    uses: Memo<(Name, Name), Option<Typed>>,
    columns: Memo<Name, Arc<KnownColumns>>,
    pub(super) downstream: Memo<ModelId, Option<Arc<super::downstream::Reader>>>,
    pub(super) whole_row_readers: OnceLock<super::downstream::WholeRowReaders>,
    hooks: OnceLock<super::hooks::HookIndex>,
}

#[derive(Default)]
pub(super) struct KnownColumns {
    pub names: Vec<Name>,
    pub is_complete: bool,
}

/// The lock is not held while a value is computed, since that can ask for others.
pub(super) struct Memo<K, V>(Mutex<FxHashMap<K, V>>);

impl<K, V> Default for Memo<K, V> {
    fn default() -> Self {
        Self(Mutex::default())
    }
}

impl<K: Eq + Hash, V: Clone> Memo<K, V> {
    pub fn get(&self, key: K, compute: impl FnOnce() -> V) -> V {
        let lock = || self.0.lock().unwrap_or_else(PoisonError::into_inner);
        let known = lock().get(&key).cloned();
        known.unwrap_or_else(|| {
            let value = compute();
            lock().insert(key, value.clone());
            value
        })
    }
}

thread_local! {
    /// The models that a question is passing through, so that a cycle of refs ends.
    static ASKED: RefCell<FxHashSet<ModelId>> = RefCell::default();
}

struct Asking(ModelId);

impl Drop for Asking {
    fn drop(&mut self) {
        ASKED.with_borrow_mut(|asked| asked.remove(&self.0));
    }
}

fn name_of(table: &Relation) -> Option<Name> {
    if let Relation::Ref(name) | Relation::Source(name) = table { Some(*name) } else { None }
}

impl<'p> Upstream<'p> {
    pub fn new(project: &'p Project, warehouse: &'static Warehouse, functions: &[String]) -> Self {
        let (presence, nulls, types, volatility, stamps, keyed, periods, tags, cutoffs, joins, columns) =
            Default::default();
        let (vars, uses, downstream, whole_row_readers, hooks) = Default::default();
        Self {
            project,
            warehouse,
            functions: functions.iter().map(|name| Name::new(name.rsplit('.').next().unwrap_or(name))).collect(),
            summaries: project.model_ids().map(|_| OnceLock::new()).collect(),
            presence,
            nulls,
            types,
            volatility,
            stamps,
            keyed,
            periods,
            tags,
            cutoffs,
            joins,
            vars,
            uses,
            columns,
            downstream,
            whole_row_readers,
            hooks,
        }
    }

    pub(super) fn summary_of(&self, id: ModelId) -> Option<&Summary> {
        self.summaries[id.0].get_or_init(|| Summary::of(Model::new(self.project, id, self.warehouse))).as_ref()
    }

    pub(super) fn summary(&self, table: &Relation) -> Option<&Summary> {
        let Relation::Ref(name) = table else { return None };
        self.summary_of(self.project.model_named(name)?)
    }

    pub(super) fn config(&self, table: &Relation) -> Option<&Config> {
        Some(&self.summary(table)?.config)
    }

    fn ask_model<T>(&self, summary: &Summary, ask: impl FnOnce(&Query, &Summary) -> T) -> Option<T> {
        let is_new = ASKED.with_borrow_mut(|asked| asked.len() < limits::MODEL_DEPTH && asked.insert(summary.id));
        let _asking = is_new.then(|| Asking(summary.id))?;
        let query = Query::new(summary.plan(self)?, self, self.warehouse);
        Some(ask(&query, summary)).filter(|_| !query.is_exhausted())
    }

    fn ask<T>(&self, table: &Relation, ask: impl FnOnce(&Query, &Summary) -> T) -> Option<T> {
        self.ask_model(self.summary(table)?, ask)
    }

    fn ask_column<T>(&self, table: &Relation, column: Name, ask: impl FnOnce(&Query, Term) -> T) -> Option<T> {
        self.ask(table, |query, _| Some(ask(query, query.column(column)?)))?
    }

    pub(super) fn declared(&self, table: &Relation) -> Option<&'p Declared> {
        match table {
            Relation::Ref(name) => self.project.properties.of_model(name).ok()?,
            Relation::Source(name) => self.project.properties.of_source(name),
            Relation::This | Relation::Other(_) => None,
        }
    }

    /// By `catalog.json`, or else by its YAML entry, or else by an audit.
    pub(super) fn declared_type(&self, table: Name, declared: Option<&Declared>, column: Name) -> Option<Typed> {
        let Some(written) = self.project.catalog.column_type(&table, &column).or_else(|| declared?.data_type(&column))
        else {
            return Some(super::observed::typed(column, self.project.observations.input_type(table, column)?));
        };
        Some(Typed { kind: Type::named(written), evidence: Evidence::DeclaredType(column, written.to_owned()) })
    }

    /// A sign that a source's column is a number or text, in its freshness check or in another model that reads it.
    pub(super) fn other_use(&self, table: &Relation, column: Name) -> Option<Typed> {
        let Relation::Source(name) = table else { return None };
        self.uses.get((*name, column), || self.use_of_source(table, column))
    }

    fn use_of_source(&self, table: &Relation, column: Name) -> Option<Typed> {
        const MOST_READERS: usize = 20;
        let in_plan = |query: &Query| {
            let is_its_scan = |(_, node): (_, &crate::relational::Node)| match &node.rel {
                Rel::Scan { relation, source } if relation == table => {
                    Some(query.plan.value(Term::Column(*source, column)))
                }
                _ => None,
            };
            let values: Vec<_> = query.plan.nodes().filter_map(is_its_scan).collect();
            types::other_use(query, &|value| values.contains(&value))
        };
        let in_freshness = || {
            let field = self.declared(table)?.loaded_at_field.as_ref()?;
            let plan = super::key::lowered(
                &format!("select {field} from {}", crate::jinja::hole(&format!("source:{}", name_of(table)?))),
                self.warehouse,
            )?;
            in_plan(&Query::new(&plan, &(), self.warehouse))
        };
        let readers = self.project.mentions().models_with(table.table_name()).iter().take(MOST_READERS);
        let mut readers =
            readers.filter(|id| crate::source::has_word(&self.project.model(**id).text().to_lowercase(), &column));
        in_freshness().or_else(|| {
            readers.find_map(|id| {
                let typed = self.ask_model(self.summary_of(*id)?, |query, _| in_plan(query))??;
                Some(Typed { evidence: typed.evidence.upstream(Name::new(&self.project.model(*id).name)), ..typed })
            })
        })
    }

    /// Whether a column of an upstream model is the time at which dbt built the row.
    pub(super) fn is_run_stamp(&self, table: &Relation, column: Name) -> bool {
        name_of(table).is_some_and(|name| {
            self.stamps.get((name, column), || {
                self.ask_column(table, column, |query, term| is_run_stamp(query, self, term)).unwrap_or(false)
            })
        })
    }

    /// An incremental model keeps the rows that its cutoff has passed.
    pub(super) fn cutoff(&self, table: &Relation) -> Option<Cutoff> {
        let name = name_of(table).filter(|_| self.summary(table).is_some_and(Summary::is_rebuilt))?;
        self.cutoffs.get(name, || Some(self.ask(table, |query, summary| summary.cutoff(query, self))??.upstream(name)))
    }

    /// Whether its rows get values from a second table each time that they are made.
    pub(super) fn has_joined_values(&self, table: &Relation) -> bool {
        let Some(name) = name_of(table).filter(|_| self.summary(table).is_some_and(Summary::is_rebuilt)) else {
            return false;
        };
        self.joins
            .get(name, || self.ask(table, |query, _| super::history::has_joined_values(query, self)).unwrap_or(true))
    }

    /// Whether a var may choose its rows each time that they are made.
    pub(super) fn reads_a_var(&self, table: &Relation) -> bool {
        let Some(name) = name_of(table).filter(|_| self.summary(table).is_some_and(Summary::is_rebuilt)) else {
            return false;
        };
        let in_file =
            || self.project.model_named(&name).is_some_and(|id| self.project.model(id).text().contains("var("));
        let further_up = || self.ask(table, |query, _| query.plan.scans().any(|(_, table)| self.reads_a_var(table)));
        self.vars.get(name, || in_file() || further_up().unwrap_or(true))
    }

    /// Whether its rows are the groups of an aggregate.
    pub(super) fn is_aggregated(&self, table: &Relation) -> bool {
        self.keyed(table, &[]).is_some_and(|keyed| keyed.is_aggregated)
    }

    pub(super) fn hook_index(&self) -> &super::hooks::HookIndex {
        self.hooks.get_or_init(|| super::hooks::index(self))
    }

    /// The columns of an output, with those that its star takes from an upstream model.
    pub(super) fn known_columns(&self, query: &Query) -> KnownColumns {
        let output = &query.plan.output;
        let of_table = |table: &Relation| {
            let derive = || Arc::new(self.ask(table, |query, _| self.known_columns(query)).unwrap_or_default());
            let listed = || KnownColumns {
                names: self
                    .declared(table)
                    .iter()
                    .flat_map(|declared| &declared.columns)
                    .map(|(name, _)| *name)
                    .collect(),
                is_complete: false,
            };
            match table {
                Relation::Ref(name) => self.columns.get(*name, derive),
                _ => Arc::new(listed()),
            }
        };
        let rest = output.rest.map(|rest| {
            if let Source::Table(_, table) = query.plan.source(rest) { of_table(table) } else { Arc::default() }
        });
        let starred = rest
            .iter()
            .flat_map(|rest| &rest.names)
            .filter(|name| !output.except.contains(name) && output.place(**name).is_none());
        let names = starred
            .copied()
            .chain(output.named.iter().filter(|named| !named.is_anonymous()).map(|named| named.name))
            .collect();
        KnownColumns { names, is_complete: rest.is_none_or(|rest| rest.is_complete) }
    }

    /// A snapshot has one row for each key and version.
    fn keyed_snapshot(&self, name: Name, columns: &[Name]) -> Option<Keyed> {
        let in_yaml = || {
            let mut configs = self.declared(&Relation::Ref(name))?.configs.iter();
            let config = configs.rfind(|config| config.get("strategy").is_some())?;
            Some(yaml::strings(&config["unique_key"]).join(","))
        };
        let in_sql = || {
            let starts = |block: &&str| {
                block
                    .split(['%', ' ', '\n', '\r', '-'])
                    .find(|word| !word.is_empty())
                    .is_some_and(|word| Name::new(word) == name)
            };
            let block =
                self.project.other_sql().iter().find_map(|file| file.text.split(" snapshot ").skip(1).find(starts))?;
            let block = &block[block.find("%}")? + 2..];
            Some(
                named_argument(block, "config", |name| name == "unique_key")?
                    .value
                    .of(block)
                    .replace(['[', ']', '\'', '"'], ""),
            )
        };
        let key: Vec<Name> = in_yaml()
            .or_else(in_sql)?
            .split(',')
            .flat_map(|part| super::key::columns_in(part, self.warehouse))
            .collect();
        let has = |wanted: &str| columns.iter().any(|column| &**column == wanted);
        let is_one = has("dbt_scd_id")
            || key.iter().all(|part| columns.contains(part)) && ["dbt_valid_to", "dbt_valid_from"].into_iter().any(has);
        Some(match (is_one, has("dbt_valid_to")) {
            (true, _) => Keyed::new(Rows::OneByTest, Evidence::SnapshotKey(keys::listed(&key))),
            (false, true) => Keyed::new(Rows::Finer, Evidence::KeyedOnOthers(keys::listed(&key))),
            (false, false) => Keyed::new(Rows::AsInput, Evidence::SnapshotVersions),
        })
    }
}

/// Whether a value is the time at which dbt built the row, here or upstream.
pub(super) fn is_run_stamp(query: &Query, upstream: &Upstream, term: Term) -> bool {
    let origins = lineage::through_maxima(query, lineage::origins(query, term));
    origins.iter().all(|origin| match lineage::input(query, origin.term) {
        _ if origin.unit > Unit::Second => false,
        Some((_, table, name)) => upstream.is_run_stamp(table, name),
        None => {
            let is_day = |part: Term| matches!(query.plan.scalar(part), Some(scalar) if matches!(scalar.op, Op::Clock(Unit::Day) | Op::Shift(_) | Op::RunId));
            lineage::is_constant(query, origin.term)
                && volatility::volatility(query, origin.term) == Volatility::Stamp
                && !lineage::sources(query, [origin.term]).into_iter().any(is_day)
        }
    })
}

impl Inputs for Upstream<'_> {
    fn presence(&self, table: &Relation, column: Name) -> Presence {
        let Some(name) = name_of(table) else { return Presence::Maybe };
        self.presence.get((name, column), || {
            let is_listed = || {
                self.declared(table).is_some_and(|declared| declared.columns.iter().any(|(name, _)| *name == column))
            };
            match self.ask(table, |query, _| query.plan.presence(&query.plan.output, column, self)) {
                Some(Presence::Maybe) | None if is_listed() => Presence::Yes,
                found => found.unwrap_or(Presence::Maybe),
            }
        })
    }
}

impl Tables for Upstream<'_> {
    fn keyed(&self, table: &Relation, columns: &[Name]) -> Option<Keyed> {
        let name = name_of(table)?;
        self.keyed.get((name, columns.to_vec()), || {
            let declared = self.declared(table);
            let by_tests = || grain::by_tests(declared, &Config::default(), &|column| columns.contains(column));
            let found = match self.summary(table) {
                Some(_) => {
                    self.ask(table, |query, summary| summary.keyed(query, self, declared, columns)).or_else(by_tests)
                }
                None => by_tests()
                    .filter(Keyed::is_one)
                    .or_else(|| self.keyed_snapshot(name, columns).filter(|_| matches!(table, Relation::Ref(_))))
                    .or_else(by_tests),
            };
            let mut keyed = found?;
            // Unions of unions reach the same tables along many paths.
            let mut seen = FxHashSet::default();
            keyed.inputs.retain(|input| seen.insert(input.clone()));
            Some(names::without_dependents(Keyed { evidence: keyed.evidence.upstream(name), ..keyed }))
        })
    }

    fn never_null(&self, table: &Relation, column: Name) -> Option<Fact> {
        let name = name_of(table)?;
        self.nulls.get((name, column), || {
            let tested = self
                .declared(table)
                .filter(|declared| declared.not_null.contains(&column))
                .map(|_| Fact::proved(Evidence::NotNullTest(column)));
            let derived = || {
                self.ask_column(table, column, nullability::never_null)
                    .filter(|fact| fact.is_proved() || fact.is_contradicted())
            };
            Some(tested.or_else(derived)?.upstream(name))
        })
    }

    fn type_of(&self, table: &Relation, column: Name) -> Option<Typed> {
        let name = name_of(table)?;
        self.types.get((name, column), || {
            let derived = self.ask_column(table, column, types::type_of).flatten();
            let declared = || self.declared_type(name, self.declared(table), column);
            let typed = match derived {
                Some(vague) if vague.kind == Type::Time => {
                    declared().filter(|typed| typed.kind.is_time()).unwrap_or(vague)
                }
                derived => derived.or_else(declared)?,
            };
            Some(Typed { evidence: typed.evidence.upstream(name), ..typed })
        })
    }

    fn volatility(&self, table: &Relation, column: Name) -> Volatility {
        let Relation::Ref(name) = table else { return Volatility::Steady };
        self.volatility.get((*name, column), || match self.summary(table) {
            Some(summary) if summary.is_rebuilt() => match self.ask_column(table, column, volatility::volatility) {
                Some(found) if found.changes() => found,
                // A key that is numbered anew in each run is as good as random.
                _ if self.ask_column(table, column, super::strategy::is_renumbered) == Some(true) => Volatility::Random,
                // What a table has stored does not change between two runs of its reader.
                Some(unknown) if matches!(summary.config.text("materialized"), "" | "view" | "ephemeral") => unknown,
                _ => Volatility::Steady,
            },
            _ => Volatility::Steady,
        })
    }

    fn period(&self, table: &Relation, column: Name) -> (Unit, Option<Name>) {
        let Relation::Ref(name) = table else { return (Unit::Instant, None) };
        self.periods.get((*name, column), || {
            self.ask(table, |query, _| summary::period(query, column)).flatten().unwrap_or((Unit::Instant, None))
        })
    }

    fn tag(&self, table: &Relation, column: Name) -> Option<Name> {
        let Relation::Ref(name) = table else { return None };
        self.tags.get((*name, column), || self.ask_column(table, column, lineage::tag)?)
    }
}

impl Upstream<'_> {
    /// Where a column of an upstream model comes from, if it is a copy of one input's column.
    pub(super) fn copied_from(&self, table: &Relation, column: Name) -> Option<Option<(Relation, Name)>> {
        self.ask_column(table, column, |query, term| {
            lineage::input(query, term).map(|(_, table, name)| (table.clone(), name))
        })
    }

    /// A sign against a time, in the model that makes a column.
    pub(super) fn use_in(&self, table: &Relation, column: Name) -> Option<Typed> {
        self.ask_column(table, column, |query, term| types::other_use(query, &|value| value == query.plan.value(term)))?
    }

    /// Whether an upstream model computes a column in a way that has no known type.
    pub(super) fn is_computed(&self, table: &Relation, column: Name) -> bool {
        let is_made = |query: &Query, term| {
            lineage::origins(query, term)
                .iter()
                .any(|origin| query.plan.scalar(origin.term).is_some_and(|scalar| scalar.role().is_none()))
        };
        self.ask_column(table, column, is_made) == Some(true)
    }
}

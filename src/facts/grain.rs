//! Whether the key names one row. What the SQL shows outranks a test, and a test outranks a name.

use super::key::KeyPart;
use super::upstream::KnownColumns;
use super::{Subject, Upstream, names};
use crate::model::{Config, Strategy};
use crate::project::{Declared, yaml};
use crate::properties::keys::{self, Keyed, Rows};
use crate::properties::{Evidence, Fact, Query, lineage};
use crate::relational::{Definition, Role, Term, Unit};
use crate::sql::{Name, Span};

/// How a query can give several rows of one key.
#[derive(Clone, Debug)]
pub enum Repeats {
    /// Its input may have copies or versions of a row, which is what a dedup is for.
    Versions(Evidence),
    /// The SQL makes several. With the output columns that tell them apart, if it has them.
    BySql { evidence: Evidence, at: Option<Span>, missing: Vec<Name> },
    /// A step may.
    Maybe,
}

impl Repeats {
    pub(super) fn of(keyed: &Keyed, query: &Query) -> Option<Self> {
        Some(match keyed.rows {
            Rows::One | Rows::OneByTest | Rows::OneByConfig => return None,
            Rows::Several => {
                let is_output = |name: &Name| {
                    query.plan.presence(&query.plan.output, *name, query.tables) == crate::relational::Presence::Yes
                };
                let missing = if keyed.missing.iter().all(is_output) { keyed.missing.clone() } else { Vec::new() };
                Self::BySql { evidence: keyed.evidence.clone(), at: keyed.at, missing }
            }
            Rows::Grouped => Self::Maybe,
            Rows::Finer | Rows::Doubtful | Rows::AsInput => match keyed.inputs.last() {
                Some((table, _)) => Self::Versions(Evidence::MayRepeat(table.to_string())),
                None => Self::Maybe,
            },
        })
    }
}

/// What a relation's tests and indexes say of some columns. `is_settled` says which columns those settle.
pub(super) fn by_tests(
    declared: Option<&Declared>,
    config: &Config,
    is_settled: &dyn Fn(&Name) -> bool,
) -> Option<Keyed> {
    let (sure, lenient) = declared.map_or((&[][..], &[][..]), |declared| (&declared.unique, &declared.mostly_unique));
    let covers = |columns: &&Vec<Name>| columns.iter().all(is_settled);
    if let Some(columns) = sure.iter().find(covers) {
        return Some(Keyed::new(Rows::OneByTest, Evidence::UniqueTest(keys::listed(columns))));
    }
    // An index is no proof, since dbt adds it only when it builds the table anew.
    let indexes = yaml::list(config.get("indexes")).iter().filter(|index| yaml::is_true(&index["unique"]));
    let indexes: Vec<Vec<Name>> =
        indexes.map(|index| yaml::strings(&index["columns"]).into_iter().map(Name::new).collect()).collect();
    if lenient.iter().chain(&indexes).any(|columns| covers(&columns)) {
        return None;
    }
    let (columns, evidence): (_, fn(String) -> Evidence) = match sure.iter().chain(lenient).next() {
        Some(columns) => (columns, Evidence::UniqueOnOthers),
        None => (indexes.first()?, Evidence::IndexOnOthers),
    };
    let missing = columns.iter().copied().filter(|column| !is_settled(column)).collect();
    Some(Keyed { missing, ..Keyed::new(Rows::Finer, evidence(keys::listed(columns))) })
}

pub(super) struct Question<'q> {
    pub subject: &'q Subject<'q>,
    pub query: &'q Query<'q>,
    pub upstream: &'q Upstream<'q>,
    pub key: &'q [KeyPart],
    pub terms: &'q [Term],
    pub keyed: &'q Keyed,
    pub tested: Option<&'q Keyed>,
    /// Each run reads a stretch of rows that the table has.
    pub rereads: bool,
}

pub(super) fn grain(question: &Question) -> Fact {
    let Question { subject, keyed, tested, .. } = question;
    let of = |keyed: &Keyed, fact: fn(Evidence) -> Fact| fact(keyed.evidence.clone()).at(keyed.at);
    let (model, config) = (subject.model, subject.config);
    let is_merge = config.strategy(model) == Strategy::Merge;
    match (keyed.rows, tested) {
        (Rows::One | Rows::OneByTest | Rows::OneByConfig, _) => of(keyed, Fact::proved),
        (Rows::Several, _) => of(keyed, Fact::contradicted),
        (_, Some(tested)) if tested.is_one() => of(tested, Fact::proved),
        (_, Some(tested)) => of(tested, Fact::contradicted),
        (Rows::Finer, None) => of(keyed, Fact::contradicted),
        _ if is_period(question) && !is_merge => Fact::contradicted(Evidence::KeyIsPeriod(written(question))),
        _ if is_merge && question.rereads && model.warehouse.merge_refuses_two && config.predicates().is_empty() => {
            Fact::proved(Evidence::MergeRefusesTwo)
        }
        (Rows::Grouped | Rows::Doubtful, None) => of(keyed, Fact::unknown),
        (Rows::AsInput, None) => by_names(question),
    }
}

fn written(question: &Question) -> String {
    crate::jinja::shorten(&question.subject.config.unique_key().join(", "))
}

fn is_period(Question { query, key, terms, .. }: &Question) -> bool {
    let mut leaves = terms
        .iter()
        .flat_map(|term| lineage::leaves(query, *term))
        .filter(|leaf| !lineage::is_constant(query, leaf.term));
    key.iter().all(|part| part.is_period || part.unit > Unit::Instant)
        || leaves.all(|leaf| {
            leaf.unit > Unit::Instant || lineage::name(query, leaf.term).is_some_and(|name| names::is_period(&name))
        })
}

/// No step can multiply the rows, so the key is the grain if it is its input's.
fn by_names(question: &Question) -> Fact {
    let Question { subject, query, upstream, key, keyed, .. } = question;
    let chose_groups = !subject.config.text("incremental_strategy").is_empty()
        && subject.config.strategy(subject.model) == Strategy::DeleteInsert;
    if chose_groups {
        return Fact::unknown(Evidence::MayNameGroups(written(question)));
    }
    let own_name = subject.declared.map_or_else(|| subject.name().to_string(), |declared| declared.name.to_lowercase());
    // A hash, or a column that is computed in any other way, is not named by its input.
    let is_copy = |term: Term| match lineage::leaves(query, term)[..] {
        [leaf] => {
            let is_hash = query.plan.has_part(query.plan.bare(term), &mut |_, part| part.role() == Some(Role::Hash));
            !is_hash
                && matches!(query.definition(leaf.term), Definition::Input(_, table, name) if !upstream.is_computed(table, name) || keyed.inputs.len() > 1)
        }
        _ => false,
    };
    let own: Vec<Name> = key
        .iter()
        .filter_map(KeyPart::column)
        .copied()
        .filter(|column| query.column(*column).is_some_and(is_copy))
        .collect();
    // The name of a part of a hash is its input's.
    let inputs = keyed.inputs.iter().map(|(table, columns)| (table.table_name(), &columns[..]));
    let tables: Vec<(&str, &[Name])> = std::iter::once((own_name.as_str(), &own[..])).chain(inputs).collect();
    let has_source_column = keyed.inputs.first().is_some_and(|(_, columns)| !columns.is_empty());
    let named = tables
        .iter()
        .filter(|_| has_source_column)
        .find_map(|(table, columns)| Some((*columns.iter().find(|column| names::is_identity(column, table))?, *table)));
    let Some((column, table)) = named else {
        return Fact::unknown(if is_period(question) {
            Evidence::KeyIsPeriod(written(question))
        } else {
            Evidence::MayNameSeveral(written(question))
        });
    };
    let all_names: Vec<Name> = tables.iter().flat_map(|(_, columns)| *columns).copied().collect();
    if let Some((finer, _)) = tables.iter().find(|(table, _)| names::suggests_finer(table, &all_names)) {
        return Fact::unknown(Evidence::NamedAsFiner((*finer).to_owned(), column));
    }
    finer_column(question, &upstream.known_columns(query), &all_names)
        .map_or(Fact::assumed(Evidence::NamedAsIdentity(column, table.to_owned())), Fact::unknown)
}

/// A sign in the model's columns that it keeps several rows of a key on purpose, as a history or an order's lines.
fn finer_column(
    Question { query, terms, .. }: &Question,
    columns: &KnownColumns,
    key_names: &[Name],
) -> Option<Evidence> {
    let by_key = keys::settled_by(query, terms);
    let others = || {
        columns.names.iter().filter_map(|name| Some((*name, query.column(*name)?))).filter(|(_, term)| !by_key(*term))
    };
    let is_finer_id = |(name, term): &(Name, Term)| {
        names::is_entity(name)
            && !name.ends_with("hash")
            && query.plan.scalar(*term).is_some()
            && terms.iter().copied().all(keys::settled_by(query, &[*term]))
    };
    let named = others()
        .find(|(name, _)| names::tells_rows_apart(name, key_names))
        .map(|(name, _)| Evidence::FinerColumn(name));
    named.or_else(|| Some(Evidence::FinerId(others().find(is_finer_id)?.0)))
}

//! Finds whether a made-up row of one input is sure to come out of a model as one row, and under which columns.

use super::{Facts, Reading, Readings, Subject, Upstream, names, spelling};
use crate::jinja::holes;
use crate::model::Relation;
use crate::properties::{Query, Tables, lineage};
use crate::relational::{Definition, JoinKind, Literal, Op, Rel, RelId, Role, Term, Top, Unit};
use crate::sql::{Name, Operator};

#[derive(Clone, Debug)]
pub struct RowPath {
    /// The table that the rows come from.
    pub input: Relation,
    /// Each `ref()` and `source()` of the model, as it is called, and whether it is that table.
    pub calls: Vec<(String, bool)>,
    /// The input has no relation to take its columns from, so these are the others that the model reads.
    pub ephemeral: Option<Vec<String>>,
    pub key: Vec<Carried>,
    /// The watermark, which also orders a key's versions.
    pub time: Carried,
    /// What the output cuts the time to.
    pub unit: Unit,
    /// Values that a row needs in order to pass the model's own conditions, as SQL.
    pub required: Vec<(String, String)>,
    /// The query keeps the latest row of a key itself.
    pub is_ranked: bool,
}

/// A column of the input.
#[derive(Clone, Debug)]
pub struct Carried {
    pub input: String,
    /// The output column that is a copy of it.
    pub output: Option<String>,
    pub is_time: bool,
    pub data_type: Option<String>,
}

/// What a walk from the output down to the first table has met.
struct Walk<'w> {
    query: &'w Query<'w>,
    conditions: Vec<Term>,
    rankings: Vec<&'w Top>,
    scan: RelId,
    table: &'w Relation,
}

impl<'w> Walk<'w> {
    fn to_first_table(query: &'w Query<'w>) -> Result<Self, String> {
        let (plan, mut node) = (query.plan, query.plan.root());
        let (mut conditions, mut rankings) = (Vec::new(), Vec::new());
        loop {
            node = match plan.rel(node) {
                Rel::Scan { relation: table @ (Relation::Ref(_) | Relation::Source(_)), .. } => {
                    return Ok(Self { query, conditions, rankings, scan: node, table });
                }
                Rel::Project { input, .. }
                | Rel::Window { input, .. }
                | Rel::Distinct { input, .. }
                | Rel::Join { kind: JoinKind::Left, left: input, .. } => *input,
                Rel::Filter { input, conditions: own, .. } => {
                    conditions.extend(own);
                    *input
                }
                Rel::TopK { input, top } if top.condition.is_some() => {
                    rankings.push(&**top);
                    *input
                }
                Rel::Union { .. } => return Err("its rows come from a UNION".to_owned()),
                Rel::Aggregate { .. } | Rel::Expand { .. } => return Err("it aggregates or unnests".to_owned()),
                Rel::Join { .. } => return Err("a row has to match another table to come out".to_owned()),
                Rel::Scan { .. }
                | Rel::Values { .. }
                | Rel::TopK { .. }
                | Rel::Except { .. }
                | Rel::Limit { .. }
                | Rel::Opaque { .. } => {
                    return Err(format!("rows cannot be followed through `{}`", plan.quote(plan.node(node).span)));
                }
            };
        }
    }

    /// The column of the table that a value is a copy of.
    fn copied(&self, term: Term) -> Option<(Name, Unit)> {
        let [origin] = lineage::origins(self.query, term)[..] else { return None };
        let (scan, _, name) = lineage::input(self.query, origin.term)?;
        (scan == self.scan).then_some((name, origin.unit))
    }

    /// The columns of the table that a value is, or is a hash or a respelling of.
    fn made_of(&self, term: Term) -> Option<Vec<Name>> {
        if let Some((name, unit)) = self.copied(term) {
            return (unit <= Unit::Day).then(|| vec![name]);
        }
        let scalar = self.query.plan.scalar(term)?;
        let respells = scalar.function().is_some_and(|function| matches!(&*function.name, "lower" | "upper" | "trim"))
            || scalar.role() == Some(Role::Coalesce);
        match scalar.op {
            Op::Literal(Literal::Text) => Some(Vec::new()),
            Op::Cast { .. } => self.made_of(scalar.args[0]),
            _ if respells || !lineage::parts(self.query, scalar).is_empty() => {
                Some(scalar.args.iter().map(|part| self.made_of(*part)).collect::<Option<Vec<_>>>()?.concat())
            }
            _ => None,
        }
    }

    /// Whether a condition keeps the first row of each key by `time desc`.
    fn keeps_latest(&self, condition: Term, key: &[Name], time: Name) -> bool {
        self.rankings.iter().filter(|top| top.condition == Some(condition) && top.is_first).any(|top| {
            let parts: Option<Vec<_>> = top.partition.iter().map(|term| self.made_of(*term)).collect();
            let first = top.order.iter().find(|sort| !matches!(self.query.plan.scalar(sort.term), Some(scalar) if matches!(scalar.op, Op::Case { .. })));
            parts.map(|parts| parts.concat()).is_some_and(|parts| parts.iter().all(|part| key.contains(part)) && key.iter().all(|part| parts.contains(part)))
                && first.is_some_and(|sort| sort.is_descending && self.copied(sort.term).is_some_and(|(name, _)| name == time))
        })
    }

    /// The column that a condition tests, and a literal that passes, or nothing where any value but NULL does.
    fn passing_value(&self, condition: Term) -> Option<(Name, Option<String>)> {
        let plan = self.query.plan;
        let test = plan.written(condition)?;
        let value = match (&test.op, &test.args[..]) {
            (Op::IsNull { negated: true }, [_]) => None,
            (Op::Binary(Operator::Equal | Operator::GreaterOrEqual | Operator::LessOrEqual) | Op::In, [_, value]) => {
                let first =
                    plan.written(*value).filter(|list| matches!(list.op, Op::Pure)).and_then(|list| list.args.first());
                let (literal, text) = plan.literal(*first.unwrap_or(value))?;
                let is_plain = matches!(literal, Literal::Number | Literal::Boolean)
                    || literal == Literal::Text
                        && text.trim_matches('\'').chars().all(|c| c.is_alphanumeric() || " _-".contains(c));
                Some(is_plain.then(|| text.to_owned())?)
            }
            _ => return None,
        };
        let column = test.args[0];
        Some((self.copied(column).filter(|_| plan.scalar(column).is_none())?.0, value))
    }

    /// The columns of the table that the query names, if it only passes on or sorts by those that are not `known`.
    fn other_columns(&self, reading: &Reading, known: &[Name]) -> Option<Vec<String>> {
        let (plan, mut others) = (self.query.plan, Vec::new());
        let is_other = |term: Term| {
            self.copied(term).map(|(name, _)| name).filter(|name| !known.contains(name) && plan.scalar(term).is_none())
        };
        for (term, scalar) in plan.scalars() {
            match scalar.op {
                Op::Reference { .. } if matches!(self.query.definition(term), Definition::Either(_)) => return None,
                Op::Reference { .. } => {
                    let name = is_other(term).map(|name| spelling::name(self.query, &reading.statement, name));
                    others.extend(name.filter(|name| !others.contains(name)));
                }
                // A value of any type can be sorted by, alone or as text.
                _ if self.rankings.iter().any(|top| top.span.contains(scalar.span)) => {}
                _ if scalar.args.iter().any(|arg| is_other(*arg).is_some()) => return None,
                _ => {}
            }
        }
        Some(others)
    }
}

impl Subject<'_> {
    pub fn row_path(&self, readings: &Readings, upstream: &Upstream, facts: &Facts) -> Result<RowPath, String> {
        let plan = self.lower(&readings.full, upstream).map_err(|problem| problem.cause)?;
        let query = Query::new(&plan, upstream, self.model.warehouse);
        let walk = Walk::to_first_table(&query)?;
        let (input, spelt) = (walk.table, |name: Name| spelling::name(&query, &readings.full.statement, name));
        if plan.scans().filter(|(_, other)| *other == input).count() > 1 {
            return Err(format!("it reads `{input}` twice"));
        }
        let calls = self.fixture_calls(readings, upstream, input)?;
        let key_columns = facts.key.iter().map(|part| walk.made_of(query.column(*part.column()?)?));
        let mut key = key_columns.collect::<Option<Vec<_>>>().unwrap_or_default().concat();
        key.sort();
        key.dedup();
        if key.is_empty() {
            return Err(format!("its key is not made of columns of `{input}`"));
        }
        let watermark = || facts.maxima().find_map(|test| test.in_output.as_ref());
        let ranked_by = || {
            let name = super::watermark::carrier(&query, None, walk.rankings.first()?.order.first()?.term)?;
            Some((name, spelt(name)))
        };
        let (version, written) = facts
            .order
            .columns
            .first()
            .cloned()
            .or_else(ranked_by)
            .or_else(|| watermark().cloned())
            .ok_or("nothing orders the versions of a row")?;
        let time = query
            .column(version)
            .and_then(|term| walk.copied(term))
            .filter(|(time, unit)| *unit <= Unit::Day && !key.contains(time));
        let (time, unit) =
            time.ok_or_else(|| format!("`{written}` is in the key, or is no copy of a column of `{input}`"))?;
        let (mut required, mut is_ranked) = (Vec::<(Name, String)>::new(), false);
        for condition in &walk.conditions {
            let is_given = |name: &Name| key.contains(name) || *name == time;
            match walk.passing_value(*condition) {
                _ if walk.keeps_latest(*condition, &key, time) => is_ranked = true,
                Some((name, None)) if is_given(&name) => {}
                Some((name, Some(value))) if !is_given(&name) && required.iter().all(|(other, _)| *other != name) => {
                    required.push((name, value))
                }
                _ => return Err(format!("no row is known to pass `{}`", plan.quote_term(*condition))),
            }
        }
        let outputs: Vec<Name> = facts
            .key
            .iter()
            .flat_map(|part| part.columns.clone())
            .chain(plan.output.named.iter().map(|named| named.name))
            .collect();
        let carried = |name: Name, outputs: &[Name]| {
            let is_copy = |output: &&Name| {
                query.column(**output).and_then(|term| walk.copied(term)).is_some_and(|(copied, _)| copied == name)
            };
            let in_catalog = upstream.project.catalog.column_type(&relation_name(input), &name);
            Carried {
                input: spelt(name),
                output: outputs.iter().find(is_copy).map(|output| spelt(*output)),
                is_time: upstream
                    .type_of(input, name)
                    .map_or_else(|| names::suggests_time(&name), |typed| typed.kind.is_time()),
                data_type: in_catalog.or_else(|| upstream.declared(input)?.data_type(&name)).map(str::to_owned),
            }
        };
        let known: Vec<Name> =
            key.iter().chain([&time]).chain(required.iter().map(|(name, _)| name)).copied().collect();
        let untyped =
            || format!("`{input}` is ephemeral, and the types of the columns that are read from it are unknown");
        let ephemeral = is_ephemeral(upstream, input)
            .then(|| walk.other_columns(&readings.full, &known).ok_or_else(untyped))
            .transpose()?;
        Ok(RowPath {
            input: input.clone(),
            calls,
            ephemeral,
            key: key.iter().map(|name| carried(*name, &outputs)).collect(),
            time: carried(time, &[version]),
            unit,
            required: required.into_iter().map(|(name, value)| (spelt(name), value)).collect(),
            is_ranked,
        })
    }

    /// dbt wants a fixture for each table that the Jinja names, and cannot ask the warehouse about any of them.
    fn fixture_calls(
        &self,
        readings: &Readings,
        upstream: &Upstream,
        input: &Relation,
    ) -> Result<Vec<(String, bool)>, String> {
        if readings.both().iter().any(|reading| !reading.evaluation.queries.is_empty()) {
            return Err("its Jinja runs a query, which cannot read a fixture".to_owned());
        }
        let mut calls = Vec::new();
        for label in readings.both().into_iter().flat_map(|reading| holes(reading.sql())) {
            let shown = crate::model::readable(&crate::jinja::hole(label));
            let relation = match label.split_once(':') {
                Some(("ref", name)) => Relation::Ref(Name::new(name)),
                Some(("source", name)) => Relation::Source(Name::new(name)),
                Some(("this" | "clock" | "random", _)) => continue,
                _ => return Err(format!("only a run knows `{shown}`")),
            };
            if upstream.declared(&relation).is_some_and(|declared| declared.version.is_some()) {
                return Err(format!("`{relation}` has versions"));
            }
            if relation != *input && is_ephemeral(upstream, &relation) {
                return Err(format!("it joins `{relation}`, which is ephemeral"));
            }
            let call = (shown.trim_matches(['{', '}', ' ']).to_owned(), relation == *input);
            calls.extend((!calls.contains(&call)).then_some(call));
        }
        Ok(calls)
    }
}

fn relation_name(relation: &Relation) -> Name {
    match relation {
        Relation::Ref(name) | Relation::Source(name) | Relation::Other(name) => *name,
        Relation::This => Name::default(),
    }
}

fn is_ephemeral(upstream: &Upstream, relation: &Relation) -> bool {
    upstream.config(relation).is_some_and(|config| config.text("materialized") == "ephemeral")
}

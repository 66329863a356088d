//! Follows a model's watermark back to the tables that it reads, so that rows can be withheld there.

use super::{Facts, Reading, Subject, Upstream, names, spelling};
use crate::model::{Placeholder, Relation};
use crate::properties::{Query, lineage};
use crate::relational::{Definition, Term};
use crate::sql::Name;

/// A column of a `ref()` or a `source()`.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct InputColumn {
    pub relation: Relation,
    /// As the model writes it.
    pub column: String,
}

/// Whether a loader writes this column as it stores a row.
pub fn is_arrival_time(column: &str) -> bool {
    let name = Name::new(column);
    names::is_loader_time(&name) || matches!(&*name, "loaded_at" | "ingested_at")
}

/// A bare column of a join, whose table nothing tells, is taken for the first table's.
fn input_columns(query: &Query, reading: &Reading, term: Term) -> Option<Vec<InputColumn>> {
    let of_origin = |origin: lineage::Origin| match query.definition(origin.term) {
        Definition::Input(_, relation @ (Relation::Ref(_) | Relation::Source(_)), name) => Some(vec![InputColumn {
            relation: relation.clone(),
            column: spelling::name(query, &reading.statement, name),
        }]),
        Definition::Either(all) => input_columns(query, reading, *all.first()?),
        _ => None,
    };
    let found: Vec<_> = lineage::origins(query, term).into_iter().map(of_origin).collect::<Option<_>>()?;
    Some(found.concat())
}

impl Subject<'_> {
    /// The columns that the filters of an incremental run compare, or why they cannot be named.
    pub fn filtered_inputs(
        &self,
        incremental: &Reading,
        upstream: &Upstream,
        facts: &Facts,
    ) -> Result<Vec<InputColumn>, String> {
        let plan = self.lower(incremental, upstream).map_err(|problem| problem.cause)?;
        let query = Query::new(&plan, upstream, self.model.warehouse);
        let mut found: Vec<InputColumn> = Vec::new();
        for comparison in facts.filters.iter().flat_map(|filter| &filter.comparisons) {
            let subject = plan.scalars().filter(|(_, scalar)| scalar.span == comparison.subject).last();
            let inputs = subject.and_then(|(term, _)| input_columns(&query, incremental, term));
            for input in inputs.ok_or_else(|| {
                format!("`{}` is not a column of a ref() or a source()", plan.quote(comparison.subject))
            })? {
                match found.iter().find(|known| known.relation == input.relation) {
                    Some(known) if *known == input => {}
                    Some(_) => return Err(format!("it filters `{}` on several columns", input.relation)),
                    None => found.push(input),
                }
            }
        }
        if found.is_empty() { Err("it has no watermark".to_owned()) } else { Ok(found) }
    }

    /// Whether it reads its own table by name, and not as `{{ this }}`.
    pub fn names_own_table(&self, incremental: &Reading, upstream: &Upstream) -> bool {
        let own_name = Name::new(&self.config.table_name(self.model));
        self.lower(incremental, upstream).map_or(true, |plan| {
            plan.scans().any(|(scan, table)| match table {
                Relation::This => {
                    !Placeholder::all_in(plan.text(plan.node(scan).span)).any(|hole| hole == Placeholder::This)
                }
                Relation::Other(name) => *name == own_name,
                Relation::Ref(_) | Relation::Source(_) => false,
            })
        })
    }
}

//! The data tests that a key which is the grain should have.

use super::Tested;
use crate::facts::{Evidence, Facts};
use crate::plan::Rule;
use crate::project::Declared;
use crate::run::ModelReport;
use crate::sql::Name;
use serde_json::{Value as Json, json};
use std::fmt;

pub struct KeyTest {
    /// As the key writes it. Nothing for a test of the whole model.
    pub column: Option<String>,
    pub test: Json,
}

impl fmt::Display for KeyTest {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        match (&self.column, self.test.as_str()) {
            (Some(column), Some(test)) => write!(formatter, "{test}({column})"),
            _ => formatter.write_str("unique_combination_of_columns"),
        }
    }
}

/// The tests to add, and why others are not added.
pub fn missing(
    tested: &Tested,
    model: &ModelReport,
    facts: &Facts,
    declared: Option<&Declared>,
) -> (Vec<KeyTest>, Vec<String>) {
    let (mut tests, mut omitted) = (Vec::new(), Vec::new());
    let columns: Option<Vec<&Name>> = facts.key.iter().map(|part| part.column()).collect();
    let columns = columns.filter(|columns| !columns.iter().any(|column| crate::jinja::has_hole(column)));
    let Some(columns) = columns.filter(|_| facts.grain.holds() && !facts.replaces_groups) else {
        let reason = if facts.grain.holds() { "it is an expression".into() } else { facts.grain.evidence.to_string() };
        return (tests, Vec::from_iter((!facts.key.is_empty()).then(|| format!("no tests on its key: {reason}"))));
    };
    let is_tested = |unique: &Vec<Name>| unique.iter().all(|column| columns.contains(&column));
    let has_dbt_utils = tested.project.packages.iter().any(|package| package.name == "dbt_utils");
    let finds = |rule: Rule| model.findings.iter().any(|finding| finding.rule == rule);
    // `fix` would take the test for a sign that these need no fixing.
    let would_hide = finds(Rule::NullableKey) || finds(Rule::MissingDedup) && facts.maxima().next().is_none();
    match &facts.key[..] {
        _ if declared.is_some_and(|declared| declared.unique.iter().any(is_tested)) => {}
        _ if would_hide => omitted.push("no uniqueness test until the model is fixed".to_owned()),
        [part] => tests.push(KeyTest { column: Some(part.written.clone()), test: json!("unique") }),
        _ if !has_dbt_utils => omitted.push("no uniqueness test: a key of several columns needs dbt_utils".to_owned()),
        parts => {
            let arguments =
                json!({"combination_of_columns": parts.iter().map(|part| &part.written).collect::<Vec<_>>()});
            let arguments = if tested.nests_arguments { json!({"arguments": arguments}) } else { arguments };
            tests.push(KeyTest { column: None, test: json!({"dbt_utils.unique_combination_of_columns": arguments}) });
        }
    }
    for ((part, column), fact) in facts.key.iter().zip(columns).zip(&facts.never_null.full) {
        // The fix takes such a test for proof, so a part of a key that may well be NULL gets none.
        let is_single = facts.key.len() == 1;
        let is_meant = fact.is_proved()
            || is_single && (!fact.is_contradicted() || matches!(fact.evidence, Evidence::TestedForNull(_)));
        match declared.is_some_and(|known| known.not_null.contains(column) || known.maybe_null.contains(column)) {
            true => {}
            false if is_meant => tests.push(KeyTest { column: Some(part.written.clone()), test: json!("not_null") }),
            false => omitted.push(format!("no not_null test on `{column}`: {}", fact.evidence)),
        }
    }
    (tests, omitted)
}

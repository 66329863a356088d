//! How a value can be written in a filter.

use super::Reading;
use super::modes::Condition;
use crate::properties::volatility::{Volatility, volatility};
use crate::properties::{Query, lineage};
use crate::relational::{Definition, Op, Rel, Scalar, Term};
use crate::sql::{Name, Statement, TokenKind};

/// A longer expression is not repeated.
const LONGEST: usize = 80;

/// A column's name as the query writes it, with its case and its quotes.
pub(super) fn name(query: &Query, statement: &Statement, name: Name) -> String {
    let as_output = query.plan.output.get(name).and_then(|named| named.written).map(|span| query.plan.text(span));
    let tokens = statement
        .tokens
        .iter()
        .filter(|token| token.kind != TokenKind::String && (token.span.end - token.span.start) as usize >= name.len());
    let mut texts = as_output.into_iter().chain(tokens.map(|token| query.plan.text(token.span)));
    texts.find(|text| Name::new(text) == name).unwrap_or(&name).to_owned()
}

/// A term of a node above the condition's, as it is in the branch that the condition is in.
fn in_branch(query: &Query, term: Term, at: Condition) -> Option<Term> {
    let Definition::Branches(union, terms) = query.definition(term) else { return None };
    let Rel::Union { branches, .. } = query.plan.rel(union) else { return None };
    terms[branches.iter().position(|(branch, _)| query.plan.is_within(at.node, *branch))?]
}

/// A value as the condition's clause can write it, with the term that it is there.
pub(super) fn value(query: &Query, reading: &Reading, term: Term, at: Condition) -> Option<(String, Term)> {
    let (plan, scope) = (query.plan, query.plan.scope(at.scope));
    let is_steady = |span| reading.is_steady(span) && !plan.text(span).contains(['\n', crate::jinja::HOLE_START]);
    let written = scope
        .references
        .iter()
        .filter(|reference| plan.value(**reference) == plan.value(term))
        .map(|reference| plan.span(*reference));
    let is_hidden = |text: &str| query.warehouse.aliases_come_first && scope.aliases.contains(&Name::new(text));
    // Another outcome of a Jinja condition may write another column there.
    if written.clone().next().is_some() && written.clone().all(|span| !reading.is_steady(span)) {
        return None;
    }
    if let Some(span) = written.into_iter().find(|span| is_steady(*span) && !is_hidden(plan.text(*span))) {
        return Some((plan.text(span).to_owned(), term));
    }
    let named_in = |table: &crate::relational::Table| {
        let listed =
            table.columns.named.iter().find(|named| plan.value(named.term) == plan.value(term)).map(|named| named.name);
        let own = listed.or_else(|| {
            lineage::name(query, term)
                .filter(|name| plan.column(&table.columns, *name, query.tables) == Some(plan.bare(term)))
        })?;
        let column = name(query, &reading.statement, own);
        match scope.tables.len() == 1 && !scope.aliases.contains(&own) {
            _ if own.starts_with('#') || crate::jinja::has_hole(&own) => None,
            true => Some(column),
            false => Some(format!("{}.{column}", plan.text(table.written.filter(|span| is_steady(*span))?))),
        }
    };
    if let Some(text) = scope.tables.iter().find_map(named_in) {
        return Some((text, term));
    }
    let Some(scalar) = plan.scalar(term) else { return value(query, reading, in_branch(query, term, at)?, at) };
    let is_foreign = |part: Term, own: &Scalar| match own.op {
        Op::Reference { .. } => !scope.references.contains(&part) || is_hidden(plan.text(own.span)),
        Op::Aggregate(_) | Op::Window(..) | Op::Subquery { .. } | Op::Row(_) => true,
        _ => !crate::properties::volatility::is_function_of_arguments(own),
    };
    let text = plan.text(scalar.span);
    let is_plain = !plan.has_part(plan.bare(term), &mut |part, own| is_foreign(part, own))
        && volatility(query, term) == Volatility::Steady;
    let is_term = matches!(scalar.op, Op::Call(_) | Op::Cast { .. } | Op::Truncate { .. });
    (is_plain && is_steady(scalar.span) && text.len() <= LONGEST)
        .then(|| (if is_term { text.to_owned() } else { format!("({text})") }, term))
}

/// Something that is NULL just when the value is, and is short.
pub(super) fn null_core(query: &Query, reading: &Reading, term: Term, at: Condition) -> Option<String> {
    let operand = match query.plan.scalar(term) {
        Some(Scalar { op: Op::Cast { is_lenient: false, .. } | Op::Truncate { .. }, args, .. })
            if query.plan.scalar(args[0]).is_none() =>
        {
            Some(args[0])
        }
        _ => in_branch(query, term, at),
    };
    // Some warehouses cast a bad value to NULL.
    let deeper = operand
        .filter(|_| query.plan.scalar(term).is_none() || !query.warehouse.casts_give_null)
        .and_then(|operand| null_core(query, reading, operand, at));
    deeper.or_else(|| Some(value(query, reading, term, at)?.0))
}

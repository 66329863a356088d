//! Finds the queries inside a query.

use super::{Body, Expr, Kind, Query, Select, Source};

impl Query {
    /// Visits it and each query in it, wherever that stands.
    pub fn walk<'q>(&'q self, visit: &mut impl FnMut(&'q Query)) {
        visit(self);
        self.ctes.iter().for_each(|cte| cte.query.walk(visit));
        let mut inner: Vec<&Query> = Vec::new();
        let mut exprs: Vec<&Expr> = self.order_by.iter().map(|order| &order.expr).collect();
        for leaf in self.body.leaves() {
            match leaf {
                Body::Nested(query, _) => inner.push(query),
                Body::Select(select) => {
                    let sources = select.from.iter().map(|table| &table.source);
                    inner.extend(
                        sources.filter_map(
                            |source| {
                                if let Source::Query(query) = source { Some(&**query) } else { None }
                            },
                        ),
                    );
                    exprs.extend(select.expressions().take_while(|_| select.has_subquery));
                }
                _ => {}
            }
        }
        for expr in exprs {
            expr.walk(|part| inner.extend(if let Kind::Query(query) = &part.kind { Some(&**query) } else { None }));
        }
        inner.into_iter().for_each(|query| query.walk(visit));
    }

    /// Each SELECT in it, wherever that stands.
    pub fn selects(&self) -> Vec<&Select> {
        let mut selects = Vec::new();
        self.walk(&mut |query| {
            let leaves = query.body.leaves().iter();
            selects
                .extend(leaves.filter_map(|leaf| if let Body::Select(select) = leaf { Some(&**select) } else { None }));
        });
        selects
    }
}

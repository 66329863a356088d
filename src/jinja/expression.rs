//! Evaluates expressions.

use super::builtins::{self, from_minijinja};
use super::walker::{Stop, Walker, loop_attribute};
use super::{Error, Value, operators};
use crate::limits;
use minijinja::machinery::ast::{BinOp, BinOpKind, CompareOpKind, Expr, UnaryOpKind};

impl<'t> Walker<'t, '_> {
    pub fn value(&mut self, expression: &'t Expr<'t>) -> Result<Value, Stop> {
        self.spend(1)?;
        if self.expression_depth > limits::JINJA_DEPTH {
            return Err(Error::new(format!("the Jinja nests deeper than the limit of {}", limits::JINJA_DEPTH)).into());
        }
        self.expression_depth += 1;
        let value = self.compute(expression);
        self.expression_depth -= 1;
        value
    }

    fn compute(&mut self, expression: &'t Expr<'t>) -> Result<Value, Stop> {
        Ok(match expression {
            Expr::Const(constant) => from_minijinja(&constant.value)?,
            Expr::Var(variable) => self.lookup(variable.id),
            Expr::List(list) => Value::list(self.values(&list.items)?),
            Expr::Tuple(tuple) => Value::tuple(self.values(&tuple.items)?),
            Expr::Map(map) => {
                let dict = Value::dict(Vec::new());
                self.spend(map.keys.len().pow(2) / 64)?;
                for (key, value) in map.keys.iter().zip(&map.values) {
                    let key = self.value(key)?;
                    key.weigh()?;
                    dict.set_entry(key, self.value(value)?);
                }
                dict
            }
            Expr::GetAttr(get) => {
                let owner = self.value(&get.expr)?;
                match &get.expr {
                    Expr::Var(name) if name.id == "loop" => {
                        loop_attribute(&owner, get.name).unwrap_or(Value::UNDEFINED)
                    }
                    _ => self.attribute(&owner, get.name),
                }
            }
            Expr::GetItem(get) => match (self.value(&get.expr)?, self.value(&get.subscript_expr)?) {
                (owner @ Value::Object(_), Value::Text(name)) => self.attribute(&owner, &name.string),
                (owner, key) => {
                    self.spend(operators::cost(&owner, &key)?)?;
                    operators::item(&owner, &self.key_in(&owner, key))
                }
            },
            Expr::Slice(slice) => {
                let owner = self.value(&slice.expr)?;
                let mut bound = |bound: &'t Option<Expr<'t>>| bound.as_ref().map_or(Ok(Value::None), |b| self.value(b));
                let bounds = [bound(&slice.start)?, bound(&slice.stop)?, bound(&slice.step)?];
                self.spend(owner.weigh()? / 64)?;
                operators::slice(&owner, &bounds)?
            }
            Expr::UnaryOp(unary) => match (&unary.op, self.value(&unary.expr)?) {
                (UnaryOpKind::Not, Value::Unknown(unknown)) => unknown.derived(!unknown.likely),
                (UnaryOpKind::Not, value) => Value::Bool(!value.is_true()),
                (UnaryOpKind::Neg, value) => operators::binary(BinOpKind::Sub, &Value::Int(0), &value)?,
            },
            Expr::BinOp(binary) if matches!(binary.op, BinOpKind::ScAnd | BinOpKind::ScOr) => self.logical(binary)?,
            Expr::BinOp(binary) => {
                let (left, right) = (self.value(&binary.left)?, self.value(&binary.right)?);
                let result = self.binary(binary.op, &left, &right)?;
                self.spend(operators::cost(&right, &left)? + operators::cost(&result, &Value::None)?)?;
                result
            }
            Expr::Compare(chain) => {
                let (mut left, mut result) = (self.value(&chain.expr)?, Value::Bool(true));
                for link in &chain.ops {
                    let right = self.value(&link.expr)?;
                    let operator = match link.op {
                        CompareOpKind::Eq => BinOpKind::Eq,
                        CompareOpKind::Ne => BinOpKind::Ne,
                        CompareOpKind::Lt => BinOpKind::Lt,
                        CompareOpKind::Lte => BinOpKind::Lte,
                        CompareOpKind::Gt => BinOpKind::Gt,
                        CompareOpKind::Gte => BinOpKind::Gte,
                        CompareOpKind::In | CompareOpKind::NotIn => BinOpKind::In,
                    };
                    match self.binary(operator, &left, &right)? {
                        Value::Bool(holds) if holds == matches!(link.op, CompareOpKind::NotIn) => {
                            return Ok(Value::Bool(false));
                        }
                        Value::Bool(_) => {}
                        unknown => result = unknown,
                    }
                    left = right;
                }
                result
            }
            Expr::IfExpr(choice) => match (self.decide(&choice.test_expr)?, &choice.false_expr) {
                (true, _) => self.value(&choice.true_expr)?,
                (false, Some(otherwise)) => self.value(otherwise)?,
                (false, None) => Value::UNDEFINED,
            },
            Expr::Filter(_) => self.filtered(expression, Value::UNDEFINED)?,
            Expr::Test(test) => {
                let (value, arguments) = (self.value(&test.expr)?, self.arguments(&test.args)?);
                builtins::test(test.name, &value, &arguments)?
            }
            Expr::Call(call) => self.call(call, None)?,
        })
    }

    fn values(&mut self, expressions: &'t [Expr<'t>]) -> Result<Vec<Value>, Stop> {
        expressions.iter().map(|expression| self.value(expression)).collect()
    }

    pub fn lookup(&mut self, name: &str) -> Value {
        let visible = &self.variables[self.frame.first_variable..];
        match visible.iter().rev().find(|variable| variable.name == name) {
            Some(variable) => {
                self.adjustable_reads += usize::from(variable.adjustable);
                variable.value.clone()
            }
            None => self.host.global(name, self.frame.file).unwrap_or_else(|| Value::Undefined(Some(name.into()))),
        }
    }

    pub fn attribute(&mut self, owner: &Value, name: &str) -> Value {
        match owner {
            Value::Object(object) => self.host.attribute(object, name),
            Value::Undefined(Some(path)) => Value::Undefined(Some(format!("{path}.{name}").into())),
            Value::Unknown(_) => owner.clone(),
            Value::Dict(entries) => {
                let found = |(key, value): &(Value, Value)| (key.as_str() == Some(name)).then(|| value.clone());
                entries.borrow().iter().find_map(found).unwrap_or(Value::UNDEFINED)
            }
            _ => Value::UNDEFINED,
        }
    }

    /// `and` and `or`. With an unknown left side, only a decisive right side gives a known result.
    fn logical(&mut self, binary: &'t BinOp<'t>) -> Result<Value, Stop> {
        let decisive = matches!(binary.op, BinOpKind::ScOr);
        let left = self.value(&binary.left)?;
        let Value::Unknown(unknown) = &left else {
            return if left.is_true() == decisive { Ok(left) } else { self.value(&binary.right) };
        };
        self.note_tested(&left);
        Ok(match self.value(&binary.right) {
            Ok(Value::Bool(right)) if right == decisive => Value::Bool(right),
            Ok(right) if unknown.likely != decisive => unknown.derived(right.is_true()),
            _ => left,
        })
    }

    /// Applies a chain of filters. `block` is the input of one that starts without a value.
    pub fn filtered(&mut self, expression: &'t Expr<'t>, block: Value) -> Result<Value, Stop> {
        let Expr::Filter(filter) = expression else { return self.value(expression) };
        let input = match (&filter.expr, block) {
            (None, block) => block,
            (Some(inner), Value::Undefined(_)) => self.value(inner)?,
            (Some(inner), block) => self.filtered(inner, block)?,
        };
        let arguments = self.arguments(&filter.args)?;
        self.spend(operators::cost(&input, &Value::None)?)?;
        let result = builtins::filter(filter.name, input, &arguments)?;
        self.spend(operators::cost(&result, &Value::None)?)?;
        Ok(result)
    }
}

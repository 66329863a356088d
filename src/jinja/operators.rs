//! Python's operators.

use super::value::too_large;
use super::{Arguments, Error, Value, builtins};
use crate::limits;
use minijinja::machinery::ast::BinOpKind as Op;
use std::cmp::Ordering;
use std::rc::Rc;

/// The steps that a search for `key` in `container`, or a copy of it, is charged.
pub fn cost(container: &Value, key: &Value) -> Result<usize, Error> {
    let size = match container {
        Value::List(items) | Value::Tuple(items) => items.borrow().len() / 8,
        Value::Dict(entries) => entries.borrow().len() / 8,
        Value::Text(text) => text.weight() / 256,
        _ => 0,
    };
    Ok(size + key.weigh()? / 256)
}

pub fn binary(operator: Op, left: &Value, right: &Value) -> Result<Value, Error> {
    let joins_text = |a: &Value, b: &Value| {
        matches!((a, b), (Value::Text(_), Value::Text(_) | Value::Unknown(_) | Value::Object(_)))
    };
    if matches!(operator, Op::Concat)
        || matches!(operator, Op::Add) && (joins_text(left, right) || joins_text(right, left))
    {
        let mut text = left.printed()?;
        right.print(&mut text)?;
        return Ok(Value::Text(Rc::new(text)));
    }
    if let (Op::Rem, Value::Text(_)) = (operator, left) {
        let positional = if let Value::Tuple(_) = right { right.items()? } else { vec![right.clone()] };
        return builtins::filter("format", left.clone(), &Arguments { positional, named: Vec::new() });
    }
    match operator {
        Op::In => contains(right, left),
        Op::Eq | Op::Ne => {
            left.weigh()?;
            let (same, wanted) = (left.equals(right), matches!(operator, Op::Eq));
            let is_text = |value: &Value| matches!(value, Value::Text(_));
            // Text with a hole in it is still text, and not empty.
            let is_plainly_other =
                |a: &Value, b: &Value| is_text(a) && b.doubt().is_none() && !(is_text(b) && b.is_true());
            Ok(match left.doubt().or_else(|| right.doubt()) {
                Some(unknown) if !same && !is_plainly_other(left, right) && !is_plainly_other(right, left) => {
                    unknown.derived(!wanted)
                }
                _ => Value::Bool(same == wanted),
            })
        }
        _ => match (left, right) {
            (Value::Unknown(unknown), _) | (_, Value::Unknown(unknown)) => {
                Ok(unknown.derived(!matches!(operator, Op::Lt | Op::Lte)))
            }
            _ => arithmetic(operator, left, right)?
                .ok_or_else(|| Error::new(format!("cannot combine {} with {}", left.kind(), right.kind()))),
        },
    }
}

fn contains(container: &Value, wanted: &Value) -> Result<Value, Error> {
    wanted.weigh()?;
    let (found, doubt) = match (container, wanted) {
        (Value::Unknown(unknown), _) => (false, Some(unknown.clone())),
        (Value::Text(text), _) => (wanted.as_str().is_some_and(|part| text.string.contains(part)), wanted.doubt()),
        (Value::Object(_), _) => (false, None),
        _ => {
            let items = container.items()?;
            let doubt = items.iter().find_map(|item| item.doubt().or_else(|| wanted.doubt()));
            (items.iter().any(|item| wanted.equals(item)), doubt)
        }
    };
    Ok(doubt.filter(|_| !found).map_or(Value::Bool(found), |unknown| unknown.derived(false)))
}

fn arithmetic(operator: Op, left: &Value, right: &Value) -> Result<Option<Value>, Error> {
    let order = |ordering: Option<Ordering>| {
        ordering.map(|ordering| match operator {
            Op::Lt => Value::Bool(ordering.is_lt()),
            Op::Lte => Value::Bool(ordering.is_le()),
            Op::Gt => Value::Bool(ordering.is_gt()),
            _ => Value::Bool(ordering.is_ge()),
        })
    };
    let numbers = left.as_number().zip(right.as_number());
    Ok(match (operator, left, right) {
        (Op::Lt | Op::Lte | Op::Gt | Op::Gte, Value::Text(a), Value::Text(b)) => match left.doubt().or(right.doubt()) {
            Some(unknown) => Some(unknown.derived(false)),
            None => order(a.string.partial_cmp(&b.string)),
        },
        (Op::Lt | Op::Lte | Op::Gt | Op::Gte, ..) => order(numbers.and_then(|(a, b)| a.partial_cmp(&b))),
        (Op::Add, Value::List(a) | Value::Tuple(a), Value::List(b) | Value::Tuple(b)) => {
            let items = [a.borrow().as_slice(), b.borrow().as_slice()].concat();
            if items.len() > limits::LIST_ITEMS {
                return Err(too_large());
            }
            Some(if let Value::List(_) = left { Value::list(items) } else { Value::tuple(items) })
        }
        (Op::Mul, sequence @ (Value::Text(_) | Value::List(_)), Value::Int(times))
        | (Op::Mul, Value::Int(times), sequence @ (Value::Text(_) | Value::List(_))) => {
            let times = usize::try_from(*times).unwrap_or(0);
            let size = sequence.as_str().map_or_else(|| sequence.weigh(), |text| Ok(text.len()))?;
            if size.saturating_mul(times) > limits::VALUE_BYTES {
                return Err(too_large());
            }
            Some(match sequence.as_str() {
                Some(text) => Value::string(text.repeat(times)),
                None => Value::list(vec![sequence.items()?; times].concat()),
            })
        }
        (Op::Div | Op::FloorDiv | Op::Rem, ..) if right.as_number() == Some(0.0) => {
            return Err(Error::new("division by zero"));
        }
        _ => numbers.map(|(a, b)| {
            let exact = match (operator, left, right) {
                (Op::Add, Value::Int(a), Value::Int(b)) => a.checked_add(*b),
                (Op::Sub, Value::Int(a), Value::Int(b)) => a.checked_sub(*b),
                (Op::Mul, Value::Int(a), Value::Int(b)) => a.checked_mul(*b),
                (Op::Pow, Value::Int(a), Value::Int(b)) => u32::try_from(*b).ok().and_then(|b| a.checked_pow(b)),
                (Op::FloorDiv, Value::Int(_), Value::Int(_)) => Some((a / b).floor() as i64),
                (Op::Rem, Value::Int(_), Value::Int(_)) => Some((a - b * (a / b).floor()) as i64),
                _ => None,
            };
            exact.map(Value::Int).unwrap_or(Value::Float(match operator {
                Op::Add => a + b,
                Op::Sub => a - b,
                Op::Mul => a * b,
                Op::Div => a / b,
                Op::FloorDiv => (a / b).floor(),
                Op::Rem => a - b * (a / b).floor(),
                _ => a.powf(b),
            }))
        }),
    })
}

/// `owner[key]`
pub fn item(owner: &Value, key: &Value) -> Value {
    let place = |index: i64, length: usize| usize::try_from(if index < 0 { index + length as i64 } else { index }).ok();
    let found = match (owner, key) {
        (Value::Unknown(_), _) => Some(owner.clone()),
        (Value::List(items) | Value::Tuple(items), Value::Int(index)) => {
            let items = items.borrow();
            place(*index, items.len()).and_then(|place| items.get(place).cloned())
        }
        (Value::Text(text), Value::Int(index)) => match owner.doubt() {
            Some(unknown) => Some(unknown.derived(true)),
            None => {
                place(*index, text.string.chars().count()).and_then(|n| text.string.chars().nth(n)).map(Value::string)
            }
        },
        _ => owner.entry(key),
    };
    found.or_else(|| key.doubt().map(|unknown| unknown.derived(true))).unwrap_or(Value::UNDEFINED)
}

/// `owner[start:stop:step]`
pub fn slice(owner: &Value, bounds: &[Value; 3]) -> Result<Value, Error> {
    if let Some(unknown) = owner.doubt().or_else(|| bounds.iter().find_map(Value::doubt)) {
        return Ok(unknown.derived(true));
    }
    let items = owner.items()?;
    let length = items.len() as i64;
    let [start, stop, step] = bounds.each_ref().map(|bound| bound.as_number().map(|number| number as i64));
    let step = step.filter(|step| *step != 0).unwrap_or(1).clamp(-length - 1, length + 1);
    let (low, high) = if step > 0 { (0, length) } else { (-1, length - 1) };
    let clamp = |index: i64| (if index < 0 { index + length } else { index }).clamp(low, high);
    let (first, last) = if step > 0 { (low, high) } else { (high, low) };
    let (first, last) = (start.map_or(first, clamp), stop.map_or(last, clamp));
    let places = std::iter::successors(Some(first), |place| Some(place + step));
    let kept = places.take_while(|place| (last - place) * step.signum() > 0).filter_map(|n| items.get(n as usize));
    Ok(match owner {
        Value::Text(_) => Value::string(kept.filter_map(Value::as_str).collect::<String>()),
        _ => Value::list(kept.cloned().collect()),
    })
}

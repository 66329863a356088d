//! Filters, tests, methods and global functions.
//!
//! minijinja has most of them. Those here mutate, keep marks, see unknown values, or follow Python where it does not.

use super::value::too_large;
use super::{Arguments, Error, Text, Value};
use crate::limits;
use minijinja::value::{Kwargs, ValueKind};
use std::rc::Rc;
use std::sync::LazyLock;

static ENVIRONMENT: LazyLock<minijinja::Environment<'static>> = LazyLock::new(minijinja::Environment::new);

static WIDE_FIELD: LazyLock<regex::Regex> =
    LazyLock::new(|| regex::Regex::new(r"[%:][-+<>^#. ]*[0-9]{6,}[a-z}]").expect("valid"));

fn to_minijinja(value: &Value) -> minijinja::Value {
    match value {
        Value::Undefined(_) => minijinja::Value::UNDEFINED,
        Value::None => ().into(),
        Value::Bool(value) => (*value).into(),
        Value::Int(value) => (*value).into(),
        Value::Float(value) => (*value).into(),
        Value::Text(text) => text.string.as_str().into(),
        Value::List(items) | Value::Tuple(items) => items.borrow().iter().map(to_minijinja).collect::<Vec<_>>().into(),
        Value::Dict(entries) => {
            minijinja::Value::from_pairs(entries.borrow().iter().map(|(k, v)| (to_minijinja(k), to_minijinja(v))))
        }
        _ => value.printed().unwrap_or_default().string.into(),
    }
}

pub fn from_minijinja(value: &minijinja::Value) -> Result<Value, Error> {
    let items = || value.try_iter().into_iter().flatten().take(limits::LIST_ITEMS + 1);
    Ok(match value.kind() {
        ValueKind::Undefined => Value::UNDEFINED,
        ValueKind::None => Value::None,
        ValueKind::Bool => Value::Bool(value.is_true()),
        ValueKind::Number if value.is_integer() => {
            value.as_i64().map_or_else(|| Value::string(value.to_string()), Value::Int)
        }
        ValueKind::Number => Value::Float(f64::try_from(value.clone()).unwrap_or_default()),
        ValueKind::Seq | ValueKind::Iterable => {
            match items().map(|item| from_minijinja(&item)).collect::<Result<Vec<_>, _>>()? {
                items if items.len() > limits::LIST_ITEMS => return Err(too_large()),
                items => Value::list(items),
            }
        }
        ValueKind::Map => {
            let entry = |key| Ok((from_minijinja(&key)?, from_minijinja(&value.get_item(&key).unwrap_or_default())?));
            Value::dict(items().map(entry).collect::<Result<_, Error>>()?)
        }
        _ => Value::string(value.as_str().map_or_else(|| value.to_string(), str::to_owned)),
    })
}

/// Runs something of minijinja's on a value and its arguments.
fn delegate(
    name: &str,
    value: &Value,
    arguments: &Arguments,
    run: impl FnOnce(&mut minijinja::State, &[minijinja::Value]) -> Result<minijinja::Value, minijinja::Error>,
) -> Result<Value, Error> {
    // A replacement, a separator or a width multiplies the size of the input.
    let growth = |argument: &Value| match (name, argument) {
        ("replace" | "join", Value::Text(text)) => Ok(text.string.len() / 16),
        ("indent" | "batch" | "slice", Value::Int(width)) => Ok(width.unsigned_abs() as usize / 16),
        _ => argument.weigh().map(|_| 1),
    };
    let factor = arguments.all().map(growth).try_fold(1, |most, factor| factor.map(|factor| factor.max(most)))?;
    if value.weigh()?.saturating_mul(factor) > limits::VALUE_BYTES {
        return Err(too_large());
    }
    if name == "format" && value.as_str().is_some_and(|text| WIDE_FIELD.is_match(text)) {
        return Err(too_large());
    }
    let mut all: Vec<_> = std::iter::once(value).chain(&arguments.positional).map(to_minijinja).collect();
    if !arguments.named.is_empty() {
        all.push(
            arguments.named.iter().map(|(key, value)| (key.as_str(), to_minijinja(value))).collect::<Kwargs>().into(),
        );
    }
    match run(&mut ENVIRONMENT.empty_state(), &all) {
        Ok(result) => from_minijinja(&result),
        Err(error) => {
            let inside = value.items().unwrap_or_default();
            match std::iter::once(value).chain(arguments.all()).chain(&inside).find_map(Value::doubt) {
                Some(unknown) => Ok(unknown.derived(true)),
                None => Err(Error::new(format!("`{name}` fails on {}: {}", value.kind(), error.kind()))),
            }
        }
    }
}

pub fn filter(name: &str, value: Value, arguments: &Arguments) -> Result<Value, Error> {
    Ok(match (name, &value) {
        ("default" | "d", _) => {
            let on_false = arguments.get(1, "boolean").is_some_and(Value::is_true);
            match matches!(value, Value::Undefined(_)) || on_false && !value.is_true() {
                true => arguments.get(0, "default_value").cloned().unwrap_or_else(|| Value::string("")),
                false => value,
            }
        }
        ("string" | "list" | "first" | "trim", Value::Unknown(_)) | ("safe" | "as_text" | "as_native", _) => value,
        (_, Value::Unknown(unknown)) => unknown.derived(unknown.likely),
        ("as_bool", Value::Text(text)) if value.doubt().is_none() => {
            Value::Bool(text.string.eq_ignore_ascii_case("true"))
        }
        ("as_number", Value::Text(text)) => text.string.trim().parse().map(Value::Int).unwrap_or(value),
        ("as_bool" | "as_number", _) => value,
        ("string", _) => Value::Text(Rc::new(value.printed()?)),
        ("trim", _) if arguments.all().next().is_none() => Value::Text(Rc::new(value.printed()?.trimmed())),
        ("list", _) => Value::list(value.items()?),
        ("length" | "count", Value::List(items) | Value::Tuple(items)) => Value::Int(items.borrow().len() as i64),
        ("length" | "count", Value::Undefined(_)) => Value::Int(0),
        ("join", _) if arguments.named("attribute").is_none() => join(&value, arguments.get(0, "d"))?,
        ("int" | "float", _) if value.doubt().is_none() => {
            let number = value.as_number().or_else(|| value.as_str()?.trim().parse().ok());
            match (name, number) {
                ("int", Some(number)) => Value::Int(number as i64),
                (_, Some(number)) => Value::Float(number),
                _ => arguments.get(0, "default").cloned().unwrap_or(Value::Int(0)),
            }
        }
        _ => delegate(name, &value, arguments, |state, all| state.apply_filter(name, all))?,
    })
}

fn join(items: &Value, separator: Option<&Value>) -> Result<Value, Error> {
    let mut text = Text::default();
    for (place, item) in items.items()?.iter().enumerate() {
        if let Some(separator) = separator.filter(|_| place > 0) {
            separator.print(&mut text)?;
        }
        item.print(&mut text)?;
    }
    Ok(Value::Text(Rc::new(text)))
}

pub fn test(name: &str, value: &Value, arguments: &Arguments) -> Result<Value, Error> {
    Ok(Value::Bool(match (name, value) {
        ("defined" | "undefined", _) => matches!(value, Value::Undefined(_)) == (name == "undefined"),
        (_, Value::Unknown(unknown)) => return Ok(unknown.derived(name == "string")),
        ("none", _) => matches!(value, Value::None),
        ("string", _) => matches!(value, Value::Text(_)),
        ("mapping", _) => matches!(value, Value::Dict(_)),
        ("callable", _) => matches!(value, Value::Macro(_) | Value::Closure(_)),
        ("iterable" | "sequence", _) => {
            matches!(value, Value::Text(_) | Value::List(_) | Value::Tuple(_) | Value::Dict(_))
        }
        _ => return delegate(name, value, arguments, |state, all| state.perform_test(name, all).map(Into::into)),
    }))
}

pub fn method(owner: &Value, name: &str, arguments: &Arguments) -> Result<Value, Error> {
    let first = arguments.positional.first().cloned().unwrap_or(Value::None);
    let second = || arguments.get(1, "default").cloned().unwrap_or(Value::None);
    if !matches!(name, "append" | "add" | "update" | "extend") {
        first.weigh()?;
    }
    Ok(match (owner, name) {
        (Value::Unknown(_), "values" | "isoformat") => owner.clone(),
        (Value::Unknown(unknown), _) => unknown.derived(true),
        (Value::List(items), "append" | "add" | "extend" | "insert") => {
            let (place, added) = match (name, &first) {
                ("extend", _) => (usize::MAX, first.items()?),
                ("insert", Value::Int(place)) => (usize::try_from(*place).unwrap_or(0), vec![second()]),
                _ => (usize::MAX, vec![first]),
            };
            let mut items = items.borrow_mut();
            let place = place.min(items.len());
            items.splice(place..place, added);
            return if items.len() > limits::LIST_ITEMS { Err(too_large()) } else { Ok(Value::None) };
        }
        (Value::List(items), "pop" | "remove" | "index") => {
            let length = items.borrow().len();
            let place = match (name, &first) {
                ("pop", Value::Int(place)) if *place >= 0 => Some(*place as usize),
                ("pop", _) => length.checked_sub(1),
                _ => items.borrow().iter().position(|item| first.equals(item)),
            };
            match (name, place.filter(|place| *place < length)) {
                (_, None) => return Err(Error::new(format!("`{name}` finds no such item"))),
                ("index", Some(place)) => Value::Int(place as i64),
                ("pop", Some(place)) => items.borrow_mut().remove(place),
                (_, Some(place)) => {
                    items.borrow_mut().remove(place);
                    Value::None
                }
            }
        }
        (Value::List(items), "sort" | "reverse") => {
            let ordered = filter(name, owner.clone(), arguments)?.items()?;
            *items.borrow_mut() = ordered;
            Value::None
        }
        (Value::List(items), "copy") => Value::list(items.borrow().clone()),
        (Value::Dict(entries), "copy") => Value::dict(entries.borrow().clone()),
        (Value::Dict(_), "get") => {
            owner.entry(&first).or_else(|| first.doubt().map(|unknown| unknown.derived(true))).unwrap_or_else(second)
        }
        (Value::Dict(_), "keys") => Value::list(owner.items()?),
        (Value::Dict(entries), "values") => {
            Value::list(entries.borrow().iter().map(|(_, value)| value.clone()).collect())
        }
        (Value::Dict(entries), "items") => Value::list(
            entries.borrow().iter().map(|(key, value)| Value::tuple(vec![key.clone(), value.clone()])).collect(),
        ),
        (Value::Dict(_), "update") => {
            let added = if let Value::Dict(entries) = &first { entries.borrow().clone() } else { Vec::new() };
            let named = arguments.named.iter().map(|(key, value)| (Value::string(key), value.clone()));
            added.into_iter().chain(named).for_each(|(key, value)| owner.set_entry(key, value));
            Value::None
        }
        (Value::Dict(_), "setdefault") => owner.entry(&first).unwrap_or_else(|| {
            owner.set_entry(first, second());
            second()
        }),
        (Value::Dict(entries), "pop") => {
            let place = entries.borrow().iter().position(|(key, _)| first.equals(key));
            place.map_or_else(second, |place| entries.borrow_mut().remove(place).1)
        }
        (Value::Text(_), "join") => join(&first, Some(owner))?,
        (Value::Text(text), "strip") if arguments.positional.is_empty() => Value::Text(Rc::new(text.trimmed())),
        _ => delegate(name, owner, arguments, |state, all| {
            minijinja_contrib::pycompat::unknown_method_callback(state, &all[0], name, &all[1..])
        })?,
    })
}

/// A global function of Jinja's, if there is one of this name.
pub fn function(name: &str, arguments: &Arguments) -> Result<Option<Value>, Error> {
    Ok(Some(match name {
        "_" => Value::string(""),
        "namespace" | "dict" => {
            let dict = Value::dict(Vec::new());
            method(&dict, "update", arguments)?;
            dict
        }
        "range" => {
            if let Some(unknown) = arguments.all().find_map(Value::doubt) {
                return Ok(Some(unknown.derived(true)));
            }
            let numbers: Vec<i128> = arguments.all().filter_map(Value::as_number).map(|n| (n as i64).into()).collect();
            let (start, stop, step) = match numbers[..] {
                [stop] => (0, stop, 1),
                [start, stop] => (start, stop, 1),
                [start, stop, step] if step != 0 => (start, stop, step),
                _ => return Err(Error::new("`range` needs one to three whole numbers")),
            };
            let count = ((stop - start + step - step.signum()) / step).max(0);
            if count > limits::LIST_ITEMS as i128 {
                return Err(too_large());
            }
            Value::list((0..count).map(|place| Value::Int((start + place * step) as i64)).collect())
        }
        _ => return Ok(None),
    }))
}

//! Conditions on a *sealed* value: one that the host knows, and that must never become text.
//!
//! It is an [`Unknown`](super::Unknown) like any other, so it prints as a hole and no filter, slice or method sees it.
//! Only a comparison with the whole of it does. One with a part would let a loop spell it out.

use super::walker::Walker;
use super::{Error, Value, hole, operators};
use minijinja::machinery::ast::BinOpKind as Op;

/// What the host has under the label of a value that is one hole.
struct Unsealed {
    text: String,
    /// Otherwise the value was computed from it.
    is_exact: bool,
}

impl Walker<'_, '_> {
    fn unseal(&self, value: &Value) -> Option<Unsealed> {
        let label = value.doubt()?.label;
        let text = self.host.unseal(label.trim_start_matches('~'))?;
        value
            .as_str()
            .is_none_or(|all| all == hole(&label))
            .then(|| Unsealed { text, is_exact: !label.starts_with('~') })
    }

    pub fn binary(&self, operator: Op, left: &Value, right: &Value) -> Result<Value, Error> {
        let sides = match operator {
            Op::Eq | Op::Ne => &[(left, right), (right, left)][..],
            Op::In if matches!(right, Value::List(_) | Value::Tuple(_) | Value::Dict(_)) => &[(left, right)],
            _ => &[],
        };
        for (sealed, other) in sides {
            let (Some(Unsealed { text, is_exact }), Some(unknown)) = (self.unseal(sealed), sealed.doubt()) else {
                continue;
            };
            if is_exact {
                return operators::binary(operator, &Value::string(text), other);
            }
            // Most such values have only been through `lower`, `upper` or `int`, which gives the likely outcome.
            let forms = [text.trim().to_lowercase(), text.trim().to_uppercase(), text.clone()].map(Value::string);
            let test = if matches!(operator, Op::In) { Op::In } else { Op::Eq };
            let mut forms = forms.into_iter().chain(text.trim().parse().ok().map(Value::Int));
            let is_same = forms.any(|form| matches!(operators::binary(test, &form, other), Ok(Value::Bool(true))));
            return Ok(unknown.derived(is_same != matches!(operator, Op::Ne)));
        }
        operators::binary(operator, left, right)
    }

    /// The key of a dict that a sealed value equals, or else the value as it is.
    pub fn key_in(&self, owner: &Value, key: Value) -> Value {
        let unsealed = matches!(owner, Value::Dict(_)).then(|| self.unseal(&key)).flatten();
        let known = unsealed.filter(|unsealed| unsealed.is_exact).map(|unsealed| Value::string(unsealed.text));
        known.filter(|known| owner.entry(known).is_some()).unwrap_or(key)
    }
}

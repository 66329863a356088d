//! Calls macros, functions and methods.

use super::walker::{Frame, Stop, Variable, Walker};
use super::{Arguments, Error, Text, Value, builtins, operators};
use crate::limits;
use minijinja::machinery::ast::{Call, CallArg, Expr, Macro, Stmt};
use std::rc::Rc;

impl<'t> Walker<'t, '_> {
    pub fn arguments(&mut self, written: &'t [CallArg<'t>]) -> Result<Arguments, Stop> {
        let mut arguments = Arguments::default();
        for argument in written {
            match argument {
                CallArg::Pos(value) => arguments.positional.push(self.value(value)?),
                CallArg::Kwarg(name, value) => arguments.named.push(((*name).to_owned(), self.value(value)?)),
                CallArg::PosSplat(values) => arguments.positional.extend(self.value(values)?.items()?),
                CallArg::KwargSplat(values) => match self.value(values)? {
                    Value::Dict(entries) => {
                        for (name, value) in entries.borrow().iter() {
                            arguments.named.push((name.printed()?.string, value.clone()));
                        }
                    }
                    other => arguments.named.push(("**".to_owned(), other)),
                },
            }
        }
        Ok(arguments)
    }

    /// `caller` is the body of a `{% call %}` block.
    pub fn call(&mut self, call: &'t Call<'t>, caller: Option<Value>) -> Result<Value, Stop> {
        let (owner, method) = match &call.expr {
            Expr::GetAttr(get) => (self.value(&get.expr)?, Some(get.name)),
            callee => (self.value(callee)?, None),
        };
        let (mut arguments, adjustable) = self.watching(|walker| walker.arguments(&call.args))?;
        arguments.named.extend(caller.map(|caller| ("caller".to_owned(), caller)));
        let callee = match (owner, method) {
            (Value::Object(object), Some(name)) => match self.host.attribute(&object, name) {
                found @ (Value::Macro(_) | Value::Undefined(Some(_))) => found,
                _ => return Ok(self.host.call(&object, method, arguments)?),
            },
            (owner @ Value::Undefined(Some(_)), Some(name)) => self.attribute(&owner, name),
            (owner, Some(name)) => {
                if !matches!(name, "append" | "add") {
                    self.spend(operators::cost(&owner, &Value::None)?)?;
                }
                if let ("get", Some(key)) = (name, arguments.positional.first_mut()) {
                    *key = self.key_in(&owner, key.clone());
                }
                let result = builtins::method(&owner, name, &arguments)?;
                self.spend(operators::cost(&result, &Value::None)?)?;
                return Ok(result);
            }
            (callee, None) => callee,
        };
        match callee {
            Value::Macro(id) => {
                let callee = self.host.callee(id)?;
                let [Stmt::Macro(definition)] = callee.template.statements() else {
                    return Err(Error::new("a macro is not closed").into());
                };
                let frame = Frame { file: callee.file, base: callee.template.base, ..self.frame };
                self.invoke(definition, frame, Vec::new(), arguments, adjustable)
            }
            Value::Closure(id) => {
                let closure = &self.closures[id];
                self.invoke(closure.definition, closure.frame, closure.variables.clone(), arguments, adjustable)
            }
            Value::Object(object) => Ok(self.host.call(&object, None, arguments)?),
            Value::Unknown(unknown) => Ok(unknown.derived(true)),
            Value::Undefined(Some(name)) if &*name == "return" => {
                Err(Stop::Return(arguments.positional.into_iter().next().unwrap_or(Value::None)))
            }
            Value::Undefined(Some(name)) => {
                let result = builtins::function(&name, &arguments)?;
                self.spend(result.as_ref().map_or(Ok(0), |result| operators::cost(result, &Value::None))?)?;
                Ok(result.unwrap_or_else(|| Value::unknown(&format!("macro:{name}"), true)))
            }
            other => Err(Error::new(format!("cannot call {}", other.kind())).into()),
        }
    }

    fn invoke(
        &mut self,
        definition: &'t Macro<'t>,
        frame: Frame,
        captured: Vec<Variable<'t>>,
        arguments: Arguments,
        adjustable: bool,
    ) -> Result<Value, Stop> {
        if self.macro_depth >= limits::MACRO_DEPTH {
            let message =
                format!("macro `{}` is past the limit of {} nested calls", definition.name, limits::MACRO_DEPTH);
            return Err(Error::new(message).into());
        }
        let (outer, scope) = (self.frame, self.variables.len());
        self.frames += 1;
        self.frame = Frame { first_variable: scope, id: self.frames, ..frame };
        self.macro_depth += 1;
        self.variables.extend(captured);
        let mut text = Text::default();
        let result = self.bind(definition, arguments, adjustable).and_then(|()| self.run(&definition.body, &mut text));
        self.macro_depth -= 1;
        self.frame = outer;
        self.variables.truncate(scope);
        match result {
            Ok(()) => Ok(Value::Text(Rc::new(text))),
            Err(Stop::Return(value)) => Ok(value),
            Err(stop) => Err(stop),
        }
    }

    fn bind(&mut self, definition: &'t Macro<'t>, arguments: Arguments, adjustable: bool) -> Result<(), Stop> {
        let Arguments { positional, mut named } = arguments;
        let mut positional = positional.into_iter();
        let mut take = |name: &str| named.iter().position(|(key, _)| key == name).map(|place| named.remove(place).1);
        let required = definition.args.len() - definition.defaults.len();
        for (place, parameter) in definition.args.iter().enumerate() {
            let Expr::Var(parameter) = parameter else { continue };
            let (value, adjustable) =
                match (positional.next().or_else(|| take(parameter.id)), place.checked_sub(required)) {
                    (Some(value), _) => (value, adjustable),
                    (None, Some(default)) => self.watching(|walker| walker.value(&definition.defaults[default]))?,
                    (None, None) => (Value::UNDEFINED, false),
                };
            self.variables.push(Variable { name: parameter.id, value, adjustable });
        }
        self.variables.extend(take("caller").map(|value| Variable { name: "caller", value, adjustable }));
        if positional.len() > 0 {
            self.variables.push(Variable { name: "varargs", value: Value::list(positional.collect()), adjustable });
        }
        if !named.is_empty() {
            let value = Value::dict(named.into_iter().map(|(name, value)| (Value::string(name), value)).collect());
            self.variables.push(Variable { name: "kwargs", value, adjustable });
        }
        Ok(())
    }
}

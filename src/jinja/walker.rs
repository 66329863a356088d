//! Runs statements.

use super::{Arguments, Error, FileId, Mark, Object, Template, Text, Value};
use crate::limits;
use minijinja::machinery::Span;
use minijinja::machinery::ast::{Expr, ForLoop, Macro, Stmt};
use std::rc::Rc;

/// The globals, objects and macros that templates see.
pub trait Host<'t> {
    /// A name that the template does not define, as code in `file` sees it.
    fn global(&mut self, name: &str, file: FileId) -> Option<Value>;
    fn attribute(&mut self, object: &Object, name: &str) -> Value;
    /// Calls a method of the object, or with no `method` the object itself.
    fn call(&mut self, object: &Object, method: Option<&str>, arguments: Arguments) -> Result<Value, Error>;
    fn callee(&mut self, id: usize) -> Result<Callee<'t>, Error>;
    /// How many times a setting that can change from run to run has been read.
    fn settings_read(&self) -> usize;
    /// The text of the unknown value with this label, if conditions may compare it. It is never printed.
    fn unseal(&self, label: &str) -> Option<String>;
}

pub struct Callee<'t> {
    pub template: &'t Template,
    pub file: FileId,
}

/// A condition whose outcome can differ in a real run, or a loop of one turn that can have more.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Site {
    pub file: FileId,
    pub offset: usize,
    /// Its value is unknown. Otherwise it is known, from a setting that can change.
    pub guessed: bool,
}

pub struct Outcome {
    pub text: Text,
    /// The template's value, if it is one `{{ }}` and nothing else.
    pub value: Option<Value>,
    /// In the order in which they were first met.
    pub sites: Vec<Site>,
    /// The labels of unknown values whose truth was asked.
    pub tested: Vec<Rc<str>>,
}

/// Evaluates a template, with the other outcome for the conditions in `flipped`.
pub fn evaluate<'t>(template: &'t Template, host: &mut dyn Host<'t>, flipped: &[Site]) -> Result<Outcome, Error> {
    let mut walker = Walker {
        host,
        flipped,
        variables: Vec::new(),
        closures: Vec::new(),
        frame: Frame { first_variable: 0, file: FileId::OUTERMOST, base: 0, id: 0 },
        frames: 0,
        steps: 0,
        macro_depth: 0,
        expression_depth: 0,
        adjustable_reads: 0,
        offset: 0,
        last_printed: None,
        sites: Vec::new(),
        tested: Vec::new(),
    };
    let mut text = Text::default();
    match walker.run(template.statements(), &mut text) {
        Err(Stop::Error(error)) => Err(Error { offset: Some(walker.offset), ..error }),
        _ => {
            let value = walker.last_printed.filter(|_| template.statements().len() == 1);
            Ok(Outcome { text, value, sites: walker.sites, tested: walker.tested })
        }
    }
}

pub(super) enum Stop {
    Error(Error),
    Return(Value),
    Break,
    Continue,
}

impl From<Error> for Stop {
    fn from(error: Error) -> Self {
        Self::Error(error)
    }
}

#[derive(Clone)]
pub(super) struct Variable<'t> {
    pub name: &'t str,
    pub value: Value,
    pub adjustable: bool,
}

#[derive(Clone, Copy)]
pub(super) struct Frame {
    pub first_variable: usize,
    pub file: FileId,
    /// Where the running template starts in its file.
    pub base: u32,
    pub id: u32,
}

pub(super) struct Closure<'t> {
    pub definition: &'t Macro<'t>,
    pub variables: Vec<Variable<'t>>,
    pub frame: Frame,
}

pub(super) struct Walker<'t, 'h> {
    pub host: &'h mut dyn Host<'t>,
    flipped: &'h [Site],
    pub variables: Vec<Variable<'t>>,
    pub closures: Vec<Closure<'t>>,
    pub frame: Frame,
    pub frames: u32,
    steps: usize,
    pub macro_depth: usize,
    pub expression_depth: usize,
    pub adjustable_reads: usize,
    /// The statement of the outermost template that is running.
    offset: usize,
    last_printed: Option<Value>,
    sites: Vec<Site>,
    tested: Vec<Rc<str>>,
}

impl<'t> Walker<'t, '_> {
    pub fn spend(&mut self, steps: usize) -> Result<(), Error> {
        self.steps += steps;
        match self.steps > limits::JINJA_STEPS {
            true => Err(Error::new(format!("the Jinja takes more than the limit of {} steps", limits::JINJA_STEPS))),
            false => Ok(()),
        }
    }

    /// Runs `work`, and says whether it read a setting that can change.
    pub fn watching<T>(&mut self, work: impl FnOnce(&mut Self) -> Result<T, Stop>) -> Result<(T, bool), Stop> {
        let before = self.adjustable_reads + self.host.settings_read();
        let result = work(self)?;
        Ok((result, self.adjustable_reads + self.host.settings_read() > before))
    }

    pub fn note_tested(&mut self, value: &Value) {
        if let Value::Unknown(unknown) = value
            && !self.tested.contains(&unknown.label)
        {
            self.tested.push(unknown.label.clone());
        }
    }

    pub fn decide(&mut self, condition: &'t Expr<'t>) -> Result<bool, Stop> {
        let (value, adjustable) = self.watching(|walker| walker.value(condition))?;
        let guessed = matches!(value, Value::Unknown(_));
        if !guessed && !adjustable {
            return Ok(value.is_true());
        }
        self.note_tested(&value);
        Ok(value.is_true() != self.is_flipped(condition, guessed))
    }

    /// Records a [`Site`], and says whether it is to go the other way.
    fn is_flipped(&mut self, expression: &Expr, guessed: bool) -> bool {
        let offset = (self.frame.base + expression.span().end_offset) as usize;
        let site = Site { file: self.frame.file, offset, guessed };
        if !self.sites.contains(&site) {
            self.sites.push(site);
        }
        self.flipped.contains(&site)
    }

    fn mark(&self, out: &Text, from: usize, span: Span) -> Mark {
        let Frame { base, file, id, .. } = self.frame;
        Mark::new(from..out.string.len(), file, base + span.start_offset..base + span.end_offset, id)
    }

    fn note_position(&mut self, span: Span) {
        if self.frame.file == FileId::OUTERMOST {
            self.offset = span.start_offset as usize;
        }
    }

    pub fn run(&mut self, statements: &'t [Stmt<'t>], out: &mut Text) -> Result<(), Stop> {
        let mut follows_text = false;
        for statement in statements {
            self.statement(statement, out)?;
            let is_text = matches!(statement, Stmt::EmitRaw(_));
            if let Some(mark) = out.marks.last_mut().filter(|_| is_text) {
                mark.follows_comment = follows_text;
            }
            follows_text = is_text;
        }
        Ok(())
    }

    fn statement(&mut self, statement: &'t Stmt<'t>, out: &mut Text) -> Result<(), Stop> {
        self.spend(1)?;
        match statement {
            Stmt::EmitRaw(raw) => {
                let from = out.string.len();
                out.string.push_str(raw.raw);
                let mut mark = self.mark(out, from, raw.span());
                mark.literal = mark.source().end - mark.source().start == raw.raw.len();
                out.marks.push(mark);
                self.spend(raw.raw.len() / 256)?;
                if out.weight() > limits::VALUE_BYTES {
                    return Err(super::value::too_large().into());
                }
            }
            Stmt::EmitExpr(emit) => self.print(emit.span(), out, |walker| walker.value(&emit.expr))?,
            Stmt::IfCond(branch) => {
                self.note_position(branch.span());
                let body = if self.decide(&branch.expr)? { &branch.true_body } else { &branch.false_body };
                self.run(body, out)?;
            }
            Stmt::ForLoop(for_loop) => {
                self.note_position(for_loop.span());
                self.for_loop(for_loop, out)?;
            }
            Stmt::Set(set) => {
                self.note_position(set.span());
                let (value, adjustable) = self.watching(|walker| walker.value(&set.expr))?;
                self.assign(&set.target, value, adjustable)?;
            }
            Stmt::SetBlock(set) => {
                let (value, adjustable) = self.watching(|walker| walker.capture(&set.body, set.filter.as_ref()))?;
                self.assign(&set.target, value, adjustable)?;
            }
            Stmt::FilterBlock(block) => {
                self.print(block.span(), out, |walker| walker.capture(&block.body, Some(&block.filter)))?;
            }
            Stmt::WithBlock(with) => {
                let scope = self.variables.len();
                for (target, value) in &with.assignments {
                    let (value, adjustable) = self.watching(|walker| walker.value(value))?;
                    self.assign(target, value, adjustable)?;
                }
                self.run(&with.body, out)?;
                self.variables.truncate(scope);
            }
            Stmt::Macro(definition) => {
                let value = Value::Closure(self.closures.len());
                self.variables.push(Variable { name: definition.name, value, adjustable: false });
                self.close_over(definition)?;
            }
            Stmt::CallBlock(block) => self.print(block.span(), out, |walker| {
                let caller = walker.close_over(&block.macro_decl)?;
                walker.call(&block.call, Some(caller))
            })?,
            Stmt::Do(statement) => {
                self.note_position(statement.span());
                self.call(&statement.call, None)?;
            }
            Stmt::Break(_) => return Err(Stop::Break),
            Stmt::Continue(_) => return Err(Stop::Continue),
            _ => return Err(Error::new("dbt does not support Jinja's import, include, extends or block").into()),
        }
        Ok(())
    }

    fn print(
        &mut self,
        span: Span,
        out: &mut Text,
        compute: impl FnOnce(&mut Self) -> Result<Value, Stop>,
    ) -> Result<(), Stop> {
        self.note_position(span);
        let (value, adjustable) = self.watching(compute)?;
        let from = out.string.len();
        value.print(out)?;
        self.spend((out.string.len() - from) / 256)?;
        if out.string.len() > from {
            let mut mark = self.mark(out, from, span);
            mark.adjustable = adjustable;
            out.marks.push(mark);
        }
        if self.frame.id == 0 {
            self.last_printed = Some(value);
        }
        Ok(())
    }

    fn close_over(&mut self, definition: &'t Macro<'t>) -> Result<Value, Stop> {
        let variables = self.variables[self.frame.first_variable..].to_vec();
        self.spend(variables.len())?;
        self.closures.push(Closure { definition, variables, frame: self.frame });
        Ok(Value::Closure(self.closures.len() - 1))
    }

    fn capture(&mut self, body: &'t [Stmt<'t>], filter: Option<&'t Expr<'t>>) -> Result<Value, Stop> {
        let (outer, scope) = (self.frame.id, self.variables.len());
        self.frames += 1;
        self.frame.id = self.frames;
        let mut text = Text::default();
        let result = self.run(body, &mut text);
        self.frame.id = outer;
        self.variables.truncate(scope);
        result?;
        let text = Value::Text(Rc::new(text));
        match filter {
            Some(filter) => self.filtered(filter, text),
            None => Ok(text),
        }
    }

    fn assign(&mut self, target: &'t Expr<'t>, value: Value, adjustable: bool) -> Result<(), Stop> {
        match target {
            Expr::Var(variable) => self.variables.push(Variable { name: variable.id, value, adjustable }),
            Expr::GetAttr(attribute) => self.value(&attribute.expr)?.set_entry(Value::string(attribute.name), value),
            Expr::List(targets) => {
                let items = match &value {
                    Value::Unknown(unknown) => vec![unknown.derived(true); targets.items.len()],
                    _ => value.items()?,
                };
                if items.len() != targets.items.len() {
                    let message = format!("cannot unpack {} values into {}", items.len(), targets.items.len());
                    return Err(Error::new(message).into());
                }
                targets.items.iter().zip(items).try_for_each(|(target, item)| self.assign(target, item, adjustable))?;
            }
            _ => return Err(Error::new("cannot assign to this").into()),
        }
        Ok(())
    }

    fn for_loop(&mut self, for_loop: &'t ForLoop<'t>, out: &mut Text) -> Result<(), Stop> {
        let (sequence, adjustable) = self.watching(|walker| walker.value(&for_loop.iter))?;
        let scope = self.variables.len();
        let mut items = sequence.items()?;
        // What one turn writes can have another shape with two, such as a UNION.
        let may_grow = items.len() == 1 && (adjustable || matches!(sequence, Value::Unknown(_)));
        if may_grow && self.is_flipped(&for_loop.iter, false) {
            items.extend_from_within(..);
        }
        self.spend(items.len())?;
        if let Some(condition) = &for_loop.filter_expr {
            for item in std::mem::take(&mut items) {
                self.assign(&for_loop.target, item.clone(), adjustable)?;
                if self.value(condition)?.is_true() || matches!(item, Value::Unknown(_)) {
                    items.push(item);
                }
                self.variables.truncate(scope);
            }
        }
        if items.is_empty() {
            return self.run(&for_loop.else_body, out);
        }
        let all = Value::list(items.clone());
        for (place, item) in items.into_iter().enumerate() {
            let state = Value::tuple(vec![Value::Int(place as i64), all.clone()]);
            self.variables.push(Variable { name: "loop", value: state, adjustable: false });
            self.assign(&for_loop.target, item, adjustable)?;
            let result = self.run(&for_loop.body, out);
            self.variables.truncate(scope);
            match result {
                Err(Stop::Break) => break,
                Ok(()) | Err(Stop::Continue) => {}
                stop => return stop,
            }
        }
        Ok(())
    }
}

/// An attribute of `loop`, whose value is the place and the items.
pub(super) fn loop_attribute(state: &Value, name: &str) -> Option<Value> {
    let Value::Tuple(state) = state else { return None };
    let state = state.borrow();
    let [Value::Int(place), Value::List(items)] = state.as_slice() else { return None };
    let (place, items) = (*place, items.borrow());
    let length = items.len() as i64;
    Some(match name {
        "index" => Value::Int(place + 1),
        "index0" => Value::Int(place),
        "revindex" => Value::Int(length - place),
        "revindex0" => Value::Int(length - place - 1),
        "length" => Value::Int(length),
        "first" => Value::Bool(place == 0),
        "last" => Value::Bool(place + 1 == length),
        "previtem" => items.get(usize::try_from(place - 1).ok()?)?.clone(),
        "nextitem" => items.get(place as usize + 1)?.clone(),
        _ => return None,
    })
}

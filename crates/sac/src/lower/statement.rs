//! Statements, and the scopes of the names that they bind.

use rustc_hash::FxHashMap;

use super::Lowering;
use super::value::Value;
use crate::diagnostic::{Checked, counted, problem, refuse, suggestion};
use crate::graph::{Grid, Id, Op};
use crate::site::Part;
use crate::syntax::ast::{Action, Body, Expr, Form, Literal, Name, Shown, Statement, Target};
use crate::{Kind, Span, Spec};

#[derive(Clone, Debug)]
pub(super) struct Variable {
    pub value: Value,
    /// The type that `next` narrows to.
    pub spec: Spec,
    /// In a loop that carries it, the `Carried` nodes.
    pub carried: Option<Vec<Id>>,
}

#[derive(Debug, Default)]
pub(super) struct Scope {
    pub variables: FxHashMap<String, Variable>,
    /// A loop's indices.
    pub indices: Vec<Id>,
    /// Set while an expression in the loop's `return` is evaluated before the loop.
    pub deferred: bool,
}

impl Lowering<'_> {
    pub fn scope(&mut self) -> &mut Scope {
        self.scopes.last_mut().expect("a scope is open")
    }

    pub fn bind(&mut self, name: &Name, value: Value, spec: Option<&Spec>) {
        for &part in value.parts.iter().filter(|_| value.whole) {
            self[part].name.get_or_insert_with(|| name.text.as_str().into());
        }
        let spec = spec.cloned().unwrap_or_else(|| value.spec());
        self.scope().variables.insert(name.text.clone(), Variable { value, spec, carried: None });
    }

    pub fn lookup(&self, name: &Name) -> Checked<(&Scope, &Variable)> {
        self.scopes.iter().rev().find_map(|scope| Some((scope, scope.variables.get(&name.text)?))).ok_or_else(|| {
            let known = self.scopes.iter().flat_map(|scope| scope.variables.keys()).map(String::as_str);
            let rule =
                "a name is visible from the statement after its own, and not within the loop header that binds it";
            problem(name.span, format!("unknown name `{}`", name.text))
                .help(suggestion(&name.text, known).unwrap_or(rule.into()))
        })
    }

    pub fn variable(&mut self, name: &Name) -> Checked<Value> {
        let (scope, Variable { value, .. }) = self.lookup(name)?;
        let (deferred, value) = (scope.deferred, value.clone());
        if !deferred {
            return Ok(value);
        }
        match self.lift(value.id()).filter(|_| value.rank() == 0 && !value.scalar.complex) {
            Some(id) => Ok(Value::of(value.scalar, vec![id])),
            None => refuse(name.span, "a number of bins must be known before the loop", "declare it outside the loop"),
        }
    }

    /// A scalar of a block that has been left, computed again here, if it needs nothing of that block's loop.
    pub fn lift(&mut self, id: Id) -> Option<Id> {
        let (mut copies, mut stack) = (FxHashMap::default(), vec![id]);
        while let Some(&top) = stack.last() {
            let node = self[top].clone();
            let copy = if self.depth(top).is_some() {
                top
            } else if let Some(value) = self.known(top).cloned() {
                self.int(value)
            } else if !matches!(node.op, Op::Pure(_) | Op::Extent(_)) {
                return None;
            } else if let Some(&missing) = node.args.iter().find(|arg| !copies.contains_key(*arg)) {
                stack.push(missing);
                continue;
            } else {
                self.push(node.op, &Vec::from_iter(node.args.iter().map(|arg| copies[arg])))
            };
            copies.insert(top, copy);
            stack.pop();
        }
        Some(copies[&id])
    }

    pub fn body(&mut self, body: &Body) -> Checked<Vec<(Value, Span)>> {
        self.scopes.push(Scope::default());
        self.statements(&body.statements);
        let values = self.spread(&body.results);
        self.scopes.pop();
        values
    }

    /// Reports each statement's error, and goes on as if its names had been bound.
    pub fn statements(&mut self, statements: &[Statement]) {
        let (level, scopes) = (self.level(), self.scopes.len());
        for statement in statements {
            let Err(error) = self.at(statement.span, |this| this.hinted(statement, Self::statement)) else { continue };
            self.shared.diagnostics.error(error);
            self.open.truncate(level + 1);
            self.scopes.truncate(scopes);
            for target in &statement.targets {
                if let Target::Declare(written, name) = target {
                    let value = self.typed(&written.spec, |this, ty, _| this.parameter(ty));
                    self.bind(name, value, Some(&written.spec));
                }
            }
        }
    }

    fn statement(&mut self, statement: &Statement) -> Checked<()> {
        let values = match (&statement.action, &statement.targets[..]) {
            (Action::Print(condition, shown), _) => return self.message(condition, shown, None),
            (Action::Assert(condition, shown), _) => {
                return self.message(condition, shown, Some("this `assert` must hold"));
            }
            (Action::Literal(literal), [Target::Declare(written, _)]) => {
                vec![(self.literal(literal, &written.spec)?, written.span)]
            }
            (Action::Literal(_), _) => {
                return self.fail("an array literal needs one declaration", "write `uint8 A[2] = {1, 2};`");
            }
            (Action::Bind(exprs), _)
                if let [Expr { form: Form::Call(call), span }] = &exprs[..]
                    && call.name.text == "loop_indices"
                    && !self.by_name.contains_key("loop_indices") =>
            {
                self.arity(call, 0, 0)?;
                let Some(scope) = self.scopes.iter().rfind(|scope| !scope.indices.is_empty() && !scope.deferred) else {
                    return refuse(*span, "`loop_indices` is outside any loop", "move it into a loop's body");
                };
                scope.indices.iter().map(|&index| (Value::real(Kind::INTEGER, index), *span)).collect()
            }
            (Action::Bind(exprs), _) => self.spread(exprs)?,
        };
        if values.len() != statement.targets.len() {
            let cause = format!(
                "this has {}, but {}",
                counted(statement.targets.len(), "target"),
                counted(values.len(), "value")
            );
            return self.fail(cause, "write one target for each value; `_` drops one");
        }
        for (target, (value, span)) in statement.targets.iter().zip(values) {
            self.span = span;
            match target {
                Target::Drop => {}
                Target::Declare(written, name) => {
                    let value = self
                        .narrow(value, &written.spec)
                        .map_err(|error| error.related(written.span, "declared here"))?;
                    self.bind(name, value, Some(&written.spec));
                }
                Target::Next(name) => self.carry(name, value)?,
            }
        }
        Ok(())
    }

    fn carry(&mut self, name: &Name, value: Value) -> Checked<()> {
        let Some(Variable { spec, carried: Some(carried), .. }) = self.scope().variables.get(&name.text).cloned()
        else {
            self.lookup(name)?;
            let help = "`next` stands directly in a loop's body, and carries a variable declared outside that loop";
            return refuse(name.span, format!("`{}` cannot be carried here", name.text), help);
        };
        let value = self.narrow(value, &spec)?;
        for (&node, next) in carried.iter().zip(self.stored(&value)) {
            self[node].args[1] = next;
        }
        self.scope().variables.insert(name.text.clone(), Variable { value, spec, carried: Some(carried) });
        Ok(())
    }

    /// A `print`, or with `help` an `assert`.
    fn message(&mut self, condition: &Expr, shown: &[Shown], help: Option<&'static str>) -> Checked<()> {
        let mut args = vec![self.condition(condition)?];
        let mut parts = Vec::from_iter(help.map(|_| Part::Text("assertion failed: ".into())));
        for item in shown {
            let part = match item {
                Shown::Text(text) => Part::Text(text.clone()),
                Shown::Variable(name) => {
                    let value = self.variable(name)?;
                    args.extend(self.stored(&value));
                    if let Some(Part::Value(_)) = parts.last() {
                        parts.push(Part::Text(" ".into()));
                    }
                    Part::Value(value.scalar)
                }
            };
            parts.push(part);
        }
        let site = self.site(parts, help);
        self.push(if help.is_some() { Op::Check(site) } else { Op::Print(site) }, &args);
        Ok(())
    }

    fn literal(&mut self, literal: &Literal, spec: &Spec) -> Checked<Value> {
        let shape: Option<Vec<usize>> = spec.shape.iter().map(|extent| extent.map(|extent| extent as usize)).collect();
        let Some(shape) = shape.filter(|shape| !shape.is_empty()) else {
            return self.fail("an array literal needs all its extents stated", "write `uint8 A[2] = {1, 2};`");
        };
        let mut elements = Vec::new();
        self.gather(literal, &shape, &Spec { scalar: spec.scalar, shape: Vec::new() }, &mut elements)?;
        Ok(self.typed(spec, |this, ty, part| match elements.is_empty() {
            true => this.constant(Op::Table(Grid { shape: shape.clone(), items: Vec::new() }.into(), ty.element)),
            false => {
                this.push(Op::Pack(shape.clone()), &Vec::from_iter(elements.iter().map(|element| element.parts[part])))
            }
        }))
    }

    fn gather(&mut self, literal: &Literal, shape: &[usize], element: &Spec, into: &mut Vec<Value>) -> Checked<()> {
        match (literal, shape) {
            (Literal::Rows(rows, _), [extent, rest @ ..]) if rows.len() == *extent && !rest.is_empty() => {
                rows.iter().try_for_each(|row| self.gather(row, rest, element, into))
            }
            (Literal::Elements(items, _), [extent] | [extent @ 0, ..]) if items.len() == *extent => {
                items.iter().try_for_each(|item| {
                    let value = self.unsettled(item)?;
                    into.push(self.at(item.span, |this| this.narrow(value, element))?);
                    Ok(())
                })
            }
            (Literal::Rows(_, span) | Literal::Elements(_, span), _) => {
                let wanted = counted(shape[0], if shape.len() > 1 { "row" } else { "element" });
                refuse(
                    *span,
                    format!("this should have {wanted}"),
                    "match the declared shape, with a level of braces a dimension",
                )
            }
        }
    }
}

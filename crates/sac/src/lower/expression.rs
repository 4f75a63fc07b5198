//! Expressions and calls.

use super::Lowering;
use super::choice::Arm;
use super::value::{Pending, Value};
use crate::diagnostic::{Checked, counted, problem};
use crate::graph::Operator::*;
use crate::graph::{Id, Op};
use crate::syntax::ast::{Binary, Call, Expr, Form};
use crate::{Kind, Scalar, Span, limits};

impl Lowering<'_> {
    /// Runs `work` with `span` as the place of its nodes and errors.
    pub fn at<T>(&mut self, span: Span, work: impl FnOnce(&mut Self) -> T) -> T {
        let outer = std::mem::replace(&mut self.span, span);
        let result = work(self);
        self.span = outer;
        result
    }

    /// The values after `=` or `return`, each with its place.
    pub fn spread(&mut self, exprs: &[Expr]) -> Checked<Vec<(Value, Span)>> {
        let mut all = Vec::new();
        for expr in exprs {
            all.extend(self.values(expr)?.into_iter().map(|value| (value, expr.span)));
        }
        Ok(all)
    }

    /// One value that is about to be narrowed.
    pub fn unsettled(&mut self, expr: &Expr) -> Checked<Value> {
        let [value] = <[Value; 1]>::try_from(self.values(expr)?).map_err(|values| {
            problem(expr.span, format!("expected one value, but this gives {}", values.len()))
                .help("bind them to names first; `_` drops one")
        })?;
        Ok(value)
    }

    /// One value, passed through `check`.
    pub fn checked(&mut self, expr: &Expr, check: impl FnOnce(&Self, Value) -> Checked<Value>) -> Checked<Value> {
        let value = self.unsettled(expr)?;
        self.at(expr.span, |this| check(this, this.settle(value)?))
    }

    pub fn single(&mut self, expr: &Expr) -> Checked<Value> {
        self.checked(expr, |_, value| Ok(value))
    }

    pub fn integer(&mut self, expr: &Expr) -> Checked<Id> {
        Ok(self.checked(expr, Self::whole_number)?.id())
    }

    pub fn truth(&self, value: Value) -> Checked<Value> {
        self.need_scalar(&value)?;
        if value.scalar.kind != Kind::Bool {
            return self.fail(format!("expected `bool`, but found `{}`", value.spec()), "compare it, as in `x != 0`");
        }
        Ok(value)
    }

    pub fn condition(&mut self, expr: &Expr) -> Checked<Id> {
        Ok(self.checked(expr, Self::truth)?.id())
    }

    pub fn array(&mut self, expr: &Expr) -> Checked<Value> {
        self.checked(expr, |this, value| match value.rank() {
            0 => this.fail(format!("expected an array, but found `{}`", value.spec()), "give an array here"),
            _ => Ok(value),
        })
    }

    pub fn values(&mut self, expr: &Expr) -> Checked<Vec<Value>> {
        self.at(expr.span, |this| {
            if this.shared.nodes + this.nodes.len() > limits::NODES {
                let cause = format!("the program has more operations than the limit of {}", limits::NODES);
                return this.fail(cause, "use loops in place of repeated text");
            }
            let values = this.form(&expr.form)?;
            values.iter().try_for_each(|value| this.check_width(value))?;
            Ok(values)
        })
    }

    fn form(&mut self, form: &Form) -> Checked<Vec<Value>> {
        Ok(vec![match form {
            Form::Integer(value) => Value::real(Kind::INTEGER, self.int(value.clone())),
            Form::Pattern(value) => Value::real(Kind::Bits(value.bits().max(1) as u32), self.int(value.clone())),
            Form::Real(number) => {
                let crate::graph::Number::Float(precision, _) = number else {
                    unreachable!("a real is floating point")
                };
                Value::real(Kind::Float(*precision), self.constant(Op::Constant(number.clone())))
            }
            Form::Bool(value) => Value::real(Kind::Bool, self.int(u8::from(*value))),
            Form::Variable(name) => self.variable(name)?,
            Form::Subscripted(name, subscripts) => {
                let array = self.variable(name)?;
                self.subscript(&array, subscripts)?
            }
            Form::Negate(operand) => {
                let Value { mut scalar, parts, .. } = self.checked(operand, Self::any_number)?;
                if let Kind::Exact { width, .. } = &mut scalar.kind {
                    *width = None;
                }
                Value::of(scalar, parts.into_iter().map(|part| self.op(Neg, [part])).collect())
            }
            Form::Not(operand) => {
                let operand = self.condition(operand)?;
                Value::real(Kind::Bool, self.with(Xor, operand, 1))
            }
            Form::Cast(written, operand) => {
                let value = self.unsettled(operand)?;
                self.narrow(value, &written.spec)?
            }
            Form::Chain(first, rest) => self.chain(first, rest)?,
            Form::Parenthesised(inner) => self.unsettled(inner)?,
            Form::Complex(parts) => {
                let parts = [self.checked(&parts[0], Self::real_number)?, self.checked(&parts[1], Self::real_number)?];
                let common = self.common(&parts)?;
                let kind =
                    if let Kind::Exact { fraction, .. } = common.kind { Kind::exact(fraction) } else { common.kind };
                Value::of(Scalar { kind, complex: true }, parts.map(|part| self.widen(part, common).id()).into())
            }
            Form::Block(body) => {
                let unrooted = |(value, _): (Value, Span)| match value.pending {
                    Pending::Root(..) => Value { pending: Pending::Nothing, ..value },
                    _ => value,
                };
                return Ok(self.body(body)?.into_iter().map(unrooted).collect());
            }
            Form::Conditional(parts) => {
                return self.choose(&[Arm::Expr(&parts[1]), Arm::Expr(&parts[2])], |this, _| this.condition(&parts[0]));
            }
            Form::If(arms, otherwise) => {
                let bodies = Vec::from_iter(arms.iter().map(|(_, body)| body).chain([otherwise]).map(Arm::Body));
                return self.choose(&bodies, |this, arm| this.condition(&arms[arm].0));
            }
            Form::Switch(subject, cases, default) => return self.switch(subject, cases, default.as_ref()),
            Form::Loop(repetition) => return self.repetition(repetition),
            Form::Call(call) => return self.call(call),
        }])
    }

    fn chain(&mut self, first: &Expr, rest: &[(Binary, Expr)]) -> Checked<Value> {
        let lazy = matches!(rest[0].0, Binary::And | Binary::Or);
        let mut left = if lazy { self.checked(first, Self::truth)? } else { self.single(first)? };
        for (binary, right) in rest {
            self.span = first.span.to(right.span);
            left = if lazy {
                let test = left.id();
                let arms = if *binary == Binary::And {
                    [Arm::Test(right), Arm::Known(false)]
                } else {
                    [Arm::Known(true), Arm::Test(right)]
                };
                self.choose(&arms, |_, _| Ok(test))?.remove(0)
            } else {
                let right = self.single(right)?;
                self.binary(*binary, left, right)?
            };
            self.check_width(&left)?;
        }
        Ok(left)
    }

    /// Checks that a call has from `least` to `most` arguments.
    pub fn arity(&self, call: &Call, least: usize, most: usize) -> Checked<()> {
        if (least..=most).contains(&call.arguments.len()) {
            return Ok(());
        }
        let range = if least == most { String::new() } else { format!("{least} or ") };
        let cause = format!(
            "`{}` takes {range}{}, but has {}",
            call.name.text,
            counted(most, "argument"),
            call.arguments.len()
        );
        Err(problem(call.span, cause).help("add or remove arguments"))
    }

    fn call(&mut self, call: &Call) -> Checked<Vec<Value>> {
        let Some(&index) = self.by_name.get(call.name.text.as_str()) else {
            return self.builtin(call);
        };
        let function = &self.functions[index];
        self.ignore_hints(&call.hints)?;
        let declared = |error: Box<crate::diagnostic::Diagnostic>| error.related(function.name.span, "declared here");
        if function.body.is_none() || function.parameters.iter().any(|(_, name)| name.is_none()) {
            let cause = format!("`{}` is called, but is only a prototype", call.name.text);
            return self.fail(cause, "give it a body, and a name for each parameter").map_err(declared);
        }
        self.arity(call, function.parameters.len(), function.parameters.len()).map_err(declared)?;
        let mut args = Vec::new();
        for (argument, (written, _)) in call.arguments.iter().zip(&function.parameters) {
            let value = self.unsettled(argument)?;
            let value = self.at(argument.span, |this| this.narrow(value, &written.spec)).map_err(declared)?;
            args.extend(self.stored(&value));
        }
        self.calls.push((index, call.span));
        let id = self.push(Op::Call(index), &args);
        let returned = |this: &mut Self, ty, _| {
            let op = Op::Returned(this[id].outputs.len());
            this.output(op, &[id], Some(ty))
        };
        Ok(function.results.iter().map(|result| self.typed(&result.spec, returned)).collect())
    }
}

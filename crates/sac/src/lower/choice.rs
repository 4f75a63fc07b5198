//! `if`, `switch`, `?:`, `&&` and `||`, which evaluate one arm.

use super::Lowering;
use super::value::Value;
use crate::diagnostic::{Checked, counted, problem};
use crate::graph::Operator::{Equal, Or};
use crate::graph::{Id, Op};
use crate::syntax::ast::{Body, Case, Expr};
use crate::{Kind, limits};

pub(super) enum Arm<'a> {
    Body(&'a Body),
    Expr(&'a Expr),
    /// An expression that must be `bool`.
    Test(&'a Expr),
    Known(bool),
}

impl Lowering<'_> {
    /// The values of the first arm whose `test` holds. The last arm has no test.
    pub fn choose(
        &mut self,
        arms: &[Arm],
        mut test: impl FnMut(&mut Self, usize) -> Checked<Id>,
    ) -> Checked<Vec<Value>> {
        if arms.is_empty() || arms.len() > limits::ARMS {
            return self
                .fail(format!("a choice has from 1 to {} arms", limits::ARMS), "for many cases, index an array");
        }
        let (mut earlier, mut values) = (Vec::new(), Vec::<Vec<Value>>::new());
        for (index, arm) in arms.iter().enumerate() {
            let condition = (index + 1 < arms.len()).then(|| test(self, index)).transpose()?;
            condition.inspect(|_| self.enter(None));
            let own = match arm {
                Arm::Body(body) => self.body(body)?.into_iter().map(|(value, _)| value).collect(),
                Arm::Expr(expr) => self.values(expr)?,
                Arm::Test(expr) => vec![self.checked(expr, Self::truth)?],
                Arm::Known(value) => vec![Value::real(Kind::Bool, self.int(u8::from(*value)))],
            };
            if let Some(first) = values.first().filter(|first| first.len() != own.len()) {
                let cause = format!("one arm gives {}, but another gives {}", counted(first.len(), "value"), own.len());
                return self.fail(cause, "return as many from each");
            }
            values.push(own.into_iter().map(|value| self.settle(value)).collect::<Checked<_>>()?);
            if let Some(condition) = condition {
                earlier.push((condition, self.leave()));
                self.enter(None);
            }
        }
        let types = (0..values[0].len())
            .map(|at| self.common(values.iter().map(|arm| &arm[at])))
            .collect::<Checked<Vec<_>>>()?;
        let mut last_arm = |this: &mut Self| {
            let stored = |(value, &to)| {
                let value = this.widen(value, to);
                this.stored(&value)
            };
            Vec::from_iter(values.pop().into_iter().flatten().zip(&types).flat_map(stored))
        };
        let mut joined = last_arm(self);
        for (condition, block) in earlier.into_iter().rev() {
            let otherwise = self.leave();
            self.open.push(block);
            let (chosen, block) = (last_arm(self), self.leave());
            let id = self.create(Op::If, &[condition], None);
            self.end(id, [block, otherwise]);
            joined = chosen.into_iter().zip(joined).map(|(a, b)| self.output(Op::Joined, &[id, a, b], None)).collect();
        }
        Ok(types.iter().map(|&scalar| self.whole(scalar, joined.drain(..scalar.parts()).collect())).collect())
    }

    pub fn switch(&mut self, subject: &Expr, cases: &[Case], default: Option<&Body>) -> Checked<Vec<Value>> {
        let value = self.integer(subject)?;
        let (mut tests, mut seen, never) = (Vec::new(), rustc_hash::FxHashSet::default(), self.int(0));
        for case in cases {
            tests.push(case.labels.iter().fold(never, |any, (label, span)| {
                if !seen.insert(label) {
                    self.shared
                        .diagnostics
                        .warn(problem(*span, "this label is repeated").help("only the first is chosen"));
                }
                let equal = self.with(Equal, value, label.clone());
                self.op(Or, [any, equal])
            }));
        }
        if default.is_none() {
            let any = tests.iter().fold(never, |any, &test| self.op(Or, [any, test]));
            self.at(subject.span, |this| {
                this.require(any, "no arm of the `switch` matches {}", &[value], "add a `default` arm")
            });
        }
        self.choose(&Vec::from_iter(cases.iter().map(|case| &case.body).chain(default).map(Arm::Body)), |_, arm| {
            Ok(tests[arm])
        })
    }
}

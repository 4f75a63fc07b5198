//! The rules of the binary operators.

use super::Lowering;
use super::value::{Value, numeric};
use crate::diagnostic::Checked;
use crate::graph::Operator::*;
use crate::graph::Width;
use crate::syntax::ast::Binary;
use crate::{Kind, Scalar};

impl Lowering<'_> {
    pub fn need_scalar(&self, value: &Value) -> Checked<()> {
        if value.rank() > 0 {
            return self
                .fail(format!("expected a scalar, but found `{}`", value.spec()), "loop over its elements with `for`");
        }
        Ok(())
    }

    /// `value` as a scalar number, real or complex.
    pub fn any_number(&self, mut value: Value) -> Checked<Value> {
        self.need_scalar(&value)?;
        if value.scalar.kind == Kind::Bool {
            return self
                .fail("expected a number, but found `bool`", "cast it, as in `(uint1) b`; or use `&&`, `||` and `!`");
        }
        value.scalar.kind = numeric(value.scalar.kind);
        Ok(value)
    }

    pub fn real_number(&self, value: Value) -> Checked<Value> {
        if value.scalar.complex {
            return self.fail(
                format!("expected a real number, but found `{}`", value.spec()),
                "take `real (z)` or `imag (z)`",
            );
        }
        self.any_number(value)
    }

    pub fn whole_number(&self, value: Value) -> Checked<Value> {
        let value = self.real_number(value)?;
        if !matches!(value.scalar.kind, Kind::Exact { fraction: 0, .. }) {
            return self
                .fail(format!("expected an integer, but found `{}`", value.spec()), "cast it, as in `(int32) x`");
        }
        Ok(value)
    }

    /// Any operator but `&&` and `||`.
    pub fn binary(&mut self, binary: Binary, a: Value, b: Value) -> Checked<Value> {
        self.need_scalar(&a).and(self.need_scalar(&b))?;
        let (operator, a, b) = match binary {
            Binary::Greater => (Less, b, a),
            Binary::GreaterEqual => (LessEqual, b, a),
            Binary::Less => (Less, a, b),
            Binary::LessEqual => (LessEqual, a, b),
            Binary::Equal => (Equal, a, b),
            Binary::NotEqual => (NotEqual, a, b),
            Binary::Mul => (Mul, a, b),
            Binary::Div => (Div, a, b),
            Binary::Rem => (Rem, a, b),
            Binary::Add => (Add, a, b),
            Binary::Sub => (Sub, a, b),
            Binary::Shl => (Shl, a, b),
            Binary::Shr => (Shr, a, b),
            Binary::BitAnd | Binary::And => (And, a, b),
            Binary::BitOr | Binary::Or => (Or, a, b),
            Binary::BitXor => (Xor, a, b),
        };
        match (operator, a.scalar.kind, b.scalar.kind) {
            (Equal | NotEqual, ..) => {
                let common = self.common([&a, &b])?;
                let (a, b) = (self.widen(a, common), self.widen(b, common));
                let tests = Vec::from_iter(a.parts.iter().zip(&b.parts).map(|(&a, &b)| self.op(operator, [a, b])));
                let joint = if operator == Equal { And } else { Or };
                Ok(Value::real(Kind::Bool, tests[1..].iter().fold(tests[0], |all, &test| self.op(joint, [all, test]))))
            }
            (Shl | Shr, kind, _) => {
                let (a, count) = (self.real_number(a)?, self.whole_number(b)?.id());
                if matches!(kind, Kind::Float(_)) {
                    return self.fail("floating point cannot be shifted", "use `ldexp (x, n)`");
                }
                let count = self.with(Max, count, 0);
                let count = self.with(Min, count, 255);
                let shifted = self.op(operator, [a.id(), count]);
                Ok(match kind {
                    Kind::Bits(bits) => Value::real(kind, self.op(Wrap(Width::unsigned(bits)), [shifted])),
                    _ => Value::real(Kind::exact(kind.fraction()), shifted),
                })
            }
            (And | Or | Xor, Kind::Bits(m), Kind::Bits(n)) => {
                Ok(Value::real(Kind::Bits(m.max(n)), self.op(operator, [a.id(), b.id()])))
            }
            (And | Or | Xor | Rem, ..) => {
                let args = [self.whole_number(a)?.id(), self.whole_number(b)?.id()];
                Ok(Value::real(Kind::INTEGER, self.op(operator, args)))
            }
            (Add | Sub | Mul | Div, ..) if a.scalar.complex || b.scalar.complex => {
                if a.scalar.complex != b.scalar.complex {
                    return self
                        .fail("complex values do not mix with others", "make the other complex, as in `(x, 0)`");
                }
                Ok(self.complex(operator, &a, &b))
            }
            _ => Ok(self.arithmetic(operator, &self.real_number(a)?, &self.real_number(b)?)),
        }
    }

    /// `+ - * /`, `<`, `<=`, `min` or `max` of two real numbers.
    pub fn arithmetic(&mut self, operator: crate::graph::Operator, a: &Value, b: &Value) -> Value {
        let (first, second) = (a.scalar.kind.fraction(), b.scalar.kind.fraction());
        let common = self.common([a, b]).expect("real numbers meet");
        let (kind, args) = match (common.kind, operator) {
            (Kind::Exact { .. }, Mul) => (Kind::exact(first + second), [a.id(), b.id()]),
            (Kind::Exact { fraction, .. }, Div) => {
                (Kind::exact(fraction), [self.shifted(a.id(), (fraction - first + second).into()), b.id()])
            }
            (kind, _) => {
                let args = [a, b].map(|value| self.widen(value.clone(), common).id());
                (if let Kind::Exact { fraction, .. } = kind { Kind::exact(fraction) } else { kind }, args)
            }
        };
        Value::real(if operator.compares() { Kind::Bool } else { kind }, self.op(operator, args))
    }

    pub fn complex(&mut self, operator: crate::graph::Operator, left: &Value, right: &Value) -> Value {
        let split = |value: &Value| [0, 1].map(|part| Value::real(value.scalar.kind, value.parts[part]));
        let ([a, b], [c, d]) = (split(left), split(right));
        let mut two = |[p, q]: [&Value; 2], joint, [r, s]: [&Value; 2]| {
            let (first, second) = (self.arithmetic(Mul, p, q), self.arithmetic(Mul, r, s));
            self.arithmetic(joint, &first, &second)
        };
        let [real, imaginary] = match operator {
            Mul => [two([&a, &c], Sub, [&b, &d]), two([&a, &d], Add, [&b, &c])],
            Div => {
                let norm = two([&c, &c], Add, [&d, &d]);
                [two([&a, &c], Add, [&b, &d]), two([&b, &c], Sub, [&a, &d])]
                    .map(|part| self.arithmetic(Div, &part, &norm))
            }
            _ => [self.arithmetic(operator, &a, &c), self.arithmetic(operator, &b, &d)],
        };
        Value::of(Scalar { kind: real.scalar.kind, complex: true }, vec![real.id(), imaginary.id()])
    }
}

//! Strength reduction: `x × 8` becomes `x << 3`, `x + −y` becomes `x − y`, and `200 < √x` becomes `40400 < x`.

use num_traits::Signed;

use super::rewrite::Rewriter;
use crate::graph::Operator::*;
use crate::graph::{Id, Op, Width};

pub(super) fn rule(to: &mut Rewriter, op: &Op, args: &[Id]) -> Option<Id> {
    let (&Op::Pure(operator), &[a, b]) = (op, args) else { return None };
    let natural = !to[a].ty.element.range()?.low.is_negative();
    let power = to.known(b).and_then(|value| {
        value.trailing_zeros().filter(|zeros| zeros + 1 == value.bits()).map(|zeros| (zeros, value.is_negative()))
    });
    let inside = |wanted, id| to.pure(id).filter(|(operator, _)| *operator == wanted).map(|(_, args)| args[0]);
    // The largest number whose root, rounded down, is at most `id` + `more`.
    let square = |id, more: i64| to.small(id).filter(|&root| root >= 0).map(|root| (root + more + 1).pow(2) - 1);
    Some(match (operator, power) {
        (Mul, _) if to.known(a).is_some() && to.known(b).is_none() => to.op(Mul, [b, a]),
        (Mul, _) if to.small(b) == Some(0) => b,
        (Mul, Some((places, negative))) => {
            let shifted = if places == 0 { a } else { to.with(Shl, a, places) };
            if negative { to.op(Neg, [shifted]) } else { shifted }
        }
        (Div, Some((places, false))) if natural => to.with(Shr, a, places),
        (Rem, Some((places @ 1..=128, false))) if natural => to.op(Wrap(Width::unsigned(places as u32)), [a]),
        (Add | Sub, _) if let Some(negated) = inside(Neg, b) => {
            to.op(if operator == Add { Sub } else { Add }, [a, negated])
        }
        (Add, _) if let Some(negated) = inside(Neg, a).filter(|_| to.known(b).is_none()) => to.op(Sub, [b, negated]),
        (Less | LessEqual, _)
            if let (Some(edge), Some(inner)) = (square(a, -i64::from(operator == LessEqual)), inside(Root, b)) =>
        {
            let edge = to.int(edge);
            to.op(Less, [edge, inner])
        }
        (Less | LessEqual, _)
            if let (Some(inner), Some(edge)) = (inside(Root, a), square(b, -i64::from(operator == Less))) =>
        {
            to.with(LessEqual, inner, edge)
        }
        _ => return None,
    })
}

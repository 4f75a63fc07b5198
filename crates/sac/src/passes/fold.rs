//! Folding: evaluates constants and loops over them, applies identities, and turns cheap choices into `Select`s.

use std::collections::BTreeMap;

use num_bigint::BigInt;
use num_traits::{Signed, Zero};

use super::rewrite::{Original, Rewriter};
use super::{Pass, lookup};
use crate::graph::Operator::{self, *};
use crate::graph::{Axis, Function, Id, Op, Range};
use crate::interpreter::{Machine, Value};

/// The most elements in a table that folding makes.
const TABLE_ELEMENTS: usize = 1 << 16;

pub(super) fn rule(to: &mut Rewriter, op: &Op, args: &[Id]) -> Option<Id> {
    match op {
        Op::Pure(operator) => pure(to, *operator, args),
        Op::Check(_) if to.small(args[0]) == Some(1) => Some(args[0]),
        Op::Print(_) if to.small(args[0]) == Some(0) => Some(args[0]),
        Op::Bound(_) if !to.range(args[0]).low.is_negative() && to.range(args[0]).high < to.range(args[1]).low => {
            Some(args[0])
        }
        Op::Load(axes) => {
            let (new_axes, bases): (Vec<_>, Vec<_>) =
                axes.iter().zip(&args[1..]).map(|(&axis, &base)| address(to, axis, base)).unzip();
            (bases != args[1..]).then(|| to.emit(Op::Load(new_axes), &[&args[..1], &bases].concat()))
        }
        _ => None,
    }
}

/// Moves the constant terms and factors of an index into its axis.
fn address(to: &mut Rewriter, axis: Axis, base: Id) -> (Axis, Id) {
    let moved = |by: i64| Axis { offset: axis.offset + by * axis.step, ..axis };
    let scaled = |by: i64| Axis { step: axis.step * by, ..axis };
    let (axis, base) = match (to.small(base), to.pure(base)) {
        _ if axis.step.max(axis.offset.abs()) >= 1 << 24 => return (axis, base),
        (Some(value), _) => return (Axis { step: 1, ..moved(value) }, to.int(0)),
        (_, Some((Add, &[rest, term]))) if let Some(term) = to.small(term) => (moved(term), rest),
        (_, Some((Mul, &[rest, factor]))) if let Some(factor @ 1..) = to.small(factor) => (scaled(factor), rest),
        (_, Some((Shl, &[rest, places]))) if let Some(places @ 0..24) = to.small(places) => (scaled(1 << places), rest),
        _ => return (axis, base),
    };
    address(to, axis, base)
}

fn pure(to: &mut Rewriter, operator: Operator, args: &[Id]) -> Option<Id> {
    let constant = |id: &Id| if let Op::Constant(number) = &to[*id].op { Some(number) } else { None };
    if let Some(numbers) = args.iter().map(constant).collect::<Option<Vec<_>>>() {
        let value = operator.apply(&numbers);
        return Some(to.constant(Op::Constant(value)));
    }
    if let Some(value) = to.infer(&Op::Pure(operator), args).element.range().and_then(Range::constant) {
        return Some(to.int(value.clone()));
    }
    let (a, b) = match *args {
        [test, chosen, otherwise] => return select(to, test, chosen, otherwise),
        // |a − b| has one form, the later pixel first, so that CSE finds it from either side.
        [difference]
            if operator == Abs
                && let Some((Sub, &[a, b])) = to.pure(difference) =>
        {
            let place = |id: Id| {
                if let Op::Load(axes) = &to[id].op {
                    Some(Vec::from_iter(axes.iter().map(|axis| axis.start + axis.offset)))
                } else {
                    None
                }
            };
            let swapped = (place(a)? < place(b)?).then(|| to.op(Sub, [b, a]))?;
            return Some(to.op(Abs, [swapped]));
        }
        [a, b] if to[a].ty.element.range().is_some() => (a, b),
        _ => return None,
    };
    let (left, right, value) = (to.range(a), to.range(b), to.known(b).cloned());
    let (inner, is_bool) = (to.pure(a).map(|(operator, args)| (operator, args.to_vec())), Range::new(0, 1).holds(left));
    Some(match (operator, to.small(b)) {
        _ if operator.commutes() && (to.known(a).is_some(), a) > (value.is_some(), b) => to.op(operator, [b, a]),
        (Add | Sub | Shl | Shr | Or | Xor, Some(0)) | (Mul | Div, Some(1)) => a,
        (And | Equal, Some(1)) | (NotEqual, Some(0)) if is_bool => a,
        (Or, Some(1)) if is_bool => b,
        (Sub | Xor | Less | NotEqual, _) if a == b => to.int(0),
        (Equal | LessEqual, _) if a == b => to.int(1),
        (Min | Max | And | Or, _) if a == b => a,
        (Min | Max, _) if left.high <= right.low => {
            if operator == Min {
                a
            } else {
                b
            }
        }
        (Min | Max, _) if right.high <= left.low => {
            if operator == Min {
                b
            } else {
                a
            }
        }
        (Sub, _) if let Some(value) = &value => to.with(Add, a, -value),
        (Xor, Some(1))
            if let Some((test @ (Less | LessEqual), inner)) = &inner
                && to[inner[0]].ty.element.range().is_some() =>
        {
            to.op(if *test == Less { LessEqual } else { Less }, [inner[1], inner[0]])
        }
        (Add | Mul | Min | Max | Xor, _)
            if let Some((same, inner)) = &inner
                && *same == operator
                && value.is_some()
                && to.known(inner[1]).is_some() =>
        {
            let both = to.op(operator, [inner[1], b]);
            to.op(operator, [inner[0], both])
        }
        (Shr, Some(right))
            if let Some((Shl, inner)) = &inner
                && let Some(left) = to.small(inner[1]) =>
        {
            to.with(if left > right { Shl } else { Shr }, inner[0], (left - right).abs())
        }
        _ => return None,
    })
}

/// A sum of multiples of nodes, and of 1 (the key `None`).
pub(super) type Terms = BTreeMap<Option<Id>, BigInt>;

/// Adds `factor` × `id` to `terms`, looking into the sums and multiples that `opens` allows.
pub(super) fn add_terms(
    function: &Function,
    id: Id,
    factor: BigInt,
    terms: &mut Terms,
    opens: &mut impl FnMut(Id) -> bool,
) {
    let parts = match function.pure(id).filter(|_| opens(id)) {
        _ if let Some(value) = function.known(id) => return *terms.entry(None).or_default() += factor * value,
        Some((Add, &[a, b])) => vec![(a, factor.clone()), (b, factor)],
        Some((Sub, &[a, b])) => vec![(a, factor.clone()), (b, -factor)],
        Some((Neg, &[a])) => vec![(a, -factor)],
        Some((Mul, &[a, b])) if let Some(by) = function.known(b) => vec![(a, factor * by)],
        Some((Shl, &[a, b])) if let Some(by) = function.small(b) => vec![(a, factor << by)],
        _ => return *terms.entry(Some(id)).or_default() += factor,
    };
    parts.into_iter().for_each(|(part, factor)| add_terms(function, part, factor, terms, opens));
}

fn select(to: &mut Rewriter, test: Id, chosen: Id, otherwise: Id) -> Option<Id> {
    let is_bool = |id: Id| to[id].ty.element.range().is_some_and(|range| Range::new(0, 1).holds(range));
    match (to.small(test), to.small(chosen), to.small(otherwise)) {
        (Some(0), ..) => return Some(otherwise),
        (known, ..) if known.is_some() || chosen == otherwise => return Some(chosen),
        (_, _, Some(0)) if is_bool(chosen) => return Some(to.op(And, [test, chosen])),
        (_, Some(1), _) if is_bool(otherwise) => return Some(to.op(Or, [test, otherwise])),
        _ => {}
    }
    // `a < b ? x : y` is the larger of x and y if x − y is a positive multiple of b − a.
    let (Less | LessEqual, &[a, b]) = to.pure(test)? else { return None };
    to[a].ty.element.range().and(to[chosen].ty.element.range())?;
    let difference = |first, second| {
        let (mut terms, mut left) = (Terms::new(), 0..16);
        for (id, sign) in [(first, 1), (second, -1)] {
            add_terms(to, id, sign.into(), &mut terms, &mut |_| left.next().is_some());
        }
        terms.retain(|_, factor| !factor.is_zero());
        terms
    };
    let (gap, margin) = (difference(chosen, otherwise), difference(b, a));
    let scale = [1, -1, 2, -2]
        .into_iter()
        .find(|&scale| gap == margin.iter().map(|(&id, factor)| (id, factor * scale)).collect())?;
    Some(to.op(if scale > 0 { Max } else { Min }, [chosen, otherwise]))
}

/// Copies an `If`: as one arm if its condition is known, and as `Select`s if both arms are cheap and cannot fail.
pub(super) fn choice(to: &mut Rewriter, from: &mut Original, id: Id) {
    let (function, node, folds) = (from.function, &from.function[id], to.context.is_on(Pass::Fold));
    let test = from.map[node.args[0].0];
    let known = to.small(test).filter(|_| folds).map(|test| usize::from(test == 0));
    let cheap = |&inner: &Id| {
        function[inner].op.is_flat() && !matches!(function[inner].op, Op::Pure(Math(name)) if name != "fabs")
    };
    let selects = folds
        && node.blocks.iter().flatten().all(cheap)
        && node.outputs.iter().all(|&output| function[output].ty.extents.is_empty());
    let mut arms = Vec::new();
    for (_, block) in node.blocks.iter().enumerate().filter(|(arm, _)| known.is_none_or(|known| known == *arm)) {
        let nests = known.is_none() && !selects;
        nests.then(|| to.enter(None));
        to.block(from, block);
        arms.extend(nests.then(|| to.leave()));
    }
    let copy = (!arms.is_empty()).then(|| to.create(Op::If, &[test], None));
    copy.inspect(|&copy| to.end(copy, arms));
    for &output in &node.outputs {
        let values = from.mapped(&function[output].args[1..]);
        let value = match (known, copy) {
            (Some(arm), _) => values[arm],
            (_, Some(copy)) => to.output(Op::Joined, &[copy, values[0], values[1]], None),
            _ => to.op(Select, [test, values[0], values[1]]),
        };
        to.alias(from, output, value);
    }
}

/// Replaces the newest loop by its outputs' values, if it reads only constants and is short.
pub(super) fn evaluate(to: &mut Rewriter, id: Id) -> Option<Vec<Id>> {
    // Forgetting this loop would forget the checks that were moved out of it.
    if matches!(&to[id].op, Op::For(schedule) if schedule.shielded) {
        return None;
    }
    let marked = matches!(&to[id].op, Op::For(schedule) if schedule.lookup);
    let steps = if to[id].op == Op::While {
        1 << 18
    } else {
        u64::try_from(to.trips(id).high).ok()? * to[id].blocks[0].len() as u64
    };
    let allowed = to.context.fuel.min(if to[id].op == Op::While { steps } else { 10_000_000 });
    if !to.context.is_on(if marked { Pass::Lookup } else { Pass::Fold })
        || steps > allowed
        || !to.free(&[id]).is_empty()
    {
        return None;
    }
    let mut machine = Machine { functions: &to.context.plain.functions, fuel: allowed, print: None };
    let values = machine.evaluate(to, id);
    to.context.fuel -= allowed - machine.fuel;
    let grids = Vec::from_iter(values.ok()?.iter().map(Value::grid));
    if grids.iter().any(|grid| grid.items.len() > TABLE_ELEMENTS) {
        return None;
    }
    let elements = Vec::from_iter(to[id].outputs.iter().map(|&output| to[output].ty.element.clone()));
    to.roll_back(id.0);
    let constant = |(grid, element)| match Value::from(grid) {
        Value::Number(number) => to.constant(Op::Constant(number)),
        array => lookup::table(to, array.grid(), element),
    };
    Some(grids.into_iter().zip(elements).map(constant).collect())
}

//! Code motion: what does not change in a loop is computed before it, and so are checks whose outcome is known by then.

use super::Pass;
use super::rewrite::Rewriter;
use crate::graph::Operator::*;
use crate::graph::{Id, Op, Open, Range};

/// The open block that a new node belongs in: the one before the outermost loop that it does not depend on.
pub(super) fn level(to: &Rewriter, id: Id) -> usize {
    let (node, here) = (&to[id], to.level());
    let needs = match &node.op {
        _ if !to.context.is_on(Pass::Motion) => return here,
        Op::Pure(_) | Op::Extent(_) => node.args.clone(),
        Op::Load(axes) => {
            let within = |((axis, &base), extent): ((&crate::graph::Axis, &Id), &Range)| {
                let at = |end| end * axis.step + axis.start + axis.offset;
                Range::new(0, &extent.low - 1).holds(&Range::new(at(&to.range(base).low), at(&to.range(base).high)))
            };
            if !axes.iter().zip(&node.args[1..]).zip(&to[node.args[0]].ty.extents).all(within) {
                return here;
            }
            node.args.clone()
        }
        Op::For(_) if !to.walk(&[id]).iter().any(|&inner| to[inner].op.has_effect()) => to.free(&[id]),
        _ => return here,
    };
    let mut floor = needs.iter().map(|&need| to.depth(need).unwrap_or(here)).max().unwrap_or(0);
    if node.op.is_loop() {
        let vouches = |block: &Open| {
            block.guarded
                || block.owner.is_some_and(|owner| matches!(&to[owner].op, Op::For(schedule) if schedule.shielded))
        };
        floor = floor.max(to.open.iter().rposition(vouches).unwrap_or(0));
    }
    (floor..here).find(|&level| to.open[level + 1].owner.is_some()).unwrap_or(here)
}

/// The loop index that `id` rises or falls with, if it depends on no more of the open loop than that.
fn driver(to: &Rewriter, id: Id, depth: usize) -> Option<Option<Id>> {
    match (&to[id].op, &to[id].args[..]) {
        _ if to.depth(id) < Some(to.level()) => Some(None),
        (Op::Index(_), _) => Some(Some(id)),
        (Op::Pure(operator @ (Add | Sub | Mul | Shl)), &[a, b]) if depth > 0 => {
            match (driver(to, a, depth - 1)?, driver(to, b, depth - 1)?) {
                (index @ Some(_), None) => Some(index),
                (None, index @ Some(_)) if *operator != Shl => Some(index),
                _ => None,
            }
        }
        _ => None,
    }
}

/// `id` before its loop, with `value` for the index that drives it.
fn at(to: &mut Rewriter, id: Id, value: Id) -> Id {
    let node = to[id].clone();
    match node.op {
        _ if to.depth(id).is_some() => id,
        Op::Index(_) => value,
        op => {
            let args = Vec::from_iter(node.args.iter().map(|&arg| at(to, arg, value)));
            to.emit(op, &args)
        }
    }
}

/// Checks an invariant condition once, and a subscript that follows an index at its two ends.
pub(super) fn rule(to: &mut Rewriter, op: &Op, args: &[Id]) -> Option<Id> {
    let (&(Op::Check(site) | Op::Bound(site)), Some(owner)) = (op, to.open[to.level()].owner) else { return None };
    let index = driver(to, args[0], if matches!(op, Op::Bound(_)) { 6 } else { 0 })?;
    if to.context.prints
        || args[1..].iter().any(|&arg| driver(to, arg, 0) != Some(None))
        || index.is_some() && matches!(op, Op::Check(_))
    {
        return None;
    }
    let Op::For(schedule) = &mut to[owner].op else { return None };
    schedule.shielded = true;
    let (extents, body, zero) = (to[owner].args.clone(), to.leave(), to.int(0));
    let empty = extents.iter().fold(zero, |any, &extent| {
        let none = to.with(Equal, extent, 0);
        to.op(Or, [any, none])
    });
    let last =
        index.and_then(|index| if let Op::Index(dimension) = to[index].op { Some(extents[dimension]) } else { None });
    for end in [zero].into_iter().chain(last.map(|extent| to.with(Sub, extent, 1))) {
        let mut args = args.to_vec();
        if let Op::Bound(_) = op {
            args[0] = at(to, args[0], end);
            let ends = [to.op(LessEqual, [zero, args[0]]), to.op(Less, [args[0], args[1]])];
            args.insert(0, to.op(And, ends));
        }
        args[0] = to.op(Or, [empty, args[0]]);
        to.emit(Op::Check(site), &args);
    }
    to.open.push(body);
    Some(args[0])
}

//! Size inference: down from the node that made an array, and up or sideways from a check that an extent is a constant.

use rustc_hash::FxHashMap;

use super::rewrite::{Context, Rewriter};
use crate::graph::Operator::{Add, Equal, Max};
use crate::graph::{Function, Id, Op};

pub(super) fn rule(to: &mut Rewriter, op: &Op, args: &[Id]) -> Option<Id> {
    let &Op::Extent(dimension) = op else { return None };
    let array = &to[args[0]];
    match array.op {
        _ if let Some(extent) = array.ty.extents[dimension].constant().cloned() => Some(to.int(extent)),
        Op::Array(_) | Op::Stack(_) => to[array.args[0]].args.get(dimension).copied(),
        _ => None,
    }
}

/// Moves each check in the function's body that fixes an extent up to where the extent is found.
pub(super) fn run(context: &mut Context, function: &Function) -> Function {
    let function = context.copy(function);
    let mut facts = FxHashMap::default();
    for &check in function.body.iter().filter(|_| !context.prints) {
        if let (Op::Check(site), &[test, first, second]) = (&function[check].op, &function[check].args[..])
            && let Some((Equal, &[mut extent, value])) = function.pure(test)
            && [[extent, value], [value, extent]].contains(&[first, second])
            && let Some(stated) = function.small(value)
        {
            let mut value = stated;
            loop {
                (extent, value) = match function.pure(extent) {
                    Some((Max, &[inner, floor])) if function.small(floor).is_some_and(|floor| floor < value) => {
                        (inner, value)
                    }
                    Some((Add, &[inner, term])) if let Some(term) = function.small(term) => (inner, value - term),
                    _ => break,
                };
            }
            if matches!(function[extent].op, Op::Extent(_))
                && function.range(extent).holds(&crate::graph::Range::point(value))
            {
                facts.entry(extent).or_insert((*site, value, stated));
            }
        }
    }
    context.rewrite(&function, &|to, from, id: Id| {
        let Some(&(site, value, stated)) = facts.get(&id) else { return false };
        to.copy(from, id);
        let found = to.with(Add, from.map[id.0], stated - value);
        let args = [to.with(Equal, from.map[id.0], value), to.with(Max, found, 0), to.int(stated)];
        to.emit(Op::Check(site), &args);
        from.map[id.0] = to.int(value);
        true
    })
}

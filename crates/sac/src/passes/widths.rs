//! Bit-width narrowing. Forwards, a `Wrap` whose operand fits is dropped, so its users see the narrower range.
//! Backwards, an operator computes only the low bits that a later `Wrap` keeps.

use super::rewrite::Rewriter;
use crate::graph::Operator::*;
use crate::graph::{Function, Id, Op, Width};

pub(super) fn rule(to: &mut Rewriter, op: &Op, args: &[Id]) -> Option<Id> {
    matches!(op, Op::Pure(Wrap(width)) if width.range().holds(to.range(args[0]))).then(|| args[0])
}

pub(super) fn truncate(function: &mut Function) {
    let (mut needed, all) = (vec![0; function.nodes.len()], function.walk(&function.body));
    let others = all.iter().filter(|&&id| function.pure(id).is_none()).flat_map(|&id| &function[id].args);
    others.chain(&function.results).for_each(|id| needed[id.0] = u32::MAX);
    for &id in all.iter().rev() {
        let Some((operator, args)) = function.pure(id).map(|(operator, args)| (operator, args.to_vec())) else {
            continue;
        };
        let (bits, all_bits) = (needed[id.0], u32::MAX);
        let cuts = function[id].ty.element.range().is_some_and(|range| (1..range.width().bits).contains(&bits));
        let (cuts, demands) = match operator {
            Wrap(width) => (false, [width.bits; 3]),
            Add | Sub | Mul | Neg | And | Or | Xor if cuts => (true, [bits; 3]),
            Select if cuts => (true, [all_bits, bits, bits]),
            Shl if cuts => (true, [bits, all_bits, all_bits]),
            Shr if cuts && let Some(places) = function.small(args[1]) => {
                (true, [bits + places as u32, all_bits, all_bits])
            }
            _ => (false, [all_bits; 3]),
        };
        args.iter().zip(demands).for_each(|(arg, demand)| needed[arg.0] = needed[arg.0].max(demand));
        if cuts {
            (function[id].ty, function[id].truncated) = (Width::unsigned(bits).range().into(), true);
        }
    }
}

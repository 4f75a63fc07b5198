//! Window compaction: an operation on old columns is done when they are the newest, and its narrower result is delayed.
//!
//! Expressions that span up to some number of columns are moved, for the number that leaves the fewest register bits.

use rustc_hash::FxHashMap;

use super::rewrite::{Context, Original, Rewriter, stencils};
use super::window::{narrow, windows};
use crate::graph::{Function, Id, Op};

const WIDEST_SPAN: i64 = 8;

/// The nodes to move, each with its number of columns.
fn plan(function: &Function, id: Id) -> Vec<(Id, i64)> {
    let (windows, body) = (windows(function, id), &function[id].blocks[0]);
    let slack = |window: &super::window::Window, axis: &crate::graph::Axis| (window.newest - axis.offset) / axis.step;
    // The least and the most columns that the taps under each node are behind the newest.
    let mut reach = FxHashMap::from_iter(
        windows.iter().flat_map(|window| window.taps.iter().map(|(tap, axis)| (*tap, [slack(window, axis); 2]))),
    );
    for &node in body.iter().filter(|&&node| function.pure(node).is_some()) {
        let operands = function[node]
            .args
            .iter()
            .filter(|&&arg| !function[arg].op.is_constant())
            .map(|arg| reach.get(arg).copied());
        let own = operands.reduce(|a, b| a.zip(b).map(|(a, b)| [a[0].min(b[0]), a[1].max(b[1])])).flatten();
        reach.extend(own.map(|own| (node, own)));
    }
    let attempt = |span: i64| {
        let moves = |node: &Id| {
            function.pure(*node).is_some()
                && reach.get(node).is_some_and(|[least, most]| most - least <= span && least < &256)
        };
        let (mut cuts, mut shifts) = (FxHashMap::default(), FxHashMap::<Id, i64>::default());
        for user in function.walk(&[id]).into_iter().rev() {
            for arg in &function[user].args {
                let shift = match (moves(&user), moves(arg)) {
                    (true, _) => shifts.get(&user).copied().unwrap_or(0),
                    (_, true) => *cuts.entry(*arg).or_insert(reach[arg][0]),
                    _ => 0,
                };
                shifts.entry(*arg).and_modify(|least| *least = shift.min(*least)).or_insert(shift);
            }
        }
        let held = |window: &super::window::Window| {
            let oldest =
                window.taps.iter().map(|(tap, axis)| axis.offset + shifts.get(tap).unwrap_or(&0) * axis.step).min();
            (window.newest - oldest.unwrap_or(0) + 1) * window.column_bits
        };
        let delayed: i64 = cuts.iter().map(|(&node, shift)| shift * i64::from(function[node].ty.element.bits())).sum();
        (
            delayed + windows.iter().map(held).sum::<i64>(),
            Vec::from_iter(cuts.into_iter().filter(|&(_, shift)| shift > 0)),
        )
    };
    // A span of −1 moves nothing.
    (-1..=WIDEST_SPAN).map(attempt).min_by_key(|(bits, _)| *bits).unwrap_or_default().1
}

pub(super) fn run(context: &mut Context, function: Function) -> Function {
    // A CPU holds no window in registers.
    let cuts = FxHashMap::from_iter(
        stencils(&function).into_iter().filter(|_| !context.for_cpu()).flat_map(|id| plan(&function, id)),
    );
    if cuts.is_empty() {
        return function;
    }
    narrow(context.rewrite(&function, &|to, from, id| {
        let Some(&columns) = cuts.get(&id) else { return false };
        let early = advanced(to, from, id, columns, &mut FxHashMap::default());
        let delayed = to.earlier(early, [0, columns]);
        to.alias(from, id, delayed);
        true
    }))
}

/// A node as it will be `columns` iterations on.
fn advanced(to: &mut Rewriter, from: &Original, id: Id, columns: i64, done: &mut FxHashMap<Id, Id>) -> Id {
    let (node, mut op) = (&from.function[id], from.function[id].op.clone());
    let args = match &mut op {
        _ if let Some(&copy) = done.get(&id) => return copy,
        Op::Load(axes) => {
            axes.iter_mut().rev().take(1).for_each(|axis| axis.offset += columns * axis.step);
            from.mapped(&node.args)
        }
        Op::Pure(_) => node.args.iter().map(|&arg| advanced(to, from, arg, columns, done)).collect(),
        _ => return from.map[id.0],
    };
    *done.entry(id).or_insert(to.emit(op, &args))
}

//! Look-up tables: a `lookup` function is evaluated for every argument, and its calls become loads.

use super::rewrite::Rewriter;
use crate::Span;
use crate::graph::Operator::{Add, Math, Shl, Sub};
use crate::graph::{Element, Function, Graph, Grid, Id, Number, Op, count, positions};
use crate::interpreter::{Machine, Value};

/// Vector units compute this many operations in less time than they look one up.
const CHEAP_NODES: usize = 48;
const STEPS: u64 = 50_000_000;

/// A table of these values. `fallback` is the type of an empty one.
pub(super) fn table(to: &mut Rewriter, grid: Grid, fallback: Element) -> Id {
    let element = grid.items.iter().map(Number::element).reduce(|all, one| all.union(&one)).unwrap_or(fallback);
    to.constant(Op::Table(grid.into(), element))
}

pub(super) fn call(to: &mut Rewriter, callee: &Function, arguments: &[Id]) -> Option<Vec<Id>> {
    let nodes = callee.walk(&callee.body);
    let slow = |&id: &Id| callee[id].op.is_loop() || matches!(callee[id].op, Op::Pure(Math(_)) | Op::Call(_));
    if to.context.for_cpu() && nodes.len() <= CHEAP_NODES && !nodes.iter().any(slow) {
        return None;
    }
    let types = Vec::from_iter(
        callee.parameters.iter().map(|&id| (callee.range(id), callee[id].ty.shape().unwrap_or_default())),
    );
    let bits: usize = types.iter().map(|(range, shape)| range.width().bits as usize * count(shape)).sum();
    let mut machine = Machine { functions: &to.context.plain.functions, fuel: STEPS, print: None };
    let mut row = |mut index: usize| {
        let argument = |(range, shape): &(&crate::graph::Range, Vec<usize>)| {
            let item = |_| {
                let digit = index % (1 << range.width().bits);
                index >>= range.width().bits;
                Number::Int(&range.low + digit)
            };
            Value::from(Grid { shape: shape.clone(), items: (0..count(shape)).map(item).collect() })
        };
        machine.call(callee, types.iter().map(argument).collect()).ok()
    };
    let Some(rows) = (0..1 << bits).map(&mut row).collect::<Option<Vec<_>>>() else {
        to.context.unusable.push(to.span);
        return None;
    };
    let (mut index, mut place) = (to.int(0), 0);
    for (&argument, (range, shape)) in arguments.iter().zip(&types) {
        for at in positions(shape) {
            let value = if at.is_empty() { argument } else { to.element(argument, &at) };
            let digit = to.with(Sub, value, range.low.clone());
            let digit = to.with(Shl, digit, place);
            (index, place) = (to.op(Add, [index, digit]), place + range.width().bits);
        }
    }
    let load = |(at, ty): (usize, &crate::graph::Type)| {
        let items = rows.iter().flat_map(|row| row[at].grid().items).collect();
        let table = table(to, Grid { shape: vec![rows.len()], items }, ty.element.clone());
        to.emit(Op::load(1), &[table, index])
    };
    Some(callee.returns.iter().enumerate().map(load).collect())
}

/// The loops marked `lookup` that did not turn out constant.
pub(super) fn remaining(graph: &Graph) -> Vec<Span> {
    let main = &graph.functions[graph.entry];
    main.walk(&main.body)
        .into_iter()
        .filter(|&id| matches!(&main[id].op, Op::For(schedule) if schedule.lookup))
        .map(|id| main[id].span)
        .collect()
}

//! What a graph costs, for the report.

use rustc_hash::FxHashMap;

use super::window::windows;
use crate::graph::Operator::{Max, Min, Mul, Shl, Shr, Wrap};
use crate::graph::{Function, Graph, Id, Op};

/// Counts for one iteration of each outermost loop. An inner loop of constant shape counts once for each of its iterations.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Cost {
    /// Scalar operators, but for wraps and constant shifts, which are wires.
    pub operations: u64,
    /// The multiplications among them.
    pub multipliers: u64,
    /// The comparisons, minima and maxima among them.
    pub comparisons: u64,
    /// The bits of all the operations' results.
    pub operator_bits: u64,
    /// The bits of unrolled windows, of delays along a row and of carried scalars. Line buffers are not counted.
    pub register_bits: u64,
    /// The loops, each counted once.
    pub loops: u64,
}

impl Cost {
    /// The cost of the entry, with what it calls.
    pub fn of(graph: &Graph) -> Self {
        let mut costs = vec![Self::default(); graph.functions.len()];
        for index in graph.reached() {
            costs[index] = Self::block(&graph.functions[index], &graph.functions[index].body, false, &costs);
        }
        costs[graph.entry]
    }

    fn add(&mut self, other: Self, times: u64) {
        let more = |own: &mut u64, other: u64| *own = own.saturating_add(other.saturating_mul(times));
        more(&mut self.operations, other.operations);
        more(&mut self.multipliers, other.multipliers);
        more(&mut self.comparisons, other.comparisons);
        more(&mut self.operator_bits, other.operator_bits);
        more(&mut self.register_bits, other.register_bits);
        self.loops = self.loops.saturating_add(other.loops);
    }

    fn block(function: &Function, block: &[Id], in_loop: bool, callees: &[Self]) -> Self {
        let (mut total, mut delays) = (Self::default(), FxHashMap::<(Id, i64), u64>::default());
        for &id in block.iter().flat_map(|id| [id].into_iter().chain(&function[*id].outputs)) {
            let (node, mut own) = (&function[id], Self::default());
            let bits = u64::from(node.ty.element.bits());
            let trips = |id: Id| {
                function[id]
                    .args
                    .iter()
                    .filter(|_| in_loop)
                    .map(|&extent| function.small(extent).unwrap_or(1) as u64)
                    .fold(1, u64::saturating_mul)
            };
            match node.op {
                Op::Pure(Wrap(_)) => {}
                Op::Pure(Shl | Shr) if function.known(node.args[1]).is_some() => {}
                Op::Pure(operator) | Op::Reduce(operator) | Op::Scatter(operator) => {
                    let comparisons = u64::from(operator.compares() || matches!(operator, Min | Max));
                    let one = Self {
                        operations: 1,
                        multipliers: u64::from(operator == Mul),
                        comparisons,
                        operator_bits: bits,
                        ..own
                    };
                    own.add(one, if matches!(node.op, Op::Pure(_)) { 1 } else { trips(node.args[0]) });
                }
                Op::Earlier([rows, columns]) => {
                    let longest = delays.entry((node.args[0], rows)).or_default();
                    *longest = (columns as u64 * bits).max(*longest);
                }
                Op::Carried => own.register_bits = bits,
                Op::Call(callee) => own = callees[callee],
                Op::If => node.blocks.iter().for_each(|arm| own.add(Self::block(function, arm, in_loop, callees), 1)),
                Op::For(_) | Op::While => {
                    own.loops = 1;
                    let held = windows(function, id)
                        .into_iter()
                        .map(|window| (window.newest - window.oldest.min(0) + 1) * window.column_bits);
                    own.register_bits = held.filter(|_| !in_loop).sum::<i64>() as u64;
                    own.add(Self::block(function, &node.blocks[0], true, callees), trips(id));
                }
                _ => {}
            }
            total.add(own, 1);
        }
        Self { register_bits: total.register_bits.saturating_add(delays.values().sum()), ..total }
    }
}

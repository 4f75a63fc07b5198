//! Loop fusion: a loop whose arrays only one other loop reads is computed inside that one.
//!
//! The producer runs at the newest element that the consumer reads. The consumer's other reads become `Earlier`
//! values, so a window over the producer's array costs line buffers, and no work is repeated.

use std::collections::BTreeMap;

use super::rewrite::{Context, stencils, uses};
use crate::graph::Operator::{Add, Mul};
use crate::graph::{Axis, Delay, Function, Id, Op};

const ROUNDS: usize = 64;
/// The most rows or columns that are looked back at.
pub(super) const LONGEST_DELAY: i64 = 256;

/// One copy of a producer's body: where it runs, and the loads that it serves, each with its delay.
struct Instance {
    producer: Id,
    axes: Vec<Axis>,
    loads: Vec<(Id, Delay)>,
}

pub(super) fn run(context: &mut Context, mut function: Function) -> Function {
    for _ in 0..ROUNDS {
        let counts = uses(&function);
        // The last consumer goes first, so that a producer has no delays of its own.
        let found = stencils(&function)
            .into_iter()
            .rev()
            .map(|id| (id, instances(&function, id, &counts)))
            .find(|(_, found)| !found.is_empty());
        let Some((consumer, instances)) = found else { break };
        function = context.rewrite(&function, &|to, from, id| {
            let (old, mut op) = (from.function, from.function[id].op.clone());
            let (true, Op::For(schedule)) = (id == consumer, &mut op) else {
                return instances.iter().any(|instance| instance.producer == id);
            };
            let delays = || instances.iter().flat_map(|instance| &instance.loads).map(|(_, delay)| delay);
            schedule.lead = [0, 1].map(|at| schedule.lead[at] + delays().map(|delay| delay[at]).max().unwrap_or(0));
            to.repeat(from, id, op, |to, from| {
                for &node in &old[id].blocks[0] {
                    match instances.iter().find(|instance| instance.loads.iter().any(|(load, _)| *load == node)) {
                        None => to.node(from, node),
                        Some(instance) if instance.loads[0].0 != node => {}
                        Some(Instance { producer, axes, loads }) => {
                            for &inner in &old[*producer].blocks[0] {
                                if let Op::Index(at) = old[inner].op {
                                    let scaled = to.with(Mul, from.map[old[node].args[1 + at].0], axes[at].step);
                                    from.map[inner.0] = to.with(Add, scaled, axes[at].offset);
                                } else {
                                    to.copy(from, inner);
                                }
                            }
                            for &(load, delay) in loads {
                                from.map[load.0] = to.earlier(from.map[old[old[load].args[0]].args[1].0], delay);
                            }
                        }
                    }
                }
            });
            true
        });
    }
    function
}

fn instances(function: &Function, consumer: Id, uses: &[usize]) -> Vec<Instance> {
    let (rank, mut taps) = (function[consumer].args.len(), BTreeMap::<Id, Vec<(Id, &[Axis])>>::new());
    for &id in &function[consumer].blocks[0] {
        if let (Op::Load(axes), [array, bases @ ..]) = (&function[id].op, &function[id].args[..])
            && function[*array].op == Op::Array(Vec::new())
            && bases.len() == rank
            && bases
                .iter()
                .enumerate()
                .all(|(at, &base)| function[base].op == Op::Index(at) && function[base].args == [consumer])
        {
            taps.entry(function[*array].args[0]).or_default().push((id, axes));
        }
    }
    let nested = function.walk(&function.body);
    let mut blocks =
        nested.iter().flat_map(|&id| &function[id].blocks).chain([&function.body]).filter(|_| !taps.is_empty());
    let Some(siblings) = blocks.find(|block| block.contains(&consumer)) else { return Vec::new() };
    let fusable = |(&producer, taps): (&Id, &Vec<(Id, &[Axis])>)| {
        let (Op::For(theirs), Op::For(ours)) = (&function[producer].op, &function[consumer].op) else { return None };
        let flat = function[producer].blocks[0]
            .iter()
            .all(|&id| function[id].op.is_flat() && !matches!(function[id].op, Op::Earlier(_)));
        let sole = function[producer].outputs.iter().map(|output| uses[output.0]).sum::<usize>() == taps.len();
        (flat
            && sole
            && siblings.contains(&producer)
            && !theirs.no_fuse
            && !ours.no_fuse
            && theirs.no_dfg == ours.no_dfg)
            .then_some(())?;
        // Loads that are a whole number of iterations apart share an instance.
        let mut groups = BTreeMap::<Vec<_>, Vec<_>>::new();
        for &(load, axes) in taps {
            let phase = |(at, axis): (usize, &Axis)| {
                (axis.step, if at + 2 < rank { axis.offset } else { axis.offset.rem_euclid(axis.step) })
            };
            groups.entry(axes.iter().enumerate().map(phase).collect()).or_default().push((load, axes));
        }
        (groups.len() as f64 <= taps[0].1.iter().map(|axis| axis.step as f64).product::<f64>().min(16.0))
            .then_some(())?;
        let instance = |group: Vec<(Id, &[Axis])>| {
            let axes = (0..rank)
                .map(|at| group.iter().map(|(_, axes)| axes[at]).max_by_key(|axis| axis.offset))
                .collect::<Option<Vec<_>>>()?;
            let delay = |own: &[Axis]| {
                [2, 1].map(|back| {
                    rank.checked_sub(back).map_or(0, |at| (axes[at].offset - own[at].offset) / own[at].step)
                })
            };
            let loads = Vec::from_iter(group.iter().map(|&(load, own)| (load, delay(own))));
            loads.iter().flat_map(|(_, delay)| delay).all(|&delay| delay <= LONGEST_DELAY).then_some(Instance {
                producer,
                axes,
                loads,
            })
        };
        groups.into_values().map(instance).collect::<Option<Vec<_>>>()
    };
    taps.iter().filter_map(fusable).flatten().collect()
}

//! A loop's windows, and window narrowing: the columns to the left of all that is read need no registers.

use std::collections::BTreeMap;

use rustc_hash::FxHashSet;

use super::rewrite::stencils;
use crate::graph::{Axis, Function, Id, Op};

/// The loads that read one array at fixed offsets from a loop's position.
pub(super) struct Window {
    /// Each load, and its last axis.
    pub taps: Vec<(Id, Axis)>,
    /// The bits in one column.
    pub column_bits: i64,
    pub oldest: i64,
    pub newest: i64,
}

pub(super) fn windows(function: &Function, id: Id) -> Vec<Window> {
    let (body, last) = (&function[id].blocks[0], function[id].args.len().wrapping_sub(1));
    let inside = FxHashSet::from_iter(body.iter().flat_map(|inner| function[*inner].outputs.iter().chain([inner])));
    let mut groups = BTreeMap::<_, Vec<(Id, &[Axis])>>::new();
    for &load in body {
        if let (Op::Load(axes), [fixed @ .., column]) = (&function[load].op, &function[load].args[..])
            && inside.contains(column)
            && function[*column].op == Op::Index(last)
            && fixed.iter().all(|arg| !inside.contains(arg) || matches!(function[*arg].op, Op::Index(at) if at != last))
        {
            groups.entry((fixed, Vec::from_iter(axes.iter().map(|axis| axis.step)))).or_default().push((load, axes));
        }
    }
    let window = |loads: Vec<(Id, &[Axis])>| {
        let ends = |at: usize| {
            loads.iter().fold((i64::MAX, i64::MIN), |(low, high), (_, axes)| {
                (low.min(axes[at].offset), high.max(axes[at].offset))
            })
        };
        let last = loads[0].1.len() - 1;
        let column_bits =
            (0..last).map(ends).fold(function[loads[0].0].ty.element.bits().into(), |bits: i64, (low, high)| {
                bits.saturating_mul(high - low + 1).min(1 << 24)
            });
        Window {
            taps: loads.iter().map(|&(load, axes)| (load, axes[last])).collect(),
            column_bits,
            oldest: ends(last).0,
            newest: ends(last).1,
        }
    };
    groups.into_values().map(window).collect()
}

pub(super) fn narrow(mut function: Function) -> Function {
    for window in Vec::from_iter(stencils(&function).into_iter().flat_map(|id| windows(&function, id))) {
        for (load, axis) in window.taps {
            if let Op::Load(axes) = &mut function[load].op {
                axes.pop();
                axes.push(Axis { start: axis.start + window.oldest, offset: axis.offset - window.oldest, ..axis });
            }
        }
    }
    function
}

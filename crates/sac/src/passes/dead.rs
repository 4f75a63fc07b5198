//! Dead code: removes the nodes that no result, check or `print` needs.

use crate::graph::{Function, Id, Op};

pub(super) fn remove(function: &mut Function) {
    let (all, mut owners) = (function.walk(&function.body), vec![None; function.nodes.len()]);
    all.iter().for_each(|&id| function[id].blocks.iter().flatten().for_each(|inner| owners[inner.0] = Some(id)));
    let mut pending = Vec::from_iter(
        all.iter().copied().filter(|&id| function[id].op.has_effect() || function[id].op == Op::Continue),
    );
    pending.extend(&function.results);
    let mut live = vec![false; function.nodes.len()];
    while let Some(id) = pending.pop() {
        if !std::mem::replace(&mut live[id.0], true) {
            pending.extend(function[id].args.iter().copied().chain(owners[id.0]));
        }
    }
    let keep = |list: &mut Vec<Id>| list.retain(|id| live[id.0]);
    keep(&mut function.body);
    // A call keeps all its outputs, since the callee writes them all.
    for node in function.nodes.iter_mut().filter(|node| !matches!(node.op, Op::Call(_))) {
        node.blocks.iter_mut().chain([&mut node.outputs]).for_each(keep);
    }
}

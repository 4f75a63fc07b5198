//! Inlining: replaces a call by the callee's body, or by its table if it is marked `lookup`.

use super::rewrite::{Context, Original, Rewriter};
use super::{Pass, lookup};
use crate::graph::{Function, Id, Op};

/// A function stops growing by inlining at this many nodes.
const MOST_NODES: usize = 200_000;

pub(super) fn run(context: &mut Context, function: &Function) -> Function {
    context.rewrite(function, &call)
}

fn call(to: &mut Rewriter, from: &mut Original, id: Id) -> bool {
    let (node, Context { plain, options, .. }) = (&from.function[id], &*to.context);
    let Op::Call(index) = node.op else { return false };
    let (callee, arguments, [inlines, tabulates]) = (
        &plain.functions[index],
        from.mapped(&node.args),
        [Pass::Inline, Pass::Lookup].map(|pass| !options.without.contains(&pass)),
    );
    let table = match callee.lookup && tabulates {
        true if !to.context.is_on(Pass::Lookup) => return false,
        true => lookup::call(to, callee, &arguments),
        false => None,
    };
    let keeps = !inlines || callee.no_inline && to.context.for_cpu() || to.nodes.len() > MOST_NODES;
    let Some(results) = table.or_else(|| (!keeps).then(|| to.body(callee, &arguments))) else { return false };
    node.outputs.iter().zip(results).for_each(|(&output, result)| to.alias(from, output, result));
    true
}

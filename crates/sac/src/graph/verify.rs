//! Checks what every pass must keep true:
//!
//! - A node's operands come before it, in its own block or one around it. An output sees its owner's blocks.
//! - An operator's operands are scalars, all integers or all of one precision.
//! - A load has one integer index for each dimension of its array.
//! - `Index`, `Carried` and `Earlier` stand directly in a loop.

use super::{Function, Graph, Id, Op, Operator};

impl Graph {
    /// Says which node breaks the graph's rules, if one does.
    pub fn verify(&self) -> Result<(), String> {
        self.reached().into_iter().map(|index| &self.functions[index]).try_for_each(|function| {
            let floats = |node: &super::Node| node.op.is_constant() || matches!(node.op, Op::Parameter(_));
            let mut seen = Vec::from_iter(function.nodes.iter().map(floats));
            block(function, &function.body, false, &mut seen)
                .and_then(|()| function.results.iter().find(|id| !seen[id.0]).map_or(Ok(()), |&id| Err(id)))
                .map_err(|id| format!("node %{} of `{}` is ill-formed: {:?}", id.0, function.name, function[id]))
        })
    }
}

fn block(function: &Function, nodes: &[Id], in_loop: bool, seen: &mut [bool]) -> Result<(), Id> {
    for &id in nodes {
        let node = &function[id];
        let args = if node.op == Op::Carried { &node.args[..1] } else { &node.args };
        let class = |id: &Id| (function[*id].ty.extents.len(), function[*id].ty.element.range().is_some());
        let fits = match &node.op {
            Op::Pure(operator) => {
                let values = &args[usize::from(*operator == Operator::Select)..];
                values.iter().all(|value| class(value) == (0, class(&values[0]).1))
            }
            Op::Load(axes) => {
                class(&args[0]).0 == axes.len() && args[1..].iter().all(|index| class(index) == (0, true))
            }
            Op::Index(_) | Op::Carried | Op::Earlier(_) => in_loop,
            _ => true,
        };
        if !fits || args.iter().any(|arg| !seen[arg.0]) {
            return Err(id);
        }
        seen[id.0] = true;
        node.blocks.iter().try_for_each(|inner| block(function, inner, node.op.is_loop(), seen))?;
        for &later in node.blocks.iter().flatten().filter(|&&id| function[id].op == Op::Carried).chain(&node.outputs) {
            seen[later.0] = function[later].args.iter().all(|arg| seen[arg.0]).then_some(true).ok_or(later)?;
        }
        for &inner in node.blocks.iter().flatten() {
            function[inner].outputs.iter().chain([&inner]).for_each(|gone| seen[gone.0] = false);
        }
    }
    Ok(())
}

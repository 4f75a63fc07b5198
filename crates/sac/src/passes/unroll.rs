//! Full unrolling: a short loop of constant shape becomes one copy of its body for each iteration.

use super::propagate::{self, ELEMENTS};
use super::rewrite::{Context, Original, Rewriter};
use crate::graph::Operator::{self, And, Equal, Select};
use crate::graph::{Function, Id, Op, count, positions};

/// The most iterations that are unrolled within another loop, and outside any.
const TRIPS: [usize; 2] = [1024, 16];
/// The most nodes that one loop may unroll to, and the most checks, loops and choices among them.
const NODES: usize = 60_000;
const BRANCHES: usize = 64;

pub(super) fn run(context: &mut Context, function: &Function) -> Function {
    let unrolled = context.rewrite(function, &|to, from, id| {
        let mark = to.nodes.len();
        let done = unroll(to, from, id).is_some();
        if !done {
            to.roll_back(mark);
        }
        done
    });
    context.copy(&unrolled)
}

fn unroll(to: &mut Rewriter, from: &mut Original, id: Id) -> Option<()> {
    let (function, node, mark) = (from.function, &from.function[id], to.nodes.len());
    let Op::For(schedule) = &node.op else { return None };
    let shape: Vec<usize> =
        node.args.iter().map(|extent| usize::try_from(to.known(from.map[extent.0])?).ok()).collect::<Option<_>>()?;
    let (body, outermost) = (&node.blocks[0], to.open.iter().all(|block| block.owner.is_none()));
    let (own, rest): (Vec<Id>, Vec<Id>) =
        body.iter().partition(|&&inner| matches!(function[inner].op, Op::Index(_) | Op::Carried));
    let carried = Vec::from_iter(own.iter().copied().filter(|&inner| function[inner].op == Op::Carried));
    // A loop over a stream stays a loop, for the hardware's sake.
    let streams = || {
        function
            .free(body)
            .iter()
            .any(|&outer| matches!(function[outer].op, Op::Parameter(_)) && !function[outer].ty.extents.is_empty())
    };
    if schedule.no_unroll
        || schedule.lookup
        || !(1..=TRIPS[usize::from(outermost)]).contains(&count(&shape))
        || outermost && !to.context.for_cpu() && streams()
    {
        return None;
    }
    let (mut rows, mut values) = (
        vec![Vec::new(); node.outputs.len()],
        Vec::from_iter(carried.iter().map(|&inner| from.map[function[inner].args[0].0])),
    );
    let mut branches = 0;
    for at in positions(&shape) {
        to.context.budget = to.context.budget.checked_sub(body.len())?;
        for &inner in &own {
            if let Op::Index(dimension) = function[inner].op {
                from.map[inner.0] = to.int(at[dimension]);
            }
        }
        carried.iter().zip(&values).for_each(|(inner, &value)| from.map[inner.0] = value);
        let before = to.nodes.len();
        to.block(from, &rest);
        branches += to.nodes[before..].iter().filter(|node| node.op.has_effect() || !node.blocks.is_empty()).count();
        if to.nodes.len() - mark > NODES || branches > BRANCHES || to.nodes.len() > 4 * NODES {
            return None;
        }
        node.outputs
            .iter()
            .zip(&mut rows)
            .for_each(|(&output, rows)| rows.push(from.mapped(&function[output].args[1..])));
        values = carried.iter().map(|&inner| from.map[function[inner].args[1].0]).collect();
    }
    carried.iter().zip(&values).for_each(|(inner, &value)| from.map[inner.0] = value);
    for (&output, rows) in node.outputs.iter().zip(&rows) {
        let value = match &function[output].op {
            Op::Final => from.map[function[output].args[1].0],
            Op::Reduce(operator) => total(to, *operator, rows[0][0], &Vec::from_iter(rows.iter().map(|row| row[1]))),
            op => array(to, op, &shape, rows)?,
        };
        to.alias(from, output, value);
    }
    Some(())
}

/// Integers are combined in a balanced tree, and floating point in order.
pub(super) fn total(to: &mut Rewriter, operator: Operator, identity: Id, values: &[Id]) -> Id {
    if to[identity].ty.element.range().is_none() || values.is_empty() {
        return values.iter().fold(identity, |all, &value| to.op(operator, [all, value]));
    }
    tree(to, operator, values)
}

pub(super) fn tree(to: &mut Rewriter, operator: Operator, values: &[Id]) -> Id {
    let (left, right) = values.split_at(values.len() / 2);
    if left.is_empty() {
        return right[0];
    }
    let halves = [tree(to, operator, left), tree(to, operator, right)];
    to.op(operator, halves)
}

/// An output that is an array, from each iteration's operands.
fn array(to: &mut Rewriter, op: &Op, shape: &[usize], rows: &[Vec<Id>]) -> Option<Id> {
    let (shape, items) = match op {
        Op::Array(piece) => (Some([shape, piece].concat()), rows.concat()),
        Op::Append => {
            let kept =
                rows.iter().map(|row| Some((to.small(row[0])? == 1).then_some(row[1]))).collect::<Option<Vec<_>>>()?;
            (None, kept.into_iter().flatten().collect())
        }
        Op::Scatter(operator) => {
            let bins = to.small(rows[0][2]).filter(|&bins| bins as usize * rows.len() <= ELEMENTS)?;
            let bin = |bin: i64| {
                let share = |row: &Vec<Id>| {
                    let here = to.with(Equal, row[4], bin);
                    let taken = to.op(And, [row[3], here]);
                    to.op(Select, [taken, row[1], row[0]])
                };
                let shares = Vec::from_iter(rows.iter().map(share));
                total(to, *operator, rows[0][0], &shares)
            };
            (None, (0..bins).map(bin).collect())
        }
        _ => {
            let shapes = rows.iter().map(|row| propagate::small_shape(to, row[0])).collect::<Option<Vec<_>>>()?;
            let stacks = matches!(op, Op::Stack(_));
            shapes.iter().all(|piece| if stacks { *piece == shapes[0] } else { piece.len() == 1 }).then_some(())?;
            let items = rows.iter().map(|row| propagate::elements(to, row[0])).collect::<Option<Vec<_>>>()?;
            (stacks.then(|| [shape, &shapes[0]].concat()), items.concat())
        }
    };
    (1..=ELEMENTS).contains(&items.len()).then(|| to.emit(Op::Pack(shape.unwrap_or(vec![items.len()])), &items))
}

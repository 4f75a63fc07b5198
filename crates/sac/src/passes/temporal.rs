//! Temporal CSE: where one expression is another moved some columns back, it is that one's `Earlier` value.

use rustc_hash::{FxHashMap, FxHashSet};

use super::fuse::LONGEST_DELAY;
use super::rewrite::{Context, Original, Rewriter, stencils};
use super::window::windows;
use crate::graph::{Axis, Function, Id, Op};

/// Names an expression up to a move along the row, by its first node; and how many columns back this one is.
/// What is the same all along a row has no age.
pub(super) type Class = (Id, Option<i64>);

/// The class of each node in a loop's body.
pub(super) fn classes(function: &Function, id: Id) -> FxHashMap<Id, Class> {
    let taps = FxHashMap::from_iter(windows(function, id).into_iter().flat_map(|window| window.taps));
    let (mut classes, mut first) = (FxHashMap::<Id, Class>::default(), FxHashMap::default());
    for &inner in &function[id].blocks[0] {
        let (node, mut op) = (&function[inner], function[inner].op.clone());
        let mut operands =
            Vec::from_iter(node.args.iter().map(|arg| classes.get(arg).copied().unwrap_or((*arg, None))));
        let mut age = operands.iter().filter_map(|operand| operand.1).min();
        operands.iter_mut().for_each(|operand| operand.1 = operand.1.zip(age).map(|(own, least)| own - least));
        let class = match &mut op {
            Op::Index(at) if *at + 1 < function[id].args.len() => Some((inner, None)),
            Op::Load(axes) if let Some(&tap) = taps.get(&inner) => {
                axes.pop();
                axes.push(Axis { offset: tap.offset.rem_euclid(tap.step), ..tap });
                age = Some(-tap.offset.div_euclid(tap.step));
                None
            }
            Op::Earlier([rows, columns]) if age.is_some() => {
                age = age.map(|age| age + std::mem::take(columns));
                (*rows == 0).then_some((operands[0].0, age))
            }
            Op::Pure(operator) if operator.commutes() && function[node.args[0]].ty.element.range().is_some() => {
                operands.sort();
                None
            }
            Op::Pure(_) | Op::Load(_) => None,
            _ => Some((inner, Some(0))),
        };
        classes.insert(inner, class.unwrap_or_else(|| (*first.entry((op, operands)).or_insert(inner), age)));
        classes.extend(node.outputs.iter().map(|&output| (output, (output, Some(0)))));
    }
    classes
}

/// For each node that is worth taking from a delay: its class's newest member, and the delay.
fn delays(function: &Function, id: Id, for_cpu: bool) -> FxHashMap<Id, (Id, i64)> {
    let (classes, body, mut members) =
        (classes(function, id), &function[id].blocks[0], FxHashMap::<Id, Vec<(i64, Id)>>::default());
    let taps =
        FxHashSet::from_iter(windows(function, id).into_iter().flat_map(|window| window.taps).map(|(tap, _)| tap));
    for &node in
        body.iter().filter(|node| matches!(function[**node].op, Op::Pure(_) | Op::Load(_)) && !taps.contains(node))
    {
        members.entry(classes[&node].0).or_default().extend(classes[&node].1.map(|age| (age, node)));
    }
    let size = |node: &Id| classes.get(node).and_then(|class| members.get(&class.0)).map_or(0, Vec::len);
    // A class whose users are all as numerous as itself is shared along with them.
    let users = body
        .iter()
        .chain(&function[id].outputs)
        .flat_map(|user| function[*user].args.iter().map(move |arg| (user, arg)));
    let exposed =
        FxHashSet::from_iter(users.filter(|(user, arg)| size(user) < size(arg)).map(|(_, arg)| classes[arg].0));
    let (mut costs, mut delays) = (FxHashMap::<Id, usize>::default(), FxHashMap::default());
    for &class in body {
        let Some(&(least, newest)) = members.get(&class).and_then(|group| group.iter().min()) else { continue };
        let operands = function[class].args.iter().filter_map(|arg| classes.get(arg));
        let (cost, count) =
            (operands.fold(1, |cost, operand| (cost + costs.get(&operand.0).unwrap_or(&1)).min(1000)), size(&class));
        // On a CPU a delay is a store, a load for each use, and a loop of its own.
        let shares = !for_cpu || exposed.contains(&class) && (count - 1) * cost >= 4 * count + 8;
        costs.insert(class, if shares { 1 } else { cost });
        let older = members[&class].iter().filter(|(age, _)| shares && (1..=LONGEST_DELAY).contains(&(age - least)));
        delays.extend(older.map(|&(age, node)| (node, (newest, age - least))));
    }
    delays
}

pub(super) fn run(context: &mut Context, function: &Function) -> Function {
    let plans =
        FxHashMap::from_iter(stencils(function).into_iter().map(|id| (id, delays(function, id, context.for_cpu()))));
    context.rewrite(function, &|to, from, id| {
        let Some(delays) = plans.get(&id).filter(|delays| !delays.is_empty()) else { return false };
        let body = &function[id].blocks[0];
        let mut waiting = FxHashSet::from_iter(body.iter().copied());
        to.repeat(from, id, function[id].op.clone(), |to, from| {
            body.iter().for_each(|&node| copy(to, from, node, delays, &mut waiting))
        });
        true
    })
}

/// Copies a node after what it needs, which may stand later in the body.
fn copy(
    to: &mut Rewriter,
    from: &mut Original,
    id: Id,
    delays: &FxHashMap<Id, (Id, i64)>,
    waiting: &mut FxHashSet<Id>,
) {
    if !waiting.remove(&id) {
        return;
    }
    if let Some(&(newest, columns)) = delays.get(&id) {
        copy(to, from, newest, delays, waiting);
        let delayed = to.earlier(from.map[newest.0], [0, columns]);
        return to.alias(from, id, delayed);
    }
    let node = &from.function[id];
    node.args.iter().filter(|_| node.op.is_flat()).for_each(|&arg| copy(to, from, arg, delays, waiting));
    to.node(from, id);
}

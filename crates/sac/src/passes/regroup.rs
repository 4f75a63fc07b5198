//! Regrouping of integer sums, minima and maxima. Terms with one factor share a multiplier, and the terms of each
//! column are combined first where that gives temporal CSE equal columns, as in a separable filter.

use std::collections::{BTreeMap, BTreeSet};

use num_bigint::BigInt;
use num_integer::Integer;
use num_traits::{Signed, Zero};
use rustc_hash::{FxHashMap, FxHashSet};

use super::fold::{Terms, add_terms};
use super::rewrite::{Context, Rewriter, stencils, uses};
use super::temporal::classes;
use super::unroll::tree;
use crate::graph::Operator::{self, Add, Max, Min, Mul, Neg, Shl, Sub};
use crate::graph::{Function, Id, Op};

/// Nodes, each with its factor.
type Group = Vec<(Id, BigInt)>;

fn family(function: &Function, id: Id) -> Option<Operator> {
    match function.pure(id).filter(|_| function[id].ty.element.range().is_some())? {
        (Add | Sub | Neg, _) => Some(Add),
        (Mul | Shl, args) if function.known(args[1]).is_some() => Some(Add),
        (extreme @ (Min | Max), _) => Some(extreme),
        _ => None,
    }
}

pub(super) fn run(context: &mut Context, function: &Function) -> Function {
    let (uses, mut plans) = (uses(function), FxHashMap::default());
    for id in stencils(function) {
        let (classes, body) = (classes(function, id), &function[id].blocks[0]);
        let delayed = FxHashSet::from_iter(
            body.iter()
                .filter(|&&node| matches!(function[node].op, Op::Earlier(_)))
                .map(|&node| function[node].args[0]),
        );
        let mut absorbed = FxHashSet::default();
        for &root in body.iter().rev() {
            let Some(operator) = family(function, root).filter(|_| !absorbed.contains(&root)) else { continue };
            let mut opens = |node: Id| {
                let scales = matches!(function.pure(node), Some((Neg | Mul | Shl, _)));
                let own = node == root
                    || (scales || uses[node.0] == 1) && classes.contains_key(&node) && !delayed.contains(&node);
                own && family(function, node) == Some(operator) && (absorbed.insert(node) || true)
            };
            let (mut terms, mut pending) = (Terms::new(), vec![root]);
            while let Some(node) = pending.pop() {
                match operator {
                    Add => add_terms(function, node, BigInt::ONE, &mut terms, &mut opens),
                    _ if opens(node) => pending.extend(&function[node].args),
                    _ => drop(terms.insert(Some(node), BigInt::ONE)),
                }
            }
            let constant = terms.remove(&None).unwrap_or_default();
            let all: Group = terms
                .into_iter()
                .filter_map(|(node, factor)| Some((node?, factor)).filter(|term| !term.1.is_zero()))
                .collect();
            let class = |node: &Id| classes.get(node).copied().unwrap_or((*node, None));
            let mut columns = BTreeMap::<_, Group>::new();
            all.iter().for_each(|term| columns.entry(class(&term.0).1).or_default().push(term.clone()));
            let mut forms = BTreeSet::new();
            let reduced = |mut column: Group| {
                column.sort_by_key(|term| class(&term.0));
                let divisor = column.iter().fold(BigInt::ZERO, |all, term| all.gcd(&term.1)) * column[0].1.signum();
                column.iter_mut().for_each(|term| term.1 /= &divisor);
                forms.insert(Vec::from_iter(column.iter().map(|term| (class(&term.0).0, term.1.clone()))));
                (column, divisor)
            };
            let columns = Vec::from_iter(columns.into_values().map(reduced));
            let factors = Vec::from_iter(all.iter().map(|term| term.1.abs()).filter(|factor| *factor > BigInt::ONE));
            if 2 * forms.len() <= columns.len() && columns.len() < all.len() {
                plans.insert(root, (operator, columns, constant));
            } else if BTreeSet::from_iter(&factors).len() < factors.len() {
                plans.insert(root, (operator, vec![(all, BigInt::ONE)], constant));
            }
        }
    }
    context.rewrite(function, &|to, from, id| {
        let Some((operator, columns, constant)) = plans.get(&id) else { return false };
        let mapped =
            |group: &Group| Vec::from_iter(group.iter().map(|(node, factor)| (from.map[node.0], factor.clone())));
        let columns = Vec::from_iter(
            columns.iter().map(|(column, factor)| (combine(to, *operator, &mapped(column)), factor.clone())),
        );
        let total = combine(to, *operator, &columns);
        let total = to.with(Add, total, constant.clone());
        to.alias(from, id, total);
        true
    })
}

fn combine(to: &mut Rewriter, operator: Operator, terms: &Group) -> Id {
    let mut by_factor = BTreeMap::<BigInt, [Vec<Id>; 2]>::new();
    terms.iter().for_each(|(node, factor)| {
        by_factor.entry(factor.abs()).or_default()[usize::from(factor.is_negative())].push(*node)
    });
    let scaled = |(factor, signed): (BigInt, [Vec<Id>; 2])| {
        let sides = signed.map(|side| if side.is_empty() { to.int(0) } else { tree(to, operator, &side) });
        let net = to.op(Sub, sides);
        to.with(Mul, net, factor)
    };
    let parts = Vec::from_iter(by_factor.into_iter().map(scaled));
    tree(to, operator, &parts)
}

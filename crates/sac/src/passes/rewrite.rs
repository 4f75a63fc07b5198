//! Copies a function node by node, applying the active passes' rules to each. CSE is the sharing of equal nodes here.

use std::ops::{Deref, DerefMut};

use num_bigint::BigInt;

use super::{Options, Pass, Target, dead, fold, motion, propagate, sizes, strength, widths};
use crate::Span;
use crate::graph::{Builder, Delay, Function, Graph, Id, Op, Operator};

/// What the passes share.
pub(super) struct Context<'g> {
    pub plain: &'g Graph,
    pub options: &'g Options,
    pub active: Vec<Pass>,
    /// Whether an error's timing can be seen.
    pub prints: bool,
    /// The interpreter's steps that are left for evaluating constants.
    pub fuel: u64,
    /// The nodes that may still be copied to inline and unroll.
    pub budget: usize,
    pub unusable: Vec<Span>,
}

/// A function being copied, and each of its nodes' copies.
pub(super) struct Original<'f> {
    pub function: &'f Function,
    pub map: Vec<Id>,
}

impl Original<'_> {
    pub fn mapped(&self, ids: &[Id]) -> Vec<Id> {
        ids.iter().map(|id| self.map[id.0]).collect()
    }
}

/// Returns true if it has dealt with the node itself.
pub(super) type Hook<'h> = &'h dyn Fn(&mut Rewriter, &mut Original, Id) -> bool;

pub(super) struct Rewriter<'a, 'g> {
    builder: Builder,
    pub context: &'a mut Context<'g>,
    hook: Hook<'a>,
}

impl Deref for Rewriter<'_, '_> {
    type Target = Builder;

    fn deref(&self) -> &Builder {
        &self.builder
    }
}

impl DerefMut for Rewriter<'_, '_> {
    fn deref_mut(&mut self) -> &mut Builder {
        &mut self.builder
    }
}

impl<'g> Context<'g> {
    pub fn new(plain: &'g Graph, options: &'g Options) -> Self {
        Self {
            plain,
            options,
            active: Vec::new(),
            prints: plain.prints(),
            fuel: 30_000_000,
            budget: 3_000_000,
            unusable: Vec::new(),
        }
    }

    pub fn is_on(&self, pass: Pass) -> bool {
        self.active.contains(&pass)
    }

    pub fn for_cpu(&self) -> bool {
        self.options.target == Target::Cpu
    }

    pub fn copy(&mut self, function: &Function) -> Function {
        self.rewrite(function, &|_, _, _| false)
    }

    pub fn rewrite(&mut self, function: &Function, hook: Hook) -> Function {
        let mut rewriter = Rewriter { builder: Builder::new(&function.name), context: self, hook };
        let parameter = |&old: &Id| {
            let id = rewriter.parameter(function[old].ty.clone());
            rewriter[id].name.clone_from(&function[old].name);
            id
        };
        let parameters = Vec::from_iter(function.parameters.iter().map(parameter));
        let results = rewriter.body(function, &parameters);
        let mut copy = rewriter.finish(results, function.returns.clone());
        if self.is_on(Pass::DeadCode) {
            dead::remove(&mut copy);
        }
        copy
    }
}

impl Rewriter<'_, '_> {
    pub fn op<const N: usize>(&mut self, operator: Operator, args: [Id; N]) -> Id {
        self.emit(Op::Pure(operator), &args)
    }

    pub fn with(&mut self, operator: Operator, a: Id, b: impl Into<BigInt>) -> Id {
        let b = self.int(b);
        self.op(operator, [a, b])
    }

    /// A node that computes `op`, or something simpler with the same value.
    pub fn emit(&mut self, op: Op, args: &[Id]) -> Id {
        type Rule = fn(&mut Rewriter, &Op, &[Id]) -> Option<Id>;
        const RULES: [(Pass, Rule); 6] = [
            (Pass::Fold, fold::rule),
            (Pass::Sizes, sizes::rule),
            (Pass::Widths, widths::rule),
            (Pass::Strength, strength::rule),
            (Pass::Propagate, propagate::rule),
            (Pass::Motion, motion::rule),
        ];
        let shares = self.context.is_on(Pass::Cse) && !matches!(op, Op::Print(_));
        if shares && let Some(equal) = self.find(&op, args) {
            return equal;
        }
        if let Some(simpler) =
            RULES.iter().find_map(|(pass, rule)| self.context.is_on(*pass).then(|| rule(self, &op, args))?)
        {
            return simpler;
        }
        let id = self.create(op, args, None);
        let level = motion::level(self, id);
        self.place(id, level)
    }

    /// `value` as it was `delay` iterations back in the open loop.
    pub fn earlier(&mut self, value: Id, delay: Delay) -> Id {
        match self[value].op {
            _ if delay == [0, 0] || self.depth(value) != Some(self.level()) => value,
            Op::Earlier(more) => self.earlier(self[value].args[0], [delay[0] + more[0], delay[1] + more[1]]),
            _ => self.emit(Op::Earlier(delay), &[value]),
        }
    }

    /// Element `at` of an array.
    pub fn element(&mut self, array: Id, at: &[usize]) -> Id {
        let args = Vec::from_iter([array].into_iter().chain(at.iter().map(|&index| self.int(index))));
        self.emit(Op::load(at.len()), &args)
    }

    /// Copies a function's body here, and returns its results.
    pub fn body(&mut self, function: &Function, arguments: &[Id]) -> Vec<Id> {
        let mut from = Original { function, map: vec![Id(usize::MAX); function.nodes.len()] };
        function.parameters.iter().zip(arguments).for_each(|(parameter, &argument)| from.map[parameter.0] = argument);
        for &id in function.walk(&function.body).iter().flat_map(|&id| &function[id].args).chain(&function.results) {
            if function[id].op.is_constant() && from.map[id.0].0 == usize::MAX {
                from.map[id.0] = self.constant(function[id].op.clone());
            }
        }
        self.block(&mut from, &function.body);
        from.mapped(&function.results)
    }

    pub fn block(&mut self, from: &mut Original, block: &[Id]) {
        block.iter().for_each(|&id| self.node(from, id));
    }

    pub fn node(&mut self, from: &mut Original, id: Id) {
        self.span = from.function[id].span;
        if !(self.hook)(self, from, id) {
            self.copy(from, id);
        }
    }

    /// Copies a node, whatever the hook would say.
    pub fn copy(&mut self, from: &mut Original, id: Id) {
        let (function, node) = (from.function, &from.function[id]);
        let args = from.mapped(&node.args);
        let copy = match node.op {
            Op::For(_) | Op::While => {
                return self.repeat(from, id, node.op.clone(), |this, from| this.block(from, &node.blocks[0]));
            }
            Op::If => return fold::choice(self, from, id),
            Op::Carried => self.carried(args[0], node.ty.clone()),
            Op::Index(_) | Op::Continue | Op::Call(_) => self.push(node.op.clone(), &args),
            Op::Earlier(delay) => self.earlier(args[0], delay),
            _ => self.emit(node.op.clone(), &args),
        };
        for &output in &node.outputs {
            from.map[output.0] = self.output(function[output].op.clone(), &[copy], Some(function[output].ty.clone()));
        }
        self.alias(from, id, copy);
    }

    /// Makes `copy` stand for `id`.
    pub fn alias(&mut self, from: &mut Original, id: Id, copy: Id) {
        from.map[id.0] = copy;
        if self[copy].name.is_none() {
            self[copy].name.clone_from(&from.function[id].name);
        }
    }

    /// Copies a loop as `op`, with the body that `fill` makes.
    pub fn repeat(&mut self, from: &mut Original, id: Id, op: Op, fill: impl FnOnce(&mut Self, &mut Original)) {
        let (function, node) = (from.function, &from.function[id]);
        let copy = self.begin_loop(op, &from.mapped(&node.args));
        from.map[id.0] = copy;
        fill(self, from);
        for &carried in node.blocks[0].iter().filter(|&&inner| function[inner].op == Op::Carried) {
            self[from.map[carried.0]].args[1] = from.map[function[carried].args[1].0];
        }
        for &output in &node.outputs {
            let (op, args) = propagate::output(self, function[output].op.clone(), from.mapped(&function[output].args));
            let new = self.output(op, &args, None);
            self.alias(from, output, new);
        }
        self[copy].blocks = vec![self.leave().nodes];
        let level = motion::level(self, copy);
        self.place(copy, level);
        if let Some(values) = fold::evaluate(self, copy) {
            node.outputs.iter().zip(values).for_each(|(output, value)| from.map[output.0] = value);
        }
    }
}

/// How many operands and results each node is.
pub(super) fn uses(function: &Function) -> Vec<usize> {
    let mut uses = vec![0; function.nodes.len()];
    function
        .walk(&function.body)
        .iter()
        .flat_map(|&id| &function[id].args)
        .chain(&function.results)
        .for_each(|id| uses[id.0] += 1);
    uses
}

/// The `for` loops whose nodes may run at other iterations, since no check in the body vouches for a load.
pub(super) fn stencils(function: &Function) -> Vec<Id> {
    let mut loops = function.walk(&function.body);
    loops.retain(|&id| {
        matches!(function[id].op, Op::For(_))
            && !function[id].blocks[0].iter().any(|&inner| function[inner].op.guards())
    });
    loops
}

//! Adds nodes to a function, and gives each its type.

use std::hash::BuildHasher;
use std::ops::{Deref, DerefMut};

use num_bigint::BigInt;
use rustc_hash::{FxBuildHasher, FxHashMap};

use super::{Axis, Element, Function, Id, Node, Number, Op, Operator, Range, Type};
use crate::{Span, limits};

/// A block being filled.
#[derive(Debug)]
pub(crate) struct Open {
    serial: usize,
    pub nodes: Vec<Id>,
    /// The loop whose body it is.
    pub owner: Option<Id>,
    /// Whether it has a check so far.
    pub guarded: bool,
}

#[derive(Debug)]
pub(crate) struct Builder {
    function: Function,
    /// The function's body, then each block within the one before.
    pub open: Vec<Open>,
    /// The serial number of each node's block.
    homes: Vec<usize>,
    serials: usize,
    /// The last node with each hash of an op and its operands.
    latest: FxHashMap<u64, Id>,
    /// The place that new nodes come from.
    pub span: Span,
}

impl Deref for Builder {
    type Target = Function;

    fn deref(&self) -> &Function {
        &self.function
    }
}

impl DerefMut for Builder {
    fn deref_mut(&mut self) -> &mut Function {
        &mut self.function
    }
}

impl Builder {
    pub fn new(name: &str) -> Self {
        let function = Function { name: name.into(), ..Function::default() };
        let (homes, latest, span) = Default::default();
        let mut builder = Self { function, open: Vec::new(), homes, serials: 0, latest, span };
        builder.enter(None);
        builder
    }

    pub fn finish(&mut self, results: Vec<Id>, returns: Vec<Type>) -> Function {
        Function { body: self.leave().nodes, results, returns, ..std::mem::take(&mut self.function) }
    }

    pub fn enter(&mut self, owner: Option<Id>) {
        self.open.push(Open { serial: self.serials, nodes: Vec::new(), owner, guarded: false });
        self.serials += 1;
    }

    pub fn leave(&mut self) -> Open {
        self.open.pop().expect("a block is open")
    }

    /// The level of the innermost open block.
    pub fn level(&self) -> usize {
        self.open.len() - 1
    }

    /// The level of a node's block, if that is open.
    pub fn depth(&self, id: Id) -> Option<usize> {
        self.open.iter().rposition(|block| block.serial == self.homes[id.0])
    }

    /// A node that is in no block yet. Its type is inferred unless it is given.
    pub fn create(&mut self, op: Op, args: &[Id], ty: Option<Type>) -> Id {
        let (id, ty) = (Id(self.nodes.len()), ty.unwrap_or_else(|| self.infer(&op, args)));
        self.latest.insert(FxBuildHasher.hash_one((&op, args)), id);
        let (blocks, outputs, span) = (Vec::new(), Vec::new(), self.span);
        self.nodes.push(Node { op, args: args.into(), ty, blocks, outputs, truncated: false, span, name: None });
        self.homes.push(0);
        id
    }

    /// Ends the open block at `level` with `id`.
    pub fn place(&mut self, id: Id, level: usize) -> Id {
        let (node, block) = (&self.function[id], &mut self.open[level]);
        node.outputs.iter().chain([&id]).for_each(|id| self.homes[id.0] = block.serial);
        block.guarded |= node.op.guards();
        block.nodes.push(id);
        id
    }

    pub fn push(&mut self, op: Op, args: &[Id]) -> Id {
        let id = self.create(op, args, None);
        self.place(id, self.level())
    }

    /// An earlier node that does the same, and is in sight.
    pub fn find(&self, op: &Op, args: &[Id]) -> Option<Id> {
        let id = *self.latest.get(&FxBuildHasher.hash_one((op, args)))?;
        let node = self.nodes.get(id.0)?;
        (node.op == *op && node.args == args && self.depth(id).is_some()).then_some(id)
    }

    /// Forgets the nodes from `mark` on.
    pub fn roll_back(&mut self, mark: usize) {
        self.nodes.truncate(mark);
        self.homes.truncate(mark);
        self.open.iter_mut().for_each(|block| block.nodes.retain(|id| id.0 < mark));
    }

    pub fn constant(&mut self, op: Op) -> Id {
        self.find(&op, &[]).unwrap_or_else(|| self.create(op, &[], None))
    }

    pub fn int(&mut self, value: impl Into<BigInt>) -> Id {
        self.constant(Op::Constant(Number::Int(value.into())))
    }

    pub fn parameter(&mut self, ty: Type) -> Id {
        let id = self.create(Op::Parameter(self.parameters.len()), &[], Some(ty));
        self.parameters.push(id);
        id
    }

    /// A carried value, whose second operand the caller sets later.
    pub fn carried(&mut self, first: Id, ty: Type) -> Id {
        let id = self.create(Op::Carried, &[first, first], Some(ty));
        self.place(id, self.level())
    }

    /// Adds an output to its first operand.
    pub fn output(&mut self, op: Op, args: &[Id], ty: Option<Type>) -> Id {
        let id = self.create(op, args, ty);
        self.homes[id.0] = self.homes[args[0].0];
        self[args[0]].outputs.push(id);
        id
    }

    /// Starts a loop, and enters its body.
    pub fn begin_loop(&mut self, op: Op, extents: &[Id]) -> Id {
        let id = self.create(op, extents, None);
        self.enter(Some(id));
        id
    }

    pub fn end(&mut self, id: Id, blocks: impl IntoIterator<Item = Open>) {
        self[id].blocks = blocks.into_iter().map(|block| block.nodes).collect();
        self.place(id, self.level());
    }

    fn loop_shape(&self, id: Id) -> Vec<Range> {
        match self[id].op {
            Op::While => vec![Range::new(0, limits::ELEMENTS)],
            _ => self[id].args.iter().map(|&extent| extent_range(self.range(extent))).collect(),
        }
    }

    /// The range of a loop's number of iterations.
    pub fn trips(&self, id: Id) -> Range {
        let times = |a: Range, b: Range| extent_range(&Range::new(a.low * b.low, a.high * b.high));
        self.loop_shape(id).into_iter().fold(Range::point(1), times)
    }

    pub fn infer(&self, op: &Op, args: &[Id]) -> Type {
        let ty = |at: usize| &self[args[at]].ty;
        let union =
            |ids: &[Id]| ids.iter().fold(self[ids[0]].ty.element.clone(), |all, &id| all.union(&self[id].ty.element));
        let points = |shape: &[usize]| Vec::from_iter(shape.iter().map(|&extent| Range::point(extent)));
        let sum = |a: &Range, b: &Range| extent_range(&Range::new(&a.low + &b.low, &a.high + &b.high));
        let (element, extents) = match op {
            Op::Constant(number) => return number.element().into(),
            Op::Table(grid, element) => (element.clone(), points(&grid.shape)),
            Op::Pure(Operator::Mul)
                if args[0] == args[1]
                    && let Some(range) = ty(0).element.range() =>
            {
                let high = range.magnitude().pow(2);
                return if range.constant().is_some() { Range::point(high) } else { Range::new(0, high) }.into();
            }
            Op::Pure(operator) => {
                return operator.bound(&Vec::from_iter(args.iter().map(|&id| &self[id].ty.element))).into();
            }
            Op::Extent(dimension) => return ty(0).extents[*dimension].clone().into(),
            Op::Load(_) | Op::Earlier(_) => return ty(0).element.clone().into(),
            Op::Pack(shape) => (union(args), points(shape)),
            Op::Pad => {
                let layers = sum(self.range(args[1]), self.range(args[1]));
                (union(&[args[0], args[2]]), ty(0).extents.iter().map(|extent| sum(extent, &layers)).collect())
            }
            Op::Concat => {
                let (mut extents, last) = (ty(0).extents.clone(), ty(0).extents.len() - 1);
                extents[last] = sum(&extents[last], &ty(1).extents[last]);
                (union(args), extents)
            }
            Op::Sort => return ty(0).clone(),
            Op::Final => return ty(1).clone(),
            // Neither index is ever a constant, so that a load stays tied to what vouches for it.
            Op::Bound(_) => return Range::new(0, (&self.range(args[1]).high - 1_u8).max(BigInt::ONE)).into(),
            Op::Index(dimension) => {
                let shape = self.loop_shape(args[0]);
                let lead = match &self[args[0]].op {
                    Op::For(schedule) => (dimension + 2).checked_sub(shape.len()).map_or(0, |at| schedule.lead[at]),
                    _ => 0,
                };
                return Range::new(-lead, (&shape[*dimension].high - 1_u8).max(BigInt::ONE)).into();
            }
            Op::Joined => {
                (union(&args[1..]), ty(1).extents.iter().zip(&ty(2).extents).map(|(a, b)| a.union(b)).collect())
            }
            Op::Array(piece) => (union(&args[1..]), [self.loop_shape(args[0]), points(piece)].concat()),
            Op::Stack(_) | Op::Chain(_) => {
                let either = |(own, &empty): (&Range, &Id)| own.union(&extent_range(self.range(empty)));
                let mut piece = Vec::from_iter(ty(1).extents.iter().zip(&args[2..]).map(either));
                if let (Op::Chain(_), Some(last)) = (op, piece.last_mut()) {
                    let trips = self.trips(args[0]);
                    *last = extent_range(&Range::new(&last.low * trips.low, &last.high * trips.high));
                } else {
                    piece.splice(..0, self.loop_shape(args[0]));
                }
                (ty(1).element.clone(), piece)
            }
            Op::Append => {
                let Range { low, high } = self.trips(args[0]);
                (ty(2).element.clone(), vec![Range::new(low * &self.range(args[1]).low, high)])
            }
            Op::Reduce(operator) | Op::Scatter(operator) => {
                let element = match (operator, union(&args[1..3])) {
                    (Operator::Add, Element::Int(each)) => {
                        let most = self.trips(args[0]).high.max(BigInt::ONE);
                        Element::Int(Range::new(each.low * &most, each.high * &most))
                    }
                    (Operator::And | Operator::Or, Element::Int(each)) => {
                        Element::Int(each.union(&Range::point(0)).width().range())
                    }
                    (_, each) => each,
                };
                (element, args.get(3).map(|&bins| extent_range(self.range(bins))).into_iter().collect())
            }
            _ => return Range::new(0, 1).into(),
        };
        Type { element, extents }
    }
}

/// `range`, cut to what an extent can be.
fn extent_range(range: &Range) -> Range {
    let cut = |end: &BigInt| end.clone().clamp(BigInt::ZERO, limits::ELEMENTS.into());
    Range::new(cut(&range.low), cut(&range.high))
}

impl Op {
    /// A load whose operands are the indices themselves.
    pub(crate) fn load(rank: usize) -> Self {
        Self::Load(vec![Axis { step: 1, start: 0, offset: 0 }; rank])
    }
}

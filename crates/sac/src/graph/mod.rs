//! The dataflow graph: one typed node a value, in blocks that loops and choices nest.
//!
//! Integers have no width of their own: each node's range gives it one, and only `Wrap` drops bits.
//! Generators are loop indices and `Load`s. A complex value is two nodes.
#![expect(missing_docs, reason = "items whose names say it all have no comment")]

mod builder;
mod number;
mod operator;
mod text;
mod verify;

use std::sync::Arc;

pub(crate) use self::builder::{Builder, Open};
pub use self::number::{Element, Grid, Number, Precision, Range, Type, Width, count, positions};
pub use self::operator::{INTRINSICS, Operator};
use crate::Span;

/// A node's place in its [`Function`].
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Id(pub usize);

/// A load's index along one dimension is its operand × `step` + `start` + `offset`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Axis {
    pub step: i64,
    /// Where the window that has registers begins.
    pub start: i64,
    pub offset: i64,
}

/// A number of iterations along a loop's last two dimensions: rows, then columns.
pub type Delay = [i64; 2];

/// A loop's pragmas, and what passes have noted of it.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub struct Schedule {
    pub no_unroll: bool,
    pub no_fuse: bool,
    pub no_dfg: bool,
    pub lookup: bool,
    /// The extents of `stripmine` or `block`.
    pub piece: Vec<u32>,
    pub pipeline: Option<u32>,
    /// How far below 0 `Earlier` may take the indices.
    pub lead: Delay,
    /// Whether checks before the loop vouch for its body only if it runs.
    pub shielded: bool,
}

/// What a node does. Each comment starts with the operands. A site is an index into the program's messages.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub enum Op {
    Constant(Number),
    Table(Arc<Grid>, Element),
    Parameter(usize),
    Pure(Operator),
    /// (array)
    Extent(usize),
    /// (array, an index a dimension), which is always in range.
    Load(Vec<Axis>),
    /// (elements) in this shape.
    Pack(Vec<usize>),
    /// (array, layers, value)
    Pad,
    /// (array, array) along the last dimension.
    Concat,
    /// (vector) ascending, with NaN last.
    Sort,
    /// (condition, values to show) stops the run at this site unless the condition holds.
    Check(usize),
    /// (index, extent) is the index, or stops the run at this site.
    Bound(usize),
    /// (condition, values to show)
    Print(usize),
    /// (extents)
    For(Box<Schedule>),
    While,
    /// (loop)
    Index(usize),
    /// (first value, value for the next iteration)
    Carried,
    /// (condition) leaves a `While` unless it holds.
    Continue,
    /// (value) as it is at the indices less this delay: a register or a line buffer.
    Earlier(Delay),
    /// (condition)
    If,
    /// (arguments) to this function.
    Call(usize),
    /// (if, value of each block). This and all that follow are outputs of their first operand.
    Joined,
    /// (call)
    Returned(usize),
    /// (loop, carried)
    Final,
    /// (for, elements of a piece of this shape)
    Array(Vec<usize>),
    /// (loop, piece, the piece's extents if there is no iteration)
    Stack(usize),
    /// As `Stack`, but joined along the last dimension.
    Chain(usize),
    /// (loop, mask, value)
    Append,
    /// (loop, identity, value)
    Reduce(Operator),
    /// (loop, identity, value, bins, mask, bin)
    Scatter(Operator),
}

impl Op {
    pub fn is_constant(&self) -> bool {
        matches!(self, Self::Constant(_) | Self::Table(..))
    }

    pub fn is_loop(&self) -> bool {
        matches!(self, Self::For(_) | Self::While)
    }

    /// Whether later loads may rely on it.
    pub fn guards(&self) -> bool {
        matches!(self, Self::Check(_) | Self::Bound(_))
    }

    pub fn has_effect(&self) -> bool {
        self.guards() || matches!(self, Self::Print(_) | Self::Call(_))
    }

    /// Whether it only computes a scalar, in a fixed time.
    pub fn is_flat(&self) -> bool {
        matches!(self, Self::Pure(_) | Self::Load(_) | Self::Extent(_) | Self::Index(_) | Self::Earlier(_))
    }
}

#[derive(Clone, Debug)]
pub struct Node {
    pub op: Op,
    pub args: Vec<Id>,
    pub ty: Type,
    /// A loop's body, or the two arms of an `If`. Constants, parameters and outputs are in no block.
    pub blocks: Vec<Vec<Id>>,
    pub outputs: Vec<Id>,
    /// Whether only the low bits that `ty` holds are computed, since no user needs more.
    pub truncated: bool,
    pub span: Span,
    /// The variable that it was bound to.
    pub name: Option<Arc<str>>,
}

#[derive(Clone, Debug, Default)]
pub struct Function {
    pub name: String,
    pub nodes: Vec<Node>,
    pub parameters: Vec<Id>,
    pub body: Vec<Id>,
    pub results: Vec<Id>,
    /// The results' written types.
    pub returns: Vec<Type>,
    pub no_inline: bool,
    pub lookup: bool,
}

impl std::ops::Index<Id> for Function {
    type Output = Node;

    fn index(&self, id: Id) -> &Node {
        &self.nodes[id.0]
    }
}

impl std::ops::IndexMut<Id> for Function {
    fn index_mut(&mut self, id: Id) -> &mut Node {
        &mut self.nodes[id.0]
    }
}

impl Function {
    /// The nodes of `block`, each followed by its blocks' and then by its outputs.
    pub fn walk(&self, block: &[Id]) -> Vec<Id> {
        let mut all = Vec::new();
        for &id in block {
            all.push(id);
            self[id].blocks.iter().for_each(|inner| all.extend(self.walk(inner)));
            all.extend(&self[id].outputs);
        }
        all
    }

    /// What the nodes of `block` take from outside it, constants aside.
    pub fn free(&self, block: &[Id]) -> Vec<Id> {
        let inside = rustc_hash::FxHashSet::from_iter(self.walk(block));
        let mut free = Vec::from_iter(inside.iter().flat_map(|&id| &self[id].args).copied());
        free.retain(|id| !inside.contains(id) && !self[*id].op.is_constant() && self[*id].blocks.is_empty());
        free.sort();
        free.dedup();
        free
    }

    /// Panics on floating point.
    pub fn range(&self, id: Id) -> &Range {
        self[id].ty.element.range().expect("an integer node")
    }

    /// A scalar integer's value, if its range has only one.
    pub fn known(&self, id: Id) -> Option<&num_bigint::BigInt> {
        self[id].ty.element.range()?.constant().filter(|_| self[id].ty.extents.is_empty())
    }

    pub fn small(&self, id: Id) -> Option<i64> {
        i32::try_from(self.known(id)?).ok().map(i64::from)
    }

    /// The operator and operands of a `Pure` node.
    pub fn pure(&self, id: Id) -> Option<(Operator, &[Id])> {
        if let Op::Pure(operator) = self[id].op { Some((operator, &self[id].args)) } else { None }
    }
}

/// A program's functions, and the one where it starts.
#[derive(Clone, Debug)]
pub struct Graph {
    pub functions: Vec<Function>,
    pub entry: usize,
}

impl Graph {
    /// The functions that the entry reaches, each after those that it calls.
    pub fn reached(&self) -> Vec<usize> {
        fn visit(graph: &Graph, index: usize, order: &mut Vec<usize>) {
            let function = &graph.functions[index];
            for id in function.walk(&function.body) {
                if let Op::Call(callee) = function[id].op
                    && !order.contains(&callee)
                {
                    visit(graph, callee, order);
                }
            }
            order.push(index);
        }
        let mut order = Vec::new();
        visit(self, self.entry, &mut order);
        order
    }

    pub fn prints(&self) -> bool {
        self.functions.iter().flat_map(|function| &function.nodes).any(|node| matches!(node.op, Op::Print(_)))
    }
}

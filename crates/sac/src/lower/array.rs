//! Views of arrays: subscripts and slices, which copy nothing until they must.

use super::Lowering;
use super::value::Value;
use crate::diagnostic::{Checked, counted};
use crate::graph::Operator::*;
use crate::graph::{Id, Op};
use crate::syntax::ast::{Expr, Subscript};
use crate::{Scalar, limits};

/// A view's index `i` is the stored array's `start + i × step`. With no extent, the dimension is fixed at `start`.
#[derive(Clone, Copy, Debug)]
pub(super) struct ViewAxis {
    pub start: Id,
    pub step: Id,
    pub extent: Option<Id>,
}

/// A loop that is being built.
#[derive(Clone, Debug)]
pub(super) struct Scan {
    pub id: Id,
    /// Empty for a `while`.
    pub extents: Vec<Id>,
    pub indices: Vec<Id>,
}

impl Lowering<'_> {
    pub fn whole(&mut self, scalar: Scalar, parts: Vec<Id>) -> Value {
        let extents =
            Vec::from_iter((0..self[parts[0]].ty.extents.len()).map(|at| self.push(Op::Extent(at), &parts[..1])));
        self.shaped(scalar, parts, &extents)
    }

    /// As [`whole`](Self::whole), where nodes already hold the extents.
    pub fn shaped(&mut self, scalar: Scalar, parts: Vec<Id>, extents: &[Id]) -> Value {
        let axes =
            extents.iter().map(|&extent| ViewAxis { start: self.int(0), step: self.int(1), extent: Some(extent) });
        Value { axes: axes.collect(), ..Value::of(scalar, parts) }
    }

    /// `start + index × step`.
    pub fn affine(&mut self, start: Id, index: Id, step: Id) -> Id {
        let scaled = if self.small(step) == Some(1) { index } else { self.op(Mul, [index, step]) };
        if self.small(start) == Some(0) { scaled } else { self.op(Add, [start, scaled]) }
    }

    /// A view of a view, with one of `cuts` a dimension. It is loaded if no dimension is left.
    pub fn cut(&mut self, array: &Value, cuts: &[ViewAxis]) -> Value {
        let mut view = Value { whole: false, ..array.clone() };
        for (axis, cut) in view.axes.iter_mut().filter(|axis| axis.extent.is_some()).zip(cuts) {
            let zero = self.int(0);
            let (start, step) = (self.affine(axis.start, cut.start, axis.step), self.affine(zero, cut.step, axis.step));
            *axis = ViewAxis { start, step, extent: cut.extent };
        }
        if view.rank() > 0 {
            return view;
        }
        let indices = Vec::from_iter(view.axes.iter().map(|axis| axis.start));
        let load = |&part: &Id| self.push(Op::load(indices.len()), &[&[part], &indices[..]].concat());
        Value::of(view.scalar, view.parts.iter().map(load).collect())
    }

    pub fn element(&mut self, array: &Value, indices: &[Id]) -> Value {
        let step = self.int(1);
        self.cut(array, &Vec::from_iter(indices.iter().map(|&start| ViewAxis { start, step, extent: None })))
    }

    /// The nodes of a scalar, or of an array that is stored whole.
    pub fn stored(&mut self, value: &Value) -> Vec<Id> {
        if value.whole {
            value.parts.clone()
        } else {
            self.tabulate(&value.extents(), |this, at| this.element(value, at)).parts
        }
    }

    /// Starts a loop of the given kind, and enters its body.
    pub fn begin(&mut self, op: Op, extents: &[Id]) -> Scan {
        let id = self.begin_loop(op, extents);
        let indices = (0..extents.len().max(1)).map(|at| self.push(Op::Index(at), &[id])).collect();
        Scan { id, extents: extents.into(), indices }
    }

    pub fn scan(&mut self, extents: &[Id]) -> Scan {
        self.begin(Op::For(Box::default()), extents)
    }

    pub fn close(&mut self, scan: &Scan) {
        let body = self.leave();
        self.end(scan.id, [body]);
    }

    /// Closes a loop, and gives the array of a scalar that its body computed.
    pub fn close_with(&mut self, scan: &Scan, element: &Value) -> Value {
        let parts =
            element.parts.iter().map(|&part| self.output(Op::Array(Vec::new()), &[scan.id, part], None)).collect();
        self.close(scan);
        Value { pending: element.pending, ..self.shaped(element.scalar, parts, &scan.extents) }
    }

    pub fn tabulate(&mut self, extents: &[Id], element: impl FnOnce(&mut Self, &[Id]) -> Value) -> Value {
        let scan = self.scan(extents);
        let element = element(self, &scan.indices);
        self.close_with(&scan, &element)
    }

    /// Checks that two extents are equal, and returns the one better known.
    pub fn same_extent(&mut self, a: Id, b: Id) -> Id {
        if a != b {
            let equal = self.op(Equal, [a, b]);
            self.require(
                equal,
                "the shapes differ: an extent is {} where it must be {}",
                &[a, b],
                "check the arrays' sizes",
            );
        }
        if self.known(b).is_some() { b } else { a }
    }

    pub fn same_shape(&mut self, a: &[Id], b: &[Id]) -> Checked<Vec<Id>> {
        if a.len() != b.len() {
            let cause =
                format!("the shapes differ: this has {} where it must have {}", counted(b.len(), "dimension"), a.len());
            return self.fail(cause, "give both the same shape");
        }
        Ok(a.iter().zip(b).map(|(&a, &b)| self.same_extent(a, b)).collect())
    }

    pub fn product(&mut self, extents: &[Id]) -> Id {
        extents[1..].iter().fold(extents[0], |all, &extent| self.op(Mul, [all, extent]))
    }

    /// Checks that a shape has fewer than 2^32 elements.
    pub fn bounded(&mut self, extents: &[Id]) -> Vec<Id> {
        let total = self.product(extents);
        let largest = extents.iter().fold(total, |all, &extent| self.op(Max, [all, extent]));
        let fits = self.with(LessEqual, largest, limits::ELEMENTS);
        self.require(fits, "this has {} elements, but must have fewer than 2^32", &[largest], "work on smaller pieces");
        extents.iter().map(|&extent| self.with(Min, extent, limits::ELEMENTS)).collect()
    }

    /// An integer that is checked to be at least `least`.
    pub fn at_least(&mut self, expr: &Expr, least: u8, what: &str) -> Checked<Id> {
        let (value, outer) = (self.integer(expr)?, std::mem::replace(&mut self.span, expr.span));
        let bound = self.int(least);
        let holds = self.op(LessEqual, [bound, value]);
        self.require(
            holds,
            &format!("{what} must be at least {least}, but is {{}}"),
            &[value],
            "check how it is computed",
        );
        self.span = outer;
        Ok(self.op(Max, [value, bound]))
    }

    pub fn step(&mut self, expr: Option<&Expr>) -> Checked<Id> {
        match expr {
            Some(expr) => self.at_least(expr, 1, "a step"),
            None => Ok(self.int(1)),
        }
    }

    /// How many of 0, `step`, 2 `step`, ... are at most `last − first`.
    pub fn count(&mut self, first: Id, last: Id, step: Id) -> Id {
        let short = self.op(Sub, [step, first]);
        let reach = self.op(Add, [last, short]);
        let count = self.op(Div, [reach, step]);
        self.with(Max, count, 0)
    }

    pub fn subscript(&mut self, array: &Value, subscripts: &[Subscript]) -> Checked<Value> {
        if subscripts.len() != array.rank() {
            let cause = format!(
                "`{}` takes {}, but has {}",
                array.spec(),
                counted(array.rank(), "subscript"),
                subscripts.len()
            );
            return self.fail(cause, "write one entry a dimension, with `:` for all of it");
        }
        const HELP: &str = "indices run from 0 to the extent less 1, and a slice includes its end";
        let (zero, one, mut cuts) = (self.int(0), self.int(1), Vec::new());
        for (subscript, extent) in subscripts.iter().zip(array.extents()) {
            cuts.push(match subscript {
                Subscript::One(index) => {
                    let index = self.integer(index)?;
                    let site = self.fault("the subscript {} is out of range for an extent of {}", HELP);
                    ViewAxis { start: self.push(Op::Bound(site), &[index, extent]), step: one, extent: None }
                }
                Subscript::Slice(parts) if parts.iter().all(Option::is_none) => {
                    ViewAxis { start: zero, step: one, extent: Some(extent) }
                }
                Subscript::Slice(parts) => {
                    let [low, high, step] = &**parts;
                    let (start, end) =
                        (low.as_ref().map_or(Ok(zero), |low| self.integer(low))?, self.op(Sub, [extent, one]));
                    let high = high.as_ref().map_or(Ok(end), |high| self.integer(high))?;
                    let step = self.step(step.as_ref())?;
                    let count = self.count(start, high, step);
                    let steps = self.op(Sub, [count, one]);
                    let last = self.affine(start, steps, step);
                    let ends = [self.op(LessEqual, [zero, start]), self.op(LessEqual, [last, end])];
                    let cases = [self.op(And, ends), self.op(Equal, [count, zero])];
                    let holds = self.op(Or, cases);
                    self.require(
                        holds,
                        "the slice {}:{} is out of range for an extent of {}",
                        &[start, high, extent],
                        HELP,
                    );
                    ViewAxis { start, step, extent: Some(self.with(Min, count, limits::ELEMENTS)) }
                }
            });
        }
        Ok(self.cut(array, &cuts))
    }
}

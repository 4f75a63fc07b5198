//! Values, and their conversion from one type to another.

use super::Lowering;
use super::array::ViewAxis;
use crate::diagnostic::Checked;
use crate::graph::Operator::{self, *};
use crate::graph::{Element, Id, Number, Op, Range, Type, Width};
use crate::{Kind, Scalar, Spec, limits};

/// What an immediate narrowing needs to know of a value.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum Pending {
    Nothing,
    /// It is the square root of this exact number, with these fraction bits.
    Root(Id, u32),
    /// It is a product of which only the low 128 bits are known.
    Product,
}

#[derive(Clone, Debug)]
pub(super) struct Value {
    pub scalar: Scalar,
    /// One node, or two if complex.
    pub parts: Vec<Id>,
    /// Which of the nodes' elements it covers. Empty for a scalar.
    pub axes: Vec<ViewAxis>,
    /// Whether that is all of them.
    pub whole: bool,
    pub pending: Pending,
}

impl Value {
    pub fn of(scalar: Scalar, parts: Vec<Id>) -> Self {
        Self { scalar, parts, axes: Vec::new(), whole: true, pending: Pending::Nothing }
    }

    pub fn real(kind: Kind, id: Id) -> Self {
        Self::of(kind.into(), vec![id])
    }

    pub fn id(&self) -> Id {
        self.parts[0]
    }

    pub fn extents(&self) -> Vec<Id> {
        self.axes.iter().filter_map(|axis| axis.extent).collect()
    }

    pub fn rank(&self) -> usize {
        self.extents().len()
    }

    pub fn spec(&self) -> Spec {
        Spec { scalar: self.scalar, shape: vec![None; self.rank()] }
    }
}

pub(super) fn graph_type(spec: &Spec) -> Type {
    let extents = spec.shape.iter().map(|extent| extent.map_or(Range::new(0, limits::ELEMENTS), Range::point));
    Type { element: spec.scalar.kind.element(), extents: extents.collect() }
}

/// `bitsN` read as `uintN`.
pub(super) fn numeric(kind: Kind) -> Kind {
    if let Kind::Bits(bits) = kind { Kind::unsigned(bits) } else { kind }
}

impl Lowering<'_> {
    /// A value of a written type, each part of which `make` gives.
    pub fn typed(&mut self, spec: &Spec, mut make: impl FnMut(&mut Self, Type, usize) -> Id) -> Value {
        let parts = (0..spec.scalar.parts()).map(|part| make(self, graph_type(spec), part)).collect();
        self.whole(spec.scalar, parts)
    }

    pub fn number(&mut self, kind: Kind, value: f64) -> Id {
        match kind {
            Kind::Float(precision) => self.constant(Op::Constant(Number::Float(precision, value))),
            _ => self.int(value as i64),
        }
    }

    /// The written type that holds a fragment's result.
    pub fn least_spec(&self, value: &Value) -> Checked<Spec> {
        let mut spec = value.spec();
        if let Kind::Exact { width: width @ None, .. } = &mut spec.scalar.kind {
            let start = Range::point(-i8::from(value.scalar.complex));
            let least = value.parts.iter().fold(start, |all, &id| all.union(self.range(id))).width();
            if least.bits > limits::TYPE_BITS || value.pending == Pending::Product {
                return self.fail("this result may need over 128 bits", "bind it to a name with a type");
            }
            *width = Some(least);
        }
        Ok(spec)
    }

    /// Marks that `value` is used other than by an immediate narrowing.
    pub fn settle(&self, value: Value) -> Checked<Value> {
        if value.pending == Pending::Product {
            let cause = format!("this product may need more bits than the limit of {}", limits::EXPRESSION_BITS);
            return self.fail(cause, "narrow it at once to an integer type, as in `uint64 p = ...`");
        }
        Ok(Value { pending: Pending::Nothing, ..value })
    }

    pub fn shifted(&mut self, id: Id, places: i64) -> Id {
        if places == 0 { id } else { self.with(if places > 0 { Shl } else { Shr }, id, places.abs()) }
    }

    fn convert_part(&mut self, id: Id, from: Kind, to: Kind) -> Id {
        let scaled = match (from, to) {
            _ if from == to => return id,
            (_, Kind::Bool) => {
                let zero = self.number(from, 0.0);
                return self.op(NotEqual, [id, zero]);
            }
            (_, Kind::Float(precision)) => return self.op(ToFloat(precision, from.fraction()), [id]),
            (Kind::Float(_), _) => {
                let width = to.width().unwrap_or(Width { bits: limits::TYPE_BITS, signed: true });
                return self.op(ToExact(width, to.fraction()), [id]);
            }
            (Kind::Bits(_), _) | (_, Kind::Bits(_)) => id,
            _ => self.shifted(id, i64::from(to.fraction()) - i64::from(from.fraction())),
        };
        match (to.width(), self.known(scaled).cloned()) {
            (Some(width), Some(value)) => self.int(width.wrap(&value)),
            (Some(width), None) => self.op(Wrap(width), [scaled]),
            (None, _) => scaled,
        }
    }

    /// Converts a scalar, or each element of an array.
    pub fn convert(&mut self, value: Value, to: Scalar) -> Value {
        let from = value.scalar.kind;
        if from == to.kind {
            return value;
        }
        if value.rank() == 0 {
            return Value::of(to, value.parts.iter().map(|&id| self.convert_part(id, from, to.kind)).collect());
        }
        let fits = |id: &Id| to.kind.width().is_none_or(|width| width.range().holds(self.range(*id)));
        if matches!((numeric(from), to.kind), (Kind::Exact { fraction: a, .. }, Kind::Exact { fraction: b, .. }) if a == b)
            && value.parts.iter().all(fits)
        {
            return Value { scalar: to, ..value };
        }
        if !value.parts.iter().all(|&id| matches!(self[id].op, Op::Array(_))) {
            return self.tabulate(&value.extents(), |this, at| {
                let element = this.element(&value, at);
                this.convert(element, to)
            });
        }
        // The loop that made the array converts it too, which saves a pass over memory.
        let convert = |&id: &Id| {
            let (op, mut args) = (self[id].op.clone(), self[id].args.clone());
            self.enter(Some(args[0]));
            args[1..].iter_mut().for_each(|item| *item = self.convert_part(*item, from, to.kind));
            let added = self.leave().nodes;
            self[args[0]].blocks[0].extend(added);
            self.output(op, &args, None)
        };
        Value { scalar: to, parts: value.parts.iter().map(convert).collect(), ..value }
    }

    /// Converts `value` to a written type, and checks its stated extents.
    pub fn narrow(&mut self, mut value: Value, spec: &Spec) -> Checked<Value> {
        let (from, to) = (value.scalar.kind, spec.scalar.kind);
        let help = match (from, to) {
            _ if value.rank() != spec.shape.len() => {
                "the number of dimensions must match; `[:,:]` is a matrix of any size"
            }
            _ if value.scalar.complex != spec.scalar.complex => "use `real (z)`, `imag (z)` or `(re, im)`",
            (Kind::Bits(_), Kind::Float(_)) | (Kind::Float(_), Kind::Bits(_)) => "cast to an integer type first",
            _ => "",
        };
        if !help.is_empty() {
            return self.fail(format!("cannot convert `{}` to `{spec}`", value.spec()), help);
        }
        match (value.pending, to) {
            (Pending::Root(square, fraction), Kind::Exact { fraction: wanted, .. }) => {
                // ⌊√(e / 2^F) × 2^G⌋ = ⌊√⌊e × 2^(2G − F)⌋⌋
                let scaled = self.shifted(square, 2 * i64::from(wanted) - i64::from(fraction));
                let natural = self.with(Max, scaled, 0);
                value = Value::real(Kind::exact(wanted), self.op(Root, [natural]));
            }
            (Pending::Product, Kind::Exact { .. } | Kind::Bits(_)) => value.pending = Pending::Nothing,
            _ => value = self.settle(value)?,
        }
        for (extent, stated) in value.axes.iter_mut().filter_map(|axis| axis.extent.as_mut()).zip(&spec.shape) {
            if let Some(stated) = *stated {
                let stated = self.int(stated);
                *extent = self.same_extent(*extent, stated);
            }
        }
        Ok(self.convert(value, spec.scalar))
    }

    /// The one type that holds all of `values` without loss.
    pub fn common<'v>(&self, values: impl IntoIterator<Item = &'v Value>) -> Checked<Scalar> {
        let values = Vec::from_iter(values);
        let mut common = values[0].scalar;
        for value in &values {
            let (a, b) = (common.kind, value.scalar.kind);
            if (a == Kind::Bool) != (b == Kind::Bool)
                || common.complex != value.scalar.complex
                || value.rank() != values[0].rank()
            {
                let cause = format!("`{}` and `{}` have no common type", values[0].spec(), value.spec());
                return self.fail(cause, "give both the same rank, and cast one of them");
            }
            common.kind = match (a, b) {
                _ if a == b => a,
                (Kind::Bits(a), Kind::Bits(b)) => Kind::Bits(a.max(b)),
                (Kind::Float(a), Kind::Float(b)) => Kind::Float(a.max(b)),
                (float @ Kind::Float(_), _) | (_, float @ Kind::Float(_)) => float,
                _ => Kind::exact(a.fraction().max(b.fraction())),
            };
        }
        Ok(common)
    }

    /// Converts `value` to a type from [`common`](Self::common).
    pub fn widen(&mut self, mut value: Value, to: Scalar) -> Value {
        if !matches!(to.kind, Kind::Bits(_)) {
            value.scalar.kind = numeric(value.scalar.kind);
        }
        self.convert(value, to)
    }

    pub fn select(&mut self, condition: Option<Id>, chosen: Id, otherwise: Id) -> Id {
        condition.map_or(chosen, |condition| self.op(Operator::Select, [condition, chosen, otherwise]))
    }

    /// Refuses a value that is too wide.
    pub fn check_width(&self, value: &Value) -> Checked<()> {
        let bits = value
            .parts
            .iter()
            .map(|&id| Element::bits(&self[id].ty.element))
            .fold(value.scalar.kind.fraction(), u32::max);
        if bits > limits::EXPRESSION_BITS {
            let cause = format!("this needs {bits} bits, and the limit is {}", limits::EXPRESSION_BITS);
            return self.fail(cause, "narrow a part of it with a cast or a declaration");
        }
        Ok(())
    }
}

//! Numbers, and the ranges that bound them.

use std::hash::{Hash, Hasher};

use num_bigint::BigInt;
use num_traits::{Signed, ToPrimitive};

/// IEEE binary32 or binary64.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum Precision {
    Single,
    Double,
}

/// A scalar. Fixed point is an integer, value × 2^F, and `bool` is 0 or 1.
#[derive(Clone, Debug)]
pub enum Number {
    Int(BigInt),
    Float(Precision, f64),
}

impl Number {
    /// `value`, rounded to `precision`.
    pub fn float(precision: Precision, value: f64) -> Self {
        Self::Float(precision, if precision == Precision::Single { f64::from(value as f32) } else { value })
    }

    /// Panics on floating point.
    pub fn int(&self) -> &BigInt {
        let Self::Int(value) = self else { panic!("the graph is well typed") };
        value
    }

    pub fn element(&self) -> Element {
        match self {
            Self::Int(value) => Element::Int(Range::point(value.clone())),
            Self::Float(precision, _) => Element::Float(*precision),
        }
    }
}

impl PartialEq for Number {
    fn eq(&self, other: &Self) -> bool {
        match (self, other) {
            (Self::Int(a), Self::Int(b)) => a == b,
            (Self::Float(p, a), Self::Float(q, b)) => p == q && a.to_bits() == b.to_bits(),
            _ => false,
        }
    }
}

impl Eq for Number {}

impl Hash for Number {
    fn hash<H: Hasher>(&self, state: &mut H) {
        match self {
            Self::Int(value) => value.hash(state),
            Self::Float(_, value) => value.to_bits().hash(state),
        }
    }
}

/// A number of bits, the sign among them.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Width {
    pub bits: u32,
    pub signed: bool,
}

impl Width {
    pub const fn unsigned(bits: u32) -> Self {
        Self { bits, signed: false }
    }

    pub fn range(self) -> Range {
        let top = BigInt::ONE << (self.bits - u32::from(self.signed));
        Range { low: if self.signed { -&top } else { BigInt::ZERO }, high: top - 1 }
    }

    /// The low bits of `value`, read as this width.
    pub fn wrap(self, value: &BigInt) -> BigInt {
        let low = value - (value >> self.bits << self.bits);
        if self.signed && low.bit(u64::from(self.bits) - 1) { low - (BigInt::ONE << self.bits) } else { low }
    }
}

/// The integers from `low` to `high`, inclusive.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Range {
    pub low: BigInt,
    pub high: BigInt,
}

impl Range {
    pub fn new(low: impl Into<BigInt>, high: impl Into<BigInt>) -> Self {
        Self { low: low.into(), high: high.into() }
    }

    pub fn point(value: impl Into<BigInt> + Clone) -> Self {
        Self::new(value.clone(), value)
    }

    pub fn union(&self, other: &Self) -> Self {
        Self::new((&self.low).min(&other.low).clone(), (&self.high).max(&other.high).clone())
    }

    pub fn holds(&self, other: &Self) -> bool {
        self.low <= other.low && other.high <= self.high
    }

    pub fn constant(&self) -> Option<&BigInt> {
        (self.low == self.high).then_some(&self.low)
    }

    pub fn magnitude(&self) -> BigInt {
        self.low.abs().max(self.high.abs())
    }

    /// The least width that holds it.
    pub fn width(&self) -> Width {
        let bits = |value: &BigInt| if value.is_negative() { (!value).bits() } else { value.bits() } as u32;
        let signed = self.low.is_negative();
        Width { bits: (bits(&self.low).max(bits(&self.high)) + u32::from(signed)).max(1), signed }
    }
}

/// What is known of a scalar, or of all an array's elements.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub enum Element {
    Int(Range),
    Float(Precision),
}

impl Element {
    pub fn union(&self, other: &Self) -> Self {
        if let (Self::Int(a), Self::Int(b)) = (self, other) { Self::Int(a.union(b)) } else { self.clone() }
    }

    pub fn range(&self) -> Option<&Range> {
        if let Self::Int(range) = self { Some(range) } else { None }
    }

    pub fn bits(&self) -> u32 {
        match self {
            Self::Int(range) => range.width().bits,
            Self::Float(Precision::Single) => 32,
            Self::Float(Precision::Double) => 64,
        }
    }
}

/// What is known of a value: its elements, and the range of each extent.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Type {
    pub element: Element,
    pub extents: Vec<Range>,
}

impl Type {
    /// The extents, if all are constant.
    pub fn shape(&self) -> Option<Vec<usize>> {
        self.extents.iter().map(|extent| extent.constant()?.to_usize()).collect()
    }
}

impl From<Element> for Type {
    fn from(element: Element) -> Self {
        Self { element, extents: Vec::new() }
    }
}

impl From<Range> for Type {
    fn from(range: Range) -> Self {
        Element::Int(range).into()
    }
}

/// An array in row-major order. A scalar is one of rank 0.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Grid {
    pub shape: Vec<usize>,
    pub items: Vec<Number>,
}

/// The number of elements in an array of this shape.
pub fn count(shape: &[usize]) -> usize {
    shape.iter().fold(1, |total, &extent| total.saturating_mul(extent))
}

/// Each index of `shape`, in row-major order.
pub fn positions(shape: &[usize]) -> impl Iterator<Item = Vec<usize>> {
    (0..count(shape)).map(move |mut rest| {
        let mut position = shape.to_vec();
        for index in position.iter_mut().rev() {
            (rest, *index) = (rest / *index, rest % *index);
        }
        position
    })
}

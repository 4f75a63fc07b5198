//! The types of the language.

use std::fmt::{self, Display};

use crate::graph::{Element, Precision, Range, Width};

/// The type of a real scalar, or of each part of a complex one.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Kind {
    /// `bool`.
    Bool,
    /// `bitsN`.
    Bits(u32),
    /// An integer or a fixed-point number, held as value × 2^`fraction`.
    Exact {
        /// F, the number of fraction bits.
        fraction: u32,
        /// N and the sign. An expression has none.
        width: Option<Width>,
    },
    /// `float` or `double`.
    Float(Precision),
}

impl Kind {
    /// The type of an integer expression.
    pub(crate) const INTEGER: Self = Self::exact(0);
    pub(crate) const DOUBLE: Self = Self::Float(Precision::Double);

    pub(crate) const fn exact(fraction: u32) -> Self {
        Self::Exact { fraction, width: None }
    }

    /// `uintN`.
    pub const fn unsigned(bits: u32) -> Self {
        Self::Exact { fraction: 0, width: Some(Width::unsigned(bits)) }
    }

    /// The bits of a written type other than floating point.
    pub fn width(self) -> Option<Width> {
        match self {
            Self::Bool => Some(Width::unsigned(1)),
            Self::Bits(bits) => Some(Width::unsigned(bits)),
            Self::Exact { width, .. } => width,
            Self::Float(_) => None,
        }
    }

    /// F, which is 0 for all but fixed point.
    pub fn fraction(self) -> u32 {
        if let Self::Exact { fraction, .. } = self { fraction } else { 0 }
    }

    /// The values of a written type, as the graph holds them.
    pub(crate) fn element(self) -> Element {
        match self {
            Self::Float(precision) => Element::Float(precision),
            _ => Element::Int(self.width().map_or(Range::point(0), Width::range)),
        }
    }
}

/// The type of a scalar, or of an array's elements.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Scalar {
    /// The type of the value, or of each of its parts.
    pub kind: Kind,
    /// Whether it has a real and an imaginary part.
    pub complex: bool,
}

impl Scalar {
    /// The number of graph nodes that hold one value.
    pub(crate) fn parts(self) -> usize {
        1 + usize::from(self.complex)
    }
}

impl From<Kind> for Scalar {
    fn from(kind: Kind) -> Self {
        Self { kind, complex: false }
    }
}

/// A written type, such as `uint8[:,3]`. It can be parsed from that text.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Spec {
    /// The type of each element.
    pub scalar: Scalar,
    /// The extents, `None` where open. A scalar has none.
    pub shape: Vec<Option<u64>>,
}

impl Display for Kind {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        match *self {
            Self::Bool => write!(out, "bool"),
            Self::Bits(bits) => write!(out, "bits{bits}"),
            Self::Exact { fraction: 0, width: None } => write!(out, "integer"),
            Self::Exact { width: None, .. } => write!(out, "fixed point"),
            Self::Exact { fraction, width: Some(Width { bits, signed }) } => {
                let sign = if signed { "" } else { "u" };
                if fraction == 0 { write!(out, "{sign}int{bits}") } else { write!(out, "{sign}fix{bits}.{fraction}") }
            }
            Self::Float(Precision::Single) => write!(out, "float"),
            Self::Float(Precision::Double) => write!(out, "double"),
        }
    }
}

impl Display for Scalar {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        write!(out, "{}{}", if self.complex { "complex " } else { "" }, self.kind)
    }
}

impl Display for Spec {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        let extents = Vec::from_iter(self.shape.iter().map(|extent| extent.map_or(":".into(), |n| n.to_string())));
        if extents.is_empty() { self.scalar.fmt(out) } else { write!(out, "{}[{}]", self.scalar, extents.join(",")) }
    }
}

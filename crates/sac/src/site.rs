//! The messages that a running program can give.

use num_bigint::BigInt;
use num_traits::{Signed, Zero};

use crate::graph::{Grid, Number, Precision};
use crate::{Kind, Scalar, Span};

#[derive(Clone, Debug)]
pub(crate) enum Part {
    Text(String),
    /// Takes one value, or two if complex.
    Value(Scalar),
}

/// A `print`, an `assert` or a check.
#[derive(Clone, Debug)]
pub(crate) struct Site {
    pub span: Span,
    pub parts: Vec<Part>,
    /// The cure. A `print` has none.
    pub help: Option<&'static str>,
}

impl Site {
    pub fn message(&self, mut values: &[Grid]) -> String {
        let part = |part: &Part| match part {
            Part::Text(text) => text.clone(),
            Part::Value(scalar) => {
                let planes = values.split_off(..scalar.parts()).unwrap_or_default();
                planes.first().map_or("?".into(), |first| show(scalar.kind, planes, &first.shape, 0))
            }
        };
        self.parts.iter().map(part).collect()
    }
}

/// Sub-array number `at`, of `shape`, written as a literal.
fn show(kind: Kind, planes: &[Grid], shape: &[usize], at: usize) -> String {
    match (shape, planes) {
        ([extent, rest @ ..], _) => {
            format!(
                "{{{}}}",
                Vec::from_iter((0..*extent).map(|index| show(kind, planes, rest, at * extent + index))).join(", ")
            )
        }
        (_, [real, imaginary]) => {
            format!("({}, {})", number(kind, &real.items[at]), number(kind, &imaginary.items[at]))
        }
        _ => number(kind, &planes[0].items[at]),
    }
}

fn number(kind: Kind, number: &Number) -> String {
    match (number, kind.fraction()) {
        (Number::Float(Precision::Single, value), _) => format!("{:?}", *value as f32),
        (Number::Float(_, value), _) => format!("{value:?}"),
        (Number::Int(value), _) if kind == Kind::Bool => (!value.is_zero()).to_string(),
        (Number::Int(value), 0) => value.to_string(),
        (Number::Int(value), places) => {
            // value / 2^F = value × 5^F / 10^F
            let digits = format!("{:01$}", value.abs() * BigInt::from(5).pow(places), places as usize + 1);
            let (whole, fraction) = digits.split_at(digits.len() - places as usize);
            format!("{}{whole}.{:0<1}", if value.is_negative() { "-" } else { "" }, fraction.trim_end_matches('0'))
        }
    }
}

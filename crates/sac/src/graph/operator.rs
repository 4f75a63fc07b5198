//! The scalar operators: what each computes, and the range of its result. None can fail.

use std::ffi::c_int;

use num_bigint::BigInt;
use num_traits::{FromPrimitive, Signed, ToPrimitive, Zero};

use super::{Element, Number, Precision, Range, Width};

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Operator {
    Add,
    Sub,
    Mul,
    /// Towards zero, and 0 for an integer divisor of 0.
    Div,
    Rem,
    Neg,
    Abs,
    /// `Min` and `Max` pass over a NaN.
    Min,
    Max,
    Shl,
    Shr,
    And,
    Or,
    Xor,
    Less,
    LessEqual,
    Equal,
    NotEqual,
    Select,
    /// The square root of a natural number, rounded down.
    Root,
    Wrap(Width),
    /// From a number with this many fraction bits.
    ToFloat(Precision, u32),
    /// From floating point to this many fraction bits.
    ToExact(Width, u32),
    /// One of [`INTRINSICS`], or a result of `modf` or `frexp`.
    Math(&'static str),
}

macro_rules! intrinsics {
    ($($unary:ident)*; $($binary:ident)*) => {
        // The system's own, so that both back ends agree to the last bit.
        #[expect(unsafe_code)]
        // SAFETY: these are the C standard's signatures, and the functions take any number.
        unsafe extern "C" {
            $(safe fn $unary(x: f64) -> f64;)*
            $(safe fn $binary(x: f64, y: f64) -> f64;)*
            safe fn ldexp(x: f64, exponent: c_int) -> f64;
            safe fn frexp(x: f64, exponent: &mut c_int) -> f64;
            safe fn modf(x: f64, whole: &mut f64) -> f64;
        }

        /// The functions of C's library, and how many arguments each takes.
        pub const INTRINSICS: &[(&str, usize)] =
            &[$((stringify!($unary), 1),)* $((stringify!($binary), 2),)* ("ldexp", 2), ("modf", 1), ("frexp", 1)];

        fn math(name: &str, x: f64, y: f64) -> f64 {
            let mut exponent = 0;
            match name {
                $(stringify!($unary) => $unary(x),)*
                $(stringify!($binary) => $binary(x, y),)*
                "ldexp" => ldexp(x, y as c_int),
                "modf" => modf(x, &mut 0.0),
                "trunc" => x.trunc(),
                "frexp" => frexp(x, &mut exponent),
                _ => if frexp(x, &mut exponent).is_finite() { exponent.into() } else { 0.0 },
            }
        }
    };
}
intrinsics!(sqrt cbrt exp expm1 log log10 log1p sin cos tan asin acos atan sinh cosh tanh asinh acosh atanh ceil floor
    rint fabs; pow atan2 fmod copysign hypot);

/// `value` × 2^−`fraction`, rounded once, to nearest even.
fn to_float(value: &BigInt, fraction: u32, precision: Precision) -> f64 {
    let (digits, least) = if precision == Precision::Single { (24, -149) } else { (53, -1074) };
    let dropped = (value.bits() as i64 - digits).max(least + i64::from(fraction)).max(0) as u64;
    let magnitude = value.abs();
    let mut kept = &magnitude >> dropped;
    if dropped > 0 && magnitude.bit(dropped - 1) && (kept.bit(0) || magnitude.trailing_zeros() < Some(dropped - 1)) {
        kept += 1;
    }
    let rounded = ldexp(kept.to_f64().unwrap_or_default(), dropped as c_int - fraction as c_int);
    if value.is_negative() { -rounded } else { rounded }
}

fn places(count: &BigInt) -> usize {
    count.to_usize().unwrap_or(0)
}

impl Operator {
    pub fn compares(self) -> bool {
        matches!(self, Self::Less | Self::LessEqual | Self::Equal | Self::NotEqual)
    }

    pub fn commutes(self) -> bool {
        use Operator::*;
        matches!(self, Add | Mul | Min | Max | And | Or | Xor | Equal | NotEqual)
    }

    pub fn apply(self, args: &[&Number]) -> Number {
        use Operator::*;
        let truth = |holds: bool| Number::Int(u8::from(holds).into());
        match (args[0], args[args.len() - 1]) {
            _ if self == Select => args[1 + usize::from(args[0].int().is_zero())].clone(),
            (Number::Int(a), Number::Int(b)) => Number::Int(match self {
                Add => a + b,
                Sub => a - b,
                Mul => a * b,
                Div => a.checked_div(b).unwrap_or_default(),
                Rem => a - a.checked_div(b).unwrap_or_default() * b,
                Neg => -a,
                Abs => a.abs(),
                Min => a.min(b).clone(),
                Max => a.max(b).clone(),
                Shl => a << places(b),
                Shr => a >> places(b),
                And => a & b,
                Or => a | b,
                Xor => a ^ b,
                Less => return truth(a < b),
                LessEqual => return truth(a <= b),
                Equal => return truth(a == b),
                NotEqual => return truth(a != b),
                Root => a.max(&BigInt::ZERO).sqrt(),
                Wrap(width) => width.wrap(a),
                ToFloat(precision, fraction) => return Number::float(precision, to_float(a, fraction, precision)),
                Select | ToExact(..) | Math(_) => unreachable!("the graph is well typed"),
            }),
            // A double holds over twice a float's digits, so rounding twice gives the float's own result.
            (&Number::Float(precision, a), &Number::Float(_, b)) => Number::float(
                precision,
                match self {
                    Add => a + b,
                    Sub => a - b,
                    Mul => a * b,
                    Div => a / b,
                    Neg => -a,
                    Min if b < a || a.is_nan() => b,
                    Max if b > a || a.is_nan() => b,
                    Min | Max => a,
                    Math(name) => math(name, a, b),
                    Less => return truth(a < b),
                    LessEqual => return truth(a <= b),
                    Equal => return truth(a == b),
                    NotEqual => return truth(a != b),
                    ToFloat(precision, _) => return Number::float(precision, a),
                    ToExact(width, fraction) => {
                        return Number::Int(
                            width.wrap(&BigInt::from_f64(ldexp(a, fraction as c_int)).unwrap_or_default()),
                        );
                    }
                    _ => unreachable!("the graph is well typed"),
                },
            ),
            _ => unreachable!("the graph is well typed"),
        }
    }

    /// Range analysis: what is known of the result, from what is known of the operands.
    pub fn bound(self, args: &[&Element]) -> Element {
        use Operator::*;
        let (a, b) = match (self, args[0], args[args.len() - 1]) {
            (Select, Element::Int(test), _) if let Some(test) = test.constant() => {
                return args[1 + usize::from(test.is_zero())].clone();
            }
            (Select, ..) => return args[1].union(args[2]),
            (ToFloat(precision, _), ..) => return Element::Float(precision),
            (ToExact(width, _), ..) => return Element::Int(width.range()),
            (_, Element::Int(a), Element::Int(b)) => (a, b),
            _ if self.compares() => return Element::Int(Range::new(0, 1)),
            _ => return args[0].clone(),
        };
        let at = |x: &BigInt, y: &BigInt| {
            let (x, y) = (Number::Int(x.clone()), Number::Int(y.clone()));
            self.apply(&[&x, &y][..args.len()]).element()
        };
        if let (Some(x), Some(y)) = (a.constant(), b.constant()) {
            return at(x, y);
        }
        let natural = |range: &Range| !range.low.is_negative();
        let up_to = |top: BigInt, signed: bool| Range::new(if signed { -&top } else { BigInt::ZERO }, top);
        let corners =
            || at(&a.low, &b.high).union(&at(&a.high, &b.low)).union(&at(&a.low, &b.low)).union(&at(&a.high, &b.high));
        Element::Int(match self {
            Add | Sub | Mul | Neg | Min | Max | Shl | Shr | Less | LessEqual | Root => return corners(),
            Div if b.low.is_positive() || b.high.is_negative() => return corners(),
            Div => up_to(a.magnitude(), !(natural(a) && natural(b))),
            Rem if b.low.is_positive() => up_to(a.magnitude().min(&b.high - 1), !natural(a)),
            Rem => a.union(&Range::point(0)),
            Abs => up_to(a.magnitude(), false),
            And if let Some(top) = [a, b].into_iter().filter(|x| natural(x)).map(|x| &x.high).min() => {
                up_to(top.clone(), false)
            }
            And | Or | Xor => a.union(b).width().range(),
            Equal | NotEqual if a.high < b.low || b.high < a.low => Range::point(u8::from(self == NotEqual)),
            Wrap(width) => width.range(),
            _ => Range::new(0, 1),
        })
    }
}

//! Scalar operators as C expressions, each in the narrowest type that holds it.

use std::fmt::{self, Display};

use num_bigint::BigInt;

use crate::graph::{Element, Number, Operator, Precision, Range, Width};

/// A C type.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Lane {
    Int(Width),
    /// Over 128 bits, in this many 32-bit limbs.
    Wide(u32),
    Float(Precision),
}

pub(super) const INDEX: Lane = Lane::Int(Width { bits: 64, signed: true });

impl Lane {
    pub fn of(element: &Element, limbs: u32) -> Self {
        match element {
            Element::Float(precision) => Self::Float(*precision),
            Element::Int(range) => match (range.width(), range.width().bits.next_power_of_two().max(8)) {
                (_, 129..) => Self::Wide(limbs),
                // Vector units convert and multiply signed words faster.
                (least, bits) => Self::Int(Width { bits, signed: least.signed || bits >= 32 && least.bits < bits }),
            },
        }
    }

    pub fn bytes(self) -> u32 {
        match self {
            Self::Int(width) => width.bits / 8,
            Self::Wide(limbs) => 4 * limbs,
            Self::Float(precision) => Element::Float(precision).bits() / 8,
        }
    }

    /// NumPy's letter for it.
    pub fn class(self) -> char {
        match self {
            Self::Int(Width { signed: false, .. }) => 'u',
            Self::Float(_) => 'f',
            _ => 'i',
        }
    }

    /// A constant, as it stands in an initialiser.
    pub fn literal(self, number: &Number) -> String {
        match (self, number) {
            (_, Number::Float(_, value)) if value.is_nan() => {
                format!("({self})({}NAN)", if value.is_sign_negative() { "-" } else { "" })
            }
            (_, Number::Float(_, value)) => format!("({self})({})", format!("{value:e}").replace("inf", "INFINITY")),
            (Self::Int(width), Number::Int(value)) => match (i32::try_from(width.wrap(value)), Width::unsigned(64)) {
                (Ok(small), _) => format!("({self}){small}"),
                (_, word) => format!("({self})((u128){}u << 64 | {}u)", word.wrap(&(value >> 64)), word.wrap(value)),
            },
            (_, Number::Int(value)) => {
                let limb = |at: u32| format!("{}u", Width::unsigned(32).wrap(&(value >> (32 * at))));
                format!("{{{{{}}}}}", Vec::from_iter((0..self.bytes() / 4).map(limb)).join(","))
            }
        }
    }
}

impl Display for Lane {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        match self {
            Self::Int(width) => write!(out, "{}{}", self.class(), width.bits),
            Self::Wide(_) => write!(out, "wide"),
            Self::Float(precision) => write!(out, "{}", crate::Kind::Float(*precision)),
        }
    }
}

/// An operand.
#[derive(Clone, Debug)]
pub(super) struct Term {
    pub text: String,
    pub lane: Lane,
    pub element: Element,
    pub constant: Option<Number>,
}

impl Term {
    pub fn to(&self, lane: Lane) -> String {
        match (&self.constant, lane) {
            (Some(number), Lane::Wide(_)) => format!("(wide){}", lane.literal(number)),
            (Some(number), _) => lane.literal(number),
            _ => cast(&self.text, self.lane, lane),
        }
    }

    fn range(&self) -> Range {
        self.element.range().cloned().unwrap_or(Range::point(0))
    }
}

pub(super) fn cast(text: &str, from: Lane, to: Lane) -> String {
    match (from, to) {
        _ if from == to => text.into(),
        (Lane::Wide(_), _) => format!("({to})wide_low({text})"),
        (_, Lane::Wide(_)) if from.class() == 'u' => format!("wide_of({text}, 0)"),
        (_, Lane::Wide(_)) => format!("wide_signed({text})"),
        _ => format!("({to})({text})"),
    }
}

fn symbol(operator: Operator) -> &'static str {
    use Operator::*;
    match operator {
        Add => "+",
        Sub | Neg => "-",
        Mul => "*",
        Div => "/",
        Rem => "%",
        And => "&",
        Or => "|",
        Xor => "^",
        Less | Min => "<",
        Max => ">",
        LessEqual => "<=",
        Equal => "==",
        _ => "!=",
    }
}

/// The low bits of `text`, read as `width`.
fn wrapped(text: impl FnOnce(Lane) -> String, width: Width) -> (String, Lane) {
    let bits = width.bits.next_power_of_two().max(8);
    let (lane, unsigned) = (Lane::Int(Width { bits, ..width }), Lane::Int(Width::unsigned(bits)));
    let (text, spare) = (text(unsigned), bits - width.bits);
    (
        if width.signed {
            format!("({lane})({text} << {spare}) >> {spare}")
        } else {
            format!("{text} & ({lane})-1 >> {spare}")
        },
        lane,
    )
}

/// The C expression for `operator`, of the type that holds `result`.
pub(super) fn operate(operator: Operator, args: &[Term], result: &Element, truncated: bool, limbs: u32) -> String {
    use Operator::*;
    let (own, wide, sign) = (Lane::of(result, limbs), Lane::Wide(limbs), symbol(operator));
    let (first, last, name) = (&args[0], &args[args.len() - 1], format!("{operator:?}").to_lowercase());
    let both = first.element.union(&last.element);
    let lane = match operator {
        Select | Add | Sub | Mul | Neg | And | Or | Xor | Shl => own,
        Shr => Lane::of(&first.element, limbs),
        // The quotient of the least integer and −1 needs one more bit.
        Div | Rem | Abs => Lane::of(&both.union(&Element::Int(Range::point(first.range().magnitude()))), limbs),
        _ => Lane::of(&both, limbs),
    };
    let (a, b, count) = (first.to(lane), last.to(lane), last.to(Lane::of(&Element::Int(Range::new(0, 4095)), limbs)));
    let below = |bits: u32| both.range().is_some_and(|range| range.magnitude() < BigInt::ONE << bits);
    let real = |term: &Term, single: bool| {
        format!(
            "({}){}",
            if single { "float" } else { "double" },
            term.to(if below(31) { Lane::Int(Width { bits: 32, signed: true }) } else { INDEX })
        )
    };
    let (text, lane) = match (operator, lane) {
        (Select, _) => (format!("{} ? {} : {b}", first.to(first.lane), args[1].to(lane)), lane),
        (Wrap(width), _) => wrapped(|lane| first.to(lane), width),
        (ToExact(width, fraction), _) => {
            let single = lane == Lane::Float(Precision::Single) && width.bits < 32 && fraction < 100;
            let helper = if single {
                "31f"
            } else if width.bits < 32 {
                "31"
            } else if width.bits < 64 {
                "63"
            } else {
                "128"
            };
            wrapped(
                |lane| format!("({lane})sac_exact{helper}({a} * 0x1p{fraction}{})", if single { "f" } else { "" }),
                width,
            )
        }
        (ToFloat(..), Lane::Float(_)) => (format!("({own}){a}"), own),
        (ToFloat(_, fraction), _) if below(64) && fraction < 100 => {
            (format!("({own}){a} * ({own})0x1p-{fraction}"), own)
        }
        (ToFloat(precision, fraction), _) => {
            let format = if precision == Precision::Single { "24, -149" } else { "53, -1074" };
            (format!("({own})wide_real({}, {fraction}, {format})", first.to(wide)), own)
        }
        (Math(name), _) => {
            let prefix = if matches!(name, "ldexp" | "modf" | "frexp" | "exponent") { "sac_" } else { "" };
            (format!("{prefix}{name}({})", [a, b][..args.len()].join(", ")), lane)
        }
        // A float's root is exact below 2^24, and a double's below 2^52.
        (Root, _) if below(24) => (format!("({own})(i32)sqrtf({})", real(first, true)), own),
        (Root, _) if below(52) => (format!("({own})(i32)sqrt({})", real(first, false)), own),
        (Root, _) => (format!("wide_root({})", first.to(wide)), wide),
        (Min | Max, Lane::Wide(_)) => (format!("wide_compare({b}, {a}) {sign} 0 ? {b} : {a}"), lane),
        (_, Lane::Wide(_)) if operator.compares() => (format!("wide_compare({a}, {b}) {sign} 0"), own),
        (Shl | Shr, Lane::Wide(_)) => {
            (format!("wide_shr({a}, {}{count})", if operator == Shl { "-" } else { "" }), lane)
        }
        (_, Lane::Wide(_)) => (format!("wide_{name}({})", [a, b][..args.len()].join(", ")), lane),
        (Min | Max, Lane::Float(_)) => (format!("({b} {sign} {a}) | ({a} != {a}) ? {b} : {a}"), lane),
        (Min | Max, _) => (format!("{b} {sign} {a} ? {b} : {a}"), lane),
        _ if operator.compares() => (format!("{a} {sign} {b}"), own),
        (Abs, _) => (format!("{a} < 0 ? -{a} : {a}"), lane),
        (Div | Rem, Lane::Int(_)) if last.constant.is_none() && operator == Div && below(31) => {
            // Vector units divide only floating point, which is exact for numbers this small.
            let (top, bottom) = (real(first, below(22)), real(last, below(22)));
            (format!("({own})(i32)(({b} == 0 ? 0 : {top}) / ({b} == 0 ? 1 : {bottom}))"), own)
        }
        (Div | Rem, Lane::Int(_)) => {
            (format!("{b} == 0 ? {} : {a} {sign} {b}", if operator == Div { "0" } else { &a }), lane)
        }
        (Shl | Shr, Lane::Int(width)) => {
            let unsigned = Lane::Int(Width::unsigned(width.bits));
            let shifted = if operator == Shl {
                format!("({lane})({} << {count})", first.to(unsigned))
            } else {
                format!("{a} >> {count}")
            };
            let beyond =
                if operator == Shr && width.signed { format!("{a} >> {}", width.bits - 1) } else { "0".into() };
            (
                if last.range().high < width.bits.into() {
                    shifted
                } else {
                    format!("{count} < {} ? {shifted} : {beyond}", width.bits)
                },
                lane,
            )
        }
        (_, Lane::Int(width)) if truncated || !both.range().is_some_and(|both| width.range().holds(both)) => {
            let [a, b] = [first, last].map(|term| term.to(Lane::Int(Width::unsigned(width.bits))));
            (if operator == Neg { format!("({lane})-{a}") } else { format!("({lane})(1u * {a} {sign} {b})") }, lane)
        }
        (Neg, _) => (format!("-{a}"), lane),
        _ => (format!("{a} {sign} {b}"), lane),
    };
    cast(&text, lane, own)
}

//! Arrays as they enter and leave a program.

use std::borrow::Cow;
use std::sync::Arc;

use num_bigint::BigInt;

use crate::cpu::Block;
use crate::graph::{Grid, Number, Precision, Range, count};
use crate::{Kind, Scalar, Spec, limits};

/// A type of element, named as in NumPy. Integers have up to 16 bytes.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Dtype {
    /// `b`, `u`, `i`, `f` or `c`.
    pub class: char,
    /// The size of one element.
    pub bytes: usize,
}

impl Dtype {
    /// The type that a written type, or each part of a complex one, travels as.
    pub fn of(kind: Kind) -> Self {
        let class = match kind.width() {
            _ if kind == Kind::Bool => 'b',
            Some(width) if width.signed => 'i',
            Some(_) => 'u',
            None => 'f',
        };
        Self { class, bytes: (kind.element().bits() as usize).div_ceil(8).next_power_of_two() }
    }

    /// Reads one real element.
    pub(crate) fn number(self, bytes: &[u8]) -> Number {
        match (self.class, self.bytes) {
            ('f', 4) => Number::Float(Precision::Single, bytemuck::pod_read_unaligned::<f32>(bytes).into()),
            ('f', _) => Number::Float(Precision::Double, bytemuck::pod_read_unaligned(bytes)),
            ('i', _) => Number::Int(BigInt::from_signed_bytes_le(bytes)),
            _ => Number::Int(bytes.iter().rev().fold(0_u128, |all, &byte| all << 8 | u128::from(byte)).into()),
        }
    }

    fn write(self, number: &Number, into: &mut Vec<u8>) {
        match number {
            Number::Float(_, value) if self.bytes == 4 => into.extend((*value as f32).to_le_bytes()),
            Number::Float(_, value) => into.extend(value.to_le_bytes()),
            Number::Int(value) => {
                let pattern =
                    u128::try_from(value).unwrap_or_else(|_| i128::try_from(value).unwrap_or_default() as u128);
                into.extend(&pattern.to_le_bytes()[..self.bytes]);
            }
        }
    }
}

#[derive(Clone, Debug)]
enum Bytes<'a> {
    Plain(Cow<'a, [u8]>),
    /// With its length.
    Native(Arc<Block>, usize),
}

/// A little-endian array in row-major order. A scalar has no extents.
#[derive(Clone, Debug)]
pub struct Tensor<'a> {
    dtype: Dtype,
    shape: Vec<usize>,
    bytes: Bytes<'a>,
}

impl<'a> Tensor<'a> {
    /// `None` if the type is unknown, or the bytes are not those of the shape.
    pub fn new(dtype: Dtype, shape: &[usize], bytes: impl Into<Cow<'a, [u8]>>) -> Option<Self> {
        let bytes = bytes.into();
        let known = matches!(
            (dtype.class, dtype.bytes),
            ('b', 1) | ('u' | 'i', 1 | 2 | 4 | 8 | 16) | ('f', 4 | 8) | ('c', 8 | 16)
        );
        (known && count(shape).checked_mul(dtype.bytes) == Some(bytes.len())).then(|| Self {
            dtype,
            shape: shape.into(),
            bytes: Bytes::Plain(bytes),
        })
    }

    /// Borrows numbers of a primitive type. Panics if they are not as many as the shape has.
    pub fn of<T: bytemuck::Pod>(shape: &[usize], items: &'a [T]) -> Self {
        let dtype =
            Dtype { class: std::any::type_name::<T>().chars().next().unwrap_or_default(), bytes: size_of::<T>() };
        Self::new(dtype, shape, bytemuck::cast_slice::<T, u8>(items)).expect("primitive numbers that fill the shape")
    }

    /// A scalar from an integer, a real number, `true` or `false`; or a complex one from `re,im`.
    pub fn parse(text: &str) -> Option<Self> {
        let words = Vec::from_iter(text.trim_matches(['(', ')']).split(',').map(|word| match word.trim() {
            "true" => "1",
            "false" => "0",
            word => word,
        }));
        let shape = &[words.len()][..usize::from(words.len() > 1)];
        let all = |class, bytes, parse: fn(&str) -> Option<Vec<u8>>| {
            Self::new(
                Dtype { class, bytes },
                shape,
                words.iter().map(|word| parse(word)).collect::<Option<Vec<_>>>()?.concat(),
            )
        };
        all('i', 16, |word| Some(word.parse::<i128>().ok()?.to_le_bytes().into()))
            .or_else(|| {
                all('u', 16, |word| {
                    Some(
                        word.strip_prefix("0x")
                            .map_or(word.parse(), |hex| u128::from_str_radix(hex, 16))
                            .ok()?
                            .to_le_bytes()
                            .into(),
                    )
                })
            })
            .or_else(|| all('f', 8, |word| Some(word.parse::<f64>().ok()?.to_le_bytes().into())))
    }

    pub(crate) fn native(dtype: Dtype, shape: Vec<usize>, block: Block) -> Self {
        Self { dtype, bytes: Bytes::Native(block.into(), count(&shape) * dtype.bytes), shape }
    }

    pub(crate) fn from_grid(dtype: Dtype, grid: &Grid) -> Self {
        let mut bytes = Vec::new();
        grid.items.iter().for_each(|number| dtype.write(number, &mut bytes));
        Self { dtype, shape: grid.shape.clone(), bytes: Bytes::Plain(bytes.into()) }
    }

    /// The type of its elements.
    pub fn dtype(&self) -> Dtype {
        self.dtype
    }

    /// Its extents.
    pub fn shape(&self) -> &[usize] {
        &self.shape
    }

    /// Its elements' bytes.
    pub fn bytes(&self) -> &[u8] {
        match &self.bytes {
            Bytes::Plain(bytes) => bytes,
            Bytes::Native(block, length) => block.bytes(*length),
        }
    }

    /// A copy of its bytes, read as `T`.
    pub fn items<T: bytemuck::Pod>(&self) -> Vec<T> {
        self.bytes().chunks_exact(size_of::<T>()).map(bytemuck::pod_read_unaligned).collect()
    }

    pub(crate) fn grid(&self) -> Grid {
        Grid {
            shape: self.shape.clone(),
            items: self.bytes().chunks_exact(self.dtype.bytes).map(|bytes| self.dtype.number(bytes)).collect(),
        }
    }

    /// The same, with each 128-bit integer as a last axis of two `u64`, the low one first.
    pub fn in_words(mut self) -> Self {
        if self.dtype.bytes == 16 && self.dtype.class != 'c' {
            self.dtype = Dtype { class: 'u', bytes: 8 };
            self.shape.push(2);
        }
        self
    }

    /// One array from a value's parts. Complex integers get a last axis of two.
    pub(crate) fn from_parts(mut parts: Vec<Self>) -> Self {
        let [real, imaginary] = &parts[..] else { return parts.remove(0) };
        let (Self { dtype, shape, .. }, size) = (real, real.dtype.bytes);
        let bytes =
            real.bytes().chunks(size).zip(imaginary.bytes().chunks(size)).flat_map(|(a, b)| a.iter().chain(b)).copied();
        let bytes = Bytes::Plain(bytes.collect());
        match dtype.class {
            'f' => Self { dtype: Dtype { class: 'c', bytes: 2 * size }, shape: shape.clone(), bytes },
            _ => Self { dtype: *dtype, shape: [shape, &[2][..]].concat(), bytes },
        }
    }

    /// The parts of an argument of type `spec`, each in the type that it travels as. The error is the cause and the cure.
    pub(crate) fn into_parts(mut self, spec: &Spec) -> Result<Vec<Self>, String> {
        let (dtype, complex, given) = (Dtype::of(spec.scalar.kind), spec.scalar.complex, self.shape.clone());
        if self.dtype.class == 'c' && complex {
            self.dtype = Dtype { class: 'f', bytes: self.dtype.bytes / 2 };
            self.shape.push(2);
        }
        let wanted = [&spec.shape[..], &[Some(2)][..usize::from(complex)]].concat();
        if dtype.bytes == 16
            && self.dtype == (Dtype { class: 'u', bytes: 8 })
            && self.shape.get(wanted.len()..) == Some(&[2])
        {
            self.dtype = dtype;
            self.shape.pop();
        }
        let suits = |(&extent, wanted): (&usize, &Option<u64>)| wanted.is_none_or(|wanted| wanted == extent as u64);
        if self.dtype.class == 'c' || self.shape.len() != wanted.len() || !self.shape.iter().zip(&wanted).all(suits) {
            let sort = if self.dtype.class == 'c' { "complex" } else { "real" };
            return Err(format!(
                "this is {sort}, of shape {given:?}\nhelp: give a value of the declared type and shape"
            ));
        }
        if self.shape.iter().copied().chain([count(&self.shape)]).any(|size| size as u64 > limits::ELEMENTS) {
            return Err("this has 2^32 elements or more\nhelp: split it".into());
        }
        let element = spec.scalar.kind.element();
        if !complex
            && self.dtype == dtype
            && self.bytes().as_ptr().addr().is_multiple_of(dtype.bytes)
            && self.lies_in(element.range())
        {
            return Ok(vec![self]);
        }
        let mut parts = vec![Vec::new(); spec.scalar.parts()];
        for (at, bytes) in self.bytes().chunks_exact(self.dtype.bytes).enumerate() {
            dtype.write(
                &admit(self.dtype.number(bytes), spec.scalar, element.range(), at)?,
                &mut parts[at % spec.scalar.parts()],
            );
        }
        Ok(parts
            .iter()
            .map(|bytes| Self::native(dtype, self.shape[..spec.shape.len()].into(), Block::copy_of(bytes)))
            .collect())
    }

    /// Whether all its elements, which are aligned, are in `range`.
    fn lies_in(&self, range: Option<&Range>) -> bool {
        fn within<T: bytemuck::Pod + Ord + Into<BigInt>>(bytes: &[u8], range: &Range) -> bool {
            let ends = |(low, high): (T, T), &item: &T| (low.min(item), high.max(item));
            let (low, high) = bytemuck::cast_slice::<u8, T>(bytes).iter().fold((T::zeroed(), T::zeroed()), ends);
            range.holds(&Range::new(low, high))
        }
        let Some(range) = range.filter(|range| range.width().bits as usize != 8 * self.dtype.bytes) else {
            return true;
        };
        let check = match (self.dtype.class == 'i', self.dtype.bytes) {
            (false, 1) => within::<u8>,
            (true, 1) => within::<i8>,
            (false, 2) => within::<u16>,
            (true, 2) => within::<i16>,
            (false, 4) => within::<u32>,
            (true, 4) => within::<i32>,
            _ => return false,
        };
        check(self.bytes(), range)
    }
}

/// Element number `at` of an argument, if it fits its type.
fn admit(number: Number, scalar: Scalar, range: Option<&Range>, at: usize) -> Result<Number, String> {
    let whole = match (&number, scalar.kind) {
        (_, Kind::Float(precision)) => return Ok(crate::graph::Operator::ToFloat(precision, 0).apply(&[&number])),
        (Number::Int(value), _) => Some(value.clone()),
        (Number::Float(_, value), _) => num_traits::FromPrimitive::from_f64(*value).filter(|_| value.fract() == 0.0),
    };
    let range = range.expect("all but floating point has a range");
    whole.filter(|value| (&range.low..=&range.high).contains(&value)).map(Number::Int).ok_or_else(|| {
        let value = if let Number::Float(_, value) = number { value.to_string() } else { number.int().to_string() };
        let scale = Some(scalar.kind.fraction())
            .filter(|&bits| bits > 0)
            .map_or(String::new(), |bits| format!(", each the value × 2^{bits}"));
        format!(
            "element {at} is {value}, which does not fit\nhelp: give whole numbers from {} to {}{scale}",
            range.low, range.high
        )
    })
}

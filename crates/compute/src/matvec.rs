//! A matrix times a vector at the speed of memory, a few columns at a time as they become known.
//!
//! The matrix is cut into tiles of columns, and each tile into panels of rows that are stored by
//! columns. A product then reads one unbroken stream, and never sums across a vector's lanes.
//!
//! In 16 bits, weights and inputs are integers. Each run of them within a tile is scaled to a
//! length of 46,000, so no sum passes 46,000² < 2³¹ (Cauchy-Schwarz), and rounding errs by at most
//! `√(256/12) / 46,000 = 10⁻⁴` of the run's length, however its values are distributed.

use std::hint::black_box;
use std::io;
use std::ops::Range;
use std::time::Instant;

use ndarray::{ArrayView2, Axis, s};
use rayon::prelude::*;

use crate::pages::Pages;
use crate::simd::{Aligned, Floats, Kernel, Lanes, MAX_LANES, prefetch};
use crate::{InstructionSet, threads};

/// The most columns in a tile.
const TILE: usize = 256;
/// The rows of a whole panel: four sums in flight with AVX-512 keep up with the L2 cache.
const PANEL: usize = 4 * MAX_LANES;
const RUN_LENGTH: f32 = 46_000.0;
const PREFETCH_WORDS: usize = 1024;

/// How a matrix is stored.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, serde::Serialize, serde::Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Precision {
    /// Single precision.
    #[default]
    F32,
    /// Two bytes an element, with products good to about 2 × 10⁻⁴.
    F16,
}

impl Precision {
    /// The size of one element.
    pub fn bytes(self) -> usize {
        match self {
            Self::F32 => 4,
            Self::F16 => 2,
        }
    }

    /// The 32-bit words that a row takes in a tile. In 16 bits, the last is its scale.
    fn words(self, columns: usize) -> usize {
        match self {
            Self::F32 => columns,
            Self::F16 => columns.div_ceil(2) + 1,
        }
    }
}

/// A matrix laid out for [`Self::multiply_add`].
#[derive(Debug)]
pub struct Packed {
    precision: Precision,
    padded_rows: usize,
    /// Each tile's columns, and where its words start.
    tiles: Vec<(Range<usize>, usize)>,
    words: Pages,
    /// In 16 bits, each column's size is moved from the weights to the input.
    column_scales: Vec<f32>,
}

impl Packed {
    /// Packs a matrix of finite values. A tile ends at each of the ascending columns `breaks`.
    pub fn new(matrix: ArrayView2<f32>, breaks: &[usize], precision: Precision) -> io::Result<Self> {
        let (padded_rows, columns) = (matrix.nrows().next_multiple_of(MAX_LANES), matrix.ncols());
        let (mut tiles, mut first, mut len) = (Vec::new(), 0, 0);
        for &end in breaks.iter().chain([&columns]) {
            while first < end {
                let tile = first..end.min(first + TILE);
                tiles.push((tile.clone(), len));
                (first, len) = (tile.end, len + padded_rows * precision.words(tile.len()));
            }
        }
        let column_scales = match precision {
            Precision::F32 => Vec::new(),
            Precision::F16 => matrix.fold_axis(Axis(0), 0.0_f32, |top, value| top.max(value.abs())).to_vec(),
        };
        let mut words = Pages::zeros(len)?;
        for (tile, start) in &tiles {
            let row_words = precision.words(tile.len());
            let panels = words[*start..][..padded_rows * row_words].chunks_mut(PANEL * row_words);
            for (panel, rows) in panels.zip(matrix.slice(s![.., tile.clone()]).axis_chunks_iter(Axis(0), PANEL)) {
                pack_panel(rows, column_scales.get(tile.clone()), panel, panel.len() / row_words);
            }
        }
        Ok(Self { precision, padded_rows, tiles, words, column_scales })
    }

    /// Zeros to add a product to: one for each row, then padding.
    pub fn sums(&self) -> Aligned {
        Aligned::zeros(self.padded_rows)
    }

    /// Adds to `sums` the product of the whole tiles that `inputs` cover, from column `done` on.
    ///
    /// `inputs` are finite, and start at the first column. Returns the next call's `done`.
    pub fn multiply_add(&self, instructions: InstructionSet, done: usize, inputs: &[f32], sums: &mut [f32]) -> usize {
        let tiles = &self.tiles[self.tiles.partition_point(|(tile, _)| tile.start < done)..];
        let tiles = &tiles[..tiles.partition_point(|(tile, _)| tile.end <= inputs.len())];
        instructions.run(Product { matrix: self, tiles, inputs, sums: &mut sums[..self.padded_rows] });
        tiles.last().map_or(done, |(tile, _)| tile.end)
    }
}

/// The best of a few rates, in bytes a second, at which the library's threads just read so many bytes.
pub fn read_rate(bytes: usize) -> io::Result<f64> {
    struct Sum<'a>(&'a [f32]);
    impl Kernel for Sum<'_> {
        type Output = f32;
        #[inline(always)]
        fn run<S: Lanes>(self, simd: S) -> f32 {
            let mut totals = [Floats::splat(simd, 0.0); PANEL / 4];
            for run in self.0.as_chunks::<PANEL>().0 {
                fetch_ahead(run);
                for (total, values) in totals.iter_mut().zip(run.chunks_exact(Floats::<S>::LANES)) {
                    *total = *total + Floats::load(simd, values);
                }
            }
            totals.iter().map(|total| total.sum()).sum()
        }
    }
    let mut words = Pages::zeros((bytes / 4).max(PANEL))?;
    words.fill(1.0);
    // Many passes a timing, so that waking the threads is not what is timed.
    let (passes, share) = ((1_usize << 28).div_ceil(4 * words.len()), words.len().div_ceil(threads::threads()));
    let read = |part| (0..passes).for_each(|_| _ = black_box(InstructionSet::best().run(Sum(black_box(part)))));
    let rate = |_| {
        let start = Instant::now();
        threads::install(|| words.par_chunks(share.next_multiple_of(PANEL)).for_each(read));
        (4 * words.len() * passes) as f64 / start.elapsed().as_secs_f64()
    };
    // A last-level cache takes many passes to settle on what it keeps.
    let start = Instant::now();
    Ok((0..).take_while(|&tries| tries < 9 || start.elapsed().as_secs() < 1).map(rate).fold(0.0, f64::max))
}

/// Stores `rows` by columns of `height` words: as integers if there are `column_scales`.
fn pack_panel(rows: ArrayView2<f32>, column_scales: Option<&[f32]>, panel: &mut [f32], height: usize) {
    let (mut values, mut pairs) = ([0.0; TILE], [0; TILE / 2]);
    for (place, row) in rows.outer_iter().enumerate() {
        let words = panel[place..].iter_mut().step_by(height);
        let Some(scales) = column_scales else {
            words.zip(row).for_each(|(word, &value)| *word = value);
            continue;
        };
        for ((value, &weight), &scale) in values.iter_mut().zip(row).zip(scales) {
            *value = weight / scale.max(f32::MIN_POSITIVE);
        }
        let unit = InstructionSet::best().run(Quantize { values: &values, pairs: &mut pairs });
        let stored = pairs[..row.len().div_ceil(2)].iter().map(|&pair| f32::from_bits(pair)).chain([unit]);
        words.zip(stored).for_each(|(word, value)| *word = value);
    }
}

/// Rounds a run to 16-bit integers, two to a word, and returns the value of their unit.
struct Quantize<'a> {
    values: &'a [f32; TILE],
    pairs: &'a mut [u32; TILE / 2],
}

impl Kernel for Quantize<'_> {
    type Output = f32;

    #[inline(always)]
    fn run<S: Lanes>(self, simd: S) -> f32 {
        let (lanes, zero) = (Floats::<S>::LANES, Floats::splat(simd, 0.0));
        let (mut top, mut squares, mut integers) = (zero, zero, [0; TILE]);
        for values in self.values.chunks_exact(lanes) {
            top = top.max(Floats::load(simd, values).abs());
        }
        // Dividing by the largest first keeps the squares within range.
        let top = top.largest().max(1e-30);
        for values in self.values.chunks_exact(lanes) {
            let share = Floats::load(simd, values) * top.recip();
            squares = share.mul_add(share, squares);
        }
        let unit = top * (squares.sum().sqrt() / RUN_LENGTH).max(1.0 / 32_767.0);
        for (values, integers) in self.values.chunks_exact(lanes).zip(integers.chunks_exact_mut(lanes)) {
            (Floats::load(simd, values) * unit.recip()).store_rounded(integers);
        }
        for (short, &integer) in bytemuck::cast_slice_mut(self.pairs).iter_mut().zip(&integers) {
            *short = integer as i16;
        }
        unit
    }
}

struct Product<'a> {
    matrix: &'a Packed,
    tiles: &'a [(Range<usize>, usize)],
    inputs: &'a [f32],
    sums: &'a mut [f32],
}

impl Kernel for Product<'_> {
    type Output = ();

    #[inline(always)]
    fn run<S: Lanes>(self, simd: S) {
        let Self { matrix, tiles, inputs, sums } = self;
        let mut pairs = [0; TILE / 2];
        for (tile, start) in tiles {
            let (inputs, row_words) = (&inputs[tile.clone()], matrix.precision.words(tile.len()));
            let factors = match matrix.precision {
                Precision::F32 => Factors::Floats(inputs),
                Precision::F16 => {
                    let mut values = [0.0; TILE];
                    for ((value, input), scale) in
                        values.iter_mut().zip(inputs).zip(&matrix.column_scales[tile.clone()])
                    {
                        *value = input * scale;
                    }
                    let unit = Quantize { values: &values, pairs: &mut pairs }.run(simd);
                    Factors::Pairs(&pairs[..row_words - 1], unit)
                }
            };
            for (sums, words) in sums.chunks_mut(PANEL).zip(matrix.words[*start..].chunks(PANEL * row_words)) {
                match sums.len() {
                    16 => add_panel::<S, 16>(simd, words, factors, sums),
                    32 => add_panel::<S, 32>(simd, words, factors, sums),
                    48 => add_panel::<S, 48>(simd, words, factors, sums),
                    _ => add_panel::<S, PANEL>(simd, words, factors, sums),
                }
            }
        }
    }
}

/// One tile's inputs.
#[derive(Clone, Copy)]
enum Factors<'a> {
    Floats(&'a [f32]),
    /// Integers, two to a word, and the value of their unit.
    Pairs(&'a [u32], f32),
}

#[inline(always)]
fn add_panel<S: Lanes, const ROWS: usize>(simd: S, words: &[f32], factors: Factors, sums: &mut [f32]) {
    let (lanes, columns) = (Floats::<S>::LANES, words.as_chunks::<ROWS>().0);
    let mut totals = [Floats::splat(simd, 0.0); PANEL / 4];
    let totals = &mut totals[..ROWS / lanes];
    match factors {
        Factors::Floats(inputs) => {
            for (column, &input) in columns.iter().zip(inputs) {
                fetch_ahead(column);
                for (total, weights) in totals.iter_mut().zip(column.chunks_exact(lanes)) {
                    *total = Floats::load(simd, weights).mul_add(Floats::splat(simd, input), *total);
                }
            }
        }
        Factors::Pairs(pairs, unit) => {
            for (column, &pair) in columns.iter().zip(pairs) {
                fetch_ahead(column);
                for (total, weights) in totals.iter_mut().zip(column.chunks_exact(lanes)) {
                    *total = Floats::load(simd, weights).dot_pairs_add(pair, *total);
                }
            }
            for (total, units) in totals.iter_mut().zip(columns[pairs.len()].chunks_exact(lanes)) {
                *total = total.integers() * Floats::load(simd, units) * unit;
            }
        }
    }
    for (total, sums) in totals.iter().zip(sums.chunks_exact_mut(lanes)) {
        (Floats::load(simd, sums) + *total).store(sums);
    }
}

#[inline(always)]
fn fetch_ahead<const ROWS: usize>(column: &[f32; ROWS]) {
    for line in (0..ROWS).step_by(MAX_LANES) {
        prefetch(column, line + PREFETCH_WORDS);
    }
}

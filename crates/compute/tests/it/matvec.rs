//! The packed product against sums in double precision.

use ndarray::{Array1, Array2};
use strehl_compute::InstructionSet;
use strehl_compute::matvec::{Packed, Precision};

/// Spread evenly over ±0.5, with no pattern that the layout shares.
fn scattered(at: usize) -> f32 {
    ((at as u64 + 1).pow(2).wrapping_mul(0x9E37_79B9_7F4A_7C15) >> 40) as f32 / (1 << 24) as f32 - 0.5
}

/// The worst row's error over the RMS of its terms' sum, with the inputs given `step` at a time.
fn error(matrix: &Array2<f32>, inputs: &[f32], precision: Precision, instructions: InstructionSet, step: usize) -> f64 {
    let packed = Packed::new(matrix.view(), &Vec::from_iter((0..inputs.len()).step_by(step)), precision).unwrap();
    let (mut sums, mut done) = (packed.sums(), 0);
    for known in (0..inputs.len()).step_by(7).chain([inputs.len()]) {
        done = packed.multiply_add(instructions, done, &inputs[..known], &mut sums);
    }
    let terms = matrix.mapv(f64::from) * Array1::from_iter(inputs.iter().map(|&input| f64::from(input)));
    let error =
        |(row, &sum): (ndarray::ArrayView1<f64>, &f32)| (f64::from(sum) - row.sum()).abs() / row.dot(&row).sqrt();
    terms.outer_iter().zip(sums.iter()).map(error).max_by(f64::total_cmp).unwrap()
}

#[test]
fn every_shape_and_instruction_set_gives_the_product() {
    for instructions in InstructionSet::available() {
        for (rows, columns, step) in [(1, 30, 1), (17, 255, 64), (33, 257, 1000), (49, 700, 33), (131, 513, 256)] {
            let matrix = Array2::from_shape_fn((rows, columns), |(row, column)| scattered(row * columns + column));
            let inputs = Vec::from_iter((0..columns).map(|column| scattered(1_000_000 + column)));
            for (precision, limit) in [(Precision::F32, 1e-5), (Precision::F16, 1e-3)] {
                let error = error(&matrix, &inputs, precision, instructions, step);
                assert!(error < limit, "{} {precision:?} {rows}×{columns}: {error}", instructions.name());
            }
        }
    }
}

#[test]
fn sixteen_bits_hold_for_any_units_and_for_inputs_that_all_agree() {
    let unit = |at: usize| 10_f32.powi(at as i32 % 13 - 9);
    let mixed =
        Array2::from_shape_fn((40, 600), |(row, column)| scattered(600 * row + column) * unit(row) / unit(column));
    let inputs = Vec::from_iter((0..600).map(|column| scattered(column) * unit(column)));
    for instructions in InstructionSet::available() {
        assert!(error(&mixed, &inputs, Precision::F16, instructions, 600) < 1e-3);
        // The largest sum that the integers can make. Its terms' RMS sum is 1/√600 of it.
        assert!(
            error(&Array2::ones((16, 600)), &[1.0; 600], Precision::F16, instructions, 600) < 1e-3 * 600_f64.sqrt()
        );
    }
}

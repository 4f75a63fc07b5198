//! The regularised modal reconstructor.
//!
//! With `D` the interaction matrix and `B` a basis, the modes are `M = B V`, where `V` holds the
//! eigenvectors of `(D B)ᵀ (D B)` whose singular values `σ` are large enough. The matrix is
//! `M diag(1 / (σ² + α²)) (D M)ᵀ`, with `α` a share of the largest `σ`.

use ndarray::{Array1, Array2, s};
use strehl_compute::linalg::{matmul, symmetric_eigen};

use crate::config::Calibrate;
use crate::error::{ControlError, Result};

pub(super) struct Reconstructor {
    pub modes: Array2<f64>,
    pub matrix: Array2<f64>,
    pub condition: f64,
}

/// `interaction` is `[slope, command]`, and `basis` is `[command, mode]`.
pub(super) fn reconstruct(
    interaction: &Array2<f64>,
    basis: &Array2<f64>,
    settings: &Calibrate,
) -> Result<Reconstructor> {
    let blind =
        || ControlError::input("the sensors do not see the mirror move", "check the light and the mirror's output");
    let seen = matmul(interaction.view(), basis.view());
    let (mut squares, vectors) = symmetric_eigen(matmul(seen.t(), seen.view()).view()).ok_or_else(blind)?;
    squares.reverse();
    let largest = squares.first().copied().filter(|&largest| largest > 0.0).ok_or_else(blind)?;
    squares.retain(|square| square * settings.condition.powi(2) >= largest);
    squares.truncate(settings.most_modes);
    let vectors = vectors.slice(s![.., ..;-1]).slice_move(s![.., ..squares.len()]);
    let weights =
        Array1::from_iter(squares.iter().map(|square| (square + settings.regularization.powi(2) * largest).recip()));
    let modes = matmul(basis.view(), vectors);
    let matrix = matmul((&modes * &weights).view(), matmul(seen.view(), vectors).t());
    Ok(Reconstructor { modes, matrix, condition: (largest / squares[squares.len() - 1]).sqrt() })
}

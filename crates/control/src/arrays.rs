//! A lab's own masks, maps and vectors.

use std::path::Path;

use ndarray::{Array2, Ix2};
use strehl_formats::{ArrayFile, Stack};

use crate::config::Numbers;
use crate::error::{Result, require};

/// `len` finite numbers. `what` names them, and says what each belongs to.
pub(crate) fn read_numbers(numbers: &Numbers, folder: &Path, len: usize, [name, each]: [&str; 2]) -> Result<Vec<f32>> {
    let (values, name) = match numbers {
        Numbers::List(values) => (values.clone(), format!("`{name}`")),
        Numbers::File(path) => {
            let values = ArrayFile::open(folder.join(path), None)?.read()?;
            (values.into_iter().collect(), format!("{}: `{name}`", folder.join(path).display()))
        }
    };
    let given = values.len();
    require!(given == len, "{name} has {given} numbers, not {len}", "give one for each {each}");
    require!(values.iter().all(|value| value.is_finite()), "{name} holds a NaN or an infinity", "replace it");
    Ok(values)
}

/// An array of two axes.
pub(crate) fn read_table(path: &Path, name: Option<&str>) -> Result<Array2<f32>> {
    let (file, shown) = (ArrayFile::open(path, name)?, path.display());
    let shape = file.shape().to_vec();
    require!(shape.len() == 2, "{shown}: the array's shape is {shape:?}", "give one of two axes");
    Ok(file.read()?.into_dimensionality::<Ix2>().expect("two axes"))
}

/// True where the file is neither zero nor NaN.
pub(crate) fn read_mask(path: &Path) -> Result<Array2<bool>> {
    let (mask, shown) = (read_table(path, None)?.mapv(|value| value.abs() > 0.0), path.display());
    require!(mask.iter().any(|&is_used| is_used), "{shown}: the mask is all zero", "put 1 at each place to use");
    Ok(mask)
}

/// The column and row of each marked cell, in row order.
pub(crate) fn sites(mask: &Array2<bool>) -> Vec<[i32; 2]> {
    mask.indexed_iter().filter(|(_, is_used)| **is_used).map(|((row, column), _)| [column as i32, row as i32]).collect()
}

/// The mean of a file's frames.
pub(crate) fn read_mean_frame(path: &Path) -> Result<Array2<f32>> {
    let mut stack = Stack::open(path, None)?;
    let mut sum = Array2::<f64>::zeros(stack.shape());
    for index in 0..stack.len() {
        sum.zip_mut_with(&stack.read(index)?.to_f32(), |sum, &value| *sum += f64::from(value));
    }
    Ok(sum.mapv(|sum| (sum / stack.len() as f64) as f32))
}

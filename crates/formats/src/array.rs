//! Matrices, masks and vectors in FITS and NPY files.

use std::ops::Range;
use std::path::{Path, PathBuf};

use ndarray::{Array2, ArrayD, s};

use crate::read::{Source, numbers};
use crate::stack::contain;
use crate::{Error, Frame};

/// An array of numbers of any shape, read as `f32`.
pub struct ArrayFile {
    path: PathBuf,
    shape: Vec<usize>,
    source: Box<dyn Source>,
}

impl ArrayFile {
    /// Opens an NPY file, or a FITS file's first image or the one whose `EXTNAME` is `name`.
    pub fn open(path: impl AsRef<Path>, name: Option<&str>) -> Result<Self, Error> {
        let path = path.as_ref();
        let (shape, source) = contain(|| numbers::open(path, name)).map_err(|cause| cause.at(path))?;
        Ok(Self { path: path.to_owned(), shape, source })
    }

    /// The axes' lengths, the slowest first.
    pub fn shape(&self) -> &[usize] {
        &self.shape
    }

    /// Reads it whole.
    pub fn read(mut self) -> Result<ArrayD<f32>, Error> {
        let values = self.read_columns(0..self.source.shape().1)?;
        Ok(values.into_shape_with_order(self.shape).expect("as many values as the shape has"))
    }

    /// Reads part of the last axis, holding no more of the rest than a few rows. Panics if it is out of range.
    pub fn read_columns(&mut self, columns: Range<usize>) -> Result<Array2<f32>, Error> {
        let (mut values, mut row) = (Array2::zeros((self.source.len(), columns.len())), Frame::default());
        for (index, mut kept) in values.outer_iter_mut().enumerate() {
            contain(|| self.source.read(index, &mut row)).map_err(|cause| cause.at(&self.path))?;
            kept.assign(&row.to_f32().slice(s![0, columns.clone()]));
        }
        Ok(values)
    }
}

//! From a calibration or a lab's own files to the one matrix that the engine multiplies.
//!
//! Modal gains `g` act through `G = I + M diag(g − 1) M⁺`, so the engine's matrix is `G R`. In pseudo
//! open loop the commands `c` that the frame saw lead the inputs, and the matrix is `G [I − R D | R]`:
//! the loop then tends to `−R (s − D c)`, the reconstruction of the slopes without the mirror.

use std::ops::Range;
use std::path::{Path, PathBuf};

use ndarray::{Array1, Array2, Axis, s};
use strehl_compute::linalg::{Cholesky, matmul};
use strehl_formats::ArrayFile;

use crate::arrays::{read_numbers, read_table, sites};
use crate::calibration::{LoopCalibration, StoredCalibration};
use crate::config::{LoopFile, Numbers, SlopeOrder};
use crate::error::{ControlError, Result, require};
use crate::mirror::Mirror;
use crate::sensor::SensorModel;

/// The sizes of a loop, and this process's part in it.
#[derive(Clone, Debug)]
pub(crate) struct Shape {
    pub commands: usize,
    /// Every sensor's subapertures.
    pub pairs: Vec<usize>,
    pub own: Range<usize>,
}

impl Shape {
    /// The slopes of some sensors, among those of all.
    pub fn slopes(&self, sensors: Range<usize>) -> Range<usize> {
        let before = |sensor: usize| 2 * self.pairs[..sensor].iter().sum::<usize>();
        before(sensors.start)..before(sensors.end)
    }

    pub fn all_slopes(&self) -> usize {
        self.slopes(0..self.pairs.len()).end
    }

    /// Where a file in `order` has each of this process's slopes, counted from its first.
    fn places(&self, order: SlopeOrder) -> Vec<usize> {
        let mut places = Vec::new();
        for &pairs in &self.pairs[self.own.clone()] {
            let first = places.len();
            places.extend((0..2 * pairs).map(|slope| match order {
                SlopeOrder::Blocks => first + slope,
                SlopeOrder::Pairs => first + 2 * (slope % pairs) + slope / pairs,
            }));
        }
        places
    }
}

/// Where the arrays come from that the loop file does not name.
pub(crate) enum Origin<'a> {
    Stored(&'a StoredCalibration),
    Measured(Box<LoopCalibration>),
    /// For timing alone.
    Geometry(&'a [SensorModel], &'a [Mirror]),
    Nothing,
}

pub(crate) struct Weights {
    shape: Shape,
    folder: PathBuf,
    order: SlopeOrder,
    scale: f32,
    /// `[command, own slope]`.
    pub matrix: Array2<f32>,
    pub reference: Vec<f32>,
    modes: Option<Array2<f32>>,
    pub gains: Option<Vec<f32>>,
    /// In pseudo open loop: `[slope, command]`.
    interaction: Option<Array2<f32>>,
    pub delay_frames: Option<f64>,
}

impl Weights {
    pub fn load(file: &LoopFile, shape: Shape, origin: Origin) -> Result<Self> {
        let (keys, own) = (&file.control, shape.slopes(shape.own.clone()));
        let mut weights = Self {
            shape,
            folder: file.folder.clone(),
            order: keys.slope_order,
            scale: keys.matrix_scale,
            matrix: Array2::zeros((0, 0)),
            reference: vec![0.0; own.len()],
            modes: None,
            gains: None,
            interaction: None,
            delay_frames: None,
        };
        let (mut interaction, mut delay) = (None, None);
        match origin {
            Origin::Measured(calibration) => {
                delay = Some(calibration.delay_frames());
                (weights.matrix, weights.reference) = (calibration.matrix, calibration.reference);
                (weights.modes, interaction) = (Some(calibration.modes), Some(calibration.interaction));
            }
            Origin::Stored(StoredCalibration { path, facts }) => {
                let reference = Vec::from_iter(ArrayFile::open(path, Some("REFERENCE"))?.read()?);
                weights.reference = weights.own_part(&Numbers::List(reference), Path::new(""), SlopeOrder::Blocks)?;
                weights.matrix = weights.read_columns(path, SlopeOrder::Blocks)?;
                (weights.modes, delay) = (Some(read_table(path, Some("MODES"))?), Some(facts.delay_frames));
                interaction = keys.pseudo_open_loop.then(|| read_table(path, Some("INTERACTION"))).transpose()?;
            }
            Origin::Geometry(sensors, mirrors) => {
                weights.matrix = geometric(sensors, mirrors, weights.shape.pairs.len())
            }
            Origin::Nothing => {}
        }
        if let Some(path) = &keys.matrix {
            weights.matrix = weights.read_matrix(&file.folder.join(path))?;
        }
        if let Some(reference) = &keys.reference {
            weights.reference = weights.read_reference(reference, &file.folder)?;
        }
        if let Some(path) = &keys.modes {
            weights.modes = Some(read_table(&file.folder.join(path), None)?);
        }
        weights.gains = keys.modal_gains.as_ref().map(|gains| weights.read_gains(gains, &file.folder)).transpose()?;
        weights.delay_frames = keys.delay_frames.or(delay);
        if keys.pseudo_open_loop {
            let given = keys.interaction.as_ref().map(|path| read_table(&file.folder.join(path), None)).transpose()?;
            let order = if given.is_some() { keys.slope_order } else { SlopeOrder::Blocks };
            let missing = || {
                ControlError::input(
                    "pseudo open loop needs `interaction` and `delay_frames`",
                    "give them, or a `calibration`",
                )
            };
            let interaction = weights.delay_frames.and(given.or(interaction)).ok_or_else(missing)?;
            let (found, wanted) = (interaction.dim(), (own.len(), weights.shape.commands));
            require!(
                found == wanted,
                "the interaction matrix is {found:?}, not {wanted:?}",
                "give it as [slope, command]"
            );
            weights.interaction = Some(interaction.select(Axis(0), &weights.shape.places(order)));
        }
        Ok(weights)
    }

    pub fn folder(&self) -> &Path {
        &self.folder
    }

    /// Takes a new matrix or new gains. Only a change of modal gains needs the matrix again.
    pub fn keep(&mut self, matrix: Option<Array2<f32>>, gains: Option<Vec<f32>>) {
        let matrix = matrix.unwrap_or_else(|| std::mem::take(&mut self.matrix));
        self.matrix = if self.modes.is_some() { matrix } else { Array2::default((0, 0)) };
        self.gains = gains.or(self.gains.take());
    }

    /// This process's columns of a lab's matrix.
    pub fn read_matrix(&self, path: &Path) -> Result<Array2<f32>> {
        Ok(self.read_columns(path, self.order)? * self.scale)
    }

    fn read_columns(&self, path: &Path, order: SlopeOrder) -> Result<Array2<f32>> {
        let (mut file, shown) = (ArrayFile::open(path, None)?, path.display());
        let (found, wanted @ [commands, slopes]) = (file.shape(), [self.shape.commands, self.shape.all_slopes()]);
        require!(
            found == wanted,
            "{shown}: the matrix's shape is {found:?}, but the loop has {commands} actuators and {slopes} slopes",
            "give it as [command, slope], with the `mask` of the subapertures that it is for",
        );
        let columns = file.read_columns(self.shape.slopes(self.shape.own.clone()))?;
        Ok(if order == SlopeOrder::Blocks { columns } else { columns.select(Axis(1), &self.shape.places(order)) })
    }

    pub fn read_reference(&self, numbers: &Numbers, folder: &Path) -> Result<Vec<f32>> {
        if let Numbers::File(path) = numbers {
            let (file, shown) = (ArrayFile::open(folder.join(path), None)?, path.display());
            let (shape, other) = (file.shape(), if self.order == SlopeOrder::Blocks { "pairs" } else { "blocks" });
            let is_other =
                matches!((shape, self.order), ([(3..), 2], SlopeOrder::Blocks) | ([2, (3..)], SlopeOrder::Pairs));
            require!(
                !is_other,
                "{shown}: a reference of shape {shape:?} is not in the loop's `slope_order`",
                "transpose it, or set `slope_order = \"{other}\"` if the matrix is in that order too",
            );
        }
        self.own_part(numbers, folder, self.order)
    }

    fn own_part(&self, numbers: &Numbers, folder: &Path, order: SlopeOrder) -> Result<Vec<f32>> {
        let all = read_numbers(numbers, folder, self.shape.all_slopes(), ["reference", "slope"])?;
        let own = &all[self.shape.slopes(self.shape.own.clone())];
        Ok(self.shape.places(order).into_iter().map(|place| own[place]).collect())
    }

    pub fn read_gains(&self, numbers: &Numbers, folder: &Path) -> Result<Vec<f32>> {
        let missing = || ControlError::input("modal gains need modes", "give `modes` or a `calibration`");
        let (rows, modes) = self.modes.as_ref().ok_or_else(missing)?.dim();
        let commands = self.shape.commands;
        require!(
            rows == commands,
            "`modes` has {rows} rows, but there are {commands} actuators",
            "give it as [command, mode]"
        );
        let gains = read_numbers(numbers, folder, modes, ["modal_gains", "mode"])?;
        require!(
            gains.iter().all(|gain| (0.0..=10.0).contains(gain)),
            "a modal gain is out of range",
            "each must be from 0 to 10"
        );
        Ok(gains)
    }

    /// The inputs that come before the slopes.
    pub fn lead(&self) -> usize {
        if self.interaction.is_some() { self.shape.commands } else { 0 }
    }

    /// The engine's matrix for a control `matrix` and modal `gains`, with slope `i` in column `places[i]`.
    pub fn compose(&self, matrix: &Array2<f32>, gains: Option<&[f32]>, places: &[usize]) -> Result<Array2<f32>> {
        let (lead, wide) = (self.lead(), |values: &Array2<f32>| values.mapv(f64::from));
        let mut composed = Array2::zeros((matrix.nrows(), lead + places.len()));
        for (mut to, from) in composed.outer_iter_mut().zip(matrix.outer_iter()) {
            places.iter().zip(from).for_each(|(&place, &weight)| to[place] = weight);
        }
        if let Some(interaction) = &self.interaction {
            let unseen = Array2::<f64>::eye(lead) - matmul(wide(matrix).view(), wide(interaction).view());
            composed.slice_mut(s![.., ..lead]).assign(&unseen.mapv(|weight| weight as f32));
        }
        if let Some((gains, modes)) = gains.zip(self.modes.as_ref().map(wide)) {
            let dependent =
                || ControlError::input("the modes are not independent", "leave out those that repeat or are zero");
            let inverse = Cholesky::new(matmul(modes.t(), modes.view()).view()).ok_or_else(dependent)?.inverse();
            let extra = &modes * &Array1::from_iter(gains.iter().map(|&gain| f64::from(gain) - 1.0));
            let coefficients = matmul(matmul(inverse.view(), modes.t()).view(), wide(&composed).view());
            composed += &matmul(extra.view(), coefficients.view()).mapv(|weight| weight as f32);
        }
        Ok(composed)
    }
}

/// A rough reconstructor from geometry alone, in arbitrary units: the path at `r` is `Σ s · (r − p) / |r − p|²`
/// over the subapertures at `p`, which inverts the gradient on an endless plane.
fn geometric(sensors: &[SensorModel], mirrors: &[Mirror], all_sensors: usize) -> Array2<f32> {
    let on_disc = |sites: &[[i32; 2]]| {
        let last = sites.iter().flatten().fold(1, |last, &at| last.max(at)) as f32;
        Vec::from_iter(sites.iter().map(|site| site.map(|at| 2.0 * at as f32 / last - 1.0)))
    };
    let actuators = Vec::from_iter(mirrors.iter().flat_map(|mirror| on_disc(&sites(&mirror.grid))));
    let mut columns = Vec::new();
    for places in sensors.iter().map(|sensor| on_disc(&sensor.sites)) {
        let weight = 1.0 / (all_sensors * places.len()) as f32;
        columns.extend((0..2).flat_map(|axis| places.iter().map(move |&place| (place, axis, weight))));
    }
    Array2::from_shape_fn((actuators.len(), columns.len()), |(row, column)| {
        let (actuator, (place, axis, weight)) = (actuators[row], columns[column]);
        let offset = [actuator[0] - place[0], actuator[1] - place[1]];
        weight * offset[axis] / (offset[0] * offset[0] + offset[1] * offset[1] + 1e-3)
    })
}

//! What must be known of a sensor to measure its slopes, and how that is found from a few frames.

use std::path::Path;

use ndarray::{Array2, s};
use serde::{Deserialize, Serialize};
use strehl_centroid::{Calibration, CameraFacts, Image, Layout, Lenslet, learn};
use strehl_compute::stats::quantile;
use strehl_formats::Pair;
use strehl_simulate::telescope::{SensorKind, nearest_the_centre};
use strehl_wavefront::grid::{Grid, Hints};

use crate::arrays::{read_mask, sites};
use crate::config;
use crate::error::{ControlError, Result, require};

/// A lenslet is lit with this share of a bright one's light.
const LIT_SHARE: f64 = 0.45;
/// Spots in a running loop move by this share of a cell, and differ from the model by this share
/// of their peak, however still and clean they were when it was learned.
const MOTION_CELLS: f64 = 0.1;
const MISFIT: f64 = 0.03;

#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub(crate) struct SensorModel {
    pub size_px: [usize; 2],
    /// Each subaperture's column and row, in the order of the slopes.
    pub sites: Vec<[i32; 2]>,
    pub optics: Optics,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case", deny_unknown_fields)]
pub(crate) enum Optics {
    ShackHartmann {
        basis_px: [[f64; 2]; 2],
        spots: Box<Calibration>,
        lenslets: Vec<Habits>,
    },
    /// `corners_px` is the first pixel of the pupils at low x and y, high x, high y, and both high.
    /// The levels are sums over one pixel of each pupil.
    Pyramid {
        corners_px: [[usize; 2]; 4],
        flux_adu: f32,
        background_adu: f32,
    },
}

/// One lenslet's spot.
#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub(crate) struct Habits {
    /// What its slopes are measured from: its place on the regular grid.
    pub origin_px: [f64; 2],
    pub usual_px: [f64; 2],
    pub width: f64,
    pub misfit: f64,
}

impl SensorModel {
    /// Finds what `keys` leave open from corrected `frames`, of which there is at least one.
    pub fn find(keys: &config::Sensor, folder: &Path, frames: &[Array2<f32>]) -> Result<Self> {
        let known = |value: &f32| if value.is_finite() { *value } else { 0.0 };
        let mean =
            frames[1..].iter().fold(frames[0].map(known), |sum, frame| sum + frame.map(known)) / frames.len() as f32;
        let (size_px, geometry) = ([mean.ncols(), mean.nrows()], Geometry::new(keys, folder, &mean)?);
        let (sites, optics) = match (keys.kind, geometry) {
            (SensorKind::Pyramid, Some(geometry)) => pyramid(&geometry, &mean)?,
            (SensorKind::Pyramid, None) => {
                return Err(ControlError::input(
                    "the size of the pyramid's pupils is not given",
                    "give `subapertures` or `mask`",
                ));
            }
            (SensorKind::ShackHartmann, geometry) => {
                let (layout, origins) =
                    geometry.map_or_else(|| found_grid(&mean), |geometry| Ok(geometry.lenslets(&mean)))?;
                shack_hartmann(&layout, &origins, frames)?
            }
        };
        let model = Self { size_px, sites, optics };
        model.check()?;
        Ok(model)
    }

    pub fn kind(&self) -> SensorKind {
        if matches!(self.optics, Optics::Pyramid { .. }) { SensorKind::Pyramid } else { SensorKind::ShackHartmann }
    }

    /// Refuses a model that would reach outside the frame.
    pub fn check(&self) -> Result<()> {
        let is_sound = match &self.optics {
            Optics::ShackHartmann { lenslets, .. } => lenslets.len() == self.sites.len(),
            Optics::Pyramid { corners_px, .. } => (corners_px.iter())
                .flat_map(|corner| {
                    self.sites
                        .iter()
                        .map(move |site| [0, 1].map(|axis| corner[axis].saturating_add(site[axis] as usize)))
                })
                .all(|pixel| pixel[0] < self.size_px[0] && pixel[1] < self.size_px[1]),
        };
        require!(
            is_sound && !self.sites.is_empty() && self.sites.is_sorted_by_key(|&[x, y]| (y, x)),
            "the subapertures are dark, or do not fit in the frame",
            "check the light, and `subapertures`, `pitch_px` and `center_px`",
        );
        Ok(())
    }
}

/// A regular grid of subapertures, as the keys give it.
struct Geometry {
    /// Absent, the light decides.
    mask: Option<Array2<bool>>,
    count: [usize; 2],
    pitch_px: [f64; 2],
    center_px: [f64; 2],
}

impl Geometry {
    fn new(keys: &config::Sensor, folder: &Path, frame: &Array2<f32>) -> Result<Option<Self>> {
        let mut mask = keys.mask.as_ref().map(|path| read_mask(&folder.join(path))).transpose()?;
        let of_mask = mask.as_ref().map(|mask| Pair([mask.ncols() as f64, mask.nrows() as f64]));
        let Some(Pair(given @ [x, y])) = keys.subapertures.or(of_mask) else {
            let is_bare = keys.pitch_px.or(keys.center_px).is_none() && keys.lit_subapertures.is_none();
            require!(is_bare, "the grid is given only in part", "add `subapertures` or `mask`");
            return Ok(None);
        };
        let size = [frame.ncols() as f64, frame.nrows() as f64];
        require!(
            (0..2).all(|axis| (1.0..=size[axis] / 2.0).contains(&given[axis]) && given[axis].fract() == 0.0),
            "{x}×{y} subapertures do not fit in the frame",
            "give whole numbers, up to half its pixels",
        );
        require!(
            of_mask.is_none_or(|own| own.0 == given),
            "the mask is not {x}×{y}",
            "give it a cell for each subaperture"
        );
        let count = given.map(|count| count as usize);
        if let Some(lit) = keys.lit_subapertures {
            let is_possible = mask.is_none() && x == y && (1..=count[0] * count[1]).contains(&lit);
            require!(
                is_possible,
                "`lit_subapertures` is {lit}",
                "it needs a square grid with that many, and no `mask`"
            );
            mask = Some(nearest_the_centre(count[0], lit));
        }
        let cells = if keys.kind == SensorKind::Pyramid { [2.0; 2] } else { given };
        let pitch_px = keys.pitch_px.map_or([0, 1].map(|axis| size[axis] / cells[axis]), |pair| pair.0);
        let center_px = keys.center_px.map_or(size.map(|side| 0.5 * (side - 1.0)), |pair| pair.0);
        let span = |axis: usize| match keys.kind {
            SensorKind::Pyramid => pitch_px[axis] + given[axis],
            SensorKind::ShackHartmann => pitch_px[axis] * (given[axis] - 1.0),
        };
        let reach = |axis: usize| (center_px[axis] + 0.5).min(size[axis] - 0.5 - center_px[axis]);
        require!(
            (0..2).all(|axis| pitch_px[axis] >= 3.0 && 0.5 * span(axis) <= reach(axis) + 0.25),
            "subapertures {pitch_px:?} px apart about {center_px:?} do not fit in the frame",
            "check `subapertures`, `pitch_px` (3 or more) and `center_px`",
        );
        Ok(Some(Self { mask, count, pitch_px, center_px }))
    }

    /// The lit lenslets, and the middle of each one's cell.
    fn lenslets(&self, mean: &Array2<f32>) -> (Layout, Vec<[f64; 2]>) {
        let size = [mean.ncols(), mean.nrows()];
        let middle = |site: [i32; 2]| {
            [0, 1].map(|axis| {
                self.center_px[axis]
                    + (f64::from(site[axis]) - 0.5 * (self.count[axis] - 1) as f64) * self.pitch_px[axis]
            })
        };
        let mask = self.mask.clone().unwrap_or_else(|| {
            let light = Array2::from_shape_fn((self.count[1], self.count[0]), |(row, column)| {
                let middle = middle([column as i32, row as i32]);
                let edge = |axis: usize, side: f64| {
                    ((middle[axis] + side * self.pitch_px[axis] + 1.0) as usize).min(size[axis])
                };
                let cell = mean.slice(s![edge(1, -0.5)..edge(1, 0.5), edge(0, -0.5)..edge(0, 0.5)]);
                let mut values = Vec::from_iter(cell.iter().map(|&value| f64::from(value)));
                f64::from(cell.sum()) - cell.len() as f64 * quantile(&mut values, 0.25)
            });
            let bright = quantile(&mut Vec::from_iter(light.iter().copied()), 0.9);
            light.mapv(|light| light > LIT_SHARE * bright)
        });
        let lenslets = Vec::from_iter(sites(&mask).into_iter().map(|site| Lenslet::new(site, middle(site))));
        let origins = lenslets.iter().map(|lenslet| lenslet.position_px).collect();
        (Layout { size, basis_px: Some([[self.pitch_px[0], 0.0], [0.0, self.pitch_px[1]]]), lenslets }, origins)
    }
}

/// The lenslets that the frame shows, and their sites on its lattice.
fn found_grid(mean: &Array2<f32>) -> Result<(Layout, Vec<[f64; 2]>)> {
    let grid = Grid::find(mean.view(), Hints::default())?;
    let bright = quantile(&mut grid.fluxes.clone(), 0.75);
    let lit = (0..grid.indices.len()).filter(|&spot| grid.fluxes[spot] > LIT_SHARE * bright);
    let lenslets = Vec::from_iter(lit.map(|spot| Lenslet::new(grid.indices[spot], grid.positions_px[spot])));
    let origins = lenslets.iter().map(|lenslet| grid.lattice.position_px(lenslet.index)).collect();
    Ok((Layout { size: [mean.ncols(), mean.nrows()], basis_px: Some(grid.lattice.basis_px), lenslets }, origins))
}

fn shack_hartmann(layout: &Layout, origins: &[[f64; 2]], frames: &[Array2<f32>]) -> Result<(Vec<[i32; 2]>, Optics)> {
    let images = Vec::from_iter(frames.iter().map(|frame| Image::frame(frame.view())));
    let learned = learn(&images, layout, CameraFacts::default(), None)?;
    let mut spots = Box::new(learned.calibration);
    spots.motion_px = [0, 1].map(|axis| spots.motion_px[axis].max(MOTION_CELLS * layout.cell_px()[axis]));
    spots.noise.misfit = spots.noise.misfit.max(MISFIT);
    let lenslets = learned.layout.lenslets.iter().zip(origins).map(|(lenslet, &origin_px)| Habits {
        origin_px,
        usual_px: lenslet.position_px,
        width: lenslet.width,
        misfit: lenslet.misfit,
    });
    let (basis_px, sites) = (layout.basis_px.expect("a grid"), layout.lenslets.iter().map(|lenslet| lenslet.index));
    Ok((sites.collect(), Optics::ShackHartmann { basis_px, spots, lenslets: lenslets.collect() }))
}

fn pyramid(geometry: &Geometry, mean: &Array2<f32>) -> Result<(Vec<[i32; 2]>, Optics)> {
    let Geometry { mask, count, pitch_px, center_px } = geometry;
    let from_middle = |at: usize, axis: usize| (2 * at + 1) as f64 / count[axis] as f64 - 1.0;
    let disc = || {
        Array2::from_shape_fn((count[1], count[0]), |(row, column)| {
            from_middle(column, 0).hypot(from_middle(row, 1)) <= 1.0
        })
    };
    let sites = sites(&mask.clone().unwrap_or_else(disc));
    let corners_px = [[-0.5, -0.5], [0.5, -0.5], [-0.5, 0.5], [0.5, 0.5]].map(|side| {
        [0, 1].map(|axis| {
            (center_px[axis] + side[axis] * pitch_px[axis] - 0.5 * (count[axis] - 1) as f64).round() as usize
        })
    });
    let (mut outside, mut flux) = (mean.mapv(|light| Some(f64::from(light))), 0.0);
    for ([x, y], site) in corners_px.iter().flat_map(|&corner| sites.iter().map(move |site| (corner, site))) {
        flux += outside.get_mut([y + site[1] as usize, x + site[0] as usize]).and_then(Option::take).unwrap_or(0.0);
    }
    let (flux, mut outside) = (flux / sites.len() as f64, Vec::from_iter(outside.into_iter().flatten()));
    // These two lie a standard deviation apart in noise.
    let [background, quarter] =
        [0.05, 0.25].map(|share| if outside.is_empty() { 0.0 } else { quantile(&mut outside, share) });
    require!(
        flux / 4.0 - quarter > 3.0 * (quarter - background),
        "the pyramid's pupils are no brighter than the rest of the frame",
        "check the light, and `subapertures`, `pitch_px` and `center_px`",
    );
    Ok((sites, Optics::Pyramid { corners_px, flux_adu: flux as f32, background_adu: 4.0 * background as f32 }))
}

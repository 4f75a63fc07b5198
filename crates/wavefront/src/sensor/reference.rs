//! The mean spots of a set of frames, which later frames are compared with.

use std::collections::HashSet;

use ndarray::Array2;
use serde::{Deserialize, Serialize};
use strehl_centroid::{Flags, LARGEST_SIDE, Layout, Lenslet, Spots};

use super::file::PupilFacts;
use crate::grid::{self, Lattice};

/// A spot is clear when its standard error is under this.
const CLEAR_PX: f64 = 0.2;
/// A spot with this many times the usual error is unsure.
const UNSURE_MEDIANS: f64 = 8.0;

/// The lenslets that a calibration found, and their mean spots.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Reference {
    /// The frames' columns and rows.
    pub size_px: [usize; 2],
    /// How many frames were averaged.
    pub frames: usize,
    /// The lattice that best fits the well-lit spots.
    pub lattice: Lattice,
    /// What the frames showed of the sensor file's keys.
    #[serde(default)]
    pub measured: Measured,
    /// The lit lenslets, row by row.
    pub lenslets: Vec<ReferenceSpot>,
    /// For an extended scene, one cell's picture by rows. Positions are then those of its middle pixel.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub scene: Option<Vec<Vec<f32>>>,
}

/// What a calibration measured of the keys that a user can also give.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Measured {
    /// With the background's photon noise. Needs the gain.
    pub read_noise_e: Option<f64>,
    /// Absent unless the photon noise gives it to a tenth.
    pub gain_e_per_adu: Option<f64>,
    /// The level at which pixels were seen to clip, or else the limit of their type.
    pub saturation_adu: Option<f64>,
    /// Needs the pixel's size.
    pub pitch_um: Option<f64>,
    /// The lit pupil.
    pub pupil: PupilFacts,
}

/// One lenslet's mean spot.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(from = "Row", into = "Row")]
pub struct ReferenceSpot {
    /// The mean position.
    pub position_px: [f64; 2],
    /// Its standard error.
    pub sigma_px: [f64; 2],
    /// The mean flux, in the unit of the spots'.
    pub flux: f64,
    /// The lenslet's index, and what the fit expects of its spot.
    pub lenslet: Lenslet,
}

/// Index, position, sigma, flux, usual position, width, misfit, and a skew that may be left out.
#[derive(Serialize, Deserialize)]
#[rustfmt::skip]
struct Row(i32, i32, f64, f64, f64, f64, f64, f64, f64, f64, f64, #[serde(default)] f64, #[serde(default)] f64);

impl From<Row> for ReferenceSpot {
    fn from(Row(i, j, x, y, sigma_x, sigma_y, flux, usual_x, usual_y, width, misfit, skew_x, skew_y): Row) -> Self {
        let lenslet =
            Lenslet { index: [i, j], position_px: [usual_x, usual_y], width, misfit, skew_px: [skew_x, skew_y] };
        Self { position_px: [x, y], sigma_px: [sigma_x, sigma_y], flux, lenslet }
    }
}

impl From<ReferenceSpot> for Row {
    fn from(ReferenceSpot { position_px: [x, y], sigma_px: [sigma_x, sigma_y], flux, lenslet }: ReferenceSpot) -> Self {
        let Lenslet { index: [i, j], position_px: [usual_x, usual_y], width, misfit, skew_px: [skew_x, skew_y] } =
            lenslet;
        Self(i, j, x, y, sigma_x, sigma_y, flux, usual_x, usual_y, width, misfit, skew_x, skew_y)
    }
}

impl Reference {
    /// Each lenslet's site on the lattice.
    pub fn indices(&self) -> Vec<[i32; 2]> {
        self.lenslets.iter().map(|spot| spot.lenslet.index).collect()
    }

    /// Each lenslet's mean position.
    pub fn positions_px(&self) -> Vec<[f64; 2]> {
        self.lenslets.iter().map(|spot| spot.position_px).collect()
    }

    /// Each lenslet's mean flux over that of a fully lit one.
    pub fn lit_fractions(&self) -> Vec<f64> {
        let mut fluxes: Vec<f64> = self.lenslets.iter().map(|spot| spot.flux).collect();
        let full = strehl_compute::stats::quantile(&mut fluxes, 0.7);
        self.lenslets.iter().map(|spot| spot.flux / full).collect()
    }

    /// Whether each lenslet has half the usual light, and its whole cell in the frame.
    pub(crate) fn well_lit(&self) -> Vec<bool> {
        let pitch_px = self.lattice.pitch_xy_px();
        let inside = |spot: &ReferenceSpot, axis: usize| {
            let at = spot.position_px[axis] + 0.5;
            at.min(self.size_px[axis] as f64 - at) > 0.3 * pitch_px[axis]
        };
        let lit = self.lenslets.iter().zip(self.lit_fractions());
        lit.map(|(spot, lit)| lit > 0.5 && inside(spot, 0) && inside(spot, 1)).collect()
    }

    /// The error along x and y beyond which a spot is far less sure than the others, and may be stray light.
    pub(crate) fn unsure_px(&self) -> [f64; 2] {
        let sigmas = |axis: usize| Vec::from_iter(self.lenslets.iter().map(|spot| spot.sigma_px[axis]));
        [0, 1].map(|axis| UNSURE_MEDIANS * strehl_compute::stats::median(&mut sigmas(axis)))
    }

    /// Calls `visit` with the spots, as pairing takes them.
    pub(crate) fn with_spots<R>(&self, visit: impl FnOnce(grid::Spots) -> R) -> R {
        visit(grid::Spots { lattice: self.lattice, indices: &self.indices(), positions_px: &self.positions_px() })
    }

    pub(super) fn template(&self) -> Option<Array2<f32>> {
        let rows = self.scene.as_ref()?;
        Array2::from_shape_vec((rows.len(), rows.first()?.len()), rows.concat()).ok()
    }

    pub(crate) fn layout(&self) -> Layout {
        let lenslets = self.lenslets.iter().map(|spot| spot.lenslet).collect();
        Layout { size: self.size_px, basis_px: Some(self.lattice.basis_px), lenslets }
    }

    /// Names what makes it unusable, as one edited by hand may be.
    pub(super) fn fault(&self) -> Option<&'static str> {
        let near = |value: &f64| value.abs() < 2.0 * LARGEST_SIDE as f64;
        let Lattice { origin_px, basis_px, pixel_aspect, .. } = self.lattice;
        let sound_lattice = origin_px.iter().chain(basis_px.as_flattened()).all(near)
            && self.lattice.cell_area_px() > 4.0
            && (0.01..=100.0).contains(&pixel_aspect);
        let sound_spot = |spot: &ReferenceSpot| {
            let Lenslet { index, position_px, width, misfit, skew_px } = spot.lenslet;
            [spot.position_px, spot.sigma_px, position_px, skew_px].as_flattened().iter().all(near)
                && index.iter().all(|part| (-4096..=4096).contains(part))
                && [spot.flux, width, misfit].iter().all(|value| value.is_finite() && *value > 0.0)
        };
        let sites: HashSet<_> = self.indices().into_iter().collect();
        if !sound_lattice {
            Some("the lattice's vectors must turn from +x towards +y and span more than 4 px²")
        } else if !self.lenslets.iter().all(sound_spot) {
            Some("a lenslet's numbers are out of range")
        } else if self.scene.is_some() != self.template().is_some() {
            Some("the scene's rows must be of one length")
        } else if sites.len() < self.lenslets.len().max(3) {
            Some("there must be three lenslets or more, each with an index of its own")
        } else {
            None
        }
    }
}

/// A spot's position and standard error with the pull of its prior taken out, so that a mean over
/// many faint spots responds fully to a tilt. NaN if it is lost.
///
/// A normal prior gives `usual + r (measured − usual)`, with `r` times the measurement's variance.
pub(crate) fn unshrunk(spots: &Spots, spot: usize, usual_px: [f64; 2]) -> [[f64; 2]; 2] {
    let position = [spots.x[spot], spots.y[spot]].map(f64::from);
    let sigma = [spots.sigma_x[spot], spots.sigma_y[spot]].map(f64::from);
    if !spots.flags[spot].has(Flags::FAINT) {
        return [position, sigma];
    }
    let response = f64::from(spots.response[spot]);
    [
        [0, 1].map(|axis| usual_px[axis] + (position[axis] - usual_px[axis]) / response),
        sigma.map(|sigma| sigma / response.sqrt()),
    ]
}

/// Running sums of each lenslet's spots.
#[derive(Clone, Debug)]
pub struct SpotSums {
    lenslets: Vec<(Lenslet, Sums)>,
    pub(super) frames: usize,
}

#[derive(Clone, Copy, Debug, Default)]
struct Sums {
    count: f64,
    flux: f64,
    /// Of `w`, `w δ` and `w δ²`, with `δ` measured from the usual place.
    moments: [[f64; 3]; 2],
}

impl SpotSums {
    pub(super) fn new(layout: &Layout) -> Self {
        Self { lenslets: layout.lenslets.iter().map(|&lenslet| (lenslet, Sums::default())).collect(), frames: 0 }
    }

    /// Adds one frame's spots.
    pub fn add(&mut self, spots: &Spots) {
        self.frames += 1;
        for (spot, (lenslet, sums)) in self.lenslets.iter_mut().enumerate() {
            if spots.flags[spot].has(Flags::LOST) {
                continue;
            }
            let [position, sigma] = unshrunk(spots, spot, lenslet.position_px);
            sums.count += 1.0;
            sums.flux += f64::from(spots.flux[spot]);
            for (axis, [total, first, second]) in sums.moments.iter_mut().enumerate() {
                let (offset, weight) = (position[axis] - lenslet.position_px[axis], sigma[axis].max(1e-6).powi(-2));
                *total += weight;
                *first += weight * offset;
                *second += weight * offset * offset;
            }
        }
    }

    /// How far a typical spot strays from its mean, beyond its noise.
    pub(super) fn motion_px(&self) -> [f64; 2] {
        [0, 1].map(|axis| {
            let strays = self.lenslets.iter().filter(|(_, sums)| sums.count > 1.0).map(|(_, sums)| {
                let [total, first, second] = sums.moments[axis];
                (second - first * first / total - sums.count) / total
            });
            strehl_compute::stats::median(&mut Vec::from_iter(strays)).max(0.0).sqrt()
        })
    }

    /// The weighted means of the lenslets that were ever seen, to five or six digits.
    pub(super) fn means(&self) -> Vec<ReferenceSpot> {
        let seen = self.lenslets.iter().filter(|(_, sums)| sums.count > 0.0);
        let mean = |&(lenslet, Sums { count, flux, moments }): &(Lenslet, Sums)| {
            // Spots that move more than their noise, as under turbulence, leave the mean less sure.
            let sigma = moments.map(|[total, first, second]| {
                let scatter = (second - first * first / total) / (count - 1.0).max(1.0);
                (if scatter > 1.0 + 3.0 * (2.0 / count).sqrt() { scatter } else { 1.0 } / total).sqrt()
            });
            let position = [0, 1].map(|axis| lenslet.position_px[axis] + moments[axis][1] / moments[axis][0]);
            let mut lenslet = lenslet;
            // Many clear spots say where the next will be; the usual place of others is smoothed.
            let is_clear = count > 1.0 && moments.iter().all(|[total, ..]| total / count > CLEAR_PX.powi(-2));
            lenslet.position_px = if is_clear { position } else { lenslet.position_px }.map(|part| rounded(part, 3));
            (lenslet.width, lenslet.misfit) = (rounded(lenslet.width, 3), rounded(lenslet.misfit, 2));
            lenslet.skew_px = lenslet.skew_px.map(|part| rounded(part, 4));
            ReferenceSpot {
                position_px: position.map(|part| rounded(part, 5)),
                sigma_px: sigma.map(|part| significant(part, 3)),
                flux: significant((flux / count).max(1e-30), 5),
                lenslet,
            }
        };
        seen.map(mean).collect()
    }
}

/// To `decimals` places.
pub(super) fn rounded(value: f64, decimals: i32) -> f64 {
    let scale = 10f64.powi(decimals.abs());
    if decimals < 0 { (value / scale).round() * scale } else { (value * scale).round() / scale }
}

/// To `digits` significant digits.
pub(super) fn significant(value: f64, digits: i32) -> f64 {
    if value.is_normal() { rounded(value, digits - 1 - value.abs().log10().floor() as i32) } else { value }
}

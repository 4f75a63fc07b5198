//! From a frame to its grid: clean, search, check the focus, complete, and list the doubts.

use std::f64::consts::TAU;

use ndarray::ArrayView2;

use super::cell::Cell;
use super::clean::Cleaned;
use super::complete::{Judge, Matched};
use super::faint::{SURROUND, search_faint};
use super::lattice::{Lattice, PLAUSIBLE_STRETCH, rounded};
use super::numeric::{mean, median, quantile};
use super::peaks::Peak;
use super::search::{FEWEST_SPOTS, Found, search};
use super::sites::Sites;
use super::slips::without_slips;
use super::{Doubt, Grid, GridError, Hints};

/// Below this signal to noise ratio some lit lenslets look dark and some dark ones lit.
const FAINT_SNR: f64 = 5.0;
/// Where a fifth of the spots are under this, growth can follow peaks of noise.
const SLIPPING_SNR: f64 = 12.0;
/// Those of 4×4 lenslets in a round pupil.
pub(crate) const FEWEST_SURE_SPOTS: usize = 12;
/// Noise makes some spots under this FWHM look like hot pixels.
const UNDERSAMPLED_PX: f64 = 1.8;

impl Hints {
    /// Whether the pitch is further from the hint than defocus or a rough figure explains.
    pub(super) fn contradict(&self, lattice: &Lattice) -> bool {
        self.pitch_px.is_some_and(|pitch_px| (lattice.pitch_px() / pitch_px).ln().abs() > 0.2)
    }
}

pub(super) fn find(image: ArrayView2<f32>, hints: Hints) -> Result<Grid, GridError> {
    let hints = Hints { pixel_aspect: hints.pixel_aspect.filter(|aspect| (0.01..100.0).contains(aspect)), ..hints };
    let mut frame = Cleaned::new(image)?;
    let (found, is_faint) = locate(&mut frame, hints).ok_or(GridError::NoLattice)?;
    // Speckles can fall roughly on some small lattice, but not on a regular one.
    if found.scatter > 0.07 && found.sites.lattice.stretch() > PLAUSIBLE_STRETCH && found.sites.spots.len() < 40 {
        return Err(GridError::NoLattice);
    }
    frame.restore_spots(found.sites.spots.iter().map(|spot| spot.1.at_px));
    let cell = Cell::measure(&frame.plane, &found.sites);
    if !is_focused(&cell, &found, hints.pixel_aspect.is_none() && found.sites.lattice.pixel_aspect != 1.0) {
        return Err(GridError::Unfocused { pitch_px: found.sites.lattice.pitch_px() });
    }
    if cell.fwhm_px.iter().any(|&fwhm_px| fwhm_px < UNDERSAMPLED_PX) {
        frame.restore(3.0 * cell.height as f32);
    }
    let variance_px = cell.variance_px();
    let surround = if is_faint { SURROUND } else { 2.0 };
    let matched = Matched::new(&frame.plane, frame.noise, variance_px, &found.sites.lattice, surround);
    let sites = if is_faint {
        let spots = found.sites.spots.iter().copied();
        found.sites.with(spots.map(|(index, mut peak)| {
            peak.height = matched.plane.interpolated(peak.at_px);
            (index, peak)
        }))
    } else {
        let sites = matched.remeasured(&found.sites);
        let judge = Judge::new(&matched, &sites, found.scatter);
        let mut sites = judge.pruned(&sites);
        if quantile(sites.spots.iter().map(|spot| spot.1.height), 0.2) < SLIPPING_SNR * matched.noise {
            sites = without_slips(sites);
        }
        judge.extend(&mut sites);
        judge.pruned(&judge.pruned(&sites))
    };
    if sites.spots.len() < FEWEST_SPOTS {
        return Err(GridError::NoLattice);
    }
    let (lattice, sites) = in_canonical_order(sites, hints.pixel_aspect);
    let fluxes: Vec<f64> = sites.iter().map(|spot| spot.1.height.max(0.0) / matched.response).collect();
    let spot_area_px = TAU * (variance_px[0] * variance_px[1]).sqrt();
    let snr = median(sites.iter().map(|spot| spot.1.height)) / matched.noise;
    // Spots that only the autocorrelation showed are faint, whatever the noise was taken to be.
    let snr = if is_faint { snr.min(0.99 * FAINT_SNR) } else { snr };
    Ok(Grid {
        lattice,
        indices: sites.iter().map(|spot| spot.0).collect(),
        positions_px: sites.iter().map(|spot| spot.1.at_px).collect(),
        heights: fluxes.iter().map(|flux| flux / spot_area_px).collect(),
        fluxes,
        fwhm_px: cell.fwhm_px,
        background: frame.level + cell.floor,
        noise: frame.noise,
        doubts: doubts(&lattice, &found, &cell, snr, hints),
    })
}

/// The lattice, and whether it took the autocorrelation to find it.
fn locate(frame: &mut Cleaned, hints: Hints) -> Option<(Found, bool)> {
    if let Some(found) = search(&frame.plane, frame.noise, hints) {
        return Some((found, false));
    }
    if let Some(found) = search_faint(&frame.plane, frame.noise, hints) {
        return Some((found, true));
    }
    // Spots of a single pixel differ from hot pixels only in forming a lattice.
    frame.restore(f32::INFINITY).then(|| Some((search(&frame.plane, frame.noise, hints)?, false)))?
}

/// Any light through lenslets ripples at their pitch. Ripples are broad, and weak beside the
/// glow that they ride on or else ragged.
fn is_focused(cell: &Cell, found: &Found, shape_is_guessed: bool) -> bool {
    let is_ripple = cell.contrast < 0.5 && cell.filled > 0.1;
    let pitch_px = found.sites.lattice.pitch_xy_px();
    let elongation = (cell.fwhm_px[0] / pitch_px[0] * pitch_px[1] / cell.fwhm_px[1]).ln().abs();
    let is_streaked = cell.contrast < 0.8 && cell.filled > 0.1 && elongation > 0.3;
    let is_ragged_blur = found.scatter > 0.07 && (is_streaked || cell.filled > 0.45);
    // Grainy noise has blobs of one size, which pack into a rough lattice of some shape.
    let is_grain =
        found.scatter > 0.13 && cell.fwhm_px[0] * cell.fwhm_px[1] > 0.15 * found.sites.lattice.cell_area_px();
    let is_misfit = shape_is_guessed && elongation > 0.2 && (found.scatter > 0.13 || cell.filled > 0.2);
    cell.contrast > 0.0 && !is_ripple && !is_ragged_blur && !is_grain && !is_misfit
}

/// The canonical lattice with its origin among the spots, and the spots in its row-major order.
fn in_canonical_order(sites: Sites, aspect: Option<f64>) -> (Lattice, Vec<([i32; 2], Peak)>) {
    let (old, mut spots) = (sites.lattice, sites.spots);
    let middle = rounded(mean(spots.iter().map(|spot| spot.0.map(f64::from))));
    let lattice = Lattice::canonical(old.position_px(middle), old.basis_px, aspect);
    for (index, _) in &mut spots {
        *index = rounded(lattice.index_at(old.position_px(*index)));
    }
    spots.sort_unstable_by_key(|&([i, j], _)| (j, i));
    (lattice, spots)
}

fn doubts(lattice: &Lattice, found: &Found, cell: &Cell, snr: f64, hints: Hints) -> Vec<Doubt> {
    let (aspect, stretch) = (lattice.pixel_aspect, lattice.stretch());
    let wrong_pitch = hints.pitch_px.filter(|_| hints.contradict(lattice));
    [
        (snr < FAINT_SNR).then_some(Doubt::Faint { snr }),
        wrong_pitch.map(|given_px| Doubt::PitchDiffers { given_px, found_px: lattice.pitch_px() }),
        (hints.pixel_aspect.is_none() && aspect != 1.0).then_some(Doubt::PixelsNotSquare { aspect }),
        (stretch > PLAUSIBLE_STRETCH).then(|| Doubt::Distorted { percent: 100.0 * stretch.exp_m1() }),
        (found.scatter > 0.18 * found.explained.powi(4).max(0.6))
            .then_some(Doubt::Scattered { rms_pitch: found.scatter }),
        (found.explained < 0.7).then_some(Doubt::StrayPeaks { percent: 100.0 * (1.0 - found.explained) }),
        (found.sites.spots.len() < FEWEST_SURE_SPOTS).then_some(Doubt::FewSpots { spots: found.sites.spots.len() }),
        (cell.contrast < 0.3).then_some(Doubt::LowContrast),
    ]
    .into_iter()
    .flatten()
    .collect()
}

//! Lays the analysed frames' lenslets on the reference, and the pupil on both.

use std::collections::HashSet;

use serde::Serialize;
use strehl_compute::stats::{median, quantile};

use super::remark::Remark;
use crate::WavefrontError;
use crate::grid::{self, Lattice, Pupil, PupilErrors, PupilHints, pair};
use crate::reconstruct::{Layout, Lenslet, Slope, Unknowns};
use crate::sensor::{PupilFacts, Reference, ReferenceSpot, SensorFile};

/// A nominal pitch further than this from the frames', as a log ratio, is a wrong figure.
const WRONG_PITCH: f64 = 0.2;
/// A calibrated pupil is kept while the frames' lit one is within this many pitches of it.
const SAME_PUPIL_PITCHES: f64 = 0.15;
/// An unsure reference spot whose error also passes this may be noise, or its neighbour's wing.
const UNSURE_PITCHES: f64 = 0.08;
/// A ghost `d` of the spot's σ away moves it by `8 / d²` times the skew that it gives, and most at `d` near 2.
const BIAS_PER_SKEW: f64 = 2.0;
/// A spot placed no better than this share of its width is near the limit of detection.
const DIM_ERROR: f64 = 0.07;
/// So is one up to this many times as bright. Under the last share of a full lenslet, none is missed.
const DIM_MARGIN: f64 = 1.5;
const LEAST_WANTED_LIT: f64 = 0.2;

/// What shifts are measured from.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum ReferenceKind {
    /// The spots of a flat wavefront.
    Measured,
    /// A perfect grid of the sensor file's pitch.
    NominalGrid,
    /// A perfect grid of the frames' own pitch.
    FittedGrid,
}

/// The disc on which the modes are defined.
#[derive(Clone, Copy, Debug, PartialEq, Serialize)]
pub struct PupilGeometry {
    /// Among the analysed frames' spots.
    pub center_px: [f64; 2],
    /// On the reference's lattice.
    pub reference_center_px: [f64; 2],
    /// Among the reference's spots, in square pixels of the same area as the real ones.
    pub diameter_px: f64,
    /// At the lenslets, if their scale is known.
    pub diameter_mm: Option<f64>,
    /// Over the lenslets' pitch.
    pub diameter_lenslets: f64,
    /// Inner ÷ outer diameter.
    pub obscuration: f64,
    /// The standard errors of a measured pupil, in lenslets.
    pub sigma_lenslets: PupilErrors,
}

/// A lenslet's partner in the reference.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Partner {
    /// Its number in the reference. Lenslets that the reference lacks are numbered after those.
    pub number: usize,
    /// Its site on the reference's lattice.
    pub index: [i32; 2],
    /// Its spot under a flat wavefront; NaN if the reference lacks it.
    pub position_px: [f64; 2],
    /// The standard error of that.
    pub sigma_px: [f64; 2],
}

/// How the analysed frames lie on the reference and the pupil.
#[derive(Clone, Debug, PartialEq)]
pub struct Geometry {
    /// What shifts are measured from.
    pub reference: ReferenceKind,
    /// The reference's lattice.
    pub lattice: Lattice,
    /// The pupil.
    pub pupil: PupilGeometry,
    /// One for each lenslet of the frames.
    pub partners: Vec<Partner>,
    /// The reference's lenslets that lie in the pupil, but are dark in the frames, each with the
    /// place where its spot would be.
    pub dark: Vec<(Partner, [f64; 2])>,
    /// The whole lenslets added to the pairing by nearness.
    pub shift: [i32; 2],
    /// The pupil's centre on the reference's lattice.
    centre_index: [f64; 2],
}

impl Geometry {
    /// `frames` holds the analysed frames' mean spots, and `file` the reference if there is one.
    pub(super) fn new(
        frames: &Reference,
        file: &SensorFile,
        shift: Option<[i32; 2]>,
        remarks: &mut Vec<Remark>,
    ) -> Result<Self, WavefrontError> {
        let (kind, lattice) = match &file.reference {
            Some(reference) => (ReferenceKind::Measured, reference.lattice),
            None => perfect_grid(frames, file),
        };
        let pitch_px = lattice.pitch_square_px();
        let pitch_um = file.square_pixel_um().map(|pixel_um| pixel_um * pitch_px).or(file.lenslets.pitch_um);
        let in_pitches = |facts: PupilFacts| {
            let from_mm = facts.diameter_mm.zip(pitch_um).map(|(diameter, pitch)| 1e3 * diameter / pitch);
            from_mm.or(facts.diameter_px.map(|diameter| diameter / pitch_px))
        };
        let chosen = file.chosen_pupil();
        if chosen.diameter_mm.is_some() && pitch_um.is_none() {
            let lack = "`diameter_mm` needs `pixel_um` or `pitch_um`\nhelp: give one of them, or `diameter_px` instead";
            return Err(WavefrontError::Facts(lack.into()));
        }

        let indices = frames.indices();
        let centre_index = chosen.center_px.map(|at| frames.with_spots(|spots| spots.index_at(at.0)));
        let hints = PupilHints {
            centre_px: centre_index.map(|index| frames.lattice.position_px(index)),
            diameter_pitches: in_pitches(chosen),
            obscuration: chosen.obscuration,
        };
        let pupil = Pupil::measure(&indices, &frames.lit_fractions(), &frames.lattice, frames.size_px, hints);
        let mut pupil = pupil.ok_or(WavefrontError::NoPupil)?;
        if !pupil.is_round && hints.diameter_pitches.is_none() {
            remarks.push(Remark::NotRound);
        }
        let mut center_px = chosen
            .center_px
            .map_or_else(|| frames.with_spots(|spots| spots.position_px(pupil.centre_index)), |at| at.0);

        let (partners, dark);
        if let Some(reference) = &file.reference {
            let pairing = frames.with_spots(|own| reference.with_spots(|known| pair(own, known, center_px, shift)))?;
            remarks.extend(pairing.doubt.clone().map(Remark::Grid));
            let apart = pairing.shift_between_pupils(&indices, &reference.indices()).filter(|_| shift.is_none());
            remarks.extend(apart.map(|shift| Remark::PupilsApart { shift }));
            pupil.centre_index = pairing.reference_index(pupil.centre_index);
            let is_shared = 3 * pairing.partners.iter().flatten().count() > 2 * reference.lenslets.len();
            let (lit, size) = (reference.lit_fractions(), reference.size_px);
            let hints = PupilHints { centre_px: None, ..hints };
            let theirs = is_shared.then(|| Pupil::measure(&reference.indices(), &lit, &reference.lattice, size, hints));
            if let Some(theirs) = theirs.flatten().filter(|theirs| theirs.is_round == pupil.is_round) {
                let before = pupil.centre_index;
                if pupil.is_round {
                    pupil = pupil.pooled(theirs);
                } else if chosen.center_px.is_none() {
                    // Light that fills the array has no rim of its own, and spots that leave the detector must not draw one.
                    let obscuration = pupil.obscuration * pupil.radius_pitches / theirs.radius_pitches;
                    pupil = Pupil { obscuration, errors: pupil.errors, ..theirs };
                }
                if pupil.centre_index != before {
                    center_px = frames.with_spots(|spots| spots.position_px(pairing.frame_index(pupil.centre_index)));
                }
            }
            if file.pupil != chosen {
                let centre_index = file.pupil.center_px.map(|at| reference.with_spots(|spots| spots.index_at(at.0)));
                let kept = Pupil {
                    centre_index: centre_index.filter(|_| chosen.center_px.is_none()).unwrap_or(pupil.centre_index),
                    radius_pitches: in_pitches(file.pupil).map_or(pupil.radius_pitches, |diameter| 0.5 * diameter),
                    obscuration: file.pupil.obscuration.unwrap_or(pupil.obscuration),
                    ..pupil
                };
                if agree(&kept, &pupil) { pupil = kept } else { remarks.push(Remark::PupilMoved) }
            }
            let unsure_px = reference.unsure_px();
            let widest_sigma_px = [0, 1].map(|axis| unsure_px[axis].max(UNSURE_PITCHES * lattice.pitch_xy_px()[axis]));
            let mut spare_numbers = reference.lenslets.len()..;
            let partner = |(partner, &index): (&Option<usize>, &[i32; 2])| match *partner {
                Some(number) => Partner::of(reference, number).unless_less_sure_than(widest_sigma_px),
                None => Partner {
                    number: spare_numbers.next().expect("endless"),
                    index: pairing.reference_index(index).map(|part| part.round() as i32),
                    position_px: [f64::NAN; 2],
                    sigma_px: [f64::NAN; 2],
                },
            };
            partners = pairing.partners.iter().zip(&indices).map(partner).collect();
            let paired: HashSet<usize> = pairing.partners.iter().flatten().copied().collect();
            let unpaired = (0..reference.lenslets.len()).filter(|number| !paired.contains(number));
            let in_pupil = unpaired
                .map(|number| Partner::of(reference, number))
                .filter(|dark| pupil.lit_fraction(dark.index) > 0.9);
            dark = in_pupil.map(|dark| (dark, frames.lattice.position_px(pairing.frame_index(dark.index)))).collect();
        } else {
            let on_grid = |(&index, number)| Partner {
                number,
                index,
                position_px: lattice.position_px(index),
                sigma_px: [0.0; 2],
            };
            (partners, dark) = (indices.iter().zip(0..).map(on_grid).collect(), Vec::new());
        }
        let diameter_lenslets = 2.0 * pupil.radius_pitches;
        Ok(Self {
            reference: kind,
            lattice,
            pupil: PupilGeometry {
                center_px,
                reference_center_px: pupil.centre_px(&lattice),
                diameter_px: diameter_lenslets * pitch_px,
                diameter_mm: pitch_um.map(|pitch_um| 1e-3 * diameter_lenslets * pitch_um),
                diameter_lenslets,
                obscuration: pupil.obscuration,
                sigma_lenslets: pupil.errors,
            },
            partners,
            dark,
            shift: shift.unwrap_or_default(),
            centre_index: pupil.centre_index,
        })
    }

    /// The lenslets in pupil radii. `lit_fractions` has one value for each.
    pub(super) fn layout(&self, lit_fractions: &[f64]) -> Layout {
        let in_radii = |step_px| self.lattice.in_square_px(step_px).map(|part| 2.0 * part / self.pupil.diameter_px);
        let centre = self.lattice.position_px(self.centre_index);
        let lenslets = self.partners.iter().zip(lit_fractions).map(|(&Partner { index, .. }, &lit)| {
            let at = self.lattice.position_px(index);
            Lenslet { index, center: in_radii([at[0] - centre[0], at[1] - centre[1]]), lit_fraction: Some(lit) }
        });
        Layout {
            lenslets: lenslets.collect(),
            basis: self.lattice.basis_px.map(in_radii),
            obscuration: self.pupil.obscuration,
        }
    }

    /// The slope of the bias that goes with each spot's skew less its partner's, and with its partner's alone.
    /// All are lost if the reference has no skews.
    pub(super) fn bias_signs(&self, frames: &Reference, reference: &Reference, per_px: f64) -> [Vec<Slope>; 2] {
        let per_px = self.lattice.in_square_px([BIAS_PER_SKEW * per_px; 2]);
        let scaled = |px: &dyn Fn(usize) -> f64| [0, 1].map(|axis| (per_px[axis] * px(axis)) as f32);
        [1.0, 0.0].map(|own_share| {
            let sign = |(own, partner): (&ReferenceSpot, &Partner)| {
                let theirs = reference.lenslets.get(partner.number).filter(|spot| spot.lenslet.skew_px != [0.0; 2]);
                theirs.map_or(Slope::LOST, |theirs| Slope {
                    value: scaled(&|axis| own_share * own.lenslet.skew_px[axis] - theirs.lenslet.skew_px[axis]),
                    sigma: scaled(&|axis| theirs.sigma_px[axis].hypot(own_share * own.sigma_px[axis])),
                })
            };
            frames.lenslets.iter().zip(&self.partners).map(sign).collect()
        })
    }

    /// A doubt if many of the reference's lenslets are missing from the frames only because they are dim.
    pub(super) fn too_dim(&self, frames: &Reference, reference: &Reference, fwhm_px: f64) -> Option<Remark> {
        let dimmest = frames.lenslets.iter().min_by(|a, b| a.flux.total_cmp(&b.flux))?;
        // Noise makes a few fluxes far lower than any that can be detected.
        let least_lit = quantile(&mut frames.lit_fractions(), 0.05);
        let error_px = dimmest.sigma_px[0].max(dimmest.sigma_px[1]) * (frames.frames as f64).sqrt();
        (error_px > DIM_ERROR * fwhm_px).then_some(())?;
        let paired: HashSet<usize> = self.partners.iter().map(|partner| partner.number).collect();
        let is_missed = |&(number, lit): &(usize, f64)| {
            !paired.contains(&number) && (LEAST_WANTED_LIT..DIM_MARGIN * least_lit).contains(&lit)
        };
        let spots = reference.lit_fractions().into_iter().enumerate().filter(is_missed).count();
        (spots > 1 + frames.lenslets.len() / 25).then_some(Remark::TooDim { spots })
    }

    /// What this reference leaves in doubt, where a shift of one pixel is a slope of `per_px`.
    pub(super) fn unknowns(&self, file: &SensorFile, per_px: f64) -> Unknowns {
        let is_grid = self.reference != ReferenceKind::Measured;
        let rim_error_px = file.pitch_error() * 0.5 * self.pupil.diameter_px;
        // Spots that scatter about their lattice leave its origin and pitch a little unsure.
        let strays = file.reference.iter().flat_map(|reference| &reference.lenslets).map(|spot| {
            let site = self.lattice.position_px(spot.lenslet.index);
            let [x, y] = self.lattice.in_square_px([spot.position_px[0] - site[0], spot.position_px[1] - site[1]]);
            x.hypot(y)
        });
        let mut strays: Vec<f64> = strays.collect();
        let lattice_error_px = median(&mut strays).max(0.0) / (strays.len().max(1) as f64).sqrt();
        let PupilErrors { centre, radius, hole } = self.pupil.sigma_lenslets;
        let [centre_error, radius_error, hole_error] =
            [centre, radius, hole].map(|error| 2.0 * error / self.pupil.diameter_lenslets);
        Unknowns {
            centre_error,
            radius_error,
            hole_error,
            placement_error: 2.0 * lattice_error_px / self.pupil.diameter_px,
            tilt: is_grid,
            defocus: self.reference == ReferenceKind::FittedGrid,
            astigmatism: is_grid && file.detector.pixel_um.is_none() && self.lattice.pixel_aspect != 1.0,
            rotation: is_grid,
            tilt_error_slope: 0.0,
            scale_error_slope: if self.reference == ReferenceKind::NominalGrid { rim_error_px * per_px } else { 0.0 },
        }
    }
}

impl Partner {
    fn of(reference: &Reference, number: usize) -> Self {
        let spot = reference.lenslets[number];
        Self { number, index: spot.lenslet.index, position_px: spot.position_px, sigma_px: spot.sigma_px }
    }

    fn unless_less_sure_than(self, sigma_px: [f64; 2]) -> Self {
        let is_unsure = (0..2).any(|axis| self.sigma_px[axis] > sigma_px[axis]);
        if is_unsure { Self { position_px: [f64::NAN; 2], sigma_px: [f64::NAN; 2], ..self } } else { self }
    }
}

/// A perfect lattice at the frames' angle, with no mean shift from their spots.
fn perfect_grid(frames: &Reference, file: &SensorFile) -> (ReferenceKind, Lattice) {
    let own = frames.lattice;
    let nominal_px = file.nominal_pitch_px().filter(|pitch| (pitch / own.pitch_square_px()).ln().abs() < WRONG_PITCH);
    let pitch_px = nominal_px.unwrap_or(own.pitch_square_px());
    let mut lattice = Lattice::perfect(own.kind, pitch_px, own.rotation_deg(), own.pixel_aspect);
    let middle = grid::mean_index(&frames.indices());
    lattice.origin_px = [0, 1].map(|axis| own.position_px(middle)[axis] - lattice.position_px(middle)[axis]);
    (if nominal_px.is_some() { ReferenceKind::NominalGrid } else { ReferenceKind::FittedGrid }, lattice)
}

fn agree(a: &Pupil, b: &Pupil) -> bool {
    let [x, y] = a.kind.to_pitches([0, 1].map(|axis| a.centre_index[axis] - b.centre_index[axis]));
    let hole = (a.obscuration - b.obscuration) * a.radius_pitches;
    [x.hypot(y), a.radius_pitches - b.radius_pitches, 0.5 * hole].iter().all(|gap| gap.abs() < SAME_PUPIL_PITCHES)
}

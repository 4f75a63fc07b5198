//! Measures a frame on the calibrated lenslets, and finds them anew when they have moved too far.
//!
//! The fit looks for each spot within its own cell. A spot that leaves it is lost, or taken for
//! its neighbour's; on the way some spots must come near a cell's edge, or a rim must go dark.

use std::collections::HashMap;

use ndarray::Array2;
use strehl_centroid::{
    Calibration, CameraFacts, CentroidError, Centroider, Flags, Image, Layout, Method, Spots, SpotsMut, Workspace,
    learn,
};
use strehl_compute::dispatch;

use super::origin::OriginOffset;
use super::reference::Reference;
use super::survey::{find_grid, layout};
use crate::WavefrontError;
use crate::grid::{Doubt, Hints, pair};

/// A spot this many cells from its usual place may be its neighbour's.
const FAR_CELLS: f32 = 0.42;

#[derive(Clone, Debug)]
pub(super) struct Tracker {
    pub centroider: Centroider,
    /// Each lenslet's usual x and y.
    homes: [Vec<f32>; 2],
    /// The flags that are a surprise in each lenslet: none for a poorly lit one.
    surprises: Vec<Flags>,
    well_lit: usize,
    per_cell: [f32; 2],
}

/// How many well-lit lenslets were not as expected.
#[derive(Clone, Copy, Debug, Default)]
struct Trouble {
    lost: usize,
    misshapen: usize,
    far: usize,
}

/// What a frame is measured against when its grid is found anew.
#[derive(Clone, Copy)]
pub(super) struct Calibrated<'a> {
    pub reference: &'a Reference,
    pub calibration: &'a Calibration,
    pub facts: CameraFacts,
    pub method: Method,
}

/// Correlation with `template` if there is one, and otherwise `method`.
pub(super) fn plan(
    layout: &Layout,
    calibration: &Calibration,
    method: Method,
    template: Option<Array2<f32>>,
) -> Result<Centroider, CentroidError> {
    match template {
        Some(template) => Centroider::plan_correlation(layout, template.view(), calibration.noise),
        None => Centroider::plan_with(layout, calibration, method),
    }
}

impl Tracker {
    pub fn new(Calibrated { reference, calibration, method, .. }: Calibrated) -> Result<Self, WavefrontError> {
        let (layout, well_lit) = (reference.layout(), reference.well_lit());
        let surprises = layout.lenslets.iter().zip(&well_lit).map(|(lenslet, lit)| match (lit, lenslet.misfit > 1.0) {
            (false, _) => Flags::OK,
            (true, true) => Flags::LOST,
            (true, false) => Flags::LOST | Flags::MISSHAPEN,
        });
        Ok(Self {
            centroider: plan(&layout, calibration, method, reference.template())?,
            homes: [0, 1].map(|axis| layout.lenslets.iter().map(|lenslet| lenslet.position_px[axis] as f32).collect()),
            surprises: surprises.collect(),
            well_lit: well_lit.iter().filter(|&&lit| lit).count(),
            per_cell: layout.cell_px().map(|side| side.recip() as f32),
        })
    }

    /// Returns any new reasons for doubt. After an error every spot is lost.
    pub fn measure(
        &self,
        frame: Image,
        calibrated: Calibrated,
        workspace: &mut Workspace,
        mut spots: SpotsMut,
    ) -> Result<Vec<Doubt>, WavefrontError> {
        self.centroider.measure(frame, workspace, spots.view_mut());
        let trouble = self.trouble(&spots);
        let rim = (self.well_lit as f64).sqrt();
        let in_place = trouble.lost as f64 <= 0.4 * rim && trouble.far <= 1 + self.well_lit / 500;
        if in_place && 2 * trouble.misshapen <= self.well_lit {
            return Ok(Vec::new());
        }
        let lost = |flags: &[Flags]| flags.iter().filter(|flags| flags.has(Flags::LOST)).count();
        match regrid(frame, calibrated) {
            Ok((found, doubts)) if lost(&found.flags) as f64 <= lost(spots.flags) as f64 + 0.2 * rim => {
                copy(found, spots);
                Ok(doubts)
            }
            Err(error) if 10 * (trouble.lost + trouble.misshapen) > 7 * self.well_lit => {
                copy(Spots::new(spots.x.len()), spots);
                Err(error)
            }
            _ if trouble.far > 1 + self.well_lit / 50 => Ok(vec![Doubt::Displaced { spots: trouble.far }]),
            _ => Ok(Vec::new()),
        }
    }

    fn trouble(&self, spots: &SpotsMut) -> Trouble {
        let count = self.surprises.len();
        let (x, y, flags) = (&spots.x[..count], &spots.y[..count], &spots.flags[..count]);
        let (home_x, home_y) = (&self.homes[0][..count], &self.homes[1][..count]);
        dispatch(
            #[inline(always)]
            || {
                let (mut lost, mut misshapen, mut far) = (0_u32, 0_u32, 0_u32);
                for (spot, surprises) in self.surprises.iter().enumerate() {
                    let surprise = Flags(flags[spot].0 & surprises.0);
                    let strays =
                        [(x[spot] - home_x[spot]) * self.per_cell[0], (y[spot] - home_y[spot]) * self.per_cell[1]];
                    lost += u32::from(surprise.has(Flags::LOST));
                    misshapen += u32::from(surprise.has(Flags::MISSHAPEN));
                    far +=
                        u32::from(((strays[0].abs() > FAR_CELLS) | (strays[1].abs() > FAR_CELLS)) & (surprises.0 != 0));
                }
                Trouble { lost: lost as usize, misshapen: misshapen as usize, far: far as usize }
            },
        )
    }
}

/// Analyses the frame from scratch, and gives its spots to the calibrated lenslets.
fn regrid(
    frame: Image,
    Calibrated { reference, calibration, facts, method }: Calibrated,
) -> Result<(Spots, Vec<Doubt>), WavefrontError> {
    if reference.scene.is_some() {
        return Err(WavefrontError::SceneLost);
    }
    let lattice = reference.lattice;
    let grid =
        find_grid(frame, Hints { pixel_aspect: Some(lattice.pixel_aspect), pitch_px: Some(lattice.pitch_px()) })?;
    let middle_px = grid.lattice.origin_px;
    let pairing = reference.with_spots(|known| {
        let nearest = pair(grid.spots(), known, middle_px, None)?;
        // The pupil stays on the same lenslets, however far a tilt carries their spots.
        match nearest.shift_between_pupils(&grid.indices, known.indices) {
            Some(shift) => pair(grid.spots(), known, middle_px, Some(shift)),
            None => Ok(nearest),
        }
    })?;
    let learned = learn(&[frame], &layout(&grid, frame.size()), facts, Some(calibration))?;
    let origin = OriginOffset::between(&learned.calibration, calibration, None);
    let calibration = Calibration { gain_e_per_adu: calibration.gain_e_per_adu, ..learned.calibration };
    let mut found = Centroider::plan_with(&learned.layout, &calibration, method)?.measure_once(frame);
    rebase(&mut found, &learned.layout, reference, &pairing.partners, origin.mean_px);

    let places: HashMap<usize, usize> =
        (pairing.partners.iter().zip(0..)).filter_map(|(partner, own)| Some(((*partner)?, own))).collect();
    let sources = || (0..reference.lenslets.len()).map(|lenslet| places.get(&lenslet));
    let (fields, flags) = found.into_fields();
    let spots = Spots::from_fields(
        fields.map(|field| sources().map(|own| own.map_or(f32::NAN, |&own| field[own])).collect()),
        sources().map(|own| own.map_or(Flags::LOST, |&own| flags[own])).collect(),
    );
    Ok((spots, grid.doubts.into_iter().chain(pairing.doubt).collect()))
}

/// Moves spots to the calibrated model's origin. Faint ones then lean towards the calibrated places,
/// as their `response` is taken to mean.
fn rebase(spots: &mut Spots, layout: &Layout, reference: &Reference, partners: &[Option<usize>], origin_px: [f64; 2]) {
    for (spot, (own, partner)) in layout.lenslets.iter().zip(partners).enumerate() {
        let Some(partner) = *partner else { continue };
        let pull = f64::from(1.0 - spots.response[spot]);
        for (axis, coordinate) in [&mut spots.x[spot], &mut spots.y[spot]].into_iter().enumerate() {
            *coordinate -= ((1.0 - pull) * origin_px[axis]) as f32;
            *coordinate +=
                (pull * (reference.lenslets[partner].lenslet.position_px[axis] - own.position_px[axis])) as f32;
        }
    }
}

fn copy(from: Spots, to: SpotsMut) {
    let ((fields, flags), (to_fields, to_flags)) = (from.into_fields(), to.into_fields());
    to_fields.into_iter().zip(&fields).for_each(|(to, from)| to.copy_from_slice(from));
    to_flags.copy_from_slice(&flags);
}

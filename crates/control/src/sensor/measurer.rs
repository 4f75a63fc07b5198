//! One sensor's slopes, stage by stage as its rows come.
//!
//! A Shack-Hartmann slope is the spot's place less its lenslet's, in pixels. A pyramid's is the
//! pupils at high x (or y) less those at low, over the last frame's mean sum of the four: waiting
//! for this frame's would leave the whole product until the last pixel.

use ndarray::Array2;
use strehl_centroid::{Image, Layout, Lenslet, RowFit, Stage};

use super::{Light, Optics, SensorModel};
use crate::error::Result;

/// A pyramid's stages have at least so many pairs, which a vector's worth of work needs.
const LEAST_PAIRS: usize = 32;
/// A pyramid's slopes are wrongly scaled when the flux changes by over this factor in a frame.
const LARGEST_FLUX_STEP: f32 = 2.0;

pub(super) struct Measurer {
    pub stages: Vec<Stage>,
    method: Method,
    /// The mean flux of a subaperture in the dark, and when it was calibrated.
    levels: [f32; 2],
    /// This frame's sums.
    flux: f32,
    lost: usize,
    /// Of the last whole frame.
    pub light: Light,
}

enum Method {
    Fit { fit: Box<RowFit>, origins: Vec<[f32; 2]> },
    Pyramid { quads: Vec<[u32; 4]>, per_flux: f32 },
}

impl Measurer {
    pub fn plan(model: &SensorModel) -> Result<Self> {
        let (stages, method, levels) = match &model.optics {
            Optics::ShackHartmann { basis_px, spots, lenslets } => {
                let origins = lenslets.iter().map(|habits| habits.origin_px.map(|at| at as f32)).collect();
                let lenslets = lenslets.iter().zip(&model.sites).map(|(habits, &index)| Lenslet {
                    width: habits.width,
                    misfit: habits.misfit,
                    ..Lenslet::new(index, habits.usual_px)
                });
                let layout = Layout { size: model.size_px, basis_px: Some(*basis_px), lenslets: lenslets.collect() };
                let fit = Box::new(RowFit::plan(&layout, spots)?);
                (fit.stages().to_vec(), Method::Fit { fit, origins }, [0.0, spots.flux_adu as f32])
            }
            Optics::Pyramid { corners_px, flux_adu, background_adu } => {
                let (width, mut stages) = (model.size_px[0], Vec::<Stage>::new());
                let pixel = |[x, y]: [usize; 2], site: &[i32; 2]| {
                    ((y + site[1] as usize) * width + x + site[0] as usize) as u32
                };
                let quads = Vec::from_iter(model.sites.iter().map(|site| corners_px.map(|corner| pixel(corner, site))));
                for (spots, quad) in (1..).zip(&quads) {
                    let rows = quad.iter().fold(0, |last, &pixel| last.max(pixel as usize)) / width + 1;
                    let before = stages.iter().nth_back(1).map_or(0, |stage| stage.spots);
                    stages.pop_if(|stage| stage.rows == rows || stage.spots - before < LEAST_PAIRS);
                    stages.push(Stage { rows, spots });
                }
                (stages, Method::Pyramid { quads, per_flux: 0.0 }, [*background_adu, *flux_adu])
            }
        };
        Ok(Self { stages, method, levels, flux: 0.0, lost: 0, light: Light::default() })
    }

    /// The pixels behind each pair of a pyramid's slopes.
    pub fn quads(&self) -> Option<&[[u32; 4]]> {
        if let Method::Pyramid { quads, .. } = &self.method { Some(quads) } else { None }
    }

    /// Writes a stage's pairs of slopes, less their `reference`. A lost spot's are zero.
    pub fn measure(&mut self, stage: usize, frame: &Array2<f32>, reference: &[[f32; 2]], slopes: &mut [[f32; 2]]) {
        let run = self.stages[stage].spots - slopes.len()..self.stages[stage].spots;
        let (mut flux, mut lost) = if stage == 0 { (0.0, 0) } else { (self.flux, self.lost) };
        match &mut self.method {
            Method::Fit { fit, origins } => {
                fit.measure(stage, Image::frame(frame.view()));
                let spots = fit.spots();
                for ((slopes, reference), spot) in slopes.iter_mut().zip(reference).zip(run) {
                    let [x, y] = origins[spot];
                    *slopes = [spots.x[spot] - x - reference[0], spots.y[spot] - y - reference[1]];
                    if (slopes[0] + slopes[1] + spots.flux[spot]).is_finite() {
                        flux += spots.flux[spot];
                    } else {
                        (*slopes, lost) = ([0.0; 2], lost + 1);
                    }
                }
            }
            Method::Pyramid { quads, per_flux } => {
                let pixels = frame.as_slice().expect("made by rows");
                let light = |pixel: u32| Some(pixels[pixel as usize]).filter(|light| light.abs() < 1e30).unwrap_or(0.0);
                for ((slopes, reference), quad) in slopes.iter_mut().zip(reference).zip(&quads[run]) {
                    let [a, b, c, d] = quad.map(light);
                    *slopes = [(b + d - a - c) * *per_flux - reference[0], (c + d - a - b) * *per_flux - reference[1]];
                    flux += a + b + c + d;
                }
            }
        }
        (self.flux, self.lost) = (flux, lost);
    }

    /// Sums up a frame that is whole.
    pub fn finish(&mut self) {
        let count = self.stages.last().map_or(1, |stage| stage.spots) as f32;
        let (mean, [dark, usual]) = (self.flux / count, self.levels);
        let mut lost = self.lost as f32 / count;
        if let Method::Pyramid { per_flux, .. } = &mut self.method {
            lost = f32::from(!(LARGEST_FLUX_STEP.recip()..LARGEST_FLUX_STEP).contains(&(mean * *per_flux)));
            *per_flux = if mean > 1e-20 { mean.recip() } else { 0.0 };
        }
        self.light = Light { flux: ((mean - dark) / (usual - dark).max(f32::MIN_POSITIVE)).clamp(0.0, 1e9), lost };
    }
}

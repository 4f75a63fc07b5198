//! The study's images, and the errors of estimates on them.

use ndarray::{Array3, Axis, s};
use rand::{RngExt, SeedableRng, rngs::SmallRng};
use serde::Serialize;
use strehl_centroid::{ExactFit, Profile, Shape, SpotParameters};
use strehl_simulate::{Detector, Spot, SpotRenderer, SpotShape};

use crate::bench::rms;
use crate::{Error, SpotOptics};

/// Spots keep this far from the ends of the tables' one pixel, as in the thesis.
const MARGIN_PX: f64 = 0.1;
/// The bound is averaged over at most this many images.
const BOUND_IMAGES: usize = 250;

/// Draws one sensor's spots, in electrons.
pub(super) struct Studio {
    pub optics: SpotOptics,
    profile: Profile,
    /// Absent for a calibrated spot, which only its own model can draw.
    renderer: Option<SpotRenderer>,
    seed: u64,
}

/// Images `[spot, row, column]` with their truth.
pub(super) struct Images {
    pub truth: Vec<Spot>,
    pub noiseless: Array3<f32>,
    pub noisy: Array3<f32>,
    /// The RMS Cramér-Rao bound in x and y.
    pub bound_px: [f64; 2],
}

/// The errors of one estimator along x and y, in pixels.
#[derive(Clone, Copy, Debug, PartialEq, Serialize)]
pub struct Errors {
    /// The mean of estimate less truth.
    pub mean_px: [f64; 2],
    /// The mean distance from that mean, which is the thesis's measure.
    pub deviation_px: [f64; 2],
    /// The root mean square.
    pub rms_px: [f64; 2],
    /// The slope of estimate against truth: the response to a tilt.
    pub response: f64,
    /// Images with no estimate, or one outside the window. The other figures leave them out.
    pub failed: usize,
}

impl Studio {
    pub fn new(optics: SpotOptics, seed: u64) -> Result<Self, Error> {
        use strehl_simulate::Profile::{Airy, Gaussian, Sinc2};
        let profile = match optics.model.shape {
            Shape::RoundLenslet => Airy,
            Shape::SquareLenslet => Sinc2,
            _ => Gaussian,
        };
        let shape = SpotShape { profile, fwhm_px: optics.model.fwhm_px(), angle_deg: 0.0 };
        let renderer = (!optics.is_calibrated).then(|| SpotRenderer::new(shape)).transpose()?;
        Ok(Self { profile: optics.model.profile(optics.window.map(|side| side as f64 + 1.0)), optics, renderer, seed })
    }

    /// `count` spots spread over the pixel that starts at `origin`, with fluxes spread over `flux_e`.
    pub fn random(&self, count: usize, origin: [f64; 2], flux_e: [f64; 2]) -> Result<Images, Error> {
        let mut dice = SmallRng::seed_from_u64(self.seed);
        let mut spot = |_| {
            let [x, y] = origin.map(|first| first + dice.random_range(MARGIN_PX..1.0 - MARGIN_PX));
            Spot::new(x, y, flux_e[0] + dice.random::<f64>() * (flux_e[1] - flux_e[0]))
        };
        self.draw((0..count).map(&mut spot).collect())
    }

    pub fn draw(&self, truth: Vec<Spot>) -> Result<Images, Error> {
        let [columns, rows] = self.optics.window;
        let noiseless = match &self.renderer {
            Some(renderer) => renderer.cutouts(&truth, self.optics.window),
            None => {
                let mut stack = Array3::zeros((truth.len(), rows, columns));
                for (spot, mut image) in truth.iter().zip(stack.axis_iter_mut(Axis(0))) {
                    let light = self.profile.light([spot.x, spot.y], spot.width, self.optics.window);
                    image.zip_mut_with(&light, |pixel, share| *pixel = (spot.flux_e * share) as f32);
                }
                stack
            }
        };
        let detector =
            Detector { seed: self.seed, read_noise_e: self.optics.noise.floor.sqrt(), ..Detector::default() };
        let camera = detector.plan(self.optics.window)?;
        let mut noisy = noiseless.clone();
        for number in 0..truth.len() {
            let light = noiseless.slice(s![number, .., ..]).mapv(|light| light.max(0.0));
            noisy.slice_mut(s![number, .., ..]).assign(&camera.expose::<f32>(light.view(), number as u64));
        }
        let bounds: Vec<[f64; 2]> =
            truth.iter().take(BOUND_IMAGES).filter_map(|spot| Some(self.bound(spot, false)?.position)).collect();
        Ok(Images { bound_px: [0, 1].map(|axis| rms(bounds.iter().map(|bound| bound[axis]))), truth, noiseless, noisy })
    }

    /// The Cramér-Rao bound on each parameter of `spot`.
    pub fn bound(&self, spot: &Spot, free_width: bool) -> Option<SpotParameters> {
        let fit = ExactFit { profile: &self.profile, noise: self.optics.noise, free_width, free_background: false };
        fit.bound(
            SpotParameters { width: spot.width, ..SpotParameters::new([spot.x, spot.y], spot.flux_e) },
            self.optics.window,
        )
    }
}

impl Images {
    /// The errors of one estimate of x and y for each image.
    pub fn errors(&self, estimates: &[[f64; 2]]) -> Errors {
        let (_, rows, columns) = self.noisy.dim();
        let inside =
            |[x, y]: [f64; 2]| (-0.5..columns as f64 - 0.5).contains(&x) && (-0.5..rows as f64 - 0.5).contains(&y);
        let pairs = self.truth.iter().zip(estimates).filter(|(_, estimate)| inside(**estimate));
        let pairs: Vec<[[f64; 2]; 2]> = pairs.map(|(spot, estimate)| [[spot.x, spot.y], *estimate]).collect();
        let mean = |value: &dyn Fn([f64; 2], [f64; 2]) -> f64| {
            pairs.iter().map(|&[truth, estimate]| value(truth, estimate)).sum::<f64>() / pairs.len() as f64
        };
        let mean_px = [0, 1].map(|axis| mean(&|truth, estimate| estimate[axis] - truth[axis]));
        let slopes = [0, 1].map(|axis| {
            let middle = mean(&|truth, _| truth[axis]);
            mean(&|truth, estimate| (truth[axis] - middle) * estimate[axis])
                / mean(&|truth, _| (truth[axis] - middle).powi(2))
        });
        Errors {
            mean_px,
            deviation_px: [0, 1]
                .map(|axis| mean(&|truth, estimate| (estimate[axis] - truth[axis] - mean_px[axis]).abs())),
            rms_px: [0, 1].map(|axis| mean(&|truth, estimate| (estimate[axis] - truth[axis]).powi(2)).sqrt()),
            response: 0.5 * (slopes[0] + slopes[1]),
            failed: estimates.len() - pairs.len(),
        }
    }
}

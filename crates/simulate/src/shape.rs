//! Spot shapes as continuous functions of unit flux, whose centre of gravity is the origin.

use std::f64::consts::{LN_2, PI, TAU};

use rand::RngExt;

use crate::diffraction::sinc;
use crate::error::{SimulateError, check};
use crate::random::stream;

/// The FWHM of an Airy pattern, in λ/D.
const AIRY_FWHM: f64 = 1.028_993_969_962_188;
/// The FWHM of sinc², in λ/D.
const SINC_FWHM: f64 = 0.885_892_941_378_905;

/// The family of a spot's shape. For the last four, the FWHM is the size of the whole pattern, roughly.
#[derive(Debug, Clone, Copy, PartialEq)]
pub enum Profile {
    /// A Gaussian.
    Gaussian,
    /// `(1 + r²/α²)^(−β)`, as seeing makes.
    Moffat {
        /// From 1.2 (heavy wings) to 100 (nearly Gaussian).
        beta: f64,
    },
    /// The pattern of a round lenslet.
    Airy,
    /// The pattern of a square lenslet.
    Sinc2,
    /// A core with a widening tail along the shape's x axis, like coma.
    Lopsided,
    /// A core with four unequal lobes in a cross.
    Lobed,
    /// A fixed random clump of grains.
    Speckled {
        /// Chooses the pattern.
        seed: u64,
    },
    /// A ring around a dim middle, like a defocused spot.
    Ring,
}

/// A profile with a size and an orientation.
#[derive(Debug, Clone, Copy, PartialEq)]
pub struct SpotShape {
    /// The family.
    pub profile: Profile,
    /// The FWHM along the shape's own x and y axes, before integration over pixels.
    pub fwhm_px: [f64; 2],
    /// The angle of the shape's x axis, from +x towards +y.
    pub angle_deg: f64,
}

/// A round Gaussian part of a profile, in units of the profile's FWHM.
struct Grain {
    at: [f64; 2],
    fwhm: f64,
    flux: f64,
}

impl Profile {
    /// How far the profile is drawn, in FWHM; `None` where its wings never become negligible.
    pub(crate) fn extent(self) -> Option<f64> {
        match self {
            Self::Moffat { .. } | Self::Airy | Self::Sinc2 => None,
            Self::Gaussian | Self::Lobed => Some(2.6),
            Self::Speckled { .. } | Self::Ring => Some(2.0),
            Self::Lopsided => Some(4.5),
        }
    }

    /// The width of its finest feature, in FWHM.
    pub(crate) fn detail(self) -> f64 {
        match self {
            Self::Gaussian | Self::Airy | Self::Sinc2 => 1.0,
            Self::Moffat { .. } | Self::Lopsided | Self::Lobed => 0.7,
            Self::Speckled { .. } | Self::Ring => 0.4,
        }
    }

    /// The grains of a profile that is made of them, centred and scaled to unit flux.
    fn grains(self) -> Vec<Grain> {
        let grain = |(u, v, fwhm, flux)| Grain { at: [u, v], fwhm, flux };
        let mut grains: Vec<Grain> = match self {
            Self::Gaussian => vec![grain((0.0, 0.0, 1.0, 1.0))],
            Self::Lopsided => {
                [(0.0, 0.0, 0.85, 0.55), (0.45, 0.0, 1.15, 0.3), (1.0, 0.05, 1.6, 0.15)].map(grain).into()
            }
            Self::Lobed => [
                (0.0, 0.0, 0.8, 0.6),
                (0.9, 0.0, 0.6, 0.13),
                (-0.9, 0.0, 0.6, 0.1),
                (0.0, 0.9, 0.6, 0.07),
                (0.0, -0.9, 0.6, 0.1),
            ]
            .map(grain)
            .into(),
            Self::Speckled { seed } => {
                let mut rng = stream(seed, 0);
                let speckle = |_| {
                    let radius = 0.65 * rng.random::<f64>().sqrt();
                    let (sin, cos) = rng.random_range(0.0..TAU).sin_cos();
                    grain((radius * cos, radius * sin, 0.4, rng.random_range(0.2..1.0)))
                };
                (0..9).map(speckle).chain([grain((0.0, 0.0, 0.85, 2.0))]).collect()
            }
            Self::Moffat { .. } | Self::Airy | Self::Sinc2 | Self::Ring => Vec::new(),
        };
        let total: f64 = grains.iter().map(|grain| grain.flux).sum();
        let center = [0, 1].map(|axis| grains.iter().map(|grain| grain.flux * grain.at[axis]).sum::<f64>() / total);
        for grain in &mut grains {
            grain.at = [grain.at[0] - center[0], grain.at[1] - center[1]];
            grain.flux /= total;
        }
        grains
    }

    /// Flux a unit area at `(u, v)`, all in units of the FWHM.
    fn density(self) -> Box<dyn Fn(f64, f64) -> f64 + Sync> {
        match self {
            Self::Moffat { beta } => {
                let scale = 4.0 * ((1.0 / beta).exp2() - 1.0);
                Box::new(move |u, v| (beta - 1.0) * scale / PI * (1.0 + scale * (u * u + v * v)).powf(-beta))
            }
            Self::Airy => Box::new(|u, v| {
                let z = (PI * AIRY_FWHM * (u * u + v * v).sqrt()).max(1e-9);
                PI * (AIRY_FWHM * libm::j1(z) / z).powi(2)
            }),
            Self::Sinc2 => Box::new(|u, v| (SINC_FWHM * sinc(SINC_FWHM * u) * sinc(SINC_FWHM * v)).powi(2)),
            Self::Ring => Box::new(|u, v| {
                let (scale, fill) = (10.5, 0.12);
                let q = scale * (u * u + v * v);
                scale / PI * (fill + q) * (-q).exp() / (1.0 + fill)
            }),
            Self::Gaussian | Self::Lopsided | Self::Lobed | Self::Speckled { .. } => {
                let grains = self.grains();
                Box::new(move |u, v| grains.iter().map(|grain| grain.density(u, v)).sum())
            }
        }
    }
}

impl Grain {
    fn density(&self, u: f64, v: f64) -> f64 {
        let scale = 4.0 * LN_2 / (self.fwhm * self.fwhm);
        let q = scale * ((u - self.at[0]).powi(2) + (v - self.at[1]).powi(2));
        if q < 25.0 { self.flux * scale / PI * (-q).exp() } else { 0.0 }
    }
}

impl SpotShape {
    /// A shape as wide along x as along y.
    pub fn round(profile: Profile, fwhm_px: f64) -> Self {
        Self { profile, fwhm_px: [fwhm_px; 2], angle_deg: 0.0 }
    }

    /// The share of the flux falling on unit area at `(x, y)` pixels from the spot's position.
    pub fn density(self) -> impl Fn(f64, f64) -> f64 + Sync {
        let profile = self.profile.density();
        let (sin, cos) = self.angle_deg.to_radians().sin_cos();
        let [long, short] = self.fwhm_px.map(f64::recip);
        move |x, y| long * short * profile((x * cos + y * sin) * long, (y * cos - x * sin) * short)
    }

    pub(crate) fn validate(self) -> Result<(), SimulateError> {
        for fwhm_px in self.fwhm_px {
            check("fwhm_px", fwhm_px, 0.3..=100.0)?;
        }
        check("the ratio of the two FWHM", self.fwhm_px[0] / self.fwhm_px[1], 0.125..=8.0)?;
        check("angle_deg", self.angle_deg, -360.0..=360.0)?;
        match self.profile {
            Profile::Moffat { beta } => check("Moffat's beta", beta, 1.2..=100.0),
            _ => Ok(()),
        }
    }
}

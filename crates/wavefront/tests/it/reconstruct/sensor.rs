//! A geometric sensor that shares no quadrature with the code under test.

use rand::rngs::SmallRng;
use rand::{RngExt, SeedableRng};
use rand_distr::StandardNormal;
use strehl_compute::linalg::SmallCholesky;
use strehl_optics::zernike::{Mode, Polynomials};
use strehl_wavefront::reconstruct::{Layout, Lenslet, Slope};

pub struct Sensor {
    pub layout: Layout,
    /// Each lenslet's lit points.
    points: Vec<Vec<[f64; 2]>>,
}

impl Sensor {
    /// Light fills the annulus from `obscuration` to `beam`; lenslets a quarter lit are kept.
    pub fn new(across: f64, hex: bool, obscuration: f64, beam: f64) -> Self {
        let pitch = 2.0 / across;
        let angles: [f64; 2] = if hex { [7.0, 127.0] } else { [0.0, 90.0] };
        let basis = angles.map(|a| [a.to_radians().cos() * pitch, a.to_radians().sin() * pitch]);
        let at = |i: f64, j: f64| [0, 1].map(|axis| i * basis[0][axis] + j * basis[1][axis]);
        let norm = |p: [f64; 2]| p[0] * p[0] + p[1] * p[1];
        // The points that are nearer to a lenslet than to any of its neighbours.
        let fine = if across > 50.0 { 6 } else { 18 };
        let offsets = (-fine..fine).flat_map(|i| (-fine..fine).map(move |j| (i, j)));
        let cell: Vec<[f64; 2]> = offsets
            .map(|(i, j)| ((f64::from(i) + 0.5) / f64::from(fine), (f64::from(j) + 0.5) / f64::from(fine)))
            .filter(|&(i, j)| {
                (0..9).all(|k| norm(at(i, j)) <= 1e-12 + norm(at(i + f64::from(k % 3 - 1), j + f64::from(k / 3 - 1))))
            })
            .map(|(i, j)| at(i, j))
            .collect();
        let (mut lenslets, mut points) = (Vec::new(), Vec::new());
        let reach = across as i32;
        for index in (-reach..reach).flat_map(|j| (-reach..reach).map(move |i| [i, j])) {
            let center = at(f64::from(index[0]) + 0.5, f64::from(index[1]) + 0.5);
            let lit: Vec<_> = cell
                .iter()
                .map(|p| [center[0] + p[0], center[1] + p[1]])
                .filter(|&p| (obscuration..beam).contains(&norm(p).sqrt()))
                .collect();
            let fraction = lit.len() as f64 / cell.len() as f64;
            if fraction > 0.25 {
                lenslets.push(Lenslet { index, center, lit_fraction: Some(fraction) });
                points.push(lit);
            }
        }
        Self { layout: Layout { lenslets, basis, obscuration }, points }
    }

    pub fn disc(across: f64) -> Self {
        Self::new(across, false, 0.0, 1.0)
    }

    /// The least-squares plane over each lenslet's light.
    pub fn slopes(&self, sigma: f32, path: impl Fn(f64, f64) -> f64) -> Vec<Slope> {
        let slope = |points: &Vec<[f64; 2]>| {
            let (mut normal, mut right) = ([[0.0; 3]; 3], [0.0; 3]);
            for &[x, y] in points {
                let (terms, path) = ([1.0, x - points[0][0], y - points[0][1]], path(x, y));
                for i in 0..3 {
                    right[i] += terms[i] * path;
                    (0..3).for_each(|j| normal[i][j] += terms[i] * terms[j]);
                }
            }
            let [_, x, y] = SmallCholesky::new(&normal).unwrap().solve(right);
            Slope { value: [x as f32, y as f32], sigma: [sigma; 2] }
        };
        self.points.iter().map(slope).collect()
    }

    /// The place of the lenslet nearest a point.
    pub fn nearest(&self, x: f64, y: f64) -> usize {
        let distance = |l: &Lenslet| (l.center[0] - x).hypot(l.center[1] - y);
        let lenslets = self.layout.lenslets.iter().enumerate();
        lenslets.min_by(|a, b| distance(a.1).total_cmp(&distance(b.1))).unwrap().0
    }
}

/// Random coefficients of Noll 2 to `last`, and their surface.
pub fn random_modes(last: usize, each: f64, seed: u64) -> (Vec<f64>, impl Fn(f64, f64) -> f64) {
    let mut random = SmallRng::seed_from_u64(seed);
    let coefficients: Vec<f64> = (2..=last).map(|_| each * normal(&mut random)).collect();
    let polynomials = Polynomials::circle(&(2..=last).map(Mode::from_noll).collect::<Vec<_>>());
    (coefficients.clone(), move |x, y| polynomials.sum(&coefficients, x, y))
}

pub fn with_noise(slopes: &[Slope], random: &mut SmallRng) -> Vec<Slope> {
    let noisy = |slope: &Slope| Slope {
        value: [0, 1].map(|axis| slope.value[axis] + slope.sigma[axis] * normal(random) as f32),
        ..*slope
    };
    slopes.iter().map(noisy).collect()
}

pub fn normal(random: &mut SmallRng) -> f64 {
    random.sample(StandardNormal)
}

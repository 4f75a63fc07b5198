//! Frames of Gaussian spots at chosen places, and the check of a grid against them.

use ndarray::Array2;
use rand::{RngExt, SeedableRng, rngs::SmallRng};
use rand_distr::StandardNormal;
use strehl_simulate::{Profile, Spot, SpotRenderer, SpotShape};
use strehl_wavefront::grid::{Grid, Hints, Kind, Lattice};

pub fn distance(a: [f64; 2], b: [f64; 2]) -> f64 {
    (a[0] - b[0]).hypot(a[1] - b[1])
}

/// A regular lattice with `pitch_px` pixels to the pitch along x and y.
pub fn lattice(kind: Kind, pitch_px: [f64; 2], rotation_deg: f64, origin_px: [f64; 2]) -> Lattice {
    let between_deg = if kind == Kind::Hex { 60.0 } else { 90.0 };
    let basis_px = [rotation_deg, rotation_deg + between_deg].map(|deg: f64| {
        let (sin, cos) = deg.to_radians().sin_cos();
        [pitch_px[0] * cos, pitch_px[1] * sin]
    });
    Lattice { kind, origin_px, basis_px, pixel_aspect: pitch_px[1] / pitch_px[0] }
}

pub fn square_of_sites(reach: i32) -> impl Iterator<Item = [i32; 2]> {
    (-reach..=reach).flat_map(move |j| (-reach..=reach).map(move |i| [i, j]))
}

pub fn add_noise(frame: &mut Array2<f32>, sigma: f32, seed: u64) {
    let mut rng = SmallRng::seed_from_u64(seed);
    frame.mapv_inplace(|value| value + sigma * rng.sample::<f32, _>(StandardNormal));
}

#[derive(Clone)]
pub struct Scene {
    pub lattice: Lattice,
    pub size: [usize; 2],
    pub spots: Vec<([i32; 2], Spot)>,
}

impl Scene {
    /// Spots of 1000 e⁻ within `radius` pitches of the frame's middle.
    pub fn disc(kind: Kind, pitch_px: [f64; 2], rotation_deg: f64, radius: f64) -> Self {
        let size = pitch_px.map(|pitch| (pitch * (2.0 * radius + 4.0)) as usize);
        let lattice = lattice(kind, pitch_px, rotation_deg, size.map(|size| size as f64 / 2.0 + 0.3));
        let inside = |index: &[i32; 2]| distance(kind.to_pitches(index.map(f64::from)), [0.0; 2]) <= radius;
        Self::new(lattice, size, square_of_sites(2 * radius as i32).filter(inside))
    }

    /// Square cells that tile the frame exactly.
    pub fn tiled(cell_px: [usize; 2], across: i32) -> Self {
        let pitch_px = cell_px.map(|px| px as f64);
        let lattice = lattice(Kind::Square, pitch_px, 0.0, pitch_px.map(|px| (px - 1.0) / 2.0));
        let sites = (0..across).flat_map(|j| (0..across).map(move |i| [i, j]));
        Self::new(lattice, cell_px.map(|px| px * across as usize), sites)
    }

    fn new(lattice: Lattice, size: [usize; 2], sites: impl Iterator<Item = [i32; 2]>) -> Self {
        let spot = |index| {
            let [x, y] = lattice.position_px(index);
            (index, Spot::new(x, y, 1000.0))
        };
        Self { lattice, size, spots: sites.map(spot).collect() }
    }

    /// Moves each spot by up to `limit_px` in x and y.
    pub fn scattered(mut self, limit_px: f64, seed: u64) -> Self {
        let mut rng = SmallRng::seed_from_u64(seed);
        for (_, spot) in &mut self.spots {
            spot.x += limit_px * rng.random_range(-1.0..1.0);
            spot.y += limit_px * rng.random_range(-1.0..1.0);
        }
        self
    }

    pub fn render(&self, fwhm_px: [f64; 2], noise_e: f32) -> Array2<f32> {
        let shape = SpotShape { profile: Profile::Gaussian, fwhm_px, angle_deg: 0.0 };
        let spots: Vec<Spot> = self.spots.iter().map(|spot| spot.1).collect();
        let mut frame = SpotRenderer::new(shape).unwrap().render(&spots, self.size);
        add_noise(&mut frame, noise_e, spots[0].x.to_bits());
        frame
    }

    /// Finds the grid and checks that it has every spot and no other, to `limit_px` RMS.
    #[track_caller]
    pub fn assert_found(&self, frame: &Array2<f32>, limit_px: f64) -> Grid {
        let what = format!("{} spots on {:.1?}", self.spots.len(), self.lattice);
        let grid = Grid::find(frame.view(), Hints::default()).unwrap_or_else(|error| panic!("{what}: {error}"));
        let (right, rms_px) = self.compare(&grid);
        assert_eq!([right, grid.indices.len()], [self.spots.len(); 2], "{what}");
        assert!(rms_px < limit_px, "{what}: off by {rms_px} px");
        grid
    }

    /// How many of the grid's lenslets are the scene's, by index, and their RMS error.
    pub fn compare(&self, grid: &Grid) -> (usize, f64) {
        let (mut right, mut squares) = (0, 0.0);
        for (&index, &at) in grid.indices.iter().zip(&grid.positions_px) {
            let site = self.lattice.index_at(grid.lattice.position_px(index)).map(|at| at.round() as i32);
            if let Some((_, spot)) = self.spots.iter().find(|spot| spot.0 == site) {
                right += 1;
                squares += distance(at, [spot.x, spot.y]).powi(2);
            }
        }
        (right, (squares / right as f64).sqrt())
    }
}

//! Where each spot usually lies, how far spots move, and which never look like the model.

use strehl_compute::linalg::SmallCholesky;
use strehl_compute::stats::{median, quantile};

use super::survey::Estimates;
use crate::calibration::{Layout, Noise};
use crate::fitter::SHAPE_CHI2;
use crate::knots::WIDTH_STEP;
use crate::robust::Estimate;
use crate::spots::Flags;

/// Spots are taken to move at least this far.
const LEAST_MOTION_PX: f64 = 0.3;

/// The estimates of one spot over the frames.
fn sightings(estimates: &Estimates, spot: usize) -> impl Iterator<Item = &Estimate> + Clone {
    estimates.iter().filter_map(move |frame| frame[spot].as_ref())
}

/// Whether so many spots are faint that single positions say little.
pub(super) fn mostly_faint(estimates: &Estimates) -> bool {
    let spots = estimates.iter().flatten();
    4 * spots.clone().filter(|spot| spot.is_none_or(|spot| spot.flags.has(Flags::FAINT))).count() > spots.count()
}

/// Moves each lenslet's position to where its spot is expected next, and returns how far spots
/// stray from there.
pub(super) fn settle_homes(layout: &mut Layout, estimates: &Estimates) -> [f64; 2] {
    let means: Vec<Option<([f64; 2], f64)>> = (0..layout.lenslets.len())
        .map(|spot| {
            let count = sightings(estimates, spot).count() as f64;
            let mean =
                [0, 1].map(|axis| sightings(estimates, spot).map(|seen| seen.position[axis]).sum::<f64>() / count);
            (count > 0.0).then_some((mean, count))
        })
        .collect();
    let (faint, smooth) = (mostly_faint(estimates), smooth_positions(layout, &means));
    let mut strays = [Vec::new(), Vec::new()];
    for (spot, (lenslet, smooth)) in layout.lenslets.iter_mut().zip(smooth).enumerate() {
        let Some((mean, count)) = means[spot] else { continue };
        for axis in 0..2 {
            // A spot off the smooth pattern may stay there or come back, and a faint one may be noise.
            let off = mean[axis] - smooth[axis];
            let returns = match (layout.basis_px, faint) {
                (None, _) => off,
                (_, true) => off * 3.0 / (count + 2.0),
                (_, false) => (off / (count + 1.0)).clamp(-1.0, 1.0),
            };
            lenslet.position_px[axis] = mean[axis] - returns;
            let (centre, freedom) = if count > 2.0 { (mean[axis], count - 1.0) } else { (smooth[axis], count) };
            let hidden = |seen: &Estimate| if seen.flags.has(Flags::FAINT) { 0.0 } else { -seen.variance[axis] };
            let squares: f64 =
                sightings(estimates, spot).map(|seen| (seen.position[axis] - centre).powi(2) + hidden(seen)).sum();
            strays[axis].push(squares / freedom);
        }
    }
    let responses = estimates.iter().flatten().flatten().map(|seen| seen.response);
    let response = responses.clone().sum::<f64>() / responses.count().max(1) as f64;
    strays.map(|mut squares| {
        let cap = 2.0 * quantile(&mut squares, 0.9);
        let mean = squares.iter().map(|square| square.min(cap)).sum::<f64>() / squares.len() as f64;
        // Posterior means scatter by their response times the variance of the spots themselves.
        (mean / response.max(0.2)).max(LEAST_MOTION_PX.powi(2)).sqrt()
    })
}

/// A cubic in the lattice indices through the mean positions. Cut-outs get their common mean.
fn smooth_positions(layout: &Layout, means: &[Option<([f64; 2], f64)>]) -> Vec<[f64; 2]> {
    const TERMS: usize = 10;
    let [centre, half]: [[f64; 2]; 2] = {
        let ends = [0, 1].map(|axis| {
            let indices = layout.lenslets.iter().map(|lenslet| f64::from(lenslet.index[axis]));
            indices.fold([f64::MAX, f64::MIN], |[low, high], index| [low.min(index), high.max(index)])
        });
        [ends.map(|[low, high]| 0.5 * (low + high)), ends.map(|[low, high]| (0.5 * (high - low)).max(1.0))]
    };
    let terms = |index: [i32; 2]| {
        let [u, v] = [0, 1].map(|axis| (f64::from(index[axis]) - centre[axis]) / half[axis]);
        [1.0, u, v, u * u, u * v, v * v, u * u * u, u * u * v, u * v * v, v * v * v]
    };
    // The ridge holds curvature down where there are few lenslets to show it.
    let ridge = |term: usize| if term < 3 { 1e-6 } else { 0.05 };
    let mut information: [[f64; TERMS]; TERMS] =
        std::array::from_fn(|i| std::array::from_fn(|j| f64::from(i == j) * ridge(i)));
    let mut projections = [[0.0; TERMS]; 2];
    for (lenslet, (mean, _)) in
        layout.lenslets.iter().zip(means).filter_map(|(lenslet, mean)| Some((lenslet, (*mean)?)))
    {
        let terms = terms(lenslet.index);
        for (i, term) in terms.iter().enumerate() {
            information[i].iter_mut().zip(terms).for_each(|(sum, other)| *sum += term * other);
            (0..2).for_each(|axis| projections[axis][i] += term * mean[axis]);
        }
    }
    let Some(factors) = SmallCholesky::new(&information) else {
        return layout.lenslets.iter().map(|lenslet| lenslet.position_px).collect();
    };
    let coefficients = projections.map(|projection| factors.solve(projection));
    let at = |index: [i32; 2]| coefficients.map(|row| row.iter().zip(terms(index)).map(|(a, b)| a * b).sum());
    layout.lenslets.iter().map(|lenslet| at(lenslet.index)).collect()
}

/// Records each lenslet's usual width, skew and misfit.
pub(super) fn note_shapes(layout: &mut Layout, estimates: &Estimates) {
    for (spot, lenslet) in layout.lenslets.iter_mut().enumerate() {
        let seen = sightings(estimates, spot);
        let usual = |value: fn(&Estimate) -> f64| median(&mut seen.clone().map(value).collect::<Vec<_>>());
        if seen.clone().next().is_some() {
            lenslet.width = (WIDTH_STEP * usual(|seen| seen.width_steps.into())).exp();
            let count = seen.clone().count() as f64;
            lenslet.skew_px = [0, 1].map(|axis| seen.clone().map(|seen| seen.skew_px[axis]).sum::<f64>() / count);
            let misshapen = seen.clone().filter(|seen| seen.flags.has(Flags::MISSHAPEN)).count();
            lenslet.misfit = if 2 * misshapen > estimates.len() { usual(|seen| seen.misfit).max(1.0) } else { 1.0 };
        }
    }
}

/// The columns that several spots found dead. `votes` holds a column for each finding.
pub(super) fn dead_columns(mut votes: Vec<usize>) -> Vec<usize> {
    votes.sort_unstable();
    votes.chunk_by(usize::eq).filter(|same| same.len() >= 3).map(|same| same[0]).collect()
}

/// Where spots differ in shape more across the pupil than in the sample, widens the noise until
/// only the oddest are misshapen.
pub(super) fn allow_for_shapes(noise: &mut Noise, estimates: &mut Estimates) {
    let mut misfits: Vec<f64> = estimates.iter().flatten().flatten().map(|seen| seen.misfit).collect();
    let factor = quantile(&mut misfits, 0.9) / (0.7 * SHAPE_CHI2);
    if noise.misfit > 0.0 && factor > 1.0 {
        (noise.floor, noise.misfit) = (noise.floor * factor, noise.misfit * factor.sqrt());
        for seen in estimates.iter_mut().flatten().flatten() {
            seen.misfit /= factor;
            seen.flags = if seen.misfit < SHAPE_CHI2 { Flags(seen.flags.0 & !Flags::MISSHAPEN.0) } else { seen.flags };
        }
    }
}

/// The slope of the plane through the levels under one frame's sound spots; zero unless it is clear.
pub(super) fn background_slope(spots: &[Option<Estimate>]) -> [f64; 2] {
    let sound = spots.iter().flatten().filter(|spot| !spot.flags.has(Flags::MISSHAPEN) && spot.background.is_finite());
    let points = sound.map(|spot| ([spot.position[0], spot.position[1], 1.0], spot.background));
    let (mut information, mut projections) = ([[0.0; 3]; 3], [0.0; 3]);
    for (terms, level) in points.clone() {
        for (i, term) in terms.iter().enumerate() {
            information[i].iter_mut().zip(terms).for_each(|(sum, other)| *sum += term * other);
            projections[i] += term * level;
        }
    }
    let Some(factors) = SmallCholesky::new(&information) else { return [0.0; 2] };
    let [by_x, by_y, level_at_zero] = factors.solve(projections);
    let squares: f64 = points.map(|([x, y, _], level)| (level - level_at_zero - by_x * x - by_y * y).powi(2)).sum();
    let variance = |axis: usize| factors.inverse_row(axis)[axis] * squares / (information[2][2] - 3.0).max(1e-9);
    [(0, by_x), (1, by_y)].map(|(axis, slope)| if slope * slope > 9.0 * variance(axis) { slope } else { 0.0 })
}

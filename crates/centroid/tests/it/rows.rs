//! The fit of a frame that is still being read out.

use ndarray::s;
use strehl_centroid::{Image, RowFit};
use strehl_simulate::Profile;

use crate::scene::{Scene, Shot};

#[test]
fn spots_reach_the_bound_from_only_the_rows_that_have_come() {
    for scene in [Scene::new(Profile::Gaussian, 2.0, 6.0, 1000.0), Scene::new(Profile::Sinc2, 2.5, 10.0, 5000.0)] {
        let stage = scene.stage();
        let learned = stage.learn();
        let mut fit = RowFit::plan(&learned.layout, &learned.calibration).unwrap();
        let steps = fit.stages().to_vec();
        assert!(
            steps.len() > scene.lenslets / 3 && steps[steps.len() - 2].spots >= (scene.lenslets - 3) * scene.lenslets
        );
        let by_rows = |shot: &Shot| {
            for (number, step) in steps.iter().enumerate() {
                let mut known = shot.pixels.clone();
                known.slice_mut(s![step.rows.., ..]).fill(60_000.0);
                fit.measure(number, Image::frame(known.view()));
            }
            fit.spots().clone()
        };
        let score = stage.score_with(5000, by_rows);
        assert!(score.over_bound < 1.08, "{score:?}");
    }
}

//! The program's contract: its results, files, exit codes and messages.

use ndarray::Array2;
use strehl::formats::{read_frame, write_npy};

use crate::support::{Scratch, assert_near, mode, number, rows};

const ANALYZE: &str = "analyze sim/frames.fits --reference sim/reference.fits --sensor sim/sensor.toml";

#[test]
fn the_demo_recovers_twenty_modes_within_three_nanometres() {
    let scratch = Scratch::new();
    let result = scratch.json("demo");
    assert_eq!(result["truth"].as_array().unwrap().len(), 20);
    for term in result["truth"].as_array().unwrap() {
        let fitted = mode(&result["frames"][0], term["noll"].as_u64().unwrap() as usize);
        assert_near(number(&fitted["value"]), number(&term["value"]), 3.0);
    }
    assert_eq!(result["doubts"], serde_json::json!([]));
    let page = scratch.read("strehl-demo/report.html");
    assert!(page.contains("Point spread function") && !page.contains("src=\"http"));
}

#[test]
fn the_files_hold_the_tilt_and_defocus_that_were_simulated() {
    let scratch = Scratch::simulated("--zernike 2=300,4=150");
    let frame = &scratch.json(&format!("{ANALYZE} --out out"))["frames"][0];
    assert_near(number(&frame["rms"]), 150.0, 4.0);
    assert_near(number(&frame["pv"]), 150.0 * 12f64.sqrt(), 20.0);

    // Z2 = 2x/R, and a spot moves by f ∂W/∂x.
    let spots = rows(&scratch.path("out/spots.csv"));
    let used: Vec<_> = spots.iter().filter(|spot| spot["used"] == "1").collect();
    let mean =
        |column: &str| used.iter().map(|spot| spot[column].parse::<f64>().unwrap()).sum::<f64>() / used.len() as f64;
    assert_near(mean("dx"), 5.2e-3 * 2.0 * 300e-9 / 0.9e-3 / 7.5e-6, 0.02);
    assert_near(mean("dy"), 0.0, 0.02);
    assert_eq!(spots.iter().filter(|spot| !spot["x"].is_empty()).count(), frame["spots"]);

    let modes = rows(&scratch.path("out/zernike.csv"));
    assert_eq!((modes.len(), &modes[2]["name"][..], &modes[2]["unit"][..]), (20, "defocus", "nm"));
    assert_near(modes[2]["value"].parse().unwrap(), number(&mode(frame, 4)["value"]), 1e-3);
    let map = read_frame(scratch.path("out/wavefront.fits"), Some("PRIMARY")).unwrap().to_f32();
    assert_near(map[(map.nrows() / 2, map.ncols() / 2)].into(), -150.0 * 3f64.sqrt(), 10.0);
    assert!(map[(0, 0)].is_nan());
}

#[test]
fn with_no_reference_the_modes_that_a_perfect_grid_hides_are_unknown() {
    let scratch = Scratch::simulated("--zernike 4=300,6=100");
    let bare = scratch.json("analyze sim/frames.fits --out out");
    assert_eq!(bare["unit"], "px");
    assert!([2, 3, 4].iter().all(|&noll| mode(&bare["frames"][0], noll)["value"].is_null()));
    assert!(bare["frames"][0]["strehl"].is_null());
    assert_eq!(rows(&scratch.path("out/zernike.csv"))[2]["value"], "");
    // In px, W is shift × radii: nm × f / (pixel × R).
    assert_near(number(&mode(&bare["frames"][0], 6)["value"]), 100e-9 * 5.2e-3 / (7.5e-6 * 0.9e-3), 0.003);

    // A pitch 1% off is a slope of 0.01 R/f at the rim, which is 0.01 R²/(4√3 f) of defocus.
    let nominal = scratch.json("analyze sim/frames.fits --sensor sim/sensor.toml");
    let defocus = mode(&nominal["frames"][0], 4);
    assert_near(number(&defocus["value"]), 300.0, 6.0);
    assert_near(number(&defocus["sigma"]), 1e9 * 0.01 * 0.9e-3f64.powi(2) / (48f64.sqrt() * 5.2e-3), 5.0);
    assert!(nominal["notes"].to_string().contains("1% of error in the nominal pitch"));
}

#[test]
fn bad_input_is_exit_two_with_its_cause() {
    let scratch = Scratch::simulated("");
    scratch.write("cut.fits", &std::fs::read(scratch.path("sim/frames.fits")).unwrap()[..20_000]);
    let noise = Array2::from_shape_fn((300, 300), |(row, column)| {
        ((row * 7919 + column * column * 104_729) % 1009 % 31) as u16
    });
    write_npy(scratch.path("blank.npy"), Array2::<u16>::zeros((300, 300)).view()).unwrap();
    write_npy(scratch.path("small.npy"), noise.slice(ndarray::s![..100, ..120])).unwrap();
    scratch.refuses("analyze none.fits", &["none.fits", "no such file"]);
    scratch.refuses("analyze cut.fits", &["cut.fits", "truncated"]);
    scratch.refuses("analyze blank.npy --out out", &["blank.npy", "no spots"]);
    scratch.refuses("analyze sim/frames.fits --reference blank.npy", &["blank.npy", "no spots"]);
    for role in ["reference", "dark", "flat", "bad-pixels"] {
        scratch.refuses(&format!("analyze sim/frames.fits --{role} small.npy"), &["small.npy", "120×100", "300×300"]);
    }
    scratch.refuses("analyze sim/frames.fits --modes 900", &["too many"]);
    scratch.refuses("analyze sim/frames.fits --unit waves", &["wavelength_nm"]);
    scratch.refuses("analyze sim/frames.fits --out cut.fits", &["cut.fits", "in the way"]);
    scratch.refuses("simulate --out x --flux-e -1", &["flux"]);
    assert!(!scratch.path("out").exists());
}

#[test]
fn a_sensor_of_two_by_two_lenslets_is_told_the_least_size() {
    let scratch = Scratch::new();
    let quad = Array2::from_shape_fn((64, 64), |(row, column)| {
        let [x, y] = [column, row].map(|pixel| (pixel % 32) as f32 - 15.7);
        100.0 + 3000.0 * (-(x * x + y * y) / 8.0).exp() + ((row * 7919 + column * column * 104_729) % 1009 % 7) as f32
    });
    write_npy(scratch.path("quad.npy"), quad.view()).unwrap();
    scratch.refuses("analyze quad.npy", &["quad.npy", "at least 4×4 lenslets"]);
}

#[test]
fn no_output_replaces_an_input() {
    let scratch = Scratch::simulated("");
    std::fs::copy(scratch.path("sim/frames.fits"), scratch.path("sim/wavefront.fits")).unwrap();
    let before = (std::fs::read(scratch.path("sim/wavefront.fits")).unwrap(), scratch.read("sim/sensor.toml"));
    scratch.refuses("analyze sim/wavefront.fits --out sim", &["overwrite"]);
    scratch.refuses("analyze sim/frames.fits --reference sim/wavefront.fits --out sim/../sim", &["overwrite"]);
    scratch.refuses("calibrate sim/frames.fits --sensor sim/sensor.toml --out sim/sensor.toml", &["overwrite"]);
    assert_eq!(before, (std::fs::read(scratch.path("sim/wavefront.fits")).unwrap(), scratch.read("sim/sensor.toml")));
}

#[test]
fn a_file_s_name_stays_text_in_the_report() {
    let scratch = Scratch::simulated("");
    std::fs::copy(scratch.path("sim/frames.fits"), scratch.path("é&'x';.FITS")).unwrap();
    assert_eq!(scratch.json("analyze é&'x';.FITS --out out")["frames"][0]["file"], "é&'x';.FITS");
    assert!(scratch.read("out/report.html").contains("é&amp;"));
}

#[test]
fn the_benchmark_s_fit_is_at_the_bound() {
    let score = Scratch::new().json("bench centroid --lenslets 24 --window 9");
    assert!((0.97..1.05).contains(&number(&score["error_over_bound"])), "{score}");
    assert_near(number(&score["stated_over_error"]), 1.0, 0.13);
    assert_eq!((&score["spots"], &score["lost"]), (&576.into(), &0.into()));
}

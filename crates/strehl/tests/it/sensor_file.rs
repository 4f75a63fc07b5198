//! Saving, editing and mistyping sensor files.

use rand::{RngExt, SeedableRng, rngs::SmallRng};
use strehl::centroid::Image;
use strehl::{Options, Sensor, SensorFile, Setup, Simulation};

use crate::support::{Scratch, analyze, assert_near, frames, mode, number, setup, simulated};

#[test]
fn a_calibration_is_complete_and_serves_as_the_reference() {
    let scratch = Scratch::simulated("--zernike 2=200,4=150,9=-60 --obscuration 0.3");
    scratch.json("calibrate sim/reference.fits --sensor sim/sensor.toml --out new/cal.toml");
    let file = SensorFile::read(scratch.path("new/cal.toml")).unwrap();
    assert_near(file.pupil.diameter_mm.unwrap(), 1.8, 0.02);
    assert_near(file.pupil.obscuration.unwrap(), 0.3, 0.03);
    assert_near(file.pupil.center_px.unwrap().0[0], 149.5, 1.0);
    let result = scratch.json("analyze sim/frames.fits --sensor new/cal.toml");
    for (noll, nm) in [(2, 200.0), (4, 150.0), (9, -60.0), (11, 0.0)] {
        assert_near(number(&mode(&result["frames"][0], noll)["value"]), nm, 4.0);
    }

    // Defocus on a smaller disc falls with the square of its diameter.
    let mut edited = file.clone();
    edited.pupil.diameter_mm = Some(1.5);
    scratch.write("edited.toml", edited.to_toml());
    let result = scratch.json("analyze sim/frames.fits --sensor edited.toml");
    assert_near(number(&result["pupil"]["diameter_mm"]), 1.5, 1e-9);
    assert_near(number(&mode(&result["frames"][0], 4)["value"]), 150.0 * (1.5f64 / 1.8).powi(2), 3.0);
}

#[test]
fn a_saved_sensor_gives_the_same_spots() {
    let sim = simulated(&[(5, 80.0)], Simulation { lenslets: 12.0, ..Simulation::default() });
    let (frame, reference) = (sim.frame(0).unwrap(), sim.reference());
    let sensor = strehl::calibrate(&mut frames([&reference]), Setup::default(), |_| Ok(())).unwrap();
    let loaded =
        Sensor::from_file(&SensorFile::parse(&sensor.to_file().to_toml()).unwrap(), Default::default()).unwrap();
    let [before, after] = [sensor, loaded].map(|sensor| {
        let mut spots = sensor.new_spots();
        sensor.measure(Image::frame(frame.view()), &mut sensor.space(1), spots.view_mut()).unwrap();
        format!("{spots:?}")
    });
    assert_eq!(before, after);
}

#[test]
fn one_number_stands_for_a_pair_and_any_encoding_is_read() {
    let scratch = Scratch::new();
    let text = "[detector]\r\npixel_um = 5 # µm\r\n";
    let utf16: Vec<u8> = "\u{feff}".encode_utf16().chain(text.encode_utf16()).flat_map(u16::to_le_bytes).collect();
    for bytes in [text.into(), format!("\u{feff}{text}").into(), utf16, b"[detector]\npixel_um = 5.0 # \xb5m".to_vec()]
    {
        scratch.write("sensor.toml", bytes);
        assert_eq!(SensorFile::read(scratch.path("sensor.toml")).unwrap().detector.pixel_um.unwrap().0, [5.0; 2]);
    }
}

#[test]
fn mistakes_are_named_with_their_cure() {
    for (text, words) in [
        ("[lenslets]\npitch_mm = 0.3", "line 2: unknown key `pitch_mm`"),
        ("[lenslets]\npitch_mm = 0.3", "did you mean `pitch_um`?"),
        ("[lenslet]\npitch_um = 300", "did you mean `lenslets`?"),
        ("wavelength_nm = 500", "`wavelength_nm` under [light]"),
        ("[detector]\npixel_um = [1, 2, 3]", "a number, or two"),
        ("[detector]\npixel_um = 5,5", "line 2"),
        ("[detector]\npixel_um = 5e-6", "`pixel_um` under [detector] is 0.000005"),
        ("[light]\nwavelength_nm = nan", "NaN"),
        ("[pupil]\ndiameter_mm = 3\ndiameter_px = 400", "keep one"),
        ("version = 2\n[novel]\nkey = 1", "version 2"),
    ] {
        let message = SensorFile::parse(text).unwrap_err();
        assert!(message.contains(words) && message.contains("help:"), "{message}");
    }
}

/// Replaces one number of a calibration at a time, and uses whatever is still accepted.
fn survives_edits(count: usize) {
    let sim = simulated(&[], Simulation { lenslets: 6.0, ..Simulation::default() });
    let frame = sim.reference();
    let text = strehl::calibrate(&mut frames([&frame]), setup(sim.sensor_file()), |_| Ok(()))
        .unwrap()
        .to_file()
        .completed()
        .to_toml();
    let lines: Vec<&str> = text.lines().collect();
    let (mut dice, mut refused) = (SmallRng::seed_from_u64(5), 0);
    for _ in 0..count {
        let chosen = dice.random_range(0..lines.len());
        let is_part = |letter: char| letter.is_ascii_digit() || ".-".contains(letter);
        let numbers: Vec<&str> =
            lines[chosen].split(|letter| !is_part(letter)).filter(|part| part.parse::<f64>().is_ok()).collect();
        let Some(old) = numbers.get(dice.random_range(0..numbers.len().max(1))) else { continue };
        let new =
            ["0", "-1", "1e300", "nan", "inf", "1e-300", "2147483647", "3", "40000", "\"x\""][dice.random_range(0..10)];
        let edited = lines[chosen].replacen(old, new, 1);
        let text = [&lines[..chosen], &[&edited[..]], &lines[chosen + 1..]].concat().join("\n");
        let Ok(file) = SensorFile::parse(&text) else {
            refused += 1;
            continue;
        };
        let outcome = std::panic::catch_unwind(|| {
            let _ = Sensor::from_file(&file, Default::default()).map(strehl::Centroids::new).map(|fit| {
                let mut spots = fit.sensor().new_spots();
                fit.measure(Image::frame(frame.view()), spots.view_mut())
            });
            let _ = analyze(frames([&frame]), None, setup(file.clone()), Options::default())
                .map(|(outcome, _)| outcome.report());
        });
        assert!(outcome.is_ok(), "{edited}");
    }
    assert!((count / 10..count * 9 / 10).contains(&refused), "{refused}");
}

#[test]
fn no_edit_of_a_calibration_panics() {
    survives_edits(60);
}

#[test]
#[ignore = "soak"]
fn soak_of_edited_calibrations() {
    survives_edits(3000);
}

#[test]
fn a_typed_pupil_holds_even_if_the_reference_measures_the_same() {
    let sim = simulated(&[], Simulation { lenslets: 12.0, ..Simulation::default() });
    let (mut frame, reference) = (sim.frame(0).unwrap(), sim.reference());
    let measured = strehl::calibrate(&mut frames([&reference]), setup(sim.sensor_file()), |_| Ok(())).unwrap();
    let typed = SensorFile { pupil: measured.to_file().completed().pupil, ..sim.sensor_file() };
    frame
        .indexed_iter_mut()
        .filter(|((y, x), _)| (*x as f64 - 149.5).hypot(*y as f64 - 149.5) > 100.0)
        .for_each(|(_, count)| *count = 100);
    let (outcome, _) =
        analyze(frames([&frame]), Some(frames([&reference])), setup(typed.clone()), Options::default()).unwrap();
    assert_near(outcome.analyzer.geometry().pupil.diameter_mm.unwrap(), typed.pupil.diameter_mm.unwrap(), 1e-9);
}

#[test]
fn a_stored_calibration_whose_lenslets_have_no_skew_still_serves() {
    let scratch = Scratch::simulated("--zernike 2=200,4=150");
    scratch.write("stored.toml", include_str!("../fixtures/sensor-without-skews.toml"));
    let frame = &scratch.json("analyze sim/frames.fits --sensor stored.toml")["frames"][0];
    assert_near(number(&mode(frame, 2)["value"]), 200.0, 3.0);
    assert_near(number(&mode(frame, 4)["value"]), 150.0, 3.0);
}

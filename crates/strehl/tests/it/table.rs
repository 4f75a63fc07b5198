//! Look-up tables and their files.

use rand::{RngExt, SeedableRng, rngs::SmallRng};
use strehl::centroid::nodes::{NodeTable, Step};
use strehl::simulate::{Profile, Spot, SpotRenderer, SpotShape};

use crate::support::{Scratch, assert_near, number};

const SENSOR: &str = "
detector = { pixel_um = 10.0, read_noise_e = 5.0 }
lenslets = { pitch_um = 200.0, focal_length_mm = 8.0 }
light = { wavelength_nm = 600.0 }";

fn built(options: &str) -> Scratch {
    let scratch = Scratch::new();
    scratch.write("sensor.toml", SENSOR);
    scratch.json(&format!("table build --sensor sensor.toml --out table.lut {options}"));
    scratch
}

/// An Airy pattern is 1.029 λf/D wide.
fn airy(spot: Spot) -> Vec<f32> {
    let renderer = SpotRenderer::new(SpotShape::round(Profile::Airy, 1.028_99 * 2.4)).unwrap();
    renderer.cutouts(&[spot], [10, 10]).into_iter().collect()
}

#[test]
fn exported_nodes_follow_the_documented_layout_in_either_byte_order() {
    let scratch = built("--x 4:5:3 --y 4:5:5 --flux 1000:4000:3:log --width 0.9:1.1:3");
    assert_eq!(number(&scratch.json("table describe table.lut")["bytes"]), (3 * 5 * 3 * 3 * 500 * 4) as f64);
    let [little, big] = ["little", "big"].map(|order| {
        scratch.json(&format!("table export table.lut --byte-order {order} --out {order}.bin"));
        std::fs::read(scratch.path(&format!("{order}.bin"))).unwrap()
    });
    let values = Vec::from_iter(little.as_chunks().0.iter().map(|&bytes| f32::from_le_bytes(bytes)));
    assert!(values.iter().copied().eq(big.as_chunks().0.iter().map(|&bytes| f32::from_be_bytes(bytes))));

    // The node at x = 4.5, y = 4.75, 2000 counts and the model's width.
    let node = &values[(((5 + 3) * 3 + 1) * 3 + 1) * 500..][..500];
    let pixels = airy(Spot::new(4.52, 4.74, 2030.0));
    let step = |row: usize| {
        (0..100).map(|pixel| f64::from(node[100 * row + pixel] * (pixels[pixel] - node[400 + pixel]))).sum()
    };
    assert_near(step(0), 0.02, 1e-3);
    assert_near(step(1), -0.01, 1e-3);
    assert_near(step(2), 30.0, 1.0);
    assert_near(step(3), 0.0, 1e-3);
}

#[test]
fn a_stored_table_fits_all_four_parameters() {
    let table = strehl::read_table(&built("--width 0.8:1.25:10:log").path("table.lut")).unwrap();
    let [x, y, flux, width] =
        table.fit(&airy(Spot { width: 1.13, ..Spot::new(4.21, 4.87, 7300.0) }), Step::Anchored, 4);
    assert_near(x, 4.21, 1e-3);
    assert_near(y, 4.87, 1e-3);
    assert_near(flux, 7300.0, 15.0);
    assert_near(width, 1.13, 3e-3);
}

#[test]
fn any_damage_to_a_table_is_found() {
    let scratch = built("--x 4.5 --y 4.5 --flux 1000");
    let (bytes, mut dice) = (std::fs::read(scratch.path("table.lut")).unwrap(), SmallRng::seed_from_u64(1));
    for trial in 0..3000 {
        let (mut damaged, place) =
            (bytes.clone(), dice.random_range(0..if trial % 2 == 0 { 500 } else { bytes.len() }));
        match trial % 3 {
            0 => damaged.truncate(place),
            1 => damaged[place] ^= dice.random_range(1..=255),
            _ => damaged.insert(place, b'9'),
        }
        assert!(NodeTable::read(&mut &damaged[..], damaged.len() as u64).is_err(), "{trial}");
    }
    scratch.write("cut.lut", &bytes[..bytes.len() - 9]);
    scratch.refuses("table describe cut.lut", &["cut.lut", "damaged"]);
    scratch.refuses("table describe sensor.toml", &["not a strehl table"]);
    scratch.refuses("table export table.lut --out table.lut", &["overwrite"]);
    scratch.refuses("table build --sensor sensor.toml --out t --x 5:4:3", &["ascend"]);
    scratch.refuses("table build --sensor sensor.toml --out t --x 4:5:99999 --y 4:5:99999", &["4 GiB"]);
}

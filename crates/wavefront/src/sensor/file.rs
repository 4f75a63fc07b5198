//! The sensor file: what the user knows of the instrument, and what a calibration measured.

use std::fmt::Write;
use std::ops::RangeInclusive;
use std::path::Path;

use serde::{Deserialize, Serialize};
use strehl_centroid::{Calibration, CameraFacts};
use strehl_formats::{Pair, parse_toml, read_toml};

use super::reference::Reference;
use crate::grid::Hints;

/// The format's version.
const VERSION: u32 = 1;
/// The usual error of a nominal pitch, counted in pixels behind a relay.
const USUAL_PITCH_ERROR: f64 = 0.01;

/// A sensor file. Every key is optional: what is absent is measured from the frames.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct SensorFile {
    /// The format's version; 1 if absent.
    pub version: Option<u32>,
    /// The camera.
    pub detector: DetectorFacts,
    /// The lenslet array.
    pub lenslets: LensletFacts,
    /// The source.
    pub light: LightFacts,
    /// The disc on which the modes are defined.
    pub pupil: PupilFacts,
    /// The optics between the thing under test and the lenslets.
    pub relay: RelayFacts,
    /// The spots' shape and noise.
    pub spots: Option<Calibration>,
    /// The spots of a flat wavefront.
    pub reference: Option<Reference>,
}

/// The `[detector]` section.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct DetectorFacts {
    /// A pixel's width and height, after any binning.
    pub pixel_um: Option<Pair>,
    /// The RMS noise of a pixel's reading.
    pub read_noise_e: Option<f64>,
    /// Electrons a count.
    pub gain_e_per_adu: Option<f64>,
    /// The count at which pixels clip.
    pub saturation_adu: Option<f64>,
}

/// The `[lenslets]` section.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct LensletFacts {
    /// The distance between neighbours.
    pub pitch_um: Option<f64>,
    /// One standard deviation of that, as a share of it. It matters only with no reference.
    pub pitch_error: Option<f64>,
    /// The distance from the lenslets to the detector.
    pub focal_length_mm: Option<f64>,
}

/// The `[light]` section.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct LightFacts {
    /// For the Strehl ratio, the PSF and results in waves.
    pub wavelength_nm: Option<f64>,
}

/// The `[pupil]` section.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct PupilFacts {
    /// At the lenslets.
    pub diameter_mm: Option<f64>,
    /// The same among the reference's spots, for a sensor of unknown size.
    pub diameter_px: Option<f64>,
    /// Among the analysed frames' spots.
    pub center_px: Option<Pair>,
    /// Inner ÷ outer diameter.
    pub obscuration: Option<f64>,
}

/// The `[relay]` section.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct RelayFacts {
    /// The beam's width at the lenslets over its width at the thing under test.
    pub magnification: Option<f64>,
    /// How often the light crosses the thing under test. The wavefront is divided by this.
    pub passes: Option<f64>,
}

/// One key that a user may type, with its value in some file.
struct Key {
    section: &'static str,
    name: &'static str,
    values: Vec<f64>,
    range: RangeInclusive<f64>,
    remark: &'static str,
}

impl SensorFile {
    /// Reads and checks a file.
    pub fn read(path: impl AsRef<Path>) -> Result<Self, strehl_formats::Error> {
        read_toml(path.as_ref(), Self::parse)
    }

    /// Parses and checks a file's text. The error names the cause and the cure.
    pub fn parse(text: &str) -> Result<Self, String> {
        #[derive(Deserialize)]
        struct Versioned {
            version: Option<u32>,
        }
        let keys = Self::default().keys().map(|key| (key.section, key.name));
        // A later version's keys must not hide the reason why they are unknown.
        let file = parse_toml::<Self>(text, &keys).or_else(|error| match parse_toml::<Versioned>(text, &[]) {
            Ok(Versioned { version }) if version > Some(VERSION) => Ok(Self { version, ..Self::default() }),
            _ => Err(error),
        })?;
        file.check()?;
        Ok(file)
    }

    /// Refuses values that no sensor has.
    pub fn check(&self) -> Result<(), String> {
        if let Some(version) = self.version.filter(|&version| version != VERSION) {
            return Err(format!(
                "this sensor file has version {version}, and this strehl reads version {VERSION}\nhelp: upgrade strehl"
            ));
        }
        for Key { section, name, values, range, .. } in self.keys() {
            if let Some(value) = values.iter().find(|value| !range.contains(value)) {
                let (low, high) = range.into_inner();
                return Err(format!(
                    "`{name}` under [{section}] is {value}, but must be from {low} to {high}\n\
                     help: check the value and its unit, or leave the key out"
                ));
            }
        }
        if self.pupil.diameter_mm.is_some() && self.pupil.diameter_px.is_some() {
            return Err("[pupil] has both `diameter_mm` and `diameter_px`\nhelp: keep one".into());
        }
        let spots = self.spots.as_ref().and_then(|spots| spots.check().err()).map(|error| format!("[spots]: {error}"));
        let reference = self.reference.as_ref().and_then(Reference::fault).map(|fault| format!("[reference]: {fault}"));
        spots.or(reference).map_or(Ok(()), |fault| Err(format!("{fault}\nhelp: calibrate again")))
    }

    /// The file's text. Absent keys stand in it as comments.
    pub fn to_toml(&self) -> String {
        let mut text =
            format!("# A strehl sensor file. Absent keys are measured from the frames.\nversion = {VERSION}\n");
        for keys in self.keys().chunk_by(|a, b| a.section == b.section) {
            let _ = writeln!(text, "\n[{}]", keys[0].section);
            for Key { name, values, remark, .. } in keys {
                let line = match values[..] {
                    [] => format!("# {name} ="),
                    [value] => format!("{name} = {value:?}"),
                    _ => format!("{name} = {values:?}"),
                };
                let _ = writeln!(text, "{line:<34}# {remark}");
            }
        }
        #[derive(Serialize)]
        struct Calibrated<'a> {
            spots: Option<&'a Calibration>,
            reference: Option<&'a Reference>,
        }
        if self.spots.is_some() || self.reference.is_some() {
            let calibrated = Calibrated { spots: self.spots.as_ref(), reference: self.reference.as_ref() };
            let calibrated = toml::to_string(&calibrated).expect("tables of numbers").replace("], [", "],\n    [");
            let _ = write!(
                text,
                "\n# Measured by `strehl calibrate`. Delete the [reference] sections to use a perfect grid instead.\n\
                 # A lenslet is [i, j, x, y, sigma_x, sigma_y, flux, usual x, usual y, width, misfit, skew x, skew y].\n\n{calibrated}"
            );
        }
        text
    }

    fn keys(&self) -> [Key; 14] {
        let Self { detector, lenslets, light, pupil, relay, .. } = self;
        let pair = |pair: Option<Pair>| pair.map_or(Vec::new(), |pair| pair.0.to_vec());
        let one = Vec::from_iter;
        let key = |section, name, values, range, remark| Key { section, name, values, range, remark };
        [
            key("detector", "pixel_um", pair(detector.pixel_um), 0.1..=1e4, "x, y, after any binning"),
            key("detector", "read_noise_e", one(detector.read_noise_e), 0.0..=1e6, "RMS"),
            key("detector", "gain_e_per_adu", one(detector.gain_e_per_adu), 1e-9..=1e12, "electrons a count"),
            key(
                "detector",
                "saturation_adu",
                one(detector.saturation_adu),
                1e-9..=1e30,
                "the count at which pixels clip",
            ),
            key("lenslets", "pitch_um", one(lenslets.pitch_um), 1.0..=1e5, "between neighbours"),
            key("lenslets", "pitch_error", one(lenslets.pitch_error), 0.0..=0.2, "as a share; 0.01 if absent"),
            key("lenslets", "focal_length_mm", one(lenslets.focal_length_mm), 0.05..=1e5, "with pixel_um, gives nm"),
            key("light", "wavelength_nm", one(light.wavelength_nm), 20.0..=1e6, "gives the Strehl ratio and PSF"),
            key("pupil", "diameter_mm", one(pupil.diameter_mm), 0.02..=1e3, "at the lenslets"),
            key("pupil", "diameter_px", one(pupil.diameter_px), 4.0..=1e5, "in place of diameter_mm"),
            key("pupil", "center_px", pair(pupil.center_px), -1e5..=1e5, "x, y among the analysed frames' spots"),
            key("pupil", "obscuration", one(pupil.obscuration), 0.0..=0.95, "inner ÷ outer diameter"),
            key(
                "relay",
                "magnification",
                one(relay.magnification),
                1e-6..=1e6,
                "beam at the lenslets ÷ beam under test",
            ),
            key("relay", "passes", one(relay.passes), 1.0..=100.0, "2 for a double pass"),
        ]
    }

    /// The side of a square pixel of the same area.
    pub fn square_pixel_um(&self) -> Option<f64> {
        self.detector.pixel_um.map(|Pair([x, y])| (x * y).sqrt())
    }

    /// The lenslets' nominal pitch in such pixels.
    pub fn nominal_pitch_px(&self) -> Option<f64> {
        Some(self.lenslets.pitch_um? / self.square_pixel_um()?)
    }

    /// One standard deviation of the nominal pitch, as a share of it.
    pub fn pitch_error(&self) -> f64 {
        self.lenslets.pitch_error.unwrap_or(USUAL_PITCH_ERROR)
    }

    pub(crate) fn camera_facts(&self) -> CameraFacts {
        let DetectorFacts { read_noise_e, gain_e_per_adu, saturation_adu, .. } = self.detector;
        // A measured read noise holds that day's sky, and a measured clipping level may be a chance.
        let measured = self.reference.as_ref().map(|reference| reference.measured).unwrap_or_default();
        CameraFacts {
            read_noise_e: edited(read_noise_e, measured.read_noise_e),
            gain_e_per_adu,
            saturation_adu: edited(saturation_adu, measured.saturation_adu),
        }
    }

    pub(crate) fn grid_hints(&self) -> Hints {
        let pixel_um = self.detector.pixel_um.map(|pair| pair.0);
        let stored = self.reference.as_ref().map(|reference| reference.lattice);
        let nominal_px = pixel_um.zip(self.lenslets.pitch_um).map(|([x, y], pitch)| 0.5 * (pitch / x + pitch / y));
        Hints {
            pixel_aspect: pixel_um.map(|[x, y]| x / y).or(stored.map(|lattice| lattice.pixel_aspect)),
            pitch_px: stored.map(|lattice| lattice.pitch_px()).or(nominal_px),
        }
    }

    /// The pupil's keys that the user set: those that differ from what the calibration measured.
    pub(crate) fn chosen_pupil(&self) -> PupilFacts {
        let measured = self.reference.as_ref().map_or_else(PupilFacts::default, |reference| reference.measured.pupil);
        PupilFacts {
            diameter_mm: edited(self.pupil.diameter_mm, measured.diameter_mm),
            diameter_px: edited(self.pupil.diameter_px, measured.diameter_px),
            center_px: edited(self.pupil.center_px, measured.center_px),
            obscuration: edited(self.pupil.obscuration, measured.obscuration),
        }
    }

    /// The same file, with the keys that the user left open filled in from its calibration.
    pub fn completed(&self) -> Self {
        let mut file = self.clone();
        let Some(measured) = self.reference.as_ref().map(|reference| reference.measured) else { return file };
        let Self { detector, lenslets, pupil, .. } = &mut file;
        detector.read_noise_e = detector.read_noise_e.or(measured.read_noise_e);
        detector.gain_e_per_adu = detector.gain_e_per_adu.or(measured.gain_e_per_adu);
        detector.saturation_adu = detector.saturation_adu.or(measured.saturation_adu);
        lenslets.pitch_um = lenslets.pitch_um.or(measured.pitch_um);
        if pupil.diameter_mm.is_none() && pupil.diameter_px.is_none() {
            (pupil.diameter_mm, pupil.diameter_px) = (measured.pupil.diameter_mm, measured.pupil.diameter_px);
        }
        pupil.center_px = pupil.center_px.or(measured.pupil.center_px);
        pupil.obscuration = pupil.obscuration.or(measured.pupil.obscuration);
        file
    }

    /// The same file without its calibration, and without the keys that this filled in.
    pub(crate) fn given(&self) -> Self {
        let CameraFacts { read_noise_e, saturation_adu, .. } = self.camera_facts();
        let detector = DetectorFacts { read_noise_e, saturation_adu, ..self.detector };
        Self { detector, pupil: self.chosen_pupil(), spots: None, reference: None, ..*self }
    }
}

/// `value`, unless it is still what a calibration measured.
fn edited<T: PartialEq>(value: Option<T>, measured: Option<T>) -> Option<T> {
    if value == measured { None } else { value }
}

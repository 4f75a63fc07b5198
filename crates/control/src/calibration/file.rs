//! The calibration file: FITS, with a named image for each array, and the rest as JSON in `FACTS`.

use std::ops::Range;
use std::path::{Path, PathBuf};

use ndarray::ArrayView1;
use strehl_formats::{ArrayFile, Cause, FitsWriter, Header};

use super::{Facts, LoopCalibration};
use crate::arrays::{read_mask, read_table, sites};
use crate::config::{LoopFile, Sensor};
use crate::error::{ControlError, Result, require};
use crate::mirror::Mirror;
use crate::sensor::PixelMaps;

pub(super) const VERSION: u32 = 1;

impl LoopCalibration {
    /// Writes it, whole or not at all.
    pub fn write(&self, path: &Path) -> Result<()> {
        let described = |name, axes| Header::named(name).card("AXES", axes, "slowest first");
        let primary = described("MATRIX", "command, slope")
            .card("FORMAT", "strehl loop calibration", "")
            .card("VERSION", VERSION as i32, "")
            .card("LAW", "c = (1 - leak) c - gain MATRIX (s - REFERENCE)", "")
            .card("SLOPES", "by sensor: every x, then every y", "")
            .card("DELAY", self.facts.delay_frames, "frames");
        let mut writer = FitsWriter::create(path)?;
        writer.write_image(self.matrix.view(), &primary)?;
        writer.write_image(ArrayView1::from(&self.reference), &described("REFERENCE", "slope"))?;
        writer.write_image(self.interaction.view(), &described("INTERACTION", "slope, command"))?;
        writer.write_image(self.modes.view(), &described("MODES", "command, mode"))?;
        for (sensor, maps) in self.maps.iter().enumerate() {
            for (map, name) in maps.0.iter().zip(PixelMaps::NAMES) {
                map.iter()
                    .try_for_each(|map| writer.write_image(map.view(), &Header::named(&format!("{name}{sensor}"))))?;
            }
        }
        let facts = serde_json::to_vec(&self.facts).expect("plain data");
        writer.write_image(ArrayView1::from(&facts), &Header::named("FACTS").card("CONTENT", "JSON", ""))?;
        Ok(writer.commit()?)
    }
}

/// A calibration file that suits a loop. Its large arrays are read only as they are needed.
pub(crate) struct StoredCalibration {
    pub path: PathBuf,
    pub facts: Facts,
}

impl StoredCalibration {
    pub fn open(path: &Path, file: &LoopFile) -> Result<Self> {
        let shown = path.display();
        let damaged = |error| {
            ControlError::input(
                format_args!("{shown}: the calibration is damaged: {error}"),
                "copy or measure it again",
            )
        };
        let text = ArrayFile::open(path, Some("FACTS")).map_err(|error| match error.cause {
            Cause::NoNumbers(_) => ControlError::input(
                format_args!("{shown}: this is not a loop's calibration"),
                "make one with `strehl loop calibrate`, or give a matrix of your own as `matrix`",
            ),
            _ => error.into(),
        });
        let text = Vec::from_iter(text?.read()?.into_iter().map(|byte| byte as u8));
        let json: serde_json::Value = serde_json::from_slice(&text).map_err(damaged)?;
        let version = &json["version"];
        require!(
            *version == VERSION,
            "{shown}: this calibration is of version {version}",
            "use a strehl that is as new"
        );
        let facts: Facts = serde_json::from_value(json).map_err(damaged)?;
        let (theirs, ours) = (&facts.mirrors, mirror_facts(&Mirror::all(file)?));
        let cure = "calibrate this loop anew";
        require!(*theirs == ours, "{shown}: its mirrors' actuators and units are {theirs:?}, not {ours:?}", "{cure}");
        let is_same_kind = facts.sensors.iter().map(|model| model.kind()).eq(file.sensors.iter().map(|keys| keys.kind));
        require!(is_same_kind, "{shown}: it is for another number or kind of sensors", "{cure}");
        facts.sensors.iter().try_for_each(|model| model.check().map_err(|error| error.of(&shown)))?;
        let earlier = LoopFile::parse(&facts.loop_file).unwrap_or_default().sensors;
        for (number, (keys, model)) in file.sensors.iter().zip(&facts.sensors).enumerate() {
            let mask = keys.mask.as_ref().map(|mask| read_mask(&file.folder.join(mask))).transpose()?;
            let pairs = |keys: &Sensor| [keys.subapertures, keys.pitch_px, keys.center_px];
            let mut both = earlier.get(number).into_iter().flat_map(pairs).zip(pairs(keys));
            require!(
                mask.is_none_or(|mask| sites(&mask) == model.sites)
                    && keys.lit_subapertures.is_none_or(|lit| lit == model.sites.len())
                    && both.all(|(then, now)| now.is_none() || now == then),
                "{shown}: sensor {number} had another `mask`, `subapertures`, `pitch_px` or `center_px` when it was made",
                "{cure}, or remove that key",
            );
        }
        Ok(Self { path: path.to_owned(), facts })
    }

    pub fn maps(&self, sensors: Range<usize>) -> Result<Vec<PixelMaps>> {
        let read = |sensor: usize, name: &str| match read_table(&self.path, Some(&format!("{name}{sensor}"))) {
            Err(ControlError::File(error)) if matches!(error.cause, Cause::NoNumbers(_)) => Ok(None),
            result => result.map(Some),
        };
        let [dark, flat, bad] = PixelMaps::NAMES;
        sensors.map(|sensor| Ok(PixelMaps([read(sensor, dark)?, read(sensor, flat)?, read(sensor, bad)?]))).collect()
    }
}

pub(super) fn mirror_facts(mirrors: &[Mirror]) -> Vec<(usize, String)> {
    mirrors.iter().map(|mirror| (mirror.flat.len(), mirror.unit.clone())).collect()
}

//! A recording as an AOT file, with a CSV file beside it for each frame's state, law and latency.

use std::io::Write;
use std::path::{Path, PathBuf};

use ndarray::{Array1, Array2};
use strehl_formats::{AtomicFile, Error, FitsWriter, Header};
use strehl_simulate::telescope::SensorKind;

use super::schema::{Cell, Entry, write_tables};
use super::spool::Rows;
use super::{Description, MARK_WORDS, Mark, MirrorFacts, SensorFacts};
use crate::State;

pub(super) fn write(description: &Description, rows: &mut Rows, [fits, csv]: [PathBuf; 2]) -> Result<(), Error> {
    let (Description { sensors, mirrors, .. }, frames) = (description, rows.len);
    let times = write_frames(rows, &csv)?;
    let mode = match (sensors.len(), mirrors.len()) {
        (1, _) => "SCAO",
        (_, 1) => "GLAO",
        _ => "MCAO",
    };
    let mut writer = FitsWriter::create(fits)?;
    let primary = Header::new().card("AOT-VERS", "2.0.0", "").card("TIMESYS", "UTC", "").card("AO-MODE", mode, "");
    writer.write_rows(&[], &primary, |_| Ok(()))?;
    write_tables(&mut writer, &entries(description, times))?;
    let named = |name: String, unit: &str| {
        if unit.is_empty() { Header::named(&name) } else { Header::named(&name).card("BUNIT", unit, "") }
    };
    let series = |name, unit| named(name, unit).card("TIME_UID", "ROWREF<TIME>", "");
    let mut end = MARK_WORDS;
    for (number, SensorFacts { kind, subapertures, sites }) in sensors.iter().enumerate() {
        let (words, unit) = (end..end + 2 * subapertures, if *kind == SensorKind::Pyramid { "" } else { "pix" });
        end = words.end;
        writer.write_rows(&[frames, 2, *subapertures], &series(format!("SLOPES{number}"), unit), rows.reader(words))?;
        if let Some(last) = sites.iter().flatten().max() {
            let mut mask = Array2::from_elem([*last as usize + 1; 2], -1);
            (0..).zip(sites).for_each(|(index, &[x, y])| mask[[y as usize, x as usize]] = index);
            writer.write_image::<i32, _>(mask.view(), &named(format!("MASK{number}"), ""))?;
        }
    }
    for (number, MirrorFacts { unit, metres_per_unit, flat, .. }) in mirrors.iter().enumerate() {
        let (scale, unit) = metres_per_unit.map_or((1.0, unit.as_str()), |metres| (metres as f32, "m"));
        let mut read = rows.reader(end..end + flat.len());
        end += flat.len();
        let scaled =
            |commands: &mut [f32]| read(commands).map(|()| commands.iter_mut().for_each(|command| *command *= scale));
        writer.write_rows(&[frames, flat.len()], &series(format!("COMMANDS{number}"), unit), scaled)?;
        writer.write_image((Array1::from(flat.clone()) * scale).view(), &named(format!("FLAT{number}"), unit))?;
    }
    writer.commit()
}

struct Times {
    stamps_s: Vec<f64>,
    numbers: Vec<f64>,
    was_closed: bool,
}

fn write_frames(rows: &mut Rows, path: &Path) -> Result<Times, Error> {
    let (mut file, frames, mut words) = (AtomicFile::create(path)?, rows.len, [0.0; MARK_WORDS]);
    let mut times =
        Times { stamps_s: Vec::with_capacity(frames), numbers: Vec::with_capacity(frames), was_closed: false };
    let mut read = rows.reader(0..MARK_WORDS);
    writeln!(file, "frame,number,time_ns,state,latency_us,gain,leak,flux").map_err(|error| file.error(error))?;
    for frame in 0..frames {
        read(&mut words)?;
        let Mark { stamp_ns, number, state, latency_us, gain, leak, flux } = bytemuck::cast(words);
        let (state, name) = (State::numbered(state), State::numbered(state).name());
        writeln!(file, "{frame},{number},{stamp_ns},{name},{latency_us:.2},{gain},{leak},{flux:.4}")
            .map_err(|error| file.error(error))?;
        times.stamps_s.push(1e-9 * stamp_ns as f64);
        times.numbers.push(number.into());
        times.was_closed |= state == State::Closed;
    }
    file.commit()?;
    Ok(times)
}

/// AOT's loop joins one sensor to one mirror, so there is one for each pair.
fn entries(description: &Description, Times { stamps_s, numbers, was_closed }: Times) -> Vec<Entry> {
    let count = |count: usize| Cell::Number(count as f64);
    let rate_hz = (stamps_s.len() - 1) as f64 / (stamps_s[stamps_s.len() - 1] - stamps_s[0]);
    let mut entries = vec![
        Entry::new("TIME", &["TIME"])
            .cell("TIMESTAMPS", Cell::List(stamps_s))
            .cell("FRAME_NUMBERS", Cell::List(numbers)),
        Entry::new("TELESCOPE", &["TELESCOPES"]).text("TYPE", "Main Telescope").text("SEGMENT_TYPE", "Monolithic"),
    ];
    for (number, sensor) in description.sensors.iter().enumerate() {
        let (kind, table) = match sensor.kind {
            SensorKind::ShackHartmann => ("Shack-Hartmann", "WAVEFRONT_SENSORS_SHACK_HARTMANN"),
            SensorKind::Pyramid => ("Pyramid", "WAVEFRONT_SENSORS_PYRAMID"),
        };
        let entry = Entry::new(&format!("SENSOR{number}"), &["WAVEFRONT_SENSORS", table])
            .text("TYPE", kind)
            .row("SOURCE_UID", &format!("SOURCE{number}"))
            .cell("DIMENSIONS", count(2))
            .cell("N_VALID_SUBAPERTURES", count(sensor.subapertures))
            .cell("N_SIDES", count(4))
            .text("CENTROIDING_ALGORITHM", "Weighted least-squares fit")
            .image("MEASUREMENTS", &format!("SLOPES{number}"));
        entries.push(if sensor.sites.is_empty() {
            entry
        } else {
            entry.image("SUBAPERTURE_MASK", &format!("MASK{number}"))
        });
        entries.push(Entry::new(&format!("SOURCE{number}"), &["SOURCES"]).text("TYPE", "Natural Guide Star"));
    }
    for (number, mirror) in description.mirrors.iter().enumerate() {
        let entry = Entry::new(&format!("MIRROR{number}"), &["WAVEFRONT_CORRECTORS", "WAVEFRONT_CORRECTORS_DM"]);
        entries.push(
            entry
                .text("TYPE", "Deformable Mirror")
                .row("TELESCOPE_UID", "TELESCOPE")
                .cell("N_VALID_ACTUATORS", count(mirror.flat.len())),
        );
        entries.extend((0..description.sensors.len()).map(|sensor| {
            Entry::new(&format!("LOOP{sensor}_{number}"), &["LOOPS", "LOOPS_CONTROL"])
                .text("TYPE", "Control Loop")
                .row("INPUT_SENSOR_UID", &format!("SENSOR{sensor}"))
                .row("COMMANDED_UID", &format!("MIRROR{number}"))
                .row("TIME_UID", "TIME")
                .text("STATUS", if was_closed { "Closed" } else { "Open" })
                .image("COMMANDS", &format!("COMMANDS{number}"))
                .image("REF_COMMANDS", &format!("FLAT{number}"))
                .cell("FRAMERATE", Cell::Number(rate_hz))
                .cell("DELAY", Cell::Number(description.delay_frames.unwrap_or(f64::NAN)))
        }));
    }
    entries
}

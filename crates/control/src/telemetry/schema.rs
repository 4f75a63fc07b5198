//! The tables of the AOT standard, version 2.0.0.

use strehl_formats::{Column, Error, FitsWriter};

/// AOT's integer for "unknown".
const NULL: i64 = -32_768;

/// Each table's columns, as `NAME` for text or `NAME:type:unit`. The types are integer, real and list.
const TABLES: [(&str, &str); 14] = [
    ("TIME", "UID TIMESTAMPS:l:s FRAME_NUMBERS:l:count"),
    (
        "ATMOSPHERIC_PARAMETERS",
        "UID WAVELENGTH:r:m TIME_UID R0:l:m SEEING:l:arcsec TAU0:l:s THETA0:l:rad LAYERS_REL_WEIGHT LAYERS_HEIGHT \
         LAYERS_LO LAYERS_WIND_SPEED LAYERS_WIND_DIRECTION TRANSFORMATION_MATRIX",
    ),
    ("ABERRATIONS", "UID MODES COEFFICIENTS X_OFFSETS:l:rad Y_OFFSETS:l:rad"),
    (
        "TELESCOPES",
        "UID TYPE LATITUDE:r:deg LONGITUDE:r:deg ELEVATION:r:deg AZIMUTH:r:deg PARALLACTIC:r:deg PUPIL_MASK \
         PUPIL_ANGLE:r:rad ENCLOSING_D:r:m INSCRIBED_D:r:m OBSTRUCTION_D:r:m SEGMENT_TYPE SEGMENT_SIZE:r:m \
         SEGMENTS_X:l:m SEGMENTS_Y:l:m TRANSFORMATION_MATRIX ABERRATION_UID",
    ),
    (
        "SOURCES",
        "UID TYPE RIGHT_ASCENSION:r:deg DECLINATION:r:deg ELEVATION_OFFSET:r:deg AZIMUTH_OFFSET:r:deg FWHM:r:rad",
    ),
    (
        "DETECTORS",
        "UID TYPE SAMPLING_TECHNIQUE SHUTTER_TYPE FLAT_FIELD READOUT_NOISE:r:electron*s^-1*pix^-1 PIXEL_INTENSITIES \
         FIELD_CENTRE_X:r:pix FIELD_CENTRE_Y:r:pix INTEGRATION_TIME:r:s COADDS:i:count DARK WEIGHT_MAP \
         QUANTUM_EFFICIENCY:r: PIXEL_SCALE:r:rad*pix^-1 BINNING:i:count BANDWIDTH:r:m TRANSMISSION_WAVELENGTH:l:m \
         TRANSMISSION:l: SKY_BACKGROUND GAIN:r:electron EXCESS_NOISE:r:electron FILTER BAD_PIXEL_MAP \
         DYNAMIC_RANGE:r:dB READOUT_RATE:r:pix*s^-1 FRAME_RATE:r:frame*s^-1 TRANSFORMATION_MATRIX",
    ),
    ("SCORING_CAMERAS", "UID PUPIL_MASK WAVELENGTH:r:m TRANSFORMATION_MATRIX DETECTOR_UID ABERRATION_UID"),
    (
        "WAVEFRONT_SENSORS",
        "UID TYPE SOURCE_UID DIMENSIONS:i:count N_VALID_SUBAPERTURES:i:count MEASUREMENTS REF_MEASUREMENTS \
         SUBAPERTURE_MASK MASK_X_OFFSETS:l:pix MASK_Y_OFFSETS:l:pix SUBAPERTURE_SIZE:r:pix SUBAPERTURE_INTENSITIES \
         WAVELENGTH:r:m OPTICAL_GAIN TRANSFORMATION_MATRIX DETECTOR_UID ABERRATION_UID NCPA_UID",
    ),
    ("WAVEFRONT_SENSORS_SHACK_HARTMANN", "UID CENTROIDING_ALGORITHM CENTROID_GAINS SPOT_FWHM"),
    ("WAVEFRONT_SENSORS_PYRAMID", "UID N_SIDES:i:count MODULATION:r:m"),
    (
        "WAVEFRONT_CORRECTORS",
        "UID TYPE TELESCOPE_UID N_VALID_ACTUATORS:i:count PUPIL_MASK TFZ_NUM:l: TFZ_DEN:l: TRANSFORMATION_MATRIX \
         ABERRATION_UID",
    ),
    ("WAVEFRONT_CORRECTORS_DM", "UID ACTUATORS_X:l:m ACTUATORS_Y:l:m INFLUENCE_FUNCTION STROKE:r:m"),
    (
        "LOOPS",
        "UID TYPE COMMANDED_UID TIME_UID STATUS COMMANDS REF_COMMANDS FRAMERATE:r:Hz DELAY:r:frame TIME_FILTER_NUM \
         TIME_FILTER_DEN",
    ),
    (
        "LOOPS_CONTROL",
        "UID INPUT_SENSOR_UID MODES MODAL_COEFFICIENTS CONTROL_MATRIX MEASUREMENTS_TO_MODES MODES_TO_COMMANDS \
         INTERACTION_MATRIX COMMANDS_TO_MODES MODES_TO_MEASUREMENTS RESIDUAL_COMMANDS",
    ),
];

pub(super) enum Cell {
    Text(String),
    Number(f64),
    List(Vec<f64>),
}

/// One thing of the system: a row, with the same cells, in each of the tables that it names.
pub(super) struct Entry {
    tables: Vec<&'static str>,
    cells: Vec<(&'static str, Cell)>,
}

impl Entry {
    pub fn new(uid: &str, tables: &[&'static str]) -> Self {
        Self { tables: tables.to_vec(), cells: Vec::new() }.text("UID", uid)
    }

    pub fn cell(mut self, name: &'static str, cell: Cell) -> Self {
        self.cells.push((name, cell));
        self
    }

    pub fn text(self, name: &'static str, text: impl Into<String>) -> Self {
        self.cell(name, Cell::Text(text.into()))
    }

    /// Points to another entry.
    pub fn row(self, name: &'static str, uid: &str) -> Self {
        self.text(name, format!("ROWREF<{uid}>"))
    }

    /// Points to an image of the file.
    pub fn image(self, name: &'static str, extension: &str) -> Self {
        self.text(name, format!("INTREF<{extension}>"))
    }
}

/// Writes every table, with what `entries` do not give left unknown.
pub(super) fn write_tables(writer: &mut FitsWriter, entries: &[Entry]) -> Result<(), Error> {
    for (table, columns) in TABLES {
        let rows = Vec::from_iter(entries.iter().filter(|entry| entry.tables.contains(&table)));
        let column = |column: &'static str| {
            let mut words = column.split(':');
            let [name, kind, unit] = [(); 3].map(|()| words.next().unwrap_or(""));
            let cells = rows.iter().map(|row| row.cells.iter().find(|cell| cell.0 == name).map(|cell| &cell.1));
            let number = |cell: Option<&Cell>| if let Some(&Cell::Number(number)) = cell { Some(number) } else { None };
            let values = match kind {
                "i" => Column::Integers(cells.map(|cell| number(cell).map_or(NULL, |number| number as i64)).collect()),
                "r" => Column::Reals(cells.map(|cell| number(cell).unwrap_or(f64::NAN)).collect()),
                "l" => Column::Lists(
                    cells
                        .map(|cell| if let Some(Cell::List(list)) = cell { list.clone() } else { Vec::new() })
                        .collect(),
                ),
                _ => Column::Text(
                    cells
                        .map(|cell| if let Some(Cell::Text(text)) = cell { text.clone() } else { String::new() })
                        .collect(),
                ),
            };
            (name, unit, values)
        };
        // A table of one type's own columns is left out when there is nothing of that type.
        if !(rows.is_empty() && table.starts_with("WAVEFRONT_SENSORS_")) {
            writer.write_table(&format!("AOT_{table}"), &Vec::from_iter(columns.split_whitespace().map(column)))?;
        }
    }
    Ok(())
}

//! The result files. They grow under hidden names, and appear only when the whole job is done.

use std::io::Write;
use std::path::{Path, PathBuf};

use ndarray::Array2;
use strehl_formats::{AtomicFile, FitsCube, FitsWriter, Header, prepare_folder, write_atomic};
use strehl_wavefront::analysis::Analyzer;

use super::Outcome;
use super::flush::Flusher;
use super::overview::{axes, basis, removed};
use super::rows::{Rows, SPOTS_HEADER, zernike_header};
use crate::Error;

const SPOTS: &str = "spots.csv";
const ZERNIKE: &str = "zernike.csv";
const WAVEFRONT: &str = "wavefront.fits";
const REPORT: &str = "report.html";

pub(super) struct Files {
    folder: PathBuf,
    spots: AtomicFile,
    /// For the spots, which are most of a long series' output.
    flusher: Flusher,
    zernike: AtomicFile,
    maps: Maps,
    map_size: usize,
    /// Frames that are still to be written.
    waiting: Vec<Rows>,
}

enum Maps {
    One(FitsWriter),
    Many(FitsCube<f32>),
}

impl Files {
    /// Starts the files for `frames` frames, unless one would replace an input.
    pub fn create(
        folder: &Path,
        inputs: &[PathBuf],
        analyzer: &Analyzer,
        frames: usize,
        fine_maps: Option<usize>,
    ) -> Result<Self, Error> {
        prepare_folder(folder, &[SPOTS, ZERNIKE, WAVEFRONT, REPORT], inputs)?;
        let table = |name: &str, header: &str| {
            let mut file = AtomicFile::create(folder.join(name))?;
            append(&mut file, header.as_bytes()).map(|()| file)
        };
        let map_size = fine_maps.unwrap_or(analyzer.reconstructor().coarse_map_size());
        let fits = FitsWriter::create(folder.join(WAVEFRONT))?;
        Ok(Self {
            folder: folder.to_owned(),
            spots: table(SPOTS, SPOTS_HEADER)?,
            flusher: Flusher::default(),
            zernike: table(ZERNIKE, &zernike_header(analyzer.options().order))?,
            maps: match frames {
                1 => Maps::One(fits),
                _ => Maps::Many(fits.begin_cube((map_size, map_size), &map_header(Header::new(), analyzer, map_size))?),
            },
            map_size,
            waiting: Vec::new(),
        })
    }

    /// Queues the next frame.
    pub fn push(&mut self, rows: Rows) {
        self.waiting.push(rows);
    }

    /// Writes the queued frames on another thread while `work` runs, so that neither waits for the other.
    pub fn write_during<T>(&mut self, work: impl FnOnce() -> T) -> Result<T, Error> {
        if self.waiting.is_empty() {
            return Ok(work());
        }
        std::thread::scope(|scope| {
            let (writer, result) = (scope.spawn(|| self.write_waiting()), work());
            writer.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic)).map(|()| result)
        })
    }

    fn write_waiting(&mut self) -> Result<(), Error> {
        std::mem::take(&mut self.waiting).into_iter().try_for_each(|rows| self.write(rows))
    }

    fn write(&mut self, rows: Rows) -> Result<(), Error> {
        append(&mut self.spots, &rows.spots)?;
        self.flusher.note(&self.spots, rows.spots.len()).map_err(|error| self.spots.error(error))?;
        append(&mut self.zernike, &rows.zernike)?;
        if let Maps::Many(cube) = &mut self.maps {
            cube.push(rows.map.unwrap_or_else(|| Array2::from_elem((self.map_size, self.map_size), f32::NAN)).view())?;
        }
        Ok(())
    }

    pub fn commit(mut self, outcome: &Outcome) -> Result<(), Error> {
        self.write_waiting()?;
        self.flusher.wait().map_err(|error| self.spots.error(error))?;
        let (analyzer, map) = (&outcome.analyzer, outcome.map());
        let (mut fits, header) = match self.maps {
            Maps::One(fits) => (fits, Header::new()),
            Maps::Many(cube) => (cube.finish()?, Header::named("MEAN")),
        };
        fits.write_image(map.to_masked().view(), &map_header(header, analyzer, map.size()))?;
        let image = outcome.image(&map);
        if let Some((psf, mtf)) = &image {
            let header = with_axes(Header::named("PSF"), (psf.intensity.ncols() / 2 + 1) as f64, psf.step, "lambda/D");
            fits.write_image(psf.intensity.view(), &header.card("BUNIT", "", "share of the unaberrated peak"))?;
            let [[x, y], [limit_x, limit_y]] = [&mtf.modulation, &mtf.diffraction_limit];
            let cuts = [&mtf.frequency, x, y, limit_x, limit_y];
            let header = Header::named("MTF").card("ROWS", "frequency x y limit_x limit_y", "frequency in D/lambda");
            fits.write_image(
                Array2::from_shape_fn((cuts.len(), x.len()), |(row, column)| cuts[row][column]).view(),
                &header,
            )?;
        }
        let page = outcome.page(&map, image.as_ref()).to_html();
        fits.commit()?;
        self.spots.commit()?;
        self.zernike.commit()?;
        Ok(write_atomic(self.folder.join(REPORT), page)?)
    }
}

fn append(file: &mut AtomicFile, bytes: &[u8]) -> Result<(), Error> {
    file.write_all(bytes).map_err(|error| file.error(error).into())
}

fn map_header(header: Header, analyzer: &Analyzer, size: usize) -> Header {
    let pupil = analyzer.geometry().pupil;
    let (diameter, unit) = pupil.diameter_mm.map_or((pupil.diameter_px, "pixel"), |diameter| (diameter, "mm"));
    with_axes(header, 0.5 * (size + 1) as f64, diameter / size as f64, unit)
        .card("BUNIT", analyzer.scale().unit.name(), "optical path; NaN outside the lit pupil")
        .card("REMOVED", removed(analyzer).as_str(), "")
        .card("AXES", axes(analyzer.options()).as_str(), "")
        .card("BASIS", basis(analyzer).as_str(), "of zernike.csv")
        .card("PUPILX", pupil.center_px[0], "pupil centre in the frames, from 0")
        .card("PUPILY", pupil.center_px[1], "pupil centre in the frames, from 0")
        .card("PUPILD", diameter, &format!("[{unit}] pupil diameter at the lenslets"))
        .card("OBSCUR", pupil.obscuration, "inner / outer diameter")
}

/// Linear coordinates on both axes, with zero at FITS pixel `centre`.
fn with_axes(header: Header, centre: f64, step: f64, unit: &str) -> Header {
    [(1, "X"), (2, "Y")].into_iter().fold(header, |header, (axis, name)| {
        header
            .card(&format!("CTYPE{axis}"), name, "")
            .card(&format!("CRPIX{axis}"), centre, "")
            .card(&format!("CRVAL{axis}"), 0.0, "")
            .card(&format!("CDELT{axis}"), step, "")
            .card(&format!("CUNIT{axis}"), unit, "")
    })
}

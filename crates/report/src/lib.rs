//! Plots as SVG, and self-contained HTML pages that hold them. Neither needs a script or an outside file,
//! and every string given is written as text, never as markup.
//!
//! ```
//! use strehl_report::{Axis, Figure, Page, Plot, Series};
//!
//! let spectrum = (1..100).map(|hertz| [f64::from(hertz), f64::from(hertz).powi(-2)]);
//! let plot = Plot::new(Axis::log("frequency (Hz)"), Axis::log("power")).with(Series::line("tilt", spectrum));
//! assert!(plot.to_svg().starts_with("<svg"));
//!
//! let mut page = Page::new("Bench run", "100 frames");
//! page.card("RMS", "12.5", "nm").section("Spectra").figure("Tilt", "Mean removed.", &plot);
//! assert!(page.to_html().contains("12.5"));
//! ```
//!
//! No data makes a figure fail: NaN and infinite values are left out, and empty or constant data get a
//! range of their own. Large rasters are reduced and long lines thinned, so a page stays small.

mod axis;
mod bars;
mod canvas;
mod colors;
mod legend;
pub mod live;
mod overlay;
mod page;
mod path;
mod plot;
mod raster;
mod table;
mod text;

pub use axis::Axis;
pub use bars::{Bar, Bars};
pub use canvas::Figure;
pub use colors::{Color, ColorMap};
pub use page::Page;
pub use path::Mark;
pub use plot::{Plot, Series};
pub use raster::{Raster, Stretch};
pub use table::Table;

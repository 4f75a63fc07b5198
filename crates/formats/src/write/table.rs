//! FITS binary tables.

use super::fits::{FitsWriter, Header, printable};
use crate::Error;

/// A table's column: a value for each row.
#[derive(Clone, Debug)]
pub enum Column {
    /// Text. Characters that FITS forbids become `?`.
    Text(Vec<String>),
    /// Whole numbers.
    Integers(Vec<i64>),
    /// Real numbers.
    Reals(Vec<f64>),
    /// A list of real numbers of any length in each row.
    Lists(Vec<Vec<f64>>),
}

impl Column {
    /// The `TFORM` code, and each row's bytes. Lists go to the `heap`.
    fn encode(&self, heap: &mut Vec<u8>) -> (String, Vec<Vec<u8>>) {
        match self {
            Self::Text(texts) => {
                let width = texts.iter().map(|text| text.chars().count()).fold(1, usize::max);
                (
                    format!("{width}A"),
                    texts.iter().map(|text| format!("{:\0<width$}", printable(text)).into()).collect(),
                )
            }
            Self::Integers(values) => ("K".into(), values.iter().map(|value| value.to_be_bytes().into()).collect()),
            Self::Reals(values) => ("D".into(), values.iter().map(|value| value.to_be_bytes().into()).collect()),
            Self::Lists(lists) => {
                let place = |list: &Vec<f64>| {
                    let descriptor = [list.len(), heap.len()].map(|number| (number as u64).to_be_bytes()).concat();
                    heap.extend(list.iter().flat_map(|value| value.to_be_bytes()));
                    descriptor
                };
                (format!("QD({})", lists.iter().map(Vec::len).fold(0, usize::max)), lists.iter().map(place).collect())
            }
        }
    }
}

impl FitsWriter {
    /// Adds a table of columns, each with its name and unit, after the primary image.
    ///
    /// Panics unless all have the same number of rows.
    #[track_caller]
    pub fn write_table(&mut self, name: &str, columns: &[(&str, &str, Column)]) -> Result<(), Error> {
        let mut heap = Vec::new();
        let encoded = Vec::from_iter(columns.iter().map(|(_, _, column)| column.encode(&mut heap)));
        let rows = encoded.first().map_or(0, |(_, cells)| cells.len());
        assert!(encoded.iter().all(|(_, cells)| cells.len() == rows), "a table's columns have one length");
        let width = |form: &str| match form {
            "K" | "D" => 8,
            _ => form.strip_suffix('A').and_then(|width| width.parse().ok()).unwrap_or(16),
        };
        let mut header = Header::new()
            .card("XTENSION", "BINTABLE", "")
            .card("BITPIX", 8, "")
            .card("NAXIS", 2, "")
            .card("NAXIS1", encoded.iter().map(|(form, _)| width(form)).sum::<usize>(), "")
            .card("NAXIS2", rows, "")
            .card("PCOUNT", heap.len(), "")
            .card("GCOUNT", 1, "")
            .card("TFIELDS", columns.len(), "");
        for (number, ((name, unit, _), (form, _))) in (1..).zip(columns.iter().zip(&encoded)) {
            header = header.card(&format!("TTYPE{number}"), *name, "").card(&format!("TFORM{number}"), &**form, "");
            if !unit.is_empty() {
                header = header.card(&format!("TUNIT{number}"), *unit, "");
            }
        }
        self.write_cards(&header.card("EXTNAME", name, ""))?;
        (0..rows).try_for_each(|row| encoded.iter().try_for_each(|(_, cells)| self.write(&cells[row])))?;
        self.write(&heap)?;
        self.pad()
    }
}

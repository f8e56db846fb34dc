//! Finds the header line, and in it the delimiter and the columns.

use std::io::BufRead;

use super::{Column, cell};
use crate::error::{Result, error};

const DELIMITERS: [u8; 4] = *b",;\t|";

/// How many lines of titles and notes may stand above the header.
const MAX_PREAMBLE: u64 = 100;

pub(super) struct Header {
    pub line: u64,
    pub delimiter: u8,
    /// The number of cells, up to the last that has a name.
    pub width: usize,
    /// Where each of the format's columns is.
    pub columns: Vec<Option<Found>>,
}

#[derive(Clone, Copy)]
pub(super) struct Found {
    pub position: usize,
    pub name: &'static str,
}

pub(super) fn dialect(delimiter: u8) -> csv::ReaderBuilder {
    let mut builder = csv::ReaderBuilder::new();
    builder.delimiter(delimiter).has_headers(false).flexible(true);
    builder
}

impl Header {
    /// Consumes lines up to and including the header.
    pub fn find(text: &mut impl BufRead, columns: &[Column]) -> Result<Self> {
        let required = || columns.iter().filter(|column| column.required);
        let mut nearest: Option<(u64, Vec<&str>)> = None;
        let mut is_blank = true;
        for line in 1..=MAX_PREAMBLE + 1 {
            let mut bytes = Vec::new();
            let read = text.read_until(b'\n', &mut bytes);
            if read.map_err(|cause| error!(InvalidData, "line {line}: {cause}"))? == 0 {
                break;
            }
            if line == 1 && bytes.trim_ascii() == b"tensormem plan" {
                return Err(error!(
                    InvalidData,
                    "it is a plan that a pool has saved, not a CSV file"
                ));
            }
            is_blank &= bytes.trim_ascii().is_empty();
            for delimiter in DELIMITERS {
                let cells = split(&bytes, delimiter);
                let missing = required().filter(|column| matches(column, &cells).next().is_none());
                let missing: Vec<_> = missing.map(|column| column.names[0]).collect();
                if missing.is_empty() {
                    return Self::new(line, delimiter, &cells, columns);
                }
                if missing.len() < nearest.as_ref().map_or(required().count(), |n| n.1.len()) {
                    nearest = Some((line, missing));
                }
            }
        }
        let expected = required().map(|column| column.names[0]).collect::<Vec<_>>().join(",");
        let cause = match nearest {
            Some((line, missing)) => {
                format!("line {line}: no column named {}", missing.join(" or "))
            }
            None if is_blank => "the file is empty".to_owned(),
            None => "line 1: no header".to_owned(),
        };
        Err(error!(InvalidData, "{cause}; expected the columns {expected}"))
    }

    fn new(line: u64, delimiter: u8, cells: &[String], columns: &[Column]) -> Result<Self> {
        let locate = |column| {
            let mut found = matches(column, cells);
            let first = found.next();
            if let (Some(a), Some(b)) = (first, found.next()) {
                let (a, b) = (a.name, b.name);
                return Err(error!(InvalidData, "line {line}: columns {a} and {b} mean the same"));
            }
            Ok(first)
        };
        let width = cells.iter().rposition(|name| !name.is_empty()).map_or(0, |last| last + 1);
        let columns = columns.iter().map(locate).collect::<Result<_>>()?;
        Ok(Self { line, delimiter, width, columns })
    }
}

fn matches<'a>(column: &'a Column, cells: &'a [String]) -> impl Iterator<Item = Found> + 'a {
    cells.iter().enumerate().filter_map(|(position, cell)| {
        column.names.iter().find(|&name| name == cell).map(|name| Found { position, name })
    })
}

/// The line's cells, spelled as column names are.
fn split(line: &[u8], delimiter: u8) -> Vec<String> {
    let record = dialect(delimiter).from_reader(line).into_byte_records().next();
    let record = record.and_then(|record| record.ok()).unwrap_or_default();
    record
        .iter()
        .map(|name| cell::text(name).trim().to_lowercase().replace([' ', '-'], "_"))
        .collect()
}

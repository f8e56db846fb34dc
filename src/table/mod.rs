//! Reads CSV as people and spreadsheets save it, a row at a time.
//!
//! The header is the first line that names every required column, in any order and letter case.
//! It also settles the delimiter. Every error names its line.

mod cell;
mod decode;
mod header;
#[cfg(test)]
mod tests;

use std::borrow::Cow;
use std::fmt;
use std::io::{BufReader, Read};

pub(crate) use cell::as_text;
use cell::parse_integer;
use decode::Decoder;
use header::Header;

use crate::error::{Error, Result, error};
use crate::units::ByteSize;

/// A column that a file format knows. Rows are indexed by position in the format's list of these.
#[derive(Clone, Copy)]
pub(crate) struct Column {
    /// Lower-case spellings, the usual one first.
    names: &'static [&'static str],
    required: bool,
}

impl Column {
    pub(crate) const fn required(names: &'static [&'static str]) -> Self {
        Self { names, required: true }
    }

    pub(crate) const fn optional(names: &'static [&'static str]) -> Self {
        Self { names, required: false }
    }
}

/// The rows of one file.
pub(crate) struct Reader<R> {
    records: csv::Reader<BufReader<Decoder<R>>>,
    record: csv::ByteRecord,
    header: Header,
}

impl<R: Read> Reader<R> {
    /// Reads up to the header. Columns that are not in `columns` are ignored.
    pub(crate) fn new(input: R, columns: &[Column]) -> Result<Self> {
        let mut text = BufReader::new(Decoder::new(input)?);
        let header = Header::find(&mut text, columns)?;
        let records = header::dialect(header.delimiter).from_reader(text);
        Ok(Self { records, record: csv::ByteRecord::new(), header })
    }

    /// The spelling under which the file has this column, if it has it.
    pub(crate) fn name_of(&self, column: usize) -> Option<&'static str> {
        self.header.columns[column].map(|found| found.name)
    }

    /// The next row that is neither blank nor a `#` comment.
    pub(crate) fn next_row(&mut self) -> Result<Option<Row<'_>>> {
        loop {
            let previous_end = self.header.line + self.records.position().line();
            self.records.get_mut().get_mut().start_row();
            match self.records.read_byte_record(&mut self.record) {
                Ok(true) if self.record_is_filler() => {}
                Ok(true) => break,
                Ok(false) => return Ok(None),
                Err(cause) => return Err(error!(InvalidData, "line {previous_end}: {cause}")),
            }
        }
        let last_line = self.header.line + self.records.position().line() - 1;
        let unterminated = self.records.get_ref().get_ref().is_unterminated();
        let row = Row { record: &self.record, header: &self.header, last_line, unterminated };
        // The decoder ends the text with a newline, so only an open quote makes a row reach past
        // it.
        if self.records.get_ref().get_ref().is_exhausted() {
            return Err(Row { last_line: last_line + 1, ..row }.error("a quote is never closed"));
        }
        if self.record.len() > self.header.width {
            row.refuse_extra_cells()?;
        }
        Ok(Some(row))
    }

    fn record_is_filler(&self) -> bool {
        let bytes = self.record.as_slice();
        bytes.trim_ascii_start().is_empty() || (self.record.len() == 1 && bytes[0] == b'#')
    }
}

/// One row. A column that the file or the row lacks reads as an empty cell.
pub(crate) struct Row<'a> {
    record: &'a csv::ByteRecord,
    header: &'a Header,
    last_line: u64,
    unterminated: bool,
}

impl<'a> Row<'a> {
    /// The line on which the row starts, from 1.
    pub(crate) fn line(&self) -> u64 {
        self.last_line - self.record.as_slice().iter().filter(|&&b| b == b'\n').count() as u64
    }

    /// An error about this row.
    pub(crate) fn error(&self, cause: impl fmt::Display) -> Error {
        error!(InvalidData, "line {}: {cause}", self.line())
    }

    /// The cell, without surrounding space.
    #[inline]
    pub(crate) fn bytes(&self, column: usize) -> &'a [u8] {
        let cell = self.header.columns[column].and_then(|found| self.record.get(found.position));
        cell.unwrap_or_default().trim_ascii()
    }

    /// Whether the file ends in or before this cell, with no line end to show that it is whole.
    pub(crate) fn may_be_cut(&self, column: usize) -> bool {
        let is_last = |found: header::Found| found.position + 1 >= self.record.len();
        self.unterminated && self.header.columns[column].is_some_and(is_last)
    }

    /// The cell as text, without the mark that [`as_text`] adds.
    pub(crate) fn text(&self, column: usize) -> Cow<'a, str> {
        cell::text(self.bytes(column))
    }

    /// A whole number of either sign.
    #[inline]
    pub(crate) fn integer(&self, column: usize) -> Result<i64> {
        cell::plain_digits(self.bytes(column)).map_or_else(|| self.spelled_integer(column), Ok)
    }

    /// A count of bytes below 2^63, which may carry a unit.
    #[inline]
    pub(crate) fn size(&self, column: usize) -> Result<u64> {
        match self.integer(column) {
            Ok(size) => u64::try_from(size).map_err(|_| self.bad_cell(column, "is negative")),
            Err(error) => self.text(column).parse().map(|ByteSize(size)| size).map_err(|_| error),
        }
    }

    /// Like [`Self::size`], but the cell may be empty.
    pub(crate) fn optional_size(&self, column: usize) -> Result<Option<u64>> {
        (!self.bytes(column).is_empty()).then(|| self.size(column)).transpose()
    }

    /// An error that quotes a cell: `line 3: size "abc" {complaint}`.
    #[cold]
    pub(crate) fn bad_cell(&self, column: usize, complaint: &str) -> Error {
        let name = self.header.columns[column].map_or("a column", |found| found.name);
        match self.text(column) {
            text if text.is_empty() => self.error(format_args!("{name} is empty")),
            text => self.error(format_args!("{name} {} {complaint}", cell::quote(&text))),
        }
    }

    #[cold]
    fn spelled_integer(&self, column: usize) -> Result<i64> {
        parse_integer(&self.text(column), self.header.delimiter == b',')
            .map_err(|complaint| self.bad_cell(column, complaint))
    }

    /// An unquoted delimiter, as in `1,024`, shifts cells, and must not pass for a smaller number.
    fn refuse_extra_cells(&self) -> Result<()> {
        let (cells, width) = (self.record.len(), self.header.width);
        if self.record.iter().skip(width).all(|cell| cell.trim_ascii().is_empty()) {
            return Ok(());
        }
        Err(self.error(format_args!("{cells} cells, but the header has {width}")))
    }
}

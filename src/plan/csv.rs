//! Buffers and plans as CSV, in minimalloc's format with two more columns for aliases.

use std::collections::HashMap;
use std::io::{self, Read, Write};

use super::{Alias, Buffer, Gap, MAX_BUFFERS};
use crate::error::{Result, error};
use crate::table::{self, Column, Reader, Row};

const ID: usize = 0;
const LOWER: usize = 1;
const UPPER: usize = 2;
const SIZE: usize = 3;
const ALIGNMENT: usize = 4;
const GAPS: usize = 5;
const HINT: usize = 6;
const ALIAS: usize = 7;
const ALIAS_OFFSET: usize = 8;
const OFFSET: usize = 9;

/// The columns before `offset`, which only a plan must have.
const COLUMNS: [Column; OFFSET] = [
    Column::required(&["id", "buffer", "buffer_id"]),
    Column::required(&["lower", "start", "begin"]),
    Column::required(&["upper", "end"]),
    Column::required(&["size"]),
    Column::optional(&["alignment", "align"]),
    Column::optional(&["gaps"]),
    Column::optional(&["hint"]),
    Column::optional(&["alias"]),
    Column::optional(&["alias_offset"]),
];

/// Reads buffers. One that has an `offset` is fixed there. Errors name the line.
pub fn read_buffers(input: impl Read) -> Result<Vec<Buffer>> {
    read(input, false)
}

/// Reads a plan: buffers, and the offset that each must have been given.
pub fn read_plan(input: impl Read) -> Result<(Vec<Buffer>, Vec<u64>)> {
    let mut buffers = read(input, true)?;
    let offsets = buffers.iter_mut().filter_map(|buffer| buffer.offset.take()).collect();
    Ok((buffers, offsets))
}

fn read(input: impl Read, is_plan: bool) -> Result<Vec<Buffer>> {
    let offset = if is_plan { Column::required } else { Column::optional }(&["offset"]);
    let mut reader = Reader::new(input, &[&COLUMNS[..], &[offset]].concat())?;
    let inclusive = reader.name_of(UPPER) == Some("end");
    let (mut buffers, mut lines, mut aliases) = (Vec::new(), Vec::new(), Vec::new());
    while let Some(row) = reader.next_row()? {
        if buffers.len() == MAX_BUFFERS {
            return Err(row.error(format_args!("more than {MAX_BUFFERS} buffers")));
        }
        let mut buffer = read_buffer(&row, inclusive)?;
        if is_plan {
            buffer.offset = Some(row.size(OFFSET)?);
        }
        match (row.text(ALIAS), row.optional_size(ALIAS_OFFSET)?.unwrap_or(0)) {
            (id, offset) if !id.is_empty() => {
                aliases.push((buffers.len(), id.into_owned(), offset))
            }
            (_, 0) => {}
            _ => return Err(row.bad_cell(ALIAS_OFFSET, "needs an alias")),
        }
        buffers.push(buffer);
        lines.push(row.line());
    }
    link_aliases(&mut buffers, &lines, aliases)?;
    Ok(buffers)
}

fn read_buffer(row: &Row, inclusive: bool) -> Result<Buffer> {
    let upper = row.integer(UPPER)?.checked_add(inclusive.into());
    let gap = |text| {
        let malformed = || row.bad_cell(GAPS, "is not a list like \"2-4 6-9@0:128\"");
        parse_gap(text, inclusive).ok_or_else(malformed)
    };
    let gaps = row.text(GAPS);
    let buffer = Buffer {
        id: row.text(ID).into_owned(),
        lower: row.integer(LOWER)?,
        upper: upper.ok_or_else(|| row.bad_cell(UPPER, "is too large"))?,
        size: row.size(SIZE)?,
        alignment: row.optional_size(ALIGNMENT)?.unwrap_or(0),
        offset: row.optional_size(OFFSET)?,
        // minimalloc writes -1 for no hint.
        hint: if row.bytes(HINT) == b"-1" { None } else { row.optional_size(HINT)? },
        alias: None,
        gaps: gaps.split_whitespace().map(gap).collect::<Result<_>>()?,
    };
    if buffer.id.is_empty() {
        return Err(row.bad_cell(ID, "is empty"));
    }
    buffer.validate().map_err(|cause| row.error(cause))?;
    Ok(buffer)
}

/// `a-b` or `a-b@low:high`. Times may be negative.
fn parse_gap(text: &str, inclusive: bool) -> Option<Gap> {
    let (times, window) = text.split_once('@').unwrap_or((text, "0:0"));
    let dash = 1 + times.get(1..)?.find('-')?;
    let end = times[dash + 1..].parse::<i64>().ok()?.checked_add(inclusive.into())?;
    let (low, high) = window.split_once(':')?;
    let window = low.parse().ok()?..high.parse().ok()?;
    Some(Gap { during: times[..dash].parse().ok()?..end, window })
}

/// Resolves each (buffer, id of the enclosing buffer, offset), and refuses a repeated id.
fn link_aliases(
    buffers: &mut [Buffer],
    lines: &[u64],
    aliases: Vec<(usize, String, u64)>,
) -> Result<()> {
    let mut indices = HashMap::with_capacity(buffers.len());
    for (index, Buffer { id, .. }) in buffers.iter().enumerate() {
        if let Some(first) = indices.insert(id.as_str(), index) {
            let (line, first) = (lines[index], lines[first]);
            return Err(error!(InvalidData, "line {line}: id {id:?} is already on line {first}"));
        }
    }
    let resolve = |(index, id, offset): (usize, String, u64)| match indices.get(id.as_str()) {
        Some(&of) => Ok((index, Alias { of, offset })),
        None => Err(error!(InvalidData, "line {}: alias {id:?} is no buffer's id", lines[index])),
    };
    for (index, alias) in aliases.into_iter().map(resolve).collect::<Result<Vec<_>>>()? {
        buffers[index].alias = Some(alias);
    }
    Ok(())
}

/// Writes a plan, with only those optional columns that it uses.
pub fn write_plan(output: impl Write, buffers: &[Buffer], offsets: &[u64]) -> io::Result<()> {
    let id = |index: usize| match buffers.get(index).map_or("", |buffer| &buffer.id) {
        "" => index.to_string(),
        id => table::as_text(id).into_owned(),
    };
    let aligned = buffers.iter().any(|buffer| buffer.alignment > 1);
    let gapped = buffers.iter().any(|buffer| !buffer.gaps.is_empty());
    let aliased = buffers.iter().any(|buffer| buffer.alias.is_some());
    let names =
        ["id", "lower", "upper", "size", "alignment", "gaps", "alias", "alias_offset", "offset"];
    let used = [true, true, true, true, aligned, gapped, aliased, aliased, true];
    let mut writer = ::csv::Writer::from_writer(output);
    let mut write_row = |cells: [String; 9]| {
        let cells = cells.iter().zip(used).filter_map(|(cell, used)| used.then_some(cell));
        writer.write_record(cells).map_err(|cause| match cause.into_kind() {
            ::csv::ErrorKind::Io(cause) => cause,
            other => io::Error::other(format!("{other:?}")),
        })
    };
    write_row(names.map(String::from))?;
    for (index, (buffer, offset)) in buffers.iter().zip(offsets).enumerate() {
        write_row([
            id(index),
            buffer.lower.to_string(),
            buffer.upper.to_string(),
            buffer.size.to_string(),
            buffer.alignment_or(1).to_string(),
            buffer.gaps.iter().map(format_gap).collect::<Vec<_>>().join(" "),
            buffer.alias.map(|alias| id(alias.of)).unwrap_or_default(),
            buffer.alias.map(|alias| alias.offset.to_string()).unwrap_or_default(),
            offset.to_string(),
        ])?;
    }
    writer.flush()
}

fn format_gap(Gap { during, window }: &Gap) -> String {
    let times = format!("{}-{}", during.start, during.end);
    if window.is_empty() { times } else { format!("{times}@{}:{}", window.start, window.end) }
}

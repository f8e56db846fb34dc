//! Input and output for every subcommand. The path `-` is the standard stream.

use std::fmt::Display;
use std::fs::{self, File};
use std::io::{self, BufWriter, Read, Write};
use std::os::unix::fs::MetadataExt;
use std::path::Path;

use tensormem::{Error, ErrorKind, Result};

use crate::atomic_file;

pub fn is_standard(path: &Path) -> bool {
    path == Path::new("-")
}

/// Opens an input for `parse`, and puts its name in front of any error.
pub fn read<T>(path: &Path, parse: impl FnOnce(Box<dyn Read>) -> Result<T>) -> Result<T> {
    if is_standard(path) {
        return parse(Box::new(io::stdin().lock())).map_err(|e| e.context("standard input"));
    }
    let file = File::open(path).map_err(|cause| Error::new(ErrorKind::System, cause.to_string()));
    file.and_then(|file| parse(Box::new(file))).map_err(|error| error.context(path.display()))
}

/// For an output that would not have all that the input has.
pub fn refuse_to_overwrite(input: &Path, output: &Path) -> Result<()> {
    let identity = |path: &Path| {
        let file = fs::metadata(path).ok().filter(|file| file.is_file() && !is_standard(path))?;
        Some((file.dev(), file.ino()))
    };
    if identity(input).is_some_and(|input| identity(output) == Some(input)) {
        let message = format!("{} is the input: choose another output", output.display());
        return Err(Error::new(ErrorKind::InvalidArgument, message));
    }
    Ok(())
}

/// Writes a file whole or not at all. A reader that closes standard output early is no error.
pub fn write(path: &Path, fill: impl FnOnce(&mut dyn Write) -> io::Result<()>) -> Result<()> {
    if !is_standard(path) {
        return atomic_file::write(path, fill);
    }
    let mut out = BufWriter::new(io::stdout().lock());
    match fill(&mut out).and_then(|()| out.flush()) {
        Err(cause) if cause.kind() != io::ErrorKind::BrokenPipe => {
            Err(Error::new(ErrorKind::System, format!("cannot write standard output: {cause}")))
        }
        _ => Ok(()),
    }
}

/// Prints a line on standard output. Unlike `println!`, it survives a closed pipe.
pub fn print(line: impl Display) -> Result<()> {
    write(Path::new("-"), |out| writeln!(out, "{line}"))
}

/// Prints a line on standard error, if it can.
pub fn note(line: impl Display) {
    _ = writeln!(io::stderr(), "{line}");
}

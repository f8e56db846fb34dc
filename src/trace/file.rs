//! The file that a running program's trace goes to, with a buffer of fixed size.

use std::fs::{self, File, TryLockError};
use std::io::{self, Write};
use std::os::unix::fs::FileTypeExt;
use std::path::{Path, PathBuf};

use super::Writer;

const BUFFER: usize = 64 << 10;

/// A file that never ends in part of a row.
pub(crate) struct TraceFile {
    file: File,
    rows: Vec<u8>,
    written: u64,
}

impl TraceFile {
    /// Opens `path`, or with `.PID` before its extension if another process is recording to it.
    pub(crate) fn open(path: &Path) -> io::Result<Writer<Self>> {
        // A reader that goes away would kill the program, and a slow one would stall it.
        if fs::metadata(path)
            .is_ok_and(|file| file.file_type().is_fifo() || file.file_type().is_socket())
        {
            return Err(io::Error::other("it is a pipe or a socket, not a file"));
        }
        let mut file = File::options().create(true).append(true).open(path)?;
        if let Err(TryLockError::WouldBlock) = file.try_lock() {
            file = File::create(with_pid(path))?;
        } else if file.metadata()?.is_file() {
            file.set_len(0)?;
        }
        let mut writer = Writer::new(Self { file, rows: Vec::with_capacity(BUFFER), written: 0 })?;
        writer.flush().map(|()| writer)
    }
}

impl Write for TraceFile {
    fn write(&mut self, row: &[u8]) -> io::Result<usize> {
        if self.rows.len() + row.len() > BUFFER {
            self.flush()?;
        }
        self.rows.write(row)
    }

    fn flush(&mut self) -> io::Result<()> {
        self.file.write_all(&self.rows).inspect_err(|_| _ = self.file.set_len(self.written))?;
        self.written += self.rows.len() as u64;
        self.rows.clear();
        Ok(())
    }
}

pub(crate) fn with_pid(path: &Path) -> PathBuf {
    let extension = path.extension().map(|extension| format!(".{}", extension.display()));
    path.with_extension(format!("{}{}", std::process::id(), extension.unwrap_or_default()))
}

//! Stopping a decode from another thread.

use std::io::{self, BufRead, Cursor, Read, Seek, SeekFrom};
use std::sync::Arc;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;

use crate::error::{Result, ensure};

#[derive(Clone, Default)]
pub struct Abort(Arc<AtomicBool>);

impl Abort {
    pub fn request(&self) {
        self.0.store(true, Relaxed);
    }

    pub fn is_requested(&self) -> bool {
        self.0.load(Relaxed)
    }

    pub fn check(&self) -> Result<()> {
        ensure!(!self.is_requested(), Aborted, "The decode was aborted");
        Ok(())
    }

    /// For a codec that cannot be told to stop, but gives up when its input fails.
    pub(super) fn reader(&self, file: Vec<u8>) -> AbortableReader {
        AbortableReader { file: Cursor::new(file), abort: self.clone() }
    }
}

pub(super) struct AbortableReader {
    file: Cursor<Vec<u8>>,
    abort: Abort,
}

impl AbortableReader {
    #[inline]
    fn file(&mut self) -> io::Result<&mut Cursor<Vec<u8>>> {
        if self.abort.is_requested() { Err(io::ErrorKind::Other.into()) } else { Ok(&mut self.file) }
    }
}

impl Read for AbortableReader {
    #[inline]
    fn read(&mut self, out: &mut [u8]) -> io::Result<usize> {
        self.file()?.read(out)
    }
}

impl BufRead for AbortableReader {
    #[inline]
    fn fill_buf(&mut self) -> io::Result<&[u8]> {
        self.file()?.fill_buf()
    }

    #[inline]
    fn consume(&mut self, len: usize) {
        self.file.consume(len);
    }
}

impl Seek for AbortableReader {
    fn seek(&mut self, position: SeekFrom) -> io::Result<u64> {
        self.file.seek(position)
    }
}

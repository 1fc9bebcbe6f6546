//! A buffer that slides along a file.

use crate::error::{At, Result};
use crate::store::{Entry, ReadAt};

/// What to read at a time past the end of the range, where usually only one record's tail is needed.
const OVERSHOOT_BYTES: usize = 4 << 10;

pub struct Window<'a> {
    file: &'a Entry,
    reader: Box<dyn ReadAt>,
    /// Reading ahead stops here.
    horizon: u64,
    buffer: Vec<u8>,
    start: u64,
    filled: usize,
}

impl<'a> Window<'a> {
    pub fn open(file: &'a Entry, horizon: u64) -> Result<Self> {
        Ok(Self { file, reader: file.location.open()?, horizon, buffer: Vec::new(), start: 0, filled: 0 })
    }

    /// The buffered bytes from `offset` on: at least `wanted`, unless the file ends first.
    #[inline]
    pub fn get(&mut self, offset: u64, wanted: usize) -> Result<&[u8]> {
        if offset < self.start || offset + wanted as u64 > self.start + self.filled as u64 {
            self.slide(offset, wanted)?;
        }
        Ok(&self.buffer[(offset - self.start) as usize..self.filled])
    }

    /// Up to `N` bytes from anywhere, without moving the window.
    pub fn peek<const N: usize>(&mut self, offset: u64) -> Result<Vec<u8>> {
        let length = self.file.size.saturating_sub(offset).min(N as u64) as usize;
        let buffered = offset.checked_sub(self.start).and_then(|at| self.buffer[..self.filled].get(at as usize..));
        if let Some(bytes) = buffered.and_then(|bytes| bytes.get(..length)) {
            return Ok(bytes.to_vec());
        }
        let mut bytes = vec![0; length];
        self.reader.read_at(offset, &mut bytes).at(&self.file.location)?;
        Ok(bytes)
    }

    #[cold]
    fn slide(&mut self, offset: u64, wanted: usize) -> Result<()> {
        let skipped = offset.checked_sub(self.start).map_or(self.filled, |at| at.min(self.filled as u64) as usize);
        self.buffer.copy_within(skipped..self.filled, 0);
        let kept = self.filled - skipped;
        // Past the horizon, reads grow with the distance, so that a long search still takes few of them.
        let ahead = self.horizon.abs_diff(offset).min(self.reader.block_bytes() as u64) as usize;
        let length = (wanted + OVERSHOOT_BYTES).max(ahead).max(kept);
        let length = self.file.size.saturating_sub(offset).min(length as u64) as usize;
        if self.buffer.len() < length {
            self.buffer.resize(length, 0);
        }
        (self.start, self.filled) = (offset, length);
        self.reader.read_at(offset + kept as u64, &mut self.buffer[kept..length]).at(&self.file.location)
    }
}

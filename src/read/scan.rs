//! Walks the records of a byte range, stepping over damage.

use super::frame::{HEADER_BYTES, Header, checked_payload};
use super::window::Window;
use crate::error::Result;
use crate::store::Entry;

/// Takes the payloads of a scan. It may be thrown away and refilled, so it must have no side effects.
pub trait Records {
    fn record(&mut self, offset: u64, payload: &[u8]) -> Result<(), Malformed>;

    /// Whether a payload that starts with `head` vouches for being `length` long, and may hold users' data.
    /// Bytes inside such a payload are never taken for records, even when it is torn or fails its checksum.
    fn is_opaque(_head: &[u8], _length: u64) -> bool {
        false
    }

    fn skipped(&mut self, loss: Loss, offset: u64, length: u64);
}

/// A payload whose checksum holds but which is not what its file should contain.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Malformed;

/// Why bytes gave no record.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Loss {
    BadLength,
    BadPayload,
    Malformed,
    /// The file ends inside the record. Normal while a job is writing, or after it was killed.
    Torn,
}

/// Where a scan stopped.
#[derive(Clone, Copy, Debug, PartialEq, serde::Serialize, serde::Deserialize)]
pub enum Stop {
    /// At the record that the next range starts with.
    At(u64),
    /// No further record is there until the file grows.
    End,
}

pub struct Scanner<'a> {
    window: Window<'a>,
    size: u64,
    until: u64,
    /// Bytes checksummed in vain. Bounding them keeps a file of false headers from taking quadratic time.
    wasted: u64,
}

impl<'a> Scanner<'a> {
    /// Prepares to read the records that start before `until`.
    pub fn open(file: &'a Entry, until: u64) -> Result<Self> {
        let until = until.min(file.size);
        Ok(Self { window: Window::open(file, until)?, size: file.size, until, wasted: 0 })
    }

    /// Reads from `offset`, where a record should start.
    pub fn scan<R: Records>(&mut self, mut offset: u64, records: &mut R) -> Result<Stop> {
        self.wasted = 0;
        while offset < self.until {
            let header = Header::parse(self.window.get(offset, HEADER_BYTES)?);
            if let Some(header) = header.filter(|header| self.fits(offset, *header) && header.is_sound()) {
                let length = header.record_bytes();
                if let Some(payload) = self.payload(offset, header)? {
                    if records.record(offset, payload).is_err() {
                        records.skipped(Loss::Malformed, offset, length);
                    }
                    offset += length;
                    continue;
                }
            }
            let (loss, next) = self.recover::<R>(offset, header)?;
            records.skipped(loss, offset, next - offset);
            if next == self.size {
                return Ok(Stop::End);
            }
            offset = next;
        }
        Ok(Stop::At(offset))
    }

    /// The first intact record from `offset` on, if it starts in the range. It may lie inside another.
    pub fn guess_start(&mut self, offset: u64) -> Result<Option<u64>> {
        self.search(offset, self.until)
    }

    #[inline]
    fn fits(&self, offset: u64, header: Header) -> bool {
        header.record_bytes() <= self.size - offset
    }

    #[inline]
    fn payload(&mut self, offset: u64, header: Header) -> Result<Option<&[u8]>> {
        let length = header.record_bytes() as usize;
        let payload = checked_payload(&self.window.get(offset, length)?[..length]);
        self.wasted += if payload.is_none() { length as u64 } else { 0 };
        Ok(payload)
    }

    /// Names what is wrong at `offset`, and finds where reading can go on.
    #[cold]
    fn recover<R: Records>(&mut self, offset: u64, header: Option<Header>) -> Result<(Loss, u64)> {
        let Some(header) = header else { return Ok((Loss::Torn, self.size)) };
        let loss = match (header.is_sound(), self.fits(offset, header)) {
            (false, _) => Loss::BadLength,
            (true, true) => Loss::BadPayload,
            (true, false) => Loss::Torn,
        };
        if let Some(header) = header.repaired() {
            let end = offset + header.record_bytes();
            let head = self.window.peek::<32>(offset + HEADER_BYTES as u64)?;
            let is_delimited = end > self.size || self.is_boundary(end)?;
            // A flipped bit in the head cannot undo what the next header confirms.
            let is_opaque = R::is_opaque(&head, header.length) || (end <= self.size && repairs::<R>(head, header));
            if is_delimited && (is_opaque || self.is_over_budget()) {
                return Ok((loss, end.min(self.size)));
            }
        }
        Ok(match self.search(offset + 1, self.size)? {
            Some(next) if loss == Loss::Torn => (Loss::BadLength, next),
            next => (loss, next.unwrap_or(self.size)),
        })
    }

    /// Whether a record, a torn header or the end of the file is at `offset`.
    fn is_boundary(&mut self, offset: u64) -> Result<bool> {
        Ok(Header::parse(&self.window.peek::<HEADER_BYTES>(offset)?).is_none_or(Header::is_sound))
    }

    fn is_over_budget(&self) -> bool {
        self.wasted > 128 << 20
    }

    fn search(&mut self, mut offset: u64, until: u64) -> Result<Option<u64>> {
        while offset < until && offset + HEADER_BYTES as u64 <= self.size {
            let room = self.size - offset;
            let bytes = self.window.get(offset, HEADER_BYTES)?;
            let starts = (bytes.len() - HEADER_BYTES + 1).min((until - offset) as usize);
            // No writer makes empty records, and leaving them out makes runs of zeros cheap to cross.
            let is_candidate = |header: &Header| header.length.wrapping_sub(1) < room && header.is_sound();
            let found = (0..starts).find_map(|at| Some((at, Header::parse(&bytes[at..]).filter(is_candidate)?)));
            let Some((at, header)) = found else {
                offset += starts as u64;
                continue;
            };
            offset += at as u64;
            let end = offset + header.record_bytes();
            if end <= self.size && (!self.is_over_budget() || self.is_boundary(end)?) {
                if self.payload(offset, header)?.is_some() {
                    return Ok(Some(offset));
                }
                offset = if self.is_over_budget() && self.is_boundary(end)? { end - 1 } else { offset };
            }
            offset += 1;
        }
        Ok(None)
    }
}

/// Whether flipping one bit of `head` makes it the start of an opaque payload.
fn repairs<R: Records>(mut head: Vec<u8>, header: Header) -> bool {
    (0..head.len() * 8).any(|bit| {
        head[bit / 8] ^= 1 << (bit % 8);
        let is_opaque = R::is_opaque(&head, header.length);
        head[bit / 8] ^= 1 << (bit % 8);
        is_opaque
    })
}

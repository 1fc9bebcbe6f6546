//! Reads one file on many cores. A record belongs to the byte range that it starts in.
//!
//! A worker guesses where its first record is and reads on. Only then does it wait to hear where the range
//! before it stopped. A wrong guess, such as a record inside a tensor, costs a second read and nothing else.

use std::ops::Range;

use super::relay::{Relay, chain, run_in_order};
use super::scan::{Loss, Malformed, Records, Scanner, Stop};
use crate::error::Result;
use crate::store::Entry;

/// Cuts `bytes` into ranges of `step` bytes.
pub fn split(bytes: Range<u64>, step: u64) -> impl Iterator<Item = Range<u64>> {
    (bytes.start..bytes.end).step_by(step as usize).map(move |start| start..bytes.end.min(start + step))
}

/// Cuts a list after each item that brings its group to `limit` bytes.
pub fn group_by_size<T>(items: &[T], limit: u64, size: impl Fn(&T) -> u64) -> impl Iterator<Item = &[T]> {
    let mut bytes = 0;
    items.split_inclusive(move |item| {
        bytes = if bytes < limit { bytes } else { 0 } + size(item);
        bytes >= limit
    })
}

/// What a range hands to the next one.
pub trait Cursor {
    fn stop(&self) -> Stop;
}

impl Cursor for Stop {
    fn stop(&self) -> Stop {
        *self
    }
}

/// A range, read. The caller owes the next range a cursor that holds `stop`.
pub struct RangeRead<R, C> {
    pub records: R,
    pub start: C,
    pub stop: Stop,
}

/// Reads one range.
pub fn read_range<R: Records, C: Cursor>(
    file: &Entry,
    bytes: Range<u64>,
    relay: &mut Relay<C>,
    new_records: impl Fn() -> R,
) -> Result<RangeRead<R, C>> {
    let mut scanner = Scanner::open(file, bytes.end)?;
    let guess = if relay.has_arrived() { None } else { scanner.guess_start(bytes.start)? };
    let mut read_from = |start| -> Result<_> {
        let mut records = new_records();
        let stop = if let Stop::At(offset) = start { scanner.scan(offset, &mut records)? } else { Stop::End };
        Ok((start, records, stop))
    };
    let early = guess.map(|offset| read_from(Stop::At(offset))).transpose()?;
    let start = relay.wait()?;
    let (_, records, stop) = match early.filter(|early| early.0 == start.stop()) {
        Some(early) => early,
        None => read_from(start.stop())?,
    };
    Ok(RangeRead { records, start, stop })
}

/// Reads whole files in ranges of `step` bytes, and returns what each range of each file gave.
pub fn read_files<'a, R: Records + Send>(
    files: impl Iterator<Item = &'a Entry> + Clone,
    step: u64,
    new_records: impl Fn() -> R + Sync,
    advance: impl Fn(u64) -> Result<()> + Sync,
) -> Result<Vec<Vec<R>>> {
    let ranges = |file: &'a Entry| split(0..file.size, step).zip(chain(Stop::At(0))).map(move |range| (file, range));
    let tasks: Vec<_> = files.clone().flat_map(ranges).collect();
    let results = run_in_order(tasks.into_iter(), |(file, (bytes, mut relay))| {
        advance(bytes.end - bytes.start)?;
        let read = read_range(file, bytes, &mut relay, &new_records)?;
        relay.pass(read.stop);
        Ok(read.records)
    });
    let mut results = results?.into_iter();
    Ok(files.map(|file| results.by_ref().take(file.size.div_ceil(step) as usize).collect()).collect())
}

/// Shows `visit` the intact payloads that start before `until`, on this thread, and passes over damage.
pub fn visit_payloads(file: &Entry, until: u64, visit: impl FnMut(&[u8])) -> Result<()> {
    struct Visitor<F>(F);
    impl<F: FnMut(&[u8])> Records for Visitor<F> {
        fn record(&mut self, _offset: u64, payload: &[u8]) -> Result<(), Malformed> {
            self.0(payload);
            Ok(())
        }

        fn skipped(&mut self, _loss: Loss, _offset: u64, _length: u64) {}
    }
    Scanner::open(file, until)?.scan(0, &mut Visitor(visit)).map(drop)
}

/// The first intact payload of a file.
pub fn first_payload(file: &Entry) -> Result<Option<Vec<u8>>> {
    let mut first = None;
    for until in [1, file.size.min(1 << 20)] {
        if first.is_none() {
            visit_payloads(file, until, |payload| _ = first.get_or_insert_with(|| payload.to_vec()))?;
        }
    }
    Ok(first)
}

//! Turns files and lists of pieces into tasks that write parts.
//!
//! Two values are relayed from each range to the next: where it stopped, which is known once it is decoded,
//! and the open part files, which are needed once it is encoded. All other work overlaps.

use parking_lot::Mutex;
use std::sync::OnceLock;

use serde::{Deserialize, Serialize};

use super::options::Options;
use crate::error::Result;
use crate::normalize::facts::{Counts, Facts, Normalizer, Seen};
use crate::read::ranges::{Cursor, read_range, split};
use crate::read::relay::{Relay, chain, run_in_order};
use crate::read::scan::Stop;
use crate::sink::output::WHOLE_RUN;
use crate::sink::{Chunk, OpenParts, RowCounts, Sink};
use crate::store::Entry;
use crate::tables::{Piece, Table};

/// Enough for a file of a useful size, and few enough that rewriting the last one is quick.
const RANGES_PER_PART: u64 = 4;

/// A place in a file, and what lies before it.
#[derive(Clone, Copy, Serialize, Deserialize)]
pub struct Position {
    stop: Stop,
    pub before: Counts,
}

impl Cursor for Position {
    fn stop(&self) -> Stop {
        self.stop
    }
}

/// What is stored for one span of a file.
#[derive(Clone, Serialize, Deserialize)]
pub struct Part {
    pub name: String,
    pub next: Position,
    /// The size of the file when it was read.
    file_size: u64,
    pub rows: RowCounts,
    pub facts: Facts,
    /// Of the calls that its traces were given to.
    pub windows_digest: u64,
}

/// The parts of one file: those that are kept, and places for those that tasks will write.
pub struct Slots(Vec<OnceLock<Part>>);

impl Slots {
    /// Keeps each stored part that `is_current` accepts and that more bytes cannot change.
    pub fn new(file: Option<&Entry>, stored: Vec<Part>, options: &Options, is_current: impl Fn(&Part) -> bool) -> Self {
        let (size, span) = (file.map_or(0, |file| file.size), options.range_bytes() * RANGES_PER_PART);
        let mut stored = stored.into_iter();
        let slot = |index: u64| {
            let is_full = |part: &Part| matches!(part.next.stop, Stop::At(offset) if offset >= (index + 1) * span);
            let kept = stored.next().filter(|part| (part.file_size == size || is_full(part)) && is_current(part));
            kept.map_or_else(OnceLock::new, OnceLock::from)
        };
        Self((0..size.div_ceil(span)).map(slot).collect())
    }

    /// Call it once the tasks have run.
    pub fn into_parts(self) -> Vec<Part> {
        self.0.into_iter().filter_map(OnceLock::into_inner).collect()
    }
}

type Task<'a> = Box<dyn FnOnce() -> Result<()> + Send + 'a>;
type Handoff<S> = (OpenParts<S>, Facts);

/// Work that can run at once, in the order in which it should start.
pub struct Tasks<'a, S: Sink> {
    sink: &'a S,
    options: &'a Options,
    /// Gathers the rows of the tables that have one part for the whole run.
    rows: &'a Mutex<RowCounts>,
    turns: Box<dyn Iterator<Item = Relay<Handoff<S>>> + 'a>,
    list: Vec<Task<'a>>,
}

impl<'a, S: Sink> Tasks<'a, S> {
    pub fn new(sink: &'a S, options: &'a Options, rows: &'a Mutex<RowCounts>) -> Self {
        Self { sink, options, rows, turns: Box::new(chain(Handoff::default())), list: Vec::new() }
    }

    fn start_part(&mut self) {
        if !S::IS_ORDERED {
            self.turns = Box::new(chain(Handoff::default()));
        }
    }

    fn next_turn(&mut self) -> Relay<Handoff<S>> {
        self.turns.next().expect("a chain is endless")
    }

    /// Writes a table's one part, even if it has no rows.
    pub fn table(&mut self, table: Table, pieces: Vec<Piece<'a>>) {
        let (sink, rows, last) = (self.sink, self.rows, pieces.len().saturating_sub(1));
        self.start_part();
        let mut pieces = pieces.into_iter();
        for index in 0..=last {
            let (piece, mut turn) = (pieces.next(), self.next_turn());
            self.list.push(Box::new(move || {
                let chunks = Chunk::encode_all(sink, piece.map(Piece::build))?;
                let (mut open, _) = turn.wait()?;
                open.open(sink, table, WHOLE_RUN)?;
                open.append(sink, WHOLE_RUN, chunks)?;
                if index < last {
                    turn.pass((open, Facts::default()));
                } else {
                    turn.pass(Handoff::default());
                    let written = open.close(sink)?;
                    rows.lock().extend(written);
                }
                Ok(())
            }));
        }
    }

    /// Fills the empty slots of a file of executions or traces. Their names start with `stem`.
    pub fn file<N: Normalizer>(
        &mut self,
        file: &'a Entry,
        stem: &str,
        slots: &'a Slots,
        seen: &'a Mutex<Seen>,
        new_normalizer: impl Fn() -> N + Copy + Send + 'a,
    ) -> Result<()> {
        let (sink, progress, step) = (self.sink, &self.options.progress, self.options.range_bytes());
        let mut positions = chain(Position { stop: Stop::At(0), before: Counts::default() });
        for ((index, span), slot) in split(0..file.size, step * RANGES_PER_PART).enumerate().zip(&slots.0) {
            if let Some(kept) = slot.get() {
                positions = chain(kept.next);
                progress.advance(span.end - span.start)?;
                continue;
            }
            self.start_part();
            for (bytes, mut position) in split(span.clone(), step).zip(&mut positions) {
                let (name, is_last, mut turn) = (format!("{stem}{index:06}"), bytes.end == span.end, self.next_turn());
                self.list.push(Box::new(move || {
                    progress.advance(bytes.end - bytes.start)?;
                    let read = read_range(file, bytes, &mut position, new_normalizer)?;
                    let next = Position { stop: read.stop, before: read.start.before + read.records.counts() };
                    position.pass(next);
                    let (batches, own_facts, own_seen) = read.records.finish(read.start.before);
                    seen.lock().merge(own_seen);
                    let chunks = Chunk::encode_all(sink, batches)?;
                    let (mut open, mut facts) = turn.wait()?;
                    open.append(sink, &name, chunks)?;
                    facts.append(own_facts);
                    if is_last {
                        turn.pass(Handoff::default());
                        let rows = open.close(sink)?;
                        slot.get_or_init(|| Part { name, next, file_size: file.size, rows, facts, windows_digest: 0 });
                    } else {
                        turn.pass((open, facts));
                    }
                    Ok(())
                }));
            }
        }
        Ok(())
    }

    pub fn run(self) -> Result<()> {
        run_in_order(self.list.into_iter(), |task| task()).map(drop)
    }
}

//! One pass over one run: the catalog, then executions, then traces, which need the times of the calls.
//!
//! A first conversion is a pass from an empty checkpoint. A later pass keeps every part that would come out
//! the same, so updating, following and listening are all this one path.

use parking_lot::Mutex;
use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use super::closing::{Findings, RunRecord};
use super::options::Options;
use super::parts::{Part, Slots, Tasks};
use crate::decode::event::{Event, Execution, ExecutionLists};
use crate::discover::sets::{FileSet, Suffix};
use crate::error::{Error, Result};
use crate::ids::MAX_FILE_SETS;
use crate::normalize::calls::{self, CallRecord, Windows};
use crate::normalize::catalog::Catalog;
use crate::normalize::catalog_rows::stack_pieces;
use crate::normalize::executions::Executions;
use crate::normalize::facts::Seen;
use crate::normalize::items::Items;
use crate::normalize::paths::UserCode;
use crate::normalize::stacks::{Stack, stack_id};
use crate::normalize::traces::Traces;
use crate::read::ranges::{read_files, visit_payloads};
use crate::sink::output::{WHOLE_RUN, part_stem};
use crate::sink::{RowCounts, Sink};
use crate::tables::{Piece, Table};

const STREAMED: [Table; 4] = [Table::Executions, Table::ExecutionOutputs, Table::Traces, Table::TensorValues];

/// What the stored parts of a run were made from.
#[derive(Default, Serialize, Deserialize)]
pub struct Checkpoint {
    range_bytes: u64,
    catalog_sizes: Vec<u64>,
    repair_digest: u64,
    /// The rows of the tables that have one part for the whole run.
    whole_run_rows: RowCounts,
    /// The parts of each set.
    pub executions: Vec<Vec<Part>>,
    pub traces: Vec<Vec<Part>>,
    pub seen: Seen,
}

impl Checkpoint {
    pub fn parts(&self) -> impl Iterator<Item = &Part> {
        self.executions.iter().chain(&self.traces).flatten()
    }

    /// Each part that the run has, with its rows.
    pub fn files(&self) -> impl Iterator<Item = (Table, &str, u64)> {
        let whole_run = self.whole_run_rows.iter().map(|(&table, &rows)| (table, WHOLE_RUN, rows));
        whole_run
            .chain(self.parts().flat_map(|part| part.rows.iter().map(|(&table, &rows)| (table, &*part.name, rows))))
    }
}

pub struct Pass<'a, S> {
    pub sink: &'a S,
    pub sets: &'a [FileSet],
    pub options: &'a Options,
    /// Whether the job may still be writing, so that a torn tail or a missing record is no problem yet.
    pub is_live: bool,
}

impl<S: Sink> Pass<'_, S> {
    /// Writes every table but `runs`, whose row marks the run as complete.
    pub fn run(&self, mut stored: Checkpoint) -> Result<(Checkpoint, RunRecord)> {
        let Self { sink, sets, options, .. } = *self;
        if sets.len() > MAX_FILE_SETS {
            return Err(Error::NoDump {
                path: sets[0].path.clone(),
                reason: format!("a run can have at most {MAX_FILE_SETS} file sets"),
            });
        }
        let catalog = self.read_catalog()?;
        if (stored.range_bytes, stored.repair_digest) != (options.range_bytes(), catalog.repair_digest) {
            stored = Checkpoint::default();
        }
        let size = |set: &FileSet, suffix| set.files.get(suffix).map_or(0, |file| file.size);
        let catalog_sizes: Vec<u64> =
            sets.iter().flat_map(|set| Suffix::CATALOG.map(|suffix| size(set, suffix))).collect();
        let is_catalog_new = catalog_sizes != stored.catalog_sizes;
        let is_resolved = |part: &Part| !(is_catalog_new && part.facts.waits_for_catalog);
        let stored_stacks = stored.seen.stacks.len();
        stored.whole_run_rows.retain(|table, _| !STREAMED.contains(table));
        let (rows, seen, keep_values) =
            (Mutex::new(stored.whole_run_rows), Mutex::new(stored.seen), !options.no_values);
        let catalog = &catalog;

        let slots = self.slots(Suffix::Execution, stored.executions, is_resolved);
        let mut tasks = Tasks::new(sink, options, &rows);
        for (at, file) in self.files(Suffix::Execution) {
            let new_normalizer = move || Executions::new(catalog, at, keep_values);
            tasks.file(file, &part_stem(at, 'e'), &slots[at], &seen, new_normalizer)?;
        }
        if is_catalog_new {
            // The catalog's tables fill the cores that the last ranges of each stage leave idle.
            tasks.table(Table::SourceFiles, catalog.source_pieces());
        }
        tasks.run()?;
        let executions: Vec<_> = slots.into_iter().map(Slots::into_parts).collect();

        let windows = &Windows::new(call_records(&executions));
        let stacks = all_stacks(catalog, &seen.lock());
        let has_new_stacks = seen.lock().stacks.len() != stored_stacks;
        let is_current = |part: &Part| is_resolved(part) && part.windows_digest == windows.digest(part.facts.times);
        let slots = self.slots(Suffix::Traces, stored.traces, is_current);
        let mut tasks = Tasks::new(sink, options, &rows);
        for (at, file) in self.files(Suffix::Traces) {
            let new_normalizer = move || Traces::new(catalog, windows, at, keep_values);
            tasks.file(file, &part_stem(at, 't'), &slots[at], &seen, new_normalizer)?;
        }
        if is_catalog_new {
            catalog.tables().into_iter().for_each(|(table, pieces)| tasks.table(table, pieces));
        }
        if is_catalog_new || has_new_stacks {
            tasks.table(Table::Stacks, stack_pieces(&catalog.program, &stacks));
        }
        tasks.run()?;
        let mut traces: Vec<_> = slots.into_iter().map(Slots::into_parts).collect();
        traces.iter_mut().flatten().for_each(|part| part.windows_digest = windows.digest(part.facts.times));

        let (range_bytes, repair_digest, whole_run_rows) =
            (options.range_bytes(), catalog.repair_digest, RowCounts::new());
        let seen = seen.into_inner();
        let mut done =
            Checkpoint { range_bytes, catalog_sizes, repair_digest, whole_run_rows, executions, traces, seen };
        let mut record = self.close(catalog, &done, &rows)?;
        done.whole_run_rows = rows.into_inner();
        done.files().for_each(|(table, _, rows)| *record.rows.entry(table).or_default() += rows);
        Ok((done, record))
    }

    /// Writes the tables that sum up the others.
    fn close(&self, catalog: &Catalog, done: &Checkpoint, rows: &Mutex<RowCounts>) -> Result<RunRecord> {
        let tallies = done.traces.iter().flatten().flat_map(|part| part.facts.tallies.iter().copied());
        let calls = calls::judge(call_records(&done.executions), tallies, &done.seen, catalog);
        let findings = Findings::gather(self.sets, catalog, done, &calls, self.is_live);
        let mut tasks = Tasks::new(self.sink, self.options, rows);
        tasks.table(
            Table::Calls,
            calls.chunks(1 << 16).map(|calls| Piece::new(|| calls::rows(calls, catalog))).collect(),
        );
        tasks.table(Table::Problems, vec![Piece::new(|| findings.problem_rows())]);
        tasks.table(Table::FileSets, vec![Piece::new(|| findings.file_set_rows())]);
        // Readers fail on a table with no file. It stays when rows come, because a reader may have listed it.
        let empty = STREAMED.into_iter().filter(|table| done.parts().all(|part| !part.rows.contains_key(table)));
        empty.for_each(|table| tasks.table(table, Vec::new()));
        tasks.run()?;
        Ok(findings.record())
    }

    fn files(&self, suffix: Suffix) -> impl Iterator<Item = (usize, &crate::store::Entry)> {
        self.sets.iter().enumerate().filter_map(move |(at, set)| Some((at, set.files.get(suffix)?)))
    }

    fn slots(&self, suffix: Suffix, stored: Vec<Vec<Part>>, is_current: impl Fn(&Part) -> bool) -> Vec<Slots> {
        let mut stored = stored.into_iter();
        let slots = |set: &FileSet| {
            Slots::new(set.files.get(suffix), stored.next().unwrap_or_default(), self.options, &is_current)
        };
        self.sets.iter().map(slots).collect()
    }

    fn read_catalog(&self) -> Result<Catalog> {
        let of_suffix = |suffix| self.files(suffix).map(move |(at, file)| ((at, suffix), file));
        let files: BTreeMap<_, _> = Suffix::CATALOG.into_iter().flat_map(of_suffix).collect();
        // Smaller ranges than for traces, because these files are small and everything waits for them.
        let step = (self.options.range_bytes() / 4).max(1);
        let ranges =
            read_files(files.values().copied(), step, Items::default, |bytes| self.options.progress.advance(bytes))?;
        let mut catalog = Catalog::default();
        catalog.program.no_source = self.options.no_source;
        for (&(at, suffix), ranges) in files.keys().zip(ranges) {
            catalog.add_file(at, suffix, ranges.into_iter());
        }
        catalog.link(&UserCode::new(&self.options.user_code)?, || self.execution_stacks())?;
        Ok(catalog)
    }

    fn execution_stacks(&self) -> Result<Vec<Stack>> {
        let (mut stacks, mut lists) = (BTreeMap::new(), ExecutionLists::default());
        for (_, file) in self.files(Suffix::Execution) {
            visit_payloads(file, file.size, |payload| {
                if let Ok(execution) =
                    Event::decode(payload).and_then(|event| Execution::decode(event.message, &mut lists))
                {
                    let location = execution.code_location;
                    stacks.entry(stack_id(location)).or_insert_with(|| Stack::decode(location).ok().flatten());
                }
            })?;
        }
        Ok(stacks.into_values().flatten().collect())
    }
}

fn call_records(executions: &[Vec<Part>]) -> impl Iterator<Item = (usize, CallRecord)> {
    executions
        .iter()
        .enumerate()
        .flat_map(|(at, parts)| parts.iter().flat_map(|part| &part.facts.calls).map(move |call| (at, *call)))
}

/// Each distinct stack once: those of ops, then those of executions.
fn all_stacks(catalog: &Catalog, seen: &Seen) -> Vec<Stack> {
    let mut of_executions: Vec<_> = seen.stacks.values().filter(|(_, stack)| !catalog.has_stack(stack.id)).collect();
    of_executions.sort_by_key(|(first_use, _)| *first_use);
    catalog.stacks.iter().chain(of_executions.into_iter().map(|(_, stack)| stack)).cloned().collect()
}

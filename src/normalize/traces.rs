//! Rows of `traces`.

use std::hash::BuildHasher;

use foldhash::fast::RandomState;
use hashbrown::HashTable;

use super::calls::{Tallier, Windows};
use super::catalog::Catalog;
use super::facts::{Counts, Facts, Normalizer, Seen};
use super::graphs::{Op, only};
use super::problems::Kind;
use super::summary::starts_with_id;
use super::tensors::Tensors;
use crate::decode::event::{self, Event, TraceKey, kind};
use crate::ids::key;
use crate::names;
use crate::read::scan::{Loss, Malformed, Records};
use crate::tables::Batch;
use crate::tables::cells::{Cells, Time};
use crate::tables::shared::Shared;
use crate::tables::tensor_rows::{Trace, TraceBuilder, TraceSite};
use crate::tensor::dtype::DType;
use crate::tensor::mode::mode_name;
use crate::text::{stated, text};

/// A tensor of a graph, which is looked up once per range however often it is traced.
#[derive(Clone, Copy)]
struct Site {
    key: i32,
    /// The key of its graph, unless calls do not run it.
    graph: Option<u64>,
    problem: Option<Kind>,
}

struct KnownSite {
    hash: u64,
    names: [Box<[u8]>; 3],
    numbers: [i32; 3],
    site: Site,
    /// The site that came after it last time. Calls mostly repeat their order, and a right guess saves hashing.
    successor: usize,
}

pub struct Traces<'a> {
    catalog: &'a Catalog,
    file_set: usize,
    count: i64,
    rows: TraceBuilder<'static>,
    tensors: Tensors,
    tallier: Tallier<'a>,
    hasher: RandomState,
    sites: Vec<KnownSite>,
    site_by_hash: HashTable<usize>,
    last_site: usize,
    facts: Facts,
    seen: Seen,
}

/// The debugger's ID for the traced tensor, or 0. It tells apart two ops of one name.
#[inline(always)]
fn tensor_id(trace: &event::Trace) -> i32 {
    let has_id = starts_with_id(trace.key.mode) && trace.tensor.dtype == DType::FLOAT64.0;
    trace.tensor.content.first_chunk().filter(|_| has_id).map_or(0, |id| f64::from_le_bytes(*id) as i32)
}

impl<'a> Traces<'a> {
    pub fn new(catalog: &'a Catalog, windows: &'a Windows, file_set: usize, keep_values: bool) -> Self {
        let (count, rows, hasher, sites, site_by_hash, last_site, facts, seen) = Default::default();
        let (tensors, tallier) = (Tensors::new(keep_values), Tallier::new(windows));
        Self { catalog, file_set, count, rows, tensors, tallier, hasher, sites, site_by_hash, last_site, facts, seen }
    }

    #[inline(always)]
    fn site(&mut self, trace: &event::Trace) -> Site {
        let names = [trace.key.graph_id, trace.key.op_name, trace.key.device_name];
        let numbers = [trace.key.output_slot, trace.key.mode, tensor_id(trace)];
        let is_same = |known: &KnownSite| known.numbers == numbers && known.names.iter().map(|name| &**name).eq(names);
        let guess = self.sites.get(self.last_site).map(|last| last.successor).filter(|&at| is_same(&self.sites[at]));
        let at = guess.unwrap_or_else(|| {
            let hash = self.hasher.hash_one((trace.key, numbers[2]));
            let at = self.site_by_hash.find(hash, |&at| is_same(&self.sites[at])).copied().unwrap_or_else(|| {
                let site = self.resolve(trace.key, numbers[2]);
                self.sites.push(KnownSite { hash, names: names.map(Into::into), numbers, site, successor: 0 });
                *self.site_by_hash.insert_unique(hash, self.sites.len() - 1, |&at| self.sites[at].hash).get()
            });
            self.sites[self.last_site].successor = at;
            at
        });
        self.last_site = at;
        self.sites[at].site
    }

    #[inline(never)]
    fn resolve(&mut self, trace: TraceKey, tensor_id: i32) -> Site {
        let Catalog { graphs, program, .. } = self.catalog;
        let (graph_id, op_name, device_name) = (text(trace.graph_id), text(trace.op_name), text(trace.device_name));
        let graph_key = key(graph_id.as_bytes());
        let graph = graphs.find(graph_key);
        let mut fits: Vec<&Op> =
            graph.iter().flat_map(|&graph| graphs.named(graph, &op_name)).map(|op| &graphs.ops[op]).collect();
        let has_id = |op: &Op| op.record.output_tensor_ids.get(trace.output_slot as usize) == Some(&tensor_id);
        if fits.iter().any(|op| has_id(op)) {
            fits.retain(|op| has_id(op));
        } else if tensor_id > 0 {
            // A namesake with this ID may be still to come.
            self.facts.waits_for_catalog = true;
        }
        let op = only(fits.iter().copied());
        let op_type = fits.first().map(|op| &*op.record.op_type);
        let origin = program.origin(op.and_then(|op| op.stack));
        let (graph, mode) = (graph.map(|graph| &graphs.graphs[graph]), mode_name(trace.mode));
        let site_key = self.rows.site.add(TraceSite {
            graph_id: stated(&graph_id),
            graph_name: graph.and_then(|graph| stated(&graph.name)),
            op_id: op.map(|op| op.id),
            op_name: stated(&op_name),
            op_type: op_type.filter(|first| fits.iter().all(|op| *op.record.op_type == **first)).and_then(stated),
            output_slot: trace.output_slot,
            device_name: stated(&device_name),
            mode: mode.as_deref(),
            scope: names::scope(&op_name),
            stack_id: origin.stack_id,
            user_file: origin.user_file,
            user_line: origin.user_line,
        });
        self.facts.waits_for_catalog |= op.is_none_or(|op| op.stack.is_none_or(|stack| !stack.is_complete));
        self.seen.modes.insert(trace.mode);
        let tensor = key(trace.op_name) ^ key([trace.output_slot, tensor_id].map(i32::to_le_bytes).as_flattened());
        let namesakes = 0..fits.len().max(1) as u64;
        self.seen.traced.entry(graph_key).or_default().extend(namesakes.map(|namesake| tensor ^ namesake));
        let problem = match fits.len() {
            // A bare debug op names no graph, so nothing is missing.
            0 => (!graph_id.is_empty()).then_some(Kind::MissingOp),
            1 => None,
            _ => Some(Kind::AmbiguousOp),
        };
        Site { key: site_key, graph: graph.is_none_or(|graph| !graph.is_dataset).then_some(graph_key), problem }
    }
}

impl Records for Traces<'_> {
    #[inline(always)]
    fn record(&mut self, offset: u64, payload: &[u8]) -> Result<(), Malformed> {
        let event = Event::decode(payload)?;
        if event.kind != kind::TRACE {
            self.facts.problems.at(Kind::Unknown, offset);
            return Ok(());
        }
        let trace = event::Trace::decode(event.message)?;
        let site = self.site(&trace);
        if let Some(problem) = site.problem {
            self.facts.problems.at(problem, offset);
        }
        let row = Trace {
            file_set: self.file_set as i32,
            trace_index: self.count,
            time: event.time.map(Time),
            site: Shared::new(site.key),
            call_id: site.graph.zip(event.time).and_then(|(graph, time)| self.tallier.count(graph, time)),
            tensor: self.tensors.describe(trace.key.mode, &trace.tensor, offset, &mut self.facts.problems),
        };
        row.push(&mut self.rows);
        self.facts.times.include(event.time);
        self.count += 1;
        Ok(())
    }

    fn is_opaque(head: &[u8], length: u64) -> bool {
        Event::spans(head, length)
    }

    fn skipped(&mut self, loss: Loss, offset: u64, length: u64) {
        self.facts.problems.skipped(loss, offset, length);
    }
}

impl Normalizer for Traces<'_> {
    fn counts(&self) -> Counts {
        Counts { records: self.count, values: self.tensors.value_count() }
    }

    fn finish(mut self, before: Counts) -> (Vec<Batch>, Facts, Seen) {
        self.rows.trace_index.shift(before.records);
        self.facts.tallies = self.tallier.finish();
        let values = self.tensors.finish(&mut self.rows.tensor, self.file_set, true, before);
        (vec![Batch::new::<Trace>(self.rows), values], self.facts, self.seen)
    }
}

//! A run's executions and traces, streamed in the order in which they happened.

use std::collections::VecDeque;
use std::sync::Arc;

use foldhash::HashMap;
use rayon::prelude::*;

use super::dataset::RunTables;
use super::health::Health;
use super::program::{Program, UserLines};
use super::scan::{RowGroup, Rows, row_groups};
use super::site::{Site, UserLine};
use crate::error::Result;
use crate::ids::key;
use crate::sink::output::by_set;
use crate::store::Entry;
use crate::tables::Table;
use crate::text::Interner;

/// How many traces are held at once. A longer call is taken in several pieces.
pub const MAX_WINDOW: usize = 1 << 18;

/// A tensor that a trace or an execution describes.
#[derive(Clone, Copy)]
pub struct Measured {
    pub health: Health,
    pub file_set: i32,
    pub slot: Option<i32>,
    /// `trace_index` or `execution_index`.
    pub index: i64,
    pub time: i64,
    /// The op, for a trace.
    pub op: Option<u32>,
    /// Hashes, which are 0 when unknown or not asked for.
    pub shape: u64,
    pub value: u64,
    pub value_id: Option<i64>,
}

/// Which columns are read.
#[derive(Clone, Copy, PartialEq)]
pub enum Detail {
    Health,
    Identity,
}

/// Decodes row groups on all cores, a few ahead of their use.
struct Feed<'a> {
    groups: Box<dyn Iterator<Item = Result<RowGroup>> + Send>,
    /// Traces have one, and execution outputs none.
    program: Option<&'a Program>,
    detail: Detail,
    ready: VecDeque<std::vec::IntoIter<Measured>>,
}

impl<'a> Feed<'a> {
    fn new(parts: Vec<Entry>, program: Option<&'a Program>, detail: Detail) -> Self {
        let table = if program.is_some() { Table::Traces } else { Table::ExecutionOutputs };
        Self { groups: Box::new(row_groups(table, parts)), program, detail, ready: VecDeque::new() }
    }

    /// Moves rows to `into` for as long as `is_wanted` accepts them, up to `limit` in all.
    fn take_while(
        &mut self,
        into: &mut Vec<Measured>,
        limit: usize,
        is_wanted: impl Fn(&Measured) -> bool,
    ) -> Result<()> {
        loop {
            if self.ready.is_empty() {
                let groups =
                    self.groups.by_ref().take(rayon::current_num_threads().min(8)).collect::<Result<Vec<_>>>()?;
                let (program, detail) = (self.program, self.detail);
                self.ready = groups
                    .par_iter()
                    .map(|group| decode(group, program, detail).map(Vec::into_iter))
                    .collect::<Result<_>>()?;
            }
            let Some(rows) = self.ready.front_mut() else { return Ok(()) };
            let count =
                rows.as_slice().iter().take(limit.saturating_sub(into.len())).take_while(|row| is_wanted(row)).count();
            into.extend(rows.by_ref().take(count));
            if rows.len() > 0 {
                return Ok(());
            }
            self.ready.pop_front();
        }
    }
}

fn decode(group: &RowGroup, program: Option<&Program>, detail: Detail) -> Result<Vec<Measured>> {
    let index_name = if program.is_some() { "trace_index" } else { "execution_index" };
    let identity = ["shape", "value_hash", "value_id"].into_iter().filter(|_| detail == Detail::Identity);
    let columns: Vec<_> = ["file_set", index_name, "time", "output_slot", "op_id"]
        .into_iter()
        .chain(Health::columns())
        .chain(identity)
        .collect();
    let rows = &group.read(&columns)?;
    let [sets, indexes, times, slots] = [0, 1, 2, 3].map(|at| rows.ints(columns[at]));
    let (ops, mut health) = (program.map(|program| (program, rows.ints("op_id"))), Health::reader(rows));
    let mut measured: Vec<_> = (0..rows.len())
        .map(|row| Measured {
            health: health(row),
            file_set: sets(row).unwrap_or(0) as i32,
            slot: slots(row).map(|slot| slot as i32),
            index: indexes(row).unwrap_or(0),
            time: times(row).unwrap_or(i64::MIN),
            op: ops.as_ref().and_then(|(program, ids)| program.find(ids(row))).map(|op| op as u32),
            shape: 0,
            value: 0,
            value_id: None,
        })
        .collect();
    if detail == Detail::Identity {
        let (shapes, hashes, value_ids) = (rows.int_lists("shape"), rows.texts("value_hash"), rows.ints("value_id"));
        for (row, tensor) in measured.iter_mut().enumerate() {
            // `SHAPE` mode keeps the last six dimensions.
            let kept = shapes(row).iter().rev().take(6);
            tensor.shape =
                kept.fold(0, |hash: u64, &size| hash.wrapping_add(1).wrapping_mul(0x9e37_79b9_7f4a_7c15) ^ size as u64);
            (tensor.value, tensor.value_id) = (hashes(row).map_or(0, |hash| key(hash.as_bytes())), value_ids(row));
        }
    }
    Ok(measured)
}

/// The traces of all sets.
pub struct Traces<'a>(Vec<Feed<'a>>);

impl<'a> Traces<'a> {
    pub fn open(tables: &RunTables, program: &'a Program, detail: Detail) -> Result<Self> {
        let sets = by_set(&tables.parts(Table::Traces)?);
        Ok(Self(sets.into_iter().map(|parts| Feed::new(parts, Some(program), detail)).collect()))
    }

    /// Adds the traces up to `time` to `into`, and returns whether there may be more of them.
    pub fn until(&mut self, time: i64, into: &mut Vec<Measured>) -> Result<bool> {
        let (start, share, mut has_more) = (into.len(), MAX_WINDOW / self.0.len().max(1), false);
        for feed in &mut self.0 {
            let limit = into.len() + share;
            feed.take_while(into, limit, |row| row.time <= time)?;
            has_more |= into.len() == limit;
        }
        if self.0.len() > 1 {
            into[start..].sort_by_key(|row| row.time);
        }
        Ok(has_more)
    }
}

pub struct Call {
    pub function: Arc<str>,
    pub number: i64,
    /// Whether its window holds it alone.
    pub is_alone: bool,
    pub lacks_traces: bool,
    pub graph: Option<usize>,
}

pub struct Execution {
    pub file_set: i32,
    pub index: i64,
    pub time: i64,
    pub op_type: Arc<str>,
    pub user: Arc<UserLine>,
    pub input_ids: Vec<i64>,
    pub output_ids: Vec<i64>,
    pub outputs: Vec<Measured>,
    pub call: Option<Arc<Call>>,
}

impl Execution {
    /// Whether any output was checked for NaN.
    pub fn is_measured(&self) -> bool {
        self.outputs.iter().any(|output| output.health.is_measured())
    }

    pub fn site(&self) -> Site {
        let (op_type, user) = (Some(self.op_type.to_string()), (*self.user).clone());
        let site = Site {
            op_type,
            file_set: Some(self.file_set.into()),
            execution_index: Some(self.index),
            user,
            ..Site::default()
        };
        in_call(site, self.call.as_deref())
    }
}

fn in_call(site: Site, call: Option<&Call>) -> Site {
    let call = call.filter(|call| call.is_alone);
    Site { tf_function: call.map(|call| call.function.to_string()), call: call.map(|call| call.number), ..site }
}

impl Measured {
    /// Where a trace was made.
    pub fn site(&self, program: &Program, call: Option<&Call>) -> Site {
        let site = self.op.map(|op| program.site(op as usize)).unwrap_or_default();
        let call = call.filter(|_| !self.is_in_dataset(program));
        in_call(Site { file_set: Some(self.file_set.into()), trace_index: Some(self.index), ..site }, call)
    }

    pub fn is_in_dataset(&self, program: &Program) -> bool {
        self.op.is_some_and(|op| program.graphs[program.ops[op as usize].graph].is_dataset)
    }
}

/// The executions of all sets, each with its outputs and its call.
pub struct Executions {
    sets: Vec<SetFeed>,
    calls: HashMap<(i64, i64), Arc<Call>>,
    user_lines: UserLines,
    types: Interner,
}

struct SetFeed {
    groups: Box<dyn Iterator<Item = Result<RowGroup>> + Send>,
    outputs: Feed<'static>,
    ready: std::vec::IntoIter<Execution>,
}

impl Executions {
    pub fn open(tables: &RunTables, program: &Program, detail: Detail) -> Result<Self> {
        let (mut calls, mut types) = (HashMap::default(), Interner::default());
        tables.each(Table::Calls, &[], |rows| {
            let [sets, indexes, numbers, missing] =
                ["file_set", "execution_index", "call", "missing_trace_count"].map(|name| rows.ints(name));
            let [functions, statuses, graph_ids] = ["tf_function", "status", "graph_id"].map(|name| rows.texts(name));
            for row in 0..rows.len() {
                let call = Call {
                    function: types.get(functions(row).unwrap_or_default()),
                    number: numbers(row).unwrap_or(0),
                    is_alone: statuses(row) == Some("ok"),
                    lacks_traces: missing(row) > Some(0),
                    graph: graph_ids(row).and_then(|id| program.graph(id)),
                };
                calls.extend(sets(row).zip(indexes(row)).map(|place| (place, Arc::new(call))));
            }
        })?;
        let outputs = tables.parts(Table::ExecutionOutputs)?;
        let feed = |parts: Vec<Entry>| {
            // The outputs of a part are in the part of the same name, if it has any.
            let own =
                outputs.iter().filter(|output| parts.iter().any(|part| part.location.name() == output.location.name()));
            let outputs = Feed::new(own.cloned().collect(), None, detail);
            SetFeed { groups: Box::new(row_groups(Table::Executions, parts)), outputs, ready: Vec::new().into_iter() }
        };
        let sets = by_set(&tables.parts(Table::Executions)?).into_iter().map(feed).collect();
        Ok(Self { sets, calls, user_lines: UserLines::default(), types })
    }

    /// The earliest that is left. Sets are numbered in the order of their conversion, which need not be that of time.
    pub fn next(&mut self) -> Result<Option<Execution>> {
        let columns = ["file_set", "execution_index", "time", "op_type", "input_tensor_ids", "output_tensor_ids"];
        for set in 0..self.sets.len() {
            while self.sets[set].ready.len() == 0
                && let Some(group) = self.sets[set].groups.next()
            {
                self.sets[set].ready =
                    self.decode(set, &group?.read(&[&columns[..], &UserLines::COLUMNS].concat())?)?.into_iter();
            }
        }
        self.sets.retain(|set| set.ready.len() > 0);
        Ok(self.sets.iter_mut().min_by_key(|set| set.ready.as_slice()[0].time).and_then(|set| set.ready.next()))
    }

    fn decode(&mut self, feed: usize, rows: &Rows) -> Result<Vec<Execution>> {
        let [sets, indexes, times] = ["file_set", "execution_index", "time"].map(|name| rows.ints(name));
        let (types, inputs, outputs) =
            (rows.texts("op_type"), rows.int_lists("input_tensor_ids"), rows.int_lists("output_tensor_ids"));
        let mut executions = Vec::with_capacity(rows.len());
        for (row, user) in self.user_lines.of(rows).into_iter().enumerate() {
            let (set, index, mut measured) = (sets(row).unwrap_or(0), indexes(row).unwrap_or(0), Vec::new());
            self.sets[feed].outputs.take_while(&mut measured, usize::MAX, |output| {
                (output.file_set.into(), output.index) <= (set, index)
            })?;
            executions.push(Execution {
                file_set: set as i32,
                index,
                time: times(row).unwrap_or(i64::MIN),
                op_type: self.types.get(types(row).unwrap_or_default()),
                user,
                input_ids: inputs(row).to_vec(),
                output_ids: outputs(row).to_vec(),
                outputs: measured,
                call: self.calls.remove(&(set, index)),
            });
        }
        Ok(executions)
    }
}

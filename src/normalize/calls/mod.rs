//! Gives traces to calls, and judges whether that is right.
//!
//! Nothing in a trace names its call. An execution is written when its call returns, so a trace belongs to
//! the first function execution at or after it, unless a call failed or threads overlapped.

mod status;
mod windows;

use foldhash::HashMap;
use serde::{Deserialize, Serialize};

pub use self::windows::{Tallier, Windows};
use super::catalog::Catalog;
use super::facts::Seen;
use super::graphs::only;
use crate::ids::{assign_id, key};
use crate::names;
use crate::tables::Batch;
use crate::tables::cells::Time;
use crate::tables::tensor_rows;
use crate::text::stated;

/// What a call calls, and from where.
#[derive(Serialize, Deserialize)]
pub struct Callee {
    pub op_type: String,
    pub graph_id: String,
    pub stack_id: Option<i64>,
    pub session_run: i32,
}

impl Callee {
    pub fn key(&self) -> u64 {
        let numbers = [self.stack_id.unwrap_or(0), self.session_run.into()].map(i64::to_le_bytes);
        key(&[self.op_type.as_bytes(), self.graph_id.as_bytes(), numbers.as_flattened()].concat())
    }

    fn graph_name(&self) -> &str {
        names::called_graph(&self.op_type).unwrap_or(&self.op_type)
    }
}

/// A call's execution index, end time and callee key. A checkpoint can hold millions, so it is a tuple.
#[derive(Clone, Copy, Serialize, Deserialize)]
pub struct CallRecord(pub i64, pub Option<i64>, pub u64);

/// A call ID, a graph key, how many traces of that graph the call's window holds, and the time of the first.
#[derive(Clone, Copy, Serialize, Deserialize)]
pub struct Tally(i64, u64, i64, i64);

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Status {
    Ok,
    Shared,
    Interleaved,
}

pub struct Call<'a> {
    id: i64,
    file_set: usize,
    execution_index: i64,
    end_time: Option<i64>,
    pub callee: &'a Callee,
    number: i64,
    /// The key of its graph.
    graph: Option<u64>,
    /// How many traces of each graph its window holds.
    held: Vec<(u64, i64)>,
    start_time: Option<i64>,
    /// How many of its graph's tensors have traces somewhere.
    pub expected: Option<i64>,
    pub status: Status,
}

impl Call<'_> {
    pub fn function(&self) -> &str {
        names::function_name(self.callee.graph_name())
    }

    pub fn trace_count(&self) -> i64 {
        self.held.iter().map(|(_, count)| count).sum()
    }

    fn own_traces(&self) -> i64 {
        self.held.iter().find(|(graph, _)| Some(*graph) == self.graph).map_or(0, |(_, count)| *count)
    }

    pub fn missing_traces(&self) -> Option<i64> {
        self.expected.map(|expected| (expected - self.own_traces()).max(0))
    }
}

/// Builds the run's calls, in file order. `records` gives each with its set.
pub fn judge<'a>(
    records: impl Iterator<Item = (usize, CallRecord)>,
    tallies: impl Iterator<Item = Tally>,
    seen: &'a Seen,
    catalog: &Catalog,
) -> Vec<Call<'a>> {
    let new_call = |(file_set, CallRecord(execution_index, end_time, callee))| {
        let callee = seen.callees.get(&callee)?;
        let (id, graph) =
            (assign_id(file_set, execution_index as usize), stated(&callee.graph_id).map(str::as_bytes).map(key));
        let (number, held, start_time, expected) = Default::default();
        Some(Call {
            id,
            file_set,
            execution_index,
            end_time,
            callee,
            number,
            graph,
            held,
            start_time,
            expected,
            status: Status::Ok,
        })
    };
    let mut calls: Vec<Call> = records.filter_map(new_call).collect();
    for Tally(call_id, graph, count, first_time) in tallies {
        let Ok(at) = calls.binary_search_by_key(&call_id, |call| call.id) else { continue };
        let call = &mut calls[at];
        match call.held.iter_mut().find(|(held, _)| *held == graph) {
            Some((_, total)) => *total += count,
            None => call.held.push((graph, count)),
        }
        call.start_time = Some(call.start_time.unwrap_or(first_time).min(first_time));
    }
    calls.sort_by_key(|call| call.end_time);
    let mut numbers: HashMap<&str, i64> = HashMap::default();
    // A tape's functions, and calls from a second thread, name no graph. An op type stands for one graph, though.
    let mut graph_of_type: HashMap<&str, u64> = HashMap::default();
    for call in &mut calls {
        let next = numbers.entry(names::function_name(call.callee.graph_name())).or_default();
        (call.number, *next) = (*next, *next + 1);
        let is_named = |&graph: &u64| {
            catalog
                .graphs
                .find(graph)
                .is_some_and(|graph| catalog.graphs.graphs[graph].name == call.callee.graph_name())
        };
        call.graph = call.graph.or_else(|| only(call.held.iter().map(|(graph, _)| *graph).filter(is_named)));
        graph_of_type.extend(call.graph.map(|graph| (&*call.callee.op_type, graph)));
    }
    for call in &mut calls {
        let is_function = call.callee.session_run == 0;
        call.graph = call.graph.or(graph_of_type.get(&*call.callee.op_type).copied().filter(|_| is_function));
        let traced = call.graph.and_then(|graph| seen.traced.get(&graph)).filter(|_| is_function);
        call.expected = traced.map(|tensors| tensors.len() as i64);
    }
    status::assign(&mut calls, &catalog.graphs);
    calls.sort_by_key(|call| call.id);
    calls
}

pub fn rows(calls: &[Call], catalog: &Catalog) -> Batch {
    let inferred = |call: &Call| Some(&*catalog.graphs.graphs[catalog.graphs.find(call.graph?)?].id);
    Batch::of(calls.iter().map(|call| tensor_rows::Call {
        call_id: call.id,
        tf_function: call.function(),
        call: call.number,
        status: ["ok", "shared", "interleaved"][call.status as usize],
        graph_id: stated(&call.callee.graph_id).or_else(|| inferred(call)),
        stack_id: call.callee.stack_id,
        file_set: call.file_set as i32,
        execution_index: call.execution_index,
        start_time: call.start_time.map(Time),
        end_time: call.end_time.map(Time),
        trace_count: call.trace_count(),
        missing_trace_count: call.missing_traces(),
    }))
}

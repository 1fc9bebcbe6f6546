//! Whether a window holds its own call alone.
//!
//! A call traces each tensor of its own graph once. A surplus that a later window lacks is another thread's
//! call in progress. A surplus that is never made up for is a call that failed or was not recorded.

use foldhash::{HashMap, HashSet};

use super::{Call, Status};
use crate::decode::proto::SessionRun;
use crate::names::{self, Input};
use crate::normalize::graphs::Graphs;

/// `calls` are in order of time.
pub fn assign(calls: &mut [Call], graphs: &Graphs) {
    mark_strangers(calls, graphs);
    for call in calls.iter_mut() {
        if call.expected.is_some_and(|expected| call.own_traces() > expected) {
            call.status = Status::Shared;
        }
        if call.callee.session_run == SessionRun::Overlapped as i32 {
            call.status = Status::Interleaved;
        }
    }
    mark_overlaps(calls);
}

/// Marks windows with traces of a function that their own cannot have called.
fn mark_strangers(calls: &mut [Call], graphs: &Graphs) {
    let mut windows: HashMap<u64, usize> = HashMap::default();
    let mut meetings: HashMap<(u64, u64), usize> = HashMap::default();
    let is_inside = |inner, outer| {
        graphs.find(inner).zip(graphs.find(outer)).is_none_or(|(inner, outer)| {
            graphs.graphs[inner].outer.is_none() || graphs.lineage(inner).any(|at| at == outer)
        })
    };
    for call in calls.iter().filter(|call| call.callee.session_run == 0) {
        let Some(own) = call.graph else { continue };
        *windows.entry(own).or_default() += 1;
        call.held
            .iter()
            .filter(|(other, _)| *other != own)
            .for_each(|(other, _)| *meetings.entry((own, *other)).or_default() += 1);
    }
    // A function that is in every window is called, even if nothing reads its result.
    meetings.retain(|&(own, other), count| (*count == 1 || *count < windows[&own]) && !is_inside(other, own));
    if meetings.is_empty() {
        return;
    }
    let calls_functions = |op: &&crate::normalize::graphs::Op| {
        names::is_call(&op.record.op_type)
            || op.record.inputs.iter().any(|name| names::is_call(Input::parse(name).op_name))
    };
    let callers: HashSet<usize> = graphs.ops.iter().filter(calls_functions).map(|op| op.graph).collect();
    let callers: HashSet<usize> = callers.into_iter().flat_map(|graph| graphs.lineage(graph)).collect();
    for call in calls {
        let own = call.graph.filter(|&own| graphs.find(own).is_some_and(|own| !callers.contains(&own)));
        if own.is_some_and(|own| call.held.iter().any(|&(other, _)| meetings.contains_key(&(own, other)))) {
            call.status = Status::Shared;
        }
    }
}

fn mark_overlaps(calls: &mut [Call]) {
    // For each called graph, and each window that touches it, its traces that no returned call accounts for.
    let mut ledgers: HashMap<u64, Vec<(usize, i64)>> = calls
        .iter()
        .filter(|call| call.expected.is_some())
        .filter_map(|call| Some((call.graph?, Vec::new())))
        .collect();
    for (at, call) in calls.iter().enumerate() {
        let own = call.graph.zip(call.expected).map(|(graph, expected)| (graph, call.own_traces() - expected));
        for (graph, change) in call.held.iter().copied().filter(|(graph, _)| Some(*graph) != call.graph).chain(own) {
            if let Some(ledger) = ledgers.get_mut(&graph) {
                ledger.push((at, (ledger.last().map_or(0, |(_, balance)| *balance) + change).max(0)));
            }
        }
    }
    for ledger in ledgers.values() {
        let mut never_repaid = i64::MAX;
        for pair in ledger.windows(2).rev() {
            let [(from, balance), (to, next_balance)] = [pair[0], pair[1]];
            never_repaid = never_repaid.min(next_balance);
            if balance > never_repaid {
                calls[from..=to].iter_mut().for_each(|call| call.status = Status::Interleaved);
            }
        }
    }
}

//! Explains tables that are emptier than the user expects.

use std::collections::{BTreeMap, BTreeSet};

use super::calls::{Call, Status};
use super::catalog::Catalog;
use super::problems::{Kind, Problems};
use crate::discover::sets::Suffix;

/// How many records a circular buffer keeps, unless told otherwise.
const DEFAULT_BUFFER: i64 = 1000;

/// Adds the problems of a Debugger V2 run. `counts` holds the records of each set's executions and traces.
pub fn explain(
    problems: &mut BTreeMap<(usize, Suffix), Problems>,
    counts: &BTreeMap<(usize, Suffix), i64>,
    calls: &[Call],
    catalog: &Catalog,
) {
    let total =
        |wanted| counts.iter().filter(|((_, suffix), _)| *suffix == wanted).map(|(_, count)| count).sum::<i64>();
    let (executions, traces) = (total(Suffix::Execution), total(Suffix::Traces));
    let mut note = |file, kind, detail: String| problems.entry(file).or_default().note(kind, detail);
    let short =
        calls.iter().filter(|call| call.status != Status::Interleaved && call.missing_traces() > Some(0)).count();
    let is_accounted_for = short == 0 && calls.iter().all(|call| call.status == Status::Ok) && !calls.is_empty();
    let mut is_reported = false;
    for (&file, &count) in counts.iter().filter(|(_, count)| **count > 0 && **count % DEFAULT_BUFFER == 0) {
        if file.1 == Suffix::Execution || count == DEFAULT_BUFFER || !is_accounted_for {
            note(file, Kind::CircularBuffer, format!("The file holds exactly {count} records."));
            is_reported |= file.1 == Suffix::Traces;
        }
    }
    let first_traces = (0, Suffix::Traces);
    let is_cut =
        problems.values().any(|problems| Kind::ALL[..=Kind::TornTail as usize].iter().any(|kind| problems.has(*kind)));
    let mut note = |file, kind, detail: String| problems.entry(file).or_default().note(kind, detail);
    if short > 0 && !is_reported && !is_cut {
        note(
            first_traces,
            Kind::CircularBuffer,
            format!("{short} of {} calls lack traces that others have.", calls.len()),
        );
    }
    let ops = catalog.graphs.ops.len();
    if executions + traces == 0 {
        note((0, Suffix::Execution), Kind::NothingRan, String::new());
    }
    if traces == 0 && ops > 0 {
        note(first_traces, Kind::NoTraces, format!("None of the {ops} recorded ops has one."));
    } else if !is_reported && short == 0 {
        let is_unrecorded = |call: &&Call| {
            let graph = crate::text::stated(&call.callee.graph_id);
            call.trace_count() == 0
                && graph.is_some_and(|id| catalog.graphs.find(crate::ids::key(id.as_bytes())).is_none())
        };
        let functions: BTreeSet<&str> = calls.iter().filter(is_unrecorded).map(Call::function).collect();
        if !functions.is_empty() {
            let names: Vec<&str> = functions.into_iter().take(10).collect();
            note(
                first_traces,
                Kind::NoTraces,
                format!("These ran, but their ops have no record: {}.", names.join(", ")),
            );
        }
    }
}

//! Which sets make one run.

use std::collections::BTreeMap;

use foldhash::{HashMap, HashSet};
use prost::Message;

use super::sets::{FileSet, Suffix};
use crate::decode::event::{Event, OpCreation, Trace, kind};
use crate::decode::proto::DebuggedGraph;
use crate::error::Result;
use crate::read::ranges::visit_payloads;

/// A set that an output already holds.
pub struct StoredPlace {
    pub run_id: String,
    pub fingerprint: String,
    pub path: String,
}

/// Groups sets by run ID, keeping the largest copy of each.
///
/// `stored` is asked only when a set states no ID. While the dump is `live`, such a set waits until it is
/// clear which run it belongs to, because a stored set never moves.
pub fn group(
    mut sets: Vec<FileSet>,
    stored: impl FnOnce() -> Result<Vec<StoredPlace>>,
    live: bool,
) -> Result<BTreeMap<String, Vec<FileSet>>> {
    sets.retain(|set| !live || set.metadata.is_some());
    sets.sort_by_key(|set| std::cmp::Reverse(set.files.bytes()));
    let mut fingerprints = HashSet::default();
    sets.retain(|set| fingerprints.insert(set.fingerprint.clone()));
    let stored = if sets.iter().all(|set| set.stated_run_id().is_some()) { Vec::new() } else { stored()? };
    let stored_runs: HashMap<&str, &str> = stored.iter().map(|place| (&*place.fingerprint, &*place.run_id)).collect();

    let mut runs: BTreeMap<String, Vec<FileSet>> = BTreeMap::new();
    let mut strays = Vec::new();
    for set in sets {
        if let Some(run_id) = set.stated_run_id().or(stored_runs.get(&*set.fingerprint).copied()) {
            runs.entry(run_id.into()).or_default().push(set);
        } else if let Some(foreign) = Some(foreign_graph_ids(&set)).filter(|ids| !ids.is_empty()) {
            strays.push((foreign, set));
        } else if !live || has_own_program(&set) {
            runs.entry(set.fingerprint.clone()).or_default().push(set);
        }
    }
    if !strays.is_empty() {
        let reopened = stored.iter().filter_map(|place| {
            let set = FileSet::reopen(&place.path).filter(|set| set.fingerprint == place.fingerprint)?;
            Some((place.run_id.clone(), graph_ids(&set)))
        });
        let found = runs.iter().flat_map(|(run_id, sets)| sets.iter().map(|set| (run_id.clone(), graph_ids(set))));
        let owners: Vec<_> = found.chain(reopened).collect();
        for (foreign, set) in strays {
            match owners.iter().find(|(_, graphs)| !graphs.is_disjoint(&foreign)) {
                Some((run_id, _)) => runs.entry(run_id.clone()).or_default().push(set),
                None if live && !has_own_program(&set) => {}
                None => runs.entry(set.fingerprint.clone()).or_default().push(set),
            }
        }
    }
    for sets in runs.values_mut() {
        sets.sort_by(|a, b| (a.start_time, &a.fingerprint).cmp(&(b.start_time, &b.fingerprint)));
    }
    Ok(runs)
}

fn has_own_program(set: &FileSet) -> bool {
    set.files.get(Suffix::SourceFiles).is_some_and(|file| file.size > 0)
}

// A file that cannot be read names no graph here. The conversion of its run reports why.

/// The graphs that a set's first traces name and that it has no record of.
fn foreign_graph_ids(set: &FileSet) -> HashSet<Vec<u8>> {
    let graph_id = |payload: &[u8]| {
        let trace = Trace::decode(Event::decode(payload).ok()?.expect(kind::TRACE).ok()?).ok()?;
        Some(trace.key.graph_id.to_vec()).filter(|id| !id.is_empty())
    };
    let mut ids = HashSet::default();
    if let Some(file) = set.files.get(Suffix::Traces) {
        let _ = visit_payloads(file, 1 << 20, |payload| ids.extend(graph_id(payload)));
    }
    if ids.is_empty() { ids } else { &ids - &graph_ids(set) }
}

fn graph_ids(set: &FileSet) -> HashSet<Vec<u8>> {
    let graph_id = |payload: &[u8]| match Event::decode(payload).ok()? {
        Event { kind: kind::OP, message, .. } => Some(OpCreation::decode(message).ok()?.graph_id.to_vec()),
        Event { kind: kind::GRAPH, message, .. } => Some(DebuggedGraph::decode(message).ok()?.graph_id.into_bytes()),
        _ => None,
    };
    let mut ids = HashSet::default();
    if let Some(file) = set.files.get(Suffix::Graphs) {
        let _ = visit_payloads(file, file.size, |payload| ids.extend(graph_id(payload)));
    }
    ids
}

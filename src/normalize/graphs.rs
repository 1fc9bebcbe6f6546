//! Graphs and their ops, indexed by the names that other records use for them.

use std::collections::hash_map::Entry;
use std::sync::Arc;

use foldhash::HashMap;

use super::items::OpRecord;
use super::stacks::Resolved;
use crate::decode::proto::DebuggedGraph;
use crate::names::{self, Input};

/// A graph that some record names. It need not have a record of its own.
#[derive(Default)]
pub struct Graph {
    pub id: String,
    pub name: String,
    pub outer: Option<usize>,
    /// The names of the graphs from the outermost to this one, without counters.
    pub path: String,
    /// Whether it runs in an input pipeline, on threads of its own.
    pub is_dataset: bool,
    /// The last op of each name.
    op_by_name: HashMap<Arc<str>, usize>,
}

pub struct Op {
    pub id: i64,
    pub file_set: usize,
    pub time: Option<i64>,
    pub graph: usize,
    pub record: OpRecord,
    pub stack: Option<Resolved>,
    pub forward: Option<usize>,
    /// The previous op with this name in this graph.
    namesake: Option<usize>,
}

#[derive(Default)]
pub struct Graphs {
    pub records: Vec<(Option<i64>, DebuggedGraph)>,
    pub graphs: Vec<Graph>,
    pub ops: Vec<Op>,
    by_key: HashMap<u64, usize>,
}

impl Graphs {
    fn intern(&mut self, id: &str) -> usize {
        *self.by_key.entry(crate::ids::key(id.as_bytes())).or_insert_with(|| {
            self.graphs.push(Graph { id: id.into(), ..Graph::default() });
            self.graphs.len() - 1
        })
    }

    pub fn add_graph(&mut self, time: Option<i64>, record: DebuggedGraph) {
        let outer = (!record.outer_context_id.is_empty()).then(|| self.intern(&record.outer_context_id));
        let at = self.intern(&record.graph_id);
        (self.graphs[at].name, self.graphs[at].outer) = (record.graph_name.clone(), outer);
        self.records.push((time, record));
    }

    pub fn add_op(&mut self, id: i64, file_set: usize, time: Option<i64>, record: OpRecord) {
        let last = self.ops.last().filter(|last| Arc::ptr_eq(&last.record.graph_id, &record.graph_id));
        let at = last.map(|last| last.graph).unwrap_or_else(|| self.intern(&record.graph_id));
        let graph = &mut self.graphs[at];
        if graph.name.is_empty() {
            graph.name = record.graph_name.to_string();
        }
        let namesake = graph.op_by_name.insert(record.name.clone(), self.ops.len());
        self.ops.push(Op { id, file_set, time, graph: at, record, stack: None, forward: None, namesake });
    }

    /// Call it once every record is added.
    pub fn link(&mut self) {
        for at in 0..self.graphs.len() {
            let mut chain: Vec<&str> = self.lineage(at).map(|graph| &*self.graphs[graph].name).collect();
            chain.retain(|name| !name.is_empty());
            let is_dataset = chain.iter().any(|name| names::is_dataset(name));
            let path: Vec<_> = chain.into_iter().rev().map(names::without_counters).collect();
            (self.graphs[at].path, self.graphs[at].is_dataset) = (path.join("/"), is_dataset);
        }
        // TensorFlow 2.2 records a placeholder as `<name>_<tensor id>`, but its consumers use the bare name.
        for (at, op) in self.ops.iter().enumerate().filter(|(_, op)| &*op.record.op_type == "Placeholder") {
            let suffix = op.record.output_tensor_ids.first().map(|id| format!("_{id}"));
            if let Some(bare) = suffix.and_then(|suffix| op.record.name.strip_suffix(&suffix))
                && let Entry::Vacant(entry) = self.graphs[op.graph].op_by_name.entry(bare.into())
            {
                entry.insert(at);
            }
        }
    }

    /// A graph, and then the graphs around it.
    pub fn lineage(&self, graph: usize) -> impl Iterator<Item = usize> {
        let outer = move |&inner: &usize| self.graphs[inner].outer.filter(|outer| ![graph, inner].contains(outer));
        std::iter::successors(Some(graph), outer).take(names::MAX_GRAPH_DEPTH)
    }

    pub fn find(&self, key: u64) -> Option<usize> {
        self.by_key.get(&key).copied()
    }

    /// The ops with this name, latest first. Real graphs have at most two.
    pub fn named(&self, graph: usize, name: &str) -> impl Iterator<Item = usize> {
        let last = self.graphs[graph].op_by_name.get(name).copied();
        std::iter::successors(last, |&op| self.ops[op].namesake).take(16)
    }

    /// The op behind an input, if only one fits.
    pub fn producer(&self, consumer: usize, input: Input) -> Option<usize> {
        let graph = self.ops[consumer].graph;
        let mut fits = self.named(graph, input.op_name);
        match (fits.next()?, fits.next()) {
            (only, None) => Some(only),
            // Of two namesakes, the placeholder has the name by accident.
            _ => only(self.named(graph, input.op_name).filter(|&op| &*self.ops[op].record.op_type != "Placeholder")),
        }
    }
}

/// The item, if there is exactly one.
pub fn only<T>(mut items: impl Iterator<Item = T>) -> Option<T> {
    items.next().filter(|_| items.next().is_none())
}

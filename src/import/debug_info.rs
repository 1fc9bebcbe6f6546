//! `GraphDebugInfo`, joined to its graph where that lies beside it.

use std::collections::BTreeMap;

use foldhash::HashMap;
use prost::Message;

use super::recorder::{Recorder, location};
use crate::decode::proto::{
    FileLineCol, GraphDebugInfo, GraphDef, GraphOpCreation, MetaGraphDef, NodeDef, SavedModel,
    graph_debug_info::StackTrace,
};
use crate::discover::foreign::{Foreign, Form};
use crate::error::Result;
use crate::store::Entry;

/// The ID of the graph that is outside every function.
const TOP_LEVEL: &str = "top_level";

fn decode<M: Message + Default>(file: &Entry, recorder: &Recorder) -> Result<M> {
    M::decode(&file.read_all()?[..]).or_else(|error| {
        recorder.problem(&file.location, format!("The file is cut short or damaged: {error}"))?;
        Ok(M::default())
    })
}

pub fn read(input: &Foreign, recorder: &Recorder) -> Result<()> {
    let info: GraphDebugInfo = decode(&input.files[0], recorder)?;
    let meta_graphs = match (input.files.get(1), input.form) {
        (None, _) => Vec::new(),
        (Some(file), Form::SavedModel) => decode::<SavedModel>(file, recorder)?.meta_graphs,
        (Some(file), _) => vec![decode::<MetaGraphDef>(file, recorder)?],
    };
    let graphs: Vec<GraphDef> = meta_graphs.into_iter().filter_map(|meta| meta.graph_def).collect();
    let mut nodes: BTreeMap<&str, &[NodeDef]> = BTreeMap::new();
    for graph in &graphs {
        nodes.entry("").or_insert(&graph.node);
        for function in graph.library.iter().flat_map(|library| &library.function) {
            nodes
                .entry(function.signature.as_ref().map_or("", |signature| &signature.name))
                .or_insert(&function.node_def);
        }
    }

    // Where a key has both forms, TensorFlow reads `traces`.
    let by_id = info.name_to_trace_id.iter().map(|(key, id)| (key, info.traces_by_id.get(id)));
    let mut traces: BTreeMap<&str, BTreeMap<&str, Option<&StackTrace>>> = BTreeMap::new();
    for (key, trace) in by_id.chain(info.traces.iter().map(|(key, trace)| (key, Some(trace)))) {
        let (node, function) = key.split_once('@').unwrap_or((key, ""));
        traces.entry(function).or_default().insert(node, trace);
        nodes.entry(function).or_default();
        if trace.is_none() {
            recorder.problem(&input.files[0].location, format!("{key:?} names a stack that the file lacks"))?;
        }
    }

    let mut frames = Frames { info: &info, recorder, ids: HashMap::default() };
    for (function, nodes) in nodes {
        let graph_id = if function.is_empty() { TOP_LEVEL } else { function };
        recorder.graph(0.0, graph_id, function, "")?;
        let mut traces = traces.remove(function).unwrap_or_default();
        let mut write = |op: GraphOpCreation, trace: Option<&StackTrace>| {
            let code_location = trace.map(|trace| frames.of(trace)).transpose()?.and_then(location);
            recorder.op(0.0, GraphOpCreation { graph_id: graph_id.into(), code_location, ..op })
        };
        for node in nodes {
            let (op_name, op_type, input_names) = (node.name.clone(), node.op.clone(), node.input.clone());
            write(
                GraphOpCreation { op_name, op_type, input_names, ..Default::default() },
                traces.remove(&*node.name).flatten(),
            )?;
        }
        // Arguments have a stack but no node, and so has everything when the graph is absent.
        for (name, trace) in traces {
            write(GraphOpCreation { op_name: name.into(), ..Default::default() }, trace)?;
        }
    }
    Ok(())
}

struct Frames<'a> {
    info: &'a GraphDebugInfo,
    recorder: &'a Recorder,
    ids: HashMap<u64, String>,
}

impl Frames<'_> {
    fn record(&self, spot: &FileLineCol) -> Result<String> {
        let path = usize::try_from(spot.file_index).ok().and_then(|index| self.info.files.get(index));
        self.recorder.frame(FileLineCol {
            file_index: 0,
            file_path: Some(path.cloned().unwrap_or_default()),
            ..spot.clone()
        })
    }

    /// The IDs of a stack's frames, outermost first.
    fn of(&mut self, trace: &StackTrace) -> Result<Vec<String>> {
        if !trace.file_line_cols.is_empty() {
            return trace.file_line_cols.iter().rev().map(|spot| self.record(spot)).collect();
        }
        let mut ids = Vec::new();
        for id in &trace.frame_id {
            if !self.ids.contains_key(id) {
                // An ID that nothing is recorded under keeps the lost frame's place.
                let recorded =
                    self.info.frames_by_id.get(id).map_or(Ok(format!("lost {id}")), |spot| self.record(spot))?;
                self.ids.insert(*id, recorded);
            }
            ids.push(self.ids[id].clone());
        }
        Ok(ids)
    }
}

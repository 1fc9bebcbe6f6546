//! tfdbg v1's `Event`s, whether they come from files or over gRPC.

use parking_lot::Mutex;

use foldhash::HashMap;
use prost::Message;
use serde::{Deserialize, Serialize};

use super::recorder::Recorder;
use crate::decode::proto::{
    Execution, GraphDef, GraphExecutionTrace, GraphOpCreation, NodeDef, SessionRun, TensorProto, debug_event::What,
    summary,
};
use crate::error::Result;
use crate::names::Input;
use crate::tensor::mode;

/// What the debugger adds to a tensor's event, as JSON.
#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct TensorMetadata {
    pub device: String,
    pub num_chunks: usize,
    pub chunk_index: usize,
}

impl TensorMetadata {
    pub fn of(value: &summary::Value) -> Self {
        let content = value.metadata.as_ref().and_then(|metadata| metadata.plugin_data.as_ref());
        content.and_then(|data| serde_json::from_slice(&data.content).ok()).unwrap_or_default()
    }
}

/// What a `Session.run` feeds and fetches. Only this says which graphs a later run uses.
#[derive(Deserialize, Serialize)]
struct Signature {
    #[serde(default)]
    input_names: Vec<String>,
    #[serde(default)]
    output_names: Vec<String>,
    #[serde(default)]
    target_nodes: Vec<String>,
}

/// The device and ID of each graph that a run is partitioned into.
type Partitions = Vec<(String, String)>;

#[derive(Default)]
struct Shared {
    by_signature: HashMap<String, Partitions>,
    runs_begun: u64,
    runs_open: u64,
}

/// What all the streams of one input share.
#[derive(Default)]
pub struct Sessions(Mutex<Shared>);

struct OpenRun {
    signature: String,
    runs_begun: u64,
    began_beside_another: bool,
}

/// The events of one connection or directory.
#[derive(Default)]
pub struct Stream {
    /// Graphs that came since the last run began.
    announced: Partitions,
    partitions: Partitions,
    runs: Vec<OpenRun>,
    last_micros: f64,
}

impl Stream {
    pub fn graph(&mut self, recorder: &Recorder, micros: f64, device: &str, graph: &GraphDef) -> Result<()> {
        let copies: HashMap<&str, &str> = (graph.node.iter().filter(|node| node.name.starts_with("__copy_")))
            .filter_map(|node| Some((&*node.name, &**node.input.first()?)))
            .collect();
        let is_inserted = |name: &str| name.starts_with("__copy_") || name.starts_with("__dbg_");
        let input_name = |name: &String| {
            let input = Input::parse(name);
            match copies
                .get(input.op_name)
                .filter(|_| input.slot.is_some())
                .map_or(input, |copied| Input::parse(copied))
            {
                Input { op_name, .. } if is_inserted(op_name) => None,
                Input { op_name, slot: Some(slot) } => Some(format!("{op_name}:{slot}")),
                Input { op_name, slot: None } => Some(format!("^{op_name}")),
            }
        };
        let op = |node: &NodeDef| GraphOpCreation {
            op_name: node.name.clone(),
            op_type: node.op.clone(),
            input_names: node.input.iter().filter_map(input_name).collect(),
            ..GraphOpCreation::default()
        };
        let ops: Vec<_> = graph.node.iter().filter(|node| !is_inserted(&node.name)).map(op).collect();
        let device = graph.node.first().map(|node| &*node.device).filter(|name| !name.is_empty()).unwrap_or(device);
        // Every run directory repeats its graphs, so a graph is known by its content.
        let content: Vec<u8> = ops.iter().flat_map(Message::encode_to_vec).chain(device.bytes()).collect();
        let (graph_id, is_new) = recorder.identify(&content);
        if is_new {
            recorder.graph(micros / 1e6, &graph_id, device, "")?;
            for op in ops {
                recorder.op(micros / 1e6, GraphOpCreation { graph_id: graph_id.clone(), ..op })?;
            }
        }
        self.announced.push((device.into(), graph_id));
        Ok(())
    }

    /// Returns whether `message` is the metadata that begins a `Session.run`.
    pub fn begin_run(&mut self, sessions: &Sessions, micros: f64, message: &str) -> bool {
        let signature =
            serde_json::from_str::<Signature>(message).and_then(|signature| serde_json::to_string(&signature));
        let Ok(signature) = signature else { return false };
        let mut shared = sessions.0.lock();
        if !self.announced.is_empty() {
            shared.by_signature.insert(signature.clone(), std::mem::take(&mut self.announced));
        }
        self.partitions = shared.by_signature.get(&signature).cloned().unwrap_or_default();
        (shared.runs_begun, shared.runs_open) = (shared.runs_begun + 1, shared.runs_open + 1);
        self.runs.push(OpenRun {
            signature,
            runs_begun: shared.runs_begun,
            began_beside_another: shared.runs_open > 1,
        });
        self.last_micros = self.last_micros.max(micros);
        true
    }

    /// Records a whole tensor. `watch` is `<node>:<slot>:<debug op>`.
    pub fn tensor(
        &mut self,
        recorder: &Recorder,
        path: &str,
        micros: f64,
        watch: &str,
        device: &str,
        mut tensor: TensorProto,
    ) -> Result<()> {
        let mut fields = watch.rsplitn(3, ':');
        let (debug_op, slot, node) = (fields.next().unwrap_or_default(), fields.next().map(str::parse), fields.next());
        let Some((Ok(output_slot), op_name)) = slot.zip(node) else {
            return recorder.problem(path, format!("{watch:?} does not name a watched tensor"));
        };
        let tensor_debug_mode = match debug_op {
            "DebugIdentity" | "DebugIdentityV3" => mode::FULL_TENSOR,
            "DebugNumericSummary" => mode::NUMERIC_SUMMARY,
            "DebugNanCount" => mode::NAN_COUNT,
            other => return recorder.problem(path, format!("The debug op {other:?} is not known")),
        };
        // Here a shape without values is a variable that has none yet, not a tensor of zeros.
        let outline =
            TensorProto { dtype: tensor.dtype, tensor_shape: tensor.tensor_shape.clone(), ..TensorProto::default() };
        let is_empty = tensor.tensor_shape.iter().flat_map(|shape| &shape.dim).any(|dim| dim.size == 0);
        tensor.uninitialized = !is_empty && tensor == outline;
        self.last_micros = self.last_micros.max(micros);
        let graph = self.partitions.iter().find(|(name, _)| name == device).or(self.partitions.first());
        let trace = GraphExecutionTrace {
            tfdbg_context_id: graph.map(|(_, id)| id.clone()).unwrap_or_default(),
            op_name: op_name.into(),
            output_slot,
            tensor_debug_mode,
            tensor_proto: Some(tensor),
            device_name: device.into(),
        };
        recorder.write(micros / 1e6, What::GraphExecutionTrace(trace))
    }

    /// Records the open runs as calls that ended with the last event.
    pub fn end_runs(&mut self, recorder: &Recorder, sessions: &Sessions) -> Result<()> {
        let mut shared = sessions.0.lock();
        shared.runs_open -= self.runs.len() as u64;
        for run in std::mem::take(&mut self.runs) {
            let is_alone = !run.began_beside_another && run.runs_begun == shared.runs_begun;
            let execution = Execution {
                op_type: "Session.run".into(),
                graph_id: self.partitions.iter().min().map(|(_, id)| id.clone()).unwrap_or_default(),
                session_run: if is_alone { SessionRun::Alone } else { SessionRun::Overlapped }.into(),
                call_key: run.signature,
                ..Execution::default()
            };
            recorder.write(self.last_micros / 1e6, What::Execution(execution))?;
        }
        Ok(())
    }
}

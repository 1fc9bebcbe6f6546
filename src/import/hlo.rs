//! XLA's HLO dumps: computations become graphs, instructions ops, and Python tracebacks stacks.

use std::io::Read;

use flate2::read::GzDecoder;
use foldhash::HashMap;
use prost::Message;
use rayon::prelude::*;

use super::recorder::{Recorder, location, spot};
use crate::decode::proto::xla::{HloModuleProto, HloProto, OpMetadata, StackFrameIndexProto};
use crate::decode::proto::{FileLineCol, GraphOpCreation};
use crate::discover::foreign::Foreign;
use crate::error::Result;
use crate::progress::Progress;
use crate::read::frame::MAX_PAYLOAD_BYTES;
use crate::store::Entry;

/// JAX keeps at most 512 frames, so a longer chain of callers is a cycle.
const MAX_FRAMES: usize = 1024;

fn decode(file: &Entry) -> Result<Result<HloModuleProto, String>> {
    let mut bytes = file.read_all()?;
    if file.location.name().ends_with(".gz") {
        let mut inflated = Vec::new();
        if let Err(error) = GzDecoder::new(&bytes[..]).take(MAX_PAYLOAD_BYTES).read_to_end(&mut inflated) {
            return Ok(Err(error.to_string()));
        }
        bytes = inflated;
    }
    Ok(HloProto::decode(&bytes[..])
        .map_err(|error| error.to_string())
        .and_then(|hlo| hlo.hlo_module.ok_or("it holds no module".into())))
}

pub fn read(input: &Foreign, recorder: &Recorder, progress: &Progress) -> Result<()> {
    for files in input.files.chunks(rayon::current_num_threads()) {
        progress.advance(0)?;
        for (file, module) in files.iter().zip(files.par_iter().map(decode).collect::<Result<Vec<_>>>()?) {
            match module {
                Ok(module) => record(file, module, recorder)?,
                Err(error) => recorder.problem(&file.location, format!("The file is cut short or damaged: {error}"))?,
            }
        }
    }
    Ok(())
}

fn record(file: &Entry, module: HloModuleProto, recorder: &Recorder) -> Result<()> {
    let name = file.location.name();
    let stage = name.rsplit_once(".hlo.pb").map_or(&*name, |(stage, _)| stage);
    let graph_ids: HashMap<i64, String> = module
        .computations
        .iter()
        .map(|computation| (computation.id, format!("{stage}/{}", computation.name)))
        .collect();
    let mut callers: HashMap<i64, i64> = HashMap::default();
    for computation in &module.computations {
        for &called in computation.instructions.iter().flat_map(|instruction| &instruction.called_computation_ids) {
            callers.entry(called).or_insert(computation.id);
        }
    }
    let mut stacks =
        Stacks { file, recorder, index: &module.stack_frame_index.unwrap_or_default(), frame_ids: HashMap::default() };
    for computation in module.computations {
        let graph_id = &graph_ids[&computation.id];
        let outer_id = callers.get(&computation.id).map_or("", |caller| &graph_ids[caller]);
        recorder.graph(0.0, graph_id, &computation.name, outer_id)?;
        // An operand is in the same computation, and some releases give only the low half of its ID.
        let names: HashMap<u32, &str> = computation.instructions.iter().map(|op| (op.id as u32, &*op.name)).collect();
        for instruction in &computation.instructions {
            let operand = |id: &i64| format!("{}:0", names.get(&(*id as u32)).map_or(&*id.to_string(), |name| name));
            let metadata = instruction.metadata.clone().unwrap_or_default();
            let op = GraphOpCreation {
                op_name: instruction.name.clone(),
                op_type: instruction.opcode.clone(),
                graph_id: graph_id.clone(),
                input_names: instruction.operand_ids.iter().map(operand).collect(),
                code_location: location(stacks.of(&metadata)?),
                called_graph_ids: instruction
                    .called_computation_ids
                    .iter()
                    .filter_map(|id| graph_ids.get(id).cloned())
                    .collect(),
                lowered_from: metadata.op_name,
                ..GraphOpCreation::default()
            };
            recorder.op(0.0, op)?;
        }
    }
    Ok(())
}

struct Stacks<'a> {
    file: &'a Entry,
    recorder: &'a Recorder,
    index: &'a StackFrameIndexProto,
    frame_ids: HashMap<i32, String>,
}

/// IDs in the index count from 1.
fn nth<T>(items: &[T], id: i32) -> Option<&T> {
    items.get(usize::try_from(id).ok()?.checked_sub(1)?)
}

impl Stacks<'_> {
    /// The IDs of an instruction's frames, outermost first.
    fn of(&mut self, metadata: &OpMetadata) -> Result<Vec<String>> {
        if metadata.stack_frame_id == 0 && !metadata.source_file.is_empty() {
            return Ok(vec![self.recorder.frame(spot(&metadata.source_file, metadata.source_line, ""))?]);
        }
        let frames = &self.index.stack_frames;
        let mut chain = Vec::new();
        let mut next = metadata.stack_frame_id;
        while next != 0 {
            let Some(frame) = nth(frames, next).filter(|_| chain.len() < MAX_FRAMES.min(frames.len())) else {
                self.recorder
                    .problem(&self.file.location, format!("Stack {} is broken or cyclic", metadata.stack_frame_id))?;
                return Ok(Vec::new());
            };
            chain.push(frame.file_location_id);
            next = frame.parent_frame_id;
        }
        chain.into_iter().rev().map(|place| self.frame(place)).collect()
    }

    fn frame(&mut self, location_id: i32) -> Result<String> {
        if let Some(id) = self.frame_ids.get(&location_id) {
            return Ok(id.clone());
        }
        let Some(place) = nth(&self.index.file_locations, location_id) else {
            return Ok(format!("lost {location_id}"));
        };
        let name = |names, id| nth(names, id).map_or("", String::as_str);
        let spot = spot(
            name(&self.index.file_names, place.file_name_id),
            place.line,
            name(&self.index.function_names, place.function_name_id),
        );
        let id = self.recorder.frame(FileLineCol { col: Some(place.column), ..spot })?;
        self.frame_ids.insert(location_id, id.clone());
        Ok(id)
    }
}

//! What every importer writes to.

use parking_lot::Mutex;
use std::fmt::Display;
use std::path::Path;

use foldhash::{HashMap, HashSet};
use prost::Message;

use crate::decode::proto::{
    CodeLocation, DebugMetadata, DebuggedGraph, FileLineCol, GraphOpCreation, ImportProblem, StackFrameWithId,
    debug_event::What,
};
use crate::error::{At, Result};
use crate::ids::derive_id;
use crate::writer::DumpWriter;

pub struct Recorder {
    writer: DumpWriter,
    written: Mutex<HashSet<String>>,
    #[cfg_attr(not(feature = "listen"), expect(dead_code))]
    latest: Mutex<HashMap<String, String>>,
}

impl Recorder {
    /// A `wall_time` of 0 is no time.
    pub fn create(directory: &Path, run_id: &str, kind: &str, wall_time: f64) -> Result<Self> {
        let metadata = DebugMetadata { tfdbg_run_id: run_id.into(), kind: kind.into(), ..DebugMetadata::default() };
        let writer = DumpWriter::create(directory, kind, wall_time, metadata, 0).at(directory.display())?;
        Ok(Self { writer, written: Mutex::default(), latest: Mutex::default() })
    }

    pub fn prefix(&self) -> String {
        self.writer.prefix().display().to_string()
    }

    pub fn write(&self, wall_time: f64, what: What) -> Result<()> {
        self.writer.write(wall_time, what).at(self.writer.prefix().display())
    }

    pub fn flush(&self) -> Result<()> {
        let flushed = self.writer.flush_non_execution_files().and_then(|()| self.writer.flush_execution_files());
        flushed.at(self.writer.prefix().display())
    }

    /// Derives an ID from some content, and says whether this is the first time.
    pub fn identify(&self, content: &[u8]) -> (String, bool) {
        let id = derive_id(content);
        let is_new = self.written.lock().insert(id.clone());
        (id, is_new)
    }

    /// Makes this the latest content under a name, and says whether that changes anything.
    #[cfg(feature = "listen")]
    pub fn is_latest(&self, name: &str, content: &[u8]) -> bool {
        let id = derive_id(content);
        self.latest.lock().insert(name.into(), id.clone()) != Some(id)
    }

    /// Equal frames get one ID, so that equal stacks are stored once.
    pub fn frame(&self, spot: FileLineCol) -> Result<String> {
        let (id, is_new) = self.identify(&spot.encode_to_vec());
        if is_new {
            self.write(0.0, What::StackFrameWithId(StackFrameWithId { id: id.clone(), file_line_col: Some(spot) }))?;
        }
        Ok(id)
    }

    pub fn graph(&self, wall_time: f64, graph_id: &str, name: &str, outer_id: &str) -> Result<()> {
        let graph =
            DebuggedGraph { graph_id: graph_id.into(), graph_name: name.into(), outer_context_id: outer_id.into() };
        self.write(wall_time, What::DebuggedGraph(graph))
    }

    /// No imported input says how many outputs an op has.
    pub fn op(&self, wall_time: f64, op: GraphOpCreation) -> Result<()> {
        self.write(wall_time, What::GraphOpCreation(GraphOpCreation { outputs_unknown: true, ..op }))
    }

    pub fn problem(&self, path: impl Display, message: impl Display) -> Result<()> {
        self.write(0.0, What::ImportProblem(ImportProblem { path: path.to_string(), message: format!("{message}.") }))
    }
}

/// A stack, from its frames' IDs, outermost first.
pub fn location(stack_frame_ids: Vec<String>) -> Option<CodeLocation> {
    Some(CodeLocation { host_name: String::new(), stack_frame_ids })
}

pub fn spot(file_path: &str, line: i32, function: &str) -> FileLineCol {
    FileLineCol { file_path: Some(file_path.into()), line, func: function.into(), ..FileLineCol::default() }
}

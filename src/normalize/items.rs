//! The records of the files that describe the program, as they are before any reference is resolved.

use std::sync::Arc;

use foldhash::HashSet;
use prost::Message;

use super::facts::Span;
use super::problems::{Case, Kind, Problems};
use super::stacks::{Stack, stack_id};
use crate::decode::event::{Event, OpCreation, SourceFile, kind};
use crate::decode::proto::{self, DebugEvent, debug_event::What};
use crate::read::scan::{Loss, Malformed, Records};
use crate::text::{Interner, text};

pub enum Item {
    Source(SourceText),
    Frame {
        key: u64,
        spot: proto::FileLineCol,
    },
    /// Comes before the first op of its range that has it.
    Stack(Stack),
    Graph(proto::DebuggedGraph),
    Op(OpRecord),
    OpLocation {
        op_name: String,
        stack_id: Option<i64>,
    },
    Device(proto::DebuggedDevice),
    /// Records may be lost here.
    Gap,
}

pub struct SourceText {
    pub path: String,
    pub host: String,
    text: String,
    line_ends: Vec<usize>,
}

impl SourceText {
    fn new(file: &SourceFile, capacity: usize) -> Self {
        let mut all = String::with_capacity(capacity);
        let append = |line: &&[u8]| {
            all.push_str(&text(line));
            all.len()
        };
        let line_ends = file.lines.iter().map(append).collect();
        Self { path: text(file.file_path).into(), host: text(file.host_name).into(), text: all, line_ends }
    }

    /// Counts from 0.
    pub fn line(&self, index: usize) -> Option<&str> {
        let end = *self.line_ends.get(index)?;
        Some(&self.text[index.checked_sub(1).map_or(0, |before| self.line_ends[before])..end])
    }

    pub fn lines(&self) -> impl Iterator<Item = &str> {
        (0..self.line_ends.len()).filter_map(|index| self.line(index))
    }

    pub fn contains(&self, words: &str) -> bool {
        self.text.contains(words)
    }

    pub fn bytes(&self) -> usize {
        self.text.len()
    }
}

pub struct OpRecord {
    pub offset: u64,
    pub name: Arc<str>,
    pub op_type: Arc<str>,
    pub graph_id: Arc<str>,
    pub graph_name: Arc<str>,
    pub inputs: Vec<Box<str>>,
    pub num_outputs: Option<i32>,
    pub output_tensor_ids: Vec<i32>,
    pub stack_id: Option<i64>,
    pub called_graph_ids: Vec<Box<str>>,
    pub lowered_from: Box<str>,
}

/// What one byte range of those files holds.
#[derive(Default)]
pub struct Items {
    pub items: Vec<(Option<i64>, Item)>,
    pub problems: Problems,
    pub times: Span,
    stack_ids: HashSet<i64>,
    names: Interner,
}

impl Items {
    fn intern(&mut self, name: &[u8]) -> Arc<str> {
        self.names.get(&text(name))
    }

    fn stack(&mut self, code_location: &[u8]) -> Result<Option<i64>, Malformed> {
        let id = stack_id(code_location);
        if !self.stack_ids.contains(&id) {
            let Some(stack) = Stack::decode(code_location)? else { return Ok(None) };
            self.stack_ids.insert(id);
            self.items.push((None, Item::Stack(stack)));
        }
        Ok(Some(id))
    }

    fn op(&mut self, offset: u64, op: OpCreation) -> Result<Item, Malformed> {
        Ok(Item::Op(OpRecord {
            offset,
            name: text(op.op_name).into(),
            op_type: self.intern(op.op_type),
            graph_id: self.intern(op.graph_id),
            graph_name: self.intern(op.graph_name),
            inputs: op.input_names.iter().map(|name| text(name).into()).collect(),
            num_outputs: (!op.outputs_unknown).then_some(op.num_outputs),
            output_tensor_ids: op.output_tensor_ids,
            stack_id: self.stack(op.code_location)?,
            called_graph_ids: op.called_graph_ids.iter().map(|id| text(id).into()).collect(),
            lowered_from: text(op.lowered_from).into(),
        }))
    }

    fn small(&mut self, offset: u64, payload: &[u8]) -> Result<Option<Item>, Malformed> {
        match DebugEvent::decode(payload).map_err(|_| Malformed)?.what {
            Some(What::StackFrameWithId(frame)) => {
                let (key, spot) = (crate::ids::key(frame.id.as_bytes()), frame.file_line_col.unwrap_or_default());
                return Ok(Some(Item::Frame { key, spot }));
            }
            Some(What::DebuggedGraph(graph)) => return Ok(Some(Item::Graph(graph))),
            Some(What::DebuggedDevice(device)) => return Ok(Some(Item::Device(device))),
            Some(What::OpLocation(op)) => {
                let stack_id = self.stack(&op.code_location.unwrap_or_default().encode_to_vec())?;
                return Ok(Some(Item::OpLocation { op_name: op.op_name, stack_id }));
            }
            Some(What::ImportProblem(problem)) => {
                let path = Some(problem.path).filter(|path| !path.is_empty());
                self.problems.add(Kind::BadInput, Case { path, detail: problem.message, ..Case::default() });
            }
            Some(What::DebugMetadata(_)) => {}
            _ => self.problems.at(Kind::Unknown, offset),
        }
        Ok(None)
    }
}

impl Records for Items {
    fn record(&mut self, offset: u64, payload: &[u8]) -> Result<(), Malformed> {
        let event = Event::decode(payload)?;
        let item = match event.kind {
            kind::SOURCE_FILE => {
                Some(Item::Source(SourceText::new(&SourceFile::decode(event.message)?, payload.len())))
            }
            kind::OP => Some(self.op(offset, OpCreation::decode(event.message)?)?),
            _ => self.small(offset, payload)?,
        };
        self.times.include(event.time);
        self.items.extend(item.map(|item| (event.time, item)));
        Ok(())
    }

    fn skipped(&mut self, loss: Loss, offset: u64, length: u64) {
        self.problems.skipped(loss, offset, length);
        if !matches!(self.items.last(), Some((_, Item::Gap))) {
            self.items.push((None, Item::Gap));
        }
    }
}

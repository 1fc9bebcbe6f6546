//! What a run's sets say about its program, with references resolved across them.

use std::collections::BTreeMap;

use foldhash::{HashMap, HashSet};
use twox_hash::XxHash3_64;

use super::facts::Span;
use super::graphs::Graphs;
use super::items::{Item, Items};
use super::paths::UserCode;
use super::problems::{Kind, Problems};
use super::stacks::{Frame, Program, Resolved, Source, Stack};
use super::{gradients, numbering};
use crate::discover::sets::Suffix;
use crate::error::Result;
use crate::ids::assign_id;

#[derive(Default)]
pub struct Catalog {
    pub program: Program,
    pub graphs: Graphs,
    /// The distinct stacks of ops, in the order of their first use.
    pub stacks: Vec<Stack>,
    /// By set and ID.
    pub devices: BTreeMap<(usize, i32), String>,
    pub problems: BTreeMap<(usize, Suffix), Problems>,
    pub times: Span,
    /// Changes when a frame's file, where that is not the obvious one, is judged anew.
    pub repair_digest: u64,
    stack_ids: HashSet<i64>,
    /// Where the ops of each name were made, for inputs that send this apart from the graph.
    op_locations: HashMap<String, Vec<OpLocation>>,
}

struct OpLocation {
    time: Option<i64>,
    stack_id: Option<i64>,
}

impl Catalog {
    /// Adds a file's ranges. Sets must come in order.
    pub fn add_file(&mut self, file_set: usize, suffix: Suffix, ranges: impl Iterator<Item = Items>) {
        let Self { program, graphs, .. } = self;
        let problems = self.problems.entry((file_set, suffix)).or_default();
        let (first_source, first_frame, first_op) = (program.sources.len(), program.frames.len(), graphs.ops.len());
        let mut follows_gap = false;
        for range in ranges {
            problems.append(&range.problems);
            self.times.merge(range.times);
            for (time, item) in range.items {
                let is_gap = matches!(item, Item::Gap);
                match item {
                    Item::Source(text) if suffix == Suffix::SourceFiles => {
                        let id = assign_id(file_set, program.sources.len() - first_source);
                        program.sources.push(Source { id, file_set, time, follows_gap, text });
                    }
                    Item::Frame { key, spot } if suffix == Suffix::StackFrames => {
                        let id = assign_id(file_set, program.frames.len() - first_frame);
                        program.frame_by_key.entry(key).or_insert(program.frames.len());
                        program.frames.push(Frame {
                            id,
                            file_set,
                            time,
                            follows_gap,
                            spot,
                            source: None,
                            is_user: None,
                        });
                    }
                    Item::Op(record) if suffix == Suffix::Graphs => {
                        graphs.add_op(assign_id(file_set, graphs.ops.len() - first_op), file_set, time, record);
                    }
                    Item::Source(_) | Item::Frame { .. } | Item::Op(_) => problems.note(Kind::Unknown, ""),
                    Item::Stack(stack) => self.stacks.extend(self.stack_ids.insert(stack.id).then_some(stack)),
                    Item::Graph(graph) => graphs.add_graph(time, graph),
                    Item::OpLocation { op_name, stack_id } => {
                        self.op_locations.entry(op_name).or_default().push(OpLocation { time, stack_id });
                    }
                    Item::Device(device) => _ = self.devices.insert((file_set, device.device_id), device.device_name),
                    Item::Gap => {}
                }
                follows_gap = is_gap;
            }
        }
    }

    /// Resolves references, once every file is added. `execution_stacks` is rarely called.
    pub fn link(&mut self, user_code: &UserCode, execution_stacks: impl FnOnce() -> Result<Vec<Stack>>) -> Result<()> {
        let all_stacks = || Ok([execution_stacks()?, self.stacks.clone()].concat());
        let ambiguous = numbering::assign_sources(&mut self.program, all_stacks)?;
        for &frame in &ambiguous {
            let file = (self.program.frames[frame].file_set, Suffix::StackFrames);
            self.problems.entry(file).or_default().note(Kind::AmbiguousFile, "");
        }
        self.repair_digest = self.digest_repairs(&ambiguous);
        self.program.mark_user_frames(user_code);
        self.graphs.link();
        self.resolve_op_stacks();
        gradients::link(&mut self.graphs, &self.program, &self.stacks);
        Ok(())
    }

    fn digest_repairs(&self, ambiguous: &[usize]) -> u64 {
        let Program { frames, sources, .. } = &self.program;
        let repaired = frames.iter().filter_map(|frame| {
            let source = sources[frame.source?].id;
            (source != assign_id(frame.file_set, frame.spot.file_index as usize)).then_some([frame.id, source])
        });
        let numbers = repaired.flatten().chain(ambiguous.iter().map(|&frame| frames[frame].id));
        XxHash3_64::oneshot(&numbers.flat_map(i64::to_le_bytes).collect::<Vec<u8>>())
    }

    fn resolve_op_stacks(&mut self) {
        let resolved: HashMap<i64, Resolved> =
            self.stacks.iter().map(|stack| (stack.id, self.program.resolve(stack))).collect();
        for op in &mut self.graphs.ops {
            // A client sends the tracebacks of a graph before it runs it, so the latest one until then applies.
            let located = || {
                let places = self.op_locations.get(crate::names::before_feeding(&op.record.name))?;
                places.iter().rfind(|place| place.time <= op.time).or(places.first())?.stack_id
            };
            op.stack = op.record.stack_id.or_else(located).map(|id| resolved[&id]);
            if op.stack.is_some_and(|stack| !stack.is_complete) {
                self.problems
                    .entry((op.file_set, Suffix::Graphs))
                    .or_default()
                    .at(Kind::MissingFrame, op.record.offset);
            }
        }
    }

    pub fn has_stack(&self, id: i64) -> bool {
        self.stack_ids.contains(&id)
    }
}

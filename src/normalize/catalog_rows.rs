//! The rows that the catalog gives, cut into pieces that can be built on different cores.

use std::ops::Range;

use foldhash::HashMap;

use super::catalog::Catalog;
use super::paths::is_internal;
use super::stacks::{Program, Source, Stack};
use crate::names::{self, Input};
use crate::read::ranges::group_by_size;
use crate::tables::cells::{Cells, Time};
use crate::tables::rows::{self, InGraph, OpBuilder, StackEntryBuilder, StackedFrame};
use crate::tables::shared::Shared;
use crate::tables::{Batch, Piece, Table};
use crate::text::stated;

const OPS_PER_PIECE: usize = 8192;
const STACKS_PER_PIECE: usize = 2048;
const SOURCE_BYTES_PER_PIECE: u64 = 1 << 20;

impl Catalog {
    /// The tables that follow from the catalog alone, apart from `source_files`, the slowest first.
    pub fn tables(&self) -> Vec<(Table, Vec<Piece<'_>>)> {
        let ops = self.graphs.ops.len();
        let op_ranges = || (0..ops).step_by(OPS_PER_PIECE).map(|start| start..ops.min(start + OPS_PER_PIECE));
        vec![
            (Table::Ops, op_ranges().map(|ops| Piece::new(move || self.ops(ops))).collect()),
            (Table::OpInputs, op_ranges().map(|ops| Piece::new(move || self.op_inputs(ops))).collect()),
            (Table::StackFrames, vec![Piece::new(|| self.stack_frames())]),
            (Table::Graphs, vec![Piece::new(|| self.graphs())]),
            (Table::Devices, vec![Piece::new(|| self.devices())]),
        ]
    }

    pub fn source_pieces(&self) -> Vec<Piece<'_>> {
        let groups = group_by_size(&self.program.sources, SOURCE_BYTES_PER_PIECE, |source| source.text.bytes() as u64);
        groups.map(|sources| Piece::new(|| source_files(sources, self.program.no_source))).collect()
    }

    fn stack_frames(&self) -> Batch {
        let program = &self.program;
        Batch::of(program.frames.iter().map(|frame| rows::StackFrame {
            frame_id: frame.id,
            file_id: frame.source.map(|source| program.sources[source].id),
            file_path: program.path(frame),
            line: frame.line(),
            col: frame.spot.col,
            function: frame.function(),
            function_start_line: Some(frame.spot.function_start_line).filter(|line| *line > 0),
            code: program.code(frame),
            is_internal: program.path(frame).map(is_internal),
            is_user: frame.is_user,
        }))
    }

    fn graphs(&self) -> Batch {
        Batch::of(self.graphs.records.iter().map(|(time, graph)| rows::Graph {
            graph_id: stated(&graph.graph_id),
            graph_name: stated(&graph.graph_name),
            outer_graph_id: stated(&graph.outer_context_id),
            time: time.map(Time),
        }))
    }

    fn devices(&self) -> Batch {
        Batch::of(self.devices.iter().map(|(&(file_set, device_id), name)| rows::Device {
            file_set: file_set as i32,
            device_id,
            device_name: stated(name),
        }))
    }

    fn ops(&self, range: Range<usize>) -> Batch {
        let mut builder = OpBuilder::default();
        let (mut graph_keys, mut origin_keys) = (HashMap::default(), HashMap::default());
        let (mut op_key, mut inputs) = (String::new(), Vec::new());
        for op in &self.graphs.ops[range] {
            let (graph, record) = (&self.graphs.graphs[op.graph], &op.record);
            let in_graph = InGraph { graph_id: stated(&graph.id), graph_name: stated(&graph.name) };
            let origin = || builder.origin.add(self.program.origin(op.stack));
            let origin = *origin_keys.entry(op.stack.map(|stack| stack.id)).or_insert_with(origin);
            op_key.clear();
            op_key.extend([&graph.path, "|", &record.name, "|", &record.op_type]);
            inputs.clear();
            inputs.extend(record.inputs.iter().map(|name| &**name));
            let called: Vec<&str> = record.called_graph_ids.iter().map(|id| &**id).collect();
            let row = rows::Op {
                op_id: op.id,
                file_set: op.file_set as i32,
                time: op.time.map(Time),
                graph: Shared::new(*graph_keys.entry(op.graph).or_insert_with(|| builder.graph.add(in_graph))),
                op_name: stated(&record.name),
                op_type: stated(&record.op_type),
                num_outputs: record.num_outputs,
                input_names: &inputs,
                output_tensor_ids: &record.output_tensor_ids,
                origin: Shared::new(origin),
                scope: names::scope(&record.name),
                op_key: &op_key,
                forward_op_id: op.forward.map(|forward| self.graphs.ops[forward].id),
                called_graph_ids: (!called.is_empty()).then_some(&called),
                lowered_from: stated(&record.lowered_from),
            };
            row.push(&mut builder);
        }
        Batch::new::<rows::Op>(builder)
    }

    fn op_inputs(&self, range: Range<usize>) -> Batch {
        let ops = &self.graphs.ops;
        Batch::of(range.flat_map(|at| {
            (0..).zip(&ops[at].record.inputs).map(move |(input_index, name)| {
                let input = Input::parse(name);
                rows::OpInput {
                    op_id: ops[at].id,
                    input_index,
                    source_name: input.op_name,
                    source_slot: input.slot,
                    source_op_id: self.graphs.producer(at, input).map(|producer| ops[producer].id),
                }
            })
        }))
    }
}

fn source_files(sources: &[Source], no_source: bool) -> Batch {
    let lines: Vec<Vec<&str>> = sources.iter().map(|source| source.text.lines().collect()).collect();
    Batch::of(sources.iter().zip(&lines).map(|(source, lines)| rows::SourceFile {
        file_id: source.id,
        file_set: source.file_set as i32,
        host_name: stated(&source.text.host),
        file_path: stated(&source.text.path),
        lines: (!no_source).then_some(lines),
    }))
}

pub fn stack_pieces<'a>(program: &'a Program, stacks: &'a [Stack]) -> Vec<Piece<'a>> {
    stacks.chunks(STACKS_PER_PIECE).map(|stacks| Piece::new(|| stack_entries(program, stacks))).collect()
}

fn stack_entries(program: &Program, stacks: &[Stack]) -> Batch {
    let mut builder = StackEntryBuilder::default();
    let mut keys = HashMap::default();
    for stack in stacks {
        for (depth, &frame_key) in (0..).zip(stack.frame_keys.iter()) {
            let key = *keys.entry(frame_key).or_insert_with(|| {
                let frame = program.frame(frame_key);
                builder.frame.add(StackedFrame {
                    frame_id: frame.map(|frame| frame.id),
                    file_path: frame.and_then(|frame| program.path(frame)),
                    line: frame.and_then(|frame| frame.line()),
                    function: frame.and_then(|frame| frame.function()),
                    code: frame.and_then(|frame| program.code(frame)),
                    is_user: frame.and_then(|frame| frame.is_user),
                })
            });
            rows::StackEntry { stack_id: stack.id, depth, frame: Shared::new(key) }.push(&mut builder);
        }
    }
    Batch::new::<rows::StackEntry>(builder)
}

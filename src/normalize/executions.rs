//! Rows of `executions` and `execution_outputs`.

use foldhash::HashMap;

use super::calls::{CallRecord, Callee};
use super::catalog::Catalog;
use super::facts::{Counts, Facts, Normalizer, Seen};
use super::problems::Kind;
use super::stacks::{Stack, stack_id};
use super::tensors::Tensors;
use crate::decode::event::{self, Event, ExecutionLists, kind};
use crate::read::scan::{Loss, Malformed, Records};
use crate::tables::Batch;
use crate::tables::cells::{Cells, Time};
use crate::tables::shared::Shared;
use crate::tables::tensor_rows::{
    Executed, Execution, ExecutionBuilder, ExecutionOutput, ExecutionOutputBuilder, OnDevice, OutputOf, Tensor,
};
use crate::tensor::mode::mode_name;
use crate::text::{stated, text};

#[derive(Clone, Copy)]
struct KnownOp {
    key: i32,
    is_function: bool,
}

#[derive(Clone, Copy)]
struct KnownStack {
    key: i32,
    id: Option<i64>,
    is_complete: bool,
}

pub struct Executions<'a> {
    catalog: &'a Catalog,
    file_set: usize,
    keep_values: bool,
    count: i64,
    rows: ExecutionBuilder<'static>,
    outputs: ExecutionOutputBuilder<'static>,
    tensors: Tensors,
    lists: ExecutionLists,
    op_bytes: Vec<u8>,
    ops: HashMap<Vec<u8>, KnownOp>,
    stacks: HashMap<i64, KnownStack>,
    devices: HashMap<Option<i32>, (i32, bool)>,
    facts: Facts,
    seen: Seen,
}

impl<'a> Executions<'a> {
    pub fn new(catalog: &'a Catalog, file_set: usize, keep_values: bool) -> Self {
        let (count, rows, outputs, lists, op_bytes, ops, stacks, devices, facts, seen) = Default::default();
        let tensors = Tensors::new(keep_values);
        Self {
            catalog,
            file_set,
            keep_values,
            count,
            rows,
            outputs,
            tensors,
            lists,
            op_bytes,
            ops,
            stacks,
            devices,
            facts,
            seen,
        }
    }

    fn op(&mut self, execution: &event::Execution) -> KnownOp {
        let numbers = [execution.mode, execution.num_outputs, execution.op_type.len() as i32].map(i32::to_le_bytes);
        self.op_bytes.clear();
        for bytes in [numbers.as_flattened(), execution.op_type, execution.graph_id] {
            self.op_bytes.extend_from_slice(bytes);
        }
        if let Some(known) = self.ops.get(&self.op_bytes) {
            return *known;
        }
        let (op_type, graph_id, mode) = (text(execution.op_type), text(execution.graph_id), mode_name(execution.mode));
        let (op_type, graph_id) = (stated(&op_type), stated(&graph_id));
        let key = self.rows.executed.add(Executed {
            op_type,
            graph_id,
            mode: mode.as_deref(),
            num_outputs: execution.num_outputs,
        });
        self.outputs.of.add(OutputOf { op_type });
        self.seen.modes.insert(execution.mode);
        let known = KnownOp { key, is_function: graph_id.or(op_type.and_then(crate::names::called_graph)).is_some() };
        self.ops.insert(self.op_bytes.clone(), known);
        known
    }

    fn stack(&mut self, offset: u64, code_location: &[u8]) -> Result<KnownStack, Malformed> {
        let id = stack_id(code_location);
        if let Some(known) = self.stacks.get(&id) {
            return Ok(*known);
        }
        let (program, stack) = (&self.catalog.program, Stack::decode(code_location)?);
        let resolved = stack.as_ref().map(|stack| program.resolve(stack));
        let is_complete = resolved.is_none_or(|resolved| resolved.is_complete);
        let known =
            KnownStack { key: self.rows.origin.add(program.origin(resolved)), id: resolved.map(|_| id), is_complete };
        self.seen.stacks.extend(stack.map(|stack| (id, ((self.file_set, offset), stack))));
        self.stacks.insert(id, known);
        Ok(known)
    }

    fn device(&mut self, offset: u64, id: Option<i32>) -> i32 {
        let (key, is_missing) = *self.devices.entry(id).or_insert_with(|| {
            let name = id.and_then(|id| self.catalog.devices.get(&(self.file_set, id)));
            let device_name = name.and_then(|name| stated(name));
            (self.outputs.device.add(OnDevice { device_name }), id.is_some() && name.is_none())
        });
        if is_missing {
            self.lacks(Kind::MissingDevice, offset);
        }
        key
    }

    fn lacks(&mut self, kind: Kind, offset: u64) {
        self.facts.problems.at(kind, offset);
        self.facts.waits_for_catalog = true;
    }

    fn push_outputs(&mut self, offset: u64, event: &Event, execution: &event::Execution, op: KnownOp) {
        let (values, stated_outputs) = (execution.tensors.len(), execution.num_outputs.max(0) as usize);
        let knows_slots = values == 0 || values >= stated_outputs;
        // A count alone must not make rows without bound.
        let outputs = stated_outputs.min(event.message.len()).max(self.lists.output_tensor_ids.len()).max(values);
        if !knows_slots {
            self.facts.problems.at(Kind::UnknownSlots, offset);
        }
        for position in 0..if knows_slots { outputs } else { values } {
            let slot = knows_slots.then_some(position);
            let device = self.device(offset, slot.and_then(|slot| self.lists.output_device_ids.get(slot).copied()));
            let tensor = match execution.tensors.get(position) {
                Some(tensor) => self.tensors.describe(execution.mode, tensor, offset, &mut self.facts.problems),
                None => Tensor::UNMEASURED,
            };
            let row = ExecutionOutput {
                file_set: self.file_set as i32,
                execution_index: self.count,
                time: event.time.map(Time),
                of: Shared::new(op.key),
                position: position as i32,
                output_slot: slot.map(|slot| slot as i32),
                tensor_id: slot.and_then(|slot| self.lists.output_tensor_ids.get(slot).copied()),
                device: Shared::new(device),
                tensor,
            };
            row.push(&mut self.outputs);
        }
    }
}

impl Records for Executions<'_> {
    fn record(&mut self, offset: u64, payload: &[u8]) -> Result<(), Malformed> {
        let event = Event::decode(payload)?;
        if event.kind != kind::EXECUTION {
            self.facts.problems.at(Kind::Unknown, offset);
            return Ok(());
        }
        let execution = event::Execution::decode(event.message, &mut self.lists)?;
        let stack = self.stack(offset, execution.code_location)?;
        if !stack.is_complete {
            self.lacks(Kind::MissingFrame, offset);
        }
        let op = self.op(&execution);
        if op.is_function || execution.session_run != 0 {
            let (op_type, graph_id) = (text(execution.op_type).into(), text(execution.graph_id).into());
            let callee = Callee { op_type, graph_id, stack_id: stack.id, session_run: execution.session_run };
            self.facts.calls.push(CallRecord(self.count, event.time, callee.key()));
            self.seen.callees.insert(callee.key(), callee);
        }
        self.push_outputs(offset, &event, &execution, op);
        let call_key = (self.keep_values && !execution.call_key.is_empty()).then(|| text(execution.call_key));
        let row = Execution {
            file_set: self.file_set as i32,
            execution_index: self.count,
            time: event.time.map(Time),
            executed: Shared::new(op.key),
            input_tensor_ids: &self.lists.input_tensor_ids,
            output_tensor_ids: &self.lists.output_tensor_ids,
            output_device_ids: &self.lists.output_device_ids,
            origin: Shared::new(stack.key),
            call_key: call_key.as_deref(),
        };
        row.push(&mut self.rows);
        self.facts.times.include(event.time);
        self.count += 1;
        Ok(())
    }

    fn is_opaque(head: &[u8], length: u64) -> bool {
        Event::spans(head, length)
    }

    fn skipped(&mut self, loss: Loss, offset: u64, length: u64) {
        self.facts.problems.skipped(loss, offset, length);
    }
}

impl Normalizer for Executions<'_> {
    fn counts(&self) -> Counts {
        Counts { records: self.count, values: self.tensors.value_count() }
    }

    fn finish(mut self, before: Counts) -> (Vec<Batch>, Facts, Seen) {
        self.rows.execution_index.shift(before.records);
        self.outputs.execution_index.shift(before.records);
        self.facts.calls.iter_mut().for_each(|CallRecord(index, ..)| *index += before.records);
        let values = self.tensors.finish(&mut self.outputs.tensor, self.file_set, false, before);
        let batches = vec![Batch::new::<Execution>(self.rows), Batch::new::<ExecutionOutput>(self.outputs), values];
        (batches, self.facts, self.seen)
    }
}

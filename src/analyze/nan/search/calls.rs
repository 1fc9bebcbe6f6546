//! Function calls, and the traces in their windows.

use std::rc::Rc;

use super::{MAX_EARLIER, Search, Unread};
use crate::analyze::nan::semantics::{Role, Semantics};
use crate::analyze::nan::structure::Structure;
use crate::analyze::nan::trail::{Input, Trail, extend, first_best};
use crate::analyze::nan::window::{Context, Window};
use crate::analyze::timeline::{Execution, Measured, Traces};
use crate::error::Result;

/// A function's result that no op has read after this many further calls was read by Python.
const CALLS_UNTIL_RESULT: u64 = 4;

/// The bad tensors of a call.
#[derive(Default)]
pub(super) struct Traced {
    trails: Vec<Rc<Trail>>,
    /// Those that its graph returns, by slot.
    returned: Vec<(usize, Rc<Trail>)>,
}

impl Search<'_> {
    pub(super) fn call(&mut self, execution: Rc<Execution>, traces: &mut Traces) -> Result<()> {
        self.calls += 1;
        let Traced { trails, returned } = self.windows(Some(&execution), traces)?;
        let inputs = self.inputs(&execution);
        execution.input_ids.iter().for_each(|&id| _ = self.unread.remove(&(execution.file_set, id)));
        let structure = self.structure;
        self.record_outputs(&execution, Input::Irrelevant, |search, output| {
            let step = search.step(&execution, output);
            let is_equal = |trail: &&Rc<Trail>| *trail.health() == output.health;
            let declared = returned
                .iter()
                .filter(|(slot, _)| Some(*slot as i32) == output.slot)
                .chain(&returned)
                .map(|(_, trail)| trail);
            let equal = trails.iter().filter(is_equal).cloned();
            let is_top = |op: u32| {
                Some(structure.program.ops[op as usize].graph) == execution.call.as_ref().and_then(|call| call.graph)
            };
            let fit = |trail: &Trail| {
                trail.step.tensor.op.map(|op| (structure.can_leave(op as usize), !trail.root.is_routine, is_top(op)))
            };
            // A forward function returns more than its graph declares.
            match declared.clone().find(is_equal).cloned().or_else(|| first_best(equal, fit)) {
                Some(inner) => extend(&inner, step),
                // The function is opaque, so it is judged like one op.
                None => search.judge.judge(
                    step,
                    Semantics { carries_masks: true, ..Semantics::default() },
                    &[&inputs[..], &[Input::Lost]].concat(),
                ),
            }
        });
        let is_due = |unread: &&Unread| unread.returned_at.is_some_and(|at| at + CALLS_UNTIL_RESULT <= self.calls);
        let due: Vec<_> = self.unread.iter().filter(|(_, unread)| is_due(unread)).map(|(id, _)| *id).collect();
        for unread in due.into_iter().filter_map(|id| self.unread.remove(&id)).collect::<Vec<_>>() {
            if self.is_result(&unread) {
                self.harm(unread.trail, false, || None);
            }
        }
        Ok(())
    }

    /// Goes through the traces of a call, or all that are left, and returns the trails of the last piece.
    pub(super) fn windows(&mut self, execution: Option<&Execution>, traces: &mut Traces) -> Result<Traced> {
        let (mut rows, program) = (Vec::new(), self.structure.program);
        loop {
            rows.clear();
            let has_more = traces.until(execution.map_or(i64::MAX, |execution| execution.time), &mut rows)?;
            let mut traced = Traced::default();
            if rows.iter().any(|row| row.health.is_bad()) {
                let pipeline: Vec<_> = rows.extract_if(.., |row| row.is_in_dataset(program)).collect();
                self.window(&pipeline, None, false);
                traced = self.window(&rows, execution, true);
                rows.extend(pipeline);
            }
            for row in &rows {
                self.measured_count += u64::from(row.health.is_measured());
                if let Some(op) = row.op {
                    self.was_traced[op as usize] = true;
                    self.was_finite[op as usize] |= !row.health.is_bad();
                }
            }
            if !has_more || !self.harms.is_empty() {
                return Ok(traced);
            }
        }
    }

    fn window(&mut self, rows: &[Measured], execution: Option<&Execution>, can_harm: bool) -> Traced {
        let (structure, call) = (self.structure, execution.and_then(|execution| execution.call.clone()));
        let arguments = execution.map(|execution| self.inputs(execution)).unwrap_or_default();
        let is_seen = |input: &Input| !matches!(input, Input::Unseen | Input::Lost);
        let context = Context {
            call: call.clone(),
            bad_arguments: &arguments.iter().filter_map(Input::trail).cloned().collect::<Vec<_>>(),
            are_arguments_seen: !arguments.is_empty() && arguments.iter().all(is_seen),
            earlier: &self.earlier,
            was_finite: &self.was_finite,
            first_order: self.order,
        };
        let mut window = Window::new(structure, &mut self.judge, context, rows);
        let trails = window.trails();
        let mut graphs: Vec<usize> =
            window.graphs_run.iter().copied().filter(|_| can_harm && !trails.is_empty()).collect();
        graphs.sort_unstable();
        let mut read = |ops: &[usize]| -> Vec<(usize, Rc<Trail>)> {
            ops.iter()
                .enumerate()
                .flat_map(|(at, &op)| window.read_by(op).into_iter().map(move |trail| (at, trail)))
                .collect()
        };
        let exits = exits(structure, &graphs, execution);
        let reached = read(&exits);
        let returned =
            call.as_ref().and_then(|call| call.graph).map(|graph| read(&structure.results[graph])).unwrap_or_default();

        for (exit, trail) in reached.into_iter().map(|(at, trail)| (exits[at], trail)) {
            let is_variable = structure.semantics[exit].role == Role::WritesVariable;
            self.harm(trail, is_variable, || is_variable.then(|| structure.program.site(exit)));
        }
        for trail in trails.iter().filter(|_| can_harm) {
            let op = trail.step.tensor.op.map(|op| op as usize);
            let is_read = op.is_some_and(|op| structure.semantics[op].role == Role::ReadsVariable);
            let is_written = is_read && trail.previous.is_some();
            if is_written || op.is_none_or(|op| call.is_none() && structure.is_fetched(op)) {
                self.harm(trail.clone(), is_written, || None);
            }
        }
        self.order += rows.len() as u64;
        self.keep_for_later(&trails[trails.len().saturating_sub(2 * MAX_EARLIER)..]);
        Traced { trails, returned }
    }
}

/// The ops of some graphs at which a value does harm.
fn exits(structure: &Structure, graphs: &[usize], execution: Option<&Execution>) -> Vec<usize> {
    // A call's results are in its execution. Without one, the graph has to show them.
    let returns = |graph: usize| match execution.and_then(|execution| Some((execution, execution.call.as_ref()?))) {
        Some((execution, call)) => call.graph == Some(graph) && !(call.is_alone && execution.is_measured()),
        None => structure.is_outermost(graph),
    };
    let of_graph = |&graph: &usize| {
        structure.sinks[graph].iter().chain(structure.results[graph].iter().filter(move |_| returns(graph)))
    };
    graphs.iter().flat_map(of_graph).copied().collect()
}

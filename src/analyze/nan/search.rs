//! Walks a run from its start until a value that is not finite does harm.
//!
//! Harm is reaching a variable, or being a result: a tensor that the program got and never computed on.

use std::collections::BTreeMap;
use std::rc::Rc;

use foldhash::HashMap;

use super::semantics::{Role, Semantics};
use super::structure::Structure;
use super::trail::{Input, Judge, Maker, Start, Step, Trail, extend};
use super::window::{Context, Window, first_best, loaded_from, written_from};
use crate::analyze::health::Health;
use crate::analyze::site::Site;
use crate::analyze::timeline::{Execution, Executions, Measured, Traces};
use crate::error::Result;
use crate::normalize::key;

/// A function's result that no op has read after this many further calls was read by Python.
const CALLS_UNTIL_RESULT: u64 = 4;
const MAX_EARLIER: usize = 256;
/// How many eager tensors are remembered. Older ones count as unseen.
const MAX_TENSORS: usize = 1 << 18;

pub struct Harm {
    pub trail: Rc<Trail>,
    /// The op that wrote the variable, if it is known.
    pub update: Option<Site>,
    pub is_variable: bool,
}

/// A bad eager tensor that nothing has computed on yet.
struct Unread {
    trail: Rc<Trail>,
    /// How many calls came before it, if a function returned it.
    returned_at: Option<u64>,
    /// Whether the program tested it, or went on to update variables with finite values.
    is_guarded: bool,
}

/// The bad tensors of a call.
#[derive(Default)]
struct Traced {
    trails: Vec<Rc<Trail>>,
    /// Those that its graph returns, by slot.
    returned: Vec<(usize, Rc<Trail>)>,
}

pub struct Search<'a> {
    structure: &'a Structure<'a>,
    is_gradient_stack: &'a dyn Fn(Option<i64>) -> bool,
    pub judge: Judge,
    /// For each op, whether it has had a finite trace, and whether any trace.
    was_finite: Vec<bool>,
    pub was_traced: Vec<bool>,
    pub measured_count: u64,
    /// Two generations of eager tensors, by set and ID.
    tensors: [HashMap<(i32, i64), Input>; 2],
    unread: BTreeMap<(i32, i64), Unread>,
    earlier: Vec<Rc<Trail>>,
    semantics: HashMap<std::sync::Arc<str>, Semantics>,
    harms: Vec<Harm>,
    order: u64,
    calls: u64,
}

impl<'a> Search<'a> {
    pub fn new(structure: &'a Structure, has_gaps: bool, is_gradient_stack: &'a dyn Fn(Option<i64>) -> bool) -> Self {
        let (mut judge, flags) = (Judge::default(), vec![false; structure.program.ops.len()]);
        judge.has_gaps = has_gaps;
        let (measured_count, tensors, unread, earlier, semantics, harms, order, calls) = Default::default();
        let (was_finite, was_traced) = (flags.clone(), flags);
        Self {
            structure,
            is_gradient_stack,
            judge,
            was_finite,
            was_traced,
            measured_count,
            tensors,
            unread,
            earlier,
            semantics,
            harms,
            order,
            calls,
        }
    }

    /// Returns the harm whose cause came first. While the run `is_live`, an unread tensor may still be read.
    pub fn run(&mut self, mut executions: Executions, mut traces: Traces, is_live: bool) -> Result<Option<Harm>> {
        while let Some(execution) = executions.next()?.filter(|_| self.harms.is_empty()) {
            match execution.call {
                Some(_) => self.call(Rc::new(execution), &mut traces)?,
                None => self.eager(execution),
            }
        }
        if self.harms.is_empty() && !is_live {
            // These are from a call that failed or was cut off, or from sessions, whose runs are not recorded.
            self.windows(None, &mut traces)?;
        }
        // A scalar or a function's result that came before the harm is a loss that went wrong first.
        let is_over = !self.harms.is_empty() || !is_live;
        let unread = std::mem::take(&mut self.unread).into_values().filter(|unread| is_over && self.is_result(unread));
        let (plain, telling): (Vec<_>, Vec<_>) =
            unread.partition(|unread| unread.returned_at.is_none() && unread.trail.health().element_count() > Some(1));
        let results = if self.harms.is_empty() && telling.is_empty() { plain } else { telling };
        self.harms.extend(results.into_iter().map(|unread| Harm {
            trail: unread.trail,
            update: None,
            is_variable: false,
        }));
        Ok(std::mem::take(&mut self.harms)
            .into_iter()
            .min_by_key(|harm| (harm.trail.root.step.order, harm.trail.length)))
    }

    /// Loss scaling tests gradients that overflow, and drops them.
    fn is_result(&self, unread: &Unread) -> bool {
        let Step { tensor, maker, .. } = &unread.trail.root.step;
        let is_gradient = match maker {
            Maker::Graph(_) => tensor.op.is_some_and(|op| self.structure.is_gradient(op as usize)),
            Maker::Eager(execution) => (self.is_gradient_stack)(execution.user.stack_id),
        };
        unread.trail.root.start != Start::Deliberate && !(unread.is_guarded && is_gradient)
    }

    fn harm(&mut self, trail: Rc<Trail>, is_variable: bool, update: impl FnOnce() -> Option<Site>) {
        let is_new = self.harms.iter().all(|harm| !Rc::ptr_eq(&harm.trail.root, &trail.root));
        if trail.root.start != Start::Deliberate && is_new {
            self.harms.push(Harm { trail, update: update(), is_variable });
        }
    }

    fn input(&self, file_set: i32, id: i64) -> Input {
        self.tensors.iter().find_map(|generation| generation.get(&(file_set, id))).cloned().unwrap_or(Input::Unseen)
    }

    fn remember(&mut self, file_set: i32, id: i64, input: Input) {
        if self.tensors[0].len() >= MAX_TENSORS {
            self.tensors = [HashMap::default(), std::mem::take(&mut self.tensors[0])];
        }
        self.tensors[0].insert((file_set, id), input);
    }

    fn keep_for_later(&mut self, trails: &[Rc<Trail>]) {
        self.earlier.extend_from_slice(trails);
        if self.earlier.len() > 2 * MAX_EARLIER {
            // A prefetched batch is read long after its pipeline ran.
            let (cut, program) = (self.earlier.len() - MAX_EARLIER, self.structure.program);
            let old = self.earlier.drain(..cut).filter(|trail| trail.step.tensor.is_in_dataset(program));
            let old: Vec<_> = old.take(MAX_EARLIER / 2).collect();
            self.earlier.splice(..0, old);
        }
    }

    fn step(&mut self, execution: &Rc<Execution>, tensor: Measured) -> Step {
        self.order += 1;
        let site = key(execution.op_type.as_bytes()) ^ execution.user.stack_id.unwrap_or(0) as u64;
        Step { tensor, maker: Maker::Eager(execution.clone()), site, order: self.order }
    }

    fn eager(&mut self, execution: Execution) {
        let (set, execution) = (execution.file_set, Rc::new(execution));
        let semantics =
            *self.semantics.entry(execution.op_type.clone()).or_insert_with(|| Semantics::of(&execution.op_type));
        let mut inputs: Vec<Input> = execution.input_ids.iter().map(|&id| self.input(set, id)).collect();
        if semantics.role == Role::WritesVariable {
            self.unread.values_mut().rev().take(MAX_EARLIER).for_each(|unread| unread.is_guarded = true);
            for input in &inputs {
                if let Input::Bad(trail) = input {
                    self.harm(trail.clone(), true, || Some(execution.site()));
                }
            }
        }
        let is_measured = execution.outputs.iter().any(|output| output.health.has_inf_or_nan().is_some());
        let is_finite = is_measured && execution.outputs.iter().all(|output| !output.health.is_bad());
        for (at, &id) in execution.input_ids.iter().enumerate() {
            match semantics.role {
                Role::Tests => self.unread.get_mut(&(set, id)).into_iter().for_each(|unread| unread.is_guarded = true),
                Role::Forgets | Role::Returns => {}
                _ if is_measured => _ = self.unread.remove(&(set, id)),
                _ => {}
            }
            if is_finite && semantics.never_hides && matches!(inputs[at], Input::Unseen) {
                self.remember(set, id, Input::Finite(Health::UNMEASURED));
            }
        }
        if let Some(bad) = execution.outputs.iter().find(|output| output.health.is_bad()) {
            self.fill_unrecorded_inputs(&execution, semantics, &bad.health, &mut inputs);
        }
        let trail_of = |search: &mut Self, tensor| {
            let step = search.step(&execution, tensor);
            let trail = search.judge.judge(step, semantics, &inputs);
            search.keep_for_later(std::slice::from_ref(&trail));
            if semantics.role == Role::ReadsVariable && trail.previous.is_some() {
                search.harm(trail.clone(), true, || None);
            }
            trail
        };
        // An op that a filter left out has no values, though it gives floats.
        let unmeasured = if execution.outputs.iter().all(|output| output.health == Health::UNMEASURED)
            && (semantics.makes_nan || semantics.makes_inf || Semantics::is_always_traced(&execution.op_type))
        {
            Input::Lost
        } else {
            Input::Irrelevant
        };
        self.record_outputs(&execution, unmeasured, trail_of);
    }

    /// Eager `Identity` has no record, and neither has the way into a variable or out of an input pipeline.
    fn fill_unrecorded_inputs(
        &mut self,
        execution: &Execution,
        semantics: Semantics,
        health: &Health,
        inputs: &mut Vec<Input>,
    ) {
        match semantics.role {
            Role::ReadsVariable if health.has_nan() => {
                *inputs = written_from(health, self.earlier.iter().rev()).map(Input::Bad).into_iter().collect()
            }
            Role::Loads | Role::Unwraps => {
                *inputs = loaded_from(health, &self.earlier, self.structure).map(Input::Bad).into_iter().collect()
            }
            _ if inputs.iter().any(|input| matches!(input, Input::Bad(_))) => {}
            _ => {
                for (input, &id) in
                    inputs.iter_mut().zip(&execution.input_ids).filter(|(input, _)| matches!(input, Input::Unseen))
                {
                    // A copy gets the next ID, or one soon after.
                    let original = self
                        .unread
                        .range((execution.file_set, id.saturating_sub(8))..(execution.file_set, id))
                        .next_back();
                    if let Some((&original, _)) = original.filter(|(_, unread)| unread.trail.can_explain(health)) {
                        *input = self.unread.remove(&original).map_or(Input::Unseen, |unread| Input::Bad(unread.trail));
                    }
                }
            }
        }
    }

    fn record_outputs(
        &mut self,
        execution: &Execution,
        unmeasured: Input,
        mut trail_of: impl FnMut(&mut Self, Measured) -> Rc<Trail>,
    ) {
        let set = execution.file_set;
        // A forward function also returns its intermediate values, for the backward one.
        let is_forward = execution.op_type.starts_with("__forward_");
        for (position, &output) in execution.outputs.iter().enumerate() {
            self.measured_count += u64::from(output.health.has_inf_or_nan().is_some());
            // Where slots are unknown, outputs that hold no values are mostly the last ones.
            let Some(&id) = execution.output_ids.get(position) else { continue };
            let known = match output.health.has_inf_or_nan() {
                Some(true) => Input::Bad(trail_of(self, output)),
                Some(false) => Input::Finite(output.health),
                None => unmeasured.clone(),
            };
            if let Input::Bad(trail) = &known
                && !(is_forward && position > 0)
                && self.unread.len() < MAX_TENSORS
            {
                let returned_at = execution.call.as_ref().filter(|_| !is_forward).map(|_| self.calls);
                self.unread.insert((set, id), Unread { trail: trail.clone(), returned_at, is_guarded: false });
            }
            self.remember(set, id, known);
        }
    }

    fn call(&mut self, execution: Rc<Execution>, traces: &mut Traces) -> Result<()> {
        self.calls += 1;
        let Traced { trails, returned } = self.windows(Some(&execution), traces)?;
        let inputs: Vec<Input> = execution.input_ids.iter().map(|&id| self.input(execution.file_set, id)).collect();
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
    fn windows(&mut self, execution: Option<&Execution>, traces: &mut Traces) -> Result<Traced> {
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
                self.measured_count += u64::from(row.health.has_inf_or_nan().is_some());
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
        let arguments: Vec<Input> = execution
            .iter()
            .flat_map(|execution| execution.input_ids.iter().map(|&id| self.input(execution.file_set, id)))
            .collect();
        let bad_arguments: Vec<_> = arguments
            .iter()
            .filter_map(|input| if let Input::Bad(trail) = input { Some(trail.clone()) } else { None })
            .collect();
        let context = Context {
            call: call.clone(),
            bad_arguments: &bad_arguments,
            are_arguments_seen: !arguments.is_empty()
                && arguments.iter().all(|input| !matches!(input, Input::Unseen | Input::Lost)),
            earlier: &self.earlier,
            was_finite: &self.was_finite,
            first_order: self.order,
        };
        let mut window = Window::new(structure, &mut self.judge, context, rows);
        let trails = window.trails();
        // A call's results are in its execution. Without one, the graph has to show them.
        let has_outputs = execution
            .is_some_and(|execution| execution.outputs.iter().any(|output| output.health.has_inf_or_nan().is_some()));
        let is_top = |graph: usize| match &call {
            Some(call) if !call.is_alone => call.graph == Some(graph),
            Some(call) => call.graph == Some(graph) && !has_outputs,
            None => structure.program.graphs[graph]
                .outer
                .is_none_or(|outer| structure.program.graphs[outer].name.is_empty()),
        };
        let mut graphs: Vec<usize> =
            window.graphs_run.iter().copied().filter(|_| can_harm && !trails.is_empty()).collect();
        graphs.sort_unstable();
        let exits = graphs.iter().flat_map(|&graph| {
            structure.sinks[graph].iter().chain(structure.results[graph].iter().filter(move |_| is_top(graph)))
        });
        let reached: Vec<(usize, Rc<Trail>)> =
            exits.flat_map(|&exit| window.read_by(exit).into_iter().map(move |trail| (exit, trail))).collect();
        let results = call
            .as_ref()
            .and_then(|call| call.graph)
            .iter()
            .flat_map(|&graph| &structure.results[graph])
            .copied()
            .collect::<Vec<_>>();
        let returned = results
            .into_iter()
            .enumerate()
            .flat_map(|(slot, result)| window.read_by(result).into_iter().map(move |trail| (slot, trail)))
            .collect();
        for (exit, trail) in reached {
            let is_variable = structure.semantics[exit].role == Role::WritesVariable;
            self.harm(trail, is_variable, || is_variable.then(|| structure.program.site(exit)));
        }
        for trail in trails.iter().filter(|_| can_harm) {
            let op = trail.step.tensor.op.map(|op| op as usize);
            // What a session fetches is not recorded in a Debugger V2 dump, but a tensor that no op reads was fetched.
            let is_fetched = |op: usize| {
                call.is_none()
                    && structure.program.ops[op].consumers.is_empty()
                    && structure.program.graphs[structure.program.ops[op].graph].name.is_empty()
            };
            let is_written =
                op.is_some_and(|op| structure.semantics[op].role == Role::ReadsVariable) && trail.previous.is_some();
            if is_written || op.is_none_or(is_fetched) {
                self.harm(trail.clone(), is_written, || None);
            }
        }
        self.order += rows.len() as u64;
        self.keep_for_later(&trails[trails.len().saturating_sub(2 * MAX_EARLIER)..]);
        Traced { trails, returned }
    }
}

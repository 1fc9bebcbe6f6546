//! Walks a run from its start until a value that is not finite does harm.
//!
//! Harm is reaching a variable, or being a result: a tensor that the program got and never computed on.

mod calls;
mod eager;

use std::collections::BTreeMap;
use std::rc::Rc;

use foldhash::HashMap;

use super::semantics::Semantics;
use super::structure::Structure;
use super::trail::{Input, Judge, Maker, Start, Step, Trail};
use crate::analyze::site::Site;
use crate::analyze::timeline::{Execution, Executions, Measured, Traces};
use crate::error::Result;
use crate::ids::key;

/// How many of the latest bad tensors are kept, to explain one whose edge is not recorded.
const MAX_EARLIER: usize = 256;
/// How many eager tensors are remembered. Older ones count as unseen.
const MAX_TENSORS: usize = 1 << 18;

pub struct Harm {
    pub trail: Rc<Trail>,
    /// The op that wrote the variable, if it is known.
    pub update: Option<Site>,
    pub is_variable: bool,
    /// Whether this or another value reached a variable by then.
    pub spoils_variables: bool,
}

/// A bad eager tensor that nothing has computed on yet.
struct Unread {
    trail: Rc<Trail>,
    /// How many calls came before it, if a function returned it.
    returned_at: Option<u64>,
    /// Whether the program tested it, or went on to update variables with finite values.
    is_guarded: bool,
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
        // Python can take a tensor out of TensorFlow and hand it back as data.
        let explains = |unread: &Unread, harm: &Harm| {
            let root = &harm.trail.root;
            root.start == Start::Data
                && unread.trail.root.start == Start::Made
                && unread.trail.can_explain(&root.step.tensor.health)
        };
        let is_alone = self.harms.is_empty() && telling.is_empty();
        let plain = plain.into_iter().filter(|unread| is_alone || self.harms.iter().any(|harm| explains(unread, harm)));
        let results: Vec<_> = plain.chain(telling).collect();
        let is_variable = self.harms.iter().any(|harm| harm.is_variable);
        self.harms.extend(results.into_iter().map(|unread| Harm {
            trail: unread.trail,
            update: None,
            is_variable: false,
            spoils_variables: false,
        }));
        let first = std::mem::take(&mut self.harms)
            .into_iter()
            .min_by_key(|harm| (harm.trail.root.step.order, !harm.is_variable, harm.trail.length));
        Ok(first.map(|harm| Harm { spoils_variables: is_variable, ..harm }))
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
        let is_known = |harm: &Harm| Rc::ptr_eq(&harm.trail.root, &trail.root) && harm.is_variable >= is_variable;
        let is_new = !self.harms.iter().rev().take(MAX_EARLIER).any(is_known);
        if trail.root.start != Start::Deliberate && is_new {
            self.harms.push(Harm { trail, update: update(), is_variable, spoils_variables: false });
        }
    }

    fn inputs(&self, execution: &Execution) -> Vec<Input> {
        let known = |id: &i64| self.tensors.iter().find_map(|generation| generation.get(&(execution.file_set, *id)));
        execution.input_ids.iter().map(|id| known(id).cloned().unwrap_or(Input::Unseen)).collect()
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
            self.measured_count += u64::from(output.health.is_measured());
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
}

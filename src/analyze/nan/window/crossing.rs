//! The edges that a dump does not record: into and out of nested graphs, lists, variables and input pipelines.
//!
//! The measurements choose among the values that could have crossed.

use std::rc::Rc;

use super::{Asker, MAX_DEPTH, Window};
use crate::analyze::health::Health;
use crate::analyze::nan::semantics::Role;
use crate::analyze::nan::structure::Structure;
use crate::analyze::nan::trail::{Input, Start, Trail, first_best};

/// How many of the latest bad tensors are considered where an edge is not recorded.
const MAX_CANDIDATES: usize = 512;

impl Window<'_> {
    /// The latest bad tensors before a row that `is_wanted` accepts, latest first.
    fn candidates(&mut self, asker: Asker, is_wanted: impl Fn(usize) -> bool) -> Vec<Rc<Trail>> {
        let end = asker.row.map_or(self.bad_rows.len(), |row| self.bad_rows.partition_point(|&bad| bad < row));
        let rows = self.bad_rows[..end].iter().rev().take(MAX_CANDIDATES).copied();
        let rows: Vec<usize> =
            rows.filter(|&row| self.rows[row].op.is_some_and(|op| is_wanted(op as usize))).take(32).collect();
        rows.into_iter().filter_map(|row| self.trail(row, asker.depth + 1)).collect()
    }

    /// Chooses what an op read over an edge that is not recorded.
    fn likeliest(&self, asker: Asker, candidates: impl Iterator<Item = Rc<Trail>>) -> Option<Rc<Trail>> {
        let tensor = &self.rows[asker.row?];
        let (health, semantics) = (&tensor.health, self.structure.semantics[tensor.op? as usize]);
        let same_size = |trail: &Trail| trail.health().element_count() == health.element_count();
        // An op that could have made the value itself is excused only by a close match.
        let could_make = if health.has_nan() { semantics.makes_nan } else { semantics.makes_inf };
        let fits = |trail: &Rc<Trail>| {
            trail.can_explain(health) && (!could_make || (same_size(trail) && trail.rank(health) == (true, true)))
        };
        first_best(candidates.filter(fits), |trail| (trail.rank(health), self.can_leave(trail), same_size(trail)))
    }

    fn can_leave(&self, trail: &Trail) -> bool {
        trail.step.tensor.op.is_none_or(|op| self.structure.can_leave(op as usize))
    }

    /// A placeholder with no trace: an argument of a function, or one that holds no floats.
    pub(super) fn argument(&mut self, op: usize, asker: Asker) -> Input {
        let Structure { program, semantics, .. } = self.structure;
        let graph = program.ops[op].graph;
        let is_argument = |&op: &usize| semantics[op].role == Role::Placeholder;
        // Loop bodies, branches and backward functions trace every placeholder that holds floats.
        if program.graphs[graph]
            .ops
            .iter()
            .take(64)
            .any(|other| is_argument(other) && !self.traces_of(*other, 0).is_empty())
        {
            return Input::Irrelevant;
        }
        // What its other consumers made of it can settle the matter.
        let siblings = program.ops[op].consumers.iter().filter(|&&other| semantics[other].never_hides);
        let outcomes: Vec<bool> = siblings
            .filter_map(|&other| self.matching_row(other, 0, asker))
            .map(|row| self.rows[row].health.is_bad())
            .collect();
        if outcomes.contains(&false) {
            return Input::Finite(Health::UNMEASURED);
        }
        let top = self.context.call.as_ref().and_then(|call| call.graph);
        let is_top = top.map_or(self.structure.is_outermost(graph), |top| top == graph);
        let inner = if is_top { Vec::new() } else { self.candidates(asker, |other| program.ops[other].graph != graph) };
        if let Some(trail) = self.likeliest(asker, inner.into_iter().chain(self.context.bad_arguments.iter().cloned()))
        {
            return Input::Bad(trail);
        }
        // A nested function's argument was computed and traced, unless the caller passed on one of its own.
        let is_unread = |op: &usize| {
            is_argument(op)
                && program.ops[*op].consumers.is_empty()
                && !program.ops[*op].name.bytes().all(|byte| byte.is_ascii_digit())
        };
        let cannot_make = asker.row.and_then(|row| self.rows[row].op).is_some_and(|asking| {
            semantics[asking as usize].never_hides && self.rows[asker.row.unwrap_or(0)].health.has_nan()
        });
        let may_be_data = is_top || cannot_make || top.is_none_or(|top| program.graphs[top].ops.iter().any(is_unread));
        if may_be_data && !self.context.are_arguments_seen { Input::Unseen } else { Input::Finite(Health::UNMEASURED) }
    }

    /// An output of a loop, a branch or a nested function. A call of a function has no record, so no `op`.
    pub(super) fn returned_value(&mut self, consumer: usize, op: Option<usize>, slot: i32, asker: Asker) -> Input {
        let Structure { program, results, .. } = self.structure;
        let graph = program.ops[consumer].graph;
        let is_body = op.is_some_and(|op| !crate::names::is_call(&program.ops[op].op_type));
        let is_callee = |inner: usize| {
            inner != graph && (!is_body || program.graphs[inner].outer.is_none_or(|outer| outer == graph))
        };
        let mut callees: Vec<usize> = self.graphs_run.iter().copied().filter(|&inner| is_callee(inner)).collect();
        callees.sort_unstable();
        let mut returned = Vec::new();
        for result in callees.iter().filter_map(|&inner| results[inner].get(slot as usize)) {
            if self.budget > 0 && asker.depth < MAX_DEPTH {
                self.budget -= 1;
                // The last run of the inner graph before the consumer gave the value.
                let last = Asker { row: asker.row.or(Some(self.rows.len() - 1)), turn: (0, 0), depth: asker.depth + 1 };
                returned.extend(program.ops[*result].inputs.first().map(|edge| self.input(*result, edge, last)));
            }
        }
        let is_unseen = returned.iter().any(|input| matches!(input, Input::Unseen));
        let bad: Vec<_> = returned.iter().filter_map(Input::trail).cloned().collect();
        let chosen = match asker.row {
            // With one callee the edge is certain.
            _ if callees.len() == 1 && !bad.is_empty() => bad.first().cloned(),
            None => None,
            Some(_) => self.likeliest(asker, bad.into_iter()).or_else(|| {
                let structure = self.structure;
                let leaving = self.candidates(asker, |other| structure.can_leave(other));
                self.likeliest(asker, leaving.into_iter().chain(self.context.bad_arguments.iter().cloned()))
            }),
        };
        chosen.map_or(if is_unseen { Input::Unseen } else { Input::Finite(Health::UNMEASURED) }, Input::Bad)
    }

    /// A traced placeholder, or what comes out of a list, is a copy of a tensor with the same measurements.
    pub(super) fn copied_value(&mut self, op: usize, asker: Asker, health: &Health) -> Option<Rc<Trail>> {
        let (program, row) = (self.structure.program, asker.row?);
        let before = self.bad_rows.partition_point(|&bad| bad < row);
        // In a long loop the original lies far back, but most other tensors differ at a glance.
        let equal = self.bad_rows[..before].iter().rev().take(1 << 14).filter(|&&bad| self.rows[bad].health == *health);
        let equal: Vec<usize> = equal.take(32).copied().collect();
        let mut found: Vec<_> = equal.into_iter().filter_map(|bad| self.trail(bad, asker.depth + 1)).collect();
        let outside = || self.context.bad_arguments.iter().chain(self.context.earlier.iter().rev()).cloned();
        let is_backward =
            program.graphs[program.ops[op].graph].name.starts_with("__backward_") || self.context.call.is_none();
        found.extend(
            outside()
                .take(if is_backward { usize::MAX } else { self.context.bad_arguments.len() })
                .filter(|trail| trail.health() == health),
        );
        // A captured tensor's placeholder is named after it.
        let is_named = |trail: &Trail| {
            trail
                .step
                .tensor
                .op
                .is_some_and(|source| program.ops[op].name.ends_with(&*program.ops[source as usize].name))
        };
        first_best(found.into_iter(), |trail| (is_named(trail), self.can_leave(trail))).or_else(|| {
            // A stacked list has other counts than any of its elements.
            let structure = self.structure;
            let leaving = self
                .candidates(asker, |other| structure.can_leave(other) && structure.semantics[op].role == Role::Unwraps);
            self.likeliest(asker, leaving.into_iter())
        })
    }

    /// A variable that was finite and is now bad was written by an update whose input could not be followed.
    pub(super) fn written_value(&mut self, op: usize, row: usize, health: &Health) -> Option<Rc<Trail>> {
        let was_finite = self.context.was_finite[op]
            || self.traces_of(op, 0).first().is_some_and(|&(.., first)| !self.rows[first as usize].health.is_bad());
        if !was_finite && !health.has_nan() {
            return None;
        }
        let asker = Asker { row: Some(row), turn: (0, 0), depth: 0 };
        let structure = self.structure;
        let own = self.candidates(asker, |other| structure.semantics[other].role != Role::ReadsVariable);
        written_from(health, own.iter().chain(self.context.earlier.iter().rev()))
    }

    /// A small eager tensor that a function captures becomes a constant of its graph.
    pub(super) fn captured_value(&self, health: &Health) -> Option<Rc<Trail>> {
        let outside = self.context.bad_arguments.iter().chain(self.context.earlier.iter().rev());
        let mut eager = outside.filter(|trail| trail.step.tensor.op.is_none() && health.has_nonzero_finite());
        eager.find(|trail| trail.health() == health).cloned()
    }

    pub(super) fn loaded_value(&self, health: &Health) -> Option<Rc<Trail>> {
        loaded_from(health, self.context.earlier, self.structure)
    }
}

/// The likeliest of some bad tensors, latest first, to have been written to a variable.
pub fn written_from<'t>(health: &Health, candidates: impl Iterator<Item = &'t Rc<Trail>>) -> Option<Rc<Trail>> {
    let fits = candidates.filter(|trail| trail.can_explain(health) && trail.root.start != Start::Deliberate);
    first_best(fits.cloned(), |trail| (trail.rank(health), trail.health().element_count() == health.element_count()))
}

/// The result of an input pipeline's function that a bad batch holds.
pub fn loaded_from(health: &Health, earlier: &[Rc<Trail>], structure: &Structure) -> Option<Rc<Trail>> {
    let is_result = |trail: &&Rc<Trail>| {
        let tensor = &trail.step.tensor;
        trail.root.start != Start::Data
            && tensor.is_in_dataset(structure.program)
            && tensor.op.is_some_and(|op| structure.can_leave(op as usize))
    };
    first_best(earlier.iter().filter(is_result).filter(|trail| trail.can_explain(health)).cloned(), |trail| {
        trail.rank(health).0
    })
}

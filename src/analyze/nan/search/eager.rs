//! Eager ops, whose inputs are named by tensor IDs.

use std::rc::Rc;

use super::{MAX_EARLIER, Search};
use crate::analyze::health::Health;
use crate::analyze::nan::semantics::{Role, Semantics};
use crate::analyze::nan::trail::Input;
use crate::analyze::nan::window::crossing::{loaded_from, written_from};
use crate::analyze::timeline::Execution;

impl Search<'_> {
    pub(super) fn eager(&mut self, execution: Execution) {
        let (set, execution) = (execution.file_set, Rc::new(execution));
        let semantics =
            *self.semantics.entry(execution.op_type.clone()).or_insert_with(|| Semantics::of(&execution.op_type));
        let mut inputs = self.inputs(&execution);
        if semantics.role == Role::WritesVariable {
            self.unread.values_mut().rev().take(MAX_EARLIER).for_each(|unread| unread.is_guarded = true);
            for trail in inputs.iter().filter_map(Input::trail) {
                self.harm(trail.clone(), true, || Some(execution.site()));
            }
        }
        let is_measured = execution.is_measured();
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
}

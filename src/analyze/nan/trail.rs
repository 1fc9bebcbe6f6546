//! Blame. Every tensor that is not finite has a trail back to where that began, and one function extends it.

use std::rc::Rc;
use std::sync::Arc;

use foldhash::HashMap;

use super::semantics::{Role, Semantics};
use crate::analyze::health::Health;
use crate::analyze::timeline::{Call, Execution, Measured};

/// Further steps replace the last one, so that a loop cannot grow a trail without bound.
const MAX_STEPS: usize = 256;

/// A tensor that is not finite.
#[derive(Clone)]
pub struct Step {
    pub tensor: Measured,
    pub maker: Maker,
    /// The same for each time that this op, or this eager line, runs.
    pub site: u64,
    /// Rises with time.
    pub order: u64,
}

#[derive(Clone)]
pub enum Maker {
    Graph(Option<Arc<Call>>),
    Eager(Rc<Execution>),
}

/// What is known of one input.
#[derive(Clone)]
pub enum Input {
    Bad(Rc<Trail>),
    /// Measured as finite, or shown to be so by other measurements.
    Finite(Health),
    /// It holds no floats.
    Irrelevant,
    /// It came from outside and was not measured.
    Unseen,
    /// It was computed, but its record is missing.
    Lost,
}

impl Input {
    pub fn trail(&self) -> Option<&Rc<Trail>> {
        if let Self::Bad(trail) = self { Some(trail) } else { None }
    }
}

/// What the start of a trail is.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Start {
    /// The op made it.
    Made,
    /// A constant, a mask or an initial value that someone meant.
    Deliberate,
    Data,
    /// The op may have made it or been given it, for this reason.
    Unclear(&'static str),
}

pub struct Root {
    pub start: Start,
    pub step: Step,
    pub inputs: Vec<Option<Health>>,
    /// Whether this place has given such values before, and no harm came of them.
    pub is_routine: bool,
}

pub struct Trail {
    pub root: Rc<Root>,
    pub step: Step,
    pub previous: Option<Rc<Trail>>,
    pub length: usize,
}

impl Trail {
    pub fn health(&self) -> &Health {
        &self.step.tensor.health
    }

    /// Whether this can explain `health` without the op making anything new, unless NaN from an infinity.
    pub fn can_explain(&self, health: &Health) -> bool {
        health.has_nan() || !health.has_inf() || self.health().has_inf() || !self.health().has_nan()
    }

    /// Higher for the likelier of two explanations of `health`.
    pub fn rank(&self, health: &Health) -> (bool, bool) {
        (self.health().has_nan() == health.has_nan(), !self.root.is_routine)
    }
}

/// Remembers what has been seen so far.
#[derive(Default)]
pub struct Judge {
    /// The first value that began at each site, and how many did.
    pub roots: HashMap<u64, (Rc<Root>, u64)>,
    /// Whether records are missing, so that what is unseen need not be data.
    pub has_gaps: bool,
}

pub const UNSEEN: &str = "it can make such a value, but the dump does not show whether its input was finite";
pub const LOST: &str = "the records that would show its inputs are missing";

impl Judge {
    pub fn judge(&mut self, step: Step, semantics: Semantics, inputs: &[Input]) -> Rc<Trail> {
        let health = step.tensor.health;
        let bad = inputs.iter().filter_map(Input::trail);
        let likeliest = bad
            .filter(|trail| trail.can_explain(&health))
            .max_by_key(|trail| (trail.rank(&health), std::cmp::Reverse(trail.root.step.order)));
        let start = match likeliest {
            Some(parent) if !self.takes_the_blame(&step, semantics, parent) => return extend(parent, step),
            // An argument can bring its own NaN to an op that also reads a mask.
            Some(_)
                if health.has_nan()
                    && !semantics.makes_nan
                    && inputs.iter().any(|input| matches!(input, Input::Unseen)) =>
            {
                self.start_without_parent(&health, semantics, inputs)
            }
            Some(_) => Start::Made,
            None => self.start_without_parent(&health, semantics, inputs),
        };
        let known = |input: &Input| match input {
            Input::Bad(trail) => Some(*trail.health()),
            Input::Finite(health) => Some(*health),
            _ => None,
        };
        let is_routine = start == Start::Deliberate || self.roots.get(&step.site).is_some_and(|(_, count)| *count >= 2);
        let root = Rc::new(Root { start, step: step.clone(), inputs: inputs.iter().map(known).collect(), is_routine });
        self.roots.entry(step.site).or_insert((root.clone(), 0)).1 += 1;
        Rc::new(Trail { root, step, previous: None, length: 1 })
    }

    /// An infinity that was meant is not at fault for what an op makes of it.
    fn takes_the_blame(&self, step: &Step, semantics: Semantics, parent: &Trail) -> bool {
        let makes_nan = step.tensor.health.has_nan() && !parent.health().has_nan();
        if parent.root.start == Start::Deliberate {
            let lets_nan_in = parent.health().has_nan() && semantics.role == Role::Computes && !semantics.never_hides;
            return makes_nan || lets_nan_in || !semantics.carries_masks;
        }
        // A mask can be computed too. It is negative, comes with every call, and meets an op that can absorb it.
        makes_nan && parent.root.is_routine && parent.health().pos_inf_count() == Some(0) && !semantics.never_hides
    }

    fn start_without_parent(&self, health: &Health, semantics: Semantics, inputs: &[Input]) -> Start {
        let any = |test: fn(&Input) -> bool| inputs.iter().any(test);
        let data = if self.has_gaps { Start::Unclear(LOST) } else { Start::Data };
        match semantics.role {
            Role::Constant if health.has_nan() && health.element_count() > Some(1) => Start::Data,
            // A mask holds nothing but zeros beside its infinities.
            Role::Constant if health.has_nonzero_finite() => Start::Data,
            Role::Constant => Start::Deliberate,
            Role::ReadsVariable
                if !health.has_nan()
                    && health.element_count().is_some_and(|count| count == health.nonfinite_count())
                    && !self.has_gaps =>
            {
                Start::Deliberate
            }
            Role::ReadsVariable | Role::Loads | Role::Placeholder | Role::Unwraps => data,
            _ if any(|input| matches!(input, Input::Lost)) => Start::Unclear(LOST),
            _ if any(|input| matches!(input, Input::Unseen)) => {
                Some(start_from_unseen(health, semantics, inputs)).filter(|start| *start != Start::Data).unwrap_or(data)
            }
            // It cannot have made this, so an input that passed as finite brought it in from outside.
            _ if semantics.moves
                && health.element_count() != Some(0)
                && !inputs.is_empty()
                && (health.has_nan() || !semantics.carries_masks) =>
            {
                data
            }
            _ => Start::Made,
        }
    }
}

/// An op read something that was never measured. What the op can do tells which of them is at fault.
fn start_from_unseen(health: &Health, semantics: Semantics, inputs: &[Input]) -> Start {
    let is_only_negative = health.neg_inf_count() > Some(0) && health.pos_inf_count() == Some(0) && !health.has_nan();
    let divisor_zeros = match inputs.get(1) {
        Some(Input::Finite(divisor)) if semantics.divides => divisor.zero_count(),
        _ => None,
    };
    let can_make = match (health.has_nan(), health.has_inf()) {
        (true, _) => semantics.makes_nan,
        (false, true) => semantics.makes_inf || (health.is_narrow() && !semantics.moves),
        (false, false) => semantics.makes_nan || semantics.makes_inf,
    };
    match divisor_zeros {
        Some(0) => Start::Data,
        Some(_) => Start::Made,
        None if !can_make
            && semantics.carries_masks
            && (is_only_negative
                || (semantics.moves
                    && health.has_inf()
                    && !health.has_nan()
                    && inputs.len() > 1
                    && !semantics.never_hides)) =>
        {
            Start::Deliberate
        }
        None if !can_make => Start::Data,
        // A pole is met at an ordinary number, and data that holds infinities is rare beside that.
        None if semantics.makes_inf && health.has_inf() => Start::Made,
        None => Start::Unclear(UNSEEN),
    }
}

pub fn extend(parent: &Rc<Trail>, step: Step) -> Rc<Trail> {
    let previous = if parent.length < MAX_STEPS { Some(parent.clone()) } else { parent.previous.clone() };
    Rc::new(Trail { root: parent.root.clone(), step, previous, length: parent.length + 1 })
}

/// The first of the best.
pub fn first_best<K: Ord>(trails: impl Iterator<Item = Rc<Trail>>, key: impl Fn(&Trail) -> K) -> Option<Rc<Trail>> {
    trails.min_by_key(|trail| std::cmp::Reverse(key(trail)))
}

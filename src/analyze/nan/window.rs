//! Finds the trail of each bad tensor of one call.
//!
//! Edges are followed where they are recorded, through ops that have no traces. Where they are not, at the
//! arguments and results of nested functions, the measurements choose among the values that could cross.

use std::rc::Rc;
use std::sync::Arc;

use foldhash::{HashMap, HashSet};

use super::semantics::{Role, Semantics};
use super::structure::Structure;
use super::trail::{Input, Judge, Maker, Step, Trail};
use crate::analyze::health::Health;
use crate::analyze::program::Edge;
use crate::analyze::timeline::{Call, Measured};

/// How many untraced ops, and how many traces that came out of order, one question may go through.
const MAX_DEPTH: usize = 48;
/// How many of the latest bad tensors are considered where an edge is not recorded.
const MAX_CANDIDATES: usize = 512;

/// What comes into a call from outside.
pub struct Context<'a> {
    pub call: Option<Arc<Call>>,
    /// Its arguments that are known to be bad.
    pub bad_arguments: &'a [Rc<Trail>],
    /// Whether every argument was measured.
    pub are_arguments_seen: bool,
    /// The latest bad tensors of earlier calls, eager ops and input pipelines.
    pub earlier: &'a [Rc<Trail>],
    /// For each op, whether an earlier window has a finite trace of it.
    pub was_finite: &'a [bool],
    pub first_order: u64,
}

/// The consumer that asks about an input.
#[derive(Clone, Copy)]
struct Asker {
    /// Its row, unless it has no traces.
    row: Option<usize>,
    /// Which of how many runs of its graph this is.
    turn: (usize, usize),
    depth: usize,
}

pub struct Window<'a> {
    structure: &'a Structure<'a>,
    judge: &'a mut Judge,
    context: Context<'a>,
    rows: &'a [Measured],
    /// Op, slot and row, sorted.
    by_tensor: Vec<(u32, i32, u32)>,
    bad_rows: Vec<usize>,
    pub graphs_run: HashSet<usize>,
    /// `None` while it is being worked out.
    trails: HashMap<usize, Option<Rc<Trail>>>,
    /// How many more edges the current question may follow.
    budget: usize,
}

impl<'a> Window<'a> {
    pub fn new(structure: &'a Structure, judge: &'a mut Judge, context: Context<'a>, rows: &'a [Measured]) -> Self {
        let measured = rows.iter().enumerate().filter(|(_, row)| row.health.has_inf_or_nan().is_some());
        let mut by_tensor: Vec<_> = measured.filter_map(|(at, row)| Some((row.op?, row.slot?, at as u32))).collect();
        by_tensor.sort_unstable();
        let bad_rows = (0..rows.len()).filter(|&at| rows[at].health.is_bad()).collect();
        let mut graphs: Vec<usize> =
            by_tensor.iter().map(|&(op, ..)| structure.program.ops[op as usize].graph).collect();
        graphs.dedup();
        let graphs_run = graphs.into_iter().chain(context.call.as_ref().and_then(|call| call.graph)).collect();
        Self { structure, judge, context, rows, by_tensor, bad_rows, graphs_run, trails: HashMap::default(), budget: 0 }
    }

    /// The trail of every bad tensor, in order.
    pub fn trails(&mut self) -> Vec<Rc<Trail>> {
        self.bad_rows.clone().into_iter().filter_map(|row| self.trail(row, 0)).collect()
    }

    /// The bad values that an op with no traces of its own reads, in any run of its graph.
    pub fn read_by(&mut self, op: usize) -> Vec<Rc<Trail>> {
        self.budget = 256;
        let asker = Asker { row: None, turn: (0, 0), depth: 0 };
        let inputs = self.structure.program.ops[op].inputs.iter().map(|edge| self.input(op, edge, asker));
        inputs.filter_map(|input| if let Input::Bad(trail) = input { Some(trail) } else { None }).collect()
    }

    fn traces_of(&self, op: usize, slot: i32) -> &[(u32, i32, u32)] {
        let start = self.by_tensor.partition_point(|&(own, own_slot, _)| (own, own_slot) < (op as u32, slot));
        let rest = &self.by_tensor[start..];
        &rest[..rest.partition_point(|&(own, own_slot, _)| (own, own_slot) == (op as u32, slot))]
    }

    fn trail(&mut self, row: usize, depth: usize) -> Option<Rc<Trail>> {
        if let Some(known) = self.trails.get(&row) {
            return known.clone();
        }
        self.trails.insert(row, None);
        let tensor = self.rows[row];
        let (semantics, inputs) = match tensor.op.zip(tensor.slot).filter(|_| depth < MAX_DEPTH) {
            Some((op, slot)) => (self.structure.semantics[op as usize], self.inputs_of(op as usize, slot, row, depth)),
            None => (Semantics::default(), vec![Input::Lost]),
        };
        let (maker, order) = (Maker::Graph(self.context.call.clone()), self.context.first_order + row as u64);
        let site = tensor.op.map_or(0, |op| self.structure.program.ops[op as usize].key);
        let trail = self.judge.judge(Step { tensor, maker, site, order }, semantics, &inputs);
        self.trails.insert(row, Some(trail.clone()));
        Some(trail)
    }

    fn inputs_of(&mut self, op: usize, slot: i32, row: usize, depth: usize) -> Vec<Input> {
        let own = self.traces_of(op, slot);
        let turn = (own.partition_point(|&(.., at)| (at as usize) < row), own.len());
        let asker = Asker { row: Some(row), turn, depth };
        let (health, role) = (self.rows[row].health, self.structure.semantics[op].role);
        let edges = &self.structure.program.ops[op].inputs;
        let source = match role {
            Role::Constant => None,
            Role::ReadsVariable => self.written_value(op, row, &health),
            Role::Loads => self.loaded_value(&health),
            Role::Placeholder | Role::Unwraps => self.copied_value(op, asker, &health),
            _ => {
                let of_edge = |edge| {
                    self.budget = 256;
                    self.input(op, edge, asker)
                };
                return edges.iter().map(of_edge).collect();
            }
        };
        source.map(Input::Bad).into_iter().collect()
    }

    fn input(&mut self, consumer: usize, edge: &Edge, asker: Asker) -> Input {
        let Some(slot) = edge.slot else { return Input::Irrelevant };
        let Some(op) = edge.op else {
            return match crate::names::is_call(&edge.name) {
                true => self.returned_value(consumer, None, slot, asker),
                // Releases before 2.3 record no constants.
                false => Input::Unseen,
            };
        };
        if let Some(row) = self.matching_row(op, slot, asker) {
            let health = self.rows[row].health;
            return if health.is_bad() {
                self.trail(row, asker.depth + 1).map_or(Input::Lost, Input::Bad)
            } else {
                Input::Finite(health)
            };
        }
        let (program, semantics) = (self.structure.program, self.structure.semantics[op]);
        let has_traced_output = (0..4).any(|other| !self.traces_of(op, other).is_empty());
        let is_partial = self.context.call.as_ref().map_or(self.judge.has_gaps, |call| call.lacks_traces);
        self.budget = self.budget.saturating_sub(1);
        match semantics.role {
            Role::Constant if is_partial => Input::Lost,
            Role::Constant | Role::Forgets | Role::Tests => Input::Irrelevant,
            Role::Placeholder => self.argument(op, asker),
            Role::RunsGraphs => self.returned_value(consumer, Some(op), slot, asker),
            // A cast with no trace gives integers, and so does the second output of a traced op such as `TopKV2`.
            _ if !is_partial && (has_traced_output || &*program.ops[op].op_type == "Cast") => Input::Irrelevant,
            Role::ReadsVariable | Role::Loads if !is_partial => Input::Irrelevant,
            _ if self.budget == 0 || asker.depth >= MAX_DEPTH => Input::Irrelevant,
            _ => {
                let deeper = Asker { depth: asker.depth + 1, ..asker };
                let inputs: Vec<Input> =
                    program.ops[op].inputs.iter().map(|edge| self.input(op, edge, deeper)).collect();
                let is_lost = Semantics::is_always_traced(&program.ops[op].op_type) || (is_partial && !semantics.moves);
                let worst = inputs.into_iter().chain(is_lost.then_some(Input::Lost)).max_by_key(|input| match input {
                    Input::Bad(trail) => 4 + u8::from(!trail.root.is_routine),
                    Input::Lost => 3,
                    Input::Unseen => 2,
                    Input::Finite(_) => 1,
                    Input::Irrelevant => 0,
                });
                match worst {
                    // An op that a filter left out may have dropped the bad value, so no harm is shown.
                    Some(Input::Bad(_))
                        if asker.row.is_none() && !semantics.never_hides && semantics.role == Role::Computes =>
                    {
                        Input::Lost
                    }
                    Some(Input::Finite(_)) if !semantics.moves => Input::Finite(Health::UNMEASURED),
                    worst => worst.unwrap_or(Input::Irrelevant),
                }
            }
        }
    }

    /// The trace of a tensor that goes with the asker's.
    fn matching_row(&self, op: usize, slot: i32, asker: Asker) -> Option<usize> {
        let traces = self.traces_of(op, slot);
        let row_at = |at: usize| traces.get(at).map(|&(.., row)| row as usize);
        let is_bad = |&row: &usize| self.rows[row].health.is_bad();
        let Some(own_row) = asker.row else { return (0..traces.len()).filter_map(row_at).find(is_bad).or(row_at(0)) };
        // A trace can be written after its consumer's, so counting runs is safer than looking back.
        let latest = traces.partition_point(|&(.., row)| (row as usize) < own_row).saturating_sub(1);
        let at = if traces.len() == asker.turn.1 { asker.turn.0 } else { latest };
        // Iterations and threads overtake one another, so a bad trace close by is the likelier partner.
        let nearby = (at.saturating_sub(2)..=latest.max(at)).take(12).filter_map(row_at).find(is_bad);
        row_at(at).filter(is_bad).or(nearby).or(row_at(at))
    }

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
    fn argument(&mut self, op: usize, asker: Asker) -> Input {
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
        let is_top = top
            .map_or(program.graphs[graph].outer.is_none_or(|outer| program.graphs[outer].name.is_empty()), |top| {
                top == graph
            });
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
    fn returned_value(&mut self, consumer: usize, op: Option<usize>, slot: i32, asker: Asker) -> Input {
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
        let bad: Vec<_> = returned
            .into_iter()
            .filter_map(|input| if let Input::Bad(trail) = input { Some(trail) } else { None })
            .collect();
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
    fn copied_value(&mut self, op: usize, asker: Asker, health: &Health) -> Option<Rc<Trail>> {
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
    fn written_value(&mut self, op: usize, row: usize, health: &Health) -> Option<Rc<Trail>> {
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

    fn loaded_value(&self, health: &Health) -> Option<Rc<Trail>> {
        loaded_from(health, self.context.earlier, self.structure)
    }
}

/// The likeliest of some bad tensors, latest first, to have been written to a variable.
pub fn written_from<'t>(health: &Health, candidates: impl Iterator<Item = &'t Rc<Trail>>) -> Option<Rc<Trail>> {
    let fits =
        candidates.filter(|trail| trail.can_explain(health) && trail.root.start != super::trail::Start::Deliberate);
    first_best(fits.cloned(), |trail| (trail.rank(health), trail.health().element_count() == health.element_count()))
}

/// The result of an input pipeline's function that a bad batch holds.
pub fn loaded_from(health: &Health, earlier: &[Rc<Trail>], structure: &Structure) -> Option<Rc<Trail>> {
    let is_result = |trail: &&Rc<Trail>| {
        let tensor = &trail.step.tensor;
        trail.root.start != super::trail::Start::Data
            && tensor.is_in_dataset(structure.program)
            && tensor.op.is_some_and(|op| structure.can_leave(op as usize))
    };
    first_best(earlier.iter().filter(is_result).filter(|trail| trail.can_explain(health)).cloned(), |trail| {
        trail.rank(health).0
    })
}

/// The first of the best.
pub fn first_best<K: Ord>(trails: impl Iterator<Item = Rc<Trail>>, key: impl Fn(&Trail) -> K) -> Option<Rc<Trail>> {
    trails.min_by_key(|trail| std::cmp::Reverse(key(trail)))
}

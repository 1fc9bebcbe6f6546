//! Finds the trail of each bad tensor of one call.
//!
//! Edges are followed where they are recorded, also through ops that have no traces.

pub mod crossing;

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
        let measured = rows.iter().enumerate().filter(|(_, row)| row.health.is_measured());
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
        inputs.filter_map(|input| input.trail().cloned()).collect()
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
            Role::Constant => self.captured_value(&health),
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
}

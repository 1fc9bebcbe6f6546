//! Links each gradient op to the op that it differentiates.
//!
//! `tf.gradients` names its ops `gradients/<forward op>_grad/…`. A tape names them `gradient_tape/<forward scope>/…`,
//! and then the gradient function on the stack, such as `_LogGrad`, tells the forward op's type.

use foldhash::{HashMap, HashSet};

use super::graphs::{Graphs, Op, only};
use super::stacks::{Program, Stack};
use crate::names::{self, Input};

/// The frame of a registered gradient function.
#[derive(Clone, PartialEq)]
struct GradientFrame {
    family: String,
    line: i32,
}

fn gradient_frame(program: &Program, stack: &Stack) -> Option<GradientFrame> {
    let mut frames = stack.frame_keys.iter().filter_map(|&key| program.frame(key));
    frames.find(|frame| frame.spot.func == names::GRADIENT_DISPATCHER)?;
    frames.next().map(|frame| GradientFrame { family: names::op_family(&frame.spot.func), line: frame.spot.line })
}

pub fn link(graphs: &mut Graphs, program: &Program, stacks: &[Stack]) {
    let forward_graphs = forward_graphs(graphs);
    let by_name = |(at, op): (usize, &Op)| Some((at, named_forward(graphs, op, forward_graphs[op.graph])?));
    let mut links: Vec<(usize, usize)> = graphs.ops.iter().enumerate().filter_map(by_name).collect();
    let frames = stacks.iter().filter_map(|stack| Some((stack.id, gradient_frame(program, stack)?))).collect();
    // A tape also builds the gradients of loops and branches, but those ops belong to ops of the body.
    let is_taped = |&(op, _): &(usize, usize)| forward_graphs[graphs.ops[op].graph] == graphs.ops[op].graph;
    links.extend(taped_forwards(graphs, &frames).into_iter().filter(is_taped));
    for (op, forward) in links {
        graphs.ops[op].forward = Some(forward);
    }
}

/// For each graph, the one that it differentiates, or else itself.
fn forward_graphs(graphs: &Graphs) -> Vec<usize> {
    // A backward function is traced inside its forward one. Otherwise several graphs can have the name, and
    // backpropagation reaches the latest of them first.
    let mut unclaimed: HashMap<&str, Vec<usize>> = HashMap::default();
    let mut latest: HashMap<&str, usize> = HashMap::default();
    let mut forward_graphs = Vec::new();
    for (at, graph) in graphs.graphs.iter().enumerate() {
        let claim = |name| {
            let outer = graph.outer.filter(|&outer| graphs.graphs[outer].name == name);
            outer.or_else(|| unclaimed.get_mut(name).and_then(Vec::pop)).or(latest.get(name).copied())
        };
        forward_graphs.push(names::forward_graph(&graph.name).and_then(claim).unwrap_or(at));
        unclaimed.entry(&graph.name).or_default().push(at);
        latest.insert(&graph.name, at);
    }
    forward_graphs
}

fn named_forward(graphs: &Graphs, op: &Op, forward_graph: usize) -> Option<usize> {
    let name = &*op.record.name;
    // Inside a loop's gradient the name starts with the outer gradient's scope, so the last `gradients/` counts.
    let start = name.rfind("gradients")?;
    let (_, rest) = name[start..].split_once('/')?;
    let mut ends = rest.match_indices('/').map(|(end, _)| names::without_last_counter(&rest[..end]));
    ends.find_map(|scope| only(graphs.named(forward_graph, scope.strip_suffix("_grad")?)))
}

fn taped_forwards(graphs: &Graphs, frames: &HashMap<i64, GradientFrame>) -> Vec<(usize, usize)> {
    let frame_of = |op: &Op| frames.get(&op.record.stack_id?);
    // The ops that one call of a gradient function makes are consecutive, and its line only advances.
    let mut calls: Vec<(&GradientFrame, Vec<usize>)> = Vec::new();
    let mut stacks_of_call = HashSet::default();
    let mut previous: Option<(usize, &GradientFrame)> = None;
    for (at, op) in graphs.ops.iter().enumerate() {
        let Some(frame) = frame_of(op) else { continue };
        let continues = previous.is_some_and(|(before, earlier)| {
            before + 1 == at && earlier.family == frame.family && earlier.line <= frame.line + 3
        });
        // Constants are made by a helper that one line can reach several times.
        let is_new_stack = stacks_of_call.insert(op.record.stack_id) || op.record.inputs.is_empty();
        match calls.last_mut() {
            Some((_, ops)) if continues && is_new_stack => ops.push(at),
            _ => {
                stacks_of_call.clear();
                stacks_of_call.insert(op.record.stack_id);
                calls.push((frame, vec![at]));
            }
        }
        previous = Some((at, frame));
    }
    if calls.is_empty() {
        return Vec::new();
    }
    let forwards = Forwards::new(graphs);
    let link = |(frame, ops): (&GradientFrame, Vec<usize>)| {
        let forward = forwards.find(&frame.family, &ops);
        ops.into_iter().filter_map(move |op| Some((op, forward?)))
    };
    calls.into_iter().flat_map(link).collect()
}

/// The ops that a tape can have recorded, by graph, scope and type.
struct Forwards<'a> {
    graphs: &'a Graphs,
    families: HashMap<&'a str, String>,
    by_scope: HashMap<(usize, &'a str), Vec<usize>>,
}

impl<'a> Forwards<'a> {
    /// More ops than this in one scope are a long unrolled loop, in which only the latest are tried.
    const MAX_CANDIDATES: usize = 4096;

    fn new(graphs: &'a Graphs) -> Self {
        let mut forwards = Self { graphs, families: HashMap::default(), by_scope: HashMap::default() };
        for (at, op) in graphs.ops.iter().enumerate().filter(|(_, op)| !op.record.inputs.is_empty()) {
            let (name, op_type) = (&*op.record.name, &*op.record.op_type);
            forwards.families.entry(op_type).or_insert_with(|| names::op_family(op_type));
            forwards.by_scope.entry((op.graph, names::scope(name).unwrap_or(""))).or_default().push(at);
        }
        forwards
    }

    fn find(&self, family: &str, gradient_ops: &[usize]) -> Option<usize> {
        let ops = &self.graphs.ops;
        let first = gradient_ops[0];
        let graph = ops[first].graph;
        let fits =
            |&op: &usize| op < first && self.families.get(&*ops[op].record.op_type).is_some_and(|own| own == family);
        let taped = gradient_ops.iter().find_map(|&op| ops[op].record.name.strip_prefix("gradient_tape/"))?;
        let scopes = std::iter::successors(names::scope(taped), |scope| names::scope(scope)).chain([""]);
        for scope in scopes {
            let inside = self.by_scope.get(&(graph, scope)).map_or(&[][..], Vec::as_slice);
            let inside = inside[..inside.partition_point(|&op| op < first)].iter().rev().take(Self::MAX_CANDIDATES);
            if let Some(named) = only(self.graphs.named(graph, scope).filter(fits)) {
                return Some(named);
            }
            let candidates: Vec<usize> = inside.copied().filter(fits).collect();
            if !candidates.is_empty() {
                return only(candidates.iter().copied()).or_else(|| self.best_by_inputs(&candidates, gradient_ops));
            }
        }
        None
    }

    /// A gradient reads the inputs or the output of its forward op.
    fn best_by_inputs(&self, candidates: &[usize], gradient_ops: &[usize]) -> Option<usize> {
        let ops = &self.graphs.ops;
        let read: HashSet<&str> =
            gradient_ops.iter().flat_map(|&op| &ops[op].record.inputs).map(|name| Input::parse(name).op_name).collect();
        let score = |&op: &usize| {
            let record = &ops[op].record;
            let inputs = record.inputs.iter().filter(|name| read.contains(Input::parse(name).op_name)).count();
            (inputs == record.inputs.len(), inputs + usize::from(read.contains(&*record.name)))
        };
        let best = candidates.iter().map(score).max().filter(|(_, shared)| *shared > 0)?;
        only(candidates.iter().copied().filter(|op| score(op) == best))
    }
}

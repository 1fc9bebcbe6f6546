//! What the search needs to know of the graphs, worked out once.

use foldhash::HashMap;

use super::semantics::{Role, Semantics};
use crate::analyze::program::Program;

pub struct Structure<'a> {
    pub program: &'a Program,
    /// For each op.
    pub semantics: Vec<Semantics>,
    /// For each graph, the ops that give its results, in order.
    pub results: Vec<Vec<usize>>,
    /// For each graph, the ops that update a variable or hand a value to the caller.
    pub sinks: Vec<Vec<usize>>,
}

impl<'a> Structure<'a> {
    pub fn new(program: &'a Program) -> Self {
        let mut by_type = HashMap::default();
        let of_op =
            program.ops.iter().map(|op| *by_type.entry(&op.op_type).or_insert_with(|| Semantics::of(&op.op_type)));
        let semantics: Vec<Semantics> = of_op.collect();
        let of_graphs = |test: &dyn Fn(usize) -> bool| {
            program.graphs.iter().map(|graph| graph.ops.iter().copied().filter(|&op| test(op)).collect()).collect()
        };
        // A function ends with one `Identity` for each value that it returns.
        let results = of_graphs(&|op| &*program.ops[op].op_type == "Identity" && program.ops[op].consumers.is_empty());
        let sinks = of_graphs(&|op| matches!(semantics[op].role, Role::WritesVariable | Role::Returns));
        Self { program, semantics, results, sinks }
    }

    pub fn is_gradient(&self, op: usize) -> bool {
        let op = &self.program.ops[op];
        op.forward.is_some()
            || op
                .name
                .split('/')
                .any(|scope| matches!(crate::names::without_last_counter(scope), "gradients" | "gradient_tape"))
    }

    /// Whether no function encloses the graph.
    pub fn is_outermost(&self, graph: usize) -> bool {
        self.program.graphs[graph].outer.is_none_or(|outer| self.program.graphs[outer].name.is_empty())
    }

    /// A Debugger V2 dump does not say what a session fetches, but a tensor that no op reads ran for that.
    pub fn is_fetched(&self, op: usize) -> bool {
        let op = &self.program.ops[op];
        op.consumers.is_empty() && self.program.graphs[op.graph].name.is_empty()
    }

    /// Whether its value can leave the graph: it goes to an op that has no record, or that is never traced.
    pub fn can_leave(&self, op: usize) -> bool {
        let consumers = &self.program.ops[op].consumers;
        let passes_on = |&consumer: &usize| {
            matches!(self.semantics[consumer].role, Role::RunsGraphs | Role::Unwraps)
                || matches!(&*self.program.ops[consumer].op_type, "Identity" | "OptionalFromValue" | "_Send")
        };
        consumers.is_empty() || consumers.iter().any(passes_on)
    }
}

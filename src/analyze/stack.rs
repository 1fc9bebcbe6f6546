//! An op's inputs, consumers and traceback.

use std::collections::BTreeSet;
use std::fmt;

use serde::Serialize;

use super::dataset::{Dataset, listed};
use super::program::Program;
use super::site::Site;
use super::traceback::{Frame, Stacks, TracebackOptions};
use crate::error::{Error, Result};
use crate::names::Input;

/// The ops of one name. Each graph that a function is traced into has its own.
#[derive(Debug, Serialize)]
#[non_exhaustive]
pub struct StackReport {
    /// The run.
    pub run_id: String,
    /// The ops, in the order of their creation.
    pub ops: Vec<OpStack>,
}

/// One op.
#[derive(Debug, PartialEq, Serialize)]
#[non_exhaustive]
pub struct OpStack {
    /// The op.
    #[serde(flatten)]
    pub site: Site,
    /// Its graph.
    pub graph_id: String,
    /// The ops that it reads.
    pub inputs: Vec<Neighbour>,
    /// The ops that read it.
    pub consumers: Vec<Neighbour>,
    /// For a gradient op, the op that it differentiates.
    pub forward: Option<Site>,
    /// The stack that made it.
    pub traceback: Vec<Frame>,
}

/// An op at the other end of an edge.
#[derive(Debug, PartialEq, Serialize)]
#[non_exhaustive]
pub struct Neighbour {
    /// Its name.
    pub op_name: String,
    /// Its type, if it has a record.
    pub op_type: Option<String>,
    /// For an input, which output is read.
    pub output_slot: Option<i32>,
}

impl Dataset {
    /// Describes the ops with this name, in every graph or in the one with this name or ID.
    ///
    /// # Errors
    ///
    /// [`Error::NotFound`] lists similar names when no op has this one.
    pub fn stack(
        &self,
        run: Option<&str>,
        op_name: &str,
        graph: Option<&str>,
        options: &TracebackOptions,
    ) -> Result<StackReport> {
        let tables = self.tables(&self.run(run)?);
        let program = Program::load(&tables)?;
        let is_in_graph = |op: &usize| {
            let own = &program.graphs[program.ops[*op].graph];
            graph.is_none_or(|graph| own.name == graph || own.id == graph)
        };
        let named = |name: &str| {
            (0..program.ops.len()).filter(is_in_graph).filter(|&op| &*program.ops[op].name == name).collect::<Vec<_>>()
        };
        // A tensor's name stands for its op.
        let found =
            Some(named(op_name)).filter(|ops| !ops.is_empty()).unwrap_or_else(|| named(Input::parse(op_name).op_name));
        if found.is_empty() {
            return Err(no_such_op(&program, &tables.run.run_id, op_name, graph));
        }
        let stacks = Stacks::load(&tables, found.iter().map(|&op| program.ops[op].user.stack_id))?;
        let op_type = |op: usize| crate::text::stated(&program.ops[op].op_type).map(String::from);
        let consumer = |&op: &usize| Neighbour {
            op_name: program.ops[op].name.to_string(),
            op_type: op_type(op),
            output_slot: None,
        };
        let describe = |at: usize| {
            let op = &program.ops[at];
            let inputs = op.inputs.iter().map(|edge| Neighbour {
                op_name: edge.name.to_string(),
                op_type: edge.op.and_then(op_type),
                output_slot: edge.slot,
            });
            OpStack {
                site: program.site(at),
                graph_id: program.graphs[op.graph].id.clone(),
                inputs: inputs.collect(),
                consumers: op.consumers.iter().map(consumer).collect(),
                forward: op.forward.map(|forward| program.site(forward)),
                traceback: options.apply(stacks.get(op.user.stack_id)),
            }
        };
        Ok(StackReport { run_id: tables.run.run_id.clone(), ops: found.into_iter().map(describe).collect() })
    }
}

fn no_such_op(program: &Program, run_id: &str, op_name: &str, graph: Option<&str>) -> Error {
    let wanted = op_name.to_lowercase();
    let similar = program
        .ops
        .iter()
        .filter(|op| op.name.to_lowercase().contains(&wanted) || op.op_type.eq_ignore_ascii_case(op_name));
    let similar: BTreeSet<String> = similar.map(|op| op.name.to_string()).collect();
    let hint = match () {
        () if program.ops.is_empty() => {
            "; it has no graphs, and the stacks of eager ops are in the executions table".into()
        }
        () if similar.is_empty() => String::new(),
        () => format!("; similar names: {}", listed(similar.into_iter())),
    };
    let place = graph.map(|graph| format!(" in a graph named {graph:?}")).unwrap_or_default();
    Error::NotFound(format!("run {run_id} has no op named {op_name:?}{place}{hint}"))
}

impl fmt::Display for Neighbour {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}", self.op_name)?;
        self.output_slot.iter().try_for_each(|slot| write!(f, ":{slot}"))?;
        self.op_type.iter().try_for_each(|op_type| write!(f, " ({op_type})"))
    }
}

impl fmt::Display for StackReport {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let looks_alike = |a: &OpStack, b: &OpStack| {
            (a.site.to_string(), &a.inputs, &a.consumers, &a.traceback)
                == (b.site.to_string(), &b.inputs, &b.consumers, &b.traceback)
        };
        for (at, alike) in self.ops.chunk_by(looks_alike).enumerate() {
            let op = &alike[0];
            write!(f, "{}{} (graph {}", if at > 0 { "\n" } else { "" }, op.site, op.graph_id)?;
            if alike.len() > 1 { writeln!(f, " and {} more)", alike.len() - 1) } else { writeln!(f, ")") }?;
            op.inputs.iter().try_for_each(|input| writeln!(f, "  input     {input}"))?;
            op.consumers.iter().try_for_each(|consumer| writeln!(f, "  consumer  {consumer}"))?;
            if let Some(forward) = &op.forward {
                writeln!(f, "  forward   {forward}  {}", forward.user.place().unwrap_or_default())?;
            }
            writeln!(f, "  traceback{}", if op.site.user.stack_id.is_none() { " not recorded" } else { "" })?;
            op.traceback.iter().try_for_each(|frame| writeln!(f, "{frame}"))?;
        }
        Ok(())
    }
}

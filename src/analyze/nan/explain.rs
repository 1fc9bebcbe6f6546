//! Puts names, lines and tracebacks to a trail.

use std::collections::VecDeque;

use foldhash::HashSet;

use super::finding::{Cause, Harmless, InputHealth, PathStep};
use super::search::Harm;
use super::trail::{Judge, Maker, Root, Start, Step};
use crate::analyze::dataset::RunTables;
use crate::analyze::program::Program;
use crate::analyze::site::Site;
use crate::analyze::timeline::{Detail, Execution, Executions};
use crate::analyze::traceback::{Frame, Stacks, TracebackOptions};
use crate::error::Result;
use crate::names::{GRADIENT_DISPATCHER, op_family};
use crate::tables::Table;

const MAX_HARMLESS: usize = 50;
/// How far before an eager gradient op its forward op is looked for.
const MAX_LOOKBACK: usize = 1 << 17;

pub struct Explainer<'a> {
    pub tables: &'a RunTables<'a>,
    pub program: &'a Program,
    pub traceback: &'a TracebackOptions,
}

impl Explainer<'_> {
    fn site(&self, step: &Step) -> Site {
        match &step.maker {
            Maker::Graph(call) => step.tensor.site(self.program, call.as_deref()),
            Maker::Eager(execution) => execution.site(),
        }
    }

    pub fn cause(&self, root: &Root) -> Result<Cause> {
        let (mut site, op) = (self.site(&root.step), root.step.tensor.op.map(|op| &self.program.ops[op as usize]));
        let stacks = Stacks::load(self.tables, [site.user.stack_id])?;
        let stack = stacks.get(site.user.stack_id);
        let (names, forward): (Vec<String>, _) = match &root.step.maker {
            Maker::Graph(_) => {
                let names =
                    op.iter().flat_map(|op| &op.inputs).map(|edge| format!("{}:{}", edge.name, edge.slot.unwrap_or(0)));
                (names.collect(), op.and_then(|op| op.forward).map(|forward| self.program.site(forward)))
            }
            Maker::Eager(execution) => (
                execution.input_ids.iter().map(|id| format!("tensor {id}")).collect(),
                self.eager_forward(execution, stack)?,
            ),
        };
        let device_name = self.fill_from_row(&root.step, &mut site)?;
        let forward_user = forward.as_ref().map(|forward| forward.user.clone()).unwrap_or_default();
        let health_of = |at: usize| root.inputs.get(at).copied().flatten();
        Ok(Cause {
            site,
            device_name,
            output_slot: root.step.tensor.slot,
            output: root.step.tensor.health,
            inputs: names
                .into_iter()
                .enumerate()
                .map(|(at, name)| InputHealth { name, health: health_of(at) })
                .collect(),
            forward_op_type: forward.as_ref().and_then(|forward| forward.op_type.clone()),
            forward_op_name: forward.and_then(|forward| forward.op_name),
            forward_file: forward_user.user_file,
            forward_line: forward_user.user_line,
            forward_code: forward_user.user_code,
            traceback: self.traceback.apply(stack),
        })
    }

    /// Returns the device, and names a traced op that has no record.
    fn fill_from_row(&self, step: &Step, site: &mut Site) -> Result<Option<String>> {
        let is_trace = matches!(step.maker, Maker::Graph(_));
        let (table, index) =
            if is_trace { (Table::Traces, "trace_index") } else { (Table::ExecutionOutputs, "execution_index") };
        for group in self.tables.groups(table)? {
            let Some(group) = Some(group?).filter(|group| group.may_hold(index, step.tensor.index)) else { continue };
            let rows = group.read(&["file_set", index, "device_name", "op_name"])?;
            let (sets, indexes) = (rows.ints("file_set"), rows.ints(index));
            if let Some(row) = (0..rows.len())
                .find(|&row| (sets(row), indexes(row)) == (Some(step.tensor.file_set.into()), Some(step.tensor.index)))
            {
                site.op_name = is_trace.then(|| rows.text("op_name", row)).flatten();
                return Ok(rows.text("device_name", row));
            }
        }
        Ok(None)
    }

    /// The latest op of the gradient function's type whose tensors that function read.
    fn eager_forward(&self, gradient: &Execution, stack: &[Frame]) -> Result<Option<Site>> {
        let mut functions = stack.iter().map(|frame| frame.function.as_deref().unwrap_or_default());
        let Some(family) = functions.find(|name| *name == GRADIENT_DISPATCHER).and(functions.next()).map(op_family)
        else {
            return Ok(None);
        };
        let (mut executions, mut earlier) =
            (Executions::open(self.tables, self.program, Detail::Health)?, VecDeque::new());
        while let Some(execution) =
            executions.next()?.filter(|other| (other.file_set, other.index) != (gradient.file_set, gradient.index))
        {
            earlier.push_front(execution);
            earlier.truncate(MAX_LOOKBACK);
        }
        // The gradient op may read what the ops just before it made from the forward tensors.
        let mut read: HashSet<i64> = gradient.input_ids.iter().copied().collect();
        let is_same_line = |other: &Execution| other.user.place() == gradient.user.place();
        for helper in earlier.iter().take(8).filter(|other| is_same_line(other)).map(Some).chain([None]) {
            let shares =
                |other: &&Execution| other.input_ids.iter().chain(&other.output_ids).any(|id| read.contains(id));
            let mut forwards =
                earlier.iter().filter(shares).filter(|other| other.user.stack_id != gradient.user.stack_id);
            if let Some(forward) = forwards.find(|other| op_family(&other.op_type) == family && !is_same_line(other)) {
                return Ok(Some(forward.site()));
            }
            read.extend(
                helper
                    .filter(|helper| helper.output_ids.iter().any(|id| read.contains(id)))
                    .iter()
                    .flat_map(|helper| &helper.input_ids),
            );
        }
        Ok(None)
    }

    pub fn path(&self, harm: &Harm) -> Vec<PathStep> {
        let trails = std::iter::successors(Some(&harm.trail), |trail| trail.previous.as_ref());
        let mut path: Vec<_> =
            trails.map(|trail| PathStep { site: self.site(&trail.step), health: Some(*trail.health()) }).collect();
        path.reverse();
        // Placeholders and the call's own output only repeat the step before them.
        let is_copy = |step: &PathStep| {
            step.site.op_type.as_deref().is_some_and(|name| name == "Placeholder" || name.starts_with("__"))
        };
        path.dedup_by(|step, _| is_copy(step));
        path.extend(harm.update.clone().map(|site| PathStep { site, health: None }));
        path
    }

    /// The places where such values began and came to nothing, before the harm if there is one.
    pub fn harmless(&self, judge: &Judge, harm: Option<&Harm>) -> Vec<Harmless> {
        let cause = harm.map(|harm| &harm.trail.root.step);
        let is_before =
            |root: &Root| cause.is_none_or(|cause| root.step.order < cause.order && root.step.site != cause.site);
        // Bad data is seen in the input pipeline before it is seen where it does harm.
        let is_same_data =
            |root: &Root| root.start == Start::Data && harm.is_some_and(|harm| harm.trail.root.start == Start::Data);
        let mut roots: Vec<_> =
            judge.roots.values().filter(|(root, _)| is_before(root) && !is_same_data(root)).collect();
        roots.sort_by_key(|(root, _)| root.step.order);
        let describe = |(root, count): &(std::rc::Rc<Root>, u64)| Harmless {
            site: self.site(&root.step),
            health: root.step.tensor.health,
            count: *count,
            is_deliberate: root.start == Start::Deliberate,
        };
        roots.into_iter().take(MAX_HARMLESS).map(describe).collect()
    }
}

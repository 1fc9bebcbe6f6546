//! Where a run's NaN or infinity began. `docs/analysis.md` explains the method and its limits.

mod explain;
pub mod finding;
mod search;
mod semantics;
mod structure;
mod trail;
pub mod watch;
mod window;

use std::cell::OnceCell;

use foldhash::HashSet;
use rayon::prelude::*;

use self::explain::Explainer;
use self::finding::{Finding, NanReport, Verdict};
use self::search::Search;
use self::semantics::Semantics;
use self::structure::Structure;
use self::trail::Start;
use super::dataset::{Dataset, Problem, RunTables};
use super::program::Program;
use super::timeline::{Detail, Executions, Traces};
use super::traceback::TracebackOptions;
use crate::error::Result;
use crate::names::GRADIENT_DISPATCHER;
use crate::normalize::problems::Kind;
use crate::tables::Table;

const RECORD_AGAIN: &str = "Record it again with tf.debugging.experimental.enable_dump_debug_info(dump_root, \
    tensor_debug_mode=\"FULL_HEALTH\", circular_buffer_size=-1), called before the model is built, with no op_regex or \
    tensor_dtypes and with jit_compile=False.";
const SHOW_INPUT: &str = "To measure that input, pass it through an op first, such as `x = x * 1`, and record again.";

impl Dataset {
    /// Finds where the harmful NaN or infinity of one run, or of each, began.
    pub fn nan(&self, run: Option<&str>, traceback: &TracebackOptions) -> Result<NanReport> {
        let runs = self.select(run)?.into_par_iter().map(|run| find(&self.tables(&run), traceback, false));
        Ok(NanReport { runs: runs.collect::<Result<_>>()? })
    }
}

/// While a run `is_live`, only harm that later records cannot undo counts.
pub fn find(tables: &RunTables, traceback: &TracebackOptions, is_live: bool) -> Result<Finding> {
    let (program, problems) = (Program::load(tables)?, tables.problems()?);
    let structure = Structure::new(&program);
    let gap = problems.iter().find(|problem| hides_records(problem));
    let gradient_stacks = OnceCell::new();
    // A table that cannot be read fails the traceback later.
    let is_gradient_stack = |id: Option<i64>| {
        id.is_some_and(|id| {
            gradient_stacks.get_or_init(|| stacks_of_gradients(tables).unwrap_or_default()).contains(&id)
        })
    };
    let mut search = Search::new(&structure, gap.is_some(), &is_gradient_stack);
    let harm = search.run(
        Executions::open(tables, &program, Detail::Health)?,
        Traces::open(tables, &program, Detail::Health)?,
        is_live,
    )?;

    let explainer = Explainer { tables, program: &program, traceback };
    let mut finding = Finding::new(&tables.run, explainer.harmless(&search.judge, harm.as_ref()));
    let Some(harm) = harm else {
        let doubt = match gap {
            _ if search.measured_count == 0 => Some(why_unmeasured(tables)),
            Some(gap) => Some(format!("Nothing harmful is in the dump, but it is incomplete. {}", gap.message)),
            None => untraced_op(&search, &structure, tables).map(|op| format!("Nothing harmful is in the dump, but {} ran without a trace, so a filter or its dtype hides some values.", program.site(op))),
        };
        finding.advice = doubt.as_ref().map(|_| RECORD_AGAIN.into());
        (finding.verdict, finding.explanation) = match doubt {
            Some(doubt) => (Verdict::Unknown, doubt),
            None if finding.harmless.is_empty() => (Verdict::Clean, "Every measured tensor is finite.".into()),
            None => (
                Verdict::Clean,
                "No NaN or infinity reached a variable or a result, other than those that were put there.".into(),
            ),
        };
        return Ok(finding);
    };

    let root = &harm.trail.root;
    let (mut cause, health) = (explainer.cause(root)?, root.step.tensor.health);
    let value = if health.has_nan() {
        "a NaN"
    } else if health.has_inf() {
        "an infinity"
    } else {
        "a NaN or infinity"
    };
    let reached = if harm.is_variable { "variable" } else { "result" };
    (finding.reached, finding.path) = (Some(reached), explainer.path(&harm));
    // A batch that is fetched eagerly belongs to the call that it is given to.
    if let (Start::Data, None, Some(next)) = (root.start, cause.site.call, finding.path.get(1)) {
        (cause.site.tf_function, cause.site.call) = (next.site.tf_function.clone(), next.site.call);
    }
    match root.start {
        Start::Unclear(reason) => {
            finding.explanation =
                format!("The first sign of {value} that reached a {reached} is at {}: {reason}.", cause.site);
            finding.advice = Some(if reason == trail::UNSEEN { SHOW_INPUT } else { RECORD_AGAIN }.into());
            finding.suspect = Some(cause);
        }
        start => {
            (finding.verdict, finding.explanation) = match start {
                Start::Data => (
                    Verdict::Input,
                    format!(
                        "The data brought in {value}, which reached a {reached}. It is first seen at {}.",
                        cause.site
                    ),
                ),
                _ => (Verdict::Origin, format!("{} made {value} that reached a {reached}.", cause.site)),
            };
            if gap.is_some() {
                finding.explanation +=
                    " Records are missing, so this may not be the first time, and calls count from the first one kept.";
            }
            finding.cause = Some(cause);
        }
    }
    Ok(finding)
}

fn hides_records(problem: &Problem) -> bool {
    let kinds = [
        Kind::CircularBuffer,
        Kind::NoTraces,
        Kind::NothingRan,
        Kind::BadLength,
        Kind::BadPayload,
        Kind::Malformed,
        Kind::BadInput,
    ];
    let is_of_what_ran =
        problem.path.as_ref().is_none_or(|path| !path.ends_with(".source_files") && !path.ends_with(".stack_frames"));
    let is_missing = problem.kind == Kind::MissingFile.name()
        && problem.path.as_ref().is_some_and(|path| path.contains("execution"));
    is_missing || (is_of_what_ran && kinds.iter().any(|kind| kind.name() == problem.kind))
}

fn why_unmeasured(tables: &RunTables) -> String {
    match (&*tables.run.kind, tables.run.modes.join(" and ")) {
        ("saved_model" | "hlo", _) => "This input holds a program, but no values.".into(),
        (_, modes) if modes.is_empty() => "The dump holds no executions and no traces.".into(),
        (_, modes) => format!("No tensor was checked for NaN; the dump was recorded in {modes} mode."),
    }
}

/// An op that gives floats and has no trace, in a function that ran.
fn untraced_op(search: &Search, structure: &Structure, tables: &RunTables) -> Option<usize> {
    let program = structure.program;
    // A session runs only part of a graph, and a killed job only part of a call.
    let functions = program
        .graphs
        .iter()
        .filter(|graph| !graph.name.is_empty() && tables.run.kind == "tfdbg2" && tables.run.call_count > 0);
    let mut run = functions.filter(|graph| graph.ops.iter().any(|&op| search.was_traced[op]));
    run.find_map(|graph| {
        let last_traced = graph.ops.iter().rposition(|&op| search.was_traced[op])?;
        graph.ops[..last_traced]
            .iter()
            .copied()
            .find(|&op| !search.was_traced[op] && Semantics::is_always_traced(&program.ops[op].op_type))
    })
}

fn stacks_of_gradients(tables: &RunTables) -> Result<HashSet<i64>> {
    let mut ids = HashSet::default();
    tables.each(Table::Stacks, &["stack_id", "function"], |rows| {
        let (stack_ids, functions) = (rows.ints("stack_id"), rows.texts("function"));
        ids.extend((0..rows.len()).filter(|&row| functions(row) == Some(GRADIENT_DISPATCHER)).filter_map(stack_ids));
    })?;
    Ok(ids)
}

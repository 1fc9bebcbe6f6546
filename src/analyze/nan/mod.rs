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
use self::finding::{Finding, Harmless, NanReport, Verdict};
use self::search::{Harm, Search};
use self::semantics::{Role, Semantics};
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
const NOTHING_SEEN: &str = "Nothing harmful is in the dump, but";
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
    find_in(tables, &Program::load(tables)?, &tables.problems()?, traceback, is_live)
}

/// For a caller that has already loaded the run's program and problems.
pub(super) fn find_in(
    tables: &RunTables,
    program: &Program,
    problems: &[Problem],
    traceback: &TracebackOptions,
    is_live: bool,
) -> Result<Finding> {
    let structure = Structure::new(program);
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
        Executions::open(tables, program, Detail::Health)?,
        Traces::open(tables, program, Detail::Health)?,
        is_live,
    )?;

    let explainer = Explainer { tables, program, traceback };
    let mut finding = Finding::new(&tables.run, explainer.harmless(&search.judge, harm.as_ref()));
    match (harm, gap) {
        (Some(harm), _) => blame(&mut finding, &harm, &explainer, gap.is_some())?,
        (None, _) if search.measured_count == 0 => finding.doubt(why_unmeasured(tables), RECORD_AGAIN),
        (None, Some(gap)) => finding.doubt(format!("{NOTHING_SEEN} it is incomplete. {}", gap.message), RECORD_AGAIN),
        (None, None) => match untraced_op(&search, &structure, tables).map(|op| program.site(op)) {
            Some(site) => finding.doubt(format!("{NOTHING_SEEN} a filter or its dtype hides {site}."), RECORD_AGAIN),
            None => acquit(&mut finding, tables.run.call_count),
        },
    }
    Ok(finding)
}

fn acquit(finding: &mut Finding, call_count: i64) {
    finding.verdict = Verdict::Clean;
    finding.explanation = match &finding.harmless[..] {
        [] => "Every measured tensor is finite.".into(),
        _ => "No NaN or infinity reached a variable or a result, apart from masks and constants.".into(),
    };
    let is_persistent =
        |item: &&Harmless| !item.is_deliberate && call_count >= 10 && 4 * item.count as i64 > 3 * call_count;
    if let Some(Harmless { site, count, .. }) = finding.harmless.iter().find(is_persistent) {
        finding.explanation += &format!(
            " But it happened {count} times in {call_count} calls, first at {site}. If loss scaling skips those steps, the model is not learning."
        );
    }
}

fn blame(finding: &mut Finding, harm: &Harm, explainer: &Explainer, has_gaps: bool) -> Result<()> {
    let root = &harm.trail.root;
    let (mut cause, health) = (explainer.cause(root)?, root.step.tensor.health);
    let value = match (health.has_nan(), health.has_inf()) {
        (true, _) => "a NaN",
        (false, true) => "an infinity",
        (false, false) => "a NaN or infinity",
    };
    let reached = if harm.is_variable { "variable" } else { "result" };
    (finding.reached, finding.path) = (Some(reached), explainer.path(harm));
    // A batch that is fetched eagerly belongs to the call that it is given to.
    if let (Start::Data, None, Some(next)) = (root.start, cause.site.call, finding.path.get(1)) {
        (cause.site.tf_function, cause.site.call) = (next.site.tf_function.clone(), next.site.call);
    }
    let site = &cause.site;
    let is_variable_read = Semantics::of(site.op_type.as_deref().unwrap_or_default()).role == Role::ReadsVariable;
    let has_bad_input = root.inputs.iter().flatten().any(|input| input.is_bad());
    (finding.verdict, finding.explanation) = match root.start {
        Start::Unclear(reason) => {
            let advice = if reason == trail::UNSEEN { SHOW_INPUT } else { RECORD_AGAIN };
            finding
                .doubt(format!("The first sign of {value} that reached a {reached} is at {site}: {reason}."), advice);
            finding.suspect = Some(cause);
            return Ok(());
        }
        Start::Data if is_variable_read => {
            (Verdict::Input, format!("A variable already held {value} when {site} first read it."))
        }
        Start::Data => (
            Verdict::Input,
            format!("The data brought in {value}, which reached a {reached}. It is first seen at {site}."),
        ),
        _ if has_bad_input => {
            (Verdict::Origin, format!("{site} turned a mask or constant into {value} that reached a {reached}."))
        }
        _ => (Verdict::Origin, format!("{site} made {value} that reached a {reached}.")),
    };
    if harm.spoils_variables && !harm.is_variable {
        finding.explanation += " Variables were spoiled too.";
    }
    if has_gaps {
        finding.explanation +=
            " Records are missing, so this may not be the first time, and calls count from the first one kept.";
    }
    finding.cause = Some(cause);
    Ok(())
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

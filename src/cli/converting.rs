//! The commands that write tables.

use std::collections::BTreeMap;
use std::fmt::Write;
use std::path::Path;
use std::sync::Arc;

use foldhash::HashSet;
use serde::Serialize;

use super::args::Convert;
use super::exit;
use super::terminal::{show, warn, with_progress};
use crate::analyze::nan::watch::watch;
use crate::{Finding, Outcome, Progress, Result, Severity, Summary, Table};

/// The first signal finishes cleanly, and a second one ends the process.
fn stop_on_signal(progress: &Arc<Progress>) {
    let progress = progress.clone();
    // Without a handler a signal just kills the process, which also loses nothing.
    let _ = ctrlc::set_handler(move || if progress.is_stopped() { std::process::exit(130) } else { progress.stop() });
}

pub fn convert(args: Convert, json: bool) -> Result<u8> {
    let (out, mut options) = (&args.storing.out, args.storing.options());
    options.replace = args.replace;
    let (summary, findings) = if args.follow {
        stop_on_signal(&options.progress);
        warn("following; press Ctrl-C to finish");
        let mut log = PassLog::default();
        watch(&args.inputs, out, &options, args.until_nan, |summary| log.note(summary))?
    } else {
        (with_progress(&options.progress, || crate::convert(&args.inputs, out, &options))?, Vec::new())
    };
    let code = finish(&summary, &findings, out, json)?;
    Ok(if code == exit::DONE && args.strict && summary.has_damage() { exit::DAMAGED } else { code })
}

#[cfg(feature = "listen")]
pub fn listen(bind: &str, storing: &super::args::Storing, json: bool) -> Result<u8> {
    let (listener, options, mut log) = (crate::Listener::bind(bind)?, storing.options(), PassLog::default());
    stop_on_signal(&options.progress);
    warn(format!("listening on grpc://{}", listener.address()));
    if !listener.address().ip().is_loopback() {
        warn(
            "warning: this address is unauthenticated and unencrypted; anyone who can reach it can write to the output",
        );
    }
    finish(&listener.serve(&storing.out, &options, |summary| log.note(summary))?, &[], &storing.out, json)
}

/// Says once that a run is being followed, or why it cannot be.
#[derive(Default)]
struct PassLog(HashSet<String>);

impl PassLog {
    fn note(&mut self, summary: &Summary) {
        let runs = summary.runs.iter().map(|run| format!("run {} ({}) can be queried", run.run_id, run.label));
        let lines = runs.chain(summary.failures.iter().map(|failure| format!("error: {failure}")));
        lines.filter(|line| self.0.insert(line.clone())).for_each(warn);
    }
}

fn finish(summary: &Summary, findings: &[Finding], out: &Path, json: bool) -> Result<u8> {
    #[derive(Serialize)]
    struct Document<'a> {
        #[serde(flatten)]
        summary: &'a Summary,
        #[serde(skip_serializing_if = "<[_]>::is_empty")]
        findings: &'a [Finding],
    }
    summary.passed_over.iter().for_each(|line| warn(format!("warning: {line}")));
    let problems =
        summary.runs.iter().flat_map(|run| &run.problems).filter(|problem| problem.severity > Severity::Info);
    for problem in problems.clone().take(MAX_LINES) {
        let place = problem.byte_offset.map(|offset| format!(" at byte {offset}")).unwrap_or_default();
        let more =
            if problem.count > 1 { format!(" ({} rows of {})", problem.count, problem.kind) } else { String::new() };
        let level = if problem.severity == Severity::Error { "damage" } else { "warning" };
        warn(format!("{level}: {}{place}: {}{more}", problem.path, problem.message));
    }
    if problems.count() > MAX_LINES {
        warn("warning: there are more problems, which the problems table lists");
    }
    summary.failures.iter().for_each(|failure| warn(format!("error: {failure}")));
    let text =
        if findings.is_empty() { describe(summary, out) } else { findings.iter().map(ToString::to_string).collect() };
    show(json, &Document { summary, findings }, text)?;
    Ok(match () {
        () if !findings.is_empty() => exit::FINDING,
        () if !summary.failures.is_empty() => exit::FAILED,
        () => exit::DONE,
    })
}

const MAX_LINES: usize = 12;

fn describe(summary: &Summary, out: &Path) -> String {
    if summary.runs.is_empty() {
        return String::new();
    }
    let (mut text, mut rows) = (String::new(), BTreeMap::<Table, u64>::new());
    for (outcome, word) in
        [(Outcome::Converted, "converted"), (Outcome::Updated, "updated"), (Outcome::Unchanged, "unchanged")]
    {
        let runs: Vec<_> = summary.runs.iter().filter(|run| run.outcome == outcome).collect();
        if runs.len() > MAX_LINES {
            let _ = writeln!(text, "{word} {} runs", runs.len());
        } else {
            runs.iter()
                .for_each(|run| _ = writeln!(text, "{word} run {} ({})", run.run_id, run.label.replace('\n', " ")));
        }
    }
    summary.runs.iter().flat_map(|run| &run.rows).for_each(|(table, count)| *rows.entry(*table).or_default() += count);
    let cells: Vec<String> = rows.iter().map(|(table, count)| format!("{count:>11} {:<18}", table.name())).collect();
    cells.chunks(3).for_each(|line| _ = writeln!(text, "{}", line.concat().trim_end()));
    let path = out.to_string_lossy();
    // A leading dash would be read as an option.
    let quoted = shlex::try_quote(&if path.starts_with('-') { format!("./{path}") } else { path.to_string() })
        .unwrap_or_default()
        .into_owned();
    let _ = writeln!(text, "next: tfdbg2parquet nan {quoted}");
    if !path.contains("://") {
        let query = "SELECT source, op_type, user_line FROM tensors WHERE has_inf_or_nan ORDER BY time LIMIT 9";
        let _ = writeln!(text, "  or: cd {quoted} && duckdb -init views.sql -c '{query}'");
    }
    text
}

//! The `tfdbg2parquet` command. The binary and the Python entry point both call [`run`].

mod args;
mod converting;
pub(crate) mod terminal;

use std::ffi::OsString;

use clap::{CommandFactory, Parser};
use serde_json::json;

use self::args::{Cli, Command};
use self::terminal::{print, show, table, warn};
use crate::store::Location;
use crate::{Dataset, Error, Result, Run, Tolerance};

mod exit {
    pub const DONE: u8 = 0;
    pub const FAILED: u8 = 1;
    pub const USAGE: u8 = 2;
    pub const DAMAGED: u8 = 3;
    pub const FINDING: u8 = 4;
}

/// Runs a command line, whose first word is the program's name, and returns the exit code.
pub fn run(words: impl IntoIterator<Item = OsString>) -> u8 {
    match Cli::try_parse_from(words).map(execute) {
        Ok(Ok(code)) => code,
        Ok(Err(error)) => {
            warn(format!("error: {error}"));
            if matches!(error, Error::InvalidOption(_)) { exit::USAGE } else { exit::FAILED }
        }
        Err(usage) => {
            let _ = usage.print();
            usage.exit_code() as u8
        }
    }
}

fn execute(Cli { command, json }: Cli) -> Result<u8> {
    let mut has_finding = false;
    match command {
        Command::Convert(args) => return converting::convert(args, json),
        #[cfg(feature = "listen")]
        Command::Listen { bind, storing } => return converting::listen(&bind, &storing, json),
        Command::Runs { out } => {
            let runs = Dataset::open(out)?.runs()?;
            show(json, &json!({ "runs": runs }), runs_table(&runs))?;
        }
        Command::Nan { out, run, exit_code, traceback } => {
            let report = Dataset::open(out)?.nan(run.as_deref(), &traceback.into())?;
            has_finding = exit_code && report.runs.iter().any(|finding| finding.reached.is_some());
            show(json, &report, &report)?;
        }
        Command::Diff { out, run_a, run_b, atol, rtol, exit_code } => {
            let report = Dataset::open(out)?.diff(&run_a, &run_b, Tolerance { absolute: atol, relative: rtol })?;
            has_finding = exit_code && !report.identical;
            show(json, &report, &report)?;
        }
        Command::Stack { out, op_name, run, graph, traceback } => {
            let report = Dataset::open(out)?.stack(run.as_deref(), &op_name, graph.as_deref(), &traceback.into())?;
            show(json, &report, &report)?;
        }
        Command::Report { out, output, run, traceback } => {
            let (page, file) =
                (Dataset::open(out)?.report(run.as_deref(), &traceback.into())?, Location::parse(output)?);
            file.write(&file.parent().unwrap_or(file.clone()), page.as_bytes())?;
            show(json, &json!({ "path": file.to_string(), "bytes": page.len() }), format!("wrote {file}\n"))?;
        }
        Command::Completions { shell } => {
            let mut script = Vec::new();
            clap_complete::generate(shell, &mut Cli::command(), "tfdbg2parquet", &mut script);
            print(&String::from_utf8_lossy(&script))?;
        }
    }
    Ok(if has_finding { exit::FINDING } else { exit::DONE })
}

pub(crate) fn runs_table(runs: &[Run]) -> String {
    let header = ["run", "label", "started (UTC)", "kind", "mode", "ops", "executions", "calls", "traces", "problems"];
    let row = |run: &Run| {
        let started = run.start_time.as_deref().and_then(|time| time.get(..19)).unwrap_or_default().replace('T', " ");
        let counts = [run.op_count, run.execution_count, run.call_count, run.trace_count, run.problem_count];
        let texts = [run.run_id.clone(), run.label.clone(), started, run.kind.clone(), run.modes.join(",")];
        texts.into_iter().chain(counts.map(|count| count.to_string())).collect()
    };
    table(&[header.map(String::from).into()].into_iter().chain(runs.iter().map(row)).collect::<Vec<_>>())
}

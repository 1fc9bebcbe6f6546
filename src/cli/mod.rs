//! The `tfdbg2parquet` command. The binary and the Python entry point both call [`run`].

mod args;
mod converting;
mod terminal;

use std::ffi::OsString;

use clap::{CommandFactory, Parser};
use serde_json::json;

use self::args::{Cli, Command};
use self::terminal::{print, show, warn};
use crate::analyze::dataset::runs_table;
use crate::{Dataset, Error, Result, Tolerance};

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
            Dataset::open(out)?.write_report(&output, run.as_deref(), &traceback.into())?;
            show(json, &json!({ "path": output.to_string_lossy() }), format!("wrote {}\n", output.display()))?;
        }
        Command::Completions { shell } => {
            let mut script = Vec::new();
            clap_complete::generate(shell, &mut Cli::command(), "tfdbg2parquet", &mut script);
            print(&String::from_utf8_lossy(&script))?;
        }
    }
    Ok(if has_finding { exit::FINDING } else { exit::DONE })
}

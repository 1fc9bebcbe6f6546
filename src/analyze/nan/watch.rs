//! Follows dumps until one has a cause.

use std::collections::BTreeMap;
use std::ops::ControlFlow;
use std::path::{Path, PathBuf};
use std::time::Instant;

use super::finding::Finding;
use crate::analyze::dataset::Dataset;
use crate::analyze::traceback::TracebackOptions;
use crate::convert::follow::follow;
use crate::convert::options::Options;
use crate::convert::summary::Summary;
use crate::error::Result;

/// Follows until stopped, or with `until_nan` until a run has a cause, and returns the findings that have one.
pub fn watch(
    inputs: &[PathBuf],
    out: &Path,
    options: &Options,
    until_nan: bool,
    mut on_pass: impl FnMut(&Summary),
) -> Result<(Summary, Vec<Finding>)> {
    let (mut changed, mut due, mut found) = (BTreeMap::new(), Instant::now(), Ok(Vec::new()));
    let summary = follow(inputs, out, options, |summary| {
        on_pass(summary);
        changed.extend(summary.runs.iter().filter(|_| until_nan).map(|run| (run.run_id.clone(), run.is_live)));
        // A search reads the whole run, so it gets at most a third of the time.
        if Instant::now() >= due || changed.values().any(|is_live| !is_live) {
            let started = Instant::now();
            found = causes(out, std::mem::take(&mut changed));
            due = started + 3 * started.elapsed();
        }
        if found.as_ref().is_ok_and(Vec::is_empty) { ControlFlow::Continue(()) } else { ControlFlow::Break(()) }
    })?;
    let mut found = found?;
    if until_nan && found.is_empty() {
        found = causes(out, summary.runs.iter().map(|run| (run.run_id.clone(), false)).collect())?;
    }
    Ok((summary, found))
}

fn causes(out: &Path, runs: BTreeMap<String, bool>) -> Result<Vec<Finding>> {
    let dataset = Dataset::open(out)?;
    let find = |(run_id, is_live): (String, bool)| {
        super::find(&dataset.tables(&dataset.run(Some(&run_id))?), &TracebackOptions::default(), is_live)
    };
    let findings: Vec<Finding> = runs.into_iter().map(find).collect::<Result<_>>()?;
    Ok(findings.into_iter().filter(|finding| finding.cause.is_some()).collect())
}

//! Keeps an output current while its dumps grow.

use std::collections::BTreeMap;
use std::ops::ControlFlow;
use std::path::Path;
use std::sync::Arc;
use std::time::{Duration, Instant};

use super::options::Options;
use super::parse_inputs;
use super::plan::{Plan, Source};
use super::summary::{Outcome, RunSummary, Summary};
use super::update::Update;
use crate::discover::Listing;
use crate::error::{Error, Result};
use crate::sink::output::Output;
use crate::store::Location;

const POLL: Duration = Duration::from_millis(500);
/// After this long without a new byte the job is taken to have ended, and what it left unfinished is reported.
const QUIET: Duration = Duration::from_secs(10);

/// Converts the dumps under `inputs` again whenever they grow, until [`Progress::stop`](crate::Progress::stop) is
/// called or `on_pass` breaks. The inputs need not exist yet.
///
/// `on_pass` is shown the runs that each pass changed. A last pass then leaves the same rows as one
/// [`convert`](crate::convert()) of the dumps as they are, and its summary is returned.
///
/// # Errors
///
/// Fails when `out` is not a local directory that can be written, when an input cannot be listed, or when no dump
/// has appeared by the end.
pub fn follow(
    inputs: impl IntoIterator<Item = impl AsRef<Path>>,
    out: impl AsRef<Path>,
    options: &Options,
    mut on_pass: impl FnMut(&Summary) -> ControlFlow<()>,
) -> Result<Summary> {
    let inputs = parse_inputs(inputs, options)?;
    let mut follower = Follower::new(out.as_ref(), options)?;
    let (mut converted, mut changed_at, mut is_settled) = (Listing::default(), Instant::now(), true);
    while !options.progress.is_stopped() {
        let started = Instant::now();
        let listing = Listing::of(&inputs, true)?;
        // A huge tree is listed less often, so that an idle follower stays idle.
        let pause = POLL.max(started.elapsed() * 30).min(6 * POLL);
        let has_changed = (&listing.sets, &listing.foreign) != (&converted.sets, &converted.foreign);
        if has_changed || (!is_settled && changed_at.elapsed() > QUIET) {
            let mut summary = follower.pass(&listing, has_changed)?;
            summary.runs.retain(|run| run.outcome != Outcome::Unchanged || converted == Listing::default());
            (converted, changed_at, is_settled) = (listing, started, !has_changed);
            if on_pass(&summary).is_break() {
                break;
            }
        }
        while started.elapsed() < pause && !options.progress.is_stopped() {
            std::thread::sleep(POLL / 5);
        }
    }
    let listing = Listing::of(&inputs, true)?;
    let mut summary =
        follower.pass(&if follower.outcomes.is_empty() { listing.require_any()? } else { listing }, false)?;
    summary.runs.iter_mut().for_each(|run| run.outcome = follower.outcomes[&run.run_id]);
    Ok(summary)
}

struct Follower {
    output: Output,
    pool: rayon::ThreadPool,
    options: Options,
    /// What has been done to each run since following began.
    outcomes: BTreeMap<String, Outcome>,
}

impl Follower {
    fn new(out: &Path, options: &Options) -> Result<Self> {
        let root = Location::parse(out)?;
        if root.local_path().is_none() {
            return Err(Error::InvalidOption(format!("{root}: following needs a local output")));
        }
        // Stopping ends the loop, but lets the pass that is under way finish.
        let options = Options { progress: Arc::default(), ..options.clone() };
        Ok(Self { output: Output::create(root)?, pool: options.pool()?, options, outcomes: BTreeMap::new() })
    }

    fn pass(&mut self, listing: &Listing, is_live: bool) -> Result<Summary> {
        let Self { output, pool, options, outcomes } = &*self;
        // A run is replaced once. From then on it is followed like any other.
        let keeping = Options { replace: false, ..options.clone() };
        let update = |run_id: &str, source: &Source| -> Result<RunSummary> {
            let options = if outcomes.contains_key(run_id) { &keeping } else { options };
            Update { output, files: output.run(run_id), options, pool, is_live }.run(source)
        };
        let mut summary = Plan::new(listing, Some(output), pool, is_live)?.run(options, pool, update)?;
        summary.passed_over.clear();
        for run in &summary.runs {
            let outcome = self.outcomes.entry(run.run_id.clone()).or_insert(run.outcome);
            *outcome = if *outcome == Outcome::Unchanged { run.outcome } else { *outcome };
        }
        Ok(summary)
    }
}

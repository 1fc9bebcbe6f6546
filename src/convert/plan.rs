//! Which runs there are to convert, and the threads that take them in turn.

use std::collections::BTreeMap;

use parking_lot::Mutex;
use rayon::ThreadPool;
use rayon::prelude::*;

use super::manifest::{self, Manifest};
use super::options::Options;
use super::summary::{Failure, RunSummary, Summary};
use crate::discover::Listing;
use crate::discover::foreign::{Foreign, Form};
use crate::discover::runs::{self, StoredPlace};
use crate::discover::sets::FileSet;
use crate::error::{Error, Result};
use crate::import;
use crate::sink::output::Output;

/// What one run is made from.
pub enum Source {
    Sets(Vec<FileSet>),
    Import(Foreign),
}

impl Source {
    pub fn bytes(&self) -> u64 {
        match self {
            Self::Sets(sets) => sets.iter().map(|set| set.files.bytes()).sum(),
            Self::Import(input) => input.bytes(),
        }
    }
}

/// The runs that a listing holds. They are independent, so they can be converted in any order, anywhere.
pub struct Plan {
    pub runs: BTreeMap<String, Source>,
    pub summary: Summary,
}

impl Plan {
    pub fn new(listing: &Listing, output: Option<&Output>, pool: &ThreadPool, is_live: bool) -> Result<Self> {
        let passed_over = listing.barren.iter().map(|(path, reason)| format!("{path}: {reason}")).collect();
        let mut summary = Summary { passed_over, ..Summary::default() };
        let mut sets = Vec::new();
        let identified: Vec<_> =
            pool.install(|| listing.sets.par_iter().map(|files| files.clone().identify()).collect());
        for (files, set) in listing.sets.iter().zip(identified) {
            match set {
                Ok(set) => sets.push(set),
                Err(error) => summary.failures.push(Failure { run: files.prefix(), error }),
            }
        }
        let grouped = runs::group(sets, || output.map_or(Ok(Vec::new()), stored_places), is_live)?;
        let mut runs: BTreeMap<_, _> = grouped.into_iter().map(|(run_id, sets)| (run_id, Source::Sets(sets))).collect();
        // These inputs are read whole, and some are known by their content, so they wait until they hold still.
        for input in listing.foreign.iter().filter(|input| !is_live || input.form == Form::V1Directory) {
            match import::run_id(input) {
                Ok(run_id) if runs.get(&run_id).is_some_and(|copy| copy.bytes() >= input.bytes()) => {}
                Ok(run_id) => _ = runs.insert(run_id, Source::Import(input.clone())),
                Err(error) => summary.failures.push(Failure { run: input.root.to_string(), error }),
            }
        }
        Ok(Self { runs, summary })
    }

    /// Takes several runs at a time, so that small ones fill the pool too.
    pub fn run(
        self,
        options: &Options,
        pool: &ThreadPool,
        convert: impl Fn(&str, &Source) -> Result<RunSummary> + Sync,
    ) -> Result<Summary> {
        let Self { mut runs, mut summary } = self;
        runs.retain(|run_id, _| options.only_run.as_ref().is_none_or(|only| only == run_id));
        if let Some(wanted) = options.only_run.as_ref().filter(|_| runs.is_empty()) {
            return Err(Error::NotFound(format!("run {wanted} is not under the inputs here")));
        }
        options.progress.expect(runs.values().map(Source::bytes).sum());
        let (queue, results) = (Mutex::new(runs.iter()), Mutex::new(BTreeMap::new()));
        let next = || queue.lock().next().filter(|_| !options.progress.is_stopped());
        let drive = || {
            while let Some((run_id, source)) = next() {
                let result = convert(run_id, source);
                results.lock().insert(run_id, result);
            }
        };
        std::thread::scope(|scope| {
            // One more than there are workers, because each also waits for files.
            (1..runs.len().min(pool.current_num_threads() + 1)).for_each(|_| _ = scope.spawn(drive));
            drive();
        });
        if options.progress.is_stopped() {
            return Err(Error::Interrupted);
        }
        for (run_id, result) in results.into_inner() {
            match result {
                Ok(run) => summary.runs.push(run),
                Err(error) => summary.failures.push(Failure { run: run_id.clone(), error }),
            }
        }
        Ok(summary)
    }
}

fn stored_places(output: &Output) -> Result<Vec<StoredPlace>> {
    let loaded = output.manifests()?.into_iter().map(|entry| manifest::load::<Manifest>(&entry));
    // A damaged manifest is reported by the update of its own run.
    let manifests = loaded
        .filter(|loaded| !matches!(loaded, Err(Error::BadOutput { .. })))
        .collect::<Result<Vec<_>>>()?
        .into_iter();
    let places = |Manifest { run_id, sets, .. }| {
        sets.into_iter().map(move |set| StoredPlace {
            run_id: run_id.clone(),
            fingerprint: set.fingerprint,
            path: set.path,
        })
    };
    Ok(manifests.flat_map(places).collect())
}

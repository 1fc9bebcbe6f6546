//! Drives the pipeline: finds the runs, and takes each through a [`pass`].

mod closing;
pub mod follow;
mod manifest;
pub mod options;
mod parts;
mod pass;
pub mod summary;
mod update;

use std::collections::BTreeMap;
use std::path::Path;
use std::sync::{Mutex, PoisonError};

use arrow_array::RecordBatch;
use rayon::ThreadPool;
use rayon::prelude::*;

use self::manifest::Manifest;
use self::options::Options;
use self::pass::{Checkpoint, Pass};
use self::summary::{Failure, Outcome, RunSummary, Summary};
use self::update::Update;
use crate::discover::Listing;
use crate::discover::foreign::{Foreign, Form};
use crate::discover::runs::{self, StoredPlace};
use crate::discover::sets::FileSet;
use crate::error::{Error, Result};
use crate::import;
use crate::normalize::paths::UserCode;
use crate::sink::batches::{BatchSink, Receiver};
use crate::sink::output::Output;
use crate::store::Location;
use crate::tables::Table;

/// Converts every dump under `inputs` into Parquet tables under `out`. Paths may be `s3://`, `gs://` or `az://` URLs.
///
/// Runs that `out` already holds are skipped, or updated if they have grown. Damage that can be skipped is no
/// error: it is in [`RunSummary::problems`].
///
/// # Errors
///
/// Fails when an input is missing, when no input holds a dump, or when `out` cannot be written. A run that cannot
/// be converted does not stop the others, and is in [`Summary::failures`].
pub fn convert(
    inputs: impl IntoIterator<Item = impl AsRef<Path>>,
    out: impl AsRef<Path>,
    options: &Options,
) -> Result<Summary> {
    let listing = Listing::of(&parse_inputs(inputs, options)?, false)?.require_any()?;
    store(&listing, &Output::create(Location::parse(out)?)?, options, &options.pool()?, false)
}

/// Converts like [`convert`], but hands each Arrow batch to `receive` instead of writing files.
///
/// Within one run and table, batches come in row order. A table with no rows has no batch, and a run's row of
/// [`Table::Runs`] comes last.
///
/// # Errors
///
/// As for [`convert`]. An error from `receive` fails the run that the batch belongs to.
pub fn read_batches(
    inputs: impl IntoIterator<Item = impl AsRef<Path>>,
    options: &Options,
    receive: impl FnMut(Table, RecordBatch) -> Result<()> + Send,
) -> Result<Summary> {
    let listing = Listing::of(&parse_inputs(inputs, options)?, false)?.require_any()?;
    let (pool, receiver): (_, Receiver) = (options.pool()?, Mutex::new(Box::new(receive)));
    Plan::new(&listing, None, &pool, false)?.run(options, &pool, |run_id, source| {
        pool.install(|| {
            let spool;
            let sets = match source {
                Source::Sets(sets) => &sets[..],
                Source::Import(input) => {
                    spool = import::translate(input, run_id, None, options)?;
                    std::slice::from_ref(&spool.set)
                }
            };
            let sink = BatchSink { run_id, receiver: &receiver };
            let (_, record) = Pass { sink: &sink, sets, options, is_live: false }.run(Checkpoint::default())?;
            let label = options.label.as_ref().unwrap_or(&sets[0].directory_name);
            record.write(&sink, label, &options.content())?;
            Ok(record.summary(run_id, label, Outcome::Converted))
        })
    })
}

/// Each run's ID with the least inputs that hold it, and what was found wrong on the way.
#[cfg(feature = "python")]
pub fn share_out(
    inputs: &[std::path::PathBuf],
    out: &Path,
    options: &Options,
) -> Result<(BTreeMap<String, Vec<String>>, Summary)> {
    let listing = Listing::of(&parse_inputs(inputs, options)?, false)?.require_any()?;
    let plan = Plan::new(&listing, Some(&Output::create(Location::parse(out)?)?), &options.pool()?, false)?;
    let paths = |source: Source| match source {
        Source::Sets(sets) => {
            sets.iter().flat_map(|set| set.files.entries().take(1)).map(|file| file.location.resolve()).collect()
        }
        Source::Import(input) => vec![input.root.resolve()],
    };
    let share = |(run_id, source)| {
        Ok((run_id, paths(source).into_iter().map(|path| Ok(path?.to_string())).collect::<Result<_>>()?))
    };
    Ok((plan.runs.into_iter().map(share).collect::<Result<_>>()?, plan.summary))
}

fn parse_inputs(inputs: impl IntoIterator<Item = impl AsRef<Path>>, options: &Options) -> Result<Vec<Location>> {
    UserCode::new(&options.user_code)?;
    inputs.into_iter().map(Location::parse).collect()
}

fn store(listing: &Listing, output: &Output, options: &Options, pool: &ThreadPool, is_live: bool) -> Result<Summary> {
    let update =
        |run_id: &str, source: &Source| Update { files: output.run(run_id), options, pool, is_live }.run(source);
    Plan::new(listing, Some(output), pool, is_live)?.run(options, pool, update)
}

/// What one run is made from.
pub enum Source {
    Sets(Vec<FileSet>),
    Import(Foreign),
}

impl Source {
    fn bytes(&self) -> u64 {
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
    fn run(
        self,
        options: &Options,
        pool: &ThreadPool,
        convert: impl Fn(&str, &Source) -> Result<RunSummary> + Sync,
    ) -> Result<Summary> {
        let Self { mut runs, mut summary } = self;
        runs.retain(|run_id, _| options.only_run.as_ref().is_none_or(|only| only == run_id));
        options.progress.expect(runs.values().map(Source::bytes).sum());
        let (queue, results) = (Mutex::new(runs.iter()), Mutex::new(BTreeMap::new()));
        let next =
            || queue.lock().unwrap_or_else(PoisonError::into_inner).next().filter(|_| !options.progress.is_stopped());
        let drive = || {
            while let Some((run_id, source)) = next() {
                let result = convert(run_id, source);
                results.lock().unwrap_or_else(PoisonError::into_inner).insert(run_id, result);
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
        for (run_id, result) in results.into_inner().unwrap_or_else(PoisonError::into_inner) {
            match result {
                Ok(run) => summary.runs.push(run),
                Err(error) => summary.failures.push(Failure { run: run_id.clone(), error }),
            }
        }
        Ok(summary)
    }
}

fn stored_places(output: &Output) -> Result<Vec<StoredPlace>> {
    // A damaged manifest is reported by the update of its own run.
    let manifests = output.manifests()?.into_iter().filter_map(|entry| manifest::load::<Manifest>(&entry).ok());
    let places = |Manifest { run_id, sets, .. }| {
        sets.into_iter().map(move |set| StoredPlace {
            run_id: run_id.clone(),
            fingerprint: set.fingerprint,
            path: set.path,
        })
    };
    Ok(manifests.flat_map(places).collect())
}

//! Drives the pipeline: finds the runs, and takes each through a [`pass`].

mod closing;
pub mod follow;
mod manifest;
pub mod options;
mod parts;
mod pass;
mod plan;
mod roster;
pub mod summary;
mod update;

use std::path::Path;
use std::sync::mpsc::sync_channel;

use arrow_array::RecordBatch;

use self::options::Options;
use self::pass::{Checkpoint, Pass};
use self::plan::{Plan, Source};
use self::summary::{Outcome, RunSummary, Summary};
use self::update::Update;
use crate::discover::Listing;
use crate::error::Result;
use crate::import;
use crate::normalize::paths::UserCode;
use crate::sink::batches::BatchSink;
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
    let (output, pool) = (&Output::create(Location::parse(out)?)?, &options.pool()?);
    let update = |run_id: &str, source: &Source| {
        Update { output, files: output.run(run_id), options, pool, is_live: false }.run(source)
    };
    Plan::new(&listing, Some(output), pool, false)?.run(options, pool, update)
}

/// Converts like [`convert`], but hands each Arrow batch to `receive` instead of writing files.
///
/// Within one run and table, batches come in row order. A table with no rows has no batch, and a run's row of
/// [`Table::Runs`] comes last.
///
/// # Errors
///
/// As for [`convert`]. An error from `receive`, which runs on the calling thread, ends the conversion.
pub fn read_batches(
    inputs: impl IntoIterator<Item = impl AsRef<Path>>,
    options: &Options,
    mut receive: impl FnMut(Table, RecordBatch) -> Result<()>,
) -> Result<Summary> {
    let listing = Listing::of(&parse_inputs(inputs, options)?, false)?.require_any()?;
    let (pool, (sender, batches)) = (options.pool()?, sync_channel(1));
    let plan = Plan::new(&listing, None, &pool, false)?;
    std::thread::scope(|scope| {
        let converting = scope.spawn(move || {
            plan.run(options, &pool, |run_id, source| {
                pool.install(|| send_run(&BatchSink { run_id, sender: &sender }, source, options))
            })
        });
        // Dropping the receiver makes every run give up at its next batch.
        let received = batches.into_iter().try_for_each(|(table, batch)| receive(table, batch));
        received.and(converting.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic)))
    })
}

fn send_run(sink: &BatchSink, source: &Source, options: &Options) -> Result<RunSummary> {
    let spool;
    let sets = match source {
        Source::Sets(sets) => &sets[..],
        Source::Import(input) => {
            spool = import::translate(input, sink.run_id, None, &options.progress)?;
            std::slice::from_ref(&spool.set)
        }
    };
    let (_, record) = Pass { sink, sets, options, is_live: false }.run(Checkpoint::default())?;
    let label = options.label.as_ref().unwrap_or(&sets[0].directory_name);
    record.write(sink, label, &options.content())?;
    Ok(record.summary(sink.run_id, label, Outcome::Converted))
}

/// Each run's ID with the least inputs that hold it, and what was found wrong on the way.
#[cfg(feature = "python")]
pub fn share_out(
    inputs: &[std::path::PathBuf],
    out: &Path,
    options: &Options,
) -> Result<(std::collections::BTreeMap<String, Vec<String>>, Summary)> {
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

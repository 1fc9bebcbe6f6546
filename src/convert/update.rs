//! Brings one stored run up to date, or refuses if that would cost stored rows.

use rayon::ThreadPool;

use super::manifest::{self, CHECKPOINT, Finished, ImportMark, MANIFEST, Manifest, StoredSet};
use super::options::Options;
use super::pass::{Checkpoint, Pass};
use super::plan::Source;
use super::roster::Roster;
use super::summary::{Outcome, RunSummary};
use crate::discover::sets::FileSet;
use crate::error::{Error, Result};
use crate::import;
use crate::sink::output::{Output, RunFiles, WHOLE_RUN};
use crate::sink::parquet::ParquetSink;
use crate::tables::Table;

pub struct Update<'a> {
    pub output: &'a Output,
    pub files: RunFiles,
    pub options: &'a Options,
    pub pool: &'a ThreadPool,
    pub is_live: bool,
}

impl Update<'_> {
    pub fn run(&self, source: &Source) -> Result<RunSummary> {
        // Taken outside the pool, so that waiting for another process blocks no worker.
        let _lock = self.files.lock()?;
        let summary = self.run_locked(source);
        self.files.clear_staging();
        summary
    }

    fn run_locked(&self, source: &Source) -> Result<RunSummary> {
        let stored = self.load_manifest()?;
        let kept = stored.as_ref().filter(|_| !self.options.replace);
        let finished = kept.and_then(|kept| kept.finished.as_ref()).filter(|done| self.is_live || !done.record.is_live);
        let is_settled = finished
            .map_or(Ok(false), |done| self.has_parts(done.parts.iter().map(|(table, name)| (*table, &**name))))?;
        match source {
            Source::Sets(found) => {
                let roster = Roster::new(found, stored.as_ref(), self.options.replace)?;
                let is_repaired = roster.is_repaired(kept)?;
                let is_same = !is_repaired && kept.is_some_and(|kept| kept.sets == roster.marks);
                match (stored, roster.unreadable.first()) {
                    (Some(stored), gone) if is_settled && (is_same || (gone.is_some() && !roster.has_news)) => {
                        self.relabel(stored, source)
                    }
                    (_, Some(gone)) if !self.options.replace => Err(Error::Conflict(format!(
                        "it needs an update, but its stored set {gone} can no longer be read"
                    ))),
                    (stored, _) => {
                        let (is_new, can_resume) =
                            (stored.is_none(), !is_repaired && !self.options.replace && stored.is_some());
                        let summary = self.convert(&roster.sets, roster.marks, None, stored, can_resume)?;
                        roster.sets.iter().filter(|_| is_new).try_for_each(|set| self.remove_forerunners(set))?;
                        Ok(summary)
                    }
                }
            }
            Source::Import(input) => {
                let mark = ImportMark::of(input)?;
                match kept.and_then(|kept| kept.import.as_ref()) {
                    Some(old) if *old == mark && is_settled => {
                        return self.relabel(stored.expect("it is kept"), source);
                    }
                    Some(old) if !old.is_within(&mark) => {
                        return Err(Error::Conflict(format!("{} lacks files that were stored", input.root)));
                    }
                    _ => {}
                }
                // The spool holds every value, and a kill would leave it in the output.
                let staging = self.files.staging();
                let scratch = staging.local_path().filter(|_| !self.options.no_values);
                let spool = self
                    .pool
                    .install(|| import::translate(input, &self.files.run_id, scratch, &self.options.progress))?;
                self.convert(std::slice::from_ref(&spool.set), Vec::new(), Some(mark), stored, false)
            }
        }
    }

    /// A set that is converted in the middle of being copied may lack its metadata, and then gets an ID from another
    /// file. Once its rows are all in their true run, that one would only double them.
    fn remove_forerunners(&self, set: &FileSet) -> Result<()> {
        for files in set.other_fingerprints()?.iter().map(|id| self.output.run(id)) {
            let Some(entry) = files.state(MANIFEST).entry()? else { continue };
            if let [old] = &manifest::load::<Manifest>(&entry)?.sets[..]
                && old.loss_in(set, &StoredSet::of(set)?)?.is_none()
            {
                files.remove_parts()?;
                [CHECKPOINT, MANIFEST].iter().try_for_each(|extension| files.state(extension).remove())?;
            }
        }
        Ok(())
    }

    fn load_manifest(&self) -> Result<Option<Manifest>> {
        let stored = self.files.state(MANIFEST).entry()?.map(|entry| manifest::load::<Manifest>(&entry)).transpose();
        if self.options.replace {
            return Ok(stored.unwrap_or_default());
        }
        let (stored, wanted) = (stored?, self.options.content());
        let has_rows = || Ok::<_, Error>(self.files.part(Table::Runs, WHOLE_RUN).size()?.is_some());
        match stored {
            None if has_rows()? => {
                Err(Error::Conflict("it is stored, but the output's .state directory has no record of it".into()))
            }
            // Someone removed the tables and left the hidden directories.
            Some(Manifest { finished: Some(_), .. }) if !has_rows()? && self.files.all_parts()?.is_empty() => Ok(None),
            Some(stored) if stored.content != wanted => {
                Err(Error::Conflict(format!("it was stored with {}, not {wanted}", stored.content)))
            }
            stored => Ok(stored),
        }
    }

    fn has_parts<'p>(&self, mut parts: impl Iterator<Item = (Table, &'p str)>) -> Result<bool> {
        parts.try_fold(true, |all, (table, name)| Ok(all && self.files.part(table, name).size()?.is_some()))
    }

    fn relabel(&self, mut stored: Manifest, source: &Source) -> Result<RunSummary> {
        self.options.progress.advance(source.bytes())?;
        let record = &stored.finished.as_ref().expect("only a finished run is left as it is").record;
        let Some(label) = self.options.label.clone().filter(|label| *label != stored.label) else {
            return Ok(record.summary(&stored.run_id, &stored.label, Outcome::Unchanged));
        };
        let summary = record.summary(&stored.run_id, &label, Outcome::Updated);
        record.write(&ParquetSink(&self.files), &label, &stored.content)?;
        stored.label = label;
        manifest::save(&self.files, MANIFEST, &stored)?;
        Ok(summary)
    }

    fn convert(
        &self,
        sets: &[FileSet],
        marks: Vec<StoredSet>,
        import: Option<ImportMark>,
        stored: Option<Manifest>,
        can_resume: bool,
    ) -> Result<RunSummary> {
        let Self { files, options, .. } = self;
        let was_stored = stored.is_some();
        let resume = files.state(CHECKPOINT).entry()?;
        let mut checkpoint: Option<Checkpoint> =
            resume.as_ref().filter(|_| can_resume).and_then(|entry| manifest::load(entry).ok());
        if let Some(loaded) = &checkpoint
            && !self.has_parts(loaded.files().map(|(table, name, _)| (table, name)))?
        {
            checkpoint = None;
        }
        if let (Some(stale), None) = (resume, &checkpoint) {
            stale.location.remove()?;
        }
        if options.replace {
            files.remove_parts()?;
        }
        let label = options
            .label
            .clone()
            .or(stored.map(|stored| stored.label))
            .unwrap_or_else(|| sets[0].directory_name.clone());
        let run_id = files.run_id.clone();
        let mut manifest = Manifest { run_id, label, content: options.content(), sets: marks, import, finished: None };
        manifest::save(files, MANIFEST, &manifest)?;

        let sink = ParquetSink(files);
        let pass = Pass { sink: &sink, sets, options, is_live: self.is_live };
        let (checkpoint, record) = self.pool.install(|| pass.run(checkpoint.unwrap_or_default()))?;
        let parts = checkpoint.files().map(|(table, name, _)| (table, name.to_owned()));
        let parts: Vec<_> = parts.chain([(Table::Runs, WHOLE_RUN.into())]).collect();
        if manifest.import.is_none() {
            manifest::save(files, CHECKPOINT, &checkpoint)?;
        }
        record.write(&sink, &manifest.label, &manifest.content)?;
        let outcome = if was_stored && !options.replace { Outcome::Updated } else { Outcome::Converted };
        let summary = record.summary(&files.run_id, &manifest.label, outcome);
        manifest.finished = Some(Finished { damage_digest: manifest::damage_digest(sets, &record)?, parts, record });
        manifest::save(files, MANIFEST, &manifest)?;
        Ok(summary)
    }
}

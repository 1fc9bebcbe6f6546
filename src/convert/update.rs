//! Brings one stored run up to date, or refuses if that would cost stored rows.

use foldhash::HashSet;
use rayon::ThreadPool;

use super::Source;
use super::manifest::{self, CHECKPOINT, Finished, ImportMark, MANIFEST, Manifest, StoredSet};
use super::options::Options;
use super::pass::{Checkpoint, Pass};
use super::summary::{Outcome, RunSummary};
use crate::discover::sets::FileSet;
use crate::error::{Error, Result};
use crate::import;
use crate::sink::output::{RunFiles, WHOLE_RUN};
use crate::sink::parquet::ParquetSink;
use crate::tables::Table;

pub struct Update<'a> {
    pub files: RunFiles,
    pub options: &'a Options,
    pub pool: &'a ThreadPool,
    pub is_live: bool,
}

/// A run's sets as they are now, the stored ones first.
struct Roster {
    sets: Vec<FileSet>,
    marks: Vec<StoredSet>,
    /// Stored sets that can no longer be read.
    unreadable: Vec<String>,
    /// Whether any set has bytes that are not stored.
    has_news: bool,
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
        let has_every_part = kept.map_or(Ok(false), |stored| self.has_every_part(stored))?;
        let is_settled = has_every_part
            && kept.and_then(|kept| kept.finished.as_ref()).is_some_and(|done| self.is_live || !done.record.is_live);
        match source {
            Source::Sets(found) => {
                let roster = self.roster(found, stored.as_ref())?;
                let is_same = kept.is_some_and(|kept| kept.sets == roster.marks);
                match (stored, roster.unreadable.first()) {
                    (Some(stored), gone) if is_settled && (is_same || (gone.is_some() && !roster.has_news)) => {
                        self.relabel(stored, source)
                    }
                    (_, Some(gone)) if !self.options.replace => Err(Error::Conflict(format!(
                        "it needs an update, but its stored set {gone} can no longer be read"
                    ))),
                    (stored, _) => self.convert(&roster.sets, roster.marks, None, stored, has_every_part),
                }
            }
            Source::Import(input) => {
                let mark = ImportMark { bytes: input.bytes(), digest: import::listing_digest(input)? };
                match kept.and_then(|kept| kept.import) {
                    Some(old) if old == mark && is_settled => return self.relabel(stored.expect("it is kept"), source),
                    Some(old) if old.bytes > mark.bytes => {
                        return Err(Error::Conflict(format!("{} is smaller than when it was stored", input.root)));
                    }
                    _ => {}
                }
                let spool = self.pool.install(|| {
                    import::translate(input, &self.files.run_id, self.files.staging().local_path(), self.options)
                })?;
                self.convert(std::slice::from_ref(&spool.set), Vec::new(), Some(mark), stored, false)
            }
        }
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
            Some(Manifest { finished: Some(_), .. }) if !has_rows()? && self.stored_parts()?.is_empty() => Ok(None),
            Some(stored) if stored.content != wanted => {
                Err(Error::Conflict(format!("it was stored with {}, not {wanted}", stored.content)))
            }
            stored => Ok(stored),
        }
    }

    fn has_every_part(&self, stored: &Manifest) -> Result<bool> {
        let mut parts = stored.finished.iter().flat_map(|finished| &finished.parts);
        parts.try_fold(true, |all, (table, name)| Ok(all && self.files.part(*table, name).size()?.is_some()))
    }

    fn stored_parts(&self) -> Result<Vec<crate::store::Entry>> {
        Ok(Table::ALL.iter().map(|&table| self.files.parts(table)).collect::<Result<Vec<_>>>()?.concat())
    }

    fn roster(&self, found: &[FileSet], stored: Option<&Manifest>) -> Result<Roster> {
        let mut roster = Roster { sets: Vec::new(), marks: Vec::new(), unreadable: Vec::new(), has_news: false };
        let stored = stored.map_or(&[][..], |stored| &stored.sets);
        for old in stored {
            let given = found.iter().find(|set| set.fingerprint == old.fingerprint);
            let reopened =
                given.is_none_or(|given| given.path != old.path).then(|| FileSet::reopen(&old.path)).flatten();
            let copies = reopened.filter(|set| set.fingerprint == old.fingerprint).into_iter().chain(given.cloned());
            let Some(set) = copies.max_by_key(|set| set.files.bytes()) else {
                roster.unreadable.push(old.path.clone());
                continue;
            };
            let now = StoredSet::of(&set)?;
            if let Some(loss) = old.loss_in(&set, &now)?.filter(|_| !self.options.replace) {
                return Err(Error::Conflict(loss));
            }
            roster.has_news |= now.marks != old.marks;
            roster.marks.push(now);
            roster.sets.push(set);
        }
        for set in found.iter().filter(|set| stored.iter().all(|old| old.fingerprint != set.fingerprint)) {
            roster.has_news = true;
            roster.marks.push(StoredSet::of(set)?);
            roster.sets.push(set.clone());
        }
        Ok(roster)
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
        let checkpoint: Option<Checkpoint> =
            resume.as_ref().filter(|_| can_resume).and_then(|entry| manifest::load(entry).ok());
        if let (Some(stale), None) = (resume, &checkpoint) {
            stale.location.remove()?;
        }
        if options.replace {
            // `runs` is the first table, so the run stops counting as complete before anything else goes.
            self.stored_parts()?.iter().try_for_each(|part| part.location.remove())?;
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
        if import.is_none() {
            manifest::save(files, CHECKPOINT, &checkpoint)?;
        }
        if was_stored {
            self.prune(&parts)?;
        }
        record.write(&sink, &manifest.label, &manifest.content)?;
        let outcome = if was_stored && !options.replace { Outcome::Updated } else { Outcome::Converted };
        let summary = record.summary(&files.run_id, &manifest.label, outcome);
        manifest.finished = Some(Finished { parts, record });
        manifest::save(files, MANIFEST, &manifest)?;
        Ok(summary)
    }

    /// Removes the empty part of each table that now has rows.
    fn prune(&self, parts: &[(Table, String)]) -> Result<()> {
        let has_empty_part: HashSet<Table> =
            parts.iter().filter(|(_, name)| name == WHOLE_RUN).map(|(table, _)| *table).collect();
        let filled = Table::ALL.iter().filter(|table| !has_empty_part.contains(table));
        filled.into_iter().try_for_each(|&table| self.files.part(table, WHOLE_RUN).remove())
    }
}

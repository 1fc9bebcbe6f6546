//! The layout of an output directory.

use std::fs::File;

use crate::error::{Error, Result};
use crate::ids::derive_id;
use crate::store::{Entry, Location};
use crate::tables::views::{VIEWS_HEADER, read_parquet, views};
use crate::tables::{FORMAT_VERSION, Table};

const STATE: &str = ".state";
const STAGING: &str = ".staging";

/// The name of the part of a table that has one part for the whole run, or no rows.
pub const WHOLE_RUN: &str = "part-0000";

/// The start of the names of the parts of one set's executions (`e`) or traces (`t`).
pub fn part_stem(file_set: usize, stream: char) -> String {
    format!("part-{file_set:04}-{stream}")
}

/// Splits a run's parts of one table by the set that they come from.
pub fn by_set(parts: &[Entry]) -> Vec<Vec<Entry>> {
    let set_of = |part: &Entry| part.location.name().get(..WHOLE_RUN.len()).map(String::from);
    parts.chunk_by(|a, b| set_of(a) == set_of(b)).map(<[Entry]>::to_vec).collect()
}

#[derive(Clone)]
pub struct Output {
    pub root: Location,
}

impl Output {
    /// Checks that this release can open what is there, if anything is.
    pub fn open(root: Location) -> Result<Self> {
        let output = Self { root };
        output.stored_version()?.map_or(Ok(()), |version| output.check_version(version))?;
        Ok(output)
    }

    /// Opens it, and makes what every output has.
    pub fn create(root: Location) -> Result<Self> {
        let output = Self::open(root)?;
        let staging = output.root.join(STAGING);
        if output.stored_version()?.is_none() {
            let written = output.version_file().write(&staging, format!("{FORMAT_VERSION}\n").as_bytes());
            written.map_err(|error| match error {
                Error::Io { source, .. } => Error::Io { path: format!("cannot write to {}", output.root), source },
                other => other,
            })?;
        }
        let (file, sql) =
            (output.root.join("views.sql"), views(|table| read_parquet(&format!("{}/*/*.parquet", table.name()))));
        let present = file.entry()?.map(|entry| entry.read_all()).transpose()?;
        // A file without the header is the user's own.
        if present.is_none_or(|present| present.starts_with(VIEWS_HEADER.as_bytes()) && present != sql.as_bytes()) {
            file.write(&staging, sql.as_bytes())?;
        }
        Ok(output)
    }

    fn version_file(&self) -> Location {
        self.root.join(STATE).join("format")
    }

    pub fn stored_version(&self) -> Result<Option<i32>> {
        let Some(entry) = self.version_file().entry()? else { return Ok(None) };
        let version = String::from_utf8_lossy(&entry.read_all()?).trim().parse().map_err(|_| Error::BadOutput {
            path: entry.location.to_string(),
            reason: "this is not a format version".into(),
        });
        version.map(Some)
    }

    pub fn check_version(&self, version: i32) -> Result<()> {
        if version == FORMAT_VERSION {
            return Ok(());
        }
        let reason =
            format!("it has format version {version}, and this release knows {FORMAT_VERSION}; upgrade tfdbg2parquet");
        Err(Error::BadOutput { path: self.root.to_string(), reason })
    }

    pub fn run(&self, run_id: &str) -> RunFiles {
        // Readers skip or expand some names, file systems fold case, and `..` would leave the output.
        let is_plain = (1..=64).contains(&run_id.len())
            && run_id.bytes().all(|byte| matches!(byte, b'0'..=b'9' | b'a'..=b'z' | b'-' | b'_'))
            && !run_id.starts_with('_');
        let name = if is_plain { run_id.into() } else { format!("x.{}", derive_id(run_id.as_bytes())) };
        RunFiles { root: self.root.clone(), run_id: run_id.into(), name }
    }

    /// The finished files of a table, for all runs, in row order.
    pub fn parts(&self, table: Table) -> Result<Vec<Entry>> {
        parts_in(&self.root.join(table.name()), 2)
    }

    pub fn manifests(&self) -> Result<Vec<Entry>> {
        let mut entries = self.root.join(STATE).list(1, &mut Err)?;
        entries.retain(|entry| entry.location.name().ends_with(".json"));
        Ok(entries)
    }

    /// Where the listener keeps what it has acknowledged.
    #[cfg(feature = "listen")]
    pub fn spool(&self) -> Location {
        self.root.join(".spool")
    }
}

fn parts_in(directory: &Location, depth: usize) -> Result<Vec<Entry>> {
    let mut entries = directory.list(depth, &mut Err)?;
    entries.retain(|entry| entry.location.name().strip_prefix("part-").is_some_and(|rest| rest.ends_with(".parquet")));
    Ok(entries)
}

/// The files of one run.
pub struct RunFiles {
    root: Location,
    pub run_id: String,
    name: String,
}

impl RunFiles {
    fn directory(&self, table: Table) -> Location {
        self.root.join(table.name()).join(&self.name)
    }

    pub fn part(&self, table: Table, name: &str) -> Location {
        self.directory(table).join(&format!("{name}.parquet"))
    }

    pub fn parts(&self, table: Table) -> Result<Vec<Entry>> {
        parts_in(&self.directory(table), 1)
    }

    pub fn all_parts(&self) -> Result<Vec<Entry>> {
        Ok(Table::ALL.iter().map(|&table| self.parts(table)).collect::<Result<Vec<_>>>()?.concat())
    }

    /// `runs` is the first table, so the run stops counting as complete before anything else goes.
    pub fn remove_parts(&self) -> Result<()> {
        self.all_parts()?.iter().try_for_each(|part| part.location.remove())
    }

    pub fn staging(&self) -> Location {
        self.root.join(STAGING).join(&self.name)
    }

    pub fn state(&self, extension: &str) -> Location {
        self.root.join(STATE).join(&format!("{}.{extension}", self.name))
    }

    /// Waits until no other process is converting this run.
    pub fn lock(&self) -> Result<Option<File>> {
        self.state("lock").lock()
    }

    /// Removes what a killed conversion left. The caller holds the lock.
    pub fn clear_staging(&self) {
        // Leftovers only take space, so failing to remove them fails nothing.
        let _ = self.staging().local_path().map(std::fs::remove_dir_all);
    }
}

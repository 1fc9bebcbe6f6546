//! What an output remembers of each run, so that converting again loses nothing and repeats little.

use std::collections::BTreeMap;

use crate::discover::foreign::Foreign;
use crate::ids::key;
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};

use super::closing::RunRecord;
use super::options::Content;
use crate::discover::sets::{FileSet, Suffix};
use crate::error::{Error, Result};
use crate::sink::output::RunFiles;
use crate::store::Entry;
use crate::tables::Table;

pub const MANIFEST: &str = "json";
/// A checkpoint only saves work. Without one, the run is converted from the start.
pub const CHECKPOINT: &str = "resume";

/// It is written before any part, so that it covers every visible row, and again once the run is complete.
#[derive(Serialize, Deserialize)]
pub struct Manifest {
    pub run_id: String,
    pub label: String,
    pub content: Content,
    /// In the order of their numbers.
    pub sets: Vec<StoredSet>,
    pub import: Option<ImportMark>,
    pub finished: Option<Finished>,
}

#[derive(Serialize, Deserialize)]
pub struct Finished {
    pub parts: Vec<(Table, String)>,
    pub record: RunRecord,
    /// Of the bytes that were skipped as damage. A copy that is intact there has the same marks.
    pub damage_digest: u64,
}

/// The state of an input that is not a Debugger V2 dump.
#[derive(PartialEq, Serialize, Deserialize)]
pub struct ImportMark {
    path: String,
    /// The size of each file, by a hash of its name.
    sizes: BTreeMap<u64, u64>,
}

impl ImportMark {
    pub fn of(input: &Foreign) -> Result<Self> {
        let sizes = input.files.iter().map(|file| (key(file.location.name().as_bytes()), file.size)).collect();
        Ok(Self { path: input.root.resolve()?.to_string(), sizes })
    }

    pub fn is_within(&self, now: &Self) -> bool {
        self.sizes.iter().all(|(name, size)| now.sizes.get(name) >= Some(size))
    }
}

#[derive(Clone, PartialEq, Serialize, Deserialize)]
pub struct StoredSet {
    pub fingerprint: String,
    pub path: String,
    pub marks: [Option<Mark>; 6],
}

/// A file's size, and a digest of its first and last bytes.
#[derive(Clone, Copy, PartialEq, Serialize, Deserialize)]
pub struct Mark(u64, u64);

impl Mark {
    fn of(file: &Entry, size: u64) -> Result<Self> {
        let edges = [file.read(0..size.min(256))?, file.read(size.saturating_sub(256)..size)?];
        Ok(Self(size, key(&edges.concat())))
    }
}

impl StoredSet {
    pub fn of(set: &FileSet) -> Result<Self> {
        let mut marks = [None; 6];
        for suffix in Suffix::ALL {
            marks[suffix as usize] = set.files.get(suffix).map(|file| Mark::of(file, file.size)).transpose()?;
        }
        Ok(Self { fingerprint: set.fingerprint.clone(), path: set.path.clone(), marks })
    }

    /// Says how `set` fails to hold everything that was stored from it, if it does.
    pub fn loss_in(&self, set: &FileSet, now: &Self) -> Result<Option<String>> {
        for suffix in Suffix::ALL {
            let Some(mark) = self.marks[suffix as usize].filter(|mark| mark.0 > 0) else { continue };
            let what = match set.files.get(suffix) {
                _ if now.marks[suffix as usize] == Some(mark) => continue,
                None => "is missing".into(),
                Some(file) if file.size < mark.0 => format!("is shorter than the {} bytes that were stored", mark.0),
                Some(file) if Mark::of(file, mark.0)? != mark => "was replaced by other content".into(),
                Some(_) => continue,
            };
            return Ok(Some(format!("{} {what}", set.file_path(suffix))));
        }
        Ok(None)
    }
}

/// Digests the start of each stretch that `record` found damaged.
pub fn damage_digest(sets: &[FileSet], record: &RunRecord) -> Result<u64> {
    let mut bytes = Vec::new();
    for &(at, suffix, offset, length) in &record.damage {
        if let Some(file) = sets.get(at).and_then(|set| set.files.get(suffix)) {
            bytes.extend(file.read(offset.min(file.size)..file.size.min(offset + length.min(1 << 20)))?);
        }
    }
    Ok(key(&bytes))
}

pub fn load<T: DeserializeOwned>(entry: &Entry) -> Result<T> {
    serde_json::from_slice(&entry.read_all()?).map_err(|error| Error::BadOutput {
        path: entry.location.to_string(),
        reason: format!("this record of a stored run is damaged ({error}); pass --replace to convert the run afresh"),
    })
}

pub fn save(files: &RunFiles, extension: &str, state: &impl Serialize) -> Result<()> {
    files
        .state(extension)
        .write(&files.staging(), &serde_json::to_vec(state).expect("state has only string and integer keys"))
}

//! The six files of a Debugger V2 set.

use std::collections::BTreeMap;

use crate::ids::derive_id;
use prost::Message;

use crate::decode::event::Event;
use crate::decode::proto::{DebugEvent, DebugMetadata, debug_event::What};
use crate::error::Result;
use crate::read::ranges::first_payload;
use crate::store::{Entry, Location};

pub const NAME_START: &str = "tfdbg_events";

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, serde::Serialize, serde::Deserialize)]
pub enum Suffix {
    Metadata,
    SourceFiles,
    StackFrames,
    Graphs,
    Execution,
    Traces,
}

impl Suffix {
    pub const ALL: [Self; 6] =
        [Self::Metadata, Self::SourceFiles, Self::StackFrames, Self::Graphs, Self::Execution, Self::Traces];
    /// The files that describe the program rather than what it did.
    pub const CATALOG: [Self; 4] = [Self::Metadata, Self::SourceFiles, Self::StackFrames, Self::Graphs];

    pub fn name(self) -> &'static str {
        ["metadata", "source_files", "stack_frames", "graphs", "execution", "graph_execution_traces"][self as usize]
    }

    /// Splits from the right, because a host name can hold dots.
    fn split(name: &str) -> Option<(&str, Self)> {
        let (stem, suffix) = name.rsplit_once('.')?;
        Some((stem, Self::ALL.into_iter().find(|known| known.name() == suffix)?))
    }
}

/// The files of a set that exist.
#[derive(Clone, Default, PartialEq)]
pub struct SetFiles([Option<Entry>; 6]);

impl SetFiles {
    pub fn group(entries: &[Entry]) -> Vec<Self> {
        let mut sets: BTreeMap<String, Self> = BTreeMap::new();
        for entry in entries {
            if let Some((prefix, suffix)) = Suffix::split(&entry.location.to_string()) {
                sets.entry(prefix.into()).or_default().0[suffix as usize] = Some(entry.clone());
            }
        }
        sets.into_values().filter(Self::is_dump).collect()
    }

    /// The set that one file belongs to.
    pub fn around(file: &Location) -> Result<Option<Self>> {
        let Some((name, directory)) = Some(file.name()).zip(file.parent()) else { return Ok(None) };
        let Some((stem, _)) = Suffix::split(&name) else { return Ok(None) };
        let mut set = Self::default();
        for suffix in Suffix::ALL {
            set.0[suffix as usize] = directory.join(&format!("{stem}.{}", suffix.name())).entry()?;
        }
        Ok(Some(set).filter(Self::is_dump))
    }

    /// Other programs write `.metadata` files too, so a renamed set must prove itself.
    fn is_dump(&self) -> bool {
        let is_named = self.entries().next().is_some_and(|entry| entry.location.name().contains(NAME_START));
        is_named || self.metadata().is_ok_and(|metadata| metadata.is_some())
    }

    pub fn get(&self, suffix: Suffix) -> Option<&Entry> {
        self.0[suffix as usize].as_ref()
    }

    pub fn entries(&self) -> impl Iterator<Item = &Entry> {
        self.0.iter().flatten()
    }

    pub fn bytes(&self) -> u64 {
        self.entries().map(|entry| entry.size).sum()
    }

    fn first(&self) -> &Location {
        &self.entries().next().expect("a set is made from a file").location
    }

    /// A name for messages.
    pub fn prefix(&self) -> String {
        let path = self.first().to_string();
        Suffix::split(&path).map_or(&*path, |(prefix, _)| prefix).into()
    }

    /// The metadata record, encoded and decoded.
    fn metadata(&self) -> Result<Option<(Vec<u8>, DebugMetadata)>> {
        let payload = self.get(Suffix::Metadata).map(first_payload).transpose()?.flatten();
        Ok(payload.and_then(|payload| match DebugEvent::decode(&payload[..]).ok()?.what? {
            What::DebugMetadata(metadata) => Some((payload, metadata)),
            _ => None,
        }))
    }

    pub fn identify(self) -> Result<FileSet> {
        let (mut first_record, metadata) = self.metadata()?.unzip();
        let start_time = first_record.as_ref().and_then(|payload| Event::decode(payload).ok()?.time);
        for entry in self.entries() {
            if first_record.is_none() {
                first_record = first_payload(entry)?;
            }
        }
        // A linked file stands for its target, unless that has lost the set's name.
        let mut file = self.first().resolve()?;
        if Suffix::split(&file.name()).is_none() {
            file = self.first().directory().resolve()?.join(&self.first().name());
        }
        let path = file.to_string();
        let path = Suffix::split(&path).map_or(&*path, |(prefix, _)| prefix).to_owned();
        let fingerprint = derive_id(first_record.as_deref().unwrap_or(path.as_bytes()));
        let directory_name = file.parent().map(|directory| directory.name()).unwrap_or_default();
        Ok(FileSet { files: self, path, directory_name, fingerprint, metadata, start_time })
    }
}

/// A set whose first record has been read.
#[derive(Clone)]
pub struct FileSet {
    pub files: SetFiles,
    /// Absolute, and without the suffix.
    pub path: String,
    pub directory_name: String,
    /// Equal for copies of a set, wherever they lie and however much of it they hold.
    pub fingerprint: String,
    pub metadata: Option<DebugMetadata>,
    pub start_time: Option<i64>,
}

impl FileSet {
    /// The set at a stored path, if it can still be read.
    pub fn reopen(path: &str) -> Option<Self> {
        SetFiles::around(&Location::parse(format!("{path}.metadata")).ok()?).ok()??.identify().ok()
    }

    /// The fingerprints that it would have had while it lacked its earlier files.
    pub fn other_fingerprints(&self) -> Result<Vec<String>> {
        let firsts = self.files.entries().map(first_payload).collect::<Result<Vec<_>>>()?;
        Ok(firsts.iter().flatten().map(|record| derive_id(record)).filter(|id| *id != self.fingerprint).collect())
    }

    pub fn stated_run_id(&self) -> Option<&str> {
        crate::text::stated(&self.metadata.as_ref()?.tfdbg_run_id)
    }

    /// A value of `runs.kind`.
    pub fn kind(&self) -> &str {
        self.metadata.as_ref().and_then(|metadata| crate::text::stated(&metadata.kind)).unwrap_or("tfdbg2")
    }

    /// From `tfdbg_events.<seconds>.<host>`.
    pub fn host_name(&self) -> Option<&str> {
        let (_, name) = self.path.rsplit_once(NAME_START)?;
        let (seconds, host) = name.strip_prefix('.')?.split_once('.')?;
        (seconds.parse::<u64>().is_ok() && !host.contains(['/', '\\'])).then_some(host)
    }

    /// The path of one of its files, for the `problems` table.
    pub fn file_path(&self, suffix: Suffix) -> String {
        if self.kind() == "tfdbg2" { format!("{}.{}", self.path, suffix.name()) } else { self.path.clone() }
    }
}

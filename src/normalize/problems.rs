//! Losses and doubts, kept in bounded memory however many there are.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use crate::read::scan::Loss;

/// How much a problem matters.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Severity {
    /// Nothing is lost, but something may surprise.
    Info,
    /// The dump lacks data.
    Warning,
    /// Bytes of the dump are damaged.
    Error,
}

impl Severity {
    /// The name in the `problems` table.
    pub fn name(self) -> &'static str {
        ["info", "warning", "error"][self as usize]
    }
}

/// How a kind becomes rows.
#[derive(PartialEq)]
enum Rows {
    /// One for each case, up to [`LISTED`].
    Each,
    /// One for the file, with a count.
    Counted,
}

/// Whether more of the dump can make the problem go away.
#[derive(PartialEq)]
enum Life {
    Passing,
    Lasting,
}

const LISTED: usize = 100;

macro_rules! kinds {
    ($($(#[doc = $doc:literal])+ $kind:ident $name:literal $severity:ident $rows:ident $life:ident,)*) => {
        #[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
        pub enum Kind {
            $($(#[doc = $doc])+ $kind,)*
        }

        impl Kind {
            pub const ALL: &[Kind] = &[$(Kind::$kind),*];

            fn declared(self) -> (&'static str, Severity, Rows, Life, &'static str) {
                match self {
                    $(Self::$kind => ($name, Severity::$severity, Rows::$rows, Life::$life, concat!($($doc),+)),)*
                }
            }
        }
    };
}

kinds! {
    /// A record's length is damaged. Reading went on at the next sound record.
    BadLength "bad_length" Error Each Lasting,
    /// A record fails its checksum and was skipped.
    BadPayload "bad_payload" Error Each Lasting,
    /// A record passes its checksum but is not a valid message, and was skipped.
    Malformed "malformed_record" Error Each Lasting,
    /// A tensor does not fit its shape or mode, or is past the size limit. Its row has no measurements.
    BadTensor "bad_tensor" Error Each Lasting,
    /// Part of an input could not be imported.
    BadInput "bad_input" Error Each Lasting,
    /// The file ends inside a record, as it does when the job was killed or is still running.
    TornTail "torn_tail" Warning Each Passing,
    /// One of the set's six files is missing.
    MissingFile "missing_file" Warning Each Passing,
    /// The set has no metadata record, so its run ID was derived.
    MissingMetadata "missing_metadata" Warning Each Lasting,
    /// Traces name an op or graph that has no record, so their op's columns are null. If the run spans several
    /// hosts or directories, convert them all.
    MissingOp "missing_op" Warning Counted Passing,
    /// Records have a stack with a frame or source file that the dump lacks.
    MissingFrame "missing_frame" Warning Counted Passing,
    /// Outputs name a device that has no record.
    MissingDevice "missing_device" Warning Counted Passing,
    /// Traces fit several ops of one name, so their `op_id` is null.
    AmbiguousOp "ambiguous_op" Warning Counted Lasting,
    /// Frames could be in either of two files, because two threads numbered files at once. Their file is null.
    AmbiguousFile "ambiguous_file" Warning Counted Passing,
    /// Records are of a kind, mode or dtype that this release does not know, so they are not interpreted.
    Unknown "unknown_content" Warning Counted Lasting,
    /// The circular buffer has probably dropped older records. To keep them all, record with
    /// `circular_buffer_size=-1`.
    CircularBuffer "circular_buffer" Warning Each Passing,
    /// Nothing that ran was written. A killed job loses its circular buffers: record with
    /// `circular_buffer_size=-1`.
    NothingRan "no_executions" Warning Each Passing,
    /// Functions have no traces. Enable dumping before they are first called, set `jit_compile=False` and
    /// `circular_buffer_size=-1`, and check `op_regex` and `tensor_dtypes`.
    NoTraces "no_traces" Warning Each Passing,
    /// Executions hold fewer values than outputs, and do not say which, so those rows have no `output_slot`.
    UnknownSlots "unknown_slots" Info Counted Lasting,
}

impl Kind {
    pub fn name(self) -> &'static str {
        self.declared().0
    }

    pub fn severity(self) -> Severity {
        self.declared().1
    }

    pub fn doc(self) -> &'static str {
        self.declared().4.trim()
    }

    /// Whether it is normal in a dump that is still being written.
    pub fn is_passing(self) -> bool {
        self.declared().3 == Life::Passing
    }

    fn listed(self) -> usize {
        if self.declared().2 == Rows::Each { LISTED } else { 1 }
    }
}

impl From<Loss> for Kind {
    fn from(loss: Loss) -> Self {
        match loss {
            Loss::BadLength => Self::BadLength,
            Loss::BadPayload => Self::BadPayload,
            Loss::Malformed => Self::Malformed,
            Loss::Torn => Self::TornTail,
        }
    }
}

/// One case of a problem.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Case {
    /// Stands in for the path of the file that is being read.
    pub path: Option<String>,
    pub offset: Option<u64>,
    pub length: Option<u64>,
    /// Goes before the kind's own text.
    pub detail: String,
}

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
struct Group {
    listed: Vec<Case>,
    unlisted: u64,
    unlisted_bytes: u64,
}

/// The problems of one file, or of a range of it.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Problems(BTreeMap<Kind, Group>);

impl Problems {
    pub fn add(&mut self, kind: Kind, case: Case) {
        let group = self.0.entry(kind).or_default();
        if group.listed.len() < kind.listed() {
            group.listed.push(case);
        } else {
            group.unlisted += 1;
            group.unlisted_bytes += case.length.unwrap_or(0);
        }
    }

    #[cold]
    pub fn at(&mut self, kind: Kind, offset: u64) {
        self.add(kind, Case { offset: Some(offset), ..Case::default() });
    }

    pub fn skipped(&mut self, loss: Loss, offset: u64, length: u64) {
        self.add(loss.into(), Case { offset: Some(offset), length: Some(length), ..Case::default() });
    }

    pub fn note(&mut self, kind: Kind, detail: impl Into<String>) {
        self.add(kind, Case { detail: detail.into(), ..Case::default() });
    }

    pub fn has(&self, kind: Kind) -> bool {
        self.0.contains_key(&kind)
    }

    /// Adds the problems of the bytes that follow.
    pub fn append(&mut self, later: &Self) {
        for (&kind, group) in &later.0 {
            group.listed.iter().for_each(|case| self.add(kind, case.clone()));
            let merged = self.0.entry(kind).or_default();
            merged.unlisted += group.unlisted;
            merged.unlisted_bytes += group.unlisted_bytes;
        }
    }

    /// One case per row, whose `detail` is the whole message.
    pub fn rows(&self) -> Vec<(Kind, Case)> {
        let mut rows = Vec::new();
        for (&kind, group) in &self.0 {
            let mut cases = group.listed.clone();
            if kind.declared().2 == Rows::Counted {
                cases[0].detail = format!("{} in all.", group.unlisted + 1);
            } else if group.unlisted > 0 {
                let length = Some(group.unlisted_bytes).filter(|bytes| *bytes > 0);
                cases.push(Case { length, detail: format!("{} more like these.", group.unlisted), ..Case::default() });
            }
            let explain = |case: Case| format!("{} {}", kind.doc(), case.detail).trim_end().to_owned();
            rows.extend(cases.into_iter().map(|case| (kind, Case { detail: explain(case.clone()), ..case })));
        }
        rows
    }
}

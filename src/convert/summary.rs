//! What a conversion reports.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use crate::error::Error;
use crate::normalize::problems::Severity;
use crate::tables::Table;

/// The result of a conversion. One run that fails does not stop the others.
#[derive(Debug, Default, Serialize)]
#[non_exhaustive]
pub struct Summary {
    /// The runs that are now stored, by ID.
    pub runs: Vec<RunSummary>,
    /// The runs that could not be converted.
    pub failures: Vec<Failure>,
    /// For each input that holds no dump while others do, a line that says so.
    pub passed_over: Vec<String>,
}

impl Summary {
    /// Whether any run has a problem of severity `error`.
    pub fn has_damage(&self) -> bool {
        self.runs.iter().flat_map(|run| &run.problems).any(|problem| problem.severity == Severity::Error)
    }
}

/// One stored run.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[non_exhaustive]
pub struct RunSummary {
    /// Its ID.
    pub run_id: String,
    /// Its label.
    pub label: String,
    /// What this conversion did to it.
    pub outcome: Outcome,
    /// Whether it was being followed, so that records that are missing may yet come.
    pub is_live: bool,
    /// How many rows it has in each table.
    pub rows: BTreeMap<Table, u64>,
    /// Its problems, by kind.
    pub problems: Vec<ProblemSummary>,
}

/// What a conversion did to a run.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Outcome {
    /// It was converted from the start.
    Converted,
    /// It had grown or moved, or has a new label.
    Updated,
    /// It was already stored as it is.
    Unchanged,
}

/// The rows of `problems` of one kind.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[non_exhaustive]
pub struct ProblemSummary {
    /// Their `kind`.
    pub kind: String,
    /// Their `severity`.
    pub severity: Severity,
    /// How many there are.
    pub count: u64,
    /// The first one's file.
    pub path: String,
    /// The first one's place in it.
    pub byte_offset: Option<u64>,
    /// The first one's message.
    pub message: String,
}

/// A run that could not be converted. Unless it was being replaced, what was stored for it is still there.
#[derive(Debug, Serialize)]
#[non_exhaustive]
pub struct Failure {
    /// The run's ID, or its path if that could not be read.
    pub run: String,
    /// Why.
    #[serde(flatten, serialize_with = "as_text")]
    pub error: Error,
}

impl std::fmt::Display for Failure {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(f, "run {}: {}", self.run, self.error)
    }
}

fn as_text<S: serde::Serializer>(error: &Error, serializer: S) -> Result<S::Ok, S::Error> {
    serializer.collect_map([("error", error.to_string()), ("error_kind", error.kind().into())])
}

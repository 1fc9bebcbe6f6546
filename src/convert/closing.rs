//! What can be said of a run only once all of it is read: its problems, and its row in `runs`.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use super::options::Content;
use super::pass::Checkpoint;
use super::summary::{Outcome, ProblemSummary, RunSummary};
use crate::discover::sets::{FileSet, Suffix};
use crate::error::Result;
use crate::normalize::absence;
use crate::normalize::calls::Call;
use crate::normalize::catalog::Catalog;
use crate::normalize::facts::Span;
use crate::normalize::problems::{Case, Kind, Severity};
use crate::sink::output::WHOLE_RUN;
use crate::sink::{Chunk, OpenParts, RowCounts, Sink};
use crate::tables::cells::Time;
use crate::tables::{Batch, FORMAT_VERSION, Table, rows};
use crate::tensor::mode::mode_name;
use crate::text::stated;

pub struct Findings<'a> {
    sets: &'a [FileSet],
    catalog: &'a Catalog,
    done: &'a Checkpoint,
    /// Each has its path.
    problems: Vec<(Kind, Case)>,
    is_live: bool,
    damage: Vec<Damage>,
}

/// A set, a file, and the offset and length of some bytes that were skipped.
pub type Damage = (usize, Suffix, u64, u64);

impl<'a> Findings<'a> {
    pub fn gather(
        sets: &'a [FileSet],
        catalog: &'a Catalog,
        done: &'a Checkpoint,
        calls: &[Call],
        is_live: bool,
    ) -> Self {
        let (mut by_file, mut counts) = (catalog.problems.clone(), BTreeMap::new());
        for (at, set) in sets.iter().enumerate() {
            for (suffix, parts) in [(Suffix::Execution, &done.executions[at]), (Suffix::Traces, &done.traces[at])] {
                parts.iter().for_each(|part| by_file.entry((at, suffix)).or_default().append(&part.facts.problems));
                counts.insert((at, suffix), parts.last().map_or(0, |part| part.next.before.records));
            }
            for suffix in Suffix::ALL {
                let mut note = |kind| by_file.entry((at, suffix)).or_default().note(kind, "");
                if suffix == Suffix::Metadata && set.metadata.is_none() {
                    note(Kind::MissingMetadata);
                } else if set.files.get(suffix).is_none() {
                    note(Kind::MissingFile);
                }
            }
        }
        if sets[0].kind() == "tfdbg2" {
            absence::explain(&mut by_file, &counts, calls, catalog);
        }
        let (mut problems, mut damage) = (Vec::new(), Vec::new());
        for ((at, suffix), of_file) in by_file {
            let rows = of_file.rows();
            let errors = rows.iter().filter(|(kind, _)| kind.severity() == Severity::Error);
            damage.extend(errors.filter_map(|(_, case)| Some((at, suffix, case.offset?, case.length?))).take(8));
            let rows = rows.into_iter().filter(|(kind, _)| !(is_live && kind.is_passing()));
            let place = |case: Case| Case { path: case.path.or_else(|| Some(sets[at].file_path(suffix))), ..case };
            problems.extend(rows.map(|(kind, case)| (kind, place(case))));
        }
        Self { sets, catalog, done, problems, is_live, damage }
    }

    pub fn problem_rows(&self) -> Batch {
        Batch::of(self.problems.iter().map(|(kind, case)| rows::Problem {
            kind: kind.name(),
            severity: kind.severity().name(),
            path: case.path.as_deref(),
            byte_offset: case.offset.map(|offset| offset as i64),
            byte_length: case.length.map(|length| length as i64),
            message: &case.detail,
        }))
    }

    pub fn file_set_rows(&self) -> Batch {
        let source_host = |at| {
            self.catalog
                .program
                .sources
                .iter()
                .find(|source| source.file_set == at)
                .and_then(|source| stated(&source.text.host))
        };
        Batch::of(self.sets.iter().enumerate().map(|(at, set)| rows::FileSet {
            file_set: at as i32,
            path: &set.path,
            host_name: set.host_name().or_else(|| source_host(at)),
            start_time: set.start_time.map(Time),
        }))
    }

    /// The caller adds the row counts.
    pub fn record(&self) -> RunRecord {
        let mut problems: BTreeMap<Kind, ProblemSummary> = BTreeMap::new();
        for (kind, case) in &self.problems {
            let (name, severity, byte_offset) = (kind.name().into(), kind.severity(), case.offset);
            let (path, message) = (case.path.clone().unwrap_or_default(), case.detail.clone());
            problems
                .entry(*kind)
                .or_insert(ProblemSummary { kind: name, severity, count: 0, path, byte_offset, message })
                .count += 1;
        }
        let mut times = self.catalog.times;
        self.done.parts().for_each(|part| times.merge(part.facts.times));
        let metadata = || self.sets.iter().filter_map(|set| set.metadata.as_ref());
        RunRecord {
            kind: self.sets[0].kind().into(),
            tensorflow_version: metadata().find_map(|metadata| stated(&metadata.tensorflow_version)).map(Into::into),
            file_version: metadata().find_map(|metadata| stated(&metadata.file_version)).map(Into::into),
            times,
            is_live: self.is_live,
            damage: self.damage.clone(),
            modes: self.done.seen.modes.iter().filter_map(|&mode| Some(mode_name(mode)?.into())).collect(),
            rows: RowCounts::from([(Table::Runs, 1)]),
            problems: problems.into_values().collect(),
        }
    }
}

/// Enough to write a run's row again, under a new label, without its dump.
#[derive(Clone, Serialize, Deserialize)]
pub struct RunRecord {
    kind: String,
    tensorflow_version: Option<String>,
    file_version: Option<String>,
    times: Span,
    pub is_live: bool,
    /// The first few of each file.
    pub damage: Vec<Damage>,
    modes: Vec<String>,
    pub rows: RowCounts,
    problems: Vec<ProblemSummary>,
}

impl RunRecord {
    pub fn write(&self, sink: &impl Sink, label: &str, content: &Content) -> Result<()> {
        let count = |table| self.rows.get(&table).map_or(0, |rows| *rows as i64);
        let modes: Vec<&str> = self.modes.iter().map(String::as_str).collect();
        let user_code: Vec<&str> = content.user_code.iter().map(String::as_str).collect();
        let row = rows::Run {
            label,
            kind: &self.kind,
            tensorflow_version: self.tensorflow_version.as_deref(),
            file_version: self.file_version.as_deref(),
            start_time: self.times.bounds().map(|(start, _)| Time(start)),
            end_time: self.times.bounds().map(|(_, end)| Time(end)),
            modes: &modes,
            no_values: content.no_values,
            no_source: content.no_source,
            user_code_globs: &user_code,
            file_set_count: count(Table::FileSets),
            op_count: count(Table::Ops),
            execution_count: count(Table::Executions),
            trace_count: count(Table::Traces),
            call_count: count(Table::Calls),
            value_count: count(Table::TensorValues),
            problem_count: count(Table::Problems),
            format_version: FORMAT_VERSION,
        };
        let mut part = OpenParts::default();
        part.append(sink, WHOLE_RUN, Chunk::encode_all(sink, [Batch::of([row])])?)?;
        part.close(sink).map(drop)
    }

    pub fn summary(&self, run_id: &str, label: &str, outcome: Outcome) -> RunSummary {
        RunSummary {
            run_id: run_id.into(),
            label: label.into(),
            outcome,
            is_live: self.is_live,
            rows: self.rows.clone(),
            problems: self.problems.clone(),
        }
    }
}

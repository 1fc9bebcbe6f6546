//! An output directory, opened for reading.

use std::path::Path;

use arrow_array::RecordBatch;
use rayon::prelude::*;
use serde::Serialize;

use super::scan::{RowGroup, Rows, row_groups};
use crate::error::{Error, Result};
use crate::sink::output::Output;
use crate::store::{Entry, Location};
use crate::tables::Table;

/// The tables that a conversion wrote. Each question reads them as they are then.
#[derive(Clone)]
pub struct Dataset {
    pub(crate) output: Output,
}

/// A row of the `runs` table.
#[derive(Clone, Debug, Serialize)]
#[non_exhaustive]
pub struct Run {
    /// Its ID.
    pub run_id: String,
    /// Its label.
    pub label: String,
    /// The kind of input.
    pub kind: String,
    /// The release that wrote the dump.
    pub tensorflow_version: Option<String>,
    /// The time of its earliest record, in RFC 3339.
    pub start_time: Option<String>,
    /// The time of its latest record.
    pub end_time: Option<String>,
    /// The debug modes that it uses.
    pub modes: Vec<String>,
    /// Its rows in `ops`.
    pub op_count: i64,
    /// Its rows in `executions`.
    pub execution_count: i64,
    /// Its rows in `traces`.
    pub trace_count: i64,
    /// Its rows in `calls`.
    pub call_count: i64,
    /// Its rows in `problems`.
    pub problem_count: i64,
    #[serde(skip)]
    start_micros: Option<i64>,
}

impl Dataset {
    /// Opens a directory, or an `s3://`, `gs://` or `az://` URL.
    ///
    /// # Errors
    ///
    /// Fails when it holds no output, or one of a later format version.
    pub fn open(path: impl AsRef<Path>) -> Result<Self> {
        let output = Output::open(Location::parse(path)?)?;
        if output.stored_version()?.is_none() && output.parts(Table::Runs)?.is_empty() {
            output.root.resolve()?;
            let reason = "no converted runs here; make them with: tfdbg2parquet convert DUMP -o OUT".into();
            return Err(Error::BadOutput { path: output.root.to_string(), reason });
        }
        Ok(Self { output })
    }

    /// The complete runs, earliest first.
    pub fn runs(&self) -> Result<Vec<Run>> {
        let of_part = |part| row_groups(Table::Runs, vec![part]).map(|group| self.run_in(&group?.read(&[])?)).collect();
        let mut runs =
            self.output.parts(Table::Runs)?.into_par_iter().map(of_part).collect::<Result<Vec<Vec<_>>>>()?.concat();
        runs.sort_by(|a, b| (a.start_micros, &a.run_id).cmp(&(b.start_micros, &b.run_id)));
        Ok(runs)
    }

    fn run_in(&self, rows: &Rows) -> Result<Run> {
        let version = rows.0.column_by_name("format_version").and_then(|_| rows.ints("format_version")(0));
        self.output.check_version(version.unwrap_or(0) as i32)?;
        let (text, count) = (|name| rows.text(name, 0), |name| rows.ints(name)(0).unwrap_or(0));
        let time = |name| Some(jiff::Timestamp::from_microsecond(rows.ints(name)(0)?).ok()?.to_string());
        Ok(Run {
            run_id: text("run_id").unwrap_or_default(),
            label: text("label").unwrap_or_default(),
            kind: text("kind").unwrap_or_default(),
            tensorflow_version: text("tensorflow_version"),
            start_time: time("start_time"),
            end_time: time("end_time"),
            modes: rows.text_list("modes", 0),
            op_count: count("op_count"),
            execution_count: count("execution_count"),
            trace_count: count("trace_count"),
            call_count: count("call_count"),
            problem_count: count("problem_count"),
            start_micros: rows.ints("start_time")(0),
        })
    }

    /// The run with this ID, or else this label, or else this start of an ID. `None` stands for the only run.
    ///
    /// # Errors
    ///
    /// [`Error::NotFound`] lists the candidates when none or several fit.
    pub fn run(&self, name: Option<&str>) -> Result<Run> {
        // An exact ID needs one file, however many runs there are.
        let own_parts = name.map(|name| self.output.run(name).parts(Table::Runs)).transpose()?.unwrap_or_default();
        if let Some(group) = row_groups(Table::Runs, own_parts).next() {
            return self.run_in(&group?.read(&[])?);
        }
        let runs = self.runs()?;
        let mut fits: Vec<&Run> = runs.iter().filter(|run| name.is_none_or(|name| run.label == name)).collect();
        if let (Some(start), []) = (name, &fits[..]) {
            fits = runs.iter().filter(|run| run.run_id.starts_with(start)).collect();
        }
        let (what, candidates) = match (name, &fits[..]) {
            (_, [only]) => return Ok((*only).clone()),
            (_, []) if runs.is_empty() => return Err(Error::NotFound(format!("{} holds no runs", self.output.root))),
            (Some(name), []) => (format!("no run is named {name:?}; there are"), runs.iter().collect()),
            (Some(name), _) => (format!("{name:?} fits several runs"), fits),
            (None, _) => ("there are several runs, so name one".into(), fits),
        };
        Err(Error::NotFound(format!(
            "{what}: {}",
            listed(candidates.iter().map(|run| format!("{} ({})", run.run_id, run.label)))
        )))
    }

    /// Reads a table, for one run or for all, a row group at a time. No column names stand for every column.
    ///
    /// # Errors
    ///
    /// [`Error::NotFound`] when the table has no such column.
    pub fn batches(
        &self,
        table: Table,
        run: Option<&str>,
        columns: &[&str],
    ) -> Result<impl Iterator<Item = Result<RecordBatch>> + Send + use<>> {
        if let Some(unknown) = columns.iter().find(|name| table.schema().index_of(name).is_err()) {
            return Err(Error::NotFound(format!("{} has no column {unknown:?}", table.name())));
        }
        let columns: Vec<String> = columns.iter().map(|name| (*name).into()).collect();
        let read =
            move |group: Result<RowGroup>| Ok(group?.read(&columns.iter().map(String::as_str).collect::<Vec<_>>())?.0);
        Ok(row_groups(table, self.parts(table, run)?).map(read))
    }

    pub(crate) fn parts(&self, table: Table, run: Option<&str>) -> Result<Vec<Entry>> {
        if run.is_some() { self.tables(&self.run(run)?).parts(table) } else { self.output.parts(table) }
    }

    /// The named run, or else all of them.
    pub(crate) fn select(&self, name: Option<&str>) -> Result<Vec<Run>> {
        if name.is_some() { Ok(vec![self.run(name)?]) } else { self.runs() }
    }

    pub(crate) fn tables(&self, run: &Run) -> RunTables<'_> {
        RunTables { dataset: self, run: run.clone() }
    }
}

/// The runs as a text table.
pub fn runs_table(runs: &[Run]) -> String {
    let header = ["run", "label", "started (UTC)", "kind", "mode", "ops", "executions", "calls", "traces", "problems"];
    let row = |run: &Run| {
        let started = run.start_time.as_deref().and_then(|time| time.get(..19)).unwrap_or_default().replace('T', " ");
        let counts = [run.op_count, run.execution_count, run.call_count, run.trace_count, run.problem_count];
        let texts = [run.run_id.clone(), run.label.clone(), started, run.kind.clone(), run.modes.join(",")];
        texts.into_iter().chain(counts.map(|count| count.to_string())).collect()
    };
    crate::text::table(&[header.map(String::from).into()].into_iter().chain(runs.iter().map(row)).collect::<Vec<_>>())
}

/// Joins the first twenty names.
pub(super) fn listed(names: impl ExactSizeIterator<Item = String>) -> String {
    let more = names.len().checked_sub(20).filter(|more| *more > 0).map(|more| format!("and {more} more"));
    names.take(20).chain(more).collect::<Vec<_>>().join(", ")
}

/// The tables of one run.
pub struct RunTables<'a> {
    dataset: &'a Dataset,
    pub run: Run,
}

/// A row of the `problems` table.
#[derive(Serialize)]
pub struct Problem {
    pub kind: String,
    pub severity: String,
    pub path: Option<String>,
    pub message: String,
}

impl RunTables<'_> {
    pub fn parts(&self, table: Table) -> Result<Vec<Entry>> {
        self.dataset.output.run(&self.run.run_id).parts(table)
    }

    pub fn groups(&self, table: Table) -> Result<impl Iterator<Item = Result<RowGroup>> + Send + use<>> {
        Ok(row_groups(table, self.parts(table)?))
    }

    /// Shows `visit` a table's rows, a group at a time.
    pub fn each(&self, table: Table, columns: &[&str], mut visit: impl FnMut(&Rows)) -> Result<()> {
        self.groups(table)?.try_for_each(|group| group?.read(columns).map(|rows| visit(&rows)))
    }

    pub fn problems(&self) -> Result<Vec<Problem>> {
        let mut problems = Vec::new();
        self.each(Table::Problems, &[], |rows| {
            problems.extend((0..rows.len()).map(|row| {
                let text = |name| rows.text(name, row).unwrap_or_default();
                Problem {
                    kind: text("kind"),
                    severity: text("severity"),
                    path: rows.text("path", row),
                    message: text("message"),
                }
            }));
        })?;
        Ok(problems)
    }
}

//! The extension module behind the `tfdbg2parquet` Python package. Results cross as JSON, and tables as Arrow.

use std::ffi::OsString;
use std::fmt::Display;
use std::path::PathBuf;
use std::sync::mpsc::{RecvTimeoutError, channel};
use std::time::Duration;

use arrow_array::ffi_stream::FFI_ArrowArrayStream;
use arrow_array::{RecordBatch, RecordBatchIterator};
use arrow_schema::ArrowError;
use pyo3::prelude::*;
use pyo3::types::PyCapsule;
use serde::Serialize;

use crate::analyze::nan::watch::watch;
use crate::tables::views::{escape_glob, read_parquet, views};
use crate::text::printable;
use crate::{Error, Options, Result, Table, Tolerance, TracebackOptions};

// As in the command. It serves this module's own allocations only.
#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

impl From<Error> for PyErr {
    fn from(error: Error) -> Self {
        Python::attach(|py| {
            let made = py
                .import("tfdbg2parquet.errors")
                .and_then(|errors| errors.call_method1("of_kind", (error.kind(), printable(&error))));
            made.map_or_else(|failure| failure, Self::from_value)
        })
    }
}

fn json(value: &impl Serialize) -> String {
    serde_json::to_string(value).expect("results have only string keys")
}

/// A result as data and as text.
fn answer(value: &(impl Serialize + Display)) -> (String, String) {
    (json(value), printable(value))
}

#[derive(FromPyObject)]
#[pyo3(from_item_all)]
struct Settings {
    threads: Option<usize>,
    label: Option<String>,
    user_code: Vec<String>,
    no_values: bool,
    no_source: bool,
    replace: bool,
    follow: bool,
    until_nan: bool,
    only_run: Option<String>,
}

#[derive(FromPyObject)]
#[pyo3(from_item_all)]
struct Frames {
    all_frames: bool,
    hide: Vec<String>,
    map: Vec<String>,
    reverse: bool,
    limit: usize,
}

impl Frames {
    fn options(self) -> Result<TracebackOptions> {
        let Self { all_frames, hide, map, reverse, limit } = self;
        Ok(TracebackOptions {
            all_frames,
            hide,
            map: map.iter().map(|text| text.parse()).collect::<Result<_>>()?,
            reverse,
            limit,
        })
    }
}

/// Converts on another thread, while this one reports progress and watches for Ctrl-C.
#[pyfunction]
fn convert(
    py: Python,
    inputs: Vec<PathBuf>,
    out: PathBuf,
    settings: Settings,
    on_progress: Py<PyAny>,
) -> PyResult<String> {
    let Settings { threads, label, user_code, no_values, no_source, replace, follow, until_nan, only_run } = settings;
    let options = Options { threads, label, user_code, no_values, no_source, replace, only_run, ..Options::default() };
    let work = || match follow {
        true => watch(&inputs, &out, &options, until_nan, |_| {}).map(|(summary, _)| summary),
        false => crate::convert(&inputs, &out, &options),
    };
    py.detach(|| {
        let (done, waiting) = channel::<()>();
        std::thread::scope(|scope| {
            let worker = scope.spawn(|| (work(), drop(done)).0);
            let mut polled = Ok(());
            while polled.is_ok() && waiting.recv_timeout(Duration::from_millis(50)) == Err(RecvTimeoutError::Timeout) {
                polled = Python::attach(|py| {
                    py.check_signals().and_then(|()| on_progress.call1(py, options.progress.bytes()).map(drop))
                });
            }
            options.progress.stop();
            let summary = worker.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic));
            polled.and_then(|()| Ok(json(&summary?)))
        })
    })
}

#[pyfunction]
fn share_out(py: Python, inputs: Vec<PathBuf>, out: PathBuf) -> Result<String> {
    py.detach(|| crate::convert::share_out(&inputs, &out, &Options::default()).map(|shares| json(&shares)))
}

#[pyfunction]
fn main(py: Python, words: Vec<OsString>) -> u8 {
    py.detach(|| crate::cli::run(words))
}

fn table_named(name: &str) -> Result<Table> {
    let names = || Table::ALL.iter().map(|table| table.name()).collect::<Vec<_>>().join(", ");
    Table::named(name).ok_or_else(|| Error::NotFound(format!("no table is named {name:?}; there are: {}", names())))
}

/// Runs on a pool of its own, because a global one would have no threads in a forked process.
fn analyze<T: Send>(py: Python, work: impl FnOnce() -> Result<T> + Send) -> Result<T> {
    py.detach(|| Options::default().pool()?.install(work))
}

fn stream<'py>(
    py: Python<'py>,
    table: Table,
    batches: impl Iterator<Item = Result<RecordBatch>> + Send + 'static,
) -> PyResult<Bound<'py, PyCapsule>> {
    let batches = batches.map(|batch| batch.map_err(|error| ArrowError::ExternalError(error.into())));
    let stream = FFI_ArrowArrayStream::new(Box::new(RecordBatchIterator::new(batches, table.schema())));
    PyCapsule::new_with_value(py, stream, c"arrow_array_stream")
}

#[pyclass(frozen)]
struct Dataset(crate::Dataset);

#[pymethods]
impl Dataset {
    #[new]
    fn open(py: Python, path: PathBuf) -> Result<Self> {
        py.detach(|| crate::Dataset::open(path).map(Self))
    }

    #[getter]
    fn is_local(&self) -> bool {
        self.0.output.root.local_path().is_some()
    }

    #[staticmethod]
    fn table_names() -> Vec<&'static str> {
        Table::ALL.iter().map(|table| table.name()).collect()
    }

    fn runs(&self, py: Python) -> Result<(String, String)> {
        analyze(py, || self.0.runs().map(|runs| (json(&runs), printable(crate::analyze::dataset::runs_table(&runs)))))
    }

    fn files(&self, py: Python, table: &str, run: Option<&str>) -> Result<Vec<String>> {
        analyze(py, || {
            Ok(self.0.parts(table_named(table)?, run)?.iter().map(|part| part.location.to_string()).collect())
        })
    }

    fn stream<'py>(&self, py: Python<'py>, table: &str, run: Option<&str>) -> PyResult<Bound<'py, PyCapsule>> {
        let table = table_named(table)?;
        stream(py, table, analyze(py, || self.0.batches(table, run, &[]))?)
    }

    fn tensor<'py>(&self, py: Python<'py>, run: Option<&str>, value_id: i64) -> PyResult<Bound<'py, PyCapsule>> {
        stream(py, Table::TensorValues, std::iter::once(Ok(analyze(py, || self.0.tensor(run, value_id))?)))
    }

    /// The views, over the files if they are local, and else over relations named `remote_<table>`.
    fn views(&self) -> String {
        let root = escape_glob(&self.0.output.root.to_string());
        views(|table| match self.is_local() {
            true => read_parquet(&format!("{root}/{}/*/*.parquet", table.name())),
            false => format!("remote_{}", table.name()),
        })
    }

    fn nan(&self, py: Python, run: Option<&str>, frames: Frames) -> Result<(String, String)> {
        analyze(py, || Ok(answer(&self.0.nan(run, &frames.options()?)?)))
    }

    fn diff(&self, py: Python, run_a: &str, run_b: &str, absolute: f64, relative: f64) -> Result<(String, String)> {
        analyze(py, || Ok(answer(&self.0.diff(run_a, run_b, Tolerance { absolute, relative })?)))
    }

    fn stack(
        &self,
        py: Python,
        run: Option<&str>,
        op_name: &str,
        graph: Option<&str>,
        frames: Frames,
    ) -> Result<(String, String)> {
        analyze(py, || Ok(answer(&self.0.stack(run, op_name, graph, &frames.options()?)?)))
    }

    fn report(&self, py: Python, file: PathBuf, run: Option<&str>, frames: Frames) -> Result<()> {
        analyze(py, || self.0.write_report(file, run, &frames.options()?))
    }
}

#[pymodule]
fn _native(module: &Bound<PyModule>) -> PyResult<()> {
    module.add("__version__", env!("CARGO_PKG_VERSION"))?;
    module.add_function(wrap_pyfunction!(convert, module)?)?;
    module.add_function(wrap_pyfunction!(share_out, module)?)?;
    module.add_function(wrap_pyfunction!(main, module)?)?;
    module.add_class::<Dataset>()
}

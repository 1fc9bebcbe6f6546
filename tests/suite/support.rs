//! Makes dumps, converts them, and reads the rows back as text.

use std::collections::BTreeMap;
use std::fs;
use std::path::{Path, PathBuf};

use arrow_array::Array;
use arrow_cast::display::array_value_to_string;
use proptest::test_runner::{Config, RngSeed};
use tempfile::TempDir;
use tfdbg2parquet::testing::DumpWriter;
use tfdbg2parquet::testing::proto::{self, debug_event::What};
use tfdbg2parquet::{Dataset, Options, Summary, Table};

pub const FULL_TENSOR: i32 = 7;

pub fn seeded(cases: u32) -> Config {
    Config { cases, rng_seed: RngSeed::Fixed(1), failure_persistence: None, max_shrink_iters: 32, ..Config::default() }
}

pub fn data(path: &str) -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join("data").join(path)
}

pub fn scratch() -> TempDir {
    // Every file is synced, which a disk takes long over.
    TempDir::new_in("/dev/shm").or_else(|_| TempDir::new()).unwrap()
}

pub fn files_in(directory: &Path) -> Vec<PathBuf> {
    let entries = walkdir::WalkDir::new(directory).sort_by_file_name().into_iter().map(Result::unwrap);
    entries.filter(|entry| entry.file_type().is_file()).map(|entry| entry.path().to_owned()).collect()
}

pub fn copy_dir(from: &Path, to: &Path) {
    for file in files_in(from) {
        let target = to.join(file.strip_prefix(from).unwrap());
        fs::create_dir_all(target.parent().unwrap()).unwrap();
        fs::write(target, fs::read(file).unwrap()).unwrap();
    }
}

/// A copy of a dump in `data` that a test may change.
pub fn copy_of(path: &str) -> TempDir {
    let copy = scratch();
    copy_dir(&data(path), copy.path());
    copy
}

pub fn file_with(directory: impl AsRef<Path>, suffix: &str) -> PathBuf {
    files_in(directory.as_ref()).into_iter().find(|file| file.extension().is_some_and(|own| own == suffix)).unwrap()
}

pub fn edit(file: &Path, change: impl FnOnce(&mut Vec<u8>)) {
    let mut bytes = fs::read(file).unwrap();
    change(&mut bytes);
    fs::write(file, bytes).unwrap();
}

pub fn options(change: impl FnOnce(&mut Options)) -> Options {
    let mut options = Options::default();
    change(&mut options);
    options
}

pub struct Out(pub TempDir);

impl Out {
    pub fn new() -> Self {
        Self(scratch())
    }

    pub fn of(input: impl AsRef<Path>) -> Self {
        Self::with(input, &Options::default())
    }

    pub fn with(input: impl AsRef<Path>, options: &Options) -> Self {
        let out = Self::new();
        let summary = out.convert(input, options);
        assert!(summary.failures.is_empty(), "{:?}", summary.failures);
        out
    }

    pub fn convert(&self, input: impl AsRef<Path>, options: &Options) -> Summary {
        tfdbg2parquet::convert([input], &self.0, options).unwrap()
    }

    pub fn dataset(&self) -> Dataset {
        Dataset::open(&self.0).unwrap()
    }

    /// Each row's `columns`, joined by `|`. No names stand for every column, and null is `-`.
    pub fn rows(&self, table: Table, columns: &str) -> Vec<String> {
        let mut rows = Vec::new();
        for batch in self.dataset().batches(table, None, &[]).unwrap() {
            rows.extend(as_text(&batch.unwrap(), columns));
        }
        rows
    }

    pub fn everything(&self) -> BTreeMap<Table, Vec<String>> {
        Table::ALL.iter().map(|&table| (table, self.rows(table, ""))).collect()
    }
}

pub fn as_text(batch: &tfdbg2parquet::RecordBatch, columns: &str) -> Vec<String> {
    let named: Vec<_> =
        columns.split_whitespace().map(|name| batch.column_by_name(name).expect(name).clone()).collect();
    let chosen = if named.is_empty() { batch.columns() } else { &named };
    let cell = |column: &dyn Array, row| match column.as_any().downcast_ref::<arrow_array::TimestampMicrosecondArray>()
    {
        _ if column.is_null(row) => "-".into(),
        Some(times) => times.value(row).to_string(),
        None => array_value_to_string(column, row).unwrap(),
    };
    (0..batch.num_rows())
        .map(|row| chosen.iter().map(|column| cell(column, row)).collect::<Vec<_>>().join("|"))
        .collect()
}

/// Names the first row that differs, where `assert_eq` would print thousands.
#[track_caller]
pub fn assert_same(got: &BTreeMap<Table, Vec<String>>, want: &BTreeMap<Table, Vec<String>>) {
    for (table, want) in want {
        assert_eq!(got[table].iter().zip(want).find(|(got, want)| got != want), None, "{table:?}");
        assert_eq!(got[table].len(), want.len(), "{table:?}");
    }
}

pub fn writer(directory: impl AsRef<Path>, run_id: &str, buffer: i64) -> DumpWriter {
    let metadata = proto::DebugMetadata { tfdbg_run_id: run_id.into(), ..Default::default() };
    DumpWriter::create(directory.as_ref(), "0000000001.host", 1.0, metadata, buffer).unwrap()
}

pub fn tensor(dtype: i32, shape: &[i64], tensor_content: Vec<u8>) -> proto::TensorProto {
    let dim = shape.iter().map(|&size| proto::tensor_shape_proto::Dim { size }).collect();
    let tensor_shape = Some(proto::TensorShapeProto { dim, unknown_rank: false });
    proto::TensorProto { dtype, tensor_shape, tensor_content, ..Default::default() }
}

pub fn bytes_tensor(content: Vec<u8>) -> proto::TensorProto {
    tensor(4, &[content.len() as i64], content)
}

pub fn trace(op_name: &str, tensor_debug_mode: i32, tensor: proto::TensorProto) -> What {
    let (op_name, tensor_proto) = (op_name.into(), Some(tensor));
    What::GraphExecutionTrace(proto::GraphExecutionTrace {
        op_name,
        tensor_debug_mode,
        tensor_proto,
        ..Default::default()
    })
}

/// A dump of one trace for each content, named by its position.
pub fn dump_of(contents: &[Vec<u8>]) -> TempDir {
    let dump = scratch();
    let writer = writer(&dump, "run", 0);
    for (at, content) in contents.iter().enumerate() {
        writer.write(2.0 + at as f64, trace(&at.to_string(), FULL_TENSOR, bytes_tensor(content.clone()))).unwrap();
    }
    dump
}

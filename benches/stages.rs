//! The stages of the pipeline, each including those before it, on the sample repeated to 32 MB.

use std::fs;
use std::hint::black_box;

use criterion::{Criterion, Throughput};
use prost::Message;
use tempfile::TempDir;
use tfdbg2parquet::testing::{describe_tensor, frame_file, proto};
use tfdbg2parquet::{Dataset, Options, TracebackOptions};

fn pipeline(criterion: &mut Criterion) {
    let (dump, out) = (TempDir::new().unwrap(), TempDir::new().unwrap());
    let mut traces = dump.path().to_owned();
    for file in fs::read_dir("data/sample/good").unwrap().map(Result::unwrap) {
        let (mut bytes, copy) = (fs::read(file.path()).unwrap(), dump.path().join(file.file_name()));
        if copy.extension().unwrap() == "graph_execution_traces" {
            (bytes, traces) = (bytes.repeat((32 << 20) / bytes.len()), copy.clone());
        }
        fs::write(copy, bytes).unwrap();
    }
    let mut options = Options::default();
    options.replace = true;
    let mut group = criterion.benchmark_group("traces");
    group.sample_size(20).throughput(Throughput::Bytes(fs::metadata(&traces).unwrap().len()));
    group.bench_function("read", |bencher| bencher.iter(|| frame_file(&traces, 16 << 20).unwrap()));
    group.bench_function("to_arrow", |bencher| {
        bencher.iter(|| tfdbg2parquet::read_batches([&dump], &options, |_, _| Ok(())).unwrap())
    });
    group.bench_function("to_parquet", |bencher| {
        bencher.iter(|| tfdbg2parquet::convert([&dump], &out, &options).unwrap())
    });
    tfdbg2parquet::convert([&dump], &out, &options).unwrap();
    group.bench_function("nan", |bencher| {
        bencher.iter(|| Dataset::open(&out).unwrap().nan(None, &TracebackOptions::default()).unwrap())
    });
}

fn statistics(criterion: &mut Criterion) {
    const BYTES: usize = 1 << 20;
    let mut group = criterion.benchmark_group("hash_and_statistics");
    group.throughput(Throughput::Bytes(BYTES as u64));
    for (name, dtype, width) in
        [("float16", 19, 2), ("bfloat16", 14, 2), ("float32", 1, 4), ("float64", 2, 8), ("int32", 3, 4)]
    {
        let dim = vec![proto::tensor_shape_proto::Dim { size: (BYTES / width) as i64 }];
        // No byte has all its exponent bits set, so every element is finite.
        let tensor_content = (0..BYTES).map(|at| ((at * 37) % 251) as u8 & 0xbf).collect();
        let tensor_shape = Some(proto::TensorShapeProto { dim, unknown_rank: false });
        let message = proto::TensorProto { dtype, tensor_shape, tensor_content, ..Default::default() }.encode_to_vec();
        group.bench_function(name, |bencher| bencher.iter(|| describe_tensor(7, black_box(&message)).unwrap()));
    }
}

fn main() {
    let mut criterion = Criterion::default().configure_from_args();
    pipeline(&mut criterion);
    statistics(&mut criterion);
}

//! What happens to a dump between the job and the converter costs no row.

use std::fs;

use tfdbg2parquet::testing::proto::{self, debug_event::What};
use tfdbg2parquet::{Error, Options, Table, TracebackOptions};

use crate::support::*;

const COLUMNS: &str = "trace_index op_name op_type user_line call_id nan_count";

fn sample_traces() -> Vec<String> {
    Out::of(data("sample/bad")).rows(Table::Traces, COLUMNS)
}

#[test]
fn names_and_neighbours_do_not_matter() {
    for stem in ["tfdbg_events.capture", "tfdbg_events.0000000001.node.example.org", "renamed"] {
        let root = scratch();
        let dump = root.path().join("lr=0.1 [1] é");
        fs::create_dir(&dump).unwrap();
        for file in files_in(&data("sample/bad")) {
            let name = format!("{stem}.{}", file.extension().unwrap().display());
            fs::copy(&file, dump.join(&name)).unwrap();
            fs::write(dump.join(format!("._{name}")), b"resource fork").unwrap();
        }
        fs::write(dump.join("model.metadata"), b"another program's").unwrap();
        let out = Out::of(&root);
        assert_eq!(out.rows(Table::Runs, "label problem_count"), ["lr=0.1 [1] é|0"]);
        assert_eq!(out.rows(Table::Traces, COLUMNS), sample_traces());
        assert_eq!(out.rows(Table::FileSets, "host_name") == ["node.example.org"], stem.contains("node"));
    }
}

#[test]
fn one_file_stands_for_its_set() {
    assert_eq!(Out::of(file_with(data("sample/bad"), "graphs")).rows(Table::Traces, COLUMNS), sample_traces());
}

#[test]
fn a_missing_file_costs_only_its_own_rows() {
    for suffix in ["metadata", "source_files", "stack_frames", "graphs", "execution"] {
        let dump = copy_of("sample/bad");
        fs::remove_file(file_with(&dump, suffix)).unwrap();
        let out = Out::of(&dump);
        assert_eq!(out.rows(Table::Traces, "").len(), sample_traces().len(), "{suffix}");
        assert!(
            out.rows(Table::Problems, "kind").iter().any(|kind| kind == "missing_file" || kind == "missing_metadata")
        );
    }
}

#[test]
fn copies_count_once_and_the_longest_wins() {
    let root = scratch();
    ["a", "b"].iter().for_each(|name| copy_dir(&data("sample/bad"), &root.path().join(name)));
    edit(&file_with(root.path().join("a"), "graph_execution_traces"), |bytes| bytes.truncate(5000));
    assert_eq!(Out::of(&root).rows(Table::Traces, COLUMNS), sample_traces());
}

#[cfg(unix)]
#[test]
fn links_are_followed_and_loops_end() {
    let root = scratch();
    std::os::unix::fs::symlink(data("sample/bad"), root.path().join("latest")).unwrap();
    std::os::unix::fs::symlink(root.path(), root.path().join("loop")).unwrap();
    assert_eq!(Out::of(&root).rows(Table::Traces, COLUMNS), sample_traces());
}

#[test]
fn the_output_may_lie_inside_the_input() {
    let dump = copy_of("sample/bad");
    for _ in 0..2 {
        let summary = tfdbg2parquet::convert([&dump], dump.path().join("out"), &Options::default()).unwrap();
        assert_eq!((summary.runs.len(), summary.failures.len()), (1, 0));
    }
}

#[test]
fn inputs_without_a_dump_say_what_they_are() {
    for (name, advice) in [
        ("dump.tar.gz", "unpack"),
        ("saved_model.pb", "save_debug_info"),
        ("module_0000.f.txt", "--xla_dump_hlo_as_proto"),
    ] {
        let root = scratch();
        fs::write(root.path().join(name), b"x").unwrap();
        let error = tfdbg2parquet::convert([&root], root.path().join("out"), &Options::default()).unwrap_err();
        assert!(matches!(&error, Error::NoDump { reason, .. } if reason.contains(advice)), "{error}");
        assert!(!root.path().join("out").exists());
    }
}

#[test]
fn unknown_modes_and_dtypes_keep_their_rows() {
    let dump = scratch();
    let writer = writer(&dump, "run", 0);
    writer.write(2.0, trace("a", 99, bytes_tensor(vec![1]))).unwrap();
    writer.write(3.0, trace("b", FULL_TENSOR, tensor(77, &[2], vec![1, 2, 3]))).unwrap();
    drop(writer);
    let out = Out::of(&dump);
    assert_eq!(out.rows(Table::Traces, "mode dtype element_count"), ["UNKNOWN_99|-|-", "FULL_TENSOR|unknown_77|2"]);
    assert_eq!(out.rows(Table::TensorValues, "data"), ["010203"]);
    assert_eq!(out.rows(Table::Problems, "kind severity"), ["unknown_content|warning"]);
}

#[test]
fn a_run_id_cannot_leave_the_output() {
    let root = scratch();
    for (at, run_id) in ["../x", "_hidden", "A[1]", "a/b"].into_iter().enumerate() {
        drop(writer(root.path().join(format!("dumps/{at}")), run_id, 0));
    }
    let out = root.path().join("deep/out");
    tfdbg2parquet::convert([root.path().join("dumps")], &out, &Options::default()).unwrap();
    assert_eq!(fs::read_dir(root.path().join("deep")).unwrap().count(), 1);
    assert_eq!(fs::read_dir(out.join("runs")).unwrap().count(), 4);
    assert_eq!(tfdbg2parquet::Dataset::open(out).unwrap().run(Some("../x")).unwrap().run_id, "../x");
}

#[test]
fn cycles_of_outer_graphs_end() {
    let dump = scratch();
    let writer = writer(&dump, "run", 0);
    for (id, outer) in [("a", "b"), ("b", "c"), ("c", "b")] {
        let graph = proto::DebuggedGraph { graph_id: id.into(), graph_name: id.into(), outer_context_id: outer.into() };
        writer.write(2.0, What::DebuggedGraph(graph)).unwrap();
    }
    writer
        .write(2.0, What::GraphOpCreation(proto::GraphOpCreation { graph_id: "a".into(), ..Default::default() }))
        .unwrap();
    drop(writer);
    let out = Out::of(&dump);
    assert_eq!(out.rows(Table::Ops, "graph_name"), ["a"]);
    assert_eq!(out.dataset().nan(None, &TracebackOptions::default()).unwrap().runs.len(), 1);
}

#[test]
fn debug_info_in_the_traces_form_is_turned_outermost_first() {
    let frame = |line| proto::FileLineCol { line, ..Default::default() };
    let innermost_first =
        proto::graph_debug_info::StackTrace { file_line_cols: vec![frame(3), frame(9)], frame_id: Vec::new() };
    let (files, traces) = (vec!["/train.py".into()], [("log@f".into(), innermost_first)].into());
    let root = scratch();
    let info = proto::GraphDebugInfo { files, traces, ..Default::default() };
    fs::write(root.path().join("model.debug"), prost::Message::encode_to_vec(&info)).unwrap();
    let out = Out::of(&root);
    assert_eq!(out.rows(Table::Stacks, "depth file_path line"), ["0|/train.py|9", "1|/train.py|3"]);
    assert_eq!(out.rows(Table::Ops, "graph_name op_name op_type user_line"), ["f|log|-|3"]);
}

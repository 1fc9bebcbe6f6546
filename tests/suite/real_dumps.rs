//! Dumps that TensorFlow wrote.

use std::collections::BTreeMap;

use tfdbg2parquet::{Options, Table};

use crate::support::*;

fn convert(case: &str) -> Out {
    Out::of(data("dumps").join(case))
}

#[test]
fn each_mode_fills_what_it_measures() {
    let columns = "op_name dtype shape element_count nan_count neg_inf_count pos_inf_count zero_count has_inf_or_nan";
    for (mode, want) in [
        ("no_tensor", "Reshape|-|-|-|-|-|-|-|-"),
        ("curt_health", "Reshape|-|-|-|-|-|-|-|true"),
        ("concise_health", "Reshape|-|-|21|3|1|2|-|true"),
        ("full_health", "Reshape|float32|-|21|3|1|2|5|true"),
        ("shape", "Reshape|float32|[3, 7]|21|-|-|-|-|-"),
        ("full_tensor", "Reshape|float32|[3, 7]|21|3|1|2|5|true"),
        ("three_slots", "-|-|-|-|-|-|-|-|true"),
    ] {
        let rows = convert(&format!("2.22.1/mode_{mode}")).rows(Table::Traces, columns);
        assert!(rows.contains(&want.into()), "{mode}: {rows:?}");
    }
}

#[test]
fn shape_mode_leaves_dropped_dimensions_null() {
    assert!(
        convert("2.22.1/mode_shape").rows(Table::Traces, "rank shape").contains(&"8|[, , 1, 1, 1, 1, 4, 5]".into())
    );
}

#[test]
fn values_without_slots_are_not_given_any() {
    let rows =
        convert("2.22.1/slots_unfiltered").rows(Table::ExecutionOutputs, "op_type position output_slot nan_count");
    assert_eq!(rows[..3], ["IdentityN|0|0|-", "IdentityN|1|1|1", "IdentityN|0|-|1"]);
}

#[test]
fn a_restarted_or_continued_file_index_finds_the_right_file() {
    for case in ["2.22.1/two_threads", "2.22.1/change_root"] {
        let out = convert(case);
        let rows = out.rows(Table::Executions, "op_type user_file user_line");
        assert!(rows.contains(&"Sqrt|/home/user/project/cases.py|136".into()), "{rows:?}");
        assert!(rows.contains(&"Square|/home/user/project/second_program.py|1".into()), "{rows:?}");
        assert!(!out.rows(Table::StackFrames, "file_path").contains(&"-".into()));
    }
}

#[test]
fn a_continued_index_without_its_start_gives_null_files_not_wrong_ones() {
    let (whole, later) = (convert("2.22.1/change_root"), convert("2.22.1/change_root/b"));
    let want = whole.rows(Table::StackFrames, "line function file_path");
    let got = later.rows(Table::StackFrames, "line function file_path");
    assert!(got.iter().all(|frame| frame.ends_with("|-") || want.contains(frame)));
    assert!(got.iter().any(|frame| frame.ends_with("second_program.py")));
}

#[test]
fn workers_traces_resolve_in_the_coordinators_graphs() {
    let out = convert("2.22.1/cluster_remote");
    assert_eq!(out.rows(Table::Runs, "file_set_count trace_count"), ["3|75"]);
    assert!(!out.rows(Table::Traces, "op_type").contains(&"-".into()));
}

#[test]
fn a_set_without_a_run_id_joins_the_run_that_its_traces_name() {
    let out = convert("2.2.3/saved_model");
    assert_eq!(out.rows(Table::Runs, "file_set_count"), ["2"]);
    assert_eq!(out.rows(Table::Traces, "op_type"), ["Placeholder", "Placeholder", "Sqrt"]);
}

#[test]
fn ops_of_one_name_are_told_apart_by_their_tensor_id() {
    assert_eq!(convert("2.2.3/op_names").rows(Table::Traces, "op_name op_type")[..2], ["x_1|Placeholder", "x_1|Abs"]);
}

#[test]
fn absence_is_explained() {
    for (case, kind) in
        [("killed_buffered", "no_executions"), ("jit_compile", "no_traces"), ("killed_op_lost", "missing_op")]
    {
        assert!(convert(&format!("2.22.1/{case}")).rows(Table::Problems, "kind").contains(&kind.into()), "{case}");
    }
    assert!(convert("2.22.1/control_flow").rows(Table::Problems, "kind").is_empty());
}

#[test]
fn dataset_ops_get_no_call() {
    let rows = convert("2.22.1/dataset_map").rows(Table::Traces, "graph_name call_id");
    let of_datasets: Vec<_> = rows.iter().filter(|row| row.starts_with("Dataset_")).collect();
    assert!(!of_datasets.is_empty() && of_datasets.iter().all(|row| row.ends_with("|-")));
}

#[test]
fn gradient_ops_know_their_forward_op() {
    let out = Out::of(data("sample/bad"));
    let (names, links) = (out.rows(Table::Ops, "op_name"), out.rows(Table::Ops, "forward_op_id"));
    let reciprocal = names.iter().position(|name| name == "gradient_tape/loss/Reciprocal").unwrap();
    assert_eq!(names[links[reciprocal].parse::<usize>().unwrap()], "loss/Log");
}

#[test]
fn rows_do_not_depend_on_threads_or_ranges() {
    // Which equal tensors share a stored value does depend on the ranges.
    let with = |threads, range_bytes| {
        let choose = |options: &mut Options| {
            (options.threads, options.range_bytes, options.no_values) = (Some(threads), range_bytes, true)
        };
        Out::with(data("dumps"), &options(choose)).everything()
    };
    assert_same(&with(7, Some(3001)), &with(1, None));
}

#[test]
fn batches_hold_the_same_rows_as_files() {
    let (input, options) = (data("dumps/2.22.1/change_root"), options(|options| options.range_bytes = Some(700)));
    let mut got: BTreeMap<Table, Vec<String>> = Table::ALL.iter().map(|&table| (table, Vec::new())).collect();
    let receive = |table: Table, batch: tfdbg2parquet::RecordBatch| {
        assert_eq!(batch.schema(), table.schema());
        got.entry(table).or_default().extend(as_text(&batch, ""));
        Ok(())
    };
    tfdbg2parquet::read_batches([&input], &options, receive).unwrap();
    assert_same(&got, &Out::with(input, &options).everything());
}

#[test]
fn no_source_leaves_no_line_of_code_anywhere() {
    let has_code = |out: Out| out.everything().values().flatten().any(|row| row.contains("tf.math.log"));
    assert!(has_code(Out::of(data("sample"))));
    assert!(!has_code(Out::with(data("sample"), &options(|options| options.no_source = true))));
}

#[test]
fn no_values_keeps_the_statistics() {
    let out = Out::with(data("dumps/2.22.1/mode_full_tensor"), &options(|options| options.no_values = true));
    assert!(out.rows(Table::TensorValues, "").is_empty());
    assert!(out.rows(Table::Traces, "op_name nan_count value_id").contains(&"Reshape|3|-".into()));
}

#[test]
fn user_code_moves_the_users_line_into_a_package() {
    let out = Out::with(data("sample/bad"), &options(|options| options.user_code = vec!["*/ops/math_grad.py".into()]));
    assert!(out.rows(Table::Ops, "op_type user_function").contains(&"Reciprocal|_LogGrad".into()));
}

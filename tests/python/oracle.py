"""Compares converted tables with what TensorFlow's DebugDataReader reads from the same dump."""

from collections import defaultdict

import numpy as np

COUNTS = ["neg_inf_count", "pos_inf_count", "nan_count", "negative_count", "zero_count", "positive_count"]


def summary_of(row, mode):
    """The summary vector that a row stands for, without the IDs and the dtype."""
    shape = (row["shape"] or []) + [0] * 6
    return {
        "CURT_HEALTH": [row["has_inf_or_nan"]],
        "CONCISE_HEALTH": [row["element_count"], *map(row.get, COUNTS[:3])],
        "FULL_HEALTH": [row["rank"], row["element_count"], *map(row.get, COUNTS)],
        "SHAPE": [row["rank"], row["element_count"], *shape[:6]],
    }[mode]


def assert_tensor(dataset, row, mode, vector, read_value):
    if mode == "FULL_TENSOR":
        want = read_value()
        np.testing.assert_array_equal(dataset.tensor(row["run_id"], row["value_id"]), want, strict=True)
        if want.dtype.kind == "f" and (finite := want[np.isfinite(want)].astype(float)).size:
            got = [row[f"value_{name}"] for name in ("min", "max", "mean", "std")]
            np.testing.assert_allclose(got, [finite.min(), finite.max(), finite.mean(), finite.std()], atol=1e-12)
            assert row["nan_count"] == np.isnan(want).sum()
    elif vector:
        got = summary_of(row, mode)
        assert got == list(vector[-len(got) :])
    else:
        assert (row["element_count"], row["has_inf_or_nan"]) == (None, None)


def assert_matches_reader(dataset, run, dump):
    from tensorflow.python.debug.lib.debug_events_reader import DebugDataReader

    def rows(table):
        return dataset.table(table, run).to_pylist()

    stacks = defaultdict(list)
    for row in rows("stacks"):
        stacks[row["stack_id"]].append((row["file_path"], row["line"], row["function"] or ""))
    ops = {row["op_id"]: row for row in rows("ops")}
    outputs = {(row["execution_index"], row["output_slot"]): row for row in rows("execution_outputs")}
    with DebugDataReader(str(dump)) as reader:
        reader.update()
        assert rows("runs")[0]["run_id"] == reader.tfdbg_run_id()
        for row, place in zip(rows("source_files"), reader.source_file_list(), strict=True):
            assert ((row["host_name"], row["file_path"]), row["lines"]) == (place, reader.source_lines(*place))
        for row, digest in zip(rows("traces"), reader.graph_execution_traces(digest=True), strict=True):
            trace = reader.read_graph_execution_trace(digest)
            op = reader.graph_by_id(trace.graph_id).get_op_creation_digest(trace.op_name)
            assert abs(row["time"].timestamp() - trace.wall_time) < 2e-6
            for name in ("graph_id", "op_name", "op_type", "output_slot", "device_name"):
                assert row[name] == getattr(trace, name)
            assert ops[row["op_id"]]["input_names"] == list(op.input_names or [])
            assert stacks[row["stack_id"]] == list(reader.read_graph_op_creation_stack_trace(op)[1])
            value = lambda: reader.graph_execution_trace_to_tensor_value(digest)  # noqa: B023, E731
            assert_tensor(dataset, row, row["mode"], trace.debug_tensor_value, value)
        for row, digest in zip(rows("executions"), reader.executions(digest=True), strict=True):
            execution = reader.read_execution(digest)
            assert (row["op_type"], row["input_tensor_ids"]) == (
                execution.op_type,
                list(execution.input_tensor_ids or []),
            )
            assert stacks[row["stack_id"]] == list(reader.read_execution_stack_trace(execution)[1])
            if execution.num_outputs == 1 and (output := outputs[row["execution_index"], 0])["element_count"]:
                vector = (execution.debug_tensor_values or [None])[0]
                value = lambda: reader.execution_to_tensor_values(digest)[0]  # noqa: B023, E731
                assert_tensor(dataset, output, row["mode"], vector, value)

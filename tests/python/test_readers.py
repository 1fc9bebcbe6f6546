"""The output opens in real readers, with their default options."""

import math
import shutil
import subprocess

import duckdb
import pandas as pd
import polars as pl
import pytest
import tfdbg2parquet
from support import DATA, ROOT, TABLES

RUN_IDS = ["00123456", "12e45678", "0b101010"]
READERS = {
    "duckdb": lambda path: duckdb.sql("from read_parquet($1)", params=[f"{path}/*/*.parquet"]).df(),
    "pandas": pd.read_parquet,
    "polars": lambda path: pl.read_parquet(path).to_pandas(),
}


@pytest.fixture(scope="module")
def synthetic(tmp_path_factory):
    """A dump from the crate's own writer for each run ID."""
    root = tmp_path_factory.mktemp("synthetic")
    for run_id in RUN_IDS:
        command = ["cargo", "run", "--quiet", "--example", "write_dump", root / run_id, run_id, "5"]
        subprocess.run(command, cwd=ROOT, check=True)
    return root


@pytest.mark.parametrize("reader", READERS)
@pytest.mark.parametrize("run_id", RUN_IDS)
def test_run_ids_stay_strings_and_empty_tables_open(synthetic, tmp_path, reader, run_id):
    dataset = tfdbg2parquet.convert(synthetic / run_id, tmp_path)
    counts = dataset.summary["runs"][0]["rows"]
    assert counts["problems"] == 0
    for table in TABLES:
        assert list(READERS[reader](tmp_path / table)["run_id"]) == [run_id] * counts[table]


def test_tensorflow_reads_what_the_writer_wrote(synthetic):
    from tensorflow.python.debug.lib.debug_events_reader import DebugDataReader

    with DebugDataReader(str(synthetic / RUN_IDS[0])) as reader:
        reader.update()
        traces = reader.graph_execution_traces(digest=True)
        assert reader.tfdbg_run_id() == RUN_IDS[0]
        assert [trace.op_type for trace in traces] == ["Log"] * 5
        assert list(reader.graph_execution_trace_to_tensor_value(traces[3])) == [3.0, -math.inf]
        assert reader.read_execution_stack_trace(reader.executions()[0])[1] == [("/train.py", 1, "step")]
        assert reader.device_name_map() == {1: "/device:CPU:0"}


def test_filters_find_rows_with_nan(tmp_path):
    tfdbg2parquet.convert(DATA / "dumps/2.22.1/mode_full_tensor", tmp_path)
    everything = pd.read_parquet(tmp_path / "traces")
    for column, bound in [("nan_count", 0), ("value_max", 1.0)]:
        want = int((everything[column] > bound).sum())
        by_duckdb = duckdb.sql(f"select count(*) from '{tmp_path}/traces/*/*.parquet' where {column} > {bound}")
        by_pandas = pd.read_parquet(tmp_path / "traces", filters=[(column, ">", bound)])
        by_polars = pl.scan_parquet(tmp_path / "traces").filter(pl.col(column) > bound).collect()
        assert want > 0
        assert (by_duckdb.fetchall()[0][0], len(by_pandas), len(by_polars)) == (want, want, want)


def test_views_work_from_a_moved_directory(sample, tmp_path, monkeypatch):
    monkeypatch.chdir(shutil.copytree(sample.path, tmp_path / "run_id=7"))
    connection = duckdb.connect().execute((tmp_path / "run_id=7/views.sql").read_text())
    query = "select min(call), typeof(any_value(run_id)) from traces where nan_count > 0"
    assert connection.sql(query).fetchall()[0] == (12, "VARCHAR")

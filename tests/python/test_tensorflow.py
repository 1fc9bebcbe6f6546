"""Dumps that the installed TensorFlow writes now."""

import signal
import subprocess
import sys

import duckdb
import numpy as np
import pytest
import tfdbg2parquet
from oracle import assert_matches_reader
from programs import recorded
from support import COMMAND, PROGRAMS, assert_same_tables, run_program, wait_for


def record(factory, what):
    root = factory.mktemp(what)
    run_program("recorded.py", what, root / "dumps")
    return root / "dumps", tfdbg2parquet.convert(root / "dumps", root / "out")


@pytest.fixture(scope="module")
def modes(tmp_path_factory):
    return record(tmp_path_factory, "modes")


@pytest.fixture(scope="module")
def calls(tmp_path_factory):
    return record(tmp_path_factory, "calls")[1]


@pytest.mark.parametrize("mode", recorded.MODES)
def test_tables_match_tensorflows_reader(modes, mode):
    dumps, dataset = modes
    assert dataset.table("traces", mode).num_rows > 10
    assert_matches_reader(dataset, mode, dumps / mode)


def test_two_runs_of_one_program_are_identical(modes):
    result = modes[1].diff("FULL_TENSOR", "again")
    assert (result.identical, result.first, result.values_compared) == (True, None, True)


def test_every_dtype_comes_back_as_its_array(tmp_path_factory):
    _, dataset = record(tmp_path_factory, "dtypes")
    for table in ("traces", "execution_outputs"):
        values = {row["dtype"]: dataset.tensor(None, row["value_id"]) for row in dataset.table(table).to_pylist()}
        assert values["string"].tolist() == [[b"a\0", b""], [b"\xff", b"b"]]
        for dtype in recorded.DTYPES:
            np.testing.assert_array_equal(values[dtype], recorded.example_of(dtype), strict=True)


@pytest.mark.parametrize("variant", recorded.CALLS)
def test_a_call_marked_ok_holds_its_own_traces_only(calls, variant):
    query = """select call, list(distinct element_count - 100) from traces join runs using (run_id)
        where label = $1 and element_count >= 100 and call is not null group by 1 order by 1"""
    sure = calls.sql(query, [variant]).fetchall()
    assert all(len(steps) == 1 for _, steps in sure)
    lines = "select distinct user_code from executions join runs using (run_id) where label = $1 and op_type like '__%'"
    assert "step(x)" in {(code or "").strip() for (code,) in calls.sql(lines, [variant]).fetchall()}
    if variant == "errors":
        assert [step for _, (step,) in sure] == [step for step in range(60) if step % 10 not in (5, 6)]
    elif variant != "threads":
        assert sure == [(call, [call]) for call in range(60)]


def test_a_live_job_can_be_queried_and_ends_as_one_conversion(tmp_path):
    dump, out = tmp_path / "not yet there", tmp_path / "out"
    follower = subprocess.Popen([*COMMAND, "convert", dump, "-o", out, "--follow"])
    watcher = subprocess.Popen([*COMMAND, "convert", dump, "-o", tmp_path / "other", "--follow", "--until-nan"])
    job = subprocess.Popen([sys.executable, PROGRAMS / "recorded.py", "live", dump, "5"])
    try:
        wait_for(lambda: list(out.glob("traces/*/*.parquet")))
        sizes = set()
        while job.poll() is None:
            query = f"select count(*), count(distinct trace_index) from '{out}/traces/*/*.parquet'"
            rows, distinct = duckdb.connect().sql(query).fetchall()[0]
            assert rows == distinct
            sizes.add(rows)
        assert len(sizes) > 1
        assert watcher.wait(120) == 4
        follower.send_signal(signal.SIGTERM)
        assert follower.wait(120) == 0
    finally:
        for process in (follower, watcher, job):
            process.kill()
    assert_same_tables(tfdbg2parquet.open(out), tfdbg2parquet.convert(dump, tmp_path / "once"))
    assert_matches_reader(tfdbg2parquet.open(out), None, dump)

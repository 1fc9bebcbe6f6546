"""tfdbg v1, gRPC, GraphDebugInfo and HLO, against their real producers."""

import contextlib
import random
import shutil
import signal
import subprocess

import grpc
import numpy as np
import pytest
import tfdbg2parquet
from programs.producers import BIG, FEED
from support import COMMAND, line_of, run_program, wait_for


@pytest.fixture(scope="module")
def produce(tmp_path_factory):
    root = tmp_path_factory.mktemp("inputs")

    def directory_of(form):
        if not (root / form).exists():
            (root / form).mkdir()
            run_program("producers.py", form, root / form)
        return root / form

    return directory_of


@contextlib.contextmanager
def listener(out, *options):
    command = [*COMMAND, "listen", "-o", out, "--bind", "127.0.0.1:0", *options]
    with subprocess.Popen(command, stderr=subprocess.PIPE, text=True) as process:
        try:
            yield process, process.stderr.readline().split("grpc://")[1].strip()
        finally:
            process.kill()


def stop(process):
    process.send_signal(signal.SIGINT)
    assert process.wait(120) == 0


def assert_holds_the_session(dataset, kind):
    def values(op_name):
        query = "select call, value_id from traces where op_name = $1 and mode = 'FULL_TENSOR' order by call"
        rows = dataset.sql(query, [op_name]).fetchall()
        assert [call for call, _ in rows] == [0, 1]
        return [dataset.tensor(None, value_id) for _, value_id in rows]

    assert [(run["kind"], run["problem_count"]) for run in dataset.runs().runs] == [(kind, 0)]
    with np.errstate(all="ignore"):
        np.testing.assert_allclose(values("shifted"), [np.log(x) + x for x in (FEED + 2, FEED)], rtol=1e-6)
    np.testing.assert_array_equal(values("big")[1], np.arange(1, BIG + 1))
    cause = dataset.nan().runs[0]["cause"]
    assert (cause["op_name"], cause["op_type"], cause["call"]) == ("layer/log", "Log", 1)
    return cause


@pytest.mark.parametrize("form", ["v1", "shared_v1"])
def test_v1_directories(produce, tmp_path, form):
    dataset = tfdbg2parquet.convert(produce(form), tmp_path / "out")
    assert_holds_the_session(dataset, "tfdbg1")
    counts = dataset.sql("select mode, nan_count from traces where op_name = 'layer/log' and call = 1").fetchall()
    assert dict(counts) == dict.fromkeys(["FULL_TENSOR", "NUMERIC_SUMMARY", "NAN_COUNT"][: 3 if form == "v1" else 1], 1)
    moved = tfdbg2parquet.convert(shutil.copytree(produce(form), tmp_path / "moved"), tmp_path / "out")
    assert len(moved.runs().runs) == 1


def test_a_v1_directory_that_lost_a_run_is_refused(produce, tmp_path):
    copy = shutil.copytree(produce("v1"), tmp_path / "in")
    last = max(copy.iterdir())
    assert tfdbg2parquet.convert(next(last.glob("_tfdbg_core*")), tmp_path / "one").table("calls").num_rows == 1
    tfdbg2parquet.convert(copy, tmp_path / "out")
    shutil.rmtree(last)
    with pytest.raises(tfdbg2parquet.ConflictError):
        tfdbg2parquet.convert(copy, tmp_path / "out")


@pytest.mark.parametrize("client", ["grpc", "gated"])
def test_the_listener_serves_tensorflows_clients(tmp_path, client):
    with listener(tmp_path) as (process, address):
        run_program("producers.py", client, address)
        wait_for(lambda: [run["call_count"] for run in tfdbg2parquet.open(tmp_path).runs().runs] == [2])
        stop(process)
    dataset = tfdbg2parquet.open(tmp_path)
    cause = assert_holds_the_session(dataset, "grpc")
    assert cause["user_line"] == line_of("producers.py", "# in a session")
    assert "tf.math.log" in dataset.stack("layer/log").ops[0]["traceback"][-1]["code"]
    if client == "grpc":
        eager = dataset.sql("select user_line from executions where op_type = 'EagerCallSite'").fetchall()
        assert eager == [(line_of("producers.py", "# an eager call"),)]
    assert not list(tmp_path.glob(".spool/*"))


def test_what_was_acknowledged_survives_a_kill(tmp_path):
    with listener(tmp_path, "--no-values") as (_, address):
        run_program("producers.py", "gated", address)
    with listener(tmp_path) as (process, _):
        wait_for(lambda: len(tfdbg2parquet.open(tmp_path).runs().runs) == 2)
        stop(process)
    dataset = tfdbg2parquet.open(tmp_path)
    assert dataset.nan().runs[0]["cause"]["op_name"] == "layer/log"
    assert dataset.sql("select count(*), count(call_key) from executions").fetchall()[0] == (3, 0)
    assert dataset.table("tensor_values").num_rows == 0


def test_the_listener_answers_what_it_cannot_parse(tmp_path):
    graph_without_header, metadata_without_json = b"\x22\x03abc", b"\x32\x03\x12\x01{"
    with listener(tmp_path) as (process, address):
        with grpc.insecure_channel(address, [("grpc.enable_http_proxy", 0)]) as channel:
            send = channel.stream_stream("/tensorflow.EventListener/SendEvents")
            assert len(list(send(iter([graph_without_header, b"", metadata_without_json]), timeout=60))) == 2
        stop(process)
    assert tfdbg2parquet.open(tmp_path).table("problems")["kind"].to_pylist() == ["bad_input"] * 3


@pytest.mark.parametrize(
    ("form", "kind", "op_type"),
    [
        ("saved_model", "saved_model", "Log"),
        ("meta_graph", "saved_model", "Log"),
        ("hlo", "hlo", "log"),
        ("hlo_gzip", "hlo", "log"),
    ],
)
def test_stacks_are_outermost_first(produce, tmp_path, form, kind, op_type):
    dataset = tfdbg2parquet.convert(produce(form), tmp_path)
    assert [(run["kind"], run["problem_count"]) for run in dataset.runs().runs] == [(kind, 0)]
    op_name, stack_id = dataset.sql("select op_name, stack_id from ops where op_type = $1", [op_type]).fetchall()[0]
    lines = [frame["line"] for frame in dataset.stack(op_name).ops[0]["traceback"]]
    assert lines[-2:] == [line_of("producers.py", f"# the {which} frame") for which in ("outer", "inner")]
    depths = dataset.sql("select list(depth) from stacks where stack_id = $1", [stack_id]).fetchall()[0][0]
    assert depths == list(range(len(depths)))


def test_a_fusion_leads_to_the_lines_that_it_fused(produce, tmp_path):
    query = """select list(distinct fused.user_line) from ops fusion join ops fused
        on list_contains(fusion.called_graph_ids, fused.graph_id) where fusion.op_type = 'fusion'"""
    (lines,) = tfdbg2parquet.convert(produce("hlo"), tmp_path).sql(query).fetchall()[0]
    assert line_of("producers.py", "# the inner frame") in lines


@pytest.mark.filterwarnings("ignore::UserWarning")
@pytest.mark.parametrize("form", ["v1", "saved_model", "hlo", "hlo_gzip"])
def test_damage_becomes_a_problem_row(produce, tmp_path, form):
    chance, severities = random.Random(1), set()
    for attempt in range(8):
        copy = shutil.copytree(produce(form), tmp_path / f"in{attempt}")
        for file in (path for path in sorted(copy.rglob("*")) if path.is_file() and path.stat().st_size):
            content = bytearray(file.read_bytes())
            content[chance.randrange(len(content))] ^= 1 << chance.randrange(8)
            file.write_bytes(content[: len(content) // 2] if attempt == 0 else content)
        severities |= set(
            tfdbg2parquet.convert(copy, tmp_path / f"out{attempt}").table("problems")["severity"].to_pylist()
        )
    assert "error" in severities

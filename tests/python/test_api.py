"""The Python interface."""

import os
import pickle
import signal
import subprocess
import sys
import threading

import pyarrow.compute as pc
import pytest
import tfdbg2parquet
from support import DATA


def test_table_takes_a_run_columns_and_a_filter(sample):
    for wanted in (pc.field("neg_inf_count") > 1, [("neg_inf_count", ">", 1)]):
        table = sample.table("traces", run="bad", columns=["op_name"], filter=wanted)
        assert table.column_names == ["op_name"]
        assert "loss/Log" in table["op_name"].to_pylist()
        assert 0 < table.num_rows < 100


def test_results_are_data_text_html_and_frames(sample):
    result = sample.nan("bad", limit=1, reverse=True)
    assert [frame["function"] for frame in result["runs"][0]["cause"]["traceback"]] == ["cross_entropy"]
    assert "in call 12 of train_step" in repr(result)
    assert "&quot;loss/Log&quot;" in result._repr_html_()
    assert list(result.to_pandas()["cause.op_type"]) == ["Log"]
    assert sample.diff("good", "bad").to_pandas()["kind"][0] == "structure"
    assert list(sample.to_pandas()["label"]) == ["good", "bad"]
    assert pickle.loads(pickle.dumps(result)) == result
    assert repr(pickle.loads(pickle.dumps(sample))) == repr(sample)


def test_errors_are_specific(sample, tmp_path):
    for error, action in [
        (FileNotFoundError, lambda: tfdbg2parquet.convert(tmp_path / "absent", tmp_path / "out")),
        (tfdbg2parquet.NoDumpError, lambda: tfdbg2parquet.convert(tmp_path, tmp_path / "out")),
        (tfdbg2parquet.BadOutputError, lambda: tfdbg2parquet.open(tmp_path)),
        (tfdbg2parquet.ConflictError, lambda: tfdbg2parquet.convert(DATA / "sample", sample.path, no_source=True)),
        (ValueError, lambda: tfdbg2parquet.convert(DATA / "sample", tmp_path / "out", user_code="[")),
        (tfdbg2parquet.NotFoundError, lambda: sample.table("tracez")),
        (tfdbg2parquet.NotFoundError, lambda: sample.nan("ugly")),
        (tfdbg2parquet.NotFoundError, lambda: sample.tensor("bad", 1)),
        (TypeError, lambda: sample.nan(limits=1)),
    ]:
        with pytest.raises(error):
            action()


def test_damage_warns_or_raises(tmp_path):
    for file in (DATA / "sample/bad").iterdir():
        (tmp_path / file.name).write_bytes(file.read_bytes().replace(b"loss/Log", b"loss/Lug", 1))
    with pytest.warns(match="checksum"):
        tfdbg2parquet.convert(tmp_path, tmp_path / "out")
    with pytest.raises(tfdbg2parquet.DamageError):
        tfdbg2parquet.convert(tmp_path, tmp_path / "out", strict=True)


def test_a_missing_extra_says_what_to_install(sample, monkeypatch):
    monkeypatch.setitem(sys.modules, "duckdb", None)
    with pytest.raises(ImportError, match="pip install duckdb"):
        tfdbg2parquet.open(sample.path).sql("select 1")


def test_other_threads_run_and_ctrl_c_stops(tmp_path):
    def interrupt_once_converted():
        while not list(tmp_path.glob("runs/*/*")):
            pass
        os.kill(os.getpid(), signal.SIGINT)

    # A shell starts a background job with this signal ignored.
    signal.signal(signal.SIGINT, signal.default_int_handler)
    threading.Thread(target=interrupt_once_converted, daemon=True).start()
    with pytest.raises(KeyboardInterrupt):
        tfdbg2parquet.convert(DATA / "sample", tmp_path, follow=True)
    assert len(tfdbg2parquet.open(tmp_path).runs().runs) == 2


def test_converting_imports_nothing_heavy(tmp_path):
    script = "import sys, tfdbg2parquet as t; t.convert(*sys.argv[1:]).nan(); print(*sys.modules)"
    modules = subprocess.check_output([sys.executable, "-c", script, DATA / "sample", tmp_path], text=True).split()
    assert not {"tensorflow", "pandas", "duckdb", "pyarrow"} & set(modules)

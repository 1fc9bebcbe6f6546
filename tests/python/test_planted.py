"""`nan` on programs whose fault is known."""

import pytest
import tfdbg2parquet
from programs.planted import PROGRAMS
from support import run_program


@pytest.fixture(scope="module")
def dataset(tmp_path_factory):
    root = tmp_path_factory.mktemp("planted")
    run_program("planted.py", root / "dumps")
    with pytest.warns(match="circular buffer|no traces"):
        return tfdbg2parquet.convert(root / "dumps", root / "out")


@pytest.mark.parametrize("name", PROGRAMS)
def test_the_diagnosis_is_right(dataset, name):
    truth, result = PROGRAMS[name][2], dataset.nan(name)
    (finding,) = result.runs
    cause = finding["cause"] or {}
    assert (finding["verdict"], cause.get("op_type"), cause.get("call")) == (truth.verdict, truth.op_type, truth.call)
    if truth.line:
        assert cause["forward_line" if truth.is_gradient else "user_line"] == truth.line
    assert (finding["advice"] is not None) == (truth.verdict == "unknown")

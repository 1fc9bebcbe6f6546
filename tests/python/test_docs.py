"""The examples in the README and the docs run."""

import re
import shlex
import subprocess

import pytest
import tfdbg2parquet
from support import COMMAND, DATA, ROOT


def blocks(page, language):
    return re.findall(rf"^```{language}\n(.*?)^```", (ROOT / page).read_text(), re.DOTALL | re.MULTILINE)


@pytest.fixture(scope="module")
def dataset(tmp_path_factory):
    cases = ["mode_full_tensor", "cluster_remote", "two_threads", "control_flow", "slots_unfiltered"]
    inputs = [DATA / "sample", *(DATA / "dumps/2.22.1" / case for case in cases), DATA / "hlo"]
    with pytest.warns(match="ends inside a record"):
        return tfdbg2parquet.convert(inputs, tmp_path_factory.mktemp("out"))


@pytest.mark.parametrize("query", blocks("docs/queries.md", "sql"), ids=lambda query: query.splitlines()[0][3:40])
def test_each_query_of_the_cookbook_finds_rows(dataset, query):
    assert dataset.sql(query).df().shape[0] > 0


@pytest.fixture
def checkout(tmp_path, monkeypatch):
    (tmp_path / "data").symlink_to(DATA)
    monkeypatch.chdir(tmp_path)


@pytest.mark.usefixtures("checkout")
def test_the_readme_shows_real_output():
    commands = re.findall(r"^\$ (.*)\n((?:[^$].*\n|\n)*)", "".join(blocks("README.md", "console")), re.MULTILINE)
    assert len(commands) >= 2
    for command, shown in commands:
        words = shlex.split(re.sub(r"^(cargo run --release --|tfdbg2parquet)", "", command))
        printed = subprocess.check_output([*COMMAND, *words], text=True).splitlines()
        assert [line for line in shown.splitlines() if line not in printed and line.strip() not in ("", "...")] == []


@pytest.mark.usefixtures("checkout")
def test_the_python_examples_run():
    scope = {}
    exec(blocks("docs/python.md", "python")[0], scope)
    assert scope["finding"]["cause"]["op_type"] == "Log"

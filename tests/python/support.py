import os
import socket
import subprocess
import sys
import time
from pathlib import Path

ROOT = Path(__file__).parents[2]
DATA = ROOT / "data"
PROGRAMS = Path(__file__).parent / "programs"
COMMAND = [sys.executable, "-m", "tfdbg2parquet"]
TABLES = sorted(path.name for path in (DATA / "format-1").iterdir() if path.is_dir() and path.name[0] != ".")


def run_program(name, *arguments):
    """Run a program in a process of its own, because the debugger's state is global."""
    environment = os.environ | {"TF_CPP_MIN_LOG_LEVEL": "3", "CUDA_VISIBLE_DEVICES": ""}
    command = [sys.executable, PROGRAMS / name, *map(str, arguments)]
    done = subprocess.run(command, env=environment, capture_output=True, text=True, timeout=900)
    assert done.returncode == 0, done.stderr
    return done.stdout


def line_of(name, text):
    (number,) = (at for at, line in enumerate((PROGRAMS / name).read_text().splitlines(), 1) if text in line)
    return number


def wait_for(condition, seconds=120):
    deadline = time.monotonic() + seconds
    while not (outcome := condition()):
        assert time.monotonic() < deadline, "timed out"
        time.sleep(0.05)
    return outcome


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as server:
        return server.getsockname()[1]


def assert_same_tables(got, want, skip=()):
    for name in set(TABLES) - set(skip):
        assert got.table(name).equals(want.table(name)), name

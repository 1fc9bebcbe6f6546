"""Time the converter beside cksum and two Python peers, and print a Markdown table.

    python benches/compare.py [--workloads DIR] [--no-peers]

Run it in the environment that tests/run makes. The workloads (1.5 GB, about four minutes) are made once and reused.
"""

import argparse
import os
import shutil
import statistics
import subprocess
import sys
import tempfile
import time
from dataclasses import dataclass
from pathlib import Path

from workloads import WORKLOADS

HERE = Path(__file__).parent
ROUNDS = 11


@dataclass
class Measurement:
    seconds: float
    mebibytes: float
    output_bytes: int
    printed: str


def size_of(directory: Path) -> int:
    return sum(path.stat().st_size for path in directory.rglob("*") if path.is_file())


def measure(command: list[str | Path], out: Path) -> Measurement:
    shutil.rmtree(out, ignore_errors=True)
    with tempfile.TemporaryFile("w+") as printed:
        start = time.perf_counter()
        process = subprocess.Popen(command, stdout=printed, stderr=subprocess.DEVNULL)
        _, status, usage = os.wait4(process.pid, 0)
        seconds = time.perf_counter() - start
        if status:
            sys.exit(f"failed: {command}")
        printed.seek(0)
        return Measurement(seconds, usage.ru_maxrss / 1024, size_of(out), printed.read())


def rows_of(dump: Path, program: Path, out: Path, with_peers: bool) -> list[str]:
    commands: dict[str, list[str | Path]] = {
        "cksum": ["cksum", *sorted(dump.iterdir())],
        "tfdbg2parquet": [program, "convert", dump, "-o", out],
    }
    # The two alternate, so that a noisy spell hits both. The first round warms the cache.
    rounds = [{name: measure(command, out) for name, command in commands.items()} for _ in range(ROUNDS + 1)][1:]
    results = {name: sorted((one[name] for one in rounds), key=lambda m: m.seconds)[ROUNDS // 2] for name in commands}
    for name, peer in {"DebugDataReader": "reader", "tuned script": "script"}.items() if with_peers else []:
        results[name] = measure([sys.executable, HERE / "peers.py", peer, dump, out], out)
        results[name].seconds = float(results[name].printed)
    floor = statistics.median(one["cksum"].seconds for one in rounds)
    return [
        f"| {dump.name}, {size_of(dump) / 1e6:.0f} MB | {name} | {m.seconds:.3f} | {m.seconds / floor:.1f} "
        + ("| | |" if name == "cksum" else f"| {m.mebibytes:.0f} | {m.output_bytes / 1e6:.1f} |")
        for name, m in results.items()
    ]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--workloads", type=Path, default=HERE.parent / "target/workloads")
    parser.add_argument("--no-peers", action="store_true")
    args = parser.parse_args()
    subprocess.run(["cargo", "build", "--release", "--quiet"], cwd=HERE.parent, check=True)
    for name in WORKLOADS:
        if not (args.workloads / name).exists():
            # A dump that was interrupted must not be reused.
            shutil.rmtree(args.workloads / "partial", ignore_errors=True)
            subprocess.run([sys.executable, HERE / "workloads.py", args.workloads / "partial", name], check=True)
            (args.workloads / "partial" / name).rename(args.workloads / name)
    print("| Workload | Tool | Seconds | Times cksum | Peak MiB | Output MB |\n|---|---|--:|--:|--:|--:|")
    program = HERE.parent / "target/release/tfdbg2parquet"
    with tempfile.TemporaryDirectory(dir="/dev/shm") as scratch:
        for name in WORKLOADS:
            print(
                *rows_of(args.workloads / name, program, Path(scratch, "out"), not args.no_peers), sep="\n", flush=True
            )


if __name__ == "__main__":
    main()

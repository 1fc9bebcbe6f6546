"""Converting, in this process or on an executor."""

from __future__ import annotations

import json
import os
import sys
import warnings
from collections.abc import Iterable
from typing import TYPE_CHECKING, Any

from . import _native
from .dataset import Dataset, PathArg, locate
from .errors import DamageError, InvalidOptionError, of_kind

if TYPE_CHECKING:
    from concurrent.futures import Executor

Summary = dict[str, list[Any]]


class _Bar:
    """A line that is redrawn in place, which terminals and notebooks both show."""

    def __init__(self, is_wanted: bool | None) -> None:
        is_watched = "ipykernel" in sys.modules or (sys.stderr is not None and sys.stderr.isatty())
        self._is_wanted = is_watched if is_wanted is None else is_wanted
        self._line = ""

    def show(self, done: int, total: int) -> None:
        if self._is_wanted and total:
            self._draw(f"converting [{'#' * (30 * done // total):<30}] {100 * done // total}%")

    def clear(self) -> None:
        self._draw("")

    def _draw(self, line: str) -> None:
        if line != self._line:
            print(f"\r{line:<{len(self._line)}}", end="" if line else "\r", file=sys.stderr, flush=True)
            self._line = line


def convert(
    inputs: PathArg | Iterable[PathArg],
    out: PathArg,
    *,
    label: str | None = None,
    user_code: str | Iterable[str] = (),
    no_values: bool = False,
    no_source: bool = False,
    strict: bool = False,
    replace: bool = False,
    follow: bool = False,
    until_nan: bool = False,
    threads: int | None = None,
    progress: bool | None = None,
    executor: Executor | None = None,
) -> Dataset:
    """Convert every dump under `inputs` into `out`, and open it. The options are those of the command.

    With an `executor`, each run is a task; its workers must see the same paths. A run that fails raises once the
    others are done, and damage that was skipped gives a warning. `progress` defaults to on in a terminal or notebook.
    """
    if (follow and executor) or (until_nan and not follow):
        raise InvalidOptionError("until_nan needs follow, and follow cannot use an executor")
    paths = [locate(path) for path in ([inputs] if isinstance(inputs, str | os.PathLike) else inputs)]
    settings = {
        "label": label,
        "user_code": [user_code] if isinstance(user_code, str) else list(user_code),
        "no_values": no_values,
        "no_source": no_source,
        "replace": replace,
        "follow": follow,
        "until_nan": until_nan,
        "threads": threads,
        "only_run": None,
    }
    bar = _Bar(progress)
    try:
        if executor is None:
            summary = _convert_here(paths, locate(out), settings, bar)
        else:
            summary = _convert_on(executor, paths, locate(out), settings, bar)
    finally:
        bar.clear()
    _check(summary, strict)
    return Dataset(out, summary)


def _convert_here(paths: list[str], out: str, settings: dict[str, Any], bar: _Bar | None = None) -> Summary:
    summary: Summary = json.loads(_native.convert(paths, out, settings, (bar or _Bar(False)).show))
    return summary


def _convert_on(executor: Executor, paths: list[str], out: str, settings: dict[str, Any], bar: _Bar) -> Summary:
    plan: tuple[dict[str, list[str]], Summary] = json.loads(_native.share_out(paths, out))
    shares, summary = plan
    tasks = [executor.submit(_convert_here, own, out, settings | {"only_run": run}) for run, own in shares.items()]
    try:
        for done, task in enumerate(tasks):
            bar.show(done, len(tasks))
            for key, items in task.result().items():
                summary[key] += items
    except KeyboardInterrupt:
        for task in tasks:
            task.cancel()
        raise
    return summary


def _check(summary: Summary, strict: bool) -> None:
    if failures := summary["failures"]:
        raise of_kind(failures[0]["error_kind"], "; ".join(f"run {f['run']!r}: {f['error']!r}" for f in failures))
    problems = [problem for run in summary["runs"] for problem in run["problems"] if problem["severity"] != "info"]
    problems.sort(key=lambda problem: problem["severity"] != "error")
    lines = [f"{problem['path']!r}: {problem['message']!r}" for problem in problems]
    if strict and problems and problems[0]["severity"] == "error":
        raise DamageError(lines[0])
    if lines := lines + [repr(line) for line in summary["passed_over"]]:
        more = f" ({len(lines) - 1} more are in Dataset.summary)" if len(lines) > 1 else ""
        warnings.warn(lines[0] + more, stacklevel=3)

"""A converted output. pyarrow, DuckDB and NumPy are imported when they are first needed."""

from __future__ import annotations

import os
from collections.abc import Callable, Sequence
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any, TypedDict

from . import _native
from .errors import InvalidOptionError, require
from .results import Result

if TYPE_CHECKING:
    import duckdb
    import numpy as np
    import pandas as pd
    import pyarrow as pa
    from typing_extensions import Unpack

PathArg = str | os.PathLike[str]


class Frames(TypedDict, total=False):
    """Which frames a traceback shows. These are the command's options of the same names."""

    all_frames: bool
    hide: Sequence[str]
    map: Sequence[str]
    reverse: bool
    limit: int


def _frames(chosen: Frames) -> dict[str, object]:
    if unknown := chosen.keys() - Frames.__annotations__.keys():
        raise TypeError(f"unexpected keyword argument {min(unknown)!r}")
    return {"all_frames": False, "hide": (), "map": (), "reverse": False, "limit": 0, **chosen}


def locate(path: PathArg) -> str:
    """Make a path hold after a change of directory, and in another process."""
    text = os.fspath(path)
    return text if "://" in text else str(Path(text).expanduser().absolute())


class _Stream:
    """Gives Arrow data to any library that speaks the PyCapsule interface."""

    def __init__(self, start: Callable[[], object]) -> None:
        self._start = start

    def __arrow_c_stream__(self, requested_schema: object = None) -> object:
        return self._start()

    def reader(self) -> pa.RecordBatchReader:
        return require("pyarrow").RecordBatchReader.from_stream(self)


class Dataset:
    """The tables under one directory or URL. A `run` is an ID, a label, or the start of an ID."""

    def __init__(self, path: PathArg, summary: dict[str, Any] | None = None) -> None:
        self.path = locate(path)
        #: What the conversion that returned this did, as `convert --json` prints it.
        self.summary = summary
        self._native = _native.Dataset(self.path)
        self._connection: duckdb.DuckDBPyConnection | None = None

    def __reduce__(self) -> tuple[type[Dataset], tuple[str, dict[str, Any] | None]]:
        return Dataset, (self.path, self.summary)

    def runs(self) -> Result:
        """List the runs."""
        document, text = self._native.runs()
        return Result((f'{{"runs": {document}}}', text), "runs")

    def table(
        self, name: str, run: str | None = None, *, columns: Sequence[str] | None = None, filter: Any = None
    ) -> pa.Table:
        """Read a table. `filter` is a pyarrow expression, or a list such as `[("nan_count", ">", 0)]`."""
        datasets = require("pyarrow.dataset")
        reader = _Stream(partial(self._native.stream, name, run)).reader()
        if isinstance(filter, list):
            filter = require("pyarrow.parquet").filters_to_expression(filter)
        choice = {"columns": None if columns is None else list(columns), "filter": filter}
        if self._native.is_local:
            return datasets.dataset(self._native.files(name, run), schema=reader.schema).to_table(**choice)
        return datasets.Scanner.from_batches(reader, **choice).to_table()

    def sql(self, query: str, params: object = None) -> duckdb.DuckDBPyRelation:
        """Run a DuckDB query over the views of `views.sql`. Pass values in `params`, not in the text."""
        if self._connection is None:
            connection = require("duckdb").connect()
            if not self._native.is_local:
                for name in self._native.table_names():
                    connection.register(f"remote_{name}", _Stream(partial(self._native.stream, name, None)))
            self._connection = connection.execute(self._native.views())
        return self._connection.sql(query, params=params)

    def nan(self, run: str | None = None, **frames: Unpack[Frames]) -> Result:
        """Name where the harmful NaN or infinity of one run, or of each, began."""
        return Result(self._native.nan(run, _frames(frames)), "runs")

    def diff(self, run_a: str, run_b: str, *, atol: float = 0.0, rtol: float = 0.0) -> Result:
        """Name where two runs first part. The tolerances apply to `FULL_TENSOR` values, as in `numpy.isclose`."""
        return Result(self._native.diff(run_a, run_b, atol, rtol), "first_by_kind")

    def stack(
        self, op_name: str, run: str | None = None, *, graph: str | None = None, **frames: Unpack[Frames]
    ) -> Result:
        """Show an op's inputs, consumers and traceback."""
        return Result(self._native.stack(run, op_name, graph, _frames(frames)), "ops")

    def report(self, file: PathArg, run: str | None = None, **frames: Unpack[Frames]) -> None:
        """Write one offline HTML page with the verdict and plots."""
        self._native.report(locate(file), run, _frames(frames))

    def tensor(self, run: str | None, value_id: int) -> np.ndarray[Any, Any]:
        """Read a stored tensor as a read-only array. Strings are `bytes` objects."""
        numpy = require("numpy")
        row = _Stream(partial(self._native.tensor, run, int(value_id))).reader().read_all()
        name, shape = row["dtype"][0].as_py().removesuffix("_ref"), row["shape"][0].as_py()
        if name == "string":
            array = numpy.array(row["strings"][0].as_py(), dtype=object)
        elif name in ("resource", "variant") or name.startswith("unknown"):
            raise InvalidOptionError(f"NumPy has no type for {name}; its bytes are in the tensor_values table")
        else:
            name = name.removeprefix("q")
            dtype = name if name in numpy.sctypeDict else getattr(require("ml_dtypes"), name)
            array = numpy.frombuffer(row["data"][0].as_buffer(), dtype)
        shaped: np.ndarray[Any, Any] = array.reshape(shape)
        shaped.flags.writeable = False
        return shaped

    def to_pandas(self) -> pd.DataFrame:
        """One row per run."""
        return self.runs().to_pandas()

    def __repr__(self) -> str:
        return f"Dataset({self.path!r})\n{self.runs()!r}"

    def _repr_html_(self) -> str:
        return self.runs()._repr_html_()


def open(path: PathArg) -> Dataset:
    """Open a directory that `convert` wrote, or an s3://, gs:// or az:// URL."""
    return Dataset(path)

"""The answers of a dataset."""

from __future__ import annotations

import json
from html import escape
from typing import TYPE_CHECKING, Any

from .errors import require

if TYPE_CHECKING:
    import pandas as pd


class Result(dict[str, Any]):
    """The document that the command prints under `--json`. It displays as the command's text."""

    def __init__(self, answer: tuple[str, str], rows: str) -> None:
        super().__init__(json.loads(answer[0]))
        self._text, self._rows = answer[1], rows

    def __getattr__(self, name: str) -> Any:
        if name in self:
            return self[name]
        raise AttributeError(name)

    def to_pandas(self) -> pd.DataFrame:
        """One row per run, difference or op. A nested field gets a dotted name, such as `cause.op_type`."""
        frame: pd.DataFrame = require("pandas").json_normalize(self[self._rows])
        return frame

    def __repr__(self) -> str:
        return self._text.rstrip()

    def _repr_html_(self) -> str:
        return f"<pre>{escape(self._text)}</pre>"

    def _repr_pretty_(self, printer: Any, _cycle: bool) -> None:
        printer.text(repr(self))

"""Tables of numbers as people save them: with any separator, decimal mark or line end."""

import array
import csv
import datetime
import itertools
import math
import re
import statistics
import zipfile
from collections.abc import Iterator, Sequence
from pathlib import Path

import numpy as np

from sightmark_edge.events import SECOND
from sightmark_protocol.errors import SourceError
from sightmark_protocol.geometry import Array

File = Path | zipfile.Path
MAX_BYTES = 2**31
_MAX_LINE = 2**16
_HEAD_LINES = 300
_NUMBER = r"[+\u2212-]?(?:\d+[.,]?\d*|[.,]\d+)(?:[eE][+-]?\d+)?"
_DATE = r"\d{4}-\d\d-\d\d[T ]\d\d:\d\d:\d\d\S*"
_VALUE = re.compile(f"{_NUMBER}|{_DATE}")
_STARTS_WITH_NUMBER = re.compile(r"""[\s"',;|]*[+\u2212-]?[.,]?\d""")
_HEADING = r"$|.*[^\W\d_eE]"
_MISSING = ("", "na", "n/a", "#n/a", "null", "none", "-")


class Table:
    """A row is a line that starts with a number. Titles, comments and empty lines do not."""

    def __init__(self, file: File) -> None:
        self.file = file
        head = list(itertools.islice(self._lines(), _HEAD_LINES))
        if any("\0" in line for line in head[:5]):
            raise SourceError(f"{file}: not a table in UTF-8 text")
        marks = [_separator(line) for line in head if _STARTS_WITH_NUMBER.match(line)]
        self._separator = statistics.mode(
            marks or map(_separator, filter(str.strip, head)) if any(map(str.strip, head)) else ","
        )
        rows = [self._cells(line) for line in head]
        counts = [sum(map(bool, cells)) if _is_row(cells) else 0 for cells in rows]
        usual = statistics.median([count for count in counts if count] or [1])
        self._start = next((n for n, count in enumerate(counts) if count > usual / 2), len(rows))
        self.first_row = rows[self._start] if self._start < len(rows) else []
        self.preamble = [cells for cells in rows[: self._start] if any(cells)]
        wide = [cells for cells in self.preamble if sum(map(bool, cells)) >= usual > 1]
        # A line of units, or a first row with a bad time, is not the header.
        worded = [cells for cells in wide if all(re.match(_HEADING, cell) for cell in cells[1:])]
        header = (worded or wide or [[]])[-1]
        self.headings = [cell.lstrip("#% ").casefold() for cell in header]

    def rows(self) -> Iterator[tuple[int, list[str]]]:
        """With their line numbers. A last line that was cut off in writing is left out."""
        for number, line in itertools.islice(enumerate(self._lines(), 1), self._start, None):
            cells = self._cells(line)
            is_torn = not line.endswith("\n") and (
                len(cells) < len(self.first_row) or cells[-1:] == ["-"]
            )
            if _is_row(cells) and not is_torn:
                yield number, cells

    def columns(self, time: int, values: Sequence[int]) -> tuple[Array, Array]:
        """The times, as integers if they are written so, and the values, with NaN for blanks."""
        times: list[float] = []
        numbers = array.array("d")
        for line, cells in self.rows():
            cells += [""] * (max(time, *values, 0) + 1 - len(cells))
            try:
                times.append(_time(cells[time]))
                numbers.extend([number(cells[place]) for place in values])
            except ValueError:
                raise SourceError(
                    f"{self.file}, line {line}: a time or value is no number"
                ) from None
        is_whole = all(type(t) is int and abs(t) < 2**63 for t in times)
        return np.array(times, np.int64 if is_whole else float), np.reshape(
            numbers, (len(times), len(values))
        )

    def _lines(self) -> Iterator[str]:
        size = (
            self.file.stat().st_size
            if isinstance(self.file, Path)
            else self.file.root.getinfo(self.file.at).file_size
        )
        if size > MAX_BYTES:
            raise SourceError(f"{self.file}: larger than the limit of {MAX_BYTES >> 30} GiB")
        with self.file.open("r", encoding="utf-8-sig", errors="replace") as text:
            yield from iter(lambda: text.readline(_MAX_LINE), "")

    def _cells(self, line: str) -> list[str]:
        if '"' in line:
            line = line.strip(" \r\n")
            cells = next(csv.reader([line], delimiter=self._separator, skipinitialspace=True))
        else:
            cells = line.split(None if self._separator == " " else self._separator)
        cells = [cell.strip() for cell in cells]
        while cells and not cells[-1]:
            cells.pop()
        return cells


def number(cell: str) -> float:
    try:
        return float(cell)
    except ValueError:
        if cell.casefold() in _MISSING:
            return math.nan
        return float(cell.replace(",", ".").replace("\u2212", "-"))


def _time(cell: str) -> float:
    if cell.lstrip("-").isdecimal():
        return int(cell)
    if cell[4:5] == "-" and cell[7:8] == "-":
        moment = datetime.datetime.fromisoformat(cell)
        return round(moment.replace(tzinfo=moment.tzinfo or datetime.UTC).timestamp() * SECOND)
    if not math.isfinite(value := number(cell)):
        raise ValueError(cell)
    return value


def _is_row(cells: list[str]) -> bool:
    return bool(_VALUE.fullmatch(next(filter(None, cells), "")))


def _separator(line: str) -> str:
    bare = re.sub(r'"[^"]*"', "0", line).strip()
    if mark := next((mark for mark in ";\t|" if mark in bare), None):
        return mark
    # Where spaces part the numbers, any commas are decimal ones.
    is_spaced = (
        " " in bare
        and all(re.fullmatch(_NUMBER, part) for part in bare.split())
        and ", " not in bare
    )
    return " " if is_spaced or "," not in bare else ","

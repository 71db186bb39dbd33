"""A manifest as headings and rows of cells, with no meaning given to them yet."""

import contextlib
import csv
import io
import itertools
import json
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from sightmark_protocol import limits
from sightmark_protocol.errors import CatalogueError
from sightmark_server.manifest import columns

_SEPARATORS = ",;\t|"
_HEADER_WITHIN_ROWS = 50


@dataclass(frozen=True)
class Record:
    place: str  # for messages
    cells: dict[str, Any]  # by heading; blank ones are left out
    fault: str = ""


@dataclass(frozen=True)
class Table:
    headings: list[str]
    records: list[Record]
    has_decimal_points: bool  # its form says so, as JSON's and comma-separated text's do


def read_table(path: Path) -> Table:
    try:
        if path.stat().st_size > limits.MAX_MANIFEST_BYTES:
            raise CatalogueError(f"larger than the limit of {limits.MAX_MANIFEST_BYTES >> 20} MiB")
        text, suffix = path.read_text("utf-8-sig"), path.suffix.lower()
        if suffix in (".json", ".jsonl"):
            return _from_json(text, is_lines=suffix == ".jsonl")
        return _from_csv(text)
    except UnicodeDecodeError:
        cause = "it is not UTF-8 text; save it as CSV UTF-8"
    except OSError as error:
        cause = str(error.strerror).lower()
    except CatalogueError as error:
        cause = str(error)
    raise CatalogueError(f"{path}: {cause}")


def _from_csv(text: str) -> Table:
    _, header_row, separator = max(_header_candidates(text), default=(0, 0, ""), key=lambda c: c[0])
    if not separator:
        raise CatalogueError("it has no header row with an `id` or a `file` column")
    rows = itertools.islice(_rows(text, separator, strict=True), header_row, None)
    _, headings = next(rows)
    columns.refuse_repeats(headings)
    records = []
    for line, cells in rows:
        if any(cells) and cells != headings:
            is_long = any(cells[len(headings) :])
            fault = f"it has more cells than the header; put quotes around any with a {separator!r}"
            named = {
                name: cell for name, cell in zip(headings, cells, strict=False) if name and cell
            }
            records.append(Record(f"line {line}", named, fault if is_long else ""))
    return Table([heading for heading in headings if heading], records, separator == ",")


def _from_json(text: str, is_lines: bool) -> Table:
    """A list of objects, perhaps as a file's only list; or objects by their ids."""
    try:
        lines = filter(str.strip, io.StringIO(text, newline=None))
        items = list(map(json.loads, lines)) if is_lines else json.loads(text)
    except RecursionError:
        raise CatalogueError("it is nested too deeply") from None
    except ValueError as error:
        raise CatalogueError(f"it is not valid JSON: {error}") from None
    if isinstance(items, dict):
        lists = [value for value in items.values() if isinstance(value, list)]
        if {"id", "file"} & columns.meanings(items).keys():
            items = [items]
        elif len(lists) == 1:
            items = lists[0]
        elif all(isinstance(value, dict) for value in items.values()):
            items = [{"id": key, **value} for key, value in items.items()]
    if not isinstance(items, list) or not all(isinstance(item, dict) for item in items):
        raise CatalogueError('it must be a list such as [{"id": "vase", "file": "vase.jpg"}]')
    headings: dict[str, str] = {}
    records = []
    for number, item in enumerate(items, 1):
        columns.refuse_repeats(item)
        cells = {
            headings.setdefault(key.strip().casefold(), key.strip()): (
                value.strip() if isinstance(value, str) else value
            )
            for key, value in item.items()
        }
        if filled := {key: value for key, value in cells.items() if value not in (None, "")}:
            records.append(Record(f"entry {number}", filled))
    return Table(list(headings.values()), records, has_decimal_points=True)


def _header_candidates(text: str) -> Iterator[tuple[int, int, str]]:
    """Rows that could be the header: how many known columns each has, its place and separator."""
    for separator in _SEPARATORS:
        rows = itertools.islice(_rows(text, separator, strict=False), _HEADER_WITHIN_ROWS)
        with contextlib.suppress(CatalogueError):
            for place, (_, cells) in enumerate(rows):
                known = columns.meanings(cells)
                if {"id", "file"} & known.keys():
                    yield len(known), place, separator


def _rows(text: str, separator: str, strict: bool) -> Iterator[tuple[int, list[str]]]:
    reader = csv.reader(
        io.StringIO(text, newline=None), delimiter=separator, skipinitialspace=True, strict=strict
    )
    line = 1
    try:
        for cells in reader:
            yield line, [cell.strip() for cell in cells]
            line = reader.line_num + 1
    except csv.Error as error:
        raise CatalogueError(f"line {line}: check its quotes ({error})") from None

"""From a manifest file to additions. Finding each row's picture is left to the caller."""

import dataclasses
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, cast

from sightmark_protocol.errors import ArgumentError, CatalogueError
from sightmark_server.catalogue.additions import (
    Addition,
    Details,
    checked_details,
    checked_id,
    clean_text,
    corners_from,
)
from sightmark_server.manifest import columns, numbers
from sightmark_server.manifest.table import Record, Table, read_table

_OF_PICTURES = ("id", "file", "box", "corners")  # the other columns describe the object


@dataclass
class Manifest:
    """A blank cell is a None among the details. Paths are as written."""

    rows: list[Addition] = field(default_factory=list)
    problems: list[str] = field(default_factory=list)
    refused: list[Addition] = field(default_factory=list)  # the ids and files of the bad rows


def read_manifest(path: Path) -> Manifest:
    cells = read_table(path)
    try:
        rows = _Rows(cells)
    except CatalogueError as error:
        raise CatalogueError(f"{path}: {error}") from None
    manifest = Manifest()
    for record in rows.completed():
        try:
            manifest.rows += rows.additions(record)
        except (CatalogueError, ArgumentError) as error:
            manifest.problems.append(f"{path}, {record.place}: {error}")
            manifest.refused += rows.bare(record)
    return manifest


class _Rows:
    def __init__(self, cells: Table) -> None:
        self._records = cells.records
        self._known = columns.meanings(cells.headings)
        self._free = [heading for heading in cells.headings if heading not in self._known.values()]
        if not cells.records:
            raise CatalogueError("it lists no objects")
        if not {"id", "file"} & self._known.keys():
            raise CatalogueError("its entries need an `id` or a `file`")
        self._mark = numbers.decimal_mark(
            self._column("width"), self._column("latitude") + self._column("longitude")
        ) or ("." if cells.has_decimal_points else None)

    def completed(self) -> list[Record]:
        """An object may have a row for each picture. What one of them says holds for all."""
        own = {self._known.get(meaning) for meaning in _OF_PICTURES}
        shared: dict[str, dict[str, Any]] = {}
        checked = []
        for record in self._records:
            said = shared.setdefault(self._id(record), {}) if self._id(record) else {}
            about = {heading: cell for heading, cell in record.cells.items() if heading not in own}
            if clash := [name for name in about if name in said and said[name] != about[name]]:
                fault = f"an earlier row has the id {self._id(record)!r} and another {clash[0]}"
                record = dataclasses.replace(record, fault=record.fault or fault)
            if not record.fault:
                said |= about
            checked.append((record, said))
        return [dataclasses.replace(record, cells=said | record.cells) for record, said in checked]

    def bare(self, record: Record) -> list[Addition]:
        files = self._cell(record, "file")
        names = files if isinstance(files, list) else [files] if files else []
        paths: list[Path | None] = [
            Path(clean_text(str(name)).replace("\\", "/")) for name in names
        ]
        return [Addition(path, self._id(record) or None) for path in paths or [None]]

    def additions(self, record: Record) -> list[Addition]:
        if record.fault:
            raise CatalogueError(record.fault)
        if not self._id(record) and not self._cell(record, "file"):
            raise CatalogueError("it has neither an id nor a file")
        if self._id(record):
            checked_id(self._id(record))
        details = checked_details(self._details(record))
        cells = (self._cell(record, name) for name in ("box", "corners"))
        outline = corners_from(*(numbers.pixels(cell) if cell else None for cell in cells))
        return [dataclasses.replace(a, details=details, corners=outline) for a in self.bare(record)]

    def _details(self, record: Record) -> Details:
        known = self._known
        details: dict[str, Any] = {}
        for name in known.keys() & {"title", "link", "description", "credit"}:
            text = self._cell(record, name)
            if isinstance(text, list | dict):
                raise CatalogueError(f"the {name} must be text")
            details[name] = None if text is None else str(text)
        if "kind" in known:
            kind = self._cell(record, "kind")
            details["kind"] = None if numbers.is_nothing(kind) else str(kind).casefold()
        if "width" in known:
            width, unit = self._cell(record, "width"), columns.width_unit(known["width"])
            is_blank = numbers.is_nothing(width)
            details["width_m"] = None if is_blank else numbers.width_m(width, unit, self._mark)
        if known.keys() & {"position", "latitude", "longitude"}:
            cells = (self._cell(record, name) for name in ("position", "latitude", "longitude"))
            details["position"] = numbers.position(*cells)
        fields = {heading: record.cells.get(heading) for heading in self._free}
        if (nested := self._cell(record, "fields")) is not None:
            fields |= nested if isinstance(nested, dict) else {known["fields"]: nested}
        if fields:
            details["fields"] = fields
        return cast(Details, details)

    def _id(self, record: Record) -> str:
        cell = self._cell(record, "id")
        return "" if cell is None else str(cell)

    def _cell(self, record: Record, meaning: str) -> Any:
        return record.cells.get(self._known.get(meaning, ""))

    def _column(self, meaning: str) -> list[Any]:
        cells = (self._cell(record, meaning) for record in self._records)
        return [cell for cell in cells if isinstance(cell, str)]

"""Which segments make up the index. The list lives in SQLite, so it swaps with each commit."""

import shutil
import uuid
from collections.abc import Mapping

import numpy as np

from sightmark_protocol.geometry import Array
from sightmark_server.catalogue.database import Database
from sightmark_server.index.entry import INDEX_VERSION, Entry
from sightmark_server.index.inverted import Index
from sightmark_server.index.segment import Segment

_GROWTH = 2  # each segment is over this many times the size of all newer ones together
_MAX_REMOVED_SHARE = 0.25


class StaleIndexError(Exception):
    """Segments are missing, damaged or from another version."""


class Manifest:
    """Every method runs inside one of the database's transactions."""

    def __init__(self, database: Database) -> None:
        self._database = database
        self._folder = database.folder / "index"

    def open_index(self) -> Index:
        return Index(self._open_segments(0), self._tombstones())

    def append(self, entries: Mapping[int, Entry]) -> None:
        """Add new pictures, folding in the newest segments unless they are far larger."""
        rows = self._database.execute("SELECT pictures FROM segments ORDER BY place")
        sizes = [size for (size,) in rows]
        total = len(entries)
        while sizes and sizes[-1] <= _GROWTH * total:
            total += sizes.pop()
        self._replace_from(len(sizes), [Segment.from_entries(entries)])

    def bury(self, pictures: list[int]) -> None:
        for picture in pictures:
            self._database.execute("INSERT INTO tombstones VALUES (?)", picture)
        indexed = self._database.value("SELECT total(pictures) FROM segments")
        if self._database.value("SELECT count(*) FROM tombstones") > _MAX_REMOVED_SHARE * indexed:
            self._replace_from(0, [])

    def clear(self) -> None:
        self._database.execute("DELETE FROM segments")
        self._database.execute("DELETE FROM tombstones")

    def sweep(self) -> None:
        """Delete the folders of merged or unfinished segments. Readers keep what they mapped."""
        listed = {name for (name,) in self._database.execute("SELECT name FROM segments")}
        for folder in self._folder.glob("*"):
            if folder.name not in listed:
                shutil.rmtree(folder, ignore_errors=True)

    def _replace_from(self, place: int, fresh: list[Segment]) -> None:
        old = self._open_segments(place)
        segment = Segment.merge(old + fresh, self._tombstones()) if old else fresh[0]
        self._database.execute("DELETE FROM segments WHERE place >= ?", place)
        if old:
            first = int(old[0].pictures[0])
            self._database.execute("DELETE FROM tombstones WHERE picture >= ?", first)
        if len(segment.pictures):
            name = uuid.uuid4().hex
            segment.save(self._folder / name)
            self._database.execute(
                "INSERT INTO segments VALUES (?, ?, ?, ?)",
                place, name, len(segment.pictures), INDEX_VERSION,
            )  # fmt: skip

    def _open_segments(self, first_place: int) -> list[Segment]:
        rows = self._database.execute(
            "SELECT name, version FROM segments WHERE place >= ? ORDER BY place", first_place
        ).fetchall()
        if any(version != INDEX_VERSION for _, version in rows):
            raise StaleIndexError
        try:
            return [Segment.open(self._folder / name) for name, _ in rows]
        except (FileNotFoundError, ValueError, EOFError) as error:
            raise StaleIndexError from error

    def _tombstones(self) -> Array:
        rows = self._database.execute("SELECT picture FROM tombstones")
        return np.array([picture for (picture,) in rows], np.uint32)

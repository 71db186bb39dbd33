"""Which segments make up the index. The list lives in SQLite, so it swaps with each commit."""

import contextlib
import mmap
import shutil
import uuid
import zlib
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from sightmark_protocol import durable
from sightmark_protocol.geometry import Array
from sightmark_server.catalogue.database import Database
from sightmark_server.index.inverted import Index, Remote
from sightmark_server.index.segment import Segment
from sightmark_server.versions import VERSIONS

Sharding = Callable[[Sequence[str]], Remote]  # given the segments' names


class StaleIndexError(Exception):
    """Segments are missing, damaged or from another version."""


@dataclass(frozen=True)
class SegmentFile:
    name: str
    pictures: int
    checksum: int

    @classmethod
    def write(cls, folder: Path, pictures: int, pieces: Iterable[Array]) -> "SegmentFile":
        name, checksum = uuid.uuid4().hex, 0
        with durable.new_file(folder / name) as file:
            for piece in pieces:
                file.write(piece.data)
                checksum = zlib.crc32(piece.data, checksum)
        return cls(name, pictures, checksum)


class Segments:
    """Methods that use the database run inside one of its transactions."""

    def __init__(self, database: Database) -> None:
        self._database = database
        self.folder = database.folder / "index"
        # Mapping a file afresh would fault each of its pages in again.
        self._mapped: dict[SegmentFile, Segment] = {}

    def listed(self) -> list[SegmentFile]:
        """The largest first."""
        rows = self._database.execute("SELECT * FROM segments ORDER BY pictures DESC, rowid")
        return [SegmentFile(*row) for row in rows]

    def open_index(self, shards: Sharding | None = None) -> Index:
        database = self._database
        database.refuse_if_newer()
        if database.versions() != VERSIONS or database.value("SELECT 1 FROM unindexed"):
            raise StaleIndexError
        self._mapped = {file: self._mapped.get(file) or self.open(file) for file in self.listed()}
        remote = None if shards is None else shards([file.name for file in self._mapped])
        return Index(list(self._mapped.values()), self.tombstones(), remote)

    def open(self, file: SegmentFile, verify: bool = False) -> Segment:
        return map_segment(self.folder / file.name, file.checksum if verify else None)

    def tombstones(self) -> Array:
        """The pictures that segments still list although they were removed, ascending."""
        rows = self._database.execute("SELECT picture FROM tombstones ORDER BY picture")
        return np.array([picture for (picture,) in rows], np.uint32)

    def bury(self, picture: int) -> None:
        """Call it before the picture's row is deleted."""
        self._database.execute(
            """INSERT INTO tombstones SELECT number FROM pictures
            WHERE number = ? AND width IS NOT NULL AND number NOT IN unindexed""",
            picture,
        )

    def install(self, file: SegmentFile, scratch: Path) -> None:
        self.folder.mkdir(exist_ok=True)
        (scratch / file.name).replace(self.folder / file.name)
        durable.sync_folders([self.folder, self.folder.parent])
        self._database.execute("INSERT INTO segments VALUES (?, ?, ?)", *vars(file).values())

    def drop(self, files: Iterable[SegmentFile], tombstones: Array) -> None:
        for file in files:
            self._database.execute("DELETE FROM segments WHERE name = ?", file.name)
        for picture in tombstones.tolist():
            self._database.execute("DELETE FROM tombstones WHERE picture = ?", picture)

    def sweep(self) -> None:
        """Delete merged and unfinished segments, in a transaction after the one that dropped them.

        Readers keep what they have mapped.
        """
        listed = {file.name for file in self.listed()}
        for path in self.folder.glob("*"):
            if path.is_dir():  # as format 1 kept them
                shutil.rmtree(path)
            elif path.name not in listed:
                path.unlink()


def map_segment(path: Path, checksum: int | None = None) -> Segment:
    try:
        with path.open("rb") as opened:
            data = mmap.mmap(opened.fileno(), 0, access=mmap.ACCESS_READ)
        with contextlib.suppress(AttributeError, OSError):  # a hint that only some systems take
            data.madvise(mmap.MADV_HUGEPAGE)
        if checksum is not None and zlib.crc32(data) != checksum:
            raise StaleIndexError
        return Segment(data)
    except (FileNotFoundError, ValueError) as error:
        raise StaleIndexError from error

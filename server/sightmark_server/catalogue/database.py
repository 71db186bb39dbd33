"""The catalogue's folder and its SQLite file."""

import contextlib
import sqlite3
import threading
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from sightmark_protocol.errors import CatalogueError

FORMAT_VERSION = 1
FILE_NAME = "catalogue.sqlite"
_LOCK_WAIT_S = 600

_SCHEMA = (
    """CREATE TABLE objects (
        id TEXT PRIMARY KEY,
        title TEXT NOT NULL,
        kind TEXT CHECK (kind IN ('flat', 'solid')),
        width_m REAL,
        latitude REAL,
        longitude REAL
    )""",
    "CREATE INDEX objects_by_latitude ON objects (latitude)",
    # AUTOINCREMENT never reuses a number, which segments and tombstones rely on.
    """CREATE TABLE pictures (
        number INTEGER PRIMARY KEY AUTOINCREMENT,
        object_id TEXT NOT NULL REFERENCES objects ON DELETE CASCADE,
        name TEXT NOT NULL,
        sha256 TEXT NOT NULL,
        UNIQUE (object_id, sha256)
    )""",
    "CREATE INDEX pictures_by_content ON pictures (sha256)",
    """CREATE TABLE changes (
        revision INTEGER PRIMARY KEY AUTOINCREMENT,
        action TEXT NOT NULL,
        pictures INTEGER NOT NULL
    )""",
    # The tables below are derived from the stored pictures.
    """CREATE TABLE templates (
        picture INTEGER PRIMARY KEY REFERENCES pictures ON DELETE CASCADE,
        width INTEGER NOT NULL,
        height INTEGER NOT NULL,
        jpeg BLOB NOT NULL
    )""",
    """CREATE TABLE segments (
        place INTEGER PRIMARY KEY,
        name TEXT NOT NULL,
        pictures INTEGER NOT NULL,
        version TEXT NOT NULL
    )""",
    "CREATE TABLE tombstones (picture INTEGER PRIMARY KEY)",
    # `newest` is the last picture that existed when the list was written.
    """CREATE TABLE neighbours (
        picture INTEGER PRIMARY KEY REFERENCES pictures ON DELETE CASCADE,
        newest INTEGER NOT NULL,
        edges BLOB NOT NULL
    )""",
    "CREATE INDEX neighbours_by_newest ON neighbours (newest)",
)


class Database:
    """One connection. Use it inside `reading` or `writing`, from any thread."""

    def __init__(self, folder: Path, create: bool) -> None:
        self.folder = folder
        self._lock = threading.RLock()
        with self._explained():
            if not (folder / FILE_NAME).exists():
                _prepare_folder(folder, create)
            self._connection = sqlite3.connect(
                folder / FILE_NAME, _LOCK_WAIT_S, isolation_level=None, check_same_thread=False
            )
            self._connection.executescript(
                "PRAGMA foreign_keys = ON; PRAGMA synchronous = FULL; PRAGMA secure_delete = ON"
            )
            if self.value("PRAGMA user_version") == 0:
                self._create_tables()
            if (version := self.value("PRAGMA user_version")) > FORMAT_VERSION:
                raise CatalogueError(
                    f"{folder} has catalogue format {version}, and this sightmark reads up to "
                    f"{FORMAT_VERSION}; upgrade sightmark"
                )

    def execute(self, statement: str, *values: Any) -> sqlite3.Cursor:
        return self._connection.execute(statement, values)

    def value(self, statement: str, *values: Any) -> Any:
        """The first column of the first row, or None."""
        row = self.execute(statement, *values).fetchone()
        return None if row is None else row[0]

    def reading(self) -> contextlib.AbstractContextManager[None]:
        """A consistent view, whatever writers do meanwhile."""
        return self._transaction("BEGIN")

    def writing(self) -> contextlib.AbstractContextManager[None]:
        """The one lock that all writers take. The block is committed whole or not at all."""
        return self._transaction("BEGIN IMMEDIATE")

    def revision(self) -> int:
        return self.value("SELECT max(revision) FROM changes") or 0

    def log_change(self, action: str, pictures: int) -> None:
        self.execute("INSERT INTO changes (action, pictures) VALUES (?, ?)", action, pictures)

    def picture_path(self, sha256: str) -> Path:
        return self.folder / "pictures" / sha256[:2] / sha256

    def close(self) -> None:
        with self._lock:
            self._connection.close()

    def _create_tables(self) -> None:
        self.execute("PRAGMA journal_mode = WAL")
        with self.writing():
            if self.value("PRAGMA user_version") == 0:  # another process may have been first
                for statement in _SCHEMA:
                    self.execute(statement)
                self.execute(f"PRAGMA user_version = {FORMAT_VERSION}")

    @contextlib.contextmanager
    def _transaction(self, begin: str) -> Iterator[None]:
        with self._lock, self._explained(), self._connection:
            self.execute(begin)
            yield

    @contextlib.contextmanager
    def _explained(self) -> Iterator[None]:
        try:
            yield
        except (sqlite3.DatabaseError, OSError) as error:
            raise CatalogueError(f"catalogue {self.folder}: {error}") from error


def _prepare_folder(folder: Path, create: bool) -> None:
    if folder.is_file():
        raise CatalogueError(f"{folder} is a file; the catalogue's folder comes first")
    if not create:
        raise CatalogueError(
            f"no catalogue at {folder}; make one with `sightmark add {folder} PICTURE`"
        )
    if any(not entry.name.startswith((".", FILE_NAME)) for entry in folder.glob("*")):
        raise CatalogueError(
            f"{folder} is not a catalogue and holds other data; name a new or empty folder"
        )
    folder.mkdir(parents=True, exist_ok=True)

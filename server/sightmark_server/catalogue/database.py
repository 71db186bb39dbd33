"""The catalogue's folder and its SQLite file."""

import contextlib
import errno
import os
import sqlite3
import threading
import time
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from sightmark_protocol import durable
from sightmark_protocol.errors import CatalogueError
from sightmark_server import parallel
from sightmark_server.catalogue import rows, schema, space
from sightmark_server.versions import VERSIONS

FILE_NAME = "catalogue.sqlite"
COPY_MARK = ".copy"  # a file in a catalogue that mirrors a server's
_LOCK_WAIT_S = 600
_RETRY_S = 0.02
_DAMAGED = ("SQLITE_CORRUPT", "SQLITE_NOTADB")


class Database:
    """One connection. Use it inside `reading` or `writing`, from any thread."""

    def __init__(self, folder: Path, create: bool = False) -> None:
        refuse_endpoint(folder)
        self.mapped: parallel.Mapper = parallel.mapped  # runs the bulk work on its pictures
        self.folder = folder.absolute()
        self.name = os.fsencode(folder.resolve().name).decode(errors="replace")
        self._shown = folder
        self._lock = threading.RLock()
        with self.explained():
            self._connect(create)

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
        space.free_the_spare_if_full(self.folder)
        return self._transaction("BEGIN IMMEDIATE")

    def revision(self) -> int:
        return self.value("SELECT max(revision) FROM changes") or 0

    def log_change(self, action: str, pictures: int) -> None:
        self.execute("INSERT INTO changes (action, pictures) VALUES (?, ?)", action, pictures)

    def put(self, table: rows.Table, row: dict[str, Any]) -> int:
        return rows.put(self._connection, table, row)

    def find_object(self, object_id: str) -> sqlite3.Row | None:
        return self.execute(
            "SELECT * FROM objects WHERE key = ?", rows.key_of(object_id)
        ).fetchone()

    def versions(self) -> dict[str, int]:
        """Of the code that made the store and the index."""
        return dict(self.execute("SELECT part, version FROM versions").fetchall())

    def refuse_if_newer(self) -> None:
        self._refuse_past("format", self.value("PRAGMA user_version"), schema.FORMAT_VERSION)
        for part, version in self.versions().items():
            self._refuse_past(part, version, VERSIONS.get(part, 0))

    def empty_log(self) -> None:
        """Wait for the readers of earlier revisions, then cut the write-ahead log to nothing."""
        deadline = time.monotonic() + _LOCK_WAIT_S
        # SQLite would keep other writers out while it waits, so it is asked in short turns.
        with self.explained(), contextlib.closing(self._brief_connection()) as connection:
            while connection.execute("PRAGMA wal_checkpoint(TRUNCATE)").fetchone()[0]:
                if time.monotonic() > deadline:
                    raise CatalogueError(
                        f"catalogue {self.folder}: the removal is made, but its bytes cannot be "
                        "erased while another program reads; run `sightmark check` later"
                    )
                time.sleep(_RETRY_S)

    def refuse_if_damaged(self) -> None:
        """Inside `reading`. It reads every page."""
        if (verdict := self.value("PRAGMA integrity_check(1)")) != "ok":
            raise CatalogueError(
                f"the database of {self._shown} is damaged; restore a backup "
                f"({verdict.splitlines()[-1]})"
            )

    def copy_to(self, path: Path) -> None:
        """Inside `reading`, the copy is of that revision."""
        with contextlib.closing(sqlite3.connect(path)) as copy:
            self._connection.backup(copy)

    def close(self) -> None:
        with self._lock:
            self._connection.close()

    def _connect(self, create: bool) -> None:
        if not (self.folder / FILE_NAME).exists():
            _prepare_folder(self._shown, create)
        space.free_the_spare_if_full(self.folder)
        self._connection = sqlite3.connect(
            self.folder / FILE_NAME, _LOCK_WAIT_S, isolation_level=None, check_same_thread=False
        )
        self.identity = self._identity()
        self._connection.row_factory = sqlite3.Row
        self._connection.executescript(
            "PRAGMA foreign_keys = ON; PRAGMA synchronous = FULL; PRAGMA secure_delete = ON"
        )
        has_pictures = (self.folder / "pictures").exists()  # before the version, which comes first
        version = self.value("PRAGMA user_version")
        if version == 0 and has_pictures:
            raise CatalogueError(f"the database of {self._shown} is empty; restore a backup")
        if version < schema.FORMAT_VERSION:
            self._upgrade()
        self.refuse_if_newer()

    def _identity(self) -> tuple[int, int] | None:
        with contextlib.suppress(FileNotFoundError):
            status = (self.folder / FILE_NAME).stat()
            return status.st_dev, status.st_ino
        return None

    def _follow_the_path(self) -> None:
        """The folder may have been swapped for another, as by a restore."""
        if self.identity is None or self._identity() != self.identity:
            old, self.identity = self._connection, None
            try:
                self._connect(create=False)
            except BaseException:
                self._connection, self.identity = old, None
                raise
            old.close()  # only now, so that the new file cannot get the old one's inode

    def _brief_connection(self) -> sqlite3.Connection:
        return sqlite3.connect(self.folder / FILE_NAME, 5 * _RETRY_S, isolation_level=None)

    def _refuse_past(self, part: str, version: int, known: int) -> None:
        if version > known:
            raise CatalogueError(
                f"{self.folder} has catalogue {part} {version}, and this sightmark reads up to "
                f"{known}; upgrade sightmark"
            )

    def _upgrade(self) -> None:
        # SQLite does not wait for the lock that a change of journal needs.
        with durable.locked(self.folder):
            self.execute(f"PRAGMA page_size = {rows.PAGE_BYTES}")
            self.value("PRAGMA journal_mode = WAL")
        with self.writing():
            schema.upgrade(self._connection)

    @contextlib.contextmanager
    def _transaction(self, begin: str) -> Iterator[None]:
        with self._lock, self.explained():
            self._follow_the_path()
            with self._connection:
                self.execute(begin)
                yield

    @contextlib.contextmanager
    def explained(self) -> Iterator[None]:
        """Turns the failures of SQLite and the disk into ones that name the catalogue."""
        try:
            yield
        except (sqlite3.DatabaseError, OSError) as error:
            is_damaged = getattr(error, "sqlite_errorname", "").startswith(_DAMAGED)
            advice = "; restore a backup" if is_damaged else ""
            is_full = space.is_full(self.folder) or getattr(error, "errno", 0) == errno.ENOSPC
            cause = "the disk is full" if is_full and not is_damaged else f"{error}{advice}"
            raise CatalogueError(f"catalogue {self._shown}: {cause}") from error


def refuse_endpoint(folder: Path) -> None:
    if folder.parts[:1] in (("tcp:",), ("ipc:",)):
        raise CatalogueError("this needs a catalogue's folder, not a server's address")


def is_vacant(folder: Path) -> bool:
    """Absent or empty, but for hidden files and what a new file system has."""
    names = (entry.name for entry in folder.glob("*"))
    return not folder.is_file() and all(n.startswith(".") or n == "lost+found" for n in names)


def _prepare_folder(folder: Path, create: bool) -> None:
    if folder.is_file():
        raise CatalogueError(f"{folder} is a file; the catalogue's folder comes first")
    if not create:
        raise CatalogueError(
            f"no catalogue at {folder}; make one with `sightmark add {folder} PICTURE`"
        )
    # Another process may have made the catalogue a moment ago.
    if not is_vacant(folder) and not (folder / FILE_NAME).exists():
        raise CatalogueError(
            f"{folder} is not a catalogue and holds other data; name a new or empty folder"
        )
    folder.mkdir(parents=True, exist_ok=True)
    durable.sync_folders([folder.parent])

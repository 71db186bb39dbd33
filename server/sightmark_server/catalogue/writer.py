"""Changing a catalogue. Files reach the disk before the commit that names them."""

import contextlib
import itertools
import os
from collections.abc import Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from pathlib import Path
from typing import Literal

from sightmark_protocol.errors import CatalogueError, PictureError
from sightmark_protocol.messages import Kind
from sightmark_server import durable
from sightmark_server.catalogue.database import Database
from sightmark_server.catalogue.enrolment import AddOptions, Prepared, clean_text, prepare
from sightmark_server.catalogue.manifest import Manifest, StaleIndexError
from sightmark_server.index.entry import Entry

_BATCH_PICTURES = 64  # one commit each


@dataclass(frozen=True)
class AddResult:
    path: Path
    id: str
    status: Literal["added", "unchanged", "failed"]
    reason: str = ""  # why it failed


class Writer:
    def __init__(self, database: Database) -> None:
        self._database = database
        self._manifest = Manifest(database)

    def add(self, paths: Iterable[Path], options: AddOptions) -> Iterator[AddResult]:
        """Enrol picture files. A result is yielded once its picture is on disk."""
        with self._database.reading():
            known = self._database.value("SELECT kind FROM objects WHERE id = ?", options.object_id)
        for batch in _prepared_batches((path, options.kind or known) for path in paths):
            with self._changing():
                entries: dict[int, Entry] = {}
                results = [self._insert(*item, options, entries) for item in batch]
                if entries:
                    self._manifest.append(entries)
                if any(result.status != "failed" for result in results):
                    self._database.log_change("add", len(entries))
            yield from results

    def remove(self, object_ids: Iterable[str]) -> list[str]:
        """Remove objects with their pictures. Returns the ids that were not there."""
        database = self._database
        unknown = []
        removed: list[tuple[int, str]] = []
        with self._changing():
            for object_id in dict.fromkeys(map(clean_text, object_ids)):
                removed += database.execute(
                    "SELECT number, sha256 FROM pictures WHERE object_id = ?", object_id
                )
                if not database.execute("DELETE FROM objects WHERE id = ?", object_id).rowcount:
                    unknown.append(object_id)
            if removed:
                self._manifest.bury([number for number, _ in removed])
                database.log_change("remove", len(removed))
        with database.writing():
            for _, sha256 in removed:
                if not database.value("SELECT 1 FROM pictures WHERE sha256 = ?", sha256):
                    database.picture_path(sha256).unlink(missing_ok=True)
        return unknown

    def repair_index(self) -> None:
        """Rebuild the index from the stored pictures, if it needs that."""
        with self._changing():
            pass

    @contextlib.contextmanager
    def _changing(self) -> Iterator[None]:
        with self._database.writing():
            try:
                self._manifest.open_index()
            except StaleIndexError:
                self._rebuild()
            yield
        # Only after the commit is it certain that the old segments are not needed.
        with self._database.writing():
            self._manifest.sweep()

    def _insert(
        self,
        path: Path,
        picture: Prepared | PictureError,
        options: AddOptions,
        entries: dict[int, Entry],
    ) -> AddResult:
        database = self._database
        object_id = clean_text(options.object_id or path.stem)
        if isinstance(picture, PictureError):
            return AddResult(path, object_id, "failed", str(picture))
        if not object_id.strip():
            return AddResult(
                path, object_id, "failed", "its name is blank; give it an id with --object"
            )
        enrolled = database.value(
            "SELECT 1 FROM pictures WHERE object_id = ? AND sha256 = ?", object_id, picture.sha256
        )
        taken = database.value("SELECT 1 FROM objects WHERE id = ?", object_id)
        if taken and not enrolled and options.object_id is None:
            reason = f"the id {object_id!r} belongs to another picture; choose one with --object"
            return AddResult(path, object_id, "failed", reason)
        if not taken:
            database.execute("INSERT INTO objects (id, title) VALUES (?, ?)", object_id, object_id)
        database.execute(
            """UPDATE objects SET title = coalesce(?, title), kind = coalesce(?, kind),
            width_m = coalesce(?, width_m) WHERE id = ?""",
            options.title and clean_text(options.title), options.kind, options.width_m, object_id,
        )  # fmt: skip
        if options.position is not None:
            database.execute(
                "UPDATE objects SET latitude = ?, longitude = ? WHERE id = ?",
                options.position.latitude, options.position.longitude, object_id,
            )  # fmt: skip
        if enrolled:
            return AddResult(path, object_id, "unchanged")
        self._store_file(picture)
        number = database.value(
            "INSERT INTO pictures (object_id, name, sha256) VALUES (?, ?, ?) RETURNING number",
            object_id, clean_text(path.name), picture.sha256,
        )  # fmt: skip
        self._derive(number, picture, entries)
        return AddResult(path, object_id, "added")

    def _store_file(self, picture: Prepared) -> None:
        if self._database.value("SELECT 1 FROM pictures WHERE sha256 = ?", picture.sha256):
            return
        path = self._database.picture_path(picture.sha256)
        path.parent.mkdir(parents=True, exist_ok=True)
        with durable.new_file(path) as file:
            file.write(picture.data)
        durable.sync_folders([path.parent, path.parent.parent])

    def _derive(self, number: int, picture: Prepared, entries: dict[int, Entry]) -> None:
        self._database.execute(
            "REPLACE INTO templates VALUES (?, ?, ?, ?)",
            number,
            *picture.template_size,
            picture.template,
        )
        entries[number] = picture.entry

    def _rebuild(self) -> None:
        database = self._database
        self._manifest.clear()
        database.execute("DELETE FROM neighbours")
        rows = database.execute(
            "SELECT number, sha256, kind FROM pictures JOIN objects ON id = object_id ORDER BY 1"
        ).fetchall()
        numbers = (number for number, _, _ in rows)
        for batch in _prepared_batches((database.picture_path(sha), kind) for _, sha, kind in rows):
            entries: dict[int, Entry] = {}
            for (path, picture), number in zip(batch, numbers, strict=False):
                if isinstance(picture, PictureError):
                    raise CatalogueError(f"cannot rebuild the index: {path}: {picture}")
                self._derive(number, picture, entries)
            self._manifest.append(entries)
        database.log_change("rebuild", len(rows))


def _prepared_batches(
    files: Iterable[tuple[Path, Kind | None]],
) -> Iterator[list[tuple[Path, Prepared | PictureError]]]:
    remaining = iter(files)
    # Decoding and extraction release the GIL, and threads ask no `__main__` guard of callers.
    with ThreadPoolExecutor(os.cpu_count()) as pool:
        while batch := list(itertools.islice(remaining, _BATCH_PICTURES)):
            yield list(pool.map(_prepare_or_explain, *zip(*batch, strict=True)))


def _prepare_or_explain(path: Path, kind: Kind | None) -> tuple[Path, Prepared | PictureError]:
    try:
        return path, prepare(path, kind)
    except PictureError as error:
        return path, error

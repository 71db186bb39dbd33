"""Making the store and the index again from the stored pictures. A crash loses one batch of it."""

import contextlib
import functools
import json
import logging
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np

from sightmark_protocol import picture_files
from sightmark_protocol.errors import PictureError
from sightmark_server.catalogue import enrolment, originals
from sightmark_server.catalogue.change import changing
from sightmark_server.catalogue.database import Database
from sightmark_server.catalogue.scratch import scratch_folder
from sightmark_server.catalogue.segments import SegmentFile, Segments, StaleIndexError
from sightmark_server.versions import VERSIONS

_BATCH_PICTURES = 1024
_log = logging.getLogger(__name__)


def rebuild_if_stale(database: Database, verify: bool = False) -> int:
    """Returns how many pictures were indexed again. `verify` reads every byte of the index."""
    segments = Segments(database)
    with database.reading():
        files = segments.listed()
        is_stale = False
        try:
            segments.open_index()
        except StaleIndexError:
            is_stale = True
    damaged = {file for file in files if not _is_sound(segments, file, verify)}
    if not (is_stale or damaged):
        return 0
    with database.writing():
        database.refuse_if_newer()
        listed = set(segments.listed())  # a merge may have deleted what seemed to be missing
        if database.versions() != VERSIONS:
            _give_up(database, segments, listed)
        elif damaged & listed:
            _give_up(database, segments, damaged & listed)
    count = _index_queued(database)
    with database.writing():
        segments.sweep()
    return count


def index_again(database: Database, pictures: list[int]) -> int:
    """Each gets a new number, so that the postings under its old one can be dropped."""
    with database.writing():
        for number in pictures:
            if old := database.execute(
                "SELECT * FROM pictures WHERE number = ?", number
            ).fetchone():
                Segments(database).bury(number)
                database.execute("DELETE FROM pictures WHERE number = ?", number)
                new = database.put("pictures", {**old, "number": None})
                database.execute("INSERT INTO unindexed VALUES (?)", new)
        database.log_change("rebuild", 0)
    return rebuild_if_stale(database)


def _is_sound(segments: Segments, file: SegmentFile, verify: bool) -> bool:
    with contextlib.suppress(StaleIndexError):
        return len(segments.open(file, verify).pictures) == file.pictures
    return False


def _give_up(database: Database, segments: Segments, files: set[SegmentFile]) -> None:
    """Drop these segments, and queue the pictures that the others do not list."""
    sound = [segments.open(file).pictures for file in segments.listed() if file not in files]
    indexed = np.concatenate([np.empty(0, np.uint32), *sound])
    segments.drop(files, np.setdiff1d(segments.tombstones(), indexed))
    every = np.array([number for (number,) in database.execute("SELECT number FROM pictures")])
    database.execute(
        "INSERT OR IGNORE INTO unindexed SELECT value FROM json_each(?)",
        json.dumps(np.setdiff1d(every, indexed).tolist()),
    )
    database.execute("DELETE FROM neighbours")
    for part, version in VERSIONS.items():
        database.execute("REPLACE INTO versions VALUES (?, ?)", part, version)


def _index_queued(database: Database) -> int:
    count = 0
    while True:
        with database.reading():
            queued = "SELECT pictures.* FROM unindexed JOIN pictures ON number = picture LIMIT ?"
            batch = list(map(dict, database.execute(queued, _BATCH_PICTURES)))
        if not batch:
            return count
        if not count:
            _log.warning("indexing the pictures of %s again; this happens once", database.folder)
        results = list(database.mapped(functools.partial(derive_again, database.folder), batch))
        with (
            database.explained(),
            scratch_folder(database.folder) as scratch,
            changing(database, scratch, "rebuild") as change,
        ):
            for row, derived in zip(batch, results, strict=True):
                # Another process may have rebuilt or removed it meanwhile.
                if database.execute(
                    "DELETE FROM unindexed WHERE picture = ?", row["number"]
                ).rowcount:
                    change.put_picture(row, derived)
        count += len(batch)


def derive_again(catalogue: Path, row: Mapping[str, Any]) -> enrolment.Derived | None:
    """None if the stored file is lost. One picture must not keep all others from being served."""
    try:
        data = picture_files.read_file(originals.path_of(catalogue, row["sha256"]))
        return enrolment.derive(data, row["corners"] and json.loads(row["corners"]))
    except PictureError as error:
        _log.warning("%s cannot be recognised until it is added again: %s", row["name"], error)
        return None

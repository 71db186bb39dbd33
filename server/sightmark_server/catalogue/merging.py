"""Merging segments while readers and writers go on. Only the final swap takes the writers' lock."""

import contextlib
import itertools
import logging
from collections.abc import Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from pathlib import Path

import numpy as np

from sightmark_protocol import durable
from sightmark_protocol.errors import CatalogueError
from sightmark_server.catalogue.database import Database
from sightmark_server.catalogue.rebuilding import rebuild_if_stale
from sightmark_server.catalogue.scratch import scratch_folder
from sightmark_server.catalogue.segments import SegmentFile, Segments, StaleIndexError
from sightmark_server.index import segment

_GROWTH = 4  # each segment is over this many times the size of all smaller ones together
_MAX_PICTURES = 2**18  # 2 GB, which bounds a merge's time and spare disk
_REWRITTEN_PER_REMOVAL = 2048  # the pictures that may be copied to drop one's postings

_log = logging.getLogger(__name__)


class Merger:
    """Merges in a thread of its own."""

    def __init__(self, catalogue: Path) -> None:
        self._catalogue = catalogue
        self._thread = ThreadPoolExecutor(1, "sightmark-merge")
        self._last: Future[None] | None = None

    def wake(self) -> None:
        if self._last is None or self._last.running() or self._last.done():
            self._last = self._thread.submit(self._run)

    def wait(self) -> None:
        if self._last is not None:
            self._last.result()

    def close(self) -> None:
        self._thread.shutdown()

    def _run(self) -> None:
        try:
            with contextlib.closing(Database(self._catalogue)) as database:
                merge_all_due(database)
        except CatalogueError as error:  # nothing is lost, and the next change tries again
            _log.warning("the index was not merged: %s", error)


def merge_all_due(database: Database, thorough: bool = False) -> None:
    """`thorough` drops the postings of every removed picture, whatever that costs."""
    segments = Segments(database)
    with database.explained():
        while True:
            try:
                if not (files := _due(database, segments, thorough)):
                    return
                with durable.locked(segments.folder, wait=thorough):
                    _merge(database, segments, files)
            except BlockingIOError:  # another process is merging, and looks again when it is done
                return
            except (StaleIndexError, FileNotFoundError):
                rebuild_if_stale(database, verify=True)


def worth_merging(sizes: Sequence[int]) -> int:
    """How many of the smallest segments to merge, given their sizes in ascending order."""
    totals = list(itertools.accumulate(sizes))
    due = (
        place + 1
        for place in range(1, len(sizes))
        if sizes[place] <= _GROWTH * totals[place - 1] and totals[place] <= _MAX_PICTURES
    )
    return max(due, default=0)


def _due(database: Database, segments: Segments, thorough: bool) -> list[SegmentFile]:
    with database.reading():
        database.refuse_if_newer()
        files, removed = segments.listed()[::-1], segments.tombstones()
    if count := worth_merging([file.pictures for file in files]):
        return files[:count]
    for file in files if len(removed) else ():
        gone = np.isin(segments.open(file).pictures, removed).sum()
        if gone and (thorough or gone * _REWRITTEN_PER_REMOVAL >= file.pictures):
            return [file]
    return []


def _merge(database: Database, segments: Segments, files: list[SegmentFile]) -> None:
    with database.reading():
        if not set(files) <= set(segments.listed()):
            return
        removed = segments.tombstones()
    # Unverified, damage would pass into the new segment and get a good checksum there.
    sources = [segments.open(file, verify=True) for file in files]
    pictures = np.concatenate([source.pictures for source in sources])
    removed = removed[np.isin(removed, pictures)]
    with scratch_folder(database.folder) as scratch:
        pieces = segment.merged(sources, removed)
        merged = SegmentFile.write(scratch, len(pictures) - len(removed), pieces)
        with database.writing():
            if set(files) <= set(segments.listed()):
                segments.drop(files, removed)
                if merged.pictures:
                    segments.install(merged, scratch)
    with database.writing():
        segments.sweep()

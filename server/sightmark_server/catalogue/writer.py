"""Adding, editing and removing. A call returns, or a result is yielded, once it is on disk."""

import contextlib
import dataclasses
import functools
import time
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path

from sightmark_protocol.errors import CatalogueError
from sightmark_server.catalogue import originals
from sightmark_server.catalogue.additions import Addition, Details, checked_details, clean_text
from sightmark_server.catalogue.change import Change, changing
from sightmark_server.catalogue.database import COPY_MARK, Database
from sightmark_server.catalogue.examining import (
    AddResult,
    Enrolled,
    Examined,
    Examiner,
    Outcome,
    enrolled_pictures,
    id_for,
)
from sightmark_server.catalogue.merging import Merger
from sightmark_server.catalogue.reader import Reader
from sightmark_server.catalogue.rebuilding import rebuild_if_stale
from sightmark_server.catalogue.scratch import scratch_folder
from sightmark_server.catalogue.sync import Sync, SyncReport
from sightmark_server.learned.upkeep import describe_missing
from sightmark_server.progress import Watcher, unwatched
from sightmark_server.recognition.resemblance import resembled

_BATCH_S = 0.6  # pictures that are ready within this time share a commit


class Writer:
    """It has a connection of its own, so that reading in other threads goes on."""

    def __init__(self, folder: Path, create: bool = False, mirrors: bool = False) -> None:
        self._mirrors = mirrors
        self.database = Database(folder, create)
        self.merger = Merger(folder)
        self._reader = Reader(self.database)

    def add(self, additions: Iterable[Addition]) -> Iterator[AddResult]:
        """Enrol on all cores. Results come in order."""
        folder = self.database.folder
        with self.working() as scratch:
            enrolled = functools.lru_cache(1)(self._enrolled_now)
            jobs = ((addition, enrolled(id_for(addition))) for addition in additions)
            results = self.database.mapped(Examiner(folder, scratch), jobs)
            with contextlib.closing(results):
                for batch in _batches(results):
                    with changing(self.database, scratch, "add") as change:
                        applied = [self._apply(change, examined) for examined in batch]
                    yield from self._with_resemblances(applied)
                    self.merger.wake()

    def replace(self, additions: Sequence[Addition], watch: Watcher = unwatched) -> list[AddResult]:
        return self.sync(additions, remove_others=False, watch=watch).pictures

    def sync(
        self,
        additions: Sequence[Addition],
        remove_others: bool,
        dry_run: bool = False,
        watch: Watcher = unwatched,
    ) -> SyncReport:
        """Give the objects these pictures in place of their own, all in one revision."""
        with contextlib.ExitStack() as stack:
            if dry_run:
                rebuild_if_stale(self.database)
                stack.enter_context(self.database.reading())
                sync = Sync(self.database, None, None)
            else:
                scratch = stack.enter_context(self.working())
                change = stack.enter_context(changing(self.database, scratch, "sync"))
                sync = Sync(self.database, change, scratch)
            sync.set_objects(additions, watch)
            if remove_others:
                sync.remove_all_but(additions)
        return dataclasses.replace(sync.report, pictures=self._with_resemblances(sync.outcomes))

    def edit(self, object_id: str, details: Details) -> None:
        with self.working() as scratch, changing(self.database, scratch, "edit") as change:
            if self.database.find_object(object_id := clean_text(object_id)) is None:
                raise CatalogueError(f"no object has the id {object_id!r}")
            change.describe(object_id, checked_details(details))

    def remove(self, object_ids: Iterable[str], image: str | None = None) -> list[str]:
        """Erase objects, or only their pictures with the file name `image`.

        An object goes with its last picture. Returns a line for each that was not there.
        """
        missing, ids = [], list(dict.fromkeys(map(clean_text, object_ids)))
        if image is not None:
            ids = [each for each in ids if not self._remove_if_mined(each, clean_text(image))]
        with self.working() as scratch, changing(self.database, scratch, "remove") as change:
            for object_id in ids:
                if (row := self.database.find_object(object_id)) is None:
                    missing.append(f"no object has the id {object_id!r}")
                    continue
                held = enrolled_pictures(self.database, object_id).values()
                chosen = [old for old in held if image is None or old.name == clean_text(image)]
                if not chosen:
                    missing.append(f"{object_id!r} has no picture named {image!r}")
                if len(chosen) == len(held):
                    change.remove_object(row["number"])
                    continue
                for picture in chosen:
                    change.remove_picture(picture.number)
        return missing

    @contextlib.contextmanager
    def working(self) -> Iterator[Path]:
        """Around any change. It gives a scratch folder, and erases what the change removed."""
        database = self.database
        if not self._mirrors and (database.folder / COPY_MARK).exists():
            raise CatalogueError(
                "this is a copy, which its next update resets; change the original"
            )
        rebuild_if_stale(database)
        with database.explained():
            with scratch_folder(database.folder) as scratch:
                yield scratch
            originals.erase_removed(database)
            describe_missing(database)
        self.merger.wake()

    def close(self) -> None:
        """Waits for merging."""
        self.merger.close()
        self.database.close()

    def _remove_if_mined(self, object_id: str, image: str) -> bool:
        with self.database.reading():
            row = self.database.find_object(object_id)
            if not row or not self.database.value("SELECT 1 FROM mined WHERE number = ?", row[0]):
                return False
        from sightmark_server.mining import removal  # which builds on this class

        return removal.remove_photo(self, row["number"], image) > 0

    def _enrolled_now(self, object_id: str) -> dict[str, Enrolled]:
        with self.database.reading():
            return enrolled_pictures(self.database, object_id)

    def _apply(self, change: Change, examined: Examined) -> Outcome:
        addition, prepared = examined.addition, examined.prepared
        row = self.database.find_object(examined.object_id)
        same = row and self.database.value(
            "SELECT number FROM pictures WHERE object = ? AND sha256 = ?",
            row["number"], examined.sha256,
        )  # fmt: skip
        if examined.failure:
            return examined.failed(examined.failure)
        if addition.path is None and row is None:
            return examined.failed("it has no picture, and is not in the catalogue")
        if addition.path is not None and prepared is None and not same:
            return examined.failed("it was removed while it was being added")
        if row and not same and (addition.object_id is None or addition.must_be_new):
            taken = f"the id {examined.object_id!r} belongs to another picture"
            return examined.failed(f"{taken}; choose one with --object, or use --replace")
        number = change.describe(examined.object_id, addition.details)
        if prepared is None or (same and not examined.old and not addition.corners):
            return examined.unchanged()
        if same:
            change.make_way(same, prepared)
        return examined.added(change.add_picture(number, prepared))

    def _with_resemblances(self, outcomes: list[Outcome]) -> list[AddResult]:
        results = []
        with self._reader.snapshot() as catalogue:
            for result, number, postings in outcomes:
                # Another process may have removed it already.
                if postings and self.database.value(
                    "SELECT 1 FROM pictures WHERE number = ?", number
                ):
                    found = resembled(catalogue, number, postings)
                    same = tuple(name for name, is_same in found.items() if is_same)
                    alike = tuple(name for name in found if name not in same)
                    result = dataclasses.replace(result, duplicates=same, look_alikes=alike)
                results.append(result)
        return results


def _batches(results: Iterator[Examined]) -> Iterator[list[Examined]]:
    for first in results:
        batch, deadline = [first], time.monotonic() + _BATCH_S
        while time.monotonic() < deadline and (more := next(results, None)):
            batch.append(more)
        yield batch

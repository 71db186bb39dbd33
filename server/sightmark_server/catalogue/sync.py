"""Making objects exactly what a list of additions says, in one revision."""

import contextlib
import itertools
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from pathlib import Path

from sightmark_server.catalogue import rows
from sightmark_server.catalogue.additions import Addition, Details
from sightmark_server.catalogue.change import Change, differences
from sightmark_server.catalogue.database import Database
from sightmark_server.catalogue.examining import (
    AddResult,
    Enrolled,
    Examined,
    Examiner,
    Outcome,
    enrolled_pictures,
    id_for,
)
from sightmark_server.progress import Watcher


@dataclass
class SyncReport:
    """Object ids. An object with a file that fails is left as it was."""

    added: list[str] = field(default_factory=list)
    changed: dict[str, list[str]] = field(default_factory=dict)  # "pictures", or details' names
    removed: list[str] = field(default_factory=list)
    spared: list[str] = field(default_factory=list)  # not removed, because something failed
    pictures: list[AddResult] = field(default_factory=list)  # one for each addition

    @property
    def summary(self) -> str:
        counts = len(self.added), len(self.changed), len(self.removed)
        return "{:,} added, {:,} changed, {:,} removed".format(*counts)


class Sync:
    """It runs inside one transaction. Without a change, it only reports."""

    def __init__(self, database: Database, change: Change | None, scratch: Path | None) -> None:
        self._database, self._change, self._scratch = database, change, scratch
        self.report = SyncReport()
        self.outcomes: list[Outcome] = []

    def set_objects(self, additions: Sequence[Addition], watch: Watcher) -> None:
        folder = self._database.folder
        examiner = Examiner(folder, self._scratch, keep_corners=False)
        results = self._database.mapped(examiner, self._jobs(additions))
        with contextlib.closing(results):
            watched = watch(results, len(additions))
            for object_id, group in itertools.groupby(watched, lambda item: item.object_id):
                self._set_object(object_id, list(group))

    def remove_all_but(self, additions: Sequence[Addition]) -> None:
        """After any failure nothing is removed: what failed may be the same object, renamed."""
        is_safe = all(outcome.result.status != "failed" for outcome in self.outcomes)
        wanted = {rows.key_of(id_for(addition)) for addition in additions}
        for number, key in self._database.execute("SELECT number, key FROM objects").fetchall():
            if key not in wanted:
                statement = "SELECT id FROM objects WHERE number = ?"
                listed = self.report.removed if is_safe else self.report.spared
                listed.append(self._database.value(statement, number))
                if self._change and is_safe:
                    self._change.remove_object(number)

    def _jobs(
        self, additions: Sequence[Addition]
    ) -> Iterator[tuple[Addition, dict[str, Enrolled]]]:
        by_object: dict[str, list[Addition]] = {}
        for addition in additions:
            by_object.setdefault(id_for(addition), []).append(addition)
        for object_id, group in by_object.items():
            enrolled = enrolled_pictures(self._database, object_id)
            yield from ((addition, enrolled) for addition in group)

    def _set_object(self, object_id: str, group: list[Examined]) -> None:
        row = self._database.find_object(object_id)
        wanted = {item.sha256: item for item in reversed(group) if item.sha256}
        if failures := _failures(group, wanted, is_new=row is None):
            self.outcomes += failures
            return
        details = Details()
        for item in group:
            details |= item.addition.details
        # Rows that name no picture leave the object's pictures alone.
        outdated = [
            (old.number, wanted[sha256].prepared if sha256 in wanted else None)
            for sha256, old in enrolled_pictures(self._database, object_id).items()
            if wanted and (sha256 not in wanted or wanted[sha256].prepared)
        ]
        has_new = any(item.prepared for item in wanted.values())
        if row is None:
            self.report.added.append(object_id)
        elif changed := ["pictures"] * (has_new or bool(outdated)) + differences(row, details):
            self.report.changed[object_id] = changed
        if change := self._change:
            number = change.describe(object_id, details)
            for picture, again in outdated:
                if again is None:
                    change.remove_picture(picture)
                else:
                    change.make_way(picture, again)
        for item in group:
            if item.prepared is None or wanted[item.prepared.sha256] is not item:
                self.outcomes.append(item.unchanged())
            else:
                self.outcomes.append(
                    item.added(change.add_picture(number, item.prepared) if change else 0)
                )


def _failures(group: list[Examined], wanted: dict[str, Examined], is_new: bool) -> list[Outcome]:
    if any(item.failure for item in group):
        others = "left out, because another picture of its object failed"
        return [item.failed(item.failure or others) for item in group]
    reason = ""
    if is_new and not wanted:
        reason = "it has no picture, and is not in the catalogue"
    elif len(wanted) > 1 and any(item.addition.object_id is None for item in group):
        reason = "several pictures have this name; give each an id, or all the same one"
    elif any(i.sha256 and i.addition.corners != wanted[i.sha256].addition.corners for i in group):
        reason = "one file is given twice, with different corners"
    return [item.failed(reason) for item in group if reason]

"""The work for one addition that needs no lock: reading its file, and seeing if it is new."""

import json
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Literal, NamedTuple

from sightmark_protocol.errors import CatalogueError, PictureError
from sightmark_protocol.messages import Corners, Rating
from sightmark_server.catalogue import originals
from sightmark_server.catalogue.additions import (
    Addition,
    checked_details,
    checked_id,
    clean_text,
    corners_from,
)
from sightmark_server.catalogue.database import Database
from sightmark_server.catalogue.enrolment import PictureFile, Prepared
from sightmark_server.index.entry import Postings


@dataclass(frozen=True)
class AddResult:
    path: Path | None
    id: str
    status: Literal["added", "unchanged", "failed"]  # details are set unless it failed
    reason: str = ""  # why it failed
    # The rest is known for a picture that was added.
    recognition: Rating | None = None
    tracking: Rating | None = None
    duplicates: tuple[str, ...] = ()  # the ids of other objects that have the same picture
    look_alikes: tuple[str, ...] = ()

    @property
    def problem(self) -> str:
        return f"{self.path or self.id}: {self.reason}"


class Outcome(NamedTuple):
    """A result that still lacks its duplicates and look-alikes, and what finds those."""

    result: AddResult
    number: int = 0
    postings: Postings | None = None


@dataclass(frozen=True)
class Enrolled:
    """One of an object's pictures."""

    number: int
    corners: Corners | None
    is_indexed: bool
    name: str


@dataclass(frozen=True)
class Examined:
    addition: Addition
    object_id: str
    sha256: str | None = None
    old: Enrolled | None = None  # the same file, as the object had it
    prepared: Prepared | None = None  # None if the old one will do
    failure: str = ""

    def failed(self, reason: str) -> Outcome:
        return Outcome(AddResult(self.addition.path, self.object_id, "failed", reason))

    def unchanged(self) -> Outcome:
        return Outcome(AddResult(self.addition.path, self.object_id, "unchanged"))

    def added(self, number: int) -> Outcome:
        assert self.prepared is not None
        derived = self.prepared.derived
        result = AddResult(self.addition.path, self.object_id, "added", **vars(derived.quality))
        return Outcome(result, number, derived.entry.postings)


def id_for(addition: Addition) -> str:
    stem = addition.path.stem if addition.path else ""
    return clean_text(stem if addition.object_id is None else addition.object_id)


def enrolled_pictures(database: Database, object_id: str) -> dict[str, Enrolled]:
    """By SHA-256."""
    row = database.find_object(object_id)
    pictures = database.execute(
        "SELECT sha256, number, corners, width, name FROM pictures WHERE object = ?",
        row and row["number"],
    )
    return {
        sha256: Enrolled(
            number, corners_from(None, json.loads(corners or "null")), bool(width), name
        )
        for sha256, number, corners, width, name in pictures
    }


@dataclass(frozen=True)
class Examiner:
    """Without a scratch folder nothing is written. `keep_corners` applies where none are given."""

    catalogue: Path
    scratch: Path | None
    keep_corners: bool = True
    start: Path = field(default_factory=Path.cwd)  # of relative paths, also on another machine

    def __call__(self, job: tuple[Addition, dict[str, Enrolled]]) -> Examined:
        addition, enrolled = job
        object_id = id_for(addition)
        try:
            if addition.object_id is None and not object_id.strip():
                raise CatalogueError("its name is blank; give it an id with --object")
            checked_id(object_id)
            addition = replace(addition, details=checked_details(addition.details))
            if addition.path is None:
                return Examined(addition, object_id)
            file = PictureFile.read(self.start / addition.path, addition.data)
            old = enrolled.get(file.sha256)
            corners = addition.corners or (old.corners if old and self.keep_corners else None)
            stored = originals.path_of(self.catalogue, file.sha256)  # if it is lost, this mends it
            if old and old.is_indexed and old.corners == corners and originals.is_intact(stored):
                return Examined(addition, object_id, file.sha256, old)
            return Examined(
                addition, object_id, file.sha256, old, file.prepare(corners, self.scratch)
            )
        except (PictureError, CatalogueError) as error:
            return Examined(addition, object_id, failure=str(error))

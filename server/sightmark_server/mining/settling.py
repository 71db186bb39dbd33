"""Making the catalogue hold what the groups say: objects' members, views and details."""

import json
import uuid
from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from sightmark_protocol import durable, picture_files
from sightmark_protocol.errors import PictureError
from sightmark_protocol.messages import Corners
from sightmark_server.catalogue.additions import corners_from
from sightmark_server.catalogue.change import Change
from sightmark_server.catalogue.database import Database
from sightmark_server.catalogue.enrolment import PictureFile, Prepared
from sightmark_server.mining import describing, reduction, regions, store
from sightmark_server.mining.grouping import Group
from sightmark_server.mining.labels import Labels
from sightmark_server.mining.regions import Box
from sightmark_server.mining.store import Photo

_SAME_BOX = 0.85


@dataclass
class Draft:
    """What can be done for an object with no lock held."""

    group: Group
    labels: Labels
    indexed: set[str]  # the hashes of its pictures so far
    article: Mapping[str, Any] | None = None  # a new one
    views: list[Photo] = field(default_factory=list)
    prepared: dict[str, Prepared] = field(default_factory=dict)  # by hash
    copies: dict[str, Path] = field(default_factory=dict)


def prepare(catalogue: Path, scratch: Path, reduce: bool, use_boxes: bool, draft: Draft) -> Draft:
    group, files = draft.group, {}
    for place, photo in group.photos.items():
        if file := photo.stored_file(catalogue) or _copy(photo, catalogue, scratch, draft.copies):
            files[place] = file
    for place in reduction.representatives(list(files), group.bonds) if reduce else files:
        photo, box = group.photos[place], group.boxes[place]
        if (
            photo.sha256 in draft.indexed
            and photo.box
            and regions.overlap(photo.box, box) > _SAME_BOX
        ):
            group.boxes[place] = photo.box
        else:
            try:
                view = PictureFile(photo.name, picture_files.read_file(files[place]), photo.sha256)
                draft.prepared[photo.sha256] = view.prepare(
                    _corners(box, photo) if use_boxes else None, None
                )
            except PictureError:
                continue
        draft.views.append(photo)
    return draft


def apply(database: Database, change: Change, draft: Draft) -> str | None:
    """Returns the object's id, or None if it has nothing to be recognised by."""
    group = draft.group
    live = {place: p for place, p in group.photos.items() if store.is_live(database, p.number)}
    views = [photo for photo in draft.views if photo in live.values()]
    row = database.execute("SELECT * FROM objects WHERE number = ?", group.object).fetchone()
    written = store.written_for(database, group.object) if group.object else {}
    if not views or written is None:  # the user removed it meanwhile
        return None
    article = draft.article or written.get("article")
    details = describing.described(
        group.abouts, [p.about for p in views if p.about], draft.labels, article
    )
    object_id = (
        row["id"] if row else free_id(database, draft.labels, min(p.sha256 for p in live.values()))
    )
    number = change.describe(object_id, describing.unedited(details, written, row))
    if (new := {**written, **details, "article": article}) != written:
        store.put_written(database, number, new)
    for place, photo in live.items():
        if (photo.object, photo.box) != (number, group.boxes[place]):
            database.execute(
                "REPLACE INTO members VALUES (?, ?, ?)",
                photo.number,
                number,
                json.dumps(group.boxes[place]),
            )
        if photo.sha256 in draft.copies:
            change.keep_file(photo.sha256, draft.copies[photo.sha256])
    held = dict(
        database.execute("SELECT sha256, number FROM pictures WHERE object = ?", number).fetchall()
    )
    kept = {photo.sha256 for photo in views} - draft.prepared.keys()
    for sha256 in (held.keys() & {photo.sha256 for photo in live.values()}) - kept:
        change.drop_picture(held[sha256])
    for photo in views:
        if photo.sha256 in draft.prepared:
            change.add_picture(number, draft.prepared[photo.sha256])
    return object_id


def _copy(photo: Photo, catalogue: Path, scratch: Path, copies: dict[str, Path]) -> Path | None:
    if (data := photo.read(catalogue)) is None:
        return None
    copies[photo.sha256] = path = scratch / uuid.uuid4().hex
    with durable.new_file(path) as file:
        file.write(data)
    return path


def _corners(box: Box, photo: Photo) -> Corners | None:
    return corners_from(
        [share * side - 0.5 for share, side in zip(box, photo.size * 2, strict=True)], None
    )


def free_id(database: Database, labels: Labels, sha256: str) -> str:
    ids = (describing.new_id(labels, sha256, length) for length in range(6, 65))
    return next(each for each in ids if database.find_object(each) is None)

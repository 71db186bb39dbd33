"""One revision of a catalogue. Files reach the disk before the commit that names them."""

import contextlib
import json
import sqlite3
import zlib
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from sightmark_server.catalogue import mined_photos, originals, rows, space
from sightmark_server.catalogue.additions import Details
from sightmark_server.catalogue.database import Database
from sightmark_server.catalogue.enrolment import Derived, Prepared
from sightmark_server.catalogue.segments import SegmentFile, Segments
from sightmark_server.index import segment, store
from sightmark_server.index.entry import Postings

_PICTURES_PER_SEGMENT = 8192  # bounds the memory of a large change
_DETAIL_OF = {"latitude": "position", "longitude": "position", "width_m": "width"}
_NO_DETAILS = dict.fromkeys(
    ("title", "link", "description", "credit", "kind", "width_m", "latitude", "longitude", "fields")
)


@contextlib.contextmanager
def changing(database: Database, scratch: Path, action: str) -> Iterator["Change"]:
    """Holds the writers' lock. The block is committed whole or not at all."""
    with database.writing():
        database.refuse_if_newer()
        change = Change(database, scratch)
        yield change
        change.finish(action)


class Change:
    def __init__(self, database: Database, scratch: Path) -> None:
        self._database, self._scratch = database, scratch
        self._postings: dict[int, Postings] = {}
        self._files: dict[str, Path] = {}
        self._has_details = False
        self._picture_count = 0

    def describe(self, object_id: str, details: Details) -> int:
        """Set an object's details, making it if need be. Returns its number."""
        old = self._database.find_object(object_id)
        if old is not None and not differences(old, details):
            return old["number"]
        self._has_details = True
        row = old or {"key": rows.key_of(object_id), "id": object_id, **_NO_DETAILS}
        return self._database.put("objects", {**row, **_columns(details, row["fields"])})

    def add_picture(self, object_number: int, picture: Prepared) -> int:
        position = picture.capture.position
        row = {
            "object": object_number,
            "name": picture.name,
            "sha256": picture.sha256,
            "corners": picture.corners and json.dumps(picture.corners),
            "latitude": position and position.latitude,
            "longitude": position and position.longitude,
            "taken": picture.capture.taken and picture.capture.taken.isoformat(),
        }
        if picture.copy is not None:
            self._files[picture.sha256] = picture.copy
        return self.put_picture(row, picture.derived)

    def put_picture(self, row: dict[str, Any], derived: Derived | None) -> int:
        """Write the row of a picture that no segment lists, and index it if it could be read."""
        values: tuple[Any, ...] = (None,) * 6
        if derived is not None:
            data = (
                derived.entry.colours.tobytes(),
                store.to_bytes(derived.entry.features),
                derived.template,
            )
            values = (*derived.size, *data, checksum(*data))
        columns = ("width", "height", "colours", "features", "template", "checksum")
        number = self._database.put("pictures", row | dict(zip(columns, values, strict=True)))
        self._picture_count += 1
        if derived is not None:
            self._postings[number] = derived.entry.postings
        if len(self._postings) == _PICTURES_PER_SEGMENT:
            self._write_segment()
        return number

    def keep_file(self, sha256: str, copy: Path) -> None:
        """Of a mined photo that is not indexed."""
        self._files[sha256] = copy

    def remove_picture(self, number: int) -> None:
        """If it was mined, it is not mined again."""
        for (photo,) in self._database.execute(
            """SELECT photo FROM pictures p JOIN photos USING (sha256)
            JOIN members m ON photo = photos.number AND m.object = p.object WHERE p.number = ?""",
            number,
        ).fetchall():
            mined_photos.erase(self._database, photo)
        self.drop_picture(number)

    def make_way(self, number: int, again: Prepared) -> None:
        """For the same file. Cut as before, it is only mended, so a mined one keeps its author."""
        corners = self._database.value("SELECT corners FROM pictures WHERE number = ?", number)
        if corners == (again.corners and json.dumps(again.corners)):
            self.drop_picture(number)
        else:
            self.remove_picture(number)

    def drop_picture(self, number: int) -> None:
        """Its file goes with `originals.erase_removed`, after the commit."""
        execute = self._database.execute
        Segments(self._database).bury(number)
        execute(
            "INSERT INTO erasures (sha256) SELECT sha256 FROM pictures WHERE number = ?", number
        )
        execute("DELETE FROM pictures WHERE number = ?", number)
        self._picture_count += 1

    def remove_object(self, number: int) -> None:
        members = self._database.execute("SELECT photo FROM members WHERE object = ?", number)
        for (photo,) in members.fetchall():
            mined_photos.blank(self._database, photo)
        pictures = self._database.execute("SELECT number FROM pictures WHERE object = ?", number)
        for (picture,) in pictures.fetchall():
            self.drop_picture(picture)
        self._database.execute("DELETE FROM objects WHERE number = ?", number)
        self._has_details = True

    def finish(self, action: str) -> None:
        self._write_segment()
        if self._files:
            space.keep_room(self._database.folder)
        originals.move_in(self._database.folder, self._files)
        if self._has_details or self._picture_count:
            self._database.log_change(action, self._picture_count)

    def _write_segment(self) -> None:
        if self._postings:
            pieces = segment.built(self._postings)
            file = SegmentFile.write(self._scratch, len(self._postings), pieces)
            Segments(self._database).install(file, self._scratch)
            self._postings = {}


def differences(old: sqlite3.Row, details: Details) -> list[str]:
    """The names of the details that would change an object's row."""
    columns = _columns(details, old["fields"])
    changed = (column for column, value in columns.items() if old[column] != value)
    return list(dict.fromkeys(_DETAIL_OF.get(column, column) for column in changed))


def checksum(colours: bytes, features: bytes, template: bytes) -> int:
    return zlib.crc32(colours + features + template)


def _columns(details: Details, old_fields: Any) -> dict[str, Any]:
    columns: dict[str, Any] = dict(details)
    if "position" in columns:
        position = columns.pop("position")
        columns["latitude"] = position and position.latitude
        columns["longitude"] = position and position.longitude
    if columns.get("fields") is not None:
        merged = json.loads(old_fields or "{}") | columns["fields"]
        kept = {name: value for name, value in merged.items() if value is not None}
        columns["fields"] = json.dumps(kept, ensure_ascii=False) if kept else None
    return columns

"""Mining's tables. Call these inside a transaction, but for `Sketches`."""

import functools
import hashlib
import json
import os
import uuid
from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from sightmark_protocol import picture_files
from sightmark_protocol.errors import PictureError
from sightmark_protocol.geometry import Size
from sightmark_server.catalogue import originals
from sightmark_server.catalogue.database import Database
from sightmark_server.mining.links import Link
from sightmark_server.mining.photo import About
from sightmark_server.mining.regions import Box
from sightmark_server.mining.sketch import Sketch

_CACHED_SKETCHES = 600  # about 400 MB, unpacked


@dataclass(frozen=True)
class Photo:
    number: int
    sha256: str
    about: About | None  # None if its object was removed
    name: str = ""
    path: str = ""  # where it was last found
    size: Size = (0, 0)
    object: int | None = None
    box: Box | None = None

    def stored_file(self, catalogue: Path) -> Path | None:
        path = originals.path_of(catalogue, self.sha256)
        return path if path.is_file() else None

    def read(self, catalogue: Path) -> bytes | None:
        """None if it is not stored, and its folder has gone or changed since it was read."""
        try:
            data = picture_files.read_file(self.stored_file(catalogue) or Path(self.path))
        except PictureError:
            return None
        return data if hashlib.sha256(data).hexdigest() == self.sha256 else None


def photos_of(database: Database, object_number: int | None = None) -> list[Photo]:
    """All, or one object's. They come in the order of their hashes, whatever order they came in."""
    chosen = "" if object_number is None else f"WHERE object = {int(object_number)}"
    rows = database.execute(
        f"""SELECT number, sha256, about, object, box FROM photos
        LEFT JOIN members ON photo = number {chosen} ORDER BY sha256"""
    )
    found = []
    for number, sha256, text, owner, box in rows:
        if text is None:
            found.append(Photo(number, sha256, None))
            continue
        own = json.loads(text)
        about, size = About.from_json(own), tuple(own["size"])
        found.append(
            Photo(
                number,
                sha256,
                about,
                own["name"],
                own["path"],
                size,
                owner,
                box and tuple(json.loads(box)),
            )
        )
    return found


def put_photo(database: Database, photo: Photo, sketch: Sketch | None) -> None:
    """A new one has the number 0 and a sketch."""
    assert photo.about is not None
    data = (
        sketch.to_bytes()
        if sketch
        else database.value("SELECT sketch FROM photos WHERE number = ?", photo.number)
    )
    own = {"name": photo.name, "path": photo.path, "size": photo.size, **photo.about.as_json()}
    row = {
        "number": photo.number or None,
        "sha256": photo.sha256,
        "people": b"".join(sorted(photo.about.people)),
        "about": json.dumps(own),
        "sketch": data,
    }
    number = database.put("photos", row)
    if not photo.number:
        database.execute("INSERT INTO unlinked VALUES (?)", number)


def is_live(database: Database, photo: int) -> bool:
    """Whether it has not been removed, as it may be while mining runs."""
    return bool(database.value("SELECT about NOTNULL FROM photos WHERE number = ?", photo))


def barred_keys(database: Database) -> set[bytes]:
    return {key for (key,) in database.execute("SELECT key FROM barred")}


def links_of(database: Database, object_number: int | None = None) -> list[Link]:
    """All, or those within one object."""
    query, values = "SELECT first, second, places FROM links", []
    if object_number is not None:
        own = "(SELECT photo FROM members WHERE object = ?1)"
        query, values = f"{query} WHERE first IN {own} AND +second IN {own}", [object_number]
    return [Link.from_bytes(*row) for row in database.execute(query, *values)]


def put_links(database: Database, links: Iterable[Link]) -> None:
    for link in links:
        database.execute(
            """INSERT OR IGNORE INTO links SELECT ?1, ?2, ?3
            WHERE (SELECT count(*) FROM photos WHERE number IN (?1, ?2)) = 2""",
            link.first, link.second, link.places.tobytes(),
        )  # fmt: skip


def written_for(database: Database, object_number: int) -> dict[str, Any] | None:
    """None unless the object was mined."""
    text = database.value("SELECT written FROM mined WHERE number = ?", object_number)
    return text and json.loads(text)


def put_written(database: Database, object_number: int, written: dict[str, Any]) -> None:
    database.put("mined", {"number": object_number, "written": json.dumps(written)})


class Sketches:
    """For any thread. With a scratch folder, it can be sent to another machine."""

    def __init__(self, source: "Database | _Packed", scratch: Path | None = None) -> None:
        self._source, self._scratch = source, scratch
        self.cached = functools.lru_cache(_CACHED_SKETCHES)(self.read)

    def read(self, photo: int) -> Sketch | None:
        if isinstance(source := self._source, _Packed):
            data = source.read(photo)
        else:
            with source.reading():
                data = source.value("SELECT sketch FROM photos WHERE number = ?", photo)
        return Sketch.from_bytes(data) if data else None

    def __reduce__(self) -> tuple[type, tuple[object, ...]]:
        """SQLite's log does not work across machines, so those read a plain file."""
        if isinstance(self._source, Database):
            assert self._scratch is not None
            self._source = _Packed.of(self._source, self._scratch / uuid.uuid4().hex)
        return Sketches, (self._source,)


@dataclass(frozen=True)
class _Packed:
    path: Path
    spans: dict[int, tuple[int, int]]  # lengths and starts, by photo

    @classmethod
    def of(cls, database: Database, path: Path) -> "_Packed":
        spans = {}
        with database.reading(), path.open("wb") as file:
            for number, data in database.execute("SELECT number, sketch FROM photos"):
                spans[number] = len(data), file.tell()
                file.write(data)
        return cls(path, spans)

    def read(self, photo: int) -> bytes:
        with self.path.open("rb") as file:
            return os.pread(file.fileno(), *self.spans.get(photo, (0, 0)))

"""Looking through a catalogue a page at a time, however large it is."""

import bisect
import hashlib
import itertools
import json
import re
import sqlite3
import unicodedata
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from sightmark_protocol import picture_files, pictures
from sightmark_protocol.errors import PictureError
from sightmark_server.catalogue import originals
from sightmark_server.catalogue.additions import Addition, clean_text, corners_from
from sightmark_server.catalogue.database import Database
from sightmark_server.catalogue.enrolment import enrolled_part
from sightmark_server.catalogue.listing import ListedObject, listed

_SMALL, _LARGE = 400 * 300, 1200 * 900
_ACCENTS = re.compile("[\u0300-\u036f]")
_STROKED = dict(zip("łøđħ\u0131", "lodhi", strict=True))  # Unicode does not take these apart
_SEARCHED = 500  # characters of a description


@dataclass(frozen=True)
class ShownPicture:
    number: int
    name: str


@dataclass(frozen=True)
class Shown(ListedObject):
    pictures: list[ShownPicture]
    is_mined: bool


@dataclass(frozen=True)
class Page:
    total: int  # in the whole catalogue
    objects: list[Shown]
    next: int | None


class Browser:
    """For any thread."""

    def __init__(self, database: Database) -> None:
        self._database = database
        self._state: object = None
        self._total = 0
        self._texts: _Texts | None = None

    def page(self, search: str, before: int | None, limit: int) -> Page:
        database, end = self._database, 2**62 if before is None else before
        with database.reading():
            if (state := (database.identity, database.revision())) != self._state:
                self._state, self._texts = state, None
                self._total = database.value("SELECT count(*) FROM objects")
            if words := _plain(clean_text(search)).split():
                self._texts = self._texts or _Texts(database)
                numbers = list(itertools.islice(self._texts.holding(words, end), limit + 1))
                chosen = "number IN (SELECT value FROM json_each(?))", json.dumps(numbers)
            else:
                chosen = "number < ?", str(end)
            query = f"SELECT * FROM objects WHERE {chosen[0]} ORDER BY number DESC LIMIT ?"
            rows = database.execute(query, chosen[1], limit + 1).fetchall()
            more = rows[limit - 1]["number"] if len(rows) > limit else None
            return Page(self._total, list(map(self._shown, rows[:limit])), more)

    def one(self, object_id: str) -> Shown | None:
        with self._database.reading():
            row = self._database.find_object(clean_text(object_id))
            return None if row is None else self._shown(row)

    def is_free(self, object_id: str, data: bytes) -> bool:
        """Whether no object has this id, or the one that does has this very file."""
        with self._database.reading():
            row = self._database.find_object(clean_text(object_id))
            held = "SELECT 1 FROM pictures WHERE object = ? AND sha256 = ?"
            return not row or bool(
                self._database.value(held, row[0], hashlib.sha256(data).hexdigest())
            )

    def jpeg(self, picture: int, whole: bool) -> bytes | None:
        if (row := self._picture(picture)) is None:
            return None
        corners = None if whole else json.loads(row["corners"] or "null")
        try:
            part = enrolled_part(self._original(row), corners, _LARGE if whole else _SMALL)
        except PictureError:  # its file is lost
            return row["template"]
        return pictures.encode_jpeg(part, 85)

    def corners_of(self, picture: int) -> list[list[float]] | None:
        """As shares of its upright width and height; None if it is enrolled whole."""
        if (row := self._picture(picture)) is None or row["corners"] is None:
            return None
        size = picture_files.decode(self._original(row), _SMALL).original_size
        return (np.add(json.loads(row["corners"]), 0.5) / size).tolist()

    def with_corners(self, picture: int, shares: Sequence[Sequence[float]]) -> Addition | None:
        """What enrols a picture again, cut at these shares of its upright width and height."""
        if (row := self._picture(picture)) is None or row["is_mined"]:
            return None
        data = self._original(row)
        pixels = np.multiply(shares, picture_files.decode(data, _SMALL).original_size) - 0.5
        return Addition(Path(row["name"]), row["id"], {}, corners_from(None, pixels.tolist()), data)

    def _picture(self, number: int) -> sqlite3.Row | None:
        with self._database.reading():
            return self._database.execute(
                """SELECT id, name, sha256, corners, template,
                object IN (SELECT number FROM mined) AS is_mined
                FROM pictures p JOIN objects o ON o.number = object WHERE p.number = ?""",
                number,
            ).fetchone()

    def _original(self, row: sqlite3.Row) -> bytes:
        return picture_files.read_file(originals.path_of(self._database.folder, row["sha256"]))

    def _shown(self, row: sqlite3.Row) -> Shown:
        own = "SELECT number, name FROM pictures WHERE object = ? ORDER BY number"
        return Shown(
            **vars(listed(self._database, row)),
            pictures=[ShownPicture(*each) for each in self._database.execute(own, row["number"])],
            is_mined=bool(
                self._database.value("SELECT 1 FROM mined WHERE number = ?", row["number"])
            ),
        )


class _Texts:
    """All objects' words as one text, in memory only: an index on disk would outlast a removal."""

    def __init__(self, database: Database) -> None:
        numbers, text = database.execute(
            f"""SELECT json_group_array(number), group_concat(line, char(0)) FROM (
            SELECT number, id || ' ' || coalesce(title, '') || ' ' ||
            coalesce(substr(description, 1, {_SEARCHED}), '') AS line
            FROM objects ORDER BY number)"""
        ).fetchone()
        self._numbers = json.loads(numbers)
        self._text = b"" if text is None else _plain(text).encode() + b"\0"
        ends = np.flatnonzero(np.frombuffer(self._text, np.uint8) == 0)
        self._starts = [0, *(ends + 1).tolist()]

    def holding(self, words: Sequence[str], before: int) -> Iterator[int]:
        """The objects that have all of them, the newest first."""
        longest, *others = sorted((word.encode() for word in words), key=len, reverse=True)
        end = self._starts[bisect.bisect_left(self._numbers, before)]
        while (at := self._text.rfind(longest, 0, end)) >= 0:
            line = bisect.bisect_right(self._starts, at) - 1
            end = self._starts[line]
            if all(word in self._text[end : self._starts[line + 1]] for word in others):
                yield self._numbers[line]


def _plain(text: str) -> str:
    """With no case or accents."""
    letters = _ACCENTS.sub("", unicodedata.normalize("NFKD", text.casefold()))
    for stroked, plain in _STROKED.items():
        letters = letters.replace(stroked, plain)
    return letters

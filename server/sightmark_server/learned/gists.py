"""A catalogue's model, and each picture's gist as a reader keeps it."""

import hashlib
from dataclasses import dataclass

import numpy as np

from sightmark_protocol.errors import ModelError
from sightmark_protocol.geometry import Array
from sightmark_server.catalogue.database import Database
from sightmark_server.jit import kernel
from sightmark_server.learned.model import Model

_SCALE = 400  # no part of a unit vector of this length comes near 127 / 400
_loaded: dict[str, Model] = {}


def model_of(database: Database) -> Model | None:
    """Inside a transaction."""
    if (sha256 := database.value("SELECT sha256 FROM model")) is None:
        return None
    if (model := _loaded.get(sha256)) is None:
        data = database.value("SELECT data FROM model")
        if hashlib.sha256(data).hexdigest() != sha256:
            raise ModelError(
                f"the model of {database.name!r} is damaged; run `sightmark model drop`, then `use`"
            )
        _loaded.clear()
        model = _loaded[sha256] = Model(data, database.name)
    return model


def packed(gist: Array) -> Array:
    return np.round(gist * _SCALE).clip(-127, 127).astype(np.int8)


@dataclass(frozen=True)
class Gists:
    model: Model
    pictures: Array  # their numbers, ascending; some may have been removed since
    rows: Array

    @classmethod
    def of(cls, database: Database, old: "Gists | None") -> "Gists | None":
        """Inside `reading`. Only those newer than `old`'s are read."""
        if (model := model_of(database)) is None:
            return None
        if old is None or old.model.sha256 != model.sha256:
            old = cls(model, np.empty(0, np.int64), np.empty((0, model.width), np.int8))
        new = database.execute(
            "SELECT number, gist FROM gists WHERE number > ? AND gist NOTNULL ORDER BY number",
            int(old.pictures[-1:].sum()),
        ).fetchall()
        if not new:
            return old
        rows = np.frombuffer(b"".join(gist for _, gist in new), np.int8).reshape(len(new), -1)
        numbers = [number for number, _ in new]
        return cls(model, np.append(old.pictures, numbers), np.vstack([old.rows, rows]))

    def of_picture(self, picture: int) -> Array | None:
        place = np.searchsorted(self.pictures, picture)
        return self.rows[place] if picture in self.pictures[place : place + 1] else None

    def likeness(self, gist: Array) -> Array:
        """For a packed gist, its cosine with each."""
        return cosines(self.rows, gist)

    def likeness_of(self, pictures: Array, gist: Array) -> Array:
        """A picture that has no gist yet counts as middling."""
        found, known = np.full(len(pictures), 0.5), np.isin(pictures, self.pictures)
        found[known] = cosines(self.rows[np.searchsorted(self.pictures, pictures[known])], gist)
        return found


@kernel
def cosines(rows: Array, gist: Array) -> Array:
    found = np.empty(len(rows), np.float32)
    for row in range(len(rows)):
        total = np.int32(0)
        for part in range(len(gist)):
            total += np.int32(rows[row, part]) * np.int32(gist[part])
        found[row] = total / _SCALE**2
    return found

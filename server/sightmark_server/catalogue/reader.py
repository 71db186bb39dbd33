"""Reading a catalogue while writers change it."""

import contextlib
import functools
import hashlib
import json
import math
from collections.abc import Callable, Iterator
from dataclasses import dataclass

import numpy as np

from sightmark_protocol import pictures
from sightmark_protocol.alignment import Anchor
from sightmark_protocol.errors import CatalogueError
from sightmark_protocol.geometry import Array, Size
from sightmark_protocol.messages import Kind, Position
from sightmark_server.catalogue import rows
from sightmark_server.catalogue.database import Database
from sightmark_server.catalogue.rebuilding import rebuild_if_stale
from sightmark_server.catalogue.segments import Segments, Sharding, StaleIndexError
from sightmark_server.features import codebook
from sightmark_server.index import store
from sightmark_server.index.inverted import Index
from sightmark_server.learned.gists import Gists

_CACHED_VIEWS = 128
_SIGHT_M = 300
_METRES_PER_DEGREE = 111_200
_MAX_NEARBY = 20_000


@dataclass(frozen=True)
class View:
    """One enrolled picture, unpacked for matching. Positions are in its template's pixels."""

    picture: int
    name: str
    object_id: str
    title: str
    kind: Kind | None
    width_m: float | None
    position: Position | None
    size: Size
    template_jpeg: bytes
    keypoints: Array
    vectors: Array
    scorer: Array

    @functools.cached_property
    def template_key(self) -> str:
        return hashlib.sha256(self.template_jpeg).hexdigest()[:16]

    @functools.cached_property
    def template(self) -> Array:
        template = pictures.decode_template(self.template_jpeg)
        if template is None:
            raise _damaged(self.object_id)
        return template

    @functools.cached_property
    def anchor(self) -> Anchor:
        return Anchor.from_template(self.template)


class Snapshot:
    """The catalogue at one revision. Use it only inside `Reader.snapshot`."""

    def __init__(self, database: Database, index: Index, gists: Gists | None) -> None:
        self.database = database
        self.gists = gists
        self.index = index
        self.revision = database.revision()
        self.name = database.name
        self.emptiness = f"the catalogue {self.name!r} is empty; fill it with `sightmark add`"
        # Caches of methods would keep an outdated snapshot alive until the next full collection.
        cached = functools.lru_cache(_CACHED_VIEWS)
        self.view = cached(functools.partial(_load_view, database))
        self.patches = cached(functools.partial(_patches_of, gists, self.view))

    def alike(self, gist: Array, count: int) -> tuple[Array, Array]:
        """The pictures whose gists are nearest to a packed one, nearest first, and the cosines."""
        assert self.gists is not None
        likeness = self.gists.likeness(gist)
        rows = np.flatnonzero(self._has_gist)
        if len(rows) > count:
            rows = rows[np.argpartition(-likeness[rows], count)[:count]]
        rows = rows[np.argsort(-likeness[rows], kind="stable")]
        return self.gists.pictures[rows], likeness[rows]

    @functools.cached_property
    def _has_gist(self) -> Array:
        assert self.gists is not None
        return self.index.holds(self.gists.pictures)

    def pictures_near(self, position: Position) -> list[int]:
        """Those within sight of a position, allowing for its accuracy. Where an object's position
        is not stated, each of its pictures counts as being where it was taken."""
        reach = (_SIGHT_M + 2 * (position.accuracy_m or 0)) / _METRES_PER_DEGREE
        across = reach / max(math.cos(math.radians(position.latitude)), 1e-6)
        near = """{0}.latitude BETWEEN ?1 - ?2 AND ?1 + ?2
            AND min(abs({0}.longitude - ?3), 360 - abs({0}.longitude - ?3)) <= ?4"""
        joined = "SELECT p.number FROM pictures p JOIN objects o ON o.number = object"
        found = self.database.execute(
            f"""{joined} WHERE {near.format("o")} UNION ALL
            {joined} WHERE {near.format("p")} AND o.latitude IS NULL LIMIT ?5""",
            position.latitude, reach, position.longitude, across, _MAX_NEARBY,
        )  # fmt: skip
        return [number for (number,) in found]

    def names(self, picture: int) -> tuple[str, str]:
        """A picture's file name, and its object's id."""
        name, object_id = self.database.execute(
            """SELECT name, id FROM pictures p JOIN objects o ON o.number = object
            WHERE p.number = ?""",
            picture,
        ).fetchone()
        return name, object_id

    def views_of(self, object_id: str) -> list[int]:
        found = self.database.execute(
            "SELECT number FROM pictures WHERE object = (SELECT number FROM objects WHERE key = ?)",
            rows.key_of(object_id),
        )
        return [number for (number,) in found]

    def colours(self, numbers: Array) -> Array:
        """A row for each of these pictures."""
        found = self.database.execute(
            "SELECT colours FROM json_each(?) JOIN pictures ON number = value ORDER BY key",
            json.dumps(numbers.tolist()),
        )
        return np.frombuffer(b"".join(row[0] for row in found), np.uint8).reshape(len(numbers), -1)


def _load_view(database: Database, picture: int) -> View:
    row = database.execute(
        """SELECT name, id, coalesce(title, id), kind, width_m,
        coalesce(o.latitude, p.latitude), coalesce(o.longitude, p.longitude),
        width, height, features, template
        FROM pictures p JOIN objects o ON o.number = object WHERE p.number = ?""",
        picture,
    ).fetchone()
    name, object_id, title, kind, width_m, latitude, longitude, width, height, data, jpeg = row
    position = None if latitude is None else Position(latitude, longitude)
    try:
        features = store.from_bytes(data)
    except ValueError:
        raise _damaged(object_id) from None
    vectors = codebook.shipped().decode(features["code"])
    keypoints = store.unpack_keypoints(features["keypoint"], (width, height))
    return View(
        picture, name, object_id, title, kind, width_m, position, (width, height), jpeg,
        keypoints, vectors, codebook.scorer(vectors),
    )  # fmt: skip


def _patches_of(gists: Gists | None, view: Callable[[int], View], picture: int) -> Array:
    assert gists is not None
    return gists.model.describe(view(picture).template).patches


def _damaged(object_id: str) -> CatalogueError:
    return CatalogueError(f"what is kept of {object_id!r} is damaged; run `sightmark check`")


class Reader:
    def __init__(self, database: Database, shards: Sharding | None = None) -> None:
        self._database, self._shards = database, shards
        self._segments = Segments(database)
        self._newest: tuple[object, Snapshot] | None = None  # with the state that it shows
        self._known: tuple[object, Gists | None] = None, None  # with the file that they are of

    @contextlib.contextmanager
    def snapshot(self) -> Iterator[Snapshot]:
        """The newest revision, held still for the block."""
        database = self._database
        while True:
            with database.reading():
                state = database.identity, database.revision(), self._segments.listed()
                if self._newest is None or self._newest[0] != state:
                    try:
                        index = self._segments.open_index(self._shards)
                        self._newest = state, Snapshot(database, index, self._gists())
                    except StaleIndexError:
                        self._newest = None
                if self._newest is not None:
                    yield self._newest[1]
                    return
            # Either a merge has just deleted those segments, or they need rebuilding.
            rebuild_if_stale(database)

    def _gists(self) -> Gists | None:
        identity, (file, old) = self._database.identity, self._known
        self._known = identity, Gists.of(self._database, old if file == identity else None)
        return self._known[1]

"""Reading a catalogue while writers change it."""

import contextlib
import functools
import math
from collections.abc import Iterator
from dataclasses import dataclass

from sightmark_protocol import pictures
from sightmark_protocol.alignment import Anchor
from sightmark_protocol.errors import CatalogueError
from sightmark_protocol.geometry import Array, Size
from sightmark_protocol.messages import Kind, Position
from sightmark_server.catalogue.database import Database
from sightmark_server.catalogue.enrolment import clean_text
from sightmark_server.catalogue.manifest import Manifest, StaleIndexError
from sightmark_server.catalogue.writer import Writer
from sightmark_server.features import codebook
from sightmark_server.index.entry import unpack_keypoints
from sightmark_server.index.inverted import Index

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
    template_key: str
    template_jpeg: bytes
    keypoints: Array
    vectors: Array
    scorer: Array

    @functools.cached_property
    def template(self) -> Array:
        template = pictures.decode_template(self.template_jpeg)
        if template is None:
            raise CatalogueError(f"the template of {self.object_id!r} is damaged")
        return template

    @functools.cached_property
    def anchor(self) -> Anchor:
        return Anchor.from_template(self.template)


class Snapshot:
    """The catalogue at one revision. Use it only inside `Reader.snapshot`."""

    def __init__(self, database: Database, index: Index) -> None:
        self._database = database
        self.index = index
        self.revision = database.revision()
        self.name = clean_text(database.folder.resolve().name)
        self.emptiness = f"the catalogue {self.name!r} is empty; fill it with `sightmark add`"
        self.view = functools.lru_cache(_CACHED_VIEWS)(self._load_view)

    @functools.cached_property
    def object_count(self) -> int:
        return self._database.value("SELECT count(*) FROM objects")

    def pictures_near(self, position: Position) -> list[int]:
        """Those of objects within sight of a position, allowing for its accuracy."""
        reach = (_SIGHT_M + 2 * (position.accuracy_m or 0)) / _METRES_PER_DEGREE
        across = reach / max(math.cos(math.radians(position.latitude)), 1e-6)
        rows = self._database.execute(
            """SELECT number FROM objects JOIN pictures ON object_id = id
            WHERE latitude BETWEEN ?1 - ?2 AND ?1 + ?2
            AND min(abs(longitude - ?3), 360 - abs(longitude - ?3)) <= ?4 LIMIT ?5""",
            position.latitude, reach, position.longitude, across, _MAX_NEARBY,
        )  # fmt: skip
        return [number for (number,) in rows]

    def names(self, picture: int) -> tuple[str, str]:
        """A picture's file name, and its object's id."""
        statement = "SELECT name, object_id FROM pictures WHERE number = ?"
        return self._database.execute(statement, picture).fetchone()

    def views_of(self, object_id: str) -> list[int]:
        rows = self._database.execute("SELECT number FROM pictures WHERE object_id = ?", object_id)
        return [number for (number,) in rows]

    def _load_view(self, picture: int) -> View:
        row = self._database.execute(
            """SELECT name, id, title, kind, width_m, latitude, longitude, sha256,
            jpeg, width, height
            FROM pictures JOIN objects ON id = object_id JOIN templates ON picture = number
            WHERE number = ?""",
            picture,
        ).fetchone()
        name, object_id, title, kind, width_m, latitude, longitude, sha256, jpeg = row[:-2]
        position = None if latitude is None else Position(latitude, longitude)
        codes, keypoints = self.index.stored_features(picture)
        vectors = codebook.shipped().decode(codes)
        return View(
            picture, name, object_id, title, kind, width_m, position, row[-2:], sha256[:16], jpeg,
            unpack_keypoints(keypoints, row[-2:]), vectors, codebook.scorer(vectors),
        )  # fmt: skip


class Reader:
    def __init__(self, database: Database) -> None:
        self._database = database
        self._snapshot: Snapshot | None = None

    @contextlib.contextmanager
    def snapshot(self) -> Iterator[Snapshot]:
        """The newest revision, held still for the block."""
        database = self._database
        while True:
            with database.reading():
                if self._snapshot is None or self._snapshot.revision != database.revision():
                    try:
                        self._snapshot = Snapshot(database, Manifest(database).open_index())
                    except StaleIndexError:
                        self._snapshot = None
                if self._snapshot is not None:
                    yield self._snapshot
                    return
            # Either a writer has just merged those segments away, or they need rebuilding.
            Writer(database).repair_index()

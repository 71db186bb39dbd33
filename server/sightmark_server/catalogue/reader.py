"""Reading a catalogue while writers change it."""

import contextlib
import functools
from collections.abc import Iterator
from dataclasses import dataclass

from sightmark_protocol import geometry, pictures
from sightmark_protocol.alignment import Anchor
from sightmark_protocol.errors import CatalogueError
from sightmark_protocol.geometry import Array
from sightmark_protocol.messages import Kind
from sightmark_server.catalogue.database import Database
from sightmark_server.catalogue.manifest import Manifest, StaleIndexError
from sightmark_server.catalogue.writer import Writer
from sightmark_server.features import codebook
from sightmark_server.index.entry import unpack_keypoints
from sightmark_server.index.inverted import Index

_CACHED_VIEWS = 64


@dataclass(frozen=True)
class View:
    """One enrolled picture, unpacked for matching. Positions are in its template's pixels."""

    picture: int
    name: str
    object_id: str
    title: str
    kind: Kind | None
    width_m: float | None
    template_key: str
    template_jpeg: bytes
    template: Array
    keypoints: Array
    scorer: Array

    @functools.cached_property
    def anchor(self) -> Anchor:
        return Anchor.from_template(self.template)


class Snapshot:
    """The catalogue at one revision. Use it only inside `Reader.snapshot`."""

    def __init__(self, database: Database, index: Index) -> None:
        self._database = database
        self.index = index
        self.revision = database.revision()
        self.view = functools.lru_cache(_CACHED_VIEWS)(self._load_view)

    @functools.cached_property
    def object_count(self) -> int:
        return self._database.value("SELECT count(*) FROM objects")

    def _load_view(self, picture: int) -> View:
        *about, sha256, jpeg = self._database.execute(
            """SELECT name, id, title, kind, width_m, sha256, jpeg FROM pictures
            JOIN objects ON id = object_id JOIN templates ON picture = number WHERE number = ?""",
            picture,
        ).fetchone()
        template = pictures.decode_template(jpeg)
        if template is None:
            raise CatalogueError(f"catalogue {self._database.folder}: a template is damaged")
        codes, keypoints = self.index.stored_features(picture)
        name, object_id, title, kind, width_m = about
        return View(
            picture, name, object_id, title, kind, width_m, sha256[:16], jpeg, template,
            unpack_keypoints(keypoints, geometry.size_of(template)),
            codebook.scorer(codebook.shipped().decode(codes)),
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

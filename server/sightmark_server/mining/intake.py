"""Taking photos into mining's tables, and linking the new ones. A crash loses one batch."""

import enum
import functools
import hashlib
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

from sightmark_protocol import picture_files
from sightmark_protocol.errors import PictureError
from sightmark_server.catalogue.additions import clean_text
from sightmark_server.catalogue.database import Database
from sightmark_server.learned.gists import model_of
from sightmark_server.learned.model import Model
from sightmark_server.mining import store
from sightmark_server.mining.collection import Source
from sightmark_server.mining.linker import Linker
from sightmark_server.mining.matcher import cell_of
from sightmark_server.mining.metadata import completed
from sightmark_server.mining.sketch import PlainError, Sketch
from sightmark_server.mining.store import Photo, Sketches
from sightmark_server.parallel import batches
from sightmark_server.progress import StageWatcher, unwatched


@dataclass
class Intake:
    new: int = 0
    barred: int = 0
    problems: list[str] = field(default_factory=list)


class _LeftOut(enum.Enum):
    BARRED = enum.auto()
    PLAIN = enum.auto()


def take_in(
    database: Database, sources: Sequence[Source], watch: StageWatcher = unwatched
) -> Intake:
    with database.reading():
        known = {photo.sha256: photo for photo in store.photos_of(database)}
        barred, model = store.barred_keys(database), model_of(database)

    examine = functools.partial(_examine, known, barred, Path.cwd(), model)
    intake, seen = Intake(), set()
    # Of two files with the same bytes, the first counts: the one that more is known of.
    ordered = sorted(sources, key=lambda source: (-len(source.about.as_json()), source.path))
    for batch in batches(watch(database.mapped(examine, ordered), "Reading", len(ordered))):
        with database.writing():
            for outcome in batch:
                if isinstance(outcome, _LeftOut):
                    intake.barred += outcome is _LeftOut.BARRED
                elif isinstance(outcome, str):
                    intake.problems.append(outcome)
                elif outcome[0].sha256 not in seen:
                    photo, sketch = outcome
                    seen.add(photo.sha256)
                    intake.new += sketch is not None
                    if sketch or (
                        photo != known[photo.sha256] and store.is_live(database, photo.number)
                    ):
                        store.put_photo(database, photo, sketch)
    return intake


def link_new(database: Database, scratch: Path, watch: StageWatcher = unwatched) -> None:
    """Two photos are verified if either finds the other, so their order does not matter."""
    with database.reading():
        photos = store.photos_of(database)
        waiting = {photo for (photo,) in database.execute("SELECT photo FROM unlinked")}
    if not waiting:
        return
    new = sorted((p for p in photos if p.number in waiting), key=cell_of)
    found = database.mapped(
        Linker(database.folder, photos, Sketches(database, scratch)).links_from, new
    )
    for batch in batches(zip(new, watch(found, "Matching", len(new)), strict=True)):
        with database.writing():
            for photo, own in batch:
                store.put_links(database, own)
                database.execute("DELETE FROM unlinked WHERE photo = ?", photo.number)


def _examine(
    known: Mapping[str, Photo], barred: set[bytes], start: Path, model: Model | None, source: Source
) -> tuple[Photo, Sketch | None] | _LeftOut | str:
    """A photo, with its sketch if it is new; or why not, as a line if it is a problem."""
    try:
        data = picture_files.read_file(start / source.path)
        sha256, about = hashlib.sha256(data).hexdigest(), completed(source.about, data)
        old = known.get(sha256)
        if barred & {bytes.fromhex(sha256), *about.people} or (old and old.about is None):
            return _LeftOut.BARRED
        own: dict[str, Any] = {
            "name": clean_text(source.path.name),
            "path": str(start / source.path),
        }
        if old is not None:  # a copy that has lost its manifest must not erase the credit
            assert old.about is not None
            return replace(old, about=replace(old.about, **about.as_json()), **own), None
        sketch = Sketch.of(data, model)
        return Photo(0, sha256, about, size=sketch.size, **own), sketch
    except PlainError:
        return _LeftOut.PLAIN
    except PictureError as error:
        return f"{source.path}: {error}"

"""Saying what a photo shows: each object's box, title, tags, place and article."""

import itertools
from collections.abc import Iterator, Sequence
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any

import numpy as np

from sightmark_protocol import geometry, picture_files
from sightmark_protocol.errors import CatalogueError
from sightmark_protocol.geometry import Array, Size
from sightmark_server.catalogue.capture import read_capture
from sightmark_server.catalogue.listing import listed
from sightmark_server.catalogue.reader import Reader, Snapshot
from sightmark_server.mining import store
from sightmark_server.recognition.findings import Sighting
from sightmark_server.recognition.recognizer import recognize

_PIXELS = 1600 * 1200
_STARTS = (0, 0.25, 0.5)
_CREDITS = ("author", "uploader", "licence", "licence_link", "link")
_LEAST_TILED = 320
_SURE = 0.998  # for a part: nine more tries are nine more chances of a wrong label


@dataclass(frozen=True)
class Label:
    id: str
    title: str
    confidence: float
    box: tuple[float, float, float, float]  # left, top, right and bottom, in the upright photo
    tags: list[str]
    position: tuple[float, float] | None
    article: dict[str, str] | None  # its title and link
    link: str | None
    description: str | None
    credit: str | None
    matched: dict[str, Any]  # what is known of the catalogue's photo that it was recognised by


@dataclass(frozen=True)
class Annotation:
    image: Path
    size: Size
    objects: list[Label]

    def as_json(self) -> dict[str, Any]:
        return {**asdict(self), "image": str(self.image)}


def annotate(reader: Reader, path: Path) -> Annotation:
    """The photo's own position, if it has one, favours objects nearby."""
    data = picture_files.read_file(path)
    photo, position = picture_files.decode(data, _PIXELS), read_capture(data).position
    size = geometry.size_of(photo.pixels)
    original_from_seen = geometry.resizing(size, photo.original_size)
    labels: dict[str, list[Label]] = {}
    with reader.snapshot() as catalogue:
        if not catalogue.index.picture_count:
            raise CatalogueError(catalogue.emptiness)
        for left, top, right, bottom in _parts(size):
            part, earlier = photo.pixels[top:bottom, left:right], set(labels)
            is_whole = part.size == photo.pixels.size
            for sighting in recognize(catalogue, np.ascontiguousarray(part), position):
                outline = geometry.project(original_from_seen, sighting.outline + [left, top])
                if is_whole or (sighting.object_id not in earlier and sighting.confidence > _SURE):
                    label = _label(catalogue, sighting, outline, photo.original_size)
                    labels.setdefault(sighting.object_id, []).append(label)
            if labels and is_whole:
                break
    return Annotation(path, photo.original_size, [each for own in labels.values() for each in own])


def _parts(size: Size) -> Iterator[list[int]]:
    """The whole, then overlapping quarters: a tower across a field is lost among the whole's
    features, and an album can spare the time that a live camera cannot."""
    yield [0, 0, *size]
    for x, y in itertools.product(_STARTS, repeat=2) if min(size) >= _LEAST_TILED else ():
        yield (np.array([x, y, x + 0.5, y + 0.5]) * (size * 2)).astype(int).tolist()


def _label(catalogue: Snapshot, sighting: Sighting, outline: Array, size: Size) -> Label:
    database, view = catalogue.database, sighting.evidence.view
    row = database.find_object(view.object_id)
    assert row is not None
    about = listed(database, row)
    shown = geometry.intersection(outline, geometry.picture_outline(size))
    shown = (shown if len(shown) else outline).clip(0, [size[0] - 1, size[1] - 1]).round(1)
    sha256 = database.value("SELECT sha256 FROM pictures WHERE number = ?", view.picture)
    source = next(
        (p.about for p in store.photos_of(database, row["number"]) if p.sha256 == sha256), None
    )
    known = source.as_json() if source else {}
    credited = {name: value for name, value in known.items() if name in _CREDITS}
    article = about.fields.get("article")
    return Label(
        about.id,
        about.title,
        round(sighting.confidence, 4),
        (*shown.min(axis=0).tolist(), *shown.max(axis=0).tolist()),
        _tags(about.fields.get("tags")),
        about.position,
        article if isinstance(article, dict) else None,
        about.link,
        about.description,
        about.credit,
        {"name": view.name, **credited},
    )


def _tags(field: Any) -> list[str]:
    """A user's own may be one text."""
    parts: Sequence[Any] = field if isinstance(field, list) else str(field or "").split(",")
    return [tag for part in parts if (tag := str(part).strip())]

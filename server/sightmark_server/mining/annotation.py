"""Saying what a photo shows: each object's box, title, tags, place and article."""

from collections.abc import Sequence
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any

from sightmark_protocol import geometry, picture_files
from sightmark_protocol.errors import CatalogueError
from sightmark_protocol.geometry import Size
from sightmark_server.catalogue.capture import read_capture
from sightmark_server.catalogue.listing import listed
from sightmark_server.catalogue.reader import Reader, Snapshot
from sightmark_server.mining import store
from sightmark_server.recognition.findings import Sighting
from sightmark_server.recognition.recognizer import recognize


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
    photo = picture_files.decode(data)
    with reader.snapshot() as catalogue:
        if not catalogue.index.picture_count:
            raise CatalogueError(catalogue.emptiness)
        sightings = recognize(catalogue, photo.pixels, read_capture(data).position)
        labels = [
            _label(catalogue, each, geometry.size_of(photo.pixels), photo.original_size)
            for each in sightings
        ]
    return Annotation(path, photo.original_size, labels)


def _label(catalogue: Snapshot, sighting: Sighting, seen: Size, size: Size) -> Label:
    database, view = catalogue.database, sighting.evidence.view
    row = database.find_object(view.object_id)
    assert row is not None
    about = listed(database, row)
    outline = geometry.project(geometry.resizing(seen, size), sighting.outline)
    shown = geometry.intersection(outline, geometry.picture_outline(size))
    shown = (shown if len(shown) else outline).clip(0, [size[0] - 1, size[1] - 1]).round(1)
    sha256 = database.value("SELECT sha256 FROM pictures WHERE number = ?", view.picture)
    source = next(
        (p.about for p in store.photos_of(database, row["number"]) if p.sha256 == sha256), None
    )
    credited = {
        k: v
        for k, v in (source.as_json() if source else {}).items()
        if k.startswith(("author", "uploader", "li"))
    }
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

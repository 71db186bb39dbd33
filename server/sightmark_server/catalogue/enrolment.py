"""Turning a picture file into all that the catalogue keeps of it. This touches no catalogue."""

import hashlib
import os
import unicodedata
from dataclasses import dataclass
from pathlib import Path

from sightmark_protocol import geometry, limits, picture_files, pictures
from sightmark_protocol.errors import CatalogueError, PictureError
from sightmark_protocol.geometry import Size
from sightmark_protocol.messages import Kind, Position
from sightmark_server.index.entry import Entry

_TEMPLATE_PIXELS = 280 * 280
_TEMPLATE_QUALITY = 80
_MIN_FEATURES = 8
_MIN_SIDE = 32


@dataclass(frozen=True)
class AddOptions:
    """What is left as None keeps the object's present value, or the default."""

    object_id: str | None = None  # the pictures are views of this one object
    title: str | None = None  # default: the id
    kind: Kind | None = None
    width_m: float | None = None
    position: Position | None = None

    def __post_init__(self) -> None:
        for name, text in (("an id", self.object_id), ("a title", self.title)):
            if text is not None and not 0 < len(text.strip()) <= limits.MAX_TEXT_CHARACTERS:
                raise CatalogueError(f"{name} needs 1 to {limits.MAX_TEXT_CHARACTERS} characters")
        if self.kind not in (None, "flat", "solid"):
            raise CatalogueError(f"kind must be flat or solid, not {self.kind!r}")
        if self.width_m is not None and not 0 < self.width_m < 1e5:
            raise CatalogueError("width must be a positive number of metres")


@dataclass(frozen=True)
class Prepared:
    data: bytes
    sha256: str
    template: bytes
    template_size: Size
    entry: Entry


def prepare(path: Path, kind: Kind | None) -> Prepared:
    data = picture_files.read_file(path)
    bgr = picture_files.decode(data, colour=True).pixels
    grey = pictures.grey_copy(bgr)
    if min(grey.shape) < _MIN_SIDE:
        raise PictureError(f"too small or too narrow to recognise (under {_MIN_SIDE} pixels)")
    entry = Entry.from_picture(bgr, kind == "solid")
    if len(entry.words) < _MIN_FEATURES:
        raise PictureError("too plain to recognise: it has almost no detail")
    size = pictures.size_within(geometry.size_of(grey), _TEMPLATE_PIXELS)
    jpeg = pictures.encode_jpeg(pictures.resize(grey, size), _TEMPLATE_QUALITY)
    return Prepared(data, hashlib.sha256(data).hexdigest(), jpeg, size, entry)


def clean_text(text: str) -> str:
    """Valid Unicode in one spelling, whichever system the name came from."""
    return unicodedata.normalize("NFC", os.fsencode(text).decode(errors="replace"))

"""Turning a picture file into all that the catalogue keeps of it. This opens no database."""

import hashlib
import uuid
from dataclasses import dataclass
from pathlib import Path

from sightmark_protocol import durable, geometry, picture_files, pictures
from sightmark_protocol.errors import PictureError
from sightmark_protocol.geometry import Array, Size
from sightmark_protocol.messages import Corners
from sightmark_server.catalogue import rating
from sightmark_server.catalogue.additions import clean_text
from sightmark_server.catalogue.capture import Capture, read_capture
from sightmark_server.catalogue.rectifying import rectified
from sightmark_server.index.entry import Entry

_RECTIFIED_PIXELS = 1280 * 960
_TEMPLATE_PIXELS = 280 * 280
_TEMPLATE_QUALITY = 80
_MIN_FEATURES = 8
_MIN_SIDE = 32


@dataclass(frozen=True)
class Derived:
    entry: Entry
    template: bytes
    size: Size  # the template's
    quality: rating.Quality


@dataclass(frozen=True)
class Prepared:
    name: str
    sha256: str
    corners: Corners | None
    capture: Capture
    derived: Derived
    copy: Path | None  # on disk, in a scratch folder of the catalogue


@dataclass(frozen=True)
class PictureFile:
    name: str
    data: bytes
    sha256: str

    @classmethod
    def read(cls, path: Path, data: bytes | None = None) -> "PictureFile":
        data = picture_files.read_file(path) if data is None else data
        return cls(clean_text(path.name), data, hashlib.sha256(data).hexdigest())

    def prepare(self, corners: Corners | None, scratch: Path | None) -> Prepared:
        derived = derive(self.data, corners)
        if copy := scratch and scratch / uuid.uuid4().hex:
            with durable.new_file(copy) as file:
                file.write(self.data)
        return Prepared(self.name, self.sha256, corners, read_capture(self.data), derived, copy)


def enrolled_part(data: bytes, corners: Corners | None, pixels: int | None = None) -> Array:
    """In BGR, upright, and of about `pixels` at most or else of a useful size."""
    if corners:
        return rectified(data, corners, pixels or _RECTIFIED_PIXELS)
    return picture_files.decode(data, pixels, colour=True).pixels


def derive(data: bytes, corners: Corners | None) -> Derived:
    bgr = enrolled_part(data, corners)
    grey = pictures.grey_copy(bgr)
    if min(grey.shape) < _MIN_SIDE:
        raise PictureError(f"too small or too narrow to recognise (under {_MIN_SIDE} pixels)")
    entry = Entry.from_picture(bgr)
    if len(entry.features) < _MIN_FEATURES:
        raise PictureError("too plain to recognise: it has almost no detail")
    size = pictures.size_within(geometry.size_of(grey), _TEMPLATE_PIXELS)
    template = pictures.resize(grey, size)
    jpeg = pictures.encode_jpeg(template, _TEMPLATE_QUALITY)
    return Derived(entry, jpeg, size, rating.rate(template, entry))

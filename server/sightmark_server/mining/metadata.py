"""What a photo's own EXIF and XMP say of it."""

import contextlib
import dataclasses
import xml.etree.ElementTree as ET
from collections import defaultdict
from typing import Any

from PIL.ExifTags import Base

from sightmark_protocol import picture_files
from sightmark_protocol.errors import PictureError
from sightmark_server.catalogue.capture import exif_in, read_capture
from sightmark_server.mining import texts
from sightmark_server.mining.photo import About

_DUBLIN_CORE = "{http://purl.org/dc/elements/1.1/}"


def completed(about: About, data: bytes) -> About:
    """With what it lacks taken from the file."""
    capture, own = read_capture(data), _embedded(data)
    if capture.taken:
        own = dataclasses.replace(own, taken=capture.taken.isoformat())
    if place := capture.position:
        own = dataclasses.replace(own, latitude=place.latitude, longitude=place.longitude)
    return dataclasses.replace(own, **about.as_json())


def _embedded(data: bytes) -> About:
    found: dict[str, list[str]] = defaultdict(list)
    with (
        contextlib.suppress(PictureError, ET.ParseError, TypeError, LookupError),
        picture_files.opened(data) as image,
    ):
        if (exif := exif_in(image, data)) is not None:
            found["creator"] = [_exif_text(exif.get(Base.Artist))]
            found["title"] = [
                _exif_text(exif.get(Base.XPTitle)) or _exif_text(exif.get(Base.ImageDescription))
            ]
            found["subject"] = _exif_text(exif.get(Base.XPKeywords)).split(";")
        if (xmp := bytes(image.info.get("xmp", b""))) and b"<!" not in xmp:  # no entities
            tree = ET.fromstring(xmp.rstrip(b"\0 \r\n"))
            for name in ("creator", "title", "subject"):
                items = tree.iterfind(f".//{_DUBLIN_CORE}{name}/*/*")
                found[name] = [item.text for item in items if item.text] or found[name]
    title, author = (texts.text_of(next(iter(found[name]), "")) for name in ("title", "creator"))
    return About(title, texts.tags_in(found["subject"]), author)


def _exif_text(value: Any) -> str:
    """Windows' own tags are UTF-16. Pillow reads the others' UTF-8 as Latin-1."""
    if isinstance(value, bytes):
        return value.decode("utf-16-le", "replace")
    return (
        value.encode("latin-1", "replace").decode(errors="replace")
        if isinstance(value, str)
        else ""
    )

"""Where and when a photo was taken, from its EXIF. What is doubtful is unknown."""

import contextlib
import datetime
import struct
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from PIL import Image
from PIL.ExifTags import GPS, IFD, Base

from sightmark_protocol import picture_files
from sightmark_protocol.errors import PictureError
from sightmark_protocol.messages import Position

_FIRST_PHOTOGRAPH = datetime.datetime(1826, 1, 1)
_MALFORMED = (AttributeError, KeyError, TypeError, ValueError, ZeroDivisionError, struct.error)


@dataclass(frozen=True)
class Capture:
    position: Position | None = None
    taken: datetime.datetime | None = None  # by the camera's clock, in its own time zone


def read_capture(data: bytes) -> Capture:
    if data.startswith(b"\xff\xd8") and b"Exif\0" not in data:
        return Capture()
    with contextlib.suppress(PictureError, *_MALFORMED), picture_files.opened(data) as image:
        if (exif := exif_in(image, data)) is not None:
            return Capture(_position(exif.get_ifd(IFD.GPSInfo)), _time(exif.get_ifd(IFD.Exif)))
    return Capture()


def exif_in(image: Image.Image, data: bytes) -> Image.Exif | None:
    # Asked for EXIF that its header lacks, Pillow would decode a whole PNG to look behind it.
    return image.getexif() if image.format != "PNG" or b"eXIf" in data else None


def _position(gps: Mapping[int, Any]) -> Position | None:
    with contextlib.suppress(*_MALFORMED):
        latitude = _degrees(gps[GPS.GPSLatitude], gps[GPS.GPSLatitudeRef], {"N": 1, "S": -1})
        longitude = _degrees(gps[GPS.GPSLongitude], gps[GPS.GPSLongitudeRef], {"E": 1, "W": -1})
        # A receiver without a fix writes zeros, or marks its last position as void.
        if (latitude or longitude) and gps.get(GPS.GPSStatus) != "V":
            return Position(latitude, longitude)
    return None


def _degrees(parts: Any, side: str, signs: Mapping[str, int]) -> float:
    parts = parts if isinstance(parts, tuple) else (parts,)
    # Some cameras write unused seconds as 0/0.
    values = (float(part) if getattr(part, "numerator", 1) else 0.0 for part in parts)
    total = sum(abs(value) / 60**place for place, value in enumerate(values))
    return total * signs[side[:1].upper()]


def _time(exif: Mapping[int, Any]) -> datetime.datetime | None:
    with contextlib.suppress(*_MALFORMED):
        taken = datetime.datetime.strptime(exif[Base.DateTimeOriginal][:19], "%Y:%m:%d %H:%M:%S")
        if _FIRST_PHOTOGRAPH < taken < datetime.datetime.now() + datetime.timedelta(days=2):
            return taken
    return None

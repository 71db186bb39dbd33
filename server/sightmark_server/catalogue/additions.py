"""What users ask a catalogue to hold, and the checks on it."""

import json
import numbers
import re
import unicodedata
from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, TypedDict, cast
from urllib.parse import urlsplit

import cv2
import numpy as np

from sightmark_protocol import limits
from sightmark_protocol.errors import ArgumentError, CatalogueError
from sightmark_protocol.messages import Corners, Kind, Position

# The surrogates that are left stand for the bytes of file names.
_NOT_TEXT = re.compile("[\0\ud800-\udc7f\udd00-\udfff]")
_TEXT_LIMITS = {
    "title": limits.MAX_TEXT_CHARACTERS,
    "credit": limits.MAX_TEXT_CHARACTERS,
    "link": limits.MAX_LINK_CHARACTERS,
    "description": limits.MAX_DESCRIPTION_CHARACTERS,
}


class Details(TypedDict, total=False):
    """What is said about an object. A missing key keeps its value, and None clears it."""

    title: str | None  # cleared, it is the id
    link: str | None
    description: str | None
    credit: str | None
    kind: Kind | None
    width_m: float | None
    position: Position | None
    fields: dict[str, Any] | None  # the user's own, each kept or cleared in the same way


@dataclass(frozen=True)
class Addition:
    """A picture for an object, details for it, or both."""

    path: Path | None
    object_id: str | None = None  # None: the file's stem, unless another picture has taken it
    details: Details = field(default_factory=Details)
    corners: Corners | None = None  # of the object, in the upright picture's pixels
    data: bytes | None = None  # the file's bytes, if `path` is only its name
    must_be_new: bool = False  # treat the id as if it were the file's stem


def checked_id(object_id: str) -> str:
    object_id = clean_text(object_id)
    if not object_id.strip() or len(object_id) > limits.MAX_TEXT_CHARACTERS:
        raise CatalogueError(f"an id needs 1 to {limits.MAX_TEXT_CHARACTERS} characters")
    return object_id


def checked_details(details: Details) -> Details:
    """The same details in the form that is stored."""
    clean: dict[str, Any] = dict(details)
    for name, limit in _TEXT_LIMITS.items():
        if (text := clean.get(name)) is not None:
            clean[name] = text = clean_text(text)
            if not text.strip() or len(text) > limit:
                raise CatalogueError(f"a {name} needs 1 to {limit} characters")
    if (link := clean.get("link")) is not None and not is_web_address(link):
        raise CatalogueError(f"a link must start with http:// or https://, unlike {link!r}")
    if clean.get("kind") not in (None, "flat", "solid"):
        raise CatalogueError(f"kind must be flat or solid, not {clean['kind']!r}")
    if (width := clean.get("width_m")) is not None:
        if not isinstance(width, numbers.Real) or not 0 < float(width) < 1e5:
            raise CatalogueError("width must be a positive number of metres")
        clean["width_m"] = float(width)
    if clean.get("fields") is not None:
        clean["fields"] = _checked_fields(clean["fields"])
    return cast(Details, clean)


def corners_from(
    box: Sequence[float] | None, corners: Sequence[Sequence[float]] | Sequence[float] | None
) -> Corners | None:
    """From left, top, right and bottom; or from the top-left corner and the others, clockwise."""
    if box is not None and corners is not None:
        raise CatalogueError("give a box or corners, not both")
    if box is not None:
        if len(box) != 4 or not (box[0] < box[2] and box[1] < box[3]):
            raise CatalogueError("a box is left, top, right and bottom, in that order")
        corners = [box[place] for place in (0, 1, 2, 1, 2, 3, 0, 3)]
    if corners is None:
        return None
    points = np.array(corners, np.float32).ravel()
    if len(points) != 8 or not (abs(points) < limits.MAX_PICTURE_PIXELS).all():
        raise CatalogueError("corners are four pairs of x and y, in pixels")
    outline = points.reshape(4, 2)
    if not cv2.isContourConvex(outline) or cv2.contourArea(outline, oriented=True) <= 0:
        raise CatalogueError("corners go top-left, top-right, bottom-right, bottom-left")
    return cast(Corners, tuple(map(tuple, outline.tolist())))


def clean_text(text: str) -> str:
    """Valid Unicode in one spelling, whichever system the name came from."""
    if not isinstance(text, str):
        raise ArgumentError(f"ids and texts must be strings, unlike {text!r}")
    data = _NOT_TEXT.sub("", text).encode(errors="surrogateescape")
    return unicodedata.normalize("NFC", data.decode(errors="replace"))


def is_web_address(link: str) -> bool:
    try:
        parts = urlsplit(link)
    except ValueError:
        return False
    return parts.scheme in ("http", "https") and bool(parts.netloc) and link.isprintable()


def _checked_fields(fields: dict[str, Any]) -> dict[str, Any]:
    try:
        text = json.dumps(dict(fields), ensure_ascii=False, allow_nan=False)
    except (TypeError, ValueError, RecursionError) as error:
        raise CatalogueError(f"free fields must be what JSON can hold: {error}") from None
    if len(text) > limits.MAX_DESCRIPTION_CHARACTERS:
        raise CatalogueError(
            f"free fields are limited to {limits.MAX_DESCRIPTION_CHARACTERS} characters in all"
        )
    return json.loads(clean_text(text))

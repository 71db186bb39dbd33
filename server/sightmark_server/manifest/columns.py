"""The columns that have a meaning, under the names that people give them."""

import re
from collections.abc import Iterable, Mapping, Sequence

from sightmark_protocol.errors import CatalogueError

METRES = {"m": 1.0, "cm": 0.01, "mm": 0.001, "in": 0.0254}
_WIDTH_UNITS = {
    f"width{word}{name}": unit
    for unit, names in (
        ("m", ("", "m", "metres", "meters")),
        ("cm", ("cm",)),
        ("mm", ("mm",)),
        ("in", ("inches",)),
    )
    for name in names
    for word in (("", "in") if name else ("",))
} | {"widthin": "in"}
# Of several names for one meaning, the earliest is taken, and the others stay free fields.
_NAMES = {
    "id": ("id", "objectid", "object"),
    "file": (
        "file", "filename", "files", "filepath", "image", "images", "imagefile", "imagepath",
        "picture", "pictures", "photo", "path",
    ),
    "title": ("title", "name", "label"),
    "link": ("link", "url"),
    "description": ("description",),
    "credit": ("credit", "creditline", "attribution"),
    "kind": ("kind",),
    "width": tuple(_WIDTH_UNITS),
    "position": ("position", "coordinates"),
    "latitude": ("latitude", "lat"),
    "longitude": ("longitude", "lon", "lng", "long"),
    "box": ("box",),
    "corners": ("corners",),
    "fields": ("fields",),
}  # fmt: skip


def meanings(
    headings: Iterable[str], known: Mapping[str, Sequence[str]] = _NAMES
) -> dict[str, str]:
    """The heading for each meaning that has one."""
    by_name = {_plain(heading): heading for heading in headings}
    return {
        meaning: by_name[name]
        for meaning, names in known.items()
        for name in reversed(names)
        if name in by_name
    }


def refuse_repeats(headings: Iterable[str]) -> None:
    seen = set()
    for heading in headings:
        if heading and heading.casefold() in seen:
            raise CatalogueError(f"two columns are called {heading!r}")
        seen.add(heading.casefold())


def width_unit(heading: str) -> str:
    return _WIDTH_UNITS[_plain(heading)]


def _plain(heading: str) -> str:
    return re.sub(r"[\W_]", "", heading.casefold())

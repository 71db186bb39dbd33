"""Widths, positions and pixel coordinates, as people type them."""

import re
import unicodedata
from collections.abc import Iterable
from typing import Any

from sightmark_protocol.errors import CatalogueError
from sightmark_protocol.messages import Position
from sightmark_server.manifest import columns

_UNSIGNED = r"(?:\d+[.,]?\d*|[.,]\d+)(?:e[+-]?\d+)?"
_WIDTH = re.compile(rf"\+?({_UNSIGNED})\s*({'|'.join(columns.METRES)})?")
_ANGLE = re.compile(
    rf"([nsew+-]?)\s*({_UNSIGNED})\s*(?:°\s*(?:({_UNSIGNED})\s*['\u2032]\s*"
    rf'(?:({_UNSIGNED})\s*(?:"|\u2032\u2032))?)?)?\s*([nsew]?)'
)
_PERHAPS_THOUSANDS = re.compile(r"[1-9]\d{0,2}([.,])\d{3}(?!\d)")
_NOTHING = ("-", "\u2013", "\u2014", "n/a", "#n/a", "na", "nan", "null", "none", "unknown")


def is_nothing(cell: Any) -> bool:
    return cell is None or _text(cell) in _NOTHING


def decimal_mark(widths: Iterable[Any], angles: Iterable[Any]) -> str | None:
    """The one that these cells use, if they show it."""
    plain = [text for text in map(_text, widths) if not _PERHAPS_THOUSANDS.match(text)]
    marks = set(re.findall(r"\d([.,])\d", " ".join([*plain, *map(_text, angles)])))
    return marks.pop() if len(marks) == 1 else None


def width_m(cell: Any, unit: str, mark: str | None) -> float:
    if not (match := _WIDTH.fullmatch(_ungrouped(_text(cell)))):
        raise CatalogueError(f"the width {cell!r} is not a length such as 0.45 or 45 cm")
    doubt = isinstance(cell, str) and _PERHAPS_THOUSANDS.fullmatch(match[1])
    if doubt and doubt[1] != mark:
        raise CatalogueError(
            f"the width {cell!r} could be read two ways; write {match[1]}0 "
            f"or {match[1].replace(doubt[1], '')}"
        )
    return round(_number(match[1]) * columns.METRES[match[2] or unit], 9)


def position(both: Any, latitude: Any, longitude: Any) -> Position | None:
    """From one cell that has both, or else from a cell for each."""
    if not is_nothing(both):
        latitude, longitude = _pair(both)
    if is_nothing(latitude) and is_nothing(longitude):
        return None
    if is_nothing(latitude) or is_nothing(longitude):
        raise CatalogueError("a position needs both a latitude and a longitude")
    degrees = _degrees(latitude, "ns"), _degrees(longitude, "ew")
    return Position(*degrees) if any(degrees) else None


def _pair(cell: Any) -> tuple[Any, Any]:
    """The latitude and the longitude in one cell."""
    if isinstance(cell, dict):
        known = columns.meanings(cell)
        cell = [cell[known[name]] for name in ("latitude", "longitude") if name in known]
    choices = [cell] if isinstance(cell, list) else []
    text = _text(cell).strip("()[]")
    # A lone comma separates only where it cannot be a decimal one.
    for gap in (r"\s*;\s*", r"\s*,\s+", r"(?<=[ns])[\s,]+", r"\s+", "," if "." in text else ";"):
        choices.append(re.split(gap, text))
    for parts in choices:
        if len(parts) == 2:
            return parts[0], parts[1]
    raise CatalogueError(f"the position {cell!r} is not a latitude and longitude, as in 47.4 8.5")


def pixels(cell: Any) -> list[float]:
    text = _text(cell)
    # With spaces or semicolons between four or eight numbers, any commas in them are decimal.
    parts = re.findall(rf"-?{_UNSIGNED}", text)
    if len(parts) not in (4, 8) or len(parts) != len(re.split(r"[\s;]+", text)):
        parts = re.findall(r"-?\d+\.?\d*", text)
    return [_number(part) for part in parts]


def _degrees(cell: Any, sides: str) -> float:
    match = _ANGLE.fullmatch(_text(cell))
    if not match or (side := match[1] + match[5]) not in ("", "+", "-", *sides):
        raise CatalogueError(f"{cell!r} is not in degrees, such as 47.4 or 47.4 {sides[0].upper()}")
    total = sum(_number(part or "0") / 60**place for place, part in enumerate(match.groups()[1:4]))
    return -total if side in ("-", sides[1]) else total


def _ungrouped(text: str) -> str:
    """Without a thousands mark that cannot be a decimal one, as in 1 250 or 1.250,5."""
    return re.sub(r"(?<=\d)(?:[ '\u2019](?=\d{3})|,(?=\d{3}\.)|\.(?=\d{3},))", "", text)


def _number(text: str) -> float:
    return float(text.replace(",", "."))


def _text(cell: Any) -> str:
    return unicodedata.normalize("NFKC", str(cell)).casefold().replace("\u2212", "-")

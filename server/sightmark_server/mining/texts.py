"""Names, links, places and dates, out of what services and people write."""

import contextlib
import datetime
import html.parser
import re
from collections.abc import Iterable, Iterator
from typing import Any

from sightmark_protocol import limits
from sightmark_protocol.errors import CatalogueError
from sightmark_protocol.messages import Position
from sightmark_server.catalogue.additions import clean_text, is_web_address

_LOCAL_DATE = re.compile(r"(\d\d?)([./-])(\d\d?)\2(\d{4}|\d\d)\b(.*)")
_TAG_END = re.compile(r"[,;|\n\u3001\uff0c]")
_MAX_TAGS = 100
_FIRST_SPREADSHEET_DAY = datetime.datetime(1899, 12, 30)


def text_of(value: Any) -> str:
    return " ".join(clean_text(str("" if value is None else value)).split())[
        : limits.MAX_TEXT_CHARACTERS // 2
    ]


def text_in_html(value: Any) -> str:
    reader = _Text()
    reader.feed(str("" if value is None else value)[:100_000])
    reader.close()
    return text_of("".join(reader.parts))


def tags_in(cell: Any) -> tuple[str, ...]:
    """Parted by commas, semicolons or bars if it has any; else by spaces, as on Flickr."""
    if not isinstance(cell, list):
        text = str(cell or "")
        cell = _TAG_END.split(text) if _TAG_END.search(text) else text.split()
    return tuple(filter(None, map(text_of, cell)))[:_MAX_TAGS]


def link_of(value: Any) -> str:
    link = re.sub("^//", "https://", str(value or ""))
    return link if is_web_address(link) and len(link) <= limits.MAX_LINK_CHARACTERS else ""


def place_of(latitude: Any, longitude: Any) -> tuple[float | None, float | None]:
    """Services write 0, 0 for "unknown"."""
    with contextlib.suppress(ValueError, TypeError):
        place = Position(float(latitude), float(longitude))
        if place.latitude or place.longitude:
            return place.latitude, place.longitude
    return None, None


def date_in(text: str) -> str:
    """As ISO 8601, to the precision that some free text gives; empty if it gives none."""
    for layout, length, candidate in _dates(text):
        with contextlib.suppress(ValueError):
            moment = datetime.datetime.strptime(candidate, layout)
            return (
                moment.isoformat()[:length]
                if 1826 <= moment.year <= datetime.date.today().year + 1
                else ""
            )
    return ""


def is_day_first(dates: Iterable[str]) -> bool | None:
    """Whether a column's dates are like 31/12/2024 or like 12/31/2024, if any of them shows it."""
    found = [match for match in map(_LOCAL_DATE.match, dates) if match]
    orders = {
        int(m[1]) > 12 or m[2] == "."
        for m in found
        if max(int(m[1]), int(m[3])) > 12 or m[2] == "."
    }
    return orders.pop() if len(orders) == 1 else None


def typed_date(text: str, is_day_first: bool | None) -> str:
    if match := _LOCAL_DATE.match(text):
        first, _, second, year, time = match.groups()
        if is_day_first is None and int(first) != int(second):
            raise CatalogueError(
                f"the date {text!r} could be read two ways; write it as YYYY-MM-DD"
            )
        day, month = (first, second) if is_day_first else (second, first)
        whole_year = year if len(year) == 4 else datetime.datetime.strptime(year, "%y").year
        text = f"{whole_year}-{int(month):02}-{int(day):02}{'' if 'm' in time.lower() else time}"
    elif re.fullmatch(r"\d{9,10}", text):
        text = f"{datetime.datetime.fromtimestamp(int(text), datetime.UTC):%Y-%m-%d %H:%M:%S}"
    elif match := re.fullmatch(r"(\d{5})([.,]\d+)?", text):
        text = f"{_FIRST_SPREADSHEET_DAY + datetime.timedelta(int(match[1])):%Y-%m-%d}"
    return date_in(re.sub(r"^(\d{4})(\d\d)(\d\d)$", r"\1-\2-\3", text))


def _dates(text: str) -> Iterator[tuple[str, int, str]]:
    for pattern, layout, length in (
        (r"(\d{4})[-:/](\d\d)[-:/](\d\d)[ T,]+(\d\d):(\d\d):(\d\d)", "%Y %m %d %H %M %S", 19),
        (r"(\d{4})[-:/.](\d\d?)[-:/.](\d\d?)", "%Y %m %d", 10),
        (r"(\d\d?)[ -]([A-Za-z]{3})[a-z]*[ -](\d{4})", "%d %b %Y", 10),
        (r"([A-Za-z]{3})[a-z]* (\d\d?), (\d{4})", "%b %d %Y", 10),
        (r"^(\d{4})-(\d\d)\b", "%Y %m", 7),
        (r"\b(\d{4})\b", "%Y", 4),
    ):
        if found := re.search(pattern, text):
            yield layout, length, " ".join(found.groups())


class _Text(html.parser.HTMLParser):
    """Without what is hidden, such as the machine-readable copies in Commons' templates."""

    def __init__(self) -> None:
        super().__init__()
        self.parts: list[str] = []
        self._hidden: list[str] = []

    def handle_starttag(self, tag: str, attrs: list[tuple[str, str | None]]) -> None:
        is_hidden = tag in ("style", "script") or re.search(
            r"display:\s*none", dict(attrs).get("style") or ""
        )
        if (is_hidden and not self._hidden) or self._hidden[:1] == [tag]:
            self._hidden.append(tag)
        self.parts += [" "] * (tag in ("br", "p", "div", "li", "td", "dd"))

    def handle_endtag(self, tag: str) -> None:
        if self._hidden[:1] == [tag]:
            self._hidden.pop()

    def handle_data(self, data: str) -> None:
        self.parts += [] if self._hidden else [data]

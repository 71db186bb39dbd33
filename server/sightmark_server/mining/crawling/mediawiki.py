"""The query API that Commons and Wikipedia share."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import Any

from sightmark_server.mining.crawling.area import METRES_A_DEGREE, Tile
from sightmark_server.mining.crawling.web import (
    Access,
    BusyError,
    Pace,
    RefusedError,
    ServiceError,
    Web,
    pace_for,
)

PAGE = 500
FILES = 6  # their namespace
_HOSTS = r"(upload|thumb)\.wikimedia\.org"
_A_MINUTE = 170  # of the 200 allowed, for all their sites together
_LARGEST_M2, _SMALLEST_M2 = 380e6, 130  # a box must lie between 400 km² and 100 m²
_MAX_CONTINUATIONS = 200
_PASSING = (
    "maxlag",
    "ratelimited",
    "readonly",
    "internal_api_error",
    "cirrussearch-too-busy",
    "cirrussearch-backend",
)
_PICTURE_KINDS = ("image/jpeg", "image/png", "image/tiff", "image/webp")
_THUMBNAIL_WIDTH = 960

Page = dict[str, Any]


def wikimedia_pace(access: Access) -> Pace:
    return pace_for(access, _A_MINUTE, is_own=False)


class MediaWiki:
    def __init__(self, access: Access, api: str, own_api: str | None, pace: Pace) -> None:
        """`pace` is the one that all of Wikimedia's own sites share."""
        if own_api is not None and access.per_minute is not None:
            pace = pace_for(access, _A_MINUTE, is_own=True)
        self.web = Web(access, api, own_api, _HOSTS, (pace, pace))

    def replies(self, **parameters: Any) -> Iterator[dict[str, Any]]:
        asked = {"action": "query", "format": "json", "formatversion": 2, "maxlag": 5, **parameters}
        rest: dict[str, Any] = {}
        for _ in range(_MAX_CONTINUATIONS):
            reply = self.web.ask({**asked, **rest}, _without_error)
            yield reply.get("query", {})
            if not (rest := reply.get("continue", {})):
                return

    def pages(
        self, key: str, names: Sequence[Any], batch: int = 50, **parameters: Any
    ) -> list[Page]:
        """`key` is "pageids" or "titles". A page's parts may come in several replies."""
        found: dict[Any, Page] = {}
        for start in range(0, len(names), batch):
            chosen = "|".join(map(str, names[start : start + batch]))
            for reply in self.replies(**{key: chosen}, **parameters):
                for part in pages_in(reply):
                    page = found.setdefault(part.get("pageid") or part.get("title"), {})
                    for name, value in part.items():
                        page[name] = (
                            page.get(name, []) + value if isinstance(value, list) else value
                        )
        return list(found.values())

    def files(self, key: str, names: Sequence[Any]) -> list[Page]:
        wanted = "url|size|mime|sha1|user|timestamp|extmetadata"
        return self.pages(key, names, prop="imageinfo", iiprop=wanted, iiurlwidth=_THUMBNAIL_WIDTH)

    def located_in(self, tile: Tile, namespace: int) -> tuple[list[Page], list[Tile]]:
        """The pages in a tile, or its parts if it has to be split. A whole `PAGE` of them means
        that it is too small for that."""
        if (square_m := math.prod(tile.sides_m)) > _LARGEST_M2:
            return [], tile.parts()
        asked = tile if square_m > _SMALLEST_M2 else _widened(tile)
        box = "|".join(f"{edge:.7f}" for edge in (asked.north, asked.west, asked.south, asked.east))
        rows = next(
            self.replies(
                list="geosearch",
                gsbbox=box,
                gsnamespace=namespace,
                gslimit=PAGE,
                gsprimary="all" if namespace == FILES else "primary",
            )
        )["geosearch"]
        is_split = len(rows) >= PAGE and square_m > 4 * _SMALLEST_M2
        return ([], tile.parts()) if is_split else (rows, [])

    def found_by(self, words: str, namespace: int, count: int, **more: Any) -> list[int]:
        found: list[int] = []
        for reply in self.replies(
            list="search",
            srsearch=words,
            srnamespace=namespace,
            srlimit=min(count, PAGE),
            srprop="",
            **more,
        ):
            found += [int(row["pageid"]) for row in reply["search"]]
            if len(found) >= count:
                break
        return found[:count]


def pages_in(query: dict[str, Any]) -> list[Page]:
    """The API's first format has them by id."""
    pages = query.get("pages", [])
    return list(pages.values()) if isinstance(pages, dict) else pages


def picture_address(page: Page) -> str | None:
    """None for sounds, documents and drawings, whose thumbnails are icons or text."""
    info = (page.get("imageinfo") or [{}])[0]
    is_picture = info.get("mime", "image/jpeg") in _PICTURE_KINDS
    return (info.get("thumburl") or info.get("url")) if is_picture else None


def _without_error(reply: Any) -> dict[str, Any]:
    if not isinstance(reply, dict):
        raise ServiceError("the reply is not MediaWiki's")
    if error := reply.get("error"):
        cause = f"{error.get('code')}: {error.get('info')}"
        raise BusyError(cause) if cause.startswith(_PASSING) else RefusedError(cause)
    return reply


def _widened(tile: Tile) -> Tile:
    reach, centre = 0.6 * _SMALLEST_M2**0.5 / METRES_A_DEGREE, tile.centre
    across = reach / max(math.cos(math.radians(centre.latitude)), 1e-3)
    return replace(
        tile,
        south=max(min(tile.south, centre.latitude - reach), -90),
        north=min(max(tile.north, centre.latitude + reach), 90),
        west=max(min(tile.west, centre.longitude - across), -180),
        east=min(max(tile.east, centre.longitude + across), 180),
    )

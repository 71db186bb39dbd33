"""Wikimedia Commons."""

import contextlib
import math
from collections.abc import Iterable, Mapping
from typing import Any

from sightmark_server.mining import texts
from sightmark_server.mining.crawling import mediawiki
from sightmark_server.mining.crawling.area import Tile
from sightmark_server.mining.crawling.mediawiki import FILES, MediaWiki, Page
from sightmark_server.mining.crawling.photo_service import Listed, Survey
from sightmark_server.mining.crawling.web import Access, Pace, RefusedError
from sightmark_server.mining.photo import About

_API = "https://commons.wikimedia.org/w/api.php"
_SEARCH_RESULTS = 10_000


class Commons:
    def __init__(self, access: Access, pace: Pace) -> None:
        self._wiki = MediaWiki(access, _API, access.api, pace)
        self.web = self._wiki.web

    def survey(self, tile: Tile) -> Survey:
        rows, parts = self._wiki.located_in(tile, FILES)
        places = {int(row["pageid"]): (row["lat"], row["lon"]) for row in rows}
        unreachable = None
        if len(rows) >= mediawiki.PAGE:
            more, is_whole = self._by_date(tile)
            places = dict.fromkeys(more, (tile.centre.latitude, tile.centre.longitude)) | places
            unreachable = None if is_whole else f"Commons lists only {len(places):,} of its files"
        return Survey(
            listed_in(self._wiki.files("pageids", list(places)), places), parts, unreachable
        )

    def search(self, words: str, count: int) -> list[Listed]:
        found = self._wiki.found_by(words, FILES, count)
        photos = {each.id: each for each in listed_in(self._wiki.files("pageids", found), {})}
        return [photos[name] for number in found if (name := f"commons-{number}") in photos]

    def _by_date(self, spot: Tile) -> tuple[list[int], bool]:
        """Geosearch has no dates, but the text search can list a spot from either end of time."""
        radius_m = math.ceil(math.hypot(*spot.sides_m) / 2) + 1
        words = f"nearcoord:{radius_m}m,{spot.centre.latitude:.7f},{spot.centre.longitude:.7f}"
        found: list[int] = []
        with contextlib.suppress(RefusedError):
            for order in ("asc", "desc"):
                more = self._wiki.found_by(
                    words, FILES, _SEARCH_RESULTS, srsort=f"create_timestamp_{order}"
                )
                have_met = not set(more).isdisjoint(found)
                found += more
                if have_met or len(more) < _SEARCH_RESULTS:
                    return found, len(found) >= mediawiki.PAGE
        return found, False


def listed_in(pages: Iterable[Page], places: Mapping[int, tuple[Any, Any]]) -> list[Listed]:
    return [
        Listed(
            f"commons-{int(page['pageid'])}",
            address,
            _about(page, places),
            page["imageinfo"][0].get("sha1"),
        )
        for page in pages
        if "pageid" in page and (address := mediawiki.picture_address(page))
    ]


def _about(page: Page, places: Mapping[int, tuple[Any, Any]]) -> About:
    info = page["imageinfo"][0]
    extra = info.get("extmetadata") or {}  # an empty one comes as a list

    def raw(name: str) -> Any:
        return extra.get(name, {}).get("value")

    def text(name: str) -> str:
        return texts.text_in_html(raw(name))

    file_name = texts.text_of(page.get("title")).partition(":")[2].rpartition(".")[0]
    place = texts.place_of(raw("GPSLatitude"), raw("GPSLongitude"))
    if place[0] is None:
        place = texts.place_of(*places.get(page["pageid"], (0, 0)))
    return About(
        title=text("ObjectName") or file_name,
        tags=tuple(filter(None, map(texts.text_of, str(raw("Categories") or "").split("|")))),
        author=text("Artist"),
        uploader=texts.text_of(info.get("user")),
        licence=text("LicenseShortName") or text("UsageTerms") or text("License"),
        licence_link=texts.link_of(raw("LicenseUrl")),
        link=texts.link_of(info.get("descriptionurl")),
        taken=texts.date_in(text("DateTimeOriginal")),
        uploaded=texts.date_in(texts.text_of(info.get("timestamp"))),
        latitude=place[0],
        longitude=place[1],
    )

"""Flickr, with the user's own key. Photos whose rights are all reserved are left alone."""

import contextlib
import datetime
import time
import urllib.parse
from dataclasses import replace
from typing import Any

from sightmark_protocol.errors import ArgumentError
from sightmark_server.mining import texts
from sightmark_server.mining.crawling.area import Tile
from sightmark_server.mining.crawling.photo_service import Listed, Survey
from sightmark_server.mining.crawling.web import (
    Access,
    BusyError,
    RefusedError,
    ServiceError,
    Web,
    pace_for,
)
from sightmark_server.mining.photo import About

_API = "https://api.flickr.com/services/rest/"
_HOSTS = r"[\w-]+\.(staticflickr\.com|static\.flickr\.com)"
_CALLS_A_MINUTE, _PICTURES_A_MINUTE = 57, 240  # 3,600 calls an hour are allowed
_PAGE, _RESULTS = 250, 4000  # past those, a query only repeats itself
_SMALLEST_M = 200
_FOUNDED = 1_072_915_200  # 2004; a search with no date covers only the last 12 hours
_SIZES = ("url_l", "url_c", "url_z", "url_m")
_EXTRAS = ",".join(("geo,license,owner_name,date_taken,date_upload,tags", *_SIZES))
_CC = "https://creativecommons.org"
_LICENCES = {
    **{
        number: (f"CC {kind} {version}", f"{_CC}/licenses/{kind.lower()}/{version}/")
        for version, first, kinds in (
            ("2.0", 1, "BY-NC-SA BY-NC BY-NC-ND BY BY-SA BY-ND"),
            ("4.0", 11, "BY BY-SA BY-ND BY-NC BY-NC-SA BY-NC-ND"),
        )
        for number, kind in enumerate(kinds.split(), first)
    },
    7: ("No known copyright restrictions", "https://www.flickr.com/commons/usage/"),
    8: ("United States Government work", ""),
    9: ("CC0", f"{_CC}/publicdomain/zero/1.0/"),
    10: ("Public Domain Mark", f"{_CC}/publicdomain/mark/1.0/"),
}


class Flickr:
    def __init__(self, access: Access) -> None:
        if not access.flickr_key:
            raise ArgumentError("Flickr needs your API key; set FLICKR_API_KEY")
        self._key, is_own = access.flickr_key, access.api is not None
        calls, pictures = (
            pace_for(access, n, is_own) for n in (_CALLS_A_MINUTE, _PICTURES_A_MINUTE)
        )
        self.web = Web(access, _API, access.api, _HOSTS, (calls, pictures))

    def survey(self, tile: Tile) -> Survey:
        # A fixed end keeps the pages still while people upload.
        since, until = tile.since or _FOUNDED, tile.until or int(time.time())
        tile = replace(tile, since=since, until=until)
        total, photos = self._search(
            bbox=",".join(f"{edge:.7f}" for edge in (tile.west, tile.south, tile.east, tile.north)),
            min_upload_date=since, max_upload_date=until, sort="date-posted-asc", per_page=_PAGE,
            page=tile.page,
        )  # fmt: skip
        if tile.page > 1:
            return Survey(photos)
        if total > _RESULTS and max(tile.sides_m) > _SMALLEST_M:
            return Survey(photos, tile.parts())
        if total > _RESULTS and since < until:
            middle = (since + until) // 2
            return Survey(photos, [replace(tile, until=middle), replace(tile, since=middle + 1)])
        pages = range(2, -(-min(total, _RESULTS) // _PAGE) + 1)
        unreachable = (
            f"Flickr lists only {_RESULTS:,} of its {total:,} photos" if total > _RESULTS else None
        )
        return Survey(photos, [replace(tile, page=page) for page in pages], unreachable)

    def search(self, words: str, count: int) -> list[Listed]:
        return self._search(text=words, sort="relevance", per_page=min(count, _PAGE))[1]

    def _search(self, **parameters: Any) -> tuple[int, list[Listed]]:
        asked = {
            "method": "flickr.photos.search", "api_key": self._key, "format": "json",
            "nojsoncallback": 1, "media": "photos", "extras": _EXTRAS,
            "license": ",".join(map(str, sorted(_LICENCES))), **parameters,
        }  # fmt: skip
        found = self.web.ask(asked, self._without_error)["photos"]
        return int(found["total"] or 0), listed_in(found["photo"])

    def _without_error(self, reply: Any) -> Any:
        if isinstance(reply, dict) and "photos" in reply:
            return reply
        code, message = (
            (reply.get(key) for key in ("code", "message")) if isinstance(reply, dict) else (-1, "")
        )
        cause = f"Flickr's error {code}: {message}".replace(self._key, "...")
        if str(code) in ("0", "10", "105", "201"):
            raise BusyError(cause)
        raise (
            ServiceError(f"Flickr refuses the key ({cause})")
            if str(code) == "100"
            else RefusedError(cause)
        )


def listed_in(rows: list[dict[str, Any]]) -> list[Listed]:
    found = []
    for row in rows:
        with contextlib.suppress(KeyError, ValueError, TypeError, StopIteration, OverflowError):
            address = next(row[size] for size in _SIZES if row.get(size))
            found.append(Listed(f"flickr-{int(row['id'])}", str(address), _about(row)))
    return found


def _about(row: dict[str, Any]) -> About:
    licence, licence_link = _LICENCES[int(row["license"])]
    latitude, longitude = texts.place_of(row.get("latitude"), row.get("longitude"))
    owner, uploaded = texts.text_of(row.get("owner")), int(row.get("dateupload") or 0)
    # Where it is unknown, Flickr gives the upload's date in its place.
    is_known = str(row.get("datetakenunknown", 0)) == "0"
    length = {"4": 7, "6": 4, "8": 4}.get(str(row.get("datetakengranularity")))
    return About(
        title=texts.text_of(row.get("title")),
        tags=tuple(map(texts.text_of, str(row.get("tags") or "").split())),
        author=texts.text_of(row.get("ownername")),
        uploader=owner,
        licence=licence,
        licence_link=licence_link,
        link=f"https://www.flickr.com/photos/{urllib.parse.quote(owner, '@')}/{int(row['id'])}",
        taken=texts.date_in(texts.text_of(row.get("datetaken")))[:length] if is_known else "",
        uploaded=f"{datetime.datetime.fromtimestamp(uploaded, datetime.UTC):%Y-%m-%dT%H:%M:%S}"
        if uploaded
        else "",
        latitude=latitude,
        longitude=longitude,
    )

"""Commons, Wikipedia and Flickr on loopback, with the limits and errors that they document."""

import datetime
import hashlib
import html
import json
import math
import re
import time
import urllib.parse
from collections import deque
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field
from typing import Any, Self

from sightmark.simulator.loopback import Loopback, QuietHandler
from sightmark_protocol.messages import Position
from sightmark_server.mining import terms
from sightmark_server.mining.crawling.area import Tile, metres_between
from sightmark_server.mining.crawling.web import Access, Clock
from sightmark_server.mining.photo import About

KEY = "a-made-up-key"
CONTACT = "operator@example.org"
Reply = tuple[int, dict[str, str], bytes]
_Query = dict[str, str]


@dataclass(frozen=True)
class Upload:
    data: bytes
    about: About
    address: str | None = None  # in place of the true one
    mime: str = "image/jpeg"


@dataclass(frozen=True)
class Page:
    title: str
    extract: str
    place: tuple[float, float] | None
    pictures: Sequence[Upload]


class SkippingClock:
    """Sleeping takes no time, so a test can keep to a service's rates at once."""

    def __init__(self) -> None:
        self._now_s = 0.0

    def monotonic(self) -> float:
        return self._now_s

    def sleep(self, seconds: float, /) -> None:
        self._now_s += seconds


@dataclass
class PhotoService:
    uploads: Sequence[Upload]
    pages: Sequence[Page] = ()
    clock: Clock = field(default_factory=SkippingClock)
    interfere: Callable[[str, _Query], Reply | None] = lambda path, query: None
    requests: list[tuple[float, str, _Query]] = field(default_factory=list)
    offences: list[str] = field(default_factory=list)  # requests that broke a rule

    def __enter__(self) -> Self:
        self._files = [
            *self.uploads,
            *(picture for page in self.pages for picture in page.pictures),
        ]
        self._recent: dict[bool, deque[float]] = {
            True: deque(maxlen=3600),
            False: deque(maxlen=200),
        }
        service = self

        class Handler(QuietHandler):
            protocol_version = "HTTP/1.1"

            def do_GET(self) -> None:
                url = urllib.parse.urlsplit(self.path)
                query = dict(urllib.parse.parse_qsl(url.query))
                status, headers, body = service.answer(url.path, query, self.headers["User-Agent"])
                self.send_response(status)
                for name, value in {"Content-Length": str(len(body)), **headers}.items():
                    self.send_header(name, value)
                self.end_headers()
                self.wfile.write(body)

        self._server = Loopback(Handler)
        self.url = self._server.url
        return self

    def __exit__(self, *_: object) -> None:
        self._server.close()

    def access(self, service: str = "commons") -> Access:
        return Access(
            CONTACT, KEY, "en", f"{self.url}/{service}", f"{self.url}/wikipedia", clock=self.clock
        )

    def answer(self, path: str, query: _Query, agent: str) -> Reply:
        now_s, is_flickr = self.clock.monotonic(), path == "/flickr"
        self.requests.append((now_s, path, query))
        if "@" not in agent and "://" not in agent:
            self.offences.append("no contact")
            return 403, {}, b""
        if (reply := self.interfere(path, query)) is not None:
            return reply
        if path.startswith("/pictures/"):
            return 200, {}, self._files[int(path[10:-4]) - 1].data
        recent = self._recent[is_flickr]
        if len(recent) == recent.maxlen and now_s - recent[0] < (3600 if is_flickr else 60):
            self.offences.append("too many requests")
            return 429, {"Retry-After": "60"}, b""
        recent.append(now_s)
        try:
            body = (
                self._flickr(query) if is_flickr else self._mediawiki(path == "/wikipedia", query)
            )
        except _ApiError as error:
            self.offences.append(str(error))
            body = (
                {"stat": "fail", "code": 100, "message": str(error)}
                if is_flickr
                else {"error": {"code": str(error), "info": "refused"}}
            )
        return 200, {"Content-Type": "application/json"}, json.dumps(body).encode()

    def _address(self, number: int) -> str:
        return self._files[number - 1].address or f"{self.url}/pictures/{number}.jpg"

    def _listed(self, is_wikipedia: bool) -> list[tuple[int, About]]:
        pages = (
            About(page.title, (page.extract,), latitude=latitude, longitude=longitude)
            for page in self.pages
            for latitude, longitude in [page.place or (None, None)]
        )
        return list(
            enumerate(pages if is_wikipedia else (upload.about for upload in self.uploads), 1)
        )

    def _mediawiki(self, is_wikipedia: bool, query: _Query) -> dict[str, Any]:
        _insist(query.get("maxlag") == "5", "no maxlag")
        if query.get("list") == "geosearch":
            north, west, south, east = map(float, query["gsbbox"].split("|"))
            _insist(100 <= math.prod(Tile(south, west, north, east).sides_m) <= 400e6, "toobig")
            rows = [
                {"pageid": number, "lat": about.latitude, "lon": about.longitude}
                for number, about in _within(self._listed(is_wikipedia), south, west, north, east)
                if query.get("gsnamespace", "0") == ("0" if is_wikipedia else "6")
            ]
            return {"query": {"geosearch": rows[: min(int(query.get("gslimit", 10)), 500)]}}
        if query.get("list") == "search":
            found = _fitting(self._listed(is_wikipedia), query["srsearch"])
            found = found[::-1] if query.get("srsort", "").endswith("desc") else found
            start, count = int(query.get("sroffset", 0)), min(int(query.get("srlimit", 10)), 500)
            more = (
                {"continue": {"sroffset": start + count}}
                if start + count < min(len(found), 10_000)
                else {}
            )
            return {
                "query": {"search": [{"pageid": n} for n, _ in found[start : start + count]]},
                **more,
            }
        names = (query.get("pageids") or query["titles"]).split("|")
        _insist(len(names) <= (20 if "extracts" in query["prop"] else 50), "toomanyvalues")
        numbers = [int(re.sub(r"\D", "", name)) for name in names]
        if "extracts" in query["prop"]:
            return {"query": {"pages": list(map(self._article, numbers))}}
        # A long reply is cut short, and then goes on with the same pages.
        start = int(query.get("iicontinue", 0))
        pages = [
            {
                "pageid": n,
                "title": f"File:Photo {n}.jpg",
                **({"imageinfo": [self._file(n)]} if start <= place < start + 30 else {}),
            }
            for place, n in enumerate(numbers)
        ]
        more = {"continue": {"iicontinue": start + 30}} if start + 30 < len(numbers) else {}
        return {"query": {"pages": pages}, **more}

    def _article(self, number: int) -> dict[str, Any]:
        page = self.pages[number - 1]
        first = len(self.uploads) + sum(len(each.pictures) for each in self.pages[: number - 1]) + 1
        files = [{"title": f"File:Photo {first + n}.jpg"} for n in range(len(page.pictures))]
        return {
            "pageid": number, "title": page.title, "extract": page.extract,
            "images": [{"title": "File:Commons-logo.svg"}, *files],
            **({"pageimage": f"Photo_{first}.jpg"} if files else {}),
            "coordinates": [{"lat": page.place[0], "lon": page.place[1]}] if page.place else [],
        }  # fmt: skip

    def _file(self, number: int) -> dict[str, Any]:
        upload = self._files[number - 1]
        about = upload.about
        values = {
            "ObjectName": html.escape(about.title), "Categories": "|".join(about.tags),
            "Artist": f'<a href="//example.org">{html.escape(about.author)}</a>',
            "LicenseShortName": about.licence, "LicenseUrl": about.licence_link,
            "DateTimeOriginal": about.taken.replace("T", " "),
        }  # fmt: skip
        return {
            "thumburl": self._address(number), "descriptionurl": f"{self.url}/File:{number}",
            "mime": upload.mime, "sha1": hashlib.sha1(upload.data).hexdigest(),
            "user": about.uploader, "timestamp": f"{about.uploaded}Z",
            "extmetadata": {name: {"value": value} for name, value in values.items() if value},
        }  # fmt: skip

    def _flickr(self, query: _Query) -> dict[str, Any]:
        _insist(query.get("api_key") == KEY, "Invalid API Key")
        found, most = self._listed(False), 500
        if "bbox" in query:
            west, south, east, north = map(float, query["bbox"].split(","))
            since = int(query.get("min_upload_date", time.time() - 12 * 3600))
            until, most = int(query.get("max_upload_date", 2**40)), 250
            found = [
                p
                for p in _within(found, south, west, north, east)
                if since <= _epoch(p[1]) <= until
            ]
        else:
            found = _fitting(found, query["text"])
        count = min(int(query.get("per_page", 100)), most)
        start = (min(int(query.get("page", 1)), 4000 // count) - 1) * count  # later pages repeat
        rows = [
            {
                "id": str(number), "owner": about.uploader, "ownername": about.author,
                "title": about.title, "tags": " ".join(map(terms.key_of, about.tags)),
                "license": "11" if about.licence else 0, "datetaken": about.taken.replace("T", " "),
                "dateupload": str(_epoch(about)), "latitude": about.latitude or 0,
                "longitude": str(about.longitude or 0), "url_c": self._address(number),
            }
            for number, about in found[start : start + count]
        ]  # fmt: skip
        return {"photos": {"total": str(len(found)), "photo": rows}, "stat": "ok"}


class _ApiError(Exception):
    pass


def _insist(is_met: bool, code: str) -> None:
    if not is_met:
        raise _ApiError(code)


def _epoch(about: About) -> int:
    return int(
        datetime.datetime.fromisoformat(f"{about.uploaded or '2020-01-01T00:00:00'}Z").timestamp()
    )


def _within(
    listed: Iterable[tuple[int, About]], south: float, west: float, north: float, east: float
) -> list[tuple[int, About]]:
    return [
        (number, about)
        for number, about in listed
        if about.latitude is not None and about.longitude is not None
        and south <= about.latitude <= north and west <= about.longitude <= east
    ]  # fmt: skip


def _fitting(listed: Iterable[tuple[int, About]], text: str) -> list[tuple[int, About]]:
    """Those that have every word, or all of them as one tag; in the order of their upload."""
    if near := re.fullmatch(r"nearcoord:(\d+)m,(.+),(.+)", text):
        centre = Position(float(near[2]), float(near[3]))
        return [
            p
            for p in listed
            if (at := p[1].position) and metres_between(at, centre) <= int(near[1])
        ]
    wanted = set(map(terms.key_of, text.split()))
    return [
        (number, about)
        for number, about in listed
        if terms.key_of(text) in map(terms.key_of, about.tags)
        or wanted
        <= {terms.key_of(word) for part in (about.title, *about.tags) for word in part.split()}
    ]

"""JPEG frames over HTTP, as Android's IP Webcam and most network cameras serve them."""

import base64
import contextlib
import functools
import http.client
import time
import urllib.parse
from collections.abc import Iterator
from dataclasses import dataclass

from sightmark_edge.sensors import images
from sightmark_edge.sensors.capture import Stream
from sightmark_edge.sensors.driver import Camera, Readings
from sightmark_edge.settings_files import require
from sightmark_protocol.errors import SourceError

_TIMEOUT_S = 3.0
_MAX_FRAME_BYTES = 16 * 2**20


@dataclass(frozen=True)
class Mjpeg(Camera):
    advice = "check its network"
    url: str

    def __post_init__(self) -> None:
        super().__post_init__()
        require(self.url.lower().startswith(("http://", "https://")), "url must start with http://")

    def read(self) -> Readings:
        kind = "image/jpeg"
        while kind == "image/jpeg":  # a single picture is asked for again and again
            with self._response() as response:
                kind = response.headers.get_content_type()
                if response.status == 401 and self._is_basic(response):
                    raise SourceError("refuses us; put USER:PASSWORD@ before its host")
                if response.status >= 400 and response.status != 401:
                    raise SourceError(f"answers {response.status} {response.reason}")
                if response.status == 200 and kind == "text/html":
                    raise SourceError("is a web page; the stream's address often ends in /video")
                if response.status != 200 or not kind.startswith(("multipart/", "image/jpeg")):
                    break
                splitter = JpegSplitter()
                yield None
                while data := response.read1(2**18):
                    for t_ns, jpeg in splitter.feed(data, time.monotonic_ns()):
                        yield functools.partial(images.frame_of, t_ns, jpeg)
                    yield None
            if kind != "image/jpeg":
                return
        yield from Stream(self.url).read()  # a redirection, another login, or another codec

    @staticmethod
    def _is_basic(response: http.client.HTTPResponse) -> bool:
        return not response.headers.get("WWW-Authenticate", "").lower().startswith("digest")

    @contextlib.contextmanager
    def _response(self) -> Iterator[http.client.HTTPResponse]:
        url = urllib.parse.urlsplit(self.url)
        kind = http.client.HTTPSConnection if url.scheme == "https" else http.client.HTTPConnection
        headers = {}
        if url.username is not None:
            login = urllib.parse.unquote_to_bytes(f"{url.username}:{url.password or ''}")
            headers["Authorization"] = f"Basic {base64.b64encode(login).decode()}"
        with contextlib.closing(kind(url.hostname or "", url.port, timeout=_TIMEOUT_S)) as link:
            try:
                link.request("GET", urllib.parse.urlunsplit(("", "", *url[2:4], "")), None, headers)
                with link.getresponse() as response:
                    yield response
            except TimeoutError:
                raise SourceError(f"sends nothing; {self.advice}") from None
            except http.client.HTTPException:
                raise SourceError("stopped sending") from None


class JpegSplitter:
    """Finds pictures by their own structure, as servers get boundaries and lengths wrong."""

    def __init__(self) -> None:
        self._buffer = bytearray()
        self._started_ns: int | None = None
        self._searched = 0

    def feed(self, data: bytes, now_ns: int) -> Iterator[tuple[int, bytes]]:
        """Each whole picture, with the time at which it began to arrive."""
        buffer = self._buffer
        buffer += data
        while (start := buffer.find(images.JPEG_START)) >= 0:
            del buffer[:start]
            self._started_ns = self._started_ns or now_ns
            length = self._length()
            if length is None and len(buffer) <= _MAX_FRAME_BYTES:
                return
            if length:
                yield self._started_ns, bytes(buffer[:length])
            del buffer[: length or 1]
            self._started_ns, self._searched = None, 0
        del buffer[:-2]

    def _length(self) -> int | None:
        """Of the picture at the front: None if it is not all there yet, and 0 if it is broken."""
        buffer = self._buffer
        # Walking the segments steps over any thumbnail, which has a start and an end of its own.
        for marker, place in images.jpeg_segments(buffer):
            if marker < 0 or marker in (0xD8, 0xD9):
                return 0
            if marker == images.START_OF_SCAN:
                since = max(place, self._searched - 2)
                end = buffer.find(images.JPEG_END, since)
                if buffer.find(images.JPEG_START, since, end if end >= 0 else None) >= 0:
                    return 0
                self._searched = len(buffer)
                return end + 2 if end >= 0 else None
        return None

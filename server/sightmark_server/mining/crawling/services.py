"""Opening a photo service and Wikipedia together, and fetching their pictures."""

import contextlib
import functools
from collections.abc import Iterator
from typing import Literal

import cv2

from sightmark_protocol import picture_files
from sightmark_protocol.errors import ArgumentError, PictureError
from sightmark_server.mining.crawling.commons import Commons
from sightmark_server.mining.crawling.flickr import Flickr
from sightmark_server.mining.crawling.mediawiki import wikimedia_pace
from sightmark_server.mining.crawling.photo_service import PhotoService
from sightmark_server.mining.crawling.web import Access, RefusedError, ServiceError, Web
from sightmark_server.mining.crawling.wikipedia import Wikipedia

ServiceName = Literal["commons", "flickr"]
_LEAST_SIDE = 100
_MAX_PIXELS = 40_000_000
_SUFFIXES = {"JPEG": ".jpg", "MPO": ".jpg", "PNG": ".png", "WEBP": ".webp"}


class Services(contextlib.ExitStack):
    """Each is opened when it is first used."""

    def __init__(self, name: ServiceName, access: Access) -> None:
        super().__init__()
        if name not in ("commons", "flickr"):
            raise ArgumentError(f"the services are commons and flickr, not {name!r}")
        self.name, self._access, self._pace = name, access, wikimedia_pace(access)
        # With a mirror of the photo service alone, nothing goes to the real Wikipedia.
        self.has_wikipedia = access.api is None or access.wikipedia_api is not None

    @functools.cached_property
    def photos(self) -> PhotoService:
        made = Flickr(self._access) if self.name == "flickr" else Commons(self._access, self._pace)
        self.callback(made.web.close)
        return made

    @functools.cached_property
    def wikipedia(self) -> Wikipedia:
        made = Wikipedia(self._access, self._pace)
        self.callback(made.web.close)
        return made


@contextlib.contextmanager
def understood() -> Iterator[None]:
    """Around reading a service's replies."""
    try:
        yield
    except (KeyError, IndexError, TypeError, ValueError, AttributeError) as error:
        raise ServiceError(f"the service's reply is not as documented ({error!r})") from None


def fetch_picture(web: Web, address: str) -> tuple[bytes, str]:
    """Its bytes, and the ending for its file."""
    data = web.download(address)
    try:
        with picture_files.opened(data, max_pixels=_MAX_PIXELS) as image:
            kind, size = image.format, image.size
        small = picture_files.decode(data, 96 * 96).pixels
    except PictureError:
        raise RefusedError("it is not a whole picture") from None
    # Notices that a picture is missing are GIFs, or small, or nearly all of one tone.
    commonest = cv2.calcHist([small], [0], None, [64], [0, 256]).max() / small.size
    if kind not in _SUFFIXES or min(size) < _LEAST_SIDE or commonest > 0.9:
        raise RefusedError("it is a placeholder")
    return data, _SUFFIXES[kind]

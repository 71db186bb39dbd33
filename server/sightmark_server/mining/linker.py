"""A photo's links: the strong ones as they are, and the weak ones after a close look."""

import functools
from collections.abc import Sequence
from pathlib import Path

from sightmark_protocol import geometry, picture_files
from sightmark_protocol.geometry import Array
from sightmark_server.mining import close_look, links, sketch
from sightmark_server.mining.links import Link
from sightmark_server.mining.matcher import Matcher, cell_of
from sightmark_server.mining.store import Photo, Sketches

_STRONG = 28  # matches; rows of windows give two different buildings up to about 20
_BEYOND_DOUBT = 100
_CLOSE_LOOKS = 4  # for each photo
_CACHED_PAIRS, _CACHED_PHOTOS = 2**16, 256


class Linker:
    """For any thread."""

    def __init__(self, catalogue: Path, photos: Sequence[Photo], sketches: Sketches) -> None:
        self._folder, self._sketches = catalogue, sketches
        self._photos = {photo.number: photo for photo in photos}
        self._matcher = Matcher(photos, self._sketches)
        self._glance = functools.lru_cache(_CACHED_PAIRS)(self._matched)
        self._look = functools.lru_cache(_CACHED_PAIRS)(self._looked_at)
        self._grey = functools.lru_cache(_CACHED_PHOTOS)(self._read)

    def __reduce__(self) -> tuple[type, tuple[object, ...]]:
        return Linker, (self._folder, list(self._photos.values()), self._sketches)

    def links_from(self, photo: Photo) -> list[Link]:
        if (own := self._sketches.cached(photo.number)) is None:
            return []
        asked = own, cell_of(photo), photo.number
        others = {
            p.number: p for p in (*self._matcher.candidates(*asked), *self._matcher.alike(*asked))
        }
        pairs = (sorted((photo, other), key=lambda each: each.sha256) for other in others.values())
        glances = filter(None, (self._glance(a.number, b.number) for a, b in pairs))
        found = sorted(glances, key=lambda link: -len(link.places))
        strong = [link for link in found if len(link.places) >= _STRONG]
        weak = found[len(strong) :][:_CLOSE_LOOKS]
        sound = filter(self._has_corners, strong)
        return [*sound, *filter(None, (self._look(link.first, link.second) for link in weak))]

    def _has_corners(self, link: Link) -> bool:
        if len(link.places) >= _BEYOND_DOUBT or (grey := self._grey(link.first)) is None:
            return True
        shares = (link.places[:, :2] + 0.5) / links.STEPS
        return close_look.has_corners(grey, shares * geometry.size_of(grey))

    def _matched(self, first: int, second: int) -> Link | None:
        ours, theirs = self._sketches.cached(first), self._sketches.cached(second)
        places = links.matched_places(ours, theirs) if ours and theirs else None
        return None if places is None else Link(first, second, places)

    def _looked_at(self, first: int, second: int) -> Link | None:
        link, ours, theirs = self._glance(first, second), self._grey(first), self._grey(second)
        assert link is not None
        if ours is None or theirs is None:
            return link if len(link.places) >= close_look.MIN_MATCHES else None
        places = close_look.matched_places(ours, theirs, link.places)
        return None if places is None else Link(first, second, places)

    def _read(self, number: int) -> Array | None:
        data = self._photos[number].read(self._folder)
        return None if data is None else picture_files.decode(data, sketch.PIXELS).pixels

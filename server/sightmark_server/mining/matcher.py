"""Finding the photos that one is linked to, through indexes of the tiles around it."""

import functools
import itertools
import math
import threading
from collections import defaultdict
from collections.abc import Iterator, Sequence

import numpy as np

from sightmark_protocol.geometry import Array
from sightmark_server.features import codebook
from sightmark_server.index import segment
from sightmark_server.index.inverted import Index
from sightmark_server.learned.gists import cosines
from sightmark_server.mining import links
from sightmark_server.mining.sketch import Sketch
from sightmark_server.mining.store import Photo, Sketches

Cell = tuple[int, ...]  # of a grid through the globe, which has no seams or poles

_CELL_M, _EARTH_M = 1500, 6_371_000
_PHOTOS_A_SEGMENT = 4096
_CACHED_CELLS = 64
_VISITS = 8
_SHORTLIST, _VERIFIED = 30, 12
_MIN_AGREEING = 3
_ALIKE, _MIN_LIKENESS = 4, 0.6


def cell_of(photo: Photo) -> Cell:
    """Empty if its position is unknown."""
    if photo.about is None or (position := photo.about.position) is None:
        return ()
    north, east = math.radians(position.latitude), math.radians(position.longitude)
    axes = math.cos(north) * math.cos(east), math.cos(north) * math.sin(east), math.sin(north)
    return tuple(math.floor(axis * _EARTH_M / _CELL_M) for axis in axes)


class Matcher:
    """A photo with no position may match any other. It can be used from several threads."""

    def __init__(self, photos: Sequence[Photo], sketches: Sketches) -> None:
        self._photos, self._sketches = photos, sketches
        self._cells: dict[Cell, list[int]] = defaultdict(list)  # places in `photos`
        for place, photo in enumerate(photos):
            self._cells[cell_of(photo)].append(place)
        self._lock = threading.Lock()
        self._of_cell = functools.lru_cache(_CACHED_CELLS)(
            lambda cell: self._built(self._cells[cell])
        )
        self._gists_in = functools.cache(self._read_gists)

    def candidates(self, sketch: Sketch, cell: Cell, own: int = 0) -> Iterator[Photo]:
        """Those worth verifying, the likeliest first. `own` is the number of the photo itself."""
        words = codebook.shipped().words(sketch.vectors, _VISITS)
        votes = self._index_around(cell).vote(words, sketch.keypoints[:, 3])
        every, found = np.ones(len(sketch.features), bool), 0
        for listed in votes.ranking()[0][: _SHORTLIST + 1].tolist():
            photo = self._photos[listed - 1]
            if photo.number == own or (other := self._sketches.cached(photo.number)) is None:
                continue
            if links.agreeing(sketch, other, votes.voters(listed, every)) >= _MIN_AGREEING:
                yield photo
                if (found := found + 1) == _VERIFIED:
                    return

    def alike(self, sketch: Sketch, cell: Cell, own: int) -> list[Photo]:
        """By a model's gists, where both photos have one."""
        gist, found = np.frombuffer(sketch.gist, np.int8), []
        for near in self._cells_around(cell) if sketch.gist else ():
            places, rows = self._gists_in(near, len(gist))
            likeness = cosines(rows, gist)
            found += [(-likeness[n], places[n]) for n in np.argsort(-likeness)[: _ALIKE + 1]]
        best = (self._photos[place] for cosine, place in sorted(found) if -cosine > _MIN_LIKENESS)
        return [photo for photo in best if photo.number != own][:_ALIKE]

    def matches(self, sketch: Sketch) -> Iterator[tuple[Photo, Array]]:
        """For a picture from elsewhere: the photos that it is linked to, and where."""
        for photo in itertools.islice(self.candidates(sketch, ()), _VERIFIED // 2):
            other = self._sketches.cached(photo.number)
            if other is not None and (places := links.matched_places(sketch, other)) is not None:
                yield photo, places

    def _index_around(self, cell: Cell) -> Index:
        with self._lock:
            if not cell and any(self._cells):
                segments = self._everywhere
            else:
                segments = [s for near in self._cells_around(cell) for s in self._of_cell(near)]
        return Index(segments, np.empty(0, np.uint32))

    def _cells_around(self, cell: Cell) -> list[Cell]:
        if not cell:
            return list(self._cells)
        near = [(), *itertools.product(*((n - 1, n, n + 1) for n in cell))]
        return [each for each in near if each in self._cells]

    def _read_gists(self, cell: Cell, width: int) -> tuple[list[int], Array]:
        read = ((p, self._sketches.read(self._photos[p].number)) for p in self._cells[cell])
        gists = {
            place: sketch.gist for place, sketch in read if sketch and len(sketch.gist) == width
        }
        return list(gists), np.frombuffer(b"".join(gists.values()), np.int8).reshape(-1, width)

    @functools.cached_property
    def _everywhere(self) -> list[segment.Segment]:
        return self._built(range(len(self._photos)))

    def _built(self, places: Sequence[int]) -> list[segment.Segment]:
        parts = []
        for start in range(0, len(places), _PHOTOS_A_SEGMENT):
            read = {
                p + 1: self._sketches.read(self._photos[p].number)
                for p in places[start : start + _PHOTOS_A_SEGMENT]
            }
            if postings := {listed: sketch.postings for listed, sketch in read.items() if sketch}:
                parts.append(segment.Segment(b"".join(map(bytes, segment.built(postings)))))
        return parts

"""All tracked objects, and how the server's replies join them."""

import itertools
from collections.abc import Mapping, Sequence

import numpy as np

from sightmark_edge.results import TrackedObject
from sightmark_edge.tracking.moment import Moment
from sightmark_edge.tracking.track import Mode, Track
from sightmark_protocol import geometry, pictures
from sightmark_protocol.alignment import Anchor
from sightmark_protocol.geometry import Array
from sightmark_protocol.messages import RecognizedObject

_MAX_TEMPLATES = 64
_MAX_HOPS = 8  # frames visited to carry a reply forward
_SAME_PLACE = 0.5  # overlap from which two outlines are one physical copy


class Tracks:
    def __init__(self) -> None:
        self._tracks: list[Track] = []
        self._templates: dict[str, Anchor] = {}  # the least recently used first
        self._last_number = 0

    @property
    def known_templates(self) -> tuple[str, ...]:
        return tuple(self._templates)

    @property
    def is_steady(self) -> bool:
        """Whether something is held, and nothing in view is slipping."""
        live = [track for track in self._tracks if track.mode is not Mode.LOST]
        return any(t.is_seen for t in live) and not any(t.needs_server for t in live)

    def places(self) -> dict[int, Array]:
        """By track number, where the objects are that vision is sure of."""
        return {t.number: t.frame_from_object for t in self._tracks if t.mode is Mode.DIRECT}

    def follow(self, previous: Moment, now: Moment) -> None:
        self._tracks = [track for track in self._tracks if not track.is_forgotten(now)]
        for track in self._tracks:
            track.follow(previous, now)

    def report(self, now: Moment) -> tuple[TrackedObject, ...]:
        return tuple(filter(None, (track.report(now) for track in self._tracks)))

    def clear(self) -> None:
        self._tracks = []

    def absorb(
        self, about: RecognizedObject, moments: Sequence[Moment], places_then: Mapping[int, Array]
    ) -> None:
        """Take in an object recognised in `moments[0]`; the last of `moments` is the present."""
        recognised = geometry.from_outline(about.corners)
        if not geometry.is_in_front(recognised):
            return
        template = self._template(about)
        namesakes = [track for track in self._tracks if track.about.id == about.id]
        for track in namesakes:
            tracked = places_then.get(track.number)
            if track.mode is Mode.DIRECT and tracked is not None and _agree(about, tracked):
                # The tracked outline stays, so that a reply never makes a label jump.
                track.anchor_at(about, moments[0], tracked, template)
                return

        fresh = Track(about, moments[0], template)
        hops = np.unique(np.linspace(0, len(moments) - 1, _MAX_HOPS + 1).round().astype(int))
        for earlier, later in itertools.pairwise(hops):
            fresh.follow(moments[earlier], moments[later])

        old = _predecessor(fresh, namesakes)
        if old is None:
            self._last_number += 1
            fresh.number = self._last_number
            self._tracks.append(fresh)
        elif fresh.is_seen or not old.is_seen:
            fresh.number = old.number
            self._tracks[self._tracks.index(old)] = fresh

    def _template(self, about: RecognizedObject) -> Anchor | None:
        if about.template_key is None:
            return None
        anchor = self._templates.pop(about.template_key, None)
        if anchor is None:
            grey = pictures.decode_template(about.template or b"")
            if grey is None:
                return None
            anchor = Anchor.from_template(grey)
        self._templates[about.template_key] = anchor
        if len(self._templates) > _MAX_TEMPLATES:
            del self._templates[next(iter(self._templates))]
        return anchor


def _agree(about: RecognizedObject, tracked: Array) -> bool:
    corners, outline = np.array(about.corners), geometry.outline(tracked)
    if about.kind == "solid":  # another view of it has another box
        return geometry.overlap(corners, outline) > _SAME_PLACE
    return bool(np.abs(corners - outline).max() < 0.03 * geometry.area(outline) ** 0.5)


def _predecessor(fresh: Track, namesakes: list[Track]) -> Track | None:
    """The track that was this same copy: the one in its place, or else one that went missing."""

    def overlap(track: Track) -> float:
        places = fresh.frame_from_object, track.frame_from_object
        if not all(map(geometry.is_in_front, places)):
            return 0.0
        return geometry.overlap(*map(geometry.outline, places))

    candidates = [
        track
        for track in namesakes
        if not (track.is_seen and fresh.is_seen) or overlap(track) > _SAME_PLACE
    ]
    return max(candidates, key=overlap, default=None)

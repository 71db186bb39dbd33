"""All tracked objects, and how the server's replies join them."""

import dataclasses
import itertools
from collections.abc import Mapping, Sequence

import numpy as np

from sightmark_edge.events import Memory
from sightmark_edge.results import TrackedObject
from sightmark_edge.tracking.moment import Moment
from sightmark_edge.tracking.presentation import Presenter
from sightmark_edge.tracking.track import Mode, Track
from sightmark_protocol import geometry, pictures
from sightmark_protocol.alignment import Anchor
from sightmark_protocol.geometry import Array
from sightmark_protocol.messages import RecognizedObject

_MAX_TEMPLATES = 64
_MAX_TRACKS = 64
_ALIGNED_A_FRAME = (_MAX_TRACKS, 6, 3)  # by how much work is shed; objects take turns
_MAX_HOPS = 8  # frames visited to carry a reply forward
_FRAMES_A_HOP = 3
_SAME_PLACE = 0.5  # overlap from which two outlines are one physical copy


class Tracks:
    def __init__(self, smoothing: bool) -> None:
        self._smoothing = smoothing
        self._tracks: dict[Presenter, Track] = {}
        self._templates: dict[str, tuple[bytes, Anchor]] = {}  # the least recently used first
        self._last_number = 0

    @property
    def known_templates(self) -> tuple[str, ...]:
        return tuple(self._templates)

    @property
    def ids(self) -> tuple[str, ...]:
        return tuple(dict.fromkeys(track.about.id for track in self._tracks.values()))

    @property
    def need_server(self) -> bool:
        return any(track.needs_server for track in self._tracks.values())

    def places(self, flat_only: bool = False) -> dict[int, Array]:
        """By track number, where the objects are that vision is sure of."""
        return {
            presenter.number: track.frame_from_object
            for presenter, track in self._tracks.items()
            if track.is_trusted and not (flat_only and track.about.kind == "solid")
        }

    @property
    def in_sight(self) -> list[Array]:
        """The places of the objects that the next frame should show."""
        return [track.frame_from_object for track in self._tracks.values() if track.is_seen]

    def follow(self, previous: Moment, now: Moment) -> None:
        turned, nudge = now.turned_from(previous), None
        missing = []
        resting, moved = self._resting(now), None
        for presenter, track in self._tracks.items():
            if moved is not None and presenter in resting:
                track.sit_out(moved)
                continue
            before = track.frame_from_object
            predicted = track.follow(previous, now, turned, nudge)
            if not track.is_seen:
                missing.append(presenter)
            elif nudge is None and len(self._tracks) > 1:
                # Most of a prediction's error is the camera's, so the other objects share it.
                nudge = _shift(predicted, track.frame_from_object)
                if resting:
                    turn = turned if turned is not None and track.motion.trusts_gyro else np.eye(3)
                    moved = _shift(turn @ before, track.frame_from_object) @ turn
        for presenter in missing:
            track = self._tracks[presenter]
            if track.is_forgotten(now):
                del self._tracks[presenter]
                continue
            track.relocate(now, [geometry.outline(place) for place in self.in_sight])
        if len(self._tracks) > 1:
            self._drop_doubles()

    def report(self, now: Moment) -> tuple[TrackedObject, ...]:
        return tuple(filter(None, (p.present(track, now) for p, track in self._tracks.items())))

    def predict(self, now: Moment, later: Moment) -> tuple[TrackedObject, ...]:
        turned, span_ns = later.turned_from(now), later.t_ns - now.t_ns
        return tuple(
            presenter.describe(
                track,
                track.motion.predict(track.frame_from_object, turned, span_ns),
                later,
                remember=False,
            )
            for presenter, track in self._tracks.items()
            if track.mode is not Mode.LOST
        )

    def reframe(self, new_from_old: Array) -> None:
        for track in self._tracks.values():
            track.reframe(new_from_old)

    def forget(self, ids: Sequence[str]) -> None:
        self._tracks = {p: track for p, track in self._tracks.items() if track.about.id not in ids}

    def memory(self, now: Moment) -> Memory:
        objects = {}
        for presenter, track in self._tracks.items():
            if track.is_seen:
                corners = now.picture.bent(geometry.outline(track.frame_from_object))
                objects[presenter.number] = dataclasses.replace(
                    track.about, corners=geometry.as_corners(corners), template=None
                )
        templates = {key: jpeg for key, (jpeg, _) in self._templates.items()}
        return Memory(now.number, None, None, now.shed, objects, templates, self._last_number)

    def recall(self, memory: Memory, now: Moment) -> None:
        for key, jpeg in memory.templates.items():
            self.template(key, jpeg)
        for number, about in memory.objects.items():
            template = self.template(about.template_key, None)
            track = Track(about, now, _place_of(about, now), template)
            self._tracks[Presenter(number, self._smoothing)] = track
        self._last_number = memory.last_track

    def gyro_changed(self) -> None:
        for track in self._tracks.values():
            track.motion.forget_gyro_record()

    def absorb(
        self,
        objects: Sequence[RecognizedObject],
        moments: Sequence[Moment],
        places_then: Mapping[int, Array],
    ) -> None:
        """Take in the objects recognised in `moments[0]`; the last of `moments` is the present."""
        unclaimed = set(self._tracks)
        newcomers = []
        for about in objects:
            place = _place_of(about, moments[0])
            if not geometry.is_in_front(place):
                continue
            template = self.template(about.template_key, about.template)
            for presenter, track in self._tracks.items():
                tracked = places_then.get(presenter.number)
                if (
                    track.is_trusted
                    and tracked is not None
                    and _agree(track, tracked, about, place)
                ):
                    # The tracked outline stays, so that a reply never makes a label jump.
                    track.confirm_by_server(about, moments[0], tracked, template)
                    unclaimed.discard(presenter)
                    break
            else:
                newcomers.append(_carried_forward(about, place, template, moments))
        for presenter in unclaimed:
            if presenter.number in places_then:
                self._tracks[presenter].doubt()
        for fresh in newcomers:
            self._admit(fresh, unclaimed)

    def _resting(self, now: Moment) -> list[Presenter]:
        """Those that are not aligned in this frame. The first always is, and leads the rest."""
        if len(self._tracks) <= (most := _ALIGNED_A_FRAME[now.shed]):
            return []
        rest = [p for p, track in self._tracks.items() if track.mode is Mode.DIRECT][1:]
        first = now.number * (most - 1) % max(len(rest), 1)
        return (rest[first:] + rest[:first])[most - 1 :]

    def _admit(self, fresh: Track, unclaimed: set[Presenter]) -> None:
        others = {p: track for p, track in self._tracks.items() if p in unclaimed}
        for presenter, track in others.items():
            is_swapped = (
                track.about.id != fresh.about.id and _overlap(track, fresh, mutual=True) > 0.8
            )
            if is_swapped and track.about.kind == fresh.about.kind == "flat":
                del self._tracks[presenter]  # a look-alike that tracking could not tell from it
        # The same copy is the one in its place or, failing that, one that went missing.
        candidates = [
            presenter
            for presenter, track in others.items()
            if track.about.id == fresh.about.id
            and (not (track.is_seen and fresh.is_seen) or _overlap(track, fresh) > _SAME_PLACE)
        ]
        same = max(
            candidates,
            key=lambda p: (_overlap(others[p], fresh), others[p].mode is Mode.LOST),
            default=None,
        )
        if same is not None:
            unclaimed.discard(same)
            old = others[same]
            if not old.is_on_template and (fresh.is_seen or not old.is_seen):
                self._tracks[same] = fresh
        elif len(self._tracks) < _MAX_TRACKS:
            self._last_number += 1
            self._tracks[Presenter(self._last_number, self._smoothing)] = fresh

    def _drop_doubles(self) -> None:
        """Of two tracks that have settled on one copy, the older stays."""
        firsts: dict[str, list[Track]] = {}
        for presenter, track in list(self._tracks.items()):
            if track.is_seen:
                namesakes = firsts.setdefault(track.about.id, [])
                if any(_overlap(track, other, mutual=True) > 0.8 for other in namesakes):
                    del self._tracks[presenter]
                else:
                    namesakes.append(track)

    def template(self, key: str | None, jpeg: bytes | None) -> Anchor | None:
        """The one of this key, which is learnt from `jpeg` if it is new."""
        if key is None:
            return None
        known = self._templates.pop(key, None)
        if known is None:
            if jpeg is None or (grey := pictures.decode_template(jpeg)) is None:
                return None
            known = jpeg, Anchor.from_template(grey)
        self._templates[key] = known
        if len(self._templates) > _MAX_TEMPLATES:
            del self._templates[next(iter(self._templates))]
        return known[1]


def _shift(old: Array, new: Array) -> Array:
    (then_x, then_y), (x, y) = geometry.centre(old), geometry.centre(new)
    return geometry.translation(x - then_x, y - then_y)


def _place_of(about: RecognizedObject, seen_in: Moment) -> Array:
    return geometry.from_outline(seen_in.picture.unbent(np.array(about.corners)))


def _carried_forward(
    about: RecognizedObject, place: Array, template: Anchor | None, moments: Sequence[Moment]
) -> Track:
    if template is not None and moments[0].picture.bend is not None:
        # The server fitted its outline to the distorted picture.
        exact = template.refine(moments[0].picture, place, coarser=2)
        exact = exact and template.refine(moments[0].picture, exact.frame_from_object)
        place = place if exact is None else exact.frame_from_object
    track = Track(about, moments[0], place, template)
    count = min((moments[-1].number - moments[0].number) // _FRAMES_A_HOP + 1, _MAX_HOPS)
    hops = np.unique(np.linspace(0, len(moments) - 1, count + 1).round().astype(int))
    for earlier, later in itertools.pairwise(moments[hop] for hop in hops):
        track.follow(earlier, later, later.turned_from(earlier))
    return track


def _agree(track: Track, tracked: Array, about: RecognizedObject, recognised: Array) -> bool:
    if track.about.id != about.id:
        return False
    old, new = geometry.outline(tracked), geometry.outline(recognised)
    # Another view of a solid has another box, and a good lock on the template is more exact than
    # the server's fit to a blurred frame.
    if "solid" in (about.kind, track.about.kind) or track.is_on_template:
        return geometry.overlap(old, new) > _SAME_PLACE
    return bool(np.abs(old - new).max() < 0.04 * geometry.area(old) ** 0.5)


def _overlap(first: Track, second: Track, mutual: bool = False) -> float:
    """As a share of the smaller outline or, if `mutual`, of the larger."""
    places = first.frame_from_object, second.frame_from_object
    if not all(map(geometry.is_in_front, places)):
        return 0.0
    outlines = [geometry.outline(place) for place in places]
    smaller, larger = sorted(map(geometry.area, outlines))
    return geometry.overlap(*outlines) * (smaller / max(larger, 1e-9) if mutual else 1)

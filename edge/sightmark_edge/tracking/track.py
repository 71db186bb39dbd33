"""One physical object, followed from frame to frame."""

import enum
import math

import cv2

from sightmark_edge.events import MILLISECOND, SECOND
from sightmark_edge.tracking import anchors
from sightmark_edge.tracking.anchors import GOOD_SHARE, Anchors
from sightmark_edge.tracking.moment import Moment
from sightmark_edge.tracking.motion import Motion
from sightmark_protocol import geometry
from sightmark_protocol.alignment import Alignment, Anchor
from sightmark_protocol.geometry import Array
from sightmark_protocol.messages import RecognizedObject

_MAX_UNCONFIRMED_NS = 400 * MILLISECOND  # past this, a label in view may be on something else
_SOLID_ON_OWN_NS = 2 * SECOND  # a solid changes its looks as one walks round it
_MEMORY_NS = 20 * SECOND
_EAGER_NS = 3 * SECOND  # after which a lost object is looked for only every so many frames
_EAGER_BESIDE_OTHERS_NS = 300 * MILLISECOND  # the view has most likely just moved on to those
_LAZY_EVERY = 8
_RELOCATE_EVERY = (1, 4, 16)  # frames, by how much work is shed
_SEARCH_EVERY = 4  # frames, for a sliver or for the place where a lost object should be
_GYRO_GRACE_NS = 100 * MILLISECOND
_IN_VIEW, _CHECKABLE = 0.02, 0.3  # shares of the object inside the frame
_RENEW_EVERY_NS = 200 * MILLISECOND
_HEALTHY = 0.75
_MIN_RENEWED_SHARE = 0.4
_MAX_TEMPLATE_WAIT = 128
_SUDDEN_FALL = 0.8
_WATCHDOG_FRAMES = 3
_WATCHDOG_SLIP = 0.15  # of the object's size


class Mode(enum.Enum):
    DIRECT = enum.auto()  # aligned with an anchor
    INCREMENTAL = enum.auto()  # aligned with the previous frame
    INERTIAL = enum.auto()
    OFFSCREEN = enum.auto()
    LOST = enum.auto()  # not reported, but looked for, and keeps its number


class Track:
    def __init__(
        self, about: RecognizedObject, seen_in: Moment, place: Array, template: Anchor | None
    ) -> None:
        self.frame_from_object = place  # in the ideal picture
        self.mode = Mode.DIRECT
        self.motion = Motion()
        self._anchors = Anchors(about.kind == "solid")
        self._share = 1.0  # of the anchor's visible patches that matched
        self._confirmed_ns = self._renewed_ns = seen_in.elapsed_ns
        self._unconfirmed_in_view_ns = 0
        self._is_on_own_keyframe = False
        self._by_gyro: Array | None = None  # carried by the gyro alone since the last confirmation
        self._contradictions = 0
        self._template_due, self._template_wait = 0, 1  # in frames
        self.about = about
        self._anchors.recognised_in(seen_in, place, template)

    @property
    def is_seen(self) -> bool:
        return self.mode is Mode.DIRECT or self.mode is Mode.INCREMENTAL

    @property
    def is_trusted(self) -> bool:
        """Whether its outline is to be kept over a reply's. A solid's box has no exact place."""
        return self.mode is Mode.DIRECT or (self.is_seen and self.about.kind == "solid")

    @property
    def is_on_template(self) -> bool:
        return self._anchors.is_on_template and self._share >= GOOD_SHARE

    @property
    def needs_server(self) -> bool:
        is_slipping = self._share < GOOD_SHARE
        return (
            is_slipping
            and (self.is_seen or self._unconfirmed_in_view_ns > 0)
            and self.mode is not Mode.LOST
        )

    def is_forgotten(self, now: Moment) -> bool:
        return now.elapsed_ns - self._confirmed_ns > _MEMORY_NS

    def confirm_by_server(
        self, about: RecognizedObject, seen_in: Moment, place: Array, template: Anchor | None
    ) -> None:
        """Take a frame in which the server recognised the object as a keyframe, if one is needed.

        Each new keyframe inherits the tracker's error, so one that still works is kept.
        """
        if self._share < _HEALTHY or about.template_key != self.about.template_key:
            self._anchors.recognised_in(seen_in, place, template)
        self.about = about

    def doubt(self) -> None:
        """The server did not see the object, so a keyframe may by now show something else."""
        if not self._anchors.is_on_template:
            self._anchors.forget_keyframes()

    def reframe(self, new_from_old: Array) -> None:
        """The frames changed size; this is a guess at how."""
        self.frame_from_object = new_from_old @ self.frame_from_object
        self.mode, self.motion, self._by_gyro = Mode.LOST, Motion(), None
        self._unconfirmed_in_view_ns = 0

    def follow(
        self, previous: Moment, now: Moment, turned: Array | None, nudge: Array | None = None
    ) -> Array:
        """Move to `now`. Returns the prediction; `nudge` corrects it by what others found."""
        span_ns = now.elapsed_ns - previous.elapsed_ns
        before, was_seen, mode_before = self.frame_from_object, self.is_seen, self.mode
        predicted = self.motion.predict(before, turned, span_ns)
        found = self._align(now, predicted, nudge) if was_seen else None
        if found is None and was_seen and turned is not None and self.motion.trusts_gyro:
            # The gyro may be what is wrong. If so, `observe` takes its trust away.
            unturned = self.motion.predict(before, None, span_ns)
            found = self._anchors.coarse_to_fine(now, unturned)
            if found is None and _share_in_view(predicted, now) == 0:
                found = self._anchors.search(now, unturned)
        if found is not None:
            self._confirm(found, now)
        else:
            self._recover(previous, now, predicted, turned)

        if was_seen and self.is_seen:
            is_certain = mode_before is self.mode is Mode.DIRECT
            self.motion.observe(before, self.frame_from_object, turned, span_ns, is_certain)
        else:
            self.motion.forget_drift()
        return predicted

    def sit_out(self, moved: Array) -> None:
        """Move as the picture did, without a look at the frame."""
        self.frame_from_object = moved @ self.frame_from_object

    def relocate(self, now: Moment, taken: list[Array]) -> None:
        """Look all over the frame, unless the gyro is carrying the object well."""
        missing_ns = now.elapsed_ns - self._confirmed_ns
        if self.mode is Mode.LOST:
            eager_ns = _EAGER_BESIDE_OTHERS_NS if taken else _EAGER_NS
            is_due = missing_ns < eager_ns or now.number % _LAZY_EVERY == 0
        else:
            is_due = self.mode is Mode.INERTIAL and self._unconfirmed_in_view_ns > _GYRO_GRACE_NS
        is_due = is_due and now.is_turn_of(_RELOCATE_EVERY)
        if is_due and (found := self._anchors.relocate(now, taken)) is not None:
            self._confirm(found, now)

    def _align(self, now: Moment, predicted: Array, nudge: Array | None) -> Alignment | None:
        found = None
        if self.mode is Mode.DIRECT:
            guess = predicted if nudge is None else nudge @ predicted
            found = self._anchors.direct(now, guess, patient=self._share < GOOD_SHARE)
        found = found or self._anchors.coarse_to_fine(now, predicted)
        if found is None:
            return None
        if found.share < _SUDDEN_FALL * self._share:
            # Text and stripes can hold part of the patches one line off.
            wider = self._anchors.search(now, predicted)
            found = wider if wider is not None and wider.share > found.share else found
        if now.number >= self._template_due:
            found = self._anchors.back_to_template(now, found.frame_from_object) or found
            # An object that never suits its template is tried on it less and less often.
            wait = 1 if self._anchors.is_on_template else 2 * self._template_wait
            self._template_wait = min(wait, _MAX_TEMPLATE_WAIT)
            self._template_due = now.number + self._template_wait
        return found

    def _recover(self, previous: Moment, now: Moment, guess: Array, turned: Array | None) -> None:
        """The prediction was not close enough, or the object is blurred, covered or gone."""
        before = self.frame_from_object
        if not self.motion.trusts_gyro:
            turned = None
        if self.mode is Mode.DIRECT and not self._is_on_own_keyframe:
            self._by_gyro = before if self.motion.stands_still else None
        if self._by_gyro is not None:
            self._by_gyro = None if turned is None else turned @ self._by_gyro

        shown, span_ns = _share_in_view(guess, now), now.elapsed_ns - previous.elapsed_ns
        # A sliver at the edge may be too small to confirm, which does not show that it is gone.
        is_checkable = shown >= _CHECKABLE or (self.is_seen and turned is None)
        self._unconfirmed_in_view_ns += span_ns if is_checkable else 0
        is_fresh = self._unconfirmed_in_view_ns <= _MAX_UNCONFIRMED_NS

        found = followed = None
        is_due = now.number % _SEARCH_EVERY == 1
        if shown > _IN_VIEW and ((is_checkable and is_fresh) or is_due):
            found = self._anchors.search(now, guess)
        if found is None and self.is_seen and self._holds_by_own_keyframe(now, guess):
            return
        if found is None and self.is_seen and is_checkable and is_fresh:
            followed = anchors.incremental(previous, now, before, guess)
            if followed is not None:
                found = self._anchors.direct(now, followed)

        self._share = 0.0
        if found is not None:
            self._confirm(found, now)
        elif followed is not None and not self._is_contradicted(followed):
            self.frame_from_object, self.mode = followed, Mode.INCREMENTAL
        elif turned is None:
            self.mode = Mode.LOST
        else:
            self.frame_from_object = turned @ before if self._by_gyro is None else self._by_gyro
            if self.mode is not Mode.LOST:
                self.mode = self._coasting_mode(now, shown, is_fresh)

    def _holds_by_own_keyframe(self, now: Moment, guess: Array) -> bool:
        """Only for a while: a chain of keyframes would follow a slow fade into another picture."""
        confirmed_ns, unconfirmed_ns = self._confirmed_ns, self._unconfirmed_in_view_ns
        is_solid = self.about.kind == "solid"
        limit_ns = _SOLID_ON_OWN_NS if is_solid else _MAX_UNCONFIRMED_NS
        if now.elapsed_ns - confirmed_ns > limit_ns:
            return False
        found = self._anchors.by_own_keyframe(now, guess)
        if found is None or (not is_solid and self._is_contradicted(found.frame_from_object)):
            return False
        contradictions = self._contradictions
        self._confirm(found, now)
        self._confirmed_ns, self._unconfirmed_in_view_ns = confirmed_ns, unconfirmed_ns
        self._contradictions, self._is_on_own_keyframe = contradictions, not is_solid
        self._share = min(found.share, _MIN_RENEWED_SHARE)  # so that the server is asked
        return True

    def _coasting_mode(self, now: Moment, shown: float, is_fresh: bool) -> Mode:
        if shown >= _CHECKABLE:
            return Mode.INERTIAL if is_fresh else Mode.LOST
        is_recent = now.elapsed_ns - self._confirmed_ns <= _MAX_UNCONFIRMED_NS
        return Mode.INERTIAL if shown > _IN_VIEW and is_recent else Mode.OFFSCREEN

    def _is_contradicted(self, followed: Array) -> bool:
        """The watchdog: frame-to-frame tracking may have gone off with something in front."""
        if self._by_gyro is None:
            return False
        slip = math.dist(geometry.centre(followed), geometry.centre(self._by_gyro))
        is_apart = slip > _WATCHDOG_SLIP * geometry.local_scale(self._by_gyro, 0.5, 0.5)
        self._contradictions = self._contradictions + 1 if is_apart else 0
        return self._contradictions >= _WATCHDOG_FRAMES

    def _confirm(self, found: Alignment, now: Moment) -> None:
        place = found.frame_from_object
        self.frame_from_object = place / math.cbrt(cv2.determinant(place))
        self.mode, self._share, self._is_on_own_keyframe = Mode.DIRECT, found.share, False
        self._confirmed_ns = now.elapsed_ns
        self._unconfirmed_in_view_ns = self._contradictions = 0
        if (
            _MIN_RENEWED_SHARE <= found.share < GOOD_SHARE
            and now.elapsed_ns - self._renewed_ns > _RENEW_EVERY_NS
        ):
            self._anchors.renew(now, found)
            self._renewed_ns = now.elapsed_ns


def _share_in_view(frame_from_object: Array, now: Moment) -> float:
    if not geometry.is_in_front(frame_from_object):
        return 0.0
    frame = geometry.picture_outline(now.picture.size)
    return geometry.overlap(now.picture.bent(geometry.outline(frame_from_object)), frame)

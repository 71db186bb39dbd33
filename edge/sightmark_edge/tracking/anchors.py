"""The pictures that one object is recognised by from frame to frame."""

import weakref

from sightmark_edge.tracking import relocation
from sightmark_edge.tracking.moment import Moment
from sightmark_protocol.alignment import Alignment, Anchor
from sightmark_protocol.geometry import Array

GOOD_SHARE = 0.6
_MIN_SHARE = 0.3
_MIN_MATCHED = 10
_MIN_RELOCATED_SHARE = 0.45  # no prediction backs a relocation, so it has to look more alike
_KEYFRAME_SIDE = 280
_INCREMENTAL_SIDE = 128
_BLURRED = 2  # levels coarser
_corners_of: weakref.WeakKeyDictionary[Anchor, relocation.Corners] = weakref.WeakKeyDictionary()


class Anchors:
    """The server's template, the frame it recognised, and the latest keyframe of our own.

    The first two never drift. They are tried in the order in which they last worked.
    """

    def __init__(self, is_solid: bool) -> None:
        self._is_solid = is_solid
        self._trusted: list[Anchor] = []
        self._template: Anchor | None = None
        self._own: Anchor | None = None

    def recognised_in(self, moment: Moment, place: Array, template: Anchor | None) -> None:
        keyframe = Anchor.from_frame(moment.picture, place, _KEYFRAME_SIDE, self._is_solid)
        self._trusted = [anchor for anchor in (template, keyframe) if anchor is not None]
        self._template, self._own = template, None

    @property
    def is_on_template(self) -> bool:
        return self._template is not None and self._trusted[0] is self._template

    def forget_keyframes(self) -> None:
        """Leave only the template, if there is one."""
        if self._template is not None:
            self._trusted, self._own = [self._template], None

    def back_to_template(self, now: Moment, place: Array) -> Alignment | None:
        """A keyframe is only as exact as the server's outline, so the template is tried again."""
        if self._template is None or self.is_on_template:
            return None
        closer = self._template.search(now.picture, place)
        for coarser in (_BLURRED, 0):
            found = (
                None
                if closer is None
                else _sound(self._template.refine(now.picture, closer, coarser))
            )
            closer = None if found is None else found.frame_from_object
        if found is None or found.share < GOOD_SHARE:
            return None
        self._trusted.reverse()
        return found

    def renew(self, now: Moment, found: Alignment) -> None:
        """Take a keyframe of just the parts that still match, so that no cover gets into it."""
        self._own = Anchor.from_frame(
            now.picture,
            found.frame_from_object,
            _KEYFRAME_SIDE,
            self._is_solid,
            found.matched_places(),
        )

    def direct(
        self, now: Moment, guess: Array, coarser: int = 0, patient: bool = True
    ) -> Alignment | None:
        """Align from a close guess. Unless `patient`, only the first anchor is tried."""
        best = None
        for anchor in self._trusted if patient else self._trusted[:1]:
            found = _sound(anchor.refine(now.picture, guess, coarser, in_video=True))
            if found is not None and (best is None or found.share > best.share):
                best, best_anchor = found, anchor
                if found.share >= GOOD_SHARE:
                    break
        if best is not None and best_anchor is not self._trusted[0]:
            self._trusted.reverse()
        return best

    def coarse_to_fine(self, now: Moment, guess: Array) -> Alignment | None:
        """Reaches twice as far as `direct`, and holds through more blur."""
        rough = self.direct(now, guess, _BLURRED, patient=False)
        return rough and (self.direct(now, rough.frame_from_object, patient=False) or rough)

    def search(self, now: Moment, guess: Array) -> Alignment | None:
        closer = self._trusted[0].search(now.picture, guess) if self._trusted else None
        if closer is None:
            return None
        return self.coarse_to_fine(now, closer) or self.direct(now, closer)

    def by_own_keyframe(self, now: Moment, guess: Array) -> Alignment | None:
        """The last resort, as this keyframe carries whatever error tracking had."""
        if self._own is None:
            return None
        rough = _sound(self._own.refine(now.picture, guess, _BLURRED))
        return _sound(self._own.refine(now.picture, rough.frame_from_object if rough else guess))

    def relocate(self, now: Moment, taken: list[Array]) -> Alignment | None:
        for anchor in self._trusted:
            if anchor not in _corners_of:
                _corners_of[anchor] = relocation.anchor_corners(anchor)
            if (rough := relocation.locate(_corners_of[anchor], now.corners, taken)) is not None:
                found = self.coarse_to_fine(now, rough) or self.search(now, rough)
                if found is not None and found.share >= _MIN_RELOCATED_SHARE:
                    return found
        return None


def incremental(previous: Moment, now: Moment, before: Array, guess: Array) -> Array | None:
    """Align with the previous frame, whatever that shows at the object's place."""
    anchor = Anchor.from_frame(previous.picture, before, _INCREMENTAL_SIDE)
    if anchor is None or (closer := anchor.search(now.picture, guess)) is None:
        return None
    found = _sound(anchor.refine(now.picture, closer, coarser=1))
    return None if found is None else found.frame_from_object


def _sound(found: Alignment | None) -> Alignment | None:
    is_sound = found is not None and found.matched >= _MIN_MATCHED and found.share >= _MIN_SHARE
    return found if is_sound else None

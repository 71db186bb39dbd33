"""Judging candidates for one query, and keeping the objects found so far."""

import dataclasses
from collections.abc import Iterable
from dataclasses import dataclass

import numpy as np

from sightmark_protocol import geometry
from sightmark_protocol.geometry import Array
from sightmark_protocol.messages import Kind
from sightmark_protocol.pictures import Pyramid
from sightmark_server.catalogue.reader import Snapshot, View
from sightmark_server.recognition import decision, lookalikes, verification
from sightmark_server.recognition.lookalikes import Outcome
from sightmark_server.recognition.verification import Evidence

_NEAR_MISS_CELLS = 4
_SURE = 0.998  # a second match could not make the outline or the answer better
_MAX_FAILED_SECOND_MATCHES = 2
_SAME_PLACE = 0.6
_APART = 0.1
_WHOLE = 0.6  # of the surface
_CLEAR_LEAD = 0.3


@dataclass(frozen=True)
class Sighting:
    evidence: Evidence
    kind: Kind
    confidence: float

    @property
    def is_accepted(self) -> bool:
        return self.confidence >= decision.ACCEPTED

    @property
    def object_id(self) -> str:
        return self.evidence.view.object_id

    @property
    def outline(self) -> Array:
        return geometry.outline(self.evidence.query_from_object)

    def explains(self, places: Array) -> Array:
        """Which places in the query show this object, rather than something in front of it."""
        if not len(places):
            return np.zeros(0, bool)
        evidence = self.evidence
        cells = evidence.surface.disagreeing.copy()
        object_from_query = geometry.invert(evidence.query_from_object)
        grid = np.array(cells.shape[::-1])

        def cell_of(points: Array) -> tuple[Array, Array]:
            x, y = (geometry.project(object_from_query, points) * grid).clip(0, grid - 1).T
            return y.astype(int), x.astype(int)

        cells[cell_of(evidence.places)] = False
        return geometry.inside(self.outline, places) & ~cells[cell_of(places)]


class Findings:
    def __init__(self, catalogue: Snapshot, query: Pyramid, nearby: frozenset[int]) -> None:
        self._catalogue, self._query, self._nearby = catalogue, query, nearby
        self._failed_twice: set[int] = set()  # pictures that a second match did not help
        self.located: list[Sighting] = []  # places that are settled, even if as "unknown"
        self.doubted: list[Sighting] = []

    def weigh(self, evidence: Evidence, other_views: Iterable[Evidence] = ()) -> Sighting:
        """Judge a first match, going on to a second match and to other views only if need be."""
        sighting = self._judge(evidence)
        if sighting.confidence < _SURE and self._deserves_second_match(evidence):
            again = verification.second_match(self._query, evidence)
            if again is not None:
                sighting = max(self._judge(again), sighting, key=lambda s: s.confidence)
            if not sighting.is_accepted:
                self._failed_twice.add(evidence.view.picture)
        if not sighting.is_accepted and evidence.view.kind != "flat":
            sighting = self._judge(sighting.evidence, other_views)
        return sighting

    @property
    def has_near_miss(self) -> bool:
        """Whether something fitted over a fair part of its surface, yet not well enough."""
        return any(
            old.evidence.surface.matched >= _NEAR_MISS_CELLS
            and not self.has_dismissed(old.evidence.view)
            for old in self.doubted
        )

    def unexplained(self, places: Array) -> Array:
        free = np.ones(len(places), bool)
        for sighting in self.located:
            free &= ~sighting.explains(places)
        return free

    def has_dismissed(self, view: View) -> bool:
        """Whether a view matched richly in one small part only, which more features cannot mend."""
        return any(
            old.evidence.view.picture == view.picture
            and len(old.evidence.features) >= 25
            and old.evidence.surface.share < 0.15
            and old.evidence.surface.is_crisp
            for old in self.doubted
        )

    def repeats(self, evidence: Evidence) -> bool:
        """Whether this is an object already found, rather than another copy of it."""
        return any(
            not _is_another_copy(old, evidence)
            for old in self.located
            if old.object_id == evidence.view.object_id
        )

    def settle(self, sighting: Sighting, rivals: Iterable[Evidence]) -> Sighting:
        """Record a sighting, or the look-alike in its place that the query favours."""
        best, undecided = sighting, []
        for evidence in rivals:
            if not _share_features(best.evidence, evidence):
                continue
            rival = self._judge(evidence)
            # The winner may have had a second match, so a rival need only look as much alike.
            if not rival.is_accepted and evidence.surface.share < 0.8 * best.evidence.surface.share:
                continue
            outcome = self._duel(best, rival)
            if outcome is Outcome.SECOND:
                best = dataclasses.replace(rival, confidence=max(rival.confidence, best.confidence))
            elif outcome is Outcome.NEITHER:
                undecided.append((best, rival))
        # A later winner lifts the doubt only by beating the earlier contenders too.
        if any(
            first is best or self._duel(best, first) is not Outcome.FIRST for first, _ in undecided
        ):
            best = dataclasses.replace(best, confidence=1 / (2 + len(undecided)))
        self.located.append(best)
        return best

    def _duel(self, first: Sighting, second: Sighting) -> Outcome:
        if min(first.evidence.surface.share, second.evidence.surface.share) > 0.5:
            outcome = lookalikes.compare(self._query, first.evidence, second.evidence)
        else:
            outcome = _by_strength(first.evidence, second.evidence)
        is_near = [s.evidence.view.picture in self._nearby for s in (first, second)]
        if outcome in (Outcome.NEITHER, Outcome.IDENTICAL) and is_near[0] != is_near[1]:
            far = (second if is_near[0] else first).evidence.view
            if far.position is not None:  # one without a position might be here as well
                return Outcome.FIRST if is_near[0] else Outcome.SECOND
        return outcome

    def _judge(self, evidence: Evidence, other_views: Iterable[Evidence] = ()) -> Sighting:
        spread = verification.spread(self._catalogue, evidence, other_views)
        view = evidence.view
        judged = decision.judge(view.kind, evidence.surface, spread, view.picture in self._nearby)
        return Sighting(evidence, judged.kind, judged.confidence)

    def _deserves_second_match(self, evidence: Evidence) -> bool:
        is_promising = len(evidence.features) + evidence.surface.matched / 2 >= 13
        failed = self._failed_twice
        has_turn = len(failed) < _MAX_FAILED_SECOND_MATCHES and evidence.view.picture not in failed
        return is_promising and has_turn


def _is_another_copy(old: Sighting, new: Evidence) -> bool:
    if old.kind == "solid":
        return False
    overlap = geometry.overlap(old.outline, geometry.outline(new.query_from_object))
    if new.view.picture != old.evidence.view.picture:  # it may be another side of the same thing
        return overlap == 0 and min(new.surface.share, old.evidence.surface.share) > _WHOLE
    # Part of a facade fits the next row of windows too, but only a copy fits as a whole.
    return overlap < (_SAME_PLACE if new.surface.share > _WHOLE else _APART)


def _share_features(first: Evidence, second: Evidence) -> bool:
    """Whether two objects claim the same part of the query, so that only one can be there."""
    claims = set(first.spots().tolist()), set(second.spots().tolist())
    return len(claims[0] & claims[1]) > 0.3 * min(map(len, claims))


def _by_strength(first: Evidence, second: Evidence) -> Outcome:
    """For two objects too unlike the query, or each other, to compare pixel by pixel."""
    shares = first.surface.share, second.surface.share
    if abs(shares[0] - shares[1]) > _CLEAR_LEAD:
        return Outcome.FIRST if shares[0] > shares[1] else Outcome.SECOND
    lead = len(first.features) * (0.2 + shares[0]) / (len(second.features) * (0.2 + shares[1]))
    if 1 / 1.2 <= lead <= 1.2:
        return Outcome.NEITHER
    return Outcome.FIRST if lead > 1 else Outcome.SECOND

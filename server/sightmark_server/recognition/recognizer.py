"""The cascade: look, shortlist, verify, and look harder only where that found too little."""

from collections.abc import Iterable, Iterator

import numpy as np

from sightmark_protocol import geometry
from sightmark_protocol.geometry import Array
from sightmark_protocol.messages import Position
from sightmark_protocol.pictures import Pyramid
from sightmark_server.catalogue.reader import Snapshot, View
from sightmark_server.features.extractor import Extractor
from sightmark_server.index.votes import Votes
from sightmark_server.recognition import learned_look, looks, verification
from sightmark_server.recognition.findings import Findings, Sighting
from sightmark_server.recognition.looks import Look
from sightmark_server.recognition.shortlist import Shortlist
from sightmark_server.recognition.verification import Evidence

MAX_OBJECTS = 32
_VISITS = 12
_RIVAL_VISITS = 4
_ENOUGH_EXPLAINED = 0.3  # of the first features; with less, small objects may be hiding
_VOTING_VIEWS = 5
_MAX_HELPINGS = 3
_MANY = 3


def recognize(catalogue: Snapshot, grey: Array, position: Position | None = None) -> list[Sighting]:
    """The accepted objects, best first."""
    return [sighting for sighting in candidates(catalogue, grey, position) if sighting.is_accepted]


def candidates(
    catalogue: Snapshot, grey: Array, position: Position | None = None
) -> list[Sighting]:
    """Everything that was judged, accepted or not, best first."""
    query = Pyramid(grey)
    cascade = _Cascade(catalogue, query, position)
    cascade.run()
    if catalogue.gists is not None and not cascade.findings.located:
        found = learned_look.sighting_in(catalogue, query, cascade.findings)
        cascade.findings.located += [found] if found else []
    judged = cascade.findings.located + cascade.findings.doubted
    return sorted(judged, key=lambda s: (-s.confidence, -len(s.evidence.features)))


class _Cascade:
    def __init__(self, catalogue: Snapshot, query: Pyramid, position: Position | None) -> None:
        self._catalogue, self._query = catalogue, query
        self._nearby = frozenset(catalogue.pictures_near(position) if position else ())
        self.findings = Findings(catalogue, query, self._nearby)

    def run(self) -> None:
        catalogue, found = self._catalogue, self.findings.located
        extractor = Extractor(self._query.grey)
        look = Look.of(extractor.take(looks.FIRST), np.eye(3))
        votes = self._vote(look)
        free = self._search(Shortlist(catalogue, look, votes), length=2, doubtful=1)
        if not len(free) or (len(found) == 1 and 1 - free.mean() > _ENOUGH_EXPLAINED):
            return

        for helping in range(_MAX_HELPINGS):
            # Where there are several objects, a faint one among them is worth more effort.
            if helping and len(found) < _MANY:
                break
            features = extractor.take(looks.FINER, self.findings.unexplained(extractor.places()))
            finer = Look.of(features, np.eye(3))
            votes, look = votes.joined(self._vote(finer), len(look.vectors)), look.joined(finer)
            self._search(Shortlist(catalogue, look, votes), length=20, doubtful=3)

        for look in looks.tilted(self._query) if not found and self.findings.has_near_miss else ():
            self._search(Shortlist(catalogue, look, self._vote(look)), length=2, doubtful=1)

    def _vote(self, look: Look, visits: int = _VISITS) -> Votes:
        return look.vote(self._catalogue.index, visits)

    def _search(self, shortlist: Shortlist, length: int, doubtful: int) -> Array:
        """Take objects out of a look until none is left. Returns which features stay free."""
        places = shortlist.look.places()
        free = self.findings.unexplained(places)
        while len(self.findings.located) < MAX_OBJECTS:
            for view in shortlist.best(free, length, doubtful, self._nearby):
                if (sighting := self._verify(shortlist, free, view)) is not None:
                    # The picture stays on the list: the query may hold another copy of it.
                    free &= ~sighting.explains(places)
                    break
                shortlist.drop(view)
            else:
                break
        return free

    def _verify(self, shortlist: Shortlist, free: Array, view: View) -> Sighting | None:
        findings, look = self.findings, shortlist.look
        if findings.has_dismissed(view):
            return None
        evidence = next(self._matches(look, free, [view]), None)
        if evidence is None or findings.repeats(evidence):
            return None
        other_views = shortlist.other_views(free, view, _VOTING_VIEWS - 1)
        sighting = findings.weigh(evidence, self._matches(look, free, other_views))
        if not sighting.is_accepted:
            findings.doubted.append(sighting)
            return None
        if findings.repeats(sighting.evidence):
            return None
        return findings.settle(sighting, self._rivals(shortlist, free, sighting))

    def _rivals(self, shortlist: Shortlist, free: Array, winner: Sighting) -> Iterator[Evidence]:
        """Other objects that the winner's part of the query is like, or the winner itself is."""
        own = winner.evidence.as_look()
        claimed = free & geometry.inside(winner.outline, shortlist.look.places())
        alike = Shortlist(self._catalogue, own, self._vote(own, _RIVAL_VISITS))
        matched: set[int] = set()
        for source, allowed in ((alike, np.ones(len(own.vectors), bool)), (shortlist, claimed)):
            views = source.rivals(allowed, winner.evidence.view)
            fresh = (view for view in views if view.picture not in matched)
            for evidence in self._matches(source.look, allowed, fresh):
                if evidence.surface.share > 0.8 * winner.evidence.surface.share:
                    matched.add(evidence.view.picture)
                yield evidence

    def _matches(self, look: Look, allowed: Array, views: Iterable[View]) -> Iterator[Evidence]:
        rows = np.flatnonzero(allowed)
        for view in views:
            if (evidence := verification.first_match(self._query, look, rows, view)) is not None:
                yield evidence

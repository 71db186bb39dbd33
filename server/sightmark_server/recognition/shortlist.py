"""Which pictures are worth a full match with one look at the query."""

import itertools
from collections.abc import Iterator

import numpy as np

from sightmark_protocol.geometry import Array
from sightmark_server.catalogue.reader import Snapshot, View
from sightmark_server.index.votes import Votes
from sightmark_server.recognition import verification
from sightmark_server.recognition.looks import Look

_NEARBY = 5
_STANDS_OUT = 2.0  # times the score of the tenth picture
_CONVINCING_VOTERS = 12
_MIN_VOTERS = 3
_TESTABLE_VOTERS = 8
_MANY_PICTURES = 10_000
_RIVAL_SCORE = 0.25  # of the winner's
_MAX_RIVALS = 12


class Shortlist:
    """Each method takes a mask of the look's features that may vote."""

    def __init__(self, catalogue: Snapshot, look: Look, votes: Votes) -> None:
        self._catalogue, self.look, self.votes = catalogue, look, votes
        self._dropped: set[int] = set()

    def drop(self, view: View) -> None:
        self._dropped.add(view.picture)

    def best(
        self, free: Array, length: int, doubtful: int, nearby: frozenset[int]
    ) -> Iterator[View]:
        """Of the first `length` pictures, and any that stand out or are nearby, those whose voters
        fit together convincingly; then the `doubtful` best of the rest."""
        pictures, scores = self.votes.ranking(free)
        standing_out = np.count_nonzero(scores[:9] > _STANDS_OUT * scores[9:10].sum())
        listed = pictures[: max(length, int(standing_out))].tolist()
        # Nearby objects get places of their own, so they never push another off the list.
        close = (
            list(itertools.islice(filter(nearby.__contains__, pictures.tolist()), _NEARBY))
            if nearby
            else []
        )
        unsure = {}
        for picture in dict.fromkeys(listed + close):
            if picture in self._dropped:
                continue
            agreeing = self._agreeing(picture, free)
            if agreeing >= _CONVINCING_VOTERS:
                yield self._catalogue.view(picture)
            elif agreeing >= _MIN_VOTERS or self._is_untestable(picture, free):
                unsure[picture] = agreeing
            else:
                self._dropped.add(picture)
        ranked = sorted(unsure, key=lambda picture: -unsure[picture])
        chosen = [p for p in ranked if p in listed][:doubtful] + [p for p in ranked if p in close]
        yield from map(self._catalogue.view, dict.fromkeys(chosen))

    def other_views(self, free: Array, view: View, count: int) -> Iterator[View]:
        """The best other pictures of the same object."""
        pictures, _ = self.votes.ranking(free)
        siblings = np.isin(pictures, self._catalogue.views_of(view.object_id))
        chosen = pictures[siblings & (pictures != view.picture)][:count]
        yield from map(self._catalogue.view, chosen.tolist())

    def rivals(self, claimed: Array, winner: View) -> Iterator[View]:
        """Other objects that the winner's own part of the query voted for."""
        pictures, scores = self.votes.ranking(claimed)
        own = np.isin(pictures, self._catalogue.views_of(winner.object_id))
        strong = ~own & (scores > _RIVAL_SCORE * scores[own].max(initial=0))
        for picture in pictures[strong][:_MAX_RIVALS].tolist():
            if self._agreeing(picture, claimed) >= _MIN_VOTERS:
                yield self._catalogue.view(picture)

    def _is_untestable(self, picture: int, free: Array) -> bool:
        """Among very many pictures, even the right one gets too few votes for the quick test."""
        return self._catalogue.index.picture_count > _MANY_PICTURES and (
            1 < len(self.votes.voters(picture, free)) < _TESTABLE_VOTERS
        )

    def _agreeing(self, picture: int, free: Array) -> int:
        voters = self.votes.voters(picture, free)
        if len(voters) < _MIN_VOTERS:
            return 0
        return verification.agreeing_voters(self.look, voters, self._catalogue.view(picture))

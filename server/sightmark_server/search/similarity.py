"""How like a query each picture is: votes, their geometry, and colour."""

from dataclasses import dataclass

import numpy as np

from sightmark_protocol.geometry import Array
from sightmark_server.catalogue.reader import Snapshot
from sightmark_server.features import colour
from sightmark_server.recognition import matching, verification
from sightmark_server.recognition.looks import Look

_VISITS = 24
_BACKGROUND_RANK = 100
_MIN_BACKGROUND = 0.9
_COLOUR_WEIGHT = 2.0
_GIST_WEIGHT = 3.0


@dataclass(frozen=True)
class Effort:
    listed: int
    checked: int  # of those, how many have their voters' geometry checked
    matched: int  # and how many are matched in full
    uses_colour: bool = True


@dataclass(frozen=True)
class Similar:
    """Pictures, most alike first. A similarity of about 1 is what unrelated pictures get."""

    pictures: Array
    similarities: Array

    @classmethod
    def ranked(cls, pictures: Array, similarities: Array, count: int | None = None) -> "Similar":
        order = np.argsort(-similarities, kind="stable")[:count]
        return cls(pictures[order], similarities[order])

    def __getitem__(self, rows: Array | slice) -> "Similar":
        return Similar(self.pictures[rows], self.similarities[rows])


def similar(
    catalogue: Snapshot,
    look: Look,
    colours: Array,
    gist: Array | None,
    effort: Effort,
    itself: int = 0,
) -> Similar:
    votes = look.vote(catalogue.index, _VISITS)
    pictures, scores = votes.ranking()
    background = max(scores[_BACKGROUND_RANK:][:1].sum(), _MIN_BACKGROUND)
    kept = np.flatnonzero(pictures != itself)[: effort.listed]
    pictures, scores = pictures[kept], scores[kept]
    if gist is not None:
        more = np.setdiff1d(catalogue.alike(gist, effort.listed // 2)[0], [itself, *pictures])
        pictures, scores = np.append(pictures, more), np.append(scores, np.zeros(len(more)))
    if not len(pictures):
        return Similar(pictures, scores)

    agreeing = np.zeros(len(pictures))
    everyone = np.ones(len(look.vectors), bool)
    for rank, picture in enumerate(pictures[: effort.checked].tolist()):
        voters = votes.voters(picture, everyone)
        if len(voters):
            agreeing[rank] = verification.agreeing_voters(look, voters, catalogue.view(picture))
    for rank in np.argsort(-agreeing, kind="stable")[: effort.matched]:
        if 2 <= agreeing[rank] < 15:
            view = catalogue.view(int(pictures[rank]))
            matches = matching.match(look.vectors, view.scorer)
            count = len(matching.agreeing(look.keypoints, view.keypoints, matches))
            agreeing[rank] = max(agreeing[rank], count / 2)

    similarities = np.sqrt(scores / background + 0.5) * np.maximum(agreeing - 2, 1) ** 1.5
    if effort.uses_colour:
        likeness = colour.likeness(catalogue.colours(pictures), colours)
        similarities *= np.exp(_COLOUR_WEIGHT * (likeness - 1))
    if gist is not None and catalogue.gists is not None:
        similarities *= np.exp(_GIST_WEIGHT * (catalogue.gists.likeness_of(pictures, gist) - 0.5))
    return Similar.ranked(pictures, similarities)

"""Which other objects a newly enrolled picture could be taken for."""

import dataclasses

import numpy as np

from sightmark_protocol import geometry
from sightmark_protocol.pictures import Pyramid
from sightmark_server.catalogue.reader import Snapshot, View
from sightmark_server.index.entry import Postings
from sightmark_server.recognition import lookalikes, verification
from sightmark_server.recognition.looks import Look
from sightmark_server.recognition.verification import Evidence

_VOTERS = 500
_MIN_VOTERS = 6
_MAX_COMPARED = 4
_MIN_SHARE = 0.45  # of the surface
_MIN_CELLS = 12
_SAME_FRAMING = 0.85


def resembled(catalogue: Snapshot, picture: int, postings: Postings) -> dict[str, bool]:
    """Object ids, and whether each has this very picture. A pair counts once, for its newer one."""
    sample = slice(None, None, len(postings.words) // _VOTERS + 1)
    holders = catalogue.index.copies(postings.as_query(sample))
    pictures, counts = np.unique(holders[(holders > 0) & (holders < picture)], return_counts=True)
    likely = pictures[np.argsort(-counts, kind="stable")[: np.sum(counts >= _MIN_VOTERS)]]
    if not len(likely):
        return {}
    view = catalogue.view(picture)
    look = Look(view.keypoints, view.vectors, np.eye(3))
    rows = np.arange(len(view.vectors))
    found: dict[str, bool] = {}
    for number in likely[~np.isin(likely, catalogue.views_of(view.object_id))][:_MAX_COMPARED]:
        other = catalogue.view(int(number))
        if verification.agreeing_voters(look, rows[::4], other) < _MIN_VOTERS:
            continue
        evidence = verification.first_match(Pyramid(view.template), look, rows, other)
        if (
            evidence
            and evidence.surface.share > _MIN_SHARE
            and evidence.surface.matched > _MIN_CELLS
        ):
            found[other.object_id] = found.get(other.object_id) or _is_same(view, evidence)
    return found


def _is_same(view: View, evidence: Evidence) -> bool:
    whole = geometry.picture_from_object(view.size)
    framing = geometry.overlap(
        geometry.outline(whole), geometry.outline(evidence.query_from_object)
    )
    itself = dataclasses.replace(evidence, view=view, query_from_object=whole)
    outcome = lookalikes.compare(Pyramid(view.template), itself, evidence)
    return framing > _SAME_FRAMING and outcome is lookalikes.Outcome.IDENTICAL

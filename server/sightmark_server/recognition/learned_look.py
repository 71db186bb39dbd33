"""The last look, for a catalogue with a model: the pictures most like the whole query, matched
patch by patch. The patches aim a match of features, and may then stand in for some of those."""

from dataclasses import dataclass

import numpy as np

from sightmark_protocol.pictures import Pyramid
from sightmark_server.catalogue.reader import Snapshot, View
from sightmark_server.learned.gists import packed
from sightmark_server.learned.model import Description
from sightmark_server.recognition import decision, dense, verification
from sightmark_server.recognition.findings import Findings, Sighting

_LISTED = 20
_MIN_LIKENESS = 0.55
_LEAST_MATCHES = 8  # with fewer, the patches give the better outline
_RIVAL_WITHIN = 0.1
_FEW_MATCHES = 25  # with more, the features decide alone: a series shares a layout, and its logo


@dataclass(frozen=True)
class _Candidate:
    view: View
    likeness: float
    lead: float  # over the most alike other object


def sighting_in(catalogue: Snapshot, query: Pyramid, findings: Findings) -> Sighting | None:
    """None unless just one object passes."""
    assert catalogue.gists is not None
    described = catalogue.gists.model.describe(query.grey)
    judged = (
        _judged(catalogue, query, described, each, findings)
        for each in _candidates(catalogue, described)
    )
    if (best := next(judged, None)) is None or not best.is_accepted:
        return None
    return None if any(rival and rival.is_accepted for rival in judged) else best


def _candidates(catalogue: Snapshot, described: Description) -> list[_Candidate]:
    """The most alike object's best view, and the next one's if that comes close."""
    pictures, cosines = catalogue.alike(packed(described.gist), _LISTED)
    if not len(pictures) or cosines[0] < _MIN_LIKENESS:
        return []
    best = catalogue.view(int(pictures[0]))
    others = np.flatnonzero(~np.isin(pictures, catalogue.views_of(best.object_id)))[:1]
    lead = float(cosines[0] - cosines[others].sum())
    rivals = [
        _Candidate(catalogue.view(int(pictures[row])), float(cosines[row]), -lead)
        for row in others
        if lead < _RIVAL_WITHIN
    ]
    return [_Candidate(best, float(cosines[0]), lead), *rivals]


def _judged(
    catalogue: Snapshot,
    query: Pyramid,
    described: Description,
    candidate: _Candidate,
    findings: Findings,
) -> Sighting | None:
    view = candidate.view
    earlier = [old.evidence for old in findings.doubted if old.object_id == view.object_id]
    if any(len(old.features) >= _FEW_MATCHES for old in earlier):
        return None
    agreement = dense.compare(described.patches, catalogue.patches(view.picture), query.size)
    aimed = verification.aimed(query, view, agreement.query_from_object) if agreement else None
    if agreement is None or aimed is None:
        return None
    evidence = verification.second_match(query, aimed)
    if evidence is None or len(evidence.features) < _LEAST_MATCHES:
        evidence = aimed
    spread = verification.spread(catalogue, evidence, ())
    judged = decision.judge(view.kind, evidence.surface, spread)
    is_solid = view.kind == "solid" or (view.kind is None and not evidence.surface.is_crisp)
    if judged.confidence < decision.ACCEPTED and is_solid and len(evidence.features) < _FEW_MATCHES:
        judged = decision.judge_learned(
            spread, candidate.likeness, candidate.lead, agreement.agreeing
        )
    return Sighting(evidence, judged.kind, judged.confidence)

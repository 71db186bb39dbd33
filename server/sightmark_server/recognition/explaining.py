"""An answer with its grounds, for a person to read."""

from dataclasses import dataclass

import numpy as np

from sightmark_protocol import geometry, picture_files, pictures
from sightmark_protocol.geometry import Array, Size
from sightmark_server.catalogue.reader import Snapshot, View
from sightmark_server.features.extractor import Extractor
from sightmark_server.recognition import looks
from sightmark_server.recognition.findings import Sighting
from sightmark_server.recognition.recognizer import candidates

_NEAREST = 4
_FEW_FEATURES, _FEW_MATCHES, _MOST_MATCHES = 60, 12, 60
_LIKE_ANOTHER = 0.6  # of its surface: with this much, only a look-alike keeps it from being told

Points = list[list[float]]


@dataclass(frozen=True)
class Candidate:
    id: str
    title: str
    picture: int
    confidence: float = 0.0
    is_accepted: bool = False
    reason: str = "Some details are alike, but they do not fit together."
    match_count: int = 0
    outline: Points | None = None  # as shares of the photo's width and height
    matches: Points | None = None  # some: x and y as shares of the photo, then of the picture


@dataclass(frozen=True)
class Explanation:
    photo: bytes  # upright, as a JPEG
    reason: str | None  # why it is unknown, if it is
    candidates: list[Candidate]  # the accepted ones, or else the nearest


def explain(catalogue: Snapshot, data: bytes) -> Explanation:
    grey = picture_files.decode(data).pixels
    photo = pictures.encode_jpeg(picture_files.decode(data, colour=True).pixels, 85)
    if not catalogue.index.picture_count:
        return Explanation(photo, "Nothing is enrolled yet.", [])
    judged = [_judged(each, geometry.size_of(grey)) for each in candidates(catalogue, grey)]
    if accepted := [each for each in judged if each.is_accepted]:
        return Explanation(photo, None, accepted)
    look = looks.Look.of(Extractor(grey).take(looks.FIRST), np.eye(3))
    voted = look.vote(catalogue.index, 12).ranking()[0][:_NEAREST].tolist()
    nearest: dict[str, Candidate] = {}
    for each in (*judged, *(Candidate(*_named(catalogue.view(number))) for number in voted)):
        nearest.setdefault(each.id, each)
    if len(look.vectors) < _FEW_FEATURES:
        reason = "The photo has too little detail. It may be blurred, dark or too far away."
    elif judged and judged[0].match_count >= _FEW_MATCHES:
        reason = f"It comes close to {judged[0].title}. {judged[0].reason}"
    else:
        reason = (
            "Nothing in the catalogue is like it. If it is enrolled, go closer or add this view."
        )
    return Explanation(photo, reason, list(nearest.values())[:_NEAREST])


def _judged(sighting: Sighting, size: Size) -> Candidate:
    evidence, view = sighting.evidence, sighting.evidence.view
    pairs = np.hstack(
        [_shares(evidence.places, size), _shares(view.keypoints[evidence.features, :2], view.size)]
    )
    return Candidate(
        *_named(view), round(sighting.confidence, 4), sighting.is_accepted, _reason(sighting),
        len(pairs), _shares(sighting.outline, size).tolist(),
        pairs[:: len(pairs) // _MOST_MATCHES + 1].tolist(),
    )  # fmt: skip


def _reason(sighting: Sighting) -> str:
    surface, count = sighting.evidence.surface, len(sighting.evidence.features)
    if sighting.is_accepted:
        return f"{count} details match, and {surface.share:.0%} of its surface."
    if count < _FEW_MATCHES:
        return f"Only {count} details match, which could be chance."
    if surface.share > _LIKE_ANOTHER:
        return "It fits, but another object fits as well, or too little of it shows to be sure."
    if sighting.kind == "solid":
        return "The matching details cover too little of it. Add a picture from this side."
    return f"Only {surface.share:.0%} of its surface matches, as when two covers share a logo."


def _named(view: View) -> tuple[str, str, int]:
    return view.object_id, view.title, view.picture


def _shares(points: Array, size: Size) -> Array:
    return ((points + 0.5) / size).round(4)

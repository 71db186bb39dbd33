"""Shortlist, verify and decide."""

import math
from dataclasses import dataclass

import numpy as np

from sightmark_protocol import geometry
from sightmark_protocol.geometry import Array
from sightmark_protocol.messages import Kind
from sightmark_protocol.pictures import Pyramid
from sightmark_server.catalogue.reader import Snapshot, View
from sightmark_server.features import codebook
from sightmark_server.features.extractor import ExtractOptions, extract
from sightmark_server.recognition import matching, surface

_STAGES = ((ExtractOptions(), 4), (ExtractOptions(2000, 960 * 720, 1.5), 6))
_VISITS = 6


@dataclass(frozen=True)
class Sighting:
    view: View
    kind: Kind
    confidence: float
    query_from_object: Array


def recognize(catalogue: Snapshot, grey: Array) -> list[Sighting]:
    query = Pyramid(grey)
    found: list[Sighting] = []
    for options, shortlist in _STAGES:
        features = extract(grey, options)
        vectors = codebook.shipped().project(features.descriptors)
        votes = catalogue.index.vote(codebook.shipped().words(vectors, _VISITS))
        free = np.ones(len(vectors), bool)
        tried: set[int] = set()
        misses = 0
        while misses < (1 if found else shortlist):
            picture = next((int(p) for p in votes.ranking(free)[0] if p not in tried), None)
            if picture is None:
                break
            tried.add(picture)
            sighting = _verify(
                query, features.keypoints[free], vectors[free], catalogue.view(picture)
            )
            if sighting is None:
                misses += 1
                continue
            found.append(sighting)
            misses = 0
            free &= ~geometry.inside(
                geometry.outline(sighting.query_from_object), features.keypoints[:, :2]
            )
        if found:
            break
    return sorted(found, key=lambda sighting: -sighting.confidence)


def _verify(query: Pyramid, keypoints: Array, vectors: Array, view: View) -> Sighting | None:
    matches = matching.match(vectors, view.scorer)
    fit = matching.fit(keypoints[matches.query], view.keypoints[matches.reference], matches)
    if fit is None:
        return None
    guess = fit.query_from_reference @ geometry.picture_from_object(geometry.size_of(view.template))
    if not geometry.is_in_front(guess):
        return None
    aligned = view.anchor.refine(query, guess)
    if aligned is not None and aligned.share > 0.3:
        guess = aligned.frame_from_object
    check = surface.compare(query, view.template, guess)
    if check.share > 0.45 and check.matched >= 12:
        return Sighting(view, view.kind or "flat", 1 - math.exp(-8 * check.share), guess)
    if view.kind != "flat" and len(fit.inliers) >= 25 and check.share > 0.3:
        return Sighting(view, "solid", 0.9, guess)
    return None

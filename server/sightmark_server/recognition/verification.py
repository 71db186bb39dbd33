"""Gathering the evidence that a query shows one enrolled view."""

from collections.abc import Iterable
from dataclasses import dataclass

import numpy as np

from sightmark_protocol import geometry, pictures
from sightmark_protocol.geometry import Array
from sightmark_protocol.pictures import Pyramid
from sightmark_server.catalogue.reader import Snapshot, View
from sightmark_server.features import codebook
from sightmark_server.features.extractor import Extractor, Selection
from sightmark_server.recognition import matching, surface
from sightmark_server.recognition.looks import Look
from sightmark_server.recognition.surface import Surface

_MIN_INLIERS = 4
_MAX_WEIGHED = 150
_MIN_ALIGNED_SHARE = 0.3
_RECTIFIED_PIXELS = 560 * 420
_RECTIFIED = Selection(count=1000)
_SPREAD_GRID = 10
_SPOT_PIXELS = 12
_OTHER_VIEW_VOTE = 0.6
# Rows of windows give any view of any building a few weak matches, which must not add up.
_OTHER_VIEW_STRICTNESS = 0.17
_CHANCE_SPREAD = 1.5


@dataclass(frozen=True)
class Evidence:
    view: View
    query_from_object: Array
    surface: Surface
    features: Array  # the view's features that were matched
    places: Array  # where the query shows them
    ratios: Array

    def as_look(self) -> Look:
        """The view's matched features, standing in for the query's. They are cleaner and, after a
        second match, more."""
        view = self.view
        object_from_view = geometry.invert(geometry.picture_from_object(view.size))
        rows = self.features[:: len(self.features) // _MAX_WEIGHED + 1]
        return Look(
            view.keypoints[rows], view.vectors[rows], self.query_from_object @ object_from_view
        )

    def spots(self) -> Array:
        """A number for each match's neighbourhood in the query, to compare claims on it."""
        return (self.places // _SPOT_PIXELS) @ [1, 2**16]


def agreeing_voters(look: Look, voters: Array, view: View) -> int:
    """A quick test before a full match: how many of the features that voted fit together?"""
    matches = matching.match(look.vectors[voters], view.scorer, max_ratio=0.95)
    return len(matching.agreeing(look.keypoints[voters], view.keypoints, matches))


def first_match(query: Pyramid, look: Look, rows: Array, view: View) -> Evidence | None:
    """Match some of a look's features, fit them, and check the surface there."""
    matches = matching.match(look.vectors[rows], view.scorer)
    fit = matching.fit(look.keypoints[rows], view.keypoints, matches)
    if fit is None:
        return None
    query_from_view = look.query_from_look @ fit.query_from_reference
    places = look.places(rows[fit.group.query])
    return _evidence(query, view, query_from_view, fit.group, places)


def aimed(query: Pyramid, view: View, query_from_object: Array) -> Evidence | None:
    """A place that was found without features."""
    none = matching.Matches(np.empty(0, int), np.empty(0, int), np.empty(0))
    query_from_view = query_from_object @ geometry.invert(geometry.picture_from_object(view.size))
    return _evidence(query, view, query_from_view, none, np.empty((0, 2)))


def second_match(query: Pyramid, first: Evidence) -> Evidence | None:
    """Match afresh with the query warped onto the view, which takes tilt and scale away.

    A right first fit gains many matches by this, and a chance one almost none.
    """
    view = first.view
    seen_pixels = geometry.area(geometry.outline(first.query_from_object))
    size = pictures.size_within(view.size, round(min(_RECTIFIED_PIXELS, 3 * seen_pixels)), 4.0)
    query_from_look = first.query_from_object @ geometry.invert(geometry.picture_from_object(size))
    look = Look.of(
        Extractor(query.warp(query_from_look, size), max_enlargement=1).take(_RECTIFIED),
        query_from_look,
    )
    look_from_view = geometry.resizing(view.size, size)
    expected = view.keypoints.copy()
    expected[:, :2] = geometry.project(look_from_view, expected[:, :2])
    expected[:, 2] *= look_from_view[0, 0]

    matches = matching.match(look.vectors, view.scorer, max_ratio=0.97)
    if (fit := matching.refit(look.keypoints, expected, matches, size)) is None:
        return None
    query_from_view = query_from_look @ fit.query_from_reference @ look_from_view
    return _evidence(query, view, query_from_view, fit.group, look.places(fit.group.query))


def spread(catalogue: Snapshot, best: Evidence, other_views: Iterable[Evidence]) -> float:
    """How many cells of a grid over the view hold matches. A logo fills only a few.

    The object's other views vote too, with the parts of the query that no better view matched.
    """
    total = 0.0
    claimed = np.empty(0)
    for evidence in (best, *other_views):
        spots = evidence.spots()
        rows = np.flatnonzero(~np.isin(spots, claimed))
        if len(rows) < _MIN_INLIERS:
            continue
        rows = rows[:: len(rows) // _MAX_WEIGHED + 1]
        view, features = evidence.view, evidence.features[rows]
        cells = (view.keypoints[features, :2] / view.size * _SPREAD_GRID).astype(int)
        ratios = evidence.ratios[rows] + (evidence is not best) * _OTHER_VIEW_STRICTNESS
        worth = _worth(catalogue, view, features, ratios)
        filled = np.minimum(np.bincount(cells @ [1, _SPREAD_GRID], worth), 1).sum()
        if view.kind == "solid":  # any two horizons match all along, with features of one direction
            filled *= 1 - abs(np.exp(2j * view.keypoints[features, 3]).mean()) ** 2 / 2
        total += filled if evidence is best else _OTHER_VIEW_VOTE * max(filled - _CHANCE_SPREAD, 0)
        claimed = np.append(claimed, spots)
    return float(total)


def _worth(catalogue: Snapshot, view: View, features: Array, ratios: Array) -> Array:
    """A match is worth less if the view repeats its feature, or if other objects have it too."""
    words = codebook.shipped().words(view.vectors[features], visits=4)
    holders = catalogue.index.copies(words)
    sharers = (~np.isin(holders, [0, *catalogue.views_of(view.object_id)])).sum(axis=1)
    return np.clip((1.02 - ratios) / 0.2, 0, 1) / (1 + sharers)


def _evidence(
    query: Pyramid, view: View, query_from_view: Array, matches: matching.Matches, places: Array
) -> Evidence | None:
    place = query_from_view @ geometry.picture_from_object(view.size)
    if not _is_plausible(place):
        return None
    if len(matches) >= 8:
        aligned = view.anchor.refine(query, place)
        if aligned is not None and aligned.share > _MIN_ALIGNED_SHARE:
            place = aligned.frame_from_object
    check = surface.compare(query, view.template, place)
    return Evidence(view, place, check, matches.reference, places, matches.ratios)


def _is_plausible(query_from_object: Array) -> bool:
    if not geometry.is_in_front(query_from_object):
        return False
    corners = geometry.outline(query_from_object)
    longest = np.hypot(*(corners - np.roll(corners, 1, axis=0)).T).max()
    return bool(geometry.area(corners) > max(24**2, 0.03 * longest**2))

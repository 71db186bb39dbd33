"""Keeping a chain of overlapping photos from wandering off to another object.

Each link along a street is sound, yet its two ends show different things.
"""

import heapq
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence

import numpy as np

from sightmark_protocol.geometry import Array
from sightmark_server.mining import boxes, clustering, reduction, regions
from sightmark_server.mining.clustering import Bond
from sightmark_server.mining.links import STEPS, Link
from sightmark_server.mining.regions import Box

_MIN_SHARED = 0.25  # of the smaller of a photo's box and the core


def objects_among(
    bonds: Sequence[Bond], links: Mapping[tuple[int, int], Link]
) -> Iterator[list[int]]:
    """A cluster keeps the photos that show its most typical one's box. The rest start afresh."""
    waiting = [bonds]
    while waiting:
        for own in _by_cluster(waiting.pop()):
            inner = [links[bond.first, bond.second] for bond in own]
            found = boxes.boxes_of(inner)
            typical = max(reduction.typicality(own).items(), key=lambda pair: pair[::-1])[0]
            cores = _carried(typical, found[typical], inner)
            kept = {photo for photo, core in cores.items() if _shows(found[photo], core)}
            yield sorted(kept)
            waiting.append([bond for bond in own if kept.isdisjoint(bond[1:])])


def _by_cluster(bonds: Sequence[Bond]) -> list[list[Bond]]:
    first_of = {photo: each[0] for each in clustering.clusters(bonds) for photo in each}
    inner = defaultdict(list)
    for bond in bonds:
        if first_of[bond.first] == first_of[bond.second]:
            inner[first_of[bond.first]].append(bond)
    return list(inner.values())


def _carried(start: int, box: Box, links: Sequence[Link]) -> dict[int, Array]:
    """The box's corners in every photo, also beyond its frame, by the most reliable way there."""
    ways = defaultdict(list)
    for link in links:
        ours, theirs = np.hsplit((link.places + 0.5) / STEPS, 2)
        ways[link.first].append((link.second, ours, theirs))
        ways[link.second].append((link.first, theirs, ours))
    found: dict[int, Array] = {}
    corners = np.array(box)[[[0, 1], [2, 1], [2, 3], [0, 3]]]
    front: list[tuple[float, int, int, Array]] = [(0, start, start, corners)]
    while front:
        cost, photo, _, corners = heapq.heappop(front)
        if photo in found:
            continue
        found[photo] = corners
        for other, ours, theirs in ways[photo]:
            if other not in found:
                there = np.column_stack([corners, np.ones(4)]) @ regions.affine(ours, theirs).T
                on_it = regions.within(_bounds(corners), ours).sum()
                heapq.heappush(front, (cost + 1 / (1 + on_it), other, photo, there))
    return found


def _bounds(corners: Array) -> Box:
    return (*corners.min(axis=0), *corners.max(axis=0))


def _shows(box: Box, corners: Array) -> bool:
    core = _bounds((corners + corners.mean(axis=0)) / 2)  # its edges are only its setting
    return regions.shared(box, core) >= _MIN_SHARED * min(regions.area(box), regions.area(core))

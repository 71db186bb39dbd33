"""Grouping linked photos by what they show. Only the links and the photos' numbers matter."""

import heapq
from collections import defaultdict
from collections.abc import Hashable, Iterable, Mapping, Sequence
from typing import NamedTuple, TypeVar

from sightmark_protocol.geometry import Array
from sightmark_server.mining import regions
from sightmark_server.mining.links import Link

_Owner = TypeVar("_Owner", bound=Hashable)
MIN_STRENGTH = 11  # matches, for a bond to count by itself
_FAINT = 7  # from here, two bonds can place one photo
_SURE = 20  # two such bonds may share a photo
_SMALL = 2  # photos; one link is enough for such a group to join another


class Bond(NamedTuple):
    """A link, as far as it joins the two photos' subjects."""

    strength: int
    first: int
    second: int


def sides_of(links: Iterable[Link]) -> dict[int, list[Array]]:
    """For each photo, where each of its links touches it."""
    sides = defaultdict(list)
    for link in links:
        sides[link.first].append(link.places[:, :2])
        sides[link.second].append(link.places[:, 2:])
    return sides


def bonds_of(links: Sequence[Link]) -> list[Bond]:
    """The strongest first."""
    strong = [link for link in links if len(link.places) >= _FAINT]
    subjects = {photo: regions.subject(sides) for photo, sides in sides_of(strong).items()}
    bonds = []
    for link in strong:
        in_first = regions.inside(subjects[link.first], link.places[:, :2])
        strength = int((in_first & regions.inside(subjects[link.second], link.places[:, 2:])).sum())
        if strength >= _FAINT:
            bonds.append(Bond(strength, link.first, link.second))
    return sorted(bonds, reverse=True)


def clusters(bonds: Sequence[Bond]) -> list[list[int]]:
    """Two groups merge only when two bonds say so, and weak ones must have no photo in common."""
    group_of = {photo: [photo] for bond in bonds for photo in bond[1:]}
    waiting, has_merged = list(bonds), True
    while has_merged:
        earlier: dict[frozenset[int], list[Bond]] = defaultdict(list)
        refused, has_merged = [], False
        for bond in waiting:
            small, large = sorted((group_of[bond.first], group_of[bond.second]), key=len)
            if small is large:
                continue
            others = earlier[frozenset((small[0], large[0]))]
            if _is_enough(bond, others, len(small)):
                large += small
                group_of |= dict.fromkeys(small, large)
                has_merged = True
            else:
                others.append(bond)
                refused.append(bond)
        waiting = refused
    return sorted(sorted(group) for photo, group in group_of.items() if photo == group[0])


def _is_enough(bond: Bond, earlier: Sequence[Bond], smaller: int) -> bool:
    if smaller <= _SMALL:
        return bond.strength >= MIN_STRENGTH or bool(earlier)
    return bond.strength >= MIN_STRENGTH and any(
        bond.strength >= _SURE or set(bond[1:]).isdisjoint(old[1:]) for old in earlier
    )


def spread_owners(
    cluster: Sequence[int], bonds: Mapping[int, Sequence[Bond]], owners: Mapping[int, _Owner]
) -> dict[int, _Owner]:
    """Photos that have an owner keep it. The rest take one along their strongest bonds."""
    members = set(cluster)
    found = {photo: owners[photo] for photo in cluster if photo in owners}
    front = [(-bond.strength, *bond[1:]) for photo in found for bond in bonds[photo]]
    heapq.heapify(front)
    while front:
        _, old, new = heapq.heappop(front)
        old, new = (old, new) if old in found else (new, old)
        if new in members and new not in found:
            found[new] = found[old]
            for bond in bonds[new]:
                heapq.heappush(front, (-bond.strength, *bond[1:]))
    return found

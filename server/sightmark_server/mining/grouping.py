"""Which photos make up which object, given the links and what earlier runs decided."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field

from sightmark_server.mining import boxes, clustering, cores
from sightmark_server.mining.clustering import Bond
from sightmark_server.mining.links import Link
from sightmark_server.mining.photo import About
from sightmark_server.mining.regions import Box
from sightmark_server.mining.store import Photo

_REMOVED = -1  # in place of an object's number
_MANY_USERS = 5
_WHOLE: Box = (0.0, 0.0, 1.0, 1.0)


@dataclass
class Group:
    object: int | None  # None if it is new
    photos: dict[int, Photo]  # by their places among all photos, which `bonds` use too
    bonds: list[Bond] = field(default_factory=list)
    boxes: dict[int, Box] = field(default_factory=dict)

    @property
    def abouts(self) -> list[About]:
        return [photo.about for photo in self.photos.values() if photo.about is not None]


@dataclass
class Grouping:
    groups: list[Group] = field(default_factory=list)
    of_removed: list[Photo] = field(default_factory=list)  # new photos of what the user removed
    demoted: int = 0


def group(photos: Sequence[Photo], stored: Sequence[Link], min_photos: int) -> Grouping:
    """A photo never leaves its object, so ids hold, even where new photos join two objects."""
    place_of = {photo.number: place for place, photo in enumerate(photos)}
    renumbered = (Link(place_of[link.first], place_of[link.second], link.places) for link in stored)
    links = sorted(renumbered, key=lambda link: (link.first, link.second))
    bonds = clustering.bonds_of(links)
    touching: dict[int, list[Bond]] = defaultdict(list)
    for bond in bonds:
        for photo in bond[1:]:
            touching[photo].append(bond)
    owners = {n: p.object or _REMOVED for n, p in enumerate(photos) if p.object or p.about is None}
    has_many_users = len({p.about.user for p in photos if p.about and p.about.user}) >= _MANY_USERS

    copies = {link.second for link in links if link.is_copy}
    result = Grouping()
    for cluster in sorted(cores.objects_among(bonds, {(k.first, k.second): k for k in links})):
        made = Group(None, {place: photos[place] for place in cluster})
        is_enough = len(set(cluster) - copies) >= min_photos
        if taken := clustering.spread_owners(cluster, touching, owners):
            owners |= taken
        elif is_enough and has_many_users and _is_one_outing(made.abouts):
            result.demoted += 1
        elif is_enough:
            result.groups.append(made)
    old: dict[int, Group] = {}
    for place, owner in sorted(owners.items()):
        old.setdefault(owner, Group(owner, {})).photos[place] = photos[place]
    if removed := old.pop(_REMOVED, None):
        result.of_removed = [photo for photo in removed.photos.values() if photo.about is not None]
    result.groups = [*old.values(), *result.groups]
    _add_bonds_and_boxes(result.groups, links, bonds)
    return result


def _is_one_outing(photos: Sequence[About]) -> bool:
    """One person's photos of one day are mostly of a party or a pet, and not of a landmark."""
    outings = {(about.user, (about.taken or about.uploaded)[:10]) for about in photos}
    return len(outings) == 1 and all(outings.pop())


def _add_bonds_and_boxes(
    groups: Sequence[Group], links: Sequence[Link], bonds: Sequence[Bond]
) -> None:
    group_of: Mapping[int, Group] = {place: each for each in groups for place in each.photos}
    inner = set()
    for bond in bonds:
        if (own := group_of.get(bond.first)) is not None and bond.second in own.photos:
            own.bonds.append(bond)
            inner.add(bond[1:])
    found = boxes.boxes_of([link for link in links if (link.first, link.second) in inner])
    for place, own in group_of.items():
        own.boxes[place] = found.get(place) or own.photos[place].box or _WHOLE

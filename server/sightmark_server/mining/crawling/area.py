"""The part of the Earth to crawl, and its tiles."""

import itertools
import math
from dataclasses import dataclass, replace

from sightmark_protocol.errors import ArgumentError
from sightmark_protocol.messages import Position, PositionLike

METRES_A_DEGREE = 111_195


def metres_between(first: Position, second: Position) -> float:
    north, east = (
        math.radians(second.latitude - first.latitude),
        math.radians(second.longitude - first.longitude),
    )
    narrowing = math.cos(math.radians(first.latitude)) * math.cos(math.radians(second.latitude))
    half_chord = math.sqrt(math.sin(north / 2) ** 2 + narrowing * math.sin(east / 2) ** 2)
    return math.degrees(2 * math.asin(min(half_chord, 1))) * METRES_A_DEGREE


@dataclass(frozen=True)
class Tile:
    south: float
    west: float
    north: float
    east: float
    since: int | None = None  # a span of upload times, in seconds, with both ends
    until: int | None = None
    page: int = 1

    @property
    def centre(self) -> Position:
        return Position((self.south + self.north) / 2, (self.west + self.east) / 2)

    @property
    def sides_m(self) -> tuple[float, float]:
        """Across, and along a meridian."""
        across = (self.east - self.west) * math.cos(math.radians(self.centre.latitude))
        return across * METRES_A_DEGREE, (self.north - self.south) * METRES_A_DEGREE

    def parts(self) -> list["Tile"]:
        """Quarters, or halves if it is long and narrow."""
        (width, height), middle = self.sides_m, self.centre
        rows, columns = [self.south, self.north], [self.west, self.east]
        if height > width / 2:
            rows.insert(1, middle.latitude)
        if width > height / 2:
            columns.insert(1, middle.longitude)
        return [
            replace(self, south=south, north=north, west=west, east=east)
            for south, north in itertools.pairwise(rows)
            for west, east in itertools.pairwise(columns)
        ]


@dataclass(frozen=True)
class Area:
    south: float
    west: float  # east of `east`, if it spans the date line
    north: float
    east: float
    circle: tuple[float, float, float] | None = None  # latitude, longitude and metres, within that

    def __post_init__(self) -> None:
        for corner in ((self.south, self.west), (self.north, self.east)):
            Position(*corner)
        if not self.south < self.north or self.west == self.east:
            raise ArgumentError("a box is south, west, north and east, in that order")
        if self.west > self.east and self.west - self.east < 180:
            raise ArgumentError("a box's west must come before its east")

    @classmethod
    def around(cls, centre: PositionLike, radius_m: float) -> "Area":
        middle = Position.of(centre)
        if middle is None:
            raise ArgumentError("an area needs a centre")
        if not 10 <= radius_m <= 1_000_000:
            raise ArgumentError("a radius must lie between 10 m and 1,000 km")
        reach = radius_m / METRES_A_DEGREE
        south, north = max(middle.latitude - reach, -90), min(middle.latitude + reach, 90)
        across = reach / max(math.cos(math.radians(max(-south, north))), 1e-9)
        west, east = (math.remainder(middle.longitude + sign * across, 360) for sign in (-1, 1))
        if across >= 90:
            west, east = -180, 180
        return cls(south, west, north, east, (middle.latitude, middle.longitude, radius_m))

    def tiles(self) -> list[Tile]:
        spans = (
            [(self.west, self.east)]
            if self.west < self.east
            else [(self.west, 180), (-180, self.east)]
        )
        return [Tile(self.south, west, self.north, east) for west, east in spans if west < east]

    def holds(self, place: Position, margin_m: float = 0) -> bool:
        """The box itself is left to the service."""
        if self.circle is None:
            return True
        return metres_between(Position(*self.circle[:2]), place) <= self.circle[2] + margin_m

    def touches(self, tile: Tile) -> bool:
        return self.holds(tile.centre, 0.55 * math.hypot(*tile.sides_m))

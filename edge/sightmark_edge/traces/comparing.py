"""How far two runs differ on the same frames."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from sightmark_edge.results import corner_distance

Objects = Sequence[Mapping[str, Any]]  # as in a frame's JSON


def distance_between(first: Objects, second: Objects) -> float:
    """The most that an object in view is apart, in pixels; infinite if they name other ones."""
    ours, theirs = ([o for o in run if o["state"] != "offscreen"] for run in (first, second))
    if sorted(found["id"] for found in ours) != sorted(found["id"] for found in theirs):
        return math.inf
    return max((distance_to(theirs, found) for found in ours if found["corners"]), default=0.0)


def distance_to(objects: Objects, wanted: Mapping[str, Any]) -> float:
    """To the nearest copy of it that is in view."""
    copies = (o for o in objects if o["id"] == wanted["id"] and o["state"] != "offscreen")
    return min((corner_distance(o["corners"], wanted["corners"]) for o in copies), default=math.inf)


@dataclass
class Difference:
    frames: int = 0
    unequal: int = 0
    other_labels: int = 0
    most_px: float = 0.0

    def add(self, recorded: Objects, replayed: Objects) -> None:
        self.frames += 1
        if recorded != replayed:
            self.unequal += 1
            distance = distance_between(recorded, replayed)
            self.other_labels += distance == math.inf
            self.most_px = max(self.most_px, distance if distance < math.inf else 0)

    def __str__(self) -> str:
        if not self.unequal:
            return "The replay repeats the recorded run exactly."
        return (
            f"The replay has other labels than the recorded run in {self.other_labels:,} of "
            f"{self.frames:,} frames; in the rest, outlines are up to {self.most_px:.2f} px apart."
        )

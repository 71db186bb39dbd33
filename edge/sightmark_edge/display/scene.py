"""What to draw and where, in the display's pixels. A screen and a page then only paint it."""

import math
from collections.abc import Iterable
from dataclasses import dataclass

import numpy as np

from sightmark_edge.display.options import DisplayOptions
from sightmark_edge.results import STATE_COLOURS, TrackedObject
from sightmark_protocol import geometry
from sightmark_protocol.geometry import Array, Size

_MAX_TITLE = 40
_MAX_DESCRIPTION = 600
_ARROW = np.array([[0, 0], [-28, 14], [-21, 0], [-28, -14]])
_QUARTER_TURN = np.array([[0.0, -1, 0], [1, 0, 0], [0, 0, 1]])


@dataclass(frozen=True)
class Mark:
    track: int
    title: str
    colour: tuple[int, int, int]  # BGR
    shape: list[list[float]]  # an outline, or an arrow to fill
    is_arrow: bool
    label: list[float]  # where the title's centre goes


@dataclass(frozen=True)
class Card:
    track: int
    title: str
    description: str

    @classmethod
    def of(cls, tracked: TrackedObject, description: str) -> "Card":
        title = one_line(tracked.title, 2 * _MAX_TITLE)
        return cls(tracked.track, title, one_line(description, _MAX_DESCRIPTION))


@dataclass(frozen=True)
class Scene:
    size: Size
    marks: list[Mark]
    card: Card | None = None
    notices: tuple[str, ...] = ()


def unit_of(size: Size) -> float:
    """Lengths are multiples of this, which keeps the look at any resolution."""
    return max(size) / 640


def display_from_camera(frame: Size, size: Size, options: DisplayOptions) -> Array:
    """Unless the options give it, the turned frame is fitted into the display."""
    centre = geometry.translation((size[0] - 1) / 2, (size[1] - 1) / 2)
    mirroring = centre @ np.diag([-1.0 if options.mirror else 1.0, 1, 1]) @ geometry.invert(centre)
    if options.display_from_camera is not None:
        given = np.array(options.display_from_camera)
        return mirroring @ given * np.sign(given[2] @ [frame[0] / 2, frame[1] / 2, 1])
    width, height = turned(frame, options.camera_rotation)
    scale = min(size[0] / width, size[1] / height)
    turn = np.linalg.matrix_power(_QUARTER_TURN, options.camera_rotation // 90)
    to_centre = geometry.translation((1 - frame[0]) / 2, (1 - frame[1]) / 2)
    return mirroring @ centre @ np.diag([scale, scale, 1]) @ turn @ to_centre


def turned(size: Size, degrees: int) -> Size:
    return (size[1], size[0]) if degrees % 180 else size


def marks_of(objects: Iterable[TrackedObject], size: Size, to_display: Array) -> list[Mark]:
    marks, unit = [], unit_of(size)
    for tracked in objects:
        shown = np.empty((0, 2))
        heading = to_display[:2, :2] @ tracked.bearing[:2]
        if tracked.state != "offscreen" and tracked.corners is not None:
            shape = geometry.project(to_display, np.array(tracked.corners, float)).clip(-1e6, 1e6)
            shown = geometry.intersection(shape, geometry.picture_outline(size))
            heading = shape.mean(axis=0) - np.array(size) / 2  # glasses show less than the camera
        if len(shown):
            label = [(shown[:, 0].min() + shown[:, 0].max()) / 2, shown[:, 1].min() - 16 * unit]
        else:
            shape, label = _arrow(heading, size, unit)
        title, colour = one_line(tracked.title, _MAX_TITLE), STATE_COLOURS[tracked.state]
        marks.append(Mark(tracked.track, title, colour, shape.tolist(), not len(shown), label))
    return marks


def one_line(text: str, most: int) -> str:
    # Joiners are not printable, but Persian, Indic scripts and emoji need them.
    kept = (c if c.isprintable() or c in "\u200c\u200d" else " " for c in text[: 4 * most])
    line = " ".join("".join(kept).split())
    return line if len(line) <= most else line[: most - 1] + "…"


def _arrow(heading: Array, size: Size, unit: float) -> tuple[Array, list[float]]:
    """It points from the edge of the display the way to turn."""
    angle = math.atan2(heading[1], heading[0])
    along = np.array([math.cos(angle), math.sin(angle)])
    across = np.array([-along[1], along[0]])
    centre = np.array(size) / 2
    tip = centre + along * ((centre - 6 * unit) / np.maximum(abs(along), 1e-9)).min()
    label = tip - 16 * unit * along + [0, -32 * unit if along[1] > 0.3 else 32 * unit]
    return tip + _ARROW * unit @ [along, across], label.tolist()

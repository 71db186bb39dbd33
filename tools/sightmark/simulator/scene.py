"""The world that the simulated camera looks at: pictures on planes, in front of a wall.

World axes are those of a camera that faces the wall squarely. Lengths are in metres.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import cv2
import numpy as np

from sightmark_protocol import geometry, pictures
from sightmark_protocol.geometry import Array

PICTURE_SIDE_M = 0.3  # the root of a picture's area
PICTURE_SPACING_M = 0.48
_WALL_PIXELS = 1024
_WALL_TILE_M = 2.0


@dataclass(frozen=True)
class Panel:
    id: str | None  # None for scenery
    picture: Array  # BGR
    world_from_object: Array  # columns: the top edge, the left edge and the top-left corner
    shown_s: tuple[float, float] = (-np.inf, np.inf)


@dataclass(frozen=True)
class Scene:
    wall: Panel  # repeats without end
    panels: tuple[Panel, ...]  # later ones hide earlier ones


def facing_panel(
    object_id: str | None, picture: Array, centre: tuple[float, float, float], side_m: float
) -> Panel:
    width, height = geometry.size_of(picture)
    across, down = side_m * np.sqrt([width / height, height / width])
    corner = np.subtract(centre, [across / 2, down / 2, 0])
    return Panel(object_id, picture, np.column_stack([[across, 0, 0], [0, down, 0], corner]))


def gallery(posters: Mapping[str, Array], seed: int) -> Scene:
    """BGR pictures in a row on a cluttered wall, the first one at the origin."""
    panels = tuple(
        facing_panel(name, picture, (place * PICTURE_SPACING_M, 0, 0), PICTURE_SIDE_M)
        for place, (name, picture) in enumerate(posters.items())
    )
    return Scene(wall(seed), panels)


def stepped_solid(object_id: str, faces: Sequence[Array], seed: int) -> Scene:
    """Three pictures at three depths. The last panel is the middle one, and is at the origin."""
    centres = ((-0.2, 0.0, 0.16), (0.22, 0.0, 0.08), (0.0, 0.0, 0.0))
    panels = tuple(
        facing_panel(
            None if any(centre) else object_id, pictures.resize(face, (300, 420)), centre, side
        )
        for face, centre, side in zip(faces, centres, (0.36, 0.34, 0.24), strict=True)
    )
    behind = wall(seed)
    behind.world_from_object[2, 2] = 0.5
    return Scene(behind, panels)


def wall(seed: int) -> Panel:
    """Plaster with scraps of paper: corners that a tracker could wrongly hold on to."""
    random = np.random.default_rng([seed, 1])
    shade = np.zeros((_WALL_PIXELS, _WALL_PIXELS), np.float32)
    for cells, depth in ((8, 9), (64, 4), (256, 3)):
        grain = random.normal(0, depth, (cells, cells)).astype(np.float32)
        # The middle of four copies repeats without a seam.
        smooth = pictures.resize(np.tile(grain, (2, 2)), (2 * _WALL_PIXELS, 2 * _WALL_PIXELS))
        middle = slice(_WALL_PIXELS // 2, 3 * _WALL_PIXELS // 2)
        shade += smooth[middle, middle]
    picture = np.clip(shade[..., None] + [150, 162, 170], 0, 255).astype(np.uint8)
    for _ in range(70):
        x, y = random.uniform(50, _WALL_PIXELS - 50, 2)
        width, height = random.uniform(10, 60, 2)
        box = cv2.boxPoints(((x, y), (width, height), random.uniform(-20, 20)))
        colour = (random.uniform(95, 205) + random.uniform(-18, 18, 3)).tolist()
        cv2.fillConvexPoly(picture, box.round().astype(np.int32), colour, cv2.LINE_AA)
    return facing_panel(None, picture, (0, 0, 0.01), _WALL_TILE_M)

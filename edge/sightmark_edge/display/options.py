"""How the live display looks."""

from dataclasses import dataclass
from pathlib import Path
from typing import Literal

import numpy as np

from sightmark_edge.settings_files import require

_Row = tuple[float, float, float]


@dataclass(frozen=True)
class DisplayOptions:
    show: bool = False  # as `track --show`
    output: Literal["auto", "screen", "page"] = "auto"
    device: str = "/dev/fb0"
    port: int = 5580
    size: tuple[int, int] | None = None  # as the user sees it; by default the screen's or frame's
    rotation: Literal[0, 90, 180, 270] = 0  # clockwise, of everything: the screen is turned
    flip: bool = False  # mirrors everything: the screen is seen in a mirror
    camera_rotation: Literal[0, 90, 180, 270] = 0  # clockwise, of the picture: the camera is turned
    mirror: bool = False  # the picture but not the text, for a camera that faces the user
    labels_only: bool = False  # on black, which see-through glasses leave clear
    display_from_camera: tuple[_Row, _Row, _Row] | None = None  # a homography, in pixels
    font: Path | None = None

    def __post_init__(self) -> None:
        require(0 <= self.port < 2**16, "port must lie between 0 and 65535")
        require(all(16 <= side <= 8192 for side in self.size or ()), "size must be from 16 to 8192")
        require(self.font is None or self.font.is_file(), f"font: there is no file {self.font}")
        if self.display_from_camera is not None:
            is_sound = np.linalg.matrix_rank(np.array(self.display_from_camera)) == 3
            require(is_sound, "display_from_camera must be invertible")
            require(not self.camera_rotation, "camera_rotation cannot go with display_from_camera")

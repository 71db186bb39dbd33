"""A frame as the tracker sees it."""

import functools
from dataclasses import dataclass

from sightmark_edge.fusion.imu import Rotation
from sightmark_edge.tracking import relocation
from sightmark_edge.tracking.glimpse import Glimpse
from sightmark_edge.tracking.lens import Lens
from sightmark_protocol.geometry import Array


@dataclass(frozen=True)
class Moment:
    number: int
    t_ns: int
    elapsed_ns: int  # since the first frame; unlike `t_ns`, it always rises
    picture: Glimpse
    lens: Lens
    rotation: Rotation
    shed: int = 0

    def is_turn_of(self, every: tuple[int, int, int]) -> bool:
        """For work done every so many frames, by how much is being shed."""
        return self.number % every[self.shed] == 0

    def turned_from(self, earlier: "Moment") -> Array | None:
        """Where the gyro says that the earlier frame's pixels are now."""
        if earlier.rotation.run != self.rotation.run:
            return None
        now_from_then = self.rotation.cam_from_world @ earlier.rotation.cam_from_world.T
        return self.lens.pixel_from_cam @ now_from_then @ self.lens.cam_from_pixel

    @functools.cached_property
    def corners(self) -> relocation.Corners:
        """Found once, however many objects are being looked for."""
        return relocation.frame_corners(self.picture)

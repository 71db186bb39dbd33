"""A frame as the tracker sees it."""

from dataclasses import dataclass

from sightmark_protocol.geometry import Array
from sightmark_protocol.pictures import Pyramid


@dataclass(frozen=True)
class Moment:
    number: int
    elapsed_ns: int  # since the first frame; unlike the frames' own stamps, it always rises
    picture: Pyramid
    pixel_from_cam: Array
    cam_from_pixel: Array
    cam_from_world: Array
    gyro_run: int  # `cam_from_world` compares only between frames of one unbroken run of samples

    def turned_from(self, earlier: "Moment") -> Array | None:
        """Where the gyro says that the earlier frame's pixels are now."""
        if earlier.gyro_run != self.gyro_run:
            return None
        now_from_then = self.cam_from_world @ earlier.cam_from_world.T
        return self.pixel_from_cam @ now_from_then @ earlier.cam_from_pixel

"""One picture for the display: a scene, and the frame behind it."""

from dataclasses import dataclass

import cv2
import numpy as np

from sightmark_edge.display.scene import Scene
from sightmark_edge.events import Frame
from sightmark_edge.sensors import images
from sightmark_protocol import geometry, pictures
from sightmark_protocol.geometry import Array


@dataclass(frozen=True)
class View:
    scene: Scene
    captured_ns: int | None = None
    frame: Frame | None = None  # None leaves the ground black
    display_from_camera: Array | None = None

    def background(self) -> Array:
        """A BGR picture of the scene's size, to paint on."""
        width, height = size = self.scene.size
        if self.frame is None or self.display_from_camera is None:
            return np.zeros((height, width, 3), np.uint8)
        picture, mapping = self.frame.picture(), self.display_from_camera
        if not self._is_as_captured():
            is_affine = np.allclose(mapping[2], [0, 0, 1])
            picture = (
                cv2.warpAffine(picture, mapping[:2], size)
                if is_affine
                else cv2.warpPerspective(picture, mapping, size)
            )
        return pictures.colour_copy(picture)

    def jpeg(self) -> bytes:
        """Of the background, or nothing if that is black."""
        if self.frame is None:
            return b""
        if images.is_jpeg(own := self.frame.encoded or b"") and self._is_as_captured():
            return own
        return pictures.encode_jpeg(self.background(), 80)

    def _is_as_captured(self) -> bool:
        assert self.frame is not None and self.display_from_camera is not None
        is_same_size = geometry.size_of(self.frame.pixels) == self.scene.size
        return is_same_size and np.allclose(self.display_from_camera, np.eye(3))

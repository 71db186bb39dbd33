"""A Raspberry Pi's own camera, through picamera2."""

import contextlib
import functools
import time
from dataclasses import dataclass
from typing import Any

import cv2

from sightmark_edge.events import MILLISECOND, Frame
from sightmark_edge.sensors.clock import Clock
from sightmark_edge.sensors.driver import Camera, Readings
from sightmark_edge.settings_files import require
from sightmark_protocol.errors import SourceError
from sightmark_protocol.geometry import Array


@dataclass(frozen=True)
class Picamera2(Camera):
    advice = "check its ribbon cable"
    device: int = 0
    size: tuple[int, int] = (640, 480)
    sensor_size: tuple[int, int] | None = None  # picks the sensor's mode; small ones may crop
    fps: float = 30.0
    exposure_ms: float | None = None  # fixed; a short one keeps quick turns sharp

    def __post_init__(self) -> None:
        super().__post_init__()
        require(min(*self.size, self.fps) > 0, "size and fps must be positive")
        fits = all(a <= b for a, b in zip(self.size, self.sensor_size or self.size, strict=True))
        require(fits, "size must not exceed sensor_size")

    def read(self) -> Readings:
        library = picamera2_class()
        if self.device >= len(library.global_camera_info()):
            raise SourceError(f"not found; {self.advice}, with the Pi switched off")
        with contextlib.closing(library(self.device)) as camera:
            width, height = self._start(camera)
            clock = Clock(may_be_ours=True)
            try:
                while True:
                    planes, about = _capture(camera, self.stall_s)
                    # The stamp marks the end of the top row's exposure.
                    t_ns = clock.stamp(about["SensorTimestamp"], time.monotonic_ns())
                    t_ns += round(self.readout_ms * MILLISECOND / 2 - 500 * about["ExposureTime"])
                    colour = functools.partial(_colour, planes, width)
                    yield Frame(t_ns, planes[:height, :width], colour=colour)
            except TimeoutError:
                camera.cancel_all_and_flush()  # or closing would wait for that capture
                raise SourceError(f"sends nothing; {self.advice}") from None

    def _start(self, camera: Any) -> tuple[int, int]:
        controls: dict[str, float] = {"FrameRate": self.fps}
        if self.exposure_ms is not None:
            controls["ExposureTime"] = round(1000 * self.exposure_ms)
        configuration = camera.create_video_configuration(
            main={"size": self.sensor_size or self.size, "format": "YUV420"},
            lores={"size": self.size, "format": "YUV420"},
            controls=controls,
            queue=False,
        )
        camera.configure(configuration)
        camera.start()
        return camera.camera_configuration()["lores"]["size"]


def picamera2_class() -> Any:
    try:
        import picamera2
    except ModuleNotFoundError:
        raise SourceError(
            "needs `sudo apt install python3-picamera2`, in a venv with --system-site-packages"
        ) from None
    except ValueError:
        raise SourceError(
            "picamera2 does not fit this numpy; `pip uninstall numpy` brings the system's back"
        ) from None
    return picamera2.Picamera2


def _capture(camera: Any, wait_s: float) -> tuple[Array, dict[str, Any]]:
    request = camera.capture_request(wait=wait_s)
    try:
        return request.make_array("lores"), request.get_metadata()
    finally:
        request.release()


def _colour(planes: Array, width: int) -> Array:
    """Rows are padded, so the crop comes after the conversion."""
    return cv2.cvtColor(planes, cv2.COLOR_YUV2BGR_I420)[:, :width]

"""What a driver is: a frozen dataclass whose fields are its keys in a profile, with one method."""

import abc
import re
from collections.abc import Callable, Generator
from dataclasses import dataclass
from typing import ClassVar

import numpy as np

from sightmark_edge.events import Frame, Reading, Role
from sightmark_edge.settings_files import require
from sightmark_protocol.geometry import Array

GRAVITY = 9.80665
POLL_S = 0.25

LazyFrame = Callable[[], Frame]  # called only if the frame is not skipped
Readings = Generator[Frame | LazyFrame | Reading | None, None, None]


@dataclass(frozen=True, kw_only=True)
class Driver(abc.ABC):
    role: ClassVar[Role]
    stall_s: ClassVar[float] = 2.0  # of silence, after which it is reported
    reopens: ClassVar[bool] = True  # after such a silence
    advice: ClassVar[str] = "check its cable and power"  # for when it is silent

    @abc.abstractmethod
    def read(self) -> Readings:
        """Open the device, and yield its readings stamped with `time.monotonic_ns()`.

        Yield None whenever a short wait brings nothing. On trouble, raise OSError or SourceError:
        this is then called again.
        """

    def __str__(self) -> str:
        place = next((v for k, v in vars(self).items() if k in ("device", "port", "url")), "")
        return without_password(f"{type(self).__name__} {place}".strip())


@dataclass(frozen=True, kw_only=True)
class Camera(Driver):
    role = "camera"
    readout_ms: float = 0.0  # of its rolling shutter

    def __post_init__(self) -> None:
        require(0 <= self.readout_ms <= 200, "readout_ms must lie between 0 and 200")


@dataclass(frozen=True, kw_only=True)
class Imu(Driver):
    role = "imu"
    advice_if_slow: ClassVar[str] = "raise its rate to 100 Hz or more"
    axes: str | None = None  # which of its axes are the camera's x, y and z, as in "x -y -z"
    offset_ms: float | None = None  # its time minus the camera's

    def __post_init__(self) -> None:
        self.cam_from_imu()

    def cam_from_imu(self) -> Array | None:
        if self.axes is None:
            return None
        parts = re.findall(r"([+-]?)\s*([xyz])", self.axes.lower())
        require(sorted(n for _, n in parts) == list("xyz"), 'axes must be like "x -y -z"')
        rows = np.array([np.eye(3)["xyz".index(name)] * int(f"{sign}1") for sign, name in parts])
        require(np.linalg.det(rows) > 0, "axes are mirrored; one sign must be wrong")
        return rows + 0.0


@dataclass(frozen=True, kw_only=True)
class Locator(Driver):
    """It yields `Located(None)` while it has no fix."""

    role = "position"
    stall_s = 10.0


def without_password(text: str) -> str:
    """For messages and traces, which get passed around."""
    return re.sub(
        r"(?i)((?:passw\w*|pwd|token|key)=)[^&\s]+", r"\1...", re.sub(r"//\S*@", "//", text)
    )

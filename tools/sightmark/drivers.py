"""What a driver of your own is made from. docs/devices.md has an example."""

from sightmark_edge.events import Frame, ImuSample, Located, OrientationSample
from sightmark_edge.sensors.clock import Clock
from sightmark_edge.sensors.driver import Camera, Imu, Locator

__all__ = [
    "Camera",
    "Clock",
    "Frame",
    "Imu",
    "ImuSample",
    "Located",
    "Locator",
    "OrientationSample",
]

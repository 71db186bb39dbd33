"""The drivers by the names that profiles call them."""

import importlib
import inspect
from pathlib import Path
from typing import Any

from sightmark_edge import settings_files
from sightmark_edge.events import Role
from sightmark_edge.sensors.driver import Driver
from sightmark_protocol.errors import SettingsError

DRIVERS: dict[Role, dict[str, str]] = {
    "camera": {
        "picamera2": ".picamera:Picamera2",
        "v4l2": ".capture:V4l2",
        "mjpeg": ".mjpeg:Mjpeg",
        "rtsp": ".capture:Stream",
        "imagezmq": ".imagezmq:Imagezmq",
    },
    "imu": {
        "witmotion": ".witmotion:WitMotion",
        "bno08x-rvc": ".bno08x:Bno08xRvc",
        "text": ".text_imu:TextImu",
        "iio": ".iio:Iio",
        "termux": ".termux:TermuxSensor",
        "sensorserver": ".sensor_server:SensorServer",
    },
    "position": {
        "nmea": ".gps:Nmea",
        "gpsd": ".gps:Gpsd",
        "termux": ".termux:TermuxLocation",
        "sensorserver": ".sensor_server:SensorServerGps",
    },
}


def driver_from(role: Role, table: Any, folder: Path = Path()) -> Driver:
    """`table` is a profile's section. Its `driver` is one of ours, or `your_module:YourClass`."""
    if not isinstance(table, dict):
        raise SettingsError(f"{role} must be a [section] of its own")
    keys = {key.lower(): value for key, value in table.items()}
    known = DRIVERS[role]
    if "driver" not in keys:
        slip = next((key for key, value in keys.items() if str(value).lower() in known), None)
        if slip is not None:
            raise SettingsError(f"{role}.{slip} is no setting; did you mean driver?")
        raise SettingsError(f"{role}.driver is missing; the choices are {', '.join(known)}")
    name = str(keys.pop("driver"))
    module, _, inner = known.get(name.lower(), name).partition(":")
    if not inner:
        fix = settings_files.did_you_mean(name, known)
        raise SettingsError(f"{role}.driver cannot be {name!r}; {fix}")
    try:
        kind = getattr(importlib.import_module(module, __package__), inner)
    except (ImportError, AttributeError, ValueError) as error:
        raise SettingsError(f"{role}.driver {name!r} cannot be loaded: {error}") from None
    is_driver = isinstance(kind, type) and issubclass(kind, Driver) and not inspect.isabstract(kind)
    if not is_driver or getattr(kind, "role", None) != role:
        raise SettingsError(f"{role}.driver {name!r} is not a driver of that kind")
    return settings_files.fill(kind, keys, role, folder)

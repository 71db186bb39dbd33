"""Looking for this device's cameras and sensors. Nothing is written to a serial port."""

import contextlib
import re
import shutil
import socket
import time
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from sightmark_edge.events import Role
from sightmark_edge.sensors import iio, serial_port
from sightmark_edge.sensors.bno08x import RvcParser
from sightmark_edge.sensors.gps import Gpsd, NmeaParser
from sightmark_edge.sensors.picamera import picamera2_class
from sightmark_edge.sensors.runner import cause_of
from sightmark_edge.sensors.system import system_path
from sightmark_edge.sensors.text_imu import TextImu, TextParser
from sightmark_edge.sensors.witmotion import WitMotionParser
from sightmark_protocol.errors import SourceError

_NOT_CAMERAS = re.compile("bcm2835|rpivid|rpi-hevc|pispbe|unicam|rp1-cfe|codec|isp", re.IGNORECASE)
_PORTS = ("ttyUSB*", "ttyACM*", "ttyAMA0", "serial0")
_BAUDS = (115200, 9600, 38400, 4800, 57600, 230400)
_FIRST_LISTEN_S, _LISTEN_S = 3.0, 1.2  # opening a port restarts an Arduino; a GPS talks each second


@dataclass(frozen=True)
class Found:
    role: Role
    section: dict[str, Any]  # for a profile


@dataclass(frozen=True)
class Unknown:
    place: str
    reason: str


def discover() -> list[Found | Unknown]:
    ports = {
        p.resolve(): _lasting_name(p, "serial") for n in _PORTS for p in system_path("/dev").glob(n)
    }
    with ThreadPoolExecutor(8) as pool:
        heard = pool.map(_listen, sorted(ports.values()))
        return [*_cameras(), *_built_in_sensors(), *heard]


def _cameras() -> Iterator[Found | Unknown]:
    try:
        for number, about in enumerate(picamera2_class().global_camera_info()):
            if "usb" not in about.get("Id", "").lower():
                yield Found("camera", {"driver": "picamera2", "device": number})
    except SourceError as error:
        model = system_path("/sys/firmware/devicetree/base/model")
        if model.exists() and b"Raspberry" in model.read_bytes():
            yield Unknown("the Pi's camera", str(error))
    for folder in sorted(system_path("/sys/class/video4linux").glob("video*")):
        with contextlib.suppress(OSError):
            name, index = ((folder / part).read_text().strip() for part in ("name", "index"))
            if index == "0" and not _NOT_CAMERAS.search(name):
                device = _lasting_name(system_path(f"/dev/{folder.name}"), "v4l")
                yield Found("camera", {"driver": "v4l2", "device": device})


def _built_in_sensors() -> Iterator[Found]:
    for name in iio.gyros().values():
        yield Found("imu", {"driver": "iio", "device": name})
    if shutil.which("termux-sensor"):
        yield Found("imu", {"driver": "termux"})
    if system_path("/run/gpsd.sock").exists():
        with contextlib.suppress(OSError), socket.create_connection((Gpsd.host, Gpsd.port), 1):
            yield Found("position", {"driver": "gpsd"})


def _listen(port: str) -> Found | Unknown:
    for baud in _BAUDS:
        parsers: dict[str, serial_port.Parser] = {
            "witmotion": WitMotionParser(),
            "bno08x-rvc": RvcParser(),
            "text": TextParser(TextImu(port)),
            "nmea": NmeaParser(),
        }
        counts, size = dict.fromkeys(parsers, 0), 0
        until_s = time.monotonic() + (_FIRST_LISTEN_S if baud == _BAUDS[0] else _LISTEN_S)
        try:
            with contextlib.closing(serial_port.serial_chunks(port, baud)) as chunks:
                while time.monotonic() < until_s:
                    size += len(chunk := next(chunks))
                    for name, parser in parsers.items():
                        counts[name] += len(list(parser.feed(chunk, int)))
                        if counts[name] >= (1 if name == "nmea" else 5):
                            section = {"driver": name, "port": port, "baud": baud}
                            return Found("position" if name == "nmea" else "imu", section)
        except (OSError, SourceError) as error:
            return Unknown(port, cause_of(error))
        if not size and baud == _BAUDS[0]:
            return Unknown(port, "it is silent")
    return Unknown(port, "it sends what none of the drivers reads")


def _lasting_name(device: Path, kind: str) -> str:
    """Numbers change with the order of plugging in."""
    links = sorted(system_path(f"/dev/{kind}/by-id").glob("*"))
    return str(next((link for link in links if link.resolve() == device.resolve()), device))

"""Lines of numbers from a microcontroller, such as the sketch in firmware-config/ prints.

A line is `[time,] gx,gy,gz [,ax,ay,az [,mx,my,mz]]`, and may end in `*` and a checksum like NMEA's.
"""

import contextlib
import functools
import math
import operator
import re
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Literal

from sightmark_edge.events import ImuSample
from sightmark_edge.sensors import serial_port
from sightmark_edge.sensors.clock import Clock
from sightmark_edge.sensors.driver import GRAVITY, Imu, Readings

_TICK_NS = {"us": 1e3, "ms": 1e6, "s": 1e9}
_COUNTS = (3, 4, 6, 7, 9, 10)


@dataclass(frozen=True)
class TextImu(Imu):
    advice = serial_port.ADVICE
    port: str
    baud: int = 115200
    time_unit: Literal["us", "ms", "s"] = "us"
    gyro_unit: Literal["rad/s", "deg/s"] = "rad/s"
    acceleration_unit: Literal["m/s2", "g"] = "m/s2"

    def read(self) -> Readings:
        return serial_port.read_serial(self.port, self.baud, TextParser(self))


class TextParser:
    def __init__(self, settings: TextImu) -> None:
        self._lines = serial_port.Lines()
        self._rate_scale = math.radians(1) if settings.gyro_unit == "deg/s" else 1.0
        self._force_scale = GRAVITY if settings.acceleration_unit == "g" else 1.0
        self._clocks = Clock(None), Clock(_TICK_NS[settings.time_unit])
        self._count, self._last_width, self._has_checksums = 0, 0, False

    def feed(self, data: bytes, arrival: Callable[[int], int]) -> Iterator[ImuSample]:
        for line, later_bytes in self._lines.split(data):
            if (values := self._numbers(line)) is None:
                continue
            self._count += 1
            has_time = len(values) % 3
            ticks = values.pop(0) if has_time else self._count
            t_ns = self._clocks[has_time].stamp(ticks, arrival(later_bytes + len(line)))
            scales = self._rate_scale, self._force_scale, 1.0
            triples = zip(values[::3], values[1::3], values[2::3], scales, strict=False)
            gyro, *others = [(x * scale, y * scale, z * scale) for x, y, z, scale in triples]
            yield ImuSample(t_ns, gyro, *others)

    def _numbers(self, line: bytes) -> list[float] | None:
        text, star, given = line.partition(b"*")
        if star and given.strip().upper() != b"%02X" % functools.reduce(operator.xor, text, 0):
            return None
        self._has_checksums |= bool(star)
        with contextlib.suppress(ValueError):
            values = list(map(float, re.split(rb"[,;\s]+", text.strip(b",; \t"))))
            # With no checksum, a torn line shows only by having other columns than the last.
            is_whole = star or (not self._has_checksums and len(values) == self._last_width)
            self._last_width = len(values)
            if is_whole and len(values) in _COUNTS and all(map(math.isfinite, values)):
                return values
        return None

"""WitMotion's WT901 and its kin."""

import math
import struct
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Literal

from sightmark_edge.events import ImuSample, Vector
from sightmark_edge.sensors import serial_port
from sightmark_edge.sensors.clock import Clock
from sightmark_edge.sensors.driver import GRAVITY, Imu, Readings
from sightmark_edge.settings_files import require

_ACCELERATION, _RATE, _FIELD = 0x51, 0x52, 0x54
_SCALES = {_ACCELERATION: 16 * GRAVITY / 32768, _RATE: math.radians(2000) / 32768, _FIELD: 1.0}
_UNLOCK = b"\xff\xaa\x69\x88\xb5"
_RATE_CODES = {10: 0x06, 50: 0x08, 100: 0x09, 200: 0x0B}
_BITS_A_CYCLE = 4 * 11 * 10


@dataclass(frozen=True)
class WitMotion(Imu):
    advice = serial_port.ADVICE
    advice_if_slow = "set the sensor to 115200 baud, then rate_hz = 100 in the profile"
    port: str
    baud: int = 9600
    rate_hz: Literal[10, 50, 100, 200] | None = None  # set at each start, and not saved

    def __post_init__(self) -> None:
        super().__post_init__()
        fits = (self.rate_hz or 0) * _BITS_A_CYCLE <= self.baud
        require(fits, "rate_hz is more than this baud carries; set the sensor to 115200 first")

    def read(self) -> Readings:
        commands: tuple[bytes, ...] = ()
        if self.rate_hz is not None:
            commands = _UNLOCK, bytes([0xFF, 0xAA, 0x03, _RATE_CODES[self.rate_hz], 0])
        return serial_port.read_serial(self.port, self.baud, WitMotionParser(), commands)


class WitMotionParser:
    def __init__(self) -> None:
        self._packets = serial_port.Packets(b"\x55", 11, _is_sound)
        self._latest: dict[int, Vector] = {}
        self._clock, self._count = Clock(None), 0

    def feed(self, data: bytes, arrival: Callable[[int], int]) -> Iterator[ImuSample]:
        for packet, later_bytes in self._packets.split(data):
            if (scale := _SCALES.get(packet[1])) is None:
                continue
            x, y, z = struct.unpack_from("<3h", packet, 2)
            self._latest[packet[1]] = x * scale, y * scale, z * scale
            if packet[1] == _RATE:
                self._count += 1
                t_ns = self._clock.stamp(self._count, arrival(later_bytes + 22))
                others = (self._latest.get(kind) for kind in (_ACCELERATION, _FIELD))
                yield ImuSample(t_ns, self._latest[_RATE], *others)


def _is_sound(packet: bytes) -> bool:
    return 0x50 <= packet[1] <= 0x5F and sum(packet[:10]) % 256 == packet[10]

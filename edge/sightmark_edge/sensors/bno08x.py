"""A BNO08x in UART-RVC mode, which gives its orientation and no rates."""

import math
import struct
from collections.abc import Callable, Iterator
from dataclasses import dataclass

from sightmark_edge.events import MILLISECOND, OrientationSample
from sightmark_edge.fusion import quaternions
from sightmark_edge.sensors import serial_port
from sightmark_edge.sensors.clock import Clock
from sightmark_edge.sensors.driver import Imu, Readings

_LENGTH = 19
_PERIOD_NS = 10 * MILLISECOND


@dataclass(frozen=True)
class Bno08xRvc(Imu):
    advice = f"{serial_port.ADVICE}, and that its P0 pin is high"
    port: str
    baud: int = 115200

    def read(self) -> Readings:
        return serial_port.read_serial(self.port, self.baud, RvcParser())


class RvcParser:
    def __init__(self) -> None:
        self._packets = serial_port.Packets(b"\xaa\xaa", _LENGTH, _is_sound)
        self._clock, self._count = Clock(_PERIOD_NS), 0

    def feed(self, data: bytes, arrival: Callable[[int], int]) -> Iterator[OrientationSample]:
        for packet, later_bytes in self._packets.split(data):
            self._count += (packet[2] - self._count) % 256  # which also counts lost packets
            yaw, pitch, roll = (math.radians(n / 100) for n in struct.unpack_from("<3h", packet, 3))
            turned = quaternions.product(
                quaternions.from_turn(0, 0, yaw), quaternions.from_turn(0, pitch, 0)
            )
            yield OrientationSample(
                self._clock.stamp(self._count, arrival(later_bytes + _LENGTH)),
                quaternions.product(turned, quaternions.from_turn(roll, 0, 0)),
            )


def _is_sound(packet: bytes) -> bool:
    is_possible = max(map(abs, struct.unpack_from("<3h", packet, 3))) <= 18000
    return is_possible and sum(packet[2:18]) % 256 == packet[18]

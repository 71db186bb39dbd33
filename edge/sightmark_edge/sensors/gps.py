"""Positions from an NMEA receiver on a serial port, or from gpsd."""

import contextlib
import json
import re
import socket
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Any

from sightmark_edge.events import Located
from sightmark_edge.sensors import serial_port
from sightmark_edge.sensors.driver import POLL_S, Locator, Readings
from sightmark_protocol.messages import Position

# Receivers mix in binary messages, so a sentence need not start its line.
_SENTENCE = re.compile(rb"\$[A-Z]{2}(?:GGA|RMC|GLL|GNS),[ -#%-)+-~]*\*[0-9A-Fa-f]{2}")
_METRES_AN_HDOP = 5.0
_MAX_REPORT_BYTES = 2**16


@dataclass(frozen=True)
class Nmea(Locator):
    advice = serial_port.ADVICE
    port: str
    baud: int = 9600

    def read(self) -> Readings:
        return serial_port.read_serial(self.port, self.baud, NmeaParser())


class NmeaParser:
    def __init__(self) -> None:
        import pynmea2

        self._parse = pynmea2.parse
        self._lines = serial_port.Lines()
        self._accuracy_m: float | None = None

    def feed(self, data: bytes, arrival: Callable[[int], int]) -> Iterator[Located]:
        for line, _ in self._lines.split(data):
            for text in _SENTENCE.findall(line):
                with contextlib.suppress(ValueError, TypeError):
                    yield Located(self._position(self._parse(text.decode(), check=True)))

    def _position(self, sentence: Any) -> Position | None:
        kind = sentence.sentence_type
        is_valid = sentence.mode_indicator.strip("N") if kind == "GNS" else (
            sentence.is_valid if kind == "GGA" else sentence.status == "A"
        )  # fmt: skip
        if not (is_valid and sentence.lat and sentence.lon):
            return None
        if kind == "GGA" and sentence.horizontal_dil:
            self._accuracy_m = _METRES_AN_HDOP * float(sentence.horizontal_dil)
        return Position(sentence.latitude, sentence.longitude, self._accuracy_m)


@dataclass(frozen=True)
class Gpsd(Locator):
    advice = "does gpsd have a receiver? `gpspipe -w` shows"
    host: str = "127.0.0.1"
    port: int = 2947

    def read(self) -> Readings:
        with socket.create_connection((self.host, self.port), 3) as link:
            link.sendall(b'?WATCH={"enable":true,"json":true};\n')
            link.settimeout(POLL_S)
            rest = b""
            while True:
                with contextlib.suppress(TimeoutError):
                    if not (data := link.recv(2**16)):
                        return
                    *lines, rest = (rest[-_MAX_REPORT_BYTES:] + data).split(b"\n")
                    yield from filter(None, map(_report, lines))
                yield None


def _report(line: bytes) -> Located | None:
    with contextlib.suppress(ValueError, TypeError, KeyError, RecursionError):
        fields = json.loads(line)
        if fields["class"] == "TPV":
            has_fix = fields["mode"] >= 2
            return Located(
                Position(fields["lat"], fields["lon"], fields.get("eph")) if has_fix else None
            )
    return None

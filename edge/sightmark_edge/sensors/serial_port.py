"""What drivers on a serial port share: the port, arrival times, and finding packets in bytes."""

import contextlib
import errno
import os
import re
import time
from collections.abc import Callable, Generator, Iterator
from typing import Protocol

from sightmark_edge.events import SECOND, Reading
from sightmark_edge.sensors.driver import POLL_S, Readings
from sightmark_protocol.errors import SourceError

ADVICE = "check the baud rate, the driver and the wires"
_BITS_A_BYTE = 10
_MAX_LINE_BYTES = 512


class Parser(Protocol):
    def feed(self, data: bytes, arrival: Callable[[int], int]) -> Iterator[Reading]:
        """`arrival` tells when a byte came, from how many in `data` follow it."""


def read_serial(port: str, baud: int, parser: Parser, commands: tuple[bytes, ...] = ()) -> Readings:
    for chunk in serial_chunks(port, baud, commands):
        now_ns = time.monotonic_ns()
        yield from parser.feed(chunk, arrival_from(now_ns, baud))
        yield None


def arrival_from(now_ns: int, baud: int) -> Callable[[int], int]:
    return lambda later_bytes: now_ns - later_bytes * _BITS_A_BYTE * SECOND // baud


def serial_chunks(
    port: str, baud: int, commands: tuple[bytes, ...] = ()
) -> Generator[bytes, None, None]:
    """Empty whenever a short wait brings nothing."""
    import serial

    try:
        with serial.Serial(port, baud, timeout=POLL_S, exclusive=True) as line:
            with contextlib.suppress(ValueError, NotImplementedError, AttributeError):
                line.set_low_latency_mode(True)  # or a USB adapter holds bytes back for 16 ms
            for command in commands:
                line.write(command)
                time.sleep(0.2)
            if commands:
                line.reset_input_buffer()
            while True:
                first = line.read(1)
                yield first + line.read(line.in_waiting)
    except serial.SerialException as error:
        if error.errno == errno.EAGAIN:
            raise SourceError("another program has it open") from None
        if error.errno in (errno.EACCES, errno.ENOENT, errno.EBUSY):
            raise OSError(error.errno, os.strerror(error.errno)) from None
        raise SourceError("it is not a serial port, or was unplugged") from None


class Packets:
    """Packets of one length. After a bad one the search goes on from its second byte."""

    def __init__(self, start: bytes, length: int, is_sound: Callable[[bytes], bool]) -> None:
        self._start, self._length, self._is_sound = start, length, is_sound
        self._rest = b""

    def split(self, data: bytes) -> Iterator[tuple[bytes, int]]:
        """Each with the number of bytes that follow it."""
        data, place = self._rest + data, 0
        while 0 <= (found := data.find(self._start, place)) <= len(data) - self._length:
            packet = data[found : found + self._length]
            is_sound = self._is_sound(packet)
            place = found + (self._length if is_sound else 1)
            if is_sound:
                yield packet, len(data) - place
        self._rest = data[max(place, len(data) - self._length + 1) :]


class Lines:
    def __init__(self) -> None:
        self._rest = b""

    def split(self, data: bytes) -> Iterator[tuple[bytes, int]]:
        """Each that is not empty, with the number of bytes that follow it."""
        data, place = self._rest + data, 0
        for end in re.finditer(rb"[\r\n]+", data):
            if end.start() > place:
                yield (
                    data[max(place, end.start() - _MAX_LINE_BYTES) : end.start()],
                    len(data) - end.end(),
                )
            place = end.end()
        self._rest = data[place:][-_MAX_LINE_BYTES:]

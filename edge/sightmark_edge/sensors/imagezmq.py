"""Frames from an imagezmq sender, as a source."""

import contextlib
import queue
import time
from collections.abc import Sequence

import zmq

from sightmark_edge.events import Frame
from sightmark_edge.link.connection import Connection
from sightmark_edge.link.loop import Loop
from sightmark_edge.source import Events, Source
from sightmark_protocol import imagezmq, limits, picture_files, pictures
from sightmark_protocol.errors import PictureError, SourceError
from sightmark_protocol.listener import Access, Listener

_USUAL_RATE = 30.0
_OTHER_SENDER_AFTER_S = 2.0
_MAX_BAD_FRAMES = 30  # in a row

_Arrival = tuple[int, list[bytes]]


def open_imagezmq(url: str, allowed: Sequence[str]) -> Source:
    """It waits for a sender for as long as it takes, also when one goes away."""
    return Source(_frames(url, allowed), _USUAL_RATE, is_live=True)


def _frames(url: str, allowed: Sequence[str]) -> Events:
    scheme, _, address = url.partition("://")
    endpoint = f"tcp://{address}"
    receiver = _Hub(endpoint, allowed) if scheme == "imagezmq" else _Subscriber(endpoint)
    newest: queue.SimpleQueue[_Arrival] = queue.SimpleQueue()

    def turn(loop: Loop) -> None:
        loop.wait(receiver.sockets, 0.2)
        if (parts := receiver.take()) is not None:
            with contextlib.suppress(queue.Empty):  # a slow reader skips ahead
                newest.get_nowait()
            newest.put((time.monotonic_ns(), parts))

    with contextlib.closing(Loop("sightmark imagezmq", turn, receiver.close)):
        failures = 0
        while True:
            try:
                frame, failures = _decoded(*newest.get()), 0
            except PictureError as error:
                if (failures := failures + 1) >= _MAX_BAD_FRAMES:
                    raise SourceError(f"{url}: {error}") from None
            else:
                yield frame


def _decoded(t_ns: int, parts: list[bytes]) -> Frame:
    if len(parts) != 2:
        raise PictureError("not a frame from imagezmq")
    picture = imagezmq.picture_of(*parts)
    if not isinstance(picture, bytes):
        return Frame(t_ns, pictures.colour_copy(picture))
    most = limits.MAX_REQUEST_PIXELS
    return Frame(t_ns, picture_files.decode(picture, most, ("JPEG",), most, colour=True).pixels)


class _Hub:
    """Every sender is answered, but only one is tracked until it falls silent."""

    def __init__(self, endpoint: str, allowed: Sequence[str]) -> None:
        access = Access(networks=allowed)
        self._listener = Listener(zmq.ROUTER, endpoint, access, limits.MAX_IMAGEZMQ_BYTES)
        self._sender, self._heard_s = b"", 0.0
        self.close = self._listener.close

    @property
    def sockets(self) -> list[zmq.Socket[bytes]]:
        return [self._listener.socket]

    def take(self) -> list[bytes] | None:
        self._listener.tend()
        if (received := self._listener.receive()) is None:
            return None
        sender, _, *parts = received.parts
        self._listener.send([sender, b"", b"OK"])
        if sender != self._sender and time.monotonic() - self._heard_s < _OTHER_SENDER_AFTER_S:
            return None
        self._sender, self._heard_s = sender, time.monotonic()
        return parts


class _Subscriber:
    def __init__(self, endpoint: str) -> None:
        self._context = zmq.Context()
        options: list[tuple[int, int | bytes]] = [
            (zmq.SUBSCRIBE, b""),
            (zmq.RCVHWM, 2),
            (zmq.MAXMSGSIZE, limits.MAX_IMAGEZMQ_BYTES),
        ]
        self._connection = Connection(self._context, endpoint, kind=zmq.SUB, options=options)

    @property
    def sockets(self) -> list[zmq.Socket[bytes]]:
        return self._connection.sockets

    def take(self) -> list[bytes] | None:
        parts = self._connection.try_receive()
        self._connection.tend()
        return parts

    def close(self) -> None:
        self._connection.close()
        self._context.term()

"""Frames from an imagezmq sender."""

import contextlib
import functools
import time
from collections.abc import Sequence
from dataclasses import dataclass

import zmq

from sightmark_edge.events import Frame
from sightmark_edge.link.connection import Connection
from sightmark_edge.sensors import images
from sightmark_edge.sensors.driver import POLL_S, Camera, Readings
from sightmark_edge.settings_files import require
from sightmark_protocol import imagezmq, limits, pictures
from sightmark_protocol.endpoints import readable
from sightmark_protocol.errors import PictureError
from sightmark_protocol.listener import Access, Listener

SCHEMES = ("imagezmq://", "imagezmq-sub://")
_OTHER_SENDER_AFTER_S = 2.0


@dataclass(frozen=True)
class Imagezmq(Camera):
    advice = "waiting for a sender"
    reopens = False  # a sender whose frame gets lost waits for ever
    url: str
    allow: tuple[str, ...] = ()  # who may send, off loopback

    def __post_init__(self) -> None:
        super().__post_init__()
        require(self.url.startswith(SCHEMES), f"url must start with {' or '.join(SCHEMES)}")

    def read(self) -> Readings:
        scheme, _, address = self.url.partition("://")
        endpoint = f"tcp://{address}"
        receiver = _Hub(endpoint, self.allow) if scheme == "imagezmq" else _Subscriber(endpoint)
        with contextlib.closing(receiver):
            yield None
            while True:
                readable(receiver.sockets, POLL_S)
                parts = receiver.take()
                yield (
                    None
                    if parts is None
                    else functools.partial(_decoded, time.monotonic_ns(), parts)
                )


def _decoded(t_ns: int, parts: list[bytes]) -> Frame:
    if len(parts) != 2:
        raise PictureError("what is not a frame from imagezmq")
    picture = imagezmq.picture_of(*parts)
    if not isinstance(picture, bytes):
        return Frame(t_ns, pictures.colour_copy(picture))
    return images.frame_of(t_ns, picture)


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

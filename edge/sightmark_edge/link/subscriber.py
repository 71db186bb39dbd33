"""Receiving the events that a tracker publishes."""

import contextlib
import json
import time
from collections.abc import Generator, Sequence
from typing import Any

import zmq

from sightmark_edge.link.connection import Connection
from sightmark_edge.link.publisher import TOPICS
from sightmark_protocol import wire
from sightmark_protocol.endpoints import readable
from sightmark_protocol.errors import ArgumentError, ServerUnavailableError
from sightmark_protocol.keys import Pairing

Event = dict[str, Any]


def watch(
    endpoint: str,
    topics: Sequence[str] = TOPICS,
    *,
    key: str | None = None,
    timeout_s: float | None = None,
) -> Generator[Event, None, None]:
    """Events for as long as they are wanted, across restarts of the tracker.

    After `timeout_s` without one, or if the key is refused, it raises ServerUnavailableError.
    """
    topics = [topics] if isinstance(topics, str) else topics
    if unknown := set(topics) - set(TOPICS):
        raise ArgumentError(f"the topics are {', '.join(TOPICS)}; not {min(unknown)!r}")
    options: list[tuple[int, int | bytes]] = [
        (zmq.RCVHWM, 256),
        *((zmq.SUBSCRIBE, topic.encode()) for topic in topics),
    ]
    pairing = Pairing.from_code(key) if key else None
    with (
        zmq.Context() as context,
        contextlib.closing(Connection(context, endpoint, pairing, zmq.SUB, options)) as connection,
    ):
        heard_s = time.monotonic()
        while not connection.refusal:
            readable(connection.sockets, 0.1)
            while (parts := connection.try_receive()) is not None:
                if (event := _event(parts[-1])) is not None:
                    yield event
                    heard_s = time.monotonic()
            connection.tend()
            if timeout_s is not None and time.monotonic() - heard_s > timeout_s:
                raise ServerUnavailableError(f"no event came from {endpoint} in {timeout_s:g} s")
        raise ServerUnavailableError(connection.refusal)


def _event(data: bytes) -> Event | None:
    with contextlib.suppress(ValueError, RecursionError):
        event = json.loads(data) if data.startswith(b"{") else wire.unpack(data)
        if isinstance(event, dict) and event.get("event") in TOPICS:
            return event
    return None

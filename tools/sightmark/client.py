"""Recognising single pictures through a server."""

import contextlib
import itertools
import threading
from typing import Self

from sightmark import queries
from sightmark.embedded import Target, endpoint_for
from sightmark_edge.link.connection import Connection
from sightmark_protocol.messages import PositionLike, RecognizedObject, recognition_in


class Client:
    """A blocking client. `target` is a catalogue folder or an endpoint such as `tcp://host:5577`."""

    def __init__(self, target: Target) -> None:
        self._request_ids = itertools.count(1)
        self._lock = threading.Lock()
        with contextlib.ExitStack() as stack:
            self._connection = Connection(stack.enter_context(endpoint_for(target)))
            stack.callback(self._connection.close)
            self._connection.wait_until_connected()
            self._resources = stack.pop_all()

    def recognize(
        self, picture: queries.PictureLike, position: PositionLike | None = None
    ) -> list[RecognizedObject]:
        """The objects in a file, a file's bytes or an array; best first, and empty if unknown."""
        request = queries.request_for(picture, next(self._request_ids), position)
        with self._lock:
            self._connection.send(request)
            return list(recognition_in(self._connection.receive(request.request_id)).objects)

    def close(self) -> None:
        self._resources.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

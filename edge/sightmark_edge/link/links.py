"""How replies reach the core: whenever they come, or at a fixed delay of trace time."""

import dataclasses
import time
from collections import deque

from sightmark_edge.events import RequestFailed
from sightmark_edge.link.connection import Connection
from sightmark_protocol.messages import (
    ErrorCode,
    ErrorReply,
    RecognizeReply,
    RecognizeRequest,
    recognition_in,
)

_LIVE_TIMEOUT_S = 3.0

Outcome = RecognizeReply | RequestFailed


class LiveLink:
    """Never waits. Trouble with the server becomes `problem`, and tracking goes on."""

    def __init__(self, connection: Connection) -> None:
        self._connection = connection
        self._deadlines: dict[int, float] = {}
        self._opened = time.monotonic()
        self.problem: str | None = None
        self.waited_s = 0.0

    def send(self, request: RecognizeRequest, t_ns: int) -> None:
        is_sent = self._connection.try_send(dataclasses.replace(request, live=True))
        self._deadlines[request.request_id] = time.monotonic() + is_sent * _LIVE_TIMEOUT_S

    def outcomes(self, t_ns: int) -> list[Outcome]:
        outcomes: list[Outcome] = []
        while self._deadlines and (reply := self._connection.try_receive()) is not None:
            if self._deadlines.pop(reply.request_id, None) is None:
                continue
            if isinstance(reply, RecognizeReply):
                self.problem = None
                outcomes.append(reply)
                continue
            if isinstance(reply, ErrorReply) and reply.code != ErrorCode.SUPERSEDED:
                self.problem = reply.message
            outcomes.append(RequestFailed(reply.request_id))
        now = time.monotonic()
        for request_id in [key for key, deadline in self._deadlines.items() if deadline <= now]:
            del self._deadlines[request_id]
            outcomes.append(RequestFailed(request_id))
            if now - self._opened > 1.0:  # the first frames can beat the connection
                self.problem = self._connection.absence
        return outcomes


class ReplayLink:
    """Waits for each reply when it falls due, so that runs repeat exactly. Trouble is raised."""

    problem = None

    def __init__(self, connection: Connection, delay_ns: int) -> None:
        connection.wait_until_connected()
        self._connection = connection
        self._delay_ns = delay_ns
        self._sent: deque[tuple[int, int]] = deque()  # trace time and request id
        self.waited_s = 0.0  # during the latest `outcomes`

    def send(self, request: RecognizeRequest, t_ns: int) -> None:
        self._connection.send(request)
        self._sent.append((t_ns, request.request_id))

    def outcomes(self, t_ns: int) -> list[Outcome]:
        started = time.perf_counter()
        outcomes: list[Outcome] = []
        # A clock that steps back makes the reply due as well.
        while self._sent and not 0 < t_ns - self._sent[0][0] < self._delay_ns:
            outcomes.append(recognition_in(self._connection.receive(self._sent.popleft()[1])))
        self.waited_s = time.perf_counter() - started
        return outcomes

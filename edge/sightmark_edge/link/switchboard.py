"""Sending requests and matching replies, in a thread of its own, over replicas that may fail."""

import dataclasses
import itertools
import math
import time
from collections import deque
from collections.abc import Sequence
from concurrent.futures import Future
from dataclasses import dataclass, field

import zmq

from sightmark_edge.link.connection import Connection
from sightmark_edge.link.loop import Loop
from sightmark_protocol import wire
from sightmark_protocol.errors import ArgumentError, ProtocolError, ServerUnavailableError
from sightmark_protocol.keys import Pairing
from sightmark_protocol.messages import (
    Edit,
    ErrorCode,
    ErrorReply,
    Reply,
    Request,
)

_ABSENT_S = 3.0  # for which a request waits for any connection at all
_FIRST_CONNECT_S = 1.0
_SLOW_S = 1.5  # after which another replica is asked as well
_SHUNNED_S = 10.0
_BUSY_RETRY_S = 0.2
_TICK_S = 0.05
_WORTH_ANOTHER_REPLICA = (ErrorCode.BUSY, ErrorCode.INTERNAL, ErrorCode.VERSION_MISMATCH)


@dataclass(frozen=True)
class Service:
    """The endpoints of servers that hold the same catalogue, in the order to try them."""

    replicas: tuple[str, ...]
    pairing: Pairing | None = None  # in place of the stored ones
    copy: str | None = None  # the device's own, which may be out of date


@dataclass(frozen=True)
class Answer:
    reply: Reply
    server: tuple[str, int] = ("", 0)  # its endpoint, and which connection to that
    stand_in: str | None = None  # if the copy answered, why no server did


@dataclass(eq=False)
class _Call:
    request: Request
    data: bytes
    replicas: list[Connection]
    copy: Connection | None
    future: Future[Answer]
    is_patient: bool  # it waits for a connection, and tries again when told "busy"
    timeout_s: float
    started_s: float = field(default_factory=time.monotonic)
    connected_s: float = field(default_factory=time.monotonic)  # when any replica last was
    out: dict[Connection, float] = field(default_factory=dict)  # where it is, and since when
    not_before: dict[Connection, float] = field(default_factory=dict)
    error: ErrorReply | None = None


class Switchboard:
    def __init__(self, services: Sequence[Service]) -> None:
        self._context = zmq.Context()
        self._connections: dict[str, Connection] = {}
        self._ids = itertools.count(1)
        self._new: deque[_Call] = deque()
        self._calls: dict[int, _Call] = {}
        self._shunned: dict[Connection, float] = {}
        self._opened_s = time.monotonic()
        try:
            for service in services:
                for endpoint in filter(None, (*service.replicas, service.copy)):
                    if endpoint not in self._connections:
                        key = None if endpoint == service.copy else service.pairing
                        self._connections[endpoint] = Connection(self._context, endpoint, key)
        except BaseException:
            self._context.destroy(0)
            raise
        self.loop = Loop("sightmark link", self._turn, self._finish)

    def call(
        self, service: Service, request: Request, timeout_s: float, is_patient: bool = True
    ) -> Future[Answer]:
        """From any thread. The future fails only with ServerUnavailableError."""
        numbered = dataclasses.replace(request, request_id=next(self._ids))
        replicas = [self._connections[endpoint] for endpoint in service.replicas]
        copy = self._connections[service.copy] if service.copy else None
        if isinstance(request, Edit):  # replicas would no longer be the same
            replicas, copy = replicas[:1], None
        future: Future[Answer] = Future()
        future.set_running_or_notify_cancel()
        call = _Call(numbered, wire.encode(numbered), replicas, copy, future, is_patient, timeout_s)
        if not self.loop.hand_over(self._new, call):
            raise ArgumentError("this client is closed")
        return future

    def _turn(self, loop: Loop) -> None:
        connections = self._connections.values()
        loop.wait([socket for each in connections for socket in each.sockets], _TICK_S)
        while self._new:
            call = self._new.popleft()
            self._calls[call.request.request_id] = call
        for connection in connections:
            while (parts := connection.try_receive()) is not None:
                self._take(connection, parts[-1])
            if connection.tend():
                self._note_break(connection)
        for call in list(self._calls.values()):
            self._advance(call, time.monotonic())

    def _take(self, connection: Connection, data: bytes) -> None:
        try:
            reply = wire.decode(data)
        except ProtocolError as error:
            reply = ErrorReply(error.request_id, error.code, f"{connection.endpoint}: {error}")
        call = self._calls.get(reply.request_id)
        if call is None or call.out.pop(connection, None) is None:
            return
        if not isinstance(reply, Reply):
            reply = ErrorReply(reply.request_id, ErrorCode.BAD_MESSAGE, "the server sent a request")
        is_copy = connection is call.copy
        if isinstance(reply, ErrorReply) and (is_copy or reply.code in _WORTH_ANOTHER_REPLICA):
            may_retry = call.is_patient and reply.code == ErrorCode.BUSY
            call.not_before[connection] = (
                time.monotonic() + _BUSY_RETRY_S if may_retry else math.inf
            )
            call.error = call.error if is_copy else reply
        else:
            cause = call.error.message if call.error else self._problem(call)
            server = connection.endpoint, connection.handshakes
            self._end(call, Answer(reply, server, cause if is_copy else None))

    def _note_break(self, connection: Connection) -> None:
        for call in list(self._calls.values()):
            if call.out.pop(connection, None) is not None and isinstance(call.request, Edit):
                self._end(
                    call, f"{connection.endpoint} broke off; the change may or may not be made"
                )

    def _advance(self, call: _Call, now_s: float) -> None:
        if now_s - call.started_s > call.timeout_s:
            silence = f"{call.replicas[0].endpoint} did not answer in {call.timeout_s:g} s"
            return self._end(call, silence if call.out else self._failure(call))
        if any(now_s - sent_s < _SLOW_S for sent_s in call.out.values()):
            return None
        for slow in call.out:
            self._shunned[slow] = now_s + _SHUNNED_S
        is_starting = now_s - self._opened_s < _FIRST_CONNECT_S
        choices = sorted(call.replicas, key=lambda each: self._shunned.get(each, 0) > now_s)
        if call.copy and not is_starting:
            is_shunned = all(self._shunned.get(each, 0) > now_s for each in choices)
            choices.insert(0 if is_shunned else len(choices), call.copy)
        for connection in choices:
            is_free = connection not in call.out and call.not_before.get(connection, 0) <= now_s
            if is_free and connection.try_send(call.data):
                call.out[connection] = call.connected_s = now_s
                return None
        hopeful = [c for c in choices if not c.refusal and call.not_before.get(c, 0) < math.inf]
        if call.out or any(connection.is_connected for connection in hopeful):
            call.connected_s = now_s
        elif not (is_starting and (hopeful or call.copy)) and not (
            call.is_patient and hopeful and now_s - call.connected_s < _ABSENT_S
        ):
            self._end(call, self._failure(call))
        return None

    def _failure(self, call: _Call) -> Answer | str:
        return self._problem(call) if call.error is None else Answer(call.error)

    @staticmethod
    def _problem(call: _Call) -> str:
        return "; ".join(connection.problem for connection in call.replicas)

    def _end(self, call: _Call, outcome: Answer | str) -> None:
        del self._calls[call.request.request_id]
        if isinstance(outcome, str):
            call.future.set_exception(ServerUnavailableError(outcome))
        else:
            call.future.set_result(outcome)

    def _finish(self) -> None:
        for call in (*self._calls.values(), *self._new):
            call.future.set_exception(ServerUnavailableError("the client was closed"))
        for connection in self._connections.values():
            connection.close()
        self._context.term()

"""The ROUTER socket and its queue of requests."""

import logging
from collections import deque
from pathlib import Path

import zmq

from sightmark_protocol import limits, wire
from sightmark_protocol.errors import ProtocolError, ServerUnavailableError, SightmarkError
from sightmark_protocol.messages import (
    ErrorCode,
    ErrorReply,
    RecognizeRequest,
    Reply,
    Request,
)
from sightmark_server.catalogue.database import Database
from sightmark_server.catalogue.reader import Reader
from sightmark_server.service.handler import Handler
from sightmark_server.service.warm_up import warm_up

_MAX_QUEUE = 32  # more wait in ZeroMQ, up to its own limit for each sender
_IDLE_WAIT_MS = 200  # a signal that lands inside ZeroMQ is only handled once the poll returns
_log = logging.getLogger(__name__)

_Envelope = list[bytes]  # the sender's routing id and, from a REQ socket, an empty part


class Server:
    """Bound and ready to answer once constructed."""

    def __init__(self, catalogue: Path, endpoint: str) -> None:
        self._database = Database(catalogue, create=False)
        self._handler = Handler(Reader(self._database))
        self._queue: deque[tuple[_Envelope, Request]] = deque()
        self._context = zmq.Context()
        self._socket = self._context.socket(zmq.ROUTER)
        self._socket.linger = 0
        self._socket.maxmsgsize = limits.MAX_MESSAGE_BYTES
        self._socket.rcvhwm = _MAX_QUEUE
        try:
            self._socket.bind(endpoint)
        except zmq.ZMQError as error:
            self.close()
            cause = zmq.strerror(error.errno or 0).lower()
            raise ServerUnavailableError(f"cannot listen on {endpoint}: {cause}") from None
        self.endpoint = self._socket.getsockopt_string(zmq.LAST_ENDPOINT)
        self.object_count = self._handler.object_count()
        warm_up()

    def run(self, stop_descriptor: int | None = None) -> None:
        """Answer requests until interrupted, or until `stop_descriptor` is readable or closed."""
        poller = zmq.Poller()
        poller.register(self._socket, zmq.POLLIN)
        if stop_descriptor is not None:
            poller.register(stop_descriptor, zmq.POLLIN)
        while stop_descriptor not in dict(poller.poll(0 if self._queue else _IDLE_WAIT_MS)):
            for _ in range(_MAX_QUEUE - len(self._queue)):
                if not self._socket.poll(0):
                    break
                *envelope, data = self._socket.recv_multipart()
                self._enqueue(envelope, data)
            if self._queue:
                envelope, request = self._queue.popleft()
                self._send(envelope, self._answer(request))

    def close(self) -> None:
        self._context.destroy()
        self._database.close()

    def _enqueue(self, envelope: _Envelope, data: bytes) -> None:
        try:
            if envelope[1:] not in ([], [b""]):
                envelope = envelope[:1]
                raise ProtocolError(ErrorCode.BAD_MESSAGE, "a message must have one part")
            request = wire.decode(data)
            if not isinstance(request, Request):
                raise ProtocolError(ErrorCode.BAD_MESSAGE, "not a request", request.request_id)
        except ProtocolError as error:
            self._send(envelope, ErrorReply(error.request_id, error.code, str(error)))
            return
        for place, (sender, older) in enumerate(self._queue):
            if sender == envelope and _is_live(older) and _is_live(request):
                self._send(
                    sender, ErrorReply(older.request_id, ErrorCode.SUPERSEDED, "a newer frame came")
                )
                self._queue[place] = envelope, request
                return
        self._queue.append((envelope, request))

    def _answer(self, request: Request) -> Reply:
        try:
            return self._handler.answer(request)
        except SightmarkError as error:
            return ErrorReply(request.request_id, ErrorCode.INTERNAL, str(error))
        except Exception:  # one request must not take the service from every other device
            _log.exception("request %d failed", request.request_id)
            return ErrorReply(request.request_id, ErrorCode.INTERNAL, "see the server's log")

    def _send(self, envelope: _Envelope, reply: Reply) -> None:
        self._socket.send_multipart([*envelope, wire.encode(reply)])


def _is_live(request: Request) -> bool:
    return isinstance(request, RecognizeRequest) and request.live

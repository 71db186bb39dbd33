"""A DEALER socket that speaks the protocol."""

import time

import zmq

from sightmark_protocol import limits, wire
from sightmark_protocol.errors import ProtocolError, ServerUnavailableError
from sightmark_protocol.messages import ErrorCode, ErrorReply, Reply, Request

_CONNECT_WAIT_MS = 3000
_REPLY_WAIT_S = 60


class Connection:
    """For one thread at a time. ZeroMQ connects and reconnects in the background."""

    def __init__(self, endpoint: str) -> None:
        self.endpoint = endpoint
        self._context = zmq.Context()
        self._socket = self._context.socket(zmq.DEALER)
        self._socket.linger = 0
        self._socket.immediate = True  # no queue of stale frames while the server is away
        self._socket.maxmsgsize = limits.MAX_MESSAGE_BYTES
        self._socket.sndhwm = 4
        try:
            self._socket.connect(endpoint)
        except zmq.ZMQError:
            self.close()
            raise ServerUnavailableError(
                f"{endpoint} is not an endpoint such as tcp://host:5577"
            ) from None

    @property
    def absence(self) -> str:
        return f"no server answers at {self.endpoint}; start one with `sightmark serve`"

    def wait_until_connected(self) -> None:
        if not self._socket.poll(_CONNECT_WAIT_MS, zmq.POLLOUT):
            raise ServerUnavailableError(self.absence)

    def try_send(self, request: Request) -> bool:
        """Never blocks. False if there is no connection, or it is backed up."""
        try:
            self._socket.send(wire.encode(request), zmq.NOBLOCK)
        except zmq.Again:
            return False
        return True

    def send(self, request: Request) -> None:
        self.wait_until_connected()
        if not self.try_send(request):
            raise ServerUnavailableError(self.absence)

    def try_receive(self, wait_ms: int = 0) -> Reply | None:
        if not self._socket.poll(wait_ms):
            return None
        try:
            reply = wire.decode(self._socket.recv_multipart()[-1])
        except ProtocolError as error:
            return ErrorReply(error.request_id, error.code, str(error))
        if not isinstance(reply, Reply):
            return ErrorReply(reply.request_id, ErrorCode.BAD_MESSAGE, "the server sent a request")
        return reply

    def receive(self, request_id: int) -> Reply:
        """Wait for one request's reply, passing over any others."""
        deadline = time.monotonic() + _REPLY_WAIT_S
        while time.monotonic() < deadline:
            reply = self.try_receive(wait_ms=250)
            if reply is None:
                self.wait_until_connected()
            elif reply.request_id == request_id:
                return reply
        raise ServerUnavailableError(f"{self.endpoint} did not answer in {_REPLY_WAIT_S} s")

    def close(self) -> None:
        self._context.destroy()

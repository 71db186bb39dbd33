"""A socket that keeps itself connected to one endpoint, and knows why when it is not."""

import time
import uuid
from collections.abc import Sequence

import zmq
from zmq.utils.monitor import parse_monitor_message

from sightmark_protocol import keys, limits
from sightmark_protocol.endpoints import check_endpoint, readable
from sightmark_protocol.errors import ServerUnavailableError
from sightmark_protocol.keys import Pairing

_RETRY_S = 0.2
_REFUSED_RETRY_S = 1.0
_PROBE_S = 2.0
_OPTIONS = (
    (zmq.LINGER, 0),
    (zmq.IPV6, True),
    (zmq.HEARTBEAT_IVL, 500),
    # Without these, TCP would wait ever longer between tries while a link is down.
    (zmq.HEARTBEAT_TIMEOUT, 2500),
    (zmq.TCP_MAXRT, 2500),  # ZeroMQ sends no heartbeat, so awaits none, while a frame is stuck
    (zmq.CONNECT_TIMEOUT, 700),
    (zmq.HANDSHAKE_IVL, 2500),
)
_REFUSALS = (
    zmq.EVENT_HANDSHAKE_FAILED_AUTH | zmq.EVENT_HANDSHAKE_FAILED_PROTOCOL
    | zmq.EVENT_HANDSHAKE_FAILED_NO_DETAIL
)  # fmt: skip
_EVENTS = zmq.EVENT_HANDSHAKE_SUCCEEDED | zmq.EVENT_DISCONNECTED | _REFUSALS


class Connection:
    """For one thread. Poll `sockets`, and call `tend` after each poll.

    ZeroMQ gives up for good after a refused key or an oversized message, and may resend what was
    queued before an outage. So after any break, the socket is made anew.
    """

    def __init__(
        self,
        context: zmq.Context[zmq.Socket[bytes]],
        endpoint: str,
        pairing: Pairing | None = None,
        kind: int = zmq.DEALER,
        options: Sequence[tuple[int, int | bytes]] = (),
    ) -> None:
        check_endpoint(endpoint)
        self.endpoint, self._context, self._kind = endpoint, context, kind
        self._options = [*_OPTIONS, (zmq.MAXMSGSIZE, limits.MAX_MESSAGE_BYTES), *options]
        self._pairing = pairing or keys.pairing_for(endpoint)
        self.is_connected = False
        self.handshakes = 0  # after each, it may be another server
        self.refusal: str | None = None  # why the other side will not have us
        self._failed_handshakes = 0
        self._reopen_s = 0.0
        self.sockets: list[zmq.Socket[bytes]] = []
        self._open()

    @property
    def problem(self) -> str:
        absence = f"no server answers at {self.endpoint}; start one with `sightmark serve`"
        return self.refusal or absence

    def try_send(self, data: bytes) -> bool:
        try:
            if self.is_connected:
                self.sockets[0].send(data, zmq.NOBLOCK, copy=False)
        except zmq.Again:
            return False
        return self.is_connected

    def try_receive(self) -> list[bytes] | None:
        return self.sockets[0].recv_multipart() if readable(self.sockets[:1], 0) else None

    def tend(self) -> bool:
        """Returns whether the connection has just broken, so that nothing sent will be answered."""
        if not self.sockets:
            if time.monotonic() >= self._reopen_s:
                self._open()
            return False
        while readable(self.sockets[1:], 0):
            message = parse_monitor_message(self.sockets[1].recv_multipart())
            event = message["event"]
            if event == zmq.EVENT_HANDSHAKE_SUCCEEDED:
                self.is_connected, self.refusal, self._failed_handshakes = True, None, 0
                self.handshakes += 1
                continue
            if event & _REFUSALS and message["value"] != zmq.EAGAIN:
                self._note_refusal(event)
            self.close()
            self._reopen_s = time.monotonic() + (_REFUSED_RETRY_S if self.refusal else _RETRY_S)
            return True
        return False

    def close(self) -> None:
        if self.sockets:
            self.sockets[0].disable_monitor()
        for socket in self.sockets:
            socket.close(0)
        self.sockets, self.is_connected = [], False

    def _note_refusal(self, event: int) -> None:
        self._failed_handshakes += 1
        if event == zmq.EVENT_HANDSHAKE_FAILED_AUTH:
            self.refusal = f"{self.endpoint} refuses this device's key; it is unknown or revoked"
        elif self._failed_handshakes < 3:  # a server that is just stopping looks the same
            return
        elif self._pairing is None:
            self.refusal = f"{self.endpoint} wants a key; pair this device with `sightmark keys`"
        else:
            self.refusal = (
                f"{self.endpoint} does not have the key that this device was paired with; "
                "check the address, or pair it again"
            )

    def _open(self) -> None:
        socket = self._context.socket(self._kind)
        for option, value in self._options:
            socket.set(option, value)
        if self._pairing is not None:
            socket.curve_serverkey = self._pairing.server_public
            socket.curve_secretkey = self._pairing.secret
            socket.curve_publickey = keys.public_of(self._pairing.secret)
        monitor = socket.get_monitor_socket(_EVENTS, f"inproc://{uuid.uuid4().hex}")
        self.sockets = [socket, monitor]
        try:
            socket.connect(self.endpoint)
        except zmq.ZMQError:
            self.close()
            raise ServerUnavailableError(
                f"{self.endpoint} is not an endpoint such as tcp://host:5577"
            ) from None


def probe(endpoint: str, pairing: Pairing) -> tuple[bool, str | None]:
    """Whether a server or a publisher takes this key now, and why not if it refuses."""
    with zmq.Context() as context:
        # Each kind of peer turns the other kind of socket away, though only after checking its key.
        tries = [Connection(context, endpoint, pairing, kind) for kind in (zmq.DEALER, zmq.SUB)]
        deadline = time.monotonic() + _PROBE_S
        while time.monotonic() < deadline and not all(each.refusal for each in tries):
            time.sleep(0.02)
            for each in tries:
                each.tend()
            if any(each.is_connected for each in tries):
                break
        is_connected = any(each.is_connected for each in tries)
        for each in tries:
            each.close()
    return is_connected, None if is_connected else tries[0].refusal

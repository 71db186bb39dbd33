"""A bound ZeroMQ socket that is safe by default: off this machine, only paired devices get in."""

import ipaddress
import logging
import os
import socket
import time
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import zmq
from zmq.utils import z85

from sightmark_protocol import cutting, limits
from sightmark_protocol.endpoints import check_endpoint, is_local
from sightmark_protocol.errors import ArgumentError, ServerUnavailableError
from sightmark_protocol.keys import Keyring, PairedDevice
from sightmark_protocol.memory import MemoryWatch

_HEARTBEAT_MS = 500
_SILENT_PEER_MS = 30_000  # long, because one large frame on a slow link is silence too
_MAX_PARTS = 8
_FLOOD_PARTS = 10_000
_LOG_EVERY_S = 10
_TEND_EVERY_S = 0.1
_log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Received:
    parts: list[bytes]  # only the first few, if there were more
    device: PairedDevice | None  # None where there are no keys


@dataclass(frozen=True)
class Access:
    """Who may connect. With neither, the endpoint must be local."""

    keyring: Keyring | None = None  # used off this machine
    always_keys: bool = False  # and on it too
    networks: Sequence[str] = ()  # for a protocol that has no keys: addresses, or ranges of them


class Listener:
    """For one thread. Call `tend`, or at least `cut_revoked`, several times a second."""

    def __init__(
        self,
        kind: int,
        endpoint: str,
        access: Access,
        max_bytes: int = limits.MAX_MESSAGE_BYTES,
        options: Sequence[tuple[int, int]] = (),
    ) -> None:
        check_endpoint(endpoint, binds=True)
        needs_guard = access.always_keys or not is_local(endpoint)
        self.keyring = access.keyring if needs_guard else None
        if needs_guard and self.keyring is None and not access.networks:
            raise ArgumentError(
                f"imagezmq has no keys, so say who may connect to {endpoint} with --allow ADDRESS"
            )
        self.endpoint = endpoint.replace("://localhost:", "://127.0.0.1:")
        self._kind, self._networks = kind, [_network(text) for text in access.networks]
        self._options = [(zmq.MAXMSGSIZE, max_bytes), *options]
        self._secret = self.keyring and self.keyring.secret()
        self._links: dict[int, tuple[str, str, Any]] = {}  # by descriptor: key, name and identity
        self._quiet_until = 0.0
        self._tended_s = 0.0
        self._memory = None if is_local(endpoint) else MemoryWatch()
        self.refusals = 0
        self._open()

    def receive(self) -> Received | None:
        """The next message, or None if there is none or it is not to be answered."""
        try:
            frames = [self.socket.recv(zmq.NOBLOCK, copy=False)]
        except zmq.Again:
            return None
        last, count = frames[0], 1
        while last.more:
            last, count = self.socket.recv(copy=False), count + 1
            if count <= _MAX_PARTS:
                frames.append(last)
            elif count > _FLOOD_PARTS:  # reading the rest would stall everyone
                self.reset()
                return None
        device = None
        if self.keyring is not None:
            try:
                key = z85.decode(str(last.get("User-Id")).encode()).hex()
                descriptor = int(last.get(zmq.SRCFD))
            except zmq.ZMQError:  # ZeroMQ's own note that a subscriber has gone
                return None
            device = self.keyring.device(key)
            self._links[descriptor] = (
                key,
                device.name if device else key[:16],
                cutting.identity(descriptor),
            )
            if device is None:
                return None
        return Received([frame.bytes for frame in frames], device)

    def send(self, parts: Sequence[bytes]) -> None:
        """What a peer is too slow for is dropped."""
        self.socket.send_multipart(parts, zmq.NOBLOCK)

    def tend(self) -> None:
        if time.monotonic() - self._tended_s > _TEND_EVERY_S:
            self._tended_s = time.monotonic()
            self.cut_revoked()
            if self._memory is not None and self._memory.is_flooded():
                self.reset()
                self._memory.start_afresh()

    def cut_revoked(self) -> None:
        """Cut the connections of devices whose keys have been revoked."""
        if self.keyring is None or not self._links:
            return
        paired = {path.stem for path in self.keyring.folder.glob("*.json")}
        names = set()
        for descriptor, (key, name, identity) in list(self._links.items()):
            if key not in paired:
                del self._links[descriptor]
                cutting.cut(descriptor, identity)
                names.add(name)
        for name in names:
            _log.info("revoked", extra={"fields": {"name": name}})

    def reset(self) -> None:
        """Drop every connection and all that they had sent. Peers connect again by themselves."""
        self.close()
        self._links.clear()
        self._open()

    def close(self, linger_ms: int = 0) -> None:
        self.socket.close(linger_ms)  # first, because without the authenticator anyone gets in
        if self._authenticator is not None:
            self._authenticator.stop()
        self._context.term()
        if self._socket_file is not None:
            self._socket_file.unlink(missing_ok=True)

    def callback(self, _: str, key: bytes) -> bool:
        """The authenticator's question, in its own thread: may this key connect?"""
        assert self.keyring is not None
        public = z85.decode(key).hex()
        if self.keyring.device(public) is not None:
            return True
        self.refusals += 1
        if time.monotonic() > self._quiet_until:
            self._quiet_until = time.monotonic() + _LOG_EVERY_S
            _log.info("key refused", extra={"fields": {"key": public[:16], "total": self.refusals}})
        return False

    def _open(self) -> None:
        self._context = zmq.Context()
        self._socket_file: Path | None = None
        self._authenticator: Any = None
        self.socket: zmq.Socket[bytes] = self._context.socket(self._kind)
        for option, value in (
            (zmq.IPV6, "[" in self.endpoint), (zmq.RCVHWM, 4), (zmq.BACKLOG, 1024),
            (zmq.HEARTBEAT_IVL, _HEARTBEAT_MS), (zmq.HEARTBEAT_TIMEOUT, _SILENT_PEER_MS),
            (zmq.TCP_MAXRT, _SILENT_PEER_MS), (zmq.HANDSHAKE_IVL, _SILENT_PEER_MS // 3),
            *self._options,
        ):  # fmt: skip
            self.socket.setsockopt(option, value)
        for network in self._networks:
            self.socket.setsockopt_string(zmq.TCP_ACCEPT_FILTER, network)
        if self._secret:
            from zmq.auth.thread import ThreadAuthenticator  # it brings asyncio, which is slow

            self._authenticator = ThreadAuthenticator(self._context)
            self._authenticator.start()
            self._authenticator.configure_curve_callback("*", self)
            self.socket.curve_secretkey, self.socket.curve_server = self._secret, True
        try:
            _refuse_if_served(self.endpoint)
            self.socket.bind(self.endpoint)
        except zmq.ZMQError as error:
            self.close()
            cause = zmq.strerror(error.errno or 0).lower()
            raise ServerUnavailableError(f"cannot listen on {self.endpoint}: {cause}") from None
        self.endpoint = self.socket.getsockopt_string(zmq.LAST_ENDPOINT)
        if self.endpoint.startswith("ipc://"):
            self._socket_file = Path(self.endpoint.removeprefix("ipc://")).absolute()


def _refuse_if_served(endpoint: str) -> None:
    """ZeroMQ would delete another server's socket file, or any file, without a word."""
    path = endpoint.removeprefix("ipc://")
    if path != endpoint and os.path.lexists(path):
        with socket.socket(socket.AF_UNIX) as probe:
            if not Path(path).is_socket() or probe.connect_ex(path) == 0:
                raise zmq.ZMQError(zmq.EADDRINUSE)


def _network(text: str) -> str:
    try:
        return str(ipaddress.ip_network(text, strict=False))
    except ValueError:
        raise ArgumentError(f"{text} is not an address or a range such as 10.0.0.0/24") from None

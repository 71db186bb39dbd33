"""Asking the shard servers for a query's neighbours. The visual words are dealt among them."""

import hashlib
import json
import time
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import zmq

from sightmark_protocol.geometry import Array
from sightmark_server.cluster import shard_messages
from sightmark_server.features.codebook import HALF_WORDS, Words

_WAIT_S = 1.5
_CONNECT_MS = 500
_REST_S = 2.0  # for one that gave no answer


class Shards:
    """For one thread. `is_partial` says that a shard's answer has been missing since `begin`."""

    def __init__(self, file: Path) -> None:
        self._file, self._text = file, ""
        self._context = zmq.Context()
        self._own_keys = zmq.curve_keypair()
        self._sockets: dict[str, zmq.Socket[bytes]] = {}  # by endpoint
        self._resting: dict[str, float] = {}
        self._owners: Array = np.zeros(HALF_WORDS, int)
        self._number = 0
        self.is_partial = False
        self._follow_the_file()

    def of(self, names: Sequence[str]) -> "_Scanner":
        return _Scanner(self, names)

    def begin(self) -> None:
        """Before each request."""
        self._follow_the_file()
        self.is_partial = False

    def count(self) -> int:
        return len(self._sockets)

    def scanned(
        self, names: Sequence[str], removed: Array, words: Words, chosen: Array, count: int
    ) -> tuple[Array, Array]:
        self._number += 1
        mark, owners = self._number.to_bytes(8), self._owners[words.numbers // HALF_WORDS]
        poller, waiting, replies = zmq.Poller(), {}, []
        for place, (endpoint, socket) in enumerate(self._sockets.items()):
            if time.monotonic() > self._resting.get(endpoint, 0) and socket.poll(0, zmq.POLLOUT):
                asked = chosen & (owners == place)
                socket.send_multipart(
                    [mark, shard_messages.request(names, removed, words, asked, count)]
                )
                poller.register(socket, zmq.POLLIN)
                waiting[socket] = endpoint
        deadline = time.monotonic() + _WAIT_S
        while waiting and (left_s := deadline - time.monotonic()) > 0:
            for socket, _ in poller.poll(round(1000 * left_s)):
                answered, reply = socket.recv_multipart()
                if answered == mark:  # else it is a late one
                    replies += [reply] if reply else []
                    del waiting[socket]
        self._resting |= dict.fromkeys(waiting.values(), time.monotonic() + _REST_S)
        self.is_partial |= len(replies) < max(len(self._sockets), 1)
        return shard_messages.merged(replies, (len(chosen), count))

    def _follow_the_file(self) -> None:
        if (text := self._file.read_text()) == self._text:
            return
        self._text, listing, old = text, json.loads(text), self._sockets
        self._sockets, self._resting = {}, {}
        for endpoint in listing["shards"].values():
            self._sockets[endpoint] = (
                old.pop(endpoint) if endpoint in old else self._opened(endpoint, listing["key"])
            )
        for socket in old.values():
            socket.close()
        if listing["shards"]:
            # Each block of words goes to the shard that draws highest for it. So when one comes or
            # goes, the others keep theirs, which they have in memory.
            draws = [
                hashlib.shake_128(n.encode()).digest(4 * HALF_WORDS) for n in listing["shards"]
            ]
            self._owners = np.array([np.frombuffer(each, "<u4") for each in draws]).argmax(axis=0)

    def _opened(self, endpoint: str, key: str) -> zmq.Socket[bytes]:
        socket = self._context.socket(zmq.DEALER)
        socket.linger, socket.immediate, socket.ipv6 = 0, True, "[" in endpoint
        socket.curve_publickey, socket.curve_secretkey = self._own_keys
        socket.curve_serverkey = key.encode()
        socket.connect(endpoint)
        socket.poll(_CONNECT_MS, zmq.POLLOUT)
        return socket


@dataclass(frozen=True)
class _Scanner:
    shards: Shards
    names: Sequence[str]

    def count(self) -> int:
        return self.shards.count()

    def scanned(
        self, removed: Array, words: Words, chosen: Array, count: int
    ) -> tuple[Array, Array]:
        return self.shards.scanned(self.names, removed, words, chosen, count)

"""A shard server: a thread in a Dask worker that scans whichever words it is asked about.

It maps the index from the shared folder, so it holds in memory only the lists of those words.
"""

import logging
import re
import threading
import time
from pathlib import Path
from typing import Any

import zmq
from distributed import WorkerPlugin

from sightmark_server.catalogue.segments import StaleIndexError, map_segment
from sightmark_server.cluster import shard_messages
from sightmark_server.index.inverted import scanned
from sightmark_server.index.segment import Segment
from sightmark_server.service.warm_up import warm_up

_MAX_REQUEST_BYTES = 64 * 2**20
_IDLE_S = 3600
_log = logging.getLogger(__name__)


class ShardServer(WorkerPlugin):  # type: ignore[misc]
    """Dask starts one on every worker, also on those that join or restart later."""

    def __init__(self, index: Path, secret: bytes) -> None:
        self._index, self._secret = index, secret
        self.endpoint: str | None = None  # once it is ready

    def setup(self, worker: Any) -> None:
        self._stop = threading.Event()
        threading.Thread(target=self._serve, args=[worker.ip], daemon=True).start()

    def teardown(self, worker: Any) -> None:
        self._stop.set()

    def _serve(self, host: str) -> None:
        warm_up()
        self._mapped: dict[str, Segment] = {}
        asked_s = 0.0
        with zmq.Context() as context, context.socket(zmq.ROUTER) as socket:
            # CURVE lets in only those who know the public key, and just the front server does.
            socket.curve_server, socket.curve_secretkey = True, self._secret
            socket.linger, socket.maxmsgsize, socket.ipv6 = 0, _MAX_REQUEST_BYTES, ":" in host
            socket.bind(f"tcp://[{host}]:*" if ":" in host else f"tcp://{host}:*")
            self.endpoint = socket.getsockopt_string(zmq.LAST_ENDPOINT)
            while not self._stop.is_set():
                if time.monotonic() - asked_s > _IDLE_S:  # its front server may have been killed
                    self._mapped = {}
                if socket.poll(200):
                    asked_s = time.monotonic()
                    *envelope, request = socket.recv_multipart()
                    socket.send_multipart([*envelope, self._answer(request)])

    def _answer(self, request: bytes) -> bytes:
        """Empty if it cannot be given."""
        try:
            names, removed, words, chosen, count = shard_messages.read_request(request)
            self._mapped = {name: self._mapped.get(name) or self._open(name) for name in names}
            found = scanned(list(self._mapped.values()), removed, words, chosen, count)
            return shard_messages.reply(*found)
        except StaleIndexError:  # merged away this moment
            return b""
        except Exception:
            _log.exception("a shard's request failed")
            return b""

    def _open(self, name: str) -> Segment:
        if not re.fullmatch(r"[0-9a-f]{32}", name):
            raise StaleIndexError
        return map_segment(self._index / name)


def endpoint_on(dask_worker: Any, name: str) -> tuple[str, str | None]:
    """The worker's name, which outlasts a restart if it was given one, and its shard's endpoint."""
    return str(dask_worker.name), getattr(dask_worker.plugins.get(name), "endpoint", None)

"""Having Dask run the shard servers, and keeping a file of where they are for our workers."""

import contextlib
import json
import logging
import tempfile
import threading
import uuid
from collections.abc import Iterator
from pathlib import Path

import zmq

from sightmark_protocol import durable
from sightmark_protocol.errors import ClusterError
from sightmark_server.cluster import connecting

_ASK_EVERY_S = 0.5
_START_S = 120  # a new worker first compiles its loops
_log = logging.getLogger(__name__)


@contextlib.contextmanager
def placed_shards(address: str, catalogue: Path) -> Iterator[Path]:
    """Returns once the present workers' shards are ready."""
    with tempfile.TemporaryDirectory(prefix="sightmark-") as private:
        keeper = _Keeper(address, catalogue.absolute(), Path(private, "shards.json"))
        try:
            keeper.start()
            yield keeper.file
        finally:
            keeper.stop()


class _Keeper:
    def __init__(self, address: str, catalogue: Path, file: Path) -> None:
        self._address, self._catalogue, self.file = address, catalogue, file
        self._public, self._secret = zmq.curve_keypair()
        self._name = f"sightmark-shard-{uuid.uuid4().hex}"
        self._listed: dict[str, str] | None = None
        self._stopping, self._ready = threading.Event(), threading.Event()
        self._failure: Exception | None = None
        self._thread = threading.Thread(target=self._run, daemon=True)

    def start(self) -> None:
        self._thread.start()
        if not self._ready.wait(_START_S):
            raise ClusterError("the shard servers did not start; see the workers' logs")
        if self._failure is not None:
            raise self._failure

    def stop(self) -> None:
        self._stopping.set()
        self._thread.join(connecting.WAIT_S)

    def _run(self) -> None:
        """While the scheduler is away, the shards that were known are still asked."""
        while not self._stopping.is_set():
            try:
                self._keep()
            except Exception as error:
                if not self._ready.is_set():
                    self._failure = error
                    return self._ready.set()
                _log.error("cluster lost", extra={"fields": {"cause": str(error)}})
                self._stopping.wait(4 * _ASK_EVERY_S)

    def _keep(self) -> None:
        with connecting.connected(self._address, self._catalogue) as client:
            from sightmark_server.cluster.shard import ShardServer, endpoint_on

            plugin = ShardServer(self._catalogue / "index", self._secret)
            client.register_plugin(plugin, name=self._name)
            while not self._stopping.is_set():
                answers = client.run(endpoint_on, name=self._name, on_error="ignore")
                ready = {name: endpoint for name, endpoint in answers.values() if endpoint}
                if ready != self._listed:
                    self._listed, listing = ready, {"key": self._public.decode(), "shards": ready}
                    durable.replace_text(self.file, json.dumps(listing))
                    _log.info("shards", extra={"fields": {"ready": len(ready)}})
                if 0 < len(ready) == len(answers):
                    self._ready.set()
                self._stopping.wait(_ASK_EVERY_S)
            client.unregister_worker_plugin(self._name)

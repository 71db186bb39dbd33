"""`parallel.mapped` on a cluster. Dask does again what a lost worker held."""

import contextlib
import uuid
from collections import deque
from collections.abc import Callable, Generator, Iterable, Iterator
from typing import Any, TypeVar

import cv2

from sightmark_protocol.errors import ClusterError
from sightmark_protocol.memory import keep_freed_memory
from sightmark_server import parallel
from sightmark_server.catalogue.database import Database
from sightmark_server.cluster import connecting

_Item = TypeVar("_Item")
_Result = TypeVar("_Result")
_BATCH = 16  # a task costs Dask about as much as a picture costs us
_AHEAD_PER_THREAD = 4


@contextlib.contextmanager
def working_on(address: str | None, database: Database) -> Iterator[None]:
    """For the block, the catalogue's bulk work runs on that cluster, if one is named."""
    with contextlib.ExitStack() as stack:
        if address is not None:
            client = stack.enter_context(connecting.connected(address, database.folder))
            stack.callback(setattr, database, "mapped", database.mapped)
            database.mapped = _Mapper(client)
        yield


class _Mapper:
    def __init__(self, client: Any) -> None:
        self._client = client

    def __call__(
        self, function: Callable[[_Item], _Result], items: Iterable[_Item]
    ) -> Generator[_Result, None, None]:
        import dask.config

        client, waiting = self._client, deque[Any]()
        ahead = _AHEAD_PER_THREAD * max(sum(client.nthreads().values()), 1)
        # As a task's result it reaches each worker once, and keeps its caches there.
        with dask.config.set({"distributed.admin.large-graph-warning-threshold": "1 GB"}):
            shared = client.submit(_Job(function).itself, key=f"sightmark-{uuid.uuid4().hex}")
        try:
            for batch in parallel.batches(items, _BATCH):
                waiting.append(client.submit(_Job.run, shared, _Batch(batch), pure=False))
                if len(waiting) > ahead:
                    yield from self._result(waiting.popleft())
            while waiting:
                yield from self._result(waiting.popleft())
        finally:
            with contextlib.suppress(Exception):  # the cluster may be what failed
                client.cancel([*waiting, shared])

    def _result(self, future: Any) -> list[Any]:
        from distributed import KilledWorker
        from distributed.client import FutureCancelledError

        while True:
            try:
                return future.result(timeout=5)
            except TimeoutError:
                if future.status == "error":  # the task's own, as from a shared folder
                    raise
                connecting.wait_for_a_worker(self._client)
            except KilledWorker:
                raise ClusterError("one batch of pictures has killed several workers") from None
            except FutureCancelledError:
                raise ClusterError("the cluster's scheduler has gone; run this again") from None


class _Batch:
    """Dask would look inside a list for tasks."""

    def __init__(self, items: list[Any]) -> None:
        self.items = items


class _Job:
    def __init__(self, function: Callable[[Any], Any]) -> None:
        self._function = function

    def __sizeof__(self) -> int:
        return 1  # else Dask keeps the batches near it, and other workers idle

    def itself(self) -> "_Job":
        return self

    def run(self, batch: _Batch) -> list[Any]:
        cv2.setNumThreads(1)
        keep_freed_memory()
        return list(map(self._function, batch.items))

"""Reaching a Dask cluster, and checking that its workers can do a catalogue's work."""

import contextlib
import tempfile
import urllib.parse
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from sightmark_protocol import __version__, extras
from sightmark_protocol.endpoints import is_loopback
from sightmark_protocol.errors import ClusterError

WAIT_S = 20


@contextlib.contextmanager
def connected(address: str, catalogue: Path) -> Iterator[Any]:
    """Dask's client. For tls://, Dask's own settings name the certificates."""
    _refuse_unsafe(address)
    distributed = extras.need("cluster", "distributed")
    try:
        client = distributed.Client(address, timeout=WAIT_S / 4, set_as_default=False)
    except (OSError, ValueError, TypeError) as error:
        raise ClusterError(f"cannot reach the Dask scheduler at {address}: {error}") from None
    with client:
        wait_for_a_worker(client)
        _check_workers(client, catalogue.absolute())
        yield client


def wait_for_a_worker(client: Any) -> None:
    try:
        client.wait_for_workers(1, timeout=WAIT_S)
    except (OSError, TimeoutError, RuntimeError):
        raise ClusterError(f"the cluster has had no worker for {WAIT_S} s") from None


def _refuse_unsafe(address: str) -> None:
    try:
        parts = urllib.parse.urlsplit(address if "://" in address else f"tcp://{address}")
        if parts.scheme not in ("tcp", "tls") or not (parts.hostname and parts.port):
            raise ValueError
    except ValueError:
        raise ClusterError(f"a cluster's address is like tls://host:8786, not {address}") from None
    if parts.scheme != "tls" and not is_loopback(parts.hostname):
        raise ClusterError("Dask runs whatever it is sent, so off loopback it must use tls://")


def _check_workers(client: Any, catalogue: Path) -> None:
    with tempfile.NamedTemporaryFile(dir=catalogue, prefix=".shared-") as probe:
        answers = client.run(_version_if_shared, probe.name, on_error="return")
    for worker, answer in answers.items():
        if isinstance(answer, OSError):  # it has just gone, and will get no work
            continue
        if answer is None:
            raise ClusterError(f"the worker {worker} does not see {catalogue}; share that folder")
        if answer != __version__:
            raise ClusterError(f"the worker {worker} needs sightmark {__version__}, not: {answer}")


def _version_if_shared(probe: str) -> str | None:
    return __version__ if Path(probe).exists() else None

"""How a server is set up."""

from dataclasses import dataclass
from pathlib import Path

from sightmark_protocol.messages import DEFAULT_ENDPOINT


@dataclass(frozen=True)
class ServerOptions:
    endpoints: tuple[str, ...] = (DEFAULT_ENDPOINT,)
    workers: int | None = None  # one for each core
    always_keys: bool = False  # even on loopback
    imagezmq: str | None = None  # an endpoint
    allowed: tuple[str, ...] = ()  # the addresses that may connect to that one
    metrics: tuple[str, int] | None = None  # a host and a port
    saved_queries: Path | None = None
    cluster: str | None = None  # a Dask scheduler, whose workers then scan the index
    private: str | None = None  # an ipc:// in a folder of our own, which asks for no key
    records_devices: bool = True

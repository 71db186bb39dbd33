"""`sightmark serve` in a process of its own, and what that uses."""

import contextlib
import os
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

import httpx

from sightmark_protocol.errors import ServerUnavailableError
from sightmark_protocol.memory import private_bytes


@dataclass(frozen=True)
class Served:
    process: subprocess.Popen[bytes]
    log: Path

    @property
    def addresses(self) -> list[str]:
        lines = (line for line in self.log.read_text().splitlines() if line.startswith("Serving"))
        return [line.split(" on ")[1].split(";")[0] for line in lines]

    @property
    def endpoint(self) -> str:
        return self.addresses[0]

    def workers(self) -> list[int]:
        pid = self.process.pid
        return list(map(int, Path(f"/proc/{pid}/task/{pid}/children").read_text().split()))

    def megabytes(self) -> float:
        """Of its own and its workers', without the index that they share."""
        return round(sum(map(private_bytes, [self.process.pid, *self.workers()])) / 1e6, 1)

    def descriptors(self) -> int:
        return sum(map(descriptor_count, [self.process.pid, *self.workers()]))


def descriptor_count(process: int | str = "self") -> int:
    return len(list(Path(f"/proc/{process}/fd").iterdir()))


def http_client(served: Served) -> httpx.Client:
    origin, _, token = served.addresses[-1].partition("/?token=")
    headers = {"Authorization": f"Bearer {token}"}
    return httpx.Client(base_url=origin, headers=headers, trust_env=False, timeout=60)


@contextlib.contextmanager
def serving(
    catalogue: os.PathLike[str],
    *options: str,
    bind: str = "tcp://127.0.0.1:*",
    prefix: Sequence[str] = (),
) -> Iterator[Served]:
    command = [*prefix, sys.executable, "-m", "sightmark", "serve", os.fspath(catalogue)]
    with (
        tempfile.NamedTemporaryFile() as log,
        subprocess.Popen([*command, "--bind", bind, *options], stderr=log) as process,
    ):
        try:
            served = Served(process, Path(log.name))
            while len(served.addresses) <= sum(
                o in ("--imagezmq", "--metrics", "--console") for o in options
            ):
                if process.poll() is not None:
                    raise ServerUnavailableError(served.log.read_text().strip())
                time.sleep(0.01)
            yield served
        finally:
            process.terminate()

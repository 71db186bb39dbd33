"""A Dask scheduler and workers on loopback, each a process of its own."""

import contextlib
import os
import signal
import subprocess
import sys
import tempfile
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

from sightmark_protocol import extras

_ONE_THREAD = {"OMP_NUM_THREADS": "1", "OPENBLAS_NUM_THREADS": "1"}


@contextlib.contextmanager
def local_cluster(workers: int, protocol: str = "tcp") -> Iterator[Any]:
    """A client of it. Nannies restart the workers."""
    distributed = extras.need("cluster", "distributed")
    with tempfile.TemporaryDirectory() as folder, contextlib.ExitStack() as stack:
        file = Path(folder, "scheduler.json")
        common = ["--host", "127.0.0.1", "--protocol", protocol, "--scheduler-file", str(file)]
        common += ["--no-dashboard", "--dashboard-address", "127.0.0.1:0"]
        stack.enter_context(_running(["scheduler", "--port", "0", *common], folder))
        for number in range(workers):
            own = ["--name", f"worker-{number}", "--nthreads", "1", "--memory-limit", "0"]
            stack.enter_context(_running(["worker", *own, *common], folder))
        client = stack.enter_context(distributed.Client(scheduler_file=file, set_as_default=False))
        client.wait_for_workers(workers, timeout=120)
        yield client


def kill_a_worker(client: Any) -> None:
    os.kill(min(client.run(os.getpid).values()), signal.SIGKILL)


@contextlib.contextmanager
def _running(arguments: Sequence[str], folder: str) -> Iterator[None]:
    with subprocess.Popen(
        [sys.executable, "-m", "dask", *arguments],
        cwd=folder,
        env={**os.environ, **_ONE_THREAD, "DASK_TEMPORARY_DIRECTORY": folder},
        stderr=subprocess.DEVNULL,
        start_new_session=True,
    ) as process:
        try:
            yield
        finally:
            os.killpg(process.pid, signal.SIGKILL)

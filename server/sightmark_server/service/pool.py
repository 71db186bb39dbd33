"""Worker processes, as the server sees them. They share the index through the page cache."""

import contextlib
import logging
import multiprocessing
import os
import subprocess
import sys
import time
from collections.abc import Sequence
from typing import Generic, TypeVar

from sightmark_protocol.errors import ServerUnavailableError

_Job = TypeVar("_Job")

# One thread answers fastest, and leaves the other cores to other workers or to tracking.
_ONE_THREAD = dict.fromkeys(
    ("OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "OPENCV_FOR_THREADS_NUM"), "1"
)
_RESTART_AFTER_FAILURE_S = 2.0
_log = logging.getLogger(__name__)


class Worker(Generic[_Job]):
    """It first sends an empty message, or why it cannot start. Then it does one job at a time."""

    def __init__(self, arguments: Sequence[str]) -> None:
        self.pipe, theirs = multiprocessing.Pipe()
        with theirs:
            self.process = subprocess.Popen(
                [sys.executable, "-P", "-m", "sightmark_server.service.worker",
                 str(theirs.fileno()), *arguments],
                stdin=subprocess.DEVNULL,
                stdout=subprocess.DEVNULL,
                pass_fds=[theirs.fileno()],
                env={**os.environ, **_ONE_THREAD},
                start_new_session=True,  # Ctrl-C is for the server, which then ends its workers
            )  # fmt: skip
        self.is_ready = False
        self.job: _Job | None = None

    def give(self, job: _Job, parts: Sequence[bytes]) -> None:
        self.job = job
        with contextlib.suppress(OSError):  # it has died, which reading from it will show
            for part in parts:
                self.pipe.send_bytes(part)

    def stop(self) -> None:
        self.pipe.close()
        self.process.kill()
        self.process.wait()


class Pool(Generic[_Job]):
    def __init__(self, size: int, arguments: Sequence[str]) -> None:
        self.size, self._arguments = size, arguments
        self.workers: list[Worker[_Job]] = []
        self.restarts = 0
        self._resting_until = 0.0

    def start(self) -> None:
        """Returns once every worker is ready."""
        self.refill()
        for worker in self.workers:
            if problem := self._greeting(worker):
                raise ServerUnavailableError(problem)

    def refill(self) -> None:
        while len(self.workers) < self.size and time.monotonic() >= self._resting_until:
            self.workers.append(Worker(self._arguments))

    def idle(self) -> Worker[_Job] | None:
        return next((w for w in self.workers if w.is_ready and w.job is None), None)

    def collect(self, worker: Worker[_Job]) -> tuple[_Job | None, list[bytes] | None]:
        """When its pipe is readable: its job, and its outcome and answer unless it has died."""
        job, worker.job = worker.job, None
        if worker.is_ready:
            with contextlib.suppress(EOFError, OSError):
                return job, [worker.pipe.recv_bytes(), worker.pipe.recv_bytes()]
            problem = "it died"
        elif problem := self._greeting(worker):
            self._resting_until = time.monotonic() + _RESTART_AFTER_FAILURE_S
        else:
            return None, None
        self.workers.remove(worker)
        worker.stop()
        self.restarts += 1
        fields = {"pid": worker.process.pid, "status": worker.process.returncode, "cause": problem}
        _log.error("worker lost", extra={"fields": fields})
        return job, None

    def close(self) -> None:
        for worker in self.workers:
            worker.stop()

    @staticmethod
    def _greeting(worker: Worker[_Job]) -> str:
        try:
            problem = os.fsdecode(worker.pipe.recv_bytes())
        except (EOFError, OSError):
            return "a worker crashed while starting"
        worker.is_ready = not problem
        return problem

"""Whose request is answered next. This opens no socket, and is told the time."""

from collections import deque
from collections.abc import Hashable
from dataclasses import dataclass, field
from typing import Generic, TypeVar

from sightmark_protocol.messages import ErrorCode

_Payload = TypeVar("_Payload")

LIVE_WAIT_S = 0.6  # by then the camera has moved on
_MAX_JOBS_PER_DEVICE = 256
_MAX_JOBS = 8192
_MAX_BYTES = 192 * 2**20
_MAX_BYTES_PER_DEVICE = _MAX_BYTES // 3
_REMEMBERED_DEVICES = 10_000


@dataclass(eq=False)
class Job(Generic[_Payload]):
    payload: _Payload
    device: Hashable  # devices take turns, however many connections each has
    connection: Hashable
    size: int
    arrived_s: float
    wait_s: float  # for which it is worth answering
    is_live: bool = False


@dataclass(frozen=True)
class Refusal(Generic[_Payload]):
    job: Job[_Payload]
    code: str
    reason: str


@dataclass
class _Line(Generic[_Payload]):
    jobs: deque[Job[_Payload]] = field(default_factory=deque)
    size: int = 0


class FairQueue(Generic[_Payload]):
    """The device that was served longest ago is next. A dropped frame costs it no turn."""

    def __init__(self) -> None:
        self._lines: dict[Hashable, _Line[_Payload]] = {}
        self._served_s: dict[Hashable, float] = {}  # the least recently heard of first
        self.count = self.size = 0

    def put(self, job: Job[_Payload]) -> list[Refusal[_Payload]]:
        refusals: list[Refusal[_Payload]] = []
        self._served_s[job.device] = self._served_s.pop(job.device, job.arrived_s)
        if len(self._served_s) > _REMEMBERED_DEVICES:
            del self._served_s[next(iter(self._served_s))]
        if job.is_live and job.device in self._lines:
            for old in list(self._lines[job.device].jobs):
                if old.is_live and old.connection == job.connection:
                    self._take(old)
                    refusals.append(Refusal(old, ErrorCode.SUPERSEDED, "a newer frame came"))
        line = self._lines.setdefault(job.device, _Line())
        line.jobs.append(job)
        line.size += job.size
        self.count, self.size = self.count + 1, self.size + job.size
        if len(line.jobs) > _MAX_JOBS_PER_DEVICE or line.size > _MAX_BYTES_PER_DEVICE:
            refusals.append(self._busy(job, "too many of this device's requests are waiting"))
        # When all is full, the device that holds the most pays for it.
        while self.size > _MAX_BYTES or self.count > _MAX_JOBS:
            by_bytes = self.size > _MAX_BYTES
            longest = max(self._lines.values(), key=lambda x: x.size if by_bytes else len(x.jobs))
            refusals.append(self._busy(longest.jobs[-1], "too many requests are waiting"))
        return refusals

    def next(self, now_s: float) -> tuple[Job[_Payload] | None, list[Refusal[_Payload]]]:
        """Also returns the requests that were passed over because they have waited too long."""
        refusals: list[Refusal[_Payload]] = []
        while self._lines:
            device = min(self._lines, key=lambda device: self._served_s.get(device, 0.0))
            job = self._lines[device].jobs[0]
            if now_s - job.arrived_s <= job.wait_s:
                self._served_s[device] = now_s
                return self._take(job), refusals
            refusals.append(self._stale(job))
        return None, refusals

    def expire(self, now_s: float) -> list[Refusal[_Payload]]:
        return [self._stale(job) for job in self._jobs() if now_s - job.arrived_s > job.wait_s]

    def refuse_all(self, reason: str) -> list[Refusal[_Payload]]:
        return [self._busy(job, reason) for job in self._jobs()]

    def _jobs(self) -> list[Job[_Payload]]:
        return [job for line in self._lines.values() for job in line.jobs]

    def _stale(self, job: Job[_Payload]) -> Refusal[_Payload]:
        return self._busy(job, "no worker came free in time")

    def _busy(self, job: Job[_Payload], reason: str) -> Refusal[_Payload]:
        return Refusal(self._take(job), ErrorCode.BUSY, f"the server is busy: {reason}")

    def _take(self, job: Job[_Payload]) -> Job[_Payload]:
        line = self._lines[job.device]
        line.jobs.remove(job)
        line.size -= job.size
        self.count, self.size = self.count - 1, self.size - job.size
        if not line.jobs:
            del self._lines[job.device]
        return job

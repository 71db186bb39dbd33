"""Recording a run. The tracking thread only hands things over; a thread of its own does the rest.

When the card falls behind, frames are left out, and a checkpoint lets a replay go on after them.
"""

import contextlib
import queue
import threading
import time
from collections.abc import Mapping
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field
from typing import Any

from sightmark_edge import saved_state
from sightmark_edge.events import SECOND, Checkpoint, DeviceState, Event, Frame, Memory
from sightmark_edge.results import FrameResult
from sightmark_edge.traces import writer
from sightmark_edge.traces.recording import MEGABYTE, Recording
from sightmark_edge.traces.stores import FileStore, FullError, RingStore
from sightmark_edge.traces.topics import Record
from sightmark_protocol.errors import SightmarkError

_CHECKPOINT_EVERY_NS = 10 * SECOND
_CHECKPOINT_SLACK_NS = 3 * SECOND  # to wait for a moment when the state is small
_FEW_FRAMES = 4
_SYNC_EVERY_S = 0.4
_MAX_BACKLOG_BYTES = 20 * 2**20
_LEAST_BACKLOG_FRAMES = 4
_BYTES_AN_EVENT = 500
_STUCK_S = 5.0


@dataclass
class _Step:
    events: list[Any] = field(default_factory=list)
    checkpoint: tuple[Memory, Any, str] | None = None
    tracked: tuple[Frame, FrameResult] | None = None
    size: int = 0


class Recorder:
    def __init__(self, recording: Recording, settings: Mapping[str, Any], is_live: bool) -> None:
        self._recording, self._is_live = recording, is_live
        header = {**writer.new_header(settings, True, recording.about), "lossy": recording.lossy}
        try:
            self._store = (RingStore if recording.ring_minutes else FileStore)(recording, header)
        except OSError as error:
            raise SightmarkError(
                f"{recording.path}: cannot record there: {error.strerror}"
            ) from None
        self._queue: queue.SimpleQueue[_Step | None] = queue.SimpleQueue()
        self._step = _Step()
        self._given_bytes = self._done_bytes = 0  # each has one writer, so they need no lock
        self._checkpoints_given = self._checkpoints_done = 0
        self._checkpoint_ns: int | None = None
        self._has_gap = self._is_closed = False
        self._left_out = 0
        self._ended: str | None = None
        self._thread = threading.Thread(target=self._run, name="sightmark recorder", daemon=True)
        self._thread.start()

    @property
    def problem(self) -> str | None:
        if self._ended is not None:
            return f"recording to {self._recording.path} stopped: {self._ended}"
        if self._left_out:
            fix = "use a faster card" + ("" if self._recording.lossy else " or --record-lossy")
            return f"the recording cannot keep up, and leaves out frames; {fix}"
        return None

    def note(self, event: Event) -> None:
        self._step.events.append(event)

    def note_gap(self) -> None:
        self._has_gap = True

    def wants_checkpoint(self, t_ns: int, kept_frames: int) -> bool:
        if self._checkpoint_ns is None:
            self._checkpoint_ns = t_ns
        if self._ended is not None:
            return False
        if self._has_gap:
            is_due = not self._is_live or self._backlog() < _MAX_BACKLOG_BYTES / 8
        elif self._store.wants_checkpoint and self._checkpoints_given == self._checkpoints_done:
            is_due = True
        else:
            slack_ns = 0 if kept_frames <= _FEW_FRAMES else _CHECKPOINT_SLACK_NS
            is_due = abs(t_ns - self._checkpoint_ns) >= _CHECKPOINT_EVERY_NS + slack_ns
        if is_due:
            self._checkpoint_ns = t_ns
        return is_due

    def note_checkpoint(self, memory: Memory, captured: Any, code: str) -> None:
        self._step.checkpoint, self._has_gap = (memory, captured, code), False

    def hand_over(self, frame: Frame | None = None, result: FrameResult | None = None) -> None:
        """All that was noted since the last time, and the frame that followed it."""
        step, self._step = self._step, _Step()
        step.size = _BYTES_AN_EVENT * len(step.events)
        if frame is not None and result is not None:
            step.tracked = frame, result
            step.size += frame.pixels.nbytes
        most = max(_MAX_BACKLOG_BYTES, _LEAST_BACKLOG_FRAMES * step.size)
        # A ring learns only from what is written that it needs a new segment.
        ahead = min(most / 4, self._recording.max_mb * MEGABYTE / 16)
        while not self._is_live and self._backlog() > ahead and self._ended is None:
            time.sleep(0.001)
        if self._ended is not None:
            return
        if self._has_gap or self._backlog() > most:
            self._has_gap, self._left_out = True, self._left_out + (frame is not None)
            step = _Step([event for event in step.events if isinstance(event, DeviceState)])
            if not step.events:
                return
        self._given_bytes += step.size
        self._checkpoints_given += step.checkpoint is not None
        self._queue.put(step)

    def close(self) -> None:
        """Waits for as long as the card takes what is left."""
        if self._is_closed:
            return
        self._is_closed = True
        self.hand_over()
        self._queue.put(None)
        done_bytes = -1
        while self._thread.is_alive() and (done_bytes != self._done_bytes or not self._is_live):
            done_bytes = self._done_bytes
            self._thread.join(_STUCK_S)
        if self._thread.is_alive():
            self._ended = "the disk does not answer"
        elif self._recording.ring_minutes and self._recording.ring_folder != self._recording.path:
            from sightmark_edge.traces.cutting import close_ring

            close_ring(self._recording.ring_folder, self._recording.path)

    def _backlog(self) -> int:
        return self._given_bytes - self._done_bytes

    def _run(self) -> None:
        try:
            with contextlib.closing(self._store), ThreadPoolExecutor(2) as pool:
                self._write_until_closed(pool)
        except (OSError, FullError) as error:
            cause = str(getattr(error, "strerror", None) or error)
            self._ended = cause[:1].lower() + cause[1:]
        except BaseException as error:
            self._ended = repr(error)
            raise

    def _write_until_closed(self, pool: ThreadPoolExecutor) -> None:
        synced_s, is_dirty, is_open = time.monotonic(), True, True
        while is_open:
            batch: list[_Step | None] = []
            with contextlib.suppress(queue.Empty):
                batch.append(self._queue.get(timeout=_SYNC_EVERY_S / 2))
                while len(batch) < 4:
                    batch.append(self._queue.get_nowait())
            steps = [step for step in batch if step is not None]
            is_open = len(steps) == len(batch)
            # A second core helps only when one has fallen behind.
            encoded = (pool.map if len(steps) > 1 else map)(self._records, steps)
            for step, records in zip(steps, encoded, strict=True):
                self._store.add(records)
                self._done_bytes += step.size
                self._checkpoints_done += step.checkpoint is not None
                is_dirty = True
            if is_dirty and time.monotonic() - synced_s > _SYNC_EVERY_S:
                synced_s, is_dirty = time.monotonic(), False
                self._store.sync()

    def _records(self, step: _Step) -> list[Record]:
        records: list[Record] = list(step.events)
        if step.checkpoint is not None:
            memory, captured, code = step.checkpoint
            records.append(Checkpoint(memory, saved_state.pack(captured), code))
        if step.tracked is not None:
            frame, result = step.tracked
            noted = {
                **result.as_json(),
                "sent_bytes": result.sent_bytes,
                "server_problem": result.server_problem,
                "imu_offset_ns": result.imu.offset_ns,
            }
            records.append(writer.stored(frame, noted, self._recording.lossy))
        return records

"""What `track` says while it runs, and at its end."""

import statistics
import sys
from collections import Counter, deque
from collections.abc import Sequence

from sightmark.cli import output
from sightmark_edge.calibration import Calibration, has_same_shape
from sightmark_edge.events import DeviceState, Event, Frame, Shed
from sightmark_edge.results import FrameResult, ImuStatus
from sightmark_edge.traces.comparing import Difference
from sightmark_protocol import geometry

_WORTH_A_SUMMARY = 10  # frames, for a run that failed


class Summary:
    def __init__(self, calibration: Calibration) -> None:
        self.frames = self._skipped = 0
        self.delays_ms: Sequence[float] = ()
        self._calibrated_size = calibration.size
        self._seen: Counter[str] = Counter()
        self._recent_ms: deque[float] = deque(maxlen=10_000)
        self._problems: dict[str, str | None] = {}
        self._imu_states: Counter[str] = Counter()
        self._imu: ImuStatus | None = None
        self._difference = Difference()

    def add(self, event: Event, result: FrameResult | None, recording_problem: str | None) -> None:
        self._tell("recording", recording_problem, "")
        if isinstance(event, DeviceState):
            self._tell(event.role, event.problem, f"the {event.role} works again")
        elif isinstance(event, Shed):
            output.complain(event)
        elif isinstance(event, Frame) and result is not None:
            self._add_frame(event, result)

    def show(self) -> None:
        if self.frames < _WORTH_A_SUMMARY and sys.exception() is not None:
            return
        median_ms = statistics.median(self._recent_ms or [0.0])
        skipped = f", and skipped {self._skipped:,}" if self._skipped else ""
        output.note(
            f"Tracked {output.counted(self.frames, 'frame')}, median {median_ms:.2f} ms{skipped}."
        )
        for title, frames in self._seen.most_common():
            output.note(f"  {title}: {output.counted(frames, 'frame')}")
        if not self._seen:
            output.note("  Nothing from the catalogue was seen.")
        if self._imu is not None and self._imu.state != "none":
            states = ", ".join(
                f"{state} {count:,}" for state, count in self._imu_states.most_common()
            )
            epoch = ", on another epoch" if self._imu.is_on_other_epoch else ""
            origin = "checked against vision" if self._imu.is_calibrated else "assumed"
            offset = f"{self._imu.offset_ns / 1e6:.1f} ms{epoch}"
            output.note(f"IMU frames: {states}. Clock offset {offset}, {origin}.")
        if delays := sorted(self.delays_ms):
            median, worst = delays[len(delays) // 2], delays[len(delays) * 99 // 100]
            output.note(
                f"Capture to overlay: median {median:.1f} ms, 99th percentile {worst:.1f} ms."
            )
        if self._difference.frames:
            output.note(str(self._difference))

    def _add_frame(self, frame: Frame, result: FrameResult) -> None:
        size, calibrated = geometry.size_of(frame.pixels), self._calibrated_size
        if not self.frames and calibrated and not has_same_shape(calibrated, size):
            output.complain(
                "the calibration is for {} x {} and the frames are {} x {}, so only its focal "
                "length is used".format(*calibrated, *size)
            )
        self.frames, self._skipped = (
            self.frames + 1,
            self._skipped + frame.skipped * (self.frames > 0),
        )
        self._imu = result.imu
        self._imu_states[result.imu.state] += 1
        self._recent_ms.append(result.track_ms)
        self._seen.update({found.title for found in result.objects if found.state != "offscreen"})
        self._tell("server", result.server_problem, "the server answers again")
        if frame.noted and "objects" in frame.noted:
            self._difference.add(frame.noted["objects"], [o.as_json() for o in result.objects])

    def _tell(self, part: str, problem: str | None, recovery: str) -> None:
        if problem != self._problems.get(part):
            self._problems[part] = problem
            output.complain(problem or recovery)

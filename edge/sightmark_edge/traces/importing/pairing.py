"""Putting a video and a separate log on one clock, by the camera's shaking."""

import contextlib
import dataclasses
import itertools
import math
from collections.abc import Callable, Iterator

from sightmark_edge.events import SECOND, Frame, ImuSample
from sightmark_edge.fusion import lining_up
from sightmark_edge.source import Events, Source, in_time_order
from sightmark_edge.traces.importing.log import Log
from sightmark_edge.tracking.apparent_turn import flows_in, of_flows

_FRAMES = 240
_LEAD_NS = SECOND  # of the log before the first frame; it settles the orientation


def with_log(open_video: Callable[[], Source], log: Log) -> Source:
    """The log is moved to the video's clock. `open_video` is called twice."""
    notes, shift_ns = list(log.notes), 0
    video = open_video()
    if log.gyro is not None:
        with contextlib.closing(video.events):
            shift_ns, note = _shift(_frames(video), video, log)
        notes.append(note)
        video = open_video()
    calibration = dataclasses.replace(
        video.calibration, readout_ns=log.readout_ns or video.calibration.readout_ns
    )
    return dataclasses.replace(
        video, events=_merged(video, log, shift_ns), calibration=calibration, lacks=log.lacks,
        notes=(*video.notes, *notes),
    )  # fmt: skip


def _shift(frames: Iterator[Frame], video: Source, log: Log) -> tuple[int, str]:
    """What to add to the log's times. If its rates are in another unit, they are converted."""
    assert log.gyro is not None
    first = next(frames)
    turns = of_flows(
        flows_in(itertools.chain([first], itertools.islice(frames, _FRAMES)), video.calibration)
    )
    begins_ns, ends_ns = int(log.gyro.t_ns[0]), int(log.gyro.t_ns[-1])
    if log.video_start_ns is not None:
        usual_ns = log.video_start_ns - first.t_ns
    else:
        usual_ns = 0 if begins_ns - SECOND <= first.t_ns <= ends_ns else begins_ns - first.t_ns
    found = lining_up.line_up(turns, log.gyro.t_ns, log.gyro.values, usual_ns)
    offset_ns = usual_ns if found is None else found.offset_ns
    start = f"{(first.t_ns + offset_ns - begins_ns) / SECOND:.3f} s into the log"
    if found is None:
        return (
            -offset_ns,
            f"The video's motion is not found in the log; it is taken to start {start}.",
        )
    note = f"By its motion, the video starts {start}."
    if not log.is_rate_unit_known and found.gain < 1 / 8:
        log.gyro, note = log.gyro.scaled(math.radians(1)), f"{note} The rates are in deg/s."
    if found.is_mirrored:
        log.gyro, note = log.gyro.scaled(-1), f"{note} The log's axes are left-handed."
        log.acceleration = log.acceleration and log.acceleration.scaled(-1)
    return -offset_ns, note


def _frames(video: Source) -> Iterator[Frame]:
    return (event for event in video.events if isinstance(event, Frame))


def _merged(video: Source, log: Log, shift_ns: int) -> Events:
    """Without what the log has long before the first frame, or after the last."""
    with contextlib.closing(video.events):
        frames, is_over = _frames(video), False
        first = next(frames)

        def all_frames() -> Iterator[Frame]:
            nonlocal is_over
            yield first
            yield from frames
            is_over = True

        readings = (
            reading
            for reading in log.readings(shift_ns)
            if not isinstance(reading, ImuSample) or reading.t_ns > first.t_ns - _LEAD_NS
        )
        yield from in_time_order(itertools.takewhile(lambda _: not is_over, readings), all_frames())

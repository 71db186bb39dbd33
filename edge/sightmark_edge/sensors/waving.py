"""The IMU's axes and clock offset against the camera, from a few seconds of waving both."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass

import numpy as np

from sightmark_edge.calibration import Calibration
from sightmark_edge.events import SECOND, Event, Frame, ImuSample, OrientationSample
from sightmark_edge.fusion import epipolar, gyro
from sightmark_edge.fusion.lining_up import line_up
from sightmark_edge.tracking.apparent_turn import flows_in, of_flows
from sightmark_protocol.errors import SourceError
from sightmark_protocol.geometry import Array

_MIN_SECOND_AXIS = 0.03
_HOW = "shake it about all three axes, pointing at something still, detailed and a few metres off"


@dataclass(frozen=True)
class Mounting:
    cam_from_imu: Array
    offset_ns: int | None  # None if the clocks have different origins, as the next run's will
    explained: float


def measure_mounting(events: Iterable[Event], calibration: Calibration, seconds: float) -> Mounting:
    samples: list[ImuSample] = []
    flows = list(flows_in(_frames(events, seconds, samples), calibration))
    turns = of_flows(flows)
    log = gyro.GyroLog()
    for sample in samples:
        if np.isfinite(sample.gyro).all() and (not log.times or sample.t_ns > log.times[-1]):
            log.add(sample.t_ns, sample.gyro)
    if not log.times:
        raise SourceError("no gyroscope samples came; `sightmark doctor` shows why")
    lined_up = line_up(turns, np.array(log.times), np.array(log.rates), 0)
    if lined_up is None:
        raise SourceError(f"the picture's motion does not match the gyro's; {_HOW}")
    if not 1 / 5 < lined_up.gain < 5:
        raise SourceError(
            f"the gyro's rates are {1 / lined_up.gain:.3g} times those seen; check its unit"
        )
    if lined_up.is_mirrored:
        raise SourceError("the gyro's axes are left-handed; one of them needs the other sign")
    if lined_up.second_axis < _MIN_SECOND_AXIS:
        raise SourceError(f"it turned about one axis only; {_HOW}")
    axes, offset_ns = lined_up.cam_from_imu, lined_up.offset_ns
    if calibration.intrinsics is not None:  # an unknown lens would mislead it far more than travel
        axes, offset_ns = epipolar.refine(flows, log, axes, offset_ns)
    return Mounting(
        axes, offset_ns if abs(offset_ns) < gyro.OTHER_EPOCH_NS else None, lined_up.explained
    )


def _frames(events: Iterable[Event], seconds: float, samples: list[ImuSample]) -> Iterator[Frame]:
    first_ns, last = None, None
    for event in events:
        if isinstance(event, Frame):
            first_ns = event.t_ns if first_ns is None else first_ns
            if event.t_ns - first_ns > seconds * SECOND:
                return
            yield event
        elif isinstance(event, ImuSample):
            samples.append(event)
        elif isinstance(event, OrientationSample):
            samples += filter(None, [gyro.rate_between(last, event)])
            last = event

"""The gyro's recent rates and their running integral, on the IMU's own clock."""

import bisect

import numpy as np

from sightmark_edge.events import MILLISECOND, SECOND, ImuSample, OrientationSample, Vector
from sightmark_edge.fusion import quaternions
from sightmark_protocol.geometry import Array

MAX_GAP_NS = 150 * MILLISECOND  # a rate is not trusted further than this from its sample
OTHER_EPOCH_NS = 2 * SECOND  # samples this far from the frames are on another clock
_SLOPE_NS = 25 * MILLISECOND  # how far past the last sample its trend is continued
_MAX_SAMPLES = 200_000


def rate_between(last: OrientationSample | None, sample: OrientationSample) -> ImuSample | None:
    """What a gyro would have read midway."""
    if last is None or not 0 < (span_ns := sample.t_ns - last.t_ns) <= MAX_GAP_NS:
        return None
    change = quaternions.product(
        quaternions.inverse(last.world_from_imu_wxyz), sample.world_from_imu_wxyz
    )
    x, y, z = (angle * SECOND / span_ns for angle in quaternions.to_turn(change))
    return ImuSample(last.t_ns + span_ns // 2, (x, y, z))


class GyroLog:
    def __init__(self) -> None:
        self.times: list[int] = []
        self.rates: list[Vector] = []
        self._angles: list[Vector] = []
        self._gaps: list[int] = []  # how many gaps lie before each sample

    def add(self, t_ns: int, rate: Vector) -> None:
        """`t_ns` must be later than the last."""
        angle, gaps = (0.0, 0.0, 0.0), 0
        if self.times:
            span_ns = t_ns - self.times[-1]
            (x, y, z), (a, b, c), half_s = self._angles[-1], self.rates[-1], span_ns / (2 * SECOND)
            angle = (
                x + (a + rate[0]) * half_s,
                y + (b + rate[1]) * half_s,
                z + (c + rate[2]) * half_s,
            )
            gaps = self._gaps[-1] + (span_ns > MAX_GAP_NS)
        self.times.append(t_ns)
        self.rates.append(rate)
        self._angles.append(angle)
        self._gaps.append(gaps)
        if len(self.times) > _MAX_SAMPLES:
            self.forget_before(self.times[_MAX_SAMPLES // 2])

    def forget_before(self, t_ns: int) -> None:
        count = bisect.bisect_left(self.times, t_ns) - 1
        if count > 100:  # in batches, as a list's front is slow to cut
            del self.times[:count], self.rates[:count], self._angles[:count], self._gaps[:count]

    def at(self, t_ns: int) -> tuple[Vector, Vector, int] | None:
        """The integral and the rate at a time, and a number that changes at every gap."""
        times = self.times
        before = bisect.bisect_right(times, t_ns) - 1
        if before < 0 or t_ns - times[before] > MAX_GAP_NS:
            return None
        span_ns = sloped_ns = t_ns - times[before]
        other = before + 1
        if other == len(times):
            other = max(bisect.bisect_right(times, times[before] - _SLOPE_NS // 3) - 1, 0)
            sloped_ns = min(span_ns, _SLOPE_NS)
        share = sloped_ns / (times[other] - times[before]) if other != before else 0.0
        span_s, extra_s = span_ns / SECOND, (span_ns - sloped_ns / 2) / SECOND
        (x, y, z), (a, b, c), (d, e, f) = (
            self._angles[before],
            self.rates[before],
            self.rates[other],
        )
        d, e, f = (d - a) * share, (e - b) * share, (f - c) * share
        angle = (
            x + a * span_s + d * extra_s,
            y + b * span_s + e * extra_s,
            z + c * span_s + f * extra_s,
        )
        return angle, (a + d, b + e, c + f), self._gaps[before]

    def integrals(self, origin_ns: int, seconds: Array, most_samples: int = 600) -> Array:
        """The integral at many times after `origin_ns`; NaN outside the samples."""
        first = max(bisect.bisect_left(self.times, origin_ns + int(seconds.min() * SECOND)) - 1, 0)
        last = bisect.bisect_left(self.times, origin_ns + int(seconds.max() * SECOND)) + 1
        rows = slice(first, last, max((last - first) // most_samples, 1))
        times = (np.array(self.times[rows]) - origin_ns) / SECOND
        axes = zip(*self._angles[rows], strict=True)
        return np.stack([np.interp(seconds, times, axis, np.nan, np.nan) for axis in axes], axis=-1)

"""Finding where in a gyro's log some frames were taken, however far apart the clocks are."""

import itertools
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from sightmark_edge.events import MILLISECOND, SECOND, Vector
from sightmark_edge.fusion.self_calibration import evening_weights, likely_mount
from sightmark_protocol.geometry import Array

Turn = tuple[int, int, Vector]  # from one frame's time to the next, as the picture suggests it

_STEP_NS = 4 * MILLISECOND
_MAX_STEPS = 2**22  # four hours and a half
_MIN_PAIRS = 20
_MIN_COVERED = 0.7
_MIN_EXPLAINED, _BY_CHANCE = 0.25, 12.0  # the best of many places explains about this / pairs
_NEAR_NS = 300 * MILLISECOND


@dataclass(frozen=True)
class LinedUp:
    offset_ns: int  # the gyro's time minus the frames'
    gain: float  # the turning seen over that logged
    is_mirrored: bool
    cam_from_imu: Array
    second_axis: float  # the turning about it, as a share of the first's energy
    explained: float


def line_up(turns: Sequence[Turn], t_ns: Array, rates: Array, usual_ns: int) -> LinedUp | None:
    """Changes of turn are compared, as in self-calibration. Near `usual_ns` wins a tie."""
    pairs = [(a, b) for a, b in itertools.pairwise(turns) if a[1] == b[0]]
    if len(pairs) < _MIN_PAIRS or len(t_ns) < _MIN_PAIRS:
        return None
    middles_ns = np.array([a[1] for a, _ in pairs])
    seen = np.array([np.subtract(b[2], a[2]) for a, b in pairs])
    felt = _changes(t_ns, rates, float(np.median([a[1] - a[0] for a, _ in pairs])))
    places = np.round((middles_ns - middles_ns.min()) / _STEP_NS).astype(int)
    if places.max() > _MAX_STEPS:
        return None
    size, lead = 1 << int(len(felt) + places.max()).bit_length(), int(places.max())

    def correlated(short: Array, long: Array) -> Array:
        """At each lag from -`lead` on."""
        spread = np.bincount(places, short, size)
        product = np.fft.rfft(spread).conj() * np.fft.rfft(long, size)
        return np.roll(np.fft.irfft(product, size), lead)[: len(felt) + lead]

    weights, there = evening_weights(seen)[:, 0] ** 2, np.ones(len(felt))
    covariances = np.array([[correlated(weights * a, b) for b in felt.T] for a in seen.T])
    felt_energy = correlated(weights, np.square(felt).sum(axis=1))
    energies = felt_energy * correlated(weights * np.square(seen).sum(axis=1), there)
    is_covered = correlated(np.ones(len(seen)), there) > min(_MIN_COVERED * len(seen), 90)
    energies = np.where(is_covered & (energies > 1e-9 * energies.max()), energies, np.inf)
    offsets_ns = int(t_ns[0]) - int(middles_ns.min()) + (np.arange(len(energies)) - lead) * _STEP_NS
    is_near = abs(offsets_ns - usual_ns) < _NEAR_NS
    # Singular values are costly, so a cheaper norm picks the lags worth them.
    rough = np.square(covariances).sum(axis=(0, 1)) / energies
    lags = np.union1d(np.argsort(rough)[-500:], np.flatnonzero(is_near))
    strengths = np.linalg.svd(covariances[..., lags].transpose(2, 0, 1), compute_uv=False)
    explained = strengths.sum(axis=1) ** 2 / energies[lags]
    best = int((explained * np.where(is_near[lags], 1.15, 1)).argmax())
    if not explained[best] > _MIN_EXPLAINED + _BY_CHANCE / len(pairs):
        return None
    lag, (most, second, least) = lags[best], strengths[best]
    before, at, after = np.pad(rough, 1)[lag : lag + 3]
    between = np.clip((after - before) / (2 * max(2 * at - before - after, 1e-12)), -0.5, 0.5)
    is_mirrored = least > 0.05 * most and np.linalg.det(covariances[..., lag]) < 0
    return LinedUp(
        int(offsets_ns[lag]) + round(between * _STEP_NS),
        float(strengths[best].sum() / felt_energy[lag]),
        bool(is_mirrored),
        likely_mount(covariances[..., lag], noise=1 - explained[best]),
        float(second / most),
        float(explained[best]),
    )


def _changes(t_ns: Array, rates: Array, period_ns: float) -> Array:
    """At every step, the turn during the next frame less that during the last."""
    times = (t_ns - t_ns[0]).astype(float)
    steps = (rates[1:] + rates[:-1]) / 2 * np.diff(times)[:, None] / SECOND
    angles = np.vstack([np.zeros(3), np.cumsum(steps, axis=0)])
    grid = np.arange(0, min(times[-1], _MAX_STEPS * _STEP_NS), _STEP_NS)
    before, at, after = (
        np.column_stack([np.interp(grid + shift, times, axis, np.nan, np.nan) for axis in angles.T])
        for shift in (-period_ns, 0, period_ns)
    )
    return np.nan_to_num(after - 2 * at + before)

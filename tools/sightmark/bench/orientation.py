"""The orientation filter beside VQF, on recordings with optical truth."""

import math
from collections.abc import Iterator
from pathlib import Path

import numpy as np

from sightmark.bench import data
from sightmark.bench.table import Row, Table
from sightmark_edge.events import SECOND, ImuSample
from sightmark_edge.fusion.orientation import OrientationFilter
from sightmark_protocol.errors import SightmarkError
from sightmark_protocol.geometry import Array


def run(folder: Path | None) -> Iterator[Table]:
    try:
        import h5py
        from vqf import VQF
    except ImportError:
        raise SightmarkError("orientation needs: pip install '.[bench]' in a checkout") from None

    errors: dict[str, dict[str, float]] = {}
    for path in data.find(folder, "traces/broad/*.hdf5"):
        with h5py.File(path) as trial:
            readings = [np.array(trial[f"imu_{name}"], float) for name in ("gyr", "acc", "mag")]
            rate, truth = (
                float(np.ravel(trial.attrs["sampling_rate"])[0]),
                np.array(trial["opt_quat"]),
            )
            scored = np.ravel(trial["movement"]).astype(bool) & np.isfinite(truth).all(axis=1)
        theirs = VQF(1 / rate).updateBatch(*readings)
        estimates = {
            "sightmark total": _ours(readings, rate),
            "VQF total": theirs["quat9D"],
            "sightmark inclination": _ours(readings[:2], rate),
            "VQF inclination": theirs["quat6D"],
        }
        errors[path.stem] = {
            name: _rms_degrees(estimate[scored], truth[scored], name.endswith("total"))
            for name, estimate in estimates.items()
        }
    errors["mean"] = {
        name: float(np.mean([row[name] for row in errors.values()])) for name in estimates
    }
    rows: list[Row] = [
        {"trial": trial, **{name: round(value, 3) for name, value in row.items()}}
        for trial, row in errors.items()
    ]
    method = "RMS degrees during movement: total with the magnetometer, inclination without it."
    yield Table("orientation", method, rows)


def _ours(readings: list[Array], rate: float) -> Array:
    fusion, estimates = OrientationFilter(), []
    for number, sample in enumerate(zip(*(values.tolist() for values in readings), strict=True)):
        fusion.add(ImuSample(round(number * SECOND / rate), *map(tuple, sample)))
        estimates.append(fusion.world_from_imu)
    return np.array(estimates)


def _rms_degrees(estimate: Array, truth: Array, is_total: bool) -> float:
    """From the w and z parts of estimate * inverse(truth)."""
    (w, x, y, z), (a, b, c, d) = estimate.T, (truth / np.linalg.norm(truth, axis=1)[:, None]).T
    real, vertical = w * a + x * b + y * c + z * d, z * a - w * d - x * c + y * b
    angles = 2 * np.arccos(np.minimum(abs(real) if is_total else np.hypot(real, vertical), 1))
    return math.degrees(np.sqrt(np.mean(angles**2)))

"""A run's figures, and its errors against the truth."""

import math
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import numpy as np

from sightmark_edge.traces import comparing
from sightmark_edge.traces.runs import Run
from sightmark_protocol.errors import SourceError

_WITHIN_PX = 5

Truth = Sequence[Mapping[str, Any]]
Figures = dict[str, float | None]


class Score:
    """Objects are scored while half of them shows."""

    def __init__(self, run: Run, truth: Truth) -> None:
        key = "t_ns" if truth and "t_ns" in truth[0] else "frame"
        by_frame = {line.get(key): line["objects"] for line in truth}
        known = [
            (s, f["objects"], by_frame[f[key]])
            for s, f in run.frames
            if f[key] in by_frame and "objects" in f
        ]
        if not known:
            raise SourceError(f"the truth has the {key} of no tracked frame of {run.name}")
        self.errors = [
            (seconds, comparing.distance_to(found, wanted))
            for seconds, found, objects in known
            for wanted in objects
            if wanted["corners"] and wanted.get("visible", 1) >= 0.5
        ]
        self.wrong = sum(
            bool({o["id"] for o in found if o["state"] != "offscreen"} - {o["id"] for o in objects})
            for _, found, objects in known
        )


def figures_of(run: Run, score: Score | None) -> Figures:
    frames = [frame for _, frame in run.frames]
    times = [frame["track_ms"] for frame in frames if "track_ms" in frame]
    labelled = [
        any(o["state"] != "offscreen" for o in f["objects"]) for f in frames if "objects" in f
    ]
    waits, steps = [ms for _, ms in run.waits_ms], run.sample_steps_ms.points[:, 1].tolist()
    has_requests = bool(waits or run.failures_s)
    figures: Figures = {
        "seconds": run.seconds,
        "frames": len(frames),
        "frames a second": (len(frames) - 1) / run.seconds if frames and run.seconds else None,
        "frames skipped": sum(frame.get("skipped", 0) for frame in frames) if frames else None,
        "frames with a label, %": _of(np.mean, labelled, 100),
        "median tracking time, ms": _of(np.median, times),
        "99th percentile of it, ms": _of(lambda each: np.quantile(each, 0.99), times),
        "replies": len(waits) if has_requests else None,
        "median wait for one, ms": _of(np.median, waits),
        "failed requests": len(run.failures_s) if has_requests else None,
        "IMU samples a second": 1000 / np.mean(steps) if steps and np.mean(steps) > 0 else None,
        "longest IMU gap, ms": _of(max, steps),
        "position fixes": run.fixes or None,
    }
    if score is not None:
        errors = [error for _, error in score.errors]
        figures[f"within {_WITHIN_PX} px of the truth, %"] = _of(
            np.mean, [e <= _WITHIN_PX for e in errors], 100
        )
        figures["median error, px"] = _of(np.median, [e for e in errors if e < math.inf])
        figures["frames with a wrong label"] = score.wrong
    return {name: value and round(float(value), 2) for name, value in figures.items()}


def _of(measure: Callable[[Any], Any], values: Sequence[float], factor: float = 1) -> float | None:
    return factor * float(measure(values)) if values else None

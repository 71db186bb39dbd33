"""Tracking, on simulated sequences and on real clips."""

import itertools
import tempfile
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field, replace
from pathlib import Path

import numpy as np

from sightmark.bench import clips, data
from sightmark.bench.clips import Clip
from sightmark.bench.machine import one_core, timed
from sightmark.bench.peers.pair_voting import PairVoting
from sightmark.bench.peers.trackers import LucasKanadeChain, OrbEachFrame
from sightmark.bench.table import Row, Table, percent
from sightmark.catalogue import Catalogue
from sightmark.embedded import endpoint_for
from sightmark.session import Session
from sightmark.simulator import export, scene
from sightmark.simulator.sequence import SequenceOptions
from sightmark_edge.events import MILLISECOND, Frame
from sightmark_edge.results import corner_distance
from sightmark_protocol import pictures
from sightmark_protocol.geometry import Array

OURS = "sightmark"
CHAIN = "Lucas-Kanade chain"
_Tracker = Callable[[Array], Array | None]
_Peers = dict[str, Callable[[Array], _Tracker]]
_PEERS: _Peers = {
    CHAIN: LucasKanadeChain,
    "ORB each frame": OrbEachFrame,
    "thesis's tracker": PairVoting,
}
_REPLY_DELAY_MS = 100
_USUAL = SequenceOptions(imu_offset_ms=12)
_WORSE_SENSORS = {
    "20 ms rolling shutter, 2 ms jitter": replace(_USUAL, readout_ms=20, stamp_jitter_ms=2),
    "15 Hz gyro": replace(_USUAL, imu_hertz=15),
    "no gyro": replace(_USUAL, imu_hertz=0),
}


@dataclass
class Run:
    errors: list[float] = field(default_factory=list)  # of scored frames; infinite if not found
    times_ms: list[float] = field(default_factory=list)
    wrong_labels: int = 0
    held: int = 0  # frames with an outline, scored or not
    too_early: int = 0  # scored frames from before any reply could have come

    def record(self, corners: Array | None, truth: Array | None, ms: float) -> None:
        self.times_ms.append(ms)
        self.held += corners is not None
        if truth is not None:
            self.errors.append(np.inf if corners is None else corner_distance(corners, truth))

    def extend(self, other: "Run") -> None:
        self.errors += other.errors
        self.times_ms += other.times_ms
        self.wrong_labels += other.wrong_labels
        self.held += other.held
        self.too_early += other.too_early


def run_ours(clip: Clip, endpoint: str) -> Run:
    run, first_ns = Run(), None
    with Session(endpoint, calibration=clip.calibration, reply_delay_ms=_REPLY_DELAY_MS) as session:
        for (_, result), truth in zip(session.run(clip.events), clip.truth, strict=True):
            first_ns = result.t_ns if first_ns is None else first_ns
            is_early = result.t_ns - first_ns < _REPLY_DELAY_MS * MILLISECOND
            run.too_early += is_early and truth is not None
            right = [found.corners for found in result.objects if found.id == clip.object_id]
            run.wrong_labels += len(result.objects) - len(right)
            run.record(np.array(right[0]) if right and right[0] else None, truth, result.track_ms)
    return run


def run_peer(clip: Clip, tracker: _Tracker) -> Run:
    run = Run()
    frames = (event for event in clip.events if isinstance(event, Frame))
    for frame, truth in zip(frames, clip.truth, strict=True):
        corners, ms = timed(lambda pixels: tracker(pictures.grey_copy(pixels)), frame.pixels)
        run.record(corners, truth, ms)
    return run


def simulated(folder: Path | None) -> Iterator[Table]:
    covers = data.covers(folder, 2 * len(clips.SCENARIOS))

    def sequences(options: SequenceOptions) -> Iterator[Clip]:
        scenarios = clips.SCENARIOS * (1 if folder is None else 2)
        for seed, (scenario, name) in enumerate(
            zip(scenarios, itertools.cycle(covers), strict=False)
        ):
            yield clips.simulated(
                scenario, name, covers[name], scenario, replace(options, seed=seed)
            )

    with tempfile.TemporaryDirectory() as scratch:
        catalogue = export.enrol(scene.gallery(covers, 0), Path(scratch))
        yield Table(
            "tracking, simulated",
            "8 s sequences at 640 x 480, with a biased gyro 12 ms off. Our replies come 100 ms "
            "late; the peers are given the picture.",
            _compare(sequences(_USUAL), catalogue, _PEERS),
        )
        chain = {CHAIN: _PEERS[CHAIN]}
        rows = [
            {**row, "clip": name}
            for name, options in _WORSE_SENSORS.items()
            for row in _compare(sequences(options), catalogue, chain)[-2:]
        ]
        yield Table(
            "tracking, worse sensors", "The same sequences, with the tracker not told.", rows
        )


def recorded(folder: Path | None) -> Iterator[Table]:
    folders = clips.recorded_folders(folder)
    with tempfile.TemporaryDirectory() as scratch:
        with Catalogue(scratch) as catalogue:
            for clip in folders:
                catalogue.add(clip / "reference.jpg", object_id=clip.name)
        rows = _compare(map(clips.recorded, folders), Path(scratch), _PEERS)
    yield Table(
        "tracking, real clips",
        "All references in one catalogue; scored against a slow SIFT fit where that is sound.",
        rows,
    )


def _compare(sequences: Iterator[Clip], catalogue: Path, peers: _Peers) -> list[Row]:
    runs: dict[str, dict[str, Run]] = {}
    totals = {method: Run() for method in (OURS, *peers)}
    # The server stands for another machine, so it starts before the trackers are pinned.
    with endpoint_for(catalogue) as endpoint, one_core():
        for clip in sequences:
            results = {OURS: run_ours(clip, endpoint)}
            results |= {name: run_peer(clip, make(clip.reference)) for name, make in peers.items()}
            for method, run in results.items():
                runs.setdefault(clip.name, {}).setdefault(method, Run()).extend(run)
                totals[method].extend(run)
    return [
        _row(name, method, run, by_method[CHAIN])
        for name, by_method in (runs | {"all": totals}).items()
        for method, run in by_method.items()
    ]


def _row(clip: str, method: str, run: Run, chain: Run) -> Row:
    errors = np.array(run.errors)
    found = errors[np.isfinite(errors)]
    return {
        "clip": clip,
        "method": method,
        "frames scored": len(errors),
        "within 5 px %": percent(int((errors < 5).sum()), len(errors)),
        "once a reply is due %": percent(int((errors < 5).sum()), len(errors) - run.too_early),
        "held %": percent(run.held, len(run.times_ms)),
        "median error px": round(float(np.median(found)), 2) if len(found) else None,
        "wrong labels": run.wrong_labels if method == OURS else None,
        "median ms": round(float(np.median(run.times_ms)), 3),
        "p99 ms": round(float(np.percentile(run.times_ms, 99)), 2),
        "speed vs chain": round(float(np.median(chain.times_ms) / np.median(run.times_ms)), 2),
    }

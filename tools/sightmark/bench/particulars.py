"""Single properties of tracking, each on a sequence made to show it."""

import contextlib
import dataclasses
import itertools
import math
import mmap
import statistics
import tempfile
from collections.abc import Iterator
from pathlib import Path

import cv2
import numpy as np

from sightmark.bench import data
from sightmark.bench.machine import one_core
from sightmark.bench.table import Row, Table
from sightmark.catalogue import Catalogue
from sightmark.embedded import endpoint_for
from sightmark.session import Session
from sightmark.simulator import export, scene
from sightmark.simulator.script import SCRIPTS, Script
from sightmark.simulator.sequence import Sequence, SequenceOptions
from sightmark_edge.core import Core
from sightmark_edge.events import SECOND, Frame, RequestFailed
from sightmark_edge.fusion import quaternions
from sightmark_edge.link.services import Services
from sightmark_edge.link.switchboard import Service
from sightmark_edge.results import FrameResult, corner_distance
from sightmark_edge.tracking.request_size import STEPS
from sightmark_protocol import geometry, pictures
from sightmark_protocol.geometry import Array

_Figure = tuple[str, float, str]  # what, its value, its unit
_FRAME_CENTRE = np.array([[319.5, 239.5]])


def run(folder: Path | None) -> Iterator[Table]:
    covers = data.covers(folder, 10)
    with tempfile.TemporaryDirectory() as scratch:
        catalogue = export.enrol(scene.gallery(covers, 0), Path(scratch))
        with endpoint_for(catalogue) as endpoint, one_core():
            trials = _Trials(covers, endpoint, Path(scratch))
            rows: list[Row] = [
                {"property": what, "value": round(value, 3), "unit": unit}
                for trial in (
                    trials.stillness, trials.lag, trials.pose, trials.late_reply, trials.away,
                    trials.upload, trials.entering, trials.solid, trials.many, trials.memory,
                )
                for what, value, unit in trial()
            ]  # fmt: skip
    method = "Simulated at 640 x 480, with a biased gyro 12 ms off. Most are the worst of 3 covers."
    yield Table("tracking, particulars", method, rows)


class _Trials:
    def __init__(self, covers: dict[str, Array], endpoint: str, scratch: Path) -> None:
        self._covers, self._endpoint, self._scratch = covers, endpoint, scratch

    def stillness(self) -> Iterator[_Figure]:
        for name, smoothing in (("jitter when still", True), ("the same, unsmoothed", False)):
            jitters = []
            for film in self._films(SCRIPTS["still"], seconds=3):
                corners = np.array(
                    [r.objects[0].corners for r in self._track(film, smoothing=smoothing)[15:]]
                )
                jitters.append(math.sqrt(corners.var(axis=0).sum(axis=1).mean()))
            yield name, max(jitters), "px RMS"

    def lag(self) -> Iterator[_Figure]:
        lags = []
        for film in self._films(SCRIPTS["calm"], seconds=4):
            smooth, raw = (
                np.array(
                    [result.objects[0].corners for result in self._track(film, smoothing=on)[5:]]
                )
                for on in (True, False)
            )
            velocity = np.gradient(raw, axis=0)
            lags.append(abs(((raw - smooth) * velocity).sum() / np.square(velocity).sum()))
        yield "lag of the smoothing", max(lags), "frames"

    def pose(self) -> Iterator[_Figure]:
        ranges, angles = [], []
        for seed, (name, picture) in enumerate(list(self._covers.items())[:3]):
            world = scene.gallery({name: picture}, seed)
            width_m = world.panels[0].world_from_object[0, 0]
            script = dataclasses.replace(SCRIPTS["tilt"], distance_m=((0, 512 * width_m / 160),))
            film = Sequence(world, script, SequenceOptions(seed, imu_offset_ms=12))
            for result in self._track(film)[3:]:
                pose = result.objects[0].pose if result.objects else None
                rotation, position = film.pose(result.frame)
                if pose is None:
                    ranges.append(math.inf)
                    angles.append(math.inf)
                    continue
                miss = np.multiply(pose.translation, width_m) + position @ rotation
                ranges.append(100 * np.linalg.norm(miss) / np.linalg.norm(position))
                turn = cv2.Rodrigues(quaternions.to_matrix(pose.rotation_wxyz) @ rotation)[0]
                angles.append(math.degrees(np.linalg.norm(turn)))
        yield (
            "pose at a quarter of the frame: position, 99th percentile",
            np.percentile(ranges, 99),
            "% of range",
        )
        yield "the same: rotation, 99th percentile", np.percentile(angles, 99), "degrees"

    def late_reply(self) -> Iterator[_Figure]:
        errors = []
        for film in self._films(SCRIPTS["tilt"]):
            results = self._track(film, frames=45, delay_ms=1000)
            errors.append(_error(film, next((r for r in results if r.objects), results[-1])))
        yield "first outline with replies 1 s late", max(errors), "px"

    def away(self) -> Iterator[_Figure]:
        script = Script(pan_degrees=((0.25, 0), (0.35, 70), (0.75, 70), (0.85, 0)))
        for name, use_imu in (
            ("frames to lock after 2 s away, no server", True),
            ("the same, no IMU", False),
        ):
            delays = []
            for film in self._films(script, seconds=5):
                results = without_server(film, self._endpoint, use_imu)
                back = next(n for n in range(100, 150) if film.truth(n)[0].visible >= 0.5)
                locked = (
                    result.frame for result in results[back:]
                    if _error(film, result) < 5 and result.objects[0].state == "visual"
                )  # fmt: skip
                delays.append(next(locked, math.inf) - back)
            yield name, max(delays), "frames"

    def upload(self) -> Iterator[_Figure]:
        shares = []
        for film in self._films(SCRIPTS["calm"]):
            frame = pictures.grey_copy(film.frame(0).pixels)
            whole = len(pictures.encode_jpeg(frame, STEPS[0][1]))
            shares.append(
                100 * statistics.mean(r.sent_bytes for r in self._track(film)[4:]) / whole
            )
        yield "upload while tracking calmly", max(shares), "% of every frame"

    def entering(self) -> Iterator[_Figure]:
        delays = []
        (first, held), *others = self._covers.items()
        for seed, (name, picture) in enumerate(others[:3]):
            appears_s = 1.5 + 0.07 * seed
            panels = (
                scene.facing_panel(first, held, (-0.15, 0, 0), 0.25),
                dataclasses.replace(
                    scene.facing_panel(name, picture, (0.2, 0, 0), 0.2), shown_s=(appears_s, 9)
                ),
            )
            film = Sequence(
                scene.Scene(scene.wall(seed), panels), Script(), SequenceOptions(seed, 3)
            )
            labelled = (
                r.frame / 30 for r in self._track(film) if name in (o.id for o in r.objects)
            )
            delays.append(next(labelled, math.inf) - appears_s)
        yield "time to label an object that enters", max(delays), "s"

    def solid(self) -> Iterator[_Figure]:
        faces = list(self._covers.values())
        errors = []
        for seed in range(3):
            world = scene.stepped_solid(
                "solid", [faces[(seed + n) % len(faces)] for n in range(3)], seed
            )
            script = Script(distance_m=((0, 0.8),), tilt_degrees=((0.05, 0), (0.4, 30), (0.9, -30)))
            film = Sequence(world, script, SequenceOptions(seed, 6, imu_offset_ms=12))
            folder = self._scratch / f"solid{seed}"
            cv2.imwrite(f"{folder}.png", film.frame(0).pixels[120:360, 120:520])
            with Catalogue(folder) as catalogue:
                catalogue.add(f"{folder}.png", kind="solid")
            middle = film.project(world.panels[-1], geometry.UNIT_SQUARE, 0)
            spot = geometry.project(
                geometry.invert(geometry.from_outline(np.asarray(middle))), _FRAME_CENTRE
            )
            for result in self._track(film, target=folder)[3:]:
                truth = film.project(world.panels[-1], spot, result.frame)
                anchor = result.objects[0].anchor if result.objects else None
                errors.append(
                    math.inf if anchor is None or truth is None else math.dist(anchor, truth[0])
                )
        yield (
            "label anchor on a solid of three planes, 99th percentile",
            np.percentile(errors, 99),
            "px",
        )

    def many(self) -> Iterator[_Figure]:
        covers = itertools.islice(itertools.cycle(self._covers.items()), 10)
        panels = tuple(
            scene.facing_panel(
                name, picture, (0.145 * (n % 5 - 2), 0.22 * (n // 5 - 0.5), 0), 0.115
            )
            for n, (name, picture) in enumerate(covers)
        )
        times = []
        for shown in (panels[2:3], panels):
            options = SequenceOptions(seconds=4, imu_offset_ms=12)
            results = self._track(
                Sequence(
                    scene.Scene(scene.wall(0), shown), Script(distance_m=((0, 0.66),)), options
                )
            )
            times.append(statistics.median(result.track_ms for result in results[30:]))
        yield "objects tracked of 10", len(results[-1].objects), ""
        yield "their time over that of one", times[1] / times[0], "x"

    def memory(self) -> Iterator[_Figure]:
        film = next(self._films(Script(), seconds=1))
        frames = [pictures.grey_copy(film.frame(number).pixels) for number in range(30)]
        sizes = []
        with Session(self._endpoint, reply_delay_ms=100) as session:
            for number, frame in zip(
                range(100_001), itertools.cycle(frames + frames[::-1]), strict=False
            ):
                t_ns = number * SECOND // 30
                session.add_imu(t_ns, (0, 0, 0), (0, -9.81, 0))
                session.track(frame, t_ns)
                if number in (10_000, 100_000):
                    sizes.append(_resident_megabytes())
        yield "memory gained from frame 10,000 to 100,000", sizes[1] - sizes[0], "MB"

    def _films(self, script: Script, seconds: float = 8) -> Iterator[Sequence]:
        for seed, (name, picture) in enumerate(list(self._covers.items())[:3]):
            options = SequenceOptions(seed, seconds, imu_offset_ms=12)
            yield Sequence(scene.gallery({name: picture}, seed), script, options)

    def _track(
        self,
        film: Sequence,
        *,
        target: Path | None = None,
        frames: int | None = None,
        delay_ms: float = 100,
        smoothing: bool = True,
    ) -> list[FrameResult]:
        source = film.source()
        events = list(source.events)
        with Session(
            target or self._endpoint,
            calibration=source.calibration,
            reply_delay_ms=delay_ms,
            smoothing=smoothing,
        ) as session:
            return [result for _, result in itertools.islice(session.run(events), frames)]


def without_server(film: Sequence, endpoint: str, use_imu: bool) -> list[FrameResult]:
    """The first request is answered, and every later one fails."""
    source = film.source()
    core, results = Core(source.calibration), []
    with contextlib.closing(Services([Service((endpoint,))])) as services:
        for event in source.events:
            if isinstance(event, Frame):
                output = core.step(Frame(event.t_ns, pictures.grey_copy(event.pixels)))
                assert output is not None
                results.append(
                    FrameResult(
                        output.frame, event.t_ns, 0, output.objects, None, output.imu, None, 0
                    )
                )
                if output.request and output.frame == 0:
                    core.step(services.recognize(output.request, 60).result().reply)
                elif output.request:
                    core.step(RequestFailed(output.request.request_id))
            elif use_imu:
                core.step(event)
    return results


def _error(film: Sequence, result: FrameResult) -> float:
    truth = film.truth(result.frame)[0].corners
    corners = result.objects[0].corners if result.objects else None
    return (
        math.inf if corners is None or truth is None else corner_distance(np.array(corners), truth)
    )


def _resident_megabytes() -> float:
    """Linux only."""
    return int(Path("/proc/self/statm").read_text().split()[1]) * mmap.PAGESIZE / 1e6

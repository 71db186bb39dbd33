"""What a detector on the edge saves in bytes, and what it finds that a whole frame hides."""

import statistics
import tempfile
import time
from collections.abc import Iterator, Sequence
from pathlib import Path

import cv2
import numpy as np

from sightmark import sample_photos
from sightmark.bench import data
from sightmark.bench.machine import timed
from sightmark.bench.table import Row, Table, percent
from sightmark.catalogue import Catalogue
from sightmark.embedded import endpoint_for
from sightmark.session import Session
from sightmark.simulator import town
from sightmark_edge.events import SECOND, Frame
from sightmark_edge.models.detector import Detector
from sightmark_edge.models.options import Gate
from sightmark_protocol import pictures
from sightmark_protocol.geometry import Array
from sightmark_protocol.memory import private_bytes

_SIZE, _FPS = (1280, 720), 30
_SCREENS, _PASSES = 16, 4  # the street's length, and how many posters hang along it
_STEP = 24  # pixels a frame


def run(_: Path | None, models: Path | None) -> Iterator[Table]:
    gate, poster = Gate(data.find(models, "faces.tflite")[0]), sample_photos.posters()["Astronaut"]
    yield Table("gate: models", "Each on a 1280 x 720 frame.", list(_costs(models)))
    street, spans = walk(poster)
    starts = range(0, street.shape[1] - _SIZE[0], _STEP)
    shown = [
        [n for n, x in enumerate(starts) if x <= left and right <= x + _SIZE[0]]
        for left, right in spans
    ]
    rows: list[Row] = []
    with tempfile.TemporaryDirectory() as folder:
        cv2.imwrite(str(file := Path(folder, "poster.png")), poster)
        with Catalogue(Path(folder, "catalogue")) as catalogue:
            catalogue.add(file, kind="flat")
        with endpoint_for(Path(folder, "catalogue")) as server:
            for name, each in {"none": None, "a face detector": gate}.items():
                frames = (
                    Frame(n * SECOND // _FPS, street[:, x : x + _SIZE[0]].copy())
                    for n, x in enumerate(starts)
                )
                rows.append({"gate": name, **_walked(server, each, frames, shown)})
    yield Table(
        "gate",
        f"A simulated walk along a street at 1280 x 720, with {_PASSES} portraits that are wholly "
        f"in view in {percent(sum(map(len, shown)), len(starts))}% of the frames. It runs live, at "
        "30 frames a second.",
        rows,
    )


def walk(poster: Array) -> tuple[Array, list[tuple[float, float]]]:
    """A street, and from where to where each poster hangs. They get smaller along it."""
    random, (width, height) = np.random.default_rng(0), _SIZE
    street, spans = town.street(random, (_SCREENS * width, height)), []
    for number, share in enumerate(np.linspace(0.6, 0.35, _PASSES)):
        left = round((number + 0.5) / _PASSES * (_SCREENS - 1) * width)
        part = street[:, left : left + width].copy()
        outline = town.hang(part, poster, (0.5, 0.5), share, random)
        street[:, left : left + width] = part
        spans.append((left + outline[:, 0].min(), left + outline[:, 0].max()))
    return street, spans


def _walked(
    server: str, gate: Gate | None, frames: Iterator[Frame], shown: Sequence[Sequence[int]]
) -> Row:
    with Session(server, gate=gate) as session:
        results, started = [], time.monotonic()
        for frame in frames:
            time.sleep(max(started + frame.t_ns / SECOND - time.monotonic(), 0))
            results.append(session.track(frame.pixels, frame.t_ns))
    keeper = session.gatekeeper
    sent = keeper.sent_bytes if keeper else sum(result.sent_bytes for result in results)
    held = [[any(o.state == "visual" for o in results[n].objects) for n in own] for own in shown]
    return {
        "KB sent": round(sent / 1000),
        "objects missed": sum(not any(own) for own in held),
        "frames held %": percent(sum(map(sum, held)), sum(map(len, held))),
        "median frame ms": round(statistics.median(result.track_ms for result in results), 3),
    }


def _costs(models: Path | None) -> Iterator[Row]:
    frame = pictures.resize(sample_photos.posters()["Astronaut"], _SIZE)
    for name in ("faces.tflite", "people.tflite", "resnet18.onnx"):
        before = private_bytes()
        detector = Detector(Gate(data.find(models, name)[0], classes=(0,)))
        yield {
            "model": name,
            "kind": detector.kind.name,
            "ms": round(statistics.median(timed(detector.boxes, frame)[1] for _ in range(20)), 1),
            "MB more, with its runtime if new": round((private_bytes() - before) / 1e6),
        }

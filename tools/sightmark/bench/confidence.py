"""Wrong labels on pictures of other things, and whether `confidence` is a probability."""

import contextlib
import itertools
import tempfile
from collections.abc import Iterator
from pathlib import Path

import cv2
import numpy as np

from sightmark.bench import data
from sightmark.bench.table import Row, Table, percent
from sightmark.catalogue import Catalogue
from sightmark_edge.events import Frame
from sightmark_edge.opening import open_source
from sightmark_protocol import pictures
from sightmark_protocol.geometry import Array
from sightmark_server.catalogue.database import Database
from sightmark_server.catalogue.reader import Reader
from sightmark_server.recognition import decision, recognizer

_CROPS_PER_PHOTO = 5
_BIN_EDGES = (0.0, 0.02, 0.1, 0.3, 0.7, 0.9, decision.ACCEPTED, 0.995, 1.0)


def run(folder: Path | None) -> Iterator[Table]:
    collection = data.recognition_collection(folder)
    judged: list[tuple[float, bool]] = []
    wrong: list[Row] = []
    with (
        tempfile.TemporaryDirectory() as scratch,
        Catalogue(scratch) as catalogue,
        contextlib.closing(Database(Path(scratch), create=False)) as database,
    ):
        data.enrol(catalogue, collection)
        reader = Reader(database)

        def confidences(grey: Array) -> dict[str, float]:
            with reader.snapshot() as snapshot:
                found = recognizer.candidates(snapshot, grey)
            return {sighting.object_id: sighting.confidence for sighting in reversed(found)}

        everything = itertools.chain(collection.queries, data.each_left_out(catalogue, collection))
        for query in everything:
            found = confidences(cv2.imread(str(query.path), cv2.IMREAD_GRAYSCALE))
            judged += [(value, data.may_show(query, label)) for label, value in found.items()]
        others = 0
        for name, grey in _other_pictures(folder):
            others += 1
            for label, value in confidences(grey).items():
                judged.append((value, False))
                if value >= decision.ACCEPTED:
                    wrong.append({"picture": name, "label": label, "confidence": round(value, 3)})
    yield Table(
        "labels on other pictures",
        f"{len(wrong)} labels on {others:,} photos, crops and video frames of nothing enrolled.",
        wrong,
    )
    yield Table(
        "calibration",
        "Every candidate judged, accepted or not: for those pictures, and for the query photos "
        "with their object enrolled and left out.",
        list(_bins(np.array(judged))),
    )


def _bins(judged: Array) -> Iterator[Row]:
    for low, high in itertools.pairwise(_BIN_EDGES):
        values, is_right = judged[(judged[:, 0] >= low) & (judged[:, 0] < high)].T
        yield {
            "confidence": f"{low} to {high}",
            "candidates": len(values),
            "mean confidence %": percent(values.sum(), len(values)),
            "right %": percent(is_right.sum(), len(values)),
        }


def _other_pictures(folder: Path | None) -> Iterator[tuple[str, Array]]:
    random = np.random.default_rng(0)
    for path in data.other_photos(folder):
        grey = cv2.imread(str(path), cv2.IMREAD_GRAYSCALE)
        yield path.name, grey
        for number in range(_CROPS_PER_PHOTO):
            size = (random.uniform(0.3, 0.8, 2) * grey.shape).astype(int)
            top, left = random.integers(grey.shape - size)
            yield (
                f"{path.name}, crop {number}",
                grey[top : top + size[0], left : left + size[1]].copy(),
            )
    for video in sorted(folder.glob("traces/*/video.mp4")) if folder else ():
        frames = (event for event in open_source(video).events if isinstance(event, Frame))
        for number, frame in enumerate(frames):
            yield f"{video.parent.name}, frame {number}", pictures.grey_copy(frame.pixels)

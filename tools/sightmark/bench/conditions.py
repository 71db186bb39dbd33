"""Recognition under hard conditions, on pictures pasted into real photos."""

import tempfile
from collections.abc import Callable, Iterator
from pathlib import Path

import cv2
import numpy as np

from sightmark.bench import data
from sightmark.bench.table import Row, Table, percent
from sightmark.catalogue import Catalogue
from sightmark.simulator import collage
from sightmark_protocol.geometry import Array
from sightmark_server.catalogue.enrolment import derive

_Random = np.random.Generator
# From a background and some pictures to a frame that shows them.
_Staging = Callable[[Array, list[Array], Array, _Random], Array]
_CENTRE = (320.0, 240.0)
_FIVE_PLACES = ((110, 120), (320, 120), (530, 120), (210, 360), (430, 360))


def _usual_width(picture: Array) -> float:
    return 260 * (picture.shape[1] / picture.shape[0]) ** 0.5


def _small(frame: Array, pictures: list[Array], _: Array, random: _Random) -> Array:
    return collage.paste(frame, pictures[0], 80, 0, random.uniform(100, [540, 380]), random)[0]


def _tilted(frame: Array, pictures: list[Array], _: Array, random: _Random) -> Array:
    return collage.paste(frame, pictures[0], _usual_width(pictures[0]), 60, _CENTRE, random)[0]


def _covered(frame: Array, pictures: list[Array], cover: Array, random: _Random) -> Array:
    frame, _ = collage.paste(frame, pictures[0], _usual_width(pictures[0]), 10, _CENTRE, random)
    angle = random.uniform(0, 2 * np.pi)
    y, x = np.indices(frame.shape)
    return np.where((x - 320) * np.cos(angle) + (y - 240) * np.sin(angle) > 0, cover, frame)


def _five(frame: Array, pictures: list[Array], _: Array, random: _Random) -> Array:
    for picture, place in zip(pictures, _FIVE_PLACES, strict=True):
        width = 180 * picture.shape[1] / max(picture.shape)
        frame, _ = collage.paste(frame, picture, width, 15, place, random)
    return frame


_CONDITIONS: dict[str, tuple[_Staging, int]] = {
    "80 px wide": (_small, 1),
    "tilted 60 degrees": (_tilted, 1),
    "half covered": (_covered, 1),
    "5 in one frame": (_five, 5),
}


def run(folder: Path | None) -> Iterator[Table]:
    collection = data.recognition_collection(folder)
    backgrounds = data.other_photos(folder)
    flat = sorted({query.object_id for query in collection.queries if not query.is_solid})
    rows: list[Row] = []
    with tempfile.TemporaryDirectory() as scratch, Catalogue(scratch) as catalogue:
        data.enrol(catalogue, collection)
        by_grade: dict[str, list[bool]] = {}
        grades = {
            name: derive(collection.references[name].read_bytes(), None).quality.recognition.grade
            for name in flat
        }
        for seed, (name, (stage, count)) in enumerate(_CONDITIONS.items()):
            random = np.random.default_rng([1, seed])
            found: dict[str, bool] = {}
            wrong = 0
            for ids in random.permutation(flat)[: len(flat) // count * count].reshape(-1, count):
                behind, cover = (
                    collage.backdrop(_grey(backgrounds[number]))
                    for number in random.integers(len(backgrounds), size=2)
                )
                pictures = [_grey(collection.references[object_id]) for object_id in ids]
                jpeg = collage.photograph(stage(behind, pictures, cover, random), random)
                labels = [seen.id for seen in catalogue.recognize(jpeg)]
                found |= {object_id: object_id in labels for object_id in ids.tolist()}
                wrong += len(set(labels) - set(ids))
            for object_id, is_found in found.items():
                by_grade.setdefault(grades[object_id], []).append(is_found)
            row: Row = {"condition": name, "found %": percent(sum(found.values()), len(found))}
            for subset in sorted({object_id.partition("-")[0] for object_id in flat}):
                part = [is_found for key, is_found in found.items() if key.startswith(subset)]
                row[f"{subset} %"] = percent(sum(part), len(part))
            rows.append({**row, "wrong labels": wrong})
    yield Table(
        "recognition, hard conditions",
        f"Each of {len(flat)} flat references, turned and dimmed, on a photo in a 640 x 480 frame, "
        "with blur, noise and JPEG loss.",
        rows,
    )
    yield Table(
        "recognition, by rating",
        "The same frames, by how `add` rated the reference for recognition.",
        [
            {"rating": grade, "frames": len(hits), "found %": percent(sum(hits), len(hits))}
            for grade, hits in by_grade.items()
        ],
    )


def _grey(path: Path) -> Array:
    return cv2.imread(str(path), cv2.IMREAD_GRAYSCALE)

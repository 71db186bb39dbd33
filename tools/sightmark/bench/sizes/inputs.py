"""Pictures that recognition and tracking were not developed on, in views made for these suites."""

from collections.abc import Iterable, Iterator, Mapping
from pathlib import Path

import cv2
import numpy as np

from sightmark import sample_photos
from sightmark.bench import data
from sightmark.simulator import scene
from sightmark.simulator.script import Script
from sightmark.simulator.sequence import Sequence, SequenceOptions
from sightmark_protocol import pictures
from sightmark_protocol.geometry import Array, Size

SEED = 1100  # no other suite or test goes this high
USUAL, LARGEST = (640, 480), (4032, 3024)
_RENDERED = (1600, 1200)


def posters(folder: Path | None, count: int) -> dict[str, Array]:
    """Photos of different UKBench things or, with no data, the few samples."""
    if folder is None:
        return sample_photos.posters()
    files = data.find(folder, "recognition/ukbench/images/*.jpg")[::4][:count]
    return {file.stem: cv2.imread(str(file)) for file in files}


def views(hung: Mapping[str, Array]) -> dict[str, Array]:
    """One of each poster, from near or far and at a slant."""
    made = {}
    for seed, (name, picture) in enumerate(hung.items(), SEED):
        random = np.random.default_rng(seed)
        script = Script(
            distance_m=((0, random.uniform(0.55, 1.7)),),
            tilt_degrees=((0, random.uniform(-45, 45)),),
            roll_degrees=((0, random.uniform(-20, 20)),),
        )
        options = SequenceOptions(seed, size=_RENDERED, noise=0)
        made[name] = Sequence(scene.gallery({name: picture}, seed), script, options).frame(0).pixels
    return made


def photographs(view: Array, sizes: Iterable[Size]) -> Iterator[bytes]:
    """A 12-megapixel JPEG with a sensor's noise, cropped to each shape and reduced."""
    noise = np.random.default_rng(SEED).integers(0, 9, (*LARGEST[::-1], 1), np.uint8)
    photo = cv2.add(pictures.resize(view, LARGEST), noise.repeat(3, axis=2))
    for size in sizes:
        height = round(LARGEST[0] * size[1] / size[0])
        top = (LARGEST[1] - height) // 2
        yield pictures.encode_jpeg(pictures.resize(photo[top : top + height], size), 92)


def named(size: Size) -> str:
    return f"{size[0]} x {size[1]}"

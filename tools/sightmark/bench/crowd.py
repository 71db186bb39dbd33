"""Distractors by the thousand: pictures composed from real photos, then synthetic feature sets."""

import contextlib
import dataclasses
import functools
import hashlib
from collections.abc import Sequence
from pathlib import Path

import cv2
import numpy as np

from sightmark_protocol import geometry, pictures
from sightmark_server import parallel
from sightmark_server.catalogue import enrolment
from sightmark_server.catalogue.capture import Capture
from sightmark_server.catalogue.change import changing
from sightmark_server.catalogue.enrolment import Derived, Prepared
from sightmark_server.catalogue.writer import Writer
from sightmark_server.features import codebook
from sightmark_server.index.entry import Entry, Postings

_SIZE = (640, 480)
_DONORS = 8
_TEMPLATE_PIXELS = 96 * 96
_BATCH = 8192


def composed(folder: Path, photos: Sequence[Path], count: int) -> list[Path]:
    """Files that each show parts of three photos, turned, scaled and perhaps mirrored."""
    folder.mkdir(parents=True, exist_ok=True)
    paths = [folder / f"composed-{number}.jpg" for number in range(count)]
    missing = [number for number, path in enumerate(paths) if not path.exists()]
    made = parallel.mapped(functools.partial(_compose, photos), missing)
    for number, jpeg in zip(missing, made, strict=True):
        (folder / "unfinished").write_bytes(jpeg)
        (folder / "unfinished").replace(paths[number])
    return paths


def _compose(photos: Sequence[Path], seed: int) -> bytes:
    random = np.random.default_rng([5, seed])
    canvas = np.empty((*_SIZE[::-1], 3), np.uint8)
    x, y = (random.uniform(0.3, 0.7, 2) * _SIZE).astype(int)
    for part in (canvas[:, :x], canvas[:y, x:], canvas[y:, x:]):
        photo = cv2.imread(str(photos[int(random.integers(len(photos)))]))
        if random.random() < 0.5:
            photo = cv2.flip(photo, 1)
        size = geometry.size_of(part)
        centre = random.uniform(0.3, 0.7, 2) * geometry.size_of(photo)
        scale = random.uniform(0.8, 1.4) * max(_SIZE) / max(photo.shape)
        part_from_photo = cv2.getRotationMatrix2D(centre, random.uniform(-30, 30), scale)
        part_from_photo[:, 2] += np.divide(size, 2) - centre
        part_from_photo[0] *= random.uniform(0.8, 1.25)
        part[:] = cv2.warpAffine(photo, part_from_photo, size, borderMode=cv2.BORDER_REFLECT)
    return pictures.encode_jpeg(canvas, 85)


class Synthesiser:
    """Feature sets with no picture behind them.

    Each has one real picture's layout. Its descriptors come from eight others, so common words
    stay common and come in bursts. One signature bit in eight is flipped, so that none is a copy.
    """

    def __init__(self, files: Sequence[Path]) -> None:
        self._real = list(parallel.mapped(_with_small_template, files))
        entries = [derived.entry for derived in self._real]
        self._counts = np.array([len(entry.postings.words) for entry in entries])
        self._starts = np.cumsum(self._counts) - self._counts
        self._words = np.concatenate([entry.postings.words for entry in entries])
        self._signatures = np.concatenate([entry.postings.signatures for entry in entries])

    def fill(self, catalogue: Path, first: int, end: int) -> None:
        """Add the sets with these numbers, each as an object, through the writer's own commits."""
        with contextlib.closing(Writer(catalogue)) as writer, writer.working() as scratch:
            for start in range(first, end, _BATCH):
                with changing(writer.database, scratch, "add") as change:
                    for number in range(start, min(start + _BATCH, end)):
                        name = f"synthetic-{number}"
                        sha256 = hashlib.sha256(name.encode()).hexdigest()
                        picture = Prepared(name, sha256, None, Capture(), self.made(number), None)
                        change.add_picture(change.describe(name, {}), picture)

    def made(self, seed: int) -> Derived:
        random = np.random.default_rng([6, seed])
        layout, *donors = random.integers(len(self._real), size=1 + _DONORS)
        real = self._real[layout]
        features = real.entry.features.copy()
        sources = np.array(donors)[random.integers(_DONORS, size=len(real.entry.postings.words))]
        rows = self._starts[sources] + (random.random(len(sources)) * self._counts[sources]).astype(
            int
        )
        codes = np.concatenate([self._real[donor].entry.features["code"] for donor in donors])
        features["code"] = codes[random.integers(len(codes), size=len(features))]
        flips = np.bitwise_and.reduce(random.integers(2**64, size=(3, len(rows)), dtype=np.uint64))
        postings = Postings(
            self._words[rows], self._signatures[rows] ^ flips & codebook.SIGNATURE_MASK
        )
        return dataclasses.replace(real, entry=Entry(postings, features, real.entry.colours))


def _with_small_template(file: Path) -> Derived:
    """Full ones would double the disk that a million sets need."""
    derived = enrolment.derive(file.read_bytes(), None)
    size = pictures.size_within(derived.size, _TEMPLATE_PIXELS)
    grey = pictures.resize(cv2.imread(str(file), cv2.IMREAD_GRAYSCALE), size)
    return dataclasses.replace(derived, template=pictures.encode_jpeg(grey, 60), size=size)

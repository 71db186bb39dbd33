"""Pictures enrolled a second, with everything included."""

import itertools
import shutil
import statistics
import tempfile
from collections.abc import Iterator
from pathlib import Path

from sightmark.bench import data
from sightmark.bench.machine import one_core, timed
from sightmark.bench.peers import retrieval
from sightmark.bench.table import Row, Table
from sightmark.catalogue import Catalogue
from sightmark_server import parallel
from sightmark_server.service.warm_up import warm_up

_ROUNDS = 3


def run(folder: Path | None) -> Iterator[Table]:
    collection = data.recognition_collection(folder)
    sets = {
        "references and distractors": [*collection.references.values(), *collection.distractors],
        "search photos": data.other_photos(folder)[::3],
    }
    warm_up()
    rows: list[Row] = []
    for name, originals in sets.items():
        with tempfile.TemporaryDirectory() as scratch:
            numbered = (Path(scratch, f"{number}.jpg") for number in itertools.count())
            files = list(map(shutil.copyfile, originals, numbered))
            with one_core():
                pairs = [(_ours_ms(files), timed(_flann, files)[1]) for _ in range(_ROUNDS)]
            ours, peer = (
                1000 * len(files) / statistics.median(ms) for ms in zip(*pairs, strict=True)
            )
            rows.append(
                {
                    "pictures": f"{len(files)} {name}",
                    "a second on one core": round(ours, 1),
                    "SIFT + FLANN": round(peer, 1),
                    "speed": round(ours / peer, 2),
                    f"on {parallel.core_count()} cores": round(
                        1000 * len(files) / _ours_ms(files), 1
                    ),
                }
            )
    yield Table(
        "enrolment",
        "From files to a closed catalogue: copies on disk, ratings, look-alikes and merges. The "
        "peer describes each file and builds its forest once, in memory.",
        rows,
    )


def _ours_ms(files: list[Path]) -> float:
    def enrol(folder: str) -> None:
        with Catalogue(folder) as catalogue:
            catalogue.add(*files)

    with tempfile.TemporaryDirectory() as folder:
        return timed(enrol, folder)[1]


def _flann(files: list[Path]) -> None:
    retrieval.flann([retrieval.describe_file(path) for path in files])

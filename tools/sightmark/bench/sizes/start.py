"""How long a new process takes to give its first answer."""

import statistics
import tempfile
from collections.abc import Callable, Iterator
from pathlib import Path

from sightmark.bench.commands import Ran, run_command, run_python
from sightmark.bench.serving import serving
from sightmark.bench.sizes import inputs
from sightmark.bench.table import Row, Table
from sightmark.simulator import export, scene

_ROUNDS = 9
_YARDSTICK = "import cv2, numba, zmq"
_IN_PYTHON = "import sys, sightmark; sightmark.Catalogue(sys.argv[1]).recognize(sys.argv[2])[0]"


def run(folder: Path | None) -> Iterator[Table]:
    hung = inputs.posters(folder, 30)
    with tempfile.TemporaryDirectory() as name:
        catalogue, photo = export.enrol(scene.gallery(hung, 0), Path(name)), Path(name, "photo.jpg")
        (view,) = inputs.views(dict([next(iter(hung.items()))])).values()
        photo.write_bytes(*inputs.photographs(view, [inputs.USUAL]))
        with serving(catalogue, "--workers", "1") as served:
            jobs: dict[str, Callable[[], Ran]] = {
                _YARDSTICK: lambda: run_python("-c", _YARDSTICK),
                "--help": lambda: run_command("--help"),
                "list": lambda: run_command("list", catalogue),
                "recognize, of a server": lambda: run_command("recognize", served.endpoint, photo),
                "recognize, of a folder": lambda: run_command("recognize", catalogue, photo),
                "Catalogue.recognize": lambda: run_python("-c", _IN_PYTHON, catalogue, photo),
                "search": lambda: run_command("search", catalogue, photo),
            }
            rounds = [[job() for job in jobs.values()] for _ in range(_ROUNDS)]
        runs = dict(zip(jobs, zip(*rounds, strict=True), strict=True))
        runs["recognize, the first time after installing"] = (
            run_command("recognize", catalogue, photo, NUMBA_CACHE_DIR=f"{name}/compiled"),
        )
    seconds = {job: statistics.median(ran.seconds for ran in each) for job, each in runs.items()}
    rows: list[Row] = [
        {
            "job": job,
            "seconds": round(seconds[job], 2),
            "over the import": round(seconds[job] / seconds[_YARDSTICK], 2),
            "peak MB": each[-1].megabytes,
        }
        for job, each in runs.items()
    ]
    yield Table("start", "Medians, taking turns on all cores; files are in the page cache.", rows)

"""Using and changing catalogues of one picture to 100,000."""

import contextlib
import itertools
import statistics
import tempfile
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path

from sightmark.bench import crowd, data
from sightmark.bench.commands import run_command
from sightmark.bench.machine import timed
from sightmark.bench.serving import Served, http_client, serving
from sightmark.bench.sizes import inputs
from sightmark.bench.table import Row, Table
from sightmark.catalogue import Catalogue
from sightmark.client import Client
from sightmark.remote import RemoteWriter
from sightmark.simulator import export, scene
from sightmark_protocol.keys import Keyring
from sightmark_server.catalogue.additions import Addition

_REAL = 1000
_ROUNDS = 7
_Steps = dict[str, Callable[[], object]]  # in an order that leaves the catalogue as it was


def run(folder: Path | None, largest: int) -> Iterator[Table]:
    hung, strangers = inputs.posters(folder, 2), iter(data.other_photos(folder)[::20])
    with tempfile.TemporaryDirectory() as name:
        scratch = Path(name)
        export.write_references(scene.gallery(hung, inputs.SEED), scratch / "posters")
        known, new = sorted((scratch / "posters").iterdir())
        photo, grown = scratch / "photo.jpg", scratch / "catalogue"
        photo.write_bytes(*inputs.photographs(inputs.views(hung)[known.stem], [inputs.USUAL]))
        sources = data.recognition_collection(folder).distractors
        composed = crowd.composed(scratch / "composed", sources, _REAL)
        rows: dict[tuple[str, str], Row] = {}
        for size in (1, _REAL, largest):
            with Catalogue(grown) as catalogue:
                catalogue.add(known, *composed[: min(size, _REAL) - 1])
                if size > _REAL:
                    crowd.Synthesiser(sources).fill(grown, _REAL, size)
                catalogue.wait_for_merges()
            for interface, job, cost in _everyday(grown, photo, new, strangers):
                row = rows.setdefault((interface, job), {"interface": interface, "job": job})
                row[f"{size:,}"] = cost
        yield Table(
            "catalogues: one picture",
            "Median milliseconds, by the pictures in the catalogue; a command's include its start, "
            f"and are followed by its peak MB. Pictures past {_REAL:,} are synthetic feature sets. "
            "Each question follows a change, and each search has a new photo. Peaks include "
            "the index, which is mapped from its files.",
            list(rows.values()),
        )
        yield Table(
            "catalogues: all pictures",
            "Commands on all cores: seconds, and peak MB. The pictures are composed from photos.",
            _upkeep(composed, scratch),
        )


def _everyday(
    folder: Path, photo: Path, new: Path, strangers: Iterator[Path]
) -> Iterator[tuple[str, str, float | str]]:
    with (
        serving(folder, "--workers", "1", "--console", "0", "--always-keys") as served,
        contextlib.ExitStack() as stack,
    ):
        interfaces = {
            "Python": _in_python(stack.enter_context(Catalogue(folder)), photo, new, strangers),
            "ZeroMQ": _over_zeromq(folder, served, photo, new, stack),
            "HTTP": _over_http(served, photo, new, stack),
        }
        for interface, steps in interfaces.items():
            rounds = [[timed(step)[1] for step in steps.values()] for _ in range(_ROUNDS)]
            for job, times in zip(steps, zip(*rounds, strict=True), strict=True):
                yield interface, job, round(statistics.median(times), 1)
    commands = {
        "add": (new,),
        "edit": (new.stem, "--title", "Edited"),
        "recognize": (photo,),
        "search": (next(strangers),),
        "list": ("--json",),
        "remove": (new.stem,),
    }
    for job, arguments in commands.items():
        ran = run_command(job, folder, *arguments)
        yield "command", job, f"{1000 * ran.seconds:.0f}; {ran.megabytes}"


def _in_python(catalogue: Catalogue, photo: Path, new: Path, strangers: Iterator[Path]) -> _Steps:
    titles = map(str, itertools.count())
    return {
        "add": lambda: catalogue.add(new),
        "edit": lambda: catalogue.edit(new.stem, title=next(titles)),
        "recognize": lambda: catalogue.recognize(photo)[0],
        "search": lambda: catalogue.search(next(strangers)),
        "list": catalogue.objects,
        "remove": lambda: catalogue.remove(new.stem),
    }


def _over_zeromq(
    folder: Path, served: Served, photo: Path, new: Path, stack: contextlib.ExitStack
) -> _Steps:
    key = Keyring(folder).add(served.endpoint.rpartition(":")[2], "admin").code
    client = stack.enter_context(Client(served.endpoint, key=key))
    writer = stack.enter_context(contextlib.closing(RemoteWriter(served.endpoint, key)))
    return {
        "add": lambda: list(writer.add([Addition(new, None, {})])),
        "recognize": lambda: client.recognize(photo)[0],
        "details": lambda: client.details(new.stem),
        "remove": lambda: writer.remove([new.stem]),
    }


def _over_http(served: Served, photo: Path, new: Path, stack: contextlib.ExitStack) -> _Steps:
    web, own = stack.enter_context(http_client(served)), "/api/object?id=new"
    requests = {
        "add": web.build_request("POST", "/api/objects?id=new", content=new.read_bytes()),
        "edit": web.build_request("PATCH", own, json={"title": "Zebra"}),
        "recognize": web.build_request("POST", "/api/recognize", content=photo.read_bytes()),
        "list a page": web.build_request("GET", "/api/objects"),
        "find by title": web.build_request("GET", "/api/objects?search=zebra"),
        "remove": web.build_request("DELETE", own),
    }
    return {job: lambda r=r: web.send(r).raise_for_status() for job, r in requests.items()}  # type: ignore[misc]


def _upkeep(composed: Sequence[Path], scratch: Path) -> list[Row]:
    rows: dict[str, Row] = {}
    for size in (_REAL // 10, _REAL):
        (own := scratch / f"upkeep-{size}").mkdir()
        folder, backup, manifest = own / "catalogue", own / "backup.zip", own / "manifest.csv"
        manifest.write_text("image,title\n" + "".join(f"{p},Retitled\n" for p in composed[:size]))
        commands = {
            "add": (folder, *composed[:size]),
            "sync": (folder, manifest),
            "check": (folder,),
            "backup": (folder, backup),
            "restore": (backup, own / "restored"),
            "export": (folder, "--geojson", own / "objects.json"),
            "search": (folder, composed[0]),
        }
        for job, arguments in commands.items():
            ran = run_command(job, *arguments)
            row = rows.setdefault(job, {"command": "the first search" if job == "search" else job})
            row[f"{size:,}"] = f"{ran.seconds:.2f}; {ran.megabytes}"
    return list(rows.values())

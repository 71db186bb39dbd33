"""Recognising, searching with and adding photos, from 320 x 240 to 12 megapixels."""

import contextlib
import json
import statistics
import tempfile
from collections.abc import Callable, Iterator, Mapping
from pathlib import Path

import cv2
import numpy as np
import zmq

from sightmark.bench.commands import run_command
from sightmark.bench.machine import one_core, timed
from sightmark.bench.peers import retrieval, sift
from sightmark.bench.serving import Served, http_client, serving
from sightmark.bench.sizes import inputs
from sightmark.bench.table import Row, Table
from sightmark.catalogue import Catalogue
from sightmark.client import Client
from sightmark.simulator import export, scene
from sightmark_protocol import geometry, picture_files, pictures
from sightmark_protocol.geometry import Array, Size

_SIZES = (inputs.USUAL, (320, 240), (1920, 1080), (3840, 2160), inputs.LARGEST)
_REDUCED = {
    8: cv2.IMREAD_REDUCED_GRAYSCALE_8,
    4: cv2.IMREAD_REDUCED_GRAYSCALE_4,
    2: cv2.IMREAD_REDUCED_GRAYSCALE_2,
}
_SERVER = ("--workers", "1", "--imagezmq", "tcp://127.0.0.1:*", "--console", "0")
_PEER = "SIFT + FLANN"
_ROUNDS = 3
_Way = Callable[[Path], list[str]]  # gives the ids found


def run(folder: Path | None) -> Iterator[Table]:
    hung = inputs.posters(folder, 30)
    views = inputs.views(hung)
    with tempfile.TemporaryDirectory() as name, contextlib.ExitStack() as stack:
        scratch = Path(name)
        files = _photographed(views, scratch)
        stack.enter_context(one_core())
        enrolled = export.enrol(scene.gallery(hung, inputs.SEED), scratch)
        served = stack.enter_context(serving(enrolled, *_SERVER))
        catalogue = stack.enter_context(Catalogue(enrolled))
        ways = _ways(catalogue, served, stack) | {_PEER: _peer(hung)}
        yield Table(
            "photos: recognize",
            f"{len(views)} simulated JPEGs at each size, with all processes on one core. Median "
            "milliseconds from the file to the answer; for the command, without its start. "
            "Decoding is libjpeg's least that gives 640 x 480 or more, which the peer gets too.",
            list(_recognizing(files, ways, enrolled)),
        )
        yield Table(
            "photos: search and add",
            "The same photos; milliseconds for each.",
            [_others(size, files[size], catalogue, served) for size in sorted(files)],
        )


def _photographed(views: Mapping[str, Array], scratch: Path) -> dict[Size, list[Path]]:
    files: dict[Size, list[Path]] = {size: [] for size in _SIZES}
    for name, view in views.items():
        for size, jpeg in zip(_SIZES, inputs.photographs(view, _SIZES), strict=True):
            files[size].append(scratch / inputs.named(size) / f"{name}.jpg")
            files[size][-1].parent.mkdir(exist_ok=True)
            files[size][-1].write_bytes(jpeg)
    return files


def _ways(catalogue: Catalogue, served: Served, stack: contextlib.ExitStack) -> dict[str, _Way]:
    client = stack.enter_context(Client(served.endpoint))
    web = stack.enter_context(http_client(served))
    sender = stack.enter_context(stack.enter_context(zmq.Context()).socket(zmq.REQ))
    sender.connect(served.addresses[1])

    def over_http(file: Path) -> list[str]:
        answer = web.post("/api/recognize", content=file.read_bytes()).raise_for_status()
        return [each["id"] for each in answer.json()["objects"]]

    def over_imagezmq(file: Path) -> list[str]:
        sender.send_multipart([b'{"msg": "bench"}', file.read_bytes()])
        return [each["id"] for each in json.loads(sender.recv())["objects"]]

    return {
        "Python": lambda file: [each.id for each in catalogue.recognize(file)],
        "ZeroMQ": lambda file: [each.id for each in client.recognize(file)],
        "imagezmq": over_imagezmq,
        "HTTP": over_http,
    }


def _peer(hung: Mapping[str, Array]) -> _Way:
    references = [sift.root_sift(pictures.grey_copy(picture)) for picture in hung.values()]
    rank, names = retrieval.flann(references), list(hung)

    def recognize(file: Path) -> list[str]:
        grey = _decoded(file)
        size = pictures.size_within(geometry.size_of(grey), inputs.USUAL[0] * inputs.USUAL[1])
        best = retrieval.recognize(sift.root_sift(pictures.resize(grey, size)), rank, references)
        return [] if best is None else [names[best]]

    return recognize


def _decoded(file: Path) -> Array:
    data = file.read_bytes()
    width, height = picture_files.stored_size(data)
    enough = (
        flag for by, flag in _REDUCED.items() if width * height / by**2 >= np.prod(inputs.USUAL)
    )
    return cv2.imdecode(np.frombuffer(data, np.uint8), next(enough, cv2.IMREAD_GRAYSCALE))


def _recognizing(
    files: Mapping[Size, list[Path]], ways: Mapping[str, _Way], enrolled: Path
) -> Iterator[Row]:
    times: dict[tuple[Size, str], list[float]] = {}
    right: dict[tuple[Size, str], set[Path]] = {}
    # Sizes take turns, so that a change in the machine's speed falls on all alike.
    for same_view in [*zip(*files.values(), strict=True)] * _ROUNDS:
        for size, file in zip(files, same_view, strict=True):
            times.setdefault((size, "decoding"), []).append(timed(_decoded, file)[1])
            for name, way in ways.items():
                ids, ms = timed(way, file)
                times.setdefault((size, name), []).append(ms)
                right.setdefault((size, name), set()).update([file] * (ids == [file.stem]))
    ms_of = {key: statistics.median(values) for key, values in times.items()}
    for size in sorted(files):
        ran = run_command("recognize", enrolled, *files[size], "--json")
        row: Row = {"size": inputs.named(size), "decoding": round(ms_of[size, "decoding"], 1)}
        row |= {name: round(ms_of[size, name], 1) for name in ways}
        row["command"] = round(statistics.median(line["ms"] for line in ran.lines()), 1)
        row["its peak MB"] = ran.megabytes
        row["speed over the peer"] = round(ms_of[size, _PEER] / ms_of[size, "ZeroMQ"], 1)
        row["right, ours; the peer's"] = f"{len(right[size, 'ZeroMQ'])}; {len(right[size, _PEER])}"
        for name in ("Python", "ZeroMQ"):
            beyond = np.subtract(times[size, name], times[size, "decoding"])
            ratio = float(np.median(beyond / times[inputs.USUAL, name]))
            row[f"past decoding, over 640 px: {name}"] = round(ratio, 2)
        yield row


def _others(size: Size, files: list[Path], catalogue: Catalogue, served: Served) -> Row:
    catalogue.prepare_search()
    search_ms = statistics.median(timed(catalogue.search, file)[1] for file in files)
    searched = run_command("search", catalogue.__fspath__(), *files, "--json")
    with tempfile.TemporaryDirectory() as name:
        with Catalogue(Path(name, "first")) as own:
            add_ms = timed(own.add, *files)[1] / len(files)
        added = run_command("add", Path(name, "second"), *files)
    http_ms = []
    with http_client(served) as web:
        for file in files:
            request = web.build_request("POST", "/api/objects?id=new", content=file.read_bytes())
            answer, ms = timed(web.send, request)
            answer.raise_for_status()
            http_ms.append(ms)
            catalogue.remove("new")
    return {
        "size": inputs.named(size),
        "search: Python": round(search_ms, 1),
        "search: command": round(statistics.median(line["ms"] for line in searched.lines()), 1),
        "add: Python": round(add_ms, 1),
        "add: command, with its start": round(1000 * added.seconds / len(files), 1),
        "add: HTTP": round(statistics.median(http_ms), 1),
        "the commands' peak MB": max(searched.megabytes, added.megabytes),
    }

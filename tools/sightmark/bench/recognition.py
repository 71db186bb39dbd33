"""Recognition of single photos: right answers, wrong labels and time."""

import importlib.util
import statistics
import tempfile
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from pathlib import Path

from sightmark.bench import data
from sightmark.bench.data import Collection, Query
from sightmark.bench.machine import one_core, timed
from sightmark.bench.peers import retrieval
from sightmark.bench.table import Row, Table, percent
from sightmark.catalogue import Catalogue
from sightmark.client import Client

OURS = "sightmark"
FLANN = "SIFT + FLANN"

# From a photo, and an object to treat as not enrolled, to the ids found.
_Method = Callable[[Path, str | None], list[str]]


@dataclass
class _Answers:
    enrolled: list[tuple[Query, list[str], float]] = field(default_factory=list)
    left_out: list[tuple[Query, list[str], float]] = field(default_factory=list)


def run(folder: Path | None) -> Iterator[Table]:
    with tempfile.TemporaryDirectory() as scratch, one_core():
        if folder is None:
            collection = data.simulated_collection(Path(scratch, "pictures"))
        else:
            collection = data.recognition_collection(folder)
        with Catalogue(Path(scratch, "catalogue")) as catalogue:
            data.enrol(catalogue, collection)
            with Client(catalogue) as client:
                methods = {OURS: _through(client), **_peers(collection)}
                answers = _ask(methods, collection, catalogue)
                for object_id, reference in collection.references.items():
                    catalogue.remove(object_id)
                    catalogue.add(reference, object_id=object_id, kind=data.kind_of(object_id))
                stated = _ask({OURS: methods[OURS]}, collection, catalogue, keep_kinds=True)
                answers[f"{OURS}, kinds stated"] = stated[OURS]
    pictures = len(collection.references) + len(collection.distractors)
    yield Table(
        "recognition",
        f"{len(collection.queries)} photos against {pictures} pictures, then each again with its "
        "own object left out. Times include reading the file and, for us, ZeroMQ.",
        [_row(name, given, answers[FLANN]) for name, given in answers.items()],
    )
    ids = list(collection.references)
    yield Table(
        "recognition, by halves",
        "Our right answers on alternate objects, with no kind stated.",
        [
            {
                "objects": name,
                **_right([a for a in answers[OURS].enrolled if a[0].object_id in half]),
            }
            for name, half in (("first, third, ...", ids[0::2]), ("second, fourth, ...", ids[1::2]))
        ],
    )
    yield Table(
        "recognition, our wrong labels",
        "Each label that the data's truth does not allow.",
        [{"photo": query.path.name, "shows": query.object_id, "label": label}
         for query, label in dict.fromkeys(_wrong(answers[OURS]) + _wrong(stated[OURS]))],
    )  # fmt: skip


def _through(client: Client) -> _Method:
    return lambda path, _: [found.id for found in client.recognize(path)]


def _peers(collection: Collection) -> dict[str, _Method]:
    pictures = collection.references | {path.stem: path for path in collection.distractors}
    ids = list(pictures)
    described = [retrieval.describe_file(path) for path in pictures.values()]

    def method(rank: retrieval.Ranker) -> _Method:
        def recognize(path: Path, left_out: str | None) -> list[str]:
            skipped = ids.index(left_out) if left_out else -1
            best = retrieval.recognize(retrieval.describe_file(path), rank, described, skipped)
            return [] if best is None else [ids[best]]

        return recognize

    peers = {FLANN: method(retrieval.flann(described))}
    if importlib.util.find_spec("asmk"):
        peers["ASMK"] = method(retrieval.asmk(described))
    return peers


def _ask(
    methods: dict[str, _Method],
    collection: Collection,
    catalogue: Catalogue,
    keep_kinds: bool = False,
) -> dict[str, _Answers]:
    """Methods take turns on each photo, so that the machine's moods hit them alike."""
    answers = {name: _Answers() for name in methods}
    for query in collection.queries:
        for name, method in methods.items():
            answers[name].enrolled.append((query, *timed(method, query.path, None)))
    for query in data.each_left_out(catalogue, collection, keep_kinds):
        for name, method in methods.items():
            answers[name].left_out.append((query, *timed(method, query.path, query.object_id)))
    return answers


def _wrong(answers: _Answers) -> list[tuple[Query, str]]:
    pairs = (
        (query, label)
        for query, labels, _ in answers.enrolled + answers.left_out
        for label in labels
        if not data.may_show(query, label)
    )
    return list(dict.fromkeys(pairs))


def _right(answers: list[tuple[Query, list[str], float]]) -> Row:
    row: Row = {}
    for name, is_solid in (("flat", False), ("solid", True)):
        asked = [query.object_id in ids for query, ids, _ in answers if query.is_solid == is_solid]
        row[f"{name} right %"] = percent(sum(asked), len(asked))
    return row


def _row(name: str, answers: _Answers, flann: _Answers) -> Row:
    def medians(given: _Answers) -> tuple[float, float, float]:
        return (
            statistics.median(ms for _, _, ms in given.enrolled),
            statistics.median(ms for query, _, ms in given.enrolled if not query.is_solid),
            statistics.median(ms for _, _, ms in given.left_out),
        )

    row: Row = {
        "method": name,
        **_right(answers.enrolled),
        "wrong labels": len(_wrong(answers)),
    }
    for case, ms, flann_ms in zip(
        ("all", "flat", "unknown"), medians(answers), medians(flann), strict=True
    ):
        row |= {f"{case} ms": round(ms, 1), f"{case} speed": round(flann_ms / ms, 2)}
    return row

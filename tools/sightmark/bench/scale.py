"""The real references among ever more distractors."""

import contextlib
import functools
import json
import statistics
import subprocess
import sys
import tempfile
from collections.abc import Callable, Iterator
from pathlib import Path

from sightmark.bench import crowd, data
from sightmark.bench.data import Collection
from sightmark.bench.machine import one_core, timed
from sightmark.bench.table import Row, Table, percent
from sightmark.catalogue import Catalogue
from sightmark.client import Client
from sightmark_server.catalogue.database import FILE_NAME, Database

_SMALL, _COMPOSED = 1000, 10_000
_STARTS = 7
_CHANGES = 30


def run(folder: Path | None, largest: int, work: Path | None) -> Iterator[Table]:
    """With `work`, a run that was stopped goes on from where it was."""
    collection = data.recognition_collection(folder)
    photos = collection.distractors + data.other_photos(folder)
    sizes = sorted({size for size in (_COMPOSED, 100_000) if size < largest} | {largest})
    with contextlib.ExitStack() as stack:
        work = work or Path(stack.enter_context(tempfile.TemporaryDirectory()))
        references = len(collection.references)
        files = crowd.composed(work / "composed", photos, min(largest, _COMPOSED) - references)
        small, large = work / "small", work / "large"
        _enrol(small, collection, files[: _SMALL - references])
        _enrol(large, collection, files)
        synthesiser = functools.cache(lambda: crowd.Synthesiser(files))
        for size in sizes:
            if not (saved := work / f"{size}.json").exists():
                if (held := _picture_count(large)) < size:
                    synthesiser().fill(large, held - _COMPOSED, size - _COMPOSED)
                saved.write_text(json.dumps(_measure(small, large, collection)))
        measured = [json.loads((work / f"{size}.json").read_text()) for size in sizes]
    methods = {
        "scale, answers": f"{references} real references among pictures composed from other real "
        f"photos, enrolled the ordinary way. All past {_COMPOSED:,} are synthetic feature sets. "
        "Each photo is asked over ZeroMQ, then again with its object removed.",
        "scale, times": f"Medians, each with its ratio to the catalogue of {_SMALL:,}, which took "
        "turns with it. Files are in the page cache as far as memory allows.",
        "scale, bytes": "A picture's share, without the stored original. The database also holds "
        "the store, the templates, which are smaller for synthetic sets, and text.",
    }
    for place, (name, method) in enumerate(methods.items()):
        rows = [row for tables in measured for row in tables[place]]
        yield Table(name, method, list({row["pictures"]: row for row in rows}.values()))


def _enrol(folder: Path, collection: Collection, distractors: list[Path]) -> None:
    with Catalogue(folder) as catalogue:
        data.enrol(catalogue, Collection(collection.references, distractors, []))


def _picture_count(folder: Path) -> int:
    with contextlib.closing(Database(folder)) as database:
        return database.value("SELECT count(*) FROM pictures")


def _measure(small: Path, large: Path, collection: Collection) -> list[list[Row]]:
    """The rows of the three tables."""
    counts = [_picture_count(folder) for folder in (small, large)]
    sizes: Row = {"pictures": counts[1], **_bytes(large, counts[1])}
    with contextlib.ExitStack() as stack:
        stack.enter_context(one_core())
        catalogues = [stack.enter_context(Catalogue(folder)) for folder in (small, large)]
        clients = [stack.enter_context(Client(catalogue)) for catalogue in catalogues]
        queries = collection.queries
        known = [[timed(client.recognize, query.path) for client in clients] for query in queries]
        left_out = zip(*(data.each_left_out(each, collection) for each in catalogues), strict=True)
        asked, unknown = [], []
        for query, _ in left_out:
            asked.append(query)
            unknown.append([timed(client.recognize, query.path) for client in clients])
        changes = [
            [_change_ms(catalogue, path) for catalogue in catalogues]
            for path in collection.distractors[:_CHANGES]
        ]
        first = str(queries[0].path)
        times = {
            "query": [[ms for _, ms in pair] for pair in known],
            "unknown": [[ms for _, ms in pair] for pair in unknown],
            "start to first answer": [
                [_command_ms("recognize", str(folder), first) for folder in (small, large)]
                for _ in range(_STARTS)
            ],
            "add": [[add for add, _ in pair] for pair in changes],
            "remove": [[remove for _, remove in pair] for pair in changes],
        }
    answers: list[Row] = []
    for side, count in enumerate(counts):
        labels = [[found.id for found in pair[side][0]] for pair in known + unknown]
        row: Row = {"pictures": count, "synthetic": max(count - _COMPOSED, 0)}
        for name, is_solid in (("flat", False), ("solid", True)):
            pairs = zip(queries, labels, strict=False)
            right = [query.object_id in ids for query, ids in pairs if query.is_solid == is_solid]
            row[f"{name} right %"] = percent(sum(right), len(right))
        wrong = {
            f"{label} for {query.object_id}"
            for query, ids in zip(queries + asked, labels, strict=True)
            for label in ids
            if not data.may_show(query, label)
        }
        answers.append({**row, "wrong labels": "; ".join(sorted(wrong)) or "none"})
    ratios: Row = {"pictures": counts[1]}
    for name, pairs_ms in times.items():
        small_ms, large_ms = map(statistics.median, zip(*pairs_ms, strict=True))
        ratios[name] = f"{large_ms:.1f} ms, {large_ms / small_ms:.2f}x"
    return [answers, [ratios], [sizes]]


def _change_ms(catalogue: Catalogue, path: Path) -> tuple[float, float]:
    """Until an add is acknowledged, and until its removal is."""

    def settled(change: Callable[[], object]) -> float:
        catalogue.wait_for_merges()
        return timed(change)[1]

    times = (
        settled(lambda: catalogue.add(path, object_id="passing")),
        settled(lambda: catalogue.remove("passing")),
    )
    catalogue.wait_for_merges()
    return times


def _command_ms(*arguments: str) -> float:
    command = [sys.executable, "-m", "sightmark", *arguments]
    return timed(lambda: subprocess.run(command, check=True, capture_output=True))[1]


def _bytes(folder: Path, count: int) -> Row:
    with contextlib.closing(Database(folder)) as database:
        store = database.value("SELECT total(length(features) + length(colours)) FROM pictures")
    totals = {
        "store": store,
        "index": sum(path.stat().st_size for path in folder.glob("index/*")),
        "whole database": (folder / FILE_NAME).stat().st_size,
    }
    return {f"{name} KB": round(total / count / 1000, 2) for name, total in totals.items()}

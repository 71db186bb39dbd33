"""Enrolment and sharded serving on a Dask cluster on loopback."""

import contextlib
import statistics
import tempfile
import time
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

from sightmark.bench import crowd, data
from sightmark.bench.data import Collection
from sightmark.bench.local_cluster import kill_a_worker, local_cluster
from sightmark.bench.machine import one_core, timed
from sightmark.bench.serving import serving
from sightmark.bench.table import Row, Table, percent
from sightmark.catalogue import Catalogue
from sightmark.client import Client

_SYNTHETIC = 50_000
_SHARDS = 2


def run(folder: Path | None, models: Path | None) -> Iterator[Table]:
    photos = data.other_photos(folder)
    ways = {"none": None, **({"dinov2-small": models / "dinov2-small.onnx"} if models else {})}
    yield Table(
        "cluster: enrolment",
        f"{len(photos)} photos, with workers of one thread. The scheduler and the command share "
        "their cores.",
        [{"model": name, **_enrolment(photos, model)} for name, model in ways.items()],
    )
    collection = data.recognition_collection(folder)
    with tempfile.TemporaryDirectory() as scratch, local_cluster(_SHARDS) as dask:
        with Catalogue(scratch) as catalogue:
            data.enrol(catalogue, collection)
        rows = [_sharded(Path(scratch), collection, dask)]
        crowd.Synthesiser(photos).fill(Path(scratch), 0, _SYNTHETIC)
        rows.append(_sharded(Path(scratch), collection, dask))
    yield Table(
        "cluster: shards",
        f"{len(collection.queries)} photos, of a whole server and one with {_SHARDS} shards. The "
        "larger catalogue's added pictures are synthetic feature sets. Then a worker is killed.",
        rows,
    )


def _enrolment(photos: Sequence[Path], model: Path | None) -> Row:
    rates = []
    for workers, cores in ((1, one_core), (1, contextlib.nullcontext), (2, contextlib.nullcontext)):
        with cores(), local_cluster(workers) as dask:
            _enrolling_ms(photos[:100], model, dask)  # the workers load their libraries
            rates.append(1000 * len(photos) / _enrolling_ms(photos, model, dask))
    return {
        "a second: one worker, one core in all": round(rates[0], 1),
        "one worker": round(rates[1], 1),
        "two workers": round(rates[2], 1),
        "gain over the first": round(rates[2] / rates[0], 2),
        "over the second": round(rates[2] / rates[1], 2),
    }


def _enrolling_ms(photos: Sequence[Path], model: Path | None, dask: Any) -> float:
    with tempfile.TemporaryDirectory() as folder, Catalogue(folder) as catalogue:
        catalogue.use_model(model)
        with catalogue.on_cluster(dask.scheduler.address):
            return timed(catalogue.add, *photos)[1]


def _sharded(folder: Path, collection: Collection, dask: Any) -> Row:
    queries = collection.queries
    with (
        serving(folder, "--workers", "1") as whole,
        serving(folder, "--workers", "1", "--cluster", dask.scheduler.address) as split,
        Client(whole.endpoint) as first,
        Client(split.endpoint) as second,
    ):
        before_s = sum(dask.run(time.process_time).values())
        answers = [[timed(each.recognize, q.path) for each in (first, second)] for q in queries]
        shards_s = sum(dask.run(time.process_time).values()) - before_s
        labels = [[{each.id for each in found} for found, _ in pair] for pair in answers]
        kill_a_worker(dask)
        killed_s, partial = time.monotonic(), 0
        while second.recognize(queries[0].path).partial:
            partial += 1
        recovered_s = time.monotonic() - killed_s
        (status,) = second.status()
    whole_ms, split_ms = (statistics.median(pair[n][1] for pair in answers) for n in (0, 1))
    wrong = [
        sum(
            not data.may_show(q, name)
            for q, pair in zip(queries, labels, strict=True)
            for name in pair[n]
        )
        for n in (0, 1)
    ]
    return {
        "objects": status.objects,
        "same labels %": percent(sum(a == b for a, b in labels), len(labels)),
        "wrong, whole": wrong[0],
        "wrong, sharded": wrong[1],
        "whole ms": round(whole_ms, 1),
        "sharded ms": round(split_ms, 1),
        "CPU ms a query, a shard": round(1000 * shards_s / len(queries) / _SHARDS, 1),
        "partial replies after the kill": partial,
        "s until whole": round(recovered_s, 1),
    }

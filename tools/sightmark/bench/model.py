"""What the learned model adds to recognition, search and mining, and what it costs."""

import contextlib
import statistics
import tempfile
from collections import Counter
from collections.abc import Iterator
from pathlib import Path

from sightmark.bench import data, search
from sightmark.bench.commands import run_python
from sightmark.bench.landmarks import Oxford, as_collection
from sightmark.bench.machine import one_core, timed
from sightmark.bench.table import Row, Table, percent
from sightmark.catalogue import Catalogue
from sightmark_protocol.errors import SightmarkError

_ONE_QUERY = "import sys, sightmark; sightmark.Catalogue(sys.argv[1]).recognize(sys.argv[2])"


def run(folder: Path | None, models: Path | None) -> Iterator[Table]:
    model = data.find(models, "dinov2-small.onnx")[0]
    ways = {"without": None, "with": model}
    yield Table(
        "model: recognition",
        "As for `recognition`, in one process. Strangers are every third search photo.",
        [{"model": name, **_recognition(folder, each)} for name, each in ways.items()],
    )
    yield Table(
        "model: things",
        "One photo of each UKBench thing and Holidays scene is enrolled as a solid, and the others "
        "are asked. Half of them are left out, so that a label for those is wrong.",
        [{"model": name, **_things(folder, each)} for name, each in ways.items()],
    )
    yield Table(
        "model: search",
        "As for `search`.",
        [{"model": name, **_search(folder, each)} for name, each in ways.items()],
    )
    yield Table(
        "model: mining",
        "As for `mining`, on all cores.",
        [{"model": name, **_mining(folder, each)} for name, each in ways.items()],
    )


def _recognition(folder: Path | None, model: Path | None) -> Row:
    collection, counts = data.recognition_collection(folder), Counter[str]()
    known_ms, unknown_ms = [], []
    with tempfile.TemporaryDirectory() as scratch, Catalogue(scratch) as catalogue, one_core():
        catalogue.use_model(model)
        enrol_ms = timed(data.enrol, catalogue, collection)[1]
        for query in collection.queries:
            found, ms = timed(catalogue.recognize, query.path)
            kind = "landmarks" if query.is_solid else "flat"
            counts[f"{kind} missed"] += query.object_id not in [each.id for each in found]
            counts["wrong labels"] += sum(not data.may_show(query, each.id) for each in found)
            known_ms.append(ms)
        for query in data.each_left_out(catalogue, collection):
            found, ms = timed(catalogue.recognize, query.path)
            counts["wrong labels"] += sum(not data.may_show(query, each.id) for each in found)
            unknown_ms.append(ms)
        strangers = data.other_photos(folder)[::3]
        counts["labels on strangers"] = sum(len(catalogue.recognize(each)) for each in strangers)
        ran = run_python("-c", _ONE_QUERY, scratch, strangers[0])
    return {
        **counts,
        "known ms": round(statistics.median(known_ms), 1),
        "unknown ms": round(statistics.median(unknown_ms), 1),
        "add ms": round(enrol_ms / (len(collection.references) + len(collection.distractors)), 1),
        "resident MB": ran.megabytes,
    }


def _things(folder: Path | None, model: Path | None) -> Row:
    images, asked = data.search_collection(folder)
    named, row = {path.name: path for path in images}, Row()
    for subset in ("ukbench", "holidays"):
        groups = sorted(
            {tuple(sorted({q.path.name, *q.relevant})) for q in asked if q.subset == subset}
        )
        counts = Counter[str]()
        with tempfile.TemporaryDirectory() as scratch, Catalogue(scratch) as catalogue:
            catalogue.use_model(model)
            enrolled = {group[0] for group in groups[::2]}
            for name in enrolled:
                with contextlib.suppress(SightmarkError):  # too plain; its photos count as missed
                    catalogue.add(named[name], object_id=name, kind="solid")
            for first, *others in groups:
                for name in others:
                    ids = [each.id for each in catalogue.recognize(named[name])]
                    counts.update(
                        asked=first in enrolled, right=first in ids, wrong=len(set(ids) - {first})
                    )
        row |= {
            f"{subset} right %": percent(counts["right"], counts["asked"]),
            f"{subset} wrong": counts["wrong"],
        }
    return row


def _search(folder: Path | None, model: Path | None) -> Row:
    images, asked = data.search_collection(folder)
    with tempfile.TemporaryDirectory() as scratch, Catalogue(scratch) as catalogue:
        catalogue.use_model(model)
        catalogue.add(*images)
        catalogue.prepare_search()
        with one_core():
            answers = [timed(catalogue.search, q.path, len(images), q.box) for q in asked]
    rankings = [[each.image for each in results] for results, _ in answers]
    median_ms = statistics.median(ms for _, ms in answers)
    return {**search.precision_of(asked, rankings), "median ms": round(median_ms, 1)}


def _mining(folder: Path | None, model: Path | None) -> Row:
    oxford = Oxford.of(folder)
    with tempfile.TemporaryDirectory() as name, Catalogue(Path(name, "catalogue")) as catalogue:
        catalogue.use_model(model)
        ms = timed(catalogue.mine, as_collection(Path(name, "photos"), oxford.photos))[1]
        gathered, purity = oxford.gathered(list(oxford.members(catalogue).values()))
    return {
        "gathered %": percent(statistics.mean(gathered.values()), 1),
        "purity %": percent(statistics.mean(purity.values()), 1),
        "ms a photo": round(ms / len(oxford.photos), 1),
    }

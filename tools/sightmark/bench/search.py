"""Search by example: mean average precision and time, step by step."""

import dataclasses
import importlib.util
import itertools
import statistics
import tempfile
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path

import cv2
import numpy as np

from sightmark.bench import data
from sightmark.bench.data import SearchQuery
from sightmark.bench.machine import one_core, timed
from sightmark.bench.peers import bag_of_words, retrieval, sift
from sightmark.bench.table import Row, Table
from sightmark.catalogue import Catalogue
from sightmark_protocol import queries
from sightmark_protocol.geometry import Array
from sightmark_server.catalogue.database import Database
from sightmark_server.catalogue.reader import Reader
from sightmark_server.features import codebook
from sightmark_server.index.entry import Entry
from sightmark_server.search import reranking
from sightmark_server.search.searcher import Searcher, SearchOptions

_Method = Callable[[SearchQuery], Sequence[str]]  # file names, best first
_FULL = SearchOptions()
_STEPS = {
    "+ signatures, 24 words a feature": SearchOptions(
        dataclasses.replace(_FULL.effort, checked=0, uses_colour=False), rerank=None
    ),
    "+ geometry": SearchOptions(dataclasses.replace(_FULL.effort, uses_colour=False), rerank=None),
    "+ colour": SearchOptions(rerank=None),
    "+ close set and far set": SearchOptions(rerank=reranking.k_reciprocal),
    "+ random walks = sightmark": _FULL,
    "sightmark as past 2,000 pictures": SearchOptions(whole_graph_up_to=0),
}


def run(folder: Path | None) -> Iterator[Table]:
    images, asked = data.search_collection(folder)
    with tempfile.TemporaryDirectory() as scratch, one_core():
        with Catalogue(scratch) as catalogue:
            catalogue.add(*images)
            _, link_ms = timed(catalogue.prepare_search)
        variants, best = _thesis(images, asked)
        methods: dict[str, _Method] = {}
        if importlib.util.find_spec("asmk"):
            methods["ASMK"] = _asmk(images)
        methods["thesis's best bag of words"] = best
        database = Database(Path(scratch), create=False)
        for name, options in _STEPS.items():
            methods[name] = _ours(Searcher(database, Reader(database), options), len(images))
        answers = [[timed(method, query) for method in methods.values()] for query in asked]
        database.close()

    rows = []
    times = [statistics.median(ms for _, ms in column) for column in zip(*answers, strict=True)]
    for name, column, ms in zip(methods, zip(*answers, strict=True), times, strict=True):
        speed = round(times[0] / ms, 2) if "ASMK" in methods else None
        precision = precision_of(asked, [names for names, _ in column])
        rows.append(
            {"method": name, **precision, "median ms": round(ms, 1), "speed vs ASMK": speed}
        )
    yield Table(
        "search",
        f"mAP of {len(asked)} queries on {len(images)} pictures in one catalogue. Times include "
        f"reading the file. Our neighbour graph took {link_ms / 1000:.0f} s to build, once.",
        rows,
    )
    yield Table(
        "search, the thesis's choices",
        "Bags of our million visual words, one word a feature, with no signatures.",
        variants,
    )


def average_precision(names: Sequence[str], query: SearchQuery) -> float:
    ignored = query.junk | {query.path.name}
    hits = np.array([name in query.relevant for name in names if name not in ignored], bool)
    precisions = np.cumsum(hits) / np.arange(1, len(hits) + 1)
    return float(precisions[hits].sum() / len(query.relevant))


def precision_of(asked: list[SearchQuery], rankings: Sequence[Sequence[str]]) -> Row:
    scores: dict[str, list[float]] = {}
    for query, names in zip(asked, rankings, strict=True):
        scores.setdefault(query.subset, []).append(average_precision(names, query))
    return {subset: round(statistics.mean(values), 3) for subset, values in scores.items()}


def _ours(searcher: Searcher, top: int) -> _Method:
    return lambda query: [
        result.image for result in searcher.search(queries.colour_part(query.path, query.box), top)
    ]


def _asmk(images: list[Path]) -> _Method:
    rank = retrieval.asmk([retrieval.describe_file(path) for path in images])

    def search(query: SearchQuery) -> list[str]:
        grey = cv2.imread(str(query.path), cv2.IMREAD_GRAYSCALE)
        if query.box is not None:
            left, top, right, bottom = map(round, query.box)
            grey = grey[top:bottom, left:right]
        descriptors = sift.root_sift(grey).descriptors
        return [images[number].name for number in rank(descriptors)] if len(descriptors) else []

    return search


def _thesis(images: list[Path], asked: list[SearchQuery]) -> tuple[list[Row], _Method]:
    """Every choice's precision, and the best choice as a method."""

    def words(path: Path, box: queries.Box | None = None) -> Array:
        return Entry.from_picture(queries.colour_part(path, box)).postings.words

    bags, query_bags = [words(path) for path in images], [words(q.path, q.box) for q in asked]
    names = np.array([path.name for path in images])
    rows: list[Row] = []
    choices = []
    for choice in itertools.product(
        bag_of_words.SIMILARITIES, bag_of_words.IDFS, bag_of_words.EXPONENTS
    ):
        model = bag_of_words.BagOfWords(bags, codebook.HALF_WORDS**2, *choice)
        precision = precision_of(asked, [names[model.rank(bag)].tolist() for bag in query_bags])
        rows.append({"similarity": choice[0], "idf": choice[1], "exponent": choice[2], **precision})
        choices.append((sum(float(value or 0) for value in precision.values()), choice))
    best = bag_of_words.BagOfWords(bags, codebook.HALF_WORDS**2, *max(choices)[1])
    return rows, lambda query: names[best.rank(words(query.path, query.box))].tolist()

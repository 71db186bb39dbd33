import json
import os
import sqlite3
from pathlib import Path

import cv2
import numpy as np
import pytest

from helpers import cli
from sightmark import sample_photos
from sightmark.bench.peers.bag_of_words import BagOfWords
from sightmark_protocol.errors import PictureError
from sightmark_server.catalogue.database import Database
from sightmark_server.catalogue.reader import Reader
from sightmark_server.search import reranking
from sightmark_server.search.searcher import Searcher, SearchOptions

OTHERS = ["brick", "camera", "chelsea", "coffee", "coins", "grass", "gravel", "ihc", "page"]


@pytest.fixture(scope="module")
def strips(tmp_path_factory):
    """Four overlapping parts of one photo. The first and the last two share nothing."""
    folder = tmp_path_factory.mktemp("strips")
    photo = sample_photos.load("motorcycle_left.png")
    for number in range(4):
        cv2.imwrite(str(folder / f"strip{number}.png"), photo[:, 150 * number :][:, :290])
    for name in OTHERS:
        cv2.imwrite(str(folder / f"{name}.png"), sample_photos.load(f"{name}.png"))
    return folder


def lists_in(catalogue):
    with sqlite3.connect(Path(catalogue, "catalogue.sqlite")) as connection:
        return connection.execute("SELECT count(*) FROM neighbours").fetchone()[0]


@pytest.mark.parametrize(
    "options",
    [
        SearchOptions(),
        SearchOptions(whole_graph_up_to=0),
        SearchOptions(rerank=reranking.k_reciprocal),
    ],
)
def test_the_query_comes_first_and_scores_fall(empty, strips, options):
    empty.add(strips)
    database = Database(Path(empty), create=False)
    results = Searcher(database, Reader(database), options).search(
        cv2.imread(str(strips / "strip0.png")), 9
    )
    assert [result.id for result in results[:2]] == ["strip0", "strip1"]
    scores = [result.score for result in results]
    assert scores == sorted(scores, reverse=True)
    assert 0 <= scores[-1] < scores[0] <= 1


def test_a_large_catalogue_links_only_the_best_results_and_what_matches_them(empty, strips):
    empty.add(strips)
    database = Database(Path(empty), create=False)
    searcher = Searcher(database, Reader(database), SearchOptions(whole_graph_up_to=0))
    results = searcher.search(cv2.imread(str(strips / "strip0.png")), 4)
    assert {result.id for result in results} == {f"strip{number}" for number in range(4)}
    assert lists_in(empty) < len(empty.objects())


def test_the_graph_is_lazy_and_follows_the_catalogue(empty, strips):
    def best(count):
        return {result.id for result in empty.search(strips / "strip0.png", count)}

    empty.add(*(path for path in strips.iterdir() if path.stem != "strip2"))
    assert lists_in(empty) == 0
    assert best(2) == {"strip0", "strip1"}
    assert lists_in(empty) == 12
    # The new strip is the only link to the last one.
    empty.add(strips / "strip2.png")
    assert lists_in(empty) == 12
    assert best(4) == {"strip0", "strip1", "strip2", "strip3"}
    assert empty.search(strips / "strip0.png") == empty.search(strips / "strip0.png")
    empty.remove("strip1")
    assert "strip1" not in best(20)
    assert lists_in(empty) == 12


def test_a_box_chooses_the_part_to_search_with(catalogue, posters, tmp_path):
    both = np.hstack([posters["Astronaut"][:400], posters["Coffee"]])
    cv2.imwrite(str(tmp_path / "both.jpg"), cv2.resize(both, None, fx=3, fy=3))
    assert catalogue.search(tmp_path / "both.jpg", 1, (0, 0, 1500, 1200))[0].id == "Astronaut"
    options = ["--top", 2, "--box", 1600, 0, 9999, 1200, "--json"]
    done = cli("search", os.fspath(catalogue), "both.jpg", *options, cwd=tmp_path)
    answer = json.loads(done.stdout)
    assert list(answer) == ["image", "ms", "results"]
    assert len(answer["results"]) == 2
    assert list(answer["results"][0].items())[:2] == [("image", "Coffee.png"), ("id", "Coffee")]
    with pytest.raises(PictureError, match="box holds none"):
        catalogue.search(both, box=(5000, 0, 6000, 100))


@pytest.mark.parametrize(
    ("similarity", "exponent", "best"),
    [("COS", 1.0, 0), ("COS", 0.0, 1), ("IOU", 1.0, 0), ("IOU", 0.0, 1)],
)
def test_the_bag_of_words_peer_weighs_bursts_by_its_exponent(similarity, exponent, best):
    pictures = [np.array(words) for words in ([1] * 8, [1, 2, 3], [4, 5], [6], [7])]
    model = BagOfWords(pictures, 8, similarity, "IDF1", exponent)
    assert model.rank(np.array([1] * 8 + [2, 3]))[0] == best

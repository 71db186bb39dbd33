import numpy as np
import pytest

from sightmark_protocol import pictures
from sightmark_server.features import codebook
from sightmark_server.features.extractor import Extractor, Selection


def extract(grey, selection):
    return Extractor(grey, max_enlargement=1).take(selection)


@pytest.fixture(scope="module")
def grey(posters):
    return pictures.grey_copy(posters["Astronaut"])[:449, :449]


@pytest.fixture(scope="module")
def vectors(grey):
    return codebook.shipped().project(extract(grey, Selection()).descriptors)


@pytest.mark.parametrize("sigma", [2.5, 4.0, 9.0])
def test_a_blob_is_found_at_its_place_and_size(sigma):
    y, x = np.indices((200, 240))
    blob = 120 + 80 * np.exp(-((x - 101.3) ** 2 + (y - 77.6) ** 2) / (2 * sigma**2))
    (found,) = extract(blob.round().astype(np.uint8), Selection(count=1)).keypoints
    np.testing.assert_allclose(found[:2], [101.3, 77.6], atol=0.1 * sigma)
    assert found[2] == pytest.approx(sigma, rel=0.15)


def test_features_turn_with_the_picture(grey):
    upright, turned = (extract(g, Selection()) for g in (grey, np.rot90(grey, -1).copy()))
    partners = turned.keypoints[(upright.descriptors @ turned.descriptors.T).argmax(axis=1)]
    x, y, _, angle = upright.keypoints.T
    in_place = np.hypot(partners[:, 0] - (448 - y), partners[:, 1] - x) < 1
    assert in_place.mean() > 0.9
    assert np.median(np.cos(partners[:, 3] - angle - np.pi / 2)) > 0.999


@pytest.mark.parametrize("shape", [(1, 1), (3, 5000), (12, 12), (480, 640)])
def test_plain_and_tiny_pictures_have_no_features(shape):
    assert len(extract(np.full(shape, 90, np.uint8), Selection()).keypoints) == 0


@pytest.mark.parametrize("count", [2, 63, 64, 65, 700])
def test_nearest_targets_match_brute_force(vectors, count):
    queries, targets = vectors[-200:], vectors[:count]
    columns, distances = codebook.best_columns(queries, codebook.scorer(targets), 2)
    exact = ((queries[:, None] - targets) ** 2).sum(axis=2)
    np.testing.assert_allclose(distances, np.sort(exact)[:, :2], atol=1e-5)
    np.testing.assert_allclose(np.take_along_axis(exact, columns, 1), distances, atol=1e-5)


def test_compressed_features_still_find_themselves(vectors):
    book = codebook.shipped()
    codes = book.encode(vectors)
    assert codes.shape == (len(vectors), 12)
    columns, _ = codebook.best_columns(vectors, codebook.scorer(book.decode(codes)), 1)
    assert (columns[:, 0] == np.arange(len(vectors))).mean() > 0.98


def test_a_query_visits_the_stored_word_first_and_no_word_twice(vectors):
    stored, visited = (codebook.shipped().words(vectors, visits) for visits in (1, 6))
    assert (stored.numbers[:, 0] == visited.numbers[:, 0]).all()
    assert (stored.signatures[:, 0] == visited.signatures[:, 0]).all()
    assert all(len(set(row)) == 6 for row in visited.numbers.tolist())

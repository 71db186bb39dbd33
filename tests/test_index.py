import numpy as np
import pytest

from sightmark_server.catalogue.merging import worth_merging
from sightmark_server.features.codebook import HALF_WORDS, SIGNATURE_MASK
from sightmark_server.index import segment, store
from sightmark_server.index.entry import Entry, Postings
from sightmark_server.index.inverted import Index

WORDS = HALF_WORDS**2
NOTHING = np.empty(0, np.uint32)


def opened(pieces):
    return segment.Segment(b"".join(map(bytes, pieces)))


def random_pictures(random, numbers, features):
    # Few words, among them the first, the last and neighbours that share a run of keys.
    words = np.append([0, 1, 2, WORDS - 2, WORDS - 1], random.integers(WORDS, size=40))
    return {
        number: Postings(
            random.choice(words, count).astype(np.uint32),
            random.integers(2**64, size=count, dtype=np.uint64) & SIGNATURE_MASK,
        )
        for number, count in zip(numbers, random.integers(1, features, len(numbers)), strict=True)
    }


@pytest.mark.parametrize(
    "sizes", [(1,), (1, 1), (3, 40, 7), (8191, 1), (9000, 300)], ids=str
)  # 8,192 keys make a run
def test_merging_keeps_exactly_the_postings_of_what_was_not_removed(sizes, monkeypatch):
    monkeypatch.setattr(segment, "_POSTINGS_AT_ONCE", 1000)
    random = np.random.default_rng(sizes)
    numbers = np.split(random.permutation(sum(sizes)) + 1, np.cumsum(sizes)[:-1])
    parts = [random_pictures(random, part.tolist(), 6) for part in numbers]
    removed = np.flatnonzero(random.random(sum(sizes)) < 0.3)[1:] + 1
    merged = opened(segment.merged([opened(segment.built(part)) for part in parts], removed))
    words, places, signatures = merged.unpacked(0, WORDS)
    found = zip(merged.pictures[places], words, signatures.view(np.uint64), strict=True)
    assert sorted(found) == sorted(
        (number, *posting)
        for part in parts
        for number, postings in part.items()
        if number not in removed
        for posting in zip(postings.words, postings.signatures, strict=True)
    )


@pytest.mark.parametrize("count", [1, 5, 700, 9000])
def test_a_feature_finds_its_own_picture_unless_that_is_removed(count):
    random = np.random.default_rng(count)
    pictures = random_pictures(random, range(1, count + 1), 20)
    segments = [opened(segment.built(pictures))]
    for number in {1, count, *random.integers(1, count + 1, 10).tolist()}:
        query = pictures[number].as_query(slice(None))
        assert (Index(segments, NOTHING).copies(query)[:, 0] == number).all()
        assert number not in Index(segments, np.array([number], np.uint32)).copies(query)
        query.numbers[:] ^= 8  # the same signatures, under words that share their runs
        assert number not in Index(segments, NOTHING).copies(query)


def test_a_scan_of_random_bytes_stays_inside_the_segment():
    random = np.random.default_rng(0)
    pictures = random_pictures(random, range(1, 50), 200)
    sound = b"".join(map(bytes, segment.built(pictures)))
    for ceiling in (3000, 2**32):
        noise = random.integers(ceiling, size=len(sound) // 4, dtype=np.uint32).tobytes()
        damaged = segment.Segment(sound[:16] + noise[: len(sound) - 16])
        query = pictures[1].as_query(slice(None))
        votes = Index([damaged], NOTHING).vote(query, np.zeros(len(query.numbers)))
        assert set(votes.pictures) <= set(damaged.pictures)


def test_segments_stay_few_and_each_picture_is_seldom_rewritten():
    sizes, rewritten = [], 0
    for _ in range(20_000):
        sizes = sorted([*sizes, 50])
        while count := worth_merging(sizes):
            rewritten += sum(sizes[:count])
            sizes = sorted([sum(sizes[:count]), *sizes[count:]])
        assert len(sizes) <= 12
    assert max(sizes) <= 2**18
    assert rewritten < 25 * sum(sizes)


@pytest.mark.parametrize("count", [1, 2, 8, 9, 255, 980])
@pytest.mark.parametrize("keypoints", [(0, 2**32), (0, 9), (2**32 - 9, 2**32)])
def test_the_store_gives_back_every_bit(count, keypoints):
    random = np.random.default_rng(count)
    features = np.frombuffer(bytearray(random.bytes(16 * count)), store.FEATURE)
    features["keypoint"] = random.integers(*keypoints, count)
    back = store.from_bytes(store.to_bytes(features))
    assert sorted(map(bytes, back)) == sorted(map(bytes, features))


def test_a_picture_keeps_to_its_bytes(posters):
    entry = Entry.from_picture(posters["Astronaut"])
    assert 14_000 < len(store.to_bytes(entry.features)) + entry.colours.nbytes <= 15_000
    assert 7000 < sum(piece.nbytes for piece in segment.built({1: entry.postings})) <= 8000

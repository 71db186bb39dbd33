"""The index's inner loops. They stay inside a segment's arrays even if its bytes are damaged."""

import numpy as np

from sightmark_protocol.geometry import Array
from sightmark_server.index.segment import LOW_BITS, LOW_MASK
from sightmark_server.jit import count_bits, kernel

OWNER_STEP = 2**16  # an owner is a picture's number times this, plus its count of features
_BLOCK = 64


@kernel
def find_lists(words: Array, run_starts: Array, pictures: int, lengths: Array) -> Array:
    """The postings of the runs that each word's list lies in; their number is added to `lengths`.

    This is a pass of its own so that its memory reads can overlap.
    """
    spans = np.empty((*words.shape, 2), np.int64)
    for feature in range(words.shape[0]):
        for visit in range(words.shape[1]):
            key = np.int64(words[feature, visit]) * pictures
            start = np.int64(run_starts[key >> LOW_BITS])
            end = np.int64(run_starts[(key + pictures - 1 >> LOW_BITS) + 1])
            spans[feature, visit, 0], spans[feature, visit, 1] = start, end
            lengths[feature, visit] += end - start
    return spans


@kernel
def within_budget(lengths: Array, budget: int) -> Array:
    """For each feature, the nearest words whose lists together fit the budget."""
    chosen = np.empty(lengths.shape, np.bool_)
    for feature in range(lengths.shape[0]):
        left = budget
        for visit in range(lengths.shape[1]):
            chosen[feature, visit] = lengths[feature, visit] <= left
            left -= lengths[feature, visit] * chosen[feature, visit]
    return chosen


@kernel
def scan(
    words: Array,
    signatures: Array,
    masks: Array,
    chosen: Array,
    spans: Array,
    postings: Array,
    run_starts: Array,
    pictures: Array,
    feature_counts: Array,
    removed: Array,
    distances: Array,
    owners: Array,
) -> None:
    """Keep each feature's nearest pictures, nearest first, each once."""
    count, last = len(pictures), distances.shape[1] - 1
    for feature in range(words.shape[0]):
        for visit in range(words.shape[1]):
            if not chosen[feature, visit]:
                continue
            signature = signatures[feature, visit]
            counted, doubled = masks[feature, visit, 0], masks[feature, visit, 1]
            first_key = np.int64(words[feature, visit]) * count
            run = first_key >> LOW_BITS
            end = min(spans[feature, visit, 1], len(postings))
            for start in range(spans[feature, visit, 0], end, _BLOCK):
                # Nearly every posting is too far, so a block is first tested as a whole.
                near, limit = np.uint64(0), np.int64(distances[feature, last])
                for offset in range(np.uint64(min(_BLOCK, end - start))):
                    flips = postings[np.uint64(start) + offset] ^ signature
                    distance = count_bits(flips & counted) + count_bits(flips & doubled)
                    near |= np.uint64(distance < limit) << offset
                while near:
                    posting = start + count_bits(~near & (near - np.uint64(1)))
                    near &= near - np.uint64(1)
                    while run_starts[run + 1] <= posting:
                        run += 1
                    place = (run << LOW_BITS | np.int64(postings[posting]) & LOW_MASK) - first_key
                    if not 0 <= place < count:  # another word's, in the same run
                        continue
                    flips = postings[posting] ^ signature
                    distance = count_bits(flips & counted) + count_bits(flips & doubled)
                    picture = pictures[place]
                    if len(removed) and _holds(removed, picture):
                        continue
                    owner = np.int64(picture) * OWNER_STEP + feature_counts[place]
                    slot = 0
                    while slot < last and owners[feature, slot] != owner:
                        slot += 1
                    if distance >= distances[feature, slot]:
                        continue
                    while slot > 0 and distances[feature, slot - 1] > distance:
                        distances[feature, slot] = distances[feature, slot - 1]
                        owners[feature, slot] = owners[feature, slot - 1]
                        slot -= 1
                    distances[feature, slot], owners[feature, slot] = distance, owner


@kernel
def _holds(ascending: Array, value: int) -> bool:
    place = np.searchsorted(ascending, value)
    return bool(place < len(ascending) and ascending[place] == value)

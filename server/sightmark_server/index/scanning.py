"""The index's inner loops. They stay inside a segment's arrays even if its bytes are damaged."""

import numpy as np

from sightmark_protocol.geometry import Array
from sightmark_server.index.segment import LOW_BITS, LOW_MASK
from sightmark_server.jit import count_bits, kernel, lowest_bit, prefetch

# A neighbour is its distance, then its picture's place counted through all segments.
PLACE_BITS = 32
PLACE_MASK = 2**PLACE_BITS - 1
_BLOCK = 64
_BLOCKS_AHEAD = 24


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
    first_place: int,
    removed: Array,
    nearest: Array,
    found: Array,
) -> None:
    """Keep each feature's nearest pictures, nearest first, each once, and the postings `found`."""
    blocks = _blocks(chosen, spans, len(postings))
    count, last = len(pictures), nearest.shape[1] - 1
    for block in range(len(blocks)):
        # Lists lie far apart, so the processor cannot guess which memory comes next.
        ahead = min(block + _BLOCKS_AHEAD, len(blocks) - 1)
        for posting in range(blocks[ahead, 2], blocks[ahead, 3], 8):
            prefetch(postings, posting)
        run = np.int64(words[blocks[ahead, 0], blocks[ahead, 1]]) * count >> LOW_BITS
        for offset in range(0, (count >> LOW_BITS) + 17, 16):
            prefetch(run_starts, run + offset)
        feature, visit = blocks[block, 0], blocks[block, 1]
        start, end = blocks[block, 2], blocks[block, 3]
        signature = signatures[feature, visit]
        counted, doubled = masks[feature, visit, 0], masks[feature, visit, 1]
        # Nearly every posting is too far, so a block is first tested as a whole.
        near, limit = np.uint64(0), nearest[feature, last] >> PLACE_BITS
        for offset in range(np.uint64(end - start)):
            flips = postings[np.uint64(start) + offset] ^ signature
            distance = count_bits(flips & counted) + count_bits(flips & doubled)
            near |= np.uint64(distance < limit) << offset
        first_key = np.int64(words[feature, visit]) * count
        run = first_key >> LOW_BITS
        while near:
            posting = start + lowest_bit(near)
            near &= near - np.uint64(1)
            flips = postings[posting] ^ signature
            distance = count_bits(flips & counted) + count_bits(flips & doubled)
            if distance >= nearest[feature, last] >> PLACE_BITS:
                continue
            while run_starts[run + 1] <= posting:
                run += 1
            place = (run << LOW_BITS | np.int64(postings[posting]) & LOW_MASK) - first_key
            if not 0 <= place < count:  # another word's, in the same run
                continue
            if len(removed) and _holds(removed, pictures[place]):
                continue
            slot, place = last, first_place + place
            for other in range(last):
                slot = other if nearest[feature, other] & PLACE_MASK == place else slot
            if distance >= nearest[feature, slot] >> PLACE_BITS:
                continue
            while slot > 0 and nearest[feature, slot - 1] >> PLACE_BITS > distance:
                nearest[feature, slot] = nearest[feature, slot - 1]
                found[feature, slot] = found[feature, slot - 1]
                slot -= 1
            nearest[feature, slot] = distance << PLACE_BITS | place
            found[feature, slot] = postings[posting]


@kernel
def name_places(
    places: Array, first_place: int, pictures: Array, counts: Array, named: Array
) -> None:
    """For the places in one segment, fill in their pictures' numbers and counts of features."""
    for index in range(len(places)):
        place = places[index] - first_place
        if 0 <= place < len(pictures):
            named[0, index], named[1, index] = pictures[place], counts[place]


@kernel
def _blocks(chosen: Array, spans: Array, length: int) -> Array:
    """The chosen lists in short pieces: rows of feature, visit, start and end."""
    most = 0
    for feature in range(chosen.shape[0]):
        for visit in range(chosen.shape[1]):
            size = min(spans[feature, visit, 1], length) - spans[feature, visit, 0]
            most += chosen[feature, visit] * (max(size, 0) // _BLOCK + 1)
    blocks = np.empty((most, 4), np.int32)
    count = 0
    for feature in range(chosen.shape[0]):
        for visit in range(chosen.shape[1]):
            end = min(spans[feature, visit, 1], length) * chosen[feature, visit]
            for start in range(spans[feature, visit, 0], end, _BLOCK):
                blocks[count] = feature, visit, start, min(start + _BLOCK, end)
                count += 1
    return blocks[:count]


@kernel
def _holds(ascending: Array, value: int) -> bool:
    """With np.searchsorted, loading this kernel would import scipy.linalg: a tenth of a start."""
    low, high = 0, len(ascending)
    while low < high:
        middle = (low + high) // 2
        low, high = (middle + 1, high) if ascending[middle] < value else (low, middle)
    return low < len(ascending) and ascending[low] == value

"""What passes between a front server and its shards, which are always of one version."""

from collections.abc import Sequence

import msgpack
import numpy as np

from sightmark_protocol.geometry import Array
from sightmark_server.features.codebook import Words
from sightmark_server.index import scanning
from sightmark_server.index.inverted import no_neighbours

_VISIT = np.dtype([("at", "<u4"), ("word", "<u4"), ("signature", "<u8"), ("masks", "<u8", 2)])
_FOUND = np.dtype([("feature", "<u4"), ("key", "<i8"), ("posting", "<u8")])


def request(names: Sequence[str], removed: Array, words: Words, asked: Array, count: int) -> bytes:
    """`asked` is a mask over the features' words."""
    visits = np.empty(np.count_nonzero(asked), _VISIT)
    visits["at"], visits["word"] = np.flatnonzero(asked), words.numbers[asked]
    visits["signature"], visits["masks"] = words.signatures[asked], words.masks[asked]
    parts = names, removed.astype("<u4").tobytes(), asked.shape, visits.tobytes(), count
    return msgpack.packb(parts)


def read_request(data: bytes) -> tuple[list[str], Array, Words, Array, int]:
    names, removed, shape, packed, count = msgpack.unpackb(data)
    visits = np.frombuffer(packed, _VISIT)
    at = np.unravel_index(visits["at"], shape)
    words = Words(np.zeros(shape, "u4"), np.zeros(shape, "u8"), np.zeros((*shape, 2), "u8"))
    asked = np.zeros(shape, bool)
    words.numbers[at], words.signatures[at] = visits["word"], visits["signature"]
    words.masks[at], asked[at] = visits["masks"], True
    return names, np.frombuffer(removed, "<u4").copy(), words, asked, count


def reply(nearest: Array, postings: Array) -> bytes:
    at = np.nonzero(nearest & scanning.PLACE_MASK != scanning.PLACE_MASK)
    return b"+" + np.rec.fromarrays([at[0], nearest[at], postings[at]], dtype=_FOUND).tobytes()


def merged(replies: Sequence[bytes], shape: tuple[int, int]) -> tuple[Array, Array]:
    """Each feature's nearest pictures among all that the shards found, each once."""
    found = np.frombuffer(b"".join(each[1:] for each in replies), _FOUND)
    found = found[np.lexsort((found["key"], found["feature"]))]
    pairs = found["feature"].astype(np.int64) << scanning.PLACE_BITS
    pairs |= found["key"] & scanning.PLACE_MASK
    found = found[np.sort(np.unique(pairs, return_index=True)[1])]
    ranks = np.arange(len(found)) - np.searchsorted(found["feature"], found["feature"])
    found, ranks = found[ranks < shape[1]], ranks[ranks < shape[1]]
    nearest, postings = no_neighbours(shape)
    nearest[found["feature"], ranks] = found["key"]
    postings[found["feature"], ranks] = found["posting"]
    return nearest, postings

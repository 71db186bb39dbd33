"""An immutable slice of the feature store and the inverted index, as a folder of arrays."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, fields
from pathlib import Path

import numpy as np

from sightmark_protocol.geometry import Array
from sightmark_server import durable
from sightmark_server.features import codebook
from sightmark_server.index.entry import Entry


@dataclass(frozen=True)
class Segment:
    # The store. Picture i owns the features from feature_starts[i] to feature_starts[i + 1].
    pictures: Array  # the catalogue's picture numbers, ascending
    feature_starts: Array
    codes: Array
    keypoints: Array
    colours: Array  # a row for each picture
    # The index. The i-th word that occurs owns posting_starts[i] to posting_starts[i + 1].
    word_bits: Array  # one bit for each possible word, in blocks of 64
    words_before: Array  # how many words occur before each block
    posting_starts: Array
    owners: Array  # places in `pictures`
    signatures: Array

    def __post_init__(self) -> None:
        # Like mapped arrays, which also spares the kernels a second compilation.
        for array in vars(self).values():
            array.flags.writeable = False

    @classmethod
    def from_entries(cls, entries: Mapping[int, Entry]) -> "Segment":
        """Keys are picture numbers, in ascending order."""
        counts = [len(entry.words) for entry in entries.values()]
        columns = {
            field.name: np.concatenate([getattr(entry, field.name) for entry in entries.values()])
            for field in fields(Entry)
        }
        owners = np.repeat(np.arange(len(counts)), counts)
        return cls._assemble(np.array(list(entries)), np.array(counts), owners, **columns)

    @classmethod
    def merge(cls, segments: Sequence["Segment"], removed: Array) -> "Segment":
        """One segment with the pictures of all these, oldest first, less the removed ones."""
        parts = []
        first_owner = 0
        for segment in segments:
            alive = ~np.isin(segment.pictures, removed)
            counts = np.diff(segment.feature_starts)
            stored, posted = np.repeat(alive, counts), alive[segment.owners]
            new_owners = first_owner + np.cumsum(alive) - 1
            parts.append(
                (
                    segment.pictures[alive],
                    counts[alive],
                    new_owners[segment.owners[posted]],
                    np.repeat(segment.words(), np.diff(segment.posting_starts))[posted],
                    segment.signatures[posted],
                    segment.codes[stored],
                    segment.keypoints[stored],
                    segment.colours[alive],
                )
            )
            first_owner += int(alive.sum())
        return cls._assemble(*(np.concatenate(column) for column in zip(*parts, strict=True)))

    @classmethod
    def _assemble(
        cls,
        pictures: Array,
        counts: Array,
        owners: Array,
        words: Array,
        signatures: Array,
        codes: Array,
        keypoints: Array,
        colours: Array,
    ) -> "Segment":
        order = np.argsort(words, kind="stable")
        words = words[order]
        firsts = np.flatnonzero(np.diff(words.astype(np.int32), prepend=-1))
        occurs = np.zeros(codebook.HALF_WORDS**2, bool)
        occurs[words] = True
        per_block = np.bincount(words[firsts] >> 6, minlength=len(occurs) // 64)
        return cls(
            pictures=pictures.astype(np.uint32),
            feature_starts=np.append(0, np.cumsum(counts)).astype(np.uint32),
            codes=codes,
            keypoints=keypoints,
            colours=colours,
            word_bits=np.packbits(occurs, bitorder="little").view("<u8"),
            words_before=(np.cumsum(per_block) - per_block).astype(np.uint32),
            posting_starts=np.append(firsts, len(words)).astype(np.uint32),
            owners=owners[order].astype(np.uint32),
            signatures=signatures[order],
        )

    @classmethod
    def open(cls, folder: Path) -> "Segment":
        names = (field.name for field in fields(cls))
        return cls(*(np.asarray(np.load(folder / f"{name}.npy", mmap_mode="r")) for name in names))

    def words(self) -> Array:
        """Those that occur, ascending."""
        return np.flatnonzero(np.unpackbits(self.word_bits.view(np.uint8), bitorder="little"))

    def save(self, folder: Path) -> None:
        folder.mkdir(parents=True)
        for name, array in vars(self).items():
            with durable.new_file(folder / f"{name}.npy") as file:
                np.save(file, array)
        durable.sync_folders([folder, folder.parent])

"""The retrieval of Gammeter's thesis, chapter 7: weighted bags of visual words."""

from collections.abc import Sequence

import numpy as np
from scipy import sparse

from sightmark_protocol.geometry import Array

SIMILARITIES = ("COS", "COS2", "IOU")
IDFS = ("IDF1", "IDF2", "IDF3")
EXPONENTS = (1.0, 0.5, 0.0)  # of the word counts; 0 makes each picture a set of words


class BagOfWords:
    """`pictures` holds each picture's word numbers, with repeats."""

    def __init__(
        self, pictures: Sequence[Array], word_count: int, similarity: str, idf: str, exponent: float
    ) -> None:
        self._similarity, self._exponent = similarity, exponent
        owners = np.repeat(np.arange(len(pictures)), [len(words) for words in pictures])
        words = np.concatenate(pictures)
        counts = sparse.csr_array(
            (np.ones(len(words)), (words, owners)), (word_count, len(pictures))
        )
        holders, occurrences = np.diff(counts.indptr), counts.sum(axis=1)
        whole, part = {
            "IDF1": (len(pictures), holders),
            "IDF2": (len(pictures), occurrences),
            "IDF3": (len(words), occurrences),
        }[idf]
        # The thesis raises the weights to the exponent too, which at 0 would discard them.
        self._idf = np.maximum(np.log(whole / np.maximum(part, 1)), 0) ** (exponent or 1)
        counts.data **= exponent
        self._terms = counts
        self._weights = {"COS": self._idf**2, "COS2": np.ones(word_count), "IOU": self._idf}[
            similarity
        ]
        self._power = 1 if similarity == "IOU" else 2
        self._sizes = counts.power(self._power).T @ self._weights

    def rank(self, query: Array) -> Array:
        words, counts = np.unique(query, return_counts=True)
        terms, shared = counts**self._exponent, self._terms[words]
        if self._similarity == "IOU":
            shared.data = np.minimum(shared.data, np.repeat(terms, np.diff(shared.indptr)))
            both = shared.T @ self._idf[words]
            scores = both / np.maximum(self._sizes + terms @ self._weights[words] - both, 1e-9)
        else:  # the query's own length is the same for every picture
            scores = shared.T @ (terms * self._idf[words] ** 2) / np.sqrt(self._sizes + 1e-9)
        return np.argsort(-scores, kind="stable")

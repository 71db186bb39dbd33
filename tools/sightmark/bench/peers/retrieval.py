"""Peers that recognise: a shortlist from SIFT features, then a geometric fit."""

import contextlib
import sys
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

import cv2
import numpy as np

from sightmark.bench.peers import sift
from sightmark_protocol.geometry import Array

Ranker = Callable[[Array], Array]  # from a query's descriptors to picture numbers, best first


def describe_file(path: Path) -> sift.Described:
    grey = cv2.imread(str(path), cv2.IMREAD_GRAYSCALE)
    if grey is None:
        raise FileNotFoundError(f"cannot read {path}")
    return sift.root_sift(grey)


def recognize(
    query: sift.Described, rank: Ranker, references: Sequence[sift.Described], left_out: int = -1
) -> int | None:
    """Of the five best pictures, the one with most inliers."""
    if not len(query.points):
        return None
    ranking = rank(query.descriptors)
    best, most = None, 0
    for picture in ranking[ranking != left_out][:5]:
        located = sift.locate(query, references[picture])
        if located is not None and len(located.query_points) > most:
            best, most = int(picture), len(located.query_points)
    return best


def flann(references: Sequence[sift.Described]) -> Ranker:
    """One kd-forest over all features; five neighbours vote by their gap to the fifth."""
    descriptors, owners = stacked(references)
    forest = cv2.flann.Index(descriptors, {"algorithm": 1, "trees": 4})

    def rank(query: Array) -> Array:
        neighbours, distances = forest.knnSearch(query, 5, params={"checks": 32})
        gaps = distances[:, -1:] - distances
        return np.argsort(-np.bincount(owners[neighbours].ravel(), gaps.ravel()))

    return rank


def asmk(references: Sequence[sift.Described], trained: Any = None) -> Ranker:
    with contextlib.redirect_stdout(sys.stderr):
        method = (trained or trained_asmk(references)).build_ivf(*stacked(references))
    return lambda query: method.query_ivf(query, np.zeros(len(query), int))[2][0]


def trained_asmk(references: Sequence[sift.Described]) -> Any:
    """The `asmk` package: 8,192 words trained on the catalogue, binary, 5 assignments, alpha 3."""
    from asmk.asmk_method import ASMKMethod

    descriptors, _ = stacked(references)
    parameters = {
        "index": {"gpu_id": None},
        "train_codebook": {"codebook": {"size": min(8192, len(descriptors) // 40)}},
        "build_ivf": {
            "kernel": {"binary": True},
            "ivf": {"use_idf": False},
            "quantize": {"multiple_assignment": 1},
            "aggregate": {},
        },
        "query_ivf": {
            "quantize": {"multiple_assignment": 5},
            "aggregate": {},
            "search": {"topk": None},
            "similarity": {"similarity_threshold": 0.0, "alpha": 3.0},
        },
    }
    with contextlib.redirect_stdout(sys.stderr):
        return ASMKMethod.initialize_untrained(parameters).train_codebook(descriptors)


def stacked(references: Sequence[sift.Described]) -> tuple[Array, Array]:
    """All descriptors, and the picture number of each."""
    owners = np.repeat(np.arange(len(references)), [len(r.points) for r in references])
    return np.concatenate([r.descriptors for r in references]), owners

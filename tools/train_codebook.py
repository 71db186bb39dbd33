"""Rebuild the shipped codebook from scikit-image's photos: `python tools/train_codebook.py`.

Needs the `bench` extra, for faiss. Raise its number in `versions.py` when committing a new file.
"""

from collections.abc import Iterator

import cv2
import faiss
import numpy as np

from sightmark import sample_photos
from sightmark_protocol import geometry, pictures
from sightmark_protocol.geometry import Array
from sightmark_server.features import codebook
from sightmark_server.features.extractor import Extractor, Selection

PHOTOS = (
    "astronaut.png", "brick.png", "camera.png", "chelsea.png", "coffee.png", "coins.png",
    "grass.png", "gravel.png", "hubble_deep_field.jpg", "ihc.png", "logo.png", "page.png",
    "motorcycle_left.png", "motorcycle_right.png", "rocket.jpg", "text.png",
)  # fmt: skip


def views() -> Iterator[Array]:
    """Every photo rescaled, squeezed, mirrored and inverted."""
    for name in PHOTOS:
        grey = cv2.cvtColor(sample_photos.load(name), cv2.COLOR_BGR2GRAY)
        width, height = geometry.size_of(grey)
        for x, y in ((0.6, 0.6), (0.85, 0.85), (1.2, 1.2), (1.1, 0.65), (0.65, 1.1)):
            view = pictures.resize(grey, (round(width * x), round(height * y)))
            for mirrored in (view, cv2.flip(view, 1)):
                yield from (mirrored, 255 - mirrored)


def balanced_pca(centred: Array) -> Array:
    """The main directions, partly whitened, and dealt so that each PQ part gets equal variance."""
    variances, directions = np.linalg.eigh(np.cov(centred.T))
    directions = (directions / variances**0.22)[:, ::-1][:, : codebook.DIMENSIONS]
    deal = np.arange(codebook.DIMENSIONS).reshape(-1, codebook.CODE_BYTES)
    deal[1::2] = deal[1::2, ::-1]
    parts = np.concatenate([deal.T[0::2], deal.T[1::2]])
    return directions[:, parts.ravel()].astype(np.float32)


def cluster_parts(vectors: Array, parts: int, clusters: int) -> Array:
    centroids = []
    for part in np.hsplit(vectors, parts):
        kmeans = faiss.Kmeans(part.shape[1], clusters, niter=25, seed=1)
        kmeans.train(np.ascontiguousarray(part))
        centroids.append(kmeans.centroids)
    return np.stack(centroids)


def main() -> None:
    descriptors = np.concatenate(
        [Extractor(view, max_enlargement=1).take(Selection()).descriptors for view in views()]
    )
    mean = descriptors.mean(axis=0)
    projection = balanced_pca(descriptors - mean)
    vectors = (descriptors - mean) @ projection
    vectors /= np.linalg.norm(vectors, axis=1, keepdims=True)
    noise = np.random.default_rng(1).normal(size=(codebook.DIMENSIONS, codebook.ROTATED_DIMENSIONS))
    np.savez_compressed(
        codebook.PATH,
        mean=mean.astype(np.float16),
        projection=projection.astype(np.float16),
        centroids=cluster_parts(vectors, 2, codebook.HALF_WORDS).astype(np.float16),
        rotation=np.linalg.qr(noise)[0].astype(np.float16),
        pq=cluster_parts(vectors, codebook.CODE_BYTES, 256).astype(np.float16),
    )
    print(f"wrote {codebook.PATH} from {len(descriptors):,} features")


if __name__ == "__main__":
    main()

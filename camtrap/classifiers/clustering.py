"""Clustering and nearest-neighbor search of embeddings."""

from collections.abc import Iterable

import faiss
import numpy as np
from numpy.typing import NDArray

from camtrap.classifiers.embeddings import Indices, l2_normalize
from camtrap.domain.arrays import Floats

_MIN_MERGE_SIMILARITY = 0.9


class SimilarityIndex:
    """Finds the visits whose embeddings are most similar to a detection's."""

    def __init__(self, projection: Floats, features: Iterable[NDArray[np.float16]]) -> None:
        """Index the rows of `features`, batches of unit vectors that `projection` has produced."""
        self._projection = projection
        self._index = faiss.IndexScalarQuantizer(
            len(projection), faiss.ScalarQuantizer.QT_fp16, faiss.METRIC_INNER_PRODUCT
        )
        for batch in features:
            self._index.add(batch.astype(np.float32))

    def find_nearest(self, feature: NDArray[np.float16], count: int) -> list[tuple[int, float]]:
        """Return the index and cosine similarity of up to `count` rows, most similar first.

        Args:
            feature: An embedding [width] from stage 1, before the projection.
            count: The maximum number of results.
        """
        query = l2_normalize(feature @ self._projection)
        similarities, indices = self._index.search(query[None], count)
        neighbors = zip(indices[0].tolist(), similarities[0].tolist(), strict=True)
        return [(index, similarity) for index, similarity in neighbors if index >= 0]


def merge_similar_clusters(centers: Floats) -> Indices:
    """Return new cluster numbers [n], shared by nearly identical unit vectors in `centers`."""
    is_similar = centers @ centers.T > _MIN_MERGE_SIMILARITY
    merged = np.full(len(centers), -1)
    for seed in np.argsort(-is_similar.sum(1), kind="stable"):
        if merged[seed] < 0:
            merged[(merged < 0) & is_similar[seed]] = merged.max() + 1
    return merged


def cluster_embeddings(features: Floats, max_clusters: int) -> Indices:
    """Return the spherical k-means cluster [n] of each unit vector, numbered without gaps."""
    if max_clusters <= 1:
        return np.zeros(len(features), np.intp)
    faiss.omp_set_num_threads(1)  # More threads would compete with the detector's.
    kmeans = faiss.Kmeans(
        features.shape[1],
        min(max_clusters, len(features)),
        niter=10,
        nredo=3 if len(features) < 2000 else 1,
        spherical=True,
        min_points_per_centroid=1,
        max_points_per_centroid=64,
    )
    kmeans.train(features)
    _, assignments = kmeans.assign(features)
    return np.unique(assignments, return_inverse=True)[1]

"""A support vector machine that predicts a pair's predicate from geometry, names and embeddings."""

import os
from collections.abc import Sequence
from functools import cache, lru_cache
from typing import Any, NamedTuple
from zlib import crc32

import numpy as np
from numpy.typing import NDArray

from camtrap.domain.arrays import Floats
from camtrap.domain.boxes import Box, compute_area, compute_intersection_area
from camtrap.errors import CamtrapError
from camtrap.utils.text import normalize_name

PAIR_EMBEDDING_DIM = 48
"""How many leading components of a detection's embedding are used."""

# Importing scikit-learn sets it, which would hide a conflict between OpenMP runtimes.
_OPENMP_OVERRIDE_VARIABLE = "KMP_DUPLICATE_LIB_OK"
_MAX_KERNEL_COMPONENTS = 1500
_KERNEL_GAMMA = 0.25
_GEOMETRY_WEIGHT = 0.3
_EMBEDDING_WEIGHT = 0.7
_RANDOM_NAME_DIM = 128
_MIN_BOX_SIDE = 1e-3
_PREDICTION_COUNT = 3

type _Matrix = NDArray[np.float64]

type Predictions = list[tuple[str, float]]
"""The most likely predicates with their probabilities, in descending order."""


class Pair(NamedTuple):
    """The classifier's input: a subject and an object."""

    names: tuple[str, str]
    boxes: tuple[Box, Box]
    embeddings: Floats | None = None
    """[2, PAIR_EMBEDDING_DIM], with zeros for a zone."""


class PairClassifier:
    """A linear SVM on an approximate RBF kernel, fitted when it is constructed."""

    def __init__(
        self, pairs: Sequence[Pair], predicates: Sequence[str], word_model: str | None
    ) -> None:
        """Fit the classifier.

        Args:
            pairs: The training examples.
            predicates: The label of each pair. At least two must be distinct.
            word_model: The name or directory of a text encoder for the pairs' names.
        """
        was_overridden = _OPENMP_OVERRIDE_VARIABLE in os.environ
        from sklearn.kernel_approximation import Nystroem
        from sklearn.svm import LinearSVC

        if not was_overridden:
            os.environ.pop(_OPENMP_OVERRIDE_VARIABLE, None)
        self._word_model = word_model
        component_count = min(_MAX_KERNEL_COMPONENTS, len(pairs))
        self._kernel = Nystroem(gamma=_KERNEL_GAMMA, n_components=component_count, random_state=0)
        kernel_features = self._kernel.fit_transform(self._build_features(pairs))
        # Few labels need a harder margin, or a rare predicate would never win.
        penalty = min(100, max(1, 3000 / len(pairs)))
        targets = np.array(predicates)
        self._svm = LinearSVC(C=penalty, dual=True, tol=0.05, random_state=0)
        self._svm.fit(kernel_features, targets)
        self._logit_scale = _fit_logit_scale(
            self._compute_margins(kernel_features), self._svm.classes_.searchsorted(targets)
        )

    def __call__(self, pairs: Sequence[Pair]) -> list[Predictions]:
        """Return the three most likely predicates of each of `pairs`."""
        margins = self._compute_margins(self._kernel.transform(self._build_features(pairs)))
        predicates = self._svm.classes_.tolist()
        return [
            [
                (predicates[index], float(row[index]))
                for index in np.argsort(-row)[:_PREDICTION_COUNT]
            ]
            for row in _compute_softmax(self._logit_scale * margins)
        ]

    def _compute_margins(self, kernel_features: _Matrix) -> _Matrix:
        """Return [pairs, predicates]. For two predicates, scikit-learn gives only one column."""
        margins: _Matrix = self._svm.decision_function(kernel_features)
        return np.stack([-margins, margins], 1) if margins.ndim == 1 else margins

    def _build_features(self, pairs: Sequence[Pair]) -> _Matrix:
        geometry = np.array([_compute_geometry(*pair.boxes) for pair in pairs])
        names = np.array(
            [
                np.concatenate([_embed_name(name, self._word_model) for name in pair.names])
                for pair in pairs
            ]
        )
        embeddings = np.zeros((len(pairs), 2 * PAIR_EMBEDDING_DIM))
        for index, pair in enumerate(pairs):
            if pair.embeddings is not None:
                embeddings[index] = pair.embeddings.ravel()
        # In single precision, nearly identical pairs make the kernel unstable.
        return np.hstack(
            [_GEOMETRY_WEIGHT * geometry, names, _EMBEDDING_WEIGHT * embeddings], dtype=np.float64
        )


def _compute_geometry(first: Box, second: Box) -> list[float]:
    """Return the relative position, size, shape and overlap of two boxes."""
    intersection = compute_intersection_area(first, second)
    first, second = _clamp_size(first), _clamp_size(second)
    mean_width = (first.width + second.width) / 2
    mean_height = (first.height + second.height) / 2
    offsets = [
        abs(first.x + first.width / 2 - second.x - second.width / 2) / mean_width / 2,
        (first.y - second.y) / mean_height,
        (first.y + first.height - second.y - second.height) / mean_height,
    ]
    ratios = [
        first.width / second.width,
        first.height / second.height,
        first.width / first.height,
        second.width / second.height,
    ]
    overlaps = [3 * intersection / compute_area(first), 3 * intersection / compute_area(second)]
    return [*(2 * np.tanh(offsets)), *(np.log(ratios) / 2), *overlaps]


def _clamp_size(box: Box) -> Box:
    x, y, width, height = box
    return Box(x, y, max(width, _MIN_BOX_SIDE), max(height, _MIN_BOX_SIDE))


@lru_cache(10_000)
def _embed_name(name: str, word_model: str | None) -> Floats:
    """Return a unit vector. Without `word_model`, it is random, so that no two names are close."""
    name = normalize_name(name)
    if word_model:
        return np.asarray(_load_text_encoder(word_model).encode(name, normalize_embeddings=True))
    signs = np.random.default_rng(crc32(name.encode())).choice([-1, 1], _RANDOM_NAME_DIM)
    return np.asarray(signs / _RANDOM_NAME_DIM**0.5, np.float32)


@cache
def _load_text_encoder(word_model: str) -> Any:
    try:
        from sentence_transformers import SentenceTransformer

        return SentenceTransformer(word_model, device="cpu")
    except ImportError:
        raise CamtrapError("`word_model` needs `pip install 'camtrap[words]'`") from None
    except (OSError, ValueError) as error:
        raise CamtrapError(f"word_model: {word_model} could not be loaded") from error


def _fit_logit_scale(margins: _Matrix, target_indices: NDArray[np.intp]) -> float:
    """Apply Platt scaling, with its label smoothing for small samples."""
    class_count = margins.shape[1]
    smoothing = 1 / (np.bincount(target_indices)[target_indices, None] + 2)
    targets = smoothing / class_count + (1 - smoothing) * np.eye(class_count)[target_indices]

    def compute_log_likelihood(scale: float) -> float:
        return float((targets * np.log(_compute_softmax(scale * margins) + 1e-12)).sum())

    return float(max(np.geomspace(0.5, 8, 17), key=compute_log_likelihood))


def _compute_softmax(logits: _Matrix) -> _Matrix:
    exponentials = np.exp(logits - logits.max(1, keepdims=True))
    probabilities: _Matrix = exponentials / exponentials.sum(1, keepdims=True)
    return probabilities

"""Short- and long-term attention, which mixes a detection's embedding with similar, clearer ones.

The attention of stage 2 learns how boxes relate and not what they show, so that it transfers to new
cameras. Species depend on what they show, so these two have the embeddings themselves as values.
"""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import lru_cache
from itertools import pairwise
from typing import Any

import numpy as np
from numpy.typing import NDArray

from camtrap.classifiers.embeddings import (
    UNTIMED,
    EmbeddingBatch,
    Indices,
    find_representatives,
    l2_normalize,
    sigmoid,
)
from camtrap.domain.arrays import Floats
from camtrap.domain.options import Context
from camtrap.domain.sequences import INDEPENDENT_VISIT_GAP_SECONDS, SEQUENCE_GAP_SECONDS
from camtrap.utils.time import SECONDS_PER_DAY

MIN_KEY_CONFIDENCE = 0.5
"""Other detections treat one with at least this confidence as an animal."""

_SHORT_TERM_RADIUS_ROWS = 48
_SHORT_TERM_TEMPERATURE = 0.5
# Below this similarity a confident detection ignores another, so that two species stay distinct.
_GATE_SIMILARITY = 0.5
_GATE_TEMPERATURE = 0.04

_LONG_TERM_RADIUS_SECONDS = 30 * SECONDS_PER_DAY
_LONG_TERM_TOP_K = 8
_LONG_TERM_TEMPERATURE = 0.15
# The similarity of an implicit key with a zero value, which absorbs the weight if none is relevant.
_NULL_SLOT_SIMILARITY = 0.8
_SPACING_NEIGHBOR_COUNT = 4
_MAX_UNTIMED_KEYS = 6000

_QUERY_BLOCK_SIZE = 128
_CHUNK_SIZE = 30_000


@dataclass(frozen=True)
class AttentionOutput:
    """The projected embeddings of a batch, as unit vectors, at each step of the attention."""

    single_frame: Floats
    """[n, width]: before either attention."""
    short_term: Floats
    """[n, width]: after the short-term attention. With Context.NONE, `single_frame` itself."""
    long_term: Floats
    """[n, width]: after the short-term and the long-term attention."""
    spacing: Floats
    """[n]: the mean cosine distance to the nearest animals of other visits, or NaN."""
    support: Floats
    """[n]: the highest similarity to a confident detection in another frame of its sequence."""
    representatives: Indices
    """[n]: the result of `find_representatives`."""


def apply_attention(
    batch: EmbeddingBatch, projection: Floats, context: Context
) -> Iterator[tuple[slice, AttentionOutput]]:
    """Yield consecutive slices of `batch`, each with its output.

    The slices end between visits, and bound the memory that a busy camera needs.
    """
    visits = batch.visit_indices
    starts = np.unique(visits.searchsorted(visits[::_CHUNK_SIZE])).tolist()
    chunks = [slice(start, end) for start, end in pairwise([*starts, len(batch)])]

    @lru_cache(1)  # Most batches are one chunk, which both passes then share.
    def attend_chunk(chunk: slice) -> AttentionOutput:
        return _apply_short_term(batch[chunk], projection, context)

    if context is Context.NONE:
        for chunk in chunks:
            yield chunk, attend_chunk(chunk)
        return

    key_times = []
    key_features = []
    for chunk in chunks:
        attended = attend_chunk(chunk)
        is_representative = attended.representatives == np.arange(len(attended.representatives))
        is_key = is_representative & (batch.confidence[chunk] >= MIN_KEY_CONFIDENCE)
        key_times.append(batch.times[chunk][is_key])
        key_features.append(attended.short_term[is_key])
    for chunk in chunks:
        attended = attend_chunk(chunk)
        features, spacing = _apply_long_term(
            batch.times[chunk],
            attended.short_term,
            np.concatenate(key_times),
            np.concatenate(key_features),
            include_future=context is Context.FULL,
        )
        yield chunk, replace(attended, long_term=features, spacing=spacing)


def _apply_short_term(
    batch: EmbeddingBatch, projection: Floats, context: Context
) -> AttentionOutput:
    """Project the embeddings, and attend to those of the same sequence unless `context` is NONE."""
    features = l2_normalize(batch.features.astype(np.float32) @ projection)
    attended = features
    support = np.zeros(len(batch), np.float32)
    if context is not Context.NONE:
        attended = np.empty_like(features)
        for start in range(0, len(batch), _QUERY_BLOCK_SIZE):
            queries = np.arange(start, min(start + _QUERY_BLOCK_SIZE, len(batch)))
            attended[queries], support[queries] = _attend_within_sequence(
                batch, features, queries, include_future=context is Context.FULL
            )
    return AttentionOutput(
        single_frame=features,
        short_term=attended,
        long_term=attended,
        spacing=np.full(len(batch), np.nan, np.float32),
        support=support,
        representatives=find_representatives(batch, attended),
    )


def _attend_within_sequence(
    batch: EmbeddingBatch, features: Floats, queries: Indices, *, include_future: bool
) -> tuple[Floats, Floats]:
    """Return the attended features and the support of the consecutive rows `queries`."""
    keys = np.arange(
        max(0, queries[0] - _SHORT_TERM_RADIUS_ROWS),
        min(queries[-1] + 1 + _SHORT_TERM_RADIUS_ROWS, len(batch)),
    )
    time_offsets = batch.times[keys] - batch.times[queries, None]
    mask = _is_in_window(time_offsets, SEQUENCE_GAP_SECONDS, include_future=include_future)
    mask &= np.abs(keys - queries[:, None]) <= _SHORT_TERM_RADIUS_ROWS

    similarity = features[queries] @ features[keys].T
    gate_threshold = _GATE_SIMILARITY * batch.confidence[queries, None]
    gate = sigmoid((similarity - gate_threshold) / _GATE_TEMPERATURE)
    affinity = np.exp((similarity - 1) / _SHORT_TERM_TEMPERATURE)
    weights = np.where(mask, gate * batch.confidence[keys] * affinity, 0)

    mask &= batch.frames[keys] != batch.frames[queries, None]
    mask &= batch.confidence[keys] >= MIN_KEY_CONFIDENCE
    return l2_normalize(weights @ features[keys]), np.where(mask, similarity, 0).max(1)


def _apply_long_term(
    times: NDArray[np.float64],
    features: Floats,
    key_times: NDArray[np.float64],
    key_features: Floats,
    *,
    include_future: bool,
) -> tuple[Floats, Floats]:
    """Attend to the representatives of other visits. Return the attended features and spacing.

    An animal's visit is one key however many frames it has, and the keys' weights sum to less than
    the query's own. So a common species cannot absorb a rare one.
    """
    attended = features.copy()
    spacing = np.full(len(features), np.nan, np.float32)
    timed_count = int(times.searchsorted(UNTIMED))
    block_starts = [
        *range(0, timed_count, _QUERY_BLOCK_SIZE),
        *range(timed_count, len(features), _QUERY_BLOCK_SIZE),
    ]
    for start, end in pairwise([*block_starts, len(features)]):
        queries = slice(start, end)
        keys, mask = _select_long_term_keys(
            times[queries], key_times, include_future=include_future
        )
        if not mask.any():
            continue
        similarity = np.where(mask, features[queries] @ key_features[keys].T, -np.inf)
        top_count = min(_LONG_TERM_TOP_K, similarity.shape[1])
        top_keys = np.argpartition(-similarity, top_count - 1)[:, :top_count]
        similarity = np.take_along_axis(similarity, top_keys, 1)

        weights: Any = np.exp((similarity - _NULL_SLOT_SIMILARITY) / _LONG_TERM_TEMPERATURE)
        weights /= 1 + weights.sum(1, keepdims=True)
        retrieved = (weights[:, None] @ key_features[keys][top_keys])[:, 0]
        attended[queries] = l2_normalize(features[queries] + retrieved)

        neighbor_similarity = np.sort(similarity.clip(0))[:, -_SPACING_NEIGHBOR_COUNT:]
        mean_similarity = neighbor_similarity.sum(1) / _SPACING_NEIGHBOR_COUNT
        spacing[queries] = np.where(mask.any(1), 1 - mean_similarity, np.nan)
    return attended, spacing


def _select_long_term_keys(
    times: NDArray[np.float64], key_times: NDArray[np.float64], *, include_future: bool
) -> tuple[slice, NDArray[np.bool_]]:
    """Return a slice of the keys, and the attention mask [len(times), keys in the slice].

    `times` are either all timed or all untimed. Untimed queries use a sample of all keys.
    """
    is_timed = times[0] < UNTIMED
    if is_timed:
        first = key_times.searchsorted(times[0] - _LONG_TERM_RADIUS_SECONDS)
        last = key_times.searchsorted(times[-1] + _LONG_TERM_RADIUS_SECONDS + 1)
        keys = slice(first, last)
    else:
        keys = slice(None, None, len(key_times) // _MAX_UNTIMED_KEYS + 1)
    time_offsets = key_times[keys] - times[:, None]
    mask = np.abs(time_offsets) >= INDEPENDENT_VISIT_GAP_SECONDS
    if is_timed:
        mask &= _is_in_window(
            time_offsets, _LONG_TERM_RADIUS_SECONDS, include_future=include_future
        )
    return keys, mask


def _is_in_window(
    time_offsets: NDArray[np.float64], radius_seconds: int, *, include_future: bool
) -> NDArray[np.bool_]:
    max_offset = radius_seconds if include_future else 0
    return (time_offsets >= -radius_seconds) & (time_offsets <= max_offset)

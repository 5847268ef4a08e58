"""Exact nearest-neighbor search over long-term entries. Derived from SQLite, and never stored."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import faiss
import numpy as np
from numpy.typing import NDArray

from memory_store.records import Entries, FrameRecord

KEY_WIDTH = 64
"""How many leading coordinates of a feature are searched."""

# Queries times their width. FAISS's default is far higher, and half again as slow here.
_BLAS_THRESHOLD = 32 * KEY_WIDTH


class Span(NamedTuple):
    """A half-open range of an index's entries."""

    start: int
    end: int


type SpanPair = tuple[Span, Span]
"""The ranges before and after a frame in which its neighbors may lie."""


class _Matches(NamedTuple):
    """Both arrays are [queries, neighbors]."""

    similarities: NDArray[np.float32]
    indices: NDArray[np.int64]


@dataclass(frozen=True)
class Index:
    """Entries in order of time and then frame key: the same order however the frames arrived."""

    entries: Entries
    frame_keys: NDArray[np.bytes_]
    search_keys: NDArray[np.float32]

    @staticmethod
    def from_records(records: Iterable[FrameRecord]) -> Index | None:
        """Index the long-term entries of `records`. Return None if there are no records."""
        # Indexing with an array makes copies, so that the other entries can be freed.
        long_term = {
            record.frame_key: record.entries[np.arange(record.long_term_count)]
            for record in records
        }
        if not long_term:
            return None
        entries = Entries.concatenate(list(long_term.values()))
        counts = [len(frame_entries) for frame_entries in long_term.values()]
        frame_keys = np.repeat(np.array(list(long_term), "S"), counts)
        return Index(entries, frame_keys, _compute_search_keys(entries)).sort_entries()

    @staticmethod
    def concatenate(parts: Sequence[Index]) -> Index:
        """Join `parts` without sorting them."""
        return Index(
            entries=Entries.concatenate([part.entries for part in parts]),
            frame_keys=np.concatenate([part.frame_keys for part in parts]),
            search_keys=np.concatenate([part.search_keys for part in parts]),
        )

    @cached_property
    def frame_starts(self) -> NDArray[np.intp]:
        """The index of each frame's first entry."""
        return np.flatnonzero(np.r_[True, self.frame_keys[1:] != self.frame_keys[:-1]])

    @cached_property
    def frame_times(self) -> NDArray[np.float64]:
        """The time of each frame."""
        return self.entries.times[self.frame_starts]

    def sort_entries(self) -> Index:
        """Return the index in order of time and frame key."""
        return self._select(np.lexsort((self.frame_keys, self.entries.times)))

    def sample_frames(self, frame_count: int) -> Index:
        """Return the entries of the `frame_count` frames whose keys sort first."""
        last_key = np.unique(self.frame_keys)[:frame_count][-1]
        return self._select(np.flatnonzero(self.frame_keys <= last_key))

    def count_before(self, time: float) -> int:
        """Return how many entries are earlier than `time`."""
        return int(np.searchsorted(self.entries.times, time))

    def get_spans_around_media(self, record: FrameRecord) -> SpanPair:
        """Return the spans around an untimed frame's media, which sorts after all timed frames."""
        timed_count = self.count_before(np.nan)
        untimed_keys = self.frame_keys[timed_count:]
        start, end = timed_count + untimed_keys.searchsorted(np.array(record.media_key_range, "S"))
        return Span(0, int(start)), Span(int(end), len(self.entries))

    def find_neighbors(
        self, frames: Sequence[Entries], spans: Sequence[SpanPair], count: int
    ) -> list[NDArray[np.int64]]:
        """Return for each frame [proposals, at most count] indices of the most similar entries.

        What the frames' `spans` have in common is searched for all of them in one matrix product.
        """
        # A few queries gain nothing from threads, which would compete with the detector's.
        faiss.omp_set_num_threads(1)
        faiss.cvar.distance_compute_blas_threshold = _BLAS_THRESHOLD
        queries = _compute_search_keys(Entries.concatenate(frames))
        common_spans = [_intersect_spans(side) for side in zip(*spans, strict=True)]
        common_matches = [self._search(queries, span, count) for span in common_spans]
        neighbors, start = [], 0
        for frame, frame_spans in zip(frames, spans, strict=True):
            rows = slice(start, start + len(frame))
            start += len(frame)
            matches = [_Matches(m.similarities[rows], m.indices[rows]) for m in common_matches]
            for span, common_span in zip(frame_spans, common_spans, strict=True):
                for remainder in _subtract_span(span, common_span):
                    matches.append(self._search(queries[rows], remainder, count))
            similarities = np.hstack([match.similarities for match in matches])
            indices = np.hstack([match.indices for match in matches])
            best = np.lexsort((indices, -similarities))[:, :count]
            neighbors.append(np.take_along_axis(indices, best, axis=1))
        return neighbors

    def _select(self, indices: NDArray[np.intp]) -> Index:
        return Index(self.entries[indices], self.frame_keys[indices], self.search_keys[indices])

    def _search(self, queries: NDArray[np.float32], span: Span, count: int) -> _Matches:
        if span.start >= span.end:
            shape = (len(queries), 0)
            return _Matches(np.empty(shape, np.float32), np.empty(shape, np.int64))
        keys = self.search_keys[span.start : span.end]
        similarities, indices = faiss.knn(
            queries, keys, min(count, len(keys)), faiss.METRIC_INNER_PRODUCT
        )
        return _Matches(similarities, indices + span.start)


def _intersect_spans(spans: Sequence[Span]) -> Span:
    return Span(max(span.start for span in spans), min(span.end for span in spans))


def _subtract_span(span: Span, inner: Span) -> list[Span]:
    if inner.start >= inner.end:
        return [span]
    return [Span(span.start, inner.start), Span(inner.end, span.end)]


def _compute_search_keys(entries: Entries) -> NDArray[np.float32]:
    keys = entries.features[:, :KEY_WIDTH].astype(np.float32)
    faiss.normalize_L2(keys)
    return keys

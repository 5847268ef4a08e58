"""Stores each camera's entries, and retrieves those that a frame may attend to."""

from collections import OrderedDict, defaultdict
from collections.abc import Iterable, Iterator, Sequence
from itertools import batched
from typing import Any

from sqlalchemy import ColumnElement, Connection, Select, delete, event, insert, select, update

from memory_store.context import MemoryContext
from memory_store.index import Index, Span, SpanPair
from memory_store.records import SECONDS_PER_DAY, FrameBatch, FrameRecord, get_day_number
from memory_store.sampling import (
    LONG_TERM_GAP_SECONDS,
    WINDOW_DAYS,
    ContextWindow,
    select_background_frames,
    select_evenly_spaced,
)
from memory_store.schema import memory
from memory_store.serialization import decode_record, encode_record
from memory_store.short_term import find_short_term_frames

NEIGHBOR_COUNT = 32

_BATCH_SIZE = 64

# Long-term memory takes the frames whose hashes sort first, so that a camera in a gale costs no
# more than a busy one, and the order of arrival cannot matter.
_DAY_SAMPLE_SIZE = 400
_UNTIMED_SAMPLE_SIZE = 10_000

_MAX_CACHED_ENTRIES = 150_000
# One whole window always stays cached, or every frame of a busy camera would load it again.
_MIN_CACHED_DAYS = 2 * WINDOW_DAYS + 2

type _CacheKey = tuple[str, int | None]
"""A camera and a day. The day None is the index for frames without a time."""


class MemoryBank:
    """Every camera's entries from one version of stage 1. The caller commits the connection.

    It caches what it reads, so it must be the only writer of its table.
    """

    def __init__(self, connection: Connection, version: str) -> None:
        self._connection = connection
        self.version = version
        self.rewrite_count = 0
        """Incremented whenever a stored frame is removed or moved."""
        self._indexes: OrderedDict[_CacheKey, Index | None] = OrderedDict()
        self._cached_entry_count = 0
        event.listen(connection, "rollback", lambda _: self.drop_indexes())

    def add_frames(self, camera: str, records: list[FrameRecord]) -> None:
        """Store frames that the camera does not have yet."""
        rows = [
            {"camera": camera, "version": self.version, **encode_record(record)}
            for record in records
        ]
        self._connection.execute(insert(memory), rows)
        for day, day_records in (_group_by_day(records) | {None: records}).items():
            if (camera, day) in self._indexes:
                parts = [self._evict_index((camera, day)), Index.from_records(day_records)]
                index = Index.concatenate([part for part in parts if part]).sort_entries()
                self._cache_index((camera, day), index.sample_frames(_get_sample_size(day)))

    def remove_frame(self, camera: str, frame_key: str) -> None:
        """Delete a frame, whichever version made its entries."""
        self._connection.execute(delete(memory).where(self._begin_rewrite(camera, frame_key)))

    def move_frame(self, camera: str, frame_key: str, new_camera: str, time: int | None) -> None:
        """Assign a frame to another camera, or another time."""
        statement = update(memory).where(self._begin_rewrite(camera, frame_key))
        self._connection.execute(statement.values(camera=new_camera, time=time))
        self._invalidate_indexes(new_camera, time)

    def list_frame_keys(self, camera: str, day: int | None) -> list[str]:
        """Return one day's frame keys in order of time; for None, those without a time."""
        query = self._select_day(camera, day).with_only_columns(memory.c.frame)
        return list(self._connection.scalars(query.order_by(memory.c.time, memory.c.frame)))

    def load_frames(self, camera: str, frame_keys: Iterable[str]) -> Iterator[FrameRecord]:
        """Return those of the frames that are stored, of any version."""
        is_requested = memory.c.frame.in_(list(frame_keys))
        query = select(memory).where(memory.c.camera == camera, is_requested)
        return map(decode_record, self._connection.execute(query))

    def drop_indexes(self) -> None:
        """Empty the cache, as is necessary after a failed transaction."""
        self._indexes.clear()
        self._cached_entry_count = 0

    def retrieve_contexts(
        self, camera: str, records: list[FrameRecord], window: ContextWindow
    ) -> Iterator[MemoryContext]:
        """Yield what each stored frame may attend to, grouped by day."""
        for day, day_records in _group_by_day(records).items():
            index = self._build_window_index(camera, day, window)
            for batch in batched(day_records, _BATCH_SIZE, strict=False):
                yield from self._retrieve_batch(camera, batch, index, window)

    def _build_window_index(self, camera: str, day: int | None, window: ContextWindow) -> Index:
        if day is None:
            index = self._get_index(camera, None)
            assert index is not None  # It holds at least the frames that are being scored.
            return index
        last_day = day + WINDOW_DAYS if window.future else day
        parts = (self._get_index(camera, d) for d in range(day - WINDOW_DAYS, last_day + 1))
        return Index.concatenate([part for part in parts if part])

    def _retrieve_batch(
        self, camera: str, records: Sequence[FrameRecord], index: Index, window: ContextWindow
    ) -> Iterator[MemoryContext]:
        short_term_keys = [
            find_short_term_frames(self._connection, camera, self.version, record, window)
            for record in records
        ]
        background_keys = [_find_background_keys(record, index, window) for record in records]
        all_keys = {key for keys in (*short_term_keys, *background_keys) for key in keys}
        loaded = {record.frame_key: record for record in self.load_frames(camera, all_keys)}
        spans = [_get_search_spans(record, index, window) for record in records]
        neighbors = index.find_neighbors([r.entries for r in records], spans, NEIGHBOR_COUNT)
        for record, short_term, background, indices in zip(
            records, short_term_keys, background_keys, neighbors, strict=True
        ):
            yield MemoryContext(
                frame=record,
                short_term=FrameBatch.from_records([loaded[key] for key in short_term], record),
                neighbors=index.entries[indices],
                neighbor_frames=index.frame_keys[indices],
                background=FrameBatch.from_records([loaded[key] for key in background], record),
            )

    def _get_index(self, camera: str, day: int | None) -> Index | None:
        """Return a day's long-term entries; for None, a sample of the whole camera's."""
        if (camera, day) in self._indexes:
            self._indexes.move_to_end((camera, day))
            return self._indexes[camera, day]
        query = self._select_camera(camera) if day is None else self._select_day(camera, day)
        query = query.with_only_columns(memory.c.frame).order_by(memory.c.frame)
        frame_keys = self._connection.scalars(query.limit(_get_sample_size(day))).all()
        index = Index.from_records(self.load_frames(camera, frame_keys)) if frame_keys else None
        self._cache_index((camera, day), index)
        return index

    def _begin_rewrite(self, camera: str, frame_key: str) -> ColumnElement[bool]:
        """Evict the indexes that hold a frame, and return the condition that selects it."""
        condition = (memory.c.camera == camera) & (memory.c.frame == frame_key)
        for time in self._connection.scalars(select(memory.c.time).where(condition)):
            self._invalidate_indexes(camera, time)
            self.rewrite_count += 1
        return condition

    def _invalidate_indexes(self, camera: str, time: int | None) -> None:
        self._evict_index((camera, get_day_number(time)))
        self._evict_index((camera, None))

    def _cache_index(self, key: _CacheKey, index: Index | None) -> None:
        self._indexes[key] = index
        self._cached_entry_count += _get_cache_cost(index)
        while (
            self._cached_entry_count > _MAX_CACHED_ENTRIES and len(self._indexes) > _MIN_CACHED_DAYS
        ):
            self._evict_index(next(iter(self._indexes)))

    def _evict_index(self, key: _CacheKey) -> Index | None:
        if key in self._indexes:
            self._cached_entry_count -= _get_cache_cost(self._indexes[key])
        return self._indexes.pop(key, None)

    def _select_camera(self, camera: str) -> Select[Any]:
        return select(memory).where(memory.c.camera == camera, memory.c.version == self.version)

    def _select_day(self, camera: str, day: int | None) -> Select[Any]:
        if day is None:
            return self._select_camera(camera).where(memory.c.time.is_(None))
        start = day * SECONDS_PER_DAY
        is_on_day = memory.c.time.between(start, start + SECONDS_PER_DAY - 1)
        return self._select_camera(camera).where(is_on_day)


def _find_background_keys(record: FrameRecord, index: Index, window: ContextWindow) -> list[str]:
    if record.time is not None:
        frame_indices = select_background_frames(index.frame_times, record.time, window)
    elif window.long_term:
        frame_indices = select_evenly_spaced(len(index.frame_times))
    else:
        return []
    frame_keys = index.frame_keys[index.frame_starts[frame_indices]].astype(str).tolist()
    start, end = record.media_key_range
    return [key for key in frame_keys if not start <= key < end]


def _get_search_spans(record: FrameRecord, index: Index, window: ContextWindow) -> SpanPair:
    if record.time is None:
        if window.long_term:
            return index.get_spans_around_media(record)
        return Span(0, 0), Span(0, 0)
    first, last = window.get_time_range(record.time, window.long_term)
    gap_start = record.time - LONG_TERM_GAP_SECONDS
    gap_end = record.time + LONG_TERM_GAP_SECONDS + 1
    return (
        Span(index.count_before(first), index.count_before(gap_start)),
        Span(index.count_before(gap_end), index.count_before(last + 1)),
    )


def _get_sample_size(day: int | None) -> int:
    return _UNTIMED_SAMPLE_SIZE if day is None else _DAY_SAMPLE_SIZE


def _get_cache_cost(index: Index | None) -> int:
    return len(index.entries) if index else 1


def _group_by_day(records: Iterable[FrameRecord]) -> dict[int | None, list[FrameRecord]]:
    records_by_day = defaultdict(list)
    for record in records:
        records_by_day[get_day_number(record.time)].append(record)
    return records_by_day

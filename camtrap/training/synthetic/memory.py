"""Retrieves training frames from a real memory bank, in every configuration of the pipeline."""

from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from functools import partial
from itertools import batched
from typing import NamedTuple

import numpy as np

from camtrap.training.synthetic.repeats import (
    LabeledRecord,
    generate_repeats,
    simulate_fixed_position,
)
from memory_store import (
    SECONDS_PER_DAY,
    ContextWindow,
    FrameRecord,
    MemoryContext,
)
from memory_store.temporary import open_temporary_bank

# Bounds the memory that training needs, however large the datasets are.
_MAX_QUERY_COUNT = 10_000

_MOVE_PROBABILITY = 0.2
_MAX_MOVED_FRAMES = 100
_FRAMES_PER_JOB = 60

type Queries = Iterator[tuple[MemoryContext, LabeledRecord]]


class _Configuration(NamedTuple):
    window: ContextWindow
    has_times: bool
    frequency: float


_CONFIGURATIONS = (
    _Configuration(ContextWindow(future=True), has_times=True, frequency=1),
    _Configuration(ContextWindow(future=False), has_times=True, frequency=0.6),
    _Configuration(ContextWindow(future=True), has_times=False, frequency=0.35),
    _Configuration(
        ContextWindow(future=True, long_term=SECONDS_PER_DAY), has_times=True, frequency=0.15
    ),
)


def create_query_jobs(frames: list[LabeledRecord]) -> list[Callable[[], Queries]]:
    """Return picklable functions that together yield the frames of stage 2 with their contexts."""
    random = np.random.default_rng(0)
    frames_by_camera = defaultdict(list)
    for frame in frames:
        frames_by_camera[frame.metadata.camera].append(frame)
    isolated, cameras = frames_by_camera.pop(None, []), list(frames_by_camera.values())
    jobs: list[Callable[[], Queries]] = [
        partial(_query_without_memory, batch)
        for batch in batched(isolated, _FRAMES_PER_JOB, strict=False)
    ]
    query_fraction = _MAX_QUERY_COUNT / max(1, len(frames) - len(isolated))
    for camera in cameras:
        for configuration in _CONFIGURATIONS:
            earlier: list[FrameRecord] = []
            if len(camera) < _MAX_MOVED_FRAMES and random.random() < _MOVE_PROBABILITY:
                earlier = _simulate_camera_move(camera, cameras[random.integers(len(cameras))])
            probability = query_fraction * configuration.frequency
            jobs.append(
                partial(_query_camera, camera, earlier, configuration, probability, len(jobs))
            )
    unrelated = [*isolated, *(frame for camera in cameras for frame in camera[::10])]
    unrelated = [frame for frame in unrelated if frame.target.has_supervision]
    for indices in _sample_batches(len(unrelated), _MAX_QUERY_COUNT // 6, random):
        jobs.append(partial(_query_unrelated_images, [unrelated[index] for index in indices]))
    for indices in _sample_batches(len(unrelated), _MAX_QUERY_COUNT // 2, random):
        batch = [unrelated[index] for index in indices]
        jobs.append(partial(_query_fixed_positions, batch, len(jobs)))
    return jobs


def retrieve_contexts(
    stored: list[FrameRecord], queries: list[FrameRecord], window: ContextWindow
) -> Iterator[MemoryContext]:
    """Yield the context of every record of `queries`, from a temporary bank that holds `stored`."""
    with open_temporary_bank() as bank:
        bank.add_frames("camera", stored)
        yield from bank.retrieve_contexts("camera", queries, window)


def _sample_batches(total: int, limit: int, random: np.random.Generator) -> Iterator[Sequence[int]]:
    return batched(random.permutation(total)[:limit].tolist(), _FRAMES_PER_JOB, strict=False)


def _query_without_memory(frames: Sequence[LabeledRecord]) -> Queries:
    for frame in frames:
        yield MemoryContext.without_memory(frame.record), frame


def _query_camera(
    frames: list[LabeledRecord],
    earlier: list[FrameRecord],
    configuration: _Configuration,
    probability: float,
    seed: int,
) -> Queries:
    random, records = np.random.default_rng(seed), [frame.record for frame in frames]
    stored = [*records, *generate_repeats(records, random), *earlier]
    if not configuration.has_times:
        stored = [replace(record, time=None) for record in stored]
    selected = {
        frame.record.frame_key: frame
        for frame in frames
        if frame.target.has_supervision and random.random() < probability
    }
    queries = [record for record in stored if record.frame_key in selected]
    for context in retrieve_contexts(stored, queries, configuration.window):
        yield context, selected[context.frame.frame_key]


def _query_unrelated_images(frames: list[LabeledRecord]) -> Queries:
    """Simulate a directory of images from different places, whose memory should have no effect."""
    frames_by_key = {frame.record.frame_key: frame for frame in frames}
    records = [replace(frame.record, time=None) for frame in frames]
    for context in retrieve_contexts(records, records, ContextWindow(future=True)):
        yield context, frames_by_key[context.frame.frame_key]


def _query_fixed_positions(frames: list[LabeledRecord], seed: int) -> Queries:
    random = np.random.default_rng(seed)
    for frame in frames:
        query, copies = simulate_fixed_position(frame, random)
        window = ContextWindow(future=random.random() < 0.7)
        [context] = retrieve_contexts([query.record, *copies], [query.record], window)
        yield context, query


def _simulate_camera_move(
    frames: list[LabeledRecord], other_frames: list[LabeledRecord]
) -> list[FrameRecord]:
    """Return another camera's records, shifted to end an hour before the first of `frames`."""
    start_times = [frame.record.time for frame in frames if frame.record.time is not None]
    records = [frame.record for frame in other_frames[:_MAX_MOVED_FRAMES]]
    times = [record.time for record in records if record.time is not None]
    if other_frames is frames or not times or not start_times:
        return []
    shift = min(start_times) - max(times) - 3600
    return [replace(record, time=record.time and record.time + shift) for record in records]

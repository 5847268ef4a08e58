"""Grouping by time: the one gap rule, and every threshold that is applied with it.

The thresholds differ on purpose. `memory_store` stands alone and so defines its own.
"""

from collections.abc import Callable, Iterable, Iterator

SEQUENCE_GAP_SECONDS = 120
"""A longer gap starts a new sequence (a burst), whatever species the images show."""

EVENT_GAP_SECONDS = 1800
"""By default, a record at least this long after the last of its species starts a new event."""

VISIT_GAP_SECONDS = 300
"""A longer gap starts a new visit, the unit in which embeddings are clustered."""

MAX_VISIT_SECONDS = 3600
"""A visit also ends at each multiple of this, so that a busy camera has visits of bounded size."""

INDEPENDENT_VISIT_GAP_SECONDS = 1800
"""The species classifier's long-term attention uses only detections at least this far away."""

ZONE_CROSSING_GAP_SECONDS = 30
"""Entering or leaving a zone is inferred only between frames at most this far apart."""

DWELL_GAP_SECONDS = 120
"""A longer gap between two frames with a species in a zone starts a new dwell period."""

TRIGGER_GAP_SECONDS = 60
"""In training and evaluation, images at most this far apart are from one trigger of the camera."""


def split_by_gap[T](
    items: Iterable[T],
    max_gap_seconds: float,
    *,
    get_start: Callable[[T], float | None],
    get_end: Callable[[T], float | None] | None = None,
) -> Iterator[list[T]]:
    """Yield runs of `items` that have no gap longer than `max_gap_seconds`.

    Args:
        items: One camera's or station's, in order of start time.
        max_gap_seconds: The longest gap from the latest end in a run to the next start.
        get_start: Returns an item's time in seconds. An item with None is a run of its own.
        get_end: Returns an item's end, as for a video. By default an item has no duration.
    """
    run: list[T] = []
    run_end: float | None = None
    for item in items:
        start = get_start(item)
        if run and (start is None or run_end is None or start - run_end > max_gap_seconds):
            yield run
            run = []
            run_end = None
        run.append(item)
        if start is not None:
            end = get_end(item) if get_end else None
            end = start if end is None else end
            run_end = end if run_end is None else max(run_end, end)
    if run:
        yield run


def split_into_sequences[T](
    items: Iterable[T],
    *,
    get_start: Callable[[T], float | None],
    get_end: Callable[[T], float | None] | None = None,
) -> Iterator[list[T]]:
    """Yield the sequences of `items`, with the arguments of `split_by_gap`.

    Unlike an event, a sequence depends on times alone, so relabelling never changes it.
    """
    return split_by_gap(items, SEQUENCE_GAP_SECONDS, get_start=get_start, get_end=get_end)


def is_independent(elapsed_seconds: float, gap_seconds: float) -> bool:
    """Return whether a record starts a new event `elapsed_seconds` after its reference record.

    As in camtrapR, a record exactly `gap_seconds` later is independent, unless that is 0.
    """
    return elapsed_seconds >= gap_seconds and elapsed_seconds > 0

"""Arithmetic on half-open intervals of seconds."""

from collections.abc import Iterable

from camtrap.utils.time import iso_to_seconds

type Interval = tuple[int, int]
"""An inclusive start and an exclusive end."""

ALL_TIME: Interval = iso_to_seconds("1900-01-01"), iso_to_seconds("3000-01-01")


def merge_intervals(intervals: Iterable[Interval]) -> list[Interval]:
    """Return the union of `intervals` as sorted, non-empty intervals that do not touch."""
    merged: list[Interval] = []
    for start, end in sorted(intervals):
        if start >= end:
            continue
        if merged and start <= merged[-1][1]:
            previous_start, previous_end = merged[-1]
            merged[-1] = previous_start, max(end, previous_end)
        else:
            merged.append((start, end))
    return merged


def clip_intervals(intervals: Iterable[Interval], lower: int, upper: int) -> list[Interval]:
    """Return the parts of [lower, upper) that `intervals` cover."""
    return merge_intervals((max(start, lower), min(end, upper)) for start, end in intervals)


def find_gaps(intervals: Iterable[Interval], lower: int, upper: int) -> list[Interval]:
    """Return the parts of [lower, upper) that `intervals` do not cover."""
    covered = clip_intervals(intervals, lower, upper)
    gap_starts = [lower, *(end for _, end in covered)]
    gap_ends = [*(start for start, _ in covered), upper]
    return merge_intervals(zip(gap_starts, gap_ends, strict=True))


def bin_intervals(intervals: Iterable[Interval], origin: int, step: int) -> dict[int, int]:
    """Return the covered seconds by bin index, for bins of `step` seconds counted from `origin`."""
    seconds_by_bin: dict[int, int] = {}
    for start, end in intervals:
        for index in range((start - origin) // step, (end - 1 - origin) // step + 1):
            bin_start = origin + index * step
            overlap = min(end, bin_start + step) - max(start, bin_start)
            seconds_by_bin[index] = seconds_by_bin.get(index, 0) + overlap
    return seconds_by_bin

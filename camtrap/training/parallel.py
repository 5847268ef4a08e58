"""Runs independent, jobs in worker processes or threads."""

import multiprocessing
import operator
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import ProcessPoolExecutor, ThreadPoolExecutor

import torch

from camtrap.models.runtimes.selection import CPU_CORE_COUNT

# With fewer cores, the caller's own work occupies them, and a worker only adds its start-up time.
_MIN_WORKER_COUNT = 4


def run_jobs[T](jobs: Sequence[Callable[[], T]], worker_count: int = CPU_CORE_COUNT) -> Iterator[T]:
    """Yield the result of every picklable job, in order."""
    worker_count = min(worker_count, len(jobs))
    if worker_count < _MIN_WORKER_COUNT:
        yield from map(operator.call, jobs)
        return
    context = multiprocessing.get_context("spawn")
    executor = ProcessPoolExecutor(worker_count, context, torch.set_num_threads, (1,))
    try:
        yield from executor.map(operator.call, jobs, buffersize=4 * worker_count)
    finally:
        executor.shutdown(cancel_futures=True)


def map_in_threads[T, R](
    function: Callable[[T], R], items: Iterable[T], thread_count: int
) -> Iterator[R]:
    """Yield `function(item)` for all `items` in order, prefetching a bounded number of results."""
    with ThreadPoolExecutor(thread_count) as executor:
        yield from executor.map(function, items, buffersize=2 * thread_count)

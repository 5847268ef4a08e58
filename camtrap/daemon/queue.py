"""The files that wait for extraction, scheduled fairly between cameras."""

import threading
from collections import Counter, OrderedDict, defaultdict, deque
from collections.abc import Callable, Collection, Iterable
from typing import NamedTuple

from camtrap.domain.media import DiscoveredFile
from camtrap.media.decoding import VIDEO_FILE_PATTERN
from camtrap.workers.supervisor import ShutdownRequestedError

# Up to this many new images of one camera are a live burst, and have priority over bulk files.
_MAX_LIVE_FILE_COUNT = 10

# One camera's bulk files are dequeued this many in a row, so that they are scored against one
# window of the memory bank.
_QUANTUM_FILE_COUNT = 64

_FilesByCamera = OrderedDict[str, deque[DiscoveredFile]]


class FileBatch(NamedTuple):
    """Files of one camera, dequeued together."""

    files: list[DiscoveredFile]
    is_live: bool


class IngestQueue:
    """A thread-safe queue with two priorities, live and bulk, and round-robin within each.

    A file counts as unfinished from `enqueue_files` to `mark_finished`, and cannot be enqueued
    again meanwhile.
    """

    def __init__(self) -> None:
        self._live_queue: _FilesByCamera = OrderedDict()
        self._bulk_queue: _FilesByCamera = OrderedDict()
        self._unfinished_files: set[DiscoveredFile] = set()
        self._unfinished_counts = Counter[str]()
        # Unfinished files that newer ones have displaced from the live queue.
        self._overflow_files: set[DiscoveredFile] = set()
        self._overflow_bytes = Counter[str]()
        self._condition = threading.Condition()
        self._remaining_quantum = _QUANTUM_FILE_COUNT
        self._is_closed = False

    def __len__(self) -> int:
        """Return the number of unfinished files, including those that are being extracted."""
        return len(self._unfinished_files)

    def count_bulk_files(self) -> int:
        """Return the number of files that wait at bulk priority."""
        with self._condition:
            return sum(map(len, self._bulk_queue.values()))

    def count_by_camera(self) -> dict[str, int]:
        """Return the number of unfinished files of each camera that has any."""
        with self._condition:
            return {camera: count for camera, count in self._unfinished_counts.items() if count > 0}

    def enqueue_files(self, files: Iterable[DiscoveredFile], *, just_arrived: bool) -> None:
        """Add `files`. If `just_arrived`, a camera's few new images get live priority."""
        with self._condition:
            files_by_camera = defaultdict(list)
            for file in files:
                if file not in self._unfinished_files:
                    self._unfinished_files.add(file)
                    files_by_camera[file.camera].append(file)
            for camera, new_files in files_by_camera.items():
                self._unfinished_counts[camera] += len(new_files)
                if just_arrived and len(new_files) <= _MAX_LIVE_FILE_COUNT:
                    self._enqueue_live(camera, new_files)
                else:
                    self._bulk_queue.setdefault(camera, deque()).extend(new_files)
            self._condition.notify_all()

    def dequeue_batch(self, limit: int, *, live_only: bool, wait: bool = True) -> FileBatch:
        """Remove up to `limit` files of the next camera. A video ends its batch.

        The batch is empty only if `wait` is false and no file is available.

        Raises:
            ShutdownRequested: If the queue is closed.
        """
        with self._condition:
            while not (self._is_closed or self._live_queue or (self._bulk_queue and not live_only)):
                if not wait:
                    return FileBatch([], is_live=False)
                self._condition.wait()
            if self._is_closed:
                raise ShutdownRequestedError
            if self._live_queue:
                return FileBatch(self._dequeue_live(limit), is_live=True)
            return FileBatch(self._dequeue_bulk(limit), is_live=False)

    def mark_finished(self, files: Collection[DiscoveredFile]) -> None:
        """Stop counting `files`, whose results are committed."""
        with self._condition:
            self._unfinished_files.difference_update(files)
            self._unfinished_counts.subtract(file.camera for file in files)
            for file in self._overflow_files.intersection(files):
                self._overflow_files.remove(file)
                self._overflow_bytes[file.camera] -= file.size

    def is_saturated(self, camera: str, max_overflow_bytes: float) -> bool:
        """Return whether another live file would overflow past `max_overflow_bytes`."""
        with self._condition:
            is_full = len(self._live_queue.get(camera, ())) >= _MAX_LIVE_FILE_COUNT
            return is_full and self._overflow_bytes[camera] >= max_overflow_bytes

    def discard_bulk_files(self, predicate: Callable[[DiscoveredFile], bool]) -> None:
        """Remove the files that wait at bulk priority and satisfy `predicate`."""
        with self._condition:
            for camera, files in list(self._bulk_queue.items()):
                discarded = set(filter(predicate, files))
                if remaining := deque(file for file in files if file not in discarded):
                    self._bulk_queue[camera] = remaining
                else:
                    del self._bulk_queue[camera]
                self.mark_finished(discarded)

    def close(self) -> None:
        """Make current and future calls of `dequeue_batch` raise ShutdownRequested."""
        with self._condition:
            self._is_closed = True
            self._condition.notify_all()

    def _enqueue_live(self, camera: str, files: list[DiscoveredFile]) -> None:
        # A video may take minutes, so the thread that is reserved for live images never gets one.
        videos = [file for file in files if _is_video(file)]
        images = self._live_queue.get(camera, deque())
        images.extend(file for file in files if not _is_video(file))
        displaced = [images.popleft() for _ in range(len(images) - _MAX_LIVE_FILE_COUNT)]
        self._overflow_files.update(displaced)
        self._overflow_bytes[camera] += sum(file.size for file in displaced)
        if images:
            self._live_queue[camera] = images
        if videos or displaced:
            if camera not in self._bulk_queue:
                self._bulk_queue[camera] = deque()
                self._bulk_queue.move_to_end(camera, last=False)
            self._bulk_queue[camera].extend([*videos, *displaced])

    def _dequeue_live(self, limit: int) -> list[DiscoveredFile]:
        camera, waiting = self._live_queue.popitem(last=False)
        files = _pop_files(waiting, limit)
        if waiting:
            self._live_queue[camera] = waiting
        return files

    def _dequeue_bulk(self, limit: int) -> list[DiscoveredFile]:
        camera, waiting = next(iter(self._bulk_queue.items()))
        files = _pop_files(waiting, limit)
        self._remaining_quantum -= _QUANTUM_FILE_COUNT if _is_video(files[-1]) else len(files)
        if not waiting:
            del self._bulk_queue[camera]
        elif self._remaining_quantum <= 0:
            self._bulk_queue.move_to_end(camera)
            self._remaining_quantum = _QUANTUM_FILE_COUNT
        return files


def _pop_files(waiting: deque[DiscoveredFile], limit: int) -> list[DiscoveredFile]:
    files = [waiting.popleft()]
    while waiting and len(files) < limit and not _is_video(files[-1]):
        files.append(waiting.popleft())
    return files


def _is_video(file: DiscoveredFile) -> bool:
    return bool(VIDEO_FILE_PATTERN.search(file.path))

"""The threads that take files from the queue, extract their proposals and pass those on."""

from collections.abc import Callable
from typing import TYPE_CHECKING

from camtrap.daemon.committer import Committer
from camtrap.daemon.queue import IngestQueue
from camtrap.workers.supervisor import ThreadSupervisor

if TYPE_CHECKING:
    from camtrap.pipeline.extraction import Extractor, ImportedBoxesByFile

_POOL_POLL_SECONDS = 0.05


class LocalExtraction:
    """Moves files from the queue through the extractor to the committer, on several threads."""

    def __init__(
        self,
        *,
        queue: IngestQueue,
        extractor: Extractor,
        committer: Committer,
        supervisor: ThreadSupervisor,
        imported_boxes: ImportedBoxesByFile,
        is_pool_active: Callable[[], bool],
    ) -> None:
        """Initialize the extraction step.

        Args:
            queue: The files to extract.
            extractor: Runs stage 1.
            committer: Stores the results.
            supervisor: Signals shutdown.
            imported_boxes: Another detector's boxes, for files that are not stored yet.
            is_pool_active: Returns whether worker processes are extracting the bulk files.
        """
        self._queue = queue
        self._extractor = extractor
        self._committer = committer
        self._supervisor = supervisor
        self._imported_boxes = imported_boxes
        self._is_pool_active = is_pool_active

    def extract_all_files(self) -> None:
        """Extract files of either priority until shutdown."""
        while True:
            # While the pool works, the writer thread needs this interpreter's time.
            while self._is_pool_active():
                self._supervisor.sleep(_POOL_POLL_SECONDS)
            self._extract_batch(live_only=False)

    def extract_live_files(self) -> None:
        """Extract only live images until shutdown, so that none waits for a bulk batch."""
        while True:
            self._extract_batch(live_only=True)

    def _extract_batch(self, *, live_only: bool) -> None:
        batch = self._queue.dequeue_batch(self._extractor.batch_size, live_only=live_only)
        results = self._extractor.extract_files(batch.files, self._imported_boxes)
        self._committer.enqueue_results(results, is_live=batch.is_live)

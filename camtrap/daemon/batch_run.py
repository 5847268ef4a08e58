"""The main thread of `run`: scans until every file is stored, finalizes, and stops the daemon."""

from collections.abc import Sequence
from typing import TYPE_CHECKING

from camtrap.daemon.finalization_scheduler import FinalizationScheduler
from camtrap.daemon.queue import IngestQueue
from camtrap.daemon.scanner import Scanner
from camtrap.daemon.webhook import WebhookSender
from camtrap.db.imported_boxes import attach_imported_boxes
from camtrap.db.writer import DatabaseWriter
from camtrap.workers.supervisor import ThreadSupervisor

if TYPE_CHECKING:
    from camtrap.pipeline.extraction import ImportedBoxesByFile

_QUEUE_POLL_SECONDS = 0.05


class BatchRun:
    """One pass over the sources, which waits for files that are still being written."""

    def __init__(
        self,
        *,
        scanners: Sequence[Scanner],
        queue: IngestQueue,
        scheduler: FinalizationScheduler,
        writer: DatabaseWriter,
        webhook: WebhookSender | None,
        supervisor: ThreadSupervisor,
        imported_boxes: ImportedBoxesByFile,
    ) -> None:
        self._scanners = scanners
        self._queue = queue
        self._scheduler = scheduler
        self._writer = writer
        self._webhook = webhook
        self._supervisor = supervisor
        self._imported_boxes = imported_boxes

    def run(self) -> None:
        """Process every new file, attempt each pending alert once, and signal shutdown."""
        self._ingest_sources(self._scanners)
        if self._imported_boxes:
            self._apply_imported_boxes()
        self._scheduler.finalize_all()
        if self._webhook:
            self._webhook.deliver_alerts()
        self._supervisor.stopping.set()

    def _apply_imported_boxes(self) -> None:
        """Read again the files that were stored earlier, with other boxes or none."""
        changed_count = self._writer.run_with_connection(
            attach_imported_boxes, self._imported_boxes
        )
        if changed_count:
            scanners = [scanner for scanner in self._scanners if not scanner.source.is_stream]
            for scanner in scanners:
                scanner.clear_history()
            self._ingest_sources(scanners)

    def _ingest_sources(self, scanners: Sequence[Scanner]) -> None:
        # `sum`, unlike `any`, runs every scanner.
        while sum(scanner.scan_source() for scanner in scanners):
            while sum(scanner.scan_paths() for scanner in scanners) or self._queue:
                self._scheduler.handle_requests()
                self._supervisor.sleep(_QUEUE_POLL_SECONDS)

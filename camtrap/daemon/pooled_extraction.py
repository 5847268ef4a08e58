"""Feeds a GPU from worker processes while the queue is long. One process leaves it mostly idle."""

import logging
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace

import torch

from camtrap.config import Config
from camtrap.daemon.queue import IngestQueue
from camtrap.media.decoder_pool import get_decode_timeout
from camtrap.models.context_rcnn import Proposer
from camtrap.pipeline.executors.worker_setup import ExtractionWorkerSetup
from camtrap.pipeline.extraction import (
    ExtractionResult,
    ExtractionTask,
    Extractor,
    ImportedBoxesByFile,
)
from camtrap.workers.pool import (
    MIN_POOL_FRAMES,
    ProcessExecutor,
    Worker,
    WorkerLostError,
    WorkerPool,
)
from camtrap.workers.supervisor import ThreadSupervisor

logger = logging.getLogger(__name__)

_GPU_BYTES_PER_WORKER = 1.5e9
_POLL_INTERVAL_SECONDS = 0.2


class PooledExtraction:
    """Takes files from the ingest queue for the workers of the pool.

    Attributes:
        is_available: Whether the machine has a pool, and a GPU with memory for several workers.
    """

    def __init__(
        self,
        config: Config,
        proposer: Proposer,
        *,
        local_extractor: Extractor,
        worker_pool: WorkerPool,
        queue: IngestQueue,
        supervisor: ThreadSupervisor,
        enqueue_results: Callable[[list[ExtractionResult], bool], None],
        warn_once: Callable[[str], None],
        imported_boxes: ImportedBoxesByFile,
        keep_workers: bool,
    ) -> None:
        """Initialize the dispatcher. No process starts before `run`.

        Args:
            config: Names the weights, the backbone and the database that a worker opens.
            proposer: The local stage 1, whose device and version each worker must match.
            local_extractor: Repeats the task of a lost worker. It isolates each decoder, and so
                finds the file that crashed the worker.
            worker_pool: Shared with finalization, which takes its turn.
            queue: Shared with the local threads.
            supervisor: Its shutdown ends `run`.
            enqueue_results: Receives each batch of results, and whether its files are live.
            warn_once: Tells the user that a worker was lost.
            imported_boxes: Consulted for each batch.
            keep_workers: Whether the processes keep running for the finalization that follows.
        """
        self._device = proposer.runtime.device
        self._setup = replace(
            ExtractionWorkerSetup.from_config(config, proposer),
            isolate_decoders=False,
            state_directory=config.state,
            required_device=str(self._device),
        )
        self._local_extractor = local_extractor
        self._worker_pool = worker_pool
        self._queue = queue
        self._supervisor = supervisor
        self._enqueue_results = enqueue_results
        self._warn_once = warn_once
        self._imported_boxes = imported_boxes
        self._keep_workers = keep_workers
        self._active_workers: set[Worker] = set()
        self.is_available = worker_pool.worker_count > 0 and get_gpu_worker_limit(self._device) > 1

    @property
    def is_active(self) -> bool:
        """Whether any worker has finished its setup and is taking files."""
        return bool(self._active_workers)

    def run(self) -> None:
        """Until shutdown, drain the queue with the pool whenever it is long."""
        while True:
            self._supervisor.sleep(_POLL_INTERVAL_SECONDS)
            if self._queue.count_bulk_files() < MIN_POOL_FRAMES:
                continue
            with self._worker_pool.acquire_workers(keep_alive=self._keep_workers) as available:
                workers = available[: get_gpu_worker_limit(self._device)]
                if workers:
                    logger.info("Extracting with %d worker processes", len(workers))
                    with ThreadPoolExecutor(len(workers), "pool-feeder") as threads:
                        list(threads.map(self._feed_worker, workers))

    def _feed_worker(self, worker: Worker) -> None:
        executor = ProcessExecutor(
            [worker],
            self._setup,
            fallback=self._local_extractor.executor,
            get_timeout_seconds=_get_task_timeout,
        )
        try:
            # Before taking any file, so that the local threads keep working during the setup.
            executor.initialize_workers()
            self._active_workers.add(worker)
            while not worker.is_lost:
                batch_size = self._local_extractor.batch_size
                files, is_live = self._queue.dequeue_batch(batch_size, live_only=False, wait=False)
                if not files:
                    return
                task = ExtractionTask.from_files(files, self._imported_boxes)
                self._enqueue_results(executor.run_task(task), is_live)
        except WorkerLostError as error:
            logger.warning("A pool worker was lost during its setup (%s)", error)
        finally:
            self._active_workers.discard(worker)
        self._supervisor.raise_if_stopping()
        self._warn_once("A worker process has failed. The work goes on without it.")


def get_gpu_worker_limit(device: torch.device) -> int:
    """Return the number of workers that fit in the free memory of `device`, or 0 for a CPU."""
    if device.type != "cuda":
        return 0
    free_bytes, _ = torch.cuda.mem_get_info()
    return int(free_bytes / _GPU_BYTES_PER_WORKER)


def _get_task_timeout(task: ExtractionTask) -> float:
    """Allow one timeout for all the images, and one for a video, which always ends its batch."""
    return sum(get_decode_timeout(file.path) for file in task.files[-2:])

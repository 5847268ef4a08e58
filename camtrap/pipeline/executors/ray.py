"""Extraction on a Ray cluster, whose machines all see the files at the same paths."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace

from camtrap.config import Config
from camtrap.db.media_lookup import MediaLookup, open_media_lookup
from camtrap.domain.media import Media
from camtrap.domain.options import Device
from camtrap.models.context_rcnn import Proposer
from camtrap.pipeline.executors.worker_setup import ExtractionWorkerSetup
from camtrap.pipeline.extraction import (
    ExtractionExecutor,
    ExtractionResult,
    ExtractionTask,
    Extractor,
    has_current_proposals,
)
from camtrap.workers.ray_executor import RayExecutor, connect_to_ray
from camtrap.workers.supervisor import ThreadSupervisor

_FILES_PER_CPU_TASK = 8
_FILES_PER_GPU_TASK = 64


@contextmanager
def open_ray_extractor(
    address: str, config: Config, proposer: Proposer, *, supervisor: ThreadSupervisor
) -> Iterator[Extractor]:
    """Yield an extractor that runs copies of `proposer` on the cluster at `address`."""
    with connect_to_ray(address) as ray, open_media_lookup(config.state) as lookup_media:
        cluster = RayExecutor(
            ray,
            ExtractionWorkerSetup.from_config(config, proposer),
            use_gpus=config.device in (Device.AUTO, Device.CUDA),
            supervisor=supervisor,
        )
        if cluster.gpu_count:
            name = f"Ray, with {cluster.gpu_count} GPUs"
            batch_size = _FILES_PER_GPU_TASK
        else:
            name = f"Ray, with {cluster.cpu_count} CPU cores"
            batch_size = _FILES_PER_CPU_TASK
        executor = _ReconcilingExecutor(cluster, lookup_media, proposer.version)
        yield Extractor(executor, name, batch_size, thread_count=executor.concurrency)


class _ReconcilingExecutor:
    """Compares each result with the stored media, which a remote worker cannot look up."""

    def __init__(
        self, remote: ExtractionExecutor, lookup_media: MediaLookup, embedding_version: str
    ) -> None:
        self.concurrency = remote.concurrency
        self._remote = remote
        self._lookup_media = lookup_media
        self._embedding_version = embedding_version

    def run_task(self, task: ExtractionTask) -> list[ExtractionResult]:
        return [self._reconcile_result(result) for result in self._remote.run_task(task)]

    def _reconcile_result(self, result: ExtractionResult) -> ExtractionResult:
        if not isinstance(result.content, Media):
            return result
        stored = self._lookup_media(result.content.id)
        if stored is None:
            return result
        if has_current_proposals(stored, result.content, self._embedding_version):
            return replace(result, frames=[])
        if stored.imported_boxes:
            file = result.file
            task = ExtractionTask([file], {(file.source, file.path): stored.imported_boxes})
            return self._remote.run_task(task)[0]
        return result

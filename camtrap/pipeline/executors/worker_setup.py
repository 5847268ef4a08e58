"""Builds the extraction handler in another process: a pool worker or a Ray worker."""

from contextlib import ExitStack
from dataclasses import dataclass, field
from pathlib import Path

from camtrap.config import Config
from camtrap.db.media_lookup import open_media_lookup
from camtrap.domain.options import Device
from camtrap.errors import CamtrapError
from camtrap.media.decoder_pool import DecoderPool
from camtrap.media.decoding import decode_file
from camtrap.models.context_rcnn import Proposer
from camtrap.models.runtimes.selection import select_runtime
from camtrap.models.weights import DetectorWeights
from camtrap.pipeline.extraction import ExtractionHandler, ExtractionResult, ExtractionTask
from camtrap.workers.executor import Handler


@dataclass(frozen=True, kw_only=True)
class ExtractionWorkerSetup:
    """A picklable and hashable `WorkerSetup` for stage 1.

    Attributes:
        weights: The content of a weights file, or None for the shipped weights.
        embedding_version: The main process's, which the worker's weights must have too.
        gated: Whether video frames without motion are skipped.
        isolate_decoders: Whether decoders run in child processes. If not, a crash loses the worker.
        state_directory: Where the worker looks up stored media. None for a worker that may be on
            another machine.
        required_device: The torch device that the worker must select, if its results are mixed
            with the main process's.
    """

    weights: bytes | None = field(repr=False)
    embedding_version: str
    device: Device
    backbone_directory: Path | None
    gated: bool
    isolate_decoders: bool = True
    state_directory: Path | None = None
    required_device: str | None = None

    @classmethod
    def from_config(cls, config: Config, proposer: Proposer) -> ExtractionWorkerSetup:
        """Describe a worker that reproduces `proposer`, and assumes nothing about its machine."""
        return cls(
            weights=config.weights.read_bytes() if config.weights else None,
            embedding_version=proposer.version,
            device=config.device,
            backbone_directory=config.backbone,
            gated=config.gate,
        )

    def __call__(self) -> Handler[ExtractionTask, list[ExtractionResult]]:
        """Load the model and return the handler."""
        return _WorkerHandler(self)


class _WorkerHandler:
    def __init__(self, setup: ExtractionWorkerSetup) -> None:
        self._resources = ExitStack()  # Open for as long as the worker keeps this handler.
        self._is_remote = setup.state_directory is None
        lookup_media = None
        if setup.state_directory:
            lookup_media = self._resources.enter_context(open_media_lookup(setup.state_directory))
        self._extract = ExtractionHandler(
            _load_proposer(setup),
            decode_file=DecoderPool().decode_file if setup.isolate_decoders else decode_file,
            gated=setup.gated,
            lookup_media=lookup_media,
        )

    def __call__(self, task: ExtractionTask) -> list[ExtractionResult]:
        source = task.files[0].source
        if self._is_remote and not source.is_dir():
            raise CamtrapError(f"a worker cannot see {source}: mount it there at that path")
        return self._extract(task)


def _load_proposer(setup: ExtractionWorkerSetup) -> Proposer:
    weights = DetectorWeights.from_bytes(setup.weights) if setup.weights else DetectorWeights.load()
    network = weights.first_stage
    runtime = select_runtime(setup.device, setup.backbone_directory, network.calibration)
    if setup.required_device and str(runtime.device) != setup.required_device:
        raise CamtrapError(
            f"a worker selected device {runtime.device}, expected {setup.required_device}"
        )
    proposer = Proposer(network, runtime)
    if proposer.version != setup.embedding_version:
        raise CamtrapError(
            f"a worker has weights version {proposer.version}, expected {setup.embedding_version}"
        )
    return proposer

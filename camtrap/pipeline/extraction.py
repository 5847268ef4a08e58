"""Stage 1: decodes files and computes the proposals of their frames. Pixels end here."""

import threading
from collections.abc import Generator, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, nullcontext
from dataclasses import dataclass, field
from itertools import batched
from pathlib import Path
from typing import Protocol

import numpy as np

from camtrap.db.media_lookup import MediaLookup, StoredMedia
from camtrap.domain.arrays import Pixels
from camtrap.domain.detections import Detection
from camtrap.domain.imported_boxes import ImportedBox
from camtrap.domain.media import DiscoveredFile, Frame, Media, Unreadable
from camtrap.models.context_rcnn import Proposer
from camtrap.models.proposal_network import Proposals
from camtrap.models.runtimes.selection import CPU_CORE_COUNT
from camtrap.models.transform import ModelInput
from camtrap.workers.executor import TaskExecutor
from camtrap.workers.supervisor import ThreadSupervisor

# Two detectors seldom sample the same frames of a video, so boxes of a nearby frame are used.
_MAX_IMPORTED_FRAME_OFFSET_SECONDS = 0.25

# Infrared images still have three channels, which differ by less than this.
_MAX_GRAYSCALE_CHANNEL_RANGE = 3

type ImportedBoxesByFile = Mapping[tuple[Path, str], list[ImportedBox]]
"""Another detector's boxes, by source directory and relative path."""


@dataclass
class ExtractedFrame:
    """A sampled frame. Stage 1 replaces its `model_input` with `proposals`."""

    number: int
    offset: float | None
    model_input: ModelInput | None
    proposals: Proposals | None = None


@dataclass(frozen=True)
class ExtractionResult:
    """The outcome for one file.

    Attributes:
        frames: Empty if the file is unreadable, or its stored proposals are current.
    """

    file: DiscoveredFile
    content: Media | Unreadable
    frames: list[ExtractedFrame] = field(default_factory=list)
    is_grayscale: bool = False
    imported_boxes: list[ImportedBox] | None = None


@dataclass(frozen=True)
class ExtractionTask:
    """A batch of files, with the imported boxes of those that are not stored yet."""

    files: Sequence[DiscoveredFile]
    imported_boxes: ImportedBoxesByFile

    @classmethod
    def from_files(
        cls, files: Sequence[DiscoveredFile], imported_boxes: ImportedBoxesByFile
    ) -> ExtractionTask:
        """Create a task with only the boxes of `files`, since it may be sent to another process."""
        keys = [(file.source, file.path) for file in files]
        return cls(files, {key: imported_boxes[key] for key in keys if key in imported_boxes})


type ExtractionExecutor = TaskExecutor[ExtractionTask, list[ExtractionResult]]


@dataclass(frozen=True)
class Extractor:
    """Runs stage 1 on an executor. The modules in `pipeline.executors` create one.

    Attributes:
        name: Describes the hardware to the user.
        batch_size: The number of files to pass per call.
        thread_count: The number of calling threads that keeps the hardware busy.
    """

    executor: ExtractionExecutor
    name: str
    batch_size: int
    thread_count: int

    def extract_files(
        self, files: Sequence[DiscoveredFile], imported_boxes: ImportedBoxesByFile | None = None
    ) -> list[ExtractionResult]:
        """Return one result per file, in order. Any number of threads may call this at once."""
        return self.executor.run_task(ExtractionTask.from_files(files, imported_boxes or {}))


class FileDecoder(Protocol):
    """`media.decoding.decode_file`, or the same through a `DecoderPool`."""

    def __call__(
        self, path: Path, stat_signature: str | None, /, *, gated: bool
    ) -> Generator[Media | Frame | Unreadable]:
        """Yield a Media and then its frames. Another Media, or an Unreadable, withdraws them."""


class ExtractionHandler:
    """The handler of extraction tasks, the same on every executor. It is thread-safe."""

    def __init__(
        self,
        proposer: Proposer,
        *,
        decode_file: FileDecoder,
        gated: bool,
        lookup_media: MediaLookup | None = None,
        supervisor: ThreadSupervisor | None = None,
    ) -> None:
        """Initialize the handler.

        Args:
            proposer: Stage 1, which at most `runtime.workers` threads call at once.
            decode_file: A `DecoderPool`'s, unless a crash may end this process.
            gated: Whether video frames without motion are skipped.
            lookup_media: Lets it skip media whose stored proposals are current.
            supervisor: Cancels a task between batches, and detects stalled inference.
        """
        self._proposer = proposer
        self._decode_file = decode_file
        self._gated = gated
        self._lookup_media = lookup_media
        self._supervisor = supervisor
        self._inference_slots = threading.Semaphore(proposer.runtime.worker_count)

    def __call__(self, task: ExtractionTask) -> list[ExtractionResult]:
        """Decode the task's files in parallel, and compute their proposals in batches."""

        def read_file(file: DiscoveredFile) -> ExtractionResult:
            return self._read_file(file, task.imported_boxes.get((file.source, file.path)))

        thread_count = min(CPU_CORE_COUNT, len(task.files))
        if thread_count > 1:
            with ThreadPoolExecutor(thread_count, "decoder") as threads:
                results = list(threads.map(read_file, task.files, buffersize=2 * thread_count))
        else:
            results = [read_file(file) for file in task.files]
        self._compute_proposals([frame for result in results for frame in result.frames])
        return results

    def _read_file(
        self, file: DiscoveredFile, imported_boxes: list[ImportedBox] | None
    ) -> ExtractionResult:
        """Decode `file`. Stage 1 runs on each full batch, to bound a video's memory use."""
        batch_size = self._proposer.runtime.batch_size
        media: Media | None = None
        frames: list[ExtractedFrame] = []
        is_grayscale = False
        items = self._decode_file(file.source / file.path, file.stat_signature, gated=self._gated)
        with closing(items):
            for item in items:
                if isinstance(item, Unreadable):
                    return ExtractionResult(file, item)
                if isinstance(item, Media):
                    stored = self._lookup_media(item.id) if self._lookup_media else None
                    if stored and has_current_proposals(stored, item, self._proposer.version):
                        return ExtractionResult(file, item)
                    if stored:
                        imported_boxes = stored.imported_boxes
                    media = item
                    frames = []
                    continue
                assert media is not None
                detections = _get_imported_detections(imported_boxes, item, media)
                model_input = ModelInput.from_pixels(item.pixels, detections)
                if not frames:
                    is_grayscale = _is_grayscale(model_input.full_frame)
                frames.append(ExtractedFrame(item.number, item.offset_seconds, model_input))
                if len(frames) % batch_size == 0:
                    self._compute_proposals(frames[-batch_size:])
        assert media is not None
        return ExtractionResult(
            file, media, frames, is_grayscale=is_grayscale, imported_boxes=imported_boxes or None
        )

    def _compute_proposals(self, frames: list[ExtractedFrame]) -> None:
        """Run stage 1 on those of `frames` that have no proposals yet, and release their pixels."""
        supervisor = self._supervisor
        if supervisor:
            supervisor.raise_if_stopping()
        pending_frames = [frame for frame in frames if frame.model_input]
        for batch in batched(pending_frames, self._proposer.runtime.batch_size, strict=False):
            inputs = [frame.model_input for frame in batch if frame.model_input]
            monitor = supervisor.monitor_operation() if supervisor else nullcontext()
            with self._inference_slots, monitor:
                batch_proposals = self._proposer(inputs)
            for frame, proposals in zip(batch, batch_proposals, strict=True):
                frame.model_input = None
                frame.proposals = proposals


def has_current_proposals(stored: StoredMedia, media: Media, embedding_version: str) -> bool:
    """Return whether stage 1 has already run on `media` with these weights and its orientation."""
    return stored.embedding_version == embedding_version and stored.orientation == media.orientation


def _get_imported_detections(
    imported_boxes: list[ImportedBox] | None, frame: Frame, media: Media
) -> list[Detection]:
    if not imported_boxes:
        return []
    frame_numbers = [imported.frame_number for imported in imported_boxes]
    nearest_number = min(frame_numbers, key=lambda number: abs(number - frame.number))
    if media.video:
        max_distance = media.video.frame_rate * _MAX_IMPORTED_FRAME_OFFSET_SECONDS
        if abs(nearest_number - frame.number) > max_distance:
            return []
    return [
        Detection(imported.category, imported.confidence, imported.confidence, imported.box)
        for imported in imported_boxes
        if imported.frame_number == nearest_number
    ]


def _is_grayscale(pixels: Pixels) -> bool:
    channel_ranges = np.ptp(pixels[8::16, 8::16], axis=2)
    return bool(np.median(channel_ranges) < _MAX_GRAYSCALE_CHANNEL_RANGE)

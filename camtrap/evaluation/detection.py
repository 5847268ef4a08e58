"""Runs the production pipeline over a labeled dataset, once for every context."""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cache
from itertools import batched, chain
from pathlib import Path
from tempfile import TemporaryDirectory

from camtrap.config import Config
from camtrap.db.connection import open_for_reading
from camtrap.db.results import read_file_results
from camtrap.db.sources import save_source
from camtrap.domain.media import CaptureTime, DiscoveredFile, Source
from camtrap.domain.options import Context
from camtrap.evaluation.baselines import average_bursts, remove_repeat_detections
from camtrap.evaluation.coco import require_pycocotools
from camtrap.evaluation.metrics import ImageResult, compute_metrics
from camtrap.media.decoding import compute_stat_signature
from camtrap.pipeline.factory import Pipeline, open_pipeline
from camtrap.pipeline.scoring import SCORING_BATCH_SIZE
from camtrap.training.datasets import Dataset, HoldOut, LabeledImage
from camtrap.training.parallel import map_in_threads
from camtrap.utils.progress import Progress
from memory_store import SECONDS_PER_DAY, ContextWindow

_SHORT_TERM_WINDOW, _FULL_WINDOW = (
    ContextWindow(future=True, long_term=0),
    ContextWindow(future=True),
)
_ABLATION_WINDOWS = {
    "short-term only": _SHORT_TERM_WINDOW,
    "long-term only": ContextWindow(future=True, short_term=None),
    "both": _FULL_WINDOW,
    "a minute": _SHORT_TERM_WINDOW,
    "an hour": ContextWindow(future=True, long_term=3600),
    "a day": ContextWindow(future=True, long_term=SECONDS_PER_DAY),
    "a week": ContextWindow(future=True, long_term=7 * SECONDS_PER_DAY),
    "a month": _FULL_WINDOW,
}


def evaluate_detection(
    dataset: Dataset,
    selection: HoldOut,
    config: Config,
    progress: Progress,
    *,
    work_directory: Path | None = None,
    include_ablations: bool = False,
) -> dict[str, dict[str, float]]:
    """Return the metrics for every context, and optionally for the ablations and baselines."""
    with ingest_dataset(dataset, selection, config, progress, work_directory) as (pipeline, images):

        @cache
        def compute_results(context: Context, window: ContextWindow) -> list[ImageResult]:
            pipeline.use_context(context, window)
            pipeline.finalizer.finalize_cameras(progress)
            with open_for_reading(pipeline.config.state) as connection:
                assert connection
                stored = read_file_results(connection, 0, every_copy=True)
                return [ImageResult(images[result.file], result.detections) for result in stored]

        rows = {str(context): compute_results(context, _FULL_WINDOW) for context in Context}
        if include_ablations:
            for name, window in _ABLATION_WINDOWS.items():
                rows[name] = compute_results(Context.FULL, window)
            rows["burst average"] = average_bursts(rows[Context.NONE])
            rows["repeat rule"] = remove_repeat_detections(rows[Context.NONE])
    return {name: compute_metrics(row, config.min_confidence) for name, row in rows.items()}


@contextmanager
def ingest_dataset(
    dataset: Dataset,
    selection: HoldOut,
    config: Config,
    progress: Progress,
    work_directory: Path | None,
) -> Iterator[tuple[Pipeline, dict[str, LabeledImage]]]:
    """Run stage 1 into a temporary state directory, inside `work_directory` if given.

    Yields:
        The open pipeline, and the selected images by their path in the database.
    """
    images = {
        Path(os.path.relpath(image.path, dataset.image_directory)).as_posix(): image
        for image in selection.select_from(dataset)
    }
    require_pycocotools(list(images.values()))
    files = [_describe_file(dataset.image_directory, *item) for item in images.items()]
    if work_directory:
        work_directory.mkdir(parents=True, exist_ok=True)
    with TemporaryDirectory(prefix="camtrap-evaluation-", dir=work_directory) as state_directory:
        overrides = {
            "state": Path(state_directory),
            "context": Context.NONE,
            "alerts": None,
            "deployments": None,
            "cameras": {},
        }
        with open_pipeline(config.model_copy(update=overrides), progress) as pipeline:
            pipeline.writer.run_with_connection(save_source, Source(dataset.image_directory))
            runtime = pipeline.detector.proposer.runtime
            batches = map_in_threads(
                pipeline.extractor.extract_files,
                batched(files, runtime.batch_size, strict=False),
                runtime.worker_count,
            )
            extracted = progress.track_items(chain.from_iterable(batches), "Detecting", len(files))
            for batch in batched(extracted, SCORING_BATCH_SIZE, strict=False):
                pipeline.store.store_extraction_results(list(batch))
            yield pipeline, images


def _describe_file(directory: Path, relative_path: str, image: LabeledImage) -> DiscoveredFile:
    # Published datasets often have the time only in their annotations.
    time = CaptureTime(image.time, "annotations") if image.time else None
    # A photograph without a location is a camera of its own, and so has no memory.
    camera = image.camera or relative_path
    return DiscoveredFile(
        directory, relative_path, camera, compute_stat_signature(image.path.stat()), time
    )

"""Copies of the media that have detections, in a directory for each species."""

import errno
import logging
import os
import shutil
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from itertools import batched
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import NamedTuple

from camtrap.analysis.caveats import Caveats, find_period_caveats
from camtrap.analysis.options import RenderOptions
from camtrap.analysis.survey import Survey
from camtrap.db.originals import find_original_paths
from camtrap.db.privacy import find_private_regions
from camtrap.db.results import MediaResult
from camtrap.domain.detections import Detection
from camtrap.exporters.paths import get_extension
from camtrap.exporters.rendering import FrameRenderer, create_frame_renderer
from camtrap.media.originals import has_content
from camtrap.media.rendering import draw_boxes, encode_timed_jpeg
from camtrap.utils.files import FileNameAllocator

logger = logging.getLogger(__name__)

# Each thread holds a whole decoded image.
_THREAD_COUNT = min(os.cpu_count() or 1, 4)
_BATCH_SIZE = 500
_OUTPUT_FULL_ERRORS = (errno.ENOSPC, errno.EDQUOT, errno.EFBIG)


class _CopyJob(NamedTuple):
    result: MediaResult
    original_paths: list[Path]


class _RenderJob(NamedTuple):
    result: MediaResult
    render: FrameRenderer
    drawn_detections: list[Detection]


def write_images(survey: Survey, output_directory: Path, options: RenderOptions) -> Caveats:
    """Copy each original unchanged, unless it must be drawn on or blurred.

    A video that must be blurred becomes an image of its frame with the most detections.
    """
    allocate_directory_name = FileNameAllocator()
    allocate_file_name = FileNameAllocator()
    unavailable_count = 0
    with (
        TemporaryDirectory(dir=output_directory) as staging_directory,
        ThreadPoolExecutor(_THREAD_COUNT) as executor,
    ):
        stage = partial(_stage_file, Path(staging_directory))
        jobs = _build_jobs(survey, options)
        for result, staged_path in executor.map(stage, jobs, buffersize=2 * _THREAD_COUNT):
            if staged_path is None:
                unavailable_count += 1
                continue
            stem = allocate_file_name(result.media_id, f"{result.camera}_{Path(result.file).stem}")
            output_paths = []
            for name in {detection.name for detection in result.detections}:
                directory = output_directory / allocate_directory_name(name, name)
                directory.mkdir(exist_ok=True)
                output_paths.append(directory / f"{stem}{staged_path.suffix}")
            for output_path in output_paths[1:]:
                shutil.copyfile(staged_path, output_path)
            staged_path.rename(output_paths[0])
    unavailable = Caveats.from_count("whose original is not at hand", unavailable_count)
    return find_period_caveats(survey) + unavailable


def _build_jobs(survey: Survey, options: RenderOptions) -> Iterator[_CopyJob | _RenderJob]:
    """Run every query here, on the thread that owns the connection."""
    connection = survey.connection
    results = (result for result in survey.read_results() if result.detections)
    for batch in batched(results, _BATCH_SIZE, strict=False):
        media_ids = [] if options.show_people else [result.media_id for result in batch]
        private_regions = find_private_regions(connection, media_ids, survey.threshold)
        for result in batch:
            regions = private_regions.get(result.media_id, [])
            if regions or (options.boxes and not result.frame_rate):
                frame = result.fullest_frame
                render = create_frame_renderer(
                    connection, result.media_id, frame.number, None, regions
                )
                yield _RenderJob(result, render, frame.detections if options.boxes else [])
            else:
                yield _CopyJob(result, find_original_paths(connection, result.media_id))


def _stage_file(
    staging_directory: Path, job: _CopyJob | _RenderJob
) -> tuple[MediaResult, Path | None]:
    """Write the output of `job`. The path is None if no file has the content of its media."""
    if isinstance(job, _CopyJob):
        return job.result, _copy_original(staging_directory, job)
    if not (image := job.render()):
        return job.result, None
    draw_boxes(image, job.drawn_detections)
    staged_path = staging_directory / f"{job.result.media_id}.jpg"
    staged_path.write_bytes(encode_timed_jpeg(image, job.result.captured_at))
    return job.result, staged_path


def _copy_original(staging_directory: Path, job: _CopyJob) -> Path | None:
    media_id = job.result.media_id
    for path in filter(os.path.isfile, job.original_paths):
        staged_path = staging_directory / f"{media_id}.{get_extension(path.name)}"
        try:
            shutil.copyfile(path, staged_path)
        except OSError as error:
            if error.errno in _OUTPUT_FULL_ERRORS:
                raise
            logger.warning("Could not copy the original %s: %s", path, error)
            continue
        # The copy is verified, not the original, which could be replaced between the two steps.
        if has_content(staged_path, media_id, is_clip=bool(job.result.frame_rate)):
            return staged_path
        staged_path.unlink()
    return None

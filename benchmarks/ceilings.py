"""Measures the upper bounds on speed: the CPU's matrix multiplication, and the single writer.

    python -m benchmarks.ceilings DIRECTORY

DIRECTORY contains one camera's images. The writer is timed without and then with pool workers,
even on a machine that is too small to get any.
"""

import sys
import time
from collections.abc import Callable
from dataclasses import replace
from datetime import datetime
from hashlib import md5
from itertools import batched
from pathlib import Path
from tempfile import TemporaryDirectory
from unittest.mock import patch

import numpy as np

from benchmarks.common import JPEG_PATTERN, compute_capture_time
from camtrap.config import Config
from camtrap.db.sources import save_source
from camtrap.domain.media import CaptureTime, DiscoveredFile, Media, Source, Tags
from camtrap.models.backbones.dinov2 import EMBEDDING_DIM, MERGE_STAGES, PATCH_SIZE
from camtrap.models.runtimes.base import BackboneRuntime
from camtrap.models.runtimes.openvino import OpenVinoRuntime
from camtrap.models.runtimes.quantization import build_int8_linear
from camtrap.models.runtimes.selection import CPU_CORE_COUNT
from camtrap.models.transform import INPUT_SIZE
from camtrap.pipeline.extraction import ExtractionResult, Extractor
from camtrap.pipeline.factory import Pipeline, open_pipeline
from camtrap.pipeline.run_mode import RunMode
from camtrap.pipeline.scoring import SCORING_BATCH_SIZE
from camtrap.utils.progress import Progress
from camtrap.workers import pool

_MATRIX_SIZE = 1536
_LAYER_COUNT = 8
_BACKBONE_BLOCK_COUNT = 12
_FRAME_COUNT = 6000
_EXTRACTED_IMAGE_COUNT = 100
_FIRST_CAPTURE_TIME = datetime(2024, 1, 1)


def time_call(function: Callable[[], object], *, repeat_count: int) -> float:
    """Return the mean seconds per call of `function`, after one warm-up call."""
    function()
    start = time.perf_counter()
    for _ in range(repeat_count):
        function()
    return (time.perf_counter() - start) / repeat_count


def measure_peak_rate() -> float:
    """Return one core's int8 multiplications per second in a chain of large linear layers."""
    import openvino
    import openvino.opset13 as ops

    rng = np.random.default_rng(0)
    shape = [1, _MATRIX_SIZE, _MATRIX_SIZE]
    tokens = ops.parameter(shape, np.float32)
    input_ranges = np.repeat([[-1.0], [0], [1]], _MATRIX_SIZE, 1)
    output = tokens
    for _ in range(_LAYER_COUNT):
        output = build_int8_linear(
            output,
            weight=rng.normal(size=(_MATRIX_SIZE, _MATRIX_SIZE)),
            input_ranges=input_ranges,
            bias=np.zeros(_MATRIX_SIZE),
            gain=np.ones(_MATRIX_SIZE),
        )
    model = openvino.compile_model(
        openvino.Model([output], [tokens]), "CPU", {"INFERENCE_NUM_THREADS": 1}
    )
    seconds = time_call(lambda: model([np.zeros(shape, np.float32)]), repeat_count=10)
    return _LAYER_COUNT * _MATRIX_SIZE**3 / seconds


def count_backbone_multiplications() -> int:
    """Return the multiplications per image in the linear layers and attention of all blocks."""
    width, height = INPUT_SIZE
    unmerged_token_count = width * height // PATCH_SIZE**2 + 1
    token_counts = [unmerged_token_count] * _BACKBONE_BLOCK_COUNT
    for (first_block, end_block), token_count in MERGE_STAGES.items():
        for block_index in range(first_block, end_block):
            token_counts[block_index] = token_count
    linear_count = sum(12 * count * EMBEDDING_DIM**2 for count in token_counts)
    attention_count = sum(2 * count**2 * EMBEDDING_DIM for count in token_counts)
    return linear_count + attention_count


def benchmark_backbone(runtime: BackboneRuntime) -> None:
    """Print the backbone's multiplication rate as a fraction of the core's peak rate."""
    peak_rate = measure_peak_rate()
    multiplication_count = count_backbone_multiplications()
    width, height = INPUT_SIZE
    pixels = np.zeros((1, height, width, 3), np.uint8)
    rate = multiplication_count / time_call(lambda: runtime(pixels), repeat_count=30)
    print(f"One core multiplies {peak_rate / 1e9:.0f} billion int8 pairs per second.")
    print(
        f"The backbone's blocks need {multiplication_count / 1e9:.1f} billion, "
        f"at {rate / peak_rate:.0%} of that rate."
    )


def build_results(extractor: Extractor, directory: Path) -> list[ExtractionResult]:
    """Run stage 1 on a few images, and repeat its results under new ids, paths and times."""
    originals = []
    for path in sorted(directory.rglob(JPEG_PATTERN))[:_EXTRACTED_IMAGE_COUNT]:
        relative_path = path.relative_to(directory).as_posix()
        file = DiscoveredFile(directory, relative_path, camera="a", stat_signature="")
        originals += extractor.extract_files([file])
    results = []
    for index in range(_FRAME_COUNT):
        original = originals[index % len(originals)]
        assert isinstance(original.content, Media)
        media_id = md5(str(index).encode()).hexdigest()
        capture_time = CaptureTime(
            compute_capture_time(_FIRST_CAPTURE_TIME, index), "exif_original"
        )
        media = replace(original.content, id=media_id, tags=Tags(capture_time))
        results.append(replace(original, file=replace(original.file, path=media_id), content=media))
    return results


def benchmark_writer(pipeline: Pipeline, directory: Path) -> None:
    """Print the rates at which stage 1's results are stored and finalized."""
    results = build_results(pipeline.extractor, directory)
    pipeline.writer.run_with_connection(save_source, Source(directory))

    start = time.perf_counter()
    for batch in batched(results, SCORING_BATCH_SIZE, strict=False):
        pipeline.store.store_extraction_results(list(batch))
    storage_seconds = time.perf_counter() - start

    cpu_start = time.process_time()
    pipeline.finalizer.finalize_cameras(Progress())
    total_seconds = time.perf_counter() - start
    finalization_cpu_seconds = time.process_time() - cpu_start

    worker_count = pipeline.worker_pool.worker_count
    print(f"With {worker_count} workers, frames per second:")
    print(f"  stored: {_FRAME_COUNT / storage_seconds:.0f}")
    print(f"  stored and finalized: {_FRAME_COUNT / total_seconds:.0f}")
    if worker_count:
        busy_seconds = storage_seconds + finalization_cpu_seconds
        print(f"  the same, without waiting for the workers: {_FRAME_COUNT / busy_seconds:.0f}")


def main() -> None:
    """Run the benchmark from the command line."""
    directory = Path(sys.argv[1]).resolve()
    mode = RunMode(defers_scoring=True)
    for worker_count in (0, max(2, pool.get_max_workers(CPU_CORE_COUNT))):
        with (
            patch.object(pool, "get_max_workers", return_value=worker_count),
            TemporaryDirectory() as state_directory,
            open_pipeline(Config(state=Path(state_directory)), Progress(), mode=mode) as pipeline,
        ):
            runtime = pipeline.detector.proposer.runtime
            if worker_count == 0 and isinstance(runtime, OpenVinoRuntime):
                benchmark_backbone(runtime)
            benchmark_writer(pipeline, directory)


if __name__ == "__main__":
    main()

"""Files to final detections on 3-megapixel JPEGs, compared with other detectors in the same run.

    pip install --no-deps --ignore-requires-python zamba
    pip install --no-deps pixeltable-yolox loguru yolov5 ultralytics seaborn
    pip install tabulate tqdm pandas matplotlib requests gitpython "setuptools<80"
    python -m benchmarks.throughput DIRECTORY [--avx2 | --gpu]

DIRECTORY contains real 3-megapixel camera-trap JPEGs; other sizes are skipped. Exits with 1 if a
target is missed. `--gpu` needs no peers, but 20 GB of disk.
"""

import argparse
import os
import subprocess
import sys
from collections.abc import Mapping
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import NamedTuple

from PIL import Image, ImageChops

from benchmarks.common import BURST_LENGTH, JPEG_PATTERN, ProcessUsage, measure_command, write_card


class PeerTarget(NamedTuple):
    """How many images a peer is timed on, and the minimum ratio of camtrap's speed to its own."""

    image_count: int
    min_speedup: float


PEER_TARGETS = {
    "MegadetectorLite": PeerTarget(image_count=60, min_speedup=1.5),
    "spruce": PeerTarget(image_count=60, min_speedup=2),
    "spruce-openvino": PeerTarget(image_count=60, min_speedup=0),
    "v5a": PeerTarget(image_count=4, min_speedup=50),
}
AVX2_PEER_TARGETS = {"spruce": PeerTarget(image_count=60, min_speedup=1)}
TARGET_MEGABYTES = 2000
TARGET_GPU_FRAMES_PER_SECOND = 1000

_MIN_PIXEL_COUNT = 2.9e6
_MAX_PIXEL_COUNT = 3.3e6
_MAX_DISTINCT_IMAGES = 150
_GPU_BASELINE_FILE_COUNT = 4000
# The best run counts, since PyTorch's speed on small images varies between runs.
_PEER_RUN_COUNT = 3

_AVX2_ENVIRONMENT = {
    "ONEDNN_MAX_CPU_ISA": "AVX2",
    "ATEN_CPU_CAPABILITY": "avx2",
    "MKL_ENABLE_INSTRUCTIONS": "AVX2",
}


def write_shifted_card(source_directory: Path, card_directory: Path, file_count: int) -> None:
    """Write one burst for each 3-megapixel source image, shifting each frame one pixel further."""
    scenes = []
    for path in sorted(source_directory.rglob(JPEG_PATTERN)):
        try:
            with Image.open(path) as image:
                if _MIN_PIXEL_COUNT < image.width * image.height < _MAX_PIXEL_COUNT:
                    scenes.append(image.convert("RGB"))
        except OSError as error:
            print(f"Skipping {path}: {error}", file=sys.stderr)
    if not scenes:
        sys.exit(f"{source_directory} contains no 3-megapixel JPEG")
    shifted_scenes = (
        ImageChops.offset(scenes[index // BURST_LENGTH % len(scenes)], index, 0)
        for index in range(min(file_count, _MAX_DISTINCT_IMAGES))
    )
    write_card(card_directory, shifted_scenes, file_count, quality=90)


def measure_run(card_directory: Path, state_directory: Path, *, device: str) -> ProcessUsage:
    """Return the usage of `camtrap run` on `card_directory`."""
    return measure_command("run", card_directory, "--device", device, "--state", state_directory)


def measure_peer(name: str, card_directory: Path, image_count: int) -> float:
    """Return the seconds per image of the peer's fastest run."""
    command = [sys.executable, "-m", "benchmarks.peers", name, str(card_directory)]
    outputs = (
        subprocess.check_output([*command, str(image_count)], stderr=subprocess.DEVNULL)
        for _ in range(_PEER_RUN_COUNT)
    )
    return min(float(output.split()[-1]) for output in outputs)


def benchmark_gpu(source_directory: Path, frame_count: int, scratch_directory: Path) -> bool:
    """Return whether the GPU target is met.

    A short card's time is subtracted from a long card's, which excludes the workers' startup.
    """
    durations = []
    for file_count in (1, _GPU_BASELINE_FILE_COUNT, _GPU_BASELINE_FILE_COUNT + frame_count):
        card_directory = scratch_directory / f"card{file_count}"
        write_shifted_card(source_directory, card_directory, file_count)
        usage = measure_run(card_directory, scratch_directory / f"state{file_count}", device="cuda")
        durations.append(usage.seconds)
        print(f"A card of {file_count:,} takes {usage.seconds:.1f} s.")
    _, short_seconds, long_seconds = durations
    frame_rate = frame_count / (long_seconds - short_seconds)
    print(f"camtrap: {frame_rate:.0f} frames/s (target {TARGET_GPU_FRAMES_PER_SECOND})")
    return frame_rate >= TARGET_GPU_FRAMES_PER_SECOND


def benchmark_cpu(
    source_directory: Path,
    frame_count: int,
    scratch_directory: Path,
    peer_targets: Mapping[str, PeerTarget],
) -> bool:
    """Return whether the memory target and all `peer_targets` are met.

    The peers' startup is not timed, so camtrap's time on a card of one image is subtracted.
    """
    full_card = scratch_directory / "card"
    single_image_card = scratch_directory / "one"
    write_shifted_card(source_directory, full_card, frame_count + 1)
    write_shifted_card(source_directory, single_image_card, 1)
    measure_run(single_image_card, scratch_directory / "warmup-state", device="cpu")
    startup = measure_run(single_image_card, scratch_directory / "startup-state", device="cpu")
    usage = measure_run(full_card, scratch_directory / "state", device="cpu")
    frame_rate = frame_count / (usage.seconds - startup.seconds)
    print(
        f"camtrap: {frame_rate:.1f} frames/s, {usage.peak_megabytes:.0f} MB; "
        f"a card of one image takes {startup.seconds:.1f} s"
    )
    are_targets_met = usage.peak_megabytes < TARGET_MEGABYTES
    for name, target in peer_targets.items():
        seconds_per_image = measure_peer(name, full_card, target.image_count)
        speedup = frame_rate * seconds_per_image
        print(
            f"{name}: {1 / seconds_per_image:.2f} frames/s; "
            f"ratio {speedup:.2f} (target {target.min_speedup})"
        )
        if speedup < target.min_speedup:
            are_targets_met = False
    return are_targets_met


def main() -> None:
    """Run the benchmark from the command line."""
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("directory", type=Path)
    parser.add_argument("--frames", type=int, help="600, or 16,000 with --gpu")
    parser.add_argument("--avx2", action="store_true", help="without bf16, VNNI and AVX-512")
    parser.add_argument("--gpu", action="store_true")
    arguments = parser.parse_args()
    os.environ.update(YOLO_OFFLINE="1", OPENVINO_TELEMETRY_OPTOUT="1")
    peer_targets = PEER_TARGETS
    if arguments.avx2:
        os.environ.update(_AVX2_ENVIRONMENT)
        peer_targets = AVX2_PEER_TARGETS
    with TemporaryDirectory() as scratch_directory:
        if arguments.gpu:
            are_targets_met = benchmark_gpu(
                arguments.directory, arguments.frames or 16_000, Path(scratch_directory)
            )
        else:
            are_targets_met = benchmark_cpu(
                arguments.directory, arguments.frames or 600, Path(scratch_directory), peer_targets
            )
    sys.exit(0 if are_targets_met else 1)


if __name__ == "__main__":
    main()

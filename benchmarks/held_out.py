"""Trains with whole cameras and collections held out, and reports the accuracy on every one.

    python -m benchmarks.held_out DATASET... -o WEIGHTS [OPTIONS OF camtrap train]
    python -m benchmarks.held_out DATASET... --weights WEIGHTS

The second form only evaluates. The split is fixed by the datasets' names, as in docs/model.md.
"""

import argparse
import subprocess
from functools import partial
from pathlib import Path
from zlib import crc32

from benchmarks.common import CAMTRAP
from camtrap.cli.training import print_metrics
from camtrap.config import Config
from camtrap.evaluation.detection import evaluate_detection
from camtrap.training.datasets import Dataset, HoldOut, load_dataset
from camtrap.training.parallel import run_jobs
from camtrap.utils.progress import Progress

_HELD_OUT_CAMERAS = {
    "cct": {"46"},
    "germany": {"KoA15_L", "KoB15_L", "KoB16_W", "KoC02_M", "KoC16_W"},
}


def get_hold_out(dataset: Dataset) -> HoldOut:
    """Return the part of `dataset` that is evaluated on, which may be empty."""
    cameras = {image.camera for image in dataset.images if image.camera}
    match dataset.name:
        case "karoo":
            return HoldOut(frozenset(cameras))
        case "missouri":
            return HoldOut(frozenset(name for name in cameras if crc32(name.encode()) % 3 == 0))
        case name:
            held_out = frozenset(_HELD_OUT_CAMERAS.get(name, ()))
            return HoldOut(held_out, include_photographs=not cameras)


def main() -> None:
    """Run the benchmark from the command line."""
    parser = argparse.ArgumentParser(description=__doc__, allow_abbrev=False)
    parser.add_argument("datasets", type=Path, nargs="+")
    mode = parser.add_mutually_exclusive_group(required=True)
    mode.add_argument("-o", "--output", type=Path, help="train, and write the weights here")
    mode.add_argument("--weights", type=Path, help="evaluate these weights without training")
    arguments, training_options = parser.parse_known_args()
    splits = [(dataset, get_hold_out(dataset)) for dataset in map(load_dataset, arguments.datasets)]
    splits = [(dataset, hold_out) for dataset, hold_out in splits if hold_out]
    if arguments.output:
        command = [*CAMTRAP, "train", *arguments.datasets, "-o", arguments.output]
        command += [f"--hold-out={name}" for _, hold_out in splits for name in hold_out.cameras]
        subprocess.run([*command, "--hold-out-photographs", *training_options], check=True)
    config = Config(weights=arguments.output or arguments.weights)
    jobs = [partial(evaluate_detection, *split, config, Progress()) for split in splits]
    rows = {
        f"{dataset.name}, {context}": metrics
        for (dataset, _), results in zip(splits, run_jobs(jobs), strict=True)
        for context, metrics in results.items()
    }
    print_metrics("Held out, in %", rows)


if __name__ == "__main__":
    main()

"""Simulates an expert who starts from no labels and labels groups through the web UI's API.

    python -m benchmarks.naming DATASET [--state DIR]

One action labels a group with its most frequent species, after deselecting the visits of other
species. With --no-unticking, those get the label too. Exits with 1 if the target is missed.
"""

import argparse
import subprocess
import sys
from collections import Counter, defaultdict
from collections.abc import Mapping
from pathlib import Path
from statistics import fmean
from tempfile import TemporaryDirectory
from typing import NamedTuple

from benchmarks.common import CAMTRAP, ApiClient, start_api_server
from camtrap.api import table
from camtrap.training.datasets import EMPTY_LABEL, Dataset, load_dataset

ACTION_COUNT = 30
TARGET_ACCURACY = 0.9


class Accuracy(NamedTuple):
    """Fractions of the animal images. An image without a predicted species is in neither."""

    correct: float
    incorrect: float


def get_true_labels(dataset: Dataset) -> dict[str, str]:
    """Return each image's species, or else its category, by its relative path."""
    labels_by_file = {}
    for image in dataset.images:
        file = image.path.relative_to(dataset.image_directory).as_posix()
        label = min(image.species or image.labels)
        labels_by_file[file] = "blank" if label == EMPTY_LABEL else label
    return labels_by_file


def measure_accuracy(state_directory: Path, true_labels: Mapping[str, str]) -> Accuracy:
    """Compare the exported species with `true_labels`. The export waits for the retraining."""
    species_by_file = defaultdict[str, set[str]](set)
    for row in table("detections", state_directory):
        if row["species"]:
            species_by_file[row["file"]].add(row["species"])
    comparisons = [
        (species_by_file[file], {label})
        for file, label in true_labels.items()
        if label not in ("blank", "vehicle")
    ]
    return Accuracy(
        correct=fmean(actual == expected for actual, expected in comparisons),
        incorrect=fmean(bool(actual - expected) for actual, expected in comparisons),
    )


def label_groups(
    client: ApiClient,
    state_directory: Path,
    true_labels: Mapping[str, str],
    *,
    deselect_outliers: bool,
) -> float:
    """Label the first group up to ACTION_COUNT times, and return the final correct fraction."""
    labels_by_media = {
        row["media_id"]: true_labels.get(row["file"])
        for row in table("detections", state_directory)
    }
    deselected_count = 0
    accuracy = Accuracy(correct=0, incorrect=0)
    for action_number in range(1, ACTION_COUNT + 1):
        groups = client.wait_until_ready("groups")["groups"]
        if not groups:
            break
        visits = groups[0]
        label_counts = Counter(labels_by_media[visit["media_id"]] for visit in visits)
        [(label, label_count)] = label_counts.most_common(1)
        if deselect_outliers:
            deselected_count += len(visits) - label_count
            visits = [visit for visit in visits if labels_by_media[visit["media_id"]] == label]
        boxes = [box for visit in visits for box in visit["unnamed"]]
        client.post_json("boxes", {"boxes": boxes, "name": label})
        accuracy = measure_accuracy(state_directory, true_labels)
        print(
            f"{action_number}: {len(visits)} {label}; {accuracy.correct:.1%} correct, "
            f"{accuracy.incorrect:.1%} incorrect; {deselected_count} deselected"
        )
    return accuracy.correct


def main() -> None:
    """Run the benchmark from the command line."""
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("dataset", type=Path)
    parser.add_argument("--state", type=Path, help="a state with DATASET's images and no labels")
    parser.add_argument("--no-unticking", dest="deselect_outliers", action="store_false")
    arguments = parser.parse_args()
    dataset = load_dataset(arguments.dataset)
    true_labels = get_true_labels(dataset)
    with TemporaryDirectory() as scratch_directory:
        state_directory = arguments.state or Path(scratch_directory)
        subprocess.run(
            [*CAMTRAP, "run", dataset.image_directory, "--state", state_directory], check=True
        )
        with start_api_server("--state", state_directory) as client:
            accuracy = label_groups(
                client, state_directory, true_labels, deselect_outliers=arguments.deselect_outliers
            )
    sys.exit(0 if accuracy >= TARGET_ACCURACY else 1)


if __name__ == "__main__":
    main()

"""The predicate classifier on the Visual Relationship Detection scenes, from names and boxes alone.

    python -m benchmarks.predicates ../shared/data/vrd [WORD_MODEL]

Exits with 1 if the target is missed.
"""

import gzip
import json
import sys
from collections import Counter, defaultdict
from pathlib import Path
from statistics import fmean
from typing import Any, NamedTuple

from camtrap.analysis.relations.classifier import Pair, PairClassifier
from camtrap.domain.boxes import Box

TARGET_ACCURACY = 0.5

_DEFAULT_IMAGE_SIZE = {"width": 1024, "height": 768}


class Split(NamedTuple):
    """The pairs of the training or test set, and the true predicate of each."""

    pairs: list[Pair]
    predicates: list[str]


def _read_json(directory: Path, stem: str) -> Any:
    return json.loads(gzip.decompress((directory / f"{stem}.json.gz").read_bytes()))


def _normalize_box(pixel_box: list[int], image_size: dict[str, int]) -> Box:
    top, bottom, left, right = pixel_box
    width, height = image_size["width"], image_size["height"]
    return Box(left / width, top / height, (right - left) / width, (bottom - top) / height)


def load_split(directory: Path, split_name: str) -> Split:
    """Load the annotations of `split_name`, which is "train" or "test"."""
    object_names = _read_json(directory, "objects")
    predicate_names = _read_json(directory, "predicates")
    image_sizes = _read_json(directory, f"{split_name}_image_metadata")
    split = Split(pairs=[], predicates=[])
    for image_name, relations in _read_json(directory, f"annotations_{split_name}").items():
        size = image_sizes.get(image_name, _DEFAULT_IMAGE_SIZE)
        for relation in relations:
            subject, object_ = relation["subject"], relation["object"]
            names = object_names[subject["category"]], object_names[object_["category"]]
            boxes = _normalize_box(subject["bbox"], size), _normalize_box(object_["bbox"], size)
            split.pairs.append(Pair(names, boxes))
            split.predicates.append(predicate_names[relation["predicate"]])
    return split


def compute_baseline_accuracy(train: Split, test: Split) -> float:
    """Return the accuracy of the most frequent predicate for each pair's two names."""
    overall_counts = Counter(train.predicates)
    counts_by_names = defaultdict[tuple[str, str], Counter[str]](Counter)
    for pair, predicate in zip(train.pairs, train.predicates, strict=True):
        counts_by_names[pair.names][predicate] += 1
    correct_count = 0
    for pair, expected in zip(test.pairs, test.predicates, strict=True):
        [(most_frequent, _)] = counts_by_names.get(pair.names, overall_counts).most_common(1)
        if most_frequent == expected:
            correct_count += 1
    return correct_count / len(test.pairs)


def main() -> None:
    """Run the benchmark from the command line."""
    directory = Path(sys.argv[1])
    word_model = sys.argv[2] if len(sys.argv) > 2 else None
    train = load_split(directory, "train")
    test = load_split(directory, "test")
    classifier = PairClassifier(train.pairs, train.predicates, word_model)
    top1_matches = []
    top3_matches = []
    top1_probabilities = []
    for predictions, expected in zip(classifier(test.pairs), test.predicates, strict=True):
        top_predicate, top_probability = predictions[0]
        top1_matches.append(top_predicate == expected)
        top3_matches.append(expected in dict(predictions))
        top1_probabilities.append(top_probability)
    top1_accuracy = fmean(top1_matches)
    print(f"{len(train.pairs):,} training pairs, {len(test.pairs):,} test pairs")
    print(f"Most frequent for the two names: {compute_baseline_accuracy(train, test):.1%}")
    print(
        f"Classifier: top 1 {top1_accuracy:.1%} (target {TARGET_ACCURACY:.0%}), "
        f"top 3 {fmean(top3_matches):.1%}"
    )
    print(f"Mean probability of its top prediction: {fmean(top1_probabilities):.1%}")
    sys.exit(0 if top1_accuracy > TARGET_ACCURACY else 1)


if __name__ == "__main__":
    main()

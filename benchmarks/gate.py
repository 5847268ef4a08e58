"""The motion detector's ROC curve on a labelled camera, whose images are treated as a stream.

python -m benchmarks.gate DATASET
"""

import sys
from pathlib import Path

import numpy as np

from camtrap.domain.sequences import EVENT_GAP_SECONDS
from camtrap.evaluation.metrics import ImageResult, group_frames
from camtrap.media.motion import THUMBNAIL_SIZE, MotionDetector
from camtrap.models.transform import resize_image
from camtrap.training.datasets import EMPTY_LABEL, load_dataset
from camtrap.training.transforms.sample import load_sample

# The images are seconds or days apart, but each one counts as this much of a stream.
FRAME_INTERVAL_SECONDS = 1
THRESHOLDS = (0.5, 0.75, 1, 1.5, 2, 3)


def compute_pass_percent(scores: list[float], threshold: float) -> float:
    """Return the percentage of `scores` that reach `threshold`."""
    return 100 * float(np.mean(np.array(scores) >= threshold))


def main() -> None:
    """Run the benchmark from the command line."""
    motion_detector = MotionDetector()
    results = [ImageResult(image, []) for image in load_dataset(Path(sys.argv[1])).images]
    animal_scores: list[float] = []
    blank_scores: list[float] = []
    event_scores: list[float] = []
    for event in group_frames(results, EVENT_GAP_SECONDS):
        event_animal_scores = []
        for result in event:
            thumbnail = resize_image(np.asarray(load_sample(result.image).image), THUMBNAIL_SIZE)
            score = motion_detector.score_frame(thumbnail, FRAME_INTERVAL_SECONDS)
            if "animal" in result.image.labels:
                event_animal_scores.append(score)
            elif result.image.labels == {EMPTY_LABEL}:
                blank_scores.append(score)
        if event_animal_scores:
            animal_scores += event_animal_scores
            event_scores.append(max(event_animal_scores))
    area_under_curve = np.mean(np.array(animal_scores)[:, None] > np.array(blank_scores))
    print(f"Area under the curve: {area_under_curve:.3f}")
    print("threshold, blanks skipped, animal frames passed, animal events passed (%)")
    for threshold in THRESHOLDS:
        blanks_skipped = 100 - compute_pass_percent(blank_scores, threshold)
        frames_passed = compute_pass_percent(animal_scores, threshold)
        events_passed = compute_pass_percent(event_scores, threshold)
        print(f"{threshold}, {blanks_skipped:.1f}, {frames_passed:.1f}, {events_passed:.1f}")


if __name__ == "__main__":
    main()

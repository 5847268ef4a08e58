from datetime import datetime
from pathlib import Path

import numpy as np
import pytest
import torch

from camtrap.models.proposal_head import Candidates
from camtrap.training.datasets import LabeledImage, Target
from camtrap.training.pseudo_labels import Prediction, assign_pseudo_labels

LEFT, RIGHT = [0.1, 0.1, 0.3, 0.3], [0.6, 0.6, 0.9, 0.9]


def make_image(labels=(), day=1):
    target = Target(np.zeros((0, 4)), np.zeros(0, int), np.zeros(0, bool), np.zeros(3, bool))
    return LabeledImage(Path(), "a", datetime(2024, 5, day), "a", frozenset(labels), target)


def make_prediction(scores, boxes, appearance_index=0):
    logits = torch.full((len(scores), 3), -9.0)
    logits[:, 0] = torch.tensor(scores).logit()
    crops = torch.eye(8)[[appearance_index] * len(scores)]
    return Prediction(Candidates(logits, torch.tensor(boxes).reshape(-1, 4)), crops)


@pytest.mark.parametrize(
    ("labels", "scores", "expected_ignored"),
    [
        (["animal"], [0.4, 0.35], [False, True]),
        (["animal"], [0.8, 0.7], [False, False]),
        ([], [0.8, 0.35], [False, True]),
        ([], [0.4, 0.35], [True, True]),
        (["vehicle"], [0.8, 0.7], [True, True]),
    ],
)
def test_a_box_is_positive_if_it_is_confident_or_the_best_for_the_label(
    labels, scores, expected_ignored
):
    [image] = assign_pseudo_labels([make_image(labels)], [make_prediction(scores, [LEFT, RIGHT])])
    assert image.is_model_labeled
    assert image.target.is_ignored.tolist() == expected_ignored
    assert image.target.has_supervision == (not all(expected_ignored))


def test_an_image_without_a_prediction_does_not_become_a_blank():
    images = assign_pseudo_labels(
        [make_image(["animal"]), make_image()], [make_prediction([], [])] * 2
    )
    assert not any(image.target.has_supervision for image in images)


def test_only_a_box_with_the_same_pixels_on_other_days_becomes_background():
    images = [make_image(day=day) for day in (1, 2, 3, 4)]
    predictions = [make_prediction([0.8], [LEFT], index) for index in (0, 0, 0, 1)]
    labeled = assign_pseudo_labels(images, predictions)
    assert [len(image.target.boxes) for image in labeled] == [0, 0, 0, 1]
    assert all(image.target.is_exhaustive[0] for image in labeled)

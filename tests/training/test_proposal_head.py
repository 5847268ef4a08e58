import numpy as np
import torch

from camtrap.training.datasets import Target
from camtrap.training.proposal_head import assign_cells

ANIMALS_ONLY = np.array([True, False, False])


def make_target(boxes, is_ignored):
    box_array = np.array(boxes, np.float32).reshape(-1, 4)
    return Target(box_array, np.zeros(len(boxes), int), np.array(is_ignored, bool), ANIMALS_ONLY)


def test_cells_are_positive_ignored_or_background_whatever_the_padding():
    animal, crowd = [0.1, 0.1, 0.3, 0.3], [0.5, 0.5, 1, 1]
    targets = [make_target([animal, crowd], [False, True]), make_target([], [])]
    cells = assign_cells(targets, 10, 10, torch.device("cpu"))
    is_positive = cells.weights[0] > 0
    assert is_positive.view(20, 20).nonzero().unique().tolist() == [3, 4]
    assert (cells.boxes[0, is_positive] == torch.tensor(animal)).all()
    is_supervised = cells.is_supervised[0, :, 0].view(20, 20)
    assert not is_supervised[10:, 10:].any()
    assert is_supervised.sum() == 300
    assert not cells.is_supervised[0, ~is_positive, 1:].any()
    assert not cells.weights[1].any()
    assert cells.is_supervised[1, :, 0].all()

"""The interface that every runtime of the backbone implements."""

from typing import Protocol

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from camtrap.models.runtimes.calibration import Calibration
from camtrap.models.transform import CROP_SIZE, INPUT_SIZE


class BackboneRuntime(Protocol):
    """Runs the backbone on one kind of hardware."""

    name: str
    device: torch.device
    fast_bfloat16: bool
    """Whether the hardware multiplies in bfloat16, so that training should."""
    batch_size: int
    worker_count: int
    """How many threads should call it at once."""

    def __call__(self, pixels: NDArray[np.uint8]) -> Tensor:
        """Return float32 features on `device`, for a batch of full frames or of crops."""


def get_calibrations(calibration: Calibration) -> dict[tuple[int, int], Calibration]:
    """Return the calibration for each input size. A crop has too few tokens to gain by merging."""
    return {INPUT_SIZE: calibration, CROP_SIZE: calibration._replace(salience=None)}


def get_image_size(pixels: NDArray[np.uint8]) -> tuple[int, int]:
    """Return the width and height of a batch [batch, height, width, 3]."""
    return pixels.shape[2], pixels.shape[1]

"""Chooses the runtime for the hardware."""

import importlib.util
import logging
from pathlib import Path

import torch

from camtrap.domain.options import Device
from camtrap.errors import CamtrapError
from camtrap.models.backbones.checkpoint import CHECKPOINT_FILE_NAME
from camtrap.models.runtimes.base import BackboneRuntime
from camtrap.models.runtimes.calibration import Calibration
from camtrap.models.runtimes.openvino import OpenVinoRuntime
from camtrap.models.runtimes.pytorch import TorchRuntime

logger = logging.getLogger(__name__)

CPU_CORE_COUNT = torch.get_num_threads()
_CUDA_BATCH_SIZE = 32


def select_runtime(
    device: Device, backbone_directory: Path | None, calibration: Calibration
) -> BackboneRuntime:
    """Load the backbone for `device`, and set PyTorch's thread count to suit that runtime."""
    if backbone_directory and not (backbone_directory / CHECKPOINT_FILE_NAME).is_file():
        raise CamtrapError(f"backbone: {backbone_directory} holds no {CHECKPOINT_FILE_NAME}")
    if device is Device.CUDA and not torch.cuda.is_available():
        raise CamtrapError("device cuda was asked for, but PyTorch finds no CUDA GPU")
    runtime: BackboneRuntime
    if device in (Device.CUDA, Device.AUTO) and torch.cuda.is_available():
        runtime = TorchRuntime(
            backbone_directory, calibration, torch.device("cuda"), torch.float16, _CUDA_BATCH_SIZE
        )
        torch.set_num_threads(1)  # What is left for the CPU is too small to parallelize.
    elif device is not Device.REFERENCE and importlib.util.find_spec("openvino"):
        runtime = OpenVinoRuntime(backbone_directory, calibration, CPU_CORE_COUNT)
        torch.set_num_threads(1)  # Every core already has an image of its own.
    else:
        runtime = TorchRuntime(
            backbone_directory, calibration, torch.device("cpu"), torch.float32, batch_size=1
        )
        torch.set_num_threads(CPU_CORE_COUNT)
    logger.info("Loaded the backbone: %s", runtime.name)
    return runtime

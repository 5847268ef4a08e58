"""Converts the backbone to OpenVINO's format, once, and keeps it in the user's cache."""

import hashlib
import logging
import time
from collections import defaultdict
from contextlib import suppress
from pathlib import Path
from typing import Any

import numpy as np
import platformdirs
import torch

from camtrap.models.backbones.dinov2 import Backbone
from camtrap.models.runtimes.calibration import Calibration
from camtrap.models.runtimes.quantization import quantize_backbone
from camtrap.utils.files import atomic_write
from camtrap.utils.scratch import remove_leftovers

logger = logging.getLogger(__name__)

_MAX_UNUSED_SECONDS = 30 * 86_400


def convert_to_openvino(
    size: tuple[int, int], directory: Path | None, calibration: Calibration, *, quantize: bool
) -> Path:
    """Return the path of the converted backbone for `size`, converting it if it is not cached."""
    import openvino

    def convert_backbone(backbone: Backbone) -> Any:
        width, height = size
        example = torch.zeros(1, height, width, 3, dtype=torch.uint8)
        model = openvino.convert_model(torch.export.export(backbone, (example,)))
        model.reshape(list(example.shape))
        _decompose_attention(model)
        return model

    options = f"{size} {quantize} {openvino.__version__}".encode()
    cache_key = hashlib.sha256(options + calibration.compute_digest()).hexdigest()[:16]
    cache_directory = platformdirs.user_cache_path("camtrap", appauthor=False, ensure_exists=True)
    path = cache_directory / f"backbone-{cache_key}.xml"
    if not (path.exists() and path.with_suffix(".bin").exists()):
        logger.info("Converting the backbone for size %s into %s", size, path)
        backbone = Backbone(size, directory, calibration.salience)
        if quantize:
            model = quantize_backbone(backbone, calibration.ranges, convert_backbone)
        else:
            model = convert_backbone(backbone)
        with atomic_write(path) as graph, atomic_write(path.with_suffix(".bin")) as weights:
            openvino.serialize(model, graph, weights)
    evict_unused_backbones(path)
    return path


def evict_unused_backbones(current_path: Path) -> None:
    """Mark `current_path` as used, and delete the unused backbones and leftovers beside it."""
    remove_leftovers(current_path.parent)
    last_used = defaultdict[str, float](float)
    with suppress(OSError):  # The cache may be read-only, or another process may be evicting.
        current_path.touch()
        paths = [
            path
            for path in current_path.parent.glob("backbone-*")
            if path.suffix in (".xml", ".bin")
        ]
        for path in paths:
            # Releases up to 0.3.0 do not touch the backbones that they use.
            status = path.stat()
            last_used[path.stem] = max(last_used[path.stem], status.st_mtime, status.st_atime)
        for path in paths:
            if time.time() - last_used[path.stem] > _MAX_UNUSED_SECONDS:
                path.unlink(missing_ok=True)


def _decompose_attention(model: Any) -> None:
    """Replace OpenVINO's attention operator, which makes a transposed copy of the keys."""
    import openvino.opset13 as ops

    for node in model.get_ordered_ops():
        if node.get_type_name() == "ScaledDotProductAttention":
            queries, keys, values, *bias = node.input_values()
            scaled = ops.multiply(queries, np.float32(keys.get_shape()[-1] ** -0.5))
            scores = ops.matmul(scaled, keys, transpose_a=False, transpose_b=True)
            if bias:
                scores = ops.add(scores, bias[0])
            output = ops.matmul(
                ops.softmax(scores, 3), values, transpose_a=False, transpose_b=False
            )
            node.output(0).replace(output.output(0))

"""What the backbone needs from training images in order to run fast."""

import hashlib
from typing import NamedTuple

from torch import Tensor

# Increment whenever the code of the backbone, its quantization or its conversion changes a feature.
_GRAPH_VERSION = b"1"


class Calibration(NamedTuple):
    """Statistics of the backbone's activations, stored with the weights."""

    ranges: Tensor
    """From `quantization.measure_ranges`."""
    salience: Tensor | None
    """[merge stages, EMBEDDING_DIM + 1], for `TokenMerging`. Without it, no token is merged."""

    def compute_digest(self) -> bytes:
        """Return a cache key that changes whenever the features may."""
        arrays = [tensor.float().cpu().numpy().tobytes() for tensor in self if tensor is not None]
        return hashlib.sha256(b"".join([*arrays, _GRAPH_VERSION])).digest()

"""Type aliases for NumPy arrays."""

from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    import numpy as np
    from numpy.typing import NDArray

    type Pixels = NDArray[np.uint8]
    """An upright RGB picture: [height, width, 3]."""

    type Floats = NDArray[np.float32]
else:  # Loading numpy would take a fifth of the time that `status` may.
    Pixels = Floats = Any

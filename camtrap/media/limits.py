"""Size limits of files, of decoded frames and of ids."""

from camtrap.domain.media import MIN_DECODE_SIZE

MAX_MEGAPIXELS = 120
MAX_IMAGE_MEGABYTES = 200
MAX_VIDEO_MEGAPIXELS = 40
MAX_VIDEO_MEGABYTES = 20_000
MAX_VIDEO_HOURS = 3

MEDIA_ID_LENGTH = 32
"""The number of hexadecimal digits of the content hash that form a stored id."""


def compute_reduction_factor(width: int, height: int) -> int:
    """Return the largest integer factor that leaves an image at least MIN_DECODE_SIZE, or 1."""
    long_side, short_side = MIN_DECODE_SIZE
    return max(1, min(max(width, height) // long_side, min(width, height) // short_side))

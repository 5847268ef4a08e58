"""Decodes a JPEG or a PNG."""

import hashlib
import io
import warnings
from collections.abc import Iterator
from typing import BinaryIO

import numpy as np
from PIL import ExifTags, Image, UnidentifiedImageError

from camtrap.domain.media import MIN_DECODE_SIZE, Frame, Media
from camtrap.media.exif import read_frame_nonce, read_tags
from camtrap.media.jpeg import hash_image_data
from camtrap.media.limits import MAX_MEGAPIXELS, MEDIA_ID_LENGTH, compute_reduction_factor

_TOO_LARGE_MESSAGE = f"more than {MAX_MEGAPIXELS} megapixels"
_AXIS_SWAPPING_ORIENTATIONS = (5, 6, 7, 8)

# Pillow's exif_transpose also rewrites the camera's other tags, and fails on malformed ones.
_TRANSPOSE_BY_ORIENTATION = {
    2: Image.Transpose.FLIP_LEFT_RIGHT,
    3: Image.Transpose.ROTATE_180,
    4: Image.Transpose.FLIP_TOP_BOTTOM,
    5: Image.Transpose.TRANSPOSE,
    6: Image.Transpose.ROTATE_270,
    7: Image.Transpose.TRANSVERSE,
    8: Image.Transpose.ROTATE_90,
}

# Pillow warns of malformed tags, which field cameras often write, and of sizes checked here.
warnings.filterwarnings("ignore", module=r"PIL\.")


def decode_image(file: BinaryIO) -> Iterator[Media | Frame]:
    """Yield the header, and then the one frame. A JPEG's pixels are decoded only for the frame.

    Raises:
        ValueError: If the format is unknown, or the image is truncated or too large.
    """
    content = file.read()
    image = _open_within_limits(content)
    media = _read_header(image, content)
    yield media

    long_side, short_side = MIN_DECODE_SIZE
    is_landscape = image.width >= image.height
    image.draft("RGB", (long_side, short_side) if is_landscape else (short_side, long_side))
    reduction_factor = compute_reduction_factor(image.width, image.height)
    yield Frame(np.asarray(apply_orientation(image, media.orientation, reduction_factor)))


def apply_orientation(
    image: Image.Image, orientation: int, reduction_factor: int = 1
) -> Image.Image:
    """Return `image` as 8-bit RGB, downscaled, and upright according to the EXIF `orientation`."""
    if image.mode == "I;16":
        image = image.point(lambda value: value / 256)
    if image.mode != "RGB":
        image = image.convert("RGB")
    if reduction_factor > 1:
        image = image.reduce(reduction_factor)
    if orientation in _TRANSPOSE_BY_ORIENTATION:
        image = image.transpose(_TRANSPOSE_BY_ORIENTATION[orientation])
    return image


def _open_within_limits(content: bytes) -> Image.Image:
    try:
        image = Image.open(io.BytesIO(content), formats=("JPEG", "PNG"))
    except UnidentifiedImageError:
        raise ValueError("not a JPEG or PNG picture") from None
    except Image.DecompressionBombError:
        raise ValueError(_TOO_LARGE_MESSAGE) from None
    if image.width * image.height > MAX_MEGAPIXELS * 1e6:
        raise ValueError(_TOO_LARGE_MESSAGE)
    return image


def _read_header(image: Image.Image, content: bytes) -> Media:
    width, height = image.size
    exif = image.getexif()
    if image.format == "PNG":
        digest = hashlib.sha256(image.tobytes()).hexdigest()
    else:
        digest = hash_image_data(content, read_frame_nonce(exif))
    orientation_tag = exif.get(ExifTags.Base.Orientation, 1)
    orientation = int(orientation_tag) if orientation_tag in range(2, 9) else 1
    if orientation in _AXIS_SWAPPING_ORIENTATIONS:
        width, height = height, width
    comment = image.info.get("comment")
    tags = read_tags(exif, comment if isinstance(comment, bytes) else b"")
    return Media(digest[:MEDIA_ID_LENGTH], width, height, orientation, tags)

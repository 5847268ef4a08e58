"""Reads an original file again for display or export, after verifying its content hash."""

import io
import logging
from collections.abc import Iterator
from contextlib import closing
from pathlib import Path
from typing import NamedTuple

from PIL import Image

from camtrap.domain.media import Media
from camtrap.media.decoding import decode_file
from camtrap.media.image import apply_orientation, decode_image
from camtrap.media.limits import MAX_IMAGE_MEGABYTES
from camtrap.workers.process import WorkerCrashedError, WorkerProcess

logger = logging.getLogger(__name__)

_FRAME_TIMEOUT_SECONDS = 60
_HEADER_TIMEOUT_SECONDS = 600  # A video's header includes the hash of all its packets.


class _VerifiedImage(NamedTuple):
    content: bytes
    media: Media


def open_image(path: Path, media_id: str, max_size: int | None) -> Image.Image | None:
    """Decode the image upright, or return None unless `path` holds the image `media_id`.

    `max_size` is the long side that the caller needs. The result may be larger.
    """
    verified = _read_verified_image(path, media_id)
    if verified is None:
        return None
    image: Image.Image = Image.open(io.BytesIO(verified.content))
    if max_size:
        scale = max_size / max(image.size)
        image.draft("RGB", (int(scale * image.width) + 1, int(scale * image.height) + 1))
    image.load()
    return apply_orientation(image, verified.media.orientation)


def open_video_frame(path: Path, media_id: str, offset_seconds: float) -> Image.Image | None:
    """Decode one frame, or return None unless `path` holds the video `media_id`."""
    if not path.is_file():
        return None
    with closing(WorkerProcess()) as process:
        media = read_media(path, process)
        if media is None or media.id != media_id:
            return None
        frames = process.call_generator(
            _decode_video_frame, path, offset_seconds, timeout_seconds=_FRAME_TIMEOUT_SECONDS
        )
        try:
            return next(frames, None)
        except (WorkerCrashedError, TimeoutError) as error:
            logger.warning("Cannot decode the frame at %g s of %s: %s", offset_seconds, path, error)
            return None


def read_media(path: Path, process: WorkerProcess) -> Media | None:
    """Decode the header of an image or video in `process`. Return None if it is unreadable."""
    try:
        return next(
            process.call_generator(_decode_header, path, timeout_seconds=_HEADER_TIMEOUT_SECONDS),
            None,
        )
    except (WorkerCrashedError, TimeoutError) as error:
        logger.warning("Cannot decode the header of %s: %s", path, error)
        return None


def has_content(path: Path, media_id: str, *, is_clip: bool) -> bool:
    """Return whether the file at `path` holds the image or video `media_id`."""
    if not is_clip:
        return _read_verified_image(path, media_id) is not None
    if not path.is_file():
        return False
    with closing(WorkerProcess()) as process:
        media = read_media(path, process)
    return media is not None and media.id == media_id


def _read_verified_image(path: Path, media_id: str) -> _VerifiedImage | None:
    try:
        if not path.is_file() or path.stat().st_size > MAX_IMAGE_MEGABYTES * 1e6:
            return None
        content = path.read_bytes()
        media = next(decode_image(io.BytesIO(content)))
    except (OSError, ValueError, SyntaxError) as error:  # Pillow raises SyntaxError on damage.
        logger.debug("Cannot read the original %s: %s", path, error)
        return None
    if isinstance(media, Media) and media.id == media_id:
        return _VerifiedImage(content, media)
    return None


def _decode_header(path: Path) -> Iterator[Media]:
    media = next(decode_file(path))
    if isinstance(media, Media):
        yield media


def _decode_video_frame(path: Path, offset_seconds: float) -> Iterator[Image.Image]:
    from camtrap.media.video import read_frame_at  # Only the child process loads FFmpeg.

    with path.open("rb") as file:
        pixels = read_frame_at(file, offset_seconds)
    if pixels is not None:
        yield Image.fromarray(pixels)

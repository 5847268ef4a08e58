"""Decodes any supported file, and tells a damaged file from a fault of the machine."""

import io
import logging
import os
import re
import stat
from collections.abc import Generator, Iterator
from functools import cache
from pathlib import Path
from typing import BinaryIO

from camtrap.domain.media import Frame, Media, Unreadable
from camtrap.media.limits import MAX_IMAGE_MEGABYTES, MAX_VIDEO_MEGABYTES

logger = logging.getLogger(__name__)

_IMAGE_EXTENSIONS = "jpe?g|png"
_VIDEO_EXTENSIONS = "avi|mp4|m4v|mov|asf|wmv|mkv|3gp"
MEDIA_FILE_PATTERN = re.compile(rf"\.({_IMAGE_EXTENSIONS}|{_VIDEO_EXTENSIONS})(\.\d+)?$", re.I)
VIDEO_FILE_PATTERN = re.compile(rf"\.({_VIDEO_EXTENSIONS})(\.\d+)?$", re.I)

FILE_CHANGED = Unreadable("it changed or went after it was listed", retry=True)


def compute_stat_signature(stat_result: os.stat_result) -> str:
    """Return `size:mtime:ctime`, with times in nanoseconds. It is stored for each file."""
    return f"{stat_result.st_size}:{stat_result.st_mtime_ns}:{stat_result.st_ctime_ns}"


def decode_file(
    path: Path, stat_signature: str | None = None, *, gated: bool = True
) -> Generator[Media | Frame | Unreadable]:
    """Yield a Media and then its frames. An Unreadable ends them, and withdraws the earlier items.

    The result is FILE_CHANGED if the file no longer has `stat_signature`. If `gated`, video frames
    without motion are skipped.
    """
    is_video = bool(VIDEO_FILE_PATTERN.search(path.name))
    max_megabytes = MAX_VIDEO_MEGABYTES if is_video else MAX_IMAGE_MEGABYTES
    try:
        stat_result = path.stat()
        if stat_signature and compute_stat_signature(stat_result) != stat_signature:
            yield FILE_CHANGED
        elif not stat.S_ISREG(stat_result.st_mode):
            yield Unreadable("not an ordinary file")
        elif not stat_result.st_size:
            yield Unreadable("the file is empty")
        elif stat_result.st_size > max_megabytes * 1e6:
            yield Unreadable(f"larger than {max_megabytes:,} MB")
        else:
            with path.open("rb") as file:
                yield from _decode_content(file, is_video=is_video, gated=gated)
    except Exception as error:  # Damaged bytes make the decoders raise errors of many types.
        yield _classify_error(error, path, is_video=is_video)


def describe_machine_fault(cause: str) -> Unreadable:
    """Return the retryable result for a file that failed for a reason other than its content."""
    return Unreadable(f"not read yet, because of a fault of this machine: {cause}", retry=True)


def check_decoder(*, is_video: bool) -> Iterator[Unreadable]:
    """Yield the fault of the machine, if the decoder fails on a file that is known to be valid."""
    try:
        _decode_sample(is_video=is_video)
    except Exception as error:  # A broken installation raises errors of any type.
        logger.exception("The decoder fails on a valid file")
        yield describe_machine_fault(f"{type(error).__name__}: {error}")


def _classify_error(error: Exception, path: Path, *, is_video: bool) -> Unreadable:
    reason = getattr(error, "strerror", None) or str(error) or type(error).__name__
    # Pillow reports a failed allocation in a codec as an OSError without an errno.
    if isinstance(error, MemoryError) or "out of memory" in reason:
        return describe_machine_fault("out of memory")
    if isinstance(error, ImportError):
        logger.error("The decoder cannot be imported", exc_info=error)
        return describe_machine_fault(f"{type(error).__name__}: {error}")
    if isinstance(error, OSError) and error.errno is not None:
        return Unreadable(reason, retry=True) if os.path.lexists(path) else FILE_CHANGED
    return next(check_decoder(is_video=is_video), Unreadable(reason))


@cache
def _decode_sample(*, is_video: bool) -> None:
    """Encode and decode a small file. Only success is cached."""
    sample = io.BytesIO()
    if is_video:
        from camtrap.media.video import write_sample_video

        write_sample_video(sample)
    else:
        from PIL import Image

        Image.new("RGB", (64, 64)).save(sample, "JPEG")
    sample.seek(0)
    list(_decode_content(sample, is_video=is_video, gated=True))


def _decode_content(file: BinaryIO, *, is_video: bool, gated: bool) -> Iterator[Media | Frame]:
    # The imports are deferred to save memory in a process that only lists files or has no video.
    if is_video:
        from camtrap.media.video import decode_video

        yield from decode_video(file, gated=gated)
    else:
        from camtrap.media.image import decode_image

        yield from decode_image(file)

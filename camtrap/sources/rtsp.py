"""Reads an RTSP stream in a worker process, and yields an update about once per second.

The recorder imports this module too, so the video library is imported inside the functions.
"""

import io
import logging
import secrets
import time
import zlib
from collections.abc import Iterator
from dataclasses import dataclass
from datetime import datetime, timedelta, tzinfo
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from av import VideoFrame
    from av.container import InputContainer

logger = logging.getLogger(__name__)

STREAM_TIMEOUT_SECONDS = 10
_HEARTBEAT_SECONDS = 600
_UPDATE_INTERVAL_SECONDS = 1
_JPEG_QUALITY = 85
_FINGERPRINT_ROW_STRIDE = 4

_RTSP_OPTIONS = {
    "rtsp_transport": "tcp",
    "allowed_media_types": "video",
    "analyzeduration": "200000",
}


@dataclass(frozen=True)
class StreamUpdate:
    """What a stream has delivered since the previous update.

    Attributes:
        frames: The number of frames decoded.
        fingerprint: A checksum of the latest frame, which stays constant while the image is frozen.
        jpeg: The frame captured at `time`, if the sampler selected one.
    """

    time: datetime
    frame_count: int
    fingerprint: int
    jpeg: bytes | None


def read_stream(url: str, *, gated: bool, zone: tzinfo | None) -> Iterator[StreamUpdate | str]:
    """Yield updates, and finally the reason why the connection ended, which never repeats `url`.

    Args:
        url: With its credentials.
        gated: Whether frames without motion are skipped.
        zone: The time zone of the timestamps, or None for the system's.
    """
    try:
        import av

        from camtrap.media.frame_sampling import DECODER_OPTIONS
    except ImportError as error:
        logger.exception("The video library cannot be imported")
        yield f"the video library cannot be loaded: {error}"
        return

    options = DECODER_OPTIONS | _RTSP_OPTIONS
    try:
        with av.open(url, options=options, timeout=STREAM_TIMEOUT_SECONDS) as container:
            container.streams.video[0].cctx.options = dict(DECODER_OPTIONS)
            yield from _generate_updates(_decode_frames(container), gated=gated, zone=zone)
        yield "the stream ended"
    except av.ExitError:
        yield f"nothing came for {STREAM_TIMEOUT_SECONDS} seconds"
    except av.FFmpegError as error:
        yield str(error.strerror)  # The rest of the error repeats the URL.
    except IndexError:
        yield "the stream holds no video"


def _decode_frames(container: InputContainer) -> Iterator[VideoFrame]:
    import av

    for packet in container.demux(container.streams.video[0]):
        try:
            frames = packet.decode()
        except av.InvalidDataError:  # This is normal before the first key frame.
            continue
        yield from frames


def _generate_updates(
    frames: Iterator[VideoFrame], *, gated: bool, zone: tzinfo | None
) -> Iterator[StreamUpdate]:
    from camtrap.media.frame_sampling import DecodedFrame, FrameSampler

    sampler = FrameSampler(gated=gated, heartbeat_seconds=_HEARTBEAT_SECONDS)
    frame_count = 0
    last_update_at = 0.0
    for frame in frames:
        frame_count += 1
        now = time.monotonic()
        sampled = sampler.add_frame(DecodedFrame(frame, 0, now))
        if sampled is None and now - last_update_at < _UPDATE_INTERVAL_SECONDS:
            continue
        captured_at = datetime.now().astimezone(zone)
        jpeg = None
        if sampled:
            captured_at -= timedelta(seconds=now - sampled.seconds)
            jpeg = _encode_jpeg(sampled.frame, captured_at)
        yield StreamUpdate(captured_at, frame_count, _compute_fingerprint(frame), jpeg)
        frame_count = 0
        last_update_at = now


def _compute_fingerprint(frame: VideoFrame) -> int:
    """Checksum some rows of the first plane, without their padding."""
    plane = frame.planes[0]
    buffer = memoryview(plane)
    row_starts = range(0, plane.line_size * plane.height, _FINGERPRINT_ROW_STRIDE * plane.line_size)
    return zlib.crc32(b"".join(buffer[start : start + plane.width] for start in row_starts))


def _encode_jpeg(frame: VideoFrame, captured_at: datetime) -> bytes:
    from PIL import Image

    from camtrap.media.exif import build_stream_exif
    from camtrap.media.frame_sampling import convert_frame_upright

    output = io.BytesIO()
    exif = build_stream_exif(captured_at, nonce=secrets.token_hex(16))
    image = Image.fromarray(convert_frame_upright(frame))
    image.save(output, "JPEG", quality=_JPEG_QUALITY, exif=exif)
    return output.getvalue()

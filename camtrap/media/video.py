"""Decodes a video file into a burst of sampled frames."""

import errno
import hashlib
import logging
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager
from datetime import UTC, datetime
from itertools import chain
from typing import BinaryIO

import av
import numpy as np
from av.container import InputContainer

from camtrap.domain.arrays import Pixels
from camtrap.domain.media import CaptureTime, Frame, Media, Tags, VideoInfo
from camtrap.media.exif import parse_exif_datetime, parse_exif_offset
from camtrap.media.frame_sampling import (
    DECODER_OPTIONS,
    DecodedFrame,
    FrameSampler,
    convert_frame_upright,
)
from camtrap.media.limits import (
    MAX_VIDEO_HOURS,
    MAX_VIDEO_MEGAPIXELS,
    MEDIA_ID_LENGTH,
    compute_reduction_factor,
)

logger = logging.getLogger(__name__)

# Other formats, such as playlists, could make the library open further files or URLs.
_CONTAINER_OPTIONS = DECODER_OPTIONS | {"format_whitelist": "avi,mov,asf,matroska,mpegts"}

# Memory or a thread could not be allocated.
_RESOURCE_ERRORS = (MemoryError, BlockingIOError)

_DEFAULT_FRAME_RATE = 30
_HEARTBEAT_SECONDS = 5
_PREFIX_HASH_LENGTH = 16
_MAX_DURATION_SECONDS = MAX_VIDEO_HOURS * 3600
_TOO_LONG_MESSAGE = f"longer than {MAX_VIDEO_HOURS} hours"

# What an unset time field of each container format decodes to.
_EPOCHS = [datetime(year, 1, 1) for year in (1601, 1904, 1970)]


def decode_video(file: BinaryIO, *, gated: bool) -> Iterator[Media | Frame]:
    """Yield the header, and then the sampled frames. `gated` skips those without motion.

    Raises:
        ValueError: If the file has no decodable video, or exceeds a limit.
    """
    with _open_container(file) as container:
        captured = _parse_start_time({**container.streams.video[0].metadata, **container.metadata})
        frame_rate = _get_frame_rate(container)
        digest = hashlib.sha256()
        prefix_hashes = []
        for packet in _read_packets(container):
            digest.update(packet)
            prefix_hashes.append(digest.hexdigest()[:_PREFIX_HASH_LENGTH])
        video_info = VideoInfo(frame_rate, (container.duration or 0) / av.time_base, prefix_hashes)

    with _open_container(file) as container:
        frames = _decode_frames(container, frame_rate)
        first = next(frames, None)
        if first is None:
            raise ValueError("no frame of the video can be decoded")
        width, height = first.frame.width, first.frame.height
        if first.frame.rotation % 180:
            width, height = height, width
        media_id = digest.hexdigest()[:MEDIA_ID_LENGTH]
        yield Media(media_id, width, height, orientation=1, tags=Tags(captured), video=video_info)
        for sampled in _sample_frames(chain([first], frames), gated=gated):
            reduction_factor = compute_reduction_factor(sampled.frame.width, sampled.frame.height)
            pixels = convert_frame_upright(sampled.frame, reduction_factor)
            yield Frame(pixels, sampled.number, round(sampled.seconds, 3))


def read_frame_at(file: BinaryIO, offset_seconds: float) -> Pixels | None:
    """Return at full size the frame to which `decode_video` gave this offset, rounded to 1 ms."""
    with _open_container(file) as container:
        for decoded in _decode_frames(container, _get_frame_rate(container)):
            if decoded.seconds > offset_seconds - 0.001:
                return convert_frame_upright(decoded.frame)
    return None


def write_sample_video(file: BinaryIO) -> None:
    """Write a valid video of one black frame to `file`."""
    with av.open(file, "w", format="avi") as container:
        stream = container.add_stream("mpeg4", 1)
        stream.cctx.width = stream.cctx.height = 64
        frame = av.VideoFrame.from_ndarray(np.zeros((64, 64, 3), np.uint8))
        container.mux([*stream.encode(frame), *stream.encode()])


@contextmanager
def _suppress_damage() -> Iterator[None]:
    """Suppress the errors of damaged data, but not those of the machine."""
    try:
        yield
    except _RESOURCE_ERRORS:
        raise
    except av.FFmpegError as error:
        logger.debug("Skipped damaged video data: %s", error)


@contextmanager
def _open_container(file: BinaryIO) -> Iterator[InputContainer]:
    file.seek(0)
    try:
        container = av.open(file, "r", options=_CONTAINER_OPTIONS)
    except _RESOURCE_ERRORS:
        raise
    except (av.FFmpegError, OSError) as error:
        if not isinstance(error, av.FFmpegError) and error.errno != errno.EINVAL:
            raise  # The disk failed. EINVAL is only a seek that a damaged header requested.
        raise ValueError("not a video, or one that is cut short") from None
    with container:
        if not container.streams.video or not container.streams.video[0].cctx:
            raise ValueError("the file holds no video of a known kind")
        stream = container.streams.video[0]
        if stream.cctx.width * stream.cctx.height > MAX_VIDEO_MEGAPIXELS * 1e6:
            raise ValueError(f"video of more than {MAX_VIDEO_MEGAPIXELS} megapixels")
        stream.cctx.options = dict(DECODER_OPTIONS)
        yield container


def _get_frame_rate(container: InputContainer) -> float:
    stream = container.streams.video[0]
    return float(stream.average_rate or stream.guessed_rate or _DEFAULT_FRAME_RATE)


def _read_packets(container: InputContainer) -> Iterator[av.Packet[av.VideoStream]]:
    """Yield the non-empty video packets, up to the first damage to the container."""
    first_dts = None
    with _suppress_damage():
        for packet in container.demux(container.streams.video[0]):
            if packet.dts is not None and packet.time_base:
                if first_dts is None:
                    first_dts = packet.dts
                if (packet.dts - first_dts) * packet.time_base > _MAX_DURATION_SECONDS:
                    raise ValueError(_TOO_LONG_MESSAGE)
            if packet.size:
                yield packet


def _decode_frames(container: InputContainer, frame_rate: float) -> Iterator[DecodedFrame]:
    """Yield every frame, timed by its timestamp, since a header's frame count is often wrong."""
    stream = container.streams.video[0]
    number = 0
    offset_seconds = -1 / frame_rate
    first_timestamp = None
    for packet in chain(_read_packets(container), [None]):  # None flushes the decoder.
        with _suppress_damage():  # One damaged frame does not invalidate the rest.
            for frame in stream.decode(packet):
                timestamp = float((frame.pts or 0) * (stream.time_base or 0))
                if first_timestamp is None:
                    first_timestamp = timestamp
                if timestamp - first_timestamp > offset_seconds:
                    offset_seconds = timestamp - first_timestamp
                else:  # The timestamp is missing or goes backward.
                    offset_seconds += 1 / frame_rate
                if offset_seconds > _MAX_DURATION_SECONDS:
                    raise ValueError(_TOO_LONG_MESSAGE)
                yield DecodedFrame(frame, number, offset_seconds)
                number += 1


def _sample_frames(frames: Iterable[DecodedFrame], *, gated: bool) -> Iterator[DecodedFrame]:
    sampler = FrameSampler(gated=gated, heartbeat_seconds=_HEARTBEAT_SECONDS)
    for decoded in frames:
        if sampled := sampler.add_frame(decoded):
            yield sampled
    if sampled := sampler.flush_frames():
        yield sampled


def _parse_start_time(metadata: Mapping[str, str]) -> CaptureTime | None:
    """Return the recording's start.

    The formats specify UTC, but trail cameras write their local time, so the time is treated as
    UTC only if the file also states an offset.
    """
    apple_date = metadata.get("com.apple.quicktime.creationdate", "")
    timestamp = parse_exif_datetime(apple_date)
    zone = parse_exif_offset(apple_date[len("YYYY-MM-DDThh:mm:ss") :])
    if timestamp and zone:
        return CaptureTime(timestamp.replace(tzinfo=zone), "container")

    timestamp = parse_exif_datetime(metadata.get("creation_time"))
    timestamp = timestamp or parse_exif_datetime(metadata.get("date"))
    if timestamp is None or timestamp in _EPOCHS:
        return None
    for key, value in metadata.items():
        if key.endswith("utc_offset") and (zone := parse_exif_offset(value)):
            return CaptureTime(timestamp.replace(tzinfo=UTC).astimezone(zone), "container")
    return CaptureTime(timestamp, "container")

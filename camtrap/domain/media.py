"""Sources, files, images, videos and their frames."""

from dataclasses import dataclass
from datetime import datetime
from pathlib import Path

from camtrap.domain.arrays import Pixels

# Width and height below which decoding does not reduce an image, so that crops keep their detail.
MIN_DECODE_SIZE = (640, 448)


@dataclass(frozen=True)
class Source:
    """A directory that is scanned for images and videos."""

    directory: Path
    camera: str | None = None
    """The camera of every file, or a path pattern that extracts each file's camera."""
    is_stream: bool = False
    """Whether the directory is inside the state, and holds the images saved from a stream."""


@dataclass(frozen=True)
class CaptureTime:
    """When an image or video was captured, and the tag or rule that gave that time."""

    timestamp: datetime
    """The time on the camera's clock. It has a UTC offset only if the file states one."""
    source: str


# Two values of `CaptureTime.source`, which exports show as `time_source`.
STATION_CLOCK = "station_clock"
FILE_MODIFIED = "file_modified"


@dataclass(frozen=True, slots=True)
class DiscoveredFile:
    """What a scan knows about a file without opening it."""

    source: Path
    path: str
    """Relative to `source`, with forward slashes."""
    camera: str
    stat_signature: str
    """Starts with the file's size, and changes whenever its bytes do."""
    listed_time: CaptureTime | None = None
    """From the path pattern or the modification time, if the user enabled either."""

    @property
    def size(self) -> int:
        """The file size in bytes."""
        return int(self.stat_signature.partition(":")[0] or 0)

    @property
    def directory(self) -> str:
        """The parent of `path`, or "" for a file directly in the source."""
        return self.path.rpartition("/")[0]


@dataclass(frozen=True)
class Tags:
    """The metadata that the camera wrote into the file."""

    capture_time: CaptureTime | None = None
    sequence_number: int | None = None
    sequence_length: int | None = None
    temperature_c: float | None = None
    firmware_date: str | None = None


@dataclass(frozen=True)
class VideoInfo:
    """The properties that only a video has."""

    frame_rate: float
    duration_seconds: float
    prefix_hashes: list[str]
    """For each packet, a hash of the video up to that packet. They identify a partial upload."""


@dataclass(frozen=True)
class Media:
    """The header of an image or video. `id` is a hash of its content."""

    id: str
    width: int
    height: int
    orientation: int
    """The value of the EXIF orientation tag."""
    tags: Tags
    video: VideoInfo | None = None


@dataclass(frozen=True)
class Frame:
    """A decoded image, or one decoded frame of a video."""

    pixels: Pixels
    """Downscaled by an integer factor, to no less than MIN_DECODE_SIZE."""
    number: int = 0
    offset_seconds: float | None = None
    """Seconds from the start of its video, or None for an image."""


@dataclass(frozen=True)
class Unreadable:
    """The result for a file that could not be decoded."""

    reason: str
    retry: bool = False
    """Whether the failure may be transient, as after an I/O error."""


def format_frame_key(media_id: str, number: int, offset: float | None) -> str:
    """Return the frame's key in the memory bank. `offset` is None for an image."""
    return media_id if offset is None else f"{media_id}.{number:07}"


def parse_frame_key(frame_key: str) -> tuple[str, int]:
    """Return the media id and frame number of a key from `format_frame_key`."""
    media_id, _, number = frame_key.partition(".")
    return media_id, int(number or 0)


EXCLUDED_CAMERA = ""
"""The camera of media whose every copy is in an excluded directory."""

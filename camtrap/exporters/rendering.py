"""Opens a stored frame for display: upright, verified by content, and with people blurred."""

from collections.abc import Callable, Sequence

from PIL import Image

from camtrap.db.connection import Connection
from camtrap.db.media import get_frame_offsets
from camtrap.db.originals import find_original_paths
from camtrap.db.privacy import Region, find_private_regions
from camtrap.domain.detections import DEFAULT_THRESHOLD
from camtrap.media.originals import open_image, open_video_frame
from camtrap.media.rendering import blur_boxes

type FrameRenderer = Callable[[], Image.Image | None]
"""Returns None if no file with the frame's content is available."""


def render_frame(
    connection: Connection,
    media_id: str,
    frame: int,
    max_size: int | None,
    *,
    show_people: bool,
    threshold: float = DEFAULT_THRESHOLD,
) -> Image.Image | None:
    """Return the frame, or None if no file with its content is available."""
    regions = {} if show_people else find_private_regions(connection, [media_id], threshold)
    render = create_frame_renderer(connection, media_id, frame, max_size, regions.get(media_id, []))
    return render()


def create_frame_renderer(
    connection: Connection,
    media_id: str,
    frame: int,
    max_size: int | None,
    private_regions: Sequence[Region],
) -> FrameRenderer:
    """Return the slow part of `render_frame`, which needs no connection and so suits any thread."""
    frame_offsets = get_frame_offsets(connection, media_id)
    paths = find_original_paths(connection, media_id) if frame in frame_offsets else []

    def render_original() -> Image.Image | None:
        for path in paths:
            if (offset_seconds := frame_offsets[frame]) is None:
                image = open_image(path, media_id, max_size)
            else:
                image = open_video_frame(path, media_id, offset_seconds)
            if image:
                blur_boxes(image, (box for number, box in private_regions if number == frame))
                return image
        return None

    return render_original

"""One image or video: its detections and scene graphs, and its frames as JPEG."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from camtrap.analysis.relations.scene_graph import SceneGraph, SceneGraphBuilder
from camtrap.config import Config
from camtrap.db.conflicts import get_label_revisions
from camtrap.db.connection import Connection
from camtrap.db.media import get_frame_offsets
from camtrap.db.media_query import MediaQuery
from camtrap.db.privacy import find_private_regions
from camtrap.db.relation_labels import get_relation_revision
from camtrap.db.results import MediaResult, read_media_results
from camtrap.domain.boxes import Box
from camtrap.errors import CamtrapError
from camtrap.exporters.rendering import create_frame_renderer
from camtrap.media.rendering import crop_around_box, encode_jpeg
from camtrap.pipeline.alerts import find_previous_result
from camtrap.services.survey_index import open_existing_database

# `crop_around_box` takes at least this fraction of the frame's width.
_MIN_CROP_FRACTION = 0.15


class NotFoundError(CamtrapError):
    """The requested media, original or box does not exist."""


@dataclass(frozen=True)
class MediaDetails:
    """Everything that the viewer shows of one image or video, and needs to correct it."""

    result: MediaResult
    graphs_by_frame: dict[int, SceneGraph]
    """Only frames with a detection have a graph."""
    zones: Mapping[str, Sequence[Sequence[float]]]
    label_revision: str
    pair_revision: int


def get_media_details(config: Config, media_id: str) -> MediaDetails:
    """Return the detections, scene graphs and revisions of one image or video."""
    threshold = config.min_confidence
    with open_existing_database(config.state) as connection:
        result = get_media_result(connection, media_id, threshold)
        builder = SceneGraphBuilder(connection, config.word_model)
        # Entering and leaving a zone are judged against the previous image.
        graphs = builder.build_graphs(
            [*find_previous_result(connection, result, threshold), result]
        )
        return MediaDetails(
            result=result,
            graphs_by_frame={
                graph.frame.number: graph for graph in graphs if graph.result is result
            },
            zones=builder.zones.get(result.camera, {}),
            label_revision=get_label_revisions(connection, [media_id])[media_id],
            pair_revision=get_relation_revision(connection, media_id),
        )


def render_frame_jpeg(
    config: Config,
    media_id: str,
    *,
    frame: int | None,
    max_size: int,
    box: Box | None,
    show_people: bool,
) -> bytes:
    """Return one frame as a JPEG without EXIF tags.

    Args:
        config: Gives the state directory and the threshold.
        media_id: The image or video.
        frame: None selects the first stored frame.
        max_size: The limit on the longer side, in pixels.
        box: If set, the JPEG is the square around it.
        show_people: Whether to leave people unblurred.

    Raises:
        NotFoundError: If no original with the stored content hash is available.
    """
    decode_size = max_size
    if box:
        decode_size = int(max_size / max(_MIN_CROP_FRACTION, box.width, box.height))
    with open_existing_database(config.state) as connection:
        if frame is None:
            frame = min(get_frame_offsets(connection, media_id), default=0)
        regions = {}
        if not show_people:
            regions = find_private_regions(connection, [media_id], config.min_confidence)
        render = create_frame_renderer(
            connection, media_id, frame, decode_size, regions.get(media_id, [])
        )
    image = render()
    if image is None:
        raise NotFoundError(f"the original of frame {frame} of picture {media_id} is not available")
    return encode_jpeg(crop_around_box(image, box) if box else image, max_size)


def find_media_result(
    connection: Connection, media_id: str, threshold: float = 1
) -> MediaResult | None:
    """Return the stored result, or None. The default `threshold` is for reading only metadata."""
    results = list(read_media_results(connection, threshold, MediaQuery(media_ids=[media_id])))
    return results[0] if results else None


def get_media_result(connection: Connection, media_id: str, threshold: float = 1) -> MediaResult:
    """Return what `find_media_result` does, but raise NotFoundError in place of None."""
    result = find_media_result(connection, media_id, threshold)
    if result is None:
        raise NotFoundError(f"there is no picture {media_id}")
    return result

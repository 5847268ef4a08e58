"""How long each species dwells in each zone."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass

from camtrap.analysis.relations.scene_graph import SceneGraph, SceneGraphBuilder
from camtrap.analysis.survey import Survey
from camtrap.db.media_query import MediaQuery
from camtrap.domain.detections import Detection
from camtrap.domain.sequences import DWELL_GAP_SECONDS


@dataclass
class DwellTime:
    """The totals of one species in one zone of one camera."""

    camera: str
    zone: str
    species: str
    frame_count: int = 0
    period_count: int = 0
    milliseconds: int = 0
    """An integer, so that the sum has no rounding error."""


def read_dwell_times(survey: Survey) -> list[DwellTime]:
    """Return the dwell times that match the survey's filter, by camera, zone and species."""
    builder = SceneGraphBuilder(survey.connection, None)
    dwell_times = []
    for camera in survey.cameras:
        if camera in builder.zones:
            results = survey.read_results_with_detections(MediaQuery(camera=camera))
            graphs = builder.build_geometric_graphs(results)
            dwell_times += compute_dwell_times(camera, graphs, survey.filter.matches_detection)
    return dwell_times


def compute_dwell_times(
    camera: str, graphs: Iterable[SceneGraph], is_included: Callable[[Detection], bool]
) -> list[DwellTime]:
    """Sum the dwell periods in `graphs`, which are one camera's in order of time.

    A period runs from frame to frame until the zone is seen without that species, or until a gap
    longer than DWELL_GAP_SECONDS.
    """
    totals: dict[tuple[str, str], DwellTime] = {}
    previous_occupants: set[tuple[str, str]] = set()
    previous_seconds = None
    for graph in graphs:
        occupants = {
            (relation.object.name, relation.subject.name)
            for relation in graph.relations
            if relation.predicate == "in"
            and relation.subject.detection
            and is_included(relation.subject.detection)
        }
        elapsed_seconds = float("inf")
        if graph.seconds is not None and previous_seconds is not None:
            elapsed_seconds = graph.seconds - previous_seconds
        for zone, species in occupants:
            total = totals.setdefault((zone, species), DwellTime(camera, zone, species))
            total.frame_count += 1
            if (zone, species) in previous_occupants and elapsed_seconds <= DWELL_GAP_SECONDS:
                total.milliseconds += round(1000 * elapsed_seconds)
            else:
                total.period_count += 1
        previous_occupants = occupants
        previous_seconds = graph.seconds
    return [totals[key] for key in sorted(totals)]

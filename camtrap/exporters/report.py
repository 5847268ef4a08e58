"""One self-contained HTML file with rates, daily activity, timelines and the best images."""

from base64 import b64encode
from collections import Counter, defaultdict
from collections.abc import Sequence
from datetime import date
from pathlib import Path
from typing import NamedTuple

from camtrap.analysis.activity import Sighting, summarize_activity
from camtrap.analysis.caveats import Caveats, count_unclassified, find_event_caveats
from camtrap.analysis.effort import group_by_station
from camtrap.analysis.events import Record
from camtrap.analysis.options import RenderOptions
from camtrap.analysis.survey import Survey
from camtrap.domain.boxes import compute_area
from camtrap.exporters.rendering import render_frame
from camtrap.exporters.templating import TEMPLATES
from camtrap.media.rendering import encode_jpeg
from camtrap.utils.time import seconds_to_iso

_IMAGES_PER_SPECIES = 3
# More than are shown, because an original may be unavailable.
_CANDIDATES_PER_SPECIES = 12
_MAX_ILLUSTRATED_SPECIES = 60
_IMAGE_SIZE_PIXELS = 640
# A box that covers more of its image makes no better illustration.
_MAX_USEFUL_AREA = 0.3


class _ReportImage(NamedTuple):
    base64_jpeg: str
    caption: str


def write_report(
    survey: Survey, path: Path, options: RenderOptions, state_caveats: Caveats
) -> Caveats:
    """Write the report, which lists `state_caveats` and the returned caveats as its notes."""
    sightings = []
    candidates = defaultdict[str, list[Record]](list)
    unclassified_counts = {}
    for station, events in survey.read_station_events():
        unclassified_counts[station] = count_unclassified(events)
        for event in events:
            record = event.best_record
            sightings.append(Sighting(event.name, station, record.camera, event.start))
            if record.category == "animal" and record.best_detection.box:
                ranked = sorted([*candidates[event.name], record], key=_score_illustration)
                candidates[event.name] = ranked[-_CANDIDATES_PER_SPECIES:]
    summary = summarize_activity(sightings, survey.deployments)
    caveats = find_event_caveats(survey, unclassified_counts)
    html = TEMPLATES.get_template("report.html").render(
        title=survey.config.project.title or "Camera-trap survey",
        today=date.today(),
        threshold=survey.threshold,
        event_options=survey.event_options,
        plots=summary,
        camera_days={
            station: sum(deployment.camera_days for deployment in deployments)
            for station, deployments in group_by_station(survey.deployments).items()
        },
        event_counts=Counter((sighting.station, sighting.name) for sighting in sightings),
        images={
            species.name: _render_images(survey, candidates[species.name], options)
            for species in summary.species[:_MAX_ILLUSTRATED_SPECIES]
        },
        warnings=(state_caveats + caveats).format_messages(),
    )
    path.write_text(html, encoding="utf-8")
    return caveats


def _score_illustration(record: Record) -> float:
    """Prefer a large animal that is recognizable without the context of other frames."""
    detection = record.best_detection
    assert detection.box
    size = min(_MAX_USEFUL_AREA, compute_area(detection.box)) ** 0.25
    return float(detection.single_frame_confidence * (detection.species_confidence or 1) * size)


def _render_images(
    survey: Survey, candidates: Sequence[Record], options: RenderOptions
) -> list[_ReportImage]:
    """Render the best available of `candidates`, which are in ascending order of score."""
    images = []
    for record in reversed(candidates):
        image = render_frame(
            survey.connection,
            record.media_id,
            record.frame,
            _IMAGE_SIZE_PIXELS,
            show_people=options.show_people,
            threshold=survey.threshold,
        )
        if image:
            base64_jpeg = b64encode(encode_jpeg(image, _IMAGE_SIZE_PIXELS)).decode()
            capture_minute = seconds_to_iso(record.start)[:16].replace("T", " ")
            images.append(_ReportImage(base64_jpeg, f"{record.camera}, {capture_minute}"))
        if len(images) == _IMAGES_PER_SPECIES:
            break
    return images

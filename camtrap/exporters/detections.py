"""The detections CSV: a row for each box, and one for each image or video that has none."""

from collections.abc import Callable, Iterator
from functools import lru_cache, partial
from pathlib import Path

from camtrap.analysis.caveats import Caveats, find_period_caveats
from camtrap.analysis.health.clock import get_time_warning
from camtrap.analysis.impossible_times import get_outlier_warning
from camtrap.analysis.survey import Survey
from camtrap.domain.detections import BY_MODEL
from camtrap.exporters.tables import NO_BOX, Row, Table
from camtrap.utils.spreadsheets import escape_formula, open_csv_writer

# Some readers attach the byte-order mark that Excel needs to the first name, so the first column
# is one that scripts seldom use.
_FILE_COLUMNS = ("status", "camera", "source", "file", "media_id", "captured_at", "time_source")
_DETECTION_COLUMNS = (
    "category",
    "confidence",
    "single_frame_confidence",
    "species",
    "species_confidence",
    "x",
    "y",
    "width",
    "height",
    "labelled_by",
    "failure",
    "offset_seconds",
    "frame_number",
)
_TAG_COLUMNS = (
    "raw_captured_at",
    "time_warning",
    "sequence_number",
    "sequence_length",
    "temperature_c",
)
_COLUMNS = (
    *_FILE_COLUMNS,
    *_DETECTION_COLUMNS,
    *_TAG_COLUMNS,
    "count",
    "model_species",
    "station",
    "deployment",
)
# From `confidence` to `height`.
_BLANK_CELLS = (None, None, None, None, *NO_BOX)
_NAME_CACHE_SIZE = 4096


def write_detections(survey: Survey, path: Path) -> Caveats:
    """Write the rows as they are read, so that memory does not grow with the survey."""
    with open_csv_writer(path, _COLUMNS) as writer:
        writer.writerows(build_detection_rows(survey, escape_formula, "%.4f".__mod__))
    return find_period_caveats(survey)


def build_detection_table(survey: Survey) -> Table:
    """Return the rows of `write_detections` with unescaped text and with numbers as floats."""
    rows = build_detection_rows(survey, str, partial(round, ndigits=4))
    return Table(_COLUMNS, rows, find_period_caveats(survey))


def build_detection_rows(
    survey: Survey, format_text: Callable[[str], str], format_number: Callable[[float], object]
) -> Iterator[Row]:
    """Yield the rows in order of path. The formatters convert user text and fractions."""
    format_name = lru_cache(_NAME_CACHE_SIZE)(format_text)
    for result in survey.read_results():
        deployment = survey.find_deployment(result)
        time_warning = get_time_warning(result)
        station = deployment_id = None
        if deployment:
            station = format_name(deployment.station)
            deployment_id = format_name(deployment.id)
        else:
            impossible_periods = survey.impossible_periods.get(result.camera, ())
            time_warning = time_warning or get_outlier_warning(
                result.captured_at, impossible_periods
            )
        file_cells = (
            "provisional" if result.provisional else "final",
            format_name(result.camera),
            format_name(result.source),
            format_text(result.file),
            result.media_id,
            survey.format_capture_time(result, deployment),
            result.time_source,
        )
        tag_cells = (
            result.raw_captured_at,
            time_warning,
            result.sequence_number,
            result.sequence_length,
            None if result.temperature_c is None else _round_temperature(result.temperature_c),
        )
        for frame in result.frames:
            for detection in frame.detections:
                box = detection.box
                species = detection.species and format_name(detection.species)
                yield (
                    *file_cells,
                    detection.category,
                    format_number(detection.confidence),
                    format_number(detection.single_frame_confidence) if box else None,
                    species,
                    detection.species_confidence and format_number(detection.species_confidence),
                    *(map(format_number, box) if box else NO_BOX),
                    format_name(detection.labelled_by),
                    None,  # failure
                    frame.offset_seconds,
                    frame.number if result.frame_rate else None,
                    *tag_cells,
                    detection.individuals,
                    species if detection.labelled_by == BY_MODEL else None,
                    station,
                    deployment_id,
                )
        if not result.detections:
            yield (
                *file_cells,
                "unreadable" if result.failure else "blank",
                *_BLANK_CELLS,
                format_name(result.blank_by),
                result.failure and format_text(result.failure),
                None,  # offset_seconds
                None,  # frame_number
                *tag_cells,
                None,  # count
                None,  # model_species
                station,
                deployment_id,
            )


def _round_temperature(celsius: float) -> float:
    return int(celsius) if celsius.is_integer() else round(celsius, 4)

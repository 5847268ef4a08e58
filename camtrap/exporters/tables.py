"""The `Table` type, and the tables of effort, species and labels."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from itertools import batched

from camtrap.analysis.caveats import Caveats, find_effort_caveats, find_period_caveats
from camtrap.analysis.effort import count_days
from camtrap.analysis.survey import Survey
from camtrap.db.labels import get_active_labels
from camtrap.db.mappings import format_mapping, read_mappings, resolve_name
from camtrap.db.media_query import MediaQuery
from camtrap.db.species import read_scientific_names
from camtrap.db.survey import read_media_files
from camtrap.utils.time import seconds_to_iso

type Row = tuple[object, ...]

NO_BOX = (None, None, None, None)
"""The cells of a missing box."""

_BATCH_SIZE = 500
_EFFORT_COLUMNS = (
    "deployment",
    "camera",
    "station",
    "latitude",
    "longitude",
    "utc_offset",
    "start",
    "end",
    "dates",
    "planned_days",
    "camera_days",
)
_SPECIES_COLUMNS = ("common_name", "scientific_name", "rename_to", "maps_to")
_LABEL_COLUMNS = (
    "captured_at",
    "camera",
    "file",
    "media_id",
    "species",
    "scientific_name",
    "count",
    "labelled_by",
    "species_confidence",
    "frame_number",
    "x",
    "y",
    "width",
    "height",
)


@dataclass(frozen=True)
class Table:
    """The content of an export that is one CSV file."""

    columns: tuple[str, ...]
    rows: Iterable[Row]
    """May be a generator, which needs the survey's connection to stay open."""
    caveats: Caveats = field(default_factory=Caveats)


def build_effort_table(survey: Survey) -> Table:
    """Return a row for each deployment."""
    rows = [
        (
            deployment.id,
            deployment.camera,
            deployment.station,
            deployment.spec.latitude,
            deployment.spec.longitude,
            deployment.spec.utc_offset,
            *map(seconds_to_iso, deployment.span),
            "guessed" if deployment.dates_inferred else "known",
            round(count_days(deployment.planned), 4),
            round(deployment.camera_days, 4),
        )
        for deployment in survey.deployments
    ]
    return Table(_EFFORT_COLUMNS, rows, find_effort_caveats(survey))


def build_species_table(survey: Survey) -> Table:
    """Return a row for each name, in the form that `camtrap species` reads back."""
    mappings = read_mappings(survey.connection)
    rows = [
        (name, scientific_name, None, format_mapping(name, scientific_name, mappings))
        for name, scientific_name in read_scientific_names(survey.connection).items()
    ]
    return Table(_SPECIES_COLUMNS, rows)


def build_label_table(survey: Survey) -> Table:
    """Return a row for each active label, in the form that `camtrap teach` reads back."""
    return Table(_LABEL_COLUMNS, _build_label_rows(survey), find_period_caveats(survey))


def _build_label_rows(survey: Survey) -> Iterator[Row]:
    connection = survey.connection
    scientific_names = read_scientific_names(connection)
    mappings = read_mappings(connection)
    files = read_media_files(connection, survey.restrict_query(MediaQuery(has_labels=True)))
    for batch in batched(files, _BATCH_SIZE, strict=False):
        labels = get_active_labels(connection, [file.media_id for file in batch])
        for file in batch:
            for label in labels[file.media_id].values():
                if survey.filter.matches_label(resolve_name(label.name, mappings), label.source):
                    yield (
                        file.captured_at,
                        file.camera,
                        file.path,
                        file.media_id,
                        label.name,
                        scientific_names.get(label.name),
                        label.count,
                        label.source,
                        label.confidence,
                        label.frame if label.box else None,
                        *(label.box or NO_BOX),
                    )

"""Maps each `ExportKind` to its exporter, and writes an export atomically.

To add a format that is one CSV file, add its builder to TABLE_BUILDERS. For any other, add its
writer to _WRITERS, and list it in DIRECTORY_EXPORTS if it is a directory.
"""

from collections.abc import Callable, Mapping
from functools import partial
from pathlib import Path

from camtrap.analysis.caveats import Caveats
from camtrap.analysis.options import RenderOptions
from camtrap.analysis.survey import Survey
from camtrap.domain.options import ExportKind
from camtrap.exporters.camtrap_dp.package import write_camtrap_dp
from camtrap.exporters.camtrapr import write_camtrapr
from camtrap.exporters.detections import build_detection_table, write_detections
from camtrap.exporters.events import build_event_table, write_events
from camtrap.exporters.megadetector import get_megadetector_threshold, write_megadetector
from camtrap.exporters.provenance import (
    PROVENANCE_FILE_NAME,
    read_exported_file_names,
    write_provenance,
)
from camtrap.exporters.relations import (
    build_cooccurrence_table,
    build_relation_table,
    build_zone_table,
)
from camtrap.exporters.species_model import write_species_model
from camtrap.exporters.tables import (
    Table,
    build_effort_table,
    build_label_table,
    build_species_table,
)
from camtrap.utils.files import atomic_directory, atomic_write, list_files
from camtrap.utils.spreadsheets import write_sheet

DIRECTORY_EXPORTS = (ExportKind.CAMTRAP_DP, ExportKind.CAMTRAPR, ExportKind.IMAGES)

TABLE_BUILDERS: Mapping[ExportKind, Callable[[Survey], Table]] = {
    ExportKind.DETECTIONS: build_detection_table,
    ExportKind.EVENTS: build_event_table,
    ExportKind.EFFORT: build_effort_table,
    ExportKind.LABELS: build_label_table,
    ExportKind.SPECIES: build_species_table,
    ExportKind.RELATIONS: build_relation_table,
    ExportKind.ZONES: build_zone_table,
    ExportKind.TOGETHER: build_cooccurrence_table,
}
"""The exports that are one CSV file, which `camtrap.api.table` offers too."""

# A writer takes precedence over a table builder of the same kind.
_WRITERS: Mapping[ExportKind, Callable[[Survey, Path], Caveats]] = {
    ExportKind.DETECTIONS: write_detections,
    ExportKind.EVENTS: write_events,
    ExportKind.MEGADETECTOR: write_megadetector,
    ExportKind.CAMTRAP_DP: write_camtrap_dp,
    ExportKind.CAMTRAPR: write_camtrapr,
    ExportKind.MODEL: write_species_model,
}


def write_export(
    kind: ExportKind,
    survey: Survey,
    path: Path,
    render_options: RenderOptions,
    state_caveats: Caveats,
) -> Caveats:
    """Write the export and its `about.json`, replacing earlier ones only once both are complete.

    Returns:
        `state_caveats`, followed by the export's own.
    """
    is_megadetector = kind is ExportKind.MEGADETECTOR
    record_provenance = partial(
        write_provenance,
        kind=kind,
        survey=survey,
        render_options=render_options,
        threshold=get_megadetector_threshold(survey) if is_megadetector else survey.threshold,
    )
    if kind in DIRECTORY_EXPORTS:
        with atomic_directory(path, read_exported_file_names(path)) as directory:
            caveats = _run_exporter(kind, survey, directory, render_options, state_caveats)
            return record_provenance(
                directory / PROVENANCE_FILE_NAME,
                caveats=state_caveats + caveats,
                file_names=sorted(list_files(directory)),
            )
    with (
        atomic_write(path.with_name(f"{path.name}.{PROVENANCE_FILE_NAME}")) as provenance_path,
        atomic_write(path) as output_path,
    ):
        caveats = _run_exporter(kind, survey, output_path, render_options, state_caveats)
        return record_provenance(provenance_path, caveats=state_caveats + caveats)


def _run_exporter(
    kind: ExportKind,
    survey: Survey,
    path: Path,
    render_options: RenderOptions,
    state_caveats: Caveats,
) -> Caveats:
    # The exporters that render are imported lazily, so that no other loads their libraries.
    if kind is ExportKind.IMAGES:
        from camtrap.exporters.images import write_images

        return write_images(survey, path, render_options)
    if kind is ExportKind.REPORT:
        from camtrap.exporters.report import write_report

        return write_report(survey, path, render_options, state_caveats)
    if kind in _WRITERS:
        return _WRITERS[kind](survey, path)
    table = TABLE_BUILDERS[kind](survey)
    write_sheet(path, table.columns, table.rows)
    return table.caveats

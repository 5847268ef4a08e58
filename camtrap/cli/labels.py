"""The `teach` and `species` commands."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from typer import Argument, Option

from camtrap.cli import options
from camtrap.cli.console import StdoutConsole, print_table
from camtrap.errors import CamtrapError

if TYPE_CHECKING:
    from camtrap.services.labels import ImportSummary
    from camtrap.services.species_report import SpeciesMetrics, SpeciesReport

_MAX_PRINTED_MESSAGES = 50
_MESSAGE_FILE_NAME = "not-applied.txt"


def teach_species(
    labels: Annotated[
        Path | None,
        Argument(
            metavar="[LABELS]",
            help="A CSV or workbook, Camtrap DP, folders named for species, MegaDetector or "
            "SpeciesNet JSON, or a model from `export model`. Left out, the stored labels.",
        ),
    ] = None,
    undo: Annotated[
        int | None, Option(metavar="N", min=1, max=10**9, help="Take back labelling N.")
    ] = None,
    state: options.StateOption = None,
    settings: options.ConfigOption = None,
) -> None:
    """Store labels, learn their species, and name every camera's animals."""
    from camtrap.services.labels import import_labels, undo_labels
    from camtrap.services.species import import_species_model
    from camtrap.services.species_report import build_species_report

    config = options.load_cli_config(settings, state=state)
    if labels and undo:
        raise CamtrapError("give either LABELS or --undo")
    console = StdoutConsole()
    console.report_message(f"State: {config.state}")
    action = None
    if undo:
        undo_labels(config, undo)
        console.report_message(f"Took back labelling {undo}.")
    elif labels and labels.suffix.lower() == ".safetensors":
        names = import_species_model(config, labels)
        console.report_message(f"Took in a model of {', '.join(names)}.")
    elif labels:
        summary = import_labels(config, labels, console)
        _print_import_summary(summary, console, config.state / _MESSAGE_FILE_NAME)
        action = summary.action
    report = build_species_report(
        config, console, action=action, include_suggestions=not (labels or undo)
    )
    _print_species_report(report, console)


def manage_species(
    table: Annotated[
        Path | None, Argument(metavar="[TABLE]", help="An edited copy of `export species`.")
    ] = None,
    state: options.StateOption = None,
    settings: options.ConfigOption = None,
) -> None:
    """List the species, rename them, or map them to a category such as person."""
    from camtrap.services.species import edit_species
    from camtrap.services.species_report import build_species_report, format_mappings

    config = options.load_cli_config(settings, state=state)
    console = StdoutConsole()
    console.report_message(f"State: {config.state}")
    if table:
        edit_species(config, table, console)
    report = build_species_report(config, console)
    _print_species_report(report, console)
    for line in format_mappings(report.mappings):
        console.report_message(line)


def _print_import_summary(
    summary: ImportSummary, console: StdoutConsole, overflow_path: Path
) -> None:
    """Print `summary`. If it has too many messages to print, write them all to `overflow_path`."""
    counts = ", ".join(f"{count:,} {name}" for name, count in sorted(summary.labels.items()))
    console.report_message(
        f"Labels for {summary.media_count:,} files, "
        f"{summary.changed_count:,} of them changed: {counts}."
    )
    if summary.action:
        console.report_message(f"`camtrap teach --undo {summary.action}` takes them back.")
    for message in summary.warnings[:_MAX_PRINTED_MESSAGES]:
        console.report_message(message)
    for message in summary.unapplied[:_MAX_PRINTED_MESSAGES]:
        console.report_message(f"Not applied: {message}")
    if max(len(summary.unapplied), len(summary.warnings)) > _MAX_PRINTED_MESSAGES:
        text = "\n".join([*summary.unapplied, *summary.warnings])
        overflow_path.write_text(text, encoding="utf-8", errors="backslashreplace")
        console.report_message(
            f"{len(summary.unapplied):,} rows in all were not applied, and there are "
            f"{len(summary.warnings):,} warnings: see {overflow_path}"
        )


def _print_species_report(report: SpeciesReport, console: StdoutConsole) -> None:
    if report.propagated_frame_count is not None:
        console.report_message(
            f"Other frames changed by the blank labels: {report.propagated_frame_count:,}."
        )
    if report.metrics:
        _print_metrics(report.metrics, console)
    else:
        console.report_message(
            "No species yet. Give `camtrap teach` labels, or name a group on the page."
        )
    for file, camera, box_count in report.suggestions:
        console.report_message(
            f"Worth labelling next: {file} of {camera}, like {box_count:,} unnamed boxes"
        )


def _print_metrics(metrics: list[SpeciesMetrics], console: StdoutConsole) -> None:
    print_table(
        ["Species", "Scientific name", "Events taught", "Right", "Wrong", "Unnamed"],
        (
            [
                row.species,
                row.scientific_name,
                row.event_count,
                row.correct_count,
                row.incorrect_count,
                row.unclassified_count,
            ]
            for row in metrics
        ),
    )
    if validated_count := sum(row.validated_count for row in metrics):
        accuracy = sum(row.correct_count for row in metrics) / validated_count
        error_rate = sum(row.incorrect_count for row in metrics) / validated_count
        console.report_message(
            f"Cross-validated accuracy by event: {accuracy:.0%} right and "
            f"{error_rate:.0%} wrong, of {validated_count:,}."
        )
    if names := [row.species for row in metrics if row.needs_more_examples]:
        console.report_message(
            f"These need more examples, from other days and in other light: {', '.join(names)}."
        )

"""The `export`, `deployments` and `search` commands."""

from pathlib import Path
from typing import Annotated, Any

from typer import Argument, Option

from camtrap.cli import options
from camtrap.cli.console import StdoutConsole, print_table
from camtrap.domain.options import DateOrder, ExportKind, Independence
from camtrap.domain.sequences import EVENT_GAP_SECONDS

_MAX_LISTED_HITS = 200


def _create_filter_option(metavar: str | None, help_text: str, *names: str) -> Any:
    return Option(*names, metavar=metavar, help=help_text, rich_help_panel="Filters")


Cameras = Annotated[
    list[str] | None, _create_filter_option("NAME", "A camera or station. Repeat it for more.")
]
Since = Annotated[str | None, _create_filter_option("TIME", "From this date or time on.")]
Until = Annotated[str | None, _create_filter_option("TIME", "Up to this date or time.")]
Confidence = Annotated[
    float | None, _create_filter_option("X", "Leave out boxes less confident than this, 0 to 1.")
]


def export_results(
    kind: Annotated[ExportKind, Argument(case_sensitive=False, help="The format.")],
    output: Annotated[
        Path, Option("--output", "-o", metavar="PATH", help="The file or folder to write.")
    ],
    *,
    camera: Cameras = None,
    since: Since = None,
    until: Until = None,
    category: Annotated[
        list[str] | None, _create_filter_option("NAME", "animal, person, vehicle or blank.")
    ] = None,
    species: Annotated[
        list[str] | None, _create_filter_option("NAME", "Repeat it for more.")
    ] = None,
    min_confidence: Confidence = None,
    checked: Annotated[
        bool, _create_filter_option(None, "Only what a person has labelled.", "--checked")
    ] = False,
    relation: Annotated[
        str | None, _create_filter_option("TEXT", "For `relations`, as in `search`.")
    ] = None,
    event_minutes: Annotated[
        float, Option(metavar="N", help="The gap that starts a new event.")
    ] = EVENT_GAP_SECONDS // 60,
    independence: Annotated[
        Independence, Option(case_sensitive=False, help="What that gap is measured from.")
    ] = Independence.LAST_RECORD,
    occasion_days: Annotated[int, Option(metavar="N", help="For detection histories.")] = 7,
    boxes: Annotated[bool, Option("--boxes", help="Draw them on `images`.")] = False,
    show_people: Annotated[bool, Option("--show-people", help="Do not blur them.")] = False,
    state: options.StateOption = None,
    settings: options.ConfigOption = None,
) -> None:
    """Write detections, events, a package for R, pictures or a report."""
    from camtrap.analysis.options import EventOptions, ExportOptions, QueryFilter, RenderOptions
    from camtrap.services.exports import export_survey

    config = options.load_cli_config(settings, state=state)
    console = StdoutConsole()
    export_options = ExportOptions(
        QueryFilter(
            camera=camera or (),
            since=since,
            until=until,
            category=category or (),
            species=species or (),
            min_confidence=min_confidence,
            checked=checked,
            relation=relation,
        ),
        EventOptions(event_minutes, independence, occasion_days),
        RenderOptions(boxes=boxes, show_people=show_people),
    )
    for warning in export_survey(kind, output, config, export_options, console):
        console.report_message(warning)
    console.report_message(f"Wrote {output} from {config.state}")


def show_deployments(
    sheet: Annotated[
        Path | None, Argument(metavar="[SHEET]", help="A CSV or workbook, or a Camtrap DP package.")
    ] = None,
    *,
    date_order: Annotated[
        DateOrder | None, Option(case_sensitive=False, help="For dates such as 01/02/2024.")
    ] = None,
    forget: Annotated[bool, Option("--forget", help="Drop the stored field sheet.")] = False,
    state: options.StateOption = None,
    settings: options.ConfigOption = None,
) -> None:
    """Take in the field sheet, and show each deployment's effort."""
    from camtrap.domain.deployments import SHEET
    from camtrap.importers.deployments import read_configured_deployments
    from camtrap.services.exports import save_deployments, summarize_effort

    config = options.load_cli_config(
        settings, state=state, deployments=sheet, date_order=date_order
    )
    console = StdoutConsole()
    console.report_message(f"State: {config.state}")
    if forget:
        save_deployments(config, {SHEET: []})
        console.report_message("Dropped the stored field sheet.")
    if sheet:
        save_deployments(config, read_configured_deployments(config))
        console.report_message(f"Stored the field sheet {sheet}.")
    effort = summarize_effort(config, console)
    print_table(effort.columns, effort.rows)
    for warning in effort.caveats.format_messages():
        console.report_message(warning)


def search_relations(
    relation: Annotated[list[str], Argument(metavar="RELATION", help="Such as: deer in salt-lick")],
    camera: Cameras = None,
    since: Since = None,
    until: Until = None,
    min_confidence: Confidence = None,
    state: options.StateOption = None,
    settings: options.ConfigOption = None,
) -> None:
    """List the pictures that show a relation."""
    from camtrap.analysis.options import QueryFilter
    from camtrap.services.search import search_media

    config = options.load_cli_config(settings, state=state)
    console = StdoutConsole()
    query_filter = QueryFilter(
        camera=camera or (),
        since=since,
        until=until,
        min_confidence=min_confidence,
        relation=" ".join(relation),
    )
    hits = search_media(config, query_filter, console)
    if hits:
        rows = [(hit.camera, hit.captured_at, hit.file) for hit in hits[:_MAX_LISTED_HITS]]
        print_table(["Camera", "Time", "File"], rows)
    summary = f"{len(hits):,} pictures and clips in {config.state}."
    if len(hits) > _MAX_LISTED_HITS:
        summary += " `export relations --relation` writes them all."
    console.report_message(summary)

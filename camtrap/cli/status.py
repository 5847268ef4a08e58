"""`status`. It imports its work late, so that `--help` is quick."""

import json
import math
from typing import TYPE_CHECKING, Annotated

from typer import Option

from camtrap.cli import options
from camtrap.cli.console import StdoutConsole, print_table

if TYPE_CHECKING:
    from camtrap.db.statistics import CameraSummary
    from camtrap.services.status import Status

_SECONDS_PER_HOUR = 3600


def show_status(
    *,
    as_json: options.JsonOption = False,
    check: Annotated[
        bool, Option("--check", help="Check the whole database for damage, however long it takes.")
    ] = False,
    state: options.StateOption = None,
    settings: options.ConfigOption = None,
) -> None:
    """Show the cameras, their health, and how far the work has come."""
    from camtrap.db.recovery.integrity import QUICK_CHECK_SECONDS
    from camtrap.services.status import get_checked_status
    from camtrap.services.status_report import build_status_report

    config = options.load_cli_config(settings, state=state)
    status = get_checked_status(config, math.inf if check else QUICK_CHECK_SECONDS)
    if as_json:
        print(json.dumps(build_status_report(status).model_dump(), indent=2))
        return
    console = StdoutConsole()
    _report_activity(status, console)
    _report_problems(status, console)
    if status.cameras:
        _print_camera_table(status.cameras)
        for summary in status.cameras:
            _report_camera_health(summary, console)
    elif not status.damaged_tables:
        console.report_message("No pictures yet. `camtrap run FOLDER` reads some.")


def report_unconfirmed_objects(object_count: int, console: StdoutConsole) -> None:
    """Tell the user how many static objects wait for `camtrap confirm`, if any do."""
    from camtrap.db.static_objects import describe_unconfirmed_count

    if object_count:
        console.report_message(describe_unconfirmed_count(object_count))


def _report_activity(status: Status, console: StdoutConsole) -> None:
    console.report_message(f"State: {status.state}")
    activity = "Not running"
    if status.running:
        activity = f"Running on {status.runtime or 'a model that is loading'}"
    console.report_message(
        f"{activity}. Context {status.context}. {status.backlog:,} files waiting."
    )
    if status.running:
        console.report_message(f"{status.files_per_minute:,} files were read in the last minute.")
    console.report_message(
        status.disk.warning or f"{status.disk.free_bytes / 1e9:,.1f} GB of disk are free."
    )


def _report_problems(status: Status, console: StdoutConsole) -> None:
    for problem in status.problems:
        console.report_message(problem)
    if status.alerts_waiting:
        console.report_message(f"{status.alerts_waiting:,} alerts wait to be sent.")
    for directory in status.excluded:
        console.report_message(f"Excluded: {directory}")
    report_unconfirmed_objects(status.objects_to_confirm, console)
    for refusal in status.refused_alerts:
        console.report_message(refusal.message)
    for deletion in status.deletions:
        console.report_message(deletion.message)
    if not status.is_fully_checked:
        console.report_message(
            "Only part of the database was checked for damage: --check does all of it."
        )


def _print_camera_table(summaries: list[CameraSummary]) -> None:
    rows = [
        {
            "Camera": summary.camera,
            "Pictures": summary.frames,
            "With animals": summary.animal_frames,
            "Provisional": summary.provisional,
            "First": summary.first,
            "Last": summary.last,
            "Unreadable": summary.unreadable,
            "Waiting": summary.backlog,
        }
        for summary in summaries
    ]
    print_table(rows[0].keys(), (row.values() for row in rows))


def _report_camera_health(summary: CameraSummary, console: StdoutConsole) -> None:
    if stream := summary.stream:
        uptime_hours = stream.watched_seconds / _SECONDS_PER_HOUR
        outage_hours = stream.outage_seconds / _SECONDS_PER_HOUR
        console.report_message(
            f"{summary.camera}: watched for {uptime_hours:,.1f} hours, with "
            f"{len(stream.outages):,} outages of {outage_hours:,.1f} in all. "
            f"Of {stream.frames:,} frames, {stream.saved:,} passed the gate and "
            f"{stream.dropped:,} of those were dropped."
        )
    for kind, message in summary.notices.items():
        console.report_message(f"{summary.camera} [{kind}]: {message}")

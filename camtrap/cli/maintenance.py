"""The `correct`, `exclude` and `backup` commands."""

from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from camtrap.cli import options
from camtrap.cli.console import StdoutConsole
from camtrap.errors import CamtrapError


def correct_files(
    camera: Annotated[
        str | None, Argument(help="As `status` names it. Left out, the corrections are listed.")
    ] = None,
    shift: Annotated[
        str | None, Option(metavar="SHIFT", help="Add this to the times: +12h, or '-1d 30m'.")
    ] = None,
    starts_at: Annotated[
        str | None, Option(metavar="TIME", help="Shift them so that the first has this time.")
    ] = None,
    to_camera: Annotated[
        str | None, Option(metavar="NAME", help="Give the files to this camera.")
    ] = None,
    first_file: Annotated[
        str | None, Option("--from", metavar="FILE", help="Only from this file on.")
    ] = None,
    last_file: Annotated[
        str | None, Option("--to", metavar="FILE", help="Only up to this file.")
    ] = None,
    since: Annotated[str | None, Option(metavar="TIME", help="Only from this time on.")] = None,
    until: Annotated[str | None, Option(metavar="TIME", help="Only up to this time.")] = None,
    card: Annotated[
        int | None, Option(metavar="N", help="Only the Nth card that was seen at the same path.")
    ] = None,
    undo: Annotated[
        int | None, Option(metavar="N", min=1, max=10**9, help="Take back correction N.")
    ] = None,
    state: options.StateOption = None,
    settings: options.ConfigOption = None,
) -> None:
    """Correct the clock or the camera of some stored files."""
    from camtrap.services.corrections import (
        MediaSelection,
        correct_media,
        format_correction,
        list_corrections,
        undo_correction,
    )

    config = options.load_cli_config(settings, state=state)
    console = StdoutConsole()
    has_correction = bool(shift or starts_at or to_camera)
    if has_correction and (camera is None or undo):
        raise CamtrapError("give either a camera and its correction, or --undo")
    if undo:
        undo_correction(config, undo, console)
    elif camera is not None:
        selection = MediaSelection(
            camera, first_file=first_file, last_file=last_file, since=since, until=until, card=card
        )
        correct_media(
            config, selection, console, shift=shift, starts_at=starts_at, new_camera=to_camera
        )
    else:
        corrections = list_corrections(config)
        for correction in corrections:
            console.report_message(format_correction(correction))
        console.report_message(
            f"{'--undo N takes one back' if corrections else 'No corrections'} in {config.state}"
        )


def exclude_files(
    directory: Annotated[
        Path, Argument(metavar="FOLDER", help="A SOURCE, or a folder inside one.")
    ],
    *,
    undo: Annotated[bool, Option("--undo", help="Take the folder in again.")] = False,
    state: options.StateOption = None,
    settings: options.ConfigOption = None,
) -> None:
    """Leave out a folder that was taken in by mistake. Nothing is deleted."""
    from camtrap.services.corrections import exclude_directory

    config = options.load_cli_config(settings, state=state)
    exclude_directory(config, directory, undo=undo, progress=StdoutConsole())


def back_up_state(
    output: Annotated[Path, Option("--output", "-o", metavar="DIR", help="A new folder.")],
    state: options.StateOption = None,
    settings: options.ConfigOption = None,
) -> None:
    """Copy the state folder, also while the station is running."""
    from camtrap.services.backup import create_backup

    config = options.load_cli_config(settings, state=state)
    console = StdoutConsole()
    for warning in create_backup(config, output):
        console.report_message(warning)
    console.report_message(
        f"Copied {config.state} to {output}, which works as a --state of its own."
    )

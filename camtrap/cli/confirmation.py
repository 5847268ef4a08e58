"""The command that lists and resolves static objects."""

from typing import Annotated

from typer import Argument

from camtrap.cli import options
from camtrap.cli.console import StdoutConsole, print_table
from camtrap.errors import CamtrapError


def confirm_objects(
    object_id: Annotated[
        str | None, Argument(metavar="[ID]", help="From the list. Left out, it prints the list.")
    ] = None,
    name: Annotated[
        str | None, Argument(metavar="[NAME]", help="A species, `animal` or `blank`.")
    ] = None,
    state: options.StateOption = None,
    settings: options.ConfigOption = None,
) -> None:
    """List the objects that look like animals but never move, or say what one is."""
    from camtrap.services.confirmation import confirm_static_object, list_static_objects
    from camtrap.services.finalization import ensure_finalized

    config = options.load_cli_config(settings, state=state)
    console = StdoutConsole()
    if object_id and not name:
        raise CamtrapError(f"give a NAME after {object_id}: a species, `animal` or `blank`")
    console.report_message(f"State: {config.state}")
    if object_id and name:
        action = confirm_static_object(config, object_id, name)
        console.report_message(f"Stored. `camtrap teach --undo {action}` takes it back.")
    ensure_finalized(config, console)
    objects = list_static_objects(config)
    if not objects:
        console.report_message("Nothing waits to be confirmed.")
        return
    rows = []
    for item in objects:
        x, y, width, height = item.box
        center = f"{x + width / 2:.0%} across, {y + height / 2:.0%} down"
        rows.append([item.id, item.camera, item.category, item.frame_count, item.path, center])
    print_table(["ID", "Camera", "Looks like", "Frames", "Example", "Where"], rows)

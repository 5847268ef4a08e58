"""`run` and `serve`. Each imports its work late, so that `--help` is quick."""

import os
import signal
import sys
from contextlib import ExitStack
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from typer import Option

from camtrap.cli import options
from camtrap.cli.console import StdoutConsole
from camtrap.cli.status import report_unconfirmed_objects

if TYPE_CHECKING:
    from camtrap.config import Config

_PROCESSING_NICENESS = 5


def run_sources(
    sources: options.SourcesArgument = None,
    *,
    context: options.ContextOption = None,
    camera: options.CameraOption = None,
    boxes: Annotated[
        Path | None, Option(metavar="FILE", help="MegaDetector's JSON, whose boxes join ours.")
    ] = None,
    forget_boxes: Annotated[
        bool,
        Option(
            "--forget-boxes", help="Withdraw the boxes that --boxes imported for these sources."
        ),
    ] = False,
    ray: Annotated[
        str | None, Option(metavar="ADDRESS", help="Spread the work over this Ray cluster.")
    ] = None,
    device: options.DeviceOption = None,
    weights: options.WeightsOption = None,
    state: options.StateOption = None,
    settings: options.ConfigOption = None,
) -> None:
    """Find animals in every new picture, then stop."""
    from camtrap.services.recovery import run_with_recovery

    config = options.load_cli_config(
        settings, state=state, context=context, device=device, weights=weights
    )
    job = partial(
        _run_until_finalized,
        config,
        sources or [],
        camera=camera,
        boxes_path=boxes,
        forget_boxes=forget_boxes,
        ray_address=ray,
    )
    run_with_recovery(config, StdoutConsole(), job)


def _run_until_finalized(
    config: Config,
    sources: list[str],
    *,
    camera: str | None,
    boxes_path: Path | None,
    forget_boxes: bool,
    ray_address: str | None,
) -> None:
    from camtrap.pipeline.imported_detections import read_imported_detections, withdraw_boxes
    from camtrap.pipeline.run_mode import RunMode
    from camtrap.pipeline.source_selection import resolve_sources
    from camtrap.services.status import get_status

    console = StdoutConsole()
    selection = resolve_sources(sources, camera, config)
    console.report_message(f"State: {config.state}")
    imported_boxes = None
    if boxes_path:
        imported = read_imported_detections(boxes_path, selection.directories)
        for line in imported.format_summary():
            console.report_message(line)
        imported_boxes = imported.boxes_by_file

    # These load torch, so a mistake in the arguments is reported first.
    from camtrap.daemon.factory import build_daemon
    from camtrap.pipeline.factory import open_pipeline

    mode = RunMode.for_batch(config)
    with open_pipeline(config, console, mode=mode, ray_address=ray_address) as pipeline:
        if forget_boxes:
            withdraw_boxes(selection.directories, pipeline.writer, console)
        build_daemon(pipeline, selection, console, imported_boxes).run()
    status = get_status(config)
    animal_count = sum(summary.animal_frames for summary in status.cameras)
    console.report_message(
        f"Read {pipeline.store.read_file_count:,} new files. "
        f"In all: {status.media_count:,} pictures and clips, "
        f"{animal_count:,} with animals; {status.unreadable_count:,} unreadable."
    )
    report_unconfirmed_objects(status.objects_to_confirm, console)


def serve_sources(
    sources: options.SourcesArgument = None,
    host: Annotated[
        str, Option(help="The page's address. Any but loopback needs a token.")
    ] = "127.0.0.1",
    port: Annotated[
        int | None, Option(min=0, max=65535, help="The page's port. Default: 8765, if it is free.")
    ] = None,
    context: options.ContextOption = None,
    camera: options.CameraOption = None,
    device: options.DeviceOption = None,
    weights: options.WeightsOption = None,
    state: options.StateOption = None,
    settings: options.ConfigOption = None,
) -> None:
    """Watch folders and streams, find animals as pictures arrive, and show them on a page."""
    from camtrap.services.recovery import run_with_recovery

    config = options.load_cli_config(
        settings, state=state, context=context, device=device, weights=weights
    )
    job = partial(_serve_until_stopped, config, sources or [], camera=camera, host=host, port=port)
    run_with_recovery(config, StdoutConsole(), job)


def _serve_until_stopped(
    config: Config, sources: list[str], *, camera: str | None, host: str, port: int | None
) -> None:
    from camtrap.pipeline.run_mode import RunMode
    from camtrap.pipeline.source_selection import resolve_sources
    from camtrap.services.survey_index import SurveyIndex
    from camtrap.web.server import serve_app

    console = StdoutConsole()
    selection = resolve_sources(sources, camera, config, serving=True)
    console.report_message(f"State: {config.state}")
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    try:
        from camtrap.daemon.app import Daemon
        from camtrap.daemon.factory import build_daemon
        from camtrap.pipeline.factory import Pipeline, open_pipeline

        # The web server answers while the model loads, before these exist.
        pipeline: Pipeline | None = None
        daemon: Daemon | None = None

        def get_health_error() -> str | None:
            return daemon.get_health_error() if daemon else "starting"

        def record_label_change() -> None:
            if pipeline:
                pipeline.changes.record_label_change()

        with ExitStack() as stack:
            index = SurveyIndex(config, on_labels_changed=record_label_change)
            url = stack.enter_context(serve_app(index, host, port, get_health_error))
            console.report_message(f"Page: {url}")
            if sys.platform == "linux":
                # It applies to this thread and those that it starts, so the web UI has priority.
                os.nice(_PROCESSING_NICENESS)
            mode = RunMode.for_serving()
            pipeline = stack.enter_context(open_pipeline(config, console, mode=mode))
            daemon = build_daemon(pipeline, selection, console)
            index.start_refresh()
            console.report_message("Watching. `camtrap export` works meanwhile; Ctrl-C stops.")
            daemon.run()
    except KeyboardInterrupt:
        console.report_message("Stopped. The next start goes on from here.")

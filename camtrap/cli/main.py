"""The `camtrap` command: registers the commands, and turns errors into an exit status."""

import gc
import io
import logging
import sys
import threading
import traceback
from collections.abc import Callable
from contextlib import suppress
from typing import NoReturn

import typer

from camtrap.cli import confirmation, daemon, exports, labels, maintenance, status, training
from camtrap.cli.console import escape_control_characters
from camtrap.cli.log_setup import add_log_options, store_log_level
from camtrap.errors import CamtrapError
from camtrap.utils.logging import CONSOLE_LOGGER_NAME, configure_logging, redact_secrets
from camtrap.utils.urls import redact_credentials

logger = logging.getLogger(CONSOLE_LOGGER_NAME)

_EXIT_FAILURE = 1
_EXIT_USAGE = 2

app = typer.Typer(
    help="Find animals, people and vehicles in camera-trap pictures.",
    callback=store_log_level,
    add_completion=False,
    pretty_exceptions_enable=False,
    context_settings={"help_option_names": ["-h", "--help"]},
)


def _register_command(
    name: str, command: Callable[..., None], *, panel: str | None = None, writes_state: bool = True
) -> None:
    app.command(name, rich_help_panel=panel)(add_log_options(command, writes_state=writes_state))


_register_command("run", daemon.run_sources)
_register_command("serve", daemon.serve_sources)
_register_command("teach", labels.teach_species)
_register_command("export", exports.export_results)
_register_command("status", status.show_status, writes_state=False)
_register_command("species", labels.manage_species, panel="Survey")
_register_command("confirm", confirmation.confirm_objects, panel="Survey")
_register_command("deployments", exports.show_deployments, panel="Survey")
_register_command("search", exports.search_relations, panel="Survey")
_register_command("correct", maintenance.correct_files, panel="Maintenance")
_register_command("exclude", maintenance.exclude_files, panel="Maintenance")
_register_command("backup", maintenance.back_up_state, panel="Maintenance", writes_state=False)
_register_command("train", training.train_weights, panel="Weights", writes_state=False)
_register_command("evaluate", training.evaluate_weights, panel="Weights", writes_state=False)


def main() -> NoReturn:
    """Run the command in `sys.argv` and exit."""
    # Importing torch creates many long-lived objects, and scanning them for garbage is slow.
    # They cannot be frozen to skip the scan at exit: Triton then prints a list of "leaks".
    gc.set_threshold(100_000)
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")
    configure_logging()
    threading.excepthook = lambda failure: _report_unexpected_error(failure.exc_value)
    try:
        sys.exit(app(sys.argv[1:] or ["--help"], prog_name="camtrap", standalone_mode=False))
    except typer.TyperException as error:
        message = redact_credentials(error.format_message(), sys.argv[1:])
        _exit_with_message(" ".join(message.split()), _EXIT_USAGE)
    except CamtrapError as error:
        _exit_with_message(str(error), _EXIT_FAILURE, cause=error.__cause__)
    except OSError as error:
        message = f"{error.filename}: {error.strerror}" if error.filename else str(error)
        _exit_with_message(message, _EXIT_FAILURE, cause=error)
    except Exception as error:
        _report_unexpected_error(error)
        sys.exit(_EXIT_FAILURE)


def _report_unexpected_error(error: BaseException | None) -> None:
    """Log the traceback, and print it as Python would but without secrets."""
    logger.error("Unexpected error", exc_info=error)
    _print_error(redact_secrets("".join(traceback.format_exception(error))).rstrip())


def _exit_with_message(
    message: str, exit_status: int, *, cause: BaseException | None = None
) -> NoReturn:
    """Print `message` as one line, and log it with the traceback of `cause`."""
    message = redact_credentials(message, sys.argv[1:])
    logger.error("%s", message, exc_info=cause)
    _print_error(f"camtrap: {escape_control_characters(message)}")
    sys.exit(exit_status)


def _print_error(text: str) -> None:
    with suppress(OSError):  # stderr may be redirected to the disk that is full.
        print(text, file=sys.stderr, flush=True)

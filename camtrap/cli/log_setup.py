"""Gives every command `--log-level`, and a log file to those that may write to the state."""

import functools
import inspect
import logging
from collections.abc import Callable
from contextvars import ContextVar
from typing import TYPE_CHECKING, Annotated

import typer

from camtrap import __version__
from camtrap.utils.logging import LogLevel, add_file_handler, add_stderr_handler
from camtrap.utils.urls import register_webhook_secrets

if TYPE_CHECKING:
    from camtrap.config import Config

logger = logging.getLogger(__name__)

LOG_FILE_NAME = "camtrap.log"

LogLevelOption = Annotated[
    LogLevel | None,
    typer.Option(
        "--log-level", case_sensitive=False, help="Also print the log, from this level up."
    ),
]

# The state directory is known only after the command has loaded its configuration.
_command_awaiting_log_file = ContextVar[str | None]("command_awaiting_log_file", default=None)


def store_log_level(context: typer.Context, log_level: LogLevelOption = None) -> None:
    """Keep a `--log-level` that precedes the command's name, for that command."""
    context.obj = log_level


def add_log_options(command: Callable[..., None], *, writes_state: bool) -> Callable[..., None]:
    """Return `command` with `--log-level` added to the signature that Typer reads.

    If `writes_state`, the command also logs to a file in the state directory.
    """

    @functools.wraps(command)
    def run_command(
        *, typer_context: typer.Context, log_level: LogLevel | None, **arguments: object
    ) -> None:
        if level := log_level or typer_context.obj:
            add_stderr_handler(level)
        if writes_state:
            _command_awaiting_log_file.set(typer_context.info_name)
        command(**arguments)

    keyword_only = inspect.Parameter.KEYWORD_ONLY
    parameters = [
        *inspect.signature(command).parameters.values(),
        inspect.Parameter("typer_context", keyword_only, annotation=typer.Context),
        inspect.Parameter("log_level", keyword_only, annotation=LogLevelOption, default=None),
    ]
    run_command.__signature__ = inspect.Signature(parameters)  # type: ignore[attr-defined]
    run_command.__annotations__ = {parameter.name: parameter.annotation for parameter in parameters}
    return run_command


def apply_log_config(config: Config) -> None:
    """Register the secrets in `config`, and start the running command's log file if it has one."""
    if config.alerts:
        register_webhook_secrets(config.alerts.webhook)
    command_name = _command_awaiting_log_file.get()
    if command_name is None:
        return
    _command_awaiting_log_file.set(None)

    from camtrap.db.connection import DATABASE_FILE_NAME, is_state_read_only

    def can_write() -> bool:
        # A directory without a database may be a mistyped --state, and is left untouched.
        return (config.state / DATABASE_FILE_NAME).exists() and not is_state_read_only(config.state)

    add_file_handler(config.state / LOG_FILE_NAME, can_write=can_write)
    logger.info("camtrap %s: %s", __version__, command_name)

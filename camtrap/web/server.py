"""Binds the listening socket and runs the application on a uvicorn thread."""

import logging
import socket
import sys
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager

import uvicorn

from camtrap.errors import CamtrapError
from camtrap.services.survey_index import SurveyIndex
from camtrap.web.app import create_app
from camtrap.web.security import (
    TOKEN_FILE,
    TOKEN_VARIABLE,
    AuthMiddleware,
    get_environment_token,
    is_loopback,
    load_access_token,
)

logger = logging.getLogger(__name__)

DEFAULT_PORT = 8765

_GRACEFUL_SHUTDOWN_SECONDS = 2
_JOIN_TIMEOUT_SECONDS = 5
# A request waits this long for the GIL after each row that it reads while another thread is busy.
_SWITCH_INTERVAL_SECONDS = 0.0005


@contextmanager
def serve_app(
    index: SurveyIndex, host: str, port: int | None, get_health_error: Callable[[], str | None]
) -> Iterator[str]:
    """Serve the application, and yield its URL with the location of the token if one is required.

    Args:
        index: The read model that the routes query.
        host: The address to bind. Any address other than loopback requires a token.
        port: None selects DEFAULT_PORT, or any free port if that is in use.
        get_health_error: Returns what `/healthz` reports, or None while the daemon is healthy.
    """
    config = index.config
    has_environment_token = bool(get_environment_token())
    token = None
    if has_environment_token or not is_loopback(host):
        token = load_access_token(config.state)
    app = AuthMiddleware(create_app(index, get_health_error), [host, *config.hosts], token)
    server = uvicorn.Server(
        uvicorn.Config(
            app,
            # uvicorn's loggers propagate to camtrap's handlers.
            log_config=None,
            log_level="error",
            # An access log line holds the query string, which may hold the token.
            access_log=False,
            lifespan="off",
            ws="none",
            timeout_graceful_shutdown=_GRACEFUL_SHUTDOWN_SECONDS,
        )
    )
    sys.setswitchinterval(_SWITCH_INTERVAL_SECONDS)
    with _bind_socket(host, port) as listener:
        thread = threading.Thread(target=server.run, args=([listener],), name="web", daemon=True)
        thread.start()
        url = f"http://{_format_host(host)}:{listener.getsockname()[1]}/"
        logger.info("Serving %s with authentication %s", url, "on" if token else "off")
        if token:
            location = f"${TOKEN_VARIABLE}" if has_environment_token else config.state / TOKEN_FILE
            url += f"?token=TOKEN, with the token in {location}"
        try:
            yield url
        finally:
            server.should_exit = True
            thread.join(_JOIN_TIMEOUT_SECONDS)


def _format_host(host: str) -> str:
    """Return the host part of a URL that reaches the bound address `host`."""
    if host in ("0.0.0.0", "::"):
        return socket.gethostname()
    return f"[{host}]" if ":" in host else host


def _bind_socket(host: str, port: int | None) -> socket.socket:
    family = socket.AF_INET6 if ":" in host else socket.AF_INET
    try:
        listener = socket.create_server(
            (host, DEFAULT_PORT if port is None else port), family=family
        )
    except OSError as error:
        if port is not None:
            raise CamtrapError(f"cannot listen on {host}:{port}: {error.strerror}") from error
        logger.info("Port %d is unavailable (%s); using a free port", DEFAULT_PORT, error.strerror)
        return _bind_socket(host, 0)
    listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    return listener

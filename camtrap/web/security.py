"""Access control: the Host and origin checks, the body size limit and the token."""

import hashlib
import logging
import os
import re
import secrets
import socket
from collections.abc import Iterable
from ipaddress import ip_address
from pathlib import Path
from urllib.parse import unquote_to_bytes, urlsplit

from starlette.datastructures import MutableHeaders
from starlette.requests import Request
from starlette.responses import FileResponse, JSONResponse, RedirectResponse, Response
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from camtrap.errors import CamtrapError
from camtrap.utils.logging import register_secret

logger = logging.getLogger(__name__)

TOKEN_FILE = "token"
TOKEN_VARIABLE = "CAMTRAP_TOKEN"

_HEALTH_PATH = "/healthz"
_METRICS_PATH = "/metrics"
_SIGN_IN_SCRIPT_PATH = "/sign-in.js"
_SIGN_IN_PAGE = Path(__file__).with_name("static") / "sign-in.html"
_BROWSER_ESCAPE = re.compile(rb"%(2[0237]|3[CE]|60|[89A-F][0-9A-F])")
_MIN_TOKEN_LENGTH = 16
_GENERATED_TOKEN_BYTES = 24
_COOKIE_MAX_AGE_SECONDS = 365 * 86_400
_MAX_BODY_BYTES = 20_000_000
_SECURITY_HEADERS = {
    "Content-Security-Policy": "default-src 'self'; base-uri 'none'; frame-ancestors 'none'",
    "Cross-Origin-Resource-Policy": "same-origin",
    "Referrer-Policy": "same-origin",
    "X-Content-Type-Options": "nosniff",
}


def is_loopback(host: str) -> bool:
    """Return whether `host` is `localhost` or a loopback IP address."""
    try:
        return ip_address(host).is_loopback
    except ValueError:
        return host == "localhost"


def get_environment_token() -> str:
    """Return the value of TOKEN_VARIABLE, or "" if it is unset or blank."""
    return os.environ.get(TOKEN_VARIABLE, "").strip()


def load_access_token(state_directory: Path) -> str:
    """Return the environment's token, or else one generated once and stored with mode 0600.

    Raises:
        CamtrapError: If the token is too short.
    """
    token = get_environment_token()
    if not token:
        state_directory.mkdir(parents=True, exist_ok=True)
        token_path = state_directory / TOKEN_FILE
        token_path.touch(0o600)
        token = token_path.read_text().strip()
        if not token:
            token = secrets.token_urlsafe(_GENERATED_TOKEN_BYTES)
            token_path.write_text(token)
            logger.info("Generated an access token in %s", token_path)
    if len(token) < _MIN_TOKEN_LENGTH:
        raise CamtrapError(
            f"the page's token needs {_MIN_TOKEN_LENGTH} characters or more, got {len(token)}"
        )
    register_secret(token)
    return token


class AuthMiddleware:
    """Rejects foreign and unauthenticated requests, and adds security headers to every response."""

    def __init__(self, app: ASGIApp, host_names: Iterable[str], token: str | None) -> None:
        """Wrap `app`.

        Args:
            app: The application that handles the accepted requests.
            host_names: The accepted values of the Host header, in addition to loopback.
            token: None disables authentication, which is safe only on a loopback socket.
        """
        self._app = app
        self._token = token
        self._host_names = {name.lower() for name in host_names}
        if token:
            machine_name = socket.gethostname().lower()
            self._host_names |= {machine_name, f"{machine_name}.local"}

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        """Handle one ASGI request."""

        async def send_with_headers(message: Message) -> None:
            if message["type"] == "http.response.start":
                MutableHeaders(scope=message).update(_SECURITY_HEADERS)
                # The query string is omitted, because it may hold the token.
                logger.debug("%s %r: %d", scope["method"], scope["path"], message["status"])
            await send(message)

        handler = self._intercept_request(Request(scope)) or self._app
        await handler(scope, receive, send_with_headers)

    def _intercept_request(self, request: Request) -> Response | None:
        """Return a rejection or a sign-in redirect, or None if the request may proceed."""
        host = request.headers.get("host", "")
        path = request.scope["path"]
        if self._token and path == _HEALTH_PATH:
            return None
        # The Host check prevents DNS rebinding. A monitor may use any name, since it must
        # present the token.
        if not (self._is_allowed_host(host) or (self._token and path == _METRICS_PATH)):
            return _create_error(403, "this station does not go by that name: add it to `hosts`")
        if _is_cross_site(request) and (request.method, path) != ("GET", "/"):
            return _create_error(403, "another site may not use this station")
        content_length = request.headers.get("content-length", "0")
        if "transfer-encoding" in request.headers or int(content_length) > _MAX_BODY_BYTES:
            return _create_error(
                413, f"give the request's length, of at most {_MAX_BODY_BYTES:,} bytes"
            )
        return _authenticate_request(request, self._token) if self._token else None

    def _is_allowed_host(self, host_header: str) -> bool:
        try:
            name = urlsplit(f"//{host_header}").hostname or ""
            if is_loopback(name) or name in self._host_names:
                return True
            ip_address(name)
        except ValueError:
            return False
        return bool(self._token)


def _is_cross_site(request: Request) -> bool:
    if request.headers.get("sec-fetch-site") not in (None, "none", "same-origin"):
        return True
    origin = request.headers.get("origin", "")
    return bool(origin) and origin.partition("://")[2] != request.headers.get("host", "")


def _authenticate_request(request: Request, token: str) -> Response | None:
    """Return None if the request has the token as a bearer header or as a cookie."""
    path = request.scope["path"]
    expected = os.fsencode(token)
    cookie_name = f"camtrap-{request.url.port or 80}"
    # A digest is a valid cookie value whatever characters the token has.
    expected_cookie = hashlib.sha256(expected).hexdigest()
    if path == "/" and any(
        secrets.compare_digest(candidate, expected)
        for candidate in _parse_query_tokens(request.scope["query_string"])
    ):
        response = RedirectResponse("/", 303)
        response.set_cookie(
            cookie_name, expected_cookie, _COOKIE_MAX_AGE_SECONDS, httponly=True, samesite="lax"
        )
        return response
    bearer = request.headers.get("authorization", "").removeprefix("Bearer ")
    if secrets.compare_digest(bearer.encode("latin-1"), expected):
        return None
    cookie = request.cookies.get(cookie_name, "")
    if secrets.compare_digest(cookie.encode(), expected_cookie.encode()):
        return None
    if (request.method, path) == ("GET", "/"):
        return FileResponse(_SIGN_IN_PAGE, 401, {"Cache-Control": "no-store"})
    if path == _SIGN_IN_SCRIPT_PATH:
        return None
    return _create_error(401, "open /?token=TOKEN, with the token that `camtrap serve` points to")


def _parse_query_tokens(query: bytes) -> list[bytes]:
    """Return each interpretation of the `token` parameter: pasted verbatim, or URL-encoded."""
    remainder = (b"&" + query).partition(b"&token=")[2]
    parameter = remainder.partition(b"&")[0]
    return [
        remainder,
        unquote_to_bytes(remainder),
        unquote_to_bytes(parameter),
        unquote_to_bytes(parameter.replace(b"+", b" ")),
        # A browser encodes spaces and quotes in a pasted token, but not its percent signs.
        _BROWSER_ESCAPE.sub(lambda match: unquote_to_bytes(match[0]), remainder),
    ]


def _create_error(status_code: int, detail: str) -> Response:
    return JSONResponse({"detail": detail}, status_code)

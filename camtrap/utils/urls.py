"""Stream and webhook URLs. Only a stream's host is ever displayed: the rest may hold a secret."""

import os
import re
from dataclasses import dataclass, field
from urllib.parse import quote

from camtrap.errors import CamtrapError
from camtrap.utils.logging import register_secret
from camtrap.utils.text import escape_undecodable

_VARIABLE = re.compile(r"\$\{(\w+)\}")

# What follows the user and password. An @ in it can only be part of a second password.
_LOCATION = re.compile(
    r"""(?P<host>[\w.${}-]+|\[[\da-f:]+\]) (?P<port>:\d+)?
        (?P<path>[/?][^@]* | [/?][^@]*(pass|pw|user|token|key|auth)\w*=.*)?""",
    re.VERBOSE | re.IGNORECASE | re.DOTALL,
)
_CHANNEL = re.compile(r"(?<![a-z])(?:channel|chn?|camera|cam|stream|subtype)=\d{1,3}(?!\d)", re.I)
_CREDENTIAL = re.compile(r"((?:pass|pw|user|token|key|auth)[a-z]*=)[^&;]*", re.IGNORECASE)

# A host that no one would choose as a name, followed by a path or a channel.
_LEGACY_NAME = re.compile(
    r"""(?P<host> (\d+(\.\d+){3} | [\w.-]+\.[a-z]{2,} | \[[\da-f:]+\] | [\w.-]*\$[\w.${}-]+) (:\d+)?
                | [\w.-]+:\d+ )
        (/.+ | (\ \w+=\d+)+)""",
    re.VERBOSE | re.IGNORECASE | re.DOTALL,
)
_URL_OR_LOGIN = re.compile(r"\b(rtsps?|rtmps?|https?):/+\S*|[^\s/:]+:\S+@\S*", re.IGNORECASE)


@dataclass(frozen=True)
class StreamUrl:
    """An RTSP URL whose `repr` shows only its host.

    Attributes:
        host: With its port, if the URL has one.
    """

    host: str
    _scheme: str = field(repr=False)
    _login: str = field(repr=False)
    _path: str = field(repr=False)

    @staticmethod
    def parse(text: str) -> StreamUrl:
        """Parse `text`, whose password need not be escaped, and register its secrets for the log.

        Raises:
            ValueError: If it is not an RTSP URL. The message does not repeat `text`.
        """
        scheme, _, remainder = text.strip().partition("://")
        if scheme.lower() not in ("rtsp", "rtsps"):
            raise ValueError("an address must start with rtsp:// or rtsps://")
        # A password may hold any punctuation, so the host is the first part that looks like one.
        host_starts = [0, *(separator.end() for separator in re.finditer("@", remainder))]
        for host_start in host_starts:
            if location := _LOCATION.fullmatch(remainder, host_start):
                url = StreamUrl(
                    host=f"{location['host']}{location['port'] or ''}",
                    _scheme=scheme.lower(),
                    _login=remainder[:host_start].removesuffix("@"),
                    _path=location["path"] or "",
                )
                url._register_secrets()
                return url
        raise ValueError("write an address as rtsp://USER:PASSWORD@HOST:PORT/PATH")

    @property
    def identity(self) -> str:
        """A secret that differs between channels, and stays the same when a password changes."""
        path = _CREDENTIAL.sub(r"\1", self._path).rstrip("/")
        return " ".join([self.host + path, *_CHANNEL.findall(self._path)])

    @property
    def legacy_name(self) -> str:
        """The secret name that releases up to 0.3.0 gave to the stream's camera."""
        path = re.sub(r"\?.*|[^/?]*[=;&].*", "", self._path, flags=re.DOTALL).rstrip("/")
        return escape_undecodable(" ".join([self.host + path, *_CHANNEL.findall(self._path)]))

    def get_url_with_credentials(self) -> str:
        """Return the URL to connect to, with its login escaped and its variables expanded."""
        login = f"{_escape_login(self._login)}@" if self._login else ""
        return expand_variables(f"{self._scheme}://{login}{self.host}{self._path}")

    def _register_secrets(self) -> None:
        _, _, password = self._login.partition(":")
        register_secret(password)
        register_secret(_escape_login(password))
        if self._path.strip("/"):
            register_secret(self.host + self._path)


def find_legacy_host(camera: str) -> str | None:
    """Return the host in `camera`, if that name is evidently a `StreamUrl.legacy_name`."""
    match = _LEGACY_NAME.fullmatch(camera)
    return match["host"] if match else None


def expand_variables(url: str) -> str:
    """Replace each ${NAME} with its URL-escaped value, which is registered as a secret.

    Raises:
        CamtrapError: If a variable is not set.
    """

    def expand_variable(variable: re.Match[str]) -> str:
        name = variable[1]
        if name not in os.environ:
            raise CamtrapError(f"the environment variable {name} is not set")
        escaped_value = quote(os.environ[name], safe="")
        register_secret(os.environ[name])
        register_secret(escaped_value)
        return escaped_value

    return _VARIABLE.sub(expand_variable, url)


def register_webhook_secrets(url: str) -> None:
    """Keep a webhook out of the log: its host may be secret, and errors quote its path alone."""
    scheme, _, location = url.partition("://")
    host, _, path = location.partition("/")
    register_secret(url)
    register_secret(f"{scheme}://{host}")
    register_secret(f"/{path}")


def redact_credentials(message: str, arguments: list[str]) -> str:
    """Remove from `message` any URL or login that it repeats from the command-line `arguments`."""
    for argument in arguments:
        match = _URL_OR_LOGIN.search(argument)
        if match is None:
            continue
        secret = argument[match.start() :].partition(":")[2].lstrip("/")
        if secret:
            for spelling in (secret, os.path.normpath(secret), repr(secret)[1:-1]):
                message = message.replace(spelling, "...")
    return message


def _escape_login(login: str) -> str:
    """Escape the punctuation in `login`, except in ${NAME} and in existing escapes."""
    return "".join(
        part if _VARIABLE.fullmatch(part) else quote(part, safe="%:", errors="surrogateescape")
        for part in re.split(r"(\$\{\w+\})", login)
    )

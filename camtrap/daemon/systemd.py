"""Sends readiness and watchdog notifications to systemd."""

import logging
import os
import socket

logger = logging.getLogger(__name__)

_TIMEOUT_SECONDS = 1


def notify_systemd(message: str) -> None:
    """Send `message` to NOTIFY_SOCKET, which systemd sets if it expects notifications."""
    address = os.environ.get("NOTIFY_SOCKET")
    if not address:
        return
    if address.startswith("@"):  # The abstract socket namespace.
        address = f"\0{address[1:]}"
    try:
        with socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM) as connection:
            connection.settimeout(_TIMEOUT_SECONDS)
            connection.sendto(message.encode(), address)
    except OSError as error:
        logger.debug("Cannot notify systemd: %s", error)

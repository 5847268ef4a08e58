"""Sets the environment variables that third-party libraries read when they are first imported."""

import os

# The Hugging Face client passes its timeouts to poll(), which overflows on very large values.
MAX_HUB_TIMEOUT_SECONDS = 300


def configure_libraries() -> None:
    """Disable every library's telemetry, and limit the model hub's timeouts."""
    os.environ["OPENVINO_TELEMETRY_OPTOUT"] = "1"
    os.environ["HF_HUB_DISABLE_TELEMETRY"] = "1"
    os.environ["RAY_USAGE_STATS_ENABLED"] = "0"
    # The hub's client would log every retry of a failed download.
    os.environ.setdefault("HF_HUB_VERBOSITY", "error")
    for name in ("HF_HUB_ETAG_TIMEOUT", "HF_HUB_DOWNLOAD_TIMEOUT"):
        timeout = os.environ.get(name)
        if timeout is None:
            continue
        if not (timeout.isdecimal() and int(timeout) <= MAX_HUB_TIMEOUT_SECONDS):
            os.environ[name] = str(MAX_HUB_TIMEOUT_SECONDS)

"""Finds, downloads and verifies the backbone's pretrained weights."""

import hashlib
import logging
import sys
from pathlib import Path

from huggingface_hub import hf_hub_download, try_to_load_from_cache
from safetensors.torch import load
from torch import Tensor

from camtrap.errors import CamtrapError

logger = logging.getLogger(__name__)

REPOSITORY = "facebook/dinov2-small"
CHECKPOINT_REVISION = "ed25f3a31f01632728cabb09d1542f84ab7b0056"
CHECKPOINT_FILE_NAME = "model.safetensors"
CHECKPOINT_SHA256 = "ae1e99fcefd534ed978cdeb8326f08030c96e28b7a81ffcbc98a857c84d14be1"

BUNDLED_CHECKPOINT_PATH = Path(sys.prefix, "share", "camtrap", CHECKPOINT_FILE_NAME)
"""Where an offline install or a container image has put it."""


def read_checkpoint(directory: Path | None) -> dict[str, Tensor]:
    """Load the checkpoint from `directory`, or else from `get_checkpoint_path`, and verify it."""
    path = directory / CHECKPOINT_FILE_NAME if directory else get_checkpoint_path()
    content = path.read_bytes()
    if hashlib.sha256(content).hexdigest() != CHECKPOINT_SHA256:
        raise CamtrapError(f"{path} is damaged or is not {REPOSITORY}: remove or replace it")
    return load(content)


def get_checkpoint_path() -> Path:
    """Return the checkpoint's path, downloading it if it is not on this machine yet."""
    if BUNDLED_CHECKPOINT_PATH.exists():
        return BUNDLED_CHECKPOINT_PATH
    cached = try_to_load_from_cache(REPOSITORY, CHECKPOINT_FILE_NAME, revision=CHECKPOINT_REVISION)
    if isinstance(cached, str):
        return Path(cached)
    logger.info("Downloading %s", REPOSITORY)
    try:
        return Path(hf_hub_download(REPOSITORY, CHECKPOINT_FILE_NAME, revision=CHECKPOINT_REVISION))
    except Exception as error:  # The hub's client raises its HTTP library's errors too.
        raise CamtrapError(
            f"could not download {REPOSITORY} from huggingface.co ({_describe_cause(error)}): "
            f"connect once, or set `backbone` to a folder that holds its {CHECKPOINT_FILE_NAME}"
        ) from error


def _describe_cause(error: BaseException) -> str:
    """Return the innermost cause's type and message, on one line."""
    while error.__cause__:
        error = error.__cause__
    return " ".join(f"{type(error).__name__}: {error}".split())

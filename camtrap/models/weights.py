"""The trained parts of both stages, as one safetensors file with metadata."""

import hashlib
import json
from pathlib import Path

from safetensors import SafetensorError
from safetensors.torch import load, save
from torch import Tensor, nn

from camtrap.errors import CamtrapError
from camtrap.models.backbones.checkpoint import REPOSITORY
from camtrap.models.context_head import ContextHead
from camtrap.models.proposal_network import ProposalNetwork
from camtrap.models.runtimes.calibration import Calibration
from camtrap.models.transform import INPUT_SIZE
from camtrap.utils.files import atomic_write

SHIPPED_WEIGHTS_PATH = Path(__file__).with_name("heads.safetensors")

# What weights must have been trained for. Files without metadata were all trained for these.
_BACKBONE_METADATA = {"backbone": REPOSITORY, "input_size": "{}x{}".format(*INPUT_SIZE)}

# A file's keys are a released format and part of its version hash, so they do not follow the
# modules' attribute names.
_STORED_NAMES = {
    "full_frame_head": "whole",
    "crop_head": "close_up",
    "input_projection": "narrow",
    "mean": "centre",
    "components": "axes",
    "proposal_projection": "cues",
    "pair_projection": "relation",
    "null_logit": "nothing_relevant",
}
_HEADER_LENGTH_BYTES = 8


class DetectorWeights(nn.Module):
    """Stage 1's heads and stage 2. The backbone is not among them."""

    def __init__(self, first_stage: ProposalNetwork, second_stage: ContextHead) -> None:
        super().__init__()
        self.first_stage = first_stage
        self.second_stage = second_stage

    @staticmethod
    def load(path: Path | None = None) -> DetectorWeights:
        """Load `path`, or else the shipped weights, for inference."""
        try:
            return DetectorWeights.from_bytes((path or SHIPPED_WEIGHTS_PATH).read_bytes())
        except (SafetensorError, KeyError, RuntimeError) as error:
            raise CamtrapError(f"{path} is not weights from this `camtrap train`") from error

    @staticmethod
    def from_bytes(content: bytes) -> DetectorWeights:
        """Load the content of a weights file, for inference."""
        tensors = load(content)
        metadata = _read_metadata(content)
        for name, supported in _BACKBONE_METADATA.items():
            if metadata.get(name, supported) != supported:
                raise CamtrapError(
                    f"the weights need {name} {metadata[name]!r}, "
                    f"but this camtrap supports only {supported!r}"
                )
        embedding_version = metadata.get("embedding_version")
        # Release 0.3.0 stored an inherited version as a tensor.
        if (lineage := tensors.get("first_stage.lineage")) is not None:
            embedding_version = bytes(lineage.tolist()).decode()
        salience = tensors.get("first_stage.salience")
        calibration = Calibration(
            ranges=tensors["first_stage.ranges"].float(),
            salience=None if salience is None else salience.float(),
        )
        weights = DetectorWeights(ProposalNetwork(calibration, embedding_version), ContextHead())
        weights.load_state_dict(
            {key: tensors[_get_stored_key(key)] for key in weights.state_dict()}
        )
        return weights.eval().requires_grad_(requires_grad=False)

    def save(self, path: Path) -> None:
        """Write the weights and their metadata to `path`, atomically."""
        metadata = _BACKBONE_METADATA | {"embedding_version": compute_version(self.first_stage)}
        with atomic_write(path) as partial_path:
            partial_path.write_bytes(save(_get_stored_tensors(self), metadata))


def compute_version(stage: nn.Module) -> str:
    """Return stage 1's embedding version if it has one, and otherwise a hash of the weights."""
    if isinstance(stage, ProposalNetwork) and stage.embedding_version is not None:
        return stage.embedding_version
    return hashlib.sha256(save(_get_stored_tensors(stage))).hexdigest()[:12]


def _get_stored_key(key: str) -> str:
    return ".".join(_STORED_NAMES.get(part, part) for part in key.split("."))


def _get_stored_tensors(module: nn.Module) -> dict[str, Tensor]:
    return {
        _get_stored_key(key): (tensor.half() if tensor.is_floating_point() else tensor)
        .cpu()
        .contiguous()
        for key, tensor in module.state_dict().items()
    }


def _read_metadata(content: bytes) -> dict[str, str]:
    """Read a valid file's header. The library offers that only for a path."""
    length = int.from_bytes(content[:_HEADER_LENGTH_BYTES], "little")
    header = json.loads(content[_HEADER_LENGTH_BYTES : _HEADER_LENGTH_BYTES + length])
    return dict(header.get("__metadata__") or {})

"""The species head: a few prototypes for each species, and a rule for when to predict none."""

import json
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray
from safetensors import SafetensorError
from safetensors.numpy import load, save

from camtrap.classifiers.embeddings import Indices, sigmoid
from camtrap.domain.arrays import Floats

MIN_SPECIES_CONFIDENCE = 0.5

# The distance between two animals of one species varies threefold between cameras. So the distance
# to the nearest prototype is compared with three others: the distance to the runner-up species,
# and the spacing (mean neighbor distance) of visits around the detection and around the prototype.
_OUTLIER_RATIO = 1.32
_SPACING_RANGE = (0.02, 0.6)
_SPACING_EXPONENT = 0.4
_MAX_RUNNER_UP_RATIO = 0.85
_MIN_DISTANCE = 1e-4
_MAX_DISTANCE = 0.62
_TEMPERATURE = 0.1

# The format of `export model` and of stored models, which is released and must not change: one
# tensor for each array, and a UTF-8 JSON array of format version, embedding version, species names
# and scientific names.
_FORMAT_VERSION = 1
_METADATA_KEY = "about"
_FIELDS_BY_TENSOR_KEY = {
    "projection": "projection",
    "modes": "prototypes",
    "mode_species": "prototype_species",
    "mode_spacing": "prototype_spacing",
    "examples": "examples",
    "example_species": "example_species",
}


@dataclass(frozen=True)
class SpeciesHead:
    """A nearest-prototype classifier of stage 1's embeddings."""

    names: list[str]
    embedding_version: str
    """The version of the embeddings that it was fitted to."""
    projection: Floats
    """[width, width]: suppresses variation within a visit, and the background."""
    prototypes: Floats
    """[prototypes, width]: unit vectors, after the projection."""
    prototype_species: Indices
    """[prototypes]: indices into `names`."""
    prototype_spacing: Floats
    """[prototypes]: the mean cosine distance to the nearest visits."""
    examples: Floats
    """[events, width]: embeddings of labelled events, so that an importing state can refit."""
    example_species: Indices
    """[events]: indices into `names`."""
    scientific_names: dict[str, str]

    def predict_prototypes(self, features: Floats, spacing: Floats) -> tuple[Indices, Floats]:
        """Return each row's nearest prototype [n], and the confidence [n] in its species.

        Args:
            features: Projected unit vectors [n, width].
            spacing: Each row's mean cosine distance to the nearest other visits [n], or NaN.
        """
        distances = 1 - features @ self.prototypes.T
        nearest = distances.argmin(1)
        nearest_distance = distances.min(1).clip(_MIN_DISTANCE)
        is_other_species = self.prototype_species != self.prototype_species[nearest, None]
        runner_up_distance = distances.min(1, initial=1, where=is_other_species).clip(_MIN_DISTANCE)

        prototype_spacing = self.prototype_spacing[nearest].clip(*_SPACING_RANGE)
        row_spacing = np.where(np.isnan(spacing), prototype_spacing, spacing.clip(*_SPACING_RANGE))
        outlier_distance = (
            _OUTLIER_RATIO
            * runner_up_distance ** (1 - 2 * _SPACING_EXPONENT)
            * (prototype_spacing * row_spacing) ** _SPACING_EXPONENT
        )
        ambiguous_distance = _MAX_RUNNER_UP_RATIO * runner_up_distance
        distance_limit = np.minimum(outlier_distance, ambiguous_distance).clip(max=_MAX_DISTANCE)
        return nearest, sigmoid(np.log(distance_limit / nearest_distance) / _TEMPERATURE)

    def get_species_names(self, prototype_indices: Indices) -> NDArray[np.object_]:
        """Return the name [n] of the species of each of `prototype_indices`."""
        return np.array(self.names, object)[self.prototype_species[prototype_indices]]

    def to_bytes(self) -> bytes:
        """Serialize the head as a safetensors file."""
        tensors = {
            key: np.ascontiguousarray(getattr(self, field))
            for key, field in _FIELDS_BY_TENSOR_KEY.items()
        }
        metadata = [_FORMAT_VERSION, self.embedding_version, self.names, self.scientific_names]
        tensors[_METADATA_KEY] = np.frombuffer(json.dumps(metadata).encode(), np.uint8)
        return save(tensors)

    @staticmethod
    def from_bytes(content: bytes) -> SpeciesHead:
        """Deserialize a result of `to_bytes`. Raise ValueError for any other content."""
        try:
            tensors = load(content)
            metadata = json.loads(tensors.pop(_METADATA_KEY).tobytes())
            format_version, embedding_version, names, scientific_names = metadata
            if format_version != _FORMAT_VERSION:
                raise ValueError(
                    f"format version must be {_FORMAT_VERSION}, got {format_version!r}"
                )
            arrays = {_FIELDS_BY_TENSOR_KEY[key]: tensor for key, tensor in tensors.items()}
            head = SpeciesHead(
                names, embedding_version, scientific_names=scientific_names, **arrays
            )
            head._validate_arrays()
        except (SafetensorError, KeyError, TypeError, IndexError) as error:
            raise ValueError(f"not a species head: {error!r}") from error
        return head

    def _validate_arrays(self) -> None:
        # One prediction fails if the shapes are inconsistent.
        self.predict_prototypes(self.examples[:1] @ self.projection, np.ones(1, np.float32))
        max_index = max(self.prototype_species.max(), self.example_species.max())
        if not max_index < len(self.names):
            raise ValueError(f"species index must be below {len(self.names)}, got {max_index}")

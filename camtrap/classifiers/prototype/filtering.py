"""Removes names from a fitted species head."""

from collections.abc import Container
from dataclasses import replace

import numpy as np

from camtrap.classifiers.prototype.model import SpeciesHead


def remove_species(head: SpeciesHead | None, names: Container[str]) -> SpeciesHead | None:
    """Return `head` without the prototypes and examples of `names`, or None if none remain."""
    if head is None:
        return None
    is_kept = np.array([name not in names for name in head.names])
    kept_prototypes = is_kept[head.prototype_species]
    kept_examples = is_kept[head.example_species]
    if not kept_prototypes.any():
        return None
    new_indices = (is_kept.cumsum() - 1).astype(head.prototype_species.dtype)
    return replace(
        head,
        names=[name for name in head.names if name not in names],
        prototypes=head.prototypes[kept_prototypes],
        prototype_species=new_indices[head.prototype_species[kept_prototypes]],
        prototype_spacing=head.prototype_spacing[kept_prototypes],
        examples=head.examples[kept_examples],
        example_species=new_indices[head.example_species[kept_examples]],
    )

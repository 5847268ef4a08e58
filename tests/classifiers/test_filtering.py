"""Removing species from a fitted head."""

import numpy as np

from camtrap.classifiers.prototype.filtering import remove_species
from camtrap.classifiers.prototype.model import SpeciesHead


def test_mapped_name_is_removed_from_an_imported_head():
    identity = np.eye(2, dtype=np.float32)
    head = SpeciesHead(
        names=["hiker", "fox"],
        embedding_version="",
        projection=identity,
        prototypes=identity,
        prototype_species=np.arange(2),
        prototype_spacing=np.ones(2),
        examples=identity,
        example_species=np.arange(2),
        scientific_names={},
    )
    filtered = remove_species(head, {"hiker"})
    assert (filtered.names, filtered.prototypes.tolist()) == (["fox"], [[0, 1]])
    assert filtered.prototype_species.tolist() == filtered.example_species.tolist() == [0]
    assert remove_species(head, {"hiker", "fox"}) is None

"""Reports the known species, how well each is classified, and which images to label next."""

from collections import defaultdict
from collections.abc import Mapping
from dataclasses import dataclass
from typing import NamedTuple

from camtrap.config import Config
from camtrap.db.blank_propagation import get_propagation
from camtrap.db.connection import Connection, open_for_reading
from camtrap.db.invalidation import get_camera_revisions
from camtrap.db.mappings import read_mappings
from camtrap.db.media_query import MediaQuery
from camtrap.db.results import read_media_results
from camtrap.db.settings import SpeciesOutcomes, read_species_outcomes
from camtrap.db.species import read_species_table
from camtrap.errors import CamtrapError
from camtrap.pipeline.classifier_training import TrainingSet
from camtrap.services.finalization import ensure_finalized
from camtrap.services.similarity import cluster_unclassified_visits, load_camera_visits
from camtrap.utils.progress import Progress

# Below either of these, a species needs more examples.
_MIN_VALIDATED_EVENTS = 3
_MIN_ACCURACY = 0.8
_MAX_SUGGESTIONS = 10


@dataclass(frozen=True)
class SpeciesMetrics:
    """The labelled events of one species, and their cross-validation outcomes."""

    species: str
    scientific_name: str | None
    event_count: int
    """The number that were labelled in this state and have a box to learn from."""
    correct_count: int
    incorrect_count: int
    unclassified_count: int

    @property
    def validated_count(self) -> int:
        """The number of events that were held out and classified."""
        return self.correct_count + self.incorrect_count + self.unclassified_count

    @property
    def needs_more_examples(self) -> bool:
        """Whether too few events were validated, or too few of them were correct."""
        return (
            self.validated_count < _MIN_VALIDATED_EVENTS
            or self.correct_count < _MIN_ACCURACY * self.validated_count
        )


class LabelSuggestion(NamedTuple):
    """The most typical image of a cluster of unclassified animals."""

    file: str
    camera: str
    box_count: int
    """The number of unclassified boxes in the cluster."""


@dataclass(frozen=True)
class SpeciesReport:
    """What `camtrap teach` and `camtrap species` show after a change."""

    metrics: list[SpeciesMetrics]
    mappings: dict[str, str]
    """The category of each name that is not a species."""
    propagated_frame_count: int | None
    """How many other frames the action's blank labels changed, or None if it has none."""
    suggestions: list[LabelSuggestion]


def build_species_report(
    config: Config,
    progress: Progress,
    *,
    action: int | None = None,
    include_suggestions: bool = False,
) -> SpeciesReport:
    """Apply any new labels to the classifier and its predictions, and report the result.

    Args:
        config: Selects the state.
        progress: Receives the progress of the finalization.
        action: An import whose blank propagation is reported.
        include_suggestions: Whether to cluster the unclassified animals, which is slow.
    """
    ensure_finalized(config, progress)
    metrics = get_species_metrics(config)
    with open_for_reading(config.state) as connection:
        assert connection
        propagation = get_propagation(connection, action) if action else None
        suggestions = []
        if include_suggestions:
            suggestions = _suggest_media_to_label(connection, config.min_confidence)
        return SpeciesReport(
            metrics=metrics,
            mappings=read_mappings(connection),
            propagated_frame_count=propagation.frame_count if propagation else None,
            suggestions=suggestions,
        )


def get_species_metrics(config: Config) -> list[SpeciesMetrics]:
    """Return the metrics of each species, as of the last fit."""
    with open_for_reading(config.state) as connection:
        if not connection:
            raise CamtrapError(f"no picture has been read into {config.state}: `camtrap run` first")
        outcomes_by_species = read_species_outcomes(connection)
        scientific_names = read_species_table(connection)
    metrics = []
    for species, scientific_name in scientific_names.items():
        outcomes = outcomes_by_species.get(species, SpeciesOutcomes())
        metrics.append(
            SpeciesMetrics(
                species=species,
                scientific_name=scientific_name,
                event_count=outcomes.event_count,
                correct_count=outcomes.correct_count,
                incorrect_count=outcomes.incorrect_count,
                unclassified_count=outcomes.unclassified_count,
            )
        )
    return metrics


def format_mappings(mappings: Mapping[str, str]) -> list[str]:
    """Return one line for each category that names are mapped to."""
    names_by_category = defaultdict(list)
    for name, category in sorted(mappings.items()):
        names_by_category["unknown" if category == "animal" else category].append(name)
    return [
        f"Mapped to {category}: {', '.join(names)}."
        for category, names in names_by_category.items()
    ]


def _suggest_media_to_label(connection: Connection, min_confidence: float) -> list[LabelSuggestion]:
    """Return a suggestion for each of the largest clusters."""
    if not (training_set := TrainingSet.from_database(connection)):
        return []
    visits_by_camera = [
        load_camera_visits(connection, camera, training_set.projection, min_confidence)
        for camera in get_camera_revisions(connection)
    ]
    suggestions = []
    for cluster in cluster_unclassified_visits(visits_by_camera)[:_MAX_SUGGESTIONS]:
        box_count = sum(len(visit.unclassified_refs) for visit in cluster)
        query = MediaQuery(media_ids=[cluster[0].representative.media_id])
        for result in read_media_results(connection, 1, query):
            suggestions.append(LabelSuggestion(result.file, result.camera, box_count))
    return suggestions

"""Measures species classification from a few labeled events, as the default export shows it."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from dataclasses import replace
from itertools import chain
from pathlib import Path
from random import Random
from statistics import fmean

from camtrap.classifiers.prototype.attention import apply_attention
from camtrap.classifiers.prototype.inference import predict_species
from camtrap.config import Config
from camtrap.db.connection import Connection, open_for_reading
from camtrap.db.invalidation import get_camera_revisions
from camtrap.db.labels import add_labels, begin_action, undo_action
from camtrap.db.results import read_file_results
from camtrap.domain.boxes import Box
from camtrap.domain.detections import Detection
from camtrap.domain.labels import Label
from camtrap.domain.options import Context
from camtrap.domain.sequences import EVENT_GAP_SECONDS
from camtrap.errors import CamtrapError
from camtrap.evaluation.coco import match_detections
from camtrap.evaluation.detection import ingest_dataset
from camtrap.evaluation.metrics import ImageResult, group_frames
from camtrap.pipeline.classifier_training import load_species_head
from camtrap.pipeline.embeddings import load_embeddings
from camtrap.pipeline.factory import Pipeline
from camtrap.training.datasets import Dataset, HoldOut, LabeledImage
from camtrap.utils.progress import Progress

_SPECIES_COUNT, _DRAW_COUNT = 7, 10

type _Event = list[LabeledImage]
type _EventsBySpecies = dict[str, list[_Event]]


class _FewShotClassifier:
    """Labels a support set in the pipeline's database, reads the predictions, and undoes it."""

    def __init__(self, pipeline: Pipeline, images: dict[str, LabeledImage]) -> None:
        self._pipeline = pipeline
        self.threshold = pipeline.config.min_confidence
        with open_for_reading(pipeline.config.state) as connection:
            assert connection
            stored = read_file_results(connection, 1, every_copy=True)
            self._media_ids = {images[result.file].path: result.media_id for result in stored}

    def predict_species(self, support_set: Iterable[LabeledImage]) -> dict[Path, set[str]]:
        """Return the species of every image in the default export."""
        with self._apply_labels(support_set) as connection:
            species = {
                result.media_id: {box.species for box in result.detections if box.species}
                for result in read_file_results(connection, self.threshold)
            }
        return {path: species[media_id] for path, media_id in self._media_ids.items()}

    def predict_top_species(
        self, support_set: Iterable[LabeledImage]
    ) -> dict[Path, list[Detection]]:
        """Return every image's animal boxes with their most likely species, without abstaining."""
        detections = defaultdict[str, list[Detection]](list)
        with self._apply_labels(support_set) as connection:
            for media_id, detection in self._classify_boxes(connection):
                detections[media_id].append(detection)
        return {path: detections[media_id] for path, media_id in self._media_ids.items()}

    def _classify_boxes(self, connection: Connection) -> Iterator[tuple[str, Detection]]:
        head, context = load_species_head(connection), self._pipeline.scorer.context
        for camera in get_camera_revisions(connection):
            if not (head and (stored := load_embeddings(connection, camera))):
                continue
            animals = stored[stored.is_animal]
            for indices, attended in apply_attention(animals.batch, head.projection, context):
                batch = animals[indices]
                predictions = predict_species(batch.batch, attended, head)
                scores = (
                    predictions.confidence * (0.5 + predictions.species_confidence / 2)
                ).tolist()
                for index, (left, top, right, bottom) in enumerate(batch.batch.boxes.tolist()):
                    box = Box(left, top, right - left, bottom - top)
                    confidence = float(predictions.confidence[index])
                    species = predictions.top_species[index]
                    detection = Detection("animal", scores[index], confidence, box, species)
                    yield batch.media_ids[index], detection

    @contextmanager
    def _apply_labels(self, support_set: Iterable[LabeledImage]) -> Iterator[Connection]:
        writer = self._pipeline.writer
        action = writer.run_with_connection(begin_action, "few-shot evaluation")
        new_labels = {
            self._media_ids[image.path]: list(map(Label, image.species)) for image in support_set
        }
        writer.run_with_connection(add_labels, action, new_labels)
        self._pipeline.finalizer.finalize_cameras(Progress())
        with open_for_reading(self._pipeline.config.state) as connection:
            assert connection
            yield connection
        writer.run_with_connection(undo_action, action)


def evaluate_few_shot(
    dataset: Dataset,
    selection: HoldOut,
    shot_count: int,
    config: Config,
    progress: Progress,
    *,
    work_directory: Path | None = None,
) -> dict[str, dict[str, float]]:
    """Return every metric in percent, without and with memory, as the mean of ten draws."""
    events = _group_events(selection.select_from(dataset))
    events = {species: group for species, group in events.items() if len(group) > shot_count}
    if not events:
        raise CamtrapError(f"no species of {dataset.name} has more than {shot_count} events")
    rows = defaultdict[str, dict[str, float]](dict)
    with ingest_dataset(dataset, selection, config, progress, work_directory) as (pipeline, images):
        classifier = _FewShotClassifier(pipeline, images)
        for context in (Context.NONE, Context.FULL):
            pipeline.use_context(context)
            pipeline.finalizer.finalize_cameras(progress)
            seeds = progress.track_items(range(_DRAW_COUNT), "Draws", _DRAW_COUNT)
            draws = [_evaluate_draw(classifier, events, shot_count, Random(seed)) for seed in seeds]
            for name in draws[0]:
                rows[name][context] = 100 * fmean(draw[name] for draw in draws)
    return rows


def _group_events(images: list[LabeledImage]) -> _EventsBySpecies:
    """Return the events of the commonest species, from the images that show only one."""
    images = [image for image in images if len(image.species) == 1]
    events = {}
    for species, _ in Counter(min(image.species) for image in images).most_common(_SPECIES_COUNT):
        frames = [ImageResult(image, []) for image in images if species in image.species]
        groups = group_frames(frames, EVENT_GAP_SECONDS)
        events[species] = [[frame.image for frame in group] for group in groups]
    return events


def _evaluate_draw(
    classifier: _FewShotClassifier, events: _EventsBySpecies, shot_count: int, random: Random
) -> dict[str, float]:
    events = {species: random.sample(group, len(group)) for species, group in events.items()}
    support = {species: list(chain(*group[:shot_count])) for species, group in events.items()}
    queries = {species: list(chain(*group[shot_count:])) for species, group in events.items()}
    pairs = [(species, image.path) for species, images in queries.items() for image in images]
    predicted = classifier.predict_species(chain(*support.values()))
    metrics = {
        "named right": fmean(predicted[path] == {species} for species, path in pairs),
        "named wrong": fmean(bool(predicted[path] - {species}) for species, path in pairs),
    }
    for species, images in queries.items():
        is_correct = [predicted[image.path] == {species} for image in images]
        metrics[f"{species}: named right"] = fmean(is_correct)
    detections = classifier.predict_top_species(chain(*support.values()))
    metrics["right if it may not abstain"] = fmean(
        species == _get_top_prediction(detections[path], classifier.threshold)
        for species, path in pairs
    )
    if len(events) > 1:
        metrics |= _evaluate_unseen_species(classifier, events, support)
    return metrics | _evaluate_camera_transfer(classifier, events, shot_count)


def _evaluate_unseen_species(
    classifier: _FewShotClassifier,
    events: _EventsBySpecies,
    support: dict[str, list[LabeledImage]],
) -> dict[str, float]:
    """Omit one species at a time from `support`, and measure how often it stays unclassified."""
    abstentions = {}
    for species, group in events.items():
        other_images = (images for name, images in support.items() if name != species)
        predicted = classifier.predict_species(chain(*other_images))
        abstentions[species] = [not predicted[image.path] for image in chain(*group)]
    return {
        "left out: frames unnamed": fmean(chain(*abstentions.values())),
        "left out: mean of species": fmean(map(fmean, abstentions.values())),
        **{f"{name} left out: unnamed": fmean(values) for name, values in abstentions.items()},
    }


def _evaluate_camera_transfer(
    classifier: _FewShotClassifier, events: _EventsBySpecies, shot_count: int
) -> dict[str, float]:
    """Label one camera at a time, and measure the mean AP50 of the species on the others."""
    images = [image for group in events.values() for image in chain(*group)]
    cameras = sorted({image.camera for image in images if image.camera and len(image.target.boxes)})
    if len(cameras) < 2:
        return {}
    metrics = {}
    for camera in cameras:
        support_events = []
        for group in events.values():
            support_events += [event for event in group if event[0].camera == camera][:shot_count]
        detections = classifier.predict_top_species(chain(*support_events))
        queries = [
            ImageResult(image, detections[image.path]) for image in images if image.camera != camera
        ]
        all_species = {species for query in queries for species in query.image.species}
        metrics[f"species AP50, taught by {camera}"] = fmean(
            _compute_species_precision(queries, species) for species in all_species
        )
    return metrics


def _compute_species_precision(queries: list[ImageResult], species: str) -> float:
    """Return the AP50 of `species`, over images that show one species only."""
    filtered = []
    for image, detections in queries:
        target = image.target if species in image.species else image.target.remove_boxes()
        matching = [detection for detection in detections if detection.species == species]
        filtered.append(ImageResult(replace(image, target=target), matching))
    matches = match_detections(filtered, "animal")
    return matches.average_precision if matches else 0


def _get_top_prediction(detections: list[Detection], threshold: float) -> str | None:
    best = max(detections, key=lambda detection: detection.single_frame_confidence, default=None)
    return best.species if best and best.single_frame_confidence >= threshold else None

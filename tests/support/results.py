"""Builds states with exactly the detections that a test needs, without running the model."""

from datetime import timedelta
from hashlib import md5

from sqlalchemy import select

from camtrap.db.classifications import store_classifications
from camtrap.db.connection import open_for_writing
from camtrap.db.detections import resolve_detections
from camtrap.db.files import record_files
from camtrap.db.invalidation import invalidate_days, list_provisional_days, mark_day_final
from camtrap.db.media import NewMedia, build_metadata_columns, store_media
from camtrap.db.media_metadata import resolve_metadata
from camtrap.db.predictions import FEW_SHOT_CLASSIFIER, Prediction, store_predictions
from camtrap.db.proposals import FrameProposals, ProposalKey, store_proposals
from camtrap.db.schema import proposals
from camtrap.db.settings import ScoringSettings, write_scoring_settings
from camtrap.db.sources import save_source
from camtrap.db.species import SpeciesNameResolver
from camtrap.domain.boxes import Box
from camtrap.domain.detections import CATEGORIES, Detection
from camtrap.domain.media import CaptureTime, DiscoveredFile, Media, Source, Tags
from camtrap.utils.time import datetime_to_seconds
from memory_store import get_day_number
from tests.support.images import START

SPECIES_CONFIDENCE = 0.8


def make_detection(name, box=(0.1, 0.5, 0.2, 0.2), confidence=0.9):
    """Return a detection of the category or species `name`."""
    if name in CATEGORIES:
        return Detection(name, confidence, confidence, Box(*box))
    return Detection("animal", confidence, confidence, Box(*box), name, SPECIES_CONFIDENCE)


def store_results(project, *images):
    """Store finalized results.

    Each of `images` is a path, a time (minutes after START, a datetime or None), and then any
    number of names or detections.
    """
    project.state.mkdir(exist_ok=True)
    with open_for_writing(project.state) as connection:
        save_source(connection, Source(project.source_directory))
        write_scoring_settings(connection, ScoringSettings(first_stage_version="made up"))
        for path, time, *contents in images:
            if isinstance(time, int | float):
                time = START + timedelta(minutes=time)
            media_id = _store_image(connection, project.source_directory, path, time)
            detections = [
                make_detection(content, (0.1 + 0.3 * index, 0.5, 0.2, 0.2))
                if isinstance(content, str)
                else content
                for index, content in enumerate(contents)
            ]
            store_model_output(connection, media_id, detections)
        for camera, day, revision in list_provisional_days(connection):
            mark_day_final(connection, camera, day, revision)
        connection.commit()


def store_model_output(connection, media_id, detections, frame=0):
    """Store `detections` as the proposals and predictions of one frame, and resolve them."""
    ranked = [detection._replace(rank=rank) for rank, detection in enumerate(detections)]
    predictions = []
    for detection in ranked:
        SpeciesNameResolver(connection)(detection.name)
        key = ProposalKey(media_id, frame, detection.rank)
        predictions.append(Prediction(key, detection.species, detection.species_confidence))
    store_proposals(connection, [FrameProposals(media_id, frame, ranked)])
    store_predictions(connection, predictions, classifier=FEW_SHOT_CLASSIFIER)
    resolve_detections(connection, [media_id])


def set_predicted_species(project, species, rank):
    """Reclassify proposal `rank` of every frame, as the daemon does in the background."""
    with open_for_writing(project.state) as connection:
        rows = connection.execute(select(*proposals.primary_key).filter_by(rank=rank))
        predictions = [Prediction(ProposalKey(*row), species, SPECIES_CONFIDENCE) for row in rows]
        store_classifications(connection, predictions, FEW_SHOT_CLASSIFIER)
        connection.commit()


def select_columns(rows, *names):
    """Return the values of the columns `names`, as one tuple for each row."""
    return [tuple(row[name] for name in names) for row in rows]


def _store_image(connection, source_directory, path, time):
    tags = Tags(time and CaptureTime(time, "exif_original"))
    media = Media(md5(path.encode()).hexdigest(), width=640, height=480, orientation=1, tags=tags)
    camera = path.rpartition("/")[0]
    day = get_day_number(datetime_to_seconds(time))
    record_files(connection, [(DiscoveredFile(source_directory, path, camera, "1:1:1"), media)])
    [metadata] = resolve_metadata(connection, [media.id])
    columns = build_metadata_columns(metadata, day) | {"is_grayscale": False, "first_stage": ""}
    store_media(connection, [NewMedia(media, {0: None}, columns)], alert_pending=False)
    invalidate_days(connection, camera, [day], before=0, after=0)
    return media.id

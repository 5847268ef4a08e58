"""Detections as a function of proposals, predictions and labels."""

import getpass

import numpy as np
import pytest
from sqlalchemy import delete, select, update

from camtrap.db import schema
from camtrap.db.classifications import store_classifications
from camtrap.db.connection import migrate_state, open_for_writing
from camtrap.db.detections import resolve_detections
from camtrap.db.labels import add_labels, begin_action, undo_action
from camtrap.db.predictions import FEW_SHOT_CLASSIFIER, Prediction
from camtrap.db.proposals import FrameProposals, ProposalKey, store_proposals
from camtrap.db.reviewers import WEB_REVIEWER
from camtrap.domain.boxes import Box
from camtrap.domain.imported_boxes import ImportedBox
from camtrap.domain.labels import Label
from tests.support.results import make_detection, store_results
from tests.support.states import downgrade_state

MODEL_TABLES = (schema.proposals, schema.predictions)
DERIVED_TABLES = (schema.label_matches, schema.detections)
LEFT_BOX = Box(0.1, 0.5, 0.2, 0.2)


@pytest.fixture
def connection(empty_project):
    """A connection to a state with one image, which shows an elk and a fox."""
    store_results(empty_project, ("north/1.JPG", 0, "elk", "fox"))
    with open_for_writing(empty_project.state) as connection:
        yield connection


@pytest.fixture
def media_id(connection):
    return connection.scalar(select(schema.media.c.id))


def read_tables(connection, tables):
    return [connection.execute(select(table)).all() for table in tables]


def read_detections(connection, *column_names):
    return connection.execute(select(*schema.detections.c[column_names])).all()


def test_labels_leave_the_model_output_unchanged_and_can_be_undone(connection, media_id):
    expected_output = read_tables(connection, MODEL_TABLES)
    expected_derived = read_tables(connection, DERIVED_TABLES)
    action = begin_action(connection, "a box")
    add_labels(connection, action, {media_id: [Label("lynx", box=LEFT_BOX)]})
    assert read_detections(connection, "species", "label_scope") == [("fox", None), ("lynx", "box")]
    assert read_tables(connection, MODEL_TABLES) == expected_output
    undo_action(connection, action)
    assert read_tables(connection, DERIVED_TABLES) == expected_derived


def test_predictions_assign_the_boxes_of_an_image_with_two_species(connection, media_id):
    add_labels(connection, begin_action(connection, ""), {media_id: [Label("elk"), Label("fox")]})
    assert read_detections(connection, "species", "x") == [("elk", 0.1), ("fox", 0.4)]
    swapped = [
        Prediction(ProposalKey(media_id, 0, 0), "fox", 0.7),
        Prediction(ProposalKey(media_id, 0, 1), "elk", 0.7),
    ]
    store_classifications(connection, swapped, FEW_SHOT_CLASSIFIER)
    assert read_detections(connection, "species", "x") == [("elk", 0.4), ("fox", 0.1)]
    assert connection.scalars(select(schema.label_matches.c.name)).all() == [None, None]


def test_a_prediction_for_a_removed_proposal_is_ignored(connection, media_id):
    expected = read_tables(connection, MODEL_TABLES + DERIVED_TABLES)
    keys = ProposalKey(media_id, 0, 7), ProposalKey("removed", 0, 0)
    predictions = [Prediction(key, "lynx", 0.7) for key in keys]
    store_classifications(connection, predictions, FEW_SHOT_CLASSIFIER)
    assert read_tables(connection, MODEL_TABLES + DERIVED_TABLES) == expected


def test_a_proposal_records_whether_its_box_was_imported(connection, media_id):
    imported_boxes = [ImportedBox(0, "animal", 0.9, *LEFT_BOX)]
    connection.execute(update(schema.media).values(imported_boxes=imported_boxes))
    detections = [make_detection("animal")._replace(rank=rank) for rank in range(2)]
    corners = np.float32([[0.1, 0.5, 0.31, 0.7], [0.1, 0.5, 0.3, 0.7]])
    store_proposals(connection, [FrameProposals(media_id, 0, detections, stage_one_boxes=corners)])
    assert connection.scalars(select(schema.proposals.c.source)).all() == ["camtrap", "imported"]


def test_each_action_records_its_reviewer(connection, monkeypatch):
    monkeypatch.setattr(getpass, "getuser", lambda: "ada")
    for reviewer in (None, WEB_REVIEWER, None):
        begin_action(connection, "", reviewer=reviewer)
    query = select(schema.reviewers.c.name).join(schema.actions).order_by(schema.actions.c.id)
    assert connection.scalars(query).all() == ["ada", WEB_REVIEWER, "ada"]


def test_the_migration_writes_the_rows_that_resolution_derives(empty_project):
    labels_by_image = [
        [],
        [Label("blank")],
        [Label("lynx", count=3)],
        [Label("lynx", box=LEFT_BOX), Label("lynx")],
        [Label("elk"), Label("wolf")],
        [Label("wolf", source="speciesnet", confidence=0.6)],
    ]
    paths = [f"north/{index}.JPG" for index in range(len(labels_by_image))]
    store_results(empty_project, *((path, 0, "elk", "fox", "person") for path in paths))
    with open_for_writing(empty_project.state) as connection:
        media_ids = connection.scalars(select(schema.media.c.id)).all()
        labels_by_media = dict(zip(media_ids, labels_by_image, strict=True))
        add_labels(connection, begin_action(connection, ""), labels_by_media)
        adjustments = [
            Prediction(ProposalKey(media_id, 0, 1), None, None, 0.01) for media_id in media_ids
        ]
        store_classifications(connection, adjustments, FEW_SHOT_CLASSIFIER)
        expected = read_tables(connection, MODEL_TABLES + DERIVED_TABLES)
        connection.commit()

    downgrade_state(empty_project.state)
    migrate_state(empty_project.state)

    with open_for_writing(empty_project.state) as connection:
        assert read_tables(connection, MODEL_TABLES + DERIVED_TABLES) == expected
        connection.execute(delete(schema.detections))
        resolve_detections(connection, media_ids)
        assert read_tables(connection, MODEL_TABLES + DERIVED_TABLES) == expected

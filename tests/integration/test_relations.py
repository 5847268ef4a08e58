"""Relations through the command line, a text encoder and alerts."""

import threading

import pytest

from camtrap.analysis.relations.classifier import Pair, PairClassifier
from camtrap.db.connection import open_for_writing
from camtrap.db.labels import begin_action
from camtrap.db.relation_labels import RelationLabel, add_relation_label
from camtrap.db.zones import read_zones
from camtrap.domain.boxes import Box
from tests.support.commands import run_camtrap
from tests.support.images import CAT_BOX, make_scene, save_image
from tests.support.results import make_detection, store_results
from tests.support.surveys import (
    ZONE_SETTINGS,
)

BOX_IN_ZONE = Box(0.1, 0.4, 0.2, 0.3)
BOX_BESIDE_ZONE = Box(0.7, 0.4, 0.2, 0.3)


def test_search_lists_the_images_that_show_a_relation(empty_project):
    boxes = [BOX_BESIDE_ZONE, BOX_IN_ZONE, BOX_IN_ZONE, BOX_BESIDE_ZONE, (0.1, 0.2, 0.2, 0.3)]
    store_results(
        empty_project,
        *((f"a/{n}.JPG", n / 6, make_detection("deer", box)) for n, box in enumerate(boxes)),
    )
    store_results(empty_project, ("a/9.JPG", 15, "fox"), ("b/1.JPG", 0, "fox", "deer"))
    empty_project.settings = empty_project.write_file("camtrap.toml", ZONE_SETTINGS)
    empty_project.export_table("zones")  # Stores the zones, so that the search needs no settings.
    output = run_camtrap("search", "Deer", "in", "salt-lick", "--state", empty_project.state).stdout
    assert [f"a/{n}.JPG" in output for n in (0, 1, 2, 9)] == [False, True, True, False]


def test_the_meaning_of_a_name_carries_over_to_one_that_was_never_labelled():
    boxes = (BOX_IN_ZONE, BOX_IN_ZONE)
    predicates = {
        "horse": "riding",
        "pony": "riding",
        "hat": "wearing",
        "shirt": "wearing",
        "pond": "in",
    }
    pairs = [Pair(("person", name), boxes) for name in predicates]
    classifier = PairClassifier(
        pairs, list(predicates.values()), "sentence-transformers/all-MiniLM-L6-v2"
    )
    donkey, jacket = classifier([Pair(("person", name), boxes) for name in ("donkey", "jacket")])
    assert (donkey[0][0], jacket[0][0]) == ("riding", "wearing")
    assert sum(probability for _, probability in donkey) == pytest.approx(1)


def test_a_relation_raises_an_alert(project, monkeypatch):
    monkeypatch.setattr("camtrap.daemon.webhook.WebhookSender.deliver_alerts", lambda _: False)
    project.settings = project.write_file(
        "camtrap.toml",
        f'{ZONE_SETTINGS}[alerts]\nwebhook = "http://127.0.0.1:1/"\non = ["animal in salt-lick"]',
    )
    save_image(make_scene(0, (0.55, *CAT_BOX[1:])), project.source_directory / "a/0.JPG")
    project.run()
    assert project.get_status().alerts_waiting == 0
    save_image(make_scene(1, CAT_BOX), project.source_directory / "a/1.JPG", 60)
    project.run()
    assert project.get_status().alerts_waiting == 1


def test_an_alert_fits_its_classifier_outside_the_write_transaction(project, monkeypatch):
    save_image(make_scene(0, CAT_BOX), project.source_directory / "a/0.JPG")
    project.settings = project.write_file("camtrap.toml", ZONE_SETTINGS)
    project.run()
    [row] = project.export_detections()
    box = Box(*(float(row[column]) for column in ("x", "y", "width", "height")))
    with open_for_writing(project.state) as connection:
        [zone] = read_zones(connection)["a"]
        pair = RelationLabel(0, box, "sniffing", Box(0, 0, 1, 1), zone)
        add_relation_label(connection, begin_action(connection, ""), row["media_id"], pair)
        connection.commit()
    fitting_threads, initialize = [], PairClassifier.__init__

    def record_thread(*arguments):
        fitting_threads.append(threading.current_thread().name)
        initialize(*arguments)

    monkeypatch.setattr(PairClassifier, "__init__", record_thread)
    project.settings = project.write_file(
        "camtrap.toml",
        f'{ZONE_SETTINGS}[alerts]\nwebhook = "http://unused.invalid/"\non = ["sniffing"]',
    )
    monkeypatch.setattr("camtrap.daemon.webhook.WebhookSender.deliver_alerts", lambda _: False)
    save_image(make_scene(3, CAT_BOX), project.source_directory / "a/1.JPG", 60)
    project.run()
    assert project.get_status().alerts_waiting == 1
    assert fitting_threads
    assert not any(name.startswith("writer") for name in fitting_threads)

"""The writing routes: a correction is stored as sent, or refused with 409."""

import pytest

from tests.support.browser import call_api, serve_project
from tests.support.commands import wait_until
from tests.support.results import select_columns, set_predicted_species, store_results

RIGHT_BOX = [0.4, 0.5, 0.2, 0.2]
TRIANGLE, OTHER_TRIANGLE = [[0, 0], [0.5, 0], [0, 0.5]], [[1, 1], [0.5, 1], [1, 0.5]]


@pytest.fixture
def url(empty_project):
    with serve_project(empty_project) as server_url:
        yield server_url


def get_event(url, name):
    def list_events():
        return call_api(url, "events")[1]

    wait_until(lambda: list_events()["ready"] and list_events()["events"])
    return next(event for event in list_events()["events"] if event["name"] == name)


def post_label(url, event, name, **fields):
    target = {key: event[key] for key in ("pictures", "boxes", "revisions")}
    return call_api(url, "labels", target | {"was": event["name"], "name": name} | fields)


def get_labels(empty_project):
    return sorted(
        select_columns(empty_project.export_detections(), "category", "species", "labelled_by")
    )


def test_correction_is_stored_after_the_model_renamed_the_boxes(empty_project, url):
    store_results(empty_project, ("a/1.JPG", 0, "animal", "animal", "person"))
    event = get_event(url, "animal")
    set_predicted_species(empty_project, "deer", rank=0)
    set_predicted_species(empty_project, "fox", rank=1)

    assert post_label(url, event, "elk", boxes=[])[0] == 409
    assert post_label(url, event, "elk")[0] == 200
    assert get_labels(empty_project) == [("animal", "elk", "person")] * 2 + [
        ("person", "", "model")
    ]


def test_correction_without_boxes_is_stored_if_it_is_unambiguous(empty_project, url):
    store_results(empty_project, ("a/1.JPG", 0, "deer"))
    body = {"pictures": [empty_project.export_detections()[0]["media_id"]], "was": "animal"}

    assert call_api(url, "labels", body | {"name": "elk"})[0] == 200
    assert call_api(url, "labels", body | {"name": "fox"})[0] == 409
    assert get_labels(empty_project) == [("animal", "elk", "person")]


@pytest.mark.parametrize("first_name", ["deer", "blank"])
def test_second_reviewer_gets_a_conflict(empty_project, url, first_name):
    store_results(empty_project, ("a/1.JPG", 0, "deer"))
    event = get_event(url, "deer")
    _, stored = post_label(url, event, first_name)
    expected = get_labels(empty_project)

    status, body = post_label(url, event, "fox")
    assert (status, body["detail"]) == (409, f"someone has since labelled a/1.JPG as {first_name}")
    assert call_api(url, "boxes", {"boxes": event["boxes"], "name": "fox"})[0] == 409
    assert get_labels(empty_project) == expected
    assert call_api(url, "names")[1]["species"] == ["deer"]

    assert post_label(url, event, "fox", revisions=stored["revisions"])[0] == 200
    assert get_labels(empty_project) == [("animal", "fox", "person")]
    assert call_api(url, f"actions/{stored['action']}", method="DELETE")[0] == 409


@pytest.mark.parametrize(
    ("name", "expected"), [("elk", [("animal", "elk", "person")]), ("blank", [])]
)
def test_correction_replaces_an_image_label_beside_a_person(empty_project, url, name, expected):
    store_results(empty_project, ("a/1.JPG", 0, "animal", "person"))
    empty_project.import_labels("file,species\n1.JPG,deer")

    assert post_label(url, get_event(url, "deer"), name)[0] == 200
    rows = get_labels(empty_project)
    assert (rows[:-1], rows[-1][0]) == (expected, "person")


def test_repeated_correction_adds_no_action_to_undo(empty_project, url):
    store_results(empty_project, ("a/1.JPG", 0, "deer"))
    body = {"boxes": get_event(url, "deer")["boxes"], "name": "elk"}
    first, second = (call_api(url, "boxes", body)[1]["action"] for _ in range(2))

    assert second is None
    assert call_api(url, f"actions/{first}", method="DELETE")[0] == 204
    assert get_labels(empty_project) == [("animal", "deer", "model")]


def test_pairs_and_zones_are_not_overwritten_unseen(empty_project, url):
    store_results(empty_project, ("a/1.JPG", 0, "dog", "person"))
    pair = {"subject": get_event(url, "dog")["boxes"][0], "object": RIGHT_BOX}
    _, stored = call_api(url, "pairs", pair | {"predicate": "following"})
    pair["predicate"] = "chasing"
    assert call_api(url, "pairs", pair)[0] == 409
    assert call_api(url, "pairs", pair | {"pair_revision": stored["action"]})[0] == 200

    def put_zone(corners, previous_corners=None):
        body = {"camera": "a", "name": "pond", "corners": corners}
        return call_api(url, "zones", body | {"previous_corners": previous_corners}, "PUT")[0]

    assert [put_zone(TRIANGLE), put_zone(OTHER_TRIANGLE), put_zone(None)] == [204, 409, 409]
    assert [put_zone(OTHER_TRIANGLE, TRIANGLE), put_zone(None, OTHER_TRIANGLE)] == [204, 204]

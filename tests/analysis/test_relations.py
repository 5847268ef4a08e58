"""Geometric and learned relations, dwell times and co-occurrence."""

from collections import Counter

import pytest
from hypothesis import given
from hypothesis import strategies as st

from camtrap.analysis.relations.geometry import build_nodes, find_geometric_relations
from camtrap.db.connection import open_for_writing
from camtrap.db.labels import begin_action
from camtrap.db.relation_labels import RelationLabel, add_relation_label
from camtrap.domain.boxes import Box
from camtrap.errors import CamtrapError
from tests.support.results import make_detection, select_columns, store_results
from tests.support.surveys import ZONE_SETTINGS

BOX_IN_ZONE = Box(0.1, 0.4, 0.2, 0.3)
BOX_BESIDE_ZONE = Box(0.7, 0.4, 0.2, 0.3)


def list_relations(*detections):
    return {
        (relation.subject.name, relation.predicate, relation.object.name)
        for relation in find_geometric_relations(build_nodes(detections), [], {})
    }


def test_neighbors_stand_close_on_the_same_ground():
    person = make_detection("person", (0.3, 0.2, 0.1, 0.6))
    assert list_relations(person, make_detection("dog", (0.42, 0.65, 0.15, 0.15))) == {
        ("dog", "next to", "person"),
        ("person", "next to", "dog"),
    }
    assert not list_relations(person, make_detection("dog", (0.8, 0.65, 0.15, 0.15)))
    assert not list_relations(person, make_detection("bird", (0.42, 0.1, 0.05, 0.05)))
    assert list_relations(person, make_detection("cow", (0.35, 0.3, 0.2, 0.2))) == {
        ("person", "in front of", "cow"),
        ("cow", "behind", "person"),
    }
    assert not list_relations(
        make_detection("cow", BOX_IN_ZONE), make_detection("animal", (0.1, 0.5, 0.1, 0.2))
    )


@given(st.lists(st.tuples(st.floats(0, 0.9), st.floats(0, 0.9)), min_size=50, max_size=50))
def test_a_herd_of_fifty_has_at_most_two_neighbors_per_animal(positions):
    herd = build_nodes(
        [make_detection(f"cow {n}", (*position, 0.1, 0.1)) for n, position in enumerate(positions)]
    )
    relations = find_geometric_relations(herd, [], {})
    neighbor_counts = Counter(relation.subject for relation in relations)
    assert max(neighbor_counts.values(), default=0) <= 2


def test_an_animal_is_in_the_zone_where_its_feet_are(empty_project):
    boxes = [BOX_BESIDE_ZONE, BOX_IN_ZONE, BOX_IN_ZONE, BOX_BESIDE_ZONE, (0.1, 0.2, 0.2, 0.3)]
    store_results(
        empty_project,
        *((f"a/{n}.JPG", n / 6, make_detection("deer", box)) for n, box in enumerate(boxes)),
    )
    store_results(empty_project, ("a/9.JPG", 15, "fox"), ("b/1.JPG", 0, "fox", "deer"))
    empty_project.settings = empty_project.write_file("camtrap.toml", ZONE_SETTINGS)
    assert select_columns(
        empty_project.export_table("relations", camera=["a"], species=["deer"]),
        "file",
        "predicate",
        "object",
    ) == [
        ("a/1.JPG", "in", "salt lick"),
        ("a/1.JPG", "entering", "salt lick"),
        ("a/2.JPG", "in", "salt lick"),
        ("a/3.JPG", "leaving", "salt lick"),
    ]
    assert select_columns(
        empty_project.export_table("zones"), "species", "frames", "stays", "seconds"
    ) == [
        ("deer", "2", "1", "10.0"),
        ("fox", "1", "1", "0.0"),
    ]
    assert [list(row.values()) for row in empty_project.export_table("together")] == [
        ["deer", "fox", "1", "2", "2"]
    ]
    with pytest.raises(CamtrapError, match="salt lick"):
        empty_project.export_table("relations", relation="deer in pond")


def test_a_relation_filter_matches_names_categories_and_open_ends(empty_project):
    store_results(
        empty_project,
        ("a/1.JPG", 0, make_detection("animal", BOX_BESIDE_ZONE)),
        ("a/2.JPG", 0.1, make_detection("deer", BOX_IN_ZONE)),
    )
    beside = (
        make_detection("deer", (0.3, 0.5, 0.1, 0.2)),
        make_detection("person", (0.42, 0.5, 0.1, 0.2)),
    )
    store_results(empty_project, ("b/1.JPG", 0, *beside), ("b/2.JPG", 60, beside[0]))
    empty_project.settings = empty_project.write_file("camtrap.toml", ZONE_SETTINGS)
    for relation, file in {
        "deer entering salt lick": "a/2.JPG",
        "animal in salt lick": "a/2.JPG",
        "person next to deer": "b/1.JPG",
        "next to person": "b/1.JPG",
    }.items():
        assert [
            row["file"] for row in empty_project.export_table("relations", relation=relation)
        ] == [file]


def test_a_few_labelled_pairs_train_a_predicate(empty_project):
    def make_pair(x, *, riding):
        horse = make_detection("horse", (x, 0.5, 0.3, 0.3))
        person_box = (x + 0.1, 0.3, 0.08, 0.35) if riding else (x - 0.09, 0.45, 0.08, 0.35)
        return make_detection("person", person_box), horse

    frames = [(f"a/{n}.JPG", n * 60, *make_pair(0.1 + n / 20, riding=n % 2)) for n in range(8)]
    store_results(empty_project, *frames)
    ids = {row["file"]: row["media_id"] for row in empty_project.export_detections()}
    with open_for_writing(empty_project.state) as connection:
        action = begin_action(connection, "")
        for number, (path, _, person, horse) in enumerate(frames[:4]):
            predicate = "riding" if number % 2 else "leading"
            add_relation_label(
                connection,
                action,
                ids[path],
                RelationLabel(0, person.box, predicate, horse.box, None),
            )
        connection.commit()
    learned = [
        row
        for row in empty_project.export_table("relations")
        if row["predicate"] in ("riding", "leading")
    ]
    assert (
        select_columns(learned, "subject", "predicate")
        == [("person", "leading"), ("person", "riding")] * 4
    )

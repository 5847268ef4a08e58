"""The species table: mappings, renames and scientific names."""

import pytest

from camtrap.errors import CamtrapError
from camtrap.services.species import edit_species
from tests.support.results import select_columns, store_results


@pytest.fixture
def survey(empty_project):
    store_results(empty_project, ("a/1.JPG", 0, "animal"), ("a/2.JPG", 90))
    return empty_project


def apply_table(project, rows):
    text = f"common_name,scientific_name,rename_to,maps_to\n{rows}"
    edit_species(project.load_config(), project.write_file("species.csv", text), project)


def get_scientific_names(project):
    return dict(select_columns(project.export_table("species"), "common_name", "scientific_name"))


@pytest.mark.parametrize(
    ("cells", "expected"),
    [
        (",,person", "person"),
        (",,Vehicle", "vehicle"),
        (",,blank", "blank"),
        (",,unknown", "animal"),
        (",human,", "person"),
        ("Homo sapiens,,", "person"),
    ],
)
def test_mapping_applies_to_past_and_future_labels_and_can_be_reverted(survey, cells, expected):
    survey.import_labels("file,species\na/1.JPG,HSX")
    apply_table(survey, f"HSX,{cells}")
    survey.import_labels("file,species\na/2.JPG,hsx")
    edit_species(survey.load_config(), survey.write_export("species", "exported.csv"))
    assert set(select_columns(survey.export_detections(), "category", "species")) == {
        (expected, "")
    }
    apply_table(survey, "HSX,,,species")
    assert (
        select_columns(survey.export_detections(), "category", "species") == [("animal", "HSX")] * 2
    )


def test_renamed_person_word_stays_a_person(survey):
    survey.import_labels("file,species\na/2.JPG,hiker")
    apply_table(survey, "hiker,,recreation,")
    assert survey.export_detections()[1]["category"] == "person"


def test_merging_keeps_the_scientific_name(survey):
    survey.import_labels("file,species,scientific_name\na/1.JPG,fxo,Vulpes lagopus\na/2.JPG,fox,")
    apply_table(survey, "fxo,,fox,")
    assert get_scientific_names(survey) == {"fox": "Vulpes lagopus"}


def test_merging_different_taxa_reports_each_scientific_name(survey):
    apply_table(survey, "mule deer,,deer,\nroe deer,,Deer,")
    assert get_scientific_names(survey) == {"deer": ""}
    assert "Odocoileus hemionus" in survey.messages[0]
    assert "Capreolus capreolus" in survey.messages[0]


@pytest.mark.parametrize(
    ("rows", "reason"),
    [
        ("fox,,,deer", "`maps_to` must be"),
        ("fox,,deer,\ndeer,,fox,", "final name"),
        ("fox,Vulpes vulpes,,\nFox,Vulpes lagopus,,", "two values"),
        ("person,,fox,", "cannot be renamed"),
        (",Vulpes vulpes,,", "line 2"),
    ],
)
def test_contradictory_table_is_refused_and_changes_nothing(survey, rows, reason):
    with pytest.raises(CamtrapError, match=reason):
        apply_table(survey, rows)
    assert get_scientific_names(survey) == {}

"""Importing labels: every value is either stored or reported."""

import json

import openpyxl
import pytest

from camtrap.errors import CamtrapError
from camtrap.services.labels import undo_labels
from camtrap.services.species import edit_species
from tests.support.results import select_columns, store_results

FOX_TAXONOMY = "x;mammalia;carnivora;canidae;vulpes;vulpes;red fox"


@pytest.fixture
def survey(empty_project):
    store_results(
        empty_project,
        ("north/1.JPG", 0, "animal"),
        ("north/2.JPG", 1),
        ("south/1.JPG", 90, "animal", "animal"),
    )
    return empty_project


def get_detection_rows(project):
    return select_columns(
        project.export_detections(), "file", "category", "species", "labelled_by", "count"
    )


@pytest.mark.parametrize(
    "text",
    [
        "file,species,count\nnorth/1.JPG,élan,\nnorth/2.JPG,élan,3\nsouth/1.JPG,,\n",
        "\ufeffSurvey 2024;;\n\nFile Name; SPECIES ;Count\r\n"
        "NORTH\\1.jpg;élan;\r\n;;\n2;Élan;3,0\r\n",
        "Path\tCommon name\tNumber\n"
        "D:\\Field\\north\\1.JPG\télan\t0\nD:\\Field\\north\\2.JPG\télan\t3",
        "RootFolder,File,RelativePath,DateTime,DeleteFlag,Species,Count\n"
        "s,1.JPG,north,2024-05-01 12:00:00,false,élan,0\ns,2.JPG,north,,false,élan,3\n"
        "s,1.JPG,south,,false,,0",
        "camera,file,species,sex,count\nnorth,1.JPG,élan,,\nnorth,2.JPG,élan,f,2\nnorth,2.JPG,élan,m,1\nsouth,1.JPG,NA,,",
    ],
)
def test_table_variants_give_the_same_labels(survey, text):
    assert not survey.import_labels(text).unapplied
    assert get_detection_rows(survey) == [
        ("north/1.JPG", "animal", "élan", "person", ""),
        ("north/2.JPG", "animal", "élan", "person", "3"),
        *[("south/1.JPG", "animal", "", "model", "")] * 2,
    ]


def test_workbook_is_read_like_a_csv(survey):
    workbook = openpyxl.Workbook()
    for row in (["My labels"], ["File", "Species", "Count"], ["2.JPG", "fox", 2]):
        workbook.active.append(row)
    workbook.save(survey.root / "labels.xlsx")
    survey.import_labels(survey.root / "labels.xlsx")
    assert get_detection_rows(survey)[1] == ("north/2.JPG", "animal", "fox", "person", "2")


def test_unmatched_and_ambiguous_rows_are_listed_and_not_applied(survey):
    summary = survey.import_labels(
        "file,species,count\n1.JPG,fox,\nwest/2.JPG,fox,\nsouth/1.JPG,fox,many\n2.JPG,deer,"
    )
    assert [line.partition(":")[0] for line in sorted(summary.unapplied)] == [
        "line 2",
        "line 3",
        "line 4",
    ]
    assert "north/1.JPG or south/1.JPG" in str(summary.unapplied)
    assert {row["species"] for row in survey.export_detections()} == {"", "deer"}
    with pytest.raises(CamtrapError, match="`species`"):
        survey.import_labels("file,remarks\n2.JPG,fox")


def test_tool_labels_have_their_source_and_rank_below_manual_labels(survey):
    survey.import_labels("file,species\nnorth/1.JPG,badger")
    predictions = [
        {"filepath": "/data/north/1.JPG", "prediction": FOX_TAXONOMY, "prediction_score": 0.9},
        {"filepath": "/data/north/2.JPG", "prediction": FOX_TAXONOMY, "prediction_score": 0.8},
        {"filepath": "/data/south/1.JPG", "prediction": "x;;;;;;blank", "prediction_score": 1},
    ]
    survey.import_labels(survey.write_file("net.json", json.dumps({"predictions": predictions})))
    assert [(species, source) for _, _, species, source, _ in get_detection_rows(survey)] == [
        ("badger", "person"),
        ("red fox", "SpeciesNet"),
        *[("", "model")] * 2,
    ]
    assert ("red fox", "Vulpes vulpes") in select_columns(
        survey.export_table("species"), "common_name", "scientific_name"
    )


def test_megadetector_classes_label_single_boxes_and_are_exported(survey):
    boxes = [
        {"category": "1", "conf": 0.9, "bbox": [x, 0.5, 0.2, 0.2], "classifications": [[name, 0.9]]}
        for x, name in ((0.1, "7"), (0.4, "8"))
    ]
    batch = {
        "classification_categories": {"7": "fox", "8": "deer"},
        "images": [{"file": "south/1.JPG", "detections": boxes}],
    }
    survey.import_labels(survey.write_file("md.json", json.dumps(batch)))
    assert select_columns(survey.export_detections()[2:], "species", "x", "labelled_by") == [
        ("fox", "0.1000", "MegaDetector"),
        ("deer", "0.4000", "MegaDetector"),
    ]
    exported = survey.export_megadetector()
    names = [
        exported["classification_categories"][detection["classifications"][0][0]]
        for detection in exported["images"][2]["detections"]
    ]
    assert names == ["fox", "deer"]


def test_exported_labels_round_trip_and_can_be_undone(survey):
    before = get_detection_rows(survey)
    first = survey.import_labels(
        "file,species,count\nnorth/1.JPG,empty,\nnorth/2.JPG,=fox,2\nsouth/1.JPG,deer;boar,"
    )
    labelled = get_detection_rows(survey)
    exported = survey.write_export("labels", "labels-out.csv")
    assert ("north/1.JPG", "blank", "", "person", "") in labelled
    assert "'=fox" in exported.read_text()
    assert survey.import_labels(exported).action is None
    undo_labels(survey.load_config(), first.action)
    assert get_detection_rows(survey) == before
    survey.import_labels(exported)
    assert get_detection_rows(survey) == labelled


def test_only_changed_rows_of_an_edited_export_are_labels(empty_project):
    store_results(empty_project, ("a/1.JPG", 0, "fox"), ("a/2.JPG", 1, "fox"))
    header, first, second = empty_project.write_export("detections").read_text().splitlines()
    assert empty_project.import_labels(
        f"{header}\n{first}\n{second.replace(',fox,', ',jackal,', 1)}"
    ).labels == {"jackal": 1}


def test_label_matches_a_merged_species_by_its_edited_scientific_name(survey):
    survey.import_labels("file,species\nnorth/1.JPG,fxo\nnorth/2.JPG,fox")
    edit_species(
        survey.load_config(),
        survey.write_file(
            "s.csv", "Common name;Scientific name;Rename to\nfxo;;Fox\nfox;Vulpes lagopus;"
        ),
    )
    survey.import_labels("file,species\nsouth/1.JPG,vulpes_lagopus")
    assert {row["species"] for row in survey.export_detections()} == {"fox"}
    assert select_columns(survey.export_table("species"), "common_name", "scientific_name") == [
        ("fox", "Vulpes lagopus")
    ]


@pytest.fixture
def one_camera(empty_project):
    store_results(empty_project, ("a/1.JPG", 0, "animal"), ("a/2.JPG", 90))
    return empty_project


def test_every_value_that_is_not_stored_is_reported(one_camera):
    summary = one_camera.import_labels(
        "file,species,count,scientific_name,Sex\n"
        "a/1.JPG,fox;deer,3,,male\n"
        "a/1.JPG,blank,,,\n"
        "a/2.JPG,bobcat,,Lynx rufus,\n"
        "a/2.JPG,bobcat,,Felis rufus,\n"
        "a/2.JPG,None,,,\n"
        "a/2.JPG,,4,,\n"
        "a/2.JPG,,,Canis latrans,\n"
    )
    report = "\n".join(summary.warnings + summary.unapplied)
    for expected in ("Sex", "count '3'", "'blank'", "Felis rufus", "'None'", "count 4"):
        assert expected in report
    assert summary.labels["Canis latrans"] == 1


def test_unread_sheet_of_a_workbook_is_reported(one_camera):
    workbook = openpyxl.Workbook()
    for sheet, file in ((workbook.active, "1.JPG"), (workbook.create_sheet(), "2.JPG")):
        sheet.append(["file", "species"])
        sheet.append([file, "fox"])
    workbook.save(one_camera.root / "labels.xlsx")
    [warning] = one_camera.import_labels(one_camera.root / "labels.xlsx").warnings
    assert "Sheet 2" in warning


def test_count_with_a_thousands_separator_is_parsed_unless_ambiguous(one_camera):
    summary = one_camera.import_labels(
        "file;species;count\na/1.JPG;e\u0301lan;1.200\na/2.JPG;gnu;2,000"
    )
    assert summary.unapplied == ["line 3: the count 2,000 is ambiguous; write 2 or 2000"]
    assert select_columns(one_camera.export_table("labels"), "species", "count") == [
        ("\u00e9lan", "1200")
    ]


def test_count_entered_in_an_export_is_a_label(empty_project):
    store_results(empty_project, ("a/1.JPG", 0, "fox"))
    [row] = empty_project.export_detections()
    summary = empty_project.import_labels(
        f"{','.join(row)}\n{','.join((row | {'count': '3'}).values())}"
    )
    assert not summary.warnings
    assert select_columns(empty_project.export_detections(), "species", "count") == [("fox", "3")]

"""`camtrap.api`, as docs/exports.md describes it."""

from contextlib import chdir

import pytest

from camtrap.api import CamtrapError, table


def get_rows(workspace, kind, **options):
    return list(table(kind, state=workspace.state, config=workspace.write_settings(), **options))


def test_documented_example(shared_survey):
    with chdir(shared_survey.root):
        rows = list(table("events", state="state", species="lynx", event_minutes=60))
    assert [(row["species"], row["count"]) for row in rows] == [("lynx", 1)] * 3


def test_state_and_config_are_positional_too(shared_survey):
    expected = get_rows(shared_survey, "effort")
    config = shared_survey.write_settings("state = 'state'")
    assert list(table("effort", None, str(config))) == expected
    assert list(table("effort", str(shared_survey.state))) == expected


@pytest.mark.parametrize(
    "kind",
    ["detections", "events", "effort", "labels", "species", "relations", "zones", "together"],
)
def test_table_has_the_columns_and_rows_of_the_export(shared_survey, kind):
    rows, exported = get_rows(shared_survey, kind), shared_survey.export_rows(kind)
    assert len(rows) == len(exported)
    assert list(rows[0]) == list(exported[0])
    assert all(isinstance(value, int | float | str | None) for r in rows for value in r.values())


def test_values_are_typed(shared_survey):
    [row] = get_rows(shared_survey, "detections", species="Rötelmaus")
    assert (row["confidence"], row["count"], row["x"]) == (1.0, 3, None)


@pytest.mark.parametrize(
    ("kind", "options", "row_count"),
    [
        ("detections", {"camera": "south"}, 4),
        ("detections", {"camera": ["south", "Waterhole"]}, 7),
        ("detections", {"since": "2024-05-03", "until": "2024-05-03"}, 2),
        ("detections", {"category": "person"}, 1),
        ("detections", {"category": ["person", "vehicle"]}, 2),
        ("detections", {"species": ["lynx", "Rötelmaus"]}, 4),
        ("detections", {"species": "lynx", "min_confidence": 1}, 2),
        ("detections", {"species": "lynx", "checked": True}, 2),
        ("events", {"species": "lynx", "event_minutes": 1320}, 1),
        ("events", {"species": "lynx", "event_minutes": 1320, "independence": "last-record"}, 1),
        (
            "events",
            {"species": "lynx", "event_minutes": 1320, "independence": "last-independent"},
            2,
        ),
        ("events", {"species": "lynx", "occasion_days": 3, "boxes": True, "show_people": True}, 3),
        ("relations", {"relation": "lynx next to wildcat"}, 1),
    ],
)
def test_keyword(shared_survey, kind, options, row_count):
    assert len(get_rows(shared_survey, kind, **options)) == row_count


@pytest.mark.parametrize(("kind", "options"), [("report", {}), ("events", {"min_confidence": 2})])
def test_invalid_argument_raises_camtrap_error(shared_survey, kind, options):
    with pytest.raises(CamtrapError):
        get_rows(shared_survey, kind, **options)

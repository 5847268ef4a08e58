"""What holds for every export."""

import pytest

from camtrap.errors import CamtrapError
from tests.support.commands import read_csv
from tests.support.surveys import (
    store_example_survey,
)


@pytest.fixture
def survey(empty_project):
    return store_example_survey(empty_project)


def test_no_name_becomes_a_formula_or_markup_and_no_file_of_the_users_is_replaced(survey):
    for kind in ("camtrapr", "camtrap-dp"):
        for path in survey.write_export(kind).glob("*.csv"):
            assert not [
                cell for row in read_csv(path) for cell in row.values() if cell.startswith("=")
            ]
    assert "&lt;b&gt;hill" in survey.write_export("report", "report.html").read_text()
    survey.write_file("out/analysis.R", "plot(1)")
    with pytest.raises(CamtrapError, match=r"analysis\.R"):
        survey.write_export("camtrapr")

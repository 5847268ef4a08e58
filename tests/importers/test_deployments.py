"""Reading a field sheet."""

import openpyxl

from tests.support.results import select_columns, store_results


def test_unread_worksheet_of_a_field_sheet_is_reported(empty_project):
    store_results(empty_project, ("north/1.JPG", 0, "fox"))
    workbook = openpyxl.Workbook()
    for worksheet, camera in ((workbook.active, "north"), (workbook.create_sheet(), "south")):
        worksheet.append(["camera", "start", "end"])
        worksheet.append([camera, "2024-05-01", "2024-05-09"])
    workbook.create_sheet().append(["Notes, with no deployments"])
    workbook.save(empty_project.root / "sheet.xlsx")
    empty_project.settings = empty_project.write_file("camtrap.toml", 'deployments = "sheet.xlsx"')

    assert select_columns(empty_project.export_table("effort"), "camera") == [("north",)]
    assert [warning for warning in empty_project.warnings if "sheet.xlsx" in warning] == [
        "Sheet 2 of sheet.xlsx is not read: save it as a file of its own."
    ]

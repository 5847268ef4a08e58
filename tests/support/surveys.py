"""A field sheet and a small survey for the tests of analysis and exports."""

from tests.support.results import store_results

DAY_MINUTES = 24 * 60
SHEET_HEADER = "camera,station,latitude,longitude,utc_offset,start,end,problem1_from,problem1_to\n"
SHORT_SHEET_HEADER = "camera,station,start,end\n"
ZONE_SETTINGS = '[cameras.a.zones]\n"salt lick" = [[0, 0.6], [0.5, 0.6], [0.5, 1], [0, 1]]\n'


def use_field_sheet(project, *rows, header=SHEET_HEADER, settings=""):
    project.write_file("sheet.csv", header + "\n".join(rows))
    project.settings = project.write_file("camtrap.toml", f'deployments = "sheet.csv"\n{settings}')


def get_effort(project):
    """Return the camera and the camera-days of each deployment."""
    return [(row["camera"], float(row["camera_days"])) for row in project.export_table("effort")]


def store_example_survey(project):
    """Store paired cameras, a camera that was moved, and one without any media yet."""
    store_results(
        project,
        ("left/1.JPG", 0, "Rød ræv"),
        ("right/1.JPG", 1, "Rød ræv", "person"),
        ("left/2.JPG", 15 * DAY_MINUTES),
        ("=1+1/a..b.JPG", 0, "coyote"),
        ("=1+1/2.JPG", 12 * DAY_MINUTES, "coyote"),
        ("=1+1/3.JPG", 99 * DAY_MINUTES, "coyote"),
    )
    use_field_sheet(
        project,
        "left,NA ford,55.1,-3.2,+01:00,2024-05-01,2024-05-21,2024-05-08,2024-05-14",
        "right,NA ford,55.1,-3.2,+01:00,2024-05-01,2024-05-05,,",
        "=1+1,<b>hill,55.2,-3.3,+01:00,2024-05-01 06:00,2024-05-10 06:00,,",
        "=1+1,wood,55.3,-3.4,+01:00,2024-05-10 06:00,2024-05-15 18:00,,",
        "awaited,moor,55.4,-3.5,+01:00,2024-05-01,2024-05-21,,",
    )
    return project

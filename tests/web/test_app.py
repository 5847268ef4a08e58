from camtrap.services.survey_index import SurveyIndex
from camtrap.web.app import create_app


def test_openapi_gives_the_fields_of_every_json_response(empty_project):
    document = create_app(SurveyIndex(empty_project.load_config()), lambda: None).openapi()
    non_json_operations = set()
    for path, operations in document["paths"].items():
        for method, operation in operations.items():
            content = operation["responses"].get("200", {}).get("content")
            if not content:
                non_json_operations.add(f"{method} {path}")
                continue
            schema = content["application/json"]["schema"]
            for alternative in schema.get("anyOf", [schema]):
                model_name = alternative["$ref"].rpartition("/")[2]
                assert document["components"]["schemas"][model_name]["properties"]
    assert non_json_operations == {
        "get /api/exports/{kind}",
        "get /api/pictures/{media_id}/image",
        "get /metrics",
        "put /api/zones",
        "delete /api/actions/{action}",
    }

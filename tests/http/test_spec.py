import io
import subprocess
import sys

import httpx
import pytest
from jsonschema import Draft202012Validator

from gpucf.http import examples


def test_schemathesis_finds_no_server_error_and_no_reply_outside_the_spec(
    api, client, films, tmp_path
):
    config = f'[parameters]\n"path.namespace" = "{client.namespace}"\n'
    (tmp_path / "schemathesis.toml").write_text(config)
    checks = "not_a_server_error,status_code_conformance,response_schema_conformance"
    command = [sys.executable, "-m", "schemathesis.cli", "run", f"{api.url}/openapi.json"]
    command += ["--checks", checks, "--phases", "fuzzing", "--max-examples", "5", "--seed", "1"]
    command += ["--exclude-operation-id", "post-drop-namespace"]  # the others need the data
    run = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True)
    client.unschedule()
    assert run.returncode == 0, run.stdout + run.stderr
    assert " passed" in run.stdout


@pytest.fixture(scope="module")
def spec(api):
    return httpx.get(f"{api.url}/openapi.json").json()


def is_valid(spec, schema, value):
    return Draft202012Validator(schema | {"components": spec["components"]}).is_valid(value)


def test_every_example_request_succeeds_as_it_stands(spec, web, client):
    client.rate_many([(user, item, 4) for user in "12" for item in ("260", "1196")])
    backup = web.get("backup").content
    sent = 0
    for path, operations in spec["paths"].items():
        route = path.removeprefix("/v1/{namespace}/")
        for method, operation in (
            operations.items() if route not in (path, "job", "restore") else ()
        ):
            required = [each for each in operation["parameters"] if each.get("required")]
            given = {"params": {each["name"]: each["example"] for each in required}}
            if body := operation.get("requestBody", {}).get("content", {}).get("application/json"):
                assert is_valid(spec, body["schema"], body["example"]), path
                given["json"] = body["example"]
            reply = web.request(method, route, **given)
            is_a_miss = route.startswith("cached/") and reply.status_code == 404
            assert reply.is_success or is_a_miss, (path, reply.text)
            sent += 1
            if operation["tags"] == ["Writes"] or route == "drop-namespace":
                client.restore(io.BytesIO(backup), replace=True)
    assert sent > 80
    rows = spec["paths"]["/v1/{namespace}/ratings"]["post"]["requestBody"]["content"]
    assert all("rating" in row for row in rows["application/json"]["example"])


def test_the_examples_of_replies_and_errors_fit_their_schemas(spec):
    for name, example in examples.WHOLES.items():
        assert is_valid(spec, {"$ref": f"#/components/schemas/{name}"}, example), name
    for response in spec["components"]["responses"].values():
        content = response["content"]["application/json"]
        assert is_valid(spec, content["schema"], content["example"])
    statuses = spec["paths"]["/v1/{namespace}/recommend"]["get"]["responses"]
    assert list(statuses) == ["200", "401", "404", "422", "4XX", "503", "504", "5XX"]


@pytest.mark.parametrize(
    ("changes", "is_good"),
    [
        ({"predict": {"k": 20, "method": None}, "cache": None, "events": {"view": None}}, True),
        ({"predict.k": 20, "recommend": {"half_life": "14d"}, "scale": [1, 5]}, True),
        ({"predict": {"k": 0}}, False),
        ({"recommend": {"method": "best"}}, False),
        ({"recommend": {"kk": 1}}, False),
        ({"colour": 1}, False),
    ],
)
def test_the_schema_of_settings_agrees_with_configure(spec, web, changes, is_good):
    assert is_valid(spec, {"$ref": "#/components/schemas/Changes"}, changes) == is_good
    assert web.post("configure", json=changes).is_success == is_good

"""Complete FastAPI's OpenAPI spec, so that every example can be sent as it stands."""

from collections.abc import Iterable
from typing import Any

from gpucf.http import examples
from gpucf.http.endpoints import Endpoint

Json = dict[str, Any]

_NAMESPACE = {
    "name": "namespace",
    "in": "path",
    "required": True,
    "description": "Which data set",
    "schema": {"type": "string"},
    "example": "default",
}
_ONE_EACH = " (one value each, with no commas between them)"
_SUCCESSES = {"200": "The result.", "202": "Queued. Poll the job's `url`.", "204": "Done."}
_JSON = "application/json"


def completed(spec: Json, endpoints: Iterable[Endpoint]) -> Json:
    """Changes the spec in place."""
    components = spec["components"]
    schemas = components["schemas"]
    spec["info"]["description"] = examples.INTRODUCTION
    spec["tags"] = [{"name": name, "description": about} for name, about in examples.GROUPS.items()]
    components["parameters"] = {"namespace": dict(_NAMESPACE)}
    components["responses"] = {
        f"Error{status}": _error(*parts) for status, parts in examples.ERRORS.items()
    }
    for name, example in examples.WHOLES.items():
        schemas[name]["examples"] = [example]
    _describe_settings(schemas)
    for endpoint in endpoints:
        _complete(spec["paths"][endpoint.route][endpoint.method.lower()], endpoint, schemas)
    return spec


def _complete(operation: Json, endpoint: Endpoint, schemas: Json) -> None:
    if details := (endpoint.takes.__doc__ or "").partition("\n\n")[2].strip():
        operation["description"] = " ".join(details.split())
    if "parameters" in operation:
        operation["parameters"] = [_parameter(each, endpoint) for each in operation["parameters"]]
    if body := operation.get("requestBody", {}).get("content", {}).get(_JSON):
        body["example"] = _example(body["schema"], schemas)
    success = str(endpoint.status)
    operation["responses"] = {
        success: operation["responses"][success] | {"description": _SUCCESSES[success]},
        **{s: {"$ref": f"#/components/responses/Error{s}"} for s in _error_statuses(endpoint)},
    }


def _parameter(parameter: Json, endpoint: Endpoint) -> Json:
    if parameter["name"] == "namespace":
        return {"$ref": "#/components/parameters/namespace"}
    schema = parameter["schema"]
    schema.pop("description", None)  # the parameter has it
    # A form sends what its examples hold, so only what is required gets one.
    schema.pop("examples", None)
    if parameter["required"] and (given := endpoint.takes.model_fields[parameter["name"]].examples):
        parameter["example"] = given[0]
    if isinstance(schema.get("type"), list):
        schema["type"] = "string"  # as all is in a URL
    if schema.get("type") == "array":
        parameter["description"] += _ONE_EACH
    return parameter


def _example(schema: Json, schemas: Json) -> Any:
    if "$ref" in schema:
        schema = schemas[schema["$ref"].rpartition("/")[2]]
    if "examples" in schema:
        return schema["examples"][0]
    if schema["type"] == "array":
        return [_example(schema["items"], schemas)]
    fields = schema["properties"]
    return {name: _example(fields[name], schemas) for name in schema.get("required", ())}


def _error_statuses(endpoint: Endpoint) -> list[str]:
    applies = {
        "403": endpoint.writes,
        "404": not endpoint.writes,
        "504": endpoint.group == "Queries",
    }
    return [status for status in examples.ERRORS if applies.get(status, True)]


def _error(description: str, error: str, message: str) -> Json:
    schema = {"$ref": "#/components/schemas/Error"}
    content = {"schema": schema, "example": {"error": error, "message": message}}
    return {"description": description, "content": {_JSON: content}}


def _describe_settings(schemas: Json) -> None:
    """`configure` takes the keys of the settings, each of which may also be null."""
    changes = {}
    for group, field in schemas["Settings"]["properties"].items():
        field["description"] = examples.SETTINGS[group]
        changes[group] = field
        if "$ref" in field:
            inner = schemas[field["$ref"].rpartition("/")[2]]
            for key, schema in inner["properties"].items():
                own = examples.SETTINGS.get(f"{group}.{key}")
                schema["description"] = own or examples.SETTINGS[key]
            keys = {key: _or_null(schema) for key, schema in inner["properties"].items()}
            changes[group] = inner | {"properties": keys, "description": field["description"]}
        elif "additionalProperties" in field:
            changes[group] = field | {
                "additionalProperties": _or_null(field["additionalProperties"])
            }
    schemas["Changes"] |= {
        "properties": {group: _or_null(schema) for group, schema in changes.items()},
        "patternProperties": {r"^\w+\.": {"description": "A dotted key, such as `predict.k`."}},
        "additionalProperties": False,
    }


def _or_null(schema: Json) -> Json:
    if "type" not in schema:  # it is a union, and those all take null already
        return schema
    listed = {"enum": [*schema["enum"], None]} if "enum" in schema else {}
    return schema | {"type": [schema["type"], "null"]} | listed

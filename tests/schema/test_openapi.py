"""The server does what /openapi.json says."""

import json
import os
import subprocess
import sys

import pytest
from jsonschema import Draft202012Validator
from openapi_spec_validator import OpenAPIV31SpecValidator

from tests.fuzz.seeds import all_requests, model_flags

# So that a request which is merely huge is a quick 413.
LIMITS = ["--max-values=100K", "--max-parameters=100K", "--max-memory=32MiB", "--max-tokens=128"]
# Not positive_data_acceptance, since a schema cannot say that shapes must agree, nor
# negative_data_rejection, since the server takes null for an absent field.
CHECKS = [
    "not_a_server_error",
    "status_code_conformance",
    "content_type_conformance",
    "response_headers_conformance",
    "response_schema_conformance",
    "unsupported_method",
    "allow_header_conformance",
]


@pytest.fixture(scope="module")
def loaded(serve_for_module):
    return serve_for_module(*model_flags(), *LIMITS, "--threads=1", "--log-format=none")


@pytest.fixture(scope="module")
def document(loaded):
    return loaded.get("/openapi.json").json()


def faults(document, content, value):
    schema = {**content["application/json"]["schema"], "components": document["components"]}
    errors = Draft202012Validator(schema).iter_errors(value)
    return [f"{error.json_path}: {error.message[-200:]}" for error in errors]


def undocumented(schema, value):
    """The keys, at any depth, that the schema of their object does not list."""
    if isinstance(value, list) and "properties" in schema.get("items", {}):
        return {key for item in value for key in undocumented(schema["items"], item)}
    if not isinstance(value, dict) or "properties" not in schema:
        return set()
    known = schema["properties"]
    inner = {f"{k}.{x}" for k in value.keys() & known for x in undocumented(known[k], value[k])}
    return inner if "additionalProperties" in schema else inner | (value.keys() - known)


def named(document, reference):
    return document["components"]["schemas"][reference["$ref"].rsplit("/", 1)[1]]


def test_the_document_is_openapi_3_1(document):
    OpenAPIV31SpecValidator(document).validate()
    for schema in document["components"]["schemas"].values():
        Draft202012Validator.check_schema(schema)


def test_real_requests_and_their_replies_fit_the_document(loaded, document):
    """Random requests seldom get as far as a 200, so these are the examples and the fixtures."""
    paths = document["paths"]
    examples = [
        (path, json.dumps(item["post"]["requestBody"]["content"]["application/json"]["example"]))
        for path, item in paths.items()
        if "post" in item
    ]
    found, answered = [], set()
    for path, body in [*examples, *all_requests(), ("/health", "")]:
        route = "/v1/models/{name}" if path.startswith("/v1/models/") else path
        method = "post" if body else "get"
        operation = paths.get(route, {}).get(method)
        reply = loaded.request(method.upper(), path, body.encode() or None)
        if not operation:
            assert reply.status in (404, 405), path
            continue
        content = operation["responses"][str(reply.status)]["content"]
        media_type = reply.headers.get_content_type()
        assert media_type in content, body
        if media_type == "application/json":
            found += [f"{path} reply {x}" for x in faults(document, content, reply.json())]
        if reply.status != 200:
            continue
        answered.add(route)
        if media_type == "application/json":
            unlisted = undocumented(named(document, content[media_type]["schema"]), reply.json())
            found += [f"{path} reply has an undocumented `{key}`" for key in unlisted]
        if body:
            given = {k: v for k, v in json.loads(body.lstrip("\ufeff")).items() if v is not None}
            content = operation["requestBody"]["content"]
            found += [f"{path} request {x}" for x in faults(document, content, given)]
    assert not found, "\n".join(sorted(set(found)))
    assert answered == paths.keys() - {"/", "/metrics", "/openapi.json"}


@pytest.mark.parametrize("model", ["t5", "transfo-xl-pre"])
def test_a_streams_events_fit_the_document(loaded, document, model):
    content = document["paths"]["/v1/generate"]["post"]["responses"]["200"]["content"]
    schema = content["text/event-stream"]["x-itemSchema"]
    results = ["attention", "logprobs", *(["cross_attention"] if model == "t5" else [])]
    request = {"model": model, "tokens": [3, 4], "return": results, "reduce": {"top_k": 1}}
    reply = loaded.post("/v1/generate", request | {"stream": True, "temperature": 1, "seed": 1})
    *events, done = (line.removeprefix(b"data: ") for line in reply.body.splitlines() if line)
    assert events and done == b"[DONE]"
    for event in map(json.loads, events):
        assert not faults(document, {"application/json": {"schema": schema}}, event)
        assert not undocumented(named(document, schema), event)


@pytest.mark.parametrize(
    ("path", "fields"),
    [
        ("/v1/completions", {"prompt": "a cat", "echo": True, "logprobs": 1}),
        (
            "/v1/chat/completions",
            {"messages": [{"role": "user", "content": "a"}], "logprobs": True},
        ),
    ],
)
def test_openais_chunks_fit_the_document(loaded, document, path, fields):
    content = document["paths"][path]["post"]["responses"]["200"]["content"]
    schema = content["text/event-stream"]["x-itemSchema"]
    request = {"model": "gpt2", "max_tokens": 2, "return": ["attention"], "stream": True}
    request |= {"reduce": {"groups": "words"}, "stream_options": {"include_usage": True}}
    reply = loaded.post(path, request | fields)
    *chunks, done = (line.removeprefix(b"data: ") for line in reply.body.splitlines() if line)
    assert chunks and done == b"[DONE]"
    for chunk in map(json.loads, chunks):
        assert not faults(document, {"application/json": {"schema": schema}}, chunk)
        assert not undocumented(named(document, schema), chunk)


def test_schemathesis_finds_nothing(loaded, tmp_path):
    command = [sys.executable, "-m", "schemathesis.cli", "run", f"{loaded.url}/openapi.json"]
    options = [
        f"--checks={','.join(CHECKS)}",
        f"--max-examples={os.environ.get('SCHEMA_EXAMPLES', '50')}",
        "--phases=examples,coverage,fuzzing",
        "--suppress-health-check=all",
        "--generation-database=none",
        "--no-color",
    ]
    assert subprocess.run([*command, *options], cwd=tmp_path).returncode == 0

"""Checks that follow from what the base says it offers, in /openapi.json and --help.

So every field and flag of the base is covered, and no list of them is kept here.
"""

import re
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from tests.compat.cases import BOTH, DECODER, ROWS, TARGETS, TEXTS, XL, Json, edit
from tests.compat.program import Program, Request

Keys = tuple[str | int, ...]

WRONG_VALUES = [None, True, "x", -1, 0, 0.5, 10**9, [], [-99], [[1, 2], [3]], ["x"], {"x": 1}]
# Good requests to spoil, besides each route's own example.
GOOD: dict[str, list[Json]] = {
    "/v1/forward": [
        {"config": BOTH, "tokens": ROWS, "target_tokens": TARGETS, **edit("layers.0.attn.z")},
        {"config": DECODER | XL, "tokens": ROWS, "return": ["loss", "attribution"]},
        {"model": "dates", "text": TEXTS[0], "return": ["predictions"]},
    ],
    "/v1/generate": [{"model": "dates", "text": TEXTS[0], "max_new_tokens": 2, **edit("embed")}],
}


def fields(openapi: Json, schema: Json, keys: Keys = ()) -> Iterator[tuple[Keys, Json]]:
    """Each part of a schema, with the keys that lead to it."""
    if "$ref" in schema:
        schema = openapi["components"]["schemas"][schema["$ref"].split("/")[-1]]
    if len(keys) > 6:  # a tensor's lists nest without end
        return
    yield keys, schema
    for choice in schema.get("anyOf", []) + schema.get("oneOf", []):
        yield from fields(openapi, choice, keys)
    for name, child in schema.get("properties", {}).items():
        yield from fields(openapi, child, (*keys, name))
    if "items" in schema:
        yield from fields(openapi, schema["items"], (*keys, 0))


def spell(keys: Keys) -> str:
    return ".".join(map(str, keys))


def offered(openapi: Json) -> dict[str, str]:
    """Each route, status, field and choice of a value."""
    names = []
    for path, operations in openapi["paths"].items():
        for method, operation in operations.items():
            messages = {"request": operation.get("requestBody", {})} | operation["responses"]
            for status, message in messages.items():
                schema = message.get("content", {}).get("application/json", {}).get("schema", {})
                for keys, part in fields(openapi, schema):
                    name = f"{method} {path} {status} {spell(keys)}"
                    names += [name, *(f"{name} = {value}" for value in part.get("enum", []))]
    return dict.fromkeys(names, "offered")


def replaced(body: Any, keys: Keys, value: Any) -> Any:
    if not keys:
        return value
    if isinstance(keys[0], int):
        return [replaced(body[0] if body else None, keys[1:], value)]
    body = body if isinstance(body, dict) else {}
    return body | {keys[0]: replaced(body.get(keys[0]), keys[1:], value)}


def mistakes(openapi: Json) -> Iterator[Request]:
    """Each field of each route, misspelt and with each wrong value."""
    for path, operations in openapi["paths"].items():
        if "post" not in operations:
            continue
        content = operations["post"]["requestBody"]["content"]["application/json"]
        found = dict(fields(openapi, content["schema"]))
        for keys in (keys for keys in found if keys and isinstance(keys[-1], str)):
            misspelt = (*keys[:-1], f"{keys[-1]}z")
            yield Request(f"{path} {spell(misspelt)}", path, replaced({}, misspelt, 1))
            for good in (content["example"], *GOOD.get(path, [])):
                for value in WRONG_VALUES:
                    body = replaced({"seed": 1} | good if "generate" in path else good, keys, value)
                    yield Request(f"{path} {spell(keys)} = {value}", path, body)


def flags(program: Program, command: str) -> dict[str, str]:
    """Each flag of a command, with its default."""
    lines = r"(?m)^  (--[a-z0-9-]+) .*?(?:\(default: (.*)\))?$"
    found = dict(re.findall(lines, program.run(command, "--help").stdout))
    return {flag: default for flag, default in found.items() if flag != "--version"}


def variable_outcome(program: Program, command: str, flag: str, empty: Path) -> Json:
    """How a command fails when it lacks its files, and a flag's variable has an odd value.

    The value is no number and no choice, but it is a host, should a server get as far as to listen.
    """
    variables = {f"ATTND_{name}": str(empty / name) for name in ("MODEL", "TEXT", "OUT")}
    variables["ATTND_PORT"] = "0"
    variables["ATTND_" + flag[2:].upper().replace("-", "_")] = "127.0.0.1"
    done = program.run(command, **variables)
    return {"status": done.returncode, "message": done.stderr}

"""Where two replies, or two files, differ.

Bytes that differ are decoded into plain values, so that a difference has a path. The exact
comparison reports every one. The other reports only what would break a program written against the
base: there may be more fields, warnings and choices, prose may change, and floats may round
differently.
"""

import base64
import json
import math
import struct
from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Any

from tests.compat.program import Reply, Request

PROSE = {"message", "warnings"}
PROSE_METRICS = ("# HELP", "attnd_build_info{")
FORMATS = {"F32": "f", "F16": "e", "F64": "d", "I32": "i", "I64": "q", "BOOL": "?", "U8": "B"}


def unpack(dtype: str, data: bytes) -> list[float]:
    return [value for (value,) in struct.iter_unpack("<" + FORMATS[dtype.upper()], data)]


def parse(text: bytes | str) -> Any:
    """JSON, with its base64 tensors as numbers."""

    def expand(fields: dict[str, Any]) -> dict[str, Any]:
        for key in ("data", "embedding"):
            if isinstance(fields.get(key), str):
                fields[key] = unpack(fields.get("dtype", "f32"), base64.b64decode(fields[key]))
        return fields

    return json.loads(text, object_hook=expand)


def parse_safetensors(data: bytes) -> dict[str, Any]:
    end = 8 + int.from_bytes(data[:8], "little")
    tensors = json.loads(data[8:end])
    metadata = tensors.pop("__metadata__", {})
    for tensor in tensors.values():
        first, last = tensor.pop("data_offsets")
        tensor["data"] = unpack(tensor["dtype"], data[end + first : end + last])
    if "json" in metadata:
        metadata["json"] = parse(metadata["json"])
    return {"tensors": tensors, "metadata": metadata}


def decode(reply: Reply) -> dict[str, Any]:
    kind = reply.headers.get("content-type", "").split(";")[0]
    lines = reply.body.decode(errors="replace").splitlines()
    body: Any = {"lines": [line for line in lines if not line.startswith(PROSE_METRICS)]}
    if reply.body and kind == "application/json":
        body = parse(reply.body)
    elif kind == "application/octet-stream":
        body = parse_safetensors(reply.body)
    elif kind == "text/event-stream":
        events = [line.removeprefix("data: ") for line in lines if line]
        body = [event if event == "[DONE]" else parse(event) for event in events]
    return {"status": reply.status, "headers": reply.headers, "body": body}


def show(value: Any) -> str:
    text = json.dumps(value, ensure_ascii=False)
    return text if len(text) <= 300 else text[:300] + "..."


@dataclass(frozen=True)
class Comparison:
    exact: bool
    rounding: float = 1e-4  # a float may move by this much, or by this share of its size
    catalogues: tuple[str, ...] = ("trace", "lines")  # lists that may gain items anywhere

    def values(self, old: Any, new: Any, path: str, key: str = "") -> Iterator[str]:
        """Each difference below `path`, whose last field is `key`."""
        if old == new and repr(old) == repr(new):
            return
        if isinstance(old, dict) and isinstance(new, dict):
            for name in old | new if self.exact else old:
                here = f"{path}.{name}".lstrip(".")
                if name not in new:
                    yield f"{here} is gone; it was {show(old[name])}"
                elif name not in old:
                    yield f"{here} is new: {show(new[name])}"
                else:
                    yield from self.values(old[name], new[name], here, name)
        elif not self.exact and key in PROSE and type(old) is type(new):
            return
        elif isinstance(old, list) and isinstance(new, list):
            yield from self.lists(old, new, path, key)
        elif not self.same(old, new):
            yield f"{path} was {show(old)}, and is {show(new)}"

    def lists(self, old: list[Any], new: list[Any], path: str, key: str) -> Iterator[str]:
        if not self.exact and key in self.catalogues:
            for item in old:
                if item not in new and all(any(self.values(item, other, path)) for other in new):
                    yield f"{path} has lost {show(item)}"
        elif len(old) != len(new):
            yield f"{path} had {len(old)} items, {show(old)}, and has {len(new)}, {show(new)}"
        else:
            for i, pair in enumerate(zip(old, new, strict=True)):
                yield from self.values(*pair, f"{path}[{i}]")

    def same(self, old: Any, new: Any) -> bool:
        if repr(old) == repr(new):  # unlike ==, this tells 0 from -0, and NaN equals itself
            return True
        kinds = {type(old), type(new)}
        rounded = not self.exact and kinds in ({float}, {int, float})
        return rounded and math.isclose(old, new, rel_tol=self.rounding, abs_tol=self.rounding)

    def data(self, old: bytes, new: bytes, path: str) -> Iterator[str]:
        """For what decoding hides, such as the order of fields."""
        if self.exact and old != new:
            pairs = enumerate(zip(old, new, strict=False))
            at = next((i for i, (a, b) in pairs if a != b), min(len(old), len(new)))
            near = slice(max(at - 40, 0), at + 40)
            yield f"{path} differs from byte {at}: {old[near]!r} is now {new[near]!r}"

    def suited_to(self, request: Request) -> "Comparison":
        if request.path.startswith("/v1/models"):
            return replace(self, catalogues=("data", "results"))
        fields = request.body if isinstance(request.body, dict) else {}
        if fields.get("dtype") == "f16":
            return replace(self, rounding=1e-3)
        if fields.get("decimals") in range(5):
            return replace(self, rounding=1.5 * 10 ** -fields["decimals"])
        return self

    def replies(self, request: Request, old: Reply, new: Reply) -> Iterator[str]:
        if old.status == new.status and old != new:
            yield from self.suited_to(request).values(decode(old), decode(new), "")
            yield from self.data(old.body, new.body, "body")
        # To do what was refused as unsupported is an addition.
        added = new.status == 200 and b'"code":"unsupported_' in old.body
        if old.status != new.status and (self.exact or not added):
            yield f"status was {old.status} {old.body[:300]!r}, is {new.status} {new.body[:300]!r}"

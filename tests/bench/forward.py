"""One request at a time, against ONNX Runtime and transformers in this process."""

import json
import random
from functools import partial
from typing import Any

import numpy as np
import orjson
import torch

from tests.bench import onnx_peer
from tests.bench.models import folder_of, kernels_of, serve, tokens
from tests.bench.timing import (
    Call,
    Effort,
    Work,
    fastest,
    heading,
    milliseconds,
    race,
    ratio,
    row,
    sample,
)
from tests.parity.reference import load_model
from tests.parity.server import Server

ENCODERS = ("MiniLM-L6", "BERT-base")
JSON_LENGTHS = (16, 128)
POOLED_LENGTHS = (16, 128, 512)


def check_same_work(server: Server, request: dict[str, Any], results: dict[str, Any]) -> None:
    reply = server.post("/v1/forward", request | {"encoding": "safetensors"})
    for name, value in results.items():
        np.testing.assert_allclose(reply[name], value, atol=1e-3, rtol=1e-4, err_msg=name)


def onnx_json(session: onnx_peer.Session, rows: list[list[int]]) -> bytes:
    return orjson.dumps(session.with_attention(rows), option=orjson.OPT_SERIALIZE_NUMPY)


@torch.inference_mode()
def transformers_json(bert: Any, rows: list[list[int]]) -> str:
    result = bert(torch.tensor(rows), output_attentions=True)
    attention = [layer.tolist() for layer in result.attentions]
    return json.dumps({"output": result.last_hidden_state.tolist(), "attention": attention})


def sides(server: Server) -> str:
    return f"attnd uses {kernels_of(server)}, and ONNX Runtime {onnx_peer.INSTRUCTIONS}"


def against(ours: float, peer: float) -> list[str]:
    return [milliseconds(ours), f"{milliseconds(peer)} ({ratio(peer / ours)})"]


def attention_as_json(effort: Effort) -> None:
    """Output and all attention weights as JSON."""
    for name in ENCODERS:
        with folder_of(name) as folder, serve(folder) as server:
            columns = ["attnd", "ONNX Runtime + orjson", "attnd, 90th percentile", "ONNX Runtime's"]
            title = f"{name}: output and all attention as JSON (ms); {sides(server)}"
            heading(title, "Tokens", *columns, "transformers + json")
            bert = load_model(folder, attn_implementation="eager").base_model
            sessions = onnx_peer.sessions(name, "float32", shows_attention=True)
            for length in JSON_LENGTHS:
                rows = tokens(length)
                for session in sessions:
                    check_same_work(server, {"tokens": rows}, session.with_attention(rows))
                contenders: dict[str, Work] = {
                    "attnd": Call(server, "/v1/forward", {"tokens": rows}),
                    "peer": fastest([partial(onnx_json, session, rows) for session in sessions]),
                    "transformers": partial(transformers_json, bert, rows),
                }
                ours, peer, slow = (
                    np.percentile(times, [50, 90]) for times in sample(contenders, effort).values()
                )
                cells = *against(ours[0], peer[0]), *against(ours[1], peer[1])
                row(length, *cells, against(ours[0], slow[0])[1])


def one_by_one(session: onnx_peer.Session, rows: list[list[int]]) -> list[Any]:
    """Which spares the peer the padding."""
    return [session.pooled([single]) for single in rows]


def pooled_table(name: str, inputs: dict[str, list[list[int]]], effort: Effort) -> None:
    with (
        folder_of(name) as folder,
        serve(folder) as floats,
        serve(folder, "--quantize=int8") as rounded,
    ):
        columns = "attnd, float32", "ONNX Runtime", "attnd, int8", "ONNX Runtime, int8"
        heading(f"{name}: pooled output (ms); {sides(floats)}", "Tokens", *columns)
        sessions = {form: onnx_peer.sessions(name, form) for form in ("float32", "int8")}
        for label, rows in inputs.items():
            request = {"tokens": rows, "return": ["pooled"]}
            for session in sessions["float32"]:
                check_same_work(floats, request, {"pooled": session.pooled(rows)})
            contenders: dict[str, Work] = {}
            for form, server in (("float32", floats), ("int8", rounded)):
                ways: list[Work] = [partial(session.pooled, rows) for session in sessions[form]]
                if len(rows) > 1:
                    ways += [partial(one_by_one, session, rows) for session in sessions[form]]
                contenders[form] = Call(server, "/v1/forward", request)
                contenders[f"peer, {form}"] = fastest(ways)
            times = list(race(contenders, effort).values())
            row(label, *against(*times[:2]), *against(*times[2:]))


def pooled(effort: Effort) -> None:
    """The mean of the output, with no attention weights, in float32 and int8."""
    for name in ENCODERS:
        pooled_table(name, {str(length): tokens(length) for length in POOLED_LENGTHS}, effort)


def batch(effort: Effort) -> None:
    """The same for many rows of different lengths."""
    lengths = random.Random(0).choices(range(8, 129), k=4 if effort.is_quick else 32)
    inputs = {f"{len(lengths)} rows of 8 to 128": tokens(*lengths)}
    for name in ENCODERS:
        pooled_table(name, inputs, effort.for_long_work())

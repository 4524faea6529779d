"""One request at a time, against ONNX Runtime and transformers in this process."""

import json
import random
import subprocess
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import orjson
import torch

from tests.bench import onnx_peer
from tests.bench.models import folder_of, serve, tokens
from tests.bench.timing import (
    THREADS,
    Call,
    Effort,
    Work,
    heading,
    interleave,
    milliseconds,
    race,
    ratio,
    row,
    take_turn,
)
from tests.parity.reference import load_model
from tests.parity.server import PROGRAM, Server

ENCODERS = ("MiniLM-L6", "BERT-base")
JSON_LENGTHS = (16, 128)
POOLED_LENGTHS = {
    "16": [16],
    "128": [128],
    "512": [512],
    "32 rows of 8 to 128": random.Random(0).choices(range(8, 129), k=32),
}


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


def attention_as_json(effort: Effort) -> None:
    """Output and all attention weights as JSON."""
    columns = ["attnd", "ONNX Runtime + orjson", "Ratio", "transformers + json", "Ratio"]
    heading("Output and all attention as JSON (ms)", "Model, tokens", *columns)
    for name in ENCODERS:
        with folder_of(name) as folder, serve(folder) as server:
            bert = load_model(folder, attn_implementation="eager").base_model
            sessions = onnx_peer.sessions(bert, shows_attention=True)
            for length in JSON_LENGTHS:
                rows = tokens(length)
                contenders: dict[str, Work] = {
                    "attnd": Call(server, "/v1/forward", {"tokens": rows}),
                    "transformers": partial(transformers_json, bert, rows),
                }
                for graph, session in sessions.items():
                    check_same_work(server, {"tokens": rows}, session.with_attention(rows))
                    contenders[graph] = partial(onnx_json, session, rows)
                times = race(contenders, effort)
                ours, slow = times.pop("attnd"), times.pop("transformers")
                peer = min(times.values())
                cells = [milliseconds(ours), milliseconds(peer), ratio(peer / ours)]
                cells += [milliseconds(slow), ratio(slow / ours)]
                row(f"{name}, {length}", *cells)


def one_by_one(session: onnx_peer.Session, rows: list[list[int]]) -> list[Any]:
    return [session.pooled([single]) for single in rows]


def pooled(effort: Effort) -> None:
    """The mean of the output, with no attention weights."""
    heading("Pooled output (ms)", "Model, tokens", "attnd", "ONNX Runtime", "Ratio")
    for name in ENCODERS:
        with folder_of(name) as folder, serve(folder) as server:
            bert = load_model(folder, attn_implementation="eager").base_model
            sessions = onnx_peer.sessions(bert, shows_attention=False)
            for label, lengths in POOLED_LENGTHS.items():
                rows = tokens(*(lengths[:4] if effort.is_quick else lengths))
                request = {"tokens": rows, "return": ["pooled"]}
                contenders: dict[str, Work] = {"attnd": Call(server, "/v1/forward", request)}
                for graph, session in sessions.items():
                    check_same_work(server, request, {"pooled": session.pooled(rows)})
                    contenders[graph] = partial(session.pooled, rows)
                    if len(rows) > 1:  # Which spares the peer the padding.
                        contenders[f"{graph}, row by row"] = partial(one_by_one, session, rows)
                times = race(contenders, effort.for_long_work() if len(rows) > 1 else effort)
                ours, peer = times.pop("attnd"), min(times.values())
                cells = milliseconds(ours), milliseconds(peer), ratio(peer / ours)
                row(f"{name}, {label}", *cells)


def peak(effort: Effort) -> None:
    """BERT-base's products as a share of what the processor can do."""
    length, program = 128, Path(PROGRAM).with_name("fma_peak")
    with folder_of("BERT-base") as folder, serve(folder) as server:
        config = json.loads((folder / "config.json").read_text())
        width, d_ff = config["hidden_size"], config["intermediate_size"]
        products_a_token = 4 * width * width + 2 * width * d_ff + 2 * length * width
        gigaflop = 2 * products_a_token * length * config["num_hidden_layers"] / 1e9
        call = Call(server, "/v1/forward", {"tokens": tokens(length), "return": ["pooled"]})
        measures = {
            "attnd": lambda: gigaflop / take_turn(call, effort.turn_seconds),
            "peak": lambda: float(subprocess.check_output([program, str(THREADS)])),
        }
        ours, limit = interleave(measures, effort.rounds).values()
    heading("Share of the FMA peak (GFLOP/s)", "Model, tokens", "attnd", "Peak", "Share")
    row(f"BERT-base, {length}", f"{ours:.0f}", f"{limit:.0f}", f"{ours / limit:.0%}")

"""Requests in which one size is as large as the limits allow, and all else as small as can be.

A narrow model keeps the arithmetic short, so that what else grows with a size shows.
"""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any

Json = dict[str, Any]

MODELS = Path("tests/fixtures/models")
ROWS, TOKENS, LAYERS, HEADS, VOCABULARY = 256, 16384, 4096, 2048, 4_000_000
NARROW = {"architecture": "decoder", "d_model": 2, "heads": 1, "tie_embeddings": True}
LSH: Json = {"attention": "lsh", "hashes": 64, "chunks_before": 64, "chunks_after": 64}


@dataclass
class Case:
    name: str
    path: str
    body: Callable[[], Json]  # made only when it is its turn
    model: str = ""


def sized(rows: int = 1, tokens: int = 1, **config: Any) -> Json:
    return {"config": NARROW | config, "tokens": [[1] * tokens] * rows}


SIZES = {
    "layers": sized(layers=LAYERS),
    "two stacks": sized(layers=LAYERS, architecture="encoder-decoder", d_model=1),
    "heads": sized(tokens=64, d_model=HEADS, heads=HEADS, d_ff=1),
    "heads by tokens": sized(tokens=4096, d_model=256, heads=256, d_ff=1),
    "d_ff": sized(tokens=4, d_ff=1 << 20),
    "vocabulary": sized(vocab_size=VOCABULARY),
    "vocabulary by tokens": sized(tokens=200, vocab_size=100_000),
    "rows": sized(rows=ROWS, tokens=2),
    "tokens": sized(tokens=TOKENS - 2),
    "rows by tokens": sized(rows=ROWS, tokens=2048),
    "hashes": sized(tokens=4096, **LSH),
    "buckets": sized(tokens=4096, attention="lsh", buckets=1 << 20),
    "chunk": sized(tokens=TOKENS - 2, attention="lsh", chunk_length=TOKENS // 2, hashes=2),
    "segments": sized(tokens=TOKENS - 2, positions="xl", segment_length=1, memory_length=1 << 24),
    "positions": sized(positions="learned", max_positions=1 << 24),
}

ALL = 1 << 30
FORWARD: dict[str, Json] = {
    "output": {"return": ["output", "pooled", "hidden_states"]},
    "trace": {"return": ["trace"]},
    "attention": {"return": ["attention"]},
    "ranked attention": {"return": ["attention"], "reduce": {"top_k": 1024}},
    "ranked last": {"reduce": {"heads": "max", "top_k": ALL}, "select": {"positions": [-1]}},
    "statistics": {"return": ["head_stats"]},
    "rollout": {"return": ["rollout"], "select": {"positions": [-1]}},
    "predictions": {"return": ["predictions"], "top_k": ALL},
    "lens": {"return": ["logit_lens"], "top_k": ALL},
    "logits": {"return": ["logits"], "logit_ids": [0] * 100},
    "attribution": {"return": ["attribution"], "attribute": {"method": "integrated_gradients"}},
    "activations": {"return": [], "activations": ["*", "*.*.*", "*.*.*.*"]},
    "wrong name": {"activations": ["layers.4000." + "x" * 60]},
    "wrong weight": {"weights": {"encoder.layers.4000." + "x" * 60: [1]}},
    "edit": {"return": ["pooled"], "edits": [{"at": "layers.*.attn.scores", "op": "zero"}]},
}
ONE: Json = {"max_new_tokens": 1}
GENERATE: dict[str, Json] = {
    "top_k": ONE | {"temperature": 1, "top_k": VOCABULARY},
    "top_p": ONE | {"temperature": 1000, "top_p": 0.999},
    "beams": {"max_new_tokens": 2, "beams": ROWS},
    "attention": {"max_new_tokens": 2, "return": ["attention"], "reduce": {"top_k": ALL}},
}

ZERO = {"at": "embed", "op": "zero"}
LONG = {"max_new_tokens": TOKENS - 1, "config": NARROW | {"vocab_size": 999, "eos_id": 998}}
Bodies = dict[str, Callable[[], Json]]
LISTS: dict[str, Bodies] = {
    "forward": {
        "ids": lambda: {"tokens": [1] * 15_000_000},
        "lists": lambda: {"tokens": [[1]] * 3_000_000},
        "keys": lambda: {"weights": {str(i): 1 for i in range(2_000_000)}, "config": {}},
        "return": lambda: sized() | {"return": ["memory"] * 3_000_000},
        "logit_ids": lambda: sized() | {"return": ["logits"], "logit_ids": [1] * 10_000_000},
        "select": lambda: sized() | {"select": {"positions": [0] * 10_000_000}},
        "names": lambda: SIZES["layers"] | {"activations": ["layers.*.attn.q"] * 4096},
        "long name": lambda: SIZES["layers"] | {"activations": ["x" * 10_000_000]},
        "many edits": lambda: sized(tokens=1024) | {"edits": [ZERO] * 16384},
        "edits by layers": lambda: SIZES["layers"] | {"edits": [ZERO] * 16384},
        "edits by positions": lambda: (
            sized(ROWS, 1024) | {"edits": [ZERO | {"positions": list(range(1024))}] * 4096}
        ),
        "mask": lambda: sized(tokens=3000) | {"masks": {"blocked": [[0] * 3000] * 3000}},
        "memory": lambda: (
            sized(tokens=96, positions="xl", d_model=1, memory_length=1 << 24)
            | {"memory": {"states": [[[[0]] * 500_000]], "positions": [500_000]}}
        ),
    },
    "generate": {
        "new tokens": lambda: sized(ROWS) | LONG,
        "stream": lambda: sized(ROWS) | LONG | {"stream": True},
        "beams by tokens": lambda: sized() | LONG | {"beams": ROWS},
        "history": lambda: sized() | LONG | {"return": ["attention"], "select": {"positions": [0]}},
    },
    "embeddings": {"inputs": lambda: {"input": [[1] * 2048] * 2048}},
    "attention": {"keys": lambda: dict.fromkeys("qkv", [[1]] * TOKENS) | {"return": ["output"]}},
    "mask": {"queries": lambda: {"queries": 8192, "masks": {"causal": True}}},
    "positional-encoding": {
        "length": lambda: {"length": TOKENS, "d_model": 4096},
        "width": lambda: {"length": 1, "d_model": 1 << 26},
    },
    "layer-norm": {"rows": lambda: {"input": [[1]] * 3_000_000}},
    "feed-forward": {
        "units": lambda: {"input": [[1]] * 8000, "w1": [[1]] * 8000, "w2": [[1] * 8000]}
    },
    "learning-rate": {"steps": lambda: {"steps": [1] * 10_000_000}},
}

TEXTS = {"words": "a ", "one word": "a", "spaces": " ", "marks": "\u0301", "masks": "[MASK]"}


def text_of(unit: str) -> Json:
    return {"text": unit * (24_000_000 // len(unit.encode()))}


def all_cases() -> Iterator[Case]:
    for route, asks in {"forward": FORWARD, "generate": GENERATE}.items():
        for size, base in SIZES.items():
            for ask, fields in asks.items():
                yield Case(f"{route}/{size}/{ask}", f"/v1/{route}", partial(dict, base | fields))
    for route, bodies in LISTS.items():
        for name, body in bodies.items():
            yield Case(f"{route}/{name}", f"/v1/{route}", body)
    for model in ["bert", "gpt2", "llama", "t5"]:
        for name, unit in TEXTS.items():
            yield Case(f"text/{model}/{name}", "/v1/tokenize", partial(text_of, unit), model)
        yield Case(
            f"text/{model}/ids", "/v1/detokenize", lambda: {"tokens": [9] * 3_000_000}, model
        )

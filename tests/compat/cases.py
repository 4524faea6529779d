"""The requests that both builds get.

Every model gets every request of `model_requests`, whether or not it can answer it: a refusal has
to stay the same too. Nothing here says what a reply should hold, since the base does.
"""

import json
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from tests.compat.program import Request

Json = dict[str, Any]

DECODER = {"architecture": "decoder"}
BOTH = {"architecture": "encoder-decoder"}
REFORMER = {"attention": "lsh", "chunk_length": 3, "reversible": True, "positions": "axial"}
XL = {"positions": "xl", "segment_length": 3, "memory_length": 4}
CONFIGS: dict[str, Json] = {
    "encoder": {"positions": "learned", "activation": "gelu"},
    "decoder": DECODER | {"norm": "pre", "activation": "gelu_tanh", "tie_embeddings": True},
    "no-positions": DECODER | {"positions": "none", "final_norm": True, "eos_id": 3, "pad_id": 0},
    "encoder-decoder": BOTH | {"decoder_layers": 2, "scale_embeddings": True},
    "two-vocabularies": BOTH | {"norm": "pre", "target_vocab_size": 13, "positions": "learned"},
    "local-encoder": {"attention": "local", "chunk_length": 3, "chunks_after": 1},
    "local-decoder": DECODER | {"attention": "local", "chunk_length": 3, "positions": "axial"},
    "lsh-encoder": {"attention": "lsh", "chunk_length": 3, "buckets": 4},
    "lsh-encoder-decoder": BOTH | {"attention": "lsh", "chunk_length": 3},
    "reversible": {"reversible": True},
    "reformer": DECODER | REFORMER | {"hashes": 2},
    "xl-encoder": XL,
    "xl-decoder": DECODER | XL | {"norm": "pre"},
}

ROWS = [[5, 3, 8, 4, 5, 3, 9, 6, 7, 4, 2], [7, 4, 9, 7, 4, 6, 2]]
TARGETS = [[2, 6, 3, 8, 2], [2, 5, 2]]
PADDED = [ROWS[0], ROWS[1] + [1] * 4]
TEXTS = ["The cat sat on the mat.", "3 March 2021, Café 한 🙂"]
RESULTS = [
    *("output", "attention", "decoder_attention", "cross_attention", "encoder_output"),
    *("hidden_states", "decoder_hidden_states", "logits", "predictions", "loss", "logprobs"),
    *("pooled", "memory", "trace", "head_stats", "rollout", "logit_lens", "attribution"),
]
HEAD_POINTS = ["q", "k", "v", "scores", "pattern", "z", "out"]
POINTS = [
    *("resid_pre", "resid_mid", "resid_post", "ffn.pre", "ffn.post", "ffn.out", "attn.buckets"),
    *(f"attn.{point}" for point in HEAD_POINTS),
]
NAMES = ["embed", "pos_embed", *(f"layers.0.{point}" for point in POINTS)]
DECODER_NAMES = [
    *(f"decoder.{name}" for name in NAMES),
    *(f"decoder.layers.0.cross.{point}" for point in HEAD_POINTS),
]
OPS: dict[str, Json] = {
    "zero": {"positions": [1]},
    "scale": {"value": 0.75},
    "add": {"value": 0.25, "rows": [1]},
    "set": {"value": 0.5, "positions": [0, -1]},
    "copy": {"from_row": 0, "rows": [1]},
}
MASKS: dict[str, Any] = {
    "causal": True,
    "window": 3,
    "lengths": [9, 4],
    "padding": [0, 0, 1, 0, 0, 0, 0, 0, 0, 0, 1],
    "blocked": [[i == 2 or (i + j) % 3 == 0 for j in range(11)] for i in range(11)],
    "allowed": [1, 1, 0, 1, 1, 1, 0, 1, 1, 1, 1],
    "bias": [0.5, None, -1, 0, 2, 0, 0, 0.25, 0, 0, 1],
}
ENCODINGS: dict[str, Json] = {
    "decimals": {"decimals": 3},
    "base64": {"encoding": "base64"},
    "base64 f16": {"encoding": "base64", "dtype": "f16"},
    "safetensors": {"encoding": "safetensors"},
    "safetensors f16": {"encoding": "safetensors", "dtype": "f16"},
}


def edit(at: str, op: str = "scale") -> Json:
    return {"edits": [{"at": at, "op": op, **OPS[op]}]}


def returning(*results: str, **fields: Any) -> Json:
    return {"return": results, **fields}


def forward_fields(two_stacks: bool, width: int) -> Iterator[tuple[str, Json]]:
    """What is added to the rows of ids; None takes a field away."""
    names = NAMES + DECODER_NAMES if two_stacks else NAMES
    every = ["*", "*.*.*", "*.*.*.*"] + (["decoder.*", "decoder.*.*.*.*"] if two_stacks else [])
    chosen = {"layers": [-1], "heads": [1, 0], "positions": [-1, 0]}
    select = {"select": chosen, "target_select": chosen if two_stacks else None}
    first = {"select": {"layers": [0]}}
    text = {"tokens": None, "text": TEXTS, "truncate": True}

    for result in RESULTS:
        yield f"return {result}", returning(result)
        yield f"select {result}", returning(result, **select)
    yield "return nothing", returning()
    yield "all activations", {"activations": every}
    yield "select activations", returning(activations=every, **select)
    yield "logit_ids", returning("logits", "predictions", logit_ids=[1, 0], top_k=2)
    for name, encoding in ENCODINGS.items():
        wanted = returning("output", "head_stats", activations=["layers.0.attn.*"])
        yield f"encoding {name}", wanted | encoding

    # What a pass that stops early must still answer, warn of and refuse.
    for name in names:
        yield f"early {name}", returning(activations=[name])
    for result in ("attention", "head_stats", "hidden_states", "logit_lens", "rollout", "trace"):
        yield f"early {result}", returning(result, **first)
    for result in ("decoder_attention", "cross_attention", "decoder_hidden_states"):
        yield f"early {result}", returning(result, target_select={"layers": [0]})
    later_faults: dict[str, Json] = {
        "an edit": edit("layers.1.attn.z"),
        "a wrong edit": {"edits": [{"at": "layers.1.attn.z", "op": "zero", "heads": [99]}]},
        "an overflow": {"edits": [{"at": "layers.1.ffn.*", "op": "scale", "value": 3e38}]},
        "no visible key": {"tokens": PADDED, "masks": {"blocked": MASKS["blocked"]}},
        "no visible target key": {"target_masks": {"blocked": [1, 0, 0, 0, 0]}},
        "no visible source key": {"cross_masks": {"blocked": [1] * 11}},
        "idle fields": {"top_k": 2, "label_smoothing": 0.1, "reduce": {"top_k": 2}},
    }
    for name, fields in later_faults.items():
        yield f"early embed with {name}", returning(activations=["embed"]) | fields
        yield f"early attention with {name}", returning("attention", **first) | fields

    for name in names:
        op = "zero" if name.endswith("buckets") else "scale"
        yield f"edit {name}", returning("output", activations=[name]) | edit(name, op)
    for op in OPS:
        for at in ("*", "layers.*.*", "layers.*.attn.*", "layers.*.ffn.*", "decoder.*.*.*.*"):
            yield f"edit {op} {at}", edit(at, op)
    vector = {"at": "layers.*.resid_mid", "op": "add", "value": [i / 8 for i in range(width)]}
    yield "edit twice", {"edits": [vector, {"at": "layers.0.attn.z", "op": "zero", "heads": [1]}]}

    for reduce in ({"heads": "mean"}, {"heads": "max", "top_k": 2}, {"top_k": 3}):
        yield f"reduce {' '.join(reduce)}", {"reduce": reduce}
    yield "reduce words", text | {"reduce": {"words": True}, "target_tokens": None}
    yield "text", text | {"offset_unit": "utf16"}
    yield "text pairs", text | {"text_pair": TEXTS[::-1], "return": ["pooled"]}

    for name, mask in MASKS.items():
        yield f"masks {name}", {"tokens": PADDED, "masks": {name: mask}}
    yield "masks not causal", {"masks": {"causal": False}}
    yield "masks of the target", {"target_masks": {"window": 2}, "cross_masks": {"window": 4}}
    for side, mask in (("right", [1] * 7 + [0] * 4), ("left", [0] * 4 + [1] * 7)):
        padded = {"tokens": PADDED, "attention_mask": [[1] * 11, mask]}
        yield f"padding {side}", padded
        for result in ("loss", "pooled", "head_stats", "memory", "attribution"):
            yield f"padding {side} {result}", padded | returning(result)
    yield "position_ids", {"position_ids": [list(range(3, 14)), list(range(9, 2, -1))]}
    yield "token_type_ids", {"token_type_ids": [[0] * 5 + [1] * 6, [1] * 7]}
    vectors = [[(i * j % 7 - 3) / 4 for j in range(width)] for i in range(5)]
    yield "embeddings", {"tokens": None, "embeddings": [vectors, vectors[::-1]]}
    yield "segments", {"segment_length": 2, "memory_length": 3}
    yield "no target", {"target_tokens": None}

    scored = returning("loss", "logprobs", label_smoothing=0.1, target_tokens=None)
    yield "labels of tokens", scored | {"labels": [[0, -100, *[1] * 9], [1, 0] * 3 + [1]]}
    yield "labels of rows", scored | {"labels": [1, 0]}
    yield "labels of text", scored | text | {"target_text": TEXTS[::-1]}

    integrated = {"method": "integrated_gradients", "steps": 18}
    attributions: dict[str, Json] = {
        "of one logit": {"attribute": {"id": 1, "position": 1}},
        "integrated": {"attribute": integrated},
        "from a baseline": {"attribute": integrated | {"baseline_id": 1, "steps": 30}},
        "with edits": edit("layers.*.*"),
        "with a copy": edit("embed", "copy"),
    }
    for name, fields in attributions.items():
        yield f"attribution {name}", returning("attribution") | fields


def generate_fields(two_stacks: bool) -> Iterator[tuple[str, Json]]:
    stack = "decoder." if two_stacks else ""
    seen = returning("attention", "logprobs", *(["cross_attention"] if two_stacks else []))
    searches: dict[str, Json] = {
        "greedy": {},
        "sampled": {"temperature": 0.9, "top_k": 6, "top_p": 0.9, "seed": 7},
        "beams": {"beams": 3, "length_penalty": 0.7},
        "streamed": {"stream": True, "temperature": 1.2, "seed": 1},
    }
    for name, search in searches.items():
        yield name, search
        yield f"{name} attention", search | seen
        yield f"{name} edits", search | seen | edit(f"{stack}layers.*.*", "set")
        yield f"{name} text", search | {"tokens": None, "text": TEXTS, "stop": ["e", " t"]}
    for op in OPS:
        yield f"edit {op}", seen | edit(f"{stack}layers.*.attn.*", op)
    yield "edit the input", seen | edit("*")
    yield "select", seen | {"select": {"layers": [0], "heads": [1], "positions": [0, -1]}}
    yield "reduce", seen | {"reduce": {"heads": "mean", "top_k": 2}}
    yield "padding", seen | {"tokens": PADDED, "attention_mask": [[1] * 11, [0] * 4 + [1] * 7]}
    yield "no prompt", {"tokens": None}
    for name, encoding in ENCODINGS.items():
        yield f"encoding {name}", seen | encoding


def model_requests(choice: Json, two_stacks: bool, width: int) -> Iterator[Request]:
    """`choice` has the `model` or the `config`, whose vectors have `width` components."""
    rows = choice | {"tokens": ROWS}
    targets = {"target_tokens": TARGETS} if two_stacks else {}
    for name, fields in forward_fields(two_stacks, width):
        yield Request(f"forward {name}", "/v1/forward", rows | targets | fields)
    for name, fields in generate_fields(two_stacks):
        yield Request(f"generate {name}", "/v1/generate", rows | {"max_new_tokens": 5} | fields)
    if "config" in choice:
        return
    yield Request("description", f"/v1/models/{choice['model']}")
    others: list[tuple[str, Json]] = [
        ("selftest", {}),
        ("embeddings", {"input": TEXTS, "truncate": True}),
        ("embeddings", {"input": ROWS, "encoding_format": "base64", "dimensions": 4}),
        ("tokenize", {"text": TEXTS}),
        ("tokenize", {"text": TEXTS, "text_pair": TEXTS, "offset_unit": "byte"}),
        ("tokenize", {"text": TEXTS, "side": "target", "add_special_tokens": False}),
        ("detokenize", {"tokens": ROWS}),
        ("detokenize", {"tokens": ROWS, "side": "target", "skip_special_tokens": True}),
    ]
    for route, fields in others:
        yield Request(" ".join([route, *fields]), f"/v1/{route}", choice | fields)


def stored_requests(file: Path, choice: Json) -> Iterator[Request]:
    """Those of a file of cases that the tests compare with PyTorch."""
    for case in json.loads(file.read_text("utf-8")):
        body = case["raw"].encode() if "raw" in case else case.get("request")
        yield Request(f"case {case['name']}", case["path"], choice | body if choice else body)


def memory_requests(choice: Json, memory: Json) -> Iterator[Request]:
    """`memory` is what the base returned for ROWS."""
    rows = choice | {"tokens": ROWS[::-1], "memory": memory}
    for result in RESULTS:
        yield Request(f"memory {result}", "/v1/forward", rows | returning(result))
    inside = {"activations": ["*.*.*.*"], "reduce": {"top_k": 2}} | edit("layers.*.*")
    yield Request("memory inside", "/v1/forward", rows | inside)
    yield Request("memory early", "/v1/forward", rows | returning(activations=["layers.0.attn.*"]))
    for beams in (1, 2):
        search = returning("attention", max_new_tokens=5, beams=beams)
        yield Request(f"memory generate {beams}", "/v1/generate", rows | search)


def long_requests(config: Json) -> Iterator[Request]:
    """Rows that span several of attention's tiles, of the kernels' and of the feed-forward's."""
    wide = config | {"d_model": 72, "heads": 3, "layers": 2}
    wide |= {name: 40 for name in ("chunk_length", "segment_length") if name in config}
    rows = {"config": wide, "tokens": [[i * i % 9 + 1 for i in range(n)] for n in (210, 101)]}
    rows["encoding"] = "base64"
    # With no positions equal tokens tie, and rounding would choose the top ones.
    less = (
        {"select": {"positions": [-1]}}
        if config.get("positions") == "none"
        else {"reduce": {"top_k": 3}}
    )
    wanted = returning("output", "attention", "head_stats", "attribution", **less)
    yield Request("long forward", "/v1/forward", rows | wanted)
    yield Request("long generate", "/v1/generate", rows | returning("logprobs", max_new_tokens=3))
    many = {"tokens": [[i * j % 10 for i in range(100)] for j in range(16)]}
    yield Request("long batch", "/v1/forward", rows | many | returning("pooled"))


ONE_TOKEN = {"tokens": [1]}
ORIGIN = {"Origin": "https://example.org", "Access-Control-Request-Method": "POST"}
PROTOCOL = [
    Request("health", "/health"),
    Request("models", "/v1/models"),
    Request("viewer", "/", method="HEAD"),
    Request("preflight", "/v1/forward", method="OPTIONS", headers=ORIGIN),
    Request("no such route", "/v1/forwards", ONE_TOKEN),
    Request("no such model", "/v1/models/none"),
    Request("NUL in the path", "/v1/models/%00"),
    Request("wrong method", "/health", method="DELETE"),
    Request("no body", "/v1/forward", b""),
    Request("not an object", "/v1/forward", [1]),
    Request("not UTF-8", "/v1/forward", b'{"text": "\xff"}'),
    Request("a BOM", "/v1/forward", b'\xef\xbb\xbf{"tokens": [2.0]}'),
    Request("compressed", "/v1/forward", ONE_TOKEN, headers={"Content-Encoding": "gzip"}),
    Request("metrics", "/metrics"),
]

LIMITS = ["--api-key=key", "--max-body=2K", "--max-batch=2", "--max-tokens=8", "--max-values=500"]
LIMITS += ["--max-parameters=1M", "--max-memory=1MiB"]
KEY = {"Authorization": "Bearer key"}
PAST_LIMITS = [
    Request("no key", "/v1/forward", ONE_TOKEN),
    Request("wrong key", "/v1/forward", ONE_TOKEN, {"Authorization": "Bearer other"}),
    Request("within them", "/v1/forward", ONE_TOKEN, KEY),
    Request("body", "/v1/forward", {"tokens": [1] * 1000}, KEY),
    Request("batch", "/v1/forward", {"tokens": [[1]] * 3}, KEY),
    Request("tokens", "/v1/forward", {"tokens": [1] * 9}, KEY),
    Request("values", "/v1/forward", {"tokens": [1] * 8, "activations": ["*.*.*.*"]}, KEY),
    Request("parameters", "/v1/forward", ONE_TOKEN | {"config": {"d_model": 1024}}, KEY),
    Request("memory", "/v1/forward", ONE_TOKEN | {"config": {"d_model": 256}}, KEY),
    Request("new tokens", "/v1/generate", ONE_TOKEN | {"config": DECODER}, KEY),
]

"""/v1/weights holds transformers' own parameters, to the bit, however a family fuses them."""

import json
from pathlib import Path

import pytest
import torch

from tests.parity import hooks
from tests.parity.reference import load_model
from tests.parity.server import download, serving

FIXTURES = [
    file.parent
    for file in sorted(Path("tests/fixtures/models").glob("*/config.json"))
    if json.loads(file.read_text())["model_type"] in hooks.FAMILIES
]
PUBLISHED = ["openai-community/gpt2", "EleutherAI/pythia-160m", "HuggingFaceTB/SmolLM2-135M"]
PUBLISHED += ["google-bert/bert-base-uncased", "answerdotai/ModernBERT-base", "google-t5/t5-small"]
SEPARATE = {"q": "query|q|q_lin|q_proj", "k": "key|k|k_lin|k_proj", "v": "value|v|v_lin|v_proj"}
IDS = [7, 0, 7, 11]


def matrix(module):
    """(in, out), which is how GPT-2's Conv1D alone keeps it."""
    return module.weight.T if isinstance(module, torch.nn.Linear) else module.weight


def projections(attention, d_head, d_queries):
    """w_q, w_k and w_v, each (D, heads * d)."""
    if hooks.find(attention, SEPARATE["q"]):
        return [matrix(hooks.find(attention, path)) for path in SEPARATE.values()]
    fused = matrix(hooks.find(attention, "c_attn|qkv_proj|Wqkv|query_key_value"))
    if hasattr(attention, "query_key_value"):  # head by head
        return [part.flatten(1) for part in fused.unflatten(1, (-1, 3, d_head)).unbind(2)]
    return [fused[:, :d_queries], *fused[:, d_queries:].chunk(2, dim=1)]


def layer_weights(layer, points, d_head):
    for kind in ("attn", "cross"):
        if attention := kind in points and hooks.find(layer, points[kind]):
            w_o = matrix(hooks.find(layer, points.get(f"{kind}.raw", points[f"{kind}.out"])))
            yield f"{kind}.w_o", w_o.unflatten(0, (-1, d_head))
            for name, w in zip("qkv", projections(attention, d_head, len(w_o)), strict=True):
                yield f"{kind}.w_{name}", w.unflatten(1, (-1, d_head)).transpose(0, 1)
    yield "ffn.w_out", matrix(hooks.find(layer, points["ffn.post"].rstrip("<")))


def expected_weights(model):
    config = model.config.get_text_config()
    points = hooks.layer_points(model.config)
    for prefix, stack in hooks.stacks(model).items():
        layers = hooks.find(stack, hooks.FAMILIES[model.config.model_type][0])
        for index in (0, len(layers) - 1):
            attention = hooks.find(layers[index], points["attn"])
            sizes = "attention_head_size|head_dim|head_size|key_value_proj_dim"
            d_head = (
                hooks.find(attention, sizes) or config.hidden_size // config.num_attention_heads
            )
            for name, weight in layer_weights(layers[index], points, d_head):
                yield f"{prefix}layers.{index}.{name}", weight
    if head := model.get_output_embeddings():
        is_scaled = getattr(config, "scale_decoder_outputs", False)
        yield "unembed", matrix(head)[:, IDS] * (config.d_model**-0.5 if is_scaled else 1)


@pytest.mark.parametrize("source", [*FIXTURES, *PUBLISHED], ids=lambda source: Path(source).name)
def test_weights_are_those_of_transformers(source):
    folder = source if isinstance(source, Path) else download(source)
    expected = dict(expected_weights(load_model(folder)))
    request = {"names": list(expected), "ids": IDS, "encoding": "safetensors"}
    with serving("--serve-weights", "--model", folder) as server:
        found = server.post("/v1/weights", request)
    for name, weight in expected.items():
        assert torch.equal(found[name], weight), name

"""Random configs, masks and weights against torch.nn's Transformer layers."""

import random

import pytest
import torch

from tests.parity.server import serving
from tests.parity.twin import ACTIVATIONS, TINY, Twin

pytestmark = pytest.mark.quick

SUBJECT = "random configs"
RESULTS = ["output", "attention", "hidden_states", "logits"]
DECODER_RESULTS = [
    "encoder_output",
    "decoder_hidden_states",
    "decoder_attention",
    "cross_attention",
]


@pytest.fixture(scope="module")
def server():
    with serving() as server:
        yield server


def random_config(draw):
    heads = draw.choice([1, 2, 3, 4, 8])
    config = {
        "architecture": draw.choice(["encoder", "decoder", "encoder-decoder"]),
        "vocab_size": draw.randint(16, 90),
        "d_model": heads * draw.choice([4, 5, 8, 13, 16, 24]),
        "heads": heads,
        "layers": draw.randint(1, 3),
        "d_ff": draw.randint(1, 150),
        "norm": draw.choice(["pre", "post"]),
        "final_norm": draw.random() < 0.5,
        "norm_eps": draw.choice([1e-12, 1e-5, 1e-2]),
        "activation": draw.choice(list(ACTIVATIONS)),
        "positions": draw.choice(["sinusoidal", "learned", "none"]),
        "scale_embeddings": draw.random() < 0.5,
        "tie_embeddings": draw.random() < 0.5,
        "seed": draw.randrange(2**31),
    }
    if config["positions"] == "learned":
        config["max_positions"] = draw.randint(140, 200)
    if config["architecture"] == "encoder-decoder":
        config["decoder_layers"] = draw.randint(1, 3)
        if draw.random() < 0.5:
            config["target_vocab_size"] = draw.randint(16, 90)
    return config


def random_masks(draw, shape):
    """Every query keeps a key, since PyTorch answers NaN for one that has none."""
    n_rows, _, n_queries, n_keys = shape
    masks = {}
    if n_queries == n_keys and draw.random() < 0.5:
        masks["causal"] = draw.random() < 0.5
    if draw.random() < 0.3:
        masks["bias"] = torch.randn([draw.choice([1, n]) for n in shape]).tolist()
    if n_queries == n_keys and draw.random() < 0.25:
        return masks | {"window": draw.randint(1, n_keys)}
    if draw.random() < 0.4:
        masks["lengths"] = [draw.randint(1, n_keys) for _ in range(n_rows)]
    if draw.random() < 0.3:
        blocked = torch.rand([draw.choice([1, n]) for n in shape[:3]] + [n_keys]) < 0.4
        blocked[..., 0] = False
        masks["blocked"] = blocked.tolist()
    return masks


def random_request(draw, config):
    n_rows, heads = draw.randint(1, 4), config["heads"]
    source, target = (draw.choice([1, 2, 7, 16, 33, 70, 131]) for _ in range(2))
    request = {
        "config": config,
        "tokens": torch.randint(config["vocab_size"], (n_rows, source)).tolist(),
        "masks": random_masks(draw, (n_rows, heads, source, source)),
        "return": RESULTS,
        "encoding": "safetensors",
    }
    if config["architecture"] != "encoder-decoder":
        return request
    n_targets = config.get("target_vocab_size", config["vocab_size"])
    cross_masks = random_masks(draw, (n_rows, heads, target, source))
    return request | {
        "target_tokens": torch.randint(n_targets, (n_rows, target)).tolist(),
        "target_masks": random_masks(draw, (n_rows, heads, target, target)),
        "cross_masks": {k: v for k, v in cross_masks.items() if k in ("bias", "blocked")},
        "return": RESULTS + DECODER_RESULTS,
    }


def test_the_built_in_model(server, assert_agrees):
    request = {"tokens": [[1, 2, 3, 4]], "masks": {"causal": True}, "return": RESULTS}
    assert_agrees(SUBJECT, Twin(TINY)(request), server.post("/v1/forward", request))


@pytest.mark.parametrize("seed", range(100))
def test_a_seed_gives_pytorchs_model(server, assert_agrees, seed):
    draw = random.Random(seed)
    twin = Twin(random_config(draw))
    request = random_request(draw, twin.config)
    assert_agrees(SUBJECT, twin(request), server.post("/v1/forward", request))


@pytest.mark.parametrize("seed", range(100, 130))
def test_a_posted_state_dict(server, assert_agrees, seed):
    draw = random.Random(seed)
    twin = Twin(random_config(draw))
    for parameter in twin.parameters():
        parameter.data += torch.randn_like(parameter) * (0.2 if parameter.dim() == 1 else 0.02)
    weights = {name: tensor.tolist() for name, tensor in twin.state_dict().items()}
    request = random_request(draw, twin.config) | {"weights": weights}
    assert_agrees(SUBJECT, twin(request), server.post("/v1/forward", request))

"""Reformers of random settings against transformers, on rows of every remainder."""

import random
from pathlib import Path

import pytest
import torch

from tests.fixtures.models.checkpoints import Checkpoint, save
from tests.fixtures.models.reformer import SMALL
from tests.parity.reformer import ReformerReference
from tests.parity.server import serving


def draw_checkpoint(draw: random.Random) -> Checkpoint:
    is_decoder = draw.random() < 0.5
    config = SMALL | {
        "is_decoder": is_decoder,
        "attn_layers": ["lsh", *draw.choices(["local", "lsh"], k=2)][:: draw.choice([1, -1])],
        "num_hashes": draw.randint(1, 5),
        "num_buckets": draw.choice([None, 2, 6, [4, 2], [2, 2, 4], 300]),
        "hash_seed": draw.randrange(2**40),
        "max_position_embeddings": 512,
        "axial_pos_shape": [32, 16],
    }
    for kind in ("local", "lsh"):
        config[f"{kind}_attn_chunk_length"] = draw.choice([1, 2, 3, 8, 16, 112])
        config[f"{kind}_num_chunks_before"] = draw.randint(0, 2)
        config[f"{kind}_num_chunks_after"] = 0 if is_decoder else draw.randint(0, 1)
    return Checkpoint("ReformerModelWithLMHead" if is_decoder else "ReformerForMaskedLM", config)


@pytest.mark.parametrize("seed", range(24))
def test_random_reformer(seed: int, tmp_path: Path) -> None:
    draw = random.Random(seed)
    torch.manual_seed(seed)
    save(draw_checkpoint(draw), tmp_path)
    reference = ReformerReference(tmp_path)
    with serving("--model", tmp_path) as server:
        for length in (1, 2, *draw.sample(range(3, 40), 4), draw.randint(113, 300)):
            request = {
                "tokens": [draw.choices(range(1, 29), k=length)],
                "return": ["output", "logits", "attention"],
                "activations": ["layers.*.attn.buckets"],
            }
            expected = reference.forward(request)
            found = server.post("/v1/forward", request | {"encoding": "safetensors"})
            # transformers does not hash a row of one chunk.
            for name, buckets in expected.get("activations", {}).items():
                assert found["activations"][name].tolist() == buckets.tolist()
            for name in request["return"]:
                torch.testing.assert_close(found[name], expected[name], atol=1e-4, rtol=0)

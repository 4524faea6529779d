"""Reformer against transformers', and how much of full attention its hashing finds."""

import random
import tempfile
from pathlib import Path
from typing import Any

import torch
import transformers

from tests.bench.models import PROSE, folder_of, serve
from tests.bench.timing import Call, Effort, heading, milliseconds, race, ratio, row
from tests.parity.server import Server

LENGTH = 16384
SHARED: dict[str, Any] = {"is_decoder": True, "hash_seed": 0, "max_position_embeddings": LENGTH}
SHARED |= {"axial_pos_shape": [128, 128], "num_buckets": [16, 32]}
# Both are 256 wide, with six layers that take turns at being local and LSH, in chunks of 64.
SIZES: dict[str, dict[str, Any]] = {
    "12 heads (transformers' default)": {},
    "2 heads (as reformer-crime-and-punishment)": {"num_attention_heads": 2},
}

KEYS = "layers.6.attn.k"
CHUNK_LENGTH = 32


def race_one(name: str, length: int, effort: Effort) -> None:
    torch.manual_seed(0)
    config = transformers.ReformerConfig(**SHARED, **SIZES[name])
    model: Any = transformers.ReformerModelWithLMHead(config)
    ids = [random.Random(0).choices(range(config.vocab_size), k=length)]
    request = {"tokens": ids, "return": ["loss"]}

    @torch.inference_mode()
    def peer() -> Any:
        return model(torch.tensor(ids), labels=torch.tensor(ids), use_cache=False).loss.item()

    with tempfile.TemporaryDirectory() as folder:
        model.eval().save_pretrained(folder)
        with serve(Path(folder)) as server:
            ours = server.post("/v1/forward", request)["loss"]
            torch.testing.assert_close(ours, peer(), atol=1e-4, rtol=0)
            contenders = {"attnd": Call(server, "/v1/forward", request), "transformers": peer}
            fast, slow = race(contenders, effort).values()
    row(name, milliseconds(fast), milliseconds(slow), ratio(slow / fast))


def speed(effort: Effort) -> None:
    """The loss of 16,384 tokens under a random Reformer, against transformers."""
    length = 1024 if effort.is_quick else LENGTH
    heading(f"Reformer, {length:,} tokens (ms)", "Model", "attnd", "transformers", "Ratio")
    for name in SIZES:
        race_one(name, length, effort)


def real_vectors() -> torch.Tensor:
    """(heads, tokens, d): the keys of GPT-2's middle layer on a page of English. Those of a
    random model would not do, since its attention is nearly even and has nothing to find."""
    text = " ".join(PROSE.read_text().split())
    request = {"text": text[:10_000], "truncate": True, "return": ["pooled"]}
    request |= {"activations": [KEYS], "encoding": "safetensors"}
    with folder_of("GPT-2") as folder, serve(folder) as server:
        keys: torch.Tensor = server.post("/v1/forward", request)["activations"][KEYS][0]
    return keys - keys.mean(dim=1, keepdim=True)


def attend(server: Server, vectors: torch.Tensor, **settings: int) -> torch.Tensor:
    """The weights of an LSH layer whose shared queries and keys are these very vectors."""
    width, name = vectors.shape[-1], "decoder.layers.0.self_attn.qk_proj"
    config = {"architecture": "decoder", "d_model": width, "heads": 1, "positions": "none"}
    request = {
        "config": config | {"attention": "lsh"} | settings,
        "weights": {f"{name}.weight": torch.eye(width).tolist(), f"{name}.bias": [0] * width},
        "embeddings": vectors.tolist(),
    }
    reply = server.post(
        "/v1/forward", request | {"return": ["attention"], "encoding": "safetensors"}
    )
    weights: torch.Tensor = reply["attention"][0, :, 0]
    return weights


def recall(effort: Effort) -> None:
    """How much of full attention's weight LSH finds in 1, 2, 4 and 8 rounds."""
    vectors = real_vectors()[: 1 if effort.is_quick else None]
    length = vectors.shape[1]
    title = f"LSH in chunks of {CHUNK_LENGTH}, on {length:,} of GPT-2's keys"
    heading(title, "Rounds", "Weight recovered", "Keys seen")
    with serve() as server:
        full = attend(server, vectors, chunk_length=length)
        for n_rounds in (1, 2, 4, 8):
            is_seen = attend(server, vectors, chunk_length=CHUNK_LENGTH, hashes=n_rounds) > 0
            share = (is_seen & (full > 0)).sum(dim=-1) / (full > 0).sum(dim=-1)
            row(n_rounds, f"{(full * is_seen).sum(dim=-1).mean():.0%}", f"{share.mean():.0%}")

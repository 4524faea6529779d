"""Reformer against transformers', and how much of full attention its hashing finds."""

import json
import random
import shutil
import subprocess
import tempfile
from pathlib import Path
from typing import Any

import torch
import transformers
from tokenizers import Tokenizer

from tests.bench.models import serve
from tests.bench.timing import Call, Effort, at_least, heading, milliseconds, race, row
from tests.parity.server import PROGRAM

LENGTH = 16384
SHARED = {"is_decoder": True, "hash_seed": 0, "max_position_embeddings": LENGTH}
SHARED |= {"axial_pos_shape": [128, 128], "num_buckets": [16, 32]}
# Both are 256 wide, with six layers that take turns at being local and LSH, in chunks of 64.
SIZES: dict[str, dict[str, Any]] = {
    "12 heads (transformers' default)": {},
    "2 heads (as reformer-crime-and-punishment)": {"num_attention_heads": 2},
}

ROW_TOKENS, CHUNK_LENGTH, N_STEPS = 1024, 32, 300
TAUGHT = {"attention": "lsh", "chunk_length": ROW_TOKENS, "d_model": 64, "heads": 2, "layers": 2}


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
            fast, slow = race(contenders, effort.for_long_work()).values()
    row(name, milliseconds(fast), milliseconds(slow), *at_least(slow / fast, 2))


def speed(effort: Effort) -> None:
    """The loss of 16,384 tokens under a random Reformer, against transformers."""
    length = 1024 if effort.is_quick else LENGTH
    heading(
        f"Reformer, {length:,} tokens (ms)", "Model", "attnd", "transformers", "Ratio", "Target"
    )
    for name in SIZES:
        race_one(name, length, effort)


def teach(folder: Path, n_steps: int) -> list[list[int]]:
    """Trains on this project's C, with one chunk a row. Returns rows that it has not seen."""
    text = {
        part: "".join(file.read_text() for file in sorted(Path(part).rglob("*.c")))
        for part in ("core", "api")
    }
    corpus = folder.with_suffix(".txt")
    corpus.write_text(text["core"])
    flags = ["--text", corpus, "--out", folder, "--config", json.dumps(TAUGHT), "--steps", n_steps]
    flags += ["--join-lines", "--row-tokens", ROW_TOKENS, "--vocab-size", 1024]
    subprocess.run([PROGRAM, "train", *map(str, flags)], check=True, capture_output=True)
    ids = Tokenizer.from_file(str(folder / "tokenizer.json")).encode(text["api"]).ids
    return [ids[first : first + ROW_TOKENS] for first in range(0, 4 * ROW_TOKENS, ROW_TOKENS)]


def recall_of(folder: Path, rows: list[list[int]]) -> tuple[float, float, float]:
    """The mean weight that full attention gives the keys that a query sees; the same if it gave
    every earlier key one weight; and the loss."""
    request = {"tokens": rows, "return": ["loss"], "encoding": "safetensors"}
    request |= {"activations": ["layers.*.attn.q", "layers.*.attn.k", "layers.*.attn.scores"]}
    with serve(folder) as server:
        reply = server.post("/v1/forward", request)
    q, k, scores = (
        torch.stack([value for name, value in reply["activations"].items() if name.endswith(point)])
        for point in (".q", ".k", ".scores")
    )
    is_earlier = torch.ones(ROW_TOKENS, ROW_TOKENS, dtype=torch.bool).tril(-1)[1:]
    full = (q @ k.mT / q.shape[-1] ** 0.5)[..., 1:, :].masked_fill(~is_earlier, -torch.inf)
    is_seen = scores[..., 1:, :].isfinite() & is_earlier
    found = (full.softmax(dim=-1) * is_seen).sum(dim=-1).mean()
    by_chance = (is_seen.sum(dim=-1) / is_earlier.sum(dim=-1)).mean()
    return float(found), float(by_chance), float(reply["loss"])


def recall(effort: Effort) -> None:
    """How much of a trained model's full attention LSH finds in 1, 2, 4 and 8 rounds."""
    title = f"LSH in chunks of {CHUNK_LENGTH}, on rows of {ROW_TOKENS:,} tokens"
    heading(title, "Rounds", "Weight recovered", "Earlier keys seen", "Loss")
    with tempfile.TemporaryDirectory() as parent:
        taught, changed = Path(parent, "taught"), Path(parent, "changed")
        rows = teach(taught, 5 if effort.is_quick else N_STEPS)
        config = json.loads((taught / "config.json").read_text())
        shutil.copytree(taught, changed)
        settings = {str(n): {"chunk_length": CHUNK_LENGTH, "hashes": n} for n in (1, 2, 4, 8)}
        for name, setting in (settings | {"Full attention": {}}).items():
            (changed / "config.json").write_text(json.dumps(config | setting))
            found, by_chance, loss = recall_of(changed, rows)
            row(name, f"{found:.0%}", f"{by_chance:.0%}", f"{loss:.3f}")

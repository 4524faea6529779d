"""A folder that `attnd train` wrote, as nn.Transformer and `tokenizers` read it.

usage: python -m tests.parity.trained     (or `make trained-fixture`)

That writes their answers for tests/fixtures/models/attnd-v1. The folder's other files stand for
what users have trained, so they are made only if they are missing.
"""

import json
import random
import re
import shutil
import subprocess
import tempfile
from pathlib import Path
from typing import Any

import torch
from tokenizers import Tokenizer

from tests.fixtures.models.make import answer, write_cases
from tests.parity.server import PROGRAM
from tests.parity.twin import Json, sinusoids

FIXTURE = Path("tests/fixtures/models/attnd-v1")
ENGLISH = ["one", "two", "three", "four", "five", "six"]
GERMAN = ["eins", "zwei", "drei", "vier", "fünf", "sechs"]


def train(folder: Path, config: Json, *flags: object) -> Path:
    """Numbers in English, into German in reverse."""
    draw = random.Random(0)
    rows = [draw.choices(range(len(ENGLISH)), k=draw.randint(1, 4)) for _ in range(500)]
    source, target, model = folder / "source", folder / "target", folder / "model"
    source.write_text("".join(" ".join(ENGLISH[i] for i in row) + "\n" for row in rows), "utf-8")
    target.write_text(
        "".join(" ".join(GERMAN[i] for i in row[::-1]) + "\n" for row in rows), "utf-8"
    )
    files = ["--source", source, "--target", target, "--out", model]
    command = [PROGRAM, "train", *files, "--config", json.dumps(config), "--threads", 1, *flags]
    subprocess.run(list(map(str, command)), check=True)
    return model


def load_as_documented(folder: Path) -> Any:
    """By the very code that the manual shows."""
    [code] = re.findall(r"```python\n(.*?)```", Path("docs/models.md").read_text("utf-8"), re.S)
    names: Json = {}
    exec(code, names)
    return names["load_layers"](folder)


class Translator:
    def __init__(self, folder: Path) -> None:
        self.config = json.loads((folder / "config.json").read_text())
        self.layers, self.weights = load_as_documented(folder)
        self.source = self.target = Tokenizer.from_file(str(folder / "tokenizer.json"))
        self.table = self.weights.get("target_embedding.weight", self.weights["embedding.weight"])
        if "target_vocab_size" in self.config:
            self.target = Tokenizer.from_file(str(folder / "target_tokenizer.json"))

    def embed(self, table: torch.Tensor, ids: list[int]) -> torch.Tensor:
        width = self.config["d_model"]
        places = self.weights.get("positions.weight", sinusoids(len(ids), width))
        scale = width**0.5 if self.config["scale_embeddings"] else 1
        return (table[ids] * scale + places[: len(ids)])[None]

    @torch.no_grad()
    def logits(self, text: str, written: list[int]) -> torch.Tensor:
        target = [self.config["bos_id"], *written]
        output = self.layers(
            self.embed(self.weights["embedding.weight"], self.source.encode(text).ids),
            self.embed(self.table, target),
            tgt_mask=self.layers.generate_square_subsequent_mask(len(target)),
        )
        head = self.weights.get("head.weight", self.table)
        return torch.nn.functional.linear(output, head, self.weights.get("head.bias"))

    def pieces(self, ids: list[int]) -> list[str]:
        return [self.target.id_to_token(i).replace("▁", " ") for i in ids]

    def forward(self, request: Json) -> Json:
        written = self.target.encode(request["target_text"]).ids[:-1]
        logits, read = self.logits(request["text"], written), [self.config["bos_id"], *written]
        best = self.pieces(logits[0].argmax(-1).tolist())
        return {
            "tokens": [self.source.encode(request["text"]).ids],
            "target_tokens": [read],
            "target_pieces": [self.pieces(read)],
            "logits": logits,
            "predictions": [[[{"label": label}] for label in best]],
        }

    def generate(self, request: Json) -> Json:
        ids: list[int] = []
        while len(ids) < request["max_new_tokens"] and self.config["eos_id"] not in ids:
            ids.append(int(self.logits(request["text"], ids)[0, -1].argmax()))
        result = {"tokens": ids, "pieces": self.pieces(ids), "text": self.target.decode(ids)}
        return {"results": [result]}


FORWARD: Json = {"text": "two six five", "target_text": "fünf sechs zwei", "top_k": 1}
FORWARD |= {"return": ["logits", "predictions"]}
GENERATE: Json = {"text": "five one four", "max_new_tokens": 8}


def main() -> None:
    if not FIXTURE.exists():
        config = {"d_model": 16, "heads": 2, "d_ff": 24, "layers": 2, "decoder_layers": 1}
        with tempfile.TemporaryDirectory() as work:
            flags = "--separate-vocabularies", "--vocab-size", 60, "--steps", 1000
            model = train(Path(work), config, *flags, "--batch-tokens", 256)
            training_only = shutil.ignore_patterns("checkpoint.*", "settings.*", "*.csv", "*.svg")
            shutil.copytree(model, FIXTURE, ignore=training_only)
    translator = Translator(FIXTURE)
    cases = answer("/v1/forward", iter([("logits", FORWARD)]), translator.forward)
    cases += answer("/v1/generate", iter([("greedy", GENERATE)]), translator.generate)
    write_cases(FIXTURE / "cases.json", cases)


if __name__ == "__main__":
    main()

"""The benchmarks' models and inputs."""

import random
import tempfile
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager
from pathlib import Path

from tests.bench.timing import THREADS
from tests.parity.server import Server, download, serving

MODELS = {
    "MiniLM-L6": "sentence-transformers/all-MiniLM-L6-v2",
    "BERT-base": "google-bert/bert-base-uncased",
    "GPT-2": "openai-community/gpt2",
}


@contextmanager
def folder_of(name: str) -> Iterator[Path]:
    """The model without sentence-transformers' files, which would hold MiniLM to 256 tokens."""
    source = download(MODELS[name])
    with tempfile.TemporaryDirectory() as folder:
        for file in ("config.json", "model.safetensors", "tokenizer.json"):
            Path(folder, file).symlink_to(source / file)
        yield Path(folder)


def serve(folder: Path | None = None, *flags: object) -> AbstractContextManager[Server]:
    return serving("--threads", THREADS, *flags, *(["--model", folder] if folder else []))


def tokens(*lengths: int) -> list[list[int]]:
    """Rows of ids that are ordinary words to each of the models."""
    draw = random.Random(0)
    return [[draw.randrange(2000, 20000) for _ in range(length)] for length in lengths]

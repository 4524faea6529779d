"""The benchmarks' models and inputs."""

import random
import re
import tempfile
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager
from pathlib import Path
from urllib.request import urlopen

from tests.bench.timing import THREADS
from tests.parity.server import Server, download, serving

MODELS = {
    "MiniLM-L6": "sentence-transformers/all-MiniLM-L6-v2",
    "BERT-base": "google-bert/bert-base-uncased",
    "GPT-2": "openai-community/gpt2",
    "SmolLM2-135M": "HuggingFaceTB/SmolLM2-135M-Instruct",
}


PROSE = Path("/usr/share/common-licenses/GPL-3")  # Debian and Ubuntu have it, and it never changes
CPU_FLAGS = set(Path("/proc/cpuinfo").read_text().split())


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


def kernels_of(server: Server) -> str:
    """The instruction set that attnd says it uses."""
    with urlopen(f"http://127.0.0.1:{server.port}/metrics") as reply:
        name = re.findall(r'kernels="(\w+)"', reply.read().decode())[0]
    return f"{name} with VNNI" if name == "avx512" and "avx512_vnni" in CPU_FLAGS else name


def tokens(*lengths: int) -> list[list[int]]:
    """Rows of ids that are ordinary words to each of the models."""
    draw = random.Random(0)
    return [[draw.randrange(2000, 20000) for _ in range(length)] for length in lengths]

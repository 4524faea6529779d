"""llama.cpp, as llama_cpp.sh has built it for this processor in the folder $LLAMA_CPP."""

import os
import re
import subprocess
import sys
from contextlib import AbstractContextManager
from pathlib import Path
from typing import Any

from tests.bench.models import MODELS
from tests.bench.peers import peer_server
from tests.bench.timing import THREADS
from tests.parity.server import Server, download


def home() -> Path:
    return Path(os.environ["LLAMA_CPP"])


def gguf(name: str, form: str) -> Path:
    """The model as llama.cpp's own converter writes it, kept for the next run."""
    file = home() / f"{name}-{form}.gguf"
    if not file.exists():
        script, partial = home() / "source/convert_hf_to_gguf.py", file.with_suffix(".partial")
        options = ["--outtype", form.lower(), "--outfile", str(partial)]
        command = [sys.executable, str(script), str(download(MODELS[name])), *options]
        subprocess.run(command, check=True, capture_output=True)
        partial.rename(file)
    return file


def command(program: str, name: str, form: str) -> list[str]:
    options = ["--model", str(gguf(name, form)), "--threads", str(THREADS), "--offline"]
    return [str(home() / "build/bin" / program), *options]


def completion(prompt: list[int], n_new: int) -> dict[str, Any]:
    """Greedy, by its cheapest sampler, and with nothing kept from an earlier request."""
    request = {"prompt": prompt, "n_predict": n_new, "cache_prompt": False, "ignore_eos": True}
    return request | {"samplers": ["top_k"], "top_k": 1}


def serve(name: str, form: str, n_slots: int = 1) -> AbstractContextManager[Server]:
    options = ["--parallel", str(n_slots), "--ctx-size", str(1024 * n_slots), "--cache-ram", "0"]
    program = [*command("llama-server", name, form), *options, "--log-disable"]
    return peer_server(program, "/completion", completion([1], 1))


def perplexity(name: str, form: str, *options: object) -> str:
    """All that llama-perplexity prints."""
    program = [*command("llama-perplexity", name, form), *map(str, options)]
    return subprocess.check_output(program, stderr=subprocess.STDOUT, text=True)


def instructions(name: str) -> str:
    """The vector instructions that it says it was built with."""
    options = [
        "--prompt",
        "a b c d e f g h " * 4,
        "--ctx-size",
        8,
        "--batch-size",
        8,
        "--chunks",
        1,
    ]
    features = re.findall(r"(\w+) = 1\b", perplexity(name, "Q8_0", *options, "--verbose"))
    wanted = ("AVX2", "AVX512", "AVX_VNNI", "AMX", "NEON", "DOTPROD", "SVE")
    return ", ".join(dict.fromkeys(word for word in features if word.startswith(wanted)))

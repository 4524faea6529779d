"""Start-up time and memory."""

import json
import re
import subprocess
import sys
import time
from pathlib import Path
from typing import Any

from tests.bench.models import folder_of, serve, tokens
from tests.bench.timing import (
    Call,
    Effort,
    heading,
    interleave,
    megabytes,
    milliseconds,
    ratio,
    row,
)
from tests.parity.server import Server, running

PYTHON_PEER = """
import json, sys, torch, transformers
model = transformers.BertModel.from_pretrained(sys.argv[1], attn_implementation="eager")
with torch.inference_mode():
    result = model(torch.tensor(json.loads(sys.argv[2])), output_attentions=True)
attention = [layer.tolist() for layer in result.attentions]
print(json.dumps({"output": result.last_hidden_state.tolist(), "attention": attention}), flush=True)
"""
LONG_CONFIG = {"d_model": 256, "heads": 4, "d_ff": 1024, "layers": 2}
LONG_LENGTHS = (1024, 5120, 10240)


def startup(effort: Effort) -> None:
    """From starting the process to the end of its first reply."""
    with folder_of("BERT-base") as folder:

        def ours() -> float:
            start = time.perf_counter()
            with serve(folder) as server:
                Call(server, "/v1/forward", {"tokens": tokens(16)})()
                return time.perf_counter() - start

        def python() -> float:
            start = time.perf_counter()
            command = [sys.executable, "-c", PYTHON_PEER, str(folder), json.dumps(tokens(16))]
            with running(command, stdout=subprocess.PIPE, stderr=subprocess.DEVNULL) as process:
                if not (process.stdout and process.stdout.readline()):
                    raise RuntimeError("the Python peer gave no reply")
                return time.perf_counter() - start

        fast, slow = interleave({"attnd": ours, "Python": python}, effort.rounds).values()
    heading("Start to first reply (ms)", "Model", "attnd", "transformers", "Ratio")
    row("BERT-base", milliseconds(fast), milliseconds(slow), ratio(slow / fast))


def status(server: Server, field: str) -> int:
    """VmRSS, the bytes resident now, or VmHWM, the most there have been."""
    text = Path(f"/proc/{server.pid}/status").read_text()
    return int(re.findall(rf"{field}:\s*(\d+) kB", text)[0]) * 1024


def cost(folder: Path | None, request: dict[str, Any], *flags: object) -> tuple[int, int]:
    """How far the request lifts a fresh server's resident memory, and the size of its reply."""
    with serve(folder, *flags) as server:
        Call(server, "/v1/forward", request | {"tokens": [[1] * 16]})()
        Path(f"/proc/{server.pid}/clear_refs").write_text("5")  # Sets VmHWM back to VmRSS.
        before = status(server, "VmRSS")
        size = Call(server, "/v1/forward", request)()
        return status(server, "VmHWM") - before, size


def memory(_effort: Effort) -> None:
    """Resident memory: at rest, while streaming, for head_stats and as rows grow."""
    heading("Resident memory (MB)", "What", "attnd", "Compared with")
    with folder_of("BERT-base") as folder:
        at_rest(folder)
        long = {"tokens": tokens(512)}
        base, _ = cost(folder, long | {"return": ["pooled"]})
        row("BERT-base: a pass over 512 tokens adds", megabytes(base), "")

        extra = cost(folder, long | {"return": ["head_stats"]})[0] - base
        floats = 4 * 12 * 12 * 512 * 512
        row("`head_stats` adds to that", megabytes(extra), f"floats {megabytes(floats)}")

        lift, text = cost(folder, long)
        sizes = f"floats {megabytes(floats)}, text {megabytes(text)}"
        row("Attention as JSON adds to that", megabytes(lift - base), sizes)
    growth()


def at_rest(folder: Path) -> None:
    weights = (folder / "model.safetensors").stat().st_size
    with serve(folder) as server:
        Call(server, "/v1/forward", {"tokens": tokens(16), "return": ["predictions"]})()
        for what, field in [("after a reply", "VmRSS"), ("the most until then", "VmHWM")]:
            size = status(server, field)
            row(f"BERT-base, {what}", megabytes(size), f"weights {megabytes(weights)}")


def growth() -> None:
    request = {"config": LONG_CONFIG, "return": ["pooled"]}
    lifts = [cost(None, request | {"tokens": [[1] * length]})[0] for length in LONG_LENGTHS]
    early, late = (
        (lifts[n + 1] - lifts[n]) / (LONG_LENGTHS[n + 1] - LONG_LENGTHS[n]) for n in range(2)
    )
    # Were it quadratic, the later tokens would cost 2.5 times as much as the earlier.
    what = f"Width 256: {', '.join(f'{length:,}' for length in LONG_LENGTHS)} tokens add"
    slopes = f"{early / 1e3:.1f}, then {late / 1e3:.1f} kB a token"
    row(what, ", ".join(map(megabytes, lifts)), slopes)

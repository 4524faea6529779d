"""What int8 loses on real text, beside what its peers lose. Each is held to its own float32."""

import re
import tempfile
from pathlib import Path
from pydoc_data.topics import topics
from typing import Any

import numpy as np
import torch

from tests.bench import llama_peer, onnx_peer
from tests.bench.forward import ENCODERS
from tests.bench.generation import NAME as DECODER
from tests.bench.models import PROSE, folder_of, serve
from tests.bench.timing import Effort, heading, ratio, row
from tests.parity.server import Server

CHUNK = 512


def texts() -> dict[str, str]:
    """A licence, which a model may know by heart, and a part of Python's reference manual."""
    both = {"the GPL": PROSE.read_text(), "Python's manual": topics["types"]}
    return {name: " ".join(text.split()) for name, text in both.items()}


def result(server: Server, ids: list[int], name: str) -> Any:
    request = {"tokens": [ids], "return": [name], "encoding": "safetensors"}
    return server.post("/v1/forward", request)[name]


def chunks(server: Server, text: str, count: int) -> list[list[int]]:
    ids = server.post("/v1/tokenize", {"text": text[: count * CHUNK * 8]})["tokens"][0]
    return [ids[first : first + CHUNK] for first in range(0, count * CHUNK, CHUNK)]


def cosines(found: list[Any], expected: list[Any]) -> str:
    a, b = (torch.tensor(np.concatenate(side)).double() for side in (found, expected))
    values = torch.cosine_similarity(a, b)
    return f"{values.mean():.5f} ({values.min():.5f})"


def our_divergence(exact: Server, rounded: Server, rows: list[list[int]]) -> float:
    """Over the positions that llama-perplexity scores: each chunk's second half, less the last."""
    values = []
    for ids in rows:
        p, q = (
            result(server, ids, "logits")[0, CHUNK // 2 : -1].double().log_softmax(-1)
            for server in (exact, rounded)
        )
        values.append(float((p.exp() * (p - q)).sum(-1).mean()))
    return float(np.mean(values))


def their_divergence(text: str, n_chunks: int) -> float:
    with tempfile.TemporaryDirectory() as folder:
        file, base = Path(folder, "text"), Path(folder, "logits")
        file.write_text(text)
        options = ["--ctx-size", CHUNK, "--chunks", n_chunks, "--kl-divergence-base", base]
        float32 = ["--cache-type-k", "f32", "--cache-type-v", "f32", "--flash-attn", "off"]
        llama_peer.perplexity(DECODER, "F32", "--file", file, *options, *float32)
        report = llama_peer.perplexity(DECODER, "Q8_0", "--kl-divergence", *options)
    return float(re.findall(r"Mean\s+KLD:\s*(\S+)", report)[0])


def movement(exact: Server, rounded: Server, rows: list[list[int]]) -> list[str]:
    """For each query of each head: the share of its weight that moves to other keys."""
    shares, largest, same_top = [], 0.0, []
    for ids in rows:
        p, q = (result(server, ids, "attention") for server in (exact, rounded))
        shares.append(((p - q).abs().sum(-1) / 2).flatten())
        same_top.append((p.argmax(-1) == q.argmax(-1)).flatten())
        largest = max(largest, float((p - q).abs().max()))
    moved, kept = torch.cat(shares).numpy(), torch.cat(same_top).double().mean()
    return [
        f"{moved.mean():.1%}",
        f"{np.percentile(moved, 99):.1%}",
        f"{largest:.2f}",
        f"{kept:.1%}",
    ]


def accuracy(effort: Effort) -> None:
    """int8's embeddings, logits and attention weights, against float32's."""
    n_sentences, n_chunks = (4, 2) if effort.is_quick else (50, 4)
    split = (re.split(r"(?<=\.) ", text) for text in texts().values())
    sentences = [sentence for each in split for sentence in each[:n_sentences]]
    moves = {}
    title = f"Cosine to float32 embeddings, of {len(sentences)} sentences: mean (least)"
    heading(title, "Model", "attnd", "ONNX Runtime")
    for name in (*ENCODERS, DECODER):
        with (
            folder_of(name) as folder,
            serve(folder) as exact,
            serve(folder, "--quantize=int8") as rounded,
        ):
            rows = [exact.post("/v1/tokenize", {"text": text})["tokens"][0] for text in sentences]
            moves[name] = movement(exact, rounded, rows[::4])
            if name in ENCODERS:
                expected, ours = (
                    [result(s, ids, "pooled") for ids in rows] for s in (exact, rounded)
                )
                peers = onnx_peer.sessions(name, "int8")
                theirs = [cosines([peer.pooled([ids]) for ids in rows], expected) for peer in peers]
                row(name, cosines(ours, expected), max(theirs))
                continue
            title = f"{name}: KL divergence from float32, over {n_chunks} chunks of {CHUNK} (nats)"
            heading(title, "Text", "attnd", "llama.cpp's Q8_0", "Ratio")
            for label, text in texts().items():
                mine = our_divergence(exact, rounded, chunks(exact, text, n_chunks))
                other = their_divergence(text, n_chunks)
                row(label, f"{mine:.5f}", f"{other:.5f}", ratio(mine / other))
    columns = "Mean", "99th percentile", "Largest change of a weight", "Same strongest key"
    heading("The share of a query's attention that int8 moves", "Model", *columns)
    for name, cells in moves.items():
        row(name, *cells)

"""The model of a `config` with local or LSH attention, written as the definition: whole matrices
that count how often each query meets each key, and two residual streams that autograd keeps."""

import math
from typing import Any

import torch
from torch import nn

from tests.parity.learner import PAD, Batch, Learner
from tests.parity.twin import ACTIVATIONS, Json, additive_mask

OWN_SCORE = -1e5


def bucket_factors(config: Json, length: int) -> list[int]:
    n = config.get("buckets") or max(2, 2 ** (length // config["chunk_length"]).bit_length())
    lows = [low for low in range(2, math.isqrt(n) + 1, 2) if n % (2 * low) == 0]
    return [lows[-1], n // lows[-1]] if n > 128 and lows else [n]


def hash_vectors(config: Json, q: torch.Tensor, is_padding: torch.Tensor) -> torch.Tensor:
    """(H,T,rounds), from (H,T,d)."""
    n_trailing = int(is_padding.flip(0).cumprod(dim=0).sum())
    factors = bucket_factors(config, q.shape[1] - n_trailing)
    shape = len(q), q.shape[2], config["hashes"], sum(factors) // 2
    directions = torch.randn(shape, generator=torch.Generator().manual_seed(config["seed"]))
    parts = torch.einsum("htd,hdrn->htrn", q, directions).split([f // 2 for f in factors], dim=-1)
    digits = torch.stack([torch.cat([part, -part], dim=-1).argmax(dim=-1) for part in parts], -1)
    buckets = (digits * torch.tensor([1, *factors[:-1]]).cumprod(dim=0)).sum(dim=-1)
    return buckets.masked_fill(is_padding[:, None], math.prod(factors))


def count_meetings(config: Json, buckets: torch.Tensor) -> torch.Tensor:
    """(H,T,T). A row of one chunk has one round."""
    if buckets.shape[1] <= config["chunk_length"]:
        buckets = buckets[..., :1]
    chunks = buckets.argsort(dim=1, stable=True).argsort(dim=1) // config["chunk_length"]
    ahead = chunks[:, None] - chunks[:, :, None]
    return ((ahead >= -config["chunks_before"]) & (ahead <= config["chunks_after"])).sum(dim=-1)


class ChunkedLayer(nn.Module):
    def __init__(self, config: Json) -> None:
        super().__init__()
        self.config, self.is_lsh, width = config, config["attention"] == "lsh", config["d_model"]
        attention: Any = nn.Module()
        fused = nn.Linear(width, (2 if self.is_lsh else 3) * width)
        if self.is_lsh:
            with torch.random.fork_rng():
                attention.qk_proj, attention.v_proj = (nn.Linear(width, width) for _ in range(2))
            attention.qk_proj.weight.data, attention.v_proj.weight.data = halves(fused.weight)
            attention.qk_proj.bias.data, attention.v_proj.bias.data = halves(fused.bias)
        else:
            attention.in_proj_weight, attention.in_proj_bias = fused.weight, fused.bias
        attention.out_proj = nn.Linear(width, width)
        self.self_attn: Any = attention
        self.linear1 = nn.Linear(width, config["d_ff"])
        self.linear2 = nn.Linear(config["d_ff"], width)
        self.norm1, self.norm2 = (nn.LayerNorm(width, config["norm_eps"]) for _ in range(2))
        self.seen: dict[str, torch.Tensor] = {}

    def project(self, x: torch.Tensor) -> list[torch.Tensor]:
        """q, k and v, each (H,T,d)."""
        own = self.self_attn
        if self.is_lsh:
            parts = [own.qk_proj(x), own.qk_proj(x), own.v_proj(x)]
        else:
            parts = [*nn.functional.linear(x, own.in_proj_weight, own.in_proj_bias).chunk(3, -1)]
        q, k, v = (part.unflatten(-1, (self.config["heads"], -1)).transpose(0, 1) for part in parts)
        return [q, nn.functional.rms_norm(k, k.shape[-1:], eps=1e-6) if self.is_lsh else k, v]

    def attend(self, x: torch.Tensor, bias: torch.Tensor, is_padding: torch.Tensor) -> Any:
        q, k, v = self.project(x)
        scores = q @ k.mT / q.shape[-1] ** 0.5 + bias
        buckets = torch.zeros(*q.shape[:2], 1)
        if self.is_lsh:
            buckets = hash_vectors(self.config, q.detach(), is_padding)
            scores = scores + OWN_SCORE * torch.eye(len(x))
        scores = scores + count_meetings(self.config, buckets).log()
        scores = scores.masked_fill(is_padding, -torch.inf)
        is_blind = scores.isinf().all(dim=-1, keepdim=True)
        pattern = scores.masked_fill(is_blind, 0).softmax(dim=-1).masked_fill(is_blind, 0)
        self.seen = {"buckets": buckets, "scores": scores, "pattern": pattern}
        return self.self_attn.out_proj((pattern @ v).transpose(0, 1).flatten(1))

    def feed_forward(self, x: torch.Tensor) -> Any:
        activate: Any = ACTIVATIONS[self.config["activation"]]
        return self.linear2(activate(self.linear1(x)))

    def forward(self, streams: list[torch.Tensor], *masks: torch.Tensor) -> list[torch.Tensor]:
        if self.config["norm"] == "post":
            x = self.norm1(streams[0] + self.attend(streams[0], *masks))
            return [self.norm2(x + self.feed_forward(x))]
        first = streams[0] + self.attend(self.norm1(streams[-1]), *masks)
        added = self.feed_forward(self.norm2(first))
        return [first, streams[1] + added] if self.config["reversible"] else [first + added]


def halves(tensor: torch.Tensor) -> list[torch.Tensor]:
    return [half.clone() for half in tensor.data.chunk(2)]


class ChunkedTwin(Learner):
    """Has one stack, and takes a config with every field that applies to it."""

    def __init__(self, config: Json) -> None:
        super().__init__(config)
        torch.manual_seed(config["seed"])
        width, stack = config["d_model"], getattr(self, self.first)
        self.embedding = nn.Embedding(config["vocab_size"], width)
        if config["positions"] == "axial":
            n_columns = math.ceil(config["max_positions"] ** 0.5)
            grid: Any = nn.Module()
            grid.rows = nn.Embedding(-(-config["max_positions"] // n_columns), width // 2)
            grid.columns = nn.Embedding(n_columns, width - width // 2)
            self.positions = grid
        stack.layers = nn.ModuleList(ChunkedLayer(config) for _ in range(config["layers"]))
        d_output = width * (1 + config["reversible"])
        if config["final_norm"]:
            stack.norm = nn.LayerNorm(d_output, config["norm_eps"])
        self.head = nn.Linear(d_output, config["vocab_size"])

    def read(self, table: Any, ids: torch.Tensor) -> Any:
        if self.config["positions"] != "axial":
            return self.embed(table, [ids.tolist()])[0]
        grid: Any = self.positions
        places, n = torch.arange(len(ids)), grid.columns.num_embeddings
        return table(ids) + torch.cat([grid.rows(places // n), grid.columns(places % n)], dim=-1)

    def run_row(self, x: torch.Tensor, masks: Json, is_padding: torch.Tensor) -> Any:
        """One row's output, from its embeddings."""
        masks = {"causal": self.first == "decoder"} | masks
        bias = additive_mask(masks, (1, self.config["heads"], len(x), len(x)))
        stack, streams = getattr(self, self.first), [x] * (1 + self.config["reversible"])
        for layer in stack.layers:
            streams = layer(streams, bias, is_padding)
        return stack.norm(torch.cat(streams, dim=-1))

    def loss(self, batch: Batch, label_smoothing: float) -> torch.Tensor:
        """Rows go one at a time, since each has its own number of buckets."""
        logits, labels = [], []
        for ids, own in zip(batch.shifted, batch.labels, strict=True):
            length = int(own.nonzero().max()) + 1
            x = self.read(self.embedding, ids[:length])
            logits.append(self.head(self.run_row(x, {}, ids[:length] == PAD)))
            labels.append(own[:length])
        return nn.functional.cross_entropy(
            torch.cat(logits), torch.cat(labels), ignore_index=PAD, label_smoothing=label_smoothing
        )

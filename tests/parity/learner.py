"""The 2017 training recipe in PyTorch, on the twin of a `config`."""

from dataclasses import dataclass
from typing import Any

import torch
from torch import nn

from tests.parity.twin import Json, Twin, sinusoids

PAD, BOS = 0, 1
Example = tuple[list[int], list[int]]


@dataclass(frozen=True)
class Batch:
    """Padded at the end. `source` is None for a language model."""

    source: torch.Tensor | None
    shifted: torch.Tensor
    labels: torch.Tensor


def padded(rows: list[list[int]]) -> torch.Tensor:
    longest = max(map(len, rows))
    return torch.tensor([row + [PAD] * (longest - len(row)) for row in rows])


def make_batch(examples: list[Example]) -> Batch:
    sources, targets = [source for source, _ in examples], [target for _, target in examples]
    shifted = padded([[BOS, *target[:-1]] for target in targets])
    return Batch(padded(sources) if sources[0] else None, shifted, padded(targets))


class Learner(Twin):
    """Drops what the paper drops: embeddings and sublayer outputs."""

    def __init__(self, config: Json) -> None:
        super().__init__(config)
        self.dropout = nn.Dropout(config.get("dropout", 0.0))
        for name, module in self.named_modules():
            if name.endswith(("dropout1", "dropout2", "dropout3")):
                module.p = self.dropout.p
        self.waves = sinusoids(512, config["d_model"])

    def record(self, attention: Any, result: str) -> None:
        """Asks for no weights, so that attention takes PyTorch's fused path."""

    def read(self, table: Any, ids: torch.Tensor) -> torch.Tensor:
        x = table(ids) * (self.config["d_model"] ** 0.5 if self.config["scale_embeddings"] else 1)
        places = self.positions.weight if self.config["positions"] == "learned" else self.waves
        return self.dropout(x + places[: ids.shape[1]])

    def loss(self, batch: Batch, label_smoothing: float) -> torch.Tensor:
        table = getattr(self, "target_embedding", self.embedding)
        x, length = self.read(table, batch.shifted), batch.shifted.shape[1]
        ahead, hidden = torch.ones(length, length, dtype=torch.bool).triu(1), batch.shifted == PAD
        if batch.source is None:
            for layer in self.decoder.layers:
                x = layer(x, ahead, hidden)
        else:
            memory, is_pad = self.read(self.embedding, batch.source), batch.source == PAD
            for layer in self.encoder.layers:
                memory = layer(memory, src_key_padding_mask=is_pad)
            memory = self.encoder.norm(memory)
            for layer in self.decoder.layers:
                x = layer(x, memory, ahead, None, hidden, is_pad)
        is_real = batch.labels != PAD
        x = self.decoder.norm(x[is_real])
        logits = x @ table.weight.T if self.config["tie_embeddings"] else self.head(x)
        return nn.functional.cross_entropy(
            logits, batch.labels[is_real], label_smoothing=label_smoothing
        )

    def optimizer(self, weight_decay: float = 0.0, **options: Any) -> torch.optim.Optimizer:
        groups = [
            {"params": [p for p in self.parameters() if p.dim() > 1], "weight_decay": weight_decay},
            {"params": [p for p in self.parameters() if p.dim() == 1], "weight_decay": 0.0},
        ]
        return torch.optim.AdamW(groups, betas=(0.9, 0.98), eps=1e-9, **options)

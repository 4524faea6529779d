"""BERT in ONNX Runtime, as fast as we can make it."""

import logging
import tempfile
import warnings
from pathlib import Path
from typing import Any

import numpy as np
import onnxruntime
import torch
from onnxruntime.transformers.fusion_options import FusionOptions
from onnxruntime.transformers.optimizer import optimize_model

from tests.bench.timing import THREADS

INPUTS = ["input_ids", "attention_mask", "token_type_ids"]


class Exportable(torch.nn.Module):
    """transformers' modules, with attention spelt the way ONNX Runtime's optimiser recognises.
    It does not fuse the spelling of transformers 5."""

    def __init__(self, bert: Any, shows_attention: bool) -> None:
        super().__init__()
        self.bert = bert
        self.shows_attention = shows_attention

    def forward(self, ids: Any, mask: Any, types: Any) -> tuple[torch.Tensor, ...]:
        config, weights = self.bert.config, []
        n_heads, width = config.num_attention_heads, config.hidden_size
        x = self.bert.embeddings(input_ids=ids, token_type_ids=types)
        bias = (1.0 - mask.unsqueeze(1).unsqueeze(2).float()) * -10000.0
        for layer in self.bert.encoder.layer:
            own, rows = layer.attention.self, x.size()[:-1]
            q, k, v = (
                linear(x).view(*rows, n_heads, width // n_heads).permute(0, 2, 1, 3)
                for linear in (own.query, own.key, own.value)
            )
            weights.append((q @ k.transpose(-1, -2) / (width // n_heads) ** 0.5 + bias).softmax(-1))
            z = (weights[-1] @ v).permute(0, 2, 1, 3).contiguous().view(*rows, width)
            x = layer.feed_forward_chunk(layer.attention.output(z, x))
        return (x, *weights) if self.shows_attention else (x,)


def export(bert: Any, shows_attention: bool, file: Path) -> None:
    example = tuple(torch.full((2, 5), value) for value in (7, 1, 0))
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")  # The older exporter, whose graphs the optimiser knows.
        torch.onnx.export(
            Exportable(bert, shows_attention).eval(),
            example,
            file,
            dynamo=False,
            opset_version=17,
            input_names=INPUTS,
            dynamic_axes={name: {0: "rows", 1: "tokens"} for name in INPUTS},
        )


class Session:
    def __init__(self, file: Path) -> None:
        options = onnxruntime.SessionOptions()
        options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_ENABLE_ALL
        options.intra_op_num_threads = THREADS
        options.log_severity_level = 3
        self.session = onnxruntime.InferenceSession(file, options, ["CPUExecutionProvider"])

    def run(self, rows: list[list[int]]) -> tuple[list[Any], Any]:
        """The graph's outputs for the rows padded to one length, and their mask."""
        ids = np.zeros((len(rows), max(map(len, rows))), dtype=np.int64)
        for padded, row in zip(ids, rows, strict=True):
            padded[: len(row)] = row
        mask = (ids != 0).astype(np.int64)
        inputs = dict(zip(INPUTS, (ids, mask, np.zeros_like(ids)), strict=True))
        return self.session.run(None, inputs), mask

    def with_attention(self, rows: list[list[int]]) -> dict[str, Any]:
        (output, *attention), _ = self.run(rows)
        return {"output": output, "attention": attention}

    def pooled(self, rows: list[list[int]]) -> Any:
        (output,), mask = self.run(rows)
        weights = (mask / mask.sum(axis=1, keepdims=True)).astype(np.float32)
        return np.einsum("bt,btd->bd", weights, output)


def sessions(bert: Any, shows_attention: bool) -> dict[str, Session]:
    """The graph as exported, and after the offline optimiser. Which is faster depends on size."""
    logging.getLogger().setLevel(logging.ERROR)
    config, options = bert.config, FusionOptions("bert")
    options.enable_attention = not shows_attention  # The fused operator keeps its weights.
    with tempfile.TemporaryDirectory() as folder:
        plain, fused = Path(folder, "plain.onnx"), Path(folder, "fused.onnx")
        export(bert, shows_attention, plain)
        sizes = config.num_attention_heads, config.hidden_size
        graph = optimize_model(str(plain), "bert", *sizes, optimization_options=options)
        n_fused = graph.get_fused_operator_statistics()["Attention"]
        if options.enable_attention and n_fused != config.num_hidden_layers:
            raise RuntimeError("ONNX Runtime did not fuse attention, so the race would be unfair")
        graph.save_model_to_file(str(fused))
        return {"plain": Session(plain), "fused": Session(fused)}

"""BERT in ONNX Runtime, as fast as we can make it."""

import logging
import warnings
from pathlib import Path
from typing import Any

import numpy as np
import onnx
import onnxruntime
import torch
from onnxruntime.quantization import QuantType, quantize_dynamic
from onnxruntime.transformers.fusion_options import FusionOptions
from onnxruntime.transformers.optimizer import optimize_model

from tests.bench.models import CPU_FLAGS, folder_of
from tests.bench.timing import THREADS
from tests.parity.reference import load_model
from tests.parity.server import PROGRAM

INPUTS = ["input_ids", "attention_mask", "token_type_ids"]
# It picks the widest of these that the processor has, and does not report its choice.
WIDEST = [
    ("avx512_vnni", "avx512 with VNNI"),
    ("avx512f", "avx512"),
    ("avx_vnni", "avx2 with VNNI"),
    ("avx2", "avx2"),
    ("asimd", "neon"),
]
INSTRUCTIONS = next((name for flag, name in WIDEST if flag in CPU_FLAGS), "the baseline")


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


def quantize(file: Path, result: Path) -> None:
    """Dynamic int8 products. Without VNNI its sums saturate unless the weights keep to 7 bits."""
    quantize_dynamic(
        file,
        result,
        op_types_to_quantize=["MatMul", "Attention"],
        per_channel=True,
        reduce_range=INSTRUCTIONS in ("avx2", "avx512"),
        weight_type=QuantType.QInt8,
        extra_options={"DefaultTensorType": onnx.TensorProto.FLOAT},
    )


def write_graphs(name: str, shows_attention: bool, folder: Path) -> None:
    logging.getLogger().setLevel(logging.ERROR)
    with folder_of(name) as source:
        bert = load_model(source, attn_implementation="eager").base_model
    config, options = bert.config, FusionOptions("bert")
    options.enable_attention = not shows_attention  # The fused operator keeps its weights.
    plain, fused = folder / "plain.float32", folder / "fused.float32"
    export(bert, shows_attention, plain)
    sizes = config.num_attention_heads, config.hidden_size
    graph = optimize_model(str(plain), "bert", *sizes, optimization_options=options)
    n_fused = graph.get_fused_operator_statistics()["Attention"]
    if options.enable_attention and n_fused != config.num_hidden_layers:
        raise RuntimeError("ONNX Runtime did not fuse attention, so the race would be unfair")
    graph.save_model_to_file(str(fused))
    if not shows_attention:
        for file in (plain, fused):
            quantize(file, file.with_suffix(".int8"))


def sessions(name: str, form: str, shows_attention: bool = False) -> list[Session]:
    """In "float32" or "int8": the graph as exported, and after the offline optimiser. Which is
    faster depends on size. The graphs take minutes to make, so they stay beside the program."""
    kind = "attention" if shows_attention else "output"
    folder = Path(PROGRAM).with_name(f"onnx-{onnxruntime.__version__}") / f"{name}-{kind}"
    if not folder.exists():
        unfinished = folder.with_name("unfinished")
        unfinished.mkdir(parents=True, exist_ok=True)
        write_graphs(name, shows_attention, unfinished)
        unfinished.rename(folder)
    return [Session(folder / f"{graph}.{form}") for graph in ("plain", "fused")]

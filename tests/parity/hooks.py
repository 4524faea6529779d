"""attnd's named activations, found in transformers' models with PyTorch hooks.

Nothing here computes a layer. The hooks watch transformers do it, and edit its tensors in place.
"""

from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from functools import partial
from typing import Any

import torch
from torch.overrides import TorchFunctionMode

# Where a layer's points are: a submodule's output, or its input where the path ends in "<".
# "attn" and "cross" name the attention modules, whose insides Watcher sees.
BERT_LAYER = {
    "attn": "attention.self",
    "attn.out": "attention.output.dense",
    "resid_mid": "attention",
    "ffn.pre": "intermediate.dense",
    "ffn.post": "output.dense<",
    "ffn.out": "output.dense",
}
MPNET_LAYER = BERT_LAYER | {"attn": "attention.attn", "attn.out": "attention.attn.o"}
DISTILBERT_LAYER = {
    "attn": "attention",
    "attn.out": "attention.out_lin",
    "resid_mid": "sa_layer_norm",
    "ffn.pre": "ffn.lin1",
    "ffn.post": "ffn.lin2<",
    "ffn.out": "ffn.lin2",
}
GPT2_LAYER = {
    "attn": "attn",
    "attn.out": "attn.c_proj",
    "resid_mid": "ln_2<",
    "ffn.pre": "mlp.c_fc",
    "ffn.post": "mlp.c_proj<",
    "ffn.out": "mlp.c_proj",
}
LLAMA_LAYER = {
    "attn": "self_attn",
    "attn.out": "self_attn.o_proj",
    "resid_mid": "post_attention_layernorm<",
    "ffn.pre": "mlp.gate_proj",
    "ffn.post": "mlp.down_proj<",
    "ffn.out": "mlp.down_proj",
}
T5_LAYER = {
    "attn": "layer.0.SelfAttention",
    "attn.out": "layer.0.SelfAttention.o",
    "resid_mid": "layer.0",
    "cross": "layer.1.EncDecAttention",
    "cross.out": "layer.1.EncDecAttention.o",
    "ffn.pre": "layer.-1.DenseReluDense.wi|wi_0",
    "ffn.post": "layer.-1.DenseReluDense.wo<",
    "ffn.out": "layer.-1.DenseReluDense.wo",
}
BART_LAYER = {
    "attn": "self_attn",
    "attn.out": "self_attn.out_proj",
    "resid_mid": "self_attn_layer_norm",
    "cross": "encoder_attn",
    "cross.out": "encoder_attn.out_proj",
    "ffn.pre": "fc1",
    "ffn.post": "fc2<",
    "ffn.out": "fc2",
}
BERT_TABLES = {"embed": "embeddings.word_embeddings", "pos_embed": "embeddings.position_embeddings"}

# For each model_type: a stack's list of layers, the points before them, and the points in each.
FAMILIES = {
    "bert": ("encoder.layer", BERT_TABLES, BERT_LAYER),
    "roberta": ("encoder.layer", BERT_TABLES, BERT_LAYER),
    "xlm-roberta": ("encoder.layer", BERT_TABLES, BERT_LAYER),
    "mpnet": ("encoder.layer", BERT_TABLES, MPNET_LAYER),
    "distilbert": ("transformer.layer", BERT_TABLES, DISTILBERT_LAYER),
    "gpt2": ("h", {"embed": "wte", "pos_embed": "wpe"}, GPT2_LAYER),
    "llama": ("layers", {"embed": "embed_tokens"}, LLAMA_LAYER),
    "t5": ("block", {"embed": "embed_tokens"}, T5_LAYER),
    "bart": ("layers", {"embed": "embed_tokens"}, BART_LAYER),
    "marian": ("layers", {}, BART_LAYER),
}


def find(module: Any, path: str) -> Any:
    """The submodule at `path`, or None. A part may be an index, or names joined by "|"."""
    for part in path.split("."):
        if part.lstrip("-").isdigit():
            module = module[int(part)]
        else:
            names = [name for name in part.split("|") if hasattr(module, name)]
            if not names:
                return None
            module = getattr(module, names[0])
    return module


class Watcher(TorchFunctionMode):
    """Eager attention is a product, a softmax and a product in every family, with no module
    around any of them. Catching those calls gives q and k as they are after any rotary step."""

    def __init__(self, edits: list[dict[str, Any]], keep: list[str]) -> None:
        super().__init__()
        self.edits = edits
        self.keep = keep
        self.seen: dict[str, torch.Tensor] = {}
        self.name = ""
        self.group = 1
        self.after_softmax = False

    def visit(
        self, name: str, tensor: torch.Tensor, block: Callable[[], object] = lambda: None
    ) -> None:
        """Edits a point in place, lets `block` restore its blocked cells, and keeps a copy."""
        for edit in self.edits:
            if matches(edit["at"], name):
                apply_edit(edit, tensor)
        block()
        if any(matches(pattern, name) for pattern in self.keep):
            self.seen[name] = tensor.clone()

    def enter(self, name: str, module: Any, _inputs: Any) -> None:
        self.name = name
        self.group = getattr(module, "num_key_value_groups", 1)
        self.after_softmax = False

    def visit_shared(self, point: str, repeated: torch.Tensor) -> torch.Tensor:
        """Shows grouped keys or values once each, although transformers has repeated them."""
        shared = repeated[:, :: self.group].clone()
        self.visit(f"{self.name}.{point}", shared)
        return shared.repeat_interleave(self.group, dim=1)

    def __torch_function__(self, call: Any, _types: Any, args: Any = (), kwargs: Any = None) -> Any:
        if self.name and call is torch.nn.functional.softmax:
            scores, blocked = args[0], args[0] < -1e30
            self.visit(
                f"{self.name}.scores", scores, lambda: scores.masked_fill_(blocked, -torch.inf)
            )
            # transformers spreads a query with no visible key evenly; attnd gives it zeros.
            pattern = call(scores, **kwargs)
            self.visit(f"{self.name}.pattern", pattern, lambda: pattern.masked_fill_(blocked, 0))
            self.after_softmax = True
            return pattern
        if self.name and call is torch.matmul and not self.after_softmax:
            self.visit(f"{self.name}.q", args[0])
            return call(args[0], self.visit_shared("k", args[1].mT).mT)
        if self.name and call is torch.matmul:
            z = call(args[0], self.visit_shared("v", args[1]))
            self.visit(f"{self.name}.z", z)
            self.name = ""
            return z
        return call(*args, **(kwargs or {}))


def stacks(model: Any) -> dict[str, Any]:
    """Each stack, under the prefix of its points' names."""
    base = model.base_model
    if model.config.is_encoder_decoder:
        return {"": base.encoder, "decoder.": base.decoder}
    return {"": base}


def sites(model: Any) -> Iterator[tuple[str, Any, bool]]:
    """Each point's name, its module, and whether it is that module's input."""
    layers, tables, points = FAMILIES[model.config.model_type]
    for prefix, stack in stacks(model).items():
        for name, path in tables.items():
            yield prefix + name, find(stack, path), False
        for index, layer in enumerate(find(stack, layers)):
            stem = f"{prefix}layers.{index}."
            yield stem + "resid_pre", layer, True
            for name, path in points.items():
                if (module := find(layer, path.rstrip("<"))) is not None:
                    yield stem + name, module, path.endswith("<")
            yield stem + "resid_post", layer, False
        yield prefix + "output", stack, False


@contextmanager
def watching(
    model: Any, edits: list[dict[str, Any]], keep: list[str]
) -> Iterator[dict[str, torch.Tensor]]:
    """Makes `edits` in the model's passes, and gathers the points that match a name in `keep`.
    Each stack's result is the point "output"."""
    watcher = Watcher(edits, keep)

    def on_input(name: str, _module: Any, inputs: Any) -> None:
        watcher.visit(name, inputs[0])

    def on_output(name: str, _module: Any, _inputs: Any, output: Any) -> None:
        watcher.visit(name, output if isinstance(output, torch.Tensor) else output[0])

    with ExitStack() as hooks:
        for name, module, is_input in sites(model):
            if name.endswith((".attn", ".cross")):
                hook = module.register_forward_pre_hook(partial(watcher.enter, name))
            elif is_input:
                hook = module.register_forward_pre_hook(partial(on_input, name))
            else:
                hook = module.register_forward_hook(partial(on_output, name))
            hooks.enter_context(hook)
        with watcher, torch.no_grad():
            yield watcher.seen


def matches(pattern: str, name: str) -> bool:
    wanted, parts = pattern.split("."), name.split(".")
    return len(wanted) == len(parts) and all(
        want in ("*", part) for want, part in zip(wanted, parts, strict=True)
    )


def apply_edit(edit: dict[str, Any], tensor: torch.Tensor) -> None:
    """Makes one of a request's `edits` in a (B,T,D) or (B,H,T,d) tensor."""
    axes = ("rows", "heads", "positions") if tensor.dim() == 4 else ("rows", "positions")
    chosen = torch.ones_like(tensor, dtype=torch.bool)
    for axis, field in enumerate(axes):
        if field in edit:
            along = torch.zeros_like(chosen)
            along.movedim(axis, 0)[edit[field]] = True
            chosen &= along
    value = torch.tensor(edit.get("value", 0), dtype=tensor.dtype)
    results = {
        "zero": value,
        "set": value,
        "add": tensor + value,
        "scale": tensor * value,
        "copy": tensor[edit.get("from_row", 0)],
    }
    tensor.copy_(torch.where(chosen, results[edit["op"]], tensor))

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
    "attn.norm": "ln_1",
    "ffn.norm": "ln_2",
    "attn": "attn",
    "attn.out": "attn.c_proj",
    "resid_mid": "ln_2<",
    "ffn.pre": "mlp.c_fc",
    "ffn.post": "mlp.c_proj<",
    "ffn.out": "mlp.c_proj",
}
LLAMA_LAYER = {
    "attn.norm": "input_layernorm",
    "ffn.norm": "post_attention_layernorm",
    "attn": "self_attn",
    "attn.out": "self_attn.o_proj",
    "resid_mid": "post_attention_layernorm<",
    "ffn.pre": "mlp.gate_proj",
    "ffn.post": "mlp.down_proj<",
    "ffn.out": "mlp.down_proj",
}
T5_LAYER = {
    "attn.norm": "layer.0.layer_norm",
    "ffn.norm": "layer.-1.layer_norm",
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
    "resid_cross": "encoder_attn_layer_norm",
    "ffn.pre": "fc1",
    "ffn.post": "fc2<",
    "ffn.out": "fc2",
}
GPT_NEO_LAYER = GPT2_LAYER | {"attn": "attn.attention", "attn.out": "attn.attention.out_proj"}
GPT_NEOX_LAYER = LLAMA_LAYER | {
    "attn": "attention",
    "attn.out": "attention.dense",
    "ffn.pre": "mlp.dense_h_to_4h",
    "ffn.post": "mlp.dense_4h_to_h<",
    "ffn.out": "mlp.dense_4h_to_h",
}
OPT_LAYER = BART_LAYER | {
    "attn.norm": "self_attn_layer_norm",
    "resid_mid": "final_layer_norm<",
    "ffn.norm": "final_layer_norm",
}
PHI3_LAYER = LLAMA_LAYER | {"ffn.pre": "mlp.activation_fn<"}
OLMO2_LAYER = {
    "attn": "self_attn",
    "attn.raw": "self_attn.o_proj",
    "attn.out": "post_attention_layernorm",
    "resid_mid": "mlp<",
    "ffn.pre": "mlp.gate_proj",
    "ffn.post": "mlp.down_proj<",
    "ffn.raw": "mlp.down_proj",
    "ffn.out": "post_feedforward_layernorm",
}
GEMMA_LAYER = OLMO2_LAYER | {
    "attn.norm": "input_layernorm",
    "resid_mid": "pre_feedforward_layernorm<",
    "ffn.norm": "pre_feedforward_layernorm",
}
MODERNBERT_LAYER = {
    "attn.norm": "attn_norm",
    "attn": "attn",
    "attn.out": "attn.Wo",
    "resid_mid": "mlp_norm<",
    "ffn.norm": "mlp_norm",
    "ffn.pre": "mlp.act<",
    "ffn.post": "mlp.Wo<",
    "ffn.out": "mlp.Wo",
}
BERT_TABLES = {
    "embed": "embeddings.word_embeddings",
    "pos_embed": "embeddings.position_embeddings",
    "embed_norm": "embeddings.LayerNorm",
}
GPT2_TABLES = {"embed": "wte", "pos_embed": "wpe", "final_norm": "ln_f"}
LLAMA_TABLES = {"embed": "embed_tokens", "final_norm": "norm"}
T5_TABLES = {"embed": "embed_tokens", "final_norm": "final_layer_norm"}
MODERNBERT_TABLES = {
    "embed": "embeddings.tok_embeddings",
    "embed_norm": "embeddings.norm",
    "final_norm": "final_norm",
}
# A `*` for a name's last part passes over these.
DETAILS = ("norm", "raw", "resid_cross", "embed_norm", "final_norm")

# For each model_type: a stack's list of layers, the points outside them, and the points in each.
FAMILIES = {
    **dict.fromkeys(
        ("bert", "roberta", "xlm-roberta", "camembert", "electra"),
        ("encoder.layer", BERT_TABLES, BERT_LAYER),
    ),
    "mpnet": ("encoder.layer", BERT_TABLES, MPNET_LAYER),
    "distilbert": ("transformer.layer", BERT_TABLES, DISTILBERT_LAYER),
    "modernbert": ("layers", MODERNBERT_TABLES, MODERNBERT_LAYER),
    "gpt2": ("h", GPT2_TABLES, GPT2_LAYER),
    "gpt_neo": ("h", GPT2_TABLES, GPT_NEO_LAYER),
    "gpt_neox": ("layers", {"embed": "embed_in", "final_norm": "final_layer_norm"}, GPT_NEOX_LAYER),
    "opt": ("layers", T5_TABLES, OPT_LAYER),
    **dict.fromkeys(
        ("llama", "mistral", "qwen2", "qwen3", "smollm3"), ("layers", LLAMA_TABLES, LLAMA_LAYER)
    ),
    "phi3": ("layers", LLAMA_TABLES, PHI3_LAYER),
    "olmo2": ("layers", LLAMA_TABLES, OLMO2_LAYER),
    **dict.fromkeys(("gemma2", "gemma3_text", "gemma3"), ("layers", LLAMA_TABLES, GEMMA_LAYER)),
    **dict.fromkeys(("t5", "mt5"), ("block", T5_TABLES, T5_LAYER)),
    "bart": ("layers", {"embed": "embed_tokens"}, BART_LAYER),
    "marian": ("layers", {}, BART_LAYER),
}


def layer_points(config: Any) -> dict[str, str]:
    """A family's points, less those that these settings do away with."""
    points = FAMILIES[config.model_type][2]
    if getattr(config, "use_parallel_residual", False):
        return {name: path for name, path in points.items() if name != "resid_mid"}
    return points if getattr(config, "do_layer_norm_before", True) else BART_LAYER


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
        self.query_scale = 1.0
        self.batch_shape = torch.Size()
        self.after_softmax = False

    def visit(
        self, name: str, tensor: torch.Tensor, block: Callable[[], object] = lambda: None
    ) -> None:
        """Edits a point in place, lets `block` restore its blocked cells, and keeps a copy."""
        if name.endswith("resid_pre"):
            self.batch_shape = tensor.shape[:2]
        if tensor.dim() == 2:  # OPT runs its feed-forward on one long row.
            tensor = tensor.unflatten(0, self.batch_shape)
        for edit in self.edits:
            if matches(edit["at"], name):
                apply_edit(edit, tensor)
        block()
        if any(matches(pattern, name) for pattern in self.keep):
            self.seen[name] = tensor.clone()

    def enter(self, name: str, module: Any, _inputs: Any) -> None:
        self.name = name
        self.group = getattr(module, "num_key_value_groups", 1)
        self.query_scale = module.scaling if type(module).__name__ == "OPTAttention" else 1.0
        self.after_softmax = False

    def visit_shared(self, point: str, repeated: torch.Tensor) -> torch.Tensor:
        """Shows grouped keys or values once each, although transformers has repeated them."""
        shared = repeated[:, :: self.group].clone()
        self.visit(f"{self.name}.{point}", shared)
        return shared.repeat_interleave(self.group, dim=1)

    def __torch_function__(self, call: Any, _types: Any, args: Any = (), kwargs: Any = None) -> Any:
        if self.name and call is torch.Tensor.float and args[0].dtype == torch.float64:
            return args[0]  # ModernBERT means to widen q and k, not to narrow them.
        if self.name and call is torch.nn.functional.softmax:
            scores, blocked = args[0], args[0] < -1e30
            self.visit(
                f"{self.name}.scores", scores, lambda: scores.masked_fill_(blocked, -torch.inf)
            )
            # transformers spreads a query with no visible key evenly; attnd gives it zeros.
            pattern = call(scores, dim=-1)  # In the scores' own type: it would narrow float64.
            self.visit(f"{self.name}.pattern", pattern, lambda: pattern.masked_fill_(blocked, 0))
            self.after_softmax = True
            return pattern
        if self.name and call is torch.matmul and not self.after_softmax:
            q = args[0] / self.query_scale
            self.visit(f"{self.name}.q", q)
            return call(q * self.query_scale, self.visit_shared("k", args[1].mT).mT)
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
    inner = find(base, "language_model|decoder|encoder")
    is_wrapper = model.config.model_type in ("gemma3", "opt", "t5", "mt5")
    return {"": inner if is_wrapper else base}


def sites(model: Any) -> Iterator[tuple[str, Any, bool]]:
    """Each point's name, its module, and whether it is that module's input."""
    layers, tables, _ = FAMILIES[model.config.model_type]
    points = layer_points(model.config)
    for prefix, stack in stacks(model).items():
        for name, path in tables.items():
            if (module := find(stack, path)) is not None:
                yield prefix + name, module, False
        for index, layer in enumerate(find(stack, layers)):
            stem = f"{prefix}layers.{index}."
            yield stem + "resid_pre", layer, True
            for name, path in points.items():
                module = find(layer, path.rstrip("<"))
                if module is not None and not isinstance(module, torch.nn.Identity):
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

    def on_input(name: str, _module: Any, inputs: Any) -> Any:
        if name.endswith("ffn.pre"):  # It may be half of a fused product, which autograd guards.
            inputs = (inputs[0].clone(),)
        watcher.visit(name, inputs[0])
        return inputs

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
    if wanted[-1] == "*" and parts[-1] in DETAILS:
        return False
    return len(wanted) == len(parts) and all(
        want in ("*", part) for want, part in zip(wanted, parts, strict=True)
    )


def apply_edit(edit: dict[str, Any], tensor: torch.Tensor) -> None:
    """Makes one of a request's `edits` in a (B,T,D) or (B,H,T,d) tensor."""
    if "features" in edit:
        features = torch.tensor(edit["features"]) % tensor.shape[-1]
        part = tensor[..., features]
        apply_edit({field: edit[field] for field in edit.keys() - {"features"}}, part)
        tensor.copy_(tensor.index_copy(-1, features, part))
        return
    fields = ("rows", "heads", "positions") if tensor.dim() == 4 else ("rows", "positions")
    lists = [
        edit.get(field, range(size)) for field, size in zip(fields, tensor.shape, strict=False)
    ]

    def cells(rows: Any) -> tuple[torch.Tensor, ...]:
        return torch.meshgrid(*map(torch.tensor, [rows, *lists[1:]]), indexing="ij")

    old, value = tensor[cells(lists[0])], torch.as_tensor(edit.get("value", 0), dtype=tensor.dtype)
    rows = edit.get("from_row", range(len(tensor)))
    sources = tensor.detach()[cells([rows] if isinstance(rows, int) else rows)]
    results: dict[str, Callable[[], torch.Tensor]] = {
        "zero": lambda: value,
        "set": lambda: value,
        "add": lambda: old + value,
        "scale": lambda: old * value,
        "copy": lambda: sources,
        "mean": lambda: sources.mean(dim=0),
        "project": lambda: old - (old @ value)[..., None] * value / (value @ value),
    }
    tensor.copy_(tensor.index_put(cells(lists[0]), results[edit["op"]]().expand_as(old)))

"""The model that a request's `config` describes, assembled from torch.nn's Transformer layers."""

from functools import partial
from typing import Any

import torch
from torch import nn

Json = dict[str, Any]

ACTIVATIONS = {
    "relu": nn.functional.relu,
    "gelu": nn.functional.gelu,
    "gelu_tanh": partial(nn.functional.gelu, approximate="tanh"),
}
TINY = {
    "architecture": "encoder",
    "vocab_size": 10,
    "d_model": 8,
    "heads": 2,
    "layers": 1,
    "d_ff": 16,
    "norm": "post",
    "final_norm": False,
    "norm_eps": 1e-5,
    "activation": "relu",
    "positions": "sinusoidal",
    "scale_embeddings": False,
    "tie_embeddings": False,
    "seed": 42,
}


def sinusoids(length: int, width: int) -> torch.Tensor:
    column = torch.arange(width, dtype=torch.float64)
    angle = torch.arange(length)[:, None] / 10000 ** ((column - column % 2) / width)
    return torch.where(column % 2 == 0, angle.sin(), angle.cos()).float()


def additive_mask(masks: Json, shape: tuple[int, int, int, int]) -> torch.Tensor:
    """A request's masks as one (B*H,T,S) term of the scores. `blocked` and `bias` are 4-D."""
    _, _, n_queries, n_keys = shape
    keys = torch.arange(n_keys)
    ahead = keys - (torch.arange(n_queries)[:, None] + n_keys - n_queries)
    blocked = torch.zeros(shape, dtype=torch.bool)
    if masks.get("causal"):
        blocked |= ahead > 0
    if "window" in masks:
        blocked |= ahead.abs() >= masks["window"]
    if "lengths" in masks:
        blocked |= keys >= torch.tensor(masks["lengths"])[:, None, None, None]
    if "blocked" in masks:
        blocked |= torch.tensor(masks["blocked"])
    bias = torch.tensor(masks.get("bias", 0.0))
    return torch.where(blocked, -torch.inf, bias).flatten(0, 1)


class Twin(nn.Module):
    """Takes a config with every field of TINY. Its state_dict is a request's `weights`.

    It stays in training mode, with no dropout: in evaluation mode the layers take a fused path
    that shows no attention weights."""

    def __init__(self, config: Json) -> None:
        super().__init__()
        self.config = config
        self.has_two_stacks = config["architecture"] == "encoder-decoder"
        self.first = "decoder" if config["architecture"] == "decoder" else "encoder"
        self.weights_seen: dict[str, list[torch.Tensor]] = {}
        stacks = {self.first: self.stack(nn.TransformerEncoderLayer, config["layers"], "attention")}
        if self.has_two_stacks:
            count = config["decoder_layers"]
            stacks["decoder"] = self.stack(nn.TransformerDecoderLayer, count, "decoder_attention")

        torch.manual_seed(config["seed"])
        width, n_targets = config["d_model"], config.get("target_vocab_size", config["vocab_size"])
        self.embedding = nn.Embedding(config["vocab_size"], width)
        if "target_vocab_size" in config:
            self.target_embedding = nn.Embedding(n_targets, width)
        if config["positions"] == "learned":
            self.positions = nn.Embedding(config["max_positions"], width)
        for name, stack in stacks.items():
            self.add_module(name, stack)
            for layer in stack.layers:
                redraw(layer)
        if not config["tie_embeddings"]:
            self.head = nn.Linear(width, n_targets)

    def stack(self, kind: Any, count: int, result: str) -> Any:
        config, stack = self.config, nn.Module()
        sizes = config["d_model"], config["heads"], config["d_ff"]
        options = {"dropout": 0.0, "batch_first": True, "norm_first": config["norm"] == "pre"}
        options |= {"activation": ACTIVATIONS[config["activation"]]}
        stack.layers = nn.ModuleList(
            kind(*sizes, layer_norm_eps=config["norm_eps"], **options) for _ in range(count)
        )
        final = nn.LayerNorm(config["d_model"], config["norm_eps"])
        stack.norm = final if config["final_norm"] else nn.Identity()
        for layer in stack.layers:
            self.record(layer.self_attn, result)
            if kind is nn.TransformerDecoderLayer:
                self.record(layer.multihead_attn, "cross_attention")
        return stack

    def record(self, attention: Any, result: str) -> None:
        def ask(_module: Any, args: Any, kwargs: Json) -> Any:
            return args, kwargs | {"need_weights": True, "average_attn_weights": False}

        def keep(_module: Any, _args: Any, output: Any) -> None:
            self.weights_seen.setdefault(result, []).append(output[1])

        attention.register_forward_pre_hook(ask, with_kwargs=True)
        attention.register_forward_hook(keep)

    def embed(self, table: Any, tokens: list[list[int]]) -> torch.Tensor:
        length, width = len(tokens[0]), self.config["d_model"]
        x = table(torch.tensor(tokens)) * (width**0.5 if self.config["scale_embeddings"] else 1)
        if self.config["positions"] == "learned":
            return x + self.positions.weight[:length]
        return x + sinusoids(length, width) if self.config["positions"] == "sinusoidal" else x

    def mask(self, masks: Json, queries: torch.Tensor, keys: torch.Tensor) -> torch.Tensor:
        shape = len(queries), self.config["heads"], queries.shape[1], keys.shape[1]
        return additive_mask(masks, shape)

    @torch.no_grad()
    def forward(self, request: Json) -> dict[str, torch.Tensor]:
        """The results that the request's `return` names."""
        self.weights_seen.clear()
        masks = {"causal": self.first == "decoder"} | request.get("masks", {})
        table, stack = self.embedding, getattr(self, self.first)
        states = [self.embed(table, request["tokens"])]
        mask = self.mask(masks, states[0], states[0])
        for layer in stack.layers:
            states.append(layer(states[-1], mask))
        results = {"hidden_states": torch.stack(states), "output": stack.norm(states[-1])}
        if self.has_two_stacks:
            table = getattr(self, "target_embedding", table)
            results |= self.decode(request, table, results["output"])
        if "logits" in request["return"] and self.config["tie_embeddings"]:
            results["logits"] = results["output"] @ table.weight.T
        elif "logits" in request["return"]:
            results["logits"] = self.head(results["output"])
        results |= {name: torch.stack(layers) for name, layers in self.weights_seen.items()}
        return {name: results[name] for name in request["return"]}

    def decode(self, request: Json, table: Any, memory: torch.Tensor) -> dict[str, torch.Tensor]:
        states = [self.embed(table, request["target_tokens"])]
        own = self.mask({"causal": True} | request["target_masks"], states[0], states[0])
        padding = {key: value for key, value in request["masks"].items() if key == "lengths"}
        cross = self.mask(request["cross_masks"] | padding, states[0], memory)
        for layer in self.decoder.layers:
            states.append(layer(states[-1], memory, own, cross))
        return {
            "encoder_output": memory,
            "decoder_hidden_states": torch.stack(states),
            "output": self.decoder.norm(states[-1]),
        }


def redraw(layer: Any) -> None:
    """Gives each of a layer's matrices, in attnd's order, the values that nn.Linear draws."""
    pairs = []
    for name in ("self_attn", "multihead_attn"):
        if attention := getattr(layer, name, None):
            pairs += [(attention.in_proj_weight, attention.in_proj_bias)]
            pairs += [(attention.out_proj.weight, attention.out_proj.bias)]
    pairs += [(linear.weight, linear.bias) for linear in (layer.linear1, layer.linear2)]
    for weight, bias in pairs:
        drawn = nn.Linear(weight.shape[1], weight.shape[0])
        weight.data, bias.data = drawn.weight.data, drawn.bias.data

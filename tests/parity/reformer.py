"""Answers attnd's requests with transformers' Reformer, which pads its input, attends in chunks of
its own order, and so needs other hooks than the other families."""

from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, redirect_stdout
from functools import partial
from pathlib import Path
from typing import Any
from unittest.mock import patch

import torch

from tests.parity import hooks
from tests.parity.reference import Json, Reference, Tensors

# A submodule's output, or its input where the path ends in "<".
LAYER = {
    "resid_pre": "attention.layer_norm<",
    "attn.q": "attention.self_attention.query|query_key",
    "attn.v": "attention.self_attention.value",
    "attn.z": "attention.output<",
    "attn.out": "attention.output",
    "resid_mid": "feed_forward<",
    "ffn.post": "feed_forward.output<",
    "ffn.out": "feed_forward.output",
}
WITH_HEADS = (".q", ".v", ".z")


def spread(weights: torch.Tensor, order: torch.Tensor, attention: Any) -> torch.Tensor:
    """(B,H,chunks,queries,keys) weights of the tokens `order` (B,H,slots), as (B,H,T,T)."""
    queries = order.unflatten(-1, weights.shape[2:4])
    keys = attention._look_adjacent(
        queries, attention.num_chunks_before, attention.num_chunks_after
    )
    n = int(order.max()) + 1
    cells = queries[..., None] * n + keys[..., None, :]
    dense = weights.new_zeros(*order.shape[:2], n * n)
    return dense.scatter_add(2, cells.flatten(2), weights.flatten(2)).unflatten(2, (n, n))


class Observer:
    """Keeps every point of one pass, under attnd's names and without transformers' padding."""

    def __init__(self, n_heads: int, length: int, edits: list[Json]) -> None:
        self.n_heads, self.length, self.edits = n_heads, length, edits
        self.seen: Tensors = {}

    def visit(self, name: str, tensor: torch.Tensor) -> None:
        tensor = tensor[:, : self.length]
        if name.endswith(WITH_HEADS):
            tensor = tensor.unflatten(-1, (self.n_heads, -1)).transpose(1, 2)
        for edit in self.edits:
            if hooks.matches(edit["at"], name):
                hooks.apply_edit(edit, tensor)
        self.seen[name] = tensor.clone()

    def on_module(self, name: str, _module: Any, inputs: Any, output: Any = None) -> None:
        self.visit(name, inputs[0] if output is None else output)

    def on_layer(self, stem: str, _module: Any, _inputs: Any, output: Any) -> None:
        self.visit(stem + "resid_post", output.hidden_states)

    def keep_pattern(self, stem: str, dense: torch.Tensor) -> None:
        self.seen[stem + "attn.pattern"] = dense[..., : self.length, : self.length]

    def on_local(self, stem: str, attention: Any, _inputs: Any, output: Any) -> None:
        weights = output.attention_probs
        if weights.dim() == 5:
            order = torch.arange(output.hidden_states.shape[1]).expand(*weights.shape[:2], -1)
            weights = spread(weights, order, attention)
        self.keep_pattern(stem, weights)

    def attend(self, stem: str, attention: Any, **arguments: Any) -> Any:
        """Stands in for LSH's _attend, whose rounds are weighed by their denominators."""
        result = _, log_totals, weights = type(attention)._attend(attention, **arguments)
        if weights.dim() == 5:
            order = arguments["sorted_bucket_idx_per_hash"]
            highest = torch.full_like(log_totals, -torch.inf)
            highest = highest.scatter_reduce(2, order, log_totals, "amax").gather(2, order)
            shares = (log_totals - highest).exp().view(*weights.shape[:4], 1)
            weights = spread(weights * shares, order, attention)
        self.keep_pattern(stem, weights / weights.sum(dim=-1, keepdim=True))
        return result

    def on_lsh(self, stem: str, attention: Any, _inputs: Any, output: Any) -> None:
        """transformers numbers each round's buckets after the last's, padding's included."""
        if output.buckets is None:
            return
        n = int(torch.tensor(attention.num_buckets).prod())
        has_padding = bool((output.buckets[:, :, 0] == n).any())
        offsets = torch.arange(output.buckets.shape[2]) * (n + has_padding)
        self.seen[stem + "attn.buckets"] = output.buckets.mT[:, :, : self.length] - offsets

    @contextmanager
    def watching(self, base: Any) -> Iterator[None]:
        points = {
            "embed": (base.embeddings, "word_embeddings"),
            "pos_embed": (base.embeddings, "position_embeddings"),
            "output": (base.encoder, "layer_norm"),
        }
        with ExitStack() as stack:
            for index, layer in enumerate(base.encoder.layers):
                stem, attention = f"layers.{index}.", layer.attention.self_attention
                points |= {stem + name: (layer, path) for name, path in LAYER.items()}
                is_lsh = hasattr(attention, "query_key")
                watch = partial(self.on_lsh if is_lsh else self.on_local, stem)
                stack.enter_context(attention.register_forward_hook(watch))
                stack.enter_context(layer.register_forward_hook(partial(self.on_layer, stem)))
                if is_lsh:
                    attend = partial(self.attend, stem, attention)
                    stack.enter_context(patch.object(attention, "_attend", attend))
            for name, (parent, path) in points.items():
                module = hooks.find(parent, path.rstrip("<"))
                is_input = path.endswith("<")
                add = module.register_forward_pre_hook if is_input else module.register_forward_hook
                stack.enter_context(add(partial(self.on_module, name)))
            yield


class ReformerReference(Reference):
    def __init__(self, folder: Path) -> None:
        super().__init__(folder)
        self.is_decoder_only = self.config.is_decoder
        if head := getattr(self.model, "lm_head", None):
            head.decoder.bias = head.bias  # transformers 4 adds it, and 5 forgets to.
        for layer in self.model.base_model.encoder.layers:
            if self.config.num_buckets is None:
                layer.attention.self_attention.register_forward_pre_hook(forget_buckets)

    def inputs(self, request: Json) -> Tensors:
        inputs = super().inputs(request)
        if "position_ids" not in request:  # transformers fails to pad them.
            inputs.pop("position_ids", None)
        return inputs

    @torch.no_grad()
    def watch(self, inputs: Tensors, edits: list[Json], keep: list[str]) -> tuple[Any, Tensors]:
        observer = Observer(self.config.num_attention_heads, inputs["input_ids"].shape[1], edits)
        options = {"use_cache": False} if self.model.can_generate() else {}
        with observer.watching(self.model.base_model):
            outputs = self.model(**inputs, **options, output_attentions=True)
        return outputs, observer.seen

    @torch.no_grad()
    def lens(self, inputs: Tensors, stack: str, states: list[torch.Tensor]) -> torch.Tensor:
        """The final norm reads both streams."""
        seen, norm = self.watch(inputs, [], [])[1], self.model.base_model.encoder.layer_norm
        firsts = [seen[f"{stack}layers.{n}.resid_mid"] for n in range(len(states))]
        both = torch.cat([torch.stack(firsts), torch.stack(states)], dim=-1)
        return self.model.lm_head.decoder(norm(both))

    def generate_row(self, prompt: list[int], request: Json) -> Json:
        """Whole passes: under LSH, transformers' cache gives other numbers than its own pass."""
        ids, n_beams = torch.tensor([prompt]), request["beams"]
        settings = {"max_new_tokens": request["max_new_tokens"], "num_beams": n_beams}
        with redirect_stdout(None):  # It prints each argument that it does not need.
            whole = self.model.generate(ids, use_cache=False, **settings)[0].tolist()
        new = whole[len(prompt) :]
        ended = new[-1] == self.config.eos_token_id
        result = {"tokens": new, "finish_reason": "eos" if ended else "length"}
        if "attention" in request.get("return", []):
            passes = [{"tokens": [whole[:end]]} for end in range(len(prompt), len(whole))]
            rows = [self.run(one | {"return": ["attention"]})["attention"] for one in passes]
            lasts = [row[:, 0, :, -1].movedim(-1, 0) for row in rows]
            result["attention"] = torch.nn.utils.rnn.pad_sequence(lasts).permute(2, 3, 1, 0)
        return result


def forget_buckets(attention: Any, _inputs: Any) -> None:
    """transformers keeps the number that it chose for its first input, and attnd chooses anew."""
    attention.num_buckets = None

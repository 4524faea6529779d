"""Answers requests about the score with PyTorch's hooks and autograd, for rows of one length.

A gradient is that of a zero which is added to the value. A sweep is a loop over single edits.
"""

import itertools
from collections.abc import Iterator
from contextlib import contextmanager, nullcontext
from typing import Any
from unittest.mock import patch

import torch
from torch.autograd.graph import allow_mutation_on_saved_tensors

from tests.parity import hooks
from tests.parity.reference import Json, Reference, Tensors, logits_of


@contextmanager
def frozen_norms() -> Iterator[None]:
    """Norms give the same values, but autograd takes their scales for constants."""
    rsqrt = torch.rsqrt

    def layer_norm(x: Any, _shape: Any, weight: Any, bias: Any, eps: float) -> Any:
        scale = rsqrt(x.var(dim=-1, correction=0, keepdim=True) + eps).detach()
        y = (x - x.mean(dim=-1, keepdim=True)) * scale * weight
        return y if bias is None else y + bias

    with (
        patch.object(torch, "rsqrt", lambda x: rsqrt(x).detach()),
        patch.object(torch.nn.functional, "layer_norm", layer_norm),
    ):
        yield


class Study:
    """One request, whose `attribute` has numbers for `id` and any `position`."""

    def __init__(self, reference: Reference, request: Json) -> None:
        self.reference, self.request = reference, request
        self.inputs = reference.inputs({"return": []} | request)
        self.edits: list[Json] = request.get("edits", [])
        self.rows = torch.arange(len(self.inputs["input_ids"]))
        self.wish = request["attribute"]
        self.last = "decoder." if reference.has_two_stacks else ""

    def positions(self, length: int) -> torch.Tensor:
        return torch.tensor(self.wish.get("position", -1)).expand(len(self.rows)) % length

    def run(self, edits: list[Json], keep: list[str]) -> tuple[torch.Tensor, Tensors]:
        """The scores, and the points that match a name in `keep`."""
        self.reference.forget_lengths()
        with hooks.watching(self.reference.model, edits, keep) as seen, torch.enable_grad():
            logits = logits_of(self.reference.model(**self.inputs, use_cache=False))
        if logits.dim() == 3:
            logits = logits[self.rows, self.positions(logits.shape[1])]
        if self.wish.get("of") == "logprob":
            logits = logits.log_softmax(dim=-1)
        versus = logits[self.rows, self.wish["versus"]] if "versus" in self.wish else 0
        return logits[self.rows, self.wish["id"]] - versus, seen

    def values(self, names: list[str]) -> Tensors:
        return self.run(self.edits, names)[1]

    def gradients(self, names: list[str], cuts: list[Json] | None = None) -> Tensors:
        zeros = {n: torch.zeros(v.shape, requires_grad=True) for n, v in self.values(names).items()}
        probes = [{"at": name, "op": "add", "value": zero} for name, zero in zeros.items()]
        with allow_mutation_on_saved_tensors():  # The hooks edit in place.
            scores = self.run(self.edits + (cuts or []) + probes, [])[0]
            found = torch.autograd.grad(scores.sum(), list(zeros.values()), materialize_grads=True)
        return dict(zip(zeros, found, strict=True))

    def at_aim(self, tensor: torch.Tensor) -> torch.Tensor:
        """Takes the positions' axis, the last but one, from (B,T,n) or (B,H,T,n)."""
        return tensor.movedim(-2, 1)[self.rows, self.positions(tensor.shape[-2])]

    def contributions(self) -> Json:
        """With each part's result made a constant, the score is linear in all of them, and a
        part's contribution is its value times its gradient. Edits of the stream may only add."""
        kinds = {"": "attn"} | ({"cross_": "cross"} if self.last else {})
        parts = [f"{self.last}layers.*.{kind}.z" for kind in kinds.values()]
        parts += [f"{self.last}layers.*.ffn.post"]
        start = f"{self.last}layers.0.resid_pre"
        values = self.values([start, f"{self.last}layers.*.*.*"])
        cuts = [{"at": n, "op": "set", "value": v} for n, v in self.values(parts).items()]
        with frozen_norms():
            slopes = self.gradients([start, *parts, f"{self.last}layers.*.ffn.out"], cuts)

        def by_layer(point: str, of: Any = lambda name: values[name] * slopes[name]) -> Any:
            names = [name for name in slopes if name.endswith(point)]
            return torch.stack([self.at_aim(of(name)) for name in names])

        def by_key(z: str) -> torch.Tensor:
            v = values[z[:-1] + "v"]
            v = v.repeat_interleave(values[z].shape[1] // v.shape[1], dim=1)
            return values[z[:-1] + "pattern"] * (slopes[z] @ v.mT)

        sums = {f"{name}heads": by_layer(f"{kind}.z").sum(dim=-1) for name, kind in kinds.items()}
        sums["ffn"] = by_layer("ffn.out").sum(dim=-1)
        rest = self.run(self.edits, [])[0] - sum(
            part.movedim(1, 0).flatten(1).sum(dim=1) for part in sums.values()
        )
        embed = self.at_aim(values[start] * slopes[start]).sum(dim=-1)
        return {
            "contributions": sums | {"embed": embed, "rest": rest - embed},
            "neuron_contributions": by_layer("ffn.post"),
        } | {f"{n}key_contributions": by_layer(f"{kind}.z", by_key) for n, kind in kinds.items()}

    def sweep(self) -> torch.Tensor:
        edit = dict(self.request["sweep"])
        over, method = edit.pop("over", []), edit.pop("method", "exact")
        scores, values = self.run(self.edits, [edit["at"]])
        slopes = self.gradients([edit["at"]]) if method == "gradient" else {}
        shape = next(iter(values.values())).shape

        def along(axis: str, size: int) -> list[Json]:
            return [{axis: [i]} for i in range(size)] if axis in over else [{}]

        heads, positions = along("heads", shape[1]), along("positions", shape[-2])

        def score_after(name: str, place: Json) -> torch.Tensor:
            edited, seen = self.run([*self.edits, edit | place | {"at": name}], [name])
            if method == "exact":
                return edited
            change = (seen[name] - values[name]).nan_to_num(nan=0)  # Of hidden keys.
            return scores + (slopes[name] * change).flatten(1).sum(dim=1)

        places = itertools.product(values, heads, positions)
        found = torch.stack([score_after(name, h | p) for name, h, p in places])
        by_row = found.unflatten(0, (len(values), len(heads), len(positions))).movedim(-1, 1)
        return by_row[:, edit.get("rows", self.rows)]

    def attribution(self) -> torch.Tensor:
        """Gradient x input, where `embed` is the table's own output."""
        return (self.values(["embed"])["embed"] * self.gradients(["embed"])["embed"]).sum(dim=-1)


def answer(reference: Reference, request: Json) -> Json:
    """The reply to POST /v1/forward."""
    study = Study(reference, request)
    reply: Json = {}
    if "contributions" in request["return"]:
        is_capped = hasattr(reference.config, "final_logit_softcapping")
        uncapped = patch.object(reference.config, "final_logit_softcapping", None)
        with uncapped if is_capped else nullcontext():
            reply |= study.contributions()
    if "attribution" in request["return"]:
        reply["attribution"] = study.attribution()
    if "gradients" in request:
        reply["gradients"] = study.gradients(request["gradients"])
    if "sweep" in request:
        reply["sweep"] = study.sweep()
    return reply | {"score": study.run(study.edits, [])[0]}

"""Answers requests for `attribution` with PyTorch's autograd, one row at a time."""

import math
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager, nullcontext
from functools import partial
from typing import Any
from unittest.mock import Mock, patch

import numpy as np
import torch
import transformers
from torch.autograd.graph import allow_mutation_on_saved_tensors

from tests.parity import hooks
from tests.parity.reference import PER_ROW_FIELDS, Json, Reference, logits_of

# For some scales of a row's vectors: the logits, the scaled vectors, and the whole way to them.
Pass = Callable[[torch.Tensor], tuple[torch.Tensor, torch.Tensor, torch.Tensor]]
# For some scales: the chosen logit, and its slope along each token's way.
Measure = Callable[[torch.Tensor], tuple[torch.Tensor, torch.Tensor]]

POINTS_PER_PASS = 64


@contextmanager
def plain_reformer() -> Iterator[None]:
    """Lets autograd see Reformer's layers, whose own way back works only in training."""
    function = transformers.models.reformer.modeling_reformer._ReversibleFunction
    with (
        patch.object(function, "apply", partial(function.forward, Mock())),
        patch.object(torch, "no_grad", nullcontext),
    ):
        yield


def scaled_pass(reference: Reference, request: Json) -> Pass:
    """The vectors are swapped as they leave the table, so all else still goes by the ids."""
    table = hooks.stacks(reference.model)[""].get_input_embeddings()
    start = request["attribute"].get("baseline_id")
    baseline = 0 if start is None else table(torch.tensor(start)).detach()
    inputs = reference.inputs(request)

    def run(scales: torch.Tensor) -> tuple[torch.Tensor, torch.Tensor, torch.Tensor]:
        seen: list[torch.Tensor] = []

        def swap(_module: Any, _inputs: Any, real: torch.Tensor) -> torch.Tensor | None:
            if seen:  # The decoder may share the table.
                return None
            way = real.detach() - baseline
            vectors = (baseline + scales[:, None, None].to(way) * way).requires_grad_()
            seen.extend([vectors, way])
            return vectors.clone()

        copies = {name: value.repeat(len(scales), 1) for name, value in inputs.items()}
        with ExitStack() as stack:
            stack.enter_context(table.register_forward_hook(swap))
            if "edits" in request:
                stack.enter_context(hooks.watching(reference.model, request["edits"], []))
            if reference.config.model_type == "reformer":
                stack.enter_context(plain_reformer())
            options = {"use_cache": False} if reference.model.can_generate() else {}
            with torch.enable_grad():
                return logits_of(reference.model(**copies, **options)), seen[0], seen[1]

    return run


def aim(logits: torch.Tensor, request: Json, is_span: bool) -> dict[str, int]:
    """The position and id that the request means, given the row's own logits."""
    wish = request["attribute"]
    if logits.dim() == 1:
        return {"id": wish.get("id", int(logits.argmax()))}
    is_real = torch.ones(len(logits), dtype=torch.bool)
    if "attention_mask" in request and "target_tokens" not in request:
        is_real = torch.tensor(request["attention_mask"][0], dtype=torch.bool)
    if is_span and "position" not in wish:
        scores = logits[:, wish.get("id", 0)].masked_fill(~is_real, -math.inf)
        return {"position": int(scores.argmax()), "id": wish.get("id", 0)}
    position = wish.get("position", -1)
    position += int(is_real.nonzero().max()) + 1 if position < 0 else 0
    best = 0 if is_span else int(logits[position].argmax())
    return {"position": position, "id": wish.get("id", best)}


def integrate(measure: Measure, edges: list[float], allowed: float) -> torch.Tensor:
    """Four-point Gauss-Legendre rules between the edges. A stretch is halved for as long as its
    shares miss the logit's change across it by more than `allowed`."""
    nodes, weights = map(torch.from_numpy, np.polynomial.legendre.leggauss(4))
    ends = torch.tensor(edges, dtype=torch.float64)
    stretches, parts = torch.stack([ends[:-1], ends[1:]], dim=1), []
    while len(stretches):
        half = stretches.diff() / 2
        slopes = measure((stretches[:, :1] + half * (nodes + 1)).flatten())[1]
        shares = half * (weights @ slopes.unflatten(0, (-1, 4)))
        borders, places = stretches.unique(return_inverse=True)
        changes = measure(borders)[0][places].diff()[:, 0]
        is_good = ((shares.sum(dim=1) - changes).abs() <= allowed) | (half[:, 0] < 1e-7)
        parts.append(shares[is_good].sum(dim=0))
        low, high = stretches[~is_good].T
        middle = (low + high) / 2
        stretches = torch.stack([torch.cat([low, middle]), torch.cat([middle, high])], dim=1)
    return torch.stack(parts).sum(dim=0)


def attribute_row(reference: Reference, request: Json, edges: list[float]) -> tuple[Any, Json]:
    run = scaled_pass(reference, request)
    is_span = type(reference.model).__name__.endswith("QuestionAnswering")
    ends = run(torch.tensor([1.0, 0.0]))[0].detach()
    target = aim(ends[0], request, is_span)
    index = (..., *target.values())
    logit, baseline = ends[index].tolist()

    def measure(scales: torch.Tensor) -> tuple[torch.Tensor, torch.Tensor]:
        values, slopes = [], []
        for some in scales.split(POINTS_PER_PASS):
            # The hooks edit in place.
            with allow_mutation_on_saved_tensors() if "edits" in request else nullcontext():
                logits, vectors, way = run(some)
                (gradient,) = torch.autograd.grad(logits[index].sum(), vectors)
            values.append(logits[index].detach().double())
            slopes.append((gradient.double() * way).sum(dim=-1))
        # Reformer pads its input.
        return torch.cat(values), torch.cat(slopes)[:, : len(request["tokens"][0])]

    if request["attribute"].get("method") != "integrated_gradients":
        return measure(torch.ones(1))[1][0].float(), target | {"logit": logit}
    shares = integrate(measure, edges, 2e-4 * max(abs(logit - baseline), 1))
    return shares.float(), target | {"logit": logit, "baseline_logit": baseline}


def attribute(reference: Reference, request: Json, edges: list[float]) -> Json:
    """The reply's `attribution` and `attributed`. An integral starts from `edges`."""
    request = {"attribute": {}} | reference.tokenize(request)
    fields = [field for field in (*PER_ROW_FIELDS, "attention_mask") if field in request]
    rows = [
        attribute_row(reference, request | {f: [request[f][b]] for f in fields}, edges)
        for b in range(len(request["tokens"]))
    ]
    shares = torch.nn.utils.rnn.pad_sequence([row[0] for row in rows], batch_first=True)
    return {"attribution": shares, "attributed": [row[1] for row in rows]}

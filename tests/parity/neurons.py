"""Answers requests for chosen neurons, and for the lens of chosen ids, by indexing transformers'
whole tensors. Rows may differ in length, but have no padding."""

import torch

from tests.parity.reference import Json, Reference, join_rows


def positions_of(reference: Reference, request: Json) -> list[list[int]]:
    """What `select.positions` comes to in each row."""
    rows, chosen = request["tokens"], request.get("select", {}).get("positions")
    if chosen is None:
        return [list(range(len(row))) for row in rows]
    if chosen == "mask":
        mask = reference.auto.mask_token_id
        return [[at for at, token in enumerate(row) if token == mask] for row in rows]
    lists = chosen if isinstance(chosen[0], list) else [chosen] * len(rows)
    return [[at % len(row) for at in own] for row, own in zip(rows, lists, strict=True)]


def pick(tensor: torch.Tensor, axis: int, positions: list[list[int]]) -> list[torch.Tensor]:
    """Each row of the batch `axis`, as a batch of one, at its own positions."""
    return [row[..., own, :] for row, own in zip(tensor.split(1, axis), positions, strict=True)]


def answer(reference: Reference, request: Json) -> Json:
    """The reply to POST /v1/forward for `activations`, `hidden_states` and the lens."""
    request = reference.tokenize(request)
    whole, positions = reference.run_rows(request), positions_of(reference, request)
    features = request.get("select", {}).get("features", slice(None))
    how = request.get("reduce", {}).get("positions")
    reply: Json = {}
    if "logit_lens" in whole:
        logits = pick(whole.pop("logit_lens"), 1, positions)
        chosen = [row[..., request["logit_ids"]] for row in logits]
        pairs = zip(logits, chosen, strict=True)
        ranks = [(row[..., None] > own[..., None, :]).sum(dim=-2) for row, own in pairs]
        reply["lens_logits"] = join_rows(chosen, 1, 0.0)
        reply["lens_ranks"] = join_rows(ranks, 1, -1).tolist()
    for name, tensor in whole.items():
        axis = 1 if name == "hidden_states" else 0
        rows = pick(tensor[..., features], axis, positions)
        if how == "max":
            each = zip(rows, positions, strict=True)
            best = [torch.tensor(own)[row.argmax(dim=-2, keepdim=True)] for row, own in each]
            reply.setdefault("max_positions", {})[name] = torch.cat(best, axis).tolist()
        if how:
            merge = torch.amax if how == "max" else torch.mean
            rows = [merge(row, dim=-2, keepdim=True) for row in rows]
        place = reply if name == "hidden_states" else reply.setdefault("activations", {})
        place[name] = join_rows(rows, axis, 0.0)
    return reply

"""Sweeps of GPT-2, against PyTorch hooks in this process."""

import itertools
from collections.abc import Callable
from contextlib import ExitStack
from functools import partial
from typing import Any

import torch

from tests.bench.inside import N_HEADS, PROMPT, compare
from tests.bench.models import folder_of, serve
from tests.bench.timing import Call, Effort, heading, milliseconds, race, ratio, row
from tests.parity.reference import load_model
from tests.parity.server import Server

JOHN, MARY = 1757, 5335
ALTERED = [*PROMPT[:9], MARY, *PROMPT[10:]]  # "..., Mary gave the bag to"
ROWS_PER_PASS = 48

PAIR = {"tokens": [PROMPT, ALTERED], "attribute": {"id": MARY, "versus": JOHN}, "return": []}
HEADS = {"at": "layers.*.attn.z", "over": ["heads"], "rows": [1]}
POSITIONS = {"at": "layers.*.resid_pre", "over": ["positions"], "rows": [1]}
PATCH, ZERO = {"op": "copy", "from_row": 0}, {"op": "zero"}


class Peer:
    """Each row of a pass has its own place, so every batch is full. The source runs once, and
    the head computes two logits at one position."""

    def __init__(self, folder: Any) -> None:
        self.model = load_model(folder).base_model
        self.direction = (self.model.wte.weight[MARY] - self.model.wte.weight[JOHN]).detach()

    def scores(self, rows: list[list[int]], of_heads: bool, visit: Callable[..., None]) -> Any:
        """`visit` gets each layer's number and value, with heads or positions on axis 1."""

        def hook(layer: int, _module: Any, inputs: Any) -> None:
            x = inputs[0]
            visit(layer, x.unflatten(-1, (N_HEADS, -1)).transpose(1, 2) if of_heads else x)

        with ExitStack() as hooks:
            for layer, block in enumerate(self.model.h):
                module = block.attn.c_proj if of_heads else block
                hooks.enter_context(module.register_forward_pre_hook(partial(hook, layer)))
            return self.model(torch.tensor(rows), use_cache=False)[0][:, -1] @ self.direction

    @torch.inference_mode()
    def sweep(self, sweep: dict[str, Any]) -> torch.Tensor:
        of_heads = sweep["over"] == ["heads"]
        sources: dict[int, torch.Tensor] = {}
        if sweep["op"] == "copy":
            self.scores([PROMPT], of_heads, sources.__setitem__)

        def edit(places: Any, layer: int, x: torch.Tensor) -> None:
            for index, (own_layer, at) in enumerate(places):
                if own_layer == layer:
                    x[index, at] = sources[layer][0, at] if sources else 0

        along = range(N_HEADS if of_heads else len(PROMPT))
        places = list(itertools.product(range(len(self.model.h)), along))
        passes = [places[i : i + ROWS_PER_PASS] for i in range(0, len(places), ROWS_PER_PASS)]
        return torch.cat(
            [self.scores([ALTERED] * len(some), of_heads, partial(edit, some)) for some in passes]
        )


def exact(server: Server, peer: Peer, effort: Effort) -> None:
    heading("Exact sweeps of GPT-2, 14 tokens (ms)", "Work", "attnd", "PyTorch hooks", "Ratio")
    for what, sweep in {
        "Patch 144 heads": HEADS | PATCH,
        "Patch 12 layers × 14 positions": POSITIONS | PATCH,
        "Zero 144 heads": HEADS | ZERO,
    }.items():
        request = PAIR | {"sweep": sweep}
        ours = torch.tensor(server.post("/v1/forward", request)["sweep"]).flatten()
        torch.testing.assert_close(ours, peer.sweep(sweep), atol=1e-3, rtol=1e-4)
        call = Call(server, "/v1/forward", request)
        compare(what, call, partial(peer.sweep, sweep), effort.for_long_work())


def by_gradient(server: Server, effort: Effort) -> None:
    heading("A gradient sweep of GPT-2 (ms)", "Work", "Sweep", "One forward pass", "Passes")
    sweep = HEADS | PATCH | {"over": ["heads", "positions"], "method": "gradient"}
    requests = {"sweep": PAIR | {"sweep": sweep}, "pass": PAIR | {"return": ["score"]}}
    calls = {name: Call(server, "/v1/forward", request) for name, request in requests.items()}
    swept, passed = race(dict(calls), effort).values()
    row(
        "144 heads × 14 positions", milliseconds(swept), milliseconds(passed), ratio(swept / passed)
    )


def sweeps(effort: Effort) -> None:
    """Trying an edit at every head, or at every layer and position."""
    with folder_of("GPT-2") as folder, serve(folder) as server:
        exact(server, Peer(folder), effort)
        by_gradient(server, effort)

"""Reading and editing GPT-2's activations, against PyTorch hooks in this process."""

from collections.abc import Sequence
from functools import partial
from typing import Any

import torch
import transformers
from transformers.masking_utils import eager_mask

from tests.bench.models import folder_of, serve, tokens
from tests.bench.timing import Call, Effort, Work, heading, milliseconds, race, ratio, row
from tests.parity import hooks
from tests.parity.reference import load_model
from tests.parity.server import Server

# "When John and Mary went to the shops, John gave the bag to"
PROMPT = [2215, 1757, 290, 5335, 1816, 284, 262, 12437, 11, 1757, 2921, 262, 6131, 284]
N_HEADS = 12


class Reader:
    """Keeps a reference to every activation. Unlike the parity tests' hooks it copies nothing and
    intercepts no call, so it adds almost nothing to the pass."""

    def __init__(self, folder: Any) -> None:
        self.seen: dict[str, torch.Tensor] = {}
        transformers.AttentionInterface.register("reading", self.attend)
        transformers.AttentionMaskInterface.register("reading", eager_mask)
        self.model = load_model(folder, attn_implementation="reading").base_model
        for name, module, is_input in hooks.sites(self.model):
            if not name.endswith((".attn", "output")):
                module.register_forward_hook(partial(self.keep, name, is_input))

    def keep(self, name: str, is_input: bool, _module: Any, inputs: Any, output: Any) -> None:
        self.seen[name] = inputs[0] if is_input else output

    def attend(self, module: Any, q: Any, k: Any, v: Any, mask: Any, **options: Any) -> Any:
        scores = q @ k.mT * options["scaling"] + mask
        pattern = scores.softmax(dim=-1)
        points = {"q": q, "k": k, "v": v, "scores": scores, "pattern": pattern, "z": pattern @ v}
        self.seen |= {f"layers.{module.layer_idx}.attn.{name}": t for name, t in points.items()}
        return points["z"].transpose(1, 2), pattern

    @torch.inference_mode()
    def read(self, rows: list[list[int]]) -> dict[str, torch.Tensor]:
        self.seen = {}
        self.model(torch.tensor(rows), use_cache=False)
        return self.seen


@torch.inference_mode()
def ablate(model: Any, layer: int, heads: Sequence[int]) -> torch.Tensor:
    """The last position's logits, in a row for each head with that head zeroed."""

    def zero(_module: Any, inputs: Any) -> None:
        inputs[0].unflatten(-1, (N_HEADS, -1))[range(len(heads)), :, heads] = 0

    with model.transformer.h[layer].attn.c_proj.register_forward_pre_hook(zero):
        return model(torch.tensor([PROMPT] * len(heads)), use_cache=False, logits_to_keep=1).logits


def ablation(layer: int, heads: Sequence[int]) -> dict[str, Any]:
    edits = [
        {"at": f"layers.{layer}.attn.z", "op": "zero", "rows": [index], "heads": [head]}
        for index, head in enumerate(heads)
    ]
    wanted = {"return": ["logits"], "select": {"positions": [-1]}, "encoding": "safetensors"}
    return {"tokens": [PROMPT] * len(heads), "edits": edits} | wanted


def compare(what: str, ours: Work, peer: Work, effort: Effort) -> None:
    fast, slow = race({"attnd": ours, "PyTorch": peer}, effort).values()
    row(what, milliseconds(fast), milliseconds(slow), ratio(slow / fast))


def reading(server: Server, folder: Any, effort: Effort) -> None:
    reader, rows = Reader(folder), tokens(128)
    request = {"tokens": rows, "return": ["output"], "encoding": "safetensors"}
    request |= {"activations": ["embed", "pos_embed", "layers.*.*", "layers.*.*.*"]}
    if server.post("/v1/forward", request)["activations"].keys() != reader.read(rows).keys():
        raise RuntimeError("attnd and the hooks read different activations")
    call = Call(server, "/v1/forward", request)
    compare("Read every activation of 128 tokens", call, lambda: reader.read(rows), effort)


def sweeping(server: Server, model: Any, batch: int, effort: Effort) -> None:
    passes = [
        (layer, list(range(first, first + batch)))
        for layer in range(1 if effort.is_quick else model.config.n_layer)
        for first in range(0, N_HEADS, batch)
    ]
    ours = server.post("/v1/forward", ablation(*passes[-1]))["logits"]
    torch.testing.assert_close(ours, ablate(model, *passes[-1]), atol=1e-3, rtol=1e-4)
    call = Call(server, "/v1/forward", *(ablation(*one) for one in passes))
    what = f"Ablate {batch * len(passes)} heads on {len(PROMPT)} tokens, {batch} a pass"
    compare(what, call, lambda: [ablate(model, *one) for one in passes], effort.for_long_work())


def inside(effort: Effort) -> None:
    """Reading every activation, and ablating each head."""
    heading("Inside GPT-2 (ms)", "Work", "attnd", "PyTorch hooks", "Ratio")
    with folder_of("GPT-2") as folder, serve(folder) as server:
        reading(server, folder, effort)
        model = load_model(folder)
        for batch in (1, N_HEADS):
            sweeping(server, model, batch, effort)

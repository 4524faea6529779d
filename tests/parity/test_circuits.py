"""Real GPT-2's circuit for indirect objects (Wang et al. 2022), and its numbers in PyTorch."""

import itertools

import pytest
import torch

from tests.parity.circuits import Study, answer
from tests.parity.reference import Reference
from tests.parity.server import download, serving

MODEL = "openai-community/gpt2"
TEMPLATES = [
    "When{} and{} went to the shops,{} gave the bag to",
    "After{} and{} went to the park,{} gave a ball to",
]
PAIRS = [(" John", " Mary"), (" Tom", " James"), (" Dan", " Sid"), (" Martin", " Amy")]
# A template, its first two names, the one that is repeated, and the answer.
PROMPTS = [
    (template, names, *order)
    for template, names in itertools.product(TEMPLATES, PAIRS)
    for order in (names, names[::-1])
]
ORIGINALS = [template.format(*names, giver) for template, names, giver, _ in PROMPTS]
SWAPPED = [template.format(*names, taker) for template, names, _, taker in PROMPTS]
AIM = {"id": [prompt[3] for prompt in PROMPTS], "versus": [prompt[2] for prompt in PROMPTS]}


@pytest.fixture(scope="module")
def server():
    with serving("--model", download(MODEL), "--timeout", "10m") as server:
        yield server


@pytest.fixture(scope="module")
def reference():
    reference = Reference(download(MODEL))
    reference.model.requires_grad_(False)
    return reference


def best_heads(scores, n):
    return {f"{i // 12}.{i % 12}" for i in scores.flatten().topk(n).indices.tolist()}


def test_contributions_find_the_name_movers(server):
    request = {"text": ORIGINALS, "attribute": AIM, "return": ["contributions"]}
    heads = torch.tensor(server.post("/v1/forward", request)["contributions"]["heads"]).mean(dim=1)
    assert best_heads(heads, 3) == {"9.9", "9.6", "10.0"}
    assert best_heads(-heads, 2) == {"10.7", "11.10"}


@pytest.mark.parametrize("method", ["exact", "gradient"])
def test_patching_finds_the_s_inhibition_heads(server, method):
    n = len(PROMPTS)
    patch = {"op": "copy", "from_row": list(range(n)), "rows": list(range(n, 2 * n))}
    sweep = {"at": "layers.*.attn.z", "over": ["heads"], "positions": [-1], "method": method}
    request = {"text": ORIGINALS + SWAPPED, "sweep": sweep | patch, "return": []}
    request["attribute"] = {key: names * 2 for key, names in AIM.items()}
    scores = torch.tensor(server.post("/v1/forward", request)["sweep"]).mean(dim=1)
    assert best_heads(scores[:9], 4) == {"7.3", "7.9", "8.6", "8.10"}  # Below the name movers.


@pytest.fixture(scope="module")
def pair(reference):
    mary, john = reference.tokenizer.encode(" Mary John").ids
    tokens = reference.tokenize({"text": [ORIGINALS[0], SWAPPED[0]]})["tokens"]
    return {"tokens": tokens, "attribute": {"id": mary, "versus": john}, "return": ["score"]}


def test_contributions_and_gradients_match_pytorch(server, reference, pair, assert_agrees):
    request = pair | {"gradients": ["layers.0.resid_pre", "layers.9.attn.pattern"]}
    request["return"] = ["score", "contributions", "key_contributions", "neuron_contributions"]
    assert_agrees(
        "GPT-2's circuits", answer(reference, request), server.post("/v1/forward", request)
    )


@pytest.mark.parametrize("method", ["exact", "gradient"])
def test_a_sweep_matches_pytorch(server, reference, pair, assert_agrees, method):
    sweep = {"at": "layers.8.attn.z", "over": ["heads"], "op": "copy", "from_row": 0, "rows": [1]}
    request = pair | {"sweep": sweep | {"method": method}}
    want = {"sweep": Study(reference, request).sweep()}
    assert_agrees("GPT-2's circuits", want, server.post("/v1/forward", request))

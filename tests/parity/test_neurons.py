"""Chosen neurons of published checkpoints, read and clamped, and the lens for chosen ids."""

import pytest
import torch

from tests.parity import neurons
from tests.parity.reference import Reference
from tests.parity.server import download, serving

TEXTS = ["The Eiffel Tower is in the city of", "Yes", "Crème brûlée 🙂 is a [MASK] from [MASK]."]
FEATURES = [373, 0, -1, 65]


@pytest.fixture(
    scope="module",
    params=[
        "openai-community/gpt2",
        "HuggingFaceTB/SmolLM2-135M-Instruct",
        "google-bert/bert-base-uncased",
    ],
)
def both(request):
    with serving("--model", download(request.param)) as server:
        yield f"{request.param}, by neurons", server, Reference(download(request.param))


@pytest.mark.parametrize("how", [None, "mean", "max"])
@pytest.mark.parametrize("positions", [None, [[1, -1], [0], [4, 2, 3]]], ids=["all", "by row"])
def test_chosen_neurons(both, assert_agrees, how, positions):
    subject, server, reference = both
    request = {
        "text": TEXTS,
        "return": ["hidden_states"],
        "activations": ["layers.*.ffn.post"],
        "select": {"features": FEATURES, "positions": positions},
        "reduce": {"positions": how},
    }
    assert_agrees(subject, neurons.answer(reference, request), server.post("/v1/forward", request))


def test_clamped_neurons(both, assert_same_reply):
    clamp = {"at": "layers.5.ffn.post", "op": "set", "features": FEATURES, "value": [9, -4, 2, 0]}
    request = {"text": TEXTS[:1], "edits": [clamp]}
    assert_same_reply(*both, request | {"return": ["output", "predictions"]})
    if both[2].is_decoder_only:
        assert_same_reply(*both, request | {"max_new_tokens": 8, "beams": 1})


def test_the_lens_for_chosen_ids(both, assert_agrees):
    """Far down a vocabulary logits lie closer than the tolerance, so a rank is known to a range."""
    subject, server, reference = both
    ids = reference.tokenizer.encode(" Paris London the", add_special_tokens=False).ids
    request = {"text": TEXTS[:1], "return": ["logit_lens"], "select": {"positions": [2, -1]}}
    reply = server.post("/v1/forward", request | {"logit_ids": ids})
    logits = reference.run(reference.tokenize(request))["logit_lens"][:, :, [2, -1]]
    assert_agrees(subject, {"lens_logits": logits[..., ids]}, reply)
    leads = logits[..., None] - logits[..., None, ids]
    ranks = torch.tensor(reply["lens_ranks"])
    assert ((leads > 1e-3).sum(dim=-2) <= ranks).all()
    assert (ranks < (leads > -1e-3).sum(dim=-2)).all()

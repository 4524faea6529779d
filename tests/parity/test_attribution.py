"""`attribution` on published checkpoints: against autograd, and against the logit it explains."""

import pytest
import torch

from tests.parity.attribution import attribute
from tests.parity.reference import Reference
from tests.parity.server import download, serving

# The reference's first stretches, finer near the baseline.
EDGES = [0, *(2**k for k in range(-10, -5)), *(k / 32 for k in range(1, 33))]
TOLERANCE = 0.01

# model: the input, what to explain, and where the integral starts
CASES = {
    "distilbert/distilbert-base-uncased-finetuned-sst-2-english": (
        {"text": ["The film was not good at all."]},
        {},
        {},
    ),
    "google-bert/bert-base-uncased": (
        {"text": ["Paris is the [MASK] of France."]},
        {"position": 4},
        {},
    ),
    "openai-community/gpt2": ({"text": ["The capital of France is"]}, {"id": 6342}, {}),
    "google-t5/t5-small": (
        {"text": ["translate English to German: The house"], "target_tokens": [[0, 644]]},
        {},
        {"baseline_id": 0},
    ),
}


@pytest.fixture(scope="module", params=CASES, ids=lambda model: model.rpartition("/")[2])
def case(request):
    folder = download(request.param)
    reference = Reference(folder)
    reference.model.requires_grad_(False)
    with serving("--model", folder, "--timeout", 600) as server:
        yield server, reference, *CASES[request.param]


def ask_both(server, reference, given, wish):
    request = given | {"return": ["attribution"], "attribute": wish}
    reply, expected = server.post("/v1/forward", request), attribute(reference, request, EDGES)
    (said,), (facts,) = reply["attributed"], expected["attributed"]
    assert {name: said[name] for name in facts} == pytest.approx(facts, abs=1e-3, rel=1e-4)
    assert "warnings" not in reply
    shares, wanted = torch.tensor(reply["attribution"]), expected["attribution"]
    return said, shares, float((shares - wanted).abs().sum() / wanted.abs().sum())


def test_gradient_x_input_is_autograds(case):
    server, reference, given, wish, _ = case
    _, _, error = ask_both(server, reference, given, wish)
    print(f"shares off by {error:.1e}")
    assert error < 1e-3


def test_integrated_gradients_are_complete_and_agree_with_another_rule(case):
    server, reference, given, wish, start = case
    wish = wish | start | {"method": "integrated_gradients"}
    said, shares, error = ask_both(server, reference, given, wish)
    change = said["logit"] - said["baseline_logit"]
    gap = abs(float(shares.sum()) / change - 1)
    print(f"{said['steps']} steps, change {change:.2f}, gap {gap:.2%}, shares off by {error:.2%}")
    assert gap <= TOLERANCE
    assert error < 2 * TOLERANCE


def test_t5_warns_that_its_logit_jumps_near_zero_vectors():
    request = CASES["google-t5/t5-small"][0] | {"return": ["attribution"]}
    with serving("--model", download("google-t5/t5-small")) as server:
        reply = server.post(
            "/v1/forward", request | {"attribute": {"method": "integrated_gradients"}}
        )
    assert not reply["attributed"][0]["settled"]
    assert "`attribute.baseline_id`" in reply["warnings"][0]

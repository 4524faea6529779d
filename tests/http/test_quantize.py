"""--quantize int8, against the same models in float32."""

import numpy as np
import pytest

NAMES = ["bert", "gpt2-f16", "llama-bf16", "t5", "bart", "reformer-local", "transfo-xl"]
ROWS = [[5, 9, 7, 11, 6, 8, 10], [7, 5, 12]]


def start(serve, models, names, *flags):
    return serve(*(f"--model={name}={models / name}" for name in names), *flags)


def ask(server, path, **request):
    reply = server.post(path, request)
    assert reply.status == 200, reply.body
    return reply.json()


def test_every_family_stays_near_float32_and_says_so(serve, models):
    exact, rounded = (start(serve, models, NAMES, f"--quantize={to}") for to in ("none", "int8"))
    for name in NAMES:
        request = {"model": name, "tokens": ROWS[:1], "return": ["output", "logits"]}
        if name in ("t5", "bart"):
            request["target_tokens"] = ROWS[1:]
        expected, found = (ask(server, "/v1/forward", **request) for server in (exact, rounded))
        assert "precision" not in expected and found["precision"] == "int8"
        for result in request["return"]:
            error = np.subtract(found[result], expected[result])
            assert 0 < np.linalg.norm(error) < 0.1 * np.linalg.norm(expected[result]), name


@pytest.fixture
def server(serve, models):
    return start(serve, models, ["llama", "bert"], "--quantize=int8")


def test_every_reply_names_the_precision(server):
    replies = [
        ask(server, "/v1/generate", tokens=ROWS, max_new_tokens=2),
        ask(server, "/v1/embeddings", model="bert", input="a b"),
        ask(server, "/v1/tokenize", model="bert", text="a b"),
        ask(server, "/v1/selftest"),
    ]
    assert [reply["precision"] for reply in replies] == ["int8"] * len(replies)
    assert replies[-1]["status"] == "ok"
    listed = server.get("/v1/models").json()["data"]
    assert [model.get("precision") for model in listed] == ["int8", "int8", None, None]


def test_gradients_are_refused_by_name(server):
    reply = server.post("/v1/forward", {"tokens": ROWS, "return": ["attribution"]})
    assert reply.status == 422
    assert "`attribution`" in reply.error["message"] and "--quantize" in reply.error["message"]
    assert "attribution" not in server.get("/v1/models/llama").json()["results"]


def test_batching_picking_and_reading_change_no_bit(server):
    def logits(rows, **more):
        return ask(server, "/v1/forward", tokens=rows, **{"return": ["logits"]}, **more)["logits"]

    alone = logits(ROWS[:1])[0]
    assert logits(ROWS)[0] == alone
    assert logits(ROWS[:1], activations=["layers.*.ffn.pre", "layers.*.attn.out"])[0] == alone
    assert logits(ROWS[:1], logit_ids=[9, 2])[0] == [[row[9], row[2]] for row in alone]
    edits = [{"at": "layers.0.attn.z", "op": "zero", "heads": [0]}]
    assert logits(ROWS[:1], edits=edits)[0] != alone

"""A Transformer-XL from `attnd train`, and text that goes on from its memory."""

import json

from training import NUMBERS, SMALL, train, write_lines

XL = SMALL | {"positions": "xl", "segment_length": 4, "memory_length": 4, "dropout": 0}
RECIPE = ("--steps", 300, "--batch-tokens", 48, "--warmup", 10, "--config", json.dumps(XL))


def test_a_word_is_recalled_from_the_segment_and_the_request_before(serve, tmp_path):
    text = write_lines(tmp_path / "text", [f"{word} and then again {word}" for word in NUMBERS] * 9)
    train("--text", text, *RECIPE, "--out", tmp_path / "out")
    server, words = serve("--model", tmp_path / "out"), list(NUMBERS)
    starts = {"text": [f"{word} and then" for word in words], "return": ["memory"]}
    memory = server.post("/v1/forward", starts).json()["memory"]
    assert memory["positions"] == [4] * len(words)

    def go_on(**more):
        request = {"text": ["again"] * len(words), "memory": memory, "max_new_tokens": 1}
        return server.post("/v1/generate", request | more).json()

    def recalled(reply):
        return [result["text"].strip() for result in reply["results"]]

    assert recalled(go_on(add_special_tokens=False)) == words
    assert len(set(recalled(go_on(add_special_tokens=False, memory_length=0)))) == 1
    assert "add_special_tokens" in go_on()["warnings"][0]
    scored = {"text": words, "memory": memory, "return": ["word_logprobs"]}
    scored["add_special_tokens"] = False
    [warning] = server.post("/v1/forward", scored).json()["warnings"]
    assert "`memory`" in warning and "add_bos" not in warning
    merged = {"text": words, "memory": memory, "reduce": {"words": True}}
    assert server.post("/v1/forward", merged).json()["error"]["param"] == "reduce.words"

"""A Reformer from `attnd train`, served."""

import json

import pytest
from training import SMALL, train, write_lines

REFORMER = SMALL | {"chunk_length": 4, "reversible": True, "positions": "axial", "layers": 2}
COUNT = "one two three four five six seven eight nine ten eleven twelve"


@pytest.mark.parametrize("attention", ["local", "lsh"])
def test_it_learns_to_count_over_several_chunks(serve, tmp_path, attention):
    text = write_lines(tmp_path / "text", [COUNT] * 40)
    config = json.dumps(REFORMER | {"attention": attention, "max_positions": 64, "dropout": 0})
    recipe = ("--steps", 150, "--batch-tokens", 48, "--warmup", 10, "--config", config)
    train("--text", text, *recipe, "--out", tmp_path / "out")
    server = serve("--model", tmp_path / "out")
    reply = server.post("/v1/generate", {"text": "one two"}).json()
    assert "one two" + reply["results"][0]["text"] == COUNT
    assert server.post("/v1/selftest", {}).json()["selftest"]["passed"]

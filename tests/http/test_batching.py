"""Clients that share passes and prefixes. tests/api/batching_test.c tries more kinds of request."""

import json
import random
import shutil
from concurrent.futures import ThreadPoolExecutor

import pytest
from conftest import eventually

EDIT = {"at": "layers.*.attn.pattern", "op": "scale", "value": 0.5}
GENERATE = {"max_new_tokens": 12, "return": ["logprobs", "attention"]}
REQUESTS = [
    ("/v1/generate", GENERATE | {"tokens": [3, 4, 5]}),
    ("/v1/generate", GENERATE | {"tokens": [3, 4, 5], "edits": [EDIT]}),
    ("/v1/generate", GENERATE | {"tokens": [6, 7], "beams": 2}),
    ("/v1/generate", GENERATE | {"tokens": list(range(3, 40))}),
    ("/v1/generate", GENERATE | {"tokens": list(range(3, 45))}),
    ("/v1/forward", {"tokens": [[3, 4, 5], [6]], "return": ["pooled", "attention"]}),
]


@pytest.fixture(scope="module")
def large(models, tmp_path_factory):
    """A small GPT-2 with so many positions that its weights count as worth sharing."""
    folder = shutil.copytree(models / "gpt2", tmp_path_factory.mktemp("model") / "large")
    config = json.loads((folder / "config.json").read_text()) | {"n_positions": 1 << 16}
    (folder / "config.json").write_text(json.dumps(config))
    file = (folder / "model.safetensors").read_bytes()
    end = 8 + int.from_bytes(file[:8], "little")
    header, data = json.loads(file[8:end]), b""
    for name, entry in header.items():
        if name != "__metadata__":
            values = file[end:][slice(*entry["data_offsets"])]
            if name.endswith("wpe.weight"):
                values *= config["n_positions"] // entry["shape"][0]
                entry["shape"][0] = config["n_positions"]
            entry["data_offsets"] = [len(data), len(data) + len(values)]
            data += values
    text = json.dumps(header).encode()
    (folder / "model.safetensors").write_bytes(len(text).to_bytes(8, "little") + text + data)
    return folder


def ask(server, index):
    reply = server.post(*REQUESTS[index])
    assert reply.status == 200
    return reply.body.partition(b'"usage"')[0]


def test_clients_in_any_order_get_what_they_get_alone(serve, large):
    server = serve("--model", large, "--threads", 2, "--kernels", "plain")
    alone = [ask(server, index) for index in range(len(REQUESTS))]
    draws = random.Random(1)

    def has_shared_enough():
        order = draws.choices(range(len(REQUESTS)), k=24)
        with ThreadPoolExecutor(8) as clients:
            together = list(clients.map(lambda index: ask(server, index), order))
        assert together == [alone[index] for index in order]
        counts = server.metrics()
        return counts["attnd_batched_passes_total"] > counts["attnd_batches_total"] + 50

    eventually(has_shared_enough)
    server.await_metric("attnd_memory_used_bytes", 0)


def test_kernels_that_round_by_the_batch_share_none(serve, large):
    server = serve("--model", large, "--kernels", "openblas")
    ask(server, 0)
    assert server.metrics()["attnd_batched_passes_total"] == 0

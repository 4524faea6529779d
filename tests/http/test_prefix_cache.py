"""The prefix cache's flag, metrics and memory. tests/api/prefix_test.c has its results."""

import json

import pytest

PROMPT = {"tokens": list(range(3, 43)), "max_new_tokens": 2}
HELD = "attnd_prefix_cache_bytes"


def count_cached(server):
    usage = server.post("/v1/generate", PROMPT).json()["usage"]
    return usage["prompt_tokens_details"]["cached_tokens"]


def start(serve, models, *flags):
    return serve("--model", f"m={models / 'llama'}", "--kernels", "plain", *flags)


def test_it_is_on_by_default_and_counts_its_hits(serve, models):
    server = start(serve, models)
    assert [count_cached(server) for _ in range(3)] == [0, 32, 32]
    server.await_log("tokens=40 cached=32 generated=2")
    server.await_metric('attnd_cached_tokens_total{model="m"}', 64)
    server.await_metric("attnd_memory_used_bytes", 0)
    assert server.metrics()[HELD] > 0


@pytest.mark.parametrize(("size", "kernels"), [(0, "plain"), (10, "plain"), ("1MiB", "openblas")])
def test_it_can_be_off(serve, models, size, kernels):
    server = start(serve, models, "--prefix-cache", size, "--kernels", kernels)
    assert [count_cached(server) for _ in range(2)] == [0, 0]
    assert server.metrics()[HELD] == 0
    assert ("--prefix-cache has no effect" in server.log()) == (kernels == "openblas")


def test_it_gives_way_to_a_body_that_fills_the_budget(serve, models):
    server = start(serve, models, "--memory-budget", "2MiB")
    count_cached(server)
    assert server.metrics()[HELD] > 0
    head = b"POST /v1/forward HTTP/1.1\r\nHost: test\r\nContent-Length: %d\r\n\r\n" % (2 << 20)
    server.connect().send(head + json.dumps(PROMPT).encode().ljust((2 << 20) - 1))
    server.await_metric("attnd_memory_used_bytes", 2 << 20)
    assert server.metrics()[HELD] == 0

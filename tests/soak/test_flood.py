"""Ten times the load that a server can serve."""

import time
from collections import Counter
from concurrent.futures import ThreadPoolExecutor

import pytest

from tests.soak.process import MIB, memory

SECONDS = 20
BUDGET = 64 * MIB
# What docs/operations.md allows the allocator to keep warm, beyond what requests hold.
WARM = 12 * MIB

CONFIG = {"d_model": 128, "heads": 4, "layers": 12, "d_ff": 512}
FLOODS = {
    # Small and slow, so that the queue fills first.
    "queue_full": {
        "config": {**CONFIG, "d_model": 32, "d_ff": 64},
        "tokens": [1] * 1024,
        "return": ["pooled"],
    },
    # Each needs a third of the budget, so that it runs out first.
    "memory_busy": {"config": CONFIG, "tokens": [[1] * 256] * 4, "return": ["pooled"]},
}


@pytest.mark.parametrize("refusal", FLOODS)
def test_tenfold_load_gives_only_200_and_429_within_the_budget(serve, refusal):
    places = ["--threads=1", "--max-concurrent=8", "--max-queue=8"]
    server = serve(*places, f"--memory-budget={BUDGET}", "--log-format=none")
    idle = memory(server.process.pid)
    expected = server.post("/v1/forward", FLOODS[refusal])
    assert expected.status == 200, expected.body
    outcomes, probes, held = [], [], []

    def send():
        reply = server.post("/v1/forward", FLOODS[refusal])
        if reply.status == 429:
            assert int(reply.headers["Retry-After"]) > 0
        else:
            assert (reply.status, reply.body) == (200, expected.body)
        outcomes.append("served" if reply.status == 200 else reply.error["code"])

    def probe():
        while time.monotonic() < end:
            began = time.monotonic()
            assert server.get("/health").status == 200
            probes.append(time.monotonic() - began)
            held.append(server.metrics()["attnd_memory_used_bytes"])
            time.sleep(0.1)

    began = time.monotonic()
    while time.monotonic() < began + 2:
        send()
    capacity = len(outcomes) / (time.monotonic() - began)
    outcomes.clear()

    # Requests go out by the clock, whatever becomes of the earlier ones.
    began = time.monotonic()
    end = began + SECONDS
    with ThreadPoolExecutor(128) as clients:
        work = [clients.submit(probe)]
        for number in range(round(10 * capacity * SECONDS)):
            time.sleep(max(0, began + number / (10 * capacity) - time.monotonic()))
            work.append(clients.submit(send))
    for task in work:
        task.result()

    counts, grown = Counter(outcomes), memory(server.process.pid, "VmHWM") - idle
    print(
        f"\n{refusal}: serves {capacity:.1f} a second alone; sent {len(outcomes)}: {dict(counts)}."
        f"\n  Of a budget of {BUDGET // MIB} MiB, requests held at most {max(held) / MIB:.1f};"
        f" resident memory grew by at most {grown / MIB:.1f}."
        f"\n  {len(probes)} health checks passed, the slowest in {max(probes) * 1000:.0f} ms."
    )
    assert counts["served"] > 0 and counts[refusal] > 0
    assert max(held) <= BUDGET and grown <= BUDGET + WARM
    server.await_metric("attnd_memory_used_bytes", 0)
